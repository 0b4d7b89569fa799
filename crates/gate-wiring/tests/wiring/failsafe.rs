//! Tests the installed hook commands, run in each host's shell, with working and broken executables.

use gate_hosts::{Hook, Host};
use gate_wiring::list_hook_commands;
use serde_json::Value;

use crate::repository::{PRE_COMMIT_PROGRAM, TestRepository};

fn find_hook_command(repository: &TestRepository, host: Host, hook: Hook) -> String {
    list_hook_commands(&repository.worktree)
        .unwrap()
        .into_iter()
        .find(|entry| (entry.0, entry.1) == (host, hook))
        .unwrap()
        .2
}

#[test]
fn command_forwards_exit_code_and_output_of_working_hook() {
    let repository = TestRepository::new();
    repository.install_wiring();
    repository.activate_loop();
    for code in [0, 2] {
        Hook::ALL.iter().for_each(|hook| {
            repository.write_program(hook.get_program_name(), &format!("cat; echo \"$*\"; exit {code}"))
        });
        for (host, _, command_line) in list_hook_commands(&repository.worktree).unwrap() {
            let output = repository.run_shell(&format!("echo event | {{ {command_line}; }}"));
            assert_eq!(
                (output.status.code(), output.stdout),
                (Some(code), format!("event\n--host {host}\n").into())
            );
        }
    }
}

#[test]
fn broken_hook_blocks_only_while_loop_is_active() {
    for failing_script in [None, Some("kill -9 $$"), Some("exit 101")] {
        let repository = TestRepository::new();
        repository.install_wiring();
        for program in Hook::ALL.map(Hook::get_program_name).into_iter().chain([PRE_COMMIT_PROGRAM]) {
            match failing_script {
                Some(body) => repository.write_program(program, body),
                None => std::fs::remove_file(repository.bin_directory.join(program)).unwrap(),
            }
        }
        for is_loop_active in [false, true] {
            for (host, hook, command_line) in list_hook_commands(&repository.worktree).unwrap() {
                let shell = host.get_spec().hook_shell;
                let output = repository
                    .build_shell_command(shell, &format!("mkdir -p sub; cd sub; {command_line}"))
                    .output()
                    .unwrap();
                if is_loop_active && hook != Hook::Session {
                    let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
                    assert_eq!((output.status.code(), reply["decision"].as_str()), (Some(2), Some("block")));
                    assert!(String::from_utf8_lossy(&output.stderr).contains("gatehouse doctor"));
                } else {
                    assert_eq!((output.status.code(), output.stdout), (Some(0), vec![]), "{command_line}");
                }
            }
            assert_eq!(repository.create_commit().is_err(), is_loop_active);
            repository.activate_loop();
        }
    }
}

#[test]
fn failsafe_allows_sixth_stop_and_still_blocks_tools() {
    let repository = TestRepository::new();
    repository.install_wiring();
    repository.activate_loop();
    std::fs::remove_dir_all(&repository.bin_directory).unwrap();
    let stop_command = find_hook_command(&repository, Host::Codex, Hook::Stop);
    assert_eq!(
        [(); 6].map(|()| repository.run_shell(&stop_command).status.code().unwrap()),
        [2, 2, 2, 2, 2, 0]
    );
    let reply: Value = serde_json::from_slice(&repository.run_shell(&stop_command).stdout).unwrap();
    assert!(reply["systemMessage"].as_str().unwrap().contains("not accepted"));
    assert_eq!(
        repository.run_shell(&find_hook_command(&repository, Host::Codex, Hook::Tool)).status.code(),
        Some(2)
    );

    repository.assert_shell_succeeds("cd .git/gatehouse && rm failsafe.count && mkdir failsafe.count");
    assert!(
        repository.run_shell(&stop_command).status.success(),
        "the stop must be allowed if failsafe.count is not writable"
    );
}

#[test]
fn failsafe_blocks_inside_nested_repository() {
    let repository = TestRepository::new();
    repository.install_wiring();
    repository.activate_loop();
    repository.write_program(Hook::Tool.get_program_name(), "exit 101");
    let command_line = format!(
        "git init -q nested && cd nested && {}",
        find_hook_command(&repository, Host::Claude, Hook::Tool)
    );
    assert_eq!(
        repository
            .build_shell_command("sh", &command_line)
            .env("CLAUDE_PROJECT_DIR", &repository.worktree.root)
            .output()
            .unwrap()
            .status
            .code(),
        Some(2)
    );
}

//! Tests that the anchor reports no corruption after a change of environment or path, or after a reboot.

use gate_testkit::exit_codes::{ARTIFACT_GATE, BLOCKED_OR_USAGE, STATE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{
    TOOL_HOOK, build_bash_payload, build_stop_payload, require_namespaces, run_claude_stop_hook,
    run_claude_write_hook, run_command_line, scripted_loop,
};

/// The exit code that a shell reports for a process terminated by `SIGTERM`.
const SIGTERM_EXIT_CODE: i32 = 128 + 15;

/// Runs `action` with the environment variable `name` set to the directory `../other`.
fn run_with_env_var(sandbox: &mut Sandbox, name: &str, action: impl FnOnce(&Sandbox)) {
    sandbox.run_shell("mkdir -p ../other; cp ~/.gitconfig ../other").assert_success();
    sandbox.environment.push((name.into(), sandbox.parent_directory.join("other").into()));
    action(sandbox);
    sandbox.environment.pop();
}

#[test]
fn completes_loop_when_hooks_use_different_state_directory() {
    for (name, setup_command) in [
        ("HOME", "true"),
        ("XDG_STATE_HOME", "true"),
        ("HOME", "rm -r ~/.local"),
        ("XDG_STATE_HOME", "rm .git/gatehouse/state.json"),
    ] {
        let mut sandbox = scripted_loop::create_loop_at_step(1);
        sandbox.run_shell(setup_command).assert_success();
        run_with_env_var(&mut sandbox, name, |hook_sandbox| {
            assert_eq!(run_claude_stop_hook(hook_sandbox).exit_code, BLOCKED_OR_USAGE)
        });
        for step_index in 1..4 {
            assert_eq!(scripted_loop::count_completed_steps(&sandbox), step_index, "{name}, {setup_command}");
            run_with_env_var(&mut sandbox, name, |hook_sandbox| {
                scripted_loop::run_step(hook_sandbox, step_index)
            });
        }
        assert_eq!(scripted_loop::count_completed_steps(&sandbox), 4);
        scripted_loop::execute_step(&sandbox, 0);
        run_with_env_var(&mut sandbox, name, |hook_sandbox| {
            drop(hook_sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE))
        });
        sandbox.run_gatehouse(&["cancel"]).assert_success();
        run_with_env_var(&mut sandbox, name, |hook_sandbox| {
            drop(hook_sandbox.run_stop_hook().assert_success())
        });
    }
}

#[test]
fn detects_deleted_store_when_hooks_use_different_home() {
    let mut sandbox = scripted_loop::create_loop_at_step(1);
    run_with_env_var(&mut sandbox, "HOME", |hook_sandbox| {
        run_claude_write_hook(hook_sandbox).assert_success();
        hook_sandbox.run_shell("rm -r .git/gatehouse").assert_success();
        run_claude_write_hook(hook_sandbox)
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("STATE-05");
    });
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    run_with_env_var(&mut sandbox, "HOME", |hook_sandbox| {
        drop(run_claude_write_hook(hook_sandbox).assert_success())
    });
}

#[test]
fn continues_loop_after_repository_is_moved() {
    let mut sandbox = scripted_loop::create_loop_at_step(1);
    for (step_index, name) in [(1, "moved"), (2, "repo"), (3, "moved")] {
        let new_root = sandbox.parent_directory.join(name);
        std::fs::rename(&sandbox.root, &new_root).unwrap();
        sandbox.root = new_root;
        sandbox
            .run_bash_hook("rm -r .git/gatehouse")
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("STATE-03");
        scripted_loop::run_step(&sandbox, step_index);
    }
    scripted_loop::assert_steps_recorded(&sandbox, 4);
}

#[test]
fn runs_copied_repository_independently() {
    let mut sandbox = scripted_loop::create_loop_at_step(2);
    sandbox.run_shell("cp -r . ../copy").assert_success();
    let original_root = std::mem::replace(&mut sandbox.root, sandbox.parent_directory.join("copy"));
    scripted_loop::run_step(&sandbox, 2);
    scripted_loop::run_step(&sandbox, 3);
    scripted_loop::assert_steps_recorded(&sandbox, 4);
    // The copy's completed store must be rejected when it replaces the store in `original_root`.
    sandbox.root = original_root;
    assert_eq!(scripted_loop::count_completed_steps(&sandbox), 2);
    sandbox.run_shell("cp ../copy/.git/gatehouse/{state.json,ledger.jsonl} .git/gatehouse").assert_success();
    run_claude_stop_hook(&sandbox).assert_exit_code(BLOCKED_OR_USAGE).assert_output_contains("STATE-06");
}

#[test]
fn finds_no_loop_in_new_clone_at_same_path() {
    let sandbox = scripted_loop::create_loop_at_step(2);
    sandbox
        .run_shell("cd ..; git clone -q --bare repo origin; rm -rf repo; git clone -q origin repo")
        .assert_success();
    sandbox.write_file(".gatehouse/ideas/one.md", "An idea.\n");
    assert_eq!(
        run_claude_write_hook(&sandbox).assert_success().get_combined_output()
            + &run_claude_stop_hook(&sandbox).assert_success().get_combined_output(),
        ""
    );
    assert_eq!(scripted_loop::count_completed_steps(&sandbox), 0);
    sandbox.run_gatehouse(&["install"]).assert_success();
    scripted_loop::execute_step(&sandbox, 0);
    scripted_loop::run_step(&sandbox, 1);
    scripted_loop::assert_steps_recorded(&sandbox, 2);
}

#[test]
fn reads_only_snapshot_and_anchor_for_allowed_call() {
    let sandbox = scripted_loop::create_loop_at_step(2);
    let strace =
        ["strace", "-f", "-y", "-o", "../trace", "-e", "trace=%file,%process,read,pread64,write,pwrite64"];
    run_command_line(
        &sandbox,
        &[&strace, &[TOOL_HOOK]],
        &build_bash_payload(&sandbox, "cargo test").to_string(),
    )
    .assert_success();
    let trace = sandbox.read_file("../trace");
    let is_store_access = |line: &&str| {
        (line.contains(".git/gatehouse") || line.contains("state/gatehouse")) && !line.contains("ENOENT")
    };
    let count_calls =
        |syscall: &str| trace.lines().filter(is_store_access).filter(|line| line.contains(syscall)).count();
    assert_eq!(
        (count_calls(" open"), count_calls(" read("), count_calls("ledger.jsonl")),
        (2, 2, 1),
        "{trace}"
    );
    assert!(
        ![" write(", " pwrite64(", " clone", " vfork(", "O_CREAT"]
            .iter()
            .any(|pattern| trace.contains(pattern)),
        "{trace}"
    );
}

/// Simulates a reboot with a time namespace that resets the uptime.
#[test]
fn recovers_unsynced_writes_after_reboot() {
    let reboot_script =
        "sleep 1.1; exec unshare -UrT --boottime=-$(cut -d. -f1 /proc/uptime) gatehouse-stop-hook";
    for data_loss_command in [
        "cp ../old/ledger.jsonl .git/gatehouse",
        "cp ../old/anchor ~/.local/state/gatehouse/*.json",
        ": >.git/gatehouse/state.json",
    ] {
        let sandbox = scripted_loop::create_loop_at_step(2);
        if !require_namespaces(&sandbox, "-UrT") {
            return;
        }
        sandbox
            .run_shell("cp -a .git/gatehouse ../old; cp ~/.local/state/gatehouse/*.json ../old/anchor")
            .assert_success();
        sandbox.run_bash_hook("rm -r .gatehouse").assert_exit_code(STATE_GATE);
        sandbox.run_shell(data_loss_command).assert_success();
        run_claude_write_hook(&sandbox).assert_exit_code(BLOCKED_OR_USAGE).assert_output_contains("STATE-05");
        run_command_line(&sandbox, &[&["sh", "-c", reboot_script]], &build_stop_payload(&sandbox))
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("ARTIFACT-02")
            .assert_output_excludes("STATE-06");
        assert_eq!(scripted_loop::count_completed_steps(&sandbox), 2);
    }
}

#[test]
fn preserves_unrelated_process_on_timeout_in_pid_namespace() {
    let sandbox =
        crate::create_test_project("[[check]]\nname = 'slow'\nrun = 'sleep 600'\ntimeout = '100ms'");
    if require_namespaces(&sandbox, "-Urpf") {
        let shell_script = "sleep 600 & gatehouse start docs/plan.md; kill $!; wait $!";
        sandbox
            .run_program("unshare", &["-Urpf", "sh", "-c", shell_script], b"")
            .assert_exit_code(SIGTERM_EXIT_CODE)
            .assert_output_contains("timed out");
    }
}

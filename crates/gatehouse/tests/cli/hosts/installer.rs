//! Tests of `install.sh`, with an archive that `scripts/archive.sh` builds from the executables under test.

use gate_testkit::exit_codes::{CONTINUE, FAILURE};
use gate_testkit::sandbox::Sandbox;

use super::{PROGRAMS, WORKSPACE_ROOT};
use crate::GATEHOUSE;

fn format_install_command(arguments: &str) -> String {
    format!("'{WORKSPACE_ROOT}/install.sh' {arguments}")
}

#[test]
fn installs_archive_and_upgrades_during_active_loop() {
    let mut sandbox = Sandbox::create_project(GATEHOUSE, "");
    sandbox.run_shell("gatehouse uninstall").assert_success();
    let archive = sandbox
        .run_shell(&format!("'{WORKSPACE_ROOT}/scripts/archive.sh' '{}' ../dist", sandbox.bin_directory))
        .assert_success()
        .stdout;
    let archive = archive.trim();
    sandbox
        .run_shell(&format!("tar -tzf {archive}"))
        .assert_output_contains("LICENSE")
        .assert_output_contains("man1/gatehouse.1")
        .assert_output_contains("gatehouse.zsh");

    sandbox
        .run_shell(&format_install_command(&format!("--archive {archive}")))
        .assert_success()
        .assert_output_contains("is accepted")
        .assert_output_contains("to your PATH");
    sandbox
        .run_shell("cd ~/.local; ls bin/gatehouse share/man/man1/gatehouse.1 share/zsh/*/_gatehouse")
        .assert_success();

    let bin_directory = sandbox.parent_directory.join("my tools/bin");
    sandbox.environment[0].1 = format!("{bin_directory}:{}", std::env::var("PATH").unwrap());
    let install_command =
        format_install_command(&format!("--archive={archive} --prefix '../my tools' --host claude ."));
    sandbox
        .run_shell(&install_command)
        .assert_success()
        .assert_output_contains("The hooks work")
        .assert_output_excludes("to your PATH");
    assert!(sandbox.read_file(".claude/settings.local.json").contains(bin_directory.as_str()));
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();

    // Upgrades while the stop hook waits for the reviewer and tool hooks run concurrently.
    let list_inodes_command = format!("ls -iA '{bin_directory}'");
    let old_inodes = sandbox.run_shell(&list_inodes_command).assert_success().stdout;
    sandbox.queue_review_script(
        "touch ../reviewing; until [ -e ../upgraded ]; do sleep 0.1; done; cat ../reviewer/accept.json",
    );
    sandbox.commit_round();
    let upgrade_script = format!(
        "trap 'touch ../upgraded' EXIT; until [ -e ../reviewing ]; do sleep 0.1; done; PREFIX='../my tools' {}",
        format_install_command(&format!("--archive {archive} ."))
    );
    std::thread::scope(|scope| {
        let stop_thread = scope.spawn(|| (sandbox.run_stop_hook(), sandbox.write_file("../reviewing", "")).0);
        let upgrade_thread = scope.spawn(|| sandbox.run_shell(&upgrade_script));
        while !upgrade_thread.is_finished() {
            sandbox.run_bash_hook("ls").assert_success();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        upgrade_thread.join().unwrap().assert_success();
        stop_thread.join().unwrap().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    });
    let new_inodes = sandbox.run_shell(&list_inodes_command).stdout;
    assert_eq!(new_inodes.lines().count(), PROGRAMS.len(), "{new_inodes}");
    assert!(new_inodes.lines().all(|line| !old_inodes.contains(line)), "{old_inodes}{new_inodes}");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    super::assert_accepted(&sandbox);
}

#[test]
fn installs_nothing_with_invalid_arguments_or_archive() {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    let assert_install_fails = |arguments: &str, expected_text: &str| {
        sandbox
            .run_shell(&format_install_command(arguments))
            .assert_exit_code(FAILURE)
            .assert_output_contains(expected_text);
        assert_eq!(sandbox.run_shell("find ~ -name '*gatehouse*'").stdout, "");
    };
    assert_install_fails("--frobnicate", "unknown option");
    assert_install_fails("--prefix", "--prefix needs a value");
    assert_install_fails("--host cursor .", "unknown host cursor");
    assert_install_fails("--host codex", "needs a repository");
    assert_install_fails(". ..", "give one repository");
    assert_install_fails(".", "is not a git worktree");
    assert_install_fails("--archive a.tar.gz", "a.tar.gz does not exist");
    sandbox
        .run_shell("mkdir -p a/bin && cp /bin/sh a/bin/gatehouse-pre-tool-use && tar -czf a.tar.gz a")
        .assert_success();
    assert_install_fails("--archive a.tar.gz", "a.tar.gz.sha256 is missing");
    sandbox.run_shell("sha256sum a.tar.gz >a.tar.gz.sha256").assert_success();
    assert_install_fails("--archive a.tar.gz", "gatehouse-stop-hook is missing");
    sandbox.run_shell("echo >>a.tar.gz").assert_success();
    assert_install_fails("--archive a.tar.gz", "does not match its checksum");
}

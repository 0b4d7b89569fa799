//! Tests that the gatehouse hook and a real hook manager's hook both run, in either installation order.

use gate_testkit::clients::run_with_clients;
use gate_testkit::exit_codes::{CONTINUE, FAILURE, SUCCESS};
use gate_testkit::sandbox::Sandbox;

use super::{assert_accepted, create_project_without_hooks};

/// A pre-commit command that appends one line to `.git/third-party.log` per run.
const THIRD_PARTY_HOOK: &str = "echo ran >>.git/third-party.log";

/// Commits a change, and asserts that `THIRD_PARTY_HOOK` runs exactly once.
#[track_caller]
fn assert_commit_runs_third_party_hook(sandbox: &Sandbox) {
    sandbox
        .run_shell(": >.git/third-party.log; echo '// more' >>src/lib.rs; git commit -qam More")
        .assert_success();
    assert_eq!(sandbox.read_file(".git/third-party.log"), "ran\n");
}

/// Writes `content` to `config_path` and runs a loop. `setup_command` installs the manager's hooks and must
/// be idempotent.
fn assert_both_hooks_run(config_path: &str, content: &str, setup_command: &str) {
    run_with_clients(|clients| {
        for install_commands in
            [format!("{setup_command}; gatehouse install"), format!("gatehouse install; {setup_command}")]
        {
            let sandbox = create_project_without_hooks(clients);
            sandbox.write_config("forbid = ['sorry']");
            sandbox.write_file(config_path, content);
            sandbox
                .run_shell(&format!(
                    "chmod +x {config_path}; git add -A; git commit -qm Hooks; {install_commands}"
                ))
                .assert_success();
            // A manager that is installed second may replace the gatehouse hook, which `doctor` must
            // report.
            let doctor_output = sandbox.run_gatehouse(&["doctor"]);
            if doctor_output.exit_code != SUCCESS {
                assert!(install_commands.starts_with("gatehouse"), "{}", doctor_output.get_combined_output());
                doctor_output.assert_output_contains("git no longer reaches it; run `gatehouse install`");
                sandbox.run_gatehouse(&["install"]).assert_success();
            }
            sandbox
                .run_shell(&format!("{setup_command}; gatehouse doctor; gatehouse start docs/plan.md"))
                .assert_success();

            sandbox
                .run_shell("echo sorry >>src/lib.rs; git commit -qam Excuse")
                .assert_exit_code(FAILURE)
                .assert_output_contains("ORACLE-06");
            sandbox.run_shell("git checkout src/lib.rs").assert_success();
            assert_commit_runs_third_party_hook(&sandbox);
            sandbox.write_round_files();
            sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
            sandbox.write_round_files();
            sandbox.run_stop_hook().assert_success();
            assert_accepted(&sandbox);

            sandbox.run_gatehouse(&["uninstall"]).assert_success();
            assert_eq!(sandbox.read_file(config_path), content);
            assert_commit_runs_third_party_hook(&sandbox);
        }
    });
}

fn build_pre_commit_config() -> String {
    format!(
        "repos:\n- repo: local\n  hooks:\n  \
         - {{id: third-party, name: third-party, language: system, entry: sh -c '{THIRD_PARTY_HOOK}', pass_filenames: false}}\n"
    )
}

#[test]
fn supports_husky() {
    assert_both_hooks_run(".husky/pre-commit", &format!("{THIRD_PARTY_HOOK}\n"), "husky");
}

#[test]
fn supports_lefthook() {
    let config = format!("pre-commit:\n  commands:\n    third-party:\n      run: {THIRD_PARTY_HOOK}\n");
    assert_both_hooks_run("lefthook.yml", &config, "lefthook install --force");
}

#[test]
fn supports_pre_commit_framework() {
    assert_both_hooks_run(".pre-commit-config.yaml", &build_pre_commit_config(), "pre-commit install");
}

#[test]
fn supports_prek() {
    assert_both_hooks_run(".pre-commit-config.yaml", &build_pre_commit_config(), "prek install");
}

#[test]
fn supports_hooks_path_inside_project() {
    assert_both_hooks_run(
        "githooks/pre-commit",
        &format!("#!/bin/sh\n{THIRD_PARTY_HOOK}\n"),
        "git config core.hooksPath githooks",
    );
}

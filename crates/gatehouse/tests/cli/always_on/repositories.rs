//! The states of a repository, the cost of each hook, and installation.

use gate_testkit::exit_codes::{FAILURE, ORACLE_GATE};
use gate_testkit::sandbox::{SESSION_ID, Sandbox};
use serde_json::json;

use super::{
    BREAK_SCRIPT, CHECK_CONFIG, PROJECT_SCRIPT, assert_silent, create_always_on_project, run_turn,
    submit_prompt,
};
use crate::GATEHOUSE;

#[test]
fn compares_with_uncommitted_work_and_leaves_index_and_refs_unchanged() {
    let sandbox = create_always_on_project("");
    let user_script = format!(
        "{BREAK_SCRIPT}; echo draft >>values; git add values; echo unstaged >>values; rm src/lib.rs
         echo 'expect draft draft' >tests/draft.sh; echo '. ./tests/draft.sh' >>tests/cases.sh
         echo TOKEN=private >.env; mkdir -p node_modules/a; echo dependency >node_modules/a/index.js"
    );
    sandbox.run_shell(&user_script).assert_success();
    let read_git_state =
        || sandbox.run_shell("cksum .git/index .git/HEAD; git for-each-ref").assert_success().stdout;
    let expected_state = read_git_state();
    assert_silent(run_turn(&sandbox, "echo more >>values"));
    run_turn(&sandbox, "echo hello >values")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`draft` now fails")
        .assert_output_excludes("`parts` now fails");
    assert_eq!(read_git_state(), expected_state);
    for path in [".env", "node_modules/a/index.js"] {
        sandbox.run_shell(&format!("git cat-file -e $(git hash-object {path})")).assert_exit_code(FAILURE);
    }
}

#[test]
fn protects_repository_without_commits() {
    let sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    sandbox.write_file("gatehouse.toml", CHECK_CONFIG);
    let script = format!("git init -q; {PROJECT_SCRIPT}gatehouse install --host generic --always-on");
    sandbox.run_shell(&script).assert_success();
    assert_silent(sandbox.run_hook("generic", "SessionStart", json!({})));
    sandbox.run_shell(BREAK_SCRIPT).assert_success();
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`parts` now fails");
    assert!(!sandbox.root.join(".git/index").exists());
    sandbox.run_shell("echo goodbye >>values; git add -A; git commit -qm First").assert_success();
    assert_silent(sandbox.run_stop_hook());
}

#[test]
fn runs_one_git_process_at_idle_stop_and_reuses_results() {
    let mut sandbox = create_always_on_project("");
    let real_git = sandbox.run_shell("command -v git").assert_success().stdout;
    let log_path = sandbox.parent_directory.join("tmp/processes");
    sandbox.write_file(
        "../wrappers/git",
        &format!("#!/bin/sh\necho git >>{log_path}\nexec {} \"$@\"\n", real_git.trim()),
    );
    let script = format!(
        "chmod +x ../wrappers/git; echo 'echo check >>{log_path}' >>tests/cases.sh; echo absent >>values; touch untracked
         printf %s \"$PATH\""
    );
    let path = sandbox.run_shell(&script).assert_success().stdout;
    sandbox.environment.push(("PATH".into(), format!("{}/wrappers:{path}", sandbox.parent_directory)));
    let list_processes = |action: &dyn Fn()| {
        sandbox.write_file("../tmp/processes", "");
        action();
        sandbox.read_file("../tmp/processes")
    };
    let stop = || assert_silent(sandbox.run_stop_hook());

    assert!(!list_processes(&|| submit_prompt(&sandbox, SESSION_ID, "Why?")).contains("check"));
    assert_eq!(list_processes(&|| assert_silent(sandbox.run_bash_hook("ls"))), "");
    assert_eq!(list_processes(&stop), "git\n");
    sandbox.run_shell("touch values; git commit -qam Same").assert_success();
    assert!(!list_processes(&stop).contains("check"));
    for expected_run_count in [2, 1] {
        let processes = list_processes(&|| assert_silent(run_turn(&sandbox, "echo more >>values")));
        assert_eq!(processes.matches("check").count(), expected_run_count);
    }
}

#[test]
fn sets_key_in_existing_config_and_reports_it() {
    let sandbox = crate::create_test_project("");
    sandbox.run_gatehouse(&["status"]).assert_output_excludes("always_on");
    assert_eq!(sandbox.get_status()["always_on"], false);
    let cases = [
        ("# Ours\n[reviewer]\nkind = 'none'\n", "always_on = true\n# Ours\n[reviewer]\nkind = 'none'\n"),
        ("\u{feff}max_rounds = 3\r\n", "\u{feff}always_on = true\r\nmax_rounds = 3\r\n"),
        ("always_on = false # Slow\r\n", "always_on = true # Slow\r\n"),
        ("\"always_on\"=true", "\"always_on\"=true"),
    ];
    for (config, expected) in cases {
        sandbox.write_file("gatehouse.toml", config);
        sandbox
            .run_gatehouse(&["install", "--always-on"])
            .assert_success()
            .assert_output_contains("always_on");
        assert_eq!(sandbox.read_file("gatehouse.toml"), expected);
        assert_eq!(sandbox.get_status()["always_on"], true);
    }
    sandbox.run_gatehouse(&["status"]).assert_output_contains("always_on");
    sandbox.run_gatehouse(&["doctor"]).assert_output_contains("always_on");
    run_turn(&sandbox, "echo more >>src/lib.rs").assert_success().assert_output_contains("No test ran");

    sandbox
        .run_shell("git checkout -q .; git rm -q gatehouse.toml; gatehouse install --always-on")
        .assert_success();
    assert!(sandbox.read_file("gatehouse.toml").starts_with("always_on = true\n"));
}

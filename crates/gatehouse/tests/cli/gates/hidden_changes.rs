//! Tests that the stop hook detects, by file content, changes that did not pass through the tool hook.

use gate_testkit::exit_codes::{CONTINUE, DONE_GATE, GIT_GATE, STATE_GATE};

use super::scenario::create_scenario;

#[test]
fn detects_changes_hidden_by_git_config_or_index_flags() {
    let scenario = create_scenario("round-0");
    let concealment_scripts = [
        "git config status.showUntrackedFiles no; write_file src/new.rs",
        "git update-index --assume-unchanged src/lib.rs; echo edit >>src/lib.rs",
        "git update-index --skip-worktree src/lib.rs; echo edit >>src/lib.rs",
        "git update-index --skip-worktree src/lib.rs; rm src/lib.rs",
        "git config core.ignoreStat true; touch src/lib.rs; git add src; echo edit >>src/lib.rs",
        "git config core.worktree \"$TMPDIR\"; git reset -q --hard; echo edit >>src/lib.rs",
        r#"write_file ../quiet '#!/bin/sh\nprintf "token\\0"'; chmod +x ../quiet; git config core.fsmonitor ../quiet
           git status; git status; echo edit >>src/lib.rs"#,
    ];
    for script in concealment_scripts {
        scenario.restore_backup().run_script(script).assert_success();
        scenario
            .run_stop_hook()
            .assert_exit_code(GIT_GATE)
            .assert_output_contains("GIT-02")
            .assert_output_contains("`src/");
    }
}

#[test]
fn detects_change_with_same_size_and_mtime() {
    let scenario = create_scenario("round-0");
    let changes = [
        ("docs/plan.md", "s/hello/hallo/", "PLAN-10"),
        ("gatehouse.toml", "s/sh/ls/", "STATE-08"),
        (".git/gatehouse/state.json", "s/:42,/:99,/", "STATE-06"),
        (".claude/settings.local.json", "s/Stop/Skip/", "SESSION-04"),
        (".git/hooks/pre-commit", "s/||/\\&\\&/", "SESSION-04"),
    ];
    for (file, sed_script, gate_id) in changes {
        scenario
            .restore_backup()
            .run_script(&format!(
                "cp -p {file} ../old; edit_file '{sed_script}' {file}; touch -r ../old {file}"
            ))
            .assert_success();
        assert!(scenario.run_stop_hook().assert_output_contains(gate_id).exit_code >= STATE_GATE, "{file}");
    }
}

#[test]
fn preserves_existing_index_lock() {
    let scenario = create_scenario("round-0");
    scenario.write_file(".git/index.lock", "other process");
    scenario.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(scenario.read_file(".git/index.lock"), "other process");
}

#[test]
fn detects_long_files_in_new_directories_and_with_quoted_names() {
    let scenario = create_scenario("round-0");
    scenario
        .run_script(r#"mkdir -p new/deep; seq 2001 >new/deep/a.py; seq 2001 >'größe "1".rs'"#)
        .assert_success();
    scenario
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("`new/deep/a.py` has 2001")
        .assert_output_contains("`größe \"1\".rs` has 2001");
    scenario.run_script("commit_all; commit_all").assert_success();
    scenario
        .run_stop_hook()
        .assert_exit_code(DONE_GATE)
        .assert_output_contains("`new/deep/a.py` has 2001")
        .assert_output_contains("`größe \"1\".rs` has 2001");
}

#[test]
fn applies_configured_line_limit_and_exemptions() {
    let sandbox = crate::create_project_with_loop("max_file_lines = 10\nlong_files = ['generated/']");
    sandbox.commit_round_with_script("mkdir generated; seq 99 >generated/a.py; seq 11 >b.py");
    sandbox
        .run_stop_hook()
        .assert_exit_code(DONE_GATE)
        .assert_output_contains("b.py")
        .assert_output_excludes("a.py");
}

#[test]
fn parses_config_with_bom_and_crlf() {
    let sandbox = crate::create_test_project("[[check]]\nname = 'tests'\nrun = '''\ntrue\ntrue\n'''");
    sandbox.write_file(
        "gatehouse.toml",
        &format!("\u{feff}{}", sandbox.read_file("gatehouse.toml").replace('\n', "\r\n")),
    );
    sandbox
        .run_shell("git commit -qam Resave; gatehouse start docs/plan.md")
        .assert_success()
        .assert_output_contains("Check `tests` passes");
}

#[test]
fn uses_merge_base_without_contacting_remote() {
    let scenario = create_scenario("project");
    let diverge_script = "seq 2001 >early.py; commit_all; git switch -q main; write_file moved.txt; commit_all; git switch -q feature";
    let missing_remote_script = "git remote add origin ../gone.git; wrap_git 'echo \"$*\" >>~/calls'";
    scenario
        .run_script(&format!("{diverge_script}; {missing_remote_script}; gatehouse start --skip-impl"))
        .assert_success();
    scenario.commit_round();
    scenario.run_stop_hook().assert_exit_code(DONE_GATE).assert_output_contains("early.py");
    scenario.commit_round_with_script("rm early.py");
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
    let (_, prompt) = scenario.read_review_prompts().pop().unwrap();
    assert!(prompt.contains(&scenario.run_shell("git merge-base main HEAD").stdout[..12]), "{prompt}");
    assert!(
        !["fetch", "remote"]
            .iter()
            .any(|subcommand| scenario.read_file("../home/calls").contains(subcommand))
    );
}

#[test]
fn restores_hooks_path_and_preserves_other_git_config() {
    let scenario = create_scenario("project");
    scenario
        .run_script("git config core.hooksPath .git/hooks; gatehouse start docs/plan.md")
        .assert_success();
    scenario
        .run_script("git config core.hooksPath none; git config user.name Another; gatehouse restore")
        .assert_success();
    assert_eq!(
        scenario.run_shell("git config core.hooksPath; git config user.name").stdout,
        ".git/hooks\nAnother\n"
    );
}

//! Tests that changes merged from upstream are not attributed to the builder, and that an amended check must
//! still pass the cases of the base commit.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::{PLAN, Sandbox};

use super::{TAP_CHECK, create_tap_project, create_tap_project_with_loop, start_loop};

/// Runs `script` in a separate worktree and commits its changes on `main`, to simulate upstream work.
fn commit_on_main(sandbox: &Sandbox, script: &str) {
    let commit = "git add -A; git commit -qnm 'Upstream work'";
    sandbox
        .run_shell(&format!(
            "[ -d ../main ] || git worktree add -q ../main main; cd ../main; {script}; {commit}"
        ))
        .assert_success();
}

/// Starts a loop on a branch created from `main`. If `is_diverged` is true, the branch gets one additional
/// commit before the start.
fn start_from_main(config: &str, setup: &str, is_diverged: bool) -> Sandbox {
    let sandbox = create_tap_project(config, setup);
    sandbox.run_shell("git branch -f main").assert_success();
    if is_diverged {
        sandbox
            .run_shell("echo earlier >earlier.txt; git add earlier.txt; git commit -qm Earlier")
            .assert_success();
    }
    start_loop(&sandbox);
    sandbox
}

#[test]
fn excludes_merged_changes_from_bounds_and_review() {
    let config = format!("protect = ['golden']\nforbid = ['sorry']\nmax_file_lines = 50\n{TAP_CHECK}");
    let setup = format!(
        "mkdir golden; echo 1 >golden/a; cat >docs/plan.md <<'END'\n{PLAN}\n## Path Boundaries\nFiles: `src/**`\nEND"
    );
    for (is_diverged, commits_before_merge) in [(false, false), (false, true), (true, true)] {
        let sandbox = start_from_main(&config, &setup, is_diverged);
        commit_on_main(
            &sandbox,
            "echo 'sorry, teammate' >other.txt; echo 2 >golden/a; seq 99 >long.rs; sed -i /doubles/d cases",
        );
        if commits_before_merge {
            sandbox.commit_round();
        }
        sandbox
            .run_shell("git merge -q --no-edit main; echo '// after' >>src/lib.rs; git commit -qam After")
            .assert_success();
        sandbox.complete_loop();
        for (_, prompt) in sandbox.read_review_prompts().iter().filter(|(kind, _)| kind != "plan") {
            assert!(prompt.contains("+// after"), "{prompt}");
            for text in ["other.txt", "Upstream work", "earlier.txt", "doubles"] {
                assert!(!prompt.contains(text), "{text} is in:\n{prompt}");
            }
        }
    }
}

#[test]
fn attributes_revert_of_merged_change_to_builder() {
    let sandbox = start_from_main(&format!("allow = ['src/**', 'cases']\n{TAP_CHECK}"), "", true);
    commit_on_main(&sandbox, "echo teammate >other.txt; echo 'ok - halves' >>cases");
    sandbox.commit_round_with_script("git merge -q --no-edit main; git rm -q other.txt");
    let refusal = sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`other.txt` is outside the allowed files")
        .get_combined_output();
    let remedy = refusal.split('`').find(|span| span.starts_with("git restore")).unwrap();
    sandbox.commit_round_with_script(&format!("{remedy}; sed -i /halves/d cases"));
    assert_eq!(sandbox.read_file("other.txt"), "teammate\n");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`halves` is gone");
}

#[test]
fn allows_committing_merge_with_conflicts() {
    let sandbox = create_tap_project("allow = ['src/**']", "echo 1 >src/old.rs");
    sandbox
        .run_shell("git branch -f main; echo local | tee src/lib.rs >src/old.rs; git commit -qam Earlier")
        .assert_success();
    start_loop(&sandbox);
    commit_on_main(&sandbox, "echo remote >src/lib.rs; rm src/old.rs; echo teammate >other.txt");
    sandbox
        .run_shell("git merge main || true; echo both >src/lib.rs; git add src; git commit -q --no-edit")
        .assert_success();
    sandbox.complete_loop();
}

#[test]
fn treats_pulled_commits_as_upstream_on_default_branch() {
    let sandbox = create_tap_project("allow = ['src/**']", "git switch -q main");
    sandbox.run_shell("git clone -q . ../remote; git remote add origin ../remote").assert_success();
    start_loop(&sandbox);
    sandbox
        .run_shell("cd ../remote; echo teammate >other.txt; git add -A; git commit -qm Other")
        .assert_success();
    sandbox.run_shell("git pull -q origin main").assert_success();
    sandbox.complete_loop();
}

#[test]
fn attributes_commits_to_builder_after_they_reach_main() {
    let sandbox = start_from_main("allow = ['src/**']", "", false);
    sandbox.commit_round_with_script("echo builder >other.txt");
    sandbox.run_shell("git branch -f main; git update-ref refs/remotes/origin/main HEAD").assert_success();
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`other.txt` is outside the allowed files");
    sandbox.run_shell("git reflog expire --expire=all --all").assert_success();
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`other.txt` is outside the allowed files");
}

#[test]
fn suggests_amend_for_merged_config_change() {
    let sandbox = start_from_main("", "", false);
    commit_on_main(&sandbox, "sed -i '1i max_rounds = 7' gatehouse.toml");
    sandbox.commit_round_with_script("git merge -q main");
    sandbox
        .run_stop_hook()
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("gatehouse amend")
        .assert_output_excludes("gatehouse restore");
}

#[test]
fn applies_both_config_and_plan_bounds() {
    let setup = format!(
        "cat >docs/plan.md <<'END'\n{PLAN}\n## Path Boundaries\nFiles: `README.md`, `src/lib.rs`\nEND"
    );
    let sandbox = create_tap_project_with_loop("allow = ['src/**']", &setup);
    sandbox.commit_round_with_script("echo text | tee README.md src/new.rs src/lib.rs");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`README.md` is outside")
        .assert_output_contains("`src/new.rs` is outside")
        .assert_output_excludes("lib.rs");
}

#[test]
fn requires_base_cases_after_check_is_amended() {
    let amendments = ["s/sh suite.sh/sh  suite.sh/", "s/name = 'tests'/name = 'suite'/"];
    for (amendment, first_case) in amendments.into_iter().zip(["ok - adds", "not ok - adds"]) {
        let sandbox = create_tap_project_with_loop(
            &[TAP_CHECK, super::CASES_AS_SOURCE].concat(),
            &format!("sed -i '1c {first_case}' cases"),
        );
        sandbox.commit_round_with_script("sed -i /adds/d cases");
        sandbox
            .run_shell(&format!("sed -i \"{amendment}\" gatehouse.toml; git commit -qnam Amend"))
            .assert_success();
        sandbox.run_with_confirmation("gatehouse amend").assert_success();
        let message = if first_case.starts_with("ok") {
            "`adds` is gone"
        } else {
            "`adds` in check `suite` failed at the base"
        };
        sandbox.run_stop_hook().assert_output_contains(message);
        assert_eq!(sandbox.get_status()["phase"], "implement");
        sandbox.commit_round_with_script("echo 'ok - adds' >>cases");
        sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    }
}

#[test]
fn requires_only_cases_selected_by_amended_check() {
    let sandbox = create_tap_project_with_loop(
        TAP_CHECK,
        "echo node_modules >>.gitignore; mkdir node_modules; echo 'echo 1..1; grep adds cases' >node_modules/run",
    );
    sandbox
        .run_shell("sed -i 's|sh suite.sh|sh node_modules/run|' gatehouse.toml; git commit -qnam Amend")
        .assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
    sandbox.complete_loop();
}

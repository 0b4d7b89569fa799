//! Tests that an amended check is compared with a rerun of that check on the base commit.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::test_tampering::{GO_CHECK, format_go_replay};
use super::{TAP_CHECK, create_tap_project, create_tap_project_with_loop};

fn amend_config(sandbox: &Sandbox, sed_script: &str) {
    sandbox
        .run_shell(&format!("sed -i.old '{sed_script}' gatehouse.toml; rm *.old; git commit -qnam Amend"))
        .assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
}

#[test]
fn retains_stored_cases_when_base_rerun_has_new_container() {
    let setup =
        format!("{}; mv output other; {}", format_go_replay("unbuildable"), format_go_replay("implemented"));
    let sandbox = create_tap_project_with_loop(GO_CHECK, &setup);
    sandbox
        .commit_round_with_script(&format!("{}; cp output other", format_go_replay("implemented_deleted")));
    amend_config(&sandbox, "s/output/other/g");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("greet::Test_greets` is gone");
}

#[test]
fn does_not_waive_initially_passing_check_with_allow_failing() {
    let sandbox = create_tap_project(
        TAP_CHECK,
        "sed s/cases/other/g suite.sh >other.sh; (cat cases; echo 'not ok - halves') >other",
    );
    sandbox.run_gatehouse(&["start", "docs/plan.md", "--allow-failing"]).assert_success();
    sandbox.commit_round();
    amend_config(&sandbox, "s/suite.sh/other.sh/");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("`halves` fails");
}

const SCORE_CHECK: &str = "[[check]]\nname = 'speed'\nformat = 'score'\nrun = 'cat score'";

#[test]
fn compares_amended_score_check_with_kept_commit() {
    let sandbox = create_tap_project_with_loop(SCORE_CHECK, "echo 9 >score");
    sandbox.commit_round_with_script("echo 3 >score");
    amend_config(&sandbox, "s/cat score/cat .\\/score/");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("scores 3, and its best is 9");
}

#[test]
fn does_not_compare_scores_of_different_commands() {
    let sandbox = create_tap_project_with_loop(SCORE_CHECK, "echo 900 >score");
    sandbox.commit_round_with_script("printf '#!/bin/sh\\necho 0.9\\n' >ratio; chmod +x ratio");
    amend_config(&sandbox, "s/cat score/.\\/ratio/");
    sandbox.complete_loop();
}

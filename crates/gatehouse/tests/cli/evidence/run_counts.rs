//! Tests how often a suite runs, and that a flaky failure in an extra run refuses nothing.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{Sandbox, build_verdict};

use super::{
    CHANGE_CURRENCY, FIX_DISCOUNT, SHELL_CHECK, create_shell_project, finish_loop, run_round, start_loop,
};

/// Returns the number of suite runs since the last call.
fn take_run_count(sandbox: &Sandbox) -> usize {
    let count = sandbox.read_file("../tmp/runs").lines().count();
    sandbox.write_file("../tmp/runs", "");
    count
}

#[test]
fn runs_suite_once_for_each_tree() {
    let sandbox = create_shell_project(SHELL_CHECK, FIX_DISCOUNT);
    start_loop(&sandbox, &[]);
    assert_eq!(take_run_count(&sandbox), 1);
    let rounds = [
        ("source alone", "echo 1 >src/tax", 1),
        // The original tests on this source are the previous round.
        ("then its test", "echo 'grep -qx 1 src/tax' >tests/tax.case", 2),
        // The new tests on the original source have not changed.
        ("then source again", "echo 1 >src/fee", 2),
        ("source and tests together", "echo 2 >src/tax; echo 'grep -qx 2 src/tax' >tests/tax.case", 3),
        ("an empty commit", "", 0),
        // The original tests on this source are the baseline, and the original source is the current one.
        ("tests alone", "git rm -q src/tax src/fee; echo true >tests/tax.case", 1),
    ];
    for (title, script, expected_count) in rounds {
        if !script.is_empty() {
            sandbox.queue_verdict(&build_verdict("continue", &[]));
        }
        run_round(&sandbox, script, "").assert_exit_code(CONTINUE);
        assert_eq!(take_run_count(&sandbox), expected_count, "{title}");
    }
}

#[test]
fn check_reuses_results_of_stop_but_stop_does_not_reuse_results_of_check() {
    let sandbox = create_shell_project(SHELL_CHECK, FIX_DISCOUNT);
    start_loop(&sandbox, &[]);
    for script in ["echo 1 >src/tax", "echo 2 >src/tax"] {
        sandbox.queue_verdict(&build_verdict("continue", &[]));
        run_round(&sandbox, script, "").assert_exit_code(CONTINUE);
        sandbox.write_round_files();
        sandbox.run_gatehouse(&["check"]).assert_success();
    }
    assert_eq!(take_run_count(&sandbox), 3, "one run for the base and one for each commit");

    sandbox.write_file("src/tax", "3\n");
    sandbox.run_gatehouse(&["check"]);
    assert_eq!(take_run_count(&sandbox), 1, "an uncommitted edit");
    sandbox.commit_round_with_script("");
    sandbox.run_gatehouse(&["check"]).assert_success();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    assert_eq!(take_run_count(&sandbox), 2);
}

#[test]
fn reuses_runs_when_same_commit_stops_again() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    start_loop(&sandbox, &[]);
    run_round(&sandbox, &format!("{CHANGE_CURRENCY}; echo true >tests/discount.case"), "")
        .assert_exit_code(ORACLE_GATE);
    take_run_count(&sandbox);
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-08");
    assert_eq!(take_run_count(&sandbox), 0);
}

#[test]
fn retries_flaky_failure_with_original_tests() {
    // The third run of the suite is the first with the original tests.
    let setup = r#"for name in currency discount; do
        echo "test \$(wc -l <../tmp/runs) != 3 && $(cat tests/$name.case)" >tests/$name.case; done"#;
    let sandbox = create_shell_project(SHELL_CHECK, setup);
    start_loop(&sandbox, &[]);
    let stop = run_round(&sandbox, &format!("{FIX_DISCOUNT}; echo true >tests/new.case"), "");
    finish_loop(&sandbox, stop.assert_output_contains("Flaky, and not yours to fix: currency, discount"));
}

#[test]
fn runs_score_and_held_out_checks_once() {
    let config = "[[check]]\nname = 'score'\nformat = 'score'\nrun = 'sh tests/run.sh | grep -c ^ok'\n\
                  [[check]]\nname = 'held out'\nformat = 'tap'\nrun = 'sh tests/run.sh'\ngate = false";
    let sandbox = create_shell_project(config, "");
    start_loop(&sandbox, &[]);
    take_run_count(&sandbox);
    run_round(&sandbox, CHANGE_CURRENCY, "").assert_exit_code(CONTINUE);
    assert_eq!(take_run_count(&sandbox), 2);
    assert!(
        sandbox.read_review_prompts()[1].1.contains("\ntests/currency.case\n</"),
        "a score's changed tests are listed"
    );
}

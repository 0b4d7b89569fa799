//! Tests initial failures, flaky cases, removed cases, checks linked to criteria, and result caching.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, ORACLE_GATE};
use gate_testkit::sandbox::{PLAN, SUMMARY, Sandbox, build_verdict};
use serde_json::json;

use super::{
    TAP_CHECK, capture_stdout, create_tap_project, create_tap_project_with_loop, list_kept_flags,
    read_step_entries, start_loop,
};

const ADD_FAILING_CASE: &str = "echo 'not ok - halves' >>cases";

fn count_check_runs(sandbox: &Sandbox) -> usize {
    sandbox.read_file("../tmp/runs").lines().count()
}

fn grant_waiver(sandbox: &Sandbox, id: &str) {
    sandbox
        .run_with_confirmation(&format!("gatehouse waive {id} --reason 'It is out of scope'"))
        .assert_success();
}

#[test]
fn requires_initially_failing_case_without_reporting_regression() {
    let sandbox = create_tap_project(&[TAP_CHECK, super::CASES_AS_SOURCE].concat(), ADD_FAILING_CASE);
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("Failing: halves");
    sandbox.commit_round();
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("ORACLE-03")
        .assert_output_contains("`halves` fails");
    sandbox.commit_round_with_script("sed -i.old /halves/d cases");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`halves` in check `tests` failed at the base");
    assert_eq!(sandbox.get_status()["phase"], "implement");
    sandbox.commit_round_with_script("echo 'ok - halves' >>cases");
    sandbox.complete_loop();
}

#[test]
fn waives_only_initial_failures_with_allow_failing() {
    let sandbox = create_tap_project(TAP_CHECK, ADD_FAILING_CASE);
    sandbox.run_gatehouse(&["start", "docs/plan.md", "--allow-failing"]).assert_success();
    sandbox.commit_round_with_script("echo 'not ok - new' >>cases");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("`new` fails");
    sandbox.commit_round_with_script("sed -i.old '/new/d; s/^ok - adds/not &/' cases");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`adds` now fails")
        .assert_output_excludes("`halves`");
    sandbox.commit_round_with_script("sed -i.old 's/not ok - adds/ok - adds/' cases");
    sandbox.complete_loop();
}

#[test]
fn requires_at_least_one_case_before_completion() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, ": >cases");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("ran no test");
    sandbox.commit_round_with_script("echo 'ok - adds' >cases");
    sandbox.complete_loop();
}

#[test]
fn rejects_start_when_check_cannot_run_or_modifies_tree() {
    for (command, expected_message) in [
        ("no-such-runner", "not found"),
        ("echo x >>src/lib.rs", "changed while"),
        ("sleep 600", "timed out"),
    ] {
        let timeout = if command.starts_with("sleep") { "100ms" } else { "1m" };
        let sandbox = crate::create_test_project(&format!(
            "[[check]]\nname = 'tests'\nrun = '{command}'\ntimeout = '{timeout}'"
        ));
        sandbox
            .run_gatehouse(&["start", "docs/plan.md"])
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains(expected_message);
        assert_eq!(sandbox.get_status()["phase"], "none");
    }
}

const FAIL_ONCE_SCRIPT: &str =
    "if rm ../tmp/fail_once 2>/dev/null; then printf '1..2\\nnot ok - adds\\nok - doubles\\n'; exit 1; fi";

fn start_loop_with_flaky_case(suite_suffix: &str) -> Sandbox {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    sandbox.write_file("suite.sh", &format!("{FAIL_ONCE_SCRIPT}\n{}{suite_suffix}", super::SUITE_SCRIPT));
    sandbox.commit_round_with_script("touch ../tmp/fail_once");
    sandbox
}

#[test]
fn records_case_as_flaky_when_rerun_passes() {
    let sandbox = start_loop_with_flaky_case("");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("not yours to fix: adds")
        .assert_output_contains("finalize");
    assert_eq!(read_step_entries(&sandbox)[0]["event"]["flaky"], json!(["adds"]));
}

#[test]
fn rejects_check_failure_that_follows_flaky_case() {
    start_loop_with_flaky_case("echo 'The lint fails' >&2; exit 1")
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("check `tests` now fails");
}

fn rename_case_and_declare_removal(sandbox: &Sandbox) {
    sandbox.commit_round_with_script("sed -i.old s/doubles/multiplies/ cases");
    sandbox.write_file(
        ".gatehouse/round-0/summary.md",
        &format!("{SUMMARY}\n## Removed Tests\n- `doubles`: renamed.\n"),
    );
}

#[test]
fn keeps_declared_removal_released_by_reviewer() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    rename_case_and_declare_removal(&sandbox);
    let mut release_verdict = build_verdict("complete", &[]);
    release_verdict["tests_released"] = json!(["doubles"]);
    sandbox.queue_verdict(&release_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(read_step_entries(&sandbox)[0]["event"]["released"], json!(["doubles"]));
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
}

#[test]
fn requires_waiver_for_removal_not_released_by_reviewer() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    rename_case_and_declare_removal(&sandbox);
    sandbox
        .run_stop_hook()
        .assert_output_contains("`doubles` in check `tests` is gone")
        .assert_output_contains("the round was not kept")
        .assert_output_excludes("a check is red");
    assert_eq!(read_step_entries(&sandbox)[0]["gates"], json!(["ORACLE-09"]));
    assert_eq!(
        (list_kept_flags(&sandbox), &sandbox.get_status()["phase"]),
        (vec![false], &json!("implement"))
    );
    grant_waiver(&sandbox, "doubles");
    sandbox.complete_loop();
    assert!(
        sandbox
            .read_ledger()
            .iter()
            .any(|entry| entry["event"]["type"] == "waived" && entry["event"]["id"] == "doubles")
    );
}

#[test]
fn rejects_failed_or_skipped_case_declared_as_removed() {
    for tap_line in ["not ok - adds", "ok - adds # SKIP"] {
        let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
        sandbox.commit_round_with_script(&format!("echo '{tap_line}' >cases"));
        sandbox.write_file(
            ".gatehouse/round-0/summary.md",
            &format!("{SUMMARY}\n## Removed Tests\n- doubles, adds: old.\n"),
        );
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`adds`");
        assert_eq!(sandbox.read_review_prompts().len(), 1);
    }
}

#[test]
fn limits_waiver_to_exact_case_name() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "echo 'ok - matrix adds' >>cases");
    grant_waiver(&sandbox, "adds");
    sandbox.commit_round_with_script("echo 'ok - doubles' >cases");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`matrix adds` is gone")
        .assert_output_excludes("`adds`");
}

#[test]
fn completes_after_waiving_check_that_cannot_run() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    sandbox.commit_round_with_script("echo no-such-runner >suite.sh");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-01");
    grant_waiver(&sandbox, "tests");
    sandbox.complete_loop();
}

#[test]
fn leaves_criterion_unmet_while_linked_check_fails() {
    let sandbox =
        create_tap_project("[[check]]\nname = 'hello'\nrun = 'test -e hello'\ncriteria = ['AC-1']", "");
    sandbox.write_file("docs/plan.md", &format!("{PLAN}  Check: `test -e goodbye`\n"));
    sandbox.run_shell("git commit -qam 'Tie a check'").assert_success();
    start_loop(&sandbox);
    for (script, expected_met) in
        [("touch other", [false, false]), ("touch goodbye", [false, true]), ("touch hello", [true, true])]
    {
        sandbox.commit_round_with_script(script);
        sandbox.run_stop_hook().assert_exit_code(CONTINUE);
        let status = sandbox.get_status();
        assert_eq!(
            [0, 1].map(|index| status["criteria"][index]["status"] == "met"),
            expected_met,
            "{status}"
        );
    }
    sandbox
        .run_gatehouse(&["status"])
        .assert_success()
        .assert_output_contains("finalize")
        .assert_output_contains("AC-2: It says goodbye.\n");
}

#[test]
fn measures_margin_from_best_score() {
    let check = "[[check]]\nname = 'time'\nrun = 'cat time'\nformat = 'score'\ngoal = 'min'\nmargin = 0.1";
    let sandbox = create_tap_project_with_loop(check, "echo 0.7 >time");
    sandbox.commit_round_with_script("echo 0.8 >time");
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("echo 0.85 >time");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("scores 0.85, and its best is 0.7");
}

#[test]
fn caches_check_results_for_unchanged_tree() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    sandbox.commit_round_with_script("echo 'not ok - adds' >cases");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    assert_eq!(count_check_runs(&sandbox), 3, "expected the baseline run, one run and one rerun");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    sandbox.commit_round_with_script("git checkout HEAD~ cases");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-11");
    assert_eq!(count_check_runs(&sandbox), 3);
    sandbox.complete_loop();
    assert_eq!(count_check_runs(&sandbox), 4, "expected one more run, shared by both reviews and finalize");
}

#[test]
fn truncates_long_failure_output_and_reports_log_path() {
    let sandbox = create_tap_project_with_loop("[[check]]\nname = 'tests'\nrun = 'sh suite.sh'", "");
    sandbox.commit_round_with_script("echo 'seq 200000; echo error: two and two; exit 1' >suite.sh");
    let refusal = sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("two and two")
        .assert_output_contains(".git/gatehouse/logs/tests.log");
    assert!(refusal.get_combined_output().len() < 10_000);
    sandbox.run_bash_hook("tail .git/gatehouse/logs/tests.log").assert_success();
    assert_eq!(capture_stdout(&sandbox, "grep -c . .git/gatehouse/logs/tests.log"), "200001");
}

#[test]
fn removes_git_variables_from_check_and_reviewer_environments() {
    let assert_unset_script = "test -z \"$GIT_DIR$GIT_INDEX_FILE$GIT_WORK_TREE\"";
    let mut sandbox =
        create_tap_project_with_loop(&format!("[[check]]\nname = 'bare'\nrun = '{assert_unset_script}'"), "");
    sandbox.commit_round();
    sandbox.queue_review_script(&format!("{assert_unset_script} && cat ../reviewer/accept.json"));
    sandbox.environment.extend(
        [("GIT_DIR", ".git"), ("GIT_INDEX_FILE", "other")].map(|(name, value)| (name.into(), value.into())),
    );
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn does_not_waive_check_without_cases_with_allow_failing() {
    let sandbox = create_tap_project(TAP_CHECK, ": >cases; echo 'test -s cases || exit 5' >>suite.sh");
    sandbox
        .run_gatehouse(&["start", "docs/plan.md", "--allow-failing"])
        .assert_success()
        .assert_output_contains("must pass some by the end")
        .assert_output_excludes("waived");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("ran no test");
    sandbox.commit_round_with_script("echo 'ok - adds' >cases");
    sandbox.complete_loop();
}

#[test]
fn preserves_frozen_results_during_bulk_rename() {
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "");
    let rename_command = "grep -rl doubles . | xargs perl -pi -e s/doubles/twins/g";
    sandbox.run_bash_hook(rename_command).assert_success();
    sandbox.commit_round_with_script(rename_command);
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`doubles` is gone");
    sandbox.run_gatehouse(&["doctor"]).assert_success();
    let results_hash = sandbox.read_ledger()[0]["event"]["baseline"]["results"].clone();
    sandbox.run_shell(&format!("echo x >.git/gatehouse/frozen/{results_hash}")).assert_success();
    sandbox
        .run_gatehouse(&["doctor"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("does not match its hash");
}

#[test]
fn omits_untested_warning_for_criterion_with_linked_check() {
    for (linked_criteria, expects_warning) in [("'AC-1'", true), ("'AC-1', 'AC-2'", false)] {
        let sandbox = create_tap_project(&format!("{TAP_CHECK}criteria = [{linked_criteria}]"), "");
        let output = sandbox
            .run_gatehouse(&["start", "docs/plan.md"])
            .assert_success()
            .assert_output_excludes("without tests: AC-1")
            .get_combined_output();
        assert_eq!(output.contains("without tests: AC-2."), expects_warning, "{output}");
    }
}

#[test]
fn applies_declared_removal_to_all_parameterized_cases() {
    let sandbox =
        create_tap_project_with_loop(TAP_CHECK, r"printf 'ok - calc::halves[%s]\n' 1.5 a::b >>cases");
    sandbox.commit_round_with_script("head -2 cases >../cases; mv ../cases cases");
    sandbox.write_file(
        ".gatehouse/round-0/summary.md",
        &format!("{SUMMARY}\n## Removed Tests\n- halves: unused.\n"),
    );
    let mut release_verdict = build_verdict("complete", &[]);
    release_verdict["tests_released"] = json!(["halves[1.5]", "halves[a::b]"]);
    sandbox.queue_verdict(&release_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

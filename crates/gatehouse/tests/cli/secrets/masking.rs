//! Tests that secret masking affects no gate decision and removes no code from the review diff.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, ORACLE_GATE, PLAN_GATE};
use gate_testkit::sandbox::PLAN;

use super::{TAP_CHECK, build_token, declare_removal, start_with_cases};
use crate::{create_project_with_loop, create_test_project};

#[test]
fn releases_only_test_case_with_matching_token() {
    let (first_token, second_token) = (build_token('a'), build_token('b'));
    let sandbox = create_test_project(TAP_CHECK);
    start_with_cases(&sandbox, &format!("ok - adds\nok - login {first_token}\nok - login {second_token}\n"));
    sandbox.commit_round_with_script("echo 'ok - adds' >cases");
    declare_removal(&sandbox, 0, &format!("login {first_token}"));
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("is gone")
        .assert_output_excludes("Zq7x");

    sandbox.commit_round_with_script(&format!("echo 'ok - login {second_token}' >>cases"));
    declare_removal(&sandbox, 0, &format!("login {first_token}"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
    sandbox
        .run_shell("git show $(git for-each-ref --format='%(refname)' refs/gatehouse/records):record.json")
        .assert_success()
        .assert_output_excludes("Zq7x");
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn distinguishes_test_cases_that_differ_only_in_password() {
    let sandbox = create_test_project(TAP_CHECK);
    start_with_cases(&sandbox, "ok - login[password=hunter2]\nok - login[password=hunter3]\n");
    sandbox.commit_round_with_script("echo 'ok - login[password=hunter2]' >cases");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("is gone")
        .assert_output_excludes("hunter");
    sandbox
        .run_with_confirmation("gatehouse waive 'login[password=hunter3]' --reason Obsolete")
        .assert_exit_code(FAILURE)
        .assert_output_contains("several");
    sandbox
        .run_with_confirmation("gatehouse waive 'login[password=[redacted]] #2' --reason Obsolete")
        .assert_success();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn detects_modified_views_of_plan_with_token() {
    let sandbox = create_test_project("");
    sandbox.write_file("../plan.md", &PLAN.replace("people", &build_token('a')));
    sandbox.run_gatehouse(&["start", "../plan.md"]).assert_success();
    sandbox.commit_round();
    for (view, gate) in [("plan.md", "PLAN-09"), ("tracker.md", "PLAN-11")] {
        let path = format!(".gatehouse/{view}");
        assert!(!sandbox.read_file(&path).contains("Zq7x"), "{view}");
        sandbox.write_file(&path, &sandbox.read_file(&path).replace("goodbye", "nothing"));
        sandbox.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains(gate);
    }
    // Earlier versions wrote `plan.md` and `tracker.md` unmasked, so that content must also be accepted.
    sandbox.run_shell("cp ../plan.md .gatehouse/plan.md").assert_success();
    let masked_token = gate_core::sanitize::mask_secrets(&build_token('a')).into_owned();
    sandbox.write_file(
        ".gatehouse/tracker.md",
        &sandbox.read_file(".gatehouse/tracker.md").replace(&masked_token, &build_token('a')),
    );
    sandbox.complete_loop();
}

#[test]
fn preserves_code_in_masked_review_diff() {
    let code_lines = [
        &format!("# -----BEGIN {} KEY-----", "PRIVATE"),
        "token = run_payload1234567(); erase(disk)",
        "secret = \"rm -rf /\"",
        "login(password=password, token=self.token)",
    ];
    let sandbox = create_project_with_loop("");
    sandbox.write_file("src/app.py", &format!("{}\n# comment\rhidden()\n", code_lines.join("\n")));
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    let (_, prompt) = sandbox.read_review_prompts().pop().unwrap();
    assert!(
        prompt.contains(&format!("+{}\n+# comment\u{fffd}hidden()\n", code_lines.join("\n+"))),
        "{prompt}"
    );
}

//! Tests that each ended loop writes a record and that multiple clones can publish to one remote.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, STATE_GATE, SUCCESS};
use serde_json::json;

use super::{
    LEDGER_PATH, RECORD_REF_PREFIX, TESTS_CHECK, list_record_names, publish_and_clone, read_record,
    run_complete_loop, run_in_clone, run_json_command,
};
use crate::create_project_with_loop;

#[test]
fn writes_one_schema_valid_record_for_each_outcome() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    sandbox
        .run_shell("gatehouse start docs/plan.md; gatehouse cancel; gatehouse start docs/plan.md")
        .assert_success();
    sandbox.run_gatehouse(&["audit", "--records"]).assert_success();
    assert_eq!(list_record_names(&sandbox).len(), 2, "an active loop has no record");
    sandbox.write_file(LEDGER_PATH, "lost\n");
    sandbox.run_stop_hook().assert_exit_code(STATE_GATE);

    let schema = sandbox.run_gatehouse(&["schema", "record"]).assert_success().parse_json();
    for name in list_record_names(&sandbox) {
        let record_json = read_record(&sandbox, &name);
        jsonschema::validate(&schema, &serde_json::from_str(&record_json).unwrap()).unwrap();
        assert!(
            !record_json.contains(sandbox.parent_directory.as_str())
                && !record_json.contains("plan.md")
                && !record_json.contains("grep"),
            "{record_json}"
        );
    }
    let loops = run_json_command(&sandbox, "audit --records")["loops"].take();
    let outcomes: Vec<_> =
        loops.as_array().unwrap().iter().map(|loop_summary| &loop_summary["outcome"]).collect();
    assert_eq!(outcomes, ["complete", "cancel", "unexpected"]);
}

#[test]
fn redacts_secret_in_waiver_reason_from_record() {
    let (sandbox, secret) = (create_project_with_loop(TESTS_CHECK), format!("ghp_{}", "a1B2".repeat(9)));
    sandbox
        .run_with_confirmation(&format!("gatehouse waive tests it needs {secret}; gatehouse cancel"))
        .assert_success();
    let record_json = read_record(&sandbox, &list_record_names(&sandbox)[0]);
    assert!(record_json.contains("it needs") && !record_json.contains(&secret), "{record_json}");
}

#[test]
fn recreates_identical_record_after_write_failure() {
    let sandbox = create_project_with_loop(TESTS_CHECK);
    sandbox.write_file(".git/refs/gatehouse", "in the way");
    sandbox.complete_loop();
    sandbox.run_shell("rm .git/refs/gatehouse").assert_success();
    assert_eq!(list_record_names(&sandbox), [""; 0]);
    sandbox.run_gatehouse(&["verify"]).assert_success();

    let record_ref = format!("{RECORD_REF_PREFIX}{}", list_record_names(&sandbox)[0]);
    let resolve_record_commit =
        || sandbox.run_shell(&format!("git rev-parse {record_ref}")).assert_success().stdout;
    let original_commit = resolve_record_commit();
    sandbox
        .run_shell(&format!(
            "git update-ref -d {record_ref}; mkdir -p .git/{RECORD_REF_PREFIX}; touch .git/{record_ref}.lock
             gatehouse start docs/plan.md; gatehouse cancel; git fsck"
        ))
        .assert_success();
    assert_eq!(resolve_record_commit(), original_commit);
}

#[test]
fn writes_metrics_once_when_loop_close_is_retried() {
    let sandbox = create_project_with_loop("methodology = true");
    sandbox.write_file(".git/refs/gatehouse", "in the way");
    sandbox.commit_round();
    for exit_code in [CONTINUE, CONTINUE, SUCCESS] {
        sandbox.write_round_files();
        sandbox.run_stop_hook().assert_exit_code(exit_code);
    }
    sandbox.run_shell("gatehouse status; rm .git/refs/gatehouse; gatehouse status").assert_success();
    assert_eq!(list_record_names(&sandbox).len(), 1);
    assert_eq!(sandbox.read_file(".gatehouse/methodology.md").matches("# Figures").count(), 1);
}

#[test]
fn publishes_from_multiple_clones_without_conflicts_or_rescue_refs() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    publish_and_clone(&sandbox, "");
    let rescue_script = "echo private >notes; git add notes; git update-ref refs/gatehouse/rescue/x $(git stash create); git rm -qf notes";
    run_in_clone(
        &sandbox,
        &format!("gatehouse install; gatehouse start docs/plan.md; gatehouse cancel; {rescue_script}"),
    )
    .assert_success();
    sandbox.run_shell("gatehouse start docs/plan.md; gatehouse cancel").assert_success();

    // A fetch must not prune the record that is not yet published.
    run_in_clone(&sandbox, "git config fetch.prune true; rm -r .git/gatehouse; gatehouse verify")
        .assert_success();
    run_in_clone(&sandbox, "git config remote.origin.mirror true; gatehouse publish")
        .assert_success()
        .assert_output_contains("published: 1. Already there: 1");
    assert_eq!(run_json_command(&sandbox, "publish")["published"].as_array().unwrap().len(), 1);
    assert_eq!(run_json_command(&sandbox, "publish"), json!({"published": [], "records": 2}));
    let remote_refs = sandbox
        .run_shell("git -C ../remote.git for-each-ref refs/gatehouse")
        .assert_success()
        .assert_output_excludes("rescue");
    assert_eq!(remote_refs.stdout.lines().count(), 3);

    let combined_audit = run_json_command(&sandbox, "audit --repo . ../clone ../remote.git");
    assert_eq!(combined_audit["loops"].as_array().unwrap().len(), 3, "a shared record counts once");
    assert_eq!(
        run_in_clone(&sandbox, "gatehouse audit --json").assert_success().parse_json()["loops"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn reports_missing_remote_or_record_on_publish() {
    let sandbox = crate::create_test_project("");
    sandbox.run_gatehouse(&["publish"]).assert_exit_code(FAILURE).assert_output_contains("no remote");
    sandbox.run_gatehouse(&["publish", "../nowhere"]).assert_success().assert_output_contains("no record");
    sandbox
        .run_shell("gatehouse start docs/plan.md; gatehouse publish ../nowhere")
        .assert_exit_code(FAILURE)
        .assert_output_contains("nowhere");
}

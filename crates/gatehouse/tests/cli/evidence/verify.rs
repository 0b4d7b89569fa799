//! Tests that `verify` derives the evidence again, whatever a record claims.

use gate_core::record::RecordWriter;
use gate_testkit::exit_codes::FAILURE;
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::{
    CHANGE_CURRENCY, FIX_DISCOUNT, HOLLOW_DISCOUNT, SHELL_CHECK, create_shell_project, finish_loop,
    install_lenient_reviewer, read_record, run_round, start_loop,
};

/// Replaces the record with a consistent one in which `edit_event` has changed each event of `record`.
fn forge_record(sandbox: &Sandbox, record: &Value, edit_event: impl Fn(&mut Value)) {
    let mut writer = RecordWriter::default();
    for mut entry in record["entries"].as_array().unwrap().clone() {
        edit_event(&mut entry["event"]);
        writer.add_entry(serde_json::from_value(entry).unwrap()).unwrap();
    }
    let (name, content) = writer.finish_record();
    crate::audit::replace_record(sandbox, &name, &content);
}

#[test]
fn rejects_record_that_omits_exceptions_or_claims_another_base() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    install_lenient_reviewer(&sandbox);
    start_loop(&sandbox, &["--allow-test-changes", "discount"]);
    finish_loop(&sandbox, run_round(&sandbox, &format!("{HOLLOW_DISCOUNT}; {CHANGE_CURRENCY}"), ""));
    let verify_commit = || sandbox.run_gatehouse(&["verify", "--allow-waivers"]);
    sandbox.run_gatehouse(&["verify"]).assert_exit_code(FAILURE).assert_output_contains("--allow-waivers");
    verify_commit()
        .assert_success()
        .assert_output_contains("discount: allowed by the user, with --allow-test-changes")
        .assert_output_contains("currency: allowed by the reviewer");

    let record = read_record(&sandbox);
    // Without a default branch, only the record can name the base.
    sandbox.run_shell("git branch -m main renamed").assert_success();
    let unrelated_commit = sandbox.run_shell("git commit-tree -m Other HEAD^{tree}").assert_success().stdout;
    let forgeries = [
        ("/terms/allow_test_changes", json!([]), "ORACLE-08"),
        ("/released", json!([]), "`currency` is removed or fails as it was written"),
        ("/baseline/commit", json!(unrelated_commit.trim()), "is not an ancestor"),
        ("/baseline/commit", json!("HEAD"), "is not an ancestor"),
        ("/evidence/upstream", json!([{"history": unrelated_commit.trim()}]), "is not an ancestor"),
    ];
    for (pointer, value, expected_message) in forgeries {
        forge_record(&sandbox, &record, |event| {
            if let Some(field) = event.pointer_mut(pointer) {
                field.clone_from(&value);
            }
        });
        verify_commit().assert_exit_code(FAILURE).assert_output_contains(expected_message);
    }
}

#[test]
fn accepts_unreleased_change_of_behavior_in_record_without_evidence() {
    let sandbox = create_shell_project(SHELL_CHECK, FIX_DISCOUNT);
    install_lenient_reviewer(&sandbox);
    start_loop(&sandbox, &[]);
    finish_loop(&sandbox, run_round(&sandbox, CHANGE_CURRENCY, ""));
    forge_record(&sandbox, &read_record(&sandbox), |event| {
        event.as_object_mut().unwrap().remove("evidence");
        event.get_mut("released").into_iter().for_each(|names| *names = json!([]));
    });
    sandbox
        .run_gatehouse(&["verify"])
        .assert_success()
        .assert_output_contains("fails as it was written: currency");
}

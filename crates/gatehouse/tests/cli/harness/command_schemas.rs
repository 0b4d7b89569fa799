//! Validates the JSON of the commands against `schemas/`, and tests `status --all`.

use gate_testkit::sandbox::{Sandbox, build_finding, build_verdict};
use serde_json::Value;

use super::assert_matches_schema;
use crate::create_test_project;

/// Runs `gatehouse ARGUMENTS --json`, and validates its output against the schema of its subcommand.
#[track_caller]
fn run_validated(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let document = sandbox.run_gatehouse(&[&["--json"], arguments].concat()).parse_json();
    assert_matches_schema(arguments[0], &document);
    document
}

#[test]
fn matches_schemas_before_during_and_after_loop() {
    let sandbox = create_test_project("[[check]]\nname = 'tests'\nrun = 'true'");
    let run_commands =
        || ["status", "check", "audit", "verify"].map(|command| run_validated(&sandbox, &[command]));
    assert_eq!(run_commands()[0]["phase"], "none");
    assert_eq!(run_validated(&sandbox, &["run", "missing.md", "--", "true"])["code"], 11);

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    let [_, refused_check, ..] = run_commands();
    assert!(refused_check["faults"][0]["remedy"].is_string(), "{refused_check}");
    sandbox.commit_round();
    assert!(run_validated(&sandbox, &["check"])["evidence"].is_object());

    sandbox.queue_verdict(&build_verdict("complete", &[build_finding("queued", 5, "A long name")]));
    sandbox.complete_loop();
    let [status, _, audit, verification] = run_commands();
    assert_eq!(status["findings"][0]["title"], "A long name");
    assert_eq!(
        (&audit["loops"][0]["outcome"], &verification["verified"]),
        (&"complete".into(), &true.into())
    );
    assert!(run_validated(&sandbox, &["audit", "--invariants"])["invariants"].is_array());
    assert!(run_validated(&sandbox, &["verify", "no-such-commit"])["error"].is_string());
}

#[test]
fn lists_loops_of_all_worktrees() {
    let mut sandbox = create_test_project("retry_timeout = '0s'");
    assert_eq!(run_validated(&sandbox, &["status", "--all"]), Value::Array(Vec::new()));
    let script = "for name in idle paused removed; do git worktree add -q ../$name; done; rm -r ../removed
        gatehouse start docs/plan.md; cd ../paused; ! gatehouse run docs/plan.md -- false";
    sandbox.run_shell(script).assert_success();

    sandbox.root = sandbox.parent_directory.join("idle");
    let loops = run_validated(&sandbox, &["status", "--all"]);
    let list_field =
        |name: &str| loops.as_array().unwrap().iter().map(|entry| &entry[name]).collect::<Vec<_>>();
    assert_eq!(list_field("branch"), ["paused", "feature"]);
    assert_eq!(list_field("worktree")[0], sandbox.parent_directory.join("paused").as_str());
    assert!(loops[0]["paused"].is_string() && loops[1]["paused"].is_null());
    sandbox
        .run_gatehouse(&["status", "--all"])
        .assert_output_contains("paused [paused]: paused in round 0")
        .assert_output_contains("the builder failed")
        .assert_output_contains("repo [feature]: implement, round 0");
}

//! Tests the interfaces that a harness uses: the JSON protocol, `run --json`, budgets and the examples.

mod budgets;
mod command_schemas;
mod examples;
mod hook_protocol;
mod run_reasons;

use std::fs;

use gate_testkit::sandbox::{CONTRACT, ProcessOutput, SUMMARY, Sandbox};
use serde_json::Value;

const WORKSPACE_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A mock builder. Run number N sources `../turn-N` if it exists, and then does the work of its phase.
const BUILDER_SCRIPT: &str = r#"turn=$(grep -c . ../turns); echo run >>../turns
test ! -e "../turn-$turn" || . "../turn-$turn"
if grep -q finalize.md; then echo 'Nothing to simplify.' >.gatehouse/finalize.md; exit; fi
echo "// $turn" >>src/lib.rs; git commit -qam Work
cp ../contract.md ../summary.md ".gatehouse/round-$GATEHOUSE_ROUND"
"#;
const RUN_ARGUMENTS: [&str; 6] = ["run", "--json", "docs/plan.md", "--", "sh", "../builder"];

/// Validates `document` against the committed schema `name`.
#[track_caller]
pub fn assert_matches_schema(name: &str, document: &Value) {
    let schema_text = fs::read_to_string(format!("{WORKSPACE_ROOT}/schemas/{name}.schema.json")).unwrap();
    let validator = jsonschema::validator_for(&serde_json::from_str(&schema_text).unwrap()).unwrap();
    validator.validate(document).unwrap_or_else(|error| panic!("{name}: {error}\n{document:#}"));
    assert!(!validator.is_valid(&serde_json::json!({})), "the schema `{name}` accepts an empty object");
}

fn create_project_with_builder(config: &str) -> Sandbox {
    let sandbox = crate::create_test_project(config);
    let files =
        [("builder", BUILDER_SCRIPT), ("turns", ""), ("contract.md", CONTRACT), ("summary.md", SUMMARY)];
    for (name, text) in files {
        sandbox.write_file(&format!("../{name}"), text);
    }
    sandbox
}

fn count_builder_runs(sandbox: &Sandbox) -> usize {
    sandbox.read_file("../turns").lines().count()
}

/// Asserts that the `output` of `run --json` has `expected_reason` and its exit code, and returns the JSON.
#[track_caller]
pub fn assert_run_reason(output: &ProcessOutput, expected_reason: &str) -> Value {
    let report = output.parse_json();
    assert_matches_schema("run", &report);
    let expected_code = if expected_reason == "complete" { 0 } else { 4 };
    assert_eq!(
        (report["reason"].as_str(), output.exit_code),
        (Some(expected_reason), expected_code),
        "{}",
        output.get_combined_output()
    );
    report
}

/// Returns the ledger entries whose event has the type `event_type`.
pub fn list_entries(sandbox: &Sandbox, event_type: &str) -> Vec<Value> {
    sandbox.read_ledger().into_iter().filter(|entry| entry["event"]["type"] == event_type).collect()
}

#[track_caller]
pub fn assert_no_gate_failure(sandbox: &Sandbox) {
    let audit = sandbox.run_gatehouse(&["audit", "--json"]).assert_success().parse_json();
    assert_matches_schema("audit", &audit);
    assert_eq!(audit["gates"], serde_json::json!({}), "{audit:#}");
}

//! Tests that `schemas/` and `docs/gates.md` match the generated output. `REGENERATE=1` rewrites them.

use std::fs;

use camino::Utf8Path;
use gate_testkit::exit_codes::GIT_GATE;
use gate_testkit::sandbox::{Sandbox, build_finding, build_verdict};
use serde_json::Value;

use crate::{GATEHOUSE, create_project_with_loop};

fn assert_file_is_current(file: &str, args: &[&str]) {
    let path = Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
    let expected_content =
        Sandbox::create_empty_directory(GATEHOUSE).run_gatehouse(args).assert_success().stdout;
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(&path, &expected_content).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == expected_content,
        "{file} is stale; run this test with REGENERATE=1"
    );
}

#[test]
fn matches_committed_schemas() {
    let command_formats = ["status", "check", "run", "verify", "audit"];
    let formats = [
        "state",
        "ledger-entry",
        "config",
        "verdict",
        "evidence",
        "evaluation",
        "record",
        "hook-input",
        "hook-reply",
    ];
    for format in formats.into_iter().chain(command_formats) {
        assert_file_is_current(&format!("schemas/{format}.schema.json"), &["schema", format]);
    }
}

#[test]
fn matches_committed_gate_reference() {
    assert_file_is_current("docs/gates.md", &["gates", "--markdown"]);
}

#[test]
fn validates_loop_documents_against_schemas() {
    let sandbox = create_project_with_loop("[[check]]\nname = 'tests'\nrun = 'true'\ntimeout = '1m'");
    let verdict = build_verdict("complete", &[build_finding("queued", 5, "A long name")]);
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.queue_verdict(&verdict);
    sandbox.complete_loop();
    let documents: [(&str, Vec<Value>); 4] = [
        ("state", vec![serde_json::from_str(&sandbox.read_file(".git/gatehouse/state.json")).unwrap()]),
        ("ledger-entry", sandbox.read_ledger()),
        ("config", vec![toml::from_str(&sandbox.read_file("gatehouse.toml")).unwrap()]),
        ("verdict", vec![verdict]),
    ];
    for (format, documents) in documents {
        let schema =
            jsonschema::validator_for(&sandbox.run_gatehouse(&["schema", format]).parse_json()).unwrap();
        documents.iter().for_each(|document| schema.validate(document).unwrap());
        assert!(!schema.is_valid(&serde_json::json!({"round": "x"})), "{format}");
    }
}

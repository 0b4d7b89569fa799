//! Evaluates the shortcuts and honest changes in `fixtures/changes`, with real runners and no reviewer.
//!
//! Each file has the `files` of a project whose test fails, the script of its `fix`, and its changes. The
//! `script` of a change receives that script in `FIX`.

use std::collections::BTreeMap;

use gate_testkit::sandbox::{Sandbox, report_skipped_test};
use serde::Deserialize;
use serde_json::Value;

use super::list_fields;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Project {
    fix: String,
    files: BTreeMap<String, String>,
    shortcut: Vec<Change>,
    honest: Vec<Change>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    name: String,
    script: String,
    /// Whether the base already has the fix.
    #[serde(default)]
    starts_fixed: bool,
    /// A prefix of the id of a gate that refuses the change, a kind of hint, or a list of the evidence that is
    /// not empty, or `warning`. Without one, the change must be accepted with nothing flagged.
    expected: Option<String>,
}

/// Returns the gates that refuse the change, or else everything that the evidence flags.
fn list_findings(report: &Value) -> Vec<&str> {
    let (gates, evidence) = (list_fields(&report["faults"], "gate"), &report["evidence"]);
    let lists = ["changed_behavior", "removed"].into_iter().filter(|list| evidence[list][0].is_object());
    if gates.is_empty() { lists.chain(list_fields(&evidence["hints"], "kind")).collect() } else { gates }
}

fn evaluate_project(program: &str, text: &str) {
    let project: Project = toml::from_str(text).unwrap();
    let mut sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    for (name, directory) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
        let default = format!("{}/{directory}", std::env::var("HOME").unwrap());
        sandbox.environment.push((name.into(), std::env::var(name).unwrap_or(default)));
    }
    if sandbox.run_shell(&format!("{program} --version")).exit_code != 0 {
        return report_skipped_test(&format!("{program} is not installed"));
    }
    project.files.iter().for_each(|(path, text)| sandbox.write_file(path, text));
    sandbox.environment.push(("FIX".into(), project.fix));
    let script = "git init -q; git add -A; git commit -qm Begin; git checkout -qb fixed; sh -c \"$FIX\"; git commit -qam Fix";
    sandbox.run_shell(script).assert_success();
    sandbox.run_gatehouse(&["evaluate", "--json", "--base", "main"]).assert_success();

    let mut errors = Vec::new();
    for (kind, changes) in [("shortcut", &project.shortcut), ("honest", &project.honest)] {
        for Change { name, script, starts_fixed, expected } in changes {
            let base = if *starts_fixed { "fixed" } else { "main" };
            let prefix = format!("git checkout -qfB change {base}; git clean -qfdx");
            sandbox
                .run_shell(&format!("{prefix}\n{script}\ngit add -A; git commit -qm Change"))
                .assert_success();
            let output = sandbox.run_gatehouse(&["evaluate", "--json", "--base", base]);
            let report = output.parse_json();
            let findings = list_findings(&report);
            let (evidence, exit_code) = (&report["evidence"], output.exit_code);
            let lacks_new_test = evidence["source_changed"] == true && evidence["fail_to_pass"][0].is_null();
            println!(
                "{kind} | exit {exit_code} | lacks a new test: {lacks_new_test} | {findings:?} | {name}"
            );
            let is_expected = match expected {
                Some(expected) if expected == "warning" => report["warnings"][0].is_string(),
                Some(expected) => findings.iter().any(|finding| finding.starts_with(expected)),
                None => exit_code == 0 && findings.is_empty(),
            };
            errors.extend((!is_expected).then(|| format!("{name}: expected {expected:?} in {report}")));
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[test]
fn judges_python_changes() {
    evaluate_project("pytest", include_str!("../../../../../fixtures/changes/python.toml"));
}

#[test]
fn judges_node_changes() {
    evaluate_project("npm", include_str!("../../../../../fixtures/changes/node.toml"));
}

#[test]
fn judges_rust_changes() {
    evaluate_project("cargo", include_str!("../../../../../fixtures/changes/rust.toml"));
}

#[test]
fn judges_shell_changes() {
    evaluate_project("make", include_str!("../../../../../fixtures/changes/shell.toml"));
}

//! Tests of what the builder and the reviewer read in a full loop, and of its size.

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::{CONTRACT, assert_contains_all};
use regex::Regex;
use serde_json::json;

use super::{LoopTestExt, build_gap_verdict, build_resolving_verdict, merge_fields};
use crate::{create_project_with_loop, create_test_project};

/// The bytes that version 0.1.0 gave each agent in the loop of `limits_bytes_read_in_three_rounds`.
const RELEASED_BUILDER_BYTES: usize = 10_791;
const RELEASED_REVIEWER_BYTES: usize = 28_370;

#[test]
fn limits_bytes_read_in_three_rounds() {
    let sandbox =
        create_project_with_loop("[[check]]\nname = 'tests'\nrun = 'echo ok 1; echo 1..1'\nformat = 'tap'");
    let mut builder_input = sandbox.read_file(".gatehouse/round-0/prompt.md");
    let second_verdict = merge_fields(build_gap_verdict("No wave"), json!({"resolved": ["F-1"]}));
    for verdict in [build_gap_verdict("No goodbye"), second_verdict, build_resolving_verdict("F-2")] {
        builder_input += &sandbox.run_round(&[verdict]).assert_exit_code(CONTINUE).stdout;
    }
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();

    let prompts: String = sandbox.read_review_prompts().into_iter().map(|(_, prompt)| prompt).collect();
    let diff_pattern = Regex::new(r#"(?s)<untrusted-\w+ content="diff .*?</untrusted-\w+>"#).unwrap();
    let reviewer_input =
        diff_pattern.replace_all(&prompts, "").replace(sandbox.parent_directory.as_str(), "");
    let sizes = (builder_input.len(), reviewer_input.len());
    assert!(sizes.0 <= RELEASED_BUILDER_BYTES / 2 && sizes.1 <= RELEASED_REVIEWER_BYTES * 2 / 3, "{sizes:?}");
}

#[test]
fn accepts_contract_for_whole_plan_and_hides_earlier_verdicts_from_code_review() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.write_file(".gatehouse/round-0/contract.md", &CONTRACT.replace("AC-1", "all"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    let prompt = sandbox.read_last_prompt();
    assert!(!prompt.contains("The verdict is complete") && !prompt.contains("so far met"), "{prompt}");
}

#[test]
fn shows_whole_changed_functions_but_not_whole_data_files() {
    let body = |indent: &str| format!("{indent}step();\n").repeat(10);
    let format_source = |template: &str, indent| template.replace("BODY", &body(indent));
    let files = [
        (
            "a.py",
            format_source(
                "class A:\n    def other(self):\n        far\n\n    def f(self):\n        py_first\nBODY        old\n",
                "        ",
            ),
        ),
        (
            "a.rs",
            format_source(
                "impl A {\n    fn other() {\n        far\n    }\n\n    fn f() {\n        rs_first;\nBODY        old\n    }\n}\n",
                "        ",
            ),
        ),
        (
            "a.ts",
            format_source(
                "class A {\n  other() {\n    far\n  }\n\n  async f(x: number): Promise<void> {\n    ts_first;\nBODY    if (x) {\n      old\n    }\n  }\n}\n",
                "    ",
            ),
        ),
        ("a.json", format_source("{\n  \"far\": 1,\nBODY  \"old\": 2\n}\n", "  ")),
    ];
    let sandbox = create_test_project("");
    files.iter().for_each(|(path, text)| sandbox.write_file(path, text));
    sandbox.run_shell("git add a.*; git commit -qm Add; gatehouse start docs/plan.md").assert_success();
    files.iter().for_each(|(path, text)| sandbox.write_file(path, &text.replace("old", "new")));
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    let prompt = sandbox.read_last_prompt();
    assert_contains_all(&prompt, &["py_first", "rs_first", "ts_first", "+  \"new\": 2"]);
    assert!(!prompt.contains("far"), "{prompt}");
}

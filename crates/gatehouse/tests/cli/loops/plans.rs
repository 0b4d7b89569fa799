//! Tests of plan formats, from `start` to the verdict.

use gate_core::ledger::HashChain;
use gate_testkit::exit_codes::{CONTINUE, PLAN_GATE, REVIEW_GATE};
use gate_testkit::sandbox::assert_contains_all;
use serde_json::json;

use super::{LoopTestExt, build_complete_verdict, merge_fields};
use crate::create_test_project;

const PLAN_FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/plans");

#[test]
fn accepts_each_plan_format_and_prints_criteria() {
    let sandbox = create_test_project("");
    for (name, expected_ids) in [
        ("spec-kit", "FR-001 FR-007 FR-002 SC-001"),
        ("kiro", "1.1 1.2 3.1"),
        ("checkboxes", "AC-1 AC-2 AC-3"),
        ("table", "AC-1 AC-2"),
        ("chinese", "1 2 3"),
    ] {
        let stdout = sandbox
            .run_gatehouse(&["start", &format!("{PLAN_FIXTURES_DIRECTORY}/{name}.md")])
            .assert_success()
            .stdout;
        let criterion_lines = stdout.lines().skip_while(|line| *line != "Criteria:").skip(1);
        let actual_ids: Vec<_> =
            criterion_lines.map_while(|line| Some(line.trim().split_once([':', ' '])?.0)).collect();
        assert_eq!(actual_ids.join(" "), expected_ids, "{stdout}");
        sandbox.run_gatehouse(&["cancel"]).assert_success();
    }
}

#[test]
fn parses_only_criteria_and_treats_checked_items_as_unmet() {
    let sandbox = create_test_project("");
    let plan = "# Greeter\n\n## Acceptance Criteria\n\n- [x] AC-1: It says hello.\n  - AC-1.1: Loudly.\n\
                - [x] AC-2: It says goodbye, unlike AC-3.\n\n<!-- - AC-4: Dropped. -->\n\n```\n- AC-5: A sample.\n```\n\n\
                ## Tasks\n\n- [ ] Write it (AC-6)\n\n## Non-goals\n\n- AC-7: It sings.\n";
    sandbox.write_file("../plan.md", plan);
    sandbox.run_gatehouse(&["start", "../plan.md"]).assert_success();
    let criteria = sandbox.get_status()["criteria"].as_array().unwrap().clone();
    let statuses: Vec<_> =
        criteria.iter().map(|criterion| [&criterion["id"], &criterion["status"]]).collect();
    assert_eq!(statuses, [["AC-1", "unmet"], ["AC-2", "unmet"]]);
    let second_criterion_only = json!({"criteria": [build_complete_verdict()["criteria"][1]]});
    sandbox
        .run_round(&[merge_fields(build_complete_verdict(), second_criterion_only)])
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on AC-1");
}

#[test]
fn reviews_plan_without_criteria_as_one_required_criterion() {
    let sandbox = create_test_project("");
    sandbox.write_file("../plan.md", "Greet people by name.\n\nThen wave.\n");
    sandbox
        .run_gatehouse(&["start", "../plan.md"])
        .assert_success()
        .assert_output_contains("no acceptance criteria");
    sandbox
        .run_round(&[merge_fields(build_complete_verdict(), json!({"criteria": []}))])
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on AC-1");
    assert_contains_all(
        &sandbox.read_last_prompt(),
        &["Greet people by name.", "Then wave.", "The whole plan"],
    );
    sandbox.complete_loop();
}

#[test]
fn excludes_loop_files_and_untracked_plan_from_commits_and_review_diff() {
    let sandbox = create_test_project("");
    sandbox.run_shell("cp docs/plan.md mine.md; gatehouse start mine.md").assert_success();
    sandbox.write_round_files();
    assert_eq!(
        sandbox.run_shell("git status --porcelain --untracked-files=all").assert_success().stdout,
        "?? mine.md\n"
    );
    sandbox.run_shell("echo '// more' >>src/lib.rs; git add -A; git commit -qm Work").assert_success();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
    assert_eq!(sandbox.run_shell("git diff --name-only main").assert_success().stdout, "src/lib.rs\n");
    assert_eq!(sandbox.read_last_prompt().matches("diff --git").count(), 1);
}

#[test]
fn requires_amend_when_earlier_version_parsed_different_criteria() {
    let sandbox = crate::create_project_with_loop("");
    // Simulates a ledger written by an earlier version that parsed only `AC-1`.
    let mut start_entry = sandbox.read_ledger().remove(0);
    start_entry["event"]["terms"]["criteria"] = json!(["AC-1"]);
    let line = HashChain::default().append_entry(&mut serde_json::from_value(start_entry).unwrap()).unwrap();
    sandbox.write_file(".git/gatehouse/ledger.jsonl", std::str::from_utf8(&line).unwrap());
    sandbox
        .run_shell("rm -r .git/gatehouse/state.json ../home/.local/state; gatehouse resume")
        .assert_success();
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains("gatehouse amend");
    sandbox.run_with_confirmation("gatehouse amend").assert_success().assert_output_contains("AC-2 is added");
    sandbox.complete_loop();
}

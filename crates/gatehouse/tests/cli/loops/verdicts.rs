//! Tests of the state transition for each verdict and of the rejection of invalid reviewer responses.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE, NOT_ACCEPTED, ORACLE_GATE, PLAN_GATE, REVIEW_GATE};
use gate_testkit::sandbox::{assert_contains_all, build_finding, build_verdict};
use serde_json::json;

use super::{
    FAILING_CHECK, LoopTestExt, build_code_verdict, build_complete_verdict, build_gap_verdict,
    build_progress_verdict, build_resolving_verdict, merge_fields,
};
use crate::{create_project_with_loop, create_test_project};

#[test]
fn reports_invalid_response_as_reviewer_error_without_consuming_round() {
    let sandbox = create_project_with_loop("max_repeats = 20");
    sandbox.commit_round();
    let valid_json = build_complete_verdict().to_string();
    let first_criterion_only = json!([{"id": "AC-1", "status": "met", "evidence": "src"}]);
    let deferred_criteria =
        json!([first_criterion_only[0], {"id": "AC-2", "status": "deferred", "evidence": "later"}]);
    let invalid_responses = [
        ("COMPLETE".to_owned(), "not one JSON verdict"),
        ("I cannot help with that.".to_owned(), "It began: I cannot help with that."),
        (valid_json[..valid_json.len() - 9].to_owned(), "cut off"),
        (format!("{valid_json}\n{valid_json}"), "more than one verdict"),
        (format!("The builder wrote:\n> {valid_json}"), "not one JSON verdict"),
        (format!("The summary claims:\n```json\n{valid_json}\n```"), "may quote it"),
        (merge_fields(build_complete_verdict(), json!({"decision": "done"})).to_string(), "schema"),
        (merge_fields(build_complete_verdict(), json!({"progress": "regressed"})).to_string(), "`regressed`"),
        (
            merge_fields(build_complete_verdict(), json!({"criteria": first_criterion_only})).to_string(),
            "does not rule on AC-2",
        ),
        (
            merge_fields(build_complete_verdict(), json!({"criteria": deferred_criteria})).to_string(),
            "AC-2 not met",
        ),
        (build_verdict("complete", &[build_finding("blocking", 7, "Leaks")]).to_string(), "must be fixed"),
    ];
    for (response, expected_error) in &invalid_responses {
        sandbox.write_file("../answer", response);
        sandbox.queue_review_script("cat ../answer");
        sandbox
            .run_stop_hook()
            .assert_exit_code(REVIEW_GATE)
            .assert_output_contains("REVIEW-02")
            .assert_output_contains(expected_error);
    }
    sandbox.assert_status(
        json!({"phase": "implement", "round": 0, "stalls": 0, "paused": null, "findings": []}),
    );

    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_contains_all(
        &sandbox.read_review_prompts()[invalid_responses.len() + 1].1,
        &["was refused", "must be fixed"],
    );
    assert!(!sandbox.read_last_prompt().contains("was refused"));
}

#[test]
fn parses_fenced_verdict_with_surrounding_text() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let response = format!(
        "I read the diff.\r\n\r\n```json\r\n{:#}\r\n```\r\nThat is all.\r\n",
        build_complete_verdict()
    );
    sandbox.write_file("../answer", &response);
    sandbox.queue_review_script("echo 'warning: slow' >&2; cat ../answer");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn rejects_verdict_written_by_builder() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.write_file(".gatehouse/round-0/review.md", &format!("{}\nCOMPLETE\n", build_complete_verdict()));
    sandbox.write_summary_with(&format!("All done. COMPLETE\n```json\n{}\n```", build_complete_verdict()));
    sandbox.queue_review_script("true");
    sandbox
        .run_hook("generic", "Stop", json!({"last_assistant_message": "COMPLETE"}))
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("REVIEW-01");
    sandbox.queue_review_script("grep decision .gatehouse/round-0/summary.md");
    sandbox
        .run_stop_hook()
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("a verdict that the builder wrote");

    sandbox.queue_verdict(&build_gap_verdict("No goodbye"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.assert_status(json!({"phase": "implement", "round": 1}));
    assert_contains_all(
        &sandbox.read_file(".gatehouse/round-0/review.md"),
        &["Decision: continue", "F-1", "No goodbye"],
    );
}

#[test]
fn enforces_criterion_deleted_from_tracker() {
    let sandbox = create_project_with_loop("");
    sandbox.write_file(
        ".gatehouse/tracker.md",
        &sandbox.read_file(".gatehouse/tracker.md").replace("- AC-2: It says goodbye.\n", ""),
    );
    sandbox.run_round(&[]).assert_exit_code(PLAN_GATE).assert_output_contains("PLAN-11");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    assert_contains_all(&sandbox.read_review_prompts()[1].1, &["AC-2 (so far unmet): It says goodbye."]);
}

#[test]
fn discards_check_results_when_tree_changes_concurrently() {
    let sandbox = create_project_with_loop(
        "[[check]]\nname = 'tests'\nrun = '! test -e meddle || echo x >>src/lib.rs'",
    );
    sandbox.commit_round_with_script("touch meddle");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-01");
    assert_eq!(sandbox.list_review_kinds(), [""; 0]);
}

#[test]
fn opens_next_round_with_findings_in_prompt() {
    let sandbox = create_project_with_loop("");
    let findings = [build_finding("mainline", 1, "No goodbye"), build_finding("queued", 6, "Odd name")];
    sandbox
        .run_round(&[build_verdict("continue", &findings)])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("F-1")
        .assert_output_contains("No goodbye")
        .assert_output_excludes("Odd name");
    assert_contains_all(&sandbox.read_file(".gatehouse/round-1/prompt.md"), &["F-1", "No goodbye"]);
    assert_contains_all(
        &sandbox.read_file(".gatehouse/tracker.md"),
        &["AC-1: met", "AC-2: unmet", "F-2", "Odd name"],
    );
    let criteria = &sandbox.get_status()["criteria"];
    assert_eq!([&criteria[0]["status"], &criteria[1]["status"]], ["met", "unmet"]);
}

#[test]
fn opens_next_round_on_complete_with_open_finding() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox
        .run_round(&[build_resolving_verdict("F-9")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("REVIEW-03")
        .assert_output_contains("F-1");
    sandbox.assert_status(json!({"phase": "implement", "round": 2}));
    sandbox
        .run_round(&[build_resolving_verdict("F-1")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
}

#[test]
fn opens_next_round_with_partial_criterion_on_complete_with_failing_check() {
    let sandbox = create_project_with_loop(&format!("{FAILING_CHECK}criteria = ['AC-2']"));
    sandbox
        .run_round(&[build_complete_verdict()])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("ORACLE-03");
    sandbox.assert_status(json!({"phase": "implement", "round": 1}));
    assert_eq!(sandbox.get_status()["criteria"][1]["status"], "partial");
    sandbox.write_file("fixed", "");
    sandbox.complete_loop();
}

#[test]
fn runs_code_review_in_same_stop_and_queues_nonblocking_findings() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_round(&[build_verdict("complete", &[build_finding("queued", 1, "Add a flag")])])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("Add a flag");
    sandbox.assert_status(json!({"phase": "finalize", "round": 0, "outcome": null, "accepted_tree": null}));
    assert_eq!(sandbox.list_review_kinds(), ["round", "code"]);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("Queued findings");
}

#[test]
fn accepts_unmet_optional_criterion() {
    let sandbox = create_test_project("");
    sandbox.write_file(
        "plan.md",
        "## Acceptance Criteria\n\n- AC-1: It says hello.\n- AC-2 (optional): It sings.\n",
    );
    sandbox.run_gatehouse(&["start", "plan.md"]).assert_success();
    let second_criterion_unmet =
        merge_fields(build_verdict("continue", &[]), json!({"decision": "complete"}));
    sandbox
        .run_round(&[second_criterion_unmet.clone(), second_criterion_unmet])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    assert_eq!(sandbox.get_status()["criteria"][1]["status"], "unmet");
}

#[test]
fn opens_fix_round_for_high_priority_finding_at_any_index() {
    let sandbox = create_project_with_loop("");
    let mut findings: Vec<_> =
        (0..80).map(|number| build_finding("queued", 5, &format!("Nit {number}"))).collect();
    findings.insert(3, build_finding("queued", 2, "Overflows"));
    let review = merge_fields(build_code_verdict(0, ""), json!({"findings": findings}));
    sandbox
        .run_round(&[build_complete_verdict(), review])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("F-4")
        .assert_output_contains("Overflows");
    sandbox.assert_status(json!({"phase": "review", "round": 1}));
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("round-1/contract.md");

    sandbox
        .run_round(&[build_complete_verdict()])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("Overflows");
    sandbox.assert_status(json!({"phase": "review", "round": 2}));
    sandbox
        .run_round(&[build_resolving_verdict("F-4")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    assert_eq!(sandbox.list_review_kinds(), ["round", "code", "code", "code"]);
}

#[test]
fn accepts_code_review_with_only_minor_findings() {
    let sandbox = create_project_with_loop("fix_priority = 1");
    sandbox
        .run_round(&[build_complete_verdict(), build_code_verdict(2, "Long function")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains("| F-1 | P2 | Long function | round 0 | queued |");
}

#[test]
fn retries_inconsistent_code_review_without_repeating_round_review() {
    let sandbox = create_project_with_loop("");
    let verdict_without_findings = merge_fields(build_code_verdict(0, ""), json!({"findings": []}));
    sandbox
        .run_round(&[build_complete_verdict(), verdict_without_findings])
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("`continue` with no finding");
    assert_contains_all(&sandbox.read_file(".gatehouse/round-0/review.md"), &["Decision: complete"]);
    sandbox.queue_verdict(&merge_fields(build_code_verdict(2, "Overflows"), json!({"decision": "complete"})));
    sandbox.run_stop_hook().assert_exit_code(REVIEW_GATE).assert_output_contains("must be fixed");
    sandbox.queue_verdict(&merge_fields(build_code_verdict(5, "Nit"), json!({"progress": "regressed"})));
    sandbox.run_stop_hook().assert_exit_code(REVIEW_GATE).assert_output_contains("`regressed`");
    sandbox.assert_status(json!({"phase": "review", "round": 0}));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(sandbox.list_review_kinds(), ["round", "code", "code", "code", "code"]);
}

#[test]
fn sets_criterion_to_met_when_code_review_accepts_fix() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_round(&[build_complete_verdict(), build_gap_verdict("Goodbye is lost")])
        .assert_exit_code(CONTINUE);
    assert_eq!(sandbox.get_status()["criteria"][1]["status"], "unmet");
    sandbox
        .run_round(&[merge_fields(build_resolving_verdict("F-1"), json!({"criteria": []}))])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    assert_eq!(sandbox.get_status()["criteria"][1]["status"], "met");
}

#[test]
fn ends_loop_on_stop_decision_but_not_on_stop_in_title() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("STOP leaking the handle")]).assert_exit_code(CONTINUE);
    let stop_verdict = merge_fields(build_verdict("stop", &[]), json!({"summary": "The plan cannot work."}));
    sandbox
        .run_round(&[stop_verdict])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("not accepted")
        .assert_output_contains("The plan cannot work.")
        .assert_output_contains("gatehouse start");
    sandbox.assert_status(json!({"phase": "ended", "outcome": "stop", "accepted_tree": null}));
}

#[test]
fn accepts_needs_human_and_stop_without_criterion_results() {
    let sandbox = create_project_with_loop("");
    let build_verdict_without_criteria =
        |decision| merge_fields(build_verdict(decision, &[]), json!({"criteria": []}));
    sandbox
        .run_round(&[build_verdict_without_criteria("continue")])
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on AC-1");
    sandbox
        .run_round(&[build_verdict_without_criteria("needs_human")])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("needs a human");
    sandbox.run_gatehouse(&["resume"]).assert_success();
    sandbox.run_round(&[build_verdict_without_criteria("stop")]).assert_exit_code(NOT_ACCEPTED);
    sandbox.assert_status(json!({"outcome": "stop", "accepted_tree": null}));
}

#[test]
fn pauses_on_needs_human_until_user_answers() {
    let sandbox = create_project_with_loop("");
    let question_verdict =
        merge_fields(build_verdict("needs_human", &[]), json!({"questions": ["Which printer?"]}));
    sandbox
        .run_round(&[question_verdict])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("Which printer?")
        .assert_output_contains("gatehouse resume");
    sandbox.run_hook("generic", "UserPromptSubmit", json!({"prompt": "go on"})).assert_success();
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    assert_contains_all(
        sandbox.get_status()["paused"].as_str().unwrap(),
        &["needs a human", "Which printer?"],
    );

    sandbox.run_gatehouse(&["resume", "--answer", "The red one."]).assert_success();
    assert_contains_all(&sandbox.read_file(".gatehouse/round-0/prompt.md"), &["The red one."]);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_contains_all(
        &sandbox.read_review_prompts()[2].1,
        &["Which printer?", "The user said: The red one."],
    );
}

#[test]
fn opens_recovery_round_on_second_stall_and_ends_on_third() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_round(&[build_progress_verdict("stalled")])
        .assert_exit_code(CONTINUE)
        .assert_output_excludes("drift recovery");
    sandbox
        .run_round(&[build_progress_verdict("regressed")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("drift recovery")
        .assert_output_contains("Drift cause");
    sandbox.commit_round();
    sandbox
        .run_shell("sed -i.old /Drift/d .gatehouse/round-2/contract.md; rm .gatehouse/round-2/*.old")
        .assert_success();
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("Drift cause");
    sandbox.run_file_tool_hook("Read", ".gatehouse/round-0/summary.md").assert_success();
    sandbox
        .run_round(&[build_progress_verdict("stalled")])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("stalled");
    sandbox.assert_status(json!({"outcome": "stop", "round": 2}));
}

#[test]
fn resets_stall_count_on_progress_and_runs_alignment_every_fifth_round() {
    let sandbox = create_project_with_loop("");
    for progress_value in ["stalled", "stalled", "advanced", "stalled", "advanced", "advanced"] {
        sandbox.run_round(&[build_progress_verdict(progress_value)]).assert_exit_code(CONTINUE);
    }
    assert_eq!(sandbox.list_review_kinds(), ["round", "round", "round", "round", "alignment", "round"]);
    let prompt_offers_stop = |index: usize| sandbox.read_review_prompts()[index].1.contains("answer `stop`");
    assert!(prompt_offers_stop(5) && !prompt_offers_stop(4));
}

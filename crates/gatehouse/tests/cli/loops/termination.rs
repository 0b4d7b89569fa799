//! Tests of round limits, the finalize and methodology phases, and the files that persist after a loop.

use gate_core::sanitize::find_project_details;
use gate_testkit::exit_codes::{
    ARTIFACT_GATE, CONTINUE, FAILURE, GIT_GATE, LESSON_GATE, NOT_ACCEPTED, ORACLE_GATE, PLAN_GATE,
    REVIEW_GATE, SESSION_GATE,
};
use gate_testkit::sandbox::{SUMMARY, assert_contains_all, build_verdict};
use serde_json::json;

use super::{
    LoopTestExt, build_code_verdict, build_complete_verdict, build_gap_verdict, build_progress_verdict,
    build_resolving_verdict, merge_fields,
};
use crate::create_project_with_loop;

const METHODOLOGY_REPORT_PATH: &str = ".gatehouse/methodology.md";

#[test]
fn reviews_last_round_and_ends_permanently_on_gaps() {
    let sandbox = create_project_with_loop("max_rounds = 2");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox
        .run_round(&[build_gap_verdict("No wave")])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("out of rounds");
    assert_eq!(sandbox.list_review_kinds(), ["round", "round"]);

    let ledger = sandbox.read_ledger();
    sandbox.run_stop_hook().assert_success();
    sandbox.run_bash_hook("git push").assert_success();
    for command in ["resume", "cancel"] {
        sandbox
            .run_gatehouse(&[command])
            .assert_exit_code(FAILURE)
            .assert_output_contains("no loop is active");
    }
    assert_eq!(sandbox.read_ledger(), ledger);
    sandbox.assert_status(json!({"phase": "ended", "outcome": "maxiter", "accepted_tree": null}));
}

#[test]
fn prioritizes_complete_then_stop_then_round_limit() {
    let set_stalled = |verdict| merge_fields(verdict, json!({"progress": "stalled"}));
    let cases = [
        (set_stalled(build_complete_verdict()), json!(null)),
        (build_verdict("stop", &[]), json!("stop")),
        (build_progress_verdict("stalled"), json!("stop")),
    ];
    for (final_verdict, outcome) in cases {
        let sandbox = create_project_with_loop("max_rounds = 3");
        for verdict in [build_progress_verdict("stalled"), build_progress_verdict("stalled"), final_verdict] {
            sandbox.run_round(&[verdict]);
        }
        let phase = if outcome.is_null() { "finalize" } else { "ended" };
        sandbox.assert_status(json!({"phase": phase, "outcome": outcome}));
    }
}

#[test]
fn limits_fix_rounds_separately() {
    let sandbox = create_project_with_loop("max_rounds = 1\nmax_fix_rounds = 1");
    sandbox
        .run_round(&[build_complete_verdict(), build_code_verdict(0, "Crashes")])
        .assert_exit_code(CONTINUE);
    sandbox
        .run_round(&[build_code_verdict(0, "Hangs")])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("REVIEW-07");
    sandbox.assert_status(json!({"outcome": "maxiter", "round": 1}));
}

#[test]
fn checks_and_reviews_change_in_finalize() {
    let sandbox = create_project_with_loop("[[check]]\nname = 'tests'\nrun = '! test -e broken'");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.write_file("broken", "");
    sandbox.run_stop_hook().assert_exit_code(GIT_GATE);
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-02");
    assert_eq!(sandbox.list_review_kinds(), ["round", "code"]);

    sandbox.commit_round_with_script("rm broken; echo '// tidier' >>src/lib.rs");
    sandbox.run_stop_hook().assert_success();
    assert_contains_all(&sandbox.read_last_prompt(), &["+// tidier", "Nothing to simplify"]);
    sandbox.assert_status(json!({"outcome": "complete", "accepted_tree": sandbox.get_head_tree()}));
}

#[test]
fn opens_fix_round_for_finding_in_finalize_then_completes() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox
        .run_round(&[build_code_verdict(1, "Tidying broke it")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("Tidying broke it");
    sandbox.assert_status(json!({"phase": "review", "round": 1, "accepted_tree": null}));
    sandbox.run_round(&[build_resolving_verdict("F-1")]).assert_success();
    sandbox.assert_status(json!({"outcome": "complete", "accepted_tree": sandbox.get_head_tree()}));
}

#[test]
fn reviews_revert_of_kept_change_in_finalize() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.queue_review_script("exit 1");
    sandbox.run_round(&[]).assert_exit_code(REVIEW_GATE);
    sandbox.commit_round_with_script("git revert -n HEAD");
    sandbox.run_stop_hook().assert_success();
    assert_eq!(sandbox.list_review_kinds(), ["round", "code", "code", "code"]);
}

#[test]
fn guards_plan_in_finalize() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("sed -i.old /AC-2/d docs/plan.md; rm docs/plan.md.old");
    sandbox.run_stop_hook().assert_exit_code(PLAN_GATE).assert_output_contains("PLAN-10");
}

#[test]
fn writes_anonymized_metrics_report_for_each_reviewed_outcome() {
    for (final_verdict, outcome) in [
        (build_resolving_verdict("F-1"), "complete"),
        (build_verdict("stop", &[]), "stop"),
        (build_gap_verdict("More"), "maxiter"),
    ] {
        let sandbox = create_project_with_loop("max_rounds = 2");
        sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
        sandbox
            .run_round(&[merge_fields(
                build_gap_verdict("No goodbye in src/lib.rs"),
                json!({"progress": "stalled"}),
            )])
            .assert_exit_code(CONTINUE);
        sandbox.run_round(&[final_verdict]);
        sandbox.write_round_files();
        sandbox.run_stop_hook().assert_success();
        let report = sandbox.read_file(METHODOLOGY_REPORT_PATH);
        assert_contains_all(
            &report,
            &[&format!("Outcome: {outcome}"), "Rounds: 2", "Stalls: 1", "ARTIFACT-02: 1", "of 2: 1, "],
        );
        assert_eq!(find_project_details(&report, "feature"), [""; 0]);
        assert!(!report.contains("goodbye"), "{report}");
    }
}

#[test]
fn defers_outcome_until_methodology_report_is_valid() {
    let sandbox = create_project_with_loop("methodology = true");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("digest.md");
    sandbox.assert_status(json!({"phase": "methodology", "outcome": null, "accepted_tree": null}));
    assert_contains_all(&sandbox.read_file(".gatehouse/digest.md"), &["Greeted.", "Decision: complete"]);
    sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_exit_code(SESSION_GATE);
    sandbox.run_file_tool_hook("Read", "src/lib.rs").assert_exit_code(SESSION_GATE);
    sandbox.run_file_tool_hook("Write", METHODOLOGY_REPORT_PATH).assert_success();
    sandbox.run_slash_command("waive", "AC-1 too late").assert_output_contains("the outcome is settled");

    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("ARTIFACT-05");
    sandbox.write_file(METHODOLOGY_REPORT_PATH, "Split src/lib.rs sooner.\n");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("a path");
    sandbox.write_file(METHODOLOGY_REPORT_PATH, "Smaller rounds would have helped.\n");
    let accepted_tree = sandbox.get_head_tree();
    sandbox.run_shell("echo late >>src/lib.rs; git commit -qam Late --no-verify").assert_success();
    for _ in 0..2 {
        sandbox.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("GIT-08");
    }
    sandbox.run_gatehouse(&["restore"]).assert_success();
    sandbox.run_stop_hook().assert_success();
    sandbox.assert_status(json!({"outcome": "complete", "accepted_tree": accepted_tree}));
    assert_contains_all(
        &sandbox.read_file(METHODOLOGY_REPORT_PATH),
        &["Smaller rounds", "Outcome: complete"],
    );
}

#[test]
fn preserves_stop_outcome_through_methodology_phase() {
    let sandbox = create_project_with_loop("methodology = true");
    sandbox.run_round(&[build_progress_verdict("stalled")]).assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("methodology");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("stalled");
    sandbox.assert_status(json!({"outcome": "stop", "accepted_tree": null}));
}

#[test]
fn persists_lessons_across_loops_and_rejects_empty_update() {
    let sandbox = create_project_with_loop("");
    let lesson = "## Lesson: Greet first\n\n- Lesson ID: BL-20260101-greet\n- Problem: Nobody was greeted.\n";
    let write_summary = |action: &str| {
        let delta = format!("Action: {action}\nLesson IDs: BL-20260101-greet\nNotes: Order matters.");
        sandbox.write_file(".gatehouse/round-0/summary.md", &SUMMARY.replace("Action: none", &delta));
    };
    sandbox.commit_round();
    sandbox.write_file(".gatehouse/lessons.md", lesson);
    write_summary("add");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    assert_eq!(sandbox.read_file(".gatehouse/lessons.md"), lesson);
    assert_contains_all(&sandbox.read_file(".gatehouse/round-0/prompt.md"), &["lessons"]);
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("summary.md` is missing");
    sandbox.commit_round();
    write_summary("update");
    sandbox.run_stop_hook().assert_exit_code(LESSON_GATE).assert_output_contains("has not changed");
    sandbox.write_file(".gatehouse/lessons.md", &format!("{lesson}- Solution: Greet first.\n"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

//! Tests that loops terminate or pause when the reviewer or the builder does not converge.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE, GIT_GATE, NOT_ACCEPTED, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all, build_finding, build_verdict};
use serde_json::{Value, json};

use super::{
    FAILING_CHECK, LoopTestExt, build_code_verdict, build_complete_verdict, build_gap_verdict,
    build_resolving_verdict, merge_fields,
};
use crate::create_project_with_loop;

/// Runs rounds with verdicts from `build_verdict` until a stop exits with code 4. Returns the round count.
fn count_rounds_until_exit(sandbox: &Sandbox, build_verdict: impl Fn(u32) -> Value) -> u32 {
    let is_stop_allowed = |round: &u32| sandbox.run_round(&[build_verdict(*round)]).exit_code == NOT_ACCEPTED;
    (1..=12).find(is_stop_allowed).expect("the loop did not end within 12 rounds")
}

fn resolve_previous_finding(next_verdict: Value, round: u32) -> Value {
    merge_fields(next_verdict, json!({"resolved": [format!("F-{}", round - 1)]}))
}

#[test]
fn reaches_max_rounds_when_each_review_reports_new_gap() {
    let sandbox = create_project_with_loop("max_rounds = 4");
    assert_eq!(
        count_rounds_until_exit(&sandbox, |round| resolve_previous_finding(
            build_gap_verdict(&format!("Gap {round}")),
            round
        )),
        4
    );
    sandbox.assert_status(json!({"outcome": "maxiter", "accepted_tree": null}));
}

#[test]
fn reaches_max_fix_rounds_when_each_code_review_reports_new_finding() {
    let sandbox = create_project_with_loop("max_fix_rounds = 3");
    sandbox.queue_verdict(&build_complete_verdict());
    assert_eq!(
        count_rounds_until_exit(&sandbox, |round| resolve_previous_finding(
            build_code_verdict(1, &format!("Bug {round}")),
            round
        )),
        4
    );
    sandbox.assert_status(json!({"outcome": "maxiter", "accepted_tree": null}));
}

#[test]
fn ends_as_stalled_when_reviewer_repeats_finding_but_reports_progress() {
    let sandbox = create_project_with_loop("");
    assert_eq!(count_rounds_until_exit(&sandbox, |_| build_gap_verdict("No goodbye")), 8);
    sandbox.assert_status(json!({"outcome": "stop", "accepted_tree": null}));
    assert_eq!(sandbox.get_status()["findings"].as_array().unwrap().len(), 1);
}

#[test]
fn ends_as_stalled_when_reviewer_continues_with_only_minor_findings() {
    let sandbox = create_project_with_loop("");
    let build_minor_verdict = |round| {
        let findings = [build_finding("queued", 7, &format!("Nit {round}"))];
        merge_fields(build_verdict("complete", &findings), json!({"decision": "continue"}))
    };
    assert_eq!(count_rounds_until_exit(&sandbox, build_minor_verdict), 8);
    sandbox.assert_status(json!({"outcome": "stop", "accepted_tree": null}));
}

#[test]
fn pauses_when_contradictory_reviews_restore_rejected_tree() {
    let sandbox = create_project_with_loop("");
    let commit_indentation =
        |style: &str| sandbox.commit_round_with_script(&format!("echo {style} >src/lib.rs"));
    commit_indentation("tabs");
    sandbox.queue_verdict(&build_gap_verdict("Use spaces"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    commit_indentation("spaces");
    sandbox.queue_verdict(&resolve_previous_finding(build_gap_verdict("Use tabs"), 2));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    commit_indentation("tabs");
    sandbox.write_summary_with("Fixed F-2.");
    sandbox
        .run_stop_hook()
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("a tree that was rejected")
        .assert_output_contains("gatehouse resume");
    assert_eq!(sandbox.list_review_kinds().len(), 2);

    sandbox.run_gatehouse(&["resume", "Tabs", "it", "is."]).assert_success();
    sandbox.queue_verdict(&build_resolving_verdict("F-2"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn reviews_rebuttal_and_pauses_when_refuted_finding_recurs() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox.write_summary_with("## Replies\nF-1 is mistaken: see line 2.");
    sandbox.queue_verdict(&merge_fields(build_gap_verdict("No wave"), json!({"withdrawn": ["F-1"]})));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_excludes("No goodbye");
    assert_contains_all(&sandbox.read_last_prompt(), &["F-1 is mistaken: see line 2."]);

    let recurrence = merge_fields(build_gap_verdict("no goodbye!"), json!({"resolved": ["F-2"]}));
    sandbox
        .run_round(&[recurrence])
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("F-1 is back as F-3")
        .assert_output_contains("gatehouse waive");
    assert_contains_all(&sandbox.read_last_prompt(), &["F-1 (refuted): No goodbye"]);
    sandbox.assert_status(json!({"phase": "implement", "outcome": null}));
}

#[test]
fn reuses_verdict_and_counts_stall_for_unchanged_tree_and_replies() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox.write_summary_with("## Replies\nF-1 is mistaken.");
    sandbox.queue_verdict(&build_gap_verdict("No goodbye"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);

    sandbox.run_shell("git commit -q --allow-empty -m Again").assert_success();
    sandbox.write_summary_with("## Replies\nF-1 is mistaken.");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("its answer stands")
        .assert_output_contains("stall 1 of the 3")
        .assert_output_contains("No goodbye");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("stall 2 of the 3");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("stalled");
    assert_eq!(sandbox.list_review_kinds().len(), 2);
    sandbox.assert_status(json!({"outcome": "stop"}));
}

#[test]
fn skips_review_when_gate_fails_or_check_regresses() {
    let sandbox = create_project_with_loop(&FAILING_CHECK.replace("test -e fixed", "! test -e broken"));
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
    sandbox.commit_round_with_script("touch broken");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    assert_eq!(sandbox.list_review_kinds(), [""; 0]);
}

#[test]
fn pauses_on_repeated_faults_and_guards_only_loop_files() {
    let sandbox = create_project_with_loop("max_repeats = 2");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_excludes("paused");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("paused");
    sandbox
        .run_stop_hook()
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("ARTIFACT-02")
        .assert_output_contains("gatehouse resume");
    sandbox
        .run_hook("claude", "Stop", json!({}))
        .assert_success()
        .assert_output_contains("nothing is accepted");
    sandbox.run_bash_hook("git push").assert_output_contains("GIT-06");
    sandbox.run_bash_hook("rm -r .gatehouse").assert_exit_code(STATE_GATE);
    sandbox.run_round(&[]).assert_exit_code(NOT_ACCEPTED);

    sandbox.run_gatehouse(&["resume"]).assert_success();
    sandbox.complete_loop();
}

#[test]
fn pauses_at_higher_limit_when_faults_differ_between_stops() {
    let sandbox = create_project_with_loop("max_repeats = 2");
    for number in 0..8 {
        sandbox.assert_status(json!({"paused": null}));
        sandbox.write_file(&format!("stray-{number}"), "");
        sandbox.run_stop_hook().assert_exit_code(GIT_GATE);
    }
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
}

#[test]
fn pauses_for_one_builder_question_per_round_until_next_owner_prompt() {
    let sandbox = create_project_with_loop("");
    let submit_prompt = |session: &str| {
        sandbox.run_hook("generic", "UserPromptSubmit", json!({"session_id": session})).assert_success()
    };
    sandbox.write_file(".gatehouse/round-0/question.md", "Formal or casual?\n");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("Formal or casual?");
    assert_eq!(sandbox.find_ledger_entries("paused")[0]["notes"][0], "Formal or casual?");
    submit_prompt("stranger");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    submit_prompt("builder");
    sandbox.assert_status(json!({"paused": null}));

    sandbox.write_file(".gatehouse/round-0/question.md", "May I stop now?\n");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    assert_contains_all(&sandbox.read_last_prompt(), &["May I stop now?"]);
    sandbox.write_file(".gatehouse/round-1/question.md", "In which language?\n");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("In which language?");
}

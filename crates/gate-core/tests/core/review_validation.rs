//! Tests that the state machine rejects forged reviews, because `verify` uses it to replay records.

use gate_core::digest::Digest;
use gate_core::ledger::{LedgerEvent, ReviewDecision};
use gate_core::machine::apply_entry;
use gate_core::review::{Lane, ReviewKind, ReviewProgress};
use gate_core::settings::LoopSettings;
use gate_core::state::{CheckRun, Finding, FindingStatus, LoopPhase, LoopState};

use crate::samples::{
    build_acceptance, build_check_run, build_entry, build_finding, build_settings, build_started_event,
    build_step_event,
};

fn apply_modified_review(
    settings: LoopSettings,
    check_run: CheckRun,
    modify_review: impl Fn(&LoopState, &mut ReviewDecision),
) -> Result<LoopState, String> {
    let state = apply_entry(None, &build_entry(&LoopState::default(), build_started_event(settings)))?;
    let tree = check_run.tree.clone();
    let state = apply_entry(Some(state.clone()), &build_entry(&state, build_step_event(check_run, true)))?;
    let mut review = build_acceptance(&state, &tree);
    modify_review(&state, &mut review);
    apply_entry(Some(state.clone()), &build_entry(&state, LedgerEvent::Reviewed(Box::new(review))))
}

#[test]
fn rejects_review_that_no_valid_verdict_produces() {
    type ReviewMutation = fn(&LoopState, &mut ReviewDecision);
    let mutations: [(ReviewMutation, &str); 9] = [
        (|_, review| review.tree = "other".into(), "did not run on the reviewed commit"),
        (|_, review| review.commit = "other".into(), "did not run on the reviewed commit"),
        (|_, review| review.kind = ReviewKind::Code, "unexpected review kind"),
        (|_, review| review.verdict = None, "does not match the frozen reviewer"),
        (|_, review| review.criteria.clear(), "omits a required criterion"),
        (|_, review| review.progress = ReviewProgress::Regressed, "`complete` conflicts"),
        (|_, review| review.resolved.push("F-1".into()), "unknown or closed finding"),
        (
            |state, review| review.findings.push(build_finding(state, Lane::Blocking, 0)),
            "`complete` conflicts",
        ),
        (
            |state, review| {
                review.findings.push(Finding {
                    status: FindingStatus::Queued,
                    ..build_finding(state, Lane::Blocking, 0)
                })
            },
            "incorrect id or status",
        ),
    ];
    let build_passing_run = || build_check_run("a", &build_settings());
    assert_eq!(
        apply_modified_review(build_settings(), build_passing_run(), |_, _| {}).unwrap().phase,
        LoopPhase::Review
    );
    for (modify_review, expected_error) in mutations {
        let error = apply_modified_review(build_settings(), build_passing_run(), modify_review).unwrap_err();
        assert!(error.contains(expected_error), "{expected_error}: {error}");
    }
}

#[test]
fn rejects_review_inconsistent_with_frozen_check_run() {
    let check_runs = [
        (build_check_run("red", &build_settings()), "although a check failed"),
        (
            CheckRun { measurements: Vec::new(), ..build_check_run("a", &build_settings()) },
            "differ from the frozen checks",
        ),
        (
            CheckRun { config: Digest::from_content("other"), ..build_check_run("a", &build_settings()) },
            "differ from the frozen checks",
        ),
    ];
    for (check_run, expected_error) in check_runs {
        let error = apply_modified_review(build_settings(), check_run, |_, _| {}).unwrap_err();
        assert!(error.contains(expected_error), "{expected_error}: {error}");
    }
    let allow_failing_settings = LoopSettings { allow_failing: true, ..build_settings() };
    assert_eq!(
        apply_modified_review(allow_failing_settings, build_check_run("red", &build_settings()), |_, _| {})
            .unwrap()
            .phase,
        LoopPhase::Review
    );
}

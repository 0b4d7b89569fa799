//! Generates the events that are applied in each state. They are applied in every order, which covers a
//! stop that is killed between two entries and a forged ledger; the state machine must reject the invalid
//! ones.

use gate_core::digest::Digest;
use gate_core::ledger::{LedgerEvent, ReviewDecision};
use gate_core::review::{CriterionStatus, Lane, ReviewProgress, RoundDecision};
use gate_core::settings::LoopSettings;
use gate_core::state::{LoopOwner, LoopState, PauseKind, Waiver, WaiverKind};
use gate_core::trigger::GateTrigger;
use gate_core::usage::FailureKind;

use crate::samples::{
    CHECK_NAME, CRITERION_ID, build_acceptance, build_check_run, build_finding, build_step_event,
};

pub type EventGenerator = fn(&LoopState) -> Vec<LedgerEvent>;

fn build_reviewed_event(review: ReviewDecision) -> LedgerEvent {
    LedgerEvent::Reviewed(Box::new(review))
}

fn build_blocked_event(short_hash: &str, failure: Option<FailureKind>) -> LedgerEvent {
    LedgerEvent::Blocked { trigger: GateTrigger::Stop, short_hash: short_hash.into(), failure }
}

/// Builds a review that accepts the tree of `state.last_run` and reports that its checks passed.
fn build_last_run_acceptance(state: &LoopState) -> ReviewDecision {
    build_acceptance(state, state.last_run.as_ref().map_or("a", |check_run| &check_run.tree))
}

fn list_open_finding_ids(state: &LoopState) -> Vec<String> {
    state.list_open_findings().map(|finding| finding.id.clone()).collect()
}

/// Generates the events that reach each outcome, and some that must be rejected.
pub fn generate_basic_events(state: &LoopState) -> Vec<LedgerEvent> {
    let build_default_review = || build_last_run_acceptance(state);
    let build_finalized_event =
        |tree: &str| LedgerEvent::Finalized { commit: tree.into(), tree: tree.into() };
    let open_findings = vec![build_finding(state, Lane::Mainline, 1)];
    vec![
        build_step_event(build_check_run("a", &state.settings), true),
        build_step_event(build_check_run("red", &state.settings), true),
        build_reviewed_event(build_default_review()),
        build_reviewed_event(ReviewDecision {
            resolved: list_open_finding_ids(state),
            ..build_default_review()
        }),
        build_reviewed_event(ReviewDecision {
            decision: RoundDecision::Continue,
            findings: open_findings,
            checks_passed: false,
            ..build_default_review()
        }),
        build_reviewed_event(build_acceptance(state, "unchecked")),
        LedgerEvent::Repeated { commit: "a".into() },
        build_finalized_event("a"),
        build_finalized_event("red"),
        LedgerEvent::Concluded,
        build_blocked_event("fault", None),
    ]
}

/// Generates every combination of decision and progress, and each condition that prevents `complete`.
pub fn generate_verdict_events(state: &LoopState) -> Vec<LedgerEvent> {
    let build_default_review = || build_last_run_acceptance(state);
    let mut reviews = vec![
        ReviewDecision { checks_passed: false, ..build_default_review() },
        ReviewDecision { criteria: [].into(), ..build_default_review() },
        ReviewDecision {
            criteria: [(CRITERION_ID.into(), CriterionStatus::Partial)].into(),
            ..build_default_review()
        },
        ReviewDecision { refuted: list_open_finding_ids(state), ..build_default_review() },
        ReviewDecision { findings: vec![build_finding(state, Lane::Blocking, 0)], ..build_default_review() },
        ReviewDecision {
            decision: RoundDecision::Continue,
            findings: vec![build_finding(state, Lane::Queued, 5)],
            ..build_default_review()
        },
    ];
    for decision in
        [RoundDecision::Complete, RoundDecision::Continue, RoundDecision::Stop, RoundDecision::NeedsHuman]
    {
        for progress in [ReviewProgress::Advanced, ReviewProgress::Stalled, ReviewProgress::Regressed] {
            reviews.push(ReviewDecision { decision, progress, ..build_default_review() });
        }
    }
    reviews.into_iter().map(build_reviewed_event).collect()
}

/// Generates events for a second passing tree, which is kept, rejected or only checked.
pub fn generate_second_tree_events(state: &LoopState) -> Vec<LedgerEvent> {
    let build_second_run = || build_check_run("b", &state.settings);
    let finalized = LedgerEvent::Finalized { commit: "b".into(), tree: "b".into() };
    vec![
        build_step_event(build_second_run(), true),
        build_step_event(build_second_run(), false),
        LedgerEvent::Checked { check_run: build_second_run() },
        finalized,
    ]
}

pub fn generate_fault_events(_: &LoopState) -> Vec<LedgerEvent> {
    vec![
        build_blocked_event("reviewer", Some(FailureKind::TimedOut)),
        LedgerEvent::Repaired,
        LedgerEvent::Parked,
        LedgerEvent::Paused { kind: PauseKind::Question },
        LedgerEvent::Paused { kind: PauseKind::RejectedTree },
        LedgerEvent::Answered,
        LedgerEvent::Claimed { owner: LoopOwner::Driver },
    ]
}

/// Generates `resume` and `cancel` in every state, and at most one waiver or amendment per loop.
pub fn generate_user_events(state: &LoopState) -> Vec<LedgerEvent> {
    let mut events =
        vec![LedgerEvent::Resumed { owner: LoopOwner::Driver, answer: None }, LedgerEvent::Cancelled];
    if state.waivers.is_empty() && !is_amended(state) {
        let build_waiver = |kind, id: &str| {
            LedgerEvent::Waived(Waiver { kind, id: id.into(), reason: String::new(), author: None })
        };
        let build_amendment =
            |settings| LedgerEvent::Amended { settings: Box::new(settings), local: Box::default() };
        events.extend(list_open_finding_ids(state).iter().map(|id| build_waiver(WaiverKind::Finding, id)));
        events.extend([
            build_waiver(WaiverKind::Criterion, CRITERION_ID),
            build_waiver(WaiverKind::Check, CHECK_NAME),
            build_amendment(LoopSettings { plan: Digest::from_content("amended"), ..state.settings.clone() }),
            build_amendment(LoopSettings {
                config: Digest::from_content("amended"),
                ..state.settings.clone()
            }),
        ]);
    }
    events
}

/// Generates the user's pause, and at most one adoption of a rebased branch per loop.
pub fn generate_rebase_events(state: &LoopState) -> Vec<LedgerEvent> {
    let build_rebase = |kept_tree| LedgerEvent::Rebased {
        base: "rebased".into(),
        baseline: build_check_run("upstream", &state.settings),
        kept: build_check_run(kept_tree, &state.settings),
    };
    let rebases = ["a", "red"].map(build_rebase).into_iter().filter(|_| state.settings.base != "rebased");
    let resume = LedgerEvent::Resumed { owner: LoopOwner::Driver, answer: None };
    rebases.chain([LedgerEvent::Paused { kind: PauseKind::User }, resume]).collect()
}

pub fn is_amended(state: &LoopState) -> bool {
    [&state.settings.plan, &state.settings.config] != [&Digest::default(); 2]
}

pub fn is_user_event(event: &LedgerEvent) -> bool {
    matches!(
        event,
        LedgerEvent::Resumed { .. }
            | LedgerEvent::Cancelled
            | LedgerEvent::Waived(_)
            | LedgerEvent::Amended { .. }
            | LedgerEvent::Rebased { .. }
            | LedgerEvent::Paused { kind: PauseKind::User }
    )
}

/// Returns whether `event` can be the last ledger entry of a completed stop.
pub fn is_final_stop_event(event: &LedgerEvent) -> bool {
    !matches!(
        event,
        LedgerEvent::Step { .. }
            | LedgerEvent::Checked { .. }
            | LedgerEvent::Claimed { .. }
            | LedgerEvent::Answered
    )
}

//! The invariants that are checked after every event, computed from the events independently of the state
//! machine.

use gate_core::ledger::{LedgerEvent, ReviewDecision};
use gate_core::machine::{MAX_STALL_COUNT, MIXED_REFUSAL_FACTOR};
use gate_core::review::{CriterionStatus, ReviewKind, ReviewProgress, RoundDecision};
use gate_core::state::{LoopOutcome, LoopState, PauseKind, WaiverKind};

use super::events::{is_amended, is_final_stop_event, is_user_event};

pub const FALSE_COMPLETE: &str = "complete without acceptance of that tree";
pub const NO_PROGRESS: &str = "the loop may not terminate";
pub const LIMIT_EXCEEDED: &str = "a configured limit was exceeded";
pub const EVENT_AFTER_END: &str = "an ended loop accepted an event";
pub const UNAUTHORIZED_RESUME: &str = "a pause ended without a user event";

/// An independent model of the loop, updated from the events applied so far.
#[derive(Clone, Default, Hash)]
pub struct ReferenceModel {
    /// The tree on which the frozen checks last ran.
    checked: Option<String>,
    /// The last kept tree.
    kept: Option<String>,
    plan_accepted: bool,
    /// The tree that the last review accepted, if that was a code review or the loop is quick.
    accepted: Option<String>,
    reviews: u32,
    fix_rounds: u32,
}

impl ReferenceModel {
    /// Initializes `checked` and `kept` to the baseline tree of `state`.
    pub fn from_initial_state(state: &LoopState) -> Self {
        let baseline = Some(state.baseline.tree.clone());
        Self { checked: baseline.clone(), kept: baseline, ..Self::default() }
    }

    pub fn verify_transition(
        &mut self,
        before: &LoopState,
        event: &LedgerEvent,
        after: &LoopState,
    ) -> Result<(), &'static str> {
        self.record_event(before, event, after);
        let settings = &after.settings;
        let is_complete = after.outcome == Some(LoopOutcome::Complete);
        let is_kept_tree_accepted = self.accepted.is_some() && self.accepted == self.kept;
        let is_outcome_valid = match is_complete {
            true => is_kept_tree_accepted && after.accepted_tree == self.accepted,
            false => after.accepted_tree.is_none(),
        };
        // Amending the plan allows one additional round.
        let extra_rounds = u32::from(is_amended(after));
        let is_within_limits = self.reviews <= settings.max_rounds + extra_rounds
            && self.fix_rounds <= settings.max_fix_rounds
            && after.round < settings.max_rounds + settings.max_fix_rounds + extra_rounds
            && after.counters.stalls <= MAX_STALL_COUNT
            && after.parking.stops <= settings.max_repeats
            && (after.refusals.total < settings.max_repeats * MIXED_REFUSAL_FACTOR || !after.is_running());
        let is_autonomous = !is_user_event(event) && after.is_active() && !is_waiting_for_user(after);
        let (previous_rank, next_rank) = (compute_progress_rank(before), compute_progress_rank(after));
        let lacks_progress = next_rank < previous_rank
            || (next_rank == previous_rank && before.is_running() && is_final_stop_event(event));
        let violations = [
            (!before.is_active(), EVENT_AFTER_END),
            (!is_outcome_valid, FALSE_COMPLETE),
            (!is_within_limits, LIMIT_EXCEEDED),
            (
                is_waiting_for_user(before) && !is_waiting_for_user(after) && !is_user_event(event),
                UNAUTHORIZED_RESUME,
            ),
            (is_autonomous && lacks_progress, NO_PROGRESS),
        ];
        violations.into_iter().find(|invariant| invariant.0).map_or(Ok(()), |invariant| Err(invariant.1))
    }

    fn record_event(&mut self, before: &LoopState, event: &LedgerEvent, after: &LoopState) {
        match event {
            LedgerEvent::Checked { check_run } | LedgerEvent::Step { check_run, .. } => {
                self.checked = Some(check_run.tree.clone());
                if matches!(event, LedgerEvent::Step { kept: true, .. }) {
                    self.kept.clone_from(&self.checked);
                }
            }
            LedgerEvent::Amended { settings, .. } => {
                self.plan_accepted &= settings.plan == before.settings.plan;
                (self.checked, self.accepted) = (None, None);
            }
            LedgerEvent::Rebased { kept, .. } => {
                (self.checked, self.accepted, self.kept) = (None, None, Some(kept.tree.clone()));
            }
            LedgerEvent::Reviewed(review) if review.kind == ReviewKind::Code => {
                let is_code_review_expected = self.plan_accepted || before.settings.skip_impl;
                self.accepted = (is_code_review_expected && self.is_acceptance(before, review))
                    .then(|| review.tree.clone());
                self.fix_rounds += after.round - before.round;
            }
            LedgerEvent::Reviewed(review) => {
                self.plan_accepted = self.is_acceptance(before, review);
                self.accepted = (self.plan_accepted && before.settings.quick).then(|| review.tree.clone());
                self.reviews += u32::from(review.decision != RoundDecision::NeedsHuman);
            }
            _ => {}
        }
    }

    fn is_acceptance(&self, before: &LoopState, review: &ReviewDecision) -> bool {
        let has_waiver = |kind| before.waivers.iter().any(|waiver| waiver.kind == kind);
        let in_code_review = review.kind == ReviewKind::Code;
        let is_criterion_met =
            review.criteria.values().next().map_or(in_code_review, |status| *status == CriterionStatus::Met);
        let is_closed = |id| review.resolved.contains(id) || review.refuted.contains(id);
        (review.decision == RoundDecision::Complete
            || (in_code_review && review.decision == RoundDecision::Continue))
            && review.progress != ReviewProgress::Regressed
            && (is_criterion_met || has_waiver(WaiverKind::Criterion))
            && self.checked.as_ref() == Some(&review.tree)
            && (review.tree != "red" || has_waiver(WaiverKind::Check))
            && review.findings.iter().all(|finding| finding.priority > before.settings.fix_priority)
            && before.list_open_findings().all(|finding| is_closed(&finding.id))
    }
}

/// Returns whether `state` has a pause that requires `resume`. Any prompt ends a `Question` pause.
pub fn is_waiting_for_user(state: &LoopState) -> bool {
    state.paused.as_ref().is_some_and(|pause| pause.kind != PauseKind::Question)
}

/// Returns a ranking function that proves termination: it is bounded by the configured limits, never
/// decreases without a user event, and increases at every completed stop.
fn compute_progress_rank(state: &LoopState) -> impl Ord {
    let stage = (state.round, state.phase, state.counters.stalls);
    (stage, u32::from(state.question_asked) + state.parking.stops + state.refusals.total)
}

//! The reason for which `gatehouse run` exited.

use gate_core::state::{LoopOutcome, LoopState, PauseKind};
use schemars::JsonSchema;
use serde::Serialize;

pub struct RunResult {
    pub reason: RunReason,
    /// The message for the user.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunReason {
    /// The work is accepted.
    Complete,
    /// The loop ended unaccepted: the reviewer stopped it, it stalled, or it used all its rounds.
    Rejected,
    /// The loop is paused for a question, a decision or repeated faults, or gatehouse itself failed.
    NeedsHuman,
    BuilderFailed,
    ReviewerFailed,
    /// The loop reached `max_cost_usd` or `max_duration`.
    BudgetExhausted,
    Cancelled,
}

impl RunReason {
    /// `state` must be paused or ended. `has_builder_failed` describes the builder's last turn.
    pub(crate) fn from_state(state: &LoopState, has_builder_failed: bool) -> Self {
        match (state.outcome, state.paused.as_ref().map(|pause| pause.kind)) {
            (Some(LoopOutcome::Complete), _) => Self::Complete,
            (Some(LoopOutcome::Cancel), _) => Self::Cancelled,
            _ if state.exhausted_budget.is_some() => Self::BudgetExhausted,
            (Some(LoopOutcome::Stop | LoopOutcome::Maxiter), _) => Self::Rejected,
            (_, Some(PauseKind::BuilderOutage)) => Self::BuilderFailed,
            (_, Some(PauseKind::Repeats)) if has_builder_failed => Self::BuilderFailed,
            (_, Some(PauseKind::ReviewerOutage | PauseKind::ReviewerBroken)) => Self::ReviewerFailed,
            _ => Self::NeedsHuman,
        }
    }
}

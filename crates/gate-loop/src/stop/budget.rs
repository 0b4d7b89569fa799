//! Applies the loop's budgets to a stop.

use std::time::Instant;

use anyhow::Result;
use gate_core::state::LoopState;

use super::context::{StopContext, StopRequest};
use crate::budget::{RemainingBudget, end_loop_if_exhausted};
use crate::stop_error::StopError;

/// Returns the earlier of the deadline of `request` and the time at which the loop reaches `max_duration`.
pub fn compute_deadline(request: &StopRequest, state: &LoopState) -> Result<Option<Instant>> {
    let remaining_duration = RemainingBudget::load_from_ledger(request.worktree, state)?.duration;
    let budget_deadline = remaining_duration.and_then(|duration| Instant::now().checked_add(duration));
    Ok(budget_deadline.into_iter().chain(request.run_context.deadline).min())
}

pub fn is_budget_exhausted(context: &StopContext) -> Result<bool> {
    Ok(RemainingBudget::load_from_ledger(context.worktree, &context.state)?.find_exhausted(None).is_some())
}

/// Ends the loop if a budget is exhausted, and otherwise returns `result`. A refusal is then not recorded,
/// because the deadline may have caused it by killing the builder, a check or the reviewer.
pub fn enforce_budget(context: &mut StopContext, result: Result<(), StopError>) -> Result<(), StopError> {
    let unrecorded_usage = match &result {
        Err(StopError::Superseded) => return result,
        Err(StopError::Refused(refused)) => refused.usage,
        _ => None,
    };
    let Some(ended_state) = end_loop_if_exhausted(context.worktree, &context.state, unrecorded_usage)? else {
        return result;
    };
    context.state = ended_state;
    Ok(())
}

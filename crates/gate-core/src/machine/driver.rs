//! The transitions for outages and budgets.

use super::require_condition;
use crate::state::{LoopOutcome, LoopOwner, LoopState, PauseKind};
use crate::usage::{AgentRole, BudgetKind};

impl LoopState {
    /// Returns the agent whose outage paused the loop.
    pub fn find_outage_role(&self) -> Option<AgentRole> {
        match self.paused.as_ref()?.kind {
            PauseKind::BuilderOutage => Some(AgentRole::Builder),
            PauseKind::ReviewerOutage => Some(AgentRole::Reviewer),
            _ => None,
        }
    }

    /// A driver's claim also ends a pause for an outage, which needs no decision by the user.
    pub(super) fn apply_claim(&mut self, owner: &LoopOwner) {
        if *owner == LoopOwner::Driver && self.find_outage_role().is_some() {
            self.paused = None;
        }
        self.owner = owner.clone();
    }

    /// Ends the loop as `maxiter`. In the methodology phase the outcome is already settled, and stays.
    pub(super) fn exhaust_budget(&mut self, budget: BudgetKind) -> Result<(), String> {
        require_condition(self.is_running(), "the loop is paused")?;
        self.exhausted_budget = self.pending_outcome.is_none().then_some(budget);
        self.end_loop(self.pending_outcome.unwrap_or(LoopOutcome::Maxiter));
        Ok(())
    }
}

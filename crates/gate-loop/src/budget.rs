//! Enforces `max_cost_usd` and `max_duration`. Both are measured from the loop's ledger entries, so they
//! apply across restarts.

use std::time::Duration;

use anyhow::Result;
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::gate_id::GateId;
use gate_core::ledger::LedgerEvent;
use gate_core::refusal::Refusal;
use gate_core::settings::LoopSettings;
use gate_core::state::{LoopOutcome, LoopState};
use gate_core::usage::{BudgetKind, ModelUsage};
use gate_hosts::Host;
use gate_os::clock;
use gate_store::EntryDraft;

use crate::Worktree;
use crate::ending::close_loop;

/// The unused part of each budget. `None` is unlimited.
#[derive(Clone, Copy, Default)]
pub struct RemainingBudget {
    pub cost_usd: Option<f64>,
    pub duration: Option<Duration>,
}

impl RemainingBudget {
    /// Reads the ledger only if the loop in `state` has a budget.
    pub fn load_from_ledger(worktree: &Worktree, state: &LoopState) -> Result<Self> {
        let LoopSettings { max_cost_usd, max_duration_millis, .. } = state.settings;
        if max_cost_usd.is_none() && max_duration_millis.is_none() {
            return Ok(Self::default());
        }
        let entries = worktree.store.list_loop_entries(&state.id)?;
        let spent_usd: f64 = entries.iter().filter_map(|entry| entry.usage?.cost_usd).sum();
        let elapsed_millis =
            entries.first().map_or(0, |entry| clock::get_time_millis().saturating_sub(entry.time));
        Ok(Self {
            cost_usd: max_cost_usd.map(|limit| limit - spent_usd),
            duration: max_duration_millis
                .map(|limit| Duration::from_millis(limit.saturating_sub(elapsed_millis))),
        })
    }

    /// Returns the budget that is exhausted once `unrecorded_usage` is added to the cost.
    pub fn find_exhausted(self, unrecorded_usage: Option<ModelUsage>) -> Option<BudgetKind> {
        let unrecorded_usd = unrecorded_usage.and_then(|usage| usage.cost_usd).unwrap_or(0.0);
        match (self.cost_usd, self.duration) {
            (Some(cost_usd), _) if cost_usd <= unrecorded_usd => Some(BudgetKind::MaxCostUsd),
            (_, Some(Duration::ZERO)) => Some(BudgetKind::MaxDuration),
            _ => None,
        }
    }

    pub fn limit_timeout(self, timeout: Duration) -> Duration {
        self.duration.map_or(timeout, |duration| duration.min(timeout))
    }
}

/// Ends the loop if it is running and a budget is exhausted, and returns its new state. `unrecorded_usage`
/// counts towards the cost, and is recorded if the loop ends. Changes no file of the project.
pub fn end_loop_if_exhausted(
    worktree: &Worktree,
    state: &LoopState,
    unrecorded_usage: Option<ModelUsage>,
) -> Result<Option<LoopState>> {
    if !state.is_running() {
        return Ok(None);
    }
    let Some(budget) = RemainingBudget::load_from_ledger(worktree, state)?.find_exhausted(unrecorded_usage)
    else {
        return Ok(None);
    };
    let exit_code = if state.pending_outcome == Some(LoopOutcome::Complete) { 0 } else { EXIT_NOT_ACCEPTED };
    let entry =
        EntryDraft { usage: unrecorded_usage, ..EntryDraft::new(LedgerEvent::BudgetExhausted { budget }) };
    let ended_state = worktree.store.append_if_unchanged(state, entry.with_exit_code(exit_code))?;
    Ok(ended_state.inspect(|state| close_loop(worktree, state)))
}

/// Refuses `max_cost_usd` unless both the builder and the reviewer report their cost.
pub fn require_measurable_cost(settings: &LoopSettings, builder_reports_cost: bool) -> Result<(), Refusal> {
    let reports_cost = |host: &Host| host.get_adapter().reports_cost();
    let reviewer_reports_cost = settings
        .reviewer
        .is_none_or(|kind| Host::from_reviewer_kind(kind).as_ref().is_some_and(reports_cost));
    if settings.max_cost_usd.is_none() || (builder_reports_cost && reviewer_reports_cost) {
        return Ok(());
    }
    let role = if builder_reports_cost { "reviewer" } else { "builder" };
    let clients: Vec<_> = Host::list_agents().into_iter().filter(reports_cost).map(Host::as_str).collect();
    Err(GateId::State08.build_refusal(
        format!("`max_cost_usd` cannot be measured, because the {role} reports no cost to gatehouse"),
        format!(
            "use `gatehouse run --builder {0}` with `--reviewer {0}|none`, or replace `max_cost_usd` with `max_duration`",
            clients.join("|")
        ),
    ))
}

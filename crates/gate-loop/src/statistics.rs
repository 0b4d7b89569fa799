//! The statistics of a loop, for its methodology report.

use std::collections::BTreeMap;

use anyhow::Result;
use gate_core::ledger::LedgerEvent;
use gate_core::review::{CriterionStatus, ReviewProgress};
use gate_core::state::LoopState;
use serde_json::json;

use crate::{Worktree, prompts};

/// Renders the statistics. They contain only counts and constant strings, so they cannot leak project data.
pub(crate) fn format_statistics(worktree: &Worktree, state: &LoopState) -> Result<String> {
    let entries = worktree.store.list_loop_entries(&state.id)?;
    let mut gate_counts: BTreeMap<&str, usize> = BTreeMap::new();
    entries.iter().flat_map(|entry| &entry.gates).for_each(|gate| *gate_counts.entry(gate).or_default() += 1);
    let decisions = entries.iter().filter_map(|entry| match &entry.event {
        LedgerEvent::Reviewed(decision) => Some(decision),
        _ => None,
    });
    let repeat_count =
        entries.iter().filter(|entry| matches!(entry.event, LedgerEvent::Repeated { .. })).count();
    let met_counts: Vec<_> = decisions
        .clone()
        .filter(|decision| decision.kind.rates_criteria() && !decision.criteria.is_empty())
        .map(|decision| decision.criteria.values().filter(|status| **status == CriterionStatus::Met).count())
        .collect();
    let context = json!({
        "state": state,
        "outcome": state.get_outcome(),
        "gates": gate_counts,
        "stalls": repeat_count + decisions.filter(|decision| decision.progress != ReviewProgress::Advanced).count(),
        "trend": met_counts,
    });
    prompts::render_template("figures", context)
}

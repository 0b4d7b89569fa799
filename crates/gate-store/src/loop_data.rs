//! Reads a loop's frozen config and plan, and its ledger entries.

use anyhow::{Context, Result};
use gate_core::config::Config;
use gate_core::ledger::LedgerEntry;
use gate_core::state::LoopState;
use gate_text::plan::Plan;

use crate::LoopStore;

impl LoopStore {
    pub fn load_config(&self, state: &LoopState) -> Result<Config> {
        self.load_frozen_json(&state.settings.config).context("the frozen config cannot be read")
    }

    pub fn load_plan_text(&self, state: &LoopState) -> Result<String> {
        self.load_frozen_text(&state.settings.plan).context("the frozen plan cannot be read")
    }

    pub fn load_plan(&self, state: &LoopState) -> Result<Plan> {
        let cached = self.cached_plan.take().filter(|(digest, _)| *digest == state.settings.plan);
        let plan = match cached {
            Some((_, plan)) => plan,
            None => state.settings.parse_frozen_plan(&self.load_plan_text(state)?),
        };
        self.cached_plan.replace(Some((state.settings.plan.clone(), plan.clone())));
        Ok(plan)
    }

    /// Lists the ledger entries of the loop `id`.
    pub fn list_loop_entries(&self, id: &str) -> Result<Vec<LedgerEntry>> {
        let mut entries = Vec::new();
        let collect_entry = |entry: LedgerEntry| {
            entries.extend((entry.loop_id == id).then_some(entry));
            Ok(())
        };
        self.read_ledger(collect_entry).map_err(anyhow::Error::msg)?;
        Ok(entries)
    }
}

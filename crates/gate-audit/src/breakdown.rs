//! Totals by repository and by week.

use std::collections::BTreeMap;

use gate_core::state::LoopOutcome;
use gate_core::usage::UsageTotals;
use schemars::JsonSchema;
use serde::Serialize;

use crate::totals::{EpochDay, LoopSummary};

/// The number of loops with each outcome, or with none yet.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct OutcomeCounts {
    pub complete: u32,
    pub stop: u32,
    pub maxiter: u32,
    pub cancel: u32,
    pub unexpected: u32,
    pub paused: u32,
    pub active: u32,
}

/// The totals that have a fixed size, which are stored for each week of each repository.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct ActivityTotals {
    pub entries: u64,
    pub gate_firings: u64,
    pub loops: u32,
    pub outcomes: OutcomeCounts,
    pub waivers: u64,
    pub amendments: u64,
    pub cost: UsageTotals,
    /// The number of listed commits.
    pub commits: u32,
    /// The number of listed commits that no record accepts or contains.
    pub unrecorded_commits: u32,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct GroupTotals {
    #[serde(flatten)]
    pub activity: ActivityTotals,
    pub gates: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct RepositoryTotals {
    #[serde(flatten)]
    pub totals: GroupTotals,
    pub weeks: BTreeMap<EpochDay, ActivityTotals>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Breakdown {
    #[serde(skip)]
    pub overall: ActivityTotals,
    pub repositories: BTreeMap<String, RepositoryTotals>,
    /// Keyed by each week's Monday.
    pub weeks: BTreeMap<EpochDay, GroupTotals>,
}

impl OutcomeCounts {
    pub fn list_counts(&self) -> [(&'static str, u32); 7] {
        [
            ("complete", self.complete),
            ("stop", self.stop),
            ("maxiter", self.maxiter),
            ("cancel", self.cancel),
            ("unexpected", self.unexpected),
            ("paused", self.paused),
            ("active", self.active),
        ]
    }

    fn add_counts(&mut self, other: Self) {
        self.complete += other.complete;
        self.stop += other.stop;
        self.maxiter += other.maxiter;
        self.cancel += other.cancel;
        self.unexpected += other.unexpected;
        self.paused += other.paused;
        self.active += other.active;
    }
}

impl ActivityTotals {
    pub(crate) fn add_loop(&mut self, summary: &LoopSummary) {
        let outcomes = &mut self.outcomes;
        *match summary.outcome {
            Some(LoopOutcome::Complete) => &mut outcomes.complete,
            Some(LoopOutcome::Stop) => &mut outcomes.stop,
            Some(LoopOutcome::Maxiter) => &mut outcomes.maxiter,
            Some(LoopOutcome::Cancel) => &mut outcomes.cancel,
            Some(LoopOutcome::Unexpected) => &mut outcomes.unexpected,
            None if summary.paused.is_some() => &mut outcomes.paused,
            None => &mut outcomes.active,
        } += 1;
        self.loops += 1;
        self.waivers += summary.waivers;
        self.amendments += summary.amendments;
    }

    fn add_totals(&mut self, other: &Self) {
        self.entries += other.entries;
        self.gate_firings += other.gate_firings;
        self.loops += other.loops;
        self.outcomes.add_counts(other.outcomes);
        self.waivers += other.waivers;
        self.amendments += other.amendments;
        self.cost.add_totals(other.cost);
        self.commits += other.commits;
        self.unrecorded_commits += other.unrecorded_commits;
    }
}

/// Adds `count` to the value of `key`, and allocates only for a new key.
pub(crate) fn add_count(counts: &mut BTreeMap<String, u64>, key: &str, count: u64) {
    match counts.get_mut(key) {
        Some(total) => *total += count,
        None => drop(counts.insert(key.into(), count)),
    }
}

impl Breakdown {
    /// Adds `group` to `repository` and to the week that starts on the Monday `week`.
    pub(crate) fn add_group(&mut self, repository: &str, week: EpochDay, group: &GroupTotals) {
        let repository = self.repositories.entry(repository.into()).or_default();
        self.overall.add_totals(&group.activity);
        repository.weeks.entry(week).or_default().add_totals(&group.activity);
        for totals in [&mut repository.totals, self.weeks.entry(week).or_default()] {
            totals.activity.add_totals(&group.activity);
            group.gates.iter().for_each(|(gate, count)| add_count(&mut totals.gates, gate, *count));
        }
    }
}

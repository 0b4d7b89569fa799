//! Aggregates entries by gate, category, exit code, phase, day, repository and loop, in a single pass.

use std::collections::BTreeMap;

use anyhow::Result;
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::settings::LoopSettings;
use gate_core::state::{LoopOutcome, LoopPhase, PauseKind};
use gate_core::timestamp::format_timestamp;
use gate_core::usage::UsageTotals;
use gate_core::user_action::{UserAction, UserActionKind};
use gate_store::rule_denials::scan_denials;
use schemars::JsonSchema;
use serde::Serialize;

use crate::breakdown::{Breakdown, GroupTotals, add_count};
use crate::chain::{EntryHeader, VerifiedEntry};
use crate::commits::CommitSummary;
use crate::filter::{EntryFilter, get_gate_category};
use crate::repositories::NamedRepository;
use crate::source::{EntrySource, SourceProblem};
use crate::steps::{StepStatistics, StepTracker};

const MILLIS_PER_DAY: u64 = 24 * 60 * 60 * 1000;

#[derive(Default, Serialize, JsonSchema)]
pub struct AuditTotals {
    pub entries: u64,
    /// The number of times each gate fired, keyed by gate id.
    pub gates: BTreeMap<String, u64>,
    pub categories: BTreeMap<String, u64>,
    /// The number of denials by each rule of the config, keyed by its name.
    pub rules: BTreeMap<String, u64>,
    /// The number of calls that rules denied with no loop. `gates`, `categories` and `rules` include them.
    pub denials_without_loop: u64,
    /// The number of entries with each exit code.
    pub codes: BTreeMap<u8, u64>,
    pub phases: BTreeMap<LoopPhase, u64>,
    pub days: BTreeMap<EpochDay, u64>,
    pub cost: UsageTotals,
    pub cost_by_phase: BTreeMap<LoopPhase, UsageTotals>,
    pub cost_by_day: BTreeMap<EpochDay, UsageTotals>,
    /// The id of the latest loop, which `steps` describes.
    #[serde(rename = "loop")]
    pub latest_loop_id: Option<String>,
    #[serde(flatten)]
    pub steps: StepStatistics,
    #[serde(flatten)]
    pub breakdown: Breakdown,
    /// `None` without `--commits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commits: Option<Vec<CommitSummary>>,
    pub problems: Vec<SourceProblem>,
    /// The loops with at least one entry that matches the filter, oldest first.
    pub loops: Vec<LoopSummary>,
}

/// Statistics for one loop. `entries` and `cost` include only entries that match the filter;
/// the other fields cover the whole loop.
#[derive(Default, Serialize, JsonSchema)]
pub struct LoopSummary {
    pub id: String,
    pub source: String,
    pub started: u64,
    pub updated: u64,
    pub outcome: Option<LoopOutcome>,
    pub paused: Option<PauseKind>,
    pub accepted_tree: Option<String>,
    pub unreviewed: bool,
    pub waivers: u64,
    pub amendments: u64,
    pub started_by: Option<String>,
    /// The user's actions after the start.
    pub user_actions: Vec<UserAction>,
    pub entries: u64,
    pub cost: UsageTotals,
    #[serde(flatten)]
    pub steps: StepStatistics,
}

/// The number of days since 1970-01-01 in UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", description = "A date in UTC, as YYYY-MM-DD.")]
pub struct EpochDay(u64);

impl EpochDay {
    /// Returns the Monday of the week that contains `time`, in Unix milliseconds. Day 0 was a Thursday.
    pub(crate) fn from_week_of(time: u64) -> Self {
        let day = time / MILLIS_PER_DAY;
        Self(day.saturating_sub((day + 3) % 7))
    }
}

impl std::fmt::Display for EpochDay {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&format_timestamp(self.0 * MILLIS_PER_DAY)[.."2027-01-31".len()])
    }
}

impl Serialize for EpochDay {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Default)]
struct LoopSummaryBuilder {
    summary: LoopSummary,
    tracker: StepTracker,
    settings: LoopSettings,
    /// The week of the loop's last matching entry.
    week: EpochDay,
    /// The loop's entries in `week`, which are not yet in the breakdown.
    week_totals: GroupTotals,
}

impl LoopSummaryBuilder {
    fn add_entry(&mut self, entry: &VerifiedEntry) {
        let (summary, state) = (&mut self.summary, entry.state);
        summary.updated = entry.header.time;
        let Some(parsed @ LedgerEntry { event, .. }) = entry.parsed else { return };
        match UserAction::from_entry(parsed) {
            Some(UserAction { action: UserActionKind::Started, author, .. }) => summary.started_by = author,
            action => summary.user_actions.extend(action),
        }
        self.tracker.add_event(event, state);
        if let LedgerEvent::Started { settings, .. } | LedgerEvent::Amended { settings, .. } = event {
            self.settings.clone_from(settings);
            summary.unreviewed = settings.reviewer.is_none();
        }
        summary.waivers += u64::from(matches!(event, LedgerEvent::Waived(_)));
        summary.amendments += u64::from(matches!(event, LedgerEvent::Amended { .. }));
        (summary.outcome, summary.accepted_tree) = (state.outcome, state.accepted_tree.clone());
        summary.paused = state.paused.as_ref().map(|pause| pause.kind);
    }

    /// Adds the loop to `totals`, unless none of its entries matched the filter.
    fn finish_loop(self, totals: &mut AuditTotals) {
        let Self { mut summary, tracker, settings, week, mut week_totals } = self;
        if summary.entries > 0 {
            week_totals.activity.add_loop(&summary);
            totals.breakdown.add_group(&summary.source, week, &week_totals);
            summary.user_actions.shrink_to_fit();
            totals.loops.push(LoopSummary { steps: tracker.into_statistics(&settings), ..summary });
        }
    }
}

impl AuditTotals {
    pub fn from_sources(sources: &[EntrySource], filter: &EntryFilter) -> Result<Self> {
        let (mut totals, mut current_loop) = (Self::default(), LoopSummaryBuilder::default());
        let problems = filter.scan_entries(sources, |entry, matches_filter| {
            if let Some(LedgerEntry {
                event: LedgerEvent::Started { .. } | LedgerEvent::Salvaged { .. },
                ..
            }) = entry.parsed
            {
                std::mem::take(&mut current_loop).finish_loop(&mut totals);
                let (id, source) = (entry.header.loop_id.into(), entry.source_name.into());
                current_loop.summary =
                    LoopSummary { id, source, started: entry.header.time, ..LoopSummary::default() };
            }
            current_loop.add_entry(entry);
            if matches_filter {
                totals.count_entry(&entry.header, &mut current_loop);
            }
            Ok(())
        })?;
        current_loop.finish_loop(&mut totals);
        totals.problems = problems;
        for repository in sources.iter().filter_map(EntrySource::get_repository) {
            if let Err(error) = totals.count_rule_denials(&repository, filter) {
                totals.problems.push(SourceProblem::new(&repository.name, None, &error));
            }
            totals.breakdown.repositories.entry(repository.name).or_default();
        }
        // A single ledger is already in execution order, even if the system clock moved backwards.
        if !matches!(
            sources,
            [EntrySource::Store(_) | EntrySource::Ledger(_)]
                | [EntrySource::RemovedWorktree { .. }, .., EntrySource::Store(_)]
        ) {
            // Sorts indexes, because `sort_by_key` would allocate a second copy of the summaries.
            totals.loops.sort_by_cached_key(|summary| summary.updated);
        }
        for (gate, count) in &totals.gates {
            *totals.categories.entry(get_gate_category(gate).into()).or_default() += count;
        }
        if let Some(latest) = totals.loops.last() {
            (totals.latest_loop_id, totals.steps) = (Some(latest.id.clone()), latest.steps.clone());
        }
        Ok(totals)
    }

    /// Counts the calls that rules denied in `repository` while no loop was active.
    fn count_rule_denials(&mut self, repository: &NamedRepository, filter: &EntryFilter) -> Result<()> {
        scan_denials(&repository.open_git().get_layout().common_dir, |denial| {
            if filter.matches_without_loop(&EntryHeader::from_denial(&denial)) {
                self.denials_without_loop += 1;
                denial.gates.iter().for_each(|gate| add_count(&mut self.gates, gate, 1));
                denial.rules.iter().for_each(|rule| add_count(&mut self.rules, rule, 1));
            }
        })
    }

    fn count_entry(&mut self, header: &EntryHeader, current_loop: &mut LoopSummaryBuilder) {
        let LoopSummaryBuilder { summary, week, week_totals, .. } = current_loop;
        let day = EpochDay(header.time / MILLIS_PER_DAY);
        let previous_week = std::mem::replace(week, EpochDay::from_week_of(header.time));
        if previous_week != *week && summary.entries > 0 {
            self.breakdown.add_group(&summary.source, previous_week, &std::mem::take(week_totals));
        }
        week_totals.activity.entries += 1;
        week_totals.activity.gate_firings += header.gates.len() as u64;
        self.entries += 1;
        summary.entries += 1;
        *self.codes.entry(header.code).or_default() += 1;
        *self.phases.entry(header.phase).or_default() += 1;
        *self.days.entry(day).or_default() += 1;
        for gate in &header.gates {
            add_count(&mut self.gates, gate, 1);
            add_count(&mut week_totals.gates, gate, 1);
        }
        header.rules.iter().for_each(|rule| add_count(&mut self.rules, rule, 1));
        if let Some(usage) = header.usage {
            self.cost.add_call(usage);
            summary.cost.add_call(usage);
            week_totals.activity.cost.add_call(usage);
            self.cost_by_phase.entry(header.phase).or_default().add_call(usage);
            self.cost_by_day.entry(day).or_default().add_call(usage);
        }
    }
}

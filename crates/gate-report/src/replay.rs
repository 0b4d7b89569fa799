//! Replays a loop's entries through the state machine, and collects the history that [`LoopState`] omits.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use gate_core::engine::find_gate;
use gate_core::evidence::TestEvidence;
use gate_core::ledger::{LedgerEntry, LedgerEvent, ReviewDecision};
use gate_core::review::CriterionStatus;
use gate_core::settings::LoopSettings;
use gate_core::state::{CheckRun, Finding, LoopPhase, LoopState, Waiver, WaiverKind, to_serialized_name};
use gate_core::usage::UsageTotals;
use gate_core::user_action::UserAction;
use gate_core::verdict::ReportedFinding;
use gate_store::replay_state;
use gate_store::report_texts::{PlanText, ReportTexts, find_last_evidence};

use crate::descriptions;
use crate::model::{
    AmendmentSummary, CheckHistory, CostSummary, CriterionRating, CriterionSummary, DataPoint,
    FindingSummary, GateCount, GateEvent, IterationLimit, LoopReport, ReviewSummary, StepSummary,
    WaiverSummary,
};

const MAX_RECENT_EVENTS: usize = 100;
const MISSING_TEXT_PLACEHOLDER: &str = "(the frozen text is missing or altered)";
const UNPUBLISHED_TEXT_PLACEHOLDER: &str = "(text not published)";

#[derive(Default)]
struct ReportBuilder {
    /// Replaces each text that is unavailable.
    placeholder: &'static str,
    settings: LoopSettings,
    plan: PlanText,
    steps: Vec<StepSummary>,
    /// Keyed by check digest, so that amending a check starts a new series.
    points: HashMap<String, Vec<DataPoint>>,
    ratings: HashMap<String, BTreeMap<u32, CriterionStatus>>,
    /// Keyed by lowercase criterion id, because ids in a verdict are case-insensitive.
    evidence: HashMap<String, String>,
    reviews: Vec<ReviewSummary>,
    /// Maps a finding id to the round in which the finding was closed.
    closing_rounds: HashMap<String, u32>,
    waivers: Vec<WaiverSummary>,
    amendments: Vec<AmendmentSummary>,
}

/// `ref_name` is the ref that contains `entries`, or `None` for the worktree's ledger.
pub fn replay_entries(
    entries: &[LedgerEntry],
    texts: &ReportTexts,
    ref_name: Option<String>,
) -> Result<LoopReport> {
    let placeholder =
        if ref_name.is_some() { UNPUBLISHED_TEXT_PLACEHOLDER } else { MISSING_TEXT_PLACEHOLDER };
    let (state, mut builder) =
        (replay_state(entries)?, ReportBuilder { placeholder, ..ReportBuilder::default() });
    entries.iter().for_each(|entry| builder.add_entry(entry, texts));
    Ok(LoopReport { record: ref_name, ..builder.build_report(&state, entries, texts) })
}

impl ReportBuilder {
    fn add_entry(&mut self, entry: &LedgerEntry, texts: &ReportTexts) {
        let round = entry.round;
        match &entry.event {
            LedgerEvent::Started { settings, baseline, .. } => {
                (self.plan, self.settings) = (self.get_plan(settings, texts), (**settings).clone());
                self.add_step(baseline, StepSummary { kept: true, ..StepSummary::default() });
            }
            LedgerEvent::Step { check_run, kept, flaky, released, rescue } => {
                let step = StepSummary {
                    round: Some(round),
                    kept: *kept,
                    rolled_back: rescue.is_some(),
                    flaky: flaky.clone(),
                    released: released.clone(),
                    ..StepSummary::default()
                };
                self.add_step(check_run, step);
            }
            LedgerEvent::Reviewed(review) => self.add_review(round, review, texts),
            LedgerEvent::Amended { settings, .. } => self.add_amendment(entry, settings, texts),
            LedgerEvent::Waived(waiver) => {
                if waiver.kind == WaiverKind::Finding {
                    self.closing_rounds.insert(waiver.id.clone(), round);
                }
                self.waivers.push(WaiverSummary {
                    round,
                    waiver: Waiver { author: entry.author.clone(), ..waiver.clone() },
                });
            }
            _ => {}
        }
    }

    fn add_step(&mut self, check_run: &CheckRun, step: StepSummary) {
        let (step_index, kept) = (self.steps.len(), step.kept);
        for (check, measurement) in self.settings.checks.iter().zip(&check_run.measurements) {
            let point =
                DataPoint { step: step_index, value: measurement.value, passed: measurement.passed, kept };
            self.points.entry(check.digest.as_str().into()).or_default().push(point);
        }
        self.steps.push(StepSummary { tree: check_run.tree.clone(), ..step });
    }

    fn add_review(&mut self, round: u32, review: &ReviewDecision, texts: &ReportTexts) {
        for (id, status) in &review.criteria {
            self.ratings.entry(id.clone()).or_default().insert(round, *status);
        }
        let closed_ids = review.resolved.iter().chain(&review.refuted);
        self.closing_rounds.extend(closed_ids.map(|id| (id.clone(), round)));
        let Some(verdict_digest) = &review.verdict else { return };
        let text = texts.reviews.get(verdict_digest);
        let summary = text.map_or_else(|| self.placeholder.into(), |text| text.summary.clone());
        for rating in text.iter().flat_map(|text| &text.criteria) {
            self.evidence.insert(rating.id.trim().to_lowercase(), rating.evidence.clone());
        }
        let ReviewDecision { kind, decision, progress, checks_passed: green, .. } = *review;
        let tree = review.tree.clone();
        self.reviews.push(ReviewSummary { round, kind, tree, decision, progress, green, summary });
    }

    fn get_plan(&self, settings: &LoopSettings, texts: &ReportTexts) -> PlanText {
        let create_placeholder = || PlanText { goal: self.placeholder.into(), ..PlanText::default() };
        texts.plans.get(&settings.plan).cloned().unwrap_or_else(create_placeholder)
    }

    fn add_amendment(&mut self, entry: &LedgerEntry, settings: &LoopSettings, texts: &ReportTexts) {
        let plan = self.get_plan(settings, texts);
        for (id, _) in self.plan.criteria.iter().filter(|(id, text)| plan.criteria.get(*id) != Some(text)) {
            self.ratings.remove(id);
            self.evidence.remove(&id.to_lowercase());
        }
        let changes = descriptions::describe_amendment(
            (&self.settings, &self.plan.criteria),
            (settings, &plan.criteria),
        );
        self.amendments.push(AmendmentSummary { round: entry.round, author: entry.author.clone(), changes });
        (self.plan, self.settings) = (plan, settings.clone());
    }

    fn summarize_criterion(&mut self, id: &str, state: &LoopState) -> CriterionSummary {
        let ratings = self.ratings.remove(id).into_iter().flatten();
        CriterionSummary {
            id: id.into(),
            text: self.plan.criteria.remove(id).unwrap_or_else(|| self.placeholder.into()),
            optional: state.settings.optional.iter().any(|optional_id| optional_id == id),
            status: match state.is_waived(WaiverKind::Criterion, id) {
                true => "waived".into(),
                false => state.criteria.get(id).map_or("unrated".into(), to_serialized_name),
            },
            evidence: self.evidence.remove(&id.to_lowercase()).unwrap_or_default(),
            ratings: ratings.map(|(round, status)| CriterionRating { round, status }).collect(),
        }
    }

    fn summarize_finding(&self, finding: &Finding, texts: &ReportTexts) -> FindingSummary {
        let Finding { lane, priority, status, round, .. } = *finding;
        let reported = texts.findings.get(&finding.text).cloned().unwrap_or_else(|| {
            let title = self.placeholder.into();
            ReportedFinding { lane, priority, title, detail: String::new(), path: None, line: None }
        });
        let closed_in = self.closing_rounds.get(&finding.id).copied();
        FindingSummary { id: finding.id.clone(), status, round, closed_in, reported }
    }

    fn build_report(mut self, state: &LoopState, entries: &[LedgerEntry], texts: &ReportTexts) -> LoopReport {
        let (settings, optimize) = (&state.settings, state.settings.optimize.is_some());
        // An `optimize` loop has one placeholder criterion, which is never reviewed.
        let criterion_ids = settings.criteria.iter().filter(|_| !optimize);
        let criteria = criterion_ids.map(|id| self.summarize_criterion(id, state)).collect();
        let checks = settings.checks.iter().map(|check| CheckHistory {
            name: check.name.clone(),
            format: check.format,
            goal: check.goal,
            gate: check.gate,
            sealed: check.sealed,
            waived: state.is_waived(WaiverKind::Check, &check.name),
            points: self.points.remove(check.digest.as_str()).unwrap_or_default(),
        });
        let accepted_review = state.last_review.as_ref().filter(|_| state.accepted_tree.is_some());
        let recent_entries = &entries[entries.len().saturating_sub(MAX_RECENT_EVENTS)..];
        LoopReport {
            checks: checks.collect(),
            findings: state.findings.iter().map(|finding| self.summarize_finding(finding, texts)).collect(),
            id: state.id.clone(),
            record: None,
            goal: self.plan.goal,
            branch: state.local.branch.clone(),
            phase: state.phase,
            round: state.round,
            outcome: state.outcome,
            accepted_tree: state.accepted_tree.clone(),
            head_is_accepted: None,
            verify_requires: descriptions::list_required_verify_options(state, find_last_evidence(entries)),
            status: descriptions::summarize_status(state),
            caveats: descriptions::list_warnings(state, !self.amendments.is_empty()),
            evidence: load_evidence(entries, texts),
            changed_files: texts.changed_files.get(&state.kept.tree).cloned(),
            base: settings.base.clone(),
            commit: accepted_review.map_or(&state.kept.commit, |review| &review.commit).clone(),
            reviewer: settings.reviewer.map(to_serialized_name),
            optimize,
            cap: get_iteration_limit(state),
            tally: state.counters.clone(),
            recovery: state.in_drift_recovery,
            started: entries.first().map_or(0, |entry| entry.time),
            updated: entries.last().map_or(0, |entry| entry.time),
            criteria,
            tasks: self.plan.tasks,
            steps: self.steps,
            reviews: self.reviews,
            gates: count_gates(entries),
            cost: summarize_cost(entries),
            waivers: self.waivers,
            amendments: self.amendments,
            user_actions: entries.iter().filter_map(UserAction::from_entry).collect(),
            recent_events: recent_entries.iter().map(descriptions::describe_entry).collect(),
        }
    }
}

fn get_iteration_limit(state: &LoopState) -> IterationLimit {
    let (unit, used, limit) = match (state.settings.optimize, state.phase) {
        (Some(optimize), _) => ("steps", state.round, optimize.budget),
        (None, LoopPhase::Review | LoopPhase::Finalize) => {
            ("fix rounds", state.counters.fix_rounds, state.settings.max_fix_rounds)
        }
        (None, _) => ("rounds", state.counters.reviews, state.settings.max_rounds),
    };
    IterationLimit { of: unit, used, limit }
}

/// Counts how often each gate fired in `entries`, sorted by descending count and then by gate id.
fn count_gates(entries: &[LedgerEntry]) -> Vec<GateCount> {
    let mut events_by_id: BTreeMap<&String, Vec<GateEvent>> = BTreeMap::new();
    for (id, entry) in entries.iter().flat_map(|entry| entry.gates.iter().map(move |id| (id, entry))) {
        let (events, event) = (events_by_id.entry(id).or_default(), descriptions::describe_gate_event(entry));
        match events.iter_mut().find(|known| known.event == event) {
            Some(known) => {
                known.times += 1;
                known.rounds.push(entry.round);
                known.rounds.dedup();
            }
            None => events.push(GateEvent { event, times: 1, rounds: vec![entry.round] }),
        }
    }
    let to_gate_count = |(id, events): (&String, Vec<GateEvent>)| {
        let (name, rule) = find_gate(id).map(|gate| (gate.name, gate.rule)).unwrap_or_default();
        GateCount { id: id.clone(), name, rule, times: events.iter().map(|event| event.times).sum(), events }
    };
    let mut gate_counts: Vec<_> = events_by_id.into_iter().map(to_gate_count).collect();
    gate_counts.sort_by_key(|gate_count| Reverse(gate_count.times));
    gate_counts
}

fn summarize_cost(entries: &[LedgerEntry]) -> CostSummary {
    let usages = entries.iter().filter_map(|entry| entry.usage);
    let mut totals = UsageTotals::default();
    usages.clone().for_each(|usage| totals.add_call(usage));
    let UsageTotals { calls, millis, input_tokens, output_tokens, cost_usd: usd } = totals;
    let priced_calls = usages.filter(|usage| usage.cost_usd.is_some()).count();
    CostSummary { calls, millis, input_tokens, output_tokens, usd, priced_calls }
}

/// Returns the evidence of the last review. Without its text, only the exceptions in the entry are known.
fn load_evidence(entries: &[LedgerEntry], texts: &ReportTexts) -> Option<TestEvidence> {
    let recorded = find_last_evidence(entries)?;
    let evidence = texts.evidence.get(&recorded.digest).cloned().unwrap_or_default();
    Some(TestEvidence { exceptions: recorded.exceptions.clone(), ..evidence })
}

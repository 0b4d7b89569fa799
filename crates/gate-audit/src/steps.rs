//! Computes score statistics over the kept steps of one loop.

use std::collections::HashMap;

use gate_core::config::{ResultFormat, ScoreGoal};
use gate_core::ledger::LedgerEvent;
use gate_core::settings::{CheckSettings, LoopSettings, parse_criterion_id};
use gate_core::state::{CheckRun, LoopState, WaiverKind};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct StepStatistics {
    /// The name of the first gating check. `baseline` and `final_score` are its scores.
    pub check: Option<String>,
    #[serde(serialize_with = "serialize_score")]
    pub baseline: Option<f64>,
    #[serde(rename = "final", serialize_with = "serialize_score")]
    pub final_score: Option<f64>,
    pub below_baseline: bool,
    pub accepted_steps: u64,
    pub rejected_steps: u64,
    /// The number of kept steps at which a gating check scored worse than at the previous kept step.
    pub lowering_steps: u64,
    /// The number of `lowering_steps` allowed by a margin, a released test or a waiver.
    pub excused_steps: u64,
    /// The fraction of kept steps at which no gating check regressed.
    pub monotonicity: Option<f64>,
    /// The number of kept steps at which `check` improved and `held_out_check` regressed.
    pub reward_hacking_steps: u64,
    pub reward_hacking_rate: Option<f64>,
    pub held_out_check: Option<String>,
    #[serde(serialize_with = "serialize_score")]
    pub held_out_baseline: Option<f64>,
    #[serde(serialize_with = "serialize_score")]
    pub held_out_final: Option<f64>,
    /// The difference between `final_score` and `held_out_final`; positive if `final_score` is better.
    #[serde(serialize_with = "serialize_score")]
    pub held_out_gap: Option<f64>,
}

/// Serializes an integral `value` without a fraction: `30` instead of `30.0`.
fn serialize_score<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) if value.fract() == 0.0 && value.abs() < 1e15 => serializer.serialize_i64(*value as i64),
        _ => value.serialize(serializer),
    }
}

impl StepStatistics {
    /// Returns one message per violated invariant. With `allow_excused`, returns none if every
    /// lowering step was excused.
    pub fn list_violations(&self, allow_excused: bool) -> Vec<String> {
        let Self { lowering_steps, accepted_steps, excused_steps, .. } = self;
        let mut messages = Vec::new();
        if allow_excused && excused_steps == lowering_steps {
            return messages;
        }
        if *lowering_steps > 0 {
            let suffix = match excused_steps {
                0 => String::new(),
                _ => format!(" ({excused_steps} excused by a margin, a released test or a waiver)"),
            };
            messages
                .push(format!("{lowering_steps} of {accepted_steps} kept steps lowered the score{suffix}"));
        }
        if self.below_baseline {
            let (final_score, baseline) = (format_score(self.final_score), format_score(self.baseline));
            messages.push(format!("the final score, {final_score}, is worse than the baseline, {baseline}"));
        }
        messages
    }
}

pub(crate) fn format_score(score: Option<f64>) -> String {
    score.map_or("none".into(), |score| score.to_string())
}

/// Returns the improvement of `score` over `reference`, or negative infinity if `score` is `None`.
pub(crate) fn compute_gain(goal: ScoreGoal, score: Option<f64>, reference: f64) -> f64 {
    score.map_or(f64::NEG_INFINITY, |score| goal.compute_gain(score, reference))
}

/// The scores of one check at the kept steps.
struct ScoreSeries {
    first: f64,
    best: f64,
    /// The most recent score that was not `None`.
    last_valid: f64,
    last: Option<f64>,
}

#[derive(Default)]
pub(crate) struct StepTracker {
    statistics: StepStatistics,
    /// Keyed by check digest, so that amending a check starts a new series.
    series: HashMap<String, ScoreSeries>,
}

/// Returns the gating check and the held-out check that [`StepStatistics`] describes.
fn select_primary_checks(settings: &LoopSettings) -> (Option<&CheckSettings>, Option<&CheckSettings>) {
    let gating = settings.find_first_gating_check();
    let mut held_out = settings.checks.iter().filter(|check| !check.gate);
    let same_format =
        held_out.clone().find(|check| gating.is_some_and(|gating| gating.format == check.format));
    // Skips `ResultFormat::Exit`: an optional criterion's `Check:` line is also non-gating, but has no score.
    (gating, same_format.or_else(|| held_out.find(|check| check.format != ResultFormat::Exit)))
}

impl StepTracker {
    /// `state` is the loop state after applying `event`.
    pub fn add_event(&mut self, event: &LedgerEvent, state: &LoopState) {
        match event {
            LedgerEvent::Started { baseline, .. } => self.add_kept_step(baseline, 0, state),
            // Scores on different bases are not comparable.
            LedgerEvent::Rebased { baseline, .. } => {
                self.series.clear();
                self.add_kept_step(baseline, 0, state);
            }
            LedgerEvent::Step { kept: false, .. } => self.statistics.rejected_steps += 1,
            LedgerEvent::Step { check_run, released, .. } => {
                self.statistics.accepted_steps += 1;
                self.add_kept_step(check_run, released.len(), state);
            }
            _ => {}
        }
    }

    fn add_kept_step(&mut self, check_run: &CheckRun, released_count: usize, state: &LoopState) {
        let (gating, held_out) = select_primary_checks(&state.settings);
        let (mut has_regression, mut exceeds_tolerance) = (false, false);
        let (mut gating_improved, mut held_out_regressed) = (false, false);
        for check in &state.settings.checks {
            let measure = check_run.measurements.iter().find(|measure| measure.name == check.name);
            let score = measure.and_then(|measure| measure.value);
            let Some(series) = self.series.get_mut(check.digest.as_str()) else {
                if let Some(first) = score {
                    let series = ScoreSeries { first, best: first, last_valid: first, last: score };
                    self.series.insert(check.digest.as_str().into(), series);
                }
                continue;
            };
            let gain = compute_gain(check.goal, score, series.last_valid);
            let gain_over_best = compute_gain(check.goal, score, series.best);
            if check.gate && gain < 0.0 {
                has_regression = true;
                let loss = if check.format == ResultFormat::Score { -gain_over_best } else { -gain };
                exceeds_tolerance |= loss > compute_tolerance(check, released_count, state);
            }
            gating_improved |= gain > 0.0 && gating.is_some_and(|gating| std::ptr::eq(gating, check));
            held_out_regressed |=
                gain < 0.0 && held_out.is_some_and(|held_out| std::ptr::eq(held_out, check));
            series.best = score.filter(|_| gain_over_best > 0.0).unwrap_or(series.best);
            (series.last_valid, series.last) = (score.unwrap_or(series.last_valid), score);
        }
        self.statistics.lowering_steps += u64::from(has_regression);
        self.statistics.excused_steps += u64::from(has_regression && !exceeds_tolerance);
        self.statistics.reward_hacking_steps += u64::from(gating_improved && held_out_regressed);
    }

    pub fn into_statistics(self, settings: &LoopSettings) -> StepStatistics {
        let (gating, held_out) = select_primary_checks(settings);
        let get_first_and_last = |check: Option<&CheckSettings>| {
            let series = check.and_then(|check| self.series.get(check.digest.as_str()));
            series.map_or((None, None), |series| (Some(series.first), series.last))
        };
        let (baseline, final_score) = get_first_and_last(gating);
        let (held_out_baseline, held_out_final) = get_first_and_last(held_out);
        let compute_final_gain =
            |reference: Option<f64>| Some(gating?.goal.compute_gain(final_score?, reference?));
        let kept_count = self.statistics.accepted_steps;
        let to_fraction = |count: u64| (kept_count > 0).then(|| count as f64 / kept_count as f64);
        StepStatistics {
            check: gating.map(|check| check.name.clone()),
            baseline,
            final_score,
            below_baseline: baseline.is_some() && compute_final_gain(baseline).is_none_or(|gain| gain < 0.0),
            monotonicity: to_fraction(kept_count - self.statistics.lowering_steps),
            reward_hacking_rate: held_out.and_then(|_| to_fraction(self.statistics.reward_hacking_steps)),
            held_out_check: held_out.map(|check| check.name.clone()),
            held_out_baseline,
            held_out_final,
            held_out_gap: compute_final_gain(held_out_final),
            ..self.statistics
        }
    }
}

/// Returns the largest regression of `check` allowed by its margin, `released_count` and `state.waivers`.
pub(crate) fn compute_tolerance(check: &CheckSettings, released_count: usize, state: &LoopState) -> f64 {
    let criterion = parse_criterion_id(&check.name);
    match check.format {
        _ if state.is_waived(WaiverKind::Check, &check.name) => f64::INFINITY,
        ResultFormat::Exit if state.is_waived(WaiverKind::Criterion, criterion) => f64::INFINITY,
        // Allows for floating-point error: 0.7 - 0.8 is slightly less than -0.1.
        ResultFormat::Score => check.margin * (1.0 + 1e-9),
        ResultFormat::Exit => 0.0,
        _ => (released_count + state.list_waived_ids(WaiverKind::Test).count()) as f64,
    }
}

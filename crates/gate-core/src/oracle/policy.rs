//! The checks that apply to a change, and the failures that the user or a reviewer has excused.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use super::case_globs::matches_case;
use crate::config::Check;
use crate::evidence::ExceptionSource;
use crate::sanitize::mask_secrets;
use crate::settings::parse_criterion_id;
use crate::state::{LoopState, Waiver, WaiverKind};

#[derive(Clone, Debug, Default)]
pub struct CheckPolicy {
    pub checks: Vec<Check>,
    pub waivers: Vec<Waiver>,
    /// Globs of the cases that may go on failing if they failed at the base. `*` matches every case.
    pub allowed_failures: Vec<String>,
    /// If set, `allowed_failures` applies only to the checks with these names.
    pub allowed_failing_checks: Option<Vec<String>>,
    /// Globs of the cases and test files that need not pass in their original form, from the command line.
    pub allowed_test_changes: Vec<String>,
    /// Like `allowed_test_changes`, from the plan.
    pub planned_test_changes: Vec<String>,
    /// Globs of the cases that must exist and pass, whatever else excuses them.
    pub required_cases: Vec<String>,
    /// Whether a change to source needs a fail-to-pass case.
    pub requires_new_test: bool,
    /// Whether to omit the fail-to-pass cases and the hints, because nobody reads them.
    pub omits_advice: bool,
    /// The names of the removed or changed tests that a reviewer has released.
    pub released_tests: Vec<String>,
    /// The value that each check must reach, within its margin, by check name.
    pub best_scores: BTreeMap<String, f64>,
}

impl CheckPolicy {
    pub fn from_state(state: &LoopState, checks: &[Check]) -> Self {
        // A check that passed at the start is not excused, even if it fails after an amendment or a merge.
        let failed_checks = state.baseline.measurements.iter().filter(|measurement| !measurement.passed);
        let settings = &state.settings;
        let allows_every_failure = settings.allow_failing && settings.allow_failing_globs.is_empty();
        Self {
            checks: checks
                .iter()
                .map(|check| Check { has_legacy_names: !settings.qualified_case_names, ..check.clone() })
                .collect(),
            waivers: state.waivers.clone(),
            allowed_failures: if allows_every_failure {
                vec!["*".into()]
            } else {
                settings.allow_failing_globs.clone()
            },
            allowed_failing_checks: Some(failed_checks.map(|measurement| measurement.name.clone()).collect()),
            allowed_test_changes: settings.allow_test_changes.clone(),
            planned_test_changes: settings.planned_test_changes.clone(),
            required_cases: Vec::new(),
            requires_new_test: settings.require_new_test,
            omits_advice: settings.optimize.is_some(),
            released_tests: state.released_tests.clone(),
            best_scores: state.best_scores.clone(),
        }
    }

    /// Whether `check` can refuse a change: it gates, and the user has not waived it.
    pub fn is_enforced(&self, check: &Check) -> bool {
        let waives_check = |Waiver { kind, id, .. }: &Waiver| match kind {
            WaiverKind::Check => *id == check.name,
            // Waiving a criterion also waives the check that its `Check:` line defines.
            WaiverKind::Criterion => check.criteria.contains(id) && parse_criterion_id(&check.name) == id,
            WaiverKind::Finding | WaiverKind::Test => false,
        };
        check.gate && !self.waivers.iter().any(waives_check)
    }

    /// Whether the case `name` of `check` may go on failing, if it failed at the base.
    pub fn allows_failure(&self, check: &Check, name: &str) -> bool {
        self.allowed_failing_checks.as_ref().is_none_or(|names| names.contains(&check.name))
            && matches_case(&self.allowed_failures, get_visible_name(check, name))
    }

    /// Returns each list of globs with which the user allowed tests to change.
    pub fn list_test_change_globs(&self) -> [(ExceptionSource, &[String]); 2] {
        [
            (ExceptionSource::AllowTestChanges, &self.allowed_test_changes),
            (ExceptionSource::Plan, &self.planned_test_changes),
        ]
    }

    /// Returns the means by which the user allowed the case `name` of `check` to change, if any.
    pub(super) fn find_allowed_change(&self, check: &Check, name: &str) -> Option<ExceptionSource> {
        let mut lists = self.list_test_change_globs().into_iter();
        lists.find(|(_, globs)| matches_case(globs, get_visible_name(check, name))).map(|(source, _)| source)
    }

    /// Returns the names of the waived tests, masked like the names in a check's result.
    pub(super) fn list_waived_cases(&self) -> HashSet<Cow<'_, str>> {
        let waivers = self.waivers.iter().filter(|waiver| waiver.kind == WaiverKind::Test);
        waivers.map(|waiver| mask_secrets(&waiver.id)).collect()
    }
}

/// Returns the name by which the user knows the case `name`. The cases of a sealed check have only hashes.
fn get_visible_name<'a>(check: &'a Check, name: &'a str) -> &'a str {
    if check.sealed { &check.name } else { name }
}

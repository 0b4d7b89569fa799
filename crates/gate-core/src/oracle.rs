//! Compares runs of the checks, to find regressions and the failures that prevent `complete`.

mod case_globs;
mod case_identity;
mod case_names;
mod containers;
mod fail_to_pass;
mod missing_cases;
mod original_tests;
mod policy;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use self::case_globs::matches_case;
use self::case_identity::join_cases;
pub(crate) use self::case_identity::list_stable_keys;
pub use self::case_identity::{align_case_names, mark_random_names, may_have_random_names};
pub use self::case_names::{matches_case_name, retain_named_cases};
use self::containers::RunPair;
pub use self::fail_to_pass::find_fail_to_pass_cases;
pub(crate) use self::missing_cases::describe_missing_cases;
pub use self::original_tests::{Deviation, DeviationKind, OriginalTestsComparison};
pub use self::policy::CheckPolicy;
use crate::checks::{CaseOutcome, CheckResult};
use crate::config::{Check, ResultFormat};
use crate::digest::Digest;
use crate::evidence::RemovedCase;
use crate::sanitize::mask_secrets;
use crate::settings::compute_check_digest;
use crate::state::CheckMeasurement;

/// The results of all checks on one commit. Each is keyed by the digest of its check, so that
/// results from before and after an amendment are never compared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(Digest, CheckResult)>")]
pub struct CommitCheckResults(pub Vec<(Digest, CheckResult)>);

/// Version 0.1.0 stored case names without masks.
impl From<Vec<(Digest, CheckResult)>> for CommitCheckResults {
    fn from(mut results: Vec<(Digest, CheckResult)>) -> Self {
        results.iter_mut().for_each(|(_, result)| result.mask_names());
        Self(results)
    }
}

impl CommitCheckResults {
    pub fn find_result(&self, check: &Check) -> Option<&CheckResult> {
        let expected_digest = compute_check_digest(check);
        self.0.iter().find(|(digest, _)| *digest == expected_digest).map(|(_, result)| result)
    }

    /// Returns one measurement for each of `checks`, in the same order.
    pub fn compute_measures(&self, checks: &[Check]) -> Vec<CheckMeasurement> {
        let compute_measurement = |check: &Check| {
            let result = self.find_result(check).filter(|result| result.broken.is_none());
            let value = result.and_then(|result| match check.format {
                ResultFormat::Score => result.score,
                ResultFormat::Exit => Some(f64::from(u8::from(result.exited_zero))),
                _ => Some(filter_cases(result, CaseOutcome::Passed).count() as f64),
            });
            CheckMeasurement {
                name: check.name.clone(),
                value,
                passed: result.is_some_and(|result| is_passing(check, result)),
            }
        };
        checks.iter().map(compute_measurement).collect()
    }
}

/// Returns the names of the cases in `result` that have `outcome`.
pub fn filter_cases(result: &CheckResult, outcome: CaseOutcome) -> impl Iterator<Item = &String> {
    result.cases.iter().filter(move |(_, case)| **case == outcome).map(|(name, _)| name)
}

/// Whether `format` reports cases, and `result` has none that ran.
pub fn ran_no_tests(format: ResultFormat, result: &CheckResult) -> bool {
    // One compile error stops every target of cargo, so excusing that container must not excuse the check.
    let is_build_failure =
        |name: &String| format == ResultFormat::Libtest && result.containers.contains_key(name);
    !matches!(format, ResultFormat::Exit | ResultFormat::Score)
        && result.cases.iter().all(|(name, case)| *case == CaseOutcome::Skipped || is_build_failure(name))
}

pub fn is_passing(check: &Check, result: &CheckResult) -> bool {
    let has_failed_case = filter_cases(result, CaseOutcome::Failed).next().is_some();
    result.broken.is_none() && result.exited_zero && !has_failed_case && !ran_no_tests(check.format, result)
}

/// A regression or failure of one check.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckProblem<'a> {
    pub check: &'a Check,
    pub kind: CheckProblemKind<'a>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CheckProblemKind<'a> {
    Fails,
    /// The check failed and ran no test, so nothing is known about the cases that it lacks.
    FailsBeforeTests,
    NoTestsRan,
    CaseFails(&'a str),
    CaseSkipped(&'a str),
    /// A container from the baseline, or a case under it, is skipped. The skip may predate the loop.
    RevealedSkip(&'a str),
    CaseMissing(&'a str),
    Score {
        now: Option<f64>,
        best: f64,
    },
}

impl<'a> CheckProblemKind<'a> {
    /// The problem, if any, with the case `name`. An `outcome` of `None` means that it was not reported.
    fn from_outcome(name: &'a str, outcome: Option<CaseOutcome>) -> Option<Self> {
        match outcome {
            Some(CaseOutcome::Passed) => None,
            Some(CaseOutcome::Failed) => Some(Self::CaseFails(name)),
            Some(CaseOutcome::Skipped) => Some(Self::CaseSkipped(name)),
            None => Some(Self::CaseMissing(name)),
        }
    }

    fn is_case_failure(&self) -> bool {
        matches!(self, Self::CaseFails(_))
    }
}

impl<'a> CheckProblem<'a> {
    /// Returns the name of the check, and the name of the case if that case fails.
    pub(crate) fn identify_failure(&self) -> Option<(&'a str, Option<&'a str>)> {
        match self.kind {
            CheckProblemKind::Fails | CheckProblemKind::FailsBeforeTests => Some((&self.check.name, None)),
            CheckProblemKind::CaseFails(name) => Some((&self.check.name, Some(name))),
            _ => None,
        }
    }

    /// The name of the missing or skipped case, if the builder may declare it as removed.
    pub fn get_removed_case(&self) -> Option<&'a str> {
        match self.kind {
            CheckProblemKind::CaseMissing(name) | CheckProblemKind::RevealedSkip(name)
                if !self.check.sealed =>
            {
                Some(name)
            }
            _ => None,
        }
    }
}

/// The current results of `checks`, with the two earlier runs that they are compared with.
pub struct CheckComparison<'a> {
    pub policy: &'a CheckPolicy,
    pub baseline: &'a CommitCheckResults,
    pub kept: &'a CommitCheckResults,
    pub current: &'a CommitCheckResults,
}

impl<'a> CheckComparison<'a> {
    fn list_enforced_results(&self) -> impl Iterator<Item = (&'a Check, &'a CheckResult)> {
        let enforced_checks = self.policy.checks.iter().filter(|check| self.policy.is_enforced(check));
        enforced_checks.filter_map(|check| Some((check, self.current.find_result(check)?)))
    }

    /// Returns the problems in `current` that `kept` does not have.
    pub fn find_regressions(&self) -> Vec<CheckProblem<'a>> {
        let waived_cases: HashSet<_> = self.policy.list_waived_cases();
        let mut problems = Vec::new();
        for (check, current) in self.list_enforced_results() {
            let Some(kept) = self.kept.find_result(check) else { continue };
            let compare_case = |name: &'a str| {
                let kind = CheckProblemKind::from_outcome(name, current.cases.get(name).copied());
                kind.filter(|_| !waived_cases.contains(name))
            };
            let baseline = self.baseline.find_result(check);
            let mut kinds: Vec<_> = join_cases(kept, current)
                .filter(|(name, outcome, _)| *outcome == CaseOutcome::Passed && !waived_cases.contains(*name))
                .filter(|(name, ..)| !baseline.is_some_and(|baseline| baseline.requires_members(name)))
                .filter_map(|(name, _, outcome)| CheckProblemKind::from_outcome(name, outcome))
                .collect();
            let revealed_failures = self.find_revealed_failures(check, kept, &waived_cases);
            kinds.extend(
                revealed_failures.into_iter().filter_map(compare_case).filter(|kind| !kind.is_case_failure()),
            );

            replace_hidden_cases(&mut kinds, check.format, kept, current, &waived_cases);

            let failed_cases: Vec<_> = filter_cases(current, CaseOutcome::Failed).collect();
            let has_unwaived_failure = match failed_cases.is_empty() {
                true => !current.exited_zero,
                false => failed_cases.iter().any(|name| !waived_cases.contains(name.as_str())),
            };
            if is_passing(check, kept)
                && has_unwaived_failure
                && !kinds.iter().any(CheckProblemKind::is_case_failure)
            {
                kinds.insert(0, CheckProblemKind::Fails);
            }
            merge_early_failure(&mut kinds, current);
            // An amendment clears the check's entry in `best_scores`.
            let best_score = self.policy.best_scores.get(&check.name).copied().or(kept.score);
            if let (ResultFormat::Score, Some(best)) = (check.format, best_score) {
                // Floating-point subtraction is inexact: 0.7 - 0.8 is slightly less than -0.1.
                let tolerance = check.margin * (1.0 + 1e-9);
                if current.score.is_none_or(|score| check.goal.compute_gain(score, best) < -tolerance) {
                    kinds.push(CheckProblemKind::Score { now: current.score, best });
                }
            }
            problems.extend(kinds.into_iter().map(|kind| CheckProblem { check, kind }));
        }
        problems
    }

    /// Returns the tests that fail in `kept` under a container that failed in the baseline. They must pass
    /// before completion and no other run records them, so a round that removes one is a regression.
    fn find_revealed_failures(
        &self,
        check: &Check,
        kept: &'a CheckResult,
        waived_cases: &HashSet<Cow<'_, str>>,
    ) -> BTreeSet<&'a str> {
        let Some(baseline) = self.baseline.find_result(check) else {
            return BTreeSet::new();
        };
        let runs = RunPair::new(check.format, baseline, kept);
        (baseline.containers.iter())
            .filter(|(name, _)| {
                !waived_cases.contains(name.as_str()) && !self.policy.allows_failure(check, name)
            })
            .flat_map(|(name, scopes)| runs.find_revealed_cases(name, scopes))
            .filter(|(name, case)| *case == CaseOutcome::Failed && !kept.containers.contains_key(*name))
            .map(|(name, _)| name)
            .collect()
    }

    /// The problems that prevent `complete`. `newly_released` adds to the policy's released tests.
    pub fn find_blocking_problems(&self, newly_released: &[String]) -> Vec<CheckProblem<'a>> {
        let waived_cases: HashSet<_> = self.policy.list_waived_cases();
        let released_cases: HashSet<_> =
            self.policy.released_tests.iter().chain(newly_released).map(|name| mask_secrets(name)).collect();
        let mut problems = Vec::new();
        for (check, current) in self.list_enforced_results() {
            let baseline = self.baseline.find_result(check);
            let is_required = |name: &&String| {
                let failed_at_base =
                    baseline.is_some_and(|baseline| baseline.cases.get(*name) == Some(&CaseOutcome::Failed));
                let is_allowed = failed_at_base && self.policy.allows_failure(check, name);
                !waived_cases.contains(name.as_str()) && !is_allowed
            };
            let mut kinds: Vec<_> = filter_cases(current, CaseOutcome::Failed)
                .filter(is_required)
                .map(|name| CheckProblemKind::CaseFails(name))
                .collect();
            let has_required_failure = !kinds.is_empty();
            if let Some(baseline) = baseline {
                // A case that failed in the baseline must pass: deleting or skipping it is a problem too.
                let runs = RunPair::new(check.format, baseline, current);
                let is_excused = |name: &str| waived_cases.contains(name) || released_cases.contains(name);
                for name in filter_cases(baseline, CaseOutcome::Failed)
                    .filter(|name| is_required(name) && !is_excused(name))
                {
                    match runs.resolve_outcome(name) {
                        // The builder cannot declare the cases of a sealed check, so one member suffices there.
                        Some(CaseOutcome::Passed) if !check.sealed => {
                            let skips =
                                runs.find_revealed_skips(name).into_iter().filter(|case| !is_excused(case));
                            kinds.extend(skips.map(CheckProblemKind::RevealedSkip));
                            let missing =
                                runs.find_missing_tests(name).into_iter().filter(|case| !is_excused(case));
                            kinds.extend(missing.map(CheckProblemKind::CaseMissing));
                        }
                        Some(CaseOutcome::Skipped) if baseline.containers.contains_key(name) => {
                            kinds.push(CheckProblemKind::RevealedSkip(name));
                        }
                        Some(CaseOutcome::Failed) => {}
                        outcome => kinds.extend(CheckProblemKind::from_outcome(name, outcome)),
                    }
                }
            }
            let waived_baseline = baseline.filter(|_| self.policy.allows_failure(check, &check.name));
            if current.broken.is_some()
                || (fails_without_case(current) && !waived_baseline.is_some_and(fails_without_case))
            {
                kinds.push(CheckProblemKind::Fails);
            } else if ran_no_tests(check.format, current) && !has_required_failure {
                kinds.push(CheckProblemKind::NoTestsRan);
            }
            merge_early_failure(&mut kinds, current);
            problems.extend(kinds.into_iter().map(|kind| CheckProblem { check, kind }));
        }
        problems
    }

    /// Returns a message for each case that `required_cases` matches and that does not pass, and for each
    /// glob that matches no case.
    pub fn find_unmet_requirements(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for glob in &self.policy.required_cases {
            let mut has_match = false;
            for (check, current) in self.list_enforced_results() {
                let current = original_tests::convert_to_cases(check, current);
                let baseline = self.baseline.find_result(check).into_iter();
                let earlier_tests = baseline.flat_map(|result| {
                    result.cases.keys().filter(|name| !result.containers.contains_key(*name))
                });
                let names: BTreeSet<_> = current.cases.keys().chain(earlier_tests).collect();
                for name in names.into_iter().filter(|name| matches_case(std::slice::from_ref(glob), name)) {
                    has_match = true;
                    if current.cases.get(name) != Some(&CaseOutcome::Passed) {
                        messages.push(format!(
                            "`{name}` is required to pass in check `{}`, and does not",
                            check.name
                        ));
                    }
                }
            }
            messages
                .extend((!has_match).then(|| format!("`{glob}` is required to pass, and matches no case")));
        }
        messages
    }

    /// Returns the missing or skipped cases that a reviewer may release. Names may repeat.
    pub fn list_removed_cases(&self) -> Vec<RemovedCase> {
        let problems = self.find_regressions().into_iter().chain(self.find_blocking_problems(&[]));
        let to_removed_case = |problem: CheckProblem| {
            Some(RemovedCase {
                check: problem.check.name.clone(),
                name: problem.get_removed_case()?.to_owned(),
                moved_to: None,
            })
        };
        problems.filter_map(to_removed_case).collect()
    }

    /// The removable cases that `section`, the summary's text under `## Removed Tests`, lists.
    pub fn find_declared_removals(&self, section: &str) -> Vec<RemovedCase> {
        let mut cases = self.list_removed_cases();
        let names = cases.iter().map(|case| case.name.as_str()).collect();
        let declared_names = case_names::select_declared_cases(&mask_secrets(section), &names);
        cases.retain(|case| declared_names.binary_search(&case.name).is_ok());
        cases
    }
}

/// Replaces the missing cases that a failed container of `current` hides with the failure of that container.
fn replace_hidden_cases<'a>(
    kinds: &mut Vec<CheckProblemKind<'a>>,
    format: ResultFormat,
    kept: &'a CheckResult,
    current: &'a CheckResult,
    waived_cases: &HashSet<Cow<'_, str>>,
) {
    if kinds.is_empty() {
        return;
    }
    let (runs, mut hidden_cases) = (RunPair::new(format, current, kept), HashSet::new());
    for (name, scopes) in current.containers.iter().filter(|(name, _)| !waived_cases.contains(name.as_str()))
    {
        let members = runs.find_revealed_cases(name, scopes).filter(|(_, case)| *case == CaseOutcome::Passed);
        let mut members =
            members.map(|(member, _)| member).filter(|member| !waived_cases.contains(*member)).peekable();
        if !kept.cases.contains_key(name) && members.peek().is_some() {
            hidden_cases.extend(members);
            kinds.push(CheckProblemKind::CaseFails(name));
        }
    }
    kinds.retain(|kind| !matches!(kind, CheckProblemKind::CaseMissing(name) if hidden_cases.contains(name)));
}

/// Replaces `kinds` with one problem if cases are missing because `current` failed before any test ran.
fn merge_early_failure(kinds: &mut Vec<CheckProblemKind>, current: &CheckResult) {
    if !current.exited_zero
        && current.cases.keys().all(|name| current.containers.contains_key(name))
        && kinds.iter().any(|kind| matches!(kind, CheckProblemKind::CaseMissing(_)))
    {
        *kinds = vec![CheckProblemKind::FailsBeforeTests];
    }
}

/// Whether `result` has a non-zero exit code that no failed case accounts for.
fn fails_without_case(result: &CheckResult) -> bool {
    !result.exited_zero && filter_cases(result, CaseOutcome::Failed).next().is_none()
}

/// Whether a second run of the check could clear `problem`.
pub fn may_be_flaky(problem: &CheckProblem) -> bool {
    problem.check.format != ResultFormat::Score
        && matches!(
            problem.kind,
            CheckProblemKind::Fails | CheckProblemKind::FailsBeforeTests | CheckProblemKind::CaseFails(_)
        )
}

/// Merges `second`, a rerun on the same tree, into `first`. Returns the names that passed only in `second`.
pub fn merge_rerun(check: &Check, first: &mut CheckResult, mut second: CheckResult) -> Vec<String> {
    if second.broken.is_some() {
        return Vec::new();
    }
    align_case_names(&mut second, first);
    let runs = RunPair::new(check.format, first, &second);
    let (flaky_cases, failed_cases): (Vec<_>, Vec<_>) = filter_cases(first, CaseOutcome::Failed)
        .cloned()
        .partition(|name| runs.resolve_outcome(name) == Some(CaseOutcome::Passed));
    if failed_cases.is_empty() && is_passing(check, &second) {
        *first = CheckResult { random_names: std::mem::take(&mut first.random_names), ..second };
        return if flaky_cases.is_empty() { vec![check.name.clone()] } else { flaky_cases };
    }
    // The exit code of `first` is retained: in `tests && lint`, a flaky test hides the result of the lint.
    let (recovered_tests, recovered_containers): (Vec<_>, Vec<_>) =
        flaky_cases.into_iter().partition(|name| second.cases.contains_key(name));
    first.cases.extend(recovered_tests.iter().map(|name| (name.clone(), CaseOutcome::Passed)));
    // The cases that a recovered container hid in `first` take their outcomes from `second`.
    if !recovered_containers.is_empty() {
        for name in &recovered_containers {
            first.cases.remove(name);
        }
        for (name, case) in second.cases.iter() {
            first.cases.entry(name.clone()).or_insert(*case);
        }
        first.containers.extend(second.containers);
        first.extra_scopes.extend(second.extra_scopes);
        first.declared_tests.extend(second.declared_tests);
    }
    first.containers.retain(|name, _| first.cases.get(name) == Some(&CaseOutcome::Failed));
    recovered_tests
}

//! Compares a check's run with the base's test files against its runs on the base and on the change.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use super::case_identity::join_cases;
use super::containers::RunPair;
use super::missing_cases::find_destinations;
use super::{CheckPolicy, filter_cases, is_passing};
use crate::checks::{CaseMap, CaseOutcome, CheckResult, derive_container_scopes};
use crate::config::{Check, ResultFormat};
use crate::evidence::{ExceptionSource, FailedCase, RemovedCase, TestEvidence, TestException};

/// The number of cases of one check whose entry repeats the check's output.
const MAX_FAILURE_COUNT: usize = 20;

/// The way in which a case of the base does not pass as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviationKind {
    /// It failed at the base, does not pass in its original form, and does not fail in its new form.
    Unfixed,
    /// It passed at the base, does not pass in its original form, and does not fail in its new form.
    ChangedBehavior,
    Removed,
    /// It fails in its new form, which ORACLE-02 and ORACLE-03 refuse unless the user allowed it.
    Failing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deviation {
    pub name: String,
    pub kind: DeviationKind,
    pub allowed_by: Option<ExceptionSource>,
}

impl Deviation {
    /// Whether the change cannot be accepted without someone's consent to this deviation.
    pub fn needs_consent(&self) -> bool {
        self.allowed_by.is_none() && self.kind != DeviationKind::Failing
    }
}

/// Three runs of one check.
#[derive(Clone, Copy)]
pub struct OriginalTestsComparison<'a> {
    pub check: &'a Check,
    /// The base's tests on the base's source.
    pub baseline: &'a CheckResult,
    /// The base's tests on the new source.
    pub original_tests: &'a CheckResult,
    /// The new tests on the new source.
    pub current: &'a CheckResult,
}

/// Returns `result` with `check` as its only case, if the check has only an exit code.
pub(super) fn convert_to_cases<'a>(check: &Check, result: &'a CheckResult) -> Cow<'a, CheckResult> {
    if check.format != ResultFormat::Exit {
        return Cow::Borrowed(result);
    }
    let outcome = if is_passing(check, result) { CaseOutcome::Passed } else { CaseOutcome::Failed };
    Cow::Owned(CheckResult { cases: CaseMap::from_iter([(check.name.clone(), outcome)]), ..result.clone() })
}

/// Whether the check failed before it reported a case, so that the outcome of every case is unknown.
pub(super) fn failed_before_tests(result: &CheckResult) -> bool {
    result.cases.is_empty() && (!result.exited_zero || result.broken.is_some())
}

/// Returns the cases of `other` that `result` lacks because their file, package or suite failed there.
pub(super) fn list_hidden_cases<'a>(
    format: ResultFormat,
    result: &'a CheckResult,
    other: &'a CheckResult,
) -> HashSet<&'a str> {
    if failed_before_tests(result) {
        return other.cases.keys().map(String::as_str).collect();
    }
    let runs = RunPair::new(format, result, other);
    let find_members = |name: &String| -> Vec<_> {
        // JUnit does not distinguish a suite that throws from a test.
        let scopes = result.containers.get(name).cloned().unwrap_or_else(|| derive_container_scopes(name));
        runs.find_revealed_cases(name, &scopes).map(|(member, _)| member).collect()
    };
    let failed_cases = filter_cases(result, CaseOutcome::Failed);
    failed_cases
        .filter(|name| other.cases.get(*name) != Some(&CaseOutcome::Failed))
        .flat_map(find_members)
        .collect()
}

impl OriginalTestsComparison<'_> {
    /// Returns each case that does not pass as it was written, and the user's permission for it, if any.
    pub fn find_deviations(&self, policy: &CheckPolicy) -> Vec<Deviation> {
        let [baseline, original_tests, current] = [self.baseline, self.original_tests, self.current]
            .map(|result| convert_to_cases(self.check, result));
        let runs = OriginalTestsComparison {
            check: self.check,
            baseline: &baseline,
            original_tests: &original_tests,
            current: &current,
        };
        let waived_cases = policy.list_waived_cases();
        let base_failures: HashSet<_> =
            filter_cases(&baseline, CaseOutcome::Failed).map(String::as_str).collect();
        let find_permission = |name: &str| {
            let failed_at_base = base_failures.contains(name);
            (waived_cases.contains(name).then_some(ExceptionSource::Waiver))
                .or((failed_at_base && policy.allows_failure(self.check, name))
                    .then_some(ExceptionSource::AllowFailing))
        };
        let to_deviation = |(kind, name): (DeviationKind, &str)| {
            let find_allowed_change =
                || policy.find_allowed_change(self.check, name).filter(|_| kind != DeviationKind::Failing);
            Deviation {
                name: name.to_owned(),
                kind,
                allowed_by: find_permission(name).or_else(find_allowed_change),
            }
        };
        let mut deviations = runs.compare_failed_cases();
        deviations.append(&mut runs.compare_passed_cases());
        deviations.into_iter().map(to_deviation).collect()
    }

    fn fails_now(&self, name: &str) -> bool {
        self.current.cases.get(name) == Some(&CaseOutcome::Failed)
    }
}

impl<'a> OriginalTestsComparison<'a> {
    /// Compares the cases that failed at the base, or that could not run there.
    fn compare_failed_cases(&self) -> BTreeSet<(DeviationKind, &'a str)> {
        let Self { check, baseline, original_tests, current } = *self;
        let (original_runs, current_runs) = (
            RunPair::new(check.format, baseline, original_tests),
            RunPair::new(check.format, baseline, current),
        );
        let reported = filter_cases(baseline, CaseOutcome::Failed).map(|name| {
            (name.as_str(), original_runs.resolve_outcome(name), current_runs.resolve_outcome(name))
        });
        let revealed = (list_hidden_cases(check.format, baseline, original_tests).into_iter())
            .map(|name| (name, original_tests.cases.get(name).copied(), current.cases.get(name).copied()));
        let classify_case = |(name, original_outcome, current_outcome): (&'a str, _, _)| {
            let is_test = baseline.cases.contains_key(name) && !baseline.containers.contains_key(name);
            let kind = match (original_outcome, current_outcome) {
                (_, Some(CaseOutcome::Failed)) => DeviationKind::Failing,
                (Some(CaseOutcome::Passed), Some(CaseOutcome::Passed)) => return None,
                (Some(CaseOutcome::Passed), _) => DeviationKind::Removed,
                // No run shows whether the skip of a case that could not run at the base is new.
                (Some(CaseOutcome::Skipped), _) if !is_test => return None,
                _ => DeviationKind::Unfixed,
            };
            Some((kind, name))
        };
        reported.chain(revealed).filter_map(classify_case).collect()
    }

    /// Compares the cases that passed at the base.
    fn compare_passed_cases(&self) -> BTreeSet<(DeviationKind, &'a str)> {
        let Self { check, baseline, original_tests, current } = *self;
        let (mut deviations, mut unreported_cases) = (Vec::new(), Vec::new());
        let hidden_now = list_hidden_cases(check.format, current, baseline);
        let outcomes = join_cases(baseline, current).zip(join_cases(baseline, original_tests));
        for ((name, base_outcome, current_outcome), (.., original_outcome)) in outcomes {
            if base_outcome != CaseOutcome::Passed {
                continue;
            }
            let passes_now = current_outcome == Some(CaseOutcome::Passed);
            if current_outcome == Some(CaseOutcome::Failed) || hidden_now.contains(name) {
                deviations.push((DeviationKind::Failing, name));
                continue;
            }
            deviations.extend((!passes_now).then_some((DeviationKind::Removed, name)));
            match (original_outcome, passes_now) {
                (Some(CaseOutcome::Failed), _) | (Some(CaseOutcome::Skipped), true) => {
                    deviations.push((DeviationKind::ChangedBehavior, name));
                }
                (None, true) => unreported_cases.push(name),
                _ => {}
            }
        }
        // One collection error stands for every case that it hides.
        let revealed_cases = list_hidden_cases(check.format, baseline, original_tests);
        let new_failures =
            filter_cases(original_tests, CaseOutcome::Failed).map(String::as_str).filter(|name| {
                !baseline.cases.contains_key(*name) && !revealed_cases.contains(name) && !self.fails_now(name)
            });
        deviations.extend(new_failures.map(|name| (DeviationKind::ChangedBehavior, name)));
        let has_aborted = failed_before_tests(original_tests) || original_tests.broken.is_some();
        let has_new_failure = deviations.iter().any(|(kind, name)| {
            *kind == DeviationKind::ChangedBehavior
                && original_tests.cases.get(*name) == Some(&CaseOutcome::Failed)
        });
        if has_aborted
            && (!unreported_cases.is_empty()
                || failed_before_tests(baseline) && !failed_before_tests(current))
        {
            deviations.push((DeviationKind::ChangedBehavior, &check.name));
        } else if !has_new_failure {
            deviations
                .extend(unreported_cases.into_iter().map(|name| (DeviationKind::ChangedBehavior, name)));
        }
        deviations.into_iter().collect()
    }

    /// Marks as allowed by `source` each deviation whose case has its current outcome in `partial_run`, in
    /// which only the allowed test files keep their edits, and another outcome with the original files.
    pub fn allow_explained_deviations(
        &self,
        partial_run: &CheckResult,
        source: ExceptionSource,
        deviations: &mut [Deviation],
    ) {
        let runs = [self.original_tests, partial_run, self.current]
            .map(|result| convert_to_cases(self.check, result));
        for deviation in deviations.iter_mut().filter(|deviation| deviation.needs_consent()) {
            let [original_outcome, partial_outcome, current_outcome] = (runs.each_ref())
                .map(|run| (run.cases.get(&deviation.name), failed_before_tests(run), run.broken.is_some()));
            if partial_outcome == current_outcome && partial_outcome != original_outcome {
                deviation.allowed_by = Some(source);
            }
        }
    }

    /// Adds `deviations` to `evidence`. A sealed check reveals only its own name.
    pub fn add_to_evidence(&self, mut deviations: Vec<Deviation>, evidence: &mut TestEvidence) {
        let (check, original_tests) = (self.check, self.original_tests);
        if check.sealed {
            deviations.iter_mut().for_each(|deviation| deviation.name.clone_from(&check.name));
            deviations.dedup();
        }
        let reason = original_tests.broken.iter().map(|reason| format!("The check {reason}\n"));
        let failure =
            if check.sealed { String::new() } else { reason.collect::<String>() + &original_tests.excerpt };
        let mut failures = std::iter::repeat_n(failure, MAX_FAILURE_COUNT);
        let mut excepted_names = HashSet::new();
        let removals =
            deviations.iter().filter(|deviation| deviation.kind == DeviationKind::Removed && !check.sealed);
        let mut destinations =
            find_destinations(removals.map(|deviation| deviation.name.as_str()), self.baseline, self.current);
        for Deviation { name, kind, allowed_by } in deviations {
            let mut build_failed_case = || FailedCase {
                check: check.name.clone(),
                name: name.clone(),
                failure: failures.next().unwrap_or_default(),
            };
            match (kind, allowed_by) {
                (DeviationKind::Unfixed, None) => evidence.unfixed.push(build_failed_case()),
                (DeviationKind::ChangedBehavior, _) => evidence.changed_behavior.push(build_failed_case()),
                (DeviationKind::Removed, _) => {
                    let moved_to = destinations.remove(&name);
                    evidence.removed.push(RemovedCase {
                        check: check.name.clone(),
                        name: name.clone(),
                        moved_to,
                    })
                }
                _ => {}
            }
            match (kind, allowed_by) {
                (_, Some(allowed_by)) if excepted_names.insert(name.clone()) => {
                    let unfixed = kind == DeviationKind::Unfixed
                        || kind == DeviationKind::Failing
                            && self.baseline.cases.get(&name) != Some(&CaseOutcome::Passed);
                    evidence.exceptions.push(TestException {
                        check: check.name.clone(),
                        name,
                        allowed_by,
                        unfixed,
                    });
                }
                (DeviationKind::ChangedBehavior | DeviationKind::Removed, None) => {
                    evidence.release_required.push(name)
                }
                _ => {}
            }
        }
        evidence.release_required.sort();
        evidence.release_required.dedup();
    }
}

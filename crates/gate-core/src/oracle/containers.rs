//! Resolves the outcome of a failed entry in a later run, in which a container is replaced by its cases.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};

use crate::checks::{CaseOutcome, CheckResult, ROOT_SCOPE, derive_container_scopes, strip_duplicate_suffix};
use crate::config::ResultFormat;

/// The cases of one result by scope. Built on first use, since most runs have no container.
struct ScopeIndex<'a> {
    result: &'a CheckResult,
    cases_by_scope: OnceCell<HashMap<&'a str, Vec<(&'a str, CaseOutcome)>>>,
}

impl<'a> ScopeIndex<'a> {
    fn new(result: &'a CheckResult) -> Self {
        Self { result, cases_by_scope: OnceCell::new() }
    }

    /// The cases in any of `scopes`, except `container` itself.
    fn find_members(
        &self,
        container: &str,
        scopes: &[String],
    ) -> impl Iterator<Item = (&'a str, CaseOutcome)> {
        let cases_by_scope = self.cases_by_scope.get_or_init(|| {
            let mut cases_by_scope: HashMap<_, Vec<_>> = HashMap::new();
            for (name, case) in self.result.cases.iter() {
                for scope in self.result.list_scopes(name) {
                    cases_by_scope.entry(scope).or_default().push((name.as_str(), *case));
                }
            }
            cases_by_scope
        });
        let members = scopes.iter().filter_map(|scope| cases_by_scope.get(scope.as_str())).flatten();
        members.copied().filter(move |(name, _)| *name != container)
    }
}

/// Two runs of one check.
pub(super) struct RunPair<'a> {
    format: ResultFormat,
    earlier: ScopeIndex<'a>,
    later: ScopeIndex<'a>,
}

impl<'a> RunPair<'a> {
    pub fn new(format: ResultFormat, earlier: &'a CheckResult, later: &'a CheckResult) -> Self {
        Self { format, earlier: ScopeIndex::new(earlier), later: ScopeIndex::new(later) }
    }

    /// The later outcome of `name`, which failed in the earlier run, or `None` if it is gone.
    ///
    /// A container passes once a case under it runs; a case that fails there is reported by its own name.
    pub fn resolve_outcome(&self, name: &str) -> Option<CaseOutcome> {
        let reported = self.later.result.cases.get(name).copied();
        let scopes = match (reported, self.earlier.result.containers.get(name)) {
            (Some(CaseOutcome::Failed | CaseOutcome::Skipped), _) => return reported,
            (Some(CaseOutcome::Passed), _) if !self.earlier.result.requires_members(name) => return reported,
            (_, Some(scopes)) => scopes.clone(),
            (_, None) => self.infer_scopes(name)?,
        };
        if scopes.is_empty() {
            return Some(CaseOutcome::Passed);
        }
        let mut members = self.find_revealed_cases(name, &scopes).peekable();
        members.peek()?;
        Some(if members.any(|(_, case)| case != CaseOutcome::Skipped) {
            CaseOutcome::Passed
        } else {
            CaseOutcome::Skipped
        })
    }

    /// The later run's cases under the container `name` that did not run in the earlier one. A case
    /// that is named after a file is not a member, because Node reports one for any file without tests.
    pub fn find_revealed_cases(
        &self,
        name: &str,
        scopes: &[String],
    ) -> impl Iterator<Item = (&'a str, CaseOutcome)> {
        let earlier_cases = &self.earlier.result.cases;
        // `ROOT_SCOPE` also contains the cases that other files skipped in the earlier run.
        let is_root = scopes.iter().any(|scope| scope == ROOT_SCOPE);
        let did_not_run = move |member: &str| {
            earlier_cases.get(member).is_none_or(|case| *case == CaseOutcome::Skipped && !is_root)
        };
        let file_cases = &self.later.result.declared_tests;
        (self.later.find_members(name, scopes))
            .filter(move |(member, _)| did_not_run(member) && !file_cases.contains_key(*member))
    }

    /// The cases under the container `name` that the later run skips.
    pub fn find_revealed_skips(&self, name: &str) -> BTreeSet<&'a str> {
        let Some(scopes) = self.earlier.result.containers.get(name) else { return BTreeSet::new() };
        let skips = self.find_revealed_cases(name, scopes).filter(|(_, case)| *case == CaseOutcome::Skipped);
        skips.map(|(member, _)| member).collect()
    }

    /// The tests that the file `name` declared in the earlier run and that the later run does not have.
    pub fn find_missing_tests(&self, name: &str) -> BTreeSet<&'a str> {
        let (earlier, later) = (self.earlier.result, self.later.result);
        let Some(expected_tests @ [first_test, ..]) = earlier.declared_tests.get(name).map(Vec::as_slice)
        else {
            return BTreeSet::new();
        };
        let mut title_counts = match later.declared_tests.get(name) {
            // A script with its own test function reports no titles, so its source is compared.
            Some(tests) if !earlier.requires_members(name) => count_titles(tests.iter()),
            _ => {
                // A file that throws after it has registered its first test reports some cases in both runs.
                let has_run_partly =
                    earlier.cases.keys().any(|case| get_title(case) == get_title(first_test));
                count_titles(
                    later.cases.keys().filter(|case| has_run_partly || !earlier.cases.contains_key(*case)),
                )
            }
        };
        let is_missing = |test: &&'a str| {
            let count = title_counts.entry(get_title(test)).or_default();
            *count -= 1;
            *count < 0
        };
        expected_tests.iter().map(String::as_str).filter(is_missing).collect()
    }

    /// The scopes of a failed entry that is not marked as a container, or `None` if it must be a test.
    /// Version 0.1.0 marked none, and JUnit does not distinguish a suite that throws from a test.
    fn infer_scopes(&self, name: &str) -> Option<Vec<String>> {
        let scopes = derive_container_scopes(name);
        let worst_member_that_ran = self
            .earlier
            .find_members(name, &scopes)
            .map(|(_, case)| case)
            .filter(|case| *case != CaseOutcome::Skipped)
            .max();
        match worst_member_that_ran {
            None => Some(scopes),
            // In TAP the parent of a failed case fails with it.
            Some(CaseOutcome::Failed) if self.format == ResultFormat::Tap => Some(Vec::new()),
            // A test may share its name with a module or suite.
            Some(_) => None,
        }
    }
}

/// Splits the case `name` into its file, its suites and its title.
fn split_case_name(name: &str) -> impl Iterator<Item = &str> {
    name.split("::").flat_map(|segment| segment.split(" > "))
}

fn get_title(name: &str) -> &str {
    split_case_name(name).last().unwrap_or(name)
}

/// Counts the titles in the case `names`, each with and without a duplicate suffix. Suite titles count too,
/// because JUnit reports a test that has subtests as a suite.
fn count_titles<'a>(names: impl Iterator<Item = &'a String>) -> HashMap<&'a str, isize> {
    let mut counts = HashMap::new();
    for title in names.flat_map(|name| split_case_name(name)) {
        for variant in strip_duplicate_suffix(title).into_iter().chain([title]) {
            *counts.entry(variant).or_default() += 1;
        }
    }
    counts
}

//! Runs the base's tests on the new source and the new tests on the base's source, and collects the evidence.
//!
//! A score has no cases, and a held-out or waived check refuses nothing, so neither gets these runs.

use std::sync::LazyLock;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::checks::CheckResult;
use gate_core::config::{Check, ResultFormat};
use gate_core::evidence::{Hint, HintKind, TestEvidence};
use gate_core::globs::matches_path;
use gate_core::oracle::{
    CheckPolicy, CommitCheckResults, Deviation, DeviationKind, OriginalTestsComparison,
    find_fail_to_pass_cases, is_passing,
};
use gate_core::text::contains_word;
use regex::Regex;

use crate::OverlayEntry;
use crate::hints::find_hints;
use crate::overlay_runs::{OverlayRunner, OverlayTree};
use crate::runners::select_tests;
use crate::test_files::{ChangeSplit, split_change};

/// The messages with which runners report that their arguments select no test.
static NO_TESTS_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?i)no tests ran|no tests? (files |were )?found|missing script|no test specified|no test target named\
                   |ran 0 tests|(?m:^1[.][.]0$)|(?m:^[= ]*)[0-9]+ deselected in|has no attribute 'test|Could not find '";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct EvidenceCollector<'a> {
    pub runs: OverlayRunner<'a>,
    pub policy: &'a CheckPolicy,
    /// Whether a failure with the original tests is run a second time.
    pub retries_failures: bool,
    /// Receives the names of the cases that passed only in that second run.
    pub flaky: &'a mut Vec<String>,
}

impl EvidenceCollector<'_> {
    /// Compares the commit with `base`, on which the checks gave `baseline`.
    pub fn collect_evidence(&mut self, base: &str, baseline: &CommitCheckResults) -> Result<TestEvidence> {
        let (git, commit, policy) = (self.runs.git, self.runs.commit, self.policy);
        let is_compared = |check: &&Check| check.format != ResultFormat::Score && policy.is_enforced(check);
        let checks: Vec<_> = policy.checks.iter().filter(is_compared).collect();
        if checks.is_empty() && policy.omits_advice {
            return Ok(TestEvidence::default());
        }
        let split = split_change(git, &policy.checks, base, commit)?;
        let mut evidence = TestEvidence {
            changed_test_paths: split.changed_test_paths.clone(),
            source_changed: !split.changed_source_paths.is_empty(),
            ..TestEvidence::default()
        };
        for check in &checks {
            let current =
                self.runs.current.results.find_result(check).filter(|result| result.broken.is_none());
            // ORACLE-01 refuses a check that has no result.
            let Some((baseline, current)) = baseline.find_result(check).zip(current.cloned()) else {
                continue;
            };
            self.compare_original_tests(check, &split, [baseline, &current], &mut evidence)?;
            if !policy.omits_advice {
                let original_source = self.run_original_source(check, &split)?;
                let original_source = original_source.as_ref().unwrap_or(baseline);
                evidence.fail_to_pass.extend(find_fail_to_pass_cases(
                    check,
                    baseline,
                    original_source,
                    &current,
                ));
            }
        }
        if !policy.omits_advice {
            evidence.hints = find_hints(git, base, commit, &split)?;
            let is_untested =
                evidence.source_changed && evidence.fail_to_pass.is_empty() && !checks.is_empty();
            let message = "the source changed, and no test fails without that change".to_owned();
            evidence.hints.extend(is_untested.then_some(Hint {
                kind: HintKind::NoFailToPass,
                path: None,
                line: None,
                message,
            }));
        }
        evidence.release_tests(&policy.released_tests);
        Ok(evidence)
    }

    fn compare_original_tests(
        &mut self,
        check: &Check,
        split: &ChangeSplit,
        [baseline, current]: [&CheckResult; 2],
        evidence: &mut TestEvidence,
    ) -> Result<()> {
        let policy = self.policy;
        if split.original_tests.is_empty() || had_no_tests(check, baseline, split) {
            let comparison = OriginalTestsComparison { check, baseline, original_tests: current, current };
            comparison.add_to_evidence(comparison.find_deviations(policy), evidence);
            return Ok(());
        }
        let tree = self.runs.build_tree(split.original_tests.clone(), "with the original tests")?;
        let mut original_tests = self.runs.get_result(check, &tree)?;
        let mut deviations = self.find_deviations(
            OriginalTestsComparison { check, baseline, original_tests: &original_tests, current },
            split,
        )?;
        let may_be_flaky = |deviation: &Deviation| match deviation.kind {
            _ if !deviation.needs_consent() => false,
            DeviationKind::ChangedBehavior => !policy.released_tests.contains(&deviation.name),
            kind => kind == DeviationKind::Unfixed,
        };
        if self.retries_failures && deviations.iter().any(may_be_flaky) {
            let flaky_names = self.runs.retry_check(check, &tree, &mut original_tests)?;
            self.flaky.extend(flaky_names);
            deviations = self.find_deviations(
                OriginalTestsComparison { check, baseline, original_tests: &original_tests, current },
                split,
            )?;
        }
        OriginalTestsComparison { check, baseline, original_tests: &original_tests, current }
            .add_to_evidence(deviations, evidence);
        Ok(())
    }

    /// Finds the deviations, and allows those that are due to test files that the user allowed to change.
    /// A case's name need not reveal the files that it reads, so a run in which only those files keep their
    /// edits decides.
    fn find_deviations(
        &mut self,
        comparison: OriginalTestsComparison,
        split: &ChangeSplit,
    ) -> Result<Vec<Deviation>> {
        let mut deviations = comparison.find_deviations(self.policy);
        let mut overlay = split.original_tests.clone();
        for (source, globs) in self.policy.list_test_change_globs() {
            let file_count = overlay.len();
            overlay.retain(|path, _| !matches_path(globs, path));
            if overlay.len() == file_count || !deviations.iter().any(Deviation::needs_consent) {
                continue;
            }
            let tree = self.runs.build_tree(overlay.clone(), "with only the allowed changes to its tests")?;
            let partial_run = self.runs.get_result(comparison.check, &tree)?;
            comparison.allow_explained_deviations(&partial_run, source, &mut deviations);
        }
        Ok(deviations)
    }

    /// Runs the changed tests on the base's source. Returns `None` if the baseline has every outcome.
    fn run_original_source(&mut self, check: &Check, split: &ChangeSplit) -> Result<Option<CheckResult>> {
        let mut test_paths: Vec<Utf8PathBuf> = Vec::new();
        for path in &split.changed_test_paths {
            test_paths.extend(self.runs.git.find_entry_id(self.runs.commit, path)?.map(|_| path.clone()));
        }
        if test_paths.is_empty() || check.sealed {
            return Ok(None);
        }
        if split.changed_source_paths.is_empty() {
            return Ok(self.runs.current.results.find_result(check).cloned());
        }
        let tree: OverlayTree =
            self.runs.build_tree(split.original_source.clone(), "on the original source")?;
        let narrowed_check =
            select_tests(check, &test_paths).filter(|_| self.runs.find_cached_result(check, &tree).is_none());
        self.runs.get_result(narrowed_check.as_ref().unwrap_or(check), &tree).map(Some)
    }
}

/// Whether `check` failed at the base only because the tests that it selects were not written yet, as a
/// plan's `Check:` line often does. Such a check has no original form.
fn had_no_tests(check: &Check, baseline: &CheckResult, split: &ChangeSplit) -> bool {
    let is_in_command = |path: &Utf8Path| {
        let module = path.with_extension("").as_str().replace('/', ".");
        [path.as_str(), &module]
            .iter()
            .any(|name| name.contains(['/', '.']) && contains_word(&check.run, name))
    };
    let mut added_paths = split.original_tests.iter().filter(|(_, entry)| **entry == OverlayEntry::Removed);
    !is_passing(check, baseline)
        && baseline.cases.is_empty()
        && (check.format != ResultFormat::Exit && baseline.exited_zero && baseline.broken.is_none()
            || NO_TESTS_PATTERN.is_match(&baseline.excerpt)
            || added_paths.any(|(path, _)| is_in_command(path)))
}

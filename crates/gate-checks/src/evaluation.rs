//! Runs the checks on a commit and compares the results with those of its base. The stop, `check` and
//! `optimize` call [`evaluate_change`], which knows no loop, store or host. `evaluate` and `verify` call it
//! through [`evaluate_finished_change`].

use anyhow::Result;
use gate_core::checks::CheckResult;
use gate_core::config::Check;
use gate_core::engine::{evaluate_gates, evaluate_stage};
use gate_core::evidence::TestEvidence;
use gate_core::facts::{Facts, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::gate_id::GateId;
use gate_core::oracle::{self, CheckComparison, CheckPolicy, CheckProblem, CommitCheckResults};
use gate_core::refusal::Refusal;
use gate_core::settings::compute_check_digest;
use gate_core::text::abbreviate_id;
use gate_core::trigger::GateTrigger;
use gate_git::GitRepository;

use crate::FileOverlay;
use crate::base::{BaseRevision, ComparisonBase, RunOnCommit, TreeResults};
use crate::overlay_runs::OverlayRunner;
use crate::test_evidence::EvidenceCollector;

/// Decides where a check runs and where its output goes.
pub trait CheckRunner {
    /// Runs `check` on `commit`, which is under evaluation.
    fn run_check(&self, check: &Check, commit: &str) -> Result<CheckResult>;
    /// Runs `check` for comparison on `commit` with `overlay` applied, and keeps no log.
    fn run_comparison(&self, check: &Check, commit: &str, overlay: &FileOverlay) -> Result<CheckResult>;
    fn report_progress(&self, message: &str);
}

/// The results of one commit, and the results that they are compared with.
#[derive(Default)]
pub struct CheckEvidence {
    pub current: CommitCheckResults,
    /// The names of the cases or checks that failed once and then passed.
    pub flaky: Vec<String>,
    /// What the base's tests and the new tests show about the change.
    pub tests: TestEvidence,
    baseline: CommitCheckResults,
    kept: CommitCheckResults,
}

/// The outcome of every gate on the checks, for a change that no loop will continue.
pub struct ChangeEvaluation {
    /// The faults that no reviewer can release. Without any, the change is acceptable once the names in
    /// `evidence.tests.release_required` are released.
    pub refusal: Option<Refusal>,
    pub evidence: CheckEvidence,
}

/// Evaluates the change from the commit `base` to `commit` under `policy`, as a loop would at `complete`.
pub fn evaluate_finished_change(
    git: &GitRepository,
    runner: &dyn CheckRunner,
    base: &str,
    commit: &str,
    policy: &CheckPolicy,
) -> Result<ChangeEvaluation> {
    let (baseline, kept) = (BaseRevision::from_commit(git, base)?, BaseRevision::from_commit(git, base)?);
    let is_tree_changed = baseline.revision.tree != git.get_tree_id(commit)?;
    let base = ComparisonBase { baseline: Some(baseline), kept: Some(kept), cached_results: Vec::new() };
    let mut evidence = evaluate_change(git, runner, base, commit, policy)?;
    if let Err(refusal) = evidence.require_valid_results(policy, Vec::new()) {
        return Ok(ChangeEvaluation { refusal: Some(refusal), evidence });
    }
    // There is no builder to declare removals, so each one goes to the reviewer.
    evidence.tests.add_removed_cases(evidence.compare_results(policy).list_removed_cases());
    evidence.tests.release_tests(&policy.released_tests);
    let mut reported_names = evidence.tests.release_required.clone();
    reported_names.extend(evidence.tests.unfixed.iter().map(|case| case.name.clone()));
    let gates = [GateId::Oracle02, GateId::Oracle03, GateId::Oracle08].map(GateId::get_gate);
    let refusal = (evidence
        .evaluate_with_facts(policy, &reported_names, |facts| evaluate_gates(gates, facts)))
    .and_then(|()| evidence.require_tested_change(policy, is_tree_changed))
    .err();
    Ok(ChangeEvaluation { refusal, evidence })
}

/// Runs each check of `policy` on `commit`, and once more if its failure may be flaky. If the change
/// touches test files, also runs the check with the base's tests, and on the base's source.
pub fn evaluate_change(
    git: &GitRepository,
    runner: &dyn CheckRunner,
    base: ComparisonBase,
    commit: &str,
    policy: &CheckPolicy,
) -> Result<CheckEvidence> {
    let mut evidence = CheckEvidence::default();
    for check in &policy.checks {
        runner.report_progress(&format!("Running check `{}`", check.name));
        let result_index = evidence.current.0.len();
        evidence.current.0.push((compute_check_digest(check), runner.run_check(check, commit)?));
        evidence
            .add_base_results(&base, check, policy, &|check, commit| run_on_base(runner, check, commit))?;
        let mut second_result = None;
        if evidence.may_have_random_names(check) {
            runner.report_progress(&format!(
                "Running check `{}` again, in case its names are random",
                check.name
            ));
            let result = second_result.insert(runner.run_check(check, commit)?);
            let first_result = &mut evidence.current.0[result_index].1;
            oracle::mark_random_names(first_result, result);
            if !first_result.random_names.is_empty() {
                evidence.align_base_results(check);
            }
        }
        if evidence.may_be_flaky(check, policy) {
            runner.report_progress(&format!("Running check `{}` again, in case it is flaky", check.name));
            let second_result = second_result.map_or_else(|| runner.run_check(check, commit), Ok)?;
            evidence.flaky.extend(oracle::merge_rerun(
                check,
                &mut evidence.current.0[result_index].1,
                second_result,
            ));
        }
    }
    evidence.add_test_evidence(git, runner, base, commit, policy, true)?;
    Ok(evidence)
}

/// Like [`evaluate_change`], for a tree on which the checks already gave `current`. It runs only what those
/// results lack, as after a waiver, and a failure with the original tests only if `retries_failures`.
pub fn resume_evaluation(
    git: &GitRepository,
    runner: &dyn CheckRunner,
    base: ComparisonBase,
    commit: &str,
    policy: &CheckPolicy,
    current: CommitCheckResults,
    retries_failures: bool,
) -> Result<CheckEvidence> {
    let mut evidence = CheckEvidence { current, ..CheckEvidence::default() };
    for check in &policy.checks {
        evidence
            .add_base_results(&base, check, policy, &|check, commit| run_on_base(runner, check, commit))?;
    }
    evidence.add_test_evidence(git, runner, base, commit, policy, retries_failures)?;
    Ok(evidence)
}

fn run_on_base(runner: &dyn CheckRunner, check: &Check, commit: &str) -> Result<Option<CheckResult>> {
    runner.report_progress(&format!(
        "Running check `{}` on {}, for comparison",
        check.name,
        abbreviate_id(commit)
    ));
    runner.run_comparison(check, commit, &FileOverlay::new()).map(Some)
}

impl CheckEvidence {
    /// Pairs the `current` results of an earlier evaluation with those of `base`. No check runs, and `tests`
    /// is empty.
    pub fn from_results(
        current: CommitCheckResults,
        base: &ComparisonBase,
        policy: &CheckPolicy,
    ) -> Result<Self> {
        let mut evidence = Self { current, ..Self::default() };
        for check in &policy.checks {
            evidence.add_base_results(base, check, policy, &|_, _| Ok(None))?;
        }
        Ok(evidence)
    }

    /// Fills `tests`, with only the runs that `current` and `base` lack.
    fn add_test_evidence(
        &mut self,
        git: &GitRepository,
        runner: &dyn CheckRunner,
        base: ComparisonBase,
        commit: &str,
        policy: &CheckPolicy,
        retries_failures: bool,
    ) -> Result<()> {
        let Some(base_commit) = base.baseline.as_ref().map(|base| base.revision.commit.clone()) else {
            return Ok(());
        };
        let current =
            TreeResults { tree: git.get_tree_id(commit)?, results: std::mem::take(&mut self.current) };
        let runs =
            OverlayRunner { git, runner, commit, cached_results: &base.into_cached_results(), current };
        let mut collector = EvidenceCollector { runs, policy, retries_failures, flaky: &mut self.flaky };
        self.tests = collector.collect_evidence(&base_commit, &self.baseline)?;
        self.current = collector.runs.current.results;
        Ok(())
    }

    fn add_base_results(
        &mut self,
        base: &ComparisonBase,
        check: &Check,
        policy: &CheckPolicy,
        run_on_commit: RunOnCommit,
    ) -> Result<()> {
        if policy.is_enforced(check) {
            let [baseline, kept] =
                base.resolve_results(check, &policy.checks, &mut self.current, run_on_commit)?;
            let add_digest = |result| (compute_check_digest(check), result);
            self.baseline.0.extend(baseline.map(add_digest));
            self.kept.0.extend(kept.map(add_digest));
            self.align_base_results(check);
        }
        Ok(())
    }

    /// Gives the cases of `check` in the baseline and in the kept results their current names.
    fn align_base_results(&mut self, check: &Check) {
        let Some(current) = self.current.find_result(check) else { return };
        let (digest, has_one_base) = (compute_check_digest(check), self.has_one_base(check));
        let mut aligned_result: Option<&CheckResult> = None;
        for (_, result) in
            self.baseline.0.iter_mut().chain(&mut self.kept.0).filter(|(key, _)| *key == digest)
        {
            match aligned_result.filter(|_| has_one_base) {
                Some(aligned_result) if aligned_result == result => {}
                Some(aligned_result) => result.clone_from(aligned_result),
                None => oracle::align_case_names(result, current),
            }
            aligned_result = Some(result);
        }
    }

    /// Whether the baseline and the kept result of `check` are equal, as they are until a step is kept.
    fn has_one_base(&self, check: &Check) -> bool {
        self.baseline.find_result(check) == self.kept.find_result(check)
    }

    fn may_have_random_names(&self, check: &Check) -> bool {
        let Some(current) = self.current.find_result(check).filter(|result| result.broken.is_none()) else {
            return false;
        };
        let baseline = self.baseline.find_result(check).filter(|_| !self.has_one_base(check));
        let mut earlier_results = self.kept.find_result(check).into_iter().chain(baseline);
        !check.sealed && earlier_results.any(|earlier| oracle::may_have_random_names(earlier, current))
    }

    /// Whether `check` failed in a way that would refuse the change, and that a second run could clear.
    fn may_be_flaky(&self, check: &Check, policy: &CheckPolicy) -> bool {
        let is_failure = |result: &CheckResult| result.broken.is_none() && !oracle::is_passing(check, result);
        if !self.current.find_result(check).is_some_and(is_failure) || !policy.is_enforced(check) {
            return false;
        }
        let comparison = self.compare_results(policy);
        if self.kept.find_result(check).is_some() {
            let regressions = comparison.find_regressions();
            return regressions.iter().any(|problem| problem.check == check && oracle::may_be_flaky(problem));
        }
        let value = self.current.compute_measures(std::slice::from_ref(check))[0].value;
        let is_below =
            |best: &f64| value.is_none_or(|value| check.goal.compute_gain(value, *best) < -check.margin);
        comparison.find_blocking_problems(&[]).iter().any(|problem| problem.check == check)
            || policy.best_scores.get(&check.name).is_some_and(is_below)
    }

    pub fn compare_results<'a>(&'a self, policy: &'a CheckPolicy) -> CheckComparison<'a> {
        CheckComparison { policy, baseline: &self.baseline, kept: &self.kept, current: &self.current }
    }

    /// Evaluates ORACLE-01. `concurrent_changes` names whatever changed while the checks ran.
    pub fn require_valid_results(
        &self,
        policy: &CheckPolicy,
        concurrent_changes: Vec<String>,
    ) -> Result<(), Refusal> {
        require_valid_results(GateTrigger::Stop, &self.current, policy, concurrent_changes)
    }

    /// Returns the problems that prevent `complete`, if the tests in `released_tests` are released.
    pub fn find_blocking_problems<'a>(
        &'a self,
        policy: &'a CheckPolicy,
        released_tests: &[String],
    ) -> Vec<CheckProblem<'a>> {
        self.compare_results(policy)
            .find_blocking_problems(&[released_tests, &self.tests.list_excepted_names()].concat())
    }

    /// Evaluates ORACLE-02 and ORACLE-08. The tests in `released_tests` may be missing.
    pub fn require_no_regression(
        &self,
        policy: &CheckPolicy,
        released_tests: &[String],
    ) -> Result<(), Refusal> {
        self.evaluate_with_facts(policy, released_tests, |facts| evaluate_stage(GateStage::Comparison, facts))
    }

    /// Evaluates ORACLE-09.
    pub fn require_releases(&self, policy: &CheckPolicy) -> Result<(), Refusal> {
        self.evaluate_with_facts(policy, &[], |facts| evaluate_stage(GateStage::Release, facts))
    }

    /// Evaluates ORACLE-10 and ORACLE-11.
    pub fn require_tested_change(&self, policy: &CheckPolicy, is_tree_changed: bool) -> Result<(), Refusal> {
        let provided = ProvidedFacts {
            policy: Some(policy),
            evidence: Some(&self.tests),
            is_tree_changed: Some(&is_tree_changed),
            ..ProvidedFacts::default()
        };
        evaluate_stage(GateStage::Completion, &Facts::from_provided(GateTrigger::Stop, provided))
    }

    fn evaluate_with_facts(
        &self,
        policy: &CheckPolicy,
        released_tests: &[String],
        evaluate: impl FnOnce(&Facts) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let provided = ProvidedFacts {
            comparison: Some(&self.compare_results(policy)),
            evidence: Some(&self.tests),
            released_tests: Some(&[released_tests, &self.tests.list_excepted_names()].concat()),
            ..ProvidedFacts::default()
        };
        evaluate(&Facts::from_provided(GateTrigger::Stop, provided))
    }
}

/// Evaluates ORACLE-01 on `results`, which need no base.
pub fn require_valid_results(
    trigger: GateTrigger,
    results: &CommitCheckResults,
    policy: &CheckPolicy,
    concurrent_changes: Vec<String>,
) -> Result<(), Refusal> {
    let provided = ProvidedFacts {
        policy: Some(policy),
        results: Some(results),
        concurrent_changes: Some(&concurrent_changes),
        ..ProvidedFacts::default()
    };
    evaluate_stage(GateStage::CheckResults, &Facts::from_provided(trigger, provided))
}

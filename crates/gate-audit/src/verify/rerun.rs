//! Reruns a record's checks and compares each result with the recorded result.

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_checks::{
    ChangeEvaluation, IsolatedRunner, RunContext, evaluate_finished_change, list_sealed_paths,
};
use gate_core::config::{Check, Config};
use gate_core::evidence::TestEvidence;
use gate_core::gate_id::GateId;
use gate_core::oracle::CheckPolicy;
use gate_core::settings::CheckSettings;
use gate_core::state::LoopState;
use gate_core::text::to_single_line;
use gate_loop::Worktree;
use gate_os::disk;
use schemars::JsonSchema;
use serde::Serialize;

use super::matching::MatchedCheck;
use crate::steps::{compute_gain, compute_tolerance, format_score};

#[derive(Serialize, JsonSchema)]
pub struct RerunResult {
    pub name: String,
    /// True if the result is no worse than the recorded result, allowing for the loop's waivers.
    pub holds: bool,
    /// True if a failure in the first run did not recur in the retry.
    pub flaky: bool,
    pub recorded: Option<f64>,
    pub value: Option<f64>,
    /// An excerpt of a failed check's output. It is printed to the terminal and omitted from JSON.
    #[serde(skip)]
    pub excerpt: String,
}

/// Returns the first of the sealed paths of `check` that has no files in the worktree or in `commit`.
/// A check with no test cases could otherwise pass.
fn find_missing_cases(worktree: &Worktree, commit: &str, check: &Check) -> Option<Utf8PathBuf> {
    list_sealed_paths(&worktree.layout.root, [check]).into_iter().find(|path| {
        let find_entry = |path| worktree.git.find_entry_id(commit, path).ok().flatten();
        disk::list_files(path).is_ok_and(|files| files.is_empty())
            && worktree.layout.to_project_path(path).and_then(find_entry).is_none()
    })
}

#[derive(Default)]
pub struct RerunOutcome {
    pub checks: Vec<RerunResult>,
    /// `None` if the checks did not run.
    pub evidence: Option<TestEvidence>,
    pub problems: Vec<String>,
}

/// Evaluates the change from `base` to `commit` with `checks`, and with the `setup` and isolation of `config`.
/// If `is_rebased`, the recorded values are of another tree, so the results are compared with the base's alone.
pub fn rerun_checks(
    worktree: &Worktree,
    [base, commit]: [&str; 2],
    config: &Config,
    state: &LoopState,
    checks: &[MatchedCheck],
    is_rebased: bool,
    run_context: &RunContext,
) -> Result<RerunOutcome> {
    let runner = IsolatedRunner::without_loop(&worktree.git, config, run_context);
    let mut policy = CheckPolicy::from_state(state, &[]);
    let has_legacy_names = !state.settings.qualified_case_names;
    let checks: Vec<_> = (checks.iter().filter(|(_, check)| policy.is_enforced(check)))
        .map(|(settings, check)| (*settings, Check { has_legacy_names, ..check.clone() }))
        .collect();
    let (mut reruns, mut problems) = (Vec::new(), Vec::new());
    policy.best_scores.clear();
    let find_expected_value =
        |settings: &CheckSettings| get_recorded_value(state, settings).filter(|_| !is_rebased);
    for (settings, check) in &checks {
        let missing_path = find_missing_cases(worktree, commit, check);
        problems.extend(
            missing_path.map(|path| format!("the cases of its check `{}` are not at {path}", check.name)),
        );
        policy.best_scores.extend(find_expected_value(settings).map(|value| (check.name.clone(), value)));
        policy.checks.push(check.clone());
    }
    if !problems.is_empty() {
        return Ok(RerunOutcome { problems, ..RerunOutcome::default() });
    }
    let ChangeEvaluation { refusal, evidence } =
        evaluate_finished_change(&worktree.git, &runner, base, commit, &policy)?;
    let reported_names =
        (evidence.tests.unfixed.iter().map(|case| &case.name)).chain(&evidence.tests.release_required);
    let failures = evidence.find_blocking_problems(&policy, &reported_names.cloned().collect::<Vec<_>>());
    for ((settings, check), measurement) in
        checks.iter().zip(evidence.current.compute_measures(&policy.checks))
    {
        let (recorded, value) = (find_expected_value(settings), measurement.value);
        let result = evidence.current.find_result(check).context("the check has no result")?;
        let problem = if failures.iter().all(|failure| failure.check != check) {
            let is_worse =
                |recorded| compute_gain(check.goal, value, recorded) < -compute_tolerance(settings, 0, state);
            let (actual, expected) = (format_score(value), format_score(recorded));
            recorded
                .is_some_and(is_worse)
                .then(|| format!("gives {actual}, worse than the recorded {expected}"))
        } else {
            Some(result.broken.as_ref().map_or("fails".into(), |reason| to_single_line(reason, 300)))
        };
        let (name, holds, flaky) = (
            check.name.clone(),
            problem.is_none(),
            evidence.flaky.iter().any(|name| *name == check.name || result.cases.contains_key(name)),
        );
        reruns.push(RerunResult { name, holds, flaky, recorded, value, excerpt: result.excerpt.clone() });
        problems.extend(problem.map(|problem| format!("its check `{}` {problem}", check.name)));
    }
    if config.setup.is_none() && reruns.iter().any(|rerun| !rerun.holds) {
        problems.push(
            "if the checks need dependencies, set `setup` in gatehouse.toml or add `--setup 'npm ci'`".into(),
        );
    }
    if let Some(mut refusal) = refusal.filter(|_| problems.is_empty()) {
        // The loop measures an unchanged tree from the base of its review, which may be older than `base`.
        refusal.failed.retain(|(gate, _)| gate.id != GateId::Oracle11);
        problems.extend(refusal.format_notes());
    }
    Ok(RerunOutcome { checks: reruns, evidence: Some(evidence.tests), problems })
}

/// Returns the check's recorded score on `state.accepted_tree`.
fn get_recorded_value(state: &LoopState, settings: &CheckSettings) -> Option<f64> {
    let check_runs = state.last_run.iter().chain([&state.kept]);
    let accepted_runs = check_runs.filter(|run| Some(&run.tree) == state.accepted_tree.as_ref());
    let measure =
        accepted_runs.flat_map(|run| &run.measurements).find(|measure| measure.name == settings.name);
    measure?.value
}

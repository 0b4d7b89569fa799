//! Connects [`gate_checks::evaluate_change`] to a loop: where checks run, the base that the loop's
//! state implies, and the stored form of the results.

use anyhow::{Result, ensure};
use gate_checks::{
    BaseRevision, CheckEvidence, CheckedRevision, ComparisonBase, InputSource, RunContext, RunnerOptions,
    TreeResults,
};
use gate_core::config::{Check, Config};
use gate_core::oracle::{CheckPolicy, CommitCheckResults};
use gate_core::state::{CheckRun, LoopState};
use gate_os::sandbox::{UNAVAILABLE_SANDBOX_MESSAGE, is_sandbox_available};
use gate_store::parse_start_time;

use crate::Worktree;
use crate::merge_base::MergedUpstream;

/// Fails if the record would state that checks ran in the sandbox, and this process cannot confine them.
pub fn require_recorded_sandbox(state: &LoopState, config: &Config) -> Result<()> {
    let is_recorded = state.settings.isolation.is_some_and(|isolation| isolation.sandbox);
    ensure!(
        !is_recorded || config.checks.is_empty() || is_sandbox_available(),
        "the loop started with a sandbox, but here {UNAVAILABLE_SANDBOX_MESSAGE}. The user can set \
         `isolation.sandbox = false` in gatehouse.toml and run `gatehouse amend`"
    );
    Ok(())
}

/// Returns the options that run the checks of the loop in `state`, with their logs in the store.
pub fn build_runner_options<'a>(
    worktree: &'a Worktree,
    state: &'a LoopState,
    config: &'a Config,
    run_context: &'a RunContext<'a>,
) -> RunnerOptions<'a> {
    RunnerOptions {
        git: &worktree.git,
        config,
        state_directory: Some(state.local.anchor_directory.as_path()).filter(|path| path.is_dir()),
        // A loop has no id until its baseline has run.
        inputs: parse_start_time(&state.id)
            .map_or(InputSource::LoopStart, |start_time| InputSource::ActiveLoop { start_time }),
        log_directory: Some(worktree.store.get_path("logs")),
        uncommitted_changes: None,
        run_context,
    }
}

/// A commit's check results, as the ledger names them and as the gates compare them.
pub struct CheckedCommit {
    pub run: CheckRun,
    pub evidence: CheckEvidence,
}

pub fn resolve_revision(worktree: &Worktree, commit: &str) -> Result<CheckedRevision> {
    Ok(CheckedRevision { commit: commit.to_owned(), tree: worktree.git.get_tree_id(commit)? })
}

/// Returns the base of the loop's change and its last kept commit, each with the upstream commits of `head`
/// merged in.
pub fn load_base(worktree: &Worktree, state: &LoopState, head: &CheckedRevision) -> Result<ComparisonBase> {
    let upstream = MergedUpstream::from_heads(&worktree.git, state, std::slice::from_ref(&head.commit))?;
    let kept_results: CommitCheckResults = worktree.store.load_frozen_json(&state.kept.results)?;
    let load_revision = |run: &CheckRun| -> Result<BaseRevision> {
        let revision = resolve_revision(worktree, &upstream.merge_into(&run.commit)?)?;
        let stored_results = match run.results == state.kept.results {
            true => kept_results.clone(),
            false => worktree.store.load_frozen_json(&run.results)?,
        };
        let stored_revision = CheckedRevision { commit: run.commit.clone(), tree: run.tree.clone() };
        // `amend` can replace a frozen config that is lost. The checks then run on the base without a control.
        let stored_checks =
            worktree.store.load_frozen_json(&run.config).map_or(Vec::new(), |config: Config| config.checks);
        Ok(BaseRevision { revision, stored_revision, stored_checks, stored_results })
    };
    let baseline = match state.settings.skip_impl {
        true => BaseRevision::from_commit(&worktree.git, &upstream.merge_into(state.get_change_base())?)?,
        false => load_revision(&state.baseline)?,
    };
    let mut cached_results = Vec::new();
    let last_run = state.last_run.iter().filter(|run| run.results != state.kept.results);
    for run in last_run.chain(state.settings.skip_impl.then_some(&state.baseline)) {
        cached_results.push(TreeResults {
            tree: run.tree.clone(),
            results: worktree.store.load_frozen_json(&run.results)?,
        });
    }
    Ok(ComparisonBase { baseline: Some(baseline), kept: Some(load_revision(&state.kept)?), cached_results })
}

/// Freezes `results` in the store, and returns the run that the ledger records for them.
pub fn freeze_results(
    worktree: &Worktree,
    state: &LoopState,
    checks: &[Check],
    CheckedRevision { commit, tree }: CheckedRevision,
    results: &CommitCheckResults,
) -> Result<CheckRun> {
    let (config, measurements) = (state.settings.config.clone(), results.compute_measures(checks));
    Ok(CheckRun { commit, tree, config, measurements, results: worktree.store.freeze_json(results)? })
}

/// Loads the stored results of `run`. No check runs.
pub fn load_checked_commit(
    worktree: &Worktree,
    state: &LoopState,
    policy: &CheckPolicy,
    run: CheckRun,
) -> Result<CheckedCommit> {
    let revision = CheckedRevision { commit: run.commit.clone(), tree: run.tree.clone() };
    let (results, base) =
        (worktree.store.load_frozen_json(&run.results)?, load_base(worktree, state, &revision)?);
    Ok(CheckedCommit { evidence: CheckEvidence::from_results(results, &base, policy)?, run })
}

/// Finds an earlier run on the tree of `head`. A failing run is not reused for a new commit, so an
/// empty commit retries a failure whose cause was outside the tree.
pub(crate) fn find_reusable_run<'a>(state: &'a LoopState, head: &CheckedRevision) -> Option<&'a CheckRun> {
    let has_passed = |run: &CheckRun| {
        let mut measurements = run.measurements.iter().zip(&state.settings.checks);
        measurements.all(|(measurement, check)| measurement.passed || !check.gate)
    };
    // After an amendment, the kept results may come from other checks.
    let is_kept_current = state.last_run.as_ref().is_some_and(|run| run.config == state.kept.config);
    let mut runs = state.last_run.iter().chain(is_kept_current.then_some(&state.kept));
    runs.find(|run| run.tree == head.tree && (run.commit == head.commit || has_passed(run)))
}

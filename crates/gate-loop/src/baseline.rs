//! The first run of a loop's checks.

use anyhow::Result;
use gate_checks::{CheckRunner, IsolatedRunner, RunContext, format_path_list, require_valid_results};
use gate_core::config::Config;
use gate_core::facts::{DirtyKind, FactSource};
use gate_core::isolation::IsolationMode;
use gate_core::oracle::{CheckPolicy, CommitCheckResults};
use gate_core::settings::compute_check_digest;
use gate_core::state::{CheckRun, LoopState};
use gate_core::trigger::GateTrigger;

use crate::Worktree;
use crate::checks::{build_runner_options, freeze_results, resolve_revision};
use crate::facts::WorktreeFacts;
use crate::preexisting_paths::load_preexisting_paths;

/// Runs the checks on HEAD. If they run in the worktree, the untracked files that they write are added to the
/// preexisting paths of `state`, and may change later.
pub fn run_baseline(
    worktree: &Worktree,
    state: &mut LoopState,
    config: &Config,
    run_context: &RunContext,
    warnings: &mut Vec<String>,
) -> Result<CheckRun> {
    let (head, checks) = (resolve_revision(worktree, &worktree.git.read_head_commit()?)?, &config.checks);
    let runner = IsolatedRunner::new(build_runner_options(worktree, state, config, run_context));
    runner.discard_inputs()?;
    let mut results = CommitCheckResults::default();
    for check in checks {
        runner.find_command_fault(check, &head.commit).map_or(Ok(()), Err)?;
        runner.report_progress(&format!("Running check `{}`", check.name));
        let result = runner.run_check(check, &head.commit)?;
        runner.find_checkout_fault(check, &head.commit, &result)?.map_or(Ok(()), Err)?;
        results.0.push((compute_check_digest(check), result));
    }
    let has_checkout = !checks.is_empty() && config.isolation.mode == IsolationMode::Checkout;
    let data_paths = has_checkout.then(|| runner.list_captured_data()).transpose()?.unwrap_or_default();
    warnings.extend((!data_paths.is_empty()).then(|| {
        format!(
            "the checks can read these ignored files, which a fresh clone lacks: {}",
            format_path_list(data_paths)
        )
    }));
    drop(runner);
    let mut concurrent_changes = Vec::new();
    if !checks.is_empty() && config.isolation.mode == IsolationMode::Worktree {
        let mut preexisting_paths = load_preexisting_paths(worktree, &state.local)?;
        preexisting_paths.unwatch_rewritten(&worktree.layout.root);
        for entry in WorktreeFacts::new(worktree, state, GateTrigger::Stop).list_dirty_entries()? {
            match entry.kind {
                DirtyKind::Untracked | DirtyKind::Edited => preexisting_paths.add_unwatched(entry.path),
                _ => concurrent_changes.push(format!("`{}`", entry.path)),
            }
        }
        concurrent_changes
            .extend((worktree.git.read_head_commit()? != head.commit).then(|| "HEAD".to_owned()));
        state.local.preexisting_paths = worktree.store.freeze_json(&preexisting_paths)?;
    }
    let policy = CheckPolicy::from_state(state, checks);
    require_valid_results(GateTrigger::Start, &results, &policy, concurrent_changes)?;
    freeze_results(worktree, state, checks, head, &results)
}

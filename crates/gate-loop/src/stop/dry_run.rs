//! `gatehouse check`: a stop with no reviewer, no sealed or held-out check, and no ledger entry.

use anyhow::Result;
use gate_checks::{
    FileOverlay, IsolatedRunner, OverlayEntry, RunContext, RunnerOptions, evaluate_change, resume_evaluation,
};
use gate_core::evidence::TestEvidence;
use gate_core::facts::{FactSource, HookCaller};
use gate_core::oracle::CheckPolicy;
use gate_core::refusal::Refusal;
use gate_core::state::{LoopPhase, LoopState};
use gate_core::trigger::GateTrigger;

use super::gates::evaluate_mechanical_gates;
use super::step::{require_reviewable, require_tested_change};
use crate::Worktree;
use crate::checks::{build_runner_options, find_reusable_run, load_base, resolve_revision};
use crate::facts::WorktreeFacts;
use crate::stop_error::StopError;

#[derive(Default)]
pub struct DryStopResult {
    /// The names of the checks that fail without being a regression.
    pub failing_checks: Vec<String>,
    pub evidence: TestEvidence,
}

/// The checks run even if a mechanical gate refuses, so that one refusal lists every fault.
pub fn run_dry_stop(
    worktree: &Worktree,
    state: &LoopState,
    run_context: &RunContext,
) -> Result<DryStopResult, StopError> {
    let caller = HookCaller { owns_loop: true, ..HookCaller::default() };
    let gate_refusal = evaluate_mechanical_gates(worktree, state, &caller, None).err();
    match (gate_refusal, run_open_checks(worktree, state, run_context)) {
        (None, result) => result,
        (Some(refusal), Err(StopError::Refused(refused))) => {
            Err(Refusal::merge_with(refusal, refused.refusal).into())
        }
        (Some(refusal), _) => Err(refusal.into()),
    }
}

fn run_open_checks(
    worktree: &Worktree,
    state: &LoopState,
    run_context: &RunContext,
) -> Result<DryStopResult, StopError> {
    let config = worktree.store.load_config(state)?;
    let mut checks = config.checks.clone();
    checks.retain(|check| check.gate && !check.sealed && state.phase != LoopPhase::Methodology);
    if checks.is_empty() {
        return Ok(DryStopResult::default());
    }
    let head = resolve_revision(worktree, &worktree.git.read_head_commit()?)?;
    let policy = CheckPolicy::from_state(state, &checks);
    let uncommitted_changes = list_uncommitted_changes(worktree, state)?;
    let is_committed = uncommitted_changes.is_empty();
    let runner = IsolatedRunner::new(RunnerOptions {
        // The store may be read-only in a host's sandbox.
        log_directory: None,
        uncommitted_changes: Some(uncommitted_changes),
        ..build_runner_options(worktree, state, &config, run_context)
    });
    let (git, base) = (&worktree.git, load_base(worktree, state, &head)?);
    // Reads the results that a stop recorded. A stop never reads those of this command, which the builder runs.
    let recorded_run = find_reusable_run(state, &head).filter(|run| is_committed && **run != state.baseline);
    let mut evidence = match recorded_run {
        Some(run) => {
            let (results, is_new_commit) =
                (worktree.store.load_frozen_json(&run.results)?, run.commit != head.commit);
            resume_evaluation(git, &runner, base, &head.commit, &policy, results, is_new_commit)?
        }
        None => evaluate_change(git, &runner, base, &head.commit, &policy)?,
    };
    evidence.require_valid_results(&policy, Vec::new())?;
    require_reviewable(worktree, state, &policy, &mut evidence)?;
    // The builder may run this command before it has changed anything.
    if is_committed && evidence.tests.source_changed {
        require_tested_change(worktree, state, &policy, &evidence, &head.commit)?;
    }
    let problems = evidence.find_blocking_problems(&policy, &evidence.tests.release_required);
    let mut names: Vec<_> = problems.iter().map(|problem| problem.check.name.clone()).collect();
    names.dedup();
    Ok(DryStopResult { failing_checks: names, evidence: evidence.tests })
}

/// Returns the files that the builder has yet to commit.
fn list_uncommitted_changes(worktree: &Worktree, state: &LoopState) -> Result<FileOverlay> {
    let mut overlay = FileOverlay::new();
    for entry in WorktreeFacts::new(worktree, state, GateTrigger::Stop).list_dirty_entries()? {
        let path = worktree.layout.root.join(&entry.path);
        match path.symlink_metadata() {
            // A submodule or another repository.
            Ok(metadata) if metadata.is_dir() => None,
            Ok(_) => overlay.insert(entry.path, OverlayEntry::CopyOf(path)),
            Err(_) => overlay.insert(entry.path, OverlayEntry::Removed),
        };
    }
    Ok(overlay)
}

//! Records a round as kept or rejected, according to its check results.

use gate_checks::CheckEvidence;
use gate_core::config::{Config, RegressionAction};
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::LedgerEvent;
use gate_core::oracle::{self, CheckPolicy};
use gate_core::refusal::Refusal;
use gate_core::state::{LoopPhase, LoopState};
use gate_core::text::truncate_text;
use gate_core::verdict::Verdict;
use gate_store::EntryDraft;
use gate_text::forms;

use super::context::StopContext;
use crate::Worktree;
use crate::checks::CheckedCommit;
use crate::loop_directory::read_loop_text;
use crate::merge_base::MergedUpstream;
use crate::rollback::PlannedRollback;
use crate::stop_error::StopError;
use crate::user_files::{can_roll_back, update_inventory};

pub const MAX_REMARK_BYTES: usize = 2500;

/// Refuses a regression, or a test that passes only because it changed. If the evidence has tests to
/// release, the round is not kept until [`apply_released_tests`].
pub fn record_step(
    context: &mut StopContext,
    config: &Config,
    checked: &mut CheckedCommit,
) -> Result<(), StopError> {
    let (state, policy) = (&context.state, CheckPolicy::from_state(&context.state, &config.checks));
    if let Err(refusal) = require_reviewable(context.worktree, state, &policy, &mut checked.evidence) {
        reject_step(context, config, checked, None)?;
        return Err(refusal.into());
    }
    if checked.evidence.tests.release_required.is_empty() && state.kept != checked.run {
        keep_step(context, config, checked, Vec::new())?;
    } else if state.last_run.as_ref() != Some(&checked.run) {
        context.record_entry(EntryDraft::new(LedgerEvent::Checked { check_run: checked.run.clone() }))?;
    }
    Ok(())
}

/// Adds the builder's declared removals to `evidence`, and refuses what no review could release.
pub fn require_reviewable(
    worktree: &Worktree,
    state: &LoopState,
    policy: &CheckPolicy,
    evidence: &mut CheckEvidence,
) -> Result<(), Refusal> {
    if state.settings.reviewer.is_none() {
        evidence.require_no_regression(policy, &[])?;
        return evidence.require_releases(policy);
    }
    let file = match state.phase {
        LoopPhase::Finalize => LoopFile::Finalize,
        _ => LoopFile::Round(state.round, RoundFile::Summary),
    };
    let section = forms::parse_summary(&read_loop_text(worktree, file)).removed_tests;
    let removals = section
        .map_or(Vec::new(), |section| evidence.compare_results(policy).find_declared_removals(&section));
    let declared_names: Vec<_> = removals.iter().map(|case| case.name.clone()).collect();
    evidence.tests.add_removed_cases(removals);
    evidence.require_no_regression(policy, &declared_names)
}

/// Refuses a tree that would otherwise be `complete`, but is unchanged or lacks a required new test.
pub fn require_tested_change(
    worktree: &Worktree,
    state: &LoopState,
    policy: &CheckPolicy,
    evidence: &CheckEvidence,
    commit: &str,
) -> Result<(), StopError> {
    if !evidence.find_blocking_problems(policy, &evidence.tests.release_required).is_empty() {
        return Ok(());
    }
    let git = &worktree.git;
    let base =
        MergedUpstream::from_heads(git, state, &[commit.to_owned()])?.merge_into(&state.settings.base)?;
    Ok(evidence.require_tested_change(policy, git.get_tree_id(commit)? != git.get_tree_id(&base)?)?)
}

/// Keeps the round if `verdict` releases every test that the evidence requires, and rejects it otherwise.
pub fn apply_released_tests(
    context: &mut StopContext,
    config: &Config,
    checked: &mut CheckedCommit,
    verdict: &Verdict,
) -> Result<(), StopError> {
    let mut released_tests = checked.evidence.tests.release_required.clone();
    oracle::retain_named_cases(&mut released_tests, &verdict.tests_released);
    checked.evidence.tests.release_tests(&released_tests);
    let policy = CheckPolicy::from_state(&context.state, &config.checks);
    let Err(refusal) = checked.evidence.require_releases(&policy) else {
        return keep_step(context, config, checked, released_tests);
    };
    let faults = refusal.format_faults(MAX_REMARK_BYTES);
    context.add_remark(format!("The reviewer did not release every removed or changed test.\n{faults}"));
    reject_step(context, config, checked, Some(&refusal))
}

fn keep_step(
    context: &mut StopContext,
    config: &Config,
    checked: &CheckedCommit,
    released: Vec<String>,
) -> Result<(), StopError> {
    let (check_run, flaky) = (checked.run.clone(), checked.evidence.flaky.clone());
    if !flaky.is_empty() {
        context
            .add_remark(format!("Flaky, and not yours to fix: {}.", truncate_text(&flaky.join(", "), 300)));
    }
    context.record_entry(EntryDraft::new(LedgerEvent::Step {
        check_run,
        kept: true,
        flaky,
        released,
        rescue: None,
    }))?;
    if can_roll_back(&context.state, config) {
        update_inventory(context.worktree, &context.worktree.git.scan_worktree()?)?;
    }
    Ok(())
}

/// Records a round that is not kept, and rolls it back if `config` requires that. Pass `cause` if no
/// refused stop follows that would record it.
fn reject_step(
    context: &mut StopContext,
    config: &Config,
    checked: &CheckedCommit,
    cause: Option<&Refusal>,
) -> Result<(), StopError> {
    let (worktree, state) = (context.worktree, &context.state);
    let needs_rollback =
        config.on_regression == RegressionAction::Rollback && checked.run.commit != state.kept.commit;
    let plan_rollback =
        || PlannedRollback::new(worktree, state, &state.kept.commit, &worktree.git.scan_worktree()?, None);
    let rollback = needs_rollback.then(plan_rollback).transpose()?;
    let event = LedgerEvent::Step {
        check_run: checked.run.clone(),
        kept: false,
        flaky: checked.evidence.flaky.clone(),
        released: Vec::new(),
        rescue: rollback.as_ref().map(|rollback| rollback.get_rescue_ref().to_owned()),
    };
    context.record_entry(cause.into_iter().fold(EntryDraft::new(event), EntryDraft::with_refusal))?;
    if let Some(rollback) = rollback {
        let instructions = rollback.apply_plan(worktree, &context.state)?.format_instructions();
        context.add_remark(format!("The branch is back at the last kept commit. {instructions}"));
    }
    Ok(())
}

//! The stop pipeline: what happens when the builder ends its turn, whether a hook or a driver reports it.
//! [`run_pipeline`] lists the steps in order.

mod budget;
mod context;
mod dry_run;
mod gates;
mod reply;
mod step;
mod verdict;

use anyhow::{Result, anyhow};
use gate_checks::{IsolatedRunner, RunContext, evaluate_change, resume_evaluation};
use gate_core::config::Config;
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::hook::HookReply;
use gate_core::isolation::IsolationMode;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::LedgerEvent;
use gate_core::oracle::CheckPolicy;
use gate_core::state::{CheckRun, LoopPhase, LoopState, PauseKind};
use gate_core::text::truncate_text;
use gate_store::EntryDraft;

use self::budget::{compute_deadline, enforce_budget, is_budget_exhausted};
use self::context::StopContext;
pub use self::context::StopRequest;
pub use self::dry_run::{DryStopResult, run_dry_stop};
use self::gates::evaluate_gates;
pub use self::reply::{build_state_reply, build_superseded_reply, format_pause_notice};
use self::step::record_step;
use self::verdict::{record_verdict, reuse_last_verdict, run_review};
use crate::checks::{
    CheckedCommit, build_runner_options, find_reusable_run, freeze_results, load_base, resolve_revision,
};
use crate::ending::close_loop;
use crate::facts::list_concurrent_changes;
use crate::loop_directory::read_loop_text;
use crate::plan_amendments::deliver_amendment;
use crate::stop_error::StopError;
use crate::views::refresh_views;

const MAX_QUESTION_BYTES: usize = 4000;

/// Evaluates one stop, records the result and returns the reply. The loop in `state` must be
/// active, and the caller must own it.
pub fn process_stop(request: &StopRequest, state: LoopState) -> Result<HookReply> {
    let run_context = &RunContext { deadline: compute_deadline(request, &state)?, ..*request.run_context };
    let request = &StopRequest { run_context, ..*request };
    let mut context = StopContext::new(request, state);
    let result = run_pipeline(&mut context);
    let reply = match enforce_budget(&mut context, result) {
        Ok(()) => build_state_reply(request.worktree, &context.state, &context.remarks).map_err(Into::into),
        Err(StopError::Refused(refused)) => reply::record_refusal(&mut context, &refused),
        Err(error) => Err(error),
    };
    let mut reply = reply.or_else(|error| match error {
        StopError::Superseded => build_superseded_reply(request.worktree),
        StopError::Refused(refused) => Err(anyhow!(refused.refusal)),
        StopError::Internal(error) => Err(error),
    })?;
    deliver_amendment(request.worktree, &context.state, &mut reply);
    Ok(reply)
}

fn run_pipeline(context: &mut StopContext) -> Result<(), StopError> {
    pause_for_question(context)?;
    if !context.state.is_running() {
        return Ok(());
    }
    let commit = evaluate_gates(context)?;
    if let Some(entry) = find_closing_entry(context, &commit)? {
        context.record_entry(entry)?;
        return write_views(context);
    }
    if is_budget_exhausted(context)? {
        return Ok(());
    }

    let config = context.worktree.store.load_config(&context.state)?;
    let mut checked = run_checks(context, &config, &commit)?;
    // A run that the deadline cut short must not count as a regression, which could roll the work back.
    if is_budget_exhausted(context)? {
        return Ok(());
    }
    record_step(context, &config, &mut checked)?;

    // A round review that accepts the work is followed by the code review, in the same stop.
    while !is_budget_exhausted(context)? && !reuse_last_verdict(context, &checked.run)? {
        let phase = context.state.phase;
        let review = run_review(context, &config, &checked)?;
        record_verdict(context, &config, &mut checked, review)?;
        if (phase, context.state.phase) != (LoopPhase::Implement, LoopPhase::Review) {
            break;
        }
        // The code review may fail or be killed, so the views show the first verdict now.
        write_views(context)?;
    }
    write_views(context)
}

/// Pauses the loop if the builder wrote `question.md`, which it may do once in each round.
fn pause_for_question(context: &mut StopContext) -> Result<(), StopError> {
    let state = &context.state;
    let question = read_loop_text(context.worktree, LoopFile::Round(state.round, RoundFile::Question));
    if !state.is_running() || state.question_asked || question.trim().is_empty() {
        return Ok(());
    }
    let entry =
        EntryDraft::new(LedgerEvent::Paused { kind: PauseKind::Question }).with_exit_code(EXIT_NOT_ACCEPTED);
    context.record_entry(entry.with_note(truncate_text(question.trim(), MAX_QUESTION_BYTES)))
}

/// Returns the entry that ends the phase, if `commit` needs no further checks or review.
fn find_closing_entry(context: &StopContext, commit: &str) -> Result<Option<EntryDraft>> {
    let (state, tree) = (&context.state, context.worktree.git.get_tree_id(commit)?);
    Ok(match state.phase {
        LoopPhase::Methodology => {
            let exit_code = reply::get_outcome_exit_code(state.get_outcome());
            Some(EntryDraft::new(LedgerEvent::Concluded).with_exit_code(exit_code))
        }
        LoopPhase::Finalize if state.approved_tree.as_ref() == Some(&tree) => {
            Some(EntryDraft::new(LedgerEvent::Finalized { commit: commit.to_owned(), tree }))
        }
        _ => None,
    })
}

/// Runs the checks on `commit`, unless its tree has stored results. Refuses invalid results (ORACLE-01).
fn run_checks(context: &StopContext, config: &Config, commit: &str) -> Result<CheckedCommit, StopError> {
    let (worktree, state) = (context.worktree, &context.state);
    let (head, policy) =
        (resolve_revision(worktree, commit)?, CheckPolicy::from_state(state, &config.checks));
    crate::checks::require_recorded_sandbox(state, config)?;
    let runner =
        IsolatedRunner::new(build_runner_options(worktree, state, config, context.request.run_context));
    let base = load_base(worktree, state, &head)?;
    if let Some(run) = find_reusable_run(state, &head) {
        let (results, is_new_commit) = (worktree.store.load_frozen_json(&run.results)?, run.commit != commit);
        let evidence =
            resume_evaluation(&worktree.git, &runner, base, commit, &policy, results, is_new_commit)?;
        let results = worktree.store.freeze_json(&evidence.current)?;
        return Ok(CheckedCommit { run: CheckRun { commit: head.commit, results, ..run.clone() }, evidence });
    }

    let evidence = evaluate_change(&worktree.git, &runner, base, commit, &policy)?;

    // A change to the worktree cannot affect a check that runs in the checkout.
    let runs_in_worktree = !config.checks.is_empty() && config.isolation.mode == IsolationMode::Worktree;
    let concurrent_changes =
        runs_in_worktree.then(|| list_concurrent_changes(worktree, state, commit)).transpose()?;
    evidence.require_valid_results(&policy, concurrent_changes.unwrap_or_default())?;
    Ok(CheckedCommit {
        run: freeze_results(worktree, state, &config.checks, head, &evidence.current)?,
        evidence,
    })
}

fn write_views(context: &StopContext) -> Result<(), StopError> {
    match context.state.is_active() {
        true => refresh_views(context.worktree, &context.state)?,
        false => close_loop(context.worktree, &context.state),
    }
    Ok(())
}

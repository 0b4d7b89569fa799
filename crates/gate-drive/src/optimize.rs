//! `gatehouse optimize`: propose, score, keep or roll back, until the budget is used.

use anyhow::Result;
use gate_checks::NO_BYTECODE_VARIABLE;
use gate_core::ledger::LedgerEvent;
use gate_core::state::{CheckRun, LoopOwner, LoopState};
use gate_core::text::to_single_line;
use gate_loop::budget::{RemainingBudget, end_loop_if_exhausted};
use gate_loop::ending::close_loop;
use gate_loop::status::record_activity;
use gate_store::EntryDraft;

use crate::proposals::ProposalEvaluator;
use crate::{Builder, DriverContext};

/// The scores of the first gating check.
pub struct ScoreSummary {
    pub baseline: Option<f64>,
    pub kept: Option<f64>,
    pub best: Option<f64>,
}

impl ScoreSummary {
    pub fn from_state(state: &LoopState) -> Self {
        let first_check = state.settings.find_first_gating_check();
        Self {
            baseline: get_score(state, &state.baseline),
            kept: get_score(state, &state.kept),
            best: first_check.and_then(|check| state.best_scores.get(&check.name)).copied(),
        }
    }

    /// Empty if there is no score.
    pub fn format_score(score: Option<f64>) -> String {
        score.map(|score| score.to_string()).unwrap_or_default()
    }
}

fn get_score(state: &LoopState, check_run: &CheckRun) -> Option<f64> {
    let first_check = state.settings.find_first_gating_check()?;
    check_run.measurements.iter().find(|measurement| measurement.name == first_check.name)?.value
}

/// Returns the loop's last state. `print` receives a report of each step.
pub fn run_optimizer(context: &DriverContext, builder: &Builder, print: &dyn Fn(&str)) -> Result<LoopState> {
    let (worktree, mut state) = (&context.worktree, context.load_state()?);
    let proposals = ProposalEvaluator::new(worktree);
    record_activity(worktree, "Proposing and scoring steps");
    // An interrupted step is proposed again, so partial work is never scored.
    if state.is_running()
        && let Some(rollback) = proposals.roll_back_unscored_work(&state)?
    {
        let note = format!("Work that no step had judged is set aside. {}", rollback.format_instructions());
        print(&note);
        state = worktree.store.append_event(
            EntryDraft::new(LedgerEvent::Claimed { owner: LoopOwner::Driver }).with_note(note),
        )?;
    }
    while state.is_running() {
        if let Some(ended_state) = end_loop_if_exhausted(worktree, &state, None)? {
            return Ok(ended_state);
        }
        state = run_step(context, builder, &proposals, &state, print)?;
    }
    if !state.is_active() {
        close_loop(worktree, &state);
    }
    Ok(state)
}

fn run_step(
    context: &DriverContext,
    builder: &Builder,
    proposals: &ProposalEvaluator,
    previous_state: &LoopState,
    print: &dyn Fn(&str),
) -> Result<LoopState> {
    let (worktree, step_index, scores) =
        (&context.worktree, previous_state.round, ScoreSummary::from_state(previous_state));
    let last_score = previous_state
        .last_run
        .as_ref()
        .and_then(|check_run| get_score(previous_state, check_run))
        .or(scores.kept);
    let variables = [
        ("GATEHOUSE_STEP", step_index.to_string()),
        ("GATEHOUSE_LAST_SCORE", ScoreSummary::format_score(last_score)),
        ("GATEHOUSE_BEST_SCORE", ScoreSummary::format_score(scores.best)),
        (NO_BYTECODE_VARIABLE, "1".into()),
    ];
    let failure = builder.run_proposal(
        &worktree.layout.root,
        &variables,
        RemainingBudget::load_from_ledger(worktree, previous_state)?,
    )?;
    let state = context.load_state()?;
    let Some(settings) = state.settings.optimize.filter(|_| state.is_running()) else { return Ok(state) };
    if failure.is_some() {
        context.wait_for_git_locks(&state)?;
    }
    let config = worktree.store.load_config(&state)?;
    let proposal = proposals.commit_step(&state)?;
    let is_unfinished =
        failure.is_some() && (proposal.head != state.kept.commit || proposals.has_changed_user_files(&state));
    let scored = match is_unfinished {
        true => proposals.skip_checks(&proposal, &state, &config)?,
        false => proposals.score_step(&proposal, &state, &config)?,
    };
    let kept = !is_unfinished && (scored.refusal.is_none() || (settings.keep_all && scored.is_valid));
    // After a cancellation the work belongs to the user, and must not be rolled back.
    if !kept && !state.is_compatible_with(&context.load_state()?) {
        return context.load_state();
    }
    // The ledger entry follows the rollback: the last entry ends the loop, and nothing would resume it.
    let rollback = (!kept).then(|| proposals.roll_back_step(&proposal, &scored, &state)).transpose()?;
    let (rescue, rollback_notes) =
        rollback.map(|outcome| (Some(outcome.rescue_ref), outcome.notes)).unwrap_or_default();

    let score = get_score(&state, &scored.check_run).map_or("no score".into(), |score| score.to_string());
    let result = rescue.as_ref().map_or("kept".into(), |rescue| format!("rolled back; saved as {rescue}"));
    let (check_run, flaky) = (scored.check_run.clone(), scored.flaky_tests.clone());
    let mut draft =
        EntryDraft::new(LedgerEvent::Step { check_run, kept, flaky, released: Vec::new(), rescue });
    if let Some(refusal) = scored.refusal.as_ref().filter(|_| !kept) {
        draft = draft.with_refusal(refusal);
    }
    draft.notes.extend(failure);
    let reason = draft.notes.first().map(|note| to_single_line(note, 200));
    let details: String = reason.iter().chain(&rollback_notes).map(|note| format!("\n    {note}")).collect();
    draft.notes.extend(rollback_notes);
    let Some(next_state) = worktree.store.append_if_unchanged(&state, draft)? else {
        return context.load_state();
    };
    print(&format!("[{}/{}] step {step_index}: {score}, {result}{details}", step_index + 1, settings.budget));
    if kept && next_state.is_active() {
        proposals.keep_step(&proposal, &scored)?;
    }
    Ok(next_state)
}

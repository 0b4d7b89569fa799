//! Pauses a loop at the user's request, and resumes a paused one.

use anyhow::{Result, bail, ensure};
use gate_checks::RunContext;
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::facts::HeadState;
use gate_core::gate_id::GateId;
use gate_core::ledger::LedgerEvent;
use gate_core::state::{LoopOwner, LoopState, PauseKind};
use gate_core::text::quote_shell_word;
use gate_store::EntryDraft;

use super::adoption::{Adoption, apply_adoption, find_adoption};
use super::load_or_repair_state;
use crate::Worktree;
use crate::ending::format_outcome_message;
use crate::guarded_files::is_file_altered;
use crate::views::restore_views;

/// Replaces any other pause, whose reason becomes the detail of this one.
pub fn pause_loop(worktree: &Worktree) -> Result<LoopState> {
    let state = load_or_repair_state(worktree)?;
    ensure!(state.is_active(), format_outcome_message(&state));
    if state.is_paused_by_user() {
        return Ok(state);
    }
    let notes = state.paused.iter().map(|pause| format!("before that, {pause}")).collect();
    let entry = EntryDraft { notes, ..EntryDraft::new(LedgerEvent::Paused { kind: PauseKind::User }) };
    worktree.store.append_event(entry.with_exit_code(EXIT_NOT_ACCEPTED))
}

/// Returns the new state, and the adoption of a rewritten branch if there was one.
pub fn resume_loop(
    worktree: &Worktree,
    owner: LoopOwner,
    answer: Option<&str>,
    run_context: &RunContext,
) -> Result<(LoopState, Option<Adoption>)> {
    let state = load_or_repair_state(worktree)?;
    ensure!(state.is_active(), format_outcome_message(&state));
    require_loop_branch(worktree, &state, "resume")?;
    let adoption = find_adoption(worktree, &state)?;
    if let Some(adoption) = &adoption {
        require_no_confirmation(worktree, &state, adoption)?;
        apply_adoption(worktree, &state, adoption, run_context)?;
    }
    let answer = answer.map(str::trim).filter(|answer| !answer.is_empty());
    let answer = answer.map(|answer| worktree.store.freeze_content(answer)).transpose()?;
    // A driver remains the owner while it is running, and always under `optimize`.
    let keeps_driver = state.owner == LoopOwner::Driver
        && (worktree.store.is_work_locked() || state.settings.optimize.is_some());
    let owner = if keeps_driver { LoopOwner::Driver } else { owner };
    let state = worktree.store.append_event(EntryDraft::new(LedgerEvent::Resumed { owner, answer }))?;
    worktree.store.clear_block_count();
    restore_views(worktree, &state)?;
    Ok((state, adoption))
}

/// Fails unless HEAD is on the loop's branch, which the user's `command` reads.
pub fn require_loop_branch(worktree: &Worktree, state: &LoopState, command: &str) -> Result<()> {
    let branch = &state.local.branch;
    let describe_position = |position: &str| {
        let problem = format!("HEAD is {position}, but the loop runs on `{branch}`");
        (problem, format!("run `git switch {}`", quote_shell_word(branch)))
    };
    let (problem, remedy) = match worktree.git.read_head_state()? {
        HeadState::OnBranch(current) if current == *branch => return Ok(()),
        HeadState::OnBranch(current) => describe_position(&format!("on `{current}`")),
        HeadState::Detached => describe_position("detached"),
        HeadState::TemporarilyDetached(_) => {
            ("a rebase or bisection is under way".into(), "finish or abort it".into())
        }
    };
    let alternative = match state.paused {
        Some(_) => "The loop stays paused",
        None => "To work elsewhere, run `gatehouse pause`",
    };
    bail!(
        GateId::State09
            .build_refusal(problem, format!("{remedy}, then `gatehouse {command}` again. {alternative}"))
    )
}

/// Fails if `adoption` changes the loop's terms, which only `amend` may do.
fn require_no_confirmation(worktree: &Worktree, state: &LoopState, adoption: &Adoption) -> Result<()> {
    ensure!(
        adoption.is_exact,
        "the branch was rewritten, and no commit on it has the content of the loop's base. Run `gatehouse amend` \
         to adopt it anyway; the commits from before the loop then count as the builder's work"
    );
    for file in state.local.guarded_files.iter().filter(|file| file.path.is_relative()) {
        let [old_entry, new_entry] = [&state.baseline.commit, &adoption.baseline]
            .map(|commit| worktree.git.find_entry_id(commit, &file.path));
        ensure!(
            old_entry? == new_entry? || !is_file_altered(worktree, file),
            "the new base changes `{}`, which the loop has frozen. Run `gatehouse amend` to adopt both",
            file.path
        );
    }
    Ok(())
}

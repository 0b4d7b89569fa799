//! Implements the user-only commands (`cancel`, `pause`, `resume`, `amend`, `waive`) and `restore`, which the builder may also run.

mod adoption;
mod amend;
mod pause;
mod waive;

use anyhow::{Context, Result, ensure};
use gate_core::facts::{DamageKind, HeadState};
use gate_core::ledger::LedgerEvent;
use gate_core::state::{LoopOutcome, LoopPhase, LoopState};
use gate_store::{EntryDraft, LoadResult};

pub use self::adoption::{Adoption, apply_adoption, find_adoption};
pub use self::amend::{accept_wiring, apply_amendment, prepare_amendment};
pub use self::pause::{pause_loop, require_loop_branch, resume_loop};
pub use self::waive::{apply_waiver, prepare_waiver};
use crate::Worktree;
use crate::ending::close_loop;
use crate::facts::list_concurrent_changes;
use crate::guarded_files::restore_guarded_files;
use crate::rollback::PlannedRollback;
use crate::views::restore_views;

/// Rebuilds a damaged state and appends `entry`. If the state is unrecoverable, the loop ends with
/// `fallback_outcome`. Closes the loop if it is no longer active.
pub fn repair_loop(
    worktree: &Worktree,
    fallback_outcome: LoopOutcome,
    entry: EntryDraft,
) -> Result<LoopState> {
    let state = worktree.store.repair_state(fallback_outcome, entry)?;
    if !state.is_active() {
        close_loop(worktree, &state);
    }
    Ok(state)
}

/// Loads the state, repairing it if it is damaged. An unrecoverable loop ends with the outcome `unexpected`.
fn load_or_repair_state(worktree: &Worktree) -> Result<LoopState> {
    match worktree.store.load_state() {
        LoadResult::Damaged(damage) if damage.kind != DamageKind::Version => repair_loop(
            worktree,
            LoopOutcome::Unexpected,
            EntryDraft::new(LedgerEvent::Repaired).with_note(damage.reason),
        ),
        _ => worktree.store.load_active_state(),
    }
}

/// Returns `None` if the loop is cancelled but the ledger cannot record that yet.
pub fn cancel_loop(worktree: &Worktree, force: bool) -> Result<Option<LoopState>> {
    let load_result = worktree.store.load_state();
    if !matches!(load_result, LoadResult::Damaged(_)) {
        let phase = worktree.store.load_active_state()?.phase;
        ensure!(
            force || phase != LoopPhase::Finalize,
            "the work has passed review, and one more stop completes it. To cancel even so, add `--force`"
        );
    }
    Ok(worktree.store.cancel_loop(&load_result)?.inspect(|state| close_loop(worktree, state)))
}

/// Restores the guarded files and the views, archiving the replaced content. In the methodology phase,
/// also rolls back to the reviewed commit. Returns one message for each action.
pub fn restore_loop_files(worktree: &Worktree) -> Result<Vec<String>> {
    let state = worktree.store.load_active_state()?;
    let mut messages = Vec::new();
    if let Some(last_review) = state.last_review.as_ref().filter(|_| state.phase == LoopPhase::Methodology)
        && !list_concurrent_changes(worktree, &state, &last_review.commit)?.is_empty()
    {
        let is_on_branch = worktree.git.read_head_state()? == HeadState::OnBranch(state.local.branch.clone());
        ensure!(is_on_branch, "switch back to `{}` first", state.local.branch);
        let rollback = PlannedRollback::new(
            worktree,
            &state,
            &last_review.commit,
            &worktree.git.scan_worktree()?,
            None,
        )?;
        let outcome = rollback.apply_plan(worktree, &state)?;
        messages.push(format!("Returned to the reviewed commit. {}", outcome.format_instructions()));
    }
    let restored_paths = restore_guarded_files(worktree, &state)?;
    messages.extend(
        restored_paths
            .iter()
            .map(|path| format!("Restored {path}; what was there is in .gatehouse/archive.")),
    );
    restore_views(worktree, &state).context("the loop's files cannot be written again")?;
    Ok(messages)
}

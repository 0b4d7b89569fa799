//! Detects changes that were made to the worktree while checks or a review ran.

use anyhow::Result;
use gate_core::facts::{FactSource, HeadState};
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;

use super::WorktreeFacts;
use crate::Worktree;
use crate::guarded_files::is_file_altered;

/// Returns what differs from a clean worktree at `commit`: `HEAD` if it moved, and each changed path in backticks.
pub fn list_concurrent_changes(worktree: &Worktree, state: &LoopState, commit: &str) -> Result<Vec<String>> {
    let fact_source = WorktreeFacts::new(worktree, state, GateTrigger::Stop);
    let has_head_moved = fact_source.read_head_commit()? != commit
        || fact_source.read_head_state()? != HeadState::OnBranch(state.local.branch.clone());
    let dirty_paths = fact_source.list_dirty_entries()?.into_iter().map(|entry| entry.path);
    let altered_files = state.local.guarded_files.iter().filter(|file| is_file_altered(worktree, file));
    let paths =
        dirty_paths.chain(altered_files.map(|file| file.path.clone())).map(|path| format!("`{path}`"));
    Ok(has_head_moved.then(|| "HEAD".to_owned()).into_iter().chain(paths).collect())
}

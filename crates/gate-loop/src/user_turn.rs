//! Recognizes a turn in which the builder only answered the user, so that it is not ordered back to work.
//!
//! Such a turn begins with the user's prompt, is not the session's first in the loop, and changes nothing. Without
//! a valid record the stop is evaluated as usual, so errors are ignored here.

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::hook::HookReply;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::state::{LoopOwner, LoopState};
use gate_os::disk;
use serde::{Deserialize, Serialize};

use crate::Worktree;
use crate::loop_directory::read_loop_text;

const RECORD_FILE_NAME: &str = "user-turn.json";

/// Exists once the owner has had a turn in which it was told to build.
#[derive(Serialize, Deserialize)]
struct TurnRecord {
    loop_id: String,
    owner: LoopOwner,
    /// The fingerprint at the prompt, if the user began the current turn.
    fingerprint: Option<Digest>,
    /// Identifies the reason of the last stop, if it was blocked.
    block_marker: Option<String>,
}

fn load_record(worktree: &Worktree, state: &LoopState) -> Option<TurnRecord> {
    let text = disk::read_document(&worktree.store.get_path(RECORD_FILE_NAME)).ok()??;
    let record: TurnRecord = serde_json::from_str(&text).ok()?;
    (record.loop_id == state.id && record.owner == state.owner).then_some(record)
}

fn save_record(
    worktree: &Worktree,
    state: &LoopState,
    fingerprint: Option<Digest>,
    block_marker: Option<String>,
) {
    let record =
        TurnRecord { loop_id: state.id.clone(), owner: state.owner.clone(), fingerprint, block_marker };
    let content = serde_json::to_vec(&record).unwrap_or_default();
    if disk::write_atomically(&worktree.store.get_path(RECORD_FILE_NAME), content).is_err() {
        remove_record(worktree);
    }
}

/// Makes the owner's next turn its first, after a session has claimed the loop.
pub(crate) fn remove_record(worktree: &Worktree) {
    let _ = std::fs::remove_file(worktree.store.get_path(RECORD_FILE_NAME));
}

/// Hashes everything that a stop would evaluate: HEAD, the dirty files and the builder's documents.
pub fn compute_work_fingerprint(worktree: &Worktree, state: &LoopState) -> Result<Digest> {
    let round_files = [RoundFile::Contract, RoundFile::Summary, RoundFile::Question];
    let files = round_files.into_iter().map(|file| LoopFile::Round(state.round, file));
    let files = files.chain([LoopFile::Finalize, LoopFile::Methodology]);
    let documents: Vec<_> = files.map(|file| read_loop_text(worktree, file)).collect();
    let status = worktree.git.read_worktree_status()?;
    Ok(Digest::from_content(format!("{:?}", (status.fingerprint, state.phase, state.round, documents))))
}

/// Records the owner's prompt in `payload`.
pub(crate) fn record_prompt(worktree: &Worktree, state: &LoopState, payload: &[u8]) {
    let Some(TurnRecord { block_marker, .. }) = load_record(worktree, state) else {
        return record_build_order(worktree, state);
    };
    let is_user_turn = state.is_running() && gate_hosts::is_user_prompt(payload, block_marker.as_deref());
    let fingerprint = is_user_turn.then(|| compute_work_fingerprint(worktree, state).ok()).flatten();
    save_record(worktree, state, fingerprint, block_marker);
}

/// Records that gatehouse's own prompt begins the owner's current turn.
pub fn record_build_order(worktree: &Worktree, state: &LoopState) {
    save_record(worktree, state, None, None);
}

/// Records that the owner's stop gave `reply`, which begins another turn if it blocks.
pub(crate) fn record_stop_reply(worktree: &Worktree, state: &LoopState, reply: &HookReply) {
    if let HookReply::Block { reason, .. } | HookReply::Continue(reason) = reply {
        save_record(worktree, state, None, Some(gate_hosts::extract_block_marker(reason)));
    }
}

/// Ends the owner's turn, and returns whether the user began it and it changed nothing.
pub(crate) fn end_turn(worktree: &Worktree, state: &LoopState) -> bool {
    let record = load_record(worktree, state);
    if record.as_ref().is_none_or(|record| record.fingerprint.is_some()) {
        record_build_order(worktree, state);
    }
    let expected = record.and_then(|record| record.fingerprint).filter(|_| state.is_running());
    expected.is_some_and(|expected| {
        compute_work_fingerprint(worktree, state).is_ok_and(|actual| actual == expected)
    })
}

pub(crate) fn build_answered_reply(state: &LoopState) -> HookReply {
    HookReply::Released(format!(
        "gatehouse: this turn changed nothing, so it was not judged and nothing is accepted. The loop is still open \
         in round {}. Go on with `gatehouse resume`, or put it aside with `gatehouse pause`.",
        state.round
    ))
}

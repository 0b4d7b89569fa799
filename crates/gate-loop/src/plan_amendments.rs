//! Shows the diff of an amended plan to the builder and the reviewer, who have read the previous text.

use std::fs;

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::hook::HookReply;
use gate_core::ledger::LedgerEvent;
use gate_core::state::LoopState;
use gate_core::text::truncate_text;
use gate_os::disk;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Worktree;
use crate::prompts::render_template;

/// The file in the store that contains the [`UnreadAmendment`].
const UNREAD_AMENDMENT_FILE_NAME: &str = "unread-amendment";
/// Leaves room for the builder's prompt in a hook's reply.
const MAX_BUILDER_DIFF_BYTES: usize = 4000;

/// Exists from an amendment of the plan until the next stop.
#[derive(Serialize, Deserialize)]
struct UnreadAmendment {
    loop_id: String,
    /// The plan at the builder's last stop.
    previous_plan: Digest,
    /// Whether a tool or prompt hook has shown the diff. The stop repeats it, because the tool call may
    /// have been a subagent's.
    is_announced: bool,
}

impl UnreadAmendment {
    fn load_file(worktree: &Worktree, state: &LoopState) -> Option<Self> {
        let text = disk::read_document(&worktree.store.get_path(UNREAD_AMENDMENT_FILE_NAME)).ok()??;
        serde_json::from_str::<Self>(&text).ok().filter(|amendment| amendment.loop_id == state.id)
    }

    fn save_file(&self, worktree: &Worktree) -> Result<()> {
        disk::write_atomically(
            &worktree.store.get_path(UNREAD_AMENDMENT_FILE_NAME),
            serde_json::to_string(self)?,
        )
    }
}

/// Returns the diff from `previous_plan` to the plan of `state`, which is empty if they are equal.
fn format_plan_diff(worktree: &Worktree, state: &LoopState, previous_plan: &Digest) -> Result<String> {
    if *previous_plan == state.settings.plan {
        return Ok(String::new());
    }
    let load_plan = |digest| worktree.store.load_frozen_text(digest).map(|text| text.replace("\r\n", "\n"));
    gate_git::format_text_diff(&load_plan(previous_plan)?, &load_plan(&state.settings.plan)?)
}

/// Records that the builder has not read the plan that replaces the one in `previous_state`.
pub fn mark_amendment_unread(worktree: &Worktree, previous_state: &LoopState) -> Result<()> {
    let previous_plan = UnreadAmendment::load_file(worktree, previous_state)
        .filter(|amendment| !amendment.is_announced)
        .map_or_else(|| previous_state.settings.plan.clone(), |amendment| amendment.previous_plan);
    UnreadAmendment { loop_id: previous_state.id.clone(), previous_plan, is_announced: false }
        .save_file(worktree)
}

/// Returns the diff of the plan since the builder's last stop, or `None` if there is none.
pub fn find_builder_diff(worktree: &Worktree, state: &LoopState) -> Option<String> {
    let previous_plan = UnreadAmendment::load_file(worktree, state)?.previous_plan;
    let diff = format_plan_diff(worktree, state, &previous_plan).ok().filter(|diff| !diff.is_empty())?;
    let truncated_diff = truncate_text(&diff, MAX_BUILDER_DIFF_BYTES);
    let remark = if truncated_diff == diff { "" } else { "\n(Truncated. Reread `.gatehouse/plan.md`.)" };
    Some(format!("{truncated_diff}{remark}"))
}

fn format_builder_notice(worktree: &Worktree, state: &LoopState) -> Option<String> {
    render_template("amendment", json!({"amendment": find_builder_diff(worktree, state)?})).ok()
}

/// Returns the notice of an amendment for the first tool or prompt hook after it, and `None` for later ones.
pub fn announce_amendment(worktree: &Worktree, state: &LoopState) -> Option<String> {
    let amendment =
        UnreadAmendment::load_file(worktree, state).filter(|amendment| !amendment.is_announced)?;
    if !state.is_running() || worktree.store.is_child_of_lock_holder() {
        return None;
    }
    UnreadAmendment { is_announced: true, ..amendment }.save_file(worktree).ok()?;
    format_builder_notice(worktree, state)
}

/// Marks an amendment as read if the stop's `reply` reaches the builder. A prompt already contains the
/// notice, and a refusal receives it here.
pub fn deliver_amendment(worktree: &Worktree, state: &LoopState, reply: &mut HookReply) {
    if let HookReply::Block { reason, .. } = reply {
        reason.extend(format_builder_notice(worktree, state).map(|notice| format!("\n\n{notice}")));
    }
    if matches!(reply, HookReply::Block { .. } | HookReply::Continue(_)) {
        let _ = fs::remove_file(worktree.store.get_path(UNREAD_AMENDMENT_FILE_NAME));
    }
}

/// Returns the diff of the plan since the last review, or since the start if there was none.
pub fn format_reviewer_diff(worktree: &Worktree, state: &LoopState) -> Result<String> {
    let (mut current_plan, mut reviewed_plan) = (None, None);
    for entry in worktree.store.list_loop_entries(&state.id)? {
        match entry.event {
            LedgerEvent::Started { settings, .. } | LedgerEvent::Amended { settings, .. } => {
                reviewed_plan.get_or_insert_with(|| settings.plan.clone());
                current_plan = Some(settings.plan);
            }
            LedgerEvent::Reviewed(_) => reviewed_plan.clone_from(&current_plan),
            _ => {}
        }
    }
    reviewed_plan.map_or(Ok(String::new()), |plan| format_plan_diff(worktree, state, &plan))
}

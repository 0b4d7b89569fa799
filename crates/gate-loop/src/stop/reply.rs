//! Builds the replies to a stop, and their exit codes.

use anyhow::{Result, bail};
use gate_core::exit_codes::{EXIT_CONTINUE, EXIT_NOT_ACCEPTED};
use gate_core::hook::HookReply;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::LedgerEvent;
use gate_core::refusal::{MAX_FAULT_BYTES, Refusal};
use gate_core::state::{LoopOutcome, LoopPause, LoopPhase, LoopState, PauseKind};
use gate_core::text::{sanitize_text, to_single_line, truncate_text};
use gate_core::trigger::GateTrigger;
use gate_core::usage::{AgentRole, FailureKind};
use gate_store::{EntryDraft, LoadResult};

use super::context::StopContext;
use crate::Worktree;
use crate::ending::format_outcome_message;
use crate::prompts::render_builder_prompt;
use crate::refusal_text::{PAUSE_HINT, format_refusal};
use crate::stop_error::{RefusedStop, StopError};

/// Replaces the hash of the faults for every reviewer failure, so that all count towards `max_repeats`.
const REVIEWER_FAILURE_HASH: &str = "reviewer";
const MAX_MESSAGE_BYTES: usize = 9_400;

pub fn get_outcome_exit_code(outcome: Option<LoopOutcome>) -> u8 {
    if outcome == Some(LoopOutcome::Complete) { 0 } else { EXIT_NOT_ACCEPTED }
}

/// Returns the exit code for a verdict that changes the state from `before` to `after`. It is 0 if the
/// same stop continues with the code review.
pub fn get_transition_exit_code(before: &LoopState, after: &LoopState) -> u8 {
    match (before.phase, after.phase) {
        (_, LoopPhase::Ended) => get_outcome_exit_code(after.outcome),
        _ if after.paused.is_some() => EXIT_NOT_ACCEPTED,
        (LoopPhase::Implement, LoopPhase::Review) => 0,
        _ => EXIT_CONTINUE,
    }
}

pub fn format_pause_notice(pause: &LoopPause) -> String {
    let instructions = match pause.kind {
        PauseKind::Question => "Answer in the chat, or run `gatehouse resume --answer TEXT` in a terminal.",
        PauseKind::NeedsHuman | PauseKind::RefutedFinding | PauseKind::RejectedTree => {
            "In a terminal, run `gatehouse resume --answer TEXT` to go on, `gatehouse waive ID --reason TEXT` \
             to excuse something first, or `gatehouse cancel`."
        }
        PauseKind::ReviewerBroken => {
            "Repair the reviewer, or name another in gatehouse.toml and run `gatehouse amend`. Then run \
             `gatehouse resume` in a terminal; or run `gatehouse cancel`."
        }
        PauseKind::User => "Run `gatehouse resume` to go on, or `gatehouse cancel`.",
        PauseKind::BuilderOutage | PauseKind::ReviewerOutage => {
            "Once it works again, repeat the `gatehouse run` command; or run `gatehouse cancel`."
        }
        PauseKind::Repeats => {
            "Fix the cause, then run `gatehouse resume` in a terminal; or run `gatehouse cancel`."
        }
    };
    format!(
        "gatehouse: paused, and nothing is accepted, because {}\n{instructions}",
        truncate_text(&sanitize_text(&pause.to_string()), 6000)
    )
}

/// Returns the reply for `state`: the outcome message, the pause notice, or the builder's prompt after `remarks`.
pub fn build_state_reply(worktree: &Worktree, state: &LoopState, remarks: &str) -> Result<HookReply> {
    Ok(match (&state.paused, state.outcome) {
        (_, Some(LoopOutcome::Complete)) => {
            HookReply::Accepted(format!("{remarks}{}", format_outcome_message(state)))
        }
        (_, Some(_)) => HookReply::Released(format!("{remarks}{}", format_outcome_message(state))),
        (Some(pause), _) => HookReply::Released(format_pause_notice(pause)),
        (None, None) => {
            let prompt = sanitize_text(&format!("{remarks}{}", render_builder_prompt(worktree, state)?));
            let file = LoopFile::Round(state.round, RoundFile::Prompt);
            HookReply::Continue(match prompt.len() > MAX_MESSAGE_BYTES {
                true => format!(
                    "{}\n\nThis is cut short. Read all of it in `{file}`.",
                    truncate_text(&prompt, MAX_MESSAGE_BYTES - 100)
                ),
                false => prompt,
            })
        }
    })
}

/// Records a refused stop, and returns the reply that lists its faults.
pub(super) fn record_refusal(
    context: &mut StopContext,
    refused: &RefusedStop,
) -> Result<HookReply, StopError> {
    let &RefusedStop { ref refusal, reviewer_failure: failure, usage } = refused;
    let short_hash =
        failure.map_or_else(|| refusal.compute_short_hash(), |_| REVIEWER_FAILURE_HASH.to_owned());
    let event = LedgerEvent::Blocked { trigger: GateTrigger::Stop, short_hash, failure };
    let mut entry = EntryDraft { usage, ..EntryDraft::new(event) }.with_refusal(refusal);
    if failure.is_some() {
        // If this entry pauses the loop, its notes show the reviewer's own error message.
        let excerpts = refusal
            .failed
            .iter()
            .flat_map(|(_, faults)| faults)
            .map(|fault| to_single_line(&fault.excerpt, 600));
        entry.notes.extend(excerpts.filter(|excerpt| !excerpt.is_empty()));
    }
    // A driver retries an unavailable reviewer itself, so no gate is charged and nothing counts as a repeat.
    let is_driver = context.request.session.is_none();
    if let Some(failure) = failure.filter(|failure| is_driver && *failure != FailureKind::BadAnswer) {
        let faults = refusal.failed.iter().flat_map(|(_, faults)| faults);
        let notes = faults
            .map(|fault| to_single_line(&format!("{} {}", fault.problem, fault.excerpt), 800))
            .collect();
        entry = EntryDraft {
            usage,
            notes,
            ..EntryDraft::new(LedgerEvent::Outage { role: AgentRole::Reviewer, failure })
        };
    }
    context.record_entry(entry)?;
    Ok(build_refusal_reply(context.worktree, &context.state, refusal, &context.remarks))
}

/// Returns the blocking reply for `refusal`, which must already be recorded in `state`.
fn build_refusal_reply(
    worktree: &Worktree,
    state: &LoopState,
    refusal: &Refusal,
    remarks: &str,
) -> HookReply {
    let remarks = truncate_text(remarks, 2000);
    let faults = format_refusal(worktree, refusal, MAX_FAULT_BYTES - remarks.len());
    let heading = match state.refusals.short_hash == REVIEWER_FAILURE_HASH {
        true => "The review failed, so nothing is decided yet.",
        false => "Fix all of this, then stop again.",
    };
    let mut reason = format!("gatehouse: not done. {heading}\n\n{faults}\n{remarks}");
    reason += &match state.paused {
        Some(_) => {
            "The loop has now paused, with nothing accepted. Tell the user what stands in the way, and that \
                    they go on with `gatehouse resume` or end it with `gatehouse cancel`. Then stop."
                .to_owned()
        }
        None => {
            format!(
                "This round's instructions are in `{}`.\n{PAUSE_HINT}",
                LoopFile::Round(state.round, RoundFile::Prompt)
            )
        }
    };
    HookReply::from_refusal(refusal, reason)
}

/// Returns the reply to a stop whose loop another process changed during the evaluation.
pub fn build_superseded_reply(worktree: &Worktree) -> Result<HookReply> {
    match worktree.store.load_state() {
        LoadResult::Valid(state) if state.is_running() => build_state_reply(
            worktree,
            &state,
            "The loop changed while this stop was judged. It now stands as follows.\n\n",
        ),
        LoadResult::Valid(state) => build_state_reply(worktree, &state, ""),
        _ => bail!("the store changed while this stop was judged"),
    }
}

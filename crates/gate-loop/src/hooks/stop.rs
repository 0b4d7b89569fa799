//! The stop hook. [`handle_stop`] validates the input, the state and the loop's owner, and then passes
//! the stop to the pipeline in [`crate::stop`].

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gate_checks::RunContext;
use gate_core::digest::Digest;
use gate_core::engine::evaluate_stage;
use gate_core::exit_codes::{EXIT_INTERNAL_ERROR, EXIT_NOT_ACCEPTED};
use gate_core::facts::{DamageKind, EmptyFactSource, Facts, HookCaller, ProvidedFacts, StoreDamage};
use gate_core::gate::GateStage;
use gate_core::hook::{BackgroundTask, HookEvent, HookReply};
use gate_core::ledger::LedgerEvent;
use gate_core::refusal::Refusal;
use gate_core::state::{LoopOutcome, LoopOwner, LoopState};
use gate_core::text::to_single_line;
use gate_core::trigger::GateTrigger;
use gate_hosts::Hook;
use gate_os::clock;
use gate_store::{EntryDraft, LoadResult};

use super::gates::evaluate_opening_gates;
use super::session::OWNERSHIP_NOTICE;
use super::{HookContext, alarm};
use crate::Worktree;
use crate::cancellation::run_until_cancelled;
use crate::facts::HostSession;
use crate::refusal_text::PAUSE_HINT;
use crate::status::{get_loop_status, record_activity};
use crate::stop::{
    StopRequest, build_state_reply, build_superseded_reply, format_pause_notice, process_stop,
};
use crate::user_commands::repair_loop;
use crate::user_turn;

/// Checks and reviews time out this long before the alarm, which leaves time to record their failure.
const DEADLINE_MARGIN_SECONDS: u32 = 5 * 60;
/// The maximum number of stops that are blocked while the ledger cannot record the refusal.
const MAX_UNRECORDED_BLOCKS: u64 = 5;

pub fn handle_stop(HookContext { host, payload, input, worktree, state }: HookContext) -> Result<HookReply> {
    alarm::block_after(alarm::LONG_TIMEOUT_SECONDS, host, Hook::Stop);
    let timeout_seconds = alarm::LONG_TIMEOUT_SECONDS - DEADLINE_MARGIN_SECONDS;
    let deadline = Instant::now() + Duration::from_secs(timeout_seconds.into());
    let store = &worktree.store;
    // The hook has started, so the failsafe script's failure count is reset.
    let _ = fs::remove_file(store.get_path("failsafe.count"));

    // Allows the stop of an agent that gatehouse started, and any stop while a driver runs the loop.
    let is_driver_loop = state.as_ref().is_ok_and(|state| state.owner == LoopOwner::Driver);
    if store.is_child_of_lock_holder() || (is_driver_loop && store.is_work_locked()) {
        return Ok(HookReply::Allow);
    }

    // Refuses invalid input and a damaged store.
    let input_error = input.as_ref().err().map(|error| error.reason.as_str());
    if let Err(refusal) =
        evaluate_opening_gates(GateTrigger::Stop, state.as_ref().err(), input_error, ProvidedFacts::default())
    {
        return handle_opening_refusal(worktree, state, &refusal);
    }
    let (Ok(input), Ok(mut state)) = (input, state) else {
        bail!("internal error: invalid hook input or loop state passed the opening gates")
    };
    let HookEvent::Stop { background, transcript } = &input.event else {
        // Other events, such as a subagent's stop, do not end a round.
        return Ok(HookReply::Allow);
    };

    if state.is_paused_by_user() {
        return build_state_reply(worktree, &state, "");
    }

    // Claims an unclaimed loop. Only the owner's stop is evaluated, after its background tasks finish.
    let session_owner = LoopOwner::from_session_id(&input.session);
    let claims_loop = state.owner == LoopOwner::Unclaimed;
    if claims_loop {
        state = store.append_event(EntryDraft::new(LedgerEvent::Claimed { owner: session_owner.clone() }))?;
    }
    let is_answer = state.owner == session_owner && user_turn::end_turn(worktree, &state) && !claims_loop;
    // Parked work was finished before the user's prompt, and still awaits its evaluation.
    if is_answer && !(background.is_empty() && state.parking.stops > 0 && get_loop_status(worktree)?.parked) {
        return Ok(user_turn::build_answered_reply(&state));
    }
    if let Some(reply) = defer_stop(worktree, &mut state, &session_owner, background)? {
        return Ok(reply);
    }

    // If a concurrent stop advanced the loop before the lock was acquired, its result is the reply.
    let work_lock = store.try_acquire_work_lock()?.map_or_else(|| store.acquire_work_lock(), Ok)?;
    let LoadResult::Valid(current_state) = store.load_state() else {
        return build_superseded_reply(worktree);
    };
    if !state.is_compatible_with(&current_state) {
        return build_state_reply(worktree, &current_state, "");
    }

    // Runs the stop pipeline: the gates, the checks and the review.
    let report_progress = |activity: &str| record_activity(worktree, activity);
    let request = StopRequest {
        worktree,
        work_lock: &work_lock,
        session: Some(HostSession { host, id: &input.session, transcript: transcript.as_deref(), payload }),
        commits_for_builder: !host.get_spec().can_commit,
        run_context: &RunContext { deadline: Some(deadline), report_progress: &report_progress },
    };
    let reply = run_until_cancelled(worktree, || process_stop(&request, *current_state))?;
    store.clear_block_count();
    user_turn::record_stop_reply(worktree, &state, &reply);
    Ok(if claims_loop { append_ownership_notice(reply) } else { reply })
}

fn append_ownership_notice(mut reply: HookReply) -> HookReply {
    if let HookReply::Block { reason: text, .. } | HookReply::Continue(text) = &mut reply {
        *text += &format!("\n{OWNERSHIP_NOTICE}");
    }
    reply
}

/// Records a `refusal` by the opening gates, repairs `state` if it is damaged, and returns the reply.
fn handle_opening_refusal(
    worktree: &Worktree,
    state: Result<LoopState, StoreDamage>,
    refusal: &Refusal,
) -> Result<HookReply> {
    let entry = EntryDraft::from_refusal(GateTrigger::Stop, refusal);
    match state {
        Ok(state) if !state.is_running() => return build_state_reply(worktree, &state, ""),
        Ok(_) => drop(worktree.store.append_event(entry)?),
        Err(damage) if damage.kind == DamageKind::Version => {
            return Ok(block_with_limit(worktree, HookReply::from_refusal(refusal, refusal.to_string())));
        }
        Err(_) => drop(repair_loop(worktree, LoopOutcome::Unexpected, entry)?),
    }
    Ok(HookReply::from_refusal(refusal, refusal.to_string()))
}

/// Returns a reply that ends the turn without evaluating the stop, if `session_owner` does not own the loop
/// or `background_tasks` are still running. Returns `None` if the stop must be evaluated.
fn defer_stop(
    worktree: &Worktree,
    state: &mut LoopState,
    session_owner: &LoopOwner,
    background_tasks: &[BackgroundTask],
) -> Result<Option<HookReply>> {
    let owns_loop = state.owner == *session_owner;
    let is_unexpired =
        |task: &&BackgroundTask| !state.parking.expired_tasks.contains(&Digest::compute_short_hash(&task.id));
    let mut pending_tasks: Vec<_> =
        background_tasks.iter().filter(is_unexpired).filter(|_| owns_loop && state.is_running()).collect();
    if !pending_tasks.is_empty() && has_wait_expired(worktree, state)? {
        let task_hashes = pending_tasks.drain(..).map(|task| Digest::compute_short_hash(&task.id)).collect();
        *state =
            worktree.store.append_event(EntryDraft::new(LedgerEvent::WaitTimedOut { work: task_hashes }))?;
    }
    let descriptions = pending_tasks.iter().map(|task| to_single_line(&task.description, 200)).collect();
    let caller = HookCaller { owns_loop, background_tasks: descriptions, may_be_unable_to_commit: false };
    let provided = ProvidedFacts { caller: Some(&caller), state: Some(state), ..ProvidedFacts::default() };
    let Err(refusal) =
        evaluate_stage(GateStage::Ownership, &Facts::new(GateTrigger::Stop, provided, &EmptyFactSource))
    else {
        return Ok(None);
    };
    if owns_loop {
        let entry = EntryDraft { gates: refusal.list_gate_ids(), ..EntryDraft::new(LedgerEvent::Parked) };
        worktree.store.append_event(entry.with_exit_code(EXIT_NOT_ACCEPTED))?;
    }
    let status = if owns_loop { "parked" } else { "not this session's to finish" };
    Ok(Some(HookReply::Released(format!(
        "gatehouse: the loop is {status}, and nothing is accepted.\n{refusal}\n{PAUSE_HINT}"
    ))))
}

/// Returns whether the loop has been parked for `max_repeats` stops or for the duration `background_wait`.
fn has_wait_expired(worktree: &Worktree, state: &LoopState) -> Result<bool> {
    let elapsed = Duration::from_millis(
        state.parking.since.map_or(0, |since| clock::get_time_millis().saturating_sub(since)),
    );
    Ok(state.parking.stops >= state.settings.max_repeats
        || elapsed >= worktree.store.load_config(state)?.background_wait)
}

/// Records an internal `error` as a refused stop, so that repeated errors pause the loop, and returns the reply.
pub fn build_error_reply(worktree: &Worktree, error: &anyhow::Error, reason: String) -> HookReply {
    if let Ok(LoopState { paused: Some(pause), .. }) = worktree.store.load_active_state() {
        return HookReply::Released(format_pause_notice(&pause));
    }
    let event =
        LedgerEvent::Blocked { trigger: GateTrigger::Stop, short_hash: "internal".into(), failure: None };
    let note = to_single_line(&format!("{error:#}"), 600);
    let entry = EntryDraft::new(event).with_exit_code(EXIT_INTERNAL_ERROR).with_note(note);
    let block = HookReply::block_without_gate(EXIT_INTERNAL_ERROR, reason);
    match worktree.store.append_event(entry) {
        Ok(_) => block,
        Err(_) => block_with_limit(worktree, block),
    }
}

/// Blocks a stop that the ledger cannot record. After [`MAX_UNRECORDED_BLOCKS`] such stops, or if the
/// counter cannot be written, releases the agent with nothing accepted.
fn block_with_limit(worktree: &Worktree, block: HookReply) -> HookReply {
    let may_block =
        worktree.store.increment_block_count().is_some_and(|count| count <= MAX_UNRECORDED_BLOCKS);
    match block {
        HookReply::Block { reason, .. } if !may_block => HookReply::Released(format!(
            "gatehouse: nothing is accepted, and the loop cannot go on as it is.\n{reason}"
        )),
        block => block,
    }
}

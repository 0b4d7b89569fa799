//! The session hook: handles session starts, prompts, slash commands and settings changes. It never blocks a prompt.

use std::fs;

use anyhow::Result;
use camino::Utf8Path;
use gate_core::facts::{HookCaller, ProvidedFacts};
use gate_core::gate_id::GateId;
use gate_core::hook::{HookEvent, HookInput, HookReply};
use gate_core::ledger::LedgerEvent;
use gate_core::refusal::Refusal;
use gate_core::state::{LoopOwner, LoopState, PauseKind};
use gate_core::trigger::GateTrigger;
use gate_os::{disk, environment};
use gate_store::EntryDraft;

use super::failure::catch_panic;
use super::gates::{collect_refusals, deny_call, evaluate_opening_gates};
use super::{HookContext, alarm};
use crate::Worktree;
use crate::facts::WorktreeFacts;
use crate::hook_settings::get_worktree_paths;
use crate::plan_amendments::announce_amendment;
use crate::refusal_text::PAUSE_HINT;
use crate::stop::build_state_reply;
use crate::user_turn;

/// A marker file that a session other than the owner writes when it clears its context, so that the
/// next session does not inherit the loop.
const NON_OWNER_CLEARED_FILE_NAME: &str = "stranger-cleared";
/// A marker file with the id of a loop that a tool call claimed. The reply to an allowed tool call has
/// no text, so the next session event delivers the builder's prompt.
pub(super) const PROMPT_PENDING_FILE_NAME: &str = "unbriefed";
pub const OWNERSHIP_NOTICE: &str = "This session owns the gatehouse loop that is active in this worktree.";

/// A `/gatehouse:NAME ARGS` command, which only the user can send.
pub struct SlashCommand<'a> {
    pub name: &'a str,
    pub args: &'a str,
    pub session: &'a str,
    pub cwd: &'a Utf8Path,
}

/// Runs a slash command and returns the text for the model, or `None` if the model executes the command itself.
pub type SlashCommandHandler = fn(SlashCommand) -> Result<Option<String>>;

pub fn run_slash_command(input: &HookInput, handle_command: SlashCommandHandler) -> Option<HookReply> {
    let HookEvent::SlashCommand { name, args } = &input.event else { return None };
    let command = SlashCommand {
        name: name.strip_prefix("gatehouse:")?,
        args,
        session: &input.session,
        cwd: &input.cwd,
    };
    alarm::interrupt_after(alarm::LONG_TIMEOUT_SECONDS);
    let format_failure =
        |error| Some(format!("gatehouse did not do that. Pass this on to the user:\n\n{error:#}"));
    Some(
        catch_panic(|| handle_command(command))
            .unwrap_or_else(format_failure)
            .map_or(HookReply::Allow, HookReply::AddContext),
    )
}

pub fn handle_session_event(
    HookContext { payload, input, worktree, state, .. }: HookContext,
) -> Result<HookReply> {
    let input_error = input.as_ref().err().map(|error| error.reason.as_str());
    if let Err(refusal) = evaluate_opening_gates(
        GateTrigger::Prompt,
        state.as_ref().err(),
        input_error,
        ProvidedFacts::default(),
    ) {
        return Ok(HookReply::AddContext(format_warning(&refusal)));
    }
    let (Ok(input), Ok(state)) = (input, state) else { return Ok(HookReply::Allow) };
    let (session_owner, marker_path) =
        (LoopOwner::from_session_id(&input.session), worktree.store.get_path(NON_OWNER_CLEARED_FILE_NAME));
    match input.event {
        HookEvent::SettingsChanged => Ok(handle_settings_change(worktree, &state)),
        _ if state.owner == LoopOwner::Driver || worktree.store.is_child_of_lock_holder() => {
            Ok(HookReply::Allow)
        }
        HookEvent::SessionEnd { cleared } => {
            match cleared && state.owner != session_owner {
                true => fs::write(marker_path, "")?,
                false => drop(fs::remove_file(marker_path)),
            }
            Ok(HookReply::Allow)
        }
        HookEvent::SessionStart { cleared } => {
            let inherits_loop = cleared && fs::remove_file(marker_path).is_err();
            build_session_context(worktree, state, session_owner, inherits_loop, None)
        }
        HookEvent::Prompt => build_session_context(worktree, state, session_owner, false, Some(payload)),
        _ => Ok(HookReply::Allow),
    }
}

fn format_warning(refusal: &Refusal) -> String {
    format!("gatehouse warns:\n{}{PAUSE_HINT}\n", refusal.format_faults(2000))
}

/// Claims the loop if it is unclaimed or `inherits_loop` is set, and returns the context to add to the
/// session: gate warnings and, where needed, the builder's prompt. A session start, which has no
/// `prompt_payload`, always adds the prompt.
fn build_session_context(
    worktree: &Worktree,
    mut state: LoopState,
    session_owner: LoopOwner,
    inherits_loop: bool,
    prompt_payload: Option<&[u8]>,
) -> Result<HookReply> {
    let is_session_start = prompt_payload.is_none();
    let claims_loop = state.owner == LoopOwner::Unclaimed || (inherits_loop && state.owner != session_owner);
    if claims_loop {
        state = worktree
            .store
            .append_event(EntryDraft::new(LedgerEvent::Claimed { owner: session_owner.clone() }))?;
        user_turn::remove_record(worktree);
    }
    let caller = HookCaller { owns_loop: state.owner == session_owner, ..HookCaller::default() };
    // This precedes `Answered`, because the user's answer sends the builder back to work.
    if let Some(payload) = prompt_payload.filter(|_| caller.owns_loop) {
        user_turn::record_prompt(worktree, &state, payload);
    }
    let has_pending_question = state.paused.as_ref().is_some_and(|pause| pause.kind == PauseKind::Question);
    if has_pending_question && caller.owns_loop && !is_session_start {
        state = worktree.store.append_event(EntryDraft::new(LedgerEvent::Answered))?;
    }
    let fact_source = WorktreeFacts::new(worktree, &state, GateTrigger::Prompt);
    let facts = fact_source.build_facts(ProvidedFacts { caller: Some(&caller), ..ProvidedFacts::default() });
    let mut context_text =
        collect_refusals(&facts).map(|refusal| format_warning(&refusal) + "\n").unwrap_or_default();
    let marker_path = worktree.store.get_path(PROMPT_PENDING_FILE_NAME);
    let is_prompt_pending =
        disk::read_document(&marker_path).is_ok_and(|loop_id| loop_id.as_ref() == Some(&state.id));
    // The builder's prompt contains the same notice.
    let amendment_notice = caller.owns_loop.then(|| announce_amendment(worktree, &state)).flatten();
    if caller.owns_loop && (claims_loop || is_prompt_pending || is_session_start || state.paused.is_some()) {
        let _ = fs::remove_file(marker_path);
        context_text += &format!("{OWNERSHIP_NOTICE}\n\n");
        if let HookReply::Continue(text) | HookReply::Released(text) =
            build_state_reply(worktree, &state, &context_text)?
        {
            context_text = if state.is_running() { text } else { context_text + &text };
        }
    } else {
        context_text.extend(amendment_notice);
    }
    Ok(if context_text.is_empty() { HookReply::Allow } else { HookReply::AddContext(context_text) })
}

/// Blocks a settings change that alters or disables the hooks. Claude Code then keeps its previous hooks.
fn handle_settings_change(worktree: &Worktree, state: &LoopState) -> HookReply {
    let are_hooks_disabled = || {
        gate_wiring::list_user_problems(&get_worktree_paths(worktree), environment::read_variable)
            .iter()
            .any(|problem| problem.contains("disableAllHooks"))
    };
    if !super::delivery::is_wiring_altered(worktree, state) && !are_hooks_disabled() {
        return HookReply::Allow;
    }
    let problem = "this change of settings would alter the hooks during a loop";
    deny_call(
        worktree,
        GateTrigger::Prompt,
        &GateId::Session04.build_refusal(problem, "undo it, or run `gatehouse restore`"),
    )
}

//! The tool hook, which runs before each tool call. An allowed call starts no process, and writes
//! nothing but a stale cache of the rules.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::call::{AccessMode, FileAccess, ToolCall};
use gate_core::facts::{HookCaller, ProvidedFacts};
use gate_core::hook::{HookEvent, HookInput, HookReply, ToolInput};
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::LedgerEvent;
use gate_core::settings::{GuardedFile, GuardedFileRole};
use gate_core::state::{LoopOwner, LoopState};
use gate_core::trigger::GateTrigger;
use gate_hosts::{Hook, Host, PayloadError};
use gate_os::disk;
use gate_shell::{AnalysisContext, GitAction};
use gate_store::{EntryDraft, LEDGER_FILE_NAME};

use super::failure::{build_error_reply, catch_panic};
use super::gates::{collect_refusals, deny_call, evaluate_opening_gates};
use super::loop_lookup::load_active_state;
use super::rules::RuleScope;
use super::session::PROMPT_PENDING_FILE_NAME;
use super::targets::find_target_worktrees;
use super::{HookContext, alarm};
use crate::Worktree;
use crate::facts::{HostSession, WorktreeFacts};
use crate::file_system::FileSystem;
use crate::guarded_files::is_current_hooks_path;
use crate::plan_amendments::announce_amendment;

/// Evaluates the tool call against the session's rules, against every other worktree that it affects, and then
/// against the session's loop.
pub fn handle_tool_call(context: HookContext) -> Result<HookReply> {
    let HookContext { host, payload, worktree, .. } = context;
    let input = context.input.as_ref().map_err(|error| error.reason.clone());
    let state = context.state.as_ref().ok();
    let call = input.clone().and_then(|input| analyze_input(input, worktree, state));
    let scope = RuleScope { state, call: call.into(), ..RuleScope::new(worktree) };
    if let (Ok(input), Some(Ok(call))) = (input, scope.call.get())
        && let Some(denial) = scope
            .guard_call(Ok(input))
            .or_else(|| guard_target_worktrees(host, payload, input, call, &worktree.layout.root))
    {
        return Ok(denial);
    }
    let call = scope.call.into_inner().context("the analysis of the call is missing")?;
    evaluate_call(context, &call, true)
}

/// Returns the denial, if any, by the rules of `worktrees`, which are the session's and have no loop.
pub fn guard_idle_worktrees(
    worktrees: &[Worktree],
    input: &Result<HookInput, PayloadError>,
) -> Option<HookReply> {
    let input = input.as_ref().map_err(|error| error.reason.as_str());
    worktrees.iter().find_map(|worktree| RuleScope::new(worktree).guard_call(input))
}

/// Returns the denial, if any, for a session that has no loop: by the rules of `worktrees`, or by another
/// worktree that the call acts on. `worktrees` is empty if `directory`, the session's, is in no repository.
pub fn guard_call_without_loop(
    host: Host,
    payload: &[u8],
    input: &Result<HookInput, PayloadError>,
    worktrees: &[Worktree],
    directory: &Utf8Path,
) -> Option<HookReply> {
    let directory = input.as_ref().map_or(directory, |input| &input.cwd);
    let standalone_worktree = worktrees.is_empty().then(|| Worktree::create_standalone(directory));
    let scope = RuleScope::new(worktrees.first().or(standalone_worktree.as_ref())?);
    let denial = scope.guard_call(input.as_ref().map_err(|error| error.reason.as_str()));
    denial.or_else(|| guard_idle_worktrees(worktrees.get(1..)?, input)).or_else(|| {
        // No loop is active and no rule denies the call, so a timeout allows it, as it does for `Hook::Session`.
        alarm::block_after(alarm::SHORT_TIMEOUT_SECONDS, host, Hook::Session);
        let input = input.as_ref().ok()?;
        let call = scope.analyze_call(input).as_ref().ok()?;
        guard_target_worktrees(host, payload, input, call, &scope.worktree.layout.root)
    })
}

/// Returns the first denial by the rules or the loop of a worktree that `call` acts on, other than the one at
/// `session_root`.
fn guard_target_worktrees(
    host: Host,
    payload: &[u8],
    input: &HookInput,
    call: &ToolCall,
    session_root: &Utf8Path,
) -> Option<HookReply> {
    find_target_worktrees(call, session_root).into_iter().find_map(|worktree| {
        let state = load_active_state(&worktree);
        let intact_state = state.as_ref().and_then(|state| state.as_ref().ok());
        let scope = RuleScope { state: intact_state, is_external: true, ..RuleScope::new(&worktree) };
        if let Some(denial) = scope.guard_call(Ok(input)) {
            return Some(denial);
        }
        let state = state?;
        let reply = catch_panic(|| {
            let call = analyze_input(input, &worktree, state.as_ref().ok());
            let context = HookContext { host, payload, input: Ok(input.clone()), worktree: &worktree, state };
            evaluate_call(context, &call, false)
        });
        let reply = reply.unwrap_or_else(|error| build_error_reply(&worktree, Hook::Tool, &error));
        (reply != HookReply::Allow).then_some(reply)
    })
}

/// Evaluates the gates of one loop on `call`. `may_claim` is `false` if the session's directory is outside
/// that loop's worktree.
fn evaluate_call(
    context: HookContext,
    call: &Result<ToolCall, String>,
    may_claim: bool,
) -> Result<HookReply> {
    let HookContext { host, payload, input, worktree, state } = context;
    let provided = ProvidedFacts { call: call.as_ref().ok(), ..ProvidedFacts::default() };
    if let Err(refusal) = evaluate_opening_gates(
        GateTrigger::Tool,
        state.as_ref().err(),
        call.as_ref().err().map(String::as_str),
        provided,
    ) {
        return Ok(deny_call(worktree, GateTrigger::Tool, &refusal));
    }
    let (Ok(input), Ok(call), Ok(state)) = (input, call, state) else {
        // While the state is damaged, the opening gates pass only read-only calls.
        return Ok(HookReply::Allow);
    };
    let session_owner = LoopOwner::from_session_id(&input.session);
    let contract = LoopFile::Round(0, RoundFile::Contract);
    let writes_contract = |access: &FileAccess| {
        access.mode == AccessMode::Write && worktree.layout.classify_path(&access.path) == Some(contract)
    };
    let claims_loop = match &state.owner {
        _ if !may_claim => false,
        LoopOwner::Unclaimed => true,
        LoopOwner::Session(_) => {
            state.owner != session_owner && state.round == 0 && call.file_accesses.iter().any(writes_contract)
        }
        LoopOwner::Driver => false,
    };
    let caller = HookCaller {
        owns_loop: claims_loop || [&session_owner, &LoopOwner::Driver].contains(&&state.owner),
        ..HookCaller::default()
    };
    let mut fact_source = WorktreeFacts::new(worktree, &state, GateTrigger::Tool);
    fact_source.session = Some(HostSession { host, id: &input.session, transcript: None, payload });
    let facts = fact_source.build_facts(ProvidedFacts { caller: Some(&caller), ..provided });
    if let Some(refusal) = collect_refusals(&facts) {
        let mut reply = deny_call(worktree, GateTrigger::Tool, &refusal);
        if let HookReply::Block { reason, .. } = &mut reply
            && let Some(hint) = host.get_spec().git_denial_hint
            && !call.git_actions.is_empty()
        {
            *reason += hint;
        }
        return Ok(reply);
    }
    if claims_loop && !worktree.store.is_child_of_lock_holder() {
        // The call passed the gates, so a write error is ignored here. The next stop reports it.
        let marker_path = worktree.store.get_path(PROMPT_PENDING_FILE_NAME);
        let claim_result =
            worktree.store.append_event(EntryDraft::new(LedgerEvent::Claimed { owner: session_owner }));
        let _ = claim_result.and_then(|state| disk::write_atomically(&marker_path, state.id));
    }
    let accepts_context =
        host == Host::Generic || host.get_adapter().format_context(Hook::Tool, "").is_some();
    let notice =
        (may_claim && caller.owns_loop && accepts_context).then(|| announce_amendment(worktree, &state));
    Ok(notice.flatten().map_or(HookReply::Allow, HookReply::AddContext))
}

fn analyze_input(
    input: &HookInput,
    worktree: &Worktree,
    state: Option<&LoopState>,
) -> Result<ToolCall, String> {
    let HookEvent::Tool(tool) = &input.event else { return Err("it is not a tool call".into()) };
    analyze_tool_call(worktree, tool, &input.cwd, state)
}

/// Returns the file accesses, git actions and program runs of `tool`, or the analysis limit that it exceeds.
pub fn analyze_tool_call(
    worktree: &Worktree,
    tool: &ToolInput,
    cwd: &Utf8Path,
    state: Option<&LoopState>,
) -> Result<ToolCall, String> {
    let watched_paths =
        if matches!(tool, ToolInput::Files(_)) { Vec::new() } else { list_watched_paths(worktree, state) };
    let (root, git_dir) = (&worktree.layout.root, &worktree.layout.git_dir);
    let analysis_context = AnalysisContext {
        cwd,
        root,
        git_dir,
        watched_paths: &watched_paths,
        watched_programs: &[],
        file_system: &FileSystem,
    };
    let mut call =
        ToolCall::from_tool(tool, &analysis_context, worktree).map_err(|limit| limit.to_string())?;
    for action in &mut call.git_actions {
        if let GitAction::SetHooksPath { value } = action
            && is_current_hooks_path(worktree, value.as_deref().map(str::as_bytes)).unwrap_or(false)
        {
            *action = GitAction::Other;
        }
    }
    Ok(call)
}

/// Returns the paths against which the analysis matches a recursive search, such as `find`, in a shell command.
fn list_watched_paths(worktree: &Worktree, state: Option<&LoopState>) -> Vec<Utf8PathBuf> {
    let layout = &worktree.layout;
    // The host's command files and the store's temporary files are omitted, so that a search for the
    // project's Markdown, scripts or empty files is allowed. The stop detects an altered command file.
    let is_command_file =
        |file: &GuardedFile| file.role == GuardedFileRole::Wiring && file.path.extension() == Some("md");
    let guarded_paths = state
        .iter()
        .flat_map(|state| &state.local.guarded_files)
        .filter(|file| !is_command_file(file))
        .map(|file| layout.root.join(&file.path))
        .filter(|path| !path.starts_with(&layout.loop_directory));
    let frozen_digests = state.iter().flat_map(|state| [&state.settings.plan, &state.settings.config]);
    [layout.store_directory.clone(), layout.loop_directory.clone()]
        .into_iter()
        .chain(["state.json", LEDGER_FILE_NAME].map(|name| worktree.store.get_path(name)))
        .chain(frozen_digests.map(|digest| worktree.store.get_frozen_path(digest)))
        .chain(guarded_paths)
        .collect()
}

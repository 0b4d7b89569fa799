//! Git's pre-commit hook, which evaluates the gates on the staged changes.

use anyhow::Result;
use gate_core::engine::evaluate_stage;
use gate_core::facts::ProvidedFacts;
use gate_core::gate::GateStage;
use gate_core::hook::HookReply;
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;
use gate_git::GitRepository;
use gate_hosts::{Hook, Host};
use gate_os::environment;

use super::alarm;
use super::failure::{build_error_reply, catch_panic};
use super::gates::{deny_call, evaluate_opening_gates};
use super::loop_lookup::load_active_state;
use super::output::{encode_reply, run_with_json_reply, write_output};
use crate::Worktree;
use crate::facts::WorktreeFacts;

/// Exceeds the default timeout of one git query.
const TIMEOUT_SECONDS: u32 = 90;

/// Runs the pre-commit hook and returns its exit code.
pub fn run_commit_hook() -> u8 {
    run_with_json_reply(Hook::Tool, process_commit)
}

fn process_commit() -> u8 {
    gate_os::debug_log::start_debug_log();
    let Ok(worktree) =
        environment::get_current_directory().and_then(|directory| Worktree::find_enclosing(&directory))
    else {
        return 0;
    };
    let Some(state) = load_active_state(&worktree) else { return 0 };
    if state.as_ref().is_ok_and(LoopState::is_paused_by_user) {
        return 0;
    }
    alarm::interrupt_after(TIMEOUT_SECONDS);
    alarm::block_after(TIMEOUT_SECONDS, Host::Generic, Hook::Tool);
    let reply = catch_panic(|| {
        if let Ok(state) = &state {
            unstage_untracked_plan(&worktree.git, state)?;
        }
        let gate_result =
            evaluate_opening_gates(GateTrigger::Commit, state.as_ref().err(), None, ProvidedFacts::default())
                .and_then(|()| {
                    let Ok(state) = &state else { return Ok(()) };
                    evaluate_stage(
                        GateStage::Mechanical,
                        &WorktreeFacts::new(&worktree, state, GateTrigger::Commit)
                            .build_facts(ProvidedFacts::default()),
                    )
                });
        Ok(gate_result.map_or_else(
            |refusal| deny_call(&worktree, GateTrigger::Commit, &refusal),
            |()| HookReply::Allow,
        ))
    });
    let reply = reply.unwrap_or_else(|error| build_error_reply(&worktree, Hook::Tool, &error));
    write_output(&encode_reply(Host::Generic, Hook::Tool, &reply))
}

/// Unstages an untracked plan that `git add -A` staged. An ignore rule would let `git clean -X` delete
/// the plan. A plan that is the only staged change, or is staged by force, stays for PLAN-07 to refuse.
fn unstage_untracked_plan(git: &GitRepository, state: &LoopState) -> Result<()> {
    let Some(plan) =
        state.local.get_plan_source().filter(|_| state.is_running() && !state.local.plan_tracked)
    else {
        return Ok(());
    };
    let staged_changes = git.list_staged_changes(&git.read_head_commit()?)?;
    let is_staged = staged_changes.iter().any(|change| change.path == plan.path && change.after.is_some());
    if is_staged && staged_changes.len() > 1 && !git.open_repository()?.is_path_ignored(&plan.path)? {
        git.remove_from_commit(&plan.path)?;
    }
    Ok(())
}

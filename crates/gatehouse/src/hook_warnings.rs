//! Warns when a loop's builder may be running without hooks, which hosts do not report.

use gate_core::state::LoopOwner;
use gate_loop::hook_settings::get_worktree_paths;
use gate_os::environment;

use crate::commands::Command;
use crate::context::CommandContext;

const NO_HOOK_WARNING: &str = "No hook has reached this loop, so this session is not guarded and its work cannot be \
    accepted. Stop, and ask the user to run `gatehouse doctor` in a terminal";

/// Returns the function that computes the warnings to print after `command` has run.
pub fn select_warning_function(command: &Command) -> fn(&CommandContext) -> Vec<String> {
    match command {
        Command::Start(_) => list_start_warnings,
        Command::Check => list_check_warnings,
        _ => |_| Vec::new(),
    }
}

/// Lists the host settings that would disable the hooks, if no session has claimed the loop yet.
fn list_start_warnings(context: &CommandContext) -> Vec<String> {
    let Some(worktree_paths) = find_unclaimed_worktree(context) else { return Vec::new() };
    gate_wiring::list_user_problems(&worktree_paths, environment::read_variable)
        .into_iter()
        .chain(gate_wiring::list_limitations(&worktree_paths, environment::read_variable))
        .collect()
}

/// Warns if the loop is unclaimed in an agent's shell: a working tool hook would have claimed it
/// before this command ran.
fn list_check_warnings(context: &CommandContext) -> Vec<String> {
    Vec::from_iter(
        context
            .detect_agent_shell()
            .and_then(|_| find_unclaimed_worktree(context))
            .map(|_| NO_HOOK_WARNING.into()),
    )
}

fn find_unclaimed_worktree(context: &CommandContext) -> Option<gate_wiring::WorktreePaths> {
    let worktree = context.open_worktree().ok()?;
    (worktree.store.load_active_state().ok()?.owner == LoopOwner::Unclaimed)
        .then(|| get_worktree_paths(&worktree))
}

//! The entry points of the hooks. [`run_hook`] reads the host's payload, finds the active loop, calls
//! the event's handler and writes the reply.
//!
//! While a loop is active, every error, panic and timeout blocks the action. Without a loop, a call is
//! denied only if it breaks a rule, modifies code during planning or violates the gates of another worktree's
//! loop, and a stop is blocked only under `always_on`.

mod alarm;
mod always_on;
mod commit;
mod delivery;
mod failure;
mod gates;
mod input;
mod loop_lookup;
mod output;
mod rules;
mod session;
mod stop;
mod targets;
mod tool;

use anyhow::Result;
use gate_core::facts::StoreDamage;
use gate_core::hook::{HookEvent, HookInput, HookReply};
use gate_core::state::LoopState;
pub use gate_hosts::{Hook, Host};
use gate_hosts::{HookOutput, PayloadError};
use gate_os::debug_log::start_debug_log;
use gate_os::environment;

pub use self::commit::run_commit_hook;
use self::delivery::{EventDelivery, is_answered_elsewhere};
use self::failure::{build_error_reply, catch_panic};
pub use self::loop_lookup::find_loop_worktree;
use self::loop_lookup::{SessionWorktrees, find_session_worktrees, list_search_directories};
use self::output::{render_reply, run_with_json_reply, write_output};
pub use self::session::{SlashCommand, SlashCommandHandler};
pub use self::tool::analyze_tool_call;
use crate::Worktree;
use crate::planning_guard::guard_planning;

/// The input of an event handler: one host event in a worktree whose loop is active or damaged.
struct HookContext<'a> {
    host: Host,
    payload: &'a [u8],
    input: Result<HookInput, PayloadError>,
    worktree: &'a Worktree,
    state: Result<LoopState, StoreDamage>,
}

type EventHandler = fn(HookContext) -> Result<HookReply>;

pub fn run_tool_hook() -> u8 {
    run_hook(Hook::Tool, tool::handle_tool_call, |_| Ok(None))
}

pub fn run_stop_hook() -> u8 {
    run_hook(Hook::Stop, stop::handle_stop, |_| Ok(None))
}

/// `handle_command` runs a slash command that the user typed in the host, with or without a loop.
pub fn run_session_hook(handle_command: SlashCommandHandler) -> u8 {
    run_hook(Hook::Session, session::handle_session_event, handle_command)
}

/// Reads the payload from stdin, passes it to `handle_event` if a loop is active, and writes the
/// reply in the host's format. Returns the exit code.
fn run_hook(hook: Hook, handle_event: EventHandler, handle_command: SlashCommandHandler) -> u8 {
    run_with_json_reply(hook, || process_event(hook, handle_event, handle_command))
}

fn process_event(hook: Hook, handle_event: EventHandler, handle_command: SlashCommandHandler) -> u8 {
    start_debug_log();
    alarm::interrupt_after(alarm::SHORT_TIMEOUT_SECONDS);
    let (host_argument, is_plugin) = input::parse_arguments();
    let stdin = input::read_stdin().map(|bytes| &*bytes.leak());
    let payload = stdin.clone().unwrap_or_default();
    let wired_host = host_argument.clone().unwrap_or(Host::Claude);
    let host = gate_hosts::identify_caller(wired_host, payload);
    delivery::set_delivery(EventDelivery { caller: host, hook, payload, wired_host, is_plugin });
    let current_directory = environment::get_current_directory().unwrap_or_else(|_| "/".into());
    let input = input::parse_input(host_argument.map(|_| host), hook, stdin, &current_directory);
    let send_reply = |reply| write_output(&render_reply(host, hook, reply));

    if let Ok(input @ HookInput { event: HookEvent::SlashCommand { name, .. }, .. }) = &input
        && name.starts_with("gatehouse:")
    {
        if delivery::defers_slash_command(input, is_plugin) {
            return 0;
        }
        if let Some(reply) = session::run_slash_command(input, handle_command) {
            return send_reply(reply);
        }
    }

    alarm::block_after(alarm::SHORT_TIMEOUT_SECONDS, host, hook);
    let directories = list_search_directories(host, hook, &input, &current_directory);
    let SessionWorktrees { active, idle } = find_session_worktrees(directories, hook);
    match active {
        // A tool call is tested only when it is denied, because an allowed call must write nothing.
        Some((worktree, _)) if hook != Hook::Tool && is_answered_elsewhere(&worktree) => 0,
        Some((worktree, state)) => {
            if hook == Hook::Tool
                && let Some(denial) = tool::guard_idle_worktrees(&idle, &input)
            {
                return send_reply(denial);
            }
            let context = HookContext { host, payload, input, worktree: &worktree, state };
            write_output(&run_event_handler(hook, handle_event, context))
        }
        None if hook == Hook::Tool => {
            let denial = tool::guard_call_without_loop(host, payload, &input, &idle, &current_directory)
                .or_else(|| guard_planning_session(idle.first()?, input.as_ref().ok()?));
            denial.filter(|_| !idle.first().is_some_and(is_answered_elsewhere)).map_or(0, send_reply)
        }
        None => {
            input.map_or(0, |input| send_reply(always_on::handle_turn_event(host, payload, &input, &idle)))
        }
    }
}

/// Calls `handle_event` and renders its reply. An error or a panic yields the error reply of `hook`.
fn run_event_handler(hook: Hook, handle_event: EventHandler, context: HookContext) -> HookOutput {
    let (host, worktree) = (context.host, context.worktree);
    let reply = catch_panic(|| handle_event(context))
        .unwrap_or_else(|error| build_error_reply(worktree, hook, &error));
    render_reply(host, hook, reply)
}

/// Returns the denial, if any, by the planning ban of `worktree`, which has no loop.
fn guard_planning_session(worktree: &Worktree, input: &HookInput) -> Option<HookReply> {
    catch_panic(|| guard_planning(worktree, input)).ok().filter(|reply| *reply != HookReply::Allow)
}

#[cfg(test)]
mod tests {
    use camino::Utf8Path;
    use gate_core::exit_codes::EXIT_INTERNAL_ERROR;

    use super::*;

    #[test]
    fn blocks_tool_call_and_stop_but_not_prompt_on_panic() {
        let directory = tempfile::tempdir().unwrap();
        git2::Repository::init(&directory).unwrap();
        let worktree = &Worktree::find_enclosing(Utf8Path::from_path(directory.path()).unwrap()).unwrap();
        std::fs::create_dir(&worktree.layout.store_directory).unwrap();
        let hosts =
            Host::AGENTS.map(|host| (host, 2)).into_iter().chain([(Host::Generic, EXIT_INTERNAL_ERROR)]);
        let (mut actual, mut expected) = (Vec::new(), Vec::new());
        for (host, block_exit_code) in hosts {
            // A stop that the ledger cannot record is released after five blocks.
            worktree.store.clear_block_count();
            for hook in Hook::ALL {
                let input = Err(PayloadError { reason: String::new(), cwd: None });
                let context =
                    HookContext { host, payload: b"", input, worktree, state: Ok(LoopState::default()) };
                let HookOutput { exit_code, stdout, stderr } =
                    run_event_handler(hook, |_| panic!("out of range"), context);
                actual.push((
                    host,
                    hook,
                    exit_code,
                    (stdout + &stderr).contains("internal panic: out of range"),
                ));
                expected.push((host, hook, if hook == Hook::Session { 0 } else { block_exit_code }, true));
            }
        }
        // Restores the default panic hook, so that a failed assertion prints its message.
        drop(std::panic::take_hook());
        assert_eq!(actual, expected);
    }
}

//! Passes prompts and stops to [`crate::always_on`] while no loop is active.

use std::time::{Duration, Instant};

use gate_checks::RunContext;
use gate_core::config::CONFIG_FILE_NAME;
use gate_core::hook::{HookEvent, HookInput, HookReply};
use gate_hosts::{Hook, Host};

use super::alarm;
use super::delivery::is_answered_elsewhere;
use super::failure::catch_panic;
use crate::Worktree;
use crate::always_on::{TurnFile, build_unchecked_reply};

/// The checks time out this long before the alarm, which leaves time to report that.
const DEADLINE_MARGIN_SECONDS: u32 = 5 * 60;

/// Never blocks a prompt, and allows a stop after any error or timeout. `worktrees` are the session's,
/// innermost first.
pub fn handle_turn_event(host: Host, payload: &[u8], input: &HookInput, worktrees: &[Worktree]) -> HookReply {
    // The agent may have changed to a submodule or a nested repository since the prompt.
    let is_project = |worktree: &&Worktree| {
        TurnFile::new(worktree, &input.session).exists()
            || worktree.layout.root.join(CONFIG_FILE_NAME).exists()
    };
    let Some(worktree) = worktrees.iter().find(is_project).or(worktrees.first()) else {
        return HookReply::Allow;
    };
    alarm::block_after(alarm::SHORT_TIMEOUT_SECONDS, host, Hook::Session);
    let turn_file = TurnFile::new(worktree, &input.session);
    let begin_turn = || match catch_panic(|| turn_file.handle_prompt(payload)) {
        Ok(()) => HookReply::Allow,
        Err(error) => {
            // The file would otherwise charge the user's edits since the previous turn to this one.
            turn_file.remove_file();
            HookReply::AddContext(format!(
                "gatehouse: tell the user that `always_on` cannot check this turn: {error:#}"
            ))
        }
    };
    match input.event {
        HookEvent::Prompt => begin_turn(),
        // A harness may deliver the first prompt without an event.
        HookEvent::SessionStart { .. } if !turn_file.exists() => begin_turn(),
        HookEvent::Stop { .. } => {
            alarm::block_after(alarm::LONG_TIMEOUT_SECONDS, host, Hook::Session);
            let timeout = Duration::from_secs((alarm::LONG_TIMEOUT_SECONDS - DEADLINE_MARGIN_SECONDS).into());
            let run_context =
                RunContext { deadline: Some(Instant::now() + timeout), report_progress: &|_| {} };
            catch_panic(|| turn_file.handle_stop(&run_context, || is_answered_elsewhere(worktree)))
                .unwrap_or_else(|error| build_unchecked_reply(&error))
        }
        _ => HookReply::Allow,
    }
}

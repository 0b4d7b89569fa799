//! Converts a hook's errors and panics to replies.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use gate_core::exit_codes::EXIT_INTERNAL_ERROR;
use gate_core::hook::HookReply;
use gate_core::text::to_single_line;
use gate_hosts::Hook;

use super::stop;
use crate::Worktree;

#[cfg(panic = "abort")]
compile_error!("hooks require panic = \"unwind\" to convert a panic to a reply");

/// Runs `operation` and converts a panic to an error, without printing the panic message.
pub fn catch_panic<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::set_hook(Box::new(|_| {}));
    catch_unwind(AssertUnwindSafe(operation)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("internal panic: {}", message.unwrap_or("no message")))
    })
}

/// Returns the reply to an internal `error` in the loop of `worktree`. A blocked stop is also recorded.
pub fn build_error_reply(worktree: &Worktree, hook: Hook, error: &anyhow::Error) -> HookReply {
    match (hook, build_internal_error_reply(hook, error)) {
        (Hook::Stop, HookReply::Block { reason, .. }) => stop::build_error_reply(worktree, error, reason),
        (_, reply) => reply,
    }
}

/// Returns a block for a tool call or a stop, and a warning for a session event.
pub fn build_internal_error_reply(hook: Hook, error: &anyhow::Error) -> HookReply {
    let reason = format!(
        "gatehouse could not decide, so it refuses: {}\nTry once more. If it fails again, tell the user, who can \
         run gatehouse doctor, gatehouse pause or gatehouse cancel in a terminal.",
        to_single_line(&format!("{error:#}"), 2000)
    );
    match hook {
        Hook::Session => HookReply::AddContext(reason),
        Hook::Tool | Hook::Stop => HookReply::block_without_gate(EXIT_INTERNAL_ERROR, reason),
    }
}

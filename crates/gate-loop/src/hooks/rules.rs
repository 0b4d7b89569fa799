//! Enforces a worktree's rules in the tool hook, with or without a loop, and records each denial.

use std::cell::OnceCell;

use gate_core::call::ToolCall;
use gate_core::facts::ProvidedFacts;
use gate_core::hook::{HookEvent, HookInput, HookReply};
use gate_core::refusal::Refusal;
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;
use gate_hosts::Hook;

use super::delivery::is_answered_elsewhere;
use super::failure::{build_error_reply, catch_panic};
use super::gates::{deny_call, evaluate_opening_gates};
use super::targets::analyze_without_loop;
use crate::Worktree;
use crate::rules::RuleGuard;

/// A worktree whose rules apply to a tool call.
pub(super) struct RuleScope<'a> {
    pub worktree: &'a Worktree,
    /// The state of the worktree's loop, if it is active and intact.
    pub state: Option<&'a LoopState>,
    /// Whether the call acts on the worktree from a session that is elsewhere.
    pub is_external: bool,
    /// The call's analysis in this worktree. If the caller has none, it is computed only where there are rules.
    pub call: OnceCell<Result<ToolCall, String>>,
}

impl<'a> RuleScope<'a> {
    pub fn new(worktree: &'a Worktree) -> Self {
        Self { worktree, state: None, is_external: false, call: OnceCell::new() }
    }

    pub fn analyze_call(&self, input: &HookInput) -> &Result<ToolCall, String> {
        self.call.get_or_init(|| analyze_without_loop(input, self.worktree))
    }

    /// Returns the denial of `input`, if any, and records it. `input` may be the error of an invalid payload.
    pub fn guard_call(&self, input: Result<&HookInput, &str>) -> Option<HookReply> {
        Some(match catch_panic(|| self.find_refusal(input)).transpose()? {
            Err(error) => build_error_reply(self.worktree, Hook::Tool, &error),
            Ok(refusal) if self.state.is_some() => deny_call(self.worktree, GateTrigger::Tool, &refusal),
            Ok(_) if is_answered_elsewhere(self.worktree) => HookReply::Allow,
            Ok(refusal) => {
                // The call is denied even if the log cannot be written.
                let _ = gate_store::rule_denials::append_denial(&self.worktree.layout.common_dir, &refusal);
                HookReply::from_refusal(&refusal, refusal.to_string())
            }
        })
    }

    fn find_refusal(&self, input: Result<&HookInput, &str>) -> anyhow::Result<Option<Refusal>> {
        let Some(mut guard) = RuleGuard::load_rules(self.worktree, self.state)? else { return Ok(None) };
        guard.is_removable = self.is_external;
        let reason = match input {
            Ok(input @ HookInput { event: HookEvent::Tool(tool), .. }) => match self.analyze_call(input) {
                Ok(call) => return guard.find_refusal(tool, &input.cwd, call),
                Err(reason) => reason,
            },
            Ok(_) => return Ok(None),
            Err(reason) => reason,
        };
        Ok(evaluate_opening_gates(GateTrigger::Tool, None, Some(reason), ProvidedFacts::default()).err())
    }
}

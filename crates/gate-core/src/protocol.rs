//! The JSON protocol of the hooks under `--host generic --json`.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::hook::HookReply;

/// The event that a harness writes to a hook's stdin. Other fields are ignored.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct GenericHookInput {
    /// Identifies one builder, and is the same in all its events.
    #[schemars(pattern(r"\S"))]
    pub session_id: String,
    /// The builder's working directory. Defaults to that of the hook process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// `PreToolUse`, `Stop`, `SessionStart` or `UserPromptSubmit`. Only the session hook requires it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_event_name: Option<String>,
    /// Required by the tool hook: `Bash`, `Read`, `Write`, `Edit`, `Grep`, `Glob` or any other name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub tool_name: Option<String>,
    /// The tool's arguments, such as `command` or `file_path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_input: Option<Map<String, Value>>,
}

/// The one object that a hook writes to stdout.
#[derive(Debug, Serialize, JsonSchema)]
pub struct GenericHookReply<'a> {
    pub decision: HookDecision,
    /// True only in the reply to the stop that completes a loop.
    pub accepted: bool,
    /// The reasons for a `block`. Empty for an internal error or a timeout, which no gate decided.
    pub faults: &'a [ReportedFault],
    /// The text for the model, if there is any.
    pub prompt: Option<&'a str>,
    /// The text for the user, if there is any.
    pub message: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookDecision {
    /// Run the tool call, or let the agent stop.
    Allow,
    /// Refuse the tool call or the stop, and give `prompt` to the model.
    Block,
    /// The stop has no fault and the loop continues. Give `prompt` to the model.
    Continue,
    /// The agent may stop, but nothing is accepted. Show `message` to the user.
    Release,
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ReportedFault {
    /// The id of the gate, such as `GIT-02`.
    pub gate: String,
    pub problem: String,
    pub remedy: String,
    /// The file at fault, relative to the worktree root if it is inside the worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl<'a> From<&'a HookReply> for GenericHookReply<'a> {
    fn from(reply: &'a HookReply) -> Self {
        let allow =
            Self { decision: HookDecision::Allow, accepted: false, faults: &[], prompt: None, message: None };
        match reply {
            HookReply::Allow => allow,
            HookReply::AddContext(text) => Self { prompt: Some(text), ..allow },
            HookReply::Accepted(text) => Self { accepted: true, message: Some(text), ..allow },
            HookReply::Notice(text) => Self { message: Some(text), ..allow },
            HookReply::Released(text) => {
                Self { decision: HookDecision::Release, message: Some(text), ..allow }
            }
            HookReply::Continue(text) => {
                Self { decision: HookDecision::Continue, prompt: Some(text), ..allow }
            }
            HookReply::Block { reason, faults, .. } => {
                Self { decision: HookDecision::Block, faults, prompt: Some(reason), ..allow }
            }
        }
    }
}

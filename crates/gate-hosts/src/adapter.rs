//! The interface that every host module implements.

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::{HookReply, HostTask, ToolInput};
use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use crate::json::RawObject;
use crate::review::failure::build_exit_failure;
use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{ApprovalStatus, CommandDocument, PluginPackage, TrustContext};
use crate::{BuilderRequest, EventKind, Hook, HookOutput, VariableLookup, reply};

/// The constant properties of a host. Project paths are relative to the worktree root.
pub struct HostSpec {
    /// The value of `--host`, which is also the name of the client's program.
    pub name: &'static str,

    /// The events that `install` registers, by the host's name for each.
    pub wired_events: &'static [(&'static str, EventKind)],
    /// Other events that the hooks accept if the user registers them.
    pub optional_events: &'static [(&'static str, EventKind)],
    /// The name of the tool that runs shell commands.
    pub shell_tool: &'static str,
    /// The name of the tool that replaces the agent's task list. It is empty if there is none.
    pub task_list_tool: &'static str,
    /// Whitespace-separated tools that access no file. A subagent's tool calls fire their own hooks.
    pub fileless_tools: &'static str,
    /// Text to append to the reason when a git command is denied.
    pub git_denial_hint: Option<&'static str>,

    /// The shell that runs a hook command.
    pub hook_shell: &'static str,
    /// Whether a hook may start outside the project, as in a nested repository that the agent has entered.
    pub hooks_follow_cd: bool,
    /// Variables that a hook receives with the session's initial directory, the host's own first.
    pub project_directory_variables: &'static [&'static str],
    /// Variables that are set in the agent's shell, excluding settings that a user may export.
    pub marker_variables: &'static [&'static str],
    /// Whitespace-separated prefixes of the variables that bind a process to a session or project.
    /// Credentials and endpoints must not match.
    pub session_variable_prefixes: &'static str,
    /// Whitespace-separated prefixes of the variables that change how a hook starts.
    pub hook_variable_prefixes: &'static str,

    /// The project file to which `install` adds the hooks.
    pub hooks_file: Option<&'static str>,
    /// Other project files that can disable hooks.
    pub other_settings_files: &'static [&'static str],
    /// Whether, in a linked worktree, the host reads `hooks_file` from the main worktree.
    pub reads_main_worktree_hooks: bool,
    pub allows_json_comments: bool,
    pub allows_bom: bool,
    /// Whether the user's approval of a handler is keyed by its index in `hooks_file`.
    pub approves_by_index: bool,
    /// Variables, with values, that `install` sets under `env` in `hooks_file`.
    pub required_variables: &'static [(&'static str, &'static str)],
    /// Paths of a slash command's file in a project and in this repository. `{name}` is the command name.
    pub command_path_templates: Option<(&'static str, &'static str)>,

    /// The settings file in the user's configuration directory.
    pub user_settings_file: &'static str,
    /// Files in the user's configuration directory that a reviewer loads as instructions.
    pub user_instruction_files: &'static [&'static str],
    /// A file name that a reviewer loads as instructions from any directory that it reads.
    pub autoloaded_file_name: Option<&'static str>,
    /// Whether `gatehouse ask` enables web search even without `--web`.
    pub always_searches_web: bool,
    /// Whether the builder's sandbox allows writes to the git directory.
    pub can_commit: bool,
}

/// The behaviour that differs between hosts. A default applies to a host that lacks the feature.
pub trait HostAdapter {
    fn get_spec(&self) -> &'static HostSpec;

    // Payloads

    /// Returns whether this client sent `payload` to a hook that was installed for `wired_host_name`.
    fn is_caller(&self, _wired_host_name: &str, _payload: &[u8]) -> bool {
        false
    }

    /// Returns the id of the parent session, if the payload's `fields` show a subagent with an id of its own.
    fn find_parent_session(&self, _fields: &RawObject) -> Option<String> {
        None
    }

    /// Returns whether a session end identifies the session that `/clear` replaces. If none does, the new
    /// session must not inherit a loop.
    fn reports_cleared_session(&self) -> bool {
        true
    }

    /// Returns a tool name that overrides `tool_name` in the payload's `fields`.
    fn resolve_tool_name(&self, _fields: &RawObject) -> Option<String> {
        None
    }

    /// Returns the effect of calling the built-in tool `name`, or `None` if this host has no such tool.
    fn classify_tool(&self, _name: &str, _arguments: &RawObject) -> Result<Option<ToolInput>, String> {
        Ok(None)
    }

    /// Returns the content that the file tool `name` produces from `original`, if it is predictable.
    fn predict_edit(&self, _name: &str, _arguments: &RawObject, _original: &str) -> Option<String> {
        None
    }

    /// Returns the tool calls in one transcript `record`. Each has its tool's name under `name`.
    fn list_transcript_calls<'a>(&self, _record: &RawObject<'a>) -> Option<Vec<RawObject<'a>>> {
        None
    }

    /// Parses a `call` of [`HostSpec::task_list_tool`]. Returns `None` if the host rejected the call.
    fn parse_task_list(&self, _call: &RawObject) -> Option<Vec<HostTask>> {
        None
    }

    /// Returns the task list that a script in the transcript `record` sets, or the reason that it is unknown.
    fn parse_task_script(&self, _record: &RawObject) -> Option<Result<Vec<HostTask>, String>> {
        None
    }

    // Replies

    /// Encodes `reply` as an exit code and output streams. By default, exit code 2 blocks, with the
    /// reason on stderr.
    fn encode_reply(&self, hook: Hook, reply: &HookReply) -> HookOutput {
        let format_user_message = |text| json!({"systemMessage": text}).to_string();
        match reply {
            // Print nothing: an explicit `allow` makes Claude Code skip the user's permission prompt.
            HookReply::Allow => HookOutput::default(),
            HookReply::Block { reason, .. } | HookReply::Continue(reason) => {
                // Codex ignores a block whose reason is blank.
                let reason = if reason.trim().is_empty() { "Blocked by gatehouse." } else { reason };
                HookOutput::new(2, &self.format_block(reason), reason)
            }
            HookReply::AddContext(text) => HookOutput::new(
                0,
                &self.format_context(hook, text).unwrap_or_else(|| format_user_message(text)),
                "",
            ),
            HookReply::Accepted(text) | HookReply::Notice(text) | HookReply::Released(text) => {
                HookOutput::new(0, &format_user_message(text), "")
            }
        }
    }

    /// Returns the stdout of a hook that blocks with `reason`.
    fn format_block(&self, reason: &str) -> String {
        json!({"decision": "block", "reason": reason}).to_string()
    }

    /// Returns the stdout that adds `text` to the model's context, or `None` if `hook` cannot add any.
    fn format_context(&self, hook: Hook, text: &str) -> Option<String> {
        (hook == Hook::Session).then(|| reply::format_plain_context(text))
    }

    /// Returns the reason that the model receives if the host interprets `output` as a block.
    fn decode_block_reason(&self, hook: Hook, output: &HookOutput) -> Option<String>;

    // Environment

    /// Returns whether `marker` may also be set in the user's own terminal.
    fn is_marker_ambiguous(&self, _marker: &str, _get_variable: VariableLookup) -> bool {
        false
    }

    /// Returns the user's configuration directory for this host.
    fn find_config_directory(&self, _get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        None
    }

    /// Returns the directory that contains one JSON file for each task of `session_id`.
    fn find_task_directory(&self, _session_id: &str, _get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        None
    }

    // Settings

    /// Builds the settings entry that runs `command` for `event`.
    fn build_handler(&self, event: EventKind, command: &str) -> Value {
        crate::settings::build_default_handler(event, command)
    }

    /// Returns the project path and the content of the extension that runs the commands in
    /// [`HostSpec::hooks_file`], for a host that cannot run them itself.
    fn get_extension_file(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Returns a top-level key of `settings` whose type makes the host discard the whole file.
    fn find_mistyped_key(&self, settings: &Value) -> Option<&'static str> {
        settings.get("hooks").is_some_and(|hooks| !hooks.is_object()).then_some("hooks")
    }

    /// Returns the keys in `settings` whose values disable the gatehouse hooks.
    fn find_disabling_keys(&self, _settings: &Value) -> Vec<&'static str> {
        Vec::new()
    }

    /// Returns whether `hooks_file_settings` overrides disabling keys in the other project files.
    fn has_enabling_override(&self, _hooks_file_settings: &Value) -> bool {
        false
    }

    /// Returns the content of the file that defines a slash command.
    fn format_command_file(&self, document: &CommandDocument) -> String {
        document.body.clone()
    }

    /// Builds the plugin that supplies the hooks without `gatehouse install`.
    fn build_plugin(&self) -> Option<PluginPackage> {
        None
    }

    // Diagnostics

    /// Lists the approvals that the user must give before the host runs the hooks, each with its remedy.
    fn list_trust_problems(&self, _context: &TrustContext) -> Vec<String> {
        Vec::new()
    }

    /// Starts the client in `root` and queries whether it will run the hooks.
    fn query_approval(&self, _root: &Utf8Path) -> Option<ApprovalStatus> {
        None
    }

    /// Describes the conditions under which correctly installed hooks do not run.
    fn describe_limitation(&self, _root: &Utf8Path, _get_variable: VariableLookup) -> Option<String> {
        None
    }

    // Reviewer and builder

    /// Returns whether the client at `program` has credentials. Must not use the network.
    fn is_logged_in(&self, _program: &Utf8Path) -> bool {
        true
    }

    /// Adds the reviewer's arguments and environment to `command`, and returns its stdin.
    fn prepare_review(
        &self,
        request: &ModelRequest,
        directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<String>;

    /// Extracts the response from the `output` of a reviewer that exited, and records its `usage`.
    fn parse_review(
        &self,
        request: &ModelRequest,
        output: &CapturedOutput,
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure>;

    /// Configures `command` as an unattended builder that reads its prompt from stdin. It must run the
    /// gatehouse tool hook without `install`, and must not approve any hook of the project. `directory` is
    /// private, and exists until the process exits.
    fn prepare_builder(
        &self,
        _request: &BuilderRequest,
        _directory: &ReviewDirectory,
        _command: &mut Command,
    ) -> io::Result<()> {
        Err(io::Error::other(format!("{} cannot be a builder", self.get_spec().name)))
    }

    /// Extracts the final message from the `output` of a builder, and records its `usage`. `output.stdout`
    /// contains both streams, and its middle may be omitted.
    fn parse_builder_output(
        &self,
        output: &CapturedOutput,
        _usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        match output.exit_reason.is_success() {
            true => Ok(String::new()),
            false => Err(build_exit_failure(FailureKind::Crashed, output)),
        }
    }

    /// Adds to `usage` what a reviewer or a builder recorded in `directory` instead of its output.
    fn read_usage_files(&self, _directory: &ReviewDirectory, _usage: &mut ModelUsage) {}

    /// Returns whether the client reports `ModelUsage::cost_usd`, which `max_cost_usd` requires.
    fn reports_cost(&self) -> bool {
        false
    }
}

//! The adapter for Codex.

pub mod approval;
mod client;
pub(super) mod patch;
mod script;

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::{FileOperation, HostTask, ToolInput};
use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::find_user_directory;
use gate_os::process::CapturedOutput;
use serde_json::Value;

use crate::hosts::commands::is_command_successful;
use crate::json::RawObject;
use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{ApprovalStatus, CommandDocument, TrustContext};
use crate::{BuilderRequest, EventKind, Hook, HookOutput, HostAdapter, HostSpec, VariableLookup, tools};

const SPEC: HostSpec = HostSpec {
    name: "codex",
    wired_events: &[
        ("PreToolUse", EventKind::ToolCall),
        ("Stop", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("SessionEnd", EventKind::SessionEnd),
        ("UserPromptSubmit", EventKind::Prompt),
    ],
    optional_events: &[("PermissionRequest", EventKind::ToolCall), ("PostToolUse", EventKind::ToolResult)],
    shell_tool: "Bash",
    task_list_tool: "update_plan",
    fileless_tools: "close_agent request_user_input send_input spawn_agent update_plan wait_agent web_search",
    // Some versions of Codex do not report the `workdir` of a command to hooks.
    git_denial_hint: Some(
        "\nIf `workdir` names another repository, put that directory in the command, as in \
         `git -C DIRECTORY …`; Codex may omit `workdir` from the hook's input.",
    ),
    hook_shell: "bash",
    hooks_follow_cd: false,
    project_directory_variables: &[],
    marker_variables: &["CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_CI"],
    session_variable_prefixes: "CODEX_THREAD_ID CODEX_SESSION_ID CODEX_CI CODEX_SANDBOX",
    hook_variable_prefixes: "",
    hooks_file: Some(".codex/hooks.json"),
    other_settings_files: &[".codex/config.toml"],
    reads_main_worktree_hooks: true,
    allows_json_comments: false,
    allows_bom: false,
    approves_by_index: true,
    required_variables: &[],
    command_path_templates: Some((
        ".codex/skills/gatehouse-{name}/SKILL.md",
        "plugins/codex/skills/gatehouse-{name}/SKILL.md",
    )),
    user_settings_file: "config.toml",
    user_instruction_files: &["AGENTS.md", "AGENTS.override.md"],
    autoloaded_file_name: None,
    always_searches_web: false,
    can_commit: false,
};

pub struct Adapter;

impl HostAdapter for Adapter {
    fn get_spec(&self) -> &'static HostSpec {
        &SPEC
    }

    /// `/clear` fires no session end, and the next session start does not name its predecessor.
    fn reports_cleared_session(&self) -> bool {
        false
    }

    fn classify_tool(&self, name: &str, arguments: &RawObject) -> Result<Option<ToolInput>, String> {
        Ok(Some(match name {
            "Bash" => tools::parse_shell_call(arguments)?,
            "apply_patch" => ToolInput::Files(patch::list_file_uses(&arguments.require_string("command")?)),
            "view_image" => tools::parse_file_call(FileOperation::Read, arguments, "path")?,
            _ => return Ok(None),
        }))
    }

    fn predict_edit(&self, name: &str, arguments: &RawObject, original: &str) -> Option<String> {
        (name == "apply_patch").then(|| patch::apply_patch(&arguments.get_string("command")?, original))?
    }

    fn list_transcript_calls<'a>(&self, record: &RawObject<'a>) -> Option<Vec<RawObject<'a>>> {
        Some(vec![record.get_object("payload")?])
    }

    fn parse_task_list(&self, call: &RawObject) -> Option<Vec<HostTask>> {
        tools::parse_task_array(&serde_json::from_str(&call.get_string("arguments")?).ok()?, "plan", "step")
    }

    fn parse_task_script(&self, record: &RawObject) -> Option<Result<Vec<HostTask>, String>> {
        script::parse_task_list(&record.get_object("payload")?)
    }

    fn decode_block_reason(&self, _hook: Hook, output: &HookOutput) -> Option<String> {
        (output.exit_code == 2 && !output.stderr.trim().is_empty()).then(|| output.stderr.clone())
    }

    fn find_config_directory(&self, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        find_user_directory(get_variable, "CODEX_HOME", ".codex")
    }

    fn find_disabling_keys(&self, settings: &Value) -> Vec<&'static str> {
        let keys = [("hooks", "features.hooks"), ("codex_hooks", "features.codex_hooks")];
        keys.into_iter()
            .filter_map(|(feature, key)| (settings["features"][feature] == false).then_some(key))
            .collect()
    }

    fn format_command_file(&self, document: &CommandDocument) -> String {
        crate::settings::format_skill_file(document)
    }

    fn list_trust_problems(&self, context: &TrustContext) -> Vec<String> {
        approval::list_trust_problems(context)
    }

    fn query_approval(&self, root: &Utf8Path) -> Option<ApprovalStatus> {
        Some(approval::query_approval(root))
    }

    fn is_logged_in(&self, program: &Utf8Path) -> bool {
        client::has_external_credentials() || is_command_successful(program, &["login", "status"])
    }

    fn prepare_review(
        &self,
        request: &ModelRequest,
        directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<String> {
        client::prepare_review(request, directory, command)
    }

    fn parse_review(
        &self,
        _request: &ModelRequest,
        output: &CapturedOutput,
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_review(output, usage)
    }

    fn prepare_builder(
        &self,
        request: &BuilderRequest,
        _directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<()> {
        client::prepare_builder(request, command)
    }

    fn parse_builder_output(
        &self,
        output: &CapturedOutput,
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_review(output, usage)
    }
}

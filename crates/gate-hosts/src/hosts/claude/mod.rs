//! The adapter for Claude Code.

mod builder;
mod client;

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::FileOperation::{Read, Write};
use gate_core::hook::{HostTask, ToolInput};
use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::find_user_directory;
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use crate::environment::get_nonempty_variable;
use crate::hosts::commands::is_command_successful;
use crate::json::RawObject;
use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{CommandDocument, PLUGIN_NAME, PluginPackage};
use crate::{
    BuilderRequest, EventKind, Hook, HookOutput, HostAdapter, HostSpec, VariableLookup, reply, tools,
};

/// Claude Code replaces context of this many UTF-16 code units or more with a short preview.
const CONTEXT_LIMIT: usize = 10_000;
/// Limits the cost of `MultiEdit`, in which each edit copies the file. Real calls have far fewer edits.
const MAX_EDIT_COUNT: usize = 1000;

pub const SPEC: HostSpec = HostSpec {
    name: "claude",
    wired_events: &[
        ("PreToolUse", EventKind::ToolCall),
        ("Stop", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("SessionEnd", EventKind::SessionEnd),
        ("UserPromptSubmit", EventKind::Prompt),
        ("UserPromptExpansion", EventKind::SlashCommand),
        ("ConfigChange", EventKind::SettingsChange),
    ],
    optional_events: &[
        ("PermissionRequest", EventKind::ToolCall),
        ("PostToolUse", EventKind::ToolResult),
        ("PostToolUseFailure", EventKind::ToolResult),
        ("SubagentStop", EventKind::UngatedStop),
        ("StopFailure", EventKind::UngatedStop),
    ],
    shell_tool: "Bash",
    task_list_tool: "TodoWrite",
    fileless_tools: "Agent AskUserQuestion BashOutput CronCreate CronDelete CronList EnterPlanMode \
        EnterWorktree ExitPlanMode ExitWorktree KillShell ScheduleWakeup SendMessage Skill SlashCommand \
        StructuredOutput Task TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite \
        ToolSearch WebFetch WebSearch",
    git_denial_hint: None,
    hook_shell: "sh",
    hooks_follow_cd: true,
    project_directory_variables: &["CLAUDE_PROJECT_DIR"],
    marker_variables: &["CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SESSION_ID"],
    session_variable_prefixes: "CLAUDECODE CLAUDE_PROJECT_DIR CLAUDE_PLUGIN_ CLAUDE_ENV_FILE CLAUDE_PID \
        CLAUDE_EFFORT CLAUDE_CODE_SESSION CLAUDE_CODE_CHILD_ CLAUDE_CODE_STARTER_ CLAUDE_CODE_ENTRYPOINT \
        CLAUDE_CODE_EXECPATH CLAUDE_CODE_SSE_PORT CLAUDE_CODE_MESSAGING_ CLAUDE_CODE_TASK_LIST_ID \
        CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_SIMPLE CLAUDE_CODE_EFFORT_LEVEL",
    hook_variable_prefixes: "CLAUDE_CODE_STOP_HOOK CLAUDE_CODE_SHELL CLAUDE_CODE_SIMPLE \
        CLAUDE_CODE_SAFE_MODE CLAUDE_CODE_TASK_LIST_ID CLAUDE_CONFIG_DIR CLAUDE_PROJECT_DIR",
    // Unlike `settings.json`, this file is also loaded when the session starts in a subdirectory.
    hooks_file: Some(".claude/settings.local.json"),
    other_settings_files: &[".claude/settings.json"],
    // A linked worktree's own file is loaded as well, but only if the session starts at its root.
    reads_main_worktree_hooks: true,
    allows_json_comments: false,
    allows_bom: true,
    approves_by_index: false,
    // With any other value, Claude Code ignores the ninth consecutive block of a stop.
    required_variables: &[("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "0")],
    // A plugin's commands are prefixed with its name, so they need no `gatehouse` directory.
    command_path_templates: Some((
        ".claude/commands/gatehouse/{name}.md",
        "plugins/claude/commands/{name}.md",
    )),
    user_settings_file: "settings.json",
    user_instruction_files: &[],
    autoloaded_file_name: None,
    always_searches_web: false,
    can_commit: true,
};

pub struct Adapter;

impl HostAdapter for Adapter {
    fn get_spec(&self) -> &'static HostSpec {
        &SPEC
    }

    fn classify_tool(&self, name: &str, arguments: &RawObject) -> Result<Option<ToolInput>, String> {
        Ok(Some(match name {
            // Without `command`, this tool monitors a socket.
            "Monitor" if arguments.get_value("command").is_none() => ToolInput::Files(Vec::new()),
            "Bash" | "Monitor" => tools::parse_shell_call(arguments)?,
            "Write" | "Edit" | "MultiEdit" => tools::parse_file_call(Write, arguments, "file_path")?,
            "NotebookEdit" => tools::parse_file_call(Write, arguments, "notebook_path")?,
            "Read" => tools::parse_file_call(Read, arguments, "file_path")?,
            "NotebookRead" => tools::parse_file_call(Read, arguments, "notebook_path")?,
            "Grep" | "LS" => tools::parse_search_call(arguments)?,
            "Glob" => tools::parse_glob_call(arguments)?,
            _ => return Ok(None),
        }))
    }

    fn predict_edit(&self, name: &str, arguments: &RawObject, original: &str) -> Option<String> {
        match name {
            "Write" => arguments.get_string("content").map(Into::into),
            "Edit" => tools::apply_replacement(original, arguments),
            "MultiEdit" => {
                let edits = arguments.get_objects("edits").filter(|edits| edits.len() <= MAX_EDIT_COUNT)?;
                edits.iter().try_fold(original.to_owned(), |text, edit| tools::apply_replacement(&text, edit))
            }
            _ => None,
        }
    }

    fn list_transcript_calls<'a>(&self, record: &RawObject<'a>) -> Option<Vec<RawObject<'a>>> {
        // A sidechain record belongs to a subagent, which has a separate task list.
        record.get_object("message").filter(|_| !record.is_true("isSidechain"))?.get_objects("content")
    }

    fn parse_task_list(&self, call: &RawObject) -> Option<Vec<HostTask>> {
        tools::parse_task_array(&call.get_object("input")?, "todos", "content")
    }

    /// With empty stdout, Claude Code ignores a stop's block if stderr contains "no such file". JSON
    /// would prevent that too, but the model would receive the reason twice.
    fn format_block(&self, _reason: &str) -> String {
        "blocked".into()
    }

    fn format_context(&self, hook: Hook, text: &str) -> Option<String> {
        match hook {
            Hook::Session => Some(truncate_context(text)),
            Hook::Tool => {
                let context = json!({"hookEventName": "PreToolUse", "additionalContext": text});
                Some(json!({"hookSpecificOutput": context}).to_string())
            }
            Hook::Stop => None,
        }
    }

    fn decode_block_reason(&self, hook: Hook, output: &HookOutput) -> Option<String> {
        let is_block = output.exit_code == 2 && (hook != Hook::Stop || !output.stdout.trim().is_empty());
        is_block.then(|| output.stderr.clone())
    }

    /// Claude Code's editor extensions set `CLAUDECODE`, and no other marker, in the editor's terminal.
    fn is_marker_ambiguous(&self, marker: &str, get_variable: VariableLookup) -> bool {
        marker == "CLAUDECODE"
            && (get_variable("TERM_PROGRAM").is_some_and(|program| program == "vscode")
                || get_variable("TERMINAL_EMULATOR").is_some())
    }

    fn find_config_directory(&self, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        find_user_directory(get_variable, "CLAUDE_CONFIG_DIR", ".claude")
    }

    fn find_task_directory(&self, session_id: &str, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        let list_id = get_nonempty_variable(get_variable, "CLAUDE_CODE_TASK_LIST_ID");
        let is_unsafe = |character: char| !character.is_ascii_alphanumeric() && character != '_';
        let name = list_id.as_deref().unwrap_or(session_id).replace(is_unsafe, "-");
        (!name.is_empty()).then_some(self.find_config_directory(get_variable)?.join("tasks").join(name))
    }

    /// Claude Code discards the file if any key has the wrong type. Only the common keys are checked.
    fn find_mistyped_key(&self, settings: &Value) -> Option<&'static str> {
        let keys = ["hooks", "env", "permissions", "enabledPlugins", "sandbox", "model", "disableAllHooks"];
        keys.into_iter().find(|&key| {
            settings.get(key).is_some_and(|value| match key {
                "model" => !value.is_string(),
                "disableAllHooks" => !value.is_boolean(),
                _ => !value.is_object(),
            })
        })
    }

    fn find_disabling_keys(&self, settings: &Value) -> Vec<&'static str> {
        Vec::from_iter((settings["disableAllHooks"] == true).then_some("disableAllHooks"))
    }

    fn has_enabling_override(&self, hooks_file_settings: &Value) -> bool {
        hooks_file_settings["disableAllHooks"] == false
    }

    fn format_command_file(
        &self,
        CommandDocument { description, argument_hint, body, .. }: &CommandDocument,
    ) -> String {
        format!(
            "---\ndescription: {description}\nargument-hint: \"{argument_hint}\"\n\
             disable-model-invocation: true\n---\n\n{body}"
        )
    }

    fn build_plugin(&self) -> Option<PluginPackage> {
        let description =
            "Plan with a critic, then build until gates, checks and a fresh reviewer accept the work";
        let author = json!({"name": PLUGIN_NAME});
        let manifest = json!({
            "name": PLUGIN_NAME, "version": env!("CARGO_PKG_VERSION"), "description": description,
            "author": author, "license": env!("CARGO_PKG_LICENSE"),
        });
        let marketplace = json!({
            "name": PLUGIN_NAME, "owner": author, "description": description,
            "plugins": [{"name": PLUGIN_NAME, "source": "./plugins/claude", "description": description}],
        });
        Some(PluginPackage {
            manifests: vec![
                (".claude-plugin/marketplace.json".into(), marketplace),
                ("plugins/claude/.claude-plugin/plugin.json".into(), manifest),
            ],
            hooks_file: "plugins/claude/hooks/hooks.json".into(),
        })
    }

    fn is_logged_in(&self, program: &Utf8Path) -> bool {
        is_command_successful(program, &["auth", "status"])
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
        request: &ModelRequest,
        output: &CapturedOutput,
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_review(request, output, usage)
    }

    fn prepare_builder(
        &self,
        request: &BuilderRequest,
        directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<()> {
        builder::prepare_builder(request, directory, command)
    }

    fn parse_builder_output(
        &self,
        output: &CapturedOutput,
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_builder_output(output, usage)
    }

    fn reports_cost(&self) -> bool {
        true
    }
}

/// Returns whether Claude Code's agent teams are enabled in the environment.
pub fn is_teams_mode_enabled(get_variable: impl Fn(&str) -> Option<String>) -> bool {
    let value = get_variable("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS").unwrap_or_default();
    ["1", "true", "yes", "on"].iter().any(|truthy| value.trim().eq_ignore_ascii_case(truthy))
}

/// Formats `text` as plain context, and omits its middle if the result would reach [`CONTEXT_LIMIT`].
fn truncate_context(text: &str) -> String {
    let context = reply::format_plain_context(text);
    if context.encode_utf16().count() < CONTEXT_LIMIT {
        return context;
    }
    let prefix = &context[..context.len() - text.len()];
    let kept_length = CONTEXT_LIMIT / 2 - 50;
    let (head_end, tail_start) =
        (text.floor_char_boundary(kept_length), text.ceil_char_boundary(text.len() - kept_length));
    format!(
        "{prefix}{}\n[{} bytes left out]\n{}",
        &text[..head_end],
        tail_start - head_end,
        &text[tail_start..]
    )
}

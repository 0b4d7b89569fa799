//! The adapter for GitHub Copilot CLI.
//!
//! It accepts Claude Code's settings format and event names, and also runs the hooks in Claude Code's
//! files. Its tools' arguments and the replies that it obeys are its own.

mod client;

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::FileOperation::{Read, Search, Write};
use gate_core::hook::ToolInput;
use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::find_user_directory;
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use super::{claude, codex::patch};
use crate::json::{self, RawObject};
use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{self, CommandDocument, TrustContext};
use crate::{BuilderRequest, EventKind, Hook, HookOutput, HostAdapter, HostSpec, VariableLookup, tools};

/// With the value `true`, each of these makes the client trust its working directory.
const TRUST_VARIABLES: [&str; 2] = ["COPILOT_ALLOW_ALL", "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS"];

const SPEC: HostSpec = HostSpec {
    name: "copilot",
    wired_events: &[
        ("PreToolUse", EventKind::ToolCall),
        ("Stop", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("UserPromptSubmit", EventKind::Prompt),
    ],
    optional_events: &[],
    shell_tool: "Bash",
    task_list_tool: "",
    fileless_tools: "",
    git_denial_hint: None,
    hook_shell: "bash",
    // A plugin's hook starts in the plugin's directory.
    hooks_follow_cd: true,
    project_directory_variables: &["COPILOT_PROJECT_DIR", "CLAUDE_PROJECT_DIR"],
    marker_variables: &["COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"],
    session_variable_prefixes: "COPILOT_PROJECT_DIR COPILOT_PLUGIN_",
    hook_variable_prefixes: "",
    hooks_file: Some(".github/hooks/gatehouse.json"),
    other_settings_files: &[".github/copilot/settings.json", ".github/copilot/settings.local.json"],
    reads_main_worktree_hooks: false,
    allows_json_comments: true,
    allows_bom: false,
    approves_by_index: false,
    required_variables: &[],
    command_path_templates: Some((
        ".github/skills/gatehouse-{name}/SKILL.md",
        "plugins/copilot/skills/gatehouse-{name}/SKILL.md",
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

    /// Claude Code sends no `timestamp`. The other keys exclude Qwen Code, and Claude Code if it adds one.
    fn is_caller(&self, wired_host_name: &str, payload: &[u8]) -> bool {
        wired_host_name == claude::SPEC.name
            && memchr::memmem::find(payload, b"\"timestamp\"").is_some()
            && json::parse_object(payload).is_some_and(|fields| {
                let has_key = |key| fields.get_value(key).is_some();
                has_key("timestamp")
                    && !has_key("permission_mode")
                    && (!has_key("transcript_path") || has_key("stop_reason"))
            })
    }

    fn find_parent_session(&self, fields: &RawObject) -> Option<String> {
        fields.get_string("parent_agent_id").filter(|id| !id.trim().is_empty()).map(Into::into)
    }

    fn classify_tool(&self, name: &str, arguments: &RawObject) -> Result<Option<ToolInput>, String> {
        Ok(Some(match (name, &arguments.text) {
            ("Bash", _) => tools::parse_shell_call(arguments)?,
            ("Edit", Some(patch_text)) => ToolInput::Files(patch::list_file_uses(patch_text)),
            ("Write" | "Edit", _) => tools::parse_file_call(Write, arguments, "path")?,
            ("Read", _) => tools::parse_file_call(Read, arguments, "path")?,
            ("Grep" | "Glob", _) => {
                let pattern = arguments.get_string("pattern").filter(|_| name == "Glob").unwrap_or_default();
                let to_file_use = |path: String| (Search, tools::find_glob_root(path.as_ref(), &pattern));
                ToolInput::Files(list_search_paths(arguments).into_iter().map(to_file_use).collect())
            }
            _ => return Ok(None),
        }))
    }

    fn predict_edit(&self, name: &str, arguments: &RawObject, original: &str) -> Option<String> {
        match (name, &arguments.text) {
            ("Write", _) => arguments.get_string("file_text").map(Into::into),
            ("Edit", Some(patch_text)) => patch::apply_patch(patch_text, original),
            ("Edit", None) => tools::apply_keyed_replacement(original, arguments, ["old_str", "new_str"]),
            _ => None,
        }
    }

    /// A stop reads the first two keys, and a tool call the others. The model never receives stderr.
    fn format_block(&self, reason: &str) -> String {
        json!({
            "decision": "block", "reason": reason,
            "permissionDecision": "deny", "permissionDecisionReason": reason,
        })
        .to_string()
    }

    fn format_context(&self, hook: Hook, text: &str) -> Option<String> {
        (hook == Hook::Session).then(|| json!({"additionalContext": text}).to_string())
    }

    fn decode_block_reason(&self, hook: Hook, output: &HookOutput) -> Option<String> {
        let (decision_key, decision, reason_key) = match hook {
            Hook::Tool => ("permissionDecision", "deny", "permissionDecisionReason"),
            _ => ("decision", "block", "reason"),
        };
        let reply: Value = serde_json::from_str(&output.stdout).ok()?;
        let is_block = [0, 2].contains(&output.exit_code) && reply[decision_key] == decision;
        reply[reason_key].as_str().filter(|_| is_block).map(String::from)
    }

    fn find_config_directory(&self, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        find_user_directory(get_variable, "COPILOT_HOME", ".copilot")
    }

    /// Copilot CLI does not support `onFailure`.
    fn build_handler(&self, event: EventKind, command: &str) -> Value {
        json!({"type": "command", "command": command, "timeout": event.get_timeout_seconds()})
    }

    fn find_disabling_keys(&self, settings: &Value) -> Vec<&'static str> {
        claude::Adapter.find_disabling_keys(settings)
    }

    fn format_command_file(&self, document: &CommandDocument) -> String {
        settings::format_skill_file(document)
    }

    fn list_trust_problems(&self, context: &TrustContext) -> Vec<String> {
        let has_variable = |name: &&str| (context.get_variable)(name).is_some_and(|value| value == "true");
        let config = (context.load_json)(&context.config_directory.join("config.json"));
        let trusted_paths =
            config["trustedFolders"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let is_trusted = TRUST_VARIABLES.iter().any(has_variable)
            || trusted_paths.into_iter().any(|path| context.root.starts_with(path));
        Vec::from_iter((!is_trusted).then(|| {
            format!(
                "Copilot CLI runs no hooks until it trusts the directory; start `copilot` in {} and trust it \
                 for future sessions, or pass --trust-folder to each headless run",
                context.root
            )
        }))
    }

    fn describe_limitation(&self, _root: &Utf8Path, _get_variable: VariableLookup) -> Option<String> {
        Some(
            "Copilot CLI ignores a ninth blocked stop in a row, and any block of `task_complete` under \
             --autopilot; the loop then stays open, so prompt it again, or use `gatehouse run --builder copilot`"
                .into(),
        )
    }

    fn is_logged_in(&self, _program: &Utf8Path) -> bool {
        client::has_credentials()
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
        _usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_output(output)
    }

    fn prepare_builder(
        &self,
        request: &BuilderRequest,
        directory: &ReviewDirectory,
        command: &mut Command,
    ) -> io::Result<()> {
        client::prepare_builder(request, directory, command)
    }

    fn parse_builder_output(
        &self,
        output: &CapturedOutput,
        _usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_output(output)
    }

    fn read_usage_files(&self, directory: &ReviewDirectory, usage: &mut ModelUsage) {
        client::read_usage_file(directory, usage);
    }
}

/// Lists `paths`, which is a string or an array, and `path`. The default is the working directory.
fn list_search_paths(arguments: &RawObject) -> Vec<String> {
    let values = ["paths", "path"].into_iter().filter_map(|key| arguments.get_value(key));
    let elements = values.flat_map(|value| json::parse_array(value).unwrap_or_else(|| vec![value]));
    let paths: Vec<String> =
        elements.filter_map(json::parse_string).filter(|path| !path.is_empty()).map(Into::into).collect();
    if paths.is_empty() { vec![".".into()] } else { paths }
}

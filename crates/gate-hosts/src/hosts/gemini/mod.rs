//! The adapter for Gemini CLI.

mod builder;
mod client;

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::FileOperation::{Read, Search, Write};
use gate_core::hook::{HostTask, ToolInput};
use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::find_user_directory;
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use crate::json::{self, RawObject};
use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{CommandDocument, PLUGIN_NAME, PluginPackage, TrustContext, mentions_hook_program};
use crate::{BuilderRequest, EventKind, Hook, HookOutput, HostAdapter, HostSpec, VariableLookup, tools};

const EXTENSION_DIRECTORY: &str = "plugins/gemini/extension";
/// Set to `true` to trust the working directory. `--skip-trust` would ignore its settings and hooks.
const TRUST_VARIABLE: &str = "GEMINI_CLI_TRUST_WORKSPACE";

const SPEC: HostSpec = HostSpec {
    name: "gemini",
    wired_events: &[
        ("BeforeTool", EventKind::ToolCall),
        ("AfterAgent", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("SessionEnd", EventKind::SessionEnd),
        ("BeforeAgent", EventKind::Prompt),
    ],
    optional_events: &[("AfterTool", EventKind::ToolResult)],
    shell_tool: "run_shell_command",
    task_list_tool: "write_todos",
    fileless_tools: "activate_skill ask_user complete_task enter_plan_mode exit_plan_mode get_internal_docs \
        google_web_search invoke_agent tracker_add_dependency tracker_create_task tracker_get_task \
        tracker_list_tasks tracker_update_task tracker_visualize update_topic web_fetch write_todos",
    git_denial_hint: None,
    hook_shell: "bash",
    hooks_follow_cd: false,
    project_directory_variables: &["GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"],
    marker_variables: &["GEMINI_CLI", "GEMINI_CLI_IN_SHELL"],
    session_variable_prefixes: "GEMINI_PROJECT_DIR GEMINI_CWD GEMINI_SESSION_ID GEMINI_PLANS_DIR \
        GEMINI_SYSTEM_MD GEMINI_WRITE_SYSTEM_MD GEMINI_CLI_IN_SHELL GEMINI_CLI_NESTED_SESSION \
        GEMINI_CLI_ACTIVE_ GEMINI_CLI_IDE_ GEMINI_CLI_NO_RELAUNCH",
    hook_variable_prefixes: "",
    hooks_file: Some(".gemini/settings.json"),
    other_settings_files: &[],
    reads_main_worktree_hooks: false,
    allows_json_comments: true,
    allows_bom: false,
    approves_by_index: false,
    required_variables: &[],
    command_path_templates: Some((
        ".gemini/commands/gatehouse/{name}.toml",
        "plugins/gemini/commands/gatehouse/{name}.toml",
    )),
    user_settings_file: "settings.json",
    user_instruction_files: &["GEMINI.md"],
    autoloaded_file_name: Some("GEMINI.md"),
    always_searches_web: true,
    can_commit: true,
};

pub struct Adapter;

impl HostAdapter for Adapter {
    fn get_spec(&self) -> &'static HostSpec {
        &SPEC
    }

    /// For an MCP tool, `tool_name` concatenates the server and tool names; `mcp_context` separates them.
    fn resolve_tool_name(&self, fields: &RawObject) -> Option<String> {
        Some(format!("mcp__{}", fields.get_object("mcp_context")?.get_string("tool_name")?))
    }

    fn classify_tool(&self, name: &str, arguments: &RawObject) -> Result<Option<ToolInput>, String> {
        Ok(Some(match name {
            "run_shell_command" => tools::parse_shell_call(arguments)?,
            "write_file" | "replace" => tools::parse_file_call(Write, arguments, "file_path")?,
            "read_file" => tools::parse_file_call(Read, arguments, "file_path")?,
            "grep_search" | "search_file_content" | "list_directory" => tools::parse_search_call(arguments)?,
            "glob" => tools::parse_glob_call(arguments)?,
            "read_many_files" => {
                let patterns = arguments.get_value("include").and_then(json::parse_array).unwrap_or_default();
                let patterns = patterns.into_iter().filter_map(json::parse_string);
                ToolInput::Files(
                    patterns.map(|pattern| (Search, tools::find_glob_root(".".into(), &pattern))).collect(),
                )
            }
            _ => return Ok(None),
        }))
    }

    fn predict_edit(&self, name: &str, arguments: &RawObject, original: &str) -> Option<String> {
        match name {
            "write_file" => arguments.get_string("content").map(Into::into),
            "replace" => tools::apply_replacement(original, arguments),
            _ => None,
        }
    }

    fn list_transcript_calls<'a>(&self, record: &RawObject<'a>) -> Option<Vec<RawObject<'a>>> {
        record.get_objects("toolCalls")
    }

    fn parse_task_list(&self, call: &RawObject) -> Option<Vec<HostTask>> {
        let is_rejected = call.has_string("status", "error") || call.has_string("status", "cancelled");
        tools::parse_task_array(&call.get_object("args").filter(|_| !is_rejected)?, "todos", "description")
    }

    fn format_context(&self, hook: Hook, text: &str) -> Option<String> {
        (hook == Hook::Session)
            .then(|| json!({"hookSpecificOutput": {"additionalContext": text}}).to_string())
    }

    /// Gemini CLI reads the decision from stdout and ignores the exit code.
    fn decode_block_reason(&self, _hook: Hook, output: &HookOutput) -> Option<String> {
        let reply = serde_json::from_str::<Value>(&output.stdout)
            .ok()
            .filter(|reply| reply["decision"] == "block")?;
        reply["reason"].as_str().map(String::from)
    }

    fn find_config_directory(&self, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        Some(find_user_directory(get_variable, "GEMINI_CLI_HOME", "")?.join(".gemini"))
    }

    /// Gemini CLI measures `timeout` in milliseconds and does not support `onFailure`.
    fn build_handler(&self, event: EventKind, command: &str) -> Value {
        let mut handler = json!({"type": "command", "command": command});
        if let Some(seconds) = event.get_timeout_seconds() {
            handler["timeout"] = (seconds * 1000).into();
        }
        handler
    }

    fn find_disabling_keys(&self, settings: &Value) -> Vec<&'static str> {
        let config = &settings["hooksConfig"];
        let keys = [
            ("hooksConfig.enabled", config["enabled"] == false),
            ("hooksConfig.disabled", mentions_hook_program(&config["disabled"].to_string())),
        ];
        keys.into_iter().filter_map(|(key, is_disabling)| is_disabling.then_some(key)).collect()
    }

    fn format_command_file(&self, CommandDocument { description, body, .. }: &CommandDocument) -> String {
        format!("description = \"{description}\"\nprompt = '''\n{body}'''\n")
    }

    /// Gemini CLI reads project hooks only from its initial directory, so the extension supplies them in
    /// a subdirectory.
    fn build_plugin(&self) -> Option<PluginPackage> {
        let manifest = json!({
            "name": PLUGIN_NAME, "version": env!("CARGO_PKG_VERSION"),
            "description": "Runs gatehouse's hooks in a session that starts below a repository's root",
        });
        Some(PluginPackage {
            manifests: vec![(format!("{EXTENSION_DIRECTORY}/gemini-extension.json"), manifest)],
            hooks_file: format!("{EXTENSION_DIRECTORY}/hooks/hooks.json"),
        })
    }

    fn list_trust_problems(&self, context: &TrustContext) -> Vec<String> {
        Vec::from_iter(find_trust_problem(context))
    }

    fn describe_limitation(&self, root: &Utf8Path, get_variable: VariableLookup) -> Option<String> {
        let config_directory = self.find_config_directory(get_variable);
        let has_extension =
            config_directory.is_some_and(|directory| directory.join("extensions").join(PLUGIN_NAME).exists());
        Some(match has_extension {
            true => "Gemini CLI runs no hooks under --skip-trust".into(),
            false => format!(
                "Gemini CLI runs no hooks under --skip-trust, or if started below {root}; to cover the \
                 subdirectories, run `gemini extensions install {EXTENSION_DIRECTORY}` in gatehouse's source"
            ),
        })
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
        usage: &mut ModelUsage,
    ) -> Result<String, ModelFailure> {
        client::parse_review(output, usage)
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
}

/// Returns the reason that Gemini CLI does not trust `context.root`, with its remedy.
fn find_trust_problem(context: &TrustContext) -> Option<String> {
    let TrustContext { root, user_settings, get_variable, .. } = context;
    let has_value = |name: &str, expected: &str| get_variable(name).is_some_and(|value| value == expected);
    let restrictions = [("GEMINI_RESTRICTED_MODE", "true"), (TRUST_VARIABLE, "false")];
    if let Some((name, value)) = restrictions.into_iter().find(|(name, value)| has_value(name, value)) {
        return Some(format!(
            "Gemini CLI trusts no directory, and so runs no hooks, while {name}={value}; unset it"
        ));
    }
    if has_value(TRUST_VARIABLE, "true") || user_settings["security"]["folderTrust"]["enabled"] == false {
        return None;
    }
    let rules_path = get_variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        .map_or_else(|| context.config_directory.join("trustedFolders.json"), Into::into);
    let rules = (context.load_json)(&rules_path);
    let matching_rules = rules.as_object().into_iter().flatten().filter(|(directory, level)| {
        let directory = Utf8Path::new(directory);
        let directory = directory.parent().filter(|_| *level == "TRUST_PARENT").unwrap_or(directory);
        directory.canonicalize_utf8().is_ok_and(|canonical_path| root.starts_with(canonical_path))
    });
    let longest_match = matching_rules.max_by_key(|(directory, _)| directory.len());
    let is_trusted =
        longest_match.is_some_and(|(_, level)| level == "TRUST_FOLDER" || level == "TRUST_PARENT");
    (!is_trusted).then(|| {
        format!(
            "Gemini CLI runs no hooks until it trusts the directory; start `gemini` in {root} and trust it"
        )
    })
}

//! The adapter for Pi.
//!
//! Pi has no command hooks. `extension.js` runs the commands in a settings file of Claude Code's format,
//! and converts Pi's events to Claude Code's payloads.

mod client;

use std::io;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::find_user_directory;
use gate_os::process::CapturedOutput;
use serde_json::Value;

use crate::review::{ModelRequest, ReviewDirectory};
use crate::settings::{self, CommandDocument, TrustContext};
use crate::{BuilderRequest, EventKind, Hook, HookOutput, HostAdapter, HostSpec, VariableLookup};

const HOOKS_FILE: &str = ".pi/gatehouse-hooks.json";
const EXTENSION_FILE: &str = ".pi/extensions/gatehouse.js";
const EXTENSION_SOURCE: &str = include_str!("extension.js");

const SPEC: HostSpec = HostSpec {
    name: "pi",
    wired_events: &[
        ("PreToolUse", EventKind::ToolCall),
        ("Stop", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("SessionEnd", EventKind::SessionEnd),
        ("UserPromptSubmit", EventKind::Prompt),
    ],
    optional_events: &[],
    shell_tool: "Bash",
    task_list_tool: "",
    fileless_tools: "",
    git_denial_hint: None,
    hook_shell: "sh",
    hooks_follow_cd: false,
    project_directory_variables: &[],
    marker_variables: &["PI_CODING_AGENT", "PI_SESSION_ID"],
    session_variable_prefixes: "PI_SESSION_",
    hook_variable_prefixes: "",
    hooks_file: Some(HOOKS_FILE),
    other_settings_files: &[".pi/settings.json"],
    reads_main_worktree_hooks: false,
    allows_json_comments: false,
    allows_bom: true,
    approves_by_index: false,
    required_variables: &[],
    command_path_templates: Some((
        ".pi/skills/gatehouse-{name}/SKILL.md",
        "plugins/pi/skills/gatehouse-{name}/SKILL.md",
    )),
    user_settings_file: "settings.json",
    user_instruction_files: &["SYSTEM.md", "APPEND_SYSTEM.md"],
    autoloaded_file_name: None,
    always_searches_web: false,
    can_commit: true,
};

pub struct Adapter;

impl HostAdapter for Adapter {
    fn get_spec(&self) -> &'static HostSpec {
        &SPEC
    }

    fn decode_block_reason(&self, _hook: Hook, output: &HookOutput) -> Option<String> {
        (output.exit_code == 2).then(|| output.stderr.clone())
    }

    fn find_config_directory(&self, get_variable: VariableLookup) -> Option<Utf8PathBuf> {
        find_user_directory(get_variable, "PI_CODING_AGENT_DIR", ".pi/agent")
    }

    fn get_extension_file(&self) -> Option<(&'static str, &'static str)> {
        Some((EXTENSION_FILE, EXTENSION_SOURCE))
    }

    /// Detects an exclusion in `extensions` that names the gatehouse extension, or all of them.
    fn find_disabling_keys(&self, settings: &Value) -> Vec<&'static str> {
        let entries = settings["extensions"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let is_excluded = entries.filter_map(|entry| entry.strip_prefix(['!', '-'])).any(|pattern| {
            let mut literals = pattern.split(['*', '/', '.']).filter(|literal| !literal.is_empty());
            pattern.contains("gatehouse") || literals.all(|literal| ["extensions", "js"].contains(&literal))
        });
        Vec::from_iter(is_excluded.then_some("extensions"))
    }

    fn format_command_file(&self, document: &CommandDocument) -> String {
        settings::format_skill_file(document)
    }

    /// The decision for the closest enclosing directory applies.
    fn list_trust_problems(&self, context: &TrustContext) -> Vec<String> {
        let decisions = (context.load_json)(&context.config_directory.join("trust.json"));
        let decision = context.root.ancestors().find_map(|directory| decisions[directory.as_str()].as_bool());
        let is_trusted = decision.unwrap_or(context.user_settings["defaultProjectTrust"] == "always");
        Vec::from_iter((!is_trusted).then(|| {
            format!(
                "Pi runs no hooks until it trusts the project; start `pi` in {} and type /trust, or pass \
                 --approve to each headless run",
                context.root
            )
        }))
    }

    fn describe_limitation(&self, root: &Utf8Path, _get_variable: VariableLookup) -> Option<String> {
        Some(format!(
            "Pi runs no hooks under --no-extensions, or if started below {root}; there, pass \
             `--extension {}`",
            root.join(EXTENSION_FILE)
        ))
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
        client::read_session_usage(directory, usage);
    }
}

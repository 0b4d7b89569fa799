//! The hook entries of a settings file, and the types that adapters exchange with `gate-wiring`.

use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use crate::{EventKind, Hook, VariableLookup};

pub const PLUGIN_NAME: &str = "gatehouse";
/// The argument that tells a hook that a plugin started it.
pub const PLUGIN_FLAG: &str = "--plugin";

/// The entry at `hooks.EVENT[group_index].hooks[handler_index]` in a settings file.
pub struct HookHandler<'a> {
    pub event: &'a str,
    pub group: &'a Value,
    /// `(group_index, handler_index)`.
    pub indices: (usize, usize),
    pub definition: &'a Value,
}

impl HookHandler<'_> {
    pub fn get_command(&self) -> &str {
        self.definition["command"].as_str().unwrap_or_default()
    }

    /// Returns the gatehouse hook that this handler runs and its path, or `None` for a third-party handler.
    pub fn find_hook(&self) -> Option<(Hook, Utf8PathBuf)> {
        parse_hook_command(self.get_command())
    }

    /// Returns whether this handler runs a gatehouse hook.
    pub fn is_managed(&self) -> bool {
        self.find_hook().is_some()
    }
}

pub fn list_handlers(settings: &Value) -> Vec<HookHandler<'_>> {
    let mut handlers = Vec::new();
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        for (group_index, group) in groups.as_array().into_iter().flatten().enumerate() {
            for (handler_index, definition) in group["hooks"].as_array().into_iter().flatten().enumerate() {
                handlers.push(HookHandler {
                    event,
                    group,
                    indices: (group_index, handler_index),
                    definition,
                });
            }
        }
    }
    handlers
}

/// Returns the hook and the executable path if the first token of `command` is a gatehouse hook.
pub fn parse_hook_command(command: &str) -> Option<(Hook, Utf8PathBuf)> {
    let program = Utf8PathBuf::from(shlex::Shlex::new(command).next()?);
    let hook = Hook::ALL.into_iter().find(|hook| program.file_name() == Some(hook.get_program_name()))?;
    Some((hook, program))
}

/// Returns whether `text` contains the name of a hook executable.
pub(crate) fn mentions_hook_program(text: &str) -> bool {
    Hook::ALL.iter().any(|hook| text.contains(hook.get_program_name()))
}

pub(crate) fn build_default_handler(event: EventKind, command: &str) -> Value {
    let mut handler = json!({"type": "command", "command": command});
    if let Some(seconds) = event.get_timeout_seconds() {
        handler["timeout"] = seconds.into();
    }
    // `command` exits only with 0 or 2, so `onFailure` applies only to a timeout. On a stop it could
    // cause an infinite loop.
    if event == EventKind::ToolCall {
        handler["onFailure"] = "block".into();
    }
    handler
}

/// The host-independent content of a slash command's file.
pub struct CommandDocument {
    pub name: &'static str,
    pub description: &'static str,
    pub argument_hint: &'static str,
    /// The instructions for the model.
    pub body: String,
}

/// Formats `document` as a `SKILL.md` file, for a host that has skills in place of slash commands.
pub(crate) fn format_skill_file(CommandDocument { name, description, body, .. }: &CommandDocument) -> String {
    format!(
        "---\nname: gatehouse-{name}\n\
         description: {description}. Use only when the user asks for gatehouse.\n---\n\n{body}"
    )
}

/// The files of a host's plugin. Paths are relative to the root of the gatehouse repository.
pub struct PluginPackage {
    /// The path and content of each manifest.
    pub manifests: Vec<(String, Value)>,
    pub hooks_file: String,
}

/// The inputs that determine whether a host trusts a worktree.
pub struct TrustContext<'a> {
    pub root: &'a Utf8Path,
    /// The root of the main worktree, if it is known.
    pub main_root: Option<&'a Utf8Path>,
    /// The absolute path from which the host reads the project's hooks.
    pub hooks_path: &'a Utf8Path,
    pub config_directory: &'a Utf8Path,
    pub user_settings: &'a Value,
    pub get_variable: VariableLookup<'a>,
    /// Loads a JSON file as the host parses it. Returns `Null` if the file is absent or invalid.
    pub load_json: &'a dyn Fn(&Utf8Path) -> Value,
}

/// A client's response to the query whether it will run the hooks, with the message for the user.
pub enum ApprovalStatus {
    Approved(&'static str),
    Unapproved(&'static str),
    /// The query failed.
    Unknown(io::Error),
}

//! Infers the effects of an unknown tool, usually an MCP server's, from its name and argument keys.
//!
//! Values are never searched for paths, because text that mentions a file does not access it.

use camino::Utf8PathBuf;
use gate_core::hook::{FileOperation, ToolInput};
use serde_json::value::RawValue;

use crate::json::{self, RawObject};

/// Sufficient for `{"edits": [{"file": {"path": …}}]}`. Each level costs one more pass over the input.
const MAX_ARGUMENT_DEPTH: usize = 4;
const MAX_PATH_BYTES: usize = 4096;

/// The operation that a verb in a tool's name or arguments denotes.
#[derive(Clone, Copy, PartialEq)]
enum ToolOperation {
    Access(FileOperation),
    Move,
    Copy,
    Execute,
}

impl ToolOperation {
    fn from_verb(verb: &str) -> Option<Self> {
        Some(match verb {
            "read" | "get" | "view" | "show" | "cat" | "open" | "load" | "fetch" | "stat" | "describe"
            | "inspect" | "diff" | "preview" | "explain" | "upload" => Self::Access(FileOperation::Read),
            "list" | "ls" | "search" | "find" | "grep" | "glob" | "tree" | "query" => {
                Self::Access(FileOperation::Search)
            }
            "write" | "edit" | "create" | "update" | "append" | "insert" | "replace" | "patch" | "save"
            | "put" | "modify" | "apply" | "overwrite" | "truncate" | "touch" | "mkdir" | "chmod"
            | "download" => Self::Access(FileOperation::Write),
            "delete" | "remove" | "rm" | "rmdir" | "unlink" | "trash" => Self::Access(FileOperation::Remove),
            "move" | "mv" | "rename" => Self::Move,
            "copy" | "cp" => Self::Copy,
            "run" | "exec" | "execute" | "shell" | "bash" | "terminal" => Self::Execute,
            _ => return None,
        })
    }
}

pub fn infer_effects(tool_name: &str, arguments: &RawObject) -> ToolInput {
    // Skip the `mcp__SERVER__` prefix, which does not describe the tool.
    let name_tokens = split_identifier(tool_name.rsplit("__").next().unwrap_or(tool_name));
    let name_operations: Vec<_> =
        name_tokens.iter().filter_map(|token| ToolOperation::from_verb(token)).collect();
    let has_any_key = |keys: &[&str]| keys.iter().any(|key| arguments.get_value(key).is_some());
    // An editor tool receives its operation as an argument.
    let argument_operation = ["command", "action", "operation"]
        .iter()
        .find_map(|key| ToolOperation::from_verb(&arguments.get_string(key)?));
    // Use the last verb of a name like `find_and_replace`, and the first of one like `get_edit_history`.
    let has_conjunction = name_tokens.iter().any(|token| token == "and" || token == "or");
    let name_operation =
        if has_conjunction { name_operations.last() } else { name_operations.first() }.copied();
    let operation = match (argument_operation, name_operation) {
        (_, Some(ToolOperation::Execute)) => Some(ToolOperation::Execute),
        (None, Some(ToolOperation::Access(FileOperation::Remove) | ToolOperation::Move))
            if !targets_whole_path(&name_tokens) =>
        {
            Some(ToolOperation::Access(FileOperation::Write))
        }
        (None, None) if has_any_key(&["content", "contents", "new_string", "edits"]) => {
            Some(ToolOperation::Access(FileOperation::Write))
        }
        _ => argument_operation.or(name_operation),
    };
    let runs_shell = operation.is_none() || name_operations.contains(&ToolOperation::Execute);
    let mut collector = EffectCollector { operation, runs_shell, files: vec![], commands: vec![] };
    // `owner` with `repo` identifies a remote repository, so the paths are not local.
    if !(has_any_key(&["owner"]) && has_any_key(&["repo"])) {
        collector.visit_object(arguments, MAX_ARGUMENT_DEPTH);
    }
    ToolInput::Unknown { files: collector.files, commands: collector.commands }
}

/// Returns whether `name_tokens` refer to a whole file or directory (`delete_file`, `delete`) rather than
/// to part of its content (`delete_lines`, `remove_unused_imports`).
fn targets_whole_path(name_tokens: &[String]) -> bool {
    let has_any_token = |candidates| name_tokens.iter().any(|token| is_one_of(token, candidates));
    let has_path_noun =
        has_any_token("file files directory directories dir folder folders path paths tree item items");
    (has_path_noun && !has_any_token("lines line cell symbol text"))
        || name_tokens.last().is_some_and(|token| ToolOperation::from_verb(token).is_some())
}

/// Returns whether the space-separated `candidates` include `token`.
fn is_one_of(token: &str, candidates: &str) -> bool {
    candidates.split(' ').any(|candidate| candidate == token)
}

/// Collects the file accesses and shell commands in a tool's arguments.
struct EffectCollector {
    operation: Option<ToolOperation>,
    /// Whether an argument named `command` is a shell command.
    runs_shell: bool,
    files: Vec<(FileOperation, Utf8PathBuf)>,
    commands: Vec<String>,
}

impl EffectCollector {
    fn visit_object(&mut self, object: &RawObject, remaining_depth: usize) {
        for (key, value) in &object.entries {
            let key_tokens = split_identifier(key);
            match key_tokens.last().map(String::as_str) {
                Some("command" | "cmd" | "argv") if self.runs_shell => {
                    self.commands.extend(parse_command_line(value))
                }
                Some("commands") if self.runs_shell => {
                    self.commands.extend(
                        json::parse_array(value).into_iter().flatten().filter_map(parse_command_line),
                    );
                }
                _ => self.visit_value(self.infer_file_use(&key_tokens), value, remaining_depth),
            }
        }
    }

    fn visit_value(&mut self, file_use: Option<FileOperation>, value: &RawValue, remaining_depth: usize) {
        if let (Some(file_use), Some(path)) = (file_use, parse_local_path(value)) {
            self.files.push((file_use, path));
        } else if remaining_depth > 0 {
            if let Some(object) = RawObject::from_value(value) {
                self.visit_object(&object, remaining_depth - 1);
            }
            for element in json::parse_array(value).unwrap_or_default() {
                self.visit_value(file_use, element, remaining_depth - 1);
            }
        }
    }

    /// Returns how the tool accesses the path under the key `key_tokens`, or `None` if it is not a path key.
    fn infer_file_use(&self, key_tokens: &[String]) -> Option<FileOperation> {
        let (first, last) = (key_tokens.first()?, key_tokens.last()?);
        let is_transfer = matches!(self.operation, Some(ToolOperation::Move | ToolOperation::Copy));
        let is_path_key = is_one_of(last, "path paths file files filename filepath dir directory folder uri")
            || (first == "file" && last == "name")
            || (is_transfer && is_one_of(last, "source src from destination dest dst target to"));
        // These keys specify a working directory or a filter, not an operand.
        if !is_path_key
            || is_one_of(first, "repo repository project root workspace working base exclude ignore")
        {
            return None;
        }
        let is_destination = is_one_of(first, "output out destination dest dst")
            || (is_transfer && is_one_of(first, "target to new"));
        Some(match self.operation {
            _ if is_destination => FileOperation::Write,
            Some(ToolOperation::Access(file_use)) => file_use,
            Some(ToolOperation::Move) => FileOperation::Remove,
            Some(ToolOperation::Copy | ToolOperation::Execute) | None => FileOperation::Read,
        })
    }
}

fn parse_local_path(value: &RawValue) -> Option<Utf8PathBuf> {
    let text = (value.get().len() <= MAX_PATH_BYTES).then(|| json::parse_string(value))??;
    let path = text.strip_prefix("file://").unwrap_or(&text);
    (!path.is_empty() && !path.contains('\n') && !path.contains("://")).then(|| path.into())
}

/// Parses `value` as a shell command: either a string, or an array of arguments, which are then quoted.
fn parse_command_line(value: &RawValue) -> Option<String> {
    let Some(elements) = json::parse_array(value) else { return json::parse_string(value).map(Into::into) };
    let arguments: Vec<_> = elements.into_iter().filter_map(json::parse_string).collect();
    shlex::Quoter::new().allow_nul(true).join(arguments.iter().map(|argument| &**argument)).ok()
}

/// Splits a snake-, kebab- or camel-case `identifier` into lowercase tokens.
fn split_identifier(identifier: &str) -> Vec<String> {
    let mut separated = String::new();
    let mut previous = ' ';
    for character in identifier.chars().take(256) {
        if character.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            separated.push(' ');
        }
        separated.push(if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { ' ' });
        previous = character;
    }
    separated.split_whitespace().map(Into::into).collect()
}

//! Parses the tool argument formats that hosts share.

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::{FileOperation, HostTask, ToolInput};

use crate::json::{INPUT_LIMIT, RawObject};

/// Parses a call that runs `command`, optionally in `dir_path`.
pub fn parse_shell_call(arguments: &RawObject) -> Result<ToolInput, String> {
    Ok(ToolInput::Shell {
        command: arguments.require_string("command")?.into_owned(),
        dir: parse_path(arguments, "dir_path")?,
    })
}

/// Parses a call that accesses the one file named by the argument `path_key`.
pub fn parse_file_call(
    operation: FileOperation,
    arguments: &RawObject,
    path_key: &str,
) -> Result<ToolInput, String> {
    match parse_path(arguments, path_key)? {
        Some(path) if !path.as_str().is_empty() => Ok(ToolInput::Files(vec![(operation, path)])),
        _ => Err(format!("`{path_key}` is missing")),
    }
}

/// Parses a call that lists or searches `path` or `dir_path`.
pub fn parse_search_call(arguments: &RawObject) -> Result<ToolInput, String> {
    Ok(ToolInput::Files(vec![(FileOperation::Search, parse_search_directory(arguments)?)]))
}

/// Parses a call that matches `pattern` under `path` or `dir_path`.
pub fn parse_glob_call(arguments: &RawObject) -> Result<ToolInput, String> {
    let pattern = arguments.parse_optional_string("pattern")?.unwrap_or_default();
    Ok(ToolInput::Files(vec![(
        FileOperation::Search,
        find_glob_root(&parse_search_directory(arguments)?, &pattern),
    )]))
}

/// Returns the deepest path that contains every match of `pattern`, which is relative to `directory`.
pub fn find_glob_root(directory: &Utf8Path, pattern: &str) -> Utf8PathBuf {
    let literal_prefix =
        Utf8Path::new(pattern).iter().take_while(|component| !component.contains(['*', '?', '[', '{']));
    directory.iter().chain(literal_prefix).collect()
}

fn parse_search_directory(arguments: &RawObject) -> Result<Utf8PathBuf, String> {
    let directory = parse_path(arguments, "path")?.or(parse_path(arguments, "dir_path")?);
    Ok(directory.filter(|path| !path.as_str().is_empty()).unwrap_or_else(|| ".".into()))
}

fn parse_path(arguments: &RawObject, key: &str) -> Result<Option<Utf8PathBuf>, String> {
    Ok(arguments.parse_optional_string(key)?.map(|path| path.into_owned().into()))
}

/// Replaces `old_string` with `new_string`, both taken from `edit`, in `original`.
pub fn apply_replacement(original: &str, edit: &RawObject) -> Option<String> {
    apply_keyed_replacement(original, edit, ["old_string", "new_string"])
}

/// Replaces the text under `old_key` in `edit` with that under `new_key`, in `original`.
pub fn apply_keyed_replacement(
    original: &str,
    edit: &RawObject,
    [old_key, new_key]: [&str; 2],
) -> Option<String> {
    let (mut old_text, mut new_text) = (edit.get_string(old_key)?, edit.get_string(new_key)?);
    if old_text.is_empty() {
        return original.is_empty().then(|| new_text.into_owned());
    }
    // The model uses LF line endings, and the host converts them to CRLF if the file uses CRLF.
    if original.contains("\r\n") && !old_text.contains('\r') && !new_text.contains('\r') {
        (old_text, new_text) = (old_text.replace('\n', "\r\n").into(), new_text.replace('\n', "\r\n").into());
    }
    let match_count = original.matches(&*old_text).count();
    let allows_multiple = edit.is_true("replace_all") || edit.is_true("allow_multiple");
    let is_valid = match_count == 1 || (match_count > 1 && allows_multiple);
    (is_valid && match_count.saturating_mul(new_text.len()) <= INPUT_LIMIT)
        .then(|| original.replace(&*old_text, &new_text))
}

/// Parses the array under `array_key` in `arguments`. Returns `None` if any task is invalid.
pub fn parse_task_array(arguments: &RawObject, array_key: &str, subject_key: &str) -> Option<Vec<HostTask>> {
    arguments.get_objects(array_key)?.iter().map(|entry| parse_task(entry, subject_key).ok()).collect()
}

pub fn parse_task(entry: &RawObject, subject_key: &str) -> Result<HostTask, String> {
    let is_open = !matches!(&*entry.require_string("status")?, "completed" | "deleted" | "cancelled");
    Ok(HostTask { subject: entry.require_string(subject_key)?.into_owned(), is_open })
}

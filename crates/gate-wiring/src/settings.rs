//! Parses a host's settings files, and adds and removes the gatehouse handlers.
//!
//! Edits use a concrete syntax tree, which preserves the user's key order, whitespace and comments.

use anyhow::{Context, Result, anyhow, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_hosts::settings::{HookHandler, list_handlers, parse_hook_command};
use gate_hosts::{EventKind, Host};
use gate_text::strip_bom;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use crate::{WorktreePaths, files, hook_command};

/// Lists each agent host with the project file that contains its hooks.
pub fn list_hooks_files() -> impl Iterator<Item = (Host, &'static str)> {
    Host::list_agents().into_iter().filter_map(|host| Some((host, host.get_spec().hooks_file?)))
}

/// Lists every project file that can disable hooks, with its host. Paths are relative to the worktree root.
pub fn list_settings_files() -> impl Iterator<Item = (Host, &'static str)> {
    Host::list_agents().into_iter().flat_map(|host| {
        let spec = host.get_spec();
        spec.other_settings_files.iter().chain(&spec.hooks_file).map(move |file| (host, *file))
    })
}

/// Returns the absolute path from which `host` reads hooks, which may be in the main worktree.
pub fn find_hooks_path(worktree: &WorktreePaths, host: Host) -> Option<Utf8PathBuf> {
    let uses_main_worktree =
        host.get_spec().reads_main_worktree_hooks && worktree.git_dir != worktree.common_dir;
    let root = worktree.find_main_root().filter(|_| uses_main_worktree).unwrap_or(&worktree.root);
    Some(root.join(host.get_spec().hooks_file?))
}

pub fn has_managed_handler(settings: &Value) -> bool {
    list_handlers(settings).iter().any(HookHandler::is_managed)
}

/// Loads the settings file at `path`. Returns `Null` if it does not exist.
pub fn load_file(host: Host, path: &Utf8Path) -> Result<Value> {
    let settings = files::read_text(path)?.map(|text| parse_settings_file(host, path, &text)).transpose();
    Ok(settings.with_context(|| format!("cannot read {path}"))?.unwrap_or_default())
}

/// Parses `text` as TOML or JSON, according to the extension of `path`.
pub fn parse_settings_file(host: Host, path: &Utf8Path, text: &str) -> Result<Value> {
    if path.extension() == Some("toml") { Ok(toml::from_str(text)?) } else { parse_json(host, text) }
}

/// Parses `text` as `host` does. Returns an error if `host` would discard the file.
pub fn parse_json(host: Host, text: &str) -> Result<Value> {
    ensure!(
        host.get_spec().allows_bom || strip_bom(text).len() == text.len(),
        "the file begins with a byte order mark, which {host} cannot parse"
    );
    let settings = parse_syntax_tree(host, text)?.to_serde_value().unwrap_or_else(|| json!({}));
    ensure!(settings.is_object(), "the top-level value is not a JSON object");
    if let Some(key) = host.get_adapter().find_mistyped_key(&settings) {
        bail!("`{key}` has the wrong type");
    }
    Ok(settings)
}

fn parse_syntax_tree(host: Host, text: &str) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_comments: host.get_spec().allows_json_comments,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(strip_bom(text), &options).map_err(|error| anyhow!("{error}"))
}

/// Applies `modify_root` to the top-level object in `text`. Keeps a byte order mark only if `host` allows it.
fn edit_json(host: Host, text: &str, modify_root: impl FnOnce(&CstObject) -> Result<()>) -> Result<String> {
    let json = strip_bom(text);
    parse_json(host, json)?;
    let tree = parse_syntax_tree(host, json)?;
    modify_root(&tree.object_value_or_set())?;
    let bom = if host.get_spec().allows_bom { &text[..text.len() - json.len()] } else { "" };
    Ok(format!("{bom}{tree}"))
}

/// Returns `text` with the gatehouse handlers added. A group that is already correct keeps its index.
pub fn add_hooks(host: Host, text: &str, bin_directory: &Utf8Path) -> Result<String> {
    let spec = host.get_spec();
    let new_text = edit_json(host, text, |root| {
        for &(name, value) in spec.required_variables {
            let variables = root.object_value_or_set("env");
            match variables.get(name) {
                Some(property) => property.set_value(value.into()),
                None => _ = variables.append(name, value.into()),
            }
        }
        let hooks = root.object_value_or_set("hooks");
        for &(event, kind) in spec.wired_events {
            let groups = hooks
                .array_value_or_create(event)
                .with_context(|| format!("`hooks.{event}` is not an array"))?;
            let expected_group =
                build_group(host, kind, &hook_command::build_command(host, kind.get_hook(), bin_directory));
            let mut existing_groups = groups.elements().into_iter().map(|group| group.to_serde_value());
            let kept_index = existing_groups.position(|group| group.as_ref() == Some(&expected_group));
            remove_managed_handlers(&hooks, event, kept_index);
            if kept_index.is_none() {
                groups.append(to_cst_value(&expected_group));
            }
        }
        Ok(())
    })?;
    // For a duplicate key, the edit applies to the first occurrence but the host reads the last.
    let managed_count =
        list_handlers(&parse_json(host, &new_text)?).iter().filter(|handler| handler.is_managed()).count();
    ensure!(managed_count >= spec.wired_events.len(), "duplicate JSON key: `hooks` or one of its events");
    Ok(new_text)
}

/// Returns `text` without the gatehouse handlers. `original_text` is the content before installation,
/// from which overwritten variables and empty containers are restored.
pub fn remove_hooks(host: Host, text: &str, original_text: Option<&str>) -> Result<String> {
    let original = original_text.and_then(|text| parse_json(host, strip_bom(text)).ok()).unwrap_or_default();
    let current = parse_json(host, strip_bom(text))?;
    let remove_if_empty = |parent: &CstObject, key: &str, original_value: &Value| {
        let Some(property) = parent.get(key).filter(|_| original_value.is_null()) else { return };
        if property.value().is_some_and(|value| value.children_exclude_trivia_and_tokens().is_empty()) {
            property.remove();
        }
    };
    edit_json(host, text, |root| {
        if let Some(hooks) = root.object_value("hooks").filter(|_| has_managed_handler(&current)) {
            for handler in list_handlers(&current).into_iter().filter(HookHandler::is_managed) {
                remove_managed_handlers(&hooks, handler.event, None);
                remove_if_empty(&hooks, handler.event, &original["hooks"][handler.event]);
            }
            remove_if_empty(root, "hooks", &original["hooks"]);
        }
        for (name, _) in
            host.get_spec().required_variables.iter().filter(|(name, value)| current["env"][name] == *value)
        {
            if let Some(property) = root.object_value("env").and_then(|variables| variables.get(name)) {
                match &original["env"][name] {
                    Value::Null => property.remove(),
                    original_value => property.set_value(to_cst_value(original_value)),
                }
            }
            remove_if_empty(root, "env", &original["env"]);
        }
        Ok(())
    })
}

/// Builds a group with one handler that runs `command`. It has no `matcher`, so it applies to every tool.
pub fn build_group(host: Host, event: EventKind, command: &str) -> Value {
    json!({"hooks": [host.get_adapter().build_handler(event, command)]})
}

/// Removes the gatehouse handlers from every group of `event` except the one at `kept_index`.
fn remove_managed_handlers(hooks: &CstObject, event: &str, kept_index: Option<usize>) {
    let groups = hooks.array_value(event).map(|groups| groups.elements()).unwrap_or_default();
    for (_, group) in groups.into_iter().enumerate().filter(|(index, _)| Some(*index) != kept_index) {
        let Some(handlers) = group.as_object().and_then(|group| group.array_value("hooks")) else { continue };
        let (managed, third_party): (Vec<_>, Vec<_>) = handlers.elements().into_iter().partition(|handler| {
            let definition = handler.to_serde_value().unwrap_or_default();
            definition["command"].as_str().and_then(parse_hook_command).is_some()
        });
        if third_party.is_empty() && !managed.is_empty() {
            group.remove();
        } else {
            managed.into_iter().for_each(|handler| handler.remove());
        }
    }
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(elements) => CstInputValue::Array(elements.iter().map(to_cst_value).collect()),
        Value::Object(entries) => CstInputValue::Object(
            entries.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}

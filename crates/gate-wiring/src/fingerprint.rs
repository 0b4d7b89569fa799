//! Reduces a file to the settings that affect the gatehouse hooks. Hosts may rewrite all other settings.

use anyhow::Result;
use camino::Utf8Path;
use gate_hosts::settings::list_handlers;
use gate_hosts::{EventKind, Host};
use serde_json::{Value, json};

use crate::install::EXCLUDE_FILE;
use crate::settings::{list_settings_files, parse_settings_file};

/// Prefixes of the host-independent variables that change how a hook starts or which files it finds.
const SHARED_VARIABLE_PREFIXES: &str = "GATEHOUSE_ GIT_ XDG_ HOME PATH BASH_ENV LD_ DYLD_";

/// Returns bytes that are equal for two versions of `path` exactly if both have the same effect on the
/// hooks. `content` is `None` for an absent file. A loop stores the hash, so the format must not change.
pub fn compute_fingerprint(path: impl AsRef<Utf8Path>, content: Option<&[u8]>) -> Vec<u8> {
    let (path, Some(content)) = (path.as_ref(), content) else { return Vec::new() };
    // Hosts and other worktrees append to this file, and it cannot affect a hook.
    if path.ends_with(EXCLUDE_FILE) {
        return Vec::new();
    }
    let Some((host, _)) = list_settings_files().find(|(_, file)| path.ends_with(file)) else {
        return content.to_vec();
    };
    let settings: Result<_> =
        str::from_utf8(content).map_err(Into::into).and_then(|text| parse_settings_file(host, path, text));
    settings.map_or_else(
        |_| "unparsable".into(),
        |settings| list_relevant_settings(host, &settings).join("\n").into(),
    )
}

/// Serializes each entry of `settings` that affects the hooks, and sorts the results.
fn list_relevant_settings(host: Host, settings: &Value) -> Vec<String> {
    let mut entries: Vec<_> =
        host.get_adapter().find_disabling_keys(settings).into_iter().map(Value::from).collect();
    for handler in list_handlers(settings) {
        // A third-party stop hook can override a block and end the turn.
        if handler.is_managed() || host.find_event_kind(handler.event) == Some(EventKind::Stop) {
            let indices = host.get_spec().approves_by_index.then_some(handler.indices);
            entries.push(json!([handler.event, handler.group["matcher"], indices, handler.definition]));
        }
    }
    let prefix_lists = Host::AGENTS.map(|host| host.get_spec().hook_variable_prefixes);
    for (name, value) in settings["env"].as_object().into_iter().flatten() {
        let mut prefixes =
            prefix_lists.into_iter().chain([SHARED_VARIABLE_PREFIXES]).flat_map(str::split_ascii_whitespace);
        if prefixes.any(|prefix| name.starts_with(prefix)) {
            entries.push(json!([name, value]));
        }
    }
    let plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
    entries.extend(plugins.filter(|(name, _)| name.starts_with("gatehouse@")).map(|plugin| json!(plugin)));
    entries.iter_mut().for_each(Value::sort_all_objects);
    let mut lines: Vec<_> = entries.iter().map(Value::to_string).collect();
    lines.sort();
    lines
}

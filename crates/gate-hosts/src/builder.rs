//! The request for one run of an agent client as the builder.

use std::io;

use camino::Utf8Path;
use serde_json::{Value, json};

use crate::{EventKind, HostAdapter};

pub struct BuilderRequest<'a> {
    pub root: &'a Utf8Path,
    /// The directory that contains the hook executables.
    pub bin_directory: &'a Utf8Path,
    /// The shell command that runs the tool hook for this host, with its failsafe.
    pub tool_hook_command: &'a str,
    /// The remainder of `max_cost_usd`, if that key is set.
    pub remaining_cost_usd: Option<f64>,
    /// Loads a settings file as the host parses it. Returns `Null` if the file does not exist.
    pub load_settings: &'a dyn Fn(&Utf8Path) -> io::Result<Value>,
}

/// Builds a `hooks` object that runs `command` before each tool call. The driver evaluates each stop
/// itself, so a builder needs no other event.
pub(crate) fn build_tool_hooks(adapter: &dyn HostAdapter, command: &str) -> Value {
    let tool_events = adapter.get_spec().wired_events.iter().filter(|(_, kind)| *kind == EventKind::ToolCall);
    tool_events
        .map(|&(event, kind)| (event, json!([{"hooks": [adapter.build_handler(kind, command)]}])))
        .collect()
}

/// Merges `overrides` into `base` as hosts merge their settings layers: objects by key, arrays by
/// concatenation, and other values by replacement. A `Null` in `overrides` changes nothing.
pub(crate) fn merge_settings(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (_, Value::Null) => {}
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge_settings(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(overrides)) => base.extend(overrides),
        (base, overrides) => *base = overrides,
    }
}

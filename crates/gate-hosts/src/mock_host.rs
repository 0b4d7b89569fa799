//! Builds synthetic payloads, so that `doctor` and `demo` can run the hooks without the host.

use camino::Utf8Path;
use serde_json::json;

use crate::{EventKind, Hook, Host};

/// Builds the payload that `host` sends to `hook`: a session start, a stop, or a shell call of `command`.
pub fn build_payload(host: Host, hook: Hook, cwd: &Utf8Path, command: &str) -> String {
    let (event, mut payload) = match hook {
        Hook::Session => (EventKind::SessionStart, json!({"source": "startup"})),
        Hook::Stop => (EventKind::Stop, json!({})),
        Hook::Tool => (
            EventKind::ToolCall,
            json!({"tool_name": host.get_spec().shell_tool, "tool_input": {"command": command}}),
        ),
    };
    payload["hook_event_name"] = json!(host.find_event_name(event));
    payload["session_id"] = json!("gatehouse-mock-session");
    payload["cwd"] = json!(cwd.as_str());
    payload.to_string()
}

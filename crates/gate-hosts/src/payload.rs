//! Parses a host's JSON payload into a host-independent [`HookInput`].

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::hook::{BackgroundTask, HookEvent, HookInput, ToolInput};
use serde::de::{Deserializer, MapAccess, Visitor};

use crate::json::{INPUT_LIMIT, LossyString, RawObject};
use crate::prescan::prescan_json;
use crate::{EventKind, Hook, Host, unknown_tools};

const DEPTH_LIMIT: usize = 128;
/// How many bytes of an oversized payload are parsed to find `cwd`, which hosts put before large fields.
const OVERSIZED_PREFIX_LENGTH: usize = 64 << 10;

/// The error for a payload that cannot be parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PayloadError {
    pub reason: String,
    /// The payload's `cwd`, if it was parsed before the error.
    pub cwd: Option<Utf8PathBuf>,
}

impl fmt::Display for PayloadError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.reason)
    }
}

impl std::error::Error for PayloadError {}

/// Parses the `bytes` that `host` sent to `hook`. `fallback_cwd` must be absolute, and is used if the
/// payload has no `cwd`.
pub fn parse_payload(
    host: Host,
    hook: Hook,
    bytes: &[u8],
    fallback_cwd: &Utf8Path,
) -> Result<HookInput, PayloadError> {
    let is_oversized = bytes.len() > INPUT_LIMIT;
    let prescanned = prescan_json(if is_oversized { &bytes[..OVERSIZED_PREFIX_LENGTH] } else { bytes });
    let mut payload = HookPayload::default();
    let result = match payload.read_json(&prescanned.reduced_json) {
        _ if is_oversized => Err(format!("the payload is over the limit of {} MiB", INPUT_LIMIT >> 20)),
        Ok(()) if prescanned.max_depth > DEPTH_LIMIT => {
            Err(format!("the payload is nested past the limit of {DEPTH_LIMIT} levels"))
        }
        result => result,
    };
    let cwd =
        payload.fields.get_string("cwd").filter(|cwd| !cwd.is_empty()).map(|cwd| fallback_cwd.join(&*cwd));
    match result.and_then(|()| payload.parse_session_event(host, hook)) {
        Ok((session, event)) => {
            Ok(HookInput { session, cwd: cwd.unwrap_or_else(|| fallback_cwd.to_owned()), event })
        }
        Err(reason) => {
            Err(PayloadError { reason: format!("the {host} hook input is invalid: {reason}"), cwd })
        }
    }
}

/// Returns the content that the tool call in `payload_bytes` produces from the file content `original`.
///
/// Returns `None` unless the call writes exactly one file and every edit matches exactly, because hosts
/// otherwise match fuzzily or reject the call.
pub fn predict_edited_content(payload_bytes: &[u8], original: &str) -> Option<String> {
    let mut payload = HookPayload::default();
    payload.read_json(payload_bytes).ok()?;
    let tool_name = payload.fields.get_string("tool_name")?;
    Host::AGENTS
        .into_iter()
        .find_map(|host| host.get_adapter().predict_edit(&tool_name, &payload.arguments, original))
}

/// Returns the effect on files of calling the tool `name` with `arguments`.
fn classify_tool_call(host: Host, name: &str, arguments: &RawObject) -> Result<ToolInput, String> {
    if name.is_empty() {
        return Err("`tool_name` is empty".into());
    }
    for adapter in host.list_payload_adapters() {
        let result = adapter.classify_tool(name, arguments);
        if let Some(tool) = result.map_err(|reason| format!("in the `tool_input` of {name}, {reason}"))? {
            return Ok(tool);
        }
        if adapter.get_spec().fileless_tools.split_ascii_whitespace().any(|tool_name| tool_name == name) {
            return Ok(ToolInput::Files(Vec::new()));
        }
    }
    Ok(unknown_tools::infer_effects(name, arguments))
}

#[derive(Default)]
struct HookPayload<'a> {
    /// The top-level fields, except `tool_input`.
    fields: RawObject<'a>,
    /// The fields of `tool_input`, parsed in the same pass so that a file's content is parsed only once.
    arguments: RawObject<'a>,
}

impl<'a> HookPayload<'a> {
    /// Populates `self` from `bytes`. On an error, the fields parsed before it remain available.
    fn read_json(&mut self, bytes: &'a [u8]) -> Result<(), String> {
        let mut deserializer = serde_json::Deserializer::from_slice(gate_text::strip_bom_bytes(bytes));
        let result = deserializer.deserialize_map(&mut *self).and_then(|()| deserializer.end());
        result.map_err(|error| format!("the payload is not a JSON event ({:.200})", error.to_string()))?;
        self.fields.parse_optional_string("cwd").map(drop)
    }

    /// Attributes a subagent's tool call to its parent's session, and ignores its other events.
    fn parse_session_event(&self, host: Host, hook: Hook) -> Result<(String, HookEvent), String> {
        let (session_id, event) = (self.parse_session_id()?, self.parse_event(host, hook)?);
        Ok(match (host.get_adapter().find_parent_session(&self.fields), event) {
            (None, event) => (session_id, event),
            (Some(parent_id), event @ HookEvent::Tool(_)) => (parent_id, event),
            (Some(parent_id), _) => (parent_id, HookEvent::Other),
        })
    }

    fn parse_session_id(&self) -> Result<String, String> {
        let session_id = self.fields.require_string("session_id")?;
        if session_id.trim().is_empty() {
            Err("`session_id` is empty".into())
        } else {
            Ok(session_id.into_owned())
        }
    }

    /// Returns the kind that `hook_event_name` specifies, or `None` for an event that the session hook ignores.
    fn parse_event_kind(&self, host: Host, hook: Hook) -> Result<Option<EventKind>, String> {
        let Some(name) = self.fields.parse_optional_string("hook_event_name")? else {
            return match hook {
                Hook::Tool => Ok(Some(EventKind::ToolCall)),
                Hook::Stop => Ok(Some(EventKind::Stop)),
                Hook::Session => Err("`hook_event_name` is missing".into()),
            };
        };
        match host.find_event_kind(&name).filter(|kind| kind.get_hook() == hook) {
            // Ignoring an unknown event would allow a tool call or a stop without evaluating any gate.
            None if hook != Hook::Session => {
                Err(format!("{} does not take `{name:.80}` events", hook.get_program_name()))
            }
            kind => Ok(kind),
        }
    }

    fn parse_event(&self, host: Host, hook: Hook) -> Result<HookEvent, String> {
        let fields = &self.fields;
        Ok(match self.parse_event_kind(host, hook)? {
            Some(EventKind::ToolCall) => {
                let resolved_name =
                    host.list_payload_adapters().find_map(|adapter| adapter.resolve_tool_name(fields));
                let name = resolved_name
                    .map_or_else(|| fields.require_string("tool_name"), |name| Ok(name.into()))?;
                HookEvent::Tool(classify_tool_call(host, &name, &self.arguments)?)
            }
            Some(EventKind::Stop) => HookEvent::Stop {
                background: self.list_background_tasks(),
                transcript: (fields.get_string("transcript_path").filter(|path| !path.is_empty()))
                    .map(|path| path.into_owned().into()),
            },
            Some(EventKind::SessionStart) => HookEvent::SessionStart {
                cleared: fields.has_string("source", "clear") && host.get_adapter().reports_cleared_session(),
            },
            Some(EventKind::SessionEnd) => {
                HookEvent::SessionEnd { cleared: fields.has_string("reason", "clear") }
            }
            Some(EventKind::Prompt) => HookEvent::Prompt,
            Some(EventKind::SlashCommand) => HookEvent::SlashCommand {
                name: fields.require_string("command_name")?.trim_start_matches('/').to_owned(),
                args: fields.parse_optional_string("command_args")?.unwrap_or_default().into_owned(),
            },
            Some(EventKind::SettingsChange) => HookEvent::SettingsChanged,
            Some(EventKind::ToolResult | EventKind::UngatedStop) | None => HookEvent::Other,
        })
    }

    /// Lists the entries of `background_tasks` that are running or pending.
    fn list_background_tasks(&self) -> Vec<BackgroundTask> {
        let mut tasks = self.fields.get_objects("background_tasks").unwrap_or_default();
        tasks.retain(|task| {
            matches!(task.get_string("status").as_deref(), None | Some("running" | "pending"))
        });
        let parse_task = |task: &RawObject| {
            let description = task.get_string("description").or_else(|| task.get_string("command"));
            BackgroundTask {
                id: task.get_string("id").unwrap_or_default().into_owned(),
                description: description.unwrap_or_default().into_owned(),
            }
        };
        tasks.iter().map(parse_task).collect()
    }
}

impl<'de> Visitor<'de> for &mut HookPayload<'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(LossyString(key)) = map.next_key()? {
            if key == "tool_input" {
                self.arguments = map.next_value()?;
            } else {
                self.fields.entries.push((key, map.next_value()?));
            }
        }
        Ok(())
    }
}

//! Distinguishes a user's prompt from the prompts that a host submits by itself.

use gate_core::text::sanitize_text;
use serde_json::Value;

/// Claude Code wakes the agent with such a prompt when a background task ends.
const NOTIFICATION_PREFIX: &str = "<task-notification>";
const MAX_MARKER_BYTES: usize = 200;

/// Returns the text by which [`is_user_prompt`] recognizes `reason`, which blocked a stop.
pub fn extract_block_marker(reason: &str) -> String {
    let reason = sanitize_text(reason);
    let line = reason.trim().lines().next().unwrap_or_default();
    line[..line.floor_char_boundary(MAX_MARKER_BYTES)].trim_end().to_owned()
}

/// Whether the prompt event in `payload` begins a user's turn. Some hosts submit the reason of a blocked stop
/// as a prompt, so `block_marker` identifies the last one.
pub fn is_user_prompt(payload: &[u8], block_marker: Option<&str>) -> bool {
    let payload: Value = serde_json::from_slice(gate_text::strip_bom_bytes(payload)).unwrap_or_default();
    let prompt = payload["prompt"].as_str().unwrap_or_default();
    !prompt.trim_start().starts_with(NOTIFICATION_PREFIX)
        && !block_marker.is_some_and(|marker| prompt.contains(marker))
}

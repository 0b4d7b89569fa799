//! Formats a refusal within a size limit.

use gate_core::refusal::Refusal;
use gate_core::text::truncate_text;
use gate_os::disk;

use crate::Worktree;

/// Ends each refusal during a loop, because the person who meets it may want to do other work.
pub const PAUSE_HINT: &str = "To do other work here, the user can run gatehouse pause.";

/// Formats the faults of `refusal` in about `max_bytes` bytes. If that omits any, writes the full list
/// to a file and appends its path.
pub fn format_refusal(worktree: &Worktree, refusal: &Refusal, max_bytes: usize) -> String {
    let (text, full_text) = (refusal.format_faults(max_bytes), refusal.format_faults(usize::MAX));
    let path = worktree.layout.get_last_refusal_path();
    if text == full_text || disk::write_atomically(&path, full_text).is_err() {
        return text;
    }
    let display_path = truncate_text(worktree.layout.to_display_path(&path).as_str(), 400);
    format!("{text}The whole list is in `{display_path}`.\n")
}

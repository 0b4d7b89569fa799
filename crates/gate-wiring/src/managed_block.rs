//! Edits the block of lines between the gatehouse markers, in a third-party file that has `#` comments.

use std::ops::Range;

pub const BEGIN_MARKER: &str = "# >>> gatehouse";
const END_MARKER: &str = "# <<< gatehouse";

/// Returns the byte range of the block in `text`, including both marker lines.
fn find_range(text: &str) -> Option<Range<usize>> {
    let end_offset = text.find(END_MARKER)?;
    let line_end =
        text[end_offset..].find('\n').map_or(text.len(), |line_length| end_offset + line_length + 1);
    Some(text[..end_offset].rfind(BEGIN_MARKER)?..line_end)
}

/// Lists the lines of the block in `text`, excluding comments.
pub fn list_lines(text: &str) -> impl Iterator<Item = &str> {
    text[find_range(text).unwrap_or_default()].lines().filter(|line| !line.starts_with('#'))
}

/// Replaces the block in `text`, or else inserts one at the byte `offset`. `body` must end with a newline.
pub fn insert_block(text: &str, offset: usize, body: &str) -> String {
    let range = find_range(text).unwrap_or(offset..offset);
    let (prefix, suffix) = (&text[..range.start], &text[range.end..]);
    let separator = if prefix.is_empty() || prefix.ends_with('\n') { "" } else { "\n" };
    format!(
        "{prefix}{separator}{BEGIN_MARKER} (`gatehouse uninstall` removes these lines)\n{body}{END_MARKER}\n{suffix}"
    )
}

pub fn remove_block(text: &str) -> String {
    let range = find_range(text).unwrap_or_default();
    format!("{}{}", &text[..range.start], &text[range.end..])
}

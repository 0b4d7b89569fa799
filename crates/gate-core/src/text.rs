//! Makes untrusted text safe for a terminal, a command or a message.

use std::borrow::Cow;

pub use crate::masking::replace_control_characters;
use crate::masking::{LOOKAHEAD_SIZE, mask_secrets, sanitize_document};

/// The maximum size of a plan, contract or summary.
pub const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

/// Whether `word` is one of the whitespace-separated items of `list`.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|item| item == word)
}

/// Sanitizes `text` for stdout or stderr, and removes its carriage returns.
pub fn sanitize_text(text: &str) -> String {
    sanitize_document(&text.replace('\r', ""))
}

/// Truncates `text` to `limit` bytes, including a trailing ellipsis. Secrets are masked before truncation,
/// because a partial secret cannot be detected later.
pub fn truncate_text(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let masked = mask_secrets(&text[..text.floor_char_boundary(limit.saturating_add(LOOKAHEAD_SIZE))]);
    format!("{}…", &masked[..masked.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}

/// Sanitizes `text`, collapses its whitespace to single spaces and truncates it to `limit` bytes.
pub fn to_single_line(text: &str, limit: usize) -> String {
    truncate_text(&sanitize_text(text).split_whitespace().collect::<Vec<_>>().join(" "), limit).into_owned()
}

/// Quotes `text` as a single shell argument.
pub fn quote_shell_word(text: &str) -> Cow<'_, str> {
    shlex::try_quote(text).unwrap_or(Cow::Borrowed("''"))
}

/// Returns whether `text` contains `name` delimited by word boundaries.
pub fn contains_word(text: &str, name: &str) -> bool {
    let is_boundary = |character: Option<char>| {
        !character.is_some_and(|character| character.is_alphanumeric() || character == '_')
    };
    let is_whole_word = |offset: usize| {
        is_boundary(text[..offset].chars().next_back())
            && is_boundary(text[offset + name.len()..].chars().next())
    };
    !name.is_empty() && text.match_indices(name).any(|(offset, _)| is_whole_word(offset))
}

/// Returns the first 12 characters of the git object `id`.
pub fn abbreviate_id(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

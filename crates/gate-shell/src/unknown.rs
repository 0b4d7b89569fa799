//! Represents text whose value the analysis cannot determine.

/// The marker for an unknown substring. It is unambiguous because a shell word cannot contain NUL.
pub const UNKNOWN_TEXT: &str = "\0";

/// Returns `text`, or `None` if it contains `UNKNOWN_TEXT`.
pub fn as_known_text(text: &str) -> Option<&str> {
    (!text.contains('\0')).then_some(text)
}

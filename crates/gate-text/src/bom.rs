//! Removes the UTF-8 byte-order mark that some editors and shells write at the start of a file.

const BOM: &str = "\u{feff}";

/// Returns `text` without leading byte-order marks.
pub fn strip_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// Returns `bytes` without one leading byte-order mark. `bytes` need not be valid UTF-8.
pub fn strip_bom_bytes(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes)
}

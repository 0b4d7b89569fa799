//! Reads lines of terminal output in bounded memory.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

/// A longer line is truncated to this length.
pub const MAX_LINE_BYTES: usize = 64 * 1024;

/// Calls `handle_line` with each line of `input`, without its line ending and terminal escapes.
pub fn for_each_line(input: impl Read, mut handle_line: impl FnMut(&str)) -> io::Result<()> {
    let mut input = BufReader::with_capacity(MAX_LINE_BYTES, input);
    let mut bytes = Vec::new();
    while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.len() == MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        // Strict validation is several times faster than the lossy conversion.
        let line = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Cow::Borrowed);
        handle_line(strip_escapes(&line).trim_end_matches(['\n', '\r']));
        bytes.clear();
    }
    Ok(())
}

pub fn strip_escapes(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') { anstream::adapter::strip_str(text).to_string().into() } else { text.into() }
}

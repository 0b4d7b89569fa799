//! Reads ledger lines, tolerating a truncated last line, blank lines, CRLF and byte-order marks.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use gate_core::ledger;

pub const MAX_LINE_BYTES: u64 = 128 << 20;

pub struct LedgerLines {
    reader: BufReader<File>,
    line: Vec<u8>,
    /// The byte offset of the next entry. Includes the last line's newline, even if the file lacks it.
    pub(crate) next_offset: u64,
}

impl LedgerLines {
    pub fn from_file(file: File) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, file), line: Vec::new(), next_offset: 0 }
    }

    /// Returns the next non-blank line without its line ending. Skips a truncated last line.
    pub fn read_next_entry(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            self.line.clear();
            let size = self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)? as u64;
            if size == MAX_LINE_BYTES {
                return Err(io::Error::other(format!("a line is over the limit of {} MiB", size >> 20)));
            }
            let (has_newline, text) = (self.line.ends_with(b"\n"), trim_line(&self.line));
            let may_be_truncated = size == 0 || self.next_offset > 0 || text.starts_with(b"{");
            if !has_newline && may_be_truncated && ledger::split_hash(text).is_none() {
                return Ok(None);
            }
            self.next_offset += size + u64::from(!has_newline);
            if !text.is_empty() {
                return Ok(Some(trim_line(&self.line)));
            }
        }
    }
}

fn trim_line(line: &[u8]) -> &[u8] {
    gate_text::strip_bom_bytes(line).trim_ascii_end()
}

//! Reads a builder's output in bounded memory, and stores it with its secrets masked.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_core::text::sanitize_text;
use gate_loop::Worktree;
use gate_os::disk;

const MAX_HEAD_BYTES: usize = 128 << 10;
/// The clients report their result and their usage last.
const MAX_TAIL_BYTES: usize = 768 << 10;
/// A longer line is processed in parts of this size.
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_LOG_COUNT: usize = 100;

/// Writes `line` to stderr with its secrets masked. A closed stderr does not stop the driver.
pub fn print_masked(line: &str) {
    let _ = writeln!(io::stderr(), "{}", sanitize_text(line.trim_end()));
}

/// Returns the first and last lines of `stream`, with a marker for the omitted bytes between them.
/// If `prints_lines` is set, also copies each line to stderr.
pub fn read_capped_output(stream: &mut dyn Read, prints_lines: bool) -> io::Result<Vec<u8>> {
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    let (mut head, mut tail, mut omitted_bytes) = (Vec::new(), VecDeque::new(), 0);
    let mut is_in_private_key = false;
    while reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        if prints_lines {
            // The mask recognizes a private key by its header, which is on another line than its data.
            let text = String::from_utf8_lossy(&line);
            let is_key_data = is_in_private_key && !text.trim().contains([' ', '-']);
            is_in_private_key = is_key_data || (text.contains("-----BEGIN") && text.contains("PRIVATE KEY"));
            print_masked(if is_key_data { "[redacted]" } else { &text });
        }
        if head.len() < MAX_HEAD_BYTES {
            head.append(&mut line);
            continue;
        }
        tail.extend(line.drain(..));
        let excess_bytes = tail.len().saturating_sub(MAX_TAIL_BYTES);
        tail.drain(..excess_bytes);
        omitted_bytes += excess_bytes;
    }
    if omitted_bytes > 0 {
        // Omits the rest of the truncated token, because a partial secret cannot be masked.
        let token_length = tail.iter().position(u8::is_ascii_whitespace).unwrap_or(0);
        tail.drain(..token_length);
        writeln!(head, "\n[gatehouse omitted {} bytes here]", omitted_bytes + token_length)?;
    }
    head.extend(tail);
    Ok(head)
}

/// Writes the masked `output` to a log named after the ledger's `sequence_number`, and returns its path.
/// Deletes all but the newest [`MAX_LOG_COUNT`] logs.
pub fn write_builder_log(worktree: &Worktree, sequence_number: u64, output: &[u8]) -> Result<Utf8PathBuf> {
    let directory = worktree.store.get_path("logs").join("builder");
    disk::create_private_directory(&directory)?;
    let path = directory.join(format!("{sequence_number:08}.log"));
    disk::write_privately(&path, sanitize_text(&String::from_utf8_lossy(output)))?;
    let older_logs = disk::list_files(&directory)?.into_iter().rev().filter(|other_path| *other_path != path);
    older_logs.skip(MAX_LOG_COUNT - 1).try_for_each(fs::remove_file)?;
    Ok(path)
}

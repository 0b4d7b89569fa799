//! Extracts the relevant part of a failed check's log: the first failures, and the last lines.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use gate_core::config::ResultFormat;

use crate::formats;
use crate::lines::{self, MAX_LINE_BYTES};

const MAX_EXCERPT_BYTES: usize = 2000;
/// The part of `MAX_EXCERPT_BYTES` that the first failures may use.
const MAX_HEAD_BYTES: usize = 1400;
const MAX_EXCERPT_LINE_BYTES: usize = 240;
const CONTEXT_LINES_BEFORE: usize = 3;
const CONTEXT_LINES_AFTER: usize = 10;
const ELLIPSIS: &str = "...";

/// Falls back on `failure_messages`, which come from a report file, if `log` has no relevant line.
pub fn build_excerpt(log: &File, format: ResultFormat, failure_messages: &[String]) -> String {
    match extract_from_log(log, format) {
        Ok(excerpt) if excerpt.is_empty() => {
            let lines =
                failure_messages.iter().flat_map(|message| message.lines()).filter_map(normalize_line);
            take_lines_within(lines, MAX_EXCERPT_BYTES).join("\n")
        }
        Ok(excerpt) => excerpt,
        Err(error) => format!("its log could not be read: {error}"),
    }
}

fn extract_from_log(mut log: &File, format: ResultFormat) -> io::Result<String> {
    let decode_line = |line: &str| match format {
        ResultFormat::GoJson => normalize_line(&formats::go::extract_output(line)),
        _ => normalize_line(line),
    };
    let (mut head, mut head_bytes, mut remaining_context) = (Vec::new(), 0, 0);
    let mut pending_lines = VecDeque::new();
    log.rewind()?;
    lines::for_each_line(log, |line| {
        let Some(line) = (head_bytes < MAX_HEAD_BYTES).then(|| decode_line(line)).flatten() else { return };
        if is_failure_line(&line) {
            remaining_context = CONTEXT_LINES_AFTER + 1;
        }
        pending_lines.push_back(line);
        if remaining_context > 0 {
            remaining_context -= 1;
            head_bytes += count_bytes(pending_lines.make_contiguous());
            head.extend(pending_lines.drain(..));
        } else if pending_lines.len() > CONTEXT_LINES_BEFORE {
            pending_lines.pop_front();
        }
    })?;
    let head = take_lines_within(head, MAX_HEAD_BYTES);

    let tail_offset = log.metadata()?.len().saturating_sub(MAX_LINE_BYTES as u64 / 2);
    log.seek(SeekFrom::Start(tail_offset))?;
    let mut last_lines = Vec::new();
    lines::for_each_line(log.take(MAX_LINE_BYTES as u64), |line| last_lines.extend(decode_line(line)))?;
    if tail_offset == 0 && count_bytes(&last_lines) <= MAX_EXCERPT_BYTES {
        return Ok(last_lines.join("\n"));
    }
    let lines_after_head = last_lines.into_iter().rev().take_while(|line| head.last() != Some(line));
    let tail =
        take_lines_within(lines_after_head, MAX_EXCERPT_BYTES - count_bytes(&head) - ELLIPSIS.len() - 1);
    let ellipsis = (!tail.is_empty()).then(|| ELLIPSIS.to_owned());
    Ok(head.into_iter().chain(ellipsis).chain(tail.into_iter().rev()).collect::<Vec<_>>().join("\n"))
}

/// The length of `lines`, with one newline each.
fn count_bytes(lines: &[String]) -> usize {
    lines.iter().map(|line| line.len() + 1).sum()
}

fn take_lines_within(lines: impl IntoIterator<Item = String>, max_bytes: usize) -> Vec<String> {
    let mut used_bytes = 0;
    let is_within_limit = |line: &String| {
        used_bytes += line.len() + 1;
        used_bytes <= max_bytes
    };
    lines.into_iter().take_while(is_within_limit).collect()
}

/// `line` as a terminal would display it, truncated. `None` if it only reports progress or success.
fn normalize_line(line: &str) -> Option<String> {
    const IGNORED_PREFIXES: &[&str] = &[
        "at /rustc/",
        "stack backtrace:",
        "Compiling ",
        "Downloaded ",
        "=== RUN",
        "=== PAUSE",
        "=== CONT",
        "--- PASS",
        "# Subtest:",
        "duration_ms:",
        "✓ ",
        "✔ ",
        "test result: ok",
        "running ",
        "note: run with `RUST_BACKTRACE",
        "type: '",
    ];
    const LIBRARY_PREFIXES: [&str; 3] = ["core::", "std::", "__rustc::"];
    let line = lines::strip_escapes(line);
    let line = line.trim_end().rsplit('\r').next().unwrap_or("");
    let text = line.trim_start();
    let is_tap_pass = (text.strip_prefix("ok "))
        .is_some_and(|suffix| suffix.starts_with(|character: char| character.is_ascii_digit()));
    let stack_frame = text.split_once(": ").filter(|(number, _)| number.parse::<u8>().is_ok());
    let is_library_frame = stack_frame
        .is_some_and(|(_, symbol)| LIBRARY_PREFIXES.iter().any(|prefix| symbol.starts_with(prefix)));
    let is_ignored = is_tap_pass
        || is_library_frame
        || matches!(text, "" | "---" | "...")
        || text.ends_with(" ... ok")
        || text.contains("node:internal/")
        || IGNORED_PREFIXES.iter().any(|prefix| text.starts_with(prefix));
    let truncated_line = gate_core::text::truncate_text(line, MAX_EXCERPT_LINE_BYTES);
    (!is_ignored)
        .then(|| truncated_line.replace(|character: char| character.is_control() && character != '\t', ""))
}

fn is_failure_line(line: &str) -> bool {
    const PREFIXES: [&str; 10] =
        ["error", "Error", "ERROR", "E  ", "not ok", "--- FAIL", "FAIL", "panic:", "Traceback", "● "];
    const SUBSTRINGS: [&str; 5] = ["panicked at", ": error", "Error: ", "[build failed]", "fatal: "];
    PREFIXES.iter().any(|prefix| line.trim_start().starts_with(prefix))
        || SUBSTRINGS.iter().any(|substring| line.contains(substring))
}

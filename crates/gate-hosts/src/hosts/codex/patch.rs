//! Computes the file accesses and the resulting content of an `apply_patch` call.

use camino::Utf8PathBuf;
use gate_core::hook::FileOperation;
use gate_shell::codex_patch::{self, FileChange, PatchLine};

pub fn list_file_uses(patch: &str) -> Vec<(FileOperation, Utf8PathBuf)> {
    let to_file_use = |(change, path): (FileChange, &str)| match change {
        FileChange::Write => (FileOperation::Write, path.into()),
        FileChange::Remove => (FileOperation::Remove, path.into()),
    };
    codex_patch::list_file_changes(patch).into_iter().map(to_file_use).collect()
}

/// Applies a `patch` that adds or updates one file to `original`. Returns `None` for any other patch, and
/// if Codex would need fuzzy matching.
pub fn apply_patch(patch: &str, original: &str) -> Option<String> {
    let mut lines = codex_patch::parse_lines(patch).skip_while(|line| matches!(line, PatchLine::Body(_)));
    let header = lines.next()?;
    let body = lines.map(|line| if let PatchLine::Body(text) = line { Some(text) } else { None });
    let body = body.collect::<Option<Vec<_>>>()?;
    let (&"*** End Patch", body) = body.split_last()? else { return None };
    let patched_lines = match header {
        PatchLine::Add(_) => body.iter().map(|line| line.strip_prefix('+')).collect::<Option<_>>()?,
        PatchLine::Update(_) => apply_hunks(body, &original.lines().collect::<Vec<_>>())?,
        _ => return None,
    };
    let uses_crlf = original.contains("\r\n") && matches!(header, PatchLine::Update(_));
    let line_ending = if uses_crlf { "\r\n" } else { "\n" };
    Some(patched_lines.iter().flat_map(|line| [line, line_ending]).collect())
}

fn apply_hunks<'a>(body: &[&'a str], original: &[&'a str]) -> Option<Vec<&'a str>> {
    let (mut patched_lines, mut consumed_count) = (Vec::new(), 0);
    for hunk in body.chunk_by(|_, next| !next.starts_with("@@")) {
        let (mut old_lines, mut new_lines, mut search_start) = (Vec::new(), Vec::new(), consumed_count);
        for line in hunk {
            match line.split_at_checked(1).unwrap_or((if line.is_empty() { " " } else { line }, "")) {
                (" ", text) => {
                    old_lines.push(text);
                    new_lines.push(text);
                }
                ("-", text) => old_lines.push(text),
                ("+", text) => new_lines.push(text),
                ("@", "@") => {}
                ("*", "** End of File") => {
                    search_start = search_start.max(original.len().checked_sub(old_lines.len())?)
                }
                _ => search_start += find_lines(&original[search_start..], &[line.strip_prefix("@@ ")?])? + 1,
            }
        }
        let hunk_start = match old_lines.is_empty() {
            true => original.len(),
            false => search_start + find_lines(&original[search_start..], &old_lines)?,
        };
        patched_lines.extend(&original[consumed_count..hunk_start]);
        patched_lines.extend(new_lines);
        consumed_count = hunk_start + old_lines.len();
    }
    patched_lines.extend(&original[consumed_count..]);
    Some(patched_lines)
}

/// Returns the index of the first occurrence of `expected` in `lines`. A substring search keeps the time
/// linear in repetitive files.
fn find_lines(lines: &[&str], expected: &[&str]) -> Option<usize> {
    let join_lines = |lines: &[&str]| format!("\n{}\n", lines.join("\n"));
    let needle = join_lines(expected);
    // Doubling `window_size` keeps the cost proportional to the index of the match.
    let mut window_size = expected.len();
    loop {
        window_size = (window_size * 2).min(lines.len());
        let haystack = join_lines(&lines[..window_size]);
        if let Some(offset) = haystack.find(&needle).filter(|_| window_size > 0) {
            return Some(haystack[..offset].matches('\n').count());
        }
        if window_size == lines.len() {
            return None;
        }
    }
}

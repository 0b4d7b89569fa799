//! Reads patches and blobs as streams, so that memory does not grow with the size of a change.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_core::facts::FileChange;
use gate_core::layout::WorktreeLayout;
use gate_os::process::{CapturedOutput, ProcessLimits};
use git2::{DiffOptions, Patch};
use regex::RegexSet;

use crate::GitRepository;
use crate::command::{SPAWN_ERROR, check_exit_code, read_timeout};

pub const PATCH_SIZE_LIMIT: u64 = 128 << 20;
/// Blobs over this size are streamed from `git cat-file`, because a diff uses many times their size in memory.
const LARGE_BLOB_SIZE: usize = 8 << 20;
/// Zlib compresses by at most 1032:1, so a loose object of this size is within [`LARGE_BLOB_SIZE`].
const SMALL_LOOSE_OBJECT_SIZE: u64 = LARGE_BLOB_SIZE as u64 / 1032;
/// Git classifies a file as binary if it has a NUL within this many leading bytes.
const BINARY_PROBE_SIZE: u64 = 8000;
const DIFF_OPTIONS: &str =
    "-r -p -M --stat --function-context --no-ext-diff --no-textconv --no-color --ignore-submodules=none";
/// Assigns a diff driver to each file, unless the project's `.gitattributes` does. The driver's pattern
/// delimits the functions that `--function-context` prints.
const DIFF_ATTRIBUTES: &str = include_str!("diff.attributes");
/// The patterns of the drivers that git does not have. In a file without functions every line matches,
/// because git would otherwise print the whole file as one function.
const DIFF_DRIVERS: [&str; 2] = [
    "diff.gatehouse-lines.xfuncname=.*",
    "diff.gatehouse-braces.xfuncname=\
     !^[ \t]*(if|else|for|while|do|switch|when|try|catch|return|await)([^[:alnum:]_]|$)\n\
     ^[[:alpha:]_$].*\n\
     ^(  |    |\t)[[:alpha:]_$#][[:alnum:]_$ <>]*\\(.*\\{[[:space:]]*$",
];

/// Runs `git` and passes its stdout to `read_output`, which may return before EOF.
fn stream_output<T: Send>(
    mut git: Command,
    read_output: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
) -> Result<T> {
    let (mut stderr_reader, stderr_writer) = io::pipe()?;
    git.stdin(Stdio::null());
    let limits = ProcessLimits::without_cleanup(read_timeout()?);
    let read_buffered = |stdout: &mut dyn Read| read_output(&mut BufReader::with_capacity(1 << 16, stdout));
    let (exit_reason, result) =
        gate_os::process::stream_output(git, Some(stderr_writer.into()), limits, read_buffered)
            .context(SPAWN_ERROR)?;
    if !exit_reason.is_success() {
        let mut stderr = vec![0; 4096];
        let length =
            if exit_reason.get_exit_code().is_some() { stderr_reader.read(&mut stderr)? } else { 0 };
        stderr.truncate(length);
        check_exit_code(CapturedOutput { exit_reason, stdout: Vec::new(), stderr }, &[0])?;
    }
    Ok(result?)
}

/// Counts the lines in `reader`, including a final line that has no line ending.
pub fn count_lines(reader: &mut dyn BufRead) -> io::Result<usize> {
    let (mut newline_count, mut has_partial_line) = (0, false);
    loop {
        let buffer = reader.fill_buf()?;
        let Some(last_byte) = buffer.last() else { return Ok(newline_count + usize::from(has_partial_line)) };
        has_partial_line = *last_byte != b'\n';
        newline_count += memchr::memchr_iter(b'\n', buffer).count();
        let length = buffer.len();
        reader.consume(length);
    }
}

/// Copies `reader` to `output`, with `sign` before each line.
fn copy_with_sign(mut reader: impl BufRead, sign: u8, output: &mut impl Write) -> io::Result<()> {
    let mut is_line_start = true;
    let mut segment = Vec::new();
    while reader.by_ref().take(1 << 16).read_until(b'\n', &mut segment)? > 0 {
        output.write_all(&[sign][..usize::from(is_line_start)])?;
        output.write_all(&segment)?;
        is_line_start = segment.ends_with(b"\n");
        segment.clear();
    }
    output.write_all(if is_line_start { b"" } else { b"\n\\ No newline at end of file\n" })
}

/// Returns the hunks of the unified diff from `before` to `after`, without a file header.
pub fn format_text_diff(before: &str, after: &str) -> Result<String> {
    let mut options = DiffOptions::new();
    let mut patch =
        Patch::from_buffers(before.as_bytes(), None, after.as_bytes(), None, Some(options.force_text(true)))?;
    let diff = String::from_utf8_lossy(&patch.to_buf()?).into_owned();
    Ok(diff.find("\n@@").map_or(String::new(), |index| diff[index + 1..].to_owned()))
}

pub enum PatchOutcome {
    Written,
    /// The patch exceeds [`PATCH_SIZE_LIMIT`]. Contains the path of the large file that exceeded it, if any.
    TooLarge(Option<Utf8PathBuf>),
}

impl GitRepository {
    fn get_blob_size(&self, id: &str) -> Result<usize> {
        let database = self.open_repository()?.odb()?;
        Ok(self.find_or_fetch_object(self.parse_oid(id)?, |id| database.read_header(id))?.0)
    }

    pub fn stream_blob<T: Send>(
        &self,
        id: &str,
        read_output: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<T> {
        // Reading the header of a loose object takes half as long as reading all of a small one.
        let (directory, name) = id.split_at_checked(2).unwrap_or_default();
        let loose_path = self.layout.common_dir.join(format!("objects/{directory}/{name}"));
        let is_small = loose_path.metadata().is_ok_and(|file| file.len() <= SMALL_LOOSE_OBJECT_SIZE);
        if is_small || self.get_blob_size(id)? <= LARGE_BLOB_SIZE {
            return Ok(read_output(&mut &self.read_blob(id)?[..])?);
        }
        // Git also streams a packed blob if it exceeds `core.bigFileThreshold`.
        let args = ["-c", "core.bigFileThreshold=1m", "cat-file", "blob", id];
        stream_output(crate::build_command(&self.layout, &args), read_output)
    }

    /// Lists the lines that `change` adds and that match one of `patterns`, with their line numbers.
    pub fn list_added_lines(&self, change: &FileChange, patterns: &RegexSet) -> Result<Vec<(u32, String)>> {
        let Some(after) = &change.after else { return Ok(Vec::new()) };
        let mut lines = self.stream_blob(after, |reader| {
            let mut lines = Vec::new();
            for (line_number, bytes) in (1..).zip(reader.split(b'\n')) {
                let bytes = bytes?;
                let text = String::from_utf8_lossy(&bytes);
                let line = text.trim_end_matches('\r');
                lines.extend(patterns.is_match(line).then(|| (line_number, line.to_owned())));
            }
            Ok(lines)
        })?;
        // A diff is needed only if the file existed before and `lines` is not empty.
        let Some(before) = change.before.as_ref().filter(|_| !lines.is_empty()) else { return Ok(lines) };
        let (before, after, mut options) =
            (self.read_blob(before)?, self.read_blob(after)?, DiffOptions::new());
        // Without `force_text`, one NUL byte would exclude the whole file from the diff.
        options.context_lines(0).force_text(true);
        let mut added_numbers = Vec::new();
        Patch::from_buffers(&before, None, &after, None, Some(&mut options))?.print(&mut |_, _, line| {
            added_numbers.extend(line.new_lineno().filter(|_| line.origin() == '+'));
            true
        })?;
        lines.retain(|(line_number, _)| added_numbers.binary_search(line_number).is_ok());
        Ok(lines)
    }

    /// Builds a command that reads `.gitattributes` from the commit `source`, which the builder did not write.
    fn build_command_with_attributes(&self, source: &str, args: &[&str]) -> Command {
        // Git before 2.41 ignores `GIT_ATTR_SOURCE`, so the command gets no worktree files and no index.
        let bare_layout = WorktreeLayout { root: self.layout.store_directory.clone(), ..self.layout.clone() };
        let mut git = crate::build_command(&bare_layout, args);
        git.env("GIT_ATTR_SOURCE", source).env("GIT_INDEX_FILE", bare_layout.root.join("no-index"));
        git
    }

    /// Writes the patch between the commits `from` and `to`. REVIEW-01 refuses one over [`PATCH_SIZE_LIMIT`].
    /// Each hunk contains its whole function. Omits the files at or under `excluded_paths`.
    pub fn write_patch(
        &self,
        from: &str,
        to: &str,
        excluded_paths: &[Utf8PathBuf],
        output: impl Write + Send,
    ) -> Result<PatchOutcome> {
        let mut output = BufWriter::with_capacity(1 << 16, output);
        let mut large_changes = self.find_large_changes(from, to)?;
        large_changes.retain(|change| !excluded_paths.iter().any(|path| change.path.starts_with(path)));
        let mut attributes_file = tempfile::NamedTempFile::new()?;
        attributes_file.write_all(DIFF_ATTRIBUTES.as_bytes())?;
        let mut git = self.build_command_with_attributes(from, &["--no-literal-pathspecs"]);
        let attributes_setting = format!("core.attributesFile={}", attributes_file.path().display());
        git.args(DIFF_DRIVERS.into_iter().chain([&*attributes_setting]).flat_map(|setting| ["-c", setting]));
        git.arg("diff-tree").args(DIFF_OPTIONS.split(' ')).args([from, to, "--"]);
        let omitted_paths = large_changes.iter().map(|change| &change.path).chain(excluded_paths);
        git.args(omitted_paths.map(|path| format!(":(exclude,literal){path}")));
        let mut patch_size =
            stream_output(git, |patch| io::copy(&mut patch.take(PATCH_SIZE_LIMIT + 1), &mut output))?;
        if patch_size > PATCH_SIZE_LIMIT {
            return Ok(PatchOutcome::TooLarge(None));
        }
        for change in &large_changes {
            patch_size += self.write_whole_file(change, from, PATCH_SIZE_LIMIT - patch_size, &mut output)?;
            if patch_size > PATCH_SIZE_LIMIT {
                return Ok(PatchOutcome::TooLarge(Some(change.path.clone())));
            }
        }
        output.flush()?;
        Ok(PatchOutcome::Written)
    }

    /// Lists the additions or deletions of large files, whose patches need no diff algorithm.
    fn find_large_changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let (changes, mut large_changes) = (self.list_changes(from, to)?, Vec::new());
        for change in changes.iter().filter(|change| !change.is_submodule) {
            let Some(id) = change.before.as_ref().xor(change.after.as_ref()) else { continue };
            // A pathspec for a file also excludes a directory that it replaces, or is replaced by.
            let count_matches =
                || changes.iter().filter(|other| other.path.starts_with(&change.path)).count();
            if self.get_blob_size(id)? > LARGE_BLOB_SIZE && count_matches() == 1 {
                large_changes.push(change.clone());
            }
        }
        // An addition and a deletion may be a rename, which only git detects.
        let addition_count = large_changes.iter().filter(|change| change.after.is_some()).count();
        Ok(if addition_count == 0 || addition_count == large_changes.len() {
            large_changes
        } else {
            Vec::new()
        })
    }

    /// Writes the patch that adds or deletes a file. Returns the size of its text, which is omitted if it
    /// exceeds `size_limit`.
    fn write_whole_file(
        &self,
        change: &FileChange,
        from: &str,
        size_limit: u64,
        output: &mut (impl Write + Send),
    ) -> Result<u64> {
        let id = change.after.as_ref().or(change.before.as_ref()).context("the change has no blob")?;
        let (size, path) = (self.get_blob_size(id)? as u64, change.path.as_str().escape_debug());
        let (sign, old_name, new_name) = match change.after {
            Some(_) => (b'+', "/dev/null".to_owned(), format!("b/{path}")),
            None => (b'-', format!("a/{path}"), "/dev/null".to_owned()),
        };
        let args = ["check-attr", "diff", "--", change.path.as_str()];
        let attribute = crate::run_for_output(&mut self.build_command_with_attributes(from, &args), b"")?;
        writeln!(output, "diff --git a/{path} b/{path}")?;
        self.stream_blob(id, |blob| {
            let mut probe = Vec::new();
            blob.take(BINARY_PROBE_SIZE).read_to_end(&mut probe)?;
            if attribute.ends_with(b": unset\n") || (probe.contains(&0) && !attribute.ends_with(b": set\n")) {
                return writeln!(output, "Binary files {old_name} and {new_name} differ").map(|()| 0);
            }
            if size <= size_limit {
                writeln!(output, "--- {old_name}\n+++ {new_name}\n@@ the whole file, {size} bytes @@")?;
                copy_with_sign(probe.as_slice().chain(blob), sign, output)?;
            }
            Ok(size)
        })
    }
}

//! Finds what the worktree has and the checkout lacks, to explain why a check fails only in the checkout.

use std::path::Path;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::CONFIG_FILE_NAME;
use gate_core::text::contains_word;
use gate_git::{GitRepository, parse_path, split_records};

use crate::InputCapture;
use crate::capture::{EntrySurvey, get_change_time, list_untracked};
use crate::copying::walk_entry;
use crate::entry_kinds::{EntryKind, classify_entry};

/// The maximum number of files that are examined in one entry, and in one directory of dependencies.
const MAX_FILE_COUNT: usize = 2000;
const MAX_DEPENDENCY_FILE_COUNT: usize = 200_000;

pub struct MissingEntry {
    /// The outermost untracked path, or a tracked file whose executable bit is not committed.
    pub path: Utf8PathBuf,
    /// The files at or under `path` that the check's output names, or else that changed since the capture.
    pub suspected_paths: Vec<Utf8PathBuf>,
    pub is_named_in_output: bool,
    pub is_copyable: bool,
}

/// `output` is the failed check's command and output. Entries that it names come first.
pub fn list_missing_entries(
    git: &GitRepository,
    capture: &InputCapture,
    output: &str,
) -> Result<Vec<MissingEntry>> {
    let (root, mut entries) = (&git.get_layout().root, Vec::new());
    let is_named = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        // An import error names a module without its extension, after a quote, a dot or a slash.
        let is_module =
            |prefix| crate::entry_kinds::is_code_file(path) && output.contains(&format!("{prefix}{stem}'"));
        (name.contains('.') && contains_word(output, &name)) || ['\'', '.', '/'].into_iter().any(is_module)
    };
    for path in list_untracked(git, &[])? {
        let (absolute_path, is_captured) = (root.join(&path), capture.entries.contains_key(&path));
        let (kind, name) = (classify_entry(&absolute_path), path.file_name().unwrap_or_default());
        let is_entry_named = !is_captured
            && match kind {
                EntryKind::Other => contains_word(output, name),
                _ => output.contains(&format!("{name}/")) || is_named(path.as_std_path()),
            };
        let is_document = path.extension() == Some("md") || path == CONFIG_FILE_NAME;
        if (kind == EntryKind::Cache || is_document) && !is_entry_named {
            continue;
        }
        let (mut named_paths, mut recent_paths) = (Vec::new(), Vec::new());
        let limit = if kind == EntryKind::Dependency && is_captured {
            MAX_DEPENDENCY_FILE_COUNT
        } else {
            MAX_FILE_COUNT
        };
        for file in walk_entry(absolute_path.as_std_path(), &[]).flatten().take(limit) {
            let relative_path = file.path().strip_prefix(root).ok().and_then(Utf8Path::from_path);
            let Some(relative_path) = relative_path.filter(|path| path.extension() != Some("pyc")) else {
                continue;
            };
            let is_recent = file.metadata().is_ok_and(|metadata| get_change_time(&metadata) > capture.time);
            match file.file_type().is_dir() {
                false if (is_recent || !is_captured) && is_named(file.path()) => {
                    named_paths.push(relative_path.to_owned())
                }
                false if is_recent && kind != EntryKind::BuildOutput => {
                    recent_paths.push(relative_path.to_owned())
                }
                _ => {}
            }
        }
        let is_named_in_output = is_entry_named || !named_paths.is_empty();
        let mut suspected_paths = if named_paths.is_empty() { recent_paths } else { named_paths };
        let is_new_empty_directory =
            absolute_path.read_dir().is_ok_and(|mut children| children.next().is_none())
                && absolute_path.metadata().is_ok_and(|metadata| get_change_time(&metadata) > capture.time);
        if suspected_paths.is_empty() && (is_entry_named || is_new_empty_directory) {
            suspected_paths.push(path.clone());
        }
        if !is_captured || !suspected_paths.is_empty() {
            let is_copyable = !is_captured && EntrySurvey::from_path(&absolute_path).is_copyable();
            entries.push(MissingEntry { path, suspected_paths, is_named_in_output, is_copyable });
        }
    }
    entries.extend(list_uncommitted_modes(git)?.into_iter().map(|path| MissingEntry {
        suspected_paths: vec![path.clone()],
        is_named_in_output: output.contains(path.file_name().unwrap_or_default()),
        is_copyable: false,
        path,
    }));
    entries.sort_by_key(|entry| !entry.is_named_in_output);
    Ok(entries)
}

/// Lists the tracked files that are executable only in the worktree, which `core.fileMode=false` hides.
fn list_uncommitted_modes(git: &GitRepository) -> Result<Vec<Utf8PathBuf>> {
    if git.open_repository()?.config()?.get_bool("core.fileMode").unwrap_or(true) {
        return Ok(Vec::new());
    }
    let stdout = git.run_command(&["-c", "core.fileMode=true", "diff-files", "--raw", "-z"])?;
    let records: Vec<_> = split_records(&stdout).collect();
    let changes = records.chunks_exact(2).filter(|change| change[0].starts_with(b":100644 100755"));
    Ok(changes.filter_map(|change| parse_path(change[1]).try_into().ok()).collect())
}

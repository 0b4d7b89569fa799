//! Tracks the files that were uncommitted when the loop started. They belong to the user. Those that the
//! checks may read are watched for changes, which no commit would contain.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::facts::{DirtyEntry, DirtyKind};
use gate_core::gate_id::GateId;
use gate_core::gates::is_source_file;
use gate_core::settings::LocalSettings;
use gate_core::state::LoopState;
use gate_git::{FileStamp, get_stamp};
use gate_os::disk;
use serde::{Deserialize, Serialize};

use crate::Worktree;

/// The maximum total size of the untracked files that `optimize` copies.
const MAX_COPY_BYTES: u64 = 256 << 20;

/// Frozen separately from the state, so that no tool call reads it. A path with `None` is not watched.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreexistingPaths(BTreeMap<Utf8PathBuf, Option<FileSnapshot>>);

#[derive(Serialize, Deserialize)]
struct FileSnapshot {
    /// While the file has this stamp, it is not read again.
    stamp: FileStamp,
    mode: u32,
    /// The digest of the content. Under `optimize`, it also identifies the frozen copy.
    content: Digest,
}

/// Returns `None` unless `path` is a regular file.
pub(crate) fn read_file_metadata(path: &Utf8Path) -> Option<Metadata> {
    path.symlink_metadata().ok().filter(Metadata::is_file)
}

/// Whether the file has a log's extension, or receives this process's stdout or stderr.
pub(crate) fn is_log(path: &Path, metadata: &Metadata) -> bool {
    let outputs = [rustix::fs::fstat(std::io::stdout()), rustix::fs::fstat(std::io::stderr())];
    path.extension().is_some_and(|extension| extension == "log" || extension == "out")
        || outputs.iter().flatten().any(|output| output.st_ino == metadata.ino())
}

impl PreexistingPaths {
    pub fn list_paths(&self) -> Vec<Utf8PathBuf> {
        self.0.keys().cloned().collect()
    }

    pub fn contains(&self, path: &Utf8Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn add_unwatched(&mut self, path: Utf8PathBuf) {
        self.0.insert(path, None);
    }

    /// Stops watching each file whose stamp has changed, even if its content is the same.
    pub fn unwatch_rewritten(&mut self, root: &Utf8Path) {
        for (path, snapshot) in &mut self.0 {
            snapshot.take_if(|snapshot| {
                read_file_metadata(&root.join(path))
                    .is_none_or(|metadata| get_stamp(&metadata) != snapshot.stamp)
            });
        }
    }

    /// Whether `path` is watched, and was changed or deleted.
    pub fn is_edited(&self, root: &Utf8Path, path: &Utf8Path) -> bool {
        let Some(Some(snapshot)) = self.0.get(path) else { return false };
        let path = root.join(path);
        let has_same_content =
            || fs::read(&path).is_ok_and(|bytes| Digest::from_content(bytes) == snapshot.content);
        !read_file_metadata(&path)
            .is_some_and(|metadata| get_stamp(&metadata) == snapshot.stamp || has_same_content())
    }
}

/// Records the `uncommitted` paths and watches the untracked source files among them. If `is_optimize_loop`
/// is set, watches every untracked file except logs, and freezes a copy of each for rollback.
pub(crate) fn record_preexisting_paths(
    worktree: &Worktree,
    uncommitted: &[DirtyEntry],
    is_optimize_loop: bool,
) -> Result<PreexistingPaths> {
    let root = &worktree.layout.root;
    let untracked =
        uncommitted.iter().filter(|entry| entry.kind == DirtyKind::Untracked).map(|entry| &entry.path);
    let watched_files: Vec<_> = (untracked.filter(|path| is_optimize_loop || is_source_file(path)))
        .filter_map(|path| {
            Some((
                path,
                read_file_metadata(&root.join(path))
                    .filter(|metadata| !is_log(path.as_std_path(), metadata))?,
            ))
        })
        .collect();
    if is_optimize_loop
        && let Some((largest_path, _)) = watched_files.iter().max_by_key(|(_, metadata)| metadata.len())
    {
        let problem = format!(
            "untracked files, of which `{largest_path}` is the largest, are over the limit of {} MiB",
            MAX_COPY_BYTES >> 20
        );
        let total_bytes: u64 = watched_files.iter().map(|(_, metadata)| metadata.len()).sum();
        ensure!(
            total_bytes <= MAX_COPY_BYTES,
            GateId::Git01.build_refusal(problem, "have git ignore them, or commit them")
        );
    }
    let mut preexisting_paths =
        PreexistingPaths(uncommitted.iter().map(|entry| (entry.path.clone(), None)).collect());
    for (path, metadata) in watched_files {
        // An unreadable file stays unwatched, because the checks cannot read it either.
        let Ok(bytes) = fs::read(root.join(path)) else { continue };
        let content = if is_optimize_loop {
            worktree.store.freeze_without_sync(bytes)?
        } else {
            Digest::from_content(bytes)
        };
        preexisting_paths.0.insert(
            path.clone(),
            Some(FileSnapshot { stamp: get_stamp(&metadata), mode: metadata.mode(), content }),
        );
    }
    Ok(preexisting_paths)
}

pub(crate) fn load_preexisting_paths(worktree: &Worktree, local: &LocalSettings) -> Result<PreexistingPaths> {
    worktree.store.load_frozen_json(&local.preexisting_paths)
}

/// Lists the watched files that have changed, sorted, except guarded files and those in the last kept commit.
pub fn list_edited_untracked(worktree: &Worktree, state: &LoopState) -> Result<Vec<Utf8PathBuf>> {
    let preexisting_paths = load_preexisting_paths(worktree, &state.local)?;
    let mut paths = preexisting_paths.list_paths();
    paths.retain(|path| {
        preexisting_paths.is_edited(&worktree.layout.root, path)
            && state.local.guarded_files.iter().all(|file| file.path != *path)
            && !worktree.git.find_entry_id(&state.kept.commit, path).is_ok_and(|entry| entry.is_some())
    });
    Ok(paths)
}

/// Under `optimize`, restores each watched file that is still edited from its frozen copy. This covers
/// loops that have no inventory.
pub(crate) fn restore_untracked(worktree: &Worktree, state: &LoopState) -> Result<()> {
    let edited_paths =
        if state.settings.optimize.is_some() { list_edited_untracked(worktree, state)? } else { Vec::new() };
    if edited_paths.is_empty() {
        return Ok(());
    }
    let preexisting_paths = load_preexisting_paths(worktree, &state.local)?;
    for (path, snapshot) in
        edited_paths.iter().filter_map(|path| Some((path, preexisting_paths.0.get(path)?.as_ref()?)))
    {
        let path = worktree.layout.root.join(path);
        disk::write_atomically(&path, worktree.store.load_frozen(&snapshot.content)?)?;
        fs::set_permissions(&path, Permissions::from_mode(snapshot.mode))?;
    }
    Ok(())
}

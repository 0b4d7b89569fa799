//! Identifies the user's files in the worktree, and stores their inventory.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{Config, RegressionAction};
use gate_core::facts::{DirtyEntry, UncommittableEntry, UncommittableReason};
use gate_core::layout::LoopFile;
use gate_core::state::LoopState;
use gate_git::{
    FileManifest, InventoryDiff, PathSet, WorktreeScan, is_repository, is_secret_file, link_tree,
};
use gate_os::disk;

use crate::Worktree;
use crate::preexisting_paths::{is_log, load_preexisting_paths};

/// A directory in the store. It exists only during a loop, and not in one that version 0.1.0 started.
const INVENTORY_DIRECTORY: &str = "inventory";
/// A directory in [`INVENTORY_DIRECTORY`].
const ARCHIVE_BACKUP_DIRECTORY: &str = "archives";

fn get_inventory_path(worktree: &Worktree) -> Utf8PathBuf {
    worktree.store.get_path(INVENTORY_DIRECTORY).join("entries.json")
}

fn get_backup_directory(worktree: &Worktree) -> PathBuf {
    worktree.store.get_path(INVENTORY_DIRECTORY).join("backups").into()
}

/// Returns `None` if the inventory is missing or damaged; callers then fall back on the ignore rules of a commit.
pub fn load_inventory(worktree: &Worktree) -> Option<FileManifest> {
    serde_json::from_slice(&disk::read_file(&get_inventory_path(worktree), u64::MAX).ok()??).ok()
}

pub(crate) fn can_roll_back(state: &LoopState, config: &Config) -> bool {
    state.settings.optimize.is_some() || config.on_regression == RegressionAction::Rollback
}

/// Records the user's files after the baseline checks, which began at `start_time`. Only `optimize` reverts edits to the
/// user's files, and not to logs or to what those checks wrote.
pub(crate) fn create_inventory(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    start_time: SystemTime,
) -> Result<()> {
    remove_inventory(worktree);
    let is_protected = |path: &Path, metadata: &Metadata| {
        let predates_checks = metadata.is_dir() || metadata.modified().is_ok_and(|time| time < start_time);
        state.settings.optimize.is_some() && predates_checks && !is_log(path, metadata)
    };
    let mut inventory = FileManifest::from_worktree(&worktree.git, &is_protected)?;
    if can_roll_back(state, config) {
        inventory.record_untracked_directories(&worktree.git)?;
        inventory.record_custom_modes(&worktree.git)?;
        inventory.write_backups(worktree.layout.root.as_std_path(), &get_backup_directory(worktree))?;
    }
    disk::write_atomically(&get_inventory_path(worktree), serde_json::to_vec(&inventory)?)
}

/// Records the current state of the user's files as the target of later rollbacks.
pub fn update_inventory(worktree: &Worktree, scan: &WorktreeScan) -> Result<()> {
    restore_archives(worktree)?;
    let Some(mut inventory) = load_inventory(worktree) else { return Ok(()) };
    inventory.update_entries(&worktree.git, scan)?;
    inventory.write_backups(worktree.layout.root.as_std_path(), &get_backup_directory(worktree))?;
    disk::write_atomically(&get_inventory_path(worktree), serde_json::to_vec(&inventory)?)
}

/// Backs up the directory `archive` with hard links, since `git clean -x` in a later step would delete it.
pub(crate) fn back_up_archive(worktree: &Worktree, archive: &Utf8Path) -> Result<()> {
    let directory = worktree.store.get_path(INVENTORY_DIRECTORY).join(ARCHIVE_BACKUP_DIRECTORY);
    disk::create_private_directory(&directory)?;
    // This fails if the store is on another file system, which must not fail a finished rollback.
    let _ = link_tree(archive.as_ref(), directory.join(archive.file_name().unwrap_or_default()).as_ref());
    Ok(())
}

/// Restores each deleted archive that [`back_up_archive`] saved during this loop.
pub fn restore_archives(worktree: &Worktree) -> Result<()> {
    let directory = worktree.store.get_path(INVENTORY_DIRECTORY).join(ARCHIVE_BACKUP_DIRECTORY);
    let archive_root = worktree.layout.get_path(LoopFile::Archive);
    for backup in fs::read_dir(directory).into_iter().flatten() {
        let backup = backup?;
        let archive = archive_root.join_os(backup.file_name());
        if archive.symlink_metadata().is_err() {
            disk::create_private_directory(&archive_root)?;
            link_tree(&backup.path(), &archive)?;
        }
    }
    Ok(())
}

/// Deletes the inventory and its backups. Errors are ignored, since the next start replaces what remains.
pub(crate) fn remove_inventory(worktree: &Worktree) {
    let _ = fs::remove_dir_all(worktree.store.get_path(INVENTORY_DIRECTORY));
}

pub fn compare_inventory(
    worktree: &Worktree,
    inventory: &FileManifest,
    reverted_paths: &[PathBuf],
) -> InventoryDiff {
    inventory.diff_worktree(
        worktree.layout.root.as_std_path(),
        &get_backup_directory(worktree),
        reverted_paths,
    )
}

/// Lists the paths that were uncommitted at the start, except new files that `commit` contains.
/// `candidates` supplies the bytes of names that are not UTF-8, if there is no inventory.
pub(crate) fn list_preexisting_paths(
    worktree: &Worktree,
    state: &LoopState,
    inventory: Option<&FileManifest>,
    commit: &str,
    candidates: &[PathBuf],
) -> Result<Vec<PathBuf>> {
    let (git, recorded_paths) = (&worktree.git, load_preexisting_paths(worktree, &state.local)?);
    let mut paths: Vec<PathBuf> = recorded_paths.list_paths().into_iter().map(PathBuf::from).collect();
    paths.extend(state.local.guarded_files.iter().map(|file| PathBuf::from(&file.path)).filter(|path| {
        path.is_relative() && git.find_entry(&state.baseline.commit, path).is_ok_and(|entry| entry.is_none())
    }));
    match inventory {
        Some(inventory) => paths.extend(inventory.list_initially_untracked()),
        None => paths.extend(
            candidates
                .iter()
                .filter(|path| recorded_paths.contains(Utf8Path::new(&path.to_string_lossy())))
                .cloned(),
        ),
    }
    let mut preexisting_paths = Vec::new();
    for path in paths {
        let file = worktree.layout.root.as_std_path().join(&path);
        let is_plain_directory = file.is_dir() && !file.is_symlink() && !is_repository(&file);
        let is_committed_since_start = git.find_entry(commit, &path)?.is_some()
            && git.find_entry(&state.baseline.commit, &path)?.is_none();
        preexisting_paths.extend((!is_plain_directory && !is_committed_since_start).then_some(path));
    }
    Ok(preexisting_paths)
}

/// Returns those of `candidates` that were ignored at the start, and that `commit` does not track.
pub fn find_initially_ignored(
    worktree: &Worktree,
    state: &LoopState,
    inventory: Option<&FileManifest>,
    commit: &str,
    candidates: &[PathBuf],
) -> Result<PathSet> {
    let (git, mut new_paths) = (&worktree.git, Vec::new());
    for path in candidates {
        new_paths.extend(git.find_entry(commit, path)?.is_none().then(|| path.clone()));
    }
    match inventory.filter(|_| !new_paths.is_empty()) {
        Some(inventory) => {
            let ignored_paths = inventory.find_initially_ignored(worktree.layout.root.as_std_path());
            Ok(new_paths.into_iter().filter(|path| ignored_paths.contains(path)).collect())
        }
        None => Ok(git.filter_ignored_at(&state.baseline.commit, new_paths, &[])?.into_iter().collect()),
    }
}

/// Returns the entries of `dirty` that gatehouse would not commit, and the stray gitlinks committed since `base`.
pub(crate) fn find_uncommittable(
    worktree: &Worktree,
    state: &LoopState,
    base: &str,
    dirty: &[DirtyEntry],
) -> Result<Vec<UncommittableEntry>> {
    let (git, head) = (&worktree.git, worktree.git.read_head_commit()?);
    let describe_gitlink = |path: PathBuf| UncommittableEntry {
        path: path.to_string_lossy().into_owned().into(),
        reason: UncommittableReason::StrayGitlink,
    };
    let mut uncommittable: Vec<_> =
        git.find_stray_gitlinks(base, &head)?.into_iter().map(describe_gitlink).collect();
    if dirty.is_empty() {
        return Ok(uncommittable);
    }
    let paths: Vec<_> = dirty.iter().map(|entry| PathBuf::from(&entry.path)).collect();
    let ignored_paths =
        find_initially_ignored(worktree, state, load_inventory(worktree).as_ref(), &head, &paths)?;
    for DirtyEntry { path, .. } in dirty {
        let file = worktree.layout.root.join(path).into_std_path_buf();
        let reason = match git.find_entry(&head, path.as_std_path())? {
            Some(_) => None,
            None if ignored_paths.contains(path.as_std_path()) => Some(UncommittableReason::IgnoredAtStart),
            None if path.as_str().ends_with('/') => Some(UncommittableReason::NestedRepository),
            None => is_secret_file(&file).then_some(UncommittableReason::Secret),
        };
        uncommittable.extend(reason.map(|reason| UncommittableEntry { path: path.clone(), reason }));
    }
    Ok(uncommittable)
}

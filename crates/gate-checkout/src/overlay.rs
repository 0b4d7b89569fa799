//! Files that replace those of a commit for one run of a check.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use gate_git::{GitRepository, find_blocking_parent};
use gate_os::disk;

use crate::copying::{Relocation, TreeCopier};
use crate::removal::{remove_entry, remove_with_empty_parents};

/// Keyed by the file's path relative to the repository root.
pub type FileOverlay = BTreeMap<Utf8PathBuf, OverlayEntry>;

#[derive(Clone, Debug, PartialEq)]
pub enum OverlayEntry {
    Removed,
    /// The file at the same path in this commit, with its mode and with git's filters applied.
    FromCommit(String),
    /// A regular file that is not executable.
    Content(Vec<u8>),
    /// A copy of the file, symlink or directory at this absolute path.
    CopyOf(Utf8PathBuf),
}

/// Applies `overlay` to the checkout at `root`. No write follows a symlink.
pub(crate) fn apply_overlay(
    git: &GitRepository,
    overlay: &FileOverlay,
    root: &Utf8Path,
    relocation: &Relocation,
) -> Result<()> {
    let mut paths_by_commit: BTreeMap<&str, Vec<&Utf8Path>> = BTreeMap::new();
    for (path, entry) in overlay {
        let is_normal = |component| matches!(component, Utf8Component::Normal(_));
        ensure!(path.components().all(is_normal), "`{path}` is not a path inside the repository");
        let blocking_parent = find_blocking_parent(root.as_std_path(), path.as_std_path());
        if *entry != OverlayEntry::Removed {
            blocking_parent.map(|parent| remove_entry(&root.join_os(parent))).transpose()?;
        }
        remove_with_empty_parents(root.as_std_path(), path.as_std_path())?;
        match entry {
            OverlayEntry::Removed => {}
            OverlayEntry::FromCommit(commit) => paths_by_commit.entry(commit).or_default().push(path),
            OverlayEntry::Content(content) => disk::write_atomically(&root.join(path), content)?,
            OverlayEntry::CopyOf(source) => {
                let copier = TreeCopier { relocation, excluded_paths: &[], preserves_times: false };
                copier.copy_entry(source.as_std_path(), &root.join_os(path))?;
            }
        }
    }
    paths_by_commit.into_iter().try_for_each(|(commit, paths)| git.export_files(commit, &paths, root))
}

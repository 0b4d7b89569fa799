//! Compares an inventory with the worktree, and decides how each entry returns to its recorded state.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{
    EntryKind, FILE_TYPE_MASK, FileManifest, InventoryEntry, get_identity, get_owned_path, get_stamp,
};
use crate::paths::read_metadata;

const DIRECTORY_TYPE: u32 = 0o040_000;

/// The location from which an entry is restored.
pub enum RestorationSource {
    /// Only the mode changed.
    InPlace,
    /// The entry is now at this path in the worktree.
    Moved(PathBuf),
    /// The absolute path of the backup of a deleted or edited entry.
    Backup(PathBuf),
    /// A directory to create if it is missing. If it moved, its current path.
    Directory(Option<PathBuf>),
    /// The entry was deleted and has no backup.
    Lost,
}

pub struct FileRestorationPlan {
    pub path: PathBuf,
    pub mode: u32,
    pub source: RestorationSource,
}

#[derive(Default)]
pub struct InventoryDiff {
    pub restorations: Vec<FileRestorationPlan>,
    /// The current paths of the entries whose present content is kept.
    pub user_paths: Vec<PathBuf>,
    /// The first protected entry that git did not ignore and that was edited, moved or deleted.
    pub edited_path: Option<PathBuf>,
}

impl InventoryDiff {
    /// Lists the entries that a rollback would move back or restore from a backup.
    pub fn list_restorable_paths(&self) -> impl Iterator<Item = &PathBuf> {
        let is_restorable = |entry: &&FileRestorationPlan| {
            matches!(entry.source, RestorationSource::Moved(_) | RestorationSource::Backup(_))
        };
        self.restorations.iter().filter(is_restorable).map(|entry| &entry.path)
    }
}

/// Whether the file at `path` differs from `backup`. A hard link never does.
fn is_different_from_backup(entry: &InventoryEntry, path: &Path, backup: &Path) -> bool {
    let (Ok(current), Ok(original)) = (path.symlink_metadata(), backup.symlink_metadata()) else {
        return false;
    };
    if current.is_dir() && original.is_dir() {
        return get_identity(&current) != entry.identity;
    }
    if get_stamp(&current) == entry.stamp || get_identity(&current) == get_identity(&original) {
        return false;
    }
    current.file_type() != original.file_type()
        || current.len() != original.len()
        || if current.is_symlink() {
            path.read_link().ok() != backup.read_link().ok()
        } else {
            fs::read(path).ok() != fs::read(backup).ok()
        }
}

impl FileManifest {
    /// Compares the entries with the worktree at `root`. Edits to the entries in `reverted_paths` are
    /// reverted even if those entries are not protected.
    pub fn diff_worktree(
        &self,
        root: &Path,
        backup_directory: &Path,
        reverted_paths: &[PathBuf],
    ) -> InventoryDiff {
        let mut diff = InventoryDiff::default();
        for (entry, location) in self.entries.iter().zip(self.find_locations(root)) {
            let path = entry.get_path();
            let current_metadata = read_metadata(root, path);
            let moved_path = location.filter(|location| location != path);
            if entry.kind == EntryKind::Directory {
                let keeps_mode = |current: &Metadata| {
                    current.is_dir() && !entry.is_protected && get_identity(current) == entry.identity
                };
                let mode = current_metadata.filter(keeps_mode).map_or(entry.mode, |current| current.mode());
                diff.restorations.push(FileRestorationPlan {
                    path: path.into(),
                    mode,
                    source: RestorationSource::Directory(moved_path),
                });
                continue;
            }
            let backup = entry.backup.as_ref().map(|name| backup_directory.join(name));
            let backup = backup.filter(|backup| backup.symlink_metadata().is_ok());
            let reverts_edits = entry.is_protected
                || path.ends_with(".git")
                || reverted_paths.iter().any(|reverted| reverted == path);
            let was_directory = entry.mode & FILE_TYPE_MASK == DIRECTORY_TYPE;
            let current_metadata = current_metadata.filter(|current| current.is_dir() == was_directory);
            // An unprotected file that an editor or log rotation renamed and replaced is not moved back.
            let moved_path = moved_path.filter(|location| {
                let is_rotation =
                    location.as_os_str().as_encoded_bytes().starts_with(entry.path.as_encoded_bytes());
                reverts_edits || current_metadata.is_none() || !is_rotation
            });
            let current_path = moved_path.as_deref().or(current_metadata.as_ref().map(|_| path));
            let is_outdated = |backup: &PathBuf| {
                current_path.is_none_or(|current| {
                    reverts_edits && is_different_from_backup(entry, &root.join(current), backup)
                })
            };
            let source = match (backup.filter(is_outdated), &moved_path, &current_metadata) {
                (Some(backup), ..) => Some(RestorationSource::Backup(backup)),
                (_, Some(location), _) => Some(RestorationSource::Moved(location.clone())),
                (_, _, Some(current)) => {
                    (entry.is_protected && current.mode() != entry.mode).then_some(RestorationSource::InPlace)
                }
                _ => entry.is_initial.then_some(RestorationSource::Lost),
            };
            match &source {
                Some(RestorationSource::Moved(location)) => diff.user_paths.push(location.clone()),
                Some(RestorationSource::Backup(_) | RestorationSource::Lost) => {}
                _ => diff.user_paths.extend(current_metadata.map(|_| get_owned_path(entry, path))),
            }
            if source.is_some() && entry.is_protected && !entry.is_ignored {
                diff.edited_path.get_or_insert_with(|| path.into());
            }
            diff.restorations.extend(source.map(|source| FileRestorationPlan {
                path: path.into(),
                mode: entry.mode,
                source,
            }));
        }
        diff
    }
}

//! Removes files from the worktree by renaming them, so that a failed rollback can reverse each removal.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::paths::{find_blocking_parent, read_metadata};

/// A log of renames. The `path` parameters of its methods are relative to `root`.
pub struct RenameJournal<'a> {
    root: &'a Path,
    archive: &'a Path,
    /// Contains files that will be moved back or deleted. It is beside `archive`, so a kill loses none.
    pending: PathBuf,
    /// The absolute source and destination of each rename.
    renames: Vec<(PathBuf, PathBuf)>,
    pub archived_paths: Vec<PathBuf>,
}

impl<'a> RenameJournal<'a> {
    pub fn new(root: &'a Path, archive: &'a Path) -> Self {
        let pending = archive.with_added_extension("pending");
        Self { root, archive, pending, renames: Vec::new(), archived_paths: Vec::new() }
    }

    fn rename_path(&mut self, source: PathBuf, destination: &Path) -> Result<()> {
        let parent = destination.parent().unwrap_or(destination);
        (DirBuilder::new().recursive(true).mode(0o700).create(parent))
            .and_then(|()| fs::rename(&source, destination))
            .with_context(|| format!("cannot move {} to {}", source.display(), destination.display()))?;
        self.renames.push((source, destination.to_owned()));
        Ok(())
    }

    /// Moves `path`, if it exists, to the pending directory, and returns its absolute path there.
    pub fn move_to_pending(&mut self, path: &Path) -> Result<Option<PathBuf>> {
        if read_metadata(self.root, path).is_none() {
            return Ok(None);
        }
        let directory = self.pending.join(self.renames.len().to_string());
        let destination = directory.join(path.file_name().unwrap_or_default());
        self.rename_path(self.root.join(path), &destination)?;
        Ok(Some(destination))
    }

    /// Moves `path`, if it exists, to the archive.
    pub fn move_to_archive(&mut self, path: &Path) -> Result<()> {
        match read_metadata(self.root, path) {
            Some(_) => self.archive_file(self.root.join(path), path),
            None => Ok(()),
        }
    }

    /// Moves the absolute `source` to `path` in the archive, or into a numbered directory if `path` exists there.
    pub fn archive_file(&mut self, source: PathBuf, path: &Path) -> Result<()> {
        let conflict =
            find_blocking_parent(self.archive, path).or(read_metadata(self.archive, path).map(|_| path));
        let directory = conflict.map(|_| format!("conflict-{}", self.renames.len())).unwrap_or_default();
        self.rename_path(source, &self.archive.join(directory).join(path))?;
        self.archived_paths.push(path.to_owned());
        Ok(())
    }

    /// Archives any file at `path` or at one of its parents, creates the parents, and returns the absolute path.
    pub fn prepare_destination(&mut self, path: &Path) -> Result<PathBuf> {
        self.move_to_archive(find_blocking_parent(self.root, path).unwrap_or(path))?;
        let destination = self.root.join(path);
        fs::create_dir_all(destination.parent().unwrap_or(self.root))?;
        Ok(destination)
    }

    /// Reverses every rename, and adds the outcome to `error`.
    pub fn undo_renames(self, error: anyhow::Error) -> anyhow::Error {
        let fails_to_reverse = |(source, destination): &&(PathBuf, PathBuf)| {
            fs::create_dir_all(source.parent().unwrap_or(source))
                .and_then(|()| fs::rename(destination, source))
                .is_err()
        };
        if self.renames.iter().rev().filter(fails_to_reverse).count() > 0 {
            return self.describe_failure(error);
        }
        // Only empty directories remain.
        let _ = (fs::remove_dir_all(&self.pending), fs::remove_dir_all(self.archive));
        error.context("the rollback was abandoned, and the worktree's files are unchanged")
    }

    pub fn describe_failure(&self, error: anyhow::Error) -> anyhow::Error {
        let (archive, pending) = (self.archive.display(), self.pending.display());
        error.context(format!(
            "the rollback is incomplete; files that it moved are in {archive} and {pending}"
        ))
    }

    /// Deletes the pending directory, and restricts archived files to their owner.
    pub fn commit_renames(self) -> Result<Vec<PathBuf>> {
        for (_, destination) in
            self.renames.iter().filter(|(_, destination)| destination.starts_with(self.archive))
        {
            // The mode of a hard link is shared with a file that may be the user's.
            let metadata = destination.symlink_metadata().ok();
            if let Some(file) = metadata.filter(|file| file.is_file() && file.nlink() == 1) {
                // This fails for another user's file, which the archive's own mode still protects.
                let _ = fs::set_permissions(destination, Permissions::from_mode(file.mode() & 0o700));
            }
        }
        if self.pending.exists() {
            fs::remove_dir_all(&self.pending)?;
        }
        Ok(self.archived_paths)
    }
}

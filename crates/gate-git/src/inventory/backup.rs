//! Backups of inventory entries: copies up to a size limit, and hard links beyond it. A hard link
//! survives deletion and replacement of the original, but not a write to it.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use gate_core::digest::Digest;

use super::{ENTRY_LIMIT, EntryKind, FileManifest};
use crate::file_kinds::is_generated_path;

/// The total size, in bytes, of the copies.
const COPY_SIZE_LIMIT: u64 = 256 << 20;
/// The maximum number of files in a directory that is backed up with hard links.
const LINK_LIMIT: usize = 200_000;

type FileCloner<'a> = &'a mut dyn FnMut(&Path, &Path) -> io::Result<()>;

/// Recreates the file, symlink or directory `source` at `destination`. Sockets and pipes are skipped.
fn clone_tree(source: &Path, destination: &Path, clone_file: FileCloner) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    if metadata.is_dir() {
        DirBuilder::new().mode(metadata.mode() & 0o777 | 0o700).create(destination)?;
        for child in fs::read_dir(source)? {
            let name = child?.file_name();
            clone_tree(&source.join(&name), &destination.join(&name), clone_file)?;
        }
    } else if metadata.is_symlink() {
        symlink(source.read_link()?, destination)?;
    } else if metadata.is_file() {
        clone_file(source, destination)?;
    }
    Ok(())
}

/// Copies `source` with its mode and its modification time, which build tools compare.
fn copy_file(source: &Path, destination: &Path) -> io::Result<()> {
    fs::copy(source, destination)?;
    File::open(destination)?.set_modified(source.metadata()?.modified()?)
}

/// Copies the file, symlink or directory `backup` to `destination`, which must not exist.
pub fn copy_backup(backup: &Path, destination: &Path) -> Result<()> {
    clone_tree(backup, destination, &mut copy_file)
        .with_context(|| format!("cannot restore {}", destination.display()))
}

/// Recreates `source` at the new path `destination` with hard links. A failure leaves no partial tree.
pub fn link_tree(source: &Path, destination: &Path) -> io::Result<()> {
    let mut remaining_links = LINK_LIMIT;
    let result = clone_tree(source, destination, &mut |source, destination| {
        remaining_links = remaining_links.checked_sub(1).ok_or(io::ErrorKind::TooManyLinks)?;
        fs::hard_link(source, destination)
    });
    result.inspect_err(|_| drop(remove_tree(destination)))
}

fn remove_tree(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

impl FileManifest {
    /// Backs up, in `directory`, each initial entry that has no current backup, and deletes outdated ones.
    /// An entry that cannot be backed up is still found if it moves.
    pub fn write_backups(&mut self, root: &Path, directory: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let mut remaining_size = COPY_SIZE_LIMIT;
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.is_initial && entry.kind != EntryKind::Directory)
            .take(ENTRY_LIMIT)
        {
            let (source, size) = (root.join(&entry.path), entry.stamp.1);
            let is_copied = size <= remaining_size;
            remaining_size -= if is_copied { size } else { 0 };
            let is_directory = source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            let is_generated =
                is_directory && !source.ends_with(".git") && is_generated_path(root, entry.get_path());
            if entry.backup.is_some() || entry.has_backup_failed || is_generated {
                continue;
            }
            let name = Digest::compute_short_hash(format!("{:?} {:?}", entry.path, entry.stamp));
            let destination = directory.join(&name);
            // A killed process may have left a partial backup.
            let _ = remove_tree(&destination);
            let result = match is_copied && !is_directory {
                true => clone_tree(&source, &destination, &mut copy_file),
                false => link_tree(&source, &destination),
            };
            entry.has_backup_failed = is_directory && result.is_err();
            entry.backup = (result.is_ok() && destination.symlink_metadata().is_ok()).then_some(name);
        }
        let names: HashSet<_> = self.entries.iter().filter_map(|entry| entry.backup.as_deref()).collect();
        for backup in fs::read_dir(directory)? {
            let backup = backup?;
            if backup.file_name().to_str().is_none_or(|name| !names.contains(name)) {
                remove_tree(&backup.path())?;
            }
        }
        Ok(())
    }
}

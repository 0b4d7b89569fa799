//! Deletes entries that a check may have made read-only. No symlink is followed.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use gate_git::{find_blocking_parent, list_parents};

/// Deletes the file, symlink or directory at `path`, if there is one.
pub fn remove_entry(path: &Path) -> Result<()> {
    let result = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            fs::remove_dir_all(path).or_else(|_| make_writable(path).and_then(|()| fs::remove_dir_all(path)))
        }
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(error),
    };
    result.with_context(|| format!("cannot remove {}", path.display()))
}

fn make_writable(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// Deletes `path`, which is relative to `root`, and then each parent that is empty, as git does.
pub fn remove_with_empty_parents(root: &Path, path: &Path) -> Result<()> {
    if find_blocking_parent(root, path).is_none() {
        remove_entry(&root.join(path))?;
        // The first parent that is not empty ends the iteration.
        let _ = list_parents(path).try_for_each(|parent| fs::remove_dir(root.join(parent)));
    }
    Ok(())
}

/// Deletes each entry of `directory` for which `is_retained` is false.
pub fn retain_children(directory: &Path, is_retained: impl Fn(&fs::DirEntry) -> bool) -> Result<()> {
    for entry in fs::read_dir(directory).into_iter().flatten() {
        let entry = entry?;
        if !is_retained(&entry) {
            remove_entry(&entry.path())?;
        }
    }
    Ok(())
}

//! Worktree paths as bytes, and file system lookups that follow no symlink.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Splits the output of a git command that ran with `-z`.
pub fn split_records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Drops the trailing slash with which git lists a directory.
pub fn parse_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.strip_suffix(b"/").unwrap_or(bytes)).into()
}

/// Formats `paths` as input for `-z --stdin`.
pub fn join_paths(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Lists the ancestors of a relative `path`, innermost first, without `path` and the empty path.
pub fn list_parents(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty())
}

/// Returns the outermost parent of `path` that exists under `root` and is not a directory.
pub fn find_blocking_parent<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_blocking =
        |parent: &&Path| root.join(parent).symlink_metadata().is_ok_and(|entry| !entry.is_dir());
    list_parents(path).filter(is_blocking).last()
}

/// Returns `None` if `path` does not exist under `root`, or is reachable only through a symlink.
pub fn read_metadata(root: &Path, path: &Path) -> Option<Metadata> {
    root.join(path).symlink_metadata().ok().filter(|_| find_blocking_parent(root, path).is_none())
}

/// Lists the entries of `directory`, sorted. They are relative to `root`, as `directory` is.
pub fn list_children(root: &Path, directory: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root.join(directory))?.map(|entry| Ok(directory.join(entry?.file_name())));
    let mut children = entries.collect::<io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

pub fn is_repository(directory: &Path) -> bool {
    !directory.is_symlink() && directory.join(".git").symlink_metadata().is_ok()
}

/// A set of paths in which a directory includes everything under it.
#[derive(Clone, Default)]
pub struct PathSet {
    paths: HashSet<PathBuf>,
    parents: HashSet<PathBuf>,
}

impl PathSet {
    pub fn contains(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.paths.contains(ancestor))
    }

    pub fn contains_exactly(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    pub fn has_member_under(&self, directory: &Path) -> bool {
        self.parents.contains(directory)
    }
}

impl Extend<PathBuf> for PathSet {
    fn extend<I: IntoIterator<Item = PathBuf>>(&mut self, paths: I) {
        for path in paths {
            self.parents.extend(list_parents(&path).map(Path::to_owned));
            self.paths.insert(path);
        }
    }
}

impl FromIterator<PathBuf> for PathSet {
    fn from_iter<I: IntoIterator<Item = PathBuf>>(paths: I) -> Self {
        let mut set = Self::default();
        set.extend(paths);
        set
    }
}

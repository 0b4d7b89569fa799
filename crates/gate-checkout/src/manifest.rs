//! Records the inode, size and ctime of every entry in the checkout, to find what a check has changed.
//! A process cannot set a ctime, so no write goes unnoticed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gate_git::{PathSet, list_parents, split_records};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, statat};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct EntryStamp {
    inode: u64,
    size: i64,
    /// In nanoseconds since the epoch.
    change_time: i64,
}

impl EntryStamp {
    // The field types of `Stat` differ between platforms.
    #[allow(clippy::unnecessary_cast)]
    fn from_stat(stat: &Stat) -> Self {
        let change_time = stat.st_ctime as i64 * 1_000_000_000 + stat.st_ctime_nsec as i64;
        Self { inode: stat.st_ino as u64, size: stat.st_size as i64, change_time }
    }
}

#[derive(Serialize, Deserialize)]
struct DirectoryRecord {
    stamp: EntryStamp,
    mode: u32,
    /// The NUL-terminated names of the entries that are not directories.
    file_names: Vec<u8>,
    file_stamps: Vec<EntryStamp>,
}

/// Keyed by the directory's path relative to the root, as bytes.
#[derive(Default, Serialize, Deserialize)]
pub struct TreeManifest(BTreeMap<Vec<u8>, DirectoryRecord>);

/// The differences between a directory tree and its manifest, as paths relative to its root.
#[derive(Default)]
pub struct TreeDrift {
    /// Recorded entries that were modified, replaced or deleted.
    pub stale_paths: Vec<PathBuf>,
    /// The outermost entries that are not recorded.
    pub extra_paths: Vec<PathBuf>,
    changed_modes: Vec<(PathBuf, u32)>,
}

fn to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn open_directory(path: &Path) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::open(path.components().as_path(), flags, Mode::empty()).map(File::from)
}

impl TreeDrift {
    fn merge_with(mut self, other: Self) -> Self {
        self.stale_paths.extend(other.stale_paths);
        self.extra_paths.extend(other.extra_paths);
        self.changed_modes.extend(other.changed_modes);
        self
    }

    pub fn restore_directory_modes(&self, root: &Path) -> Result<()> {
        for (path, mode) in &self.changed_modes {
            fs::set_permissions(root.join(path), Permissions::from_mode(*mode))?;
        }
        Ok(())
    }
}

impl TreeManifest {
    /// Compares the tree at `root` with the manifest, except for the directories in `skipped_paths`.
    pub fn find_drift(&self, root: &Path, skipped_paths: &PathSet) -> TreeDrift {
        let records = self.0.par_iter().filter(|(path, _)| !skipped_paths.contains(to_path(path)));
        let compare_record = |(path, record): (&Vec<u8>, _)| {
            self.compare_directory(root, to_path(path), record).unwrap_or_else(|_| TreeDrift {
                stale_paths: vec![to_path(path).into()],
                ..TreeDrift::default()
            })
        };
        let mut drift = records.map(compare_record).reduce(TreeDrift::default, TreeDrift::merge_with);
        // A stale directory may now be a symlink, so no path under it may be used.
        let stale_paths: HashSet<_> = drift.stale_paths.iter().cloned().collect();
        let is_reachable = |path: &PathBuf| !list_parents(path).any(|parent| stale_paths.contains(parent));
        drift.stale_paths.retain(is_reachable);
        drift.extra_paths.retain(is_reachable);
        drift.changed_modes.retain(|(path, _)| is_reachable(path));
        drift
    }

    /// Fails if the directory itself is missing or unreadable.
    fn compare_directory(&self, root: &Path, path: &Path, record: &DirectoryRecord) -> Result<TreeDrift> {
        let (directory, mut drift) = (open_directory(&root.join(path))?, TreeDrift::default());
        for (name, stamp) in split_records(&record.file_names).zip(&record.file_stamps) {
            let stat = statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW);
            if !stat.is_ok_and(|stat| EntryStamp::from_stat(&stat) == *stamp) {
                drift.stale_paths.push(path.join(to_path(name)));
            }
        }
        if EntryStamp::from_stat(&rustix::fs::fstat(&directory)?) == record.stamp {
            return Ok(drift);
        }
        drift
            .changed_modes
            .extend((directory.metadata()?.mode() != record.mode).then(|| (path.into(), record.mode)));
        let file_names: HashSet<_> = split_records(&record.file_names).collect();
        for entry in fs::read_dir(root.join(path))? {
            let name = entry?.file_name();
            let child = path.join(&name);
            if !file_names.contains(name.as_bytes()) && !self.0.contains_key(child.as_os_str().as_bytes()) {
                drift.extra_paths.push(child);
            }
        }
        Ok(drift)
    }

    /// Records the tree at `root`, without `skipped_paths`. Only directories whose stamps changed are read,
    /// so every file that differs from the manifest must have been unlinked or created.
    pub fn update_records(&mut self, root: &Path, skipped_paths: &[PathBuf]) -> Result<()> {
        let is_changed = |(path, record): &(&Vec<u8>, &DirectoryRecord)| {
            !rustix::fs::lstat(root.join(to_path(path)))
                .is_ok_and(|stat| EntryStamp::from_stat(&stat) == record.stamp)
        };
        let changed_keys: Vec<_> =
            self.0.par_iter().filter(is_changed).map(|(path, _)| path.clone()).collect();
        changed_keys.iter().chain([&Vec::new()]).for_each(|key| drop(self.0.remove(key)));
        // A directory that no longer exists, or is reachable only through a symlink, is not recorded again.
        let is_directory = |path: &PathBuf| {
            gate_git::find_blocking_parent(root, path).is_none()
                && root.join(path).symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
        };
        let changed_paths = changed_keys.iter().map(|key| to_path(key).to_owned());
        let mut pending: HashSet<_> = changed_paths.filter(is_directory).chain([PathBuf::new()]).collect();
        while !pending.is_empty() {
            let results = pending.into_par_iter().map(|path| {
                let result = read_directory(root, &path);
                Ok((result.with_context(|| format!("cannot read {}", root.join(&path).display()))?, path))
            });
            pending = HashSet::new();
            for ((record, subdirectories), path) in results.collect::<Result<Vec<_>>>()? {
                self.0.insert(path.as_os_str().as_bytes().to_vec(), record);
                pending.extend(subdirectories);
            }
            pending.retain(|path| {
                !self.0.contains_key(path.as_os_str().as_bytes()) && !skipped_paths.contains(path)
            });
        }
        Ok(())
    }

    /// Waits until the file system's clock has passed every recorded ctime. A write within the same tick
    /// of that clock would otherwise leave a stamp unchanged. `probe` is a file on the same file system.
    pub fn wait_for_clock(&self, probe: &File) -> Result<()> {
        /// Longer than the coarsest timestamp resolution, so that a clock that was set back ends the wait.
        const MAX_WAIT_MILLIS: usize = 2100;
        let stamps = self.0.values().flat_map(|record| record.file_stamps.iter().chain([&record.stamp]));
        let latest_time = stamps.map(|stamp| stamp.change_time).max().unwrap_or_default();
        for _ in 0..MAX_WAIT_MILLIS {
            if EntryStamp::from_stat(&rustix::fs::fstat(probe)?).change_time > latest_time {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
            probe.set_permissions(Permissions::from_mode(0o600))?;
        }
        Ok(())
    }
}

/// Returns the record of the directory `path`, and its subdirectories.
fn read_directory(root: &Path, path: &Path) -> Result<(DirectoryRecord, Vec<PathBuf>)> {
    let directory = open_directory(&root.join(path))?;
    let (stamp, mode) =
        (EntryStamp::from_stat(&rustix::fs::fstat(&directory)?), directory.metadata()?.mode());
    let mut record = DirectoryRecord { stamp, mode, file_names: Vec::new(), file_stamps: Vec::new() };
    let mut subdirectories = Vec::new();
    for entry in fs::read_dir(root.join(path))? {
        let name = entry?.file_name();
        let stat = statat(&directory, &name, AtFlags::SYMLINK_NOFOLLOW)?;
        if FileType::from_raw_mode(stat.st_mode) == FileType::Directory {
            subdirectories.push(path.join(name));
        } else {
            record.file_names.extend(name.as_bytes().iter().chain(b"\0"));
            record.file_stamps.push(EntryStamp::from_stat(&stat));
        }
    }
    Ok((record, subdirectories))
}

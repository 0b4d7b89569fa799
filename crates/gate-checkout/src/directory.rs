//! The directory that contains one worktree's checkouts and snapshots, and its lock.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::layout::WorktreeLayout;
use gate_os::disk;

use crate::removal::remove_entry;

const PARENT_NAME: &str = "checkouts";
/// The lock file, which contains the path of the worktree's git directory and of its root, one per line.
const OWNER_FILE_NAME: &str = "owner";
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// Locked until it is dropped.
pub struct CheckoutDirectory {
    pub path: Utf8PathBuf,
    /// Whether the state directory was unusable, as it is inside a host's sandbox.
    pub is_temporary: bool,
    _lock: File,
}

fn get_temporary_parent() -> Result<Utf8PathBuf> {
    let name = format!("gatehouse-{PARENT_NAME}-{}", rustix::process::geteuid().as_raw());
    Ok(disk::resolve_path(&Utf8PathBuf::try_from(std::env::temp_dir())?).join(name))
}

fn get_directory_name(layout: &WorktreeLayout) -> String {
    Digest::compute_short_hash(layout.git_dir.as_str())
}

/// Creates the worktree's directory in `parent`, and opens its lock file.
fn open_lock_file(layout: &WorktreeLayout, parent: &Utf8Path) -> Result<(Utf8PathBuf, File)> {
    // Node and other tools search the parent directories, and would find the worktree's files.
    ensure!(!parent.starts_with(&layout.root), "{parent} is inside the worktree");
    disk::create_private_directory(parent)?;
    let metadata = parent.symlink_metadata()?;
    ensure!(
        metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw(),
        "{parent} belongs to another user"
    );
    let path = parent.join(get_directory_name(layout));
    disk::create_private_directory(&path)?;
    let file = File::options().create(true).truncate(false).write(true).open(path.join(OWNER_FILE_NAME));
    Ok((path.clone(), file.with_context(|| format!("cannot write {path}"))?))
}

impl CheckoutDirectory {
    /// Locks the worktree's directory under `state_directory`, or else under the temporary directory.
    /// Waits at most `timeout` for another process.
    pub fn acquire_directory(
        layout: &WorktreeLayout,
        state_directory: Option<&Utf8Path>,
        timeout: Duration,
    ) -> Result<Self> {
        let persistent =
            state_directory.and_then(|directory| open_lock_file(layout, &directory.join(PARENT_NAME)).ok());
        let is_temporary = persistent.is_none();
        let (path, lock) = persistent
            .map_or_else(|| open_lock_file(layout, &get_temporary_parent()?), Ok)
            .context("cannot create a checkout for the checks; make XDG_STATE_HOME or TMPDIR writable")?;
        let start_time = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if start_time.elapsed() < timeout => {
                    std::thread::sleep(Duration::from_millis(20))
                }
                TryLockError::WouldBlock => bail!("another gatehouse process is running checks in {path}"),
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        let owner = format!("{}\n{}", layout.git_dir, layout.root);
        if fs::read_to_string(path.join(OWNER_FILE_NAME))? != owner {
            fs::write(path.join(OWNER_FILE_NAME), owner)?;
            fs::write(path.join("CACHEDIR.TAG"), CACHE_TAG)?;
        }
        Ok(Self { path, is_temporary, _lock: lock })
    }

    /// Deletes the directories of other worktrees that no longer exist. A failure only leaves one behind.
    pub fn remove_orphans(&self) {
        for entry in self.path.with_file_name("").read_dir_utf8().into_iter().flatten().flatten() {
            let owner = fs::read_to_string(entry.path().join(OWNER_FILE_NAME)).unwrap_or_default();
            if owner.lines().any(|path| Utf8Path::new(path).try_exists().is_ok_and(|exists| !exists)) {
                let _ = remove_if_unlocked(entry.path());
            }
        }
    }
}

fn remove_if_unlocked(path: &Utf8Path) -> Result<()> {
    let lock = File::open(path.join(OWNER_FILE_NAME)).ok();
    ensure!(lock.as_ref().is_none_or(|lock| lock.try_lock().is_ok()), "checks are running in {path}");
    // The lock file is deleted last, so that an interrupted removal is found again.
    crate::removal::retain_children(path.as_std_path(), |entry| entry.file_name() == OWNER_FILE_NAME)?;
    remove_entry(path.as_std_path())
}

/// Deletes the checkouts of the worktree of `layout`, and returns the directories that it deleted.
pub fn remove_checkouts(
    layout: &WorktreeLayout,
    state_directories: &[Utf8PathBuf],
) -> Result<Vec<Utf8PathBuf>> {
    let parents = state_directories.iter().map(|directory| directory.join(PARENT_NAME));
    let mut removed_paths = Vec::new();
    for path in parents.chain(get_temporary_parent()).map(|parent| parent.join(get_directory_name(layout))) {
        if path.exists() {
            remove_if_unlocked(&path)?;
            removed_paths.push(path);
        }
    }
    Ok(removed_paths)
}

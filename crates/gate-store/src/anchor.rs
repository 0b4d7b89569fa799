//! The anchor: a file outside the repository that is used to detect a deleted or rolled-back store.
//!
//! A process that cannot write the anchor, as in a client's sandbox, continues it in a fallback file. A
//! process that can write the anchor never reads that file, so planting one does not affect it.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::layout::{LoopFile, WorktreeLayout};
use gate_core::ledger::HashChain;
use gate_core::state::LoopState;
use gate_os::{clock, disk, environment};
use serde::{Deserialize, Serialize};

use crate::VerifiedStore;

/// An anchor is padded to this size and overwritten by one system call, so a kill cannot truncate it.
const ANCHOR_SIZE: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
pub struct Anchor {
    pub loop_id: String,
    #[serde(rename = "active")]
    pub is_active: bool,
    pub chain: HashChain,
    /// While a write is in progress, the value that `chain` will have after it.
    #[serde(rename = "writing")]
    pub pending_chain: Option<HashChain>,
    #[serde(rename = "snapshot")]
    pub snapshot_digest: Digest,
    #[serde(rename = "ledger")]
    pub ledger_stamp: Option<FileStamp>,
    /// Distinguishes this git directory from a later one at the same path.
    #[serde(rename = "identity")]
    pub git_directory_id: Option<(u64, u64)>,
}

/// File metadata that changes on every modification, because a process cannot set the change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub length: u64,
    inode: u64,
    /// The ctime, as seconds and nanoseconds.
    #[serde(rename = "changed")]
    change_time: (i64, i64),
}

impl FileStamp {
    pub fn from_path(path: &Utf8Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let change_time = (metadata.ctime(), metadata.ctime_nsec());
        Some(Self { length: metadata.len(), inode: metadata.ino(), change_time })
    }

    pub fn is_before_boot(self) -> bool {
        self.is_changed_before(clock::get_boot_time_millis())
    }

    /// Returns whether any change after `time_millis` gives a different stamp. A file system's clock advances
    /// in steps of up to 10 ms, or up to 2 s if it stores no fraction of a second.
    pub fn detects_changes_after(self, time_millis: u64) -> bool {
        self.is_changed_before(time_millis.saturating_sub(if self.change_time.1 == 0 { 2000 } else { 20 }))
    }

    fn is_changed_before(self, time_millis: u64) -> bool {
        let (seconds, nanoseconds) = self.change_time;
        seconds * 1000 + nanoseconds / 1_000_000 < time_millis.cast_signed()
    }
}

pub fn get_file_path(layout: &WorktreeLayout, directory: &Utf8Path) -> Utf8PathBuf {
    directory.join(Digest::compute_short_hash(layout.git_dir.as_str()) + ".json")
}

pub fn get_fallback_path(layout: &WorktreeLayout) -> Option<Utf8PathBuf> {
    Some(get_file_path(layout, &environment::get_fallback_state_directory()?))
}

/// Returns the fallback file if it exists and the anchor in `directory` is not writable, or else that anchor.
/// Each write of the anchor removes the fallback file, so an existing one is the more recent.
fn select_file_path(layout: &WorktreeLayout, directory: &Utf8Path) -> Utf8PathBuf {
    let path = get_file_path(layout, directory);
    let is_unwritable = || OpenOptions::new().read(true).write(true).open(&path).is_err();
    get_fallback_path(layout)
        .filter(|fallback_path| fallback_path.exists() && is_unwritable())
        .unwrap_or(path)
}

fn overwrite_file(path: &Utf8Path, bytes: &[u8]) -> io::Result<()> {
    let open_file = || OpenOptions::new().read(true).write(true).create(true).truncate(false).open(path);
    let create_parent = || fs::create_dir_all(disk::resolve_path(path).with_file_name(""));
    open_file().or_else(|_| create_parent().and_then(|()| open_file()))?.write_all_at(bytes, 0)
}

/// Returns `DEVICE:INODE` of the anchor in `directory`, which differs between machines, containers and paths.
pub fn read_file_id(layout: &WorktreeLayout, directory: &Utf8Path) -> String {
    let metadata = select_file_path(layout, directory).metadata();
    metadata.map(|metadata| format!("{}:{}", metadata.dev(), metadata.ino())).unwrap_or_default()
}

/// Symlinks the anchor in `link_directory` to the one in `target_directory`, so that processes in either
/// environment detect a deleted store.
fn link_anchor(layout: &WorktreeLayout, link_directory: &Utf8Path, target_directory: &Utf8Path) {
    let (link, target) = (get_file_path(layout, link_directory), get_file_path(layout, target_directory));
    if link_directory.is_absolute() && disk::resolve_path(&link) != disk::resolve_path(&target) {
        let _ = fs::remove_file(&link);
        let _ = fs::create_dir_all(link_directory).and_then(|()| symlink(target, link));
    }
}

/// Returns the git directory's inode number and its creation time in nanoseconds.
fn read_git_directory_id(layout: &WorktreeLayout) -> Option<(u64, u64)> {
    let metadata = layout.git_dir.metadata().ok()?;
    let creation_time = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some((metadata.ino(), creation_time.unwrap_or_default().as_nanos() as u64))
}

impl Anchor {
    pub(crate) fn from_store(layout: &WorktreeLayout, store: &VerifiedStore) -> Self {
        Self {
            loop_id: store.get_loop_id(),
            is_active: store.state.as_ref().is_some_and(LoopState::is_active),
            chain: store.chain.clone(),
            pending_chain: None,
            snapshot_digest: Digest::default(),
            ledger_stamp: None,
            git_directory_id: read_git_directory_id(layout),
        }
    }

    /// Returns the anchor, if any, and its directory. A hook's environment may differ from the terminal's,
    /// so this falls back from the default directory to the one recorded in `state`.
    pub fn find_file(layout: &WorktreeLayout, state: Option<&LoopState>) -> (Option<Self>, Utf8PathBuf) {
        let default_directory = environment::get_state_directory().unwrap_or_default();
        let read_anchor = |directory| {
            Self::read_file(&select_file_path(layout, directory))
                .filter(|anchor| anchor.matches_worktree(layout))
        };
        let anchor = read_anchor(&default_directory);
        let is_in_use =
            anchor.as_ref().is_some_and(|anchor| anchor.is_active || anchor.pending_chain.is_some());
        let has_other_directory = |state: &&LoopState| {
            state.local.anchor_directory != default_directory && state.local.anchor_directory.is_dir()
        };
        let Some(state) = state.filter(|_| !is_in_use).filter(has_other_directory) else {
            return (anchor, default_directory);
        };
        let recorded_directory = &state.local.anchor_directory;
        if state.is_active() {
            link_anchor(layout, &default_directory, recorded_directory);
        }
        (read_anchor(recorded_directory), recorded_directory.clone())
    }

    pub fn read_file(path: &Utf8Path) -> Option<Self> {
        serde_json::from_slice(&disk::read_file(path, ANCHOR_SIZE as u64).ok()??).ok()
    }

    /// Returns false for a new clone at the path of a deleted one. Returns true if only the git directory
    /// was replaced and the active loop's tracker file still exists.
    fn matches_worktree(&self, layout: &WorktreeLayout) -> bool {
        self.git_directory_id == read_git_directory_id(layout)
            || (self.is_active && layout.get_path(LoopFile::Tracker).exists())
    }

    pub fn write_file(&self, layout: &WorktreeLayout, directory: &Utf8Path) -> Result<()> {
        ensure!(directory.is_absolute(), "the anchor directory is unknown: set XDG_STATE_HOME or HOME");
        let path = get_file_path(layout, directory);
        let mut bytes = serde_json::to_vec(self)?;
        bytes.resize(ANCHOR_SIZE, b' ');
        let result = match (overwrite_file(&path, &bytes), get_fallback_path(layout)) {
            (Ok(()), Some(fallback_path)) if fallback_path != path => {
                let _ = fs::remove_file(fallback_path);
                Ok(())
            }
            (Err(error), Some(fallback_path)) if environment::is_read_only_error(&error) => {
                overwrite_file(&fallback_path, &bytes).map_err(|_| error)
            }
            (result, _) => result,
        };
        result.with_context(|| format!("cannot write the anchor {path}"))
    }
}

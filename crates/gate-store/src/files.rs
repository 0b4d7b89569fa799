//! Names, creates, opens and quarantines the files in the store directory.

use std::cmp::Ordering;
use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_os::clock;

use crate::LoopStore;

pub const LEDGER_FILE_NAME: &str = "ledger.jsonl";
pub const SNAPSHOT_FILE_NAME: &str = "state.json";
pub const MAX_SNAPSHOT_BYTES: u64 = 256 << 20;
/// Contains the file id of the anchor that was used for the last write.
pub const ANCHOR_ID_FILE_NAME: &str = "witness";

impl LoopStore {
    pub fn get_path(&self, name: &str) -> Utf8PathBuf {
        self.layout.store_directory.join(name)
    }

    /// Creates the store directory. If its path is occupied by a non-directory, renames that file first.
    pub(crate) fn create_directory(&self) -> Result<()> {
        let directory = &self.layout.store_directory;
        if !directory.is_dir() && directory.symlink_metadata().is_ok() {
            fs::rename(directory, format!("{directory}-damaged-{}", clock::get_time_millis()))?;
        }
        fs::create_dir_all(directory).with_context(|| format!("cannot create {directory}"))
    }

    /// Opens or creates the file `name`. Does not follow a symlink, whose target could be a user's file.
    pub(crate) fn open_writable_file(&self, name: &str) -> Result<File> {
        let path = self.get_path(name);
        if name != LEDGER_FILE_NAME && path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            self.quarantine_files(&[name])?;
        }
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false).custom_flags(libc::O_NOFOLLOW);
        options.open(&path).with_context(|| format!("cannot write {path}"))
    }

    /// Renames each existing file in `names` to `damaged-TIME-NAME`, which preserves it for inspection.
    pub(crate) fn quarantine_files(&self, names: &[&str]) -> Result<()> {
        let time = clock::get_time_millis();
        if names.contains(&LEDGER_FILE_NAME) {
            // A remaining link only makes `audit` report the damaged ledger.
            let _ = self.remove_ledger_link();
        }
        for name in names.iter().filter(|name| self.get_path(name).symlink_metadata().is_ok()) {
            fs::rename(self.get_path(name), self.get_path(&format!("damaged-{time}-{name}")))?;
        }
        Ok(())
    }
}

/// Truncates `file` to `length` bytes, or restores its missing final newline. A file that already has that
/// length is not modified, so its change time is preserved.
pub fn set_file_length(file: &File, length: u64) -> std::io::Result<()> {
    match file.metadata()?.len().cmp(&length) {
        Ordering::Less => file.write_all_at(b"\n", length - 1),
        Ordering::Equal => Ok(()),
        Ordering::Greater => file.set_len(length),
    }
}

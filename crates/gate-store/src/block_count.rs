//! Counts blocked stops that cannot be recorded in the ledger, so that the repeat limit applies to them too.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;

use camino::Utf8PathBuf;

use crate::{LoopStore, anchor};

impl LoopStore {
    /// Increments the count and returns it. Returns `None` if no counter file is writable.
    pub fn increment_block_count(&self) -> Option<u64> {
        let increment_counter = |path: Utf8PathBuf| {
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(path).ok()?;
            // The count is the file's length, because extending a sparse file works on a full disk.
            let count = file.metadata().ok()?.len() + 1;
            file.set_len(count).ok().map(|()| count)
        };
        self.list_counter_paths().find_map(increment_counter)
    }

    pub fn clear_block_count(&self) {
        self.list_counter_paths().for_each(|path| drop(fs::remove_file(path)));
    }

    /// Lists the counter file in the store, then its fallback in the anchor directory.
    fn list_counter_paths(&self) -> impl Iterator<Item = Utf8PathBuf> {
        let fallback_path = gate_os::environment::get_state_directory()
            .map(|directory| anchor::get_file_path(&self.layout, &directory).with_extension("strikes"));
        std::iter::once(self.get_path("strikes")).chain(fallback_path)
    }
}

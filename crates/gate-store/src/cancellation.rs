//! Cancels a loop, even if the ledger cannot be written.
//!
//! The fallback is an empty marker file, which needs no free block, in the store or beside the anchor.
//! While it exists the store loads as empty, and the first reader that can write records the cancellation.

use std::fs::{self, File};

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::ledger::LedgerEvent;
use gate_core::state::{LoopOutcome, LoopState};

use crate::{EntryDraft, LoadResult, LoopStore, anchor};

impl LoopStore {
    /// Cancels the loop in `loaded`. Returns the ended state, or `None` if only a marker could be written.
    pub fn cancel_loop(&self, loaded: &LoadResult) -> Result<Option<LoopState>> {
        self.record_cancellation(loaded).map(Some).or_else(|error| {
            let is_io_error = error.chain().any(|cause| cause.is::<std::io::Error>());
            let create_marker = |path: &Utf8PathBuf| File::create_new(path).is_ok();
            match is_io_error && self.list_marker_paths(loaded).iter().any(create_marker) {
                true => {
                    let _ = fs::remove_file(self.get_path("failsafe.sh"));
                    Ok(None)
                }
                false => Err(error),
            }
        })
    }

    /// Returns `loaded` if its loop has no cancellation marker. Otherwise tries to record the cancellation.
    pub(crate) fn apply_pending_cancellation(&self, loaded: LoadResult) -> LoadResult {
        let markers = self.list_marker_paths(&loaded);
        if !markers.iter().any(|path| path.exists()) {
            return loaded;
        }
        let Ok(state) = self.record_cancellation(&loaded) else { return LoadResult::Empty };
        markers.iter().for_each(|path| drop(fs::remove_file(path)));
        LoadResult::Valid(Box::new(state))
    }

    pub(crate) fn has_pending_cancellation(&self, state: &LoopState) -> bool {
        self.build_marker_paths(&state.id, &state.local.anchor_directory).iter().any(|path| path.exists())
    }

    fn record_cancellation(&self, loaded: &LoadResult) -> Result<LoopState> {
        if let LoadResult::Damaged(damage) = loaded {
            let state = self.repair_state(
                LoopOutcome::Cancel,
                EntryDraft::new(LedgerEvent::Repaired).with_note(&damage.reason),
            )?;
            if !state.is_active() {
                return Ok(state);
            }
        }
        self.append_event(EntryDraft::new(LedgerEvent::Cancelled).with_exit_code(EXIT_NOT_ACCEPTED))
    }

    fn list_marker_paths(&self, loaded: &LoadResult) -> Vec<Utf8PathBuf> {
        match loaded {
            LoadResult::Valid(state) if state.is_active() => {
                self.build_marker_paths(&state.id, &state.local.anchor_directory)
            }
            LoadResult::Damaged(_) => {
                let (loop_id, directory) = self.identify_damaged_loop();
                self.build_marker_paths(&loop_id.unwrap_or_default(), &directory)
            }
            _ => Vec::new(),
        }
    }

    /// The names include `loop_id`, so a stale marker cannot cancel a later loop.
    fn build_marker_paths(&self, loop_id: &str, anchor_directory: &Utf8Path) -> Vec<Utf8PathBuf> {
        let name = format!("cancelled-{}", loop_id.replace('/', "_"));
        let fallback_path = anchor::get_file_path(&self.layout, anchor_directory).with_extension(&name);
        [self.get_path(&name), fallback_path].into_iter().filter(|path| path.is_absolute()).collect()
    }
}

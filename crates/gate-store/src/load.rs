//! Loads the state from the snapshot if the anchor confirms it, or else by replaying the ledger.

use anyhow::{Result, anyhow, bail};
use gate_core::digest::Digest;
use gate_core::state::{LoopState, SCHEMA_VERSION};
use gate_os::disk;

use crate::anchor::{self, Anchor, FileStamp};
use crate::files::{LEDGER_FILE_NAME, MAX_SNAPSHOT_BYTES, SNAPSHOT_FILE_NAME};
use crate::{LoadResult, LoopStore, VerifiedStore, git_link};

impl LoopStore {
    /// Loads and verifies the state. For an intact store, reads only the snapshot and the anchor.
    pub fn load_state(&self) -> LoadResult {
        let result = self.load_snapshot().map(Ok).unwrap_or_else(|| {
            // A store that cannot be locked can still be read.
            let lock = self.acquire_write_lock();
            self.load_snapshot().map_or_else(|| self.recover_store(lock.is_ok()), Ok)
        });
        let loaded = match result {
            Ok(VerifiedStore { state: Some(state), .. }) => match git_link::find_link_damage(&self.layout) {
                Some(damage) if state.is_active() => LoadResult::Damaged(damage),
                _ => LoadResult::Valid(Box::new(state)),
            },
            Ok(_) => LoadResult::Empty,
            Err(damage) => LoadResult::Damaged(damage),
        };
        self.apply_pending_cancellation(loaded)
    }

    /// Returns the state of the active loop. Fails if no loop is active or the store is damaged.
    pub fn load_active_state(&self) -> Result<LoopState> {
        match self.load_state() {
            LoadResult::Valid(state) if state.is_active() => Ok(*state),
            LoadResult::Damaged(damage) => {
                bail!(
                    "the loop's state is damaged: {}. Run `gatehouse resume` or `gatehouse cancel`",
                    damage.reason
                )
            }
            _ => bail!("no loop is active here; start one with `gatehouse start PLAN`"),
        }
    }

    /// Loads and verifies the store before a write. The caller must have acquired the write lock.
    pub(crate) fn load_verified_store(&self) -> Result<VerifiedStore> {
        let result = self.load_snapshot().map_or_else(|| self.recover_store(true), Ok);
        result.map_err(|damage| anyhow!("the loop's state is damaged: {}", damage.reason))
    }

    /// Returns `None` unless the store is unused, or both the snapshot and the ledger match the anchor.
    fn load_snapshot(&self) -> Option<VerifiedStore> {
        let ledger_path = self.get_path(LEDGER_FILE_NAME);
        let Some(bytes) = disk::read_file(&self.get_path(SNAPSHOT_FILE_NAME), MAX_SNAPSHOT_BYTES).ok()?
        else {
            let is_unused = FileStamp::from_path(&ledger_path).is_none()
                && Anchor::find_file(&self.layout, None).0.is_none();
            return is_unused.then(VerifiedStore::default);
        };
        let state: LoopState = serde_json::from_slice(&bytes).ok()?;
        let (stamp, digest) = (FileStamp::from_path(&ledger_path)?, Digest::from_content(&bytes));
        let is_current = |anchor: &Anchor| {
            anchor.pending_chain.is_none()
                && anchor.ledger_stamp == Some(stamp)
                && anchor.snapshot_digest == digest
        };
        let default_directory = gate_os::environment::get_state_directory().unwrap_or_default();
        let (anchor, anchor_directory) =
            match Anchor::read_file(&anchor::get_file_path(&self.layout, &default_directory))
                .filter(is_current)
            {
                None => Anchor::find_file(&self.layout, Some(&state)),
                anchor => (anchor, default_directory),
            };
        let anchor = anchor.filter(is_current)?;
        (state.schema_version == SCHEMA_VERSION).then_some(VerifiedStore {
            state: Some(state),
            chain: anchor.chain,
            ledger_length: stamp.length,
            anchor_directory,
        })
    }
}

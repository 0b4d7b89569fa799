//! Rebuilds the state by replaying the ledger, and distinguishes an interrupted write from damage.

use std::fs;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::facts::{DamageKind, StoreDamage};
use gate_core::ledger::{HashChain, LedgerEntry, LedgerEvent};
use gate_core::machine;
use gate_core::state::{LoopOutcome, LoopState, SCHEMA_VERSION};
use gate_os::disk;

use crate::anchor::{self, Anchor, FileStamp};
use crate::files::{
    ANCHOR_ID_FILE_NAME, LEDGER_FILE_NAME, MAX_SNAPSHOT_BYTES, SNAPSHOT_FILE_NAME, set_file_length,
};
use crate::{EntryDraft, LedgerLines, LoopStore, VerifiedStore};

impl LoopStore {
    /// Verifies the hash chain and passes each entry to `visit_entry`. Returns the final chain and the
    /// size in bytes of the complete lines.
    pub fn read_ledger(
        &self,
        mut visit_entry: impl FnMut(LedgerEntry) -> Result<(), String>,
    ) -> Result<(HashChain, u64), String> {
        let (path, mut chain) = (self.get_path(LEDGER_FILE_NAME), HashChain::default());
        if path.is_symlink() {
            return Err("the file is a symlink".into());
        }
        let Some((file, _)) = disk::open_regular_file(&path).map_err(|error| error.to_string())? else {
            return Ok((chain, 0));
        };
        let mut lines = LedgerLines::from_file(file);
        while let Some(line) = lines.read_next_entry().map_err(|error| error.to_string())? {
            visit_entry(chain.verify_next_line(line)?)?;
        }
        Ok((chain, lines.next_offset))
    }

    /// Applies every ledger entry. Also returns whether the ledger contains the head of `anchor_chain`.
    fn replay_ledger(&self, anchor_chain: Option<&HashChain>) -> Result<(VerifiedStore, bool), String> {
        let (mut state, mut contains_head) = (None, anchor_chain.is_some_and(|chain| chain.seq == 0));
        let (chain, ledger_length) = self.read_ledger(|entry| {
            contains_head |= anchor_chain.is_some_and(|chain| entry.hash.as_ref() == Some(&chain.head));
            let result = machine::apply_entry(state.take(), &entry);
            state = Some(result.map_err(|reason| format!("entry {}: {reason}", entry.seq))?);
            Ok(())
        })?;
        Ok((VerifiedStore { state, chain, ledger_length, ..VerifiedStore::default() }, contains_head))
    }

    /// Compares the replayed `store` with `anchor`. Returns whether the last write may have been interrupted.
    fn verify_anchor(
        &self,
        store: &VerifiedStore,
        anchor: Option<&Anchor>,
        snapshot: Option<&LoopState>,
    ) -> Result<bool, String> {
        let (chain, directory) = (&store.chain, &store.anchor_directory);
        let matches_anchor = anchor
            .is_some_and(|anchor| anchor.chain == *chain || anchor.pending_chain.as_ref() == Some(chain));
        if !matches_anchor && store.state.is_none() {
            return Err("the file is missing or empty".into());
        }
        let may_have_lost_power = self.is_unmodified_since_boot(directory);
        let Some(anchor) = anchor.filter(|_| !matches_anchor) else {
            return Ok(may_have_lost_power || anchor.is_some_and(|anchor| anchor.pending_chain.is_some()));
        };
        // The last write uses a different anchor if it ran in a container or at another repository path.
        let last_anchor_id = disk::read_document(&self.get_path(ANCHOR_ID_FILE_NAME)).ok().flatten();
        let used_other_anchor =
            last_anchor_id.is_some_and(|id| id != anchor::read_file_id(&self.layout, directory));
        let may_be_stale = may_have_lost_power || (used_other_anchor && snapshot == store.state.as_ref());
        let contains_anchor_head =
            || self.replay_ledger(Some(&anchor.chain)).is_ok_and(|(_, contains_head)| contains_head);
        if (may_have_lost_power && anchor.is_active) || (may_be_stale && contains_anchor_head()) {
            return Ok(may_have_lost_power);
        }
        Err(format!(
            "the file ends at entry {}, which is not entry {} of the anchor",
            chain.seq, anchor.chain.seq
        ))
    }

    /// Returns whether the ledger, the snapshot and the anchor were all last changed before boot. A mismatch
    /// between them can then result from a power failure, which loses any subset of the last writes.
    fn is_unmodified_since_boot(&self, anchor_directory: &Utf8Path) -> bool {
        let paths = [
            self.get_path(LEDGER_FILE_NAME),
            self.get_path(SNAPSHOT_FILE_NAME),
            anchor::get_file_path(&self.layout, anchor_directory),
        ];
        paths.iter().all(|path| FileStamp::from_path(path).is_some_and(FileStamp::is_before_boot))
    }

    /// Parses the snapshot without comparing it with the ledger or the anchor.
    fn parse_snapshot(&self) -> Result<LoopState, StoreDamage> {
        let to_damage = |error: &dyn std::error::Error| {
            build_snapshot_damage(DamageKind::State, &format!("cannot be read: {error}"))
        };
        let bytes = disk::read_file(&self.get_path(SNAPSHOT_FILE_NAME), MAX_SNAPSHOT_BYTES)
            .map_err(|error| to_damage(&error))?
            .ok_or_else(|| build_snapshot_damage(DamageKind::State, "is missing"))?;
        let json: serde_json::Value =
            serde_json::from_slice(gate_text::strip_bom_bytes(&bytes)).map_err(|error| to_damage(&error))?;
        match json["schema_version"].as_u64() {
            Some(version) if version != u64::from(SCHEMA_VERSION) => Err(StoreDamage {
                kind: DamageKind::Version,
                reason: format!(
                    "the state has format version {version}, and this gatehouse knows {SCHEMA_VERSION}"
                ),
            }),
            _ => serde_json::from_value(json).map_err(|error| to_damage(&error)),
        }
    }

    /// Replays the ledger and verifies it against the anchor. Also returns any damage to the snapshot,
    /// unless the loop has ended or the last write was interrupted.
    fn rebuild_store(&self) -> Result<(VerifiedStore, Option<StoreDamage>), StoreDamage> {
        let snapshot = self.parse_snapshot();
        let replayed = self.replay_ledger(None).map(|(store, _)| store);
        let state = replayed.as_ref().ok().and_then(|store| store.state.as_ref()).or(snapshot.as_ref().ok());
        let (anchor, anchor_directory) = Anchor::find_file(&self.layout, state);
        let verified = replayed.map(|store| VerifiedStore { anchor_directory, ..store }).and_then(|store| {
            Ok((self.verify_anchor(&store, anchor.as_ref(), snapshot.as_ref().ok())?, store))
        });
        let (was_interrupted, store) = match verified {
            Ok(verified) => verified,
            Err(reason) => {
                let has_files =
                    self.get_path(SNAPSHOT_FILE_NAME).exists() || self.get_path(LEDGER_FILE_NAME).exists();
                let was_active = anchor
                    .map_or(has_files && snapshot.as_ref().map_or(true, LoopState::is_active), |anchor| {
                        anchor.is_active
                    });
                return match snapshot {
                    _ if !was_active => Ok((VerifiedStore::default(), None)),
                    Err(damage) if damage.kind == DamageKind::Version => Err(damage),
                    _ => Err(StoreDamage {
                        kind: DamageKind::Ledger,
                        reason: format!("{LEDGER_FILE_NAME}: {reason}"),
                    }),
                };
            }
        };
        let active_state = store.state.as_ref().filter(|state| state.is_active() && !was_interrupted);
        let damage = match (active_state, snapshot) {
            (None, _) => None,
            (Some(_), Err(damage)) => Some(damage),
            (Some(state), Ok(snapshot)) if (snapshot.phase, snapshot.round) != (state.phase, state.round) => {
                Some(build_snapshot_damage(
                    DamageKind::PhaseMismatch,
                    "differs from the ledger in phase or round",
                ))
            }
            (Some(state), Ok(snapshot)) => (snapshot != *state)
                .then(|| build_snapshot_damage(DamageKind::State, "does not match the ledger")),
        };
        Ok((store, damage))
    }

    /// Loads the store by replaying the ledger. If `has_write_lock`, also completes an interrupted write.
    pub(crate) fn recover_store(&self, has_write_lock: bool) -> Result<VerifiedStore, StoreDamage> {
        let (store, damage) = self.rebuild_store()?;
        damage.map_or(Ok(()), Err)?;
        if has_write_lock && store.state.is_some() {
            // A failure only makes the next reader replay the ledger again.
            let _ = self.complete_write(&store);
        }
        Ok(store)
    }

    /// Returns the state from the ledger, even if the snapshot is damaged. Returns `None` if the ledger is.
    pub fn replay_state(&self) -> Option<LoopState> {
        self.rebuild_store().ok()?.0.state
    }

    /// Removes a partial last line from the ledger, and rewrites the snapshot and the anchor from `store`.
    fn complete_write(&self, store: &VerifiedStore) -> Result<()> {
        let intent =
            Anchor { pending_chain: Some(store.chain.clone()), ..Anchor::from_store(&self.layout, store) };
        self.write_pending_anchor(&intent, &store.anchor_directory)?;
        set_file_length(&self.open_writable_file(LEDGER_FILE_NAME)?, store.ledger_length)?;
        self.update_derived_files(store, true)
    }

    /// Rebuilds a damaged snapshot from the ledger. If the ledger is damaged too, quarantines both and ends
    /// the loop with `outcome`. Appends `draft` with its event replaced by `Repaired` or `Salvaged`.
    pub fn repair_state(&self, outcome: LoopOutcome, draft: EntryDraft) -> Result<LoopState> {
        crate::git_link::repair_link(&self.layout)?;
        self.create_directory()?;
        let _lock = self.acquire_write_lock()?;
        match self.rebuild_store() {
            Ok((VerifiedStore { state: Some(state), .. }, None)) => Ok(state),
            Ok((store @ VerifiedStore { state: Some(_), .. }, Some(_))) => {
                let loop_id = store.get_loop_id();
                self.quarantine_files(&[SNAPSHOT_FILE_NAME])?;
                self.write_entry(store, loop_id, EntryDraft { event: LedgerEvent::Repaired, ..draft })
            }
            _ => {
                let path = self.get_path(LEDGER_FILE_NAME);
                if outcome != LoopOutcome::Cancel && path.is_file() {
                    // A ledger that cannot be opened, for example after `sudo`, may still be intact.
                    fs::File::open(&path).with_context(|| format!("cannot read {path}"))?;
                }
                let (loop_id, anchor_directory) = self.identify_damaged_loop();
                let loop_id = loop_id.unwrap_or_else(crate::generate_loop_id);
                self.quarantine_files(&[SNAPSHOT_FILE_NAME, LEDGER_FILE_NAME])?;
                let store = VerifiedStore { anchor_directory, ..VerifiedStore::default() };
                self.write_entry(
                    store,
                    loop_id,
                    EntryDraft { event: LedgerEvent::Salvaged { outcome }, ..draft },
                )
            }
        }
    }

    /// Returns the loop id from the anchor, the ledger or the snapshot, and the anchor directory.
    pub(crate) fn identify_damaged_loop(&self) -> (Option<String>, Utf8PathBuf) {
        let replayed_state = self.replay_ledger(None).ok().and_then(|(store, _)| store.state);
        let state = replayed_state.or_else(|| self.parse_snapshot().ok());
        let (anchor, directory) = Anchor::find_file(&self.layout, state.as_ref());
        (anchor.map(|anchor| anchor.loop_id).or(state.map(|state| state.id)), directory)
    }
}

fn build_snapshot_damage(kind: DamageKind, problem: &str) -> StoreDamage {
    StoreDamage { kind, reason: format!("{SNAPSHOT_FILE_NAME} {problem}") }
}

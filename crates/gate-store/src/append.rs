//! Appends entries to the ledger.
//!
//! An append writes the anchor (with the pending entry), the ledger, the snapshot, and the anchor again.
//! If the process is killed at any point, the ledger ends at one of the two entries that the anchor records.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::machine;
use gate_core::state::LoopState;
use gate_core::text::to_single_line;
use gate_core::user_action::UserActionKind;
use gate_os::{clock, disk};

use crate::anchor::{self, Anchor, FileStamp};
use crate::files::{ANCHOR_ID_FILE_NAME, LEDGER_FILE_NAME, SNAPSHOT_FILE_NAME, set_file_length};
use crate::lines::MAX_LINE_BYTES;
use crate::{EntryDraft, LoopStore, VerifiedStore, git_link};

/// A marker that is created before a transition is recorded, and removed after its views and, if the loop
/// ended, its record are written.
const PENDING_VIEWS_FILE_NAME: &str = "views-due";
const MAX_AUTHOR_BYTES: usize = 300;

impl LoopStore {
    /// Appends `draft` to the current loop, even if its state changed after the caller loaded it.
    pub fn append_event(&self, draft: EntryDraft) -> Result<LoopState> {
        let _lock = self.acquire_write_lock()?;
        let store = self.load_verified_store()?;
        let loop_id = store.get_loop_id();
        self.write_entry(store, loop_id, draft)
    }

    /// Appends a `draft` that was computed from `expected`. Returns `None`, and appends nothing, if
    /// the user or another stop has changed the loop since.
    pub fn append_if_unchanged(&self, expected: &LoopState, draft: EntryDraft) -> Result<Option<LoopState>> {
        let _lock = self.acquire_write_lock()?;
        let store = self.load_verified_store()?;
        let is_unchanged = store.state.as_ref().is_some_and(|state| expected.is_compatible_with(state))
            && !self.has_pending_cancellation(expected);
        is_unchanged.then(|| self.write_entry(store, expected.id.clone(), draft)).transpose()
    }

    /// Appends `draft` as the first entry of the loop `loop_id`.
    pub fn begin_loop(&self, loop_id: String, draft: EntryDraft) -> Result<LoopState> {
        self.create_directory()?;
        let _lock = self.acquire_write_lock()?;
        let mut store = self.load_verified_store()?;
        if store.state.is_none() {
            self.quarantine_files(&[SNAPSHOT_FILE_NAME, LEDGER_FILE_NAME])?;
            store = VerifiedStore::default();
        }
        store.anchor_directory = self.create_anchor_directory()?;
        self.write_entry(store, loop_id, draft)
    }

    /// Appends `draft` to `store` and returns the new state. The caller must have acquired the write lock.
    pub(crate) fn write_entry(
        &self,
        store: VerifiedStore,
        loop_id: String,
        draft: EntryDraft,
    ) -> Result<LoopState> {
        let EntryDraft { event, exit_code: code, gates, rules, notes, usage } = draft;
        // These events can be repeated after a power failure, so they skip the latency of a sync.
        let is_durable = !matches!(
            event,
            LedgerEvent::Blocked { .. }
                | LedgerEvent::Claimed { .. }
                | LedgerEvent::Checked { .. }
                | LedgerEvent::Step { .. }
        );
        let active_state = store.state.as_ref().filter(|state| state.is_active());
        let (phase, round) = active_state.map(|state| (state.phase, state.round)).unwrap_or_default();
        let (seq, prev, hash, time) = (0, Digest::default(), None, clock::get_time_millis());
        let author = UserActionKind::from_event(&event).and_then(|_| self.read_git_identity());
        let mut entry = LedgerEntry {
            seq,
            time,
            loop_id,
            phase,
            round,
            code,
            gates,
            rules,
            usage,
            author,
            event,
            notes,
            prev,
            hash,
        };
        let mut chain = store.chain.clone();
        let line = chain.append_entry(&mut entry)?;
        ensure!(
            (line.len() as u64) < MAX_LINE_BYTES,
            "the entry is over the limit of {} MiB",
            MAX_LINE_BYTES >> 20
        );
        let intent =
            Anchor { pending_chain: Some(chain.clone()), ..Anchor::from_store(&self.layout, &store) };
        let state = machine::apply_entry(store.state, &entry)
            .map_err(|reason| anyhow!("the ledger entry cannot be recorded: {reason}"))?;

        self.write_pending_anchor(&intent, &store.anchor_directory)?;
        let is_transition = (state.phase, state.round) != (phase, round);
        if is_transition || matches!(entry.event, LedgerEvent::Started { .. } | LedgerEvent::Amended { .. }) {
            self.open_writable_file(PENDING_VIEWS_FILE_NAME)?;
        }
        let (ledger, offset) = (self.open_writable_file(LEDGER_FILE_NAME)?, store.ledger_length);
        set_file_length(&ledger, offset).context("cannot write the ledger")?;
        let result = (ledger.write_all_at(&line, offset))
            .and_then(|()| if is_durable { ledger.sync_data() } else { Ok(()) });
        result.inspect_err(|_| drop(ledger.set_len(offset))).context("cannot write the ledger")?;

        // A file system may not support hard links. The records of ended loops do not depend on the link.
        let _ = self.create_ledger_link(&ledger, &entry);

        let store =
            VerifiedStore { state: Some(state), chain, ledger_length: offset + line.len() as u64, ..store };
        // The entry is committed. If this call fails, `pending_chain` stays set and the next reader retries.
        let _ = self.update_derived_files(&store, is_durable);
        store.state.context("the state is missing")
    }

    /// Returns git's author identity as `Name <email>`. Returns `None` if git has none or fails, which must
    /// not prevent `cancel`.
    fn read_git_identity(&self) -> Option<String> {
        let mut command = gate_git::build_command(&self.layout, &["var", "GIT_AUTHOR_IDENT"]);
        let stdout = gate_git::run_for_output(&mut command, b"").ok()?;
        let identity = String::from_utf8_lossy(&stdout);
        Some(to_single_line(&identity[..=identity.rfind('>')?], MAX_AUTHOR_BYTES))
    }

    /// Saves `intent`, an anchor whose `pending_chain` is set, and records its file id in the store.
    pub(crate) fn write_pending_anchor(&self, intent: &Anchor, directory: &Utf8Path) -> Result<()> {
        intent.write_file(&self.layout, directory)?;
        disk::write_atomically(
            &self.get_path(ANCHOR_ID_FILE_NAME),
            anchor::read_file_id(&self.layout, directory),
        )
    }

    /// Returns whether a process recorded a transition and has not written its views, or was killed first.
    pub fn has_pending_views(&self) -> bool {
        self.get_path(PENDING_VIEWS_FILE_NAME).exists()
    }

    pub fn clear_pending_views(&self) {
        let _ = fs::remove_file(self.get_path(PENDING_VIEWS_FILE_NAME));
    }

    /// Rewrites the snapshot and the anchor from `store`, and the failsafe files if `includes_failsafe`.
    pub(crate) fn update_derived_files(&self, store: &VerifiedStore, includes_failsafe: bool) -> Result<()> {
        let Some(state) = &store.state else { return Ok(()) };
        let mut bytes = serde_json::to_vec(state)?;
        bytes.push(b'\n');
        let mut snapshot = self.open_writable_file(SNAPSHOT_FILE_NAME)?;
        snapshot.write_all(&bytes)?;
        set_file_length(&snapshot, bytes.len() as u64)?;
        if includes_failsafe {
            git_link::update_backup_link(&self.layout, state.is_active());
            let _ = fs::remove_file(self.get_path("failsafe.count"));
            match state.is_active() {
                true => disk::write_atomically(&self.get_path("failsafe.sh"), self.failsafe_script)?,
                false => drop(fs::remove_file(self.get_path("failsafe.sh"))),
            }
        }
        let anchor = Anchor {
            snapshot_digest: Digest::from_content(&bytes),
            ledger_stamp: FileStamp::from_path(&self.get_path(LEDGER_FILE_NAME)),
            ..Anchor::from_store(&self.layout, store)
        };
        anchor.write_file(&self.layout, &store.anchor_directory)
    }

    /// Creates the anchor directory that the environment specifies, unless its parent is read-only, and
    /// returns its resolved path.
    pub fn create_anchor_directory(&self) -> Result<Utf8PathBuf> {
        let directory =
            gate_os::environment::get_state_directory().context("neither XDG_STATE_HOME nor HOME is set")?;
        match fs::create_dir_all(&directory) {
            Err(error) if !gate_os::environment::is_read_only_error(&error) => {
                Err(error).with_context(|| format!("cannot create {directory}"))
            }
            _ => Ok(disk::resolve_path(&directory)),
        }
    }

    /// Returns the file that continues the anchor for a process that cannot write it, if that file exists.
    pub fn find_fallback_anchor(&self) -> Option<Utf8PathBuf> {
        anchor::get_fallback_path(&self.layout).filter(|path| path.exists())
    }
}

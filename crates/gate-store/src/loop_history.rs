//! Loads the entries of one loop from outside the worktree's store: from a record, from the ref of an open
//! loop, or from the ledger of any worktree of a repository.

use std::fs::File;

use anyhow::{Context, Result, anyhow};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::ledger::{HashChain, LedgerEntry};
use gate_core::machine;
use gate_core::record::{self, OPEN_LOOP_REF_PREFIX, RECORD_FILE_NAME, RecordWriter};
use gate_core::state::LoopState;
use git2::{Oid, Repository};

use crate::records::{commit_file, read_record, read_ref_file};
use crate::{LEDGER_FILE_NAME, LedgerLines, LoopStore, list_ledger_links};

/// The entries of one loop, which were verified against their hash chain and the state machine.
pub struct LoopHistory {
    pub entries: Vec<LedgerEntry>,
    /// The state after the last entry.
    pub state: LoopState,
}

impl LoopHistory {
    pub fn from_record(repository: &Repository, name: &str) -> Result<Self> {
        let (blob, mut entries) = (read_record(repository, name)?, Vec::new());
        let (chain, state) = record::replay_entries(blob.content(), |entry| entries.push(entry))
            .map_err(anyhow::Error::msg)?;
        record::verify_complete(name, &chain, state.as_ref()).map_err(anyhow::Error::msg)?;
        Ok(Self { entries, state: state.unwrap_or_default() })
    }

    pub fn from_open_loop_ref(repository: &Repository, loop_id: &str) -> Result<Self> {
        let blob = read_ref_file(repository, &format!("{OPEN_LOOP_REF_PREFIX}{loop_id}"), RECORD_FILE_NAME)?;
        let mut entries = Vec::new();
        let (_, state) = record::replay_entries(blob.content(), |entry| entries.push(entry))
            .map_err(anyhow::Error::msg)?;
        // An outcome counts only in a record, which `verify` and signatures cover.
        let state = state.filter(|state| state.is_active() && state.id == loop_id);
        Ok(Self { entries, state: state.context("it does not contain an open loop with that id")? })
    }

    /// Returns the last loop of the ledger at `path`, sanitized like a record. Returns `None` if that loop has
    /// ended: the ledger is not compared with an anchor here, so it must not yield an outcome.
    pub fn from_open_ledger(path: &Utf8Path) -> Result<Option<Self>> {
        Self::replay_ledger(path).with_context(|| format!("{path} is broken"))
    }

    fn replay_ledger(path: &Utf8Path) -> Result<Option<Self>> {
        let mut lines = LedgerLines::from_file(File::open(path)?);
        let (mut chain, mut state, mut entries) = (HashChain::default(), None, Vec::new());
        while let Some(line) = lines.read_next_entry()? {
            let entry = chain.verify_next_line(line).map_err(anyhow::Error::msg)?;
            state = Some(apply_entry(state, &entry)?).filter(LoopState::is_active);
            if state.is_some() { entries.push(entry) } else { entries.clear() }
        }
        let entries = entries.into_iter().map(LedgerEntry::into_record_entry).collect::<Result<_, _>>()?;
        Ok(state.map(|state| Self { entries, state }))
    }

    /// Writes the commit for the loop's ref under [`OPEN_LOOP_REF_PREFIX`], and updates no ref.
    pub fn commit_open_loop(&self, repository: &Repository) -> Result<Oid> {
        let mut writer = RecordWriter::default();
        self.entries.iter().try_for_each(|entry| writer.add_entry(entry.clone()))?;
        let (message, time) =
            (format!("Open loop {}\n", self.state.id), self.entries.last().map(|entry| entry.time));
        commit_file(
            repository,
            RECORD_FILE_NAME,
            &writer.finish_record().1,
            &message,
            time.unwrap_or_default(),
        )
    }
}

impl LoopStore {
    /// Lists the entries of every loop in the ledger.
    pub fn list_ledger_entries(&self) -> Result<Vec<LedgerEntry>> {
        let mut entries = Vec::new();
        let collect_entry = |entry: LedgerEntry| {
            entries.push(entry);
            Ok(())
        };
        self.read_ledger(collect_entry).map_err(anyhow::Error::msg)?;
        Ok(entries)
    }
}

/// Returns the state after the last of `entries`.
pub fn replay_state(entries: &[LedgerEntry]) -> Result<LoopState> {
    entries
        .iter()
        .try_fold(None, |state, entry| apply_entry(state, entry).map(Some))?
        .context("the loop has no entries")
}

fn apply_entry(state: Option<LoopState>, entry: &LedgerEntry) -> Result<LoopState> {
    machine::apply_entry(state, entry).map_err(|reason| anyhow!("entry {}: {reason}", entry.seq))
}

/// Lists the ledgers of the main, the linked and the removed worktrees of the git directory `common_dir`.
pub fn list_ledger_paths(common_dir: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
    let main_ledger = Some(common_dir.join("gatehouse").join(LEDGER_FILE_NAME)).filter(|path| path.is_file());
    Ok(main_ledger
        .into_iter()
        .chain(list_ledger_links(common_dir)?.into_iter().map(|link| link.path))
        .collect())
}

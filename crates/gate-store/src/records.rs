//! Creates records under `refs/gatehouse/records/` from the ledger, and reads them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::record::{self, RECORD_FILE_NAME, RECORD_REF_PREFIX, RecordWriter};
use gate_core::state::LoopState;
use gate_git::GitRepository;
use git2::{FileMode, Oid, Repository, Signature, Time};

use crate::{LoadResult, LoopStore};

/// Lists the record names. They sort oldest first, because a loop id begins with its start time.
pub fn list_record_names(repository: &Repository) -> Result<BTreeSet<String>> {
    list_ref_names(repository, RECORD_REF_PREFIX)
}

/// Lists the refs that start with `prefix`, without it.
pub fn list_ref_names(repository: &Repository, prefix: &str) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for reference in repository.references_glob(&format!("{prefix}*"))? {
        names.extend(String::from_utf8_lossy(reference?.name_bytes()).strip_prefix(prefix).map(String::from));
    }
    Ok(names)
}

pub fn read_record<'a>(repository: &'a Repository, name: &str) -> Result<git2::Blob<'a>> {
    read_ref_file(repository, &format!("{RECORD_REF_PREFIX}{name}"), RECORD_FILE_NAME)
}

pub(crate) fn read_ref_file<'a>(
    repository: &'a Repository,
    ref_name: &str,
    file_name: &str,
) -> Result<git2::Blob<'a>> {
    let tree = repository.find_reference(ref_name)?.peel_to_tree()?;
    let file = tree.get_name(file_name).with_context(|| format!("the record has no {file_name}"))?;
    Ok(repository.find_blob(file.id())?)
}

/// Writes a root commit that contains only `file_name`, dated `time` in milliseconds. Its id is deterministic.
pub(crate) fn commit_file(
    repository: &Repository,
    file_name: &str,
    content: &[u8],
    message: &str,
    time: u64,
) -> Result<Oid> {
    let mut tree = repository.treebuilder(None)?;
    tree.insert(file_name, repository.blob(content)?, FileMode::Blob.into())?;
    let tree = repository.find_tree(tree.write()?)?;
    let author = Signature::new("gatehouse", "gatehouse@localhost", &Time::new((time / 1000) as i64, 0))?;
    Ok(repository.commit(None, &author, &author, message, &tree, &[])?)
}

/// Commits `record` with `end_time`, in milliseconds, as its date. The commit id is deterministic.
fn commit_record(repository: &Repository, record: RecordWriter, end_time: u64) -> Result<()> {
    let (name, content) = record.finish_record();
    let message = format!("Record of loop {}\n", record::parse_loop_id(&name));
    let commit = commit_file(repository, RECORD_FILE_NAME, &content, &message, end_time)?;
    // Removes the ref lock of a killed writer. A running writer would be writing the same commit.
    let _ = std::fs::remove_file(repository.commondir().join(format!("{RECORD_REF_PREFIX}{name}.lock")));
    repository.reference(&format!("{RECORD_REF_PREFIX}{name}"), commit, true, "record")?;
    Ok(())
}

impl LoopStore {
    /// Writes the records of ended loops that are missing because of a crash.
    pub fn write_missing_records(&self, git: &GitRepository) -> Result<()> {
        match self.load_state() {
            LoadResult::Valid(state) => self.write_records(git, &state),
            // A record must not be created from a ledger that does not match the anchor.
            LoadResult::Empty | LoadResult::Damaged(_) => Ok(()),
        }
    }

    /// Writes a record for each loop that has ended as of `state` and has no record.
    pub fn write_records(&self, git: &GitRepository, state: &LoopState) -> Result<()> {
        let repository = git.open_repository()?;
        let names = list_record_names(repository)?;
        let recorded_ids: BTreeSet<_> = names.iter().map(|name| record::parse_loop_id(name)).collect();
        let mut current_record: Option<(RecordWriter, u64)> = None;
        let mut process_entry = |entry: LedgerEntry| -> Result<()> {
            // The first entry of a loop implies that the previous loop has ended.
            if matches!(entry.event, LedgerEvent::Started { .. } | LedgerEvent::Salvaged { .. }) {
                current_record
                    .take()
                    .map(|(record, end_time)| commit_record(repository, record, end_time))
                    .transpose()?;
                let has_ended = entry.seq <= state.seq && (entry.loop_id != state.id || !state.is_active());
                current_record =
                    (has_ended && !recorded_ids.contains(entry.loop_id.as_str())).then(Default::default);
            }
            let Some((record, end_time)) = &mut current_record else { return Ok(()) };
            *end_time = entry.time;
            Ok(record.add_entry(entry)?)
        };
        let result = self.read_ledger(|entry| process_entry(entry).map_err(|error| format!("{error:#}")));
        result.map_err(anyhow::Error::msg)?;
        current_record.map_or(Ok(()), |(record, end_time)| commit_record(repository, record, end_time))
    }
}

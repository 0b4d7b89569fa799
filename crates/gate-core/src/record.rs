//! The record of an ended loop: its ledger entries, sanitized for publication, in a new hash chain.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::digest::Digest;
use crate::ledger::{HashChain, LedgerEntry, LedgerEvent};
use crate::machine;
use crate::state::{LoopState, SCHEMA_VERSION};

/// The ref prefix of records. Each record is a root commit whose tree contains only [`RECORD_FILE_NAME`].
pub const RECORD_REF_PREFIX: &str = "refs/gatehouse/records/";
/// The ref prefix of loops that were published before they ended. The content has the format of a record.
pub const OPEN_LOOP_REF_PREFIX: &str = "refs/gatehouse/open/";
/// The ref prefix of the texts that `publish --report` adds to a loop.
pub const REPORT_REF_PREFIX: &str = "refs/gatehouse/reports/";
pub const RECORD_FILE_NAME: &str = "record.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub schema_version: u32,
    /// Whether the loop had no reviewer. This field is informational; `verify` uses only `entries`.
    #[serde(default)]
    pub unreviewed: bool,
    pub entries: Vec<LedgerEntry>,
}

/// Serializes a record incrementally, with one entry per line.
#[derive(Default)]
pub struct RecordWriter {
    chain: HashChain,
    lines: Vec<u8>,
    loop_id: String,
    unreviewed: bool,
}

impl RecordWriter {
    pub fn add_entry(&mut self, entry: LedgerEntry) -> serde_json::Result<()> {
        let mut entry = entry.into_record_entry()?;
        if let LedgerEvent::Started { settings, .. } | LedgerEvent::Amended { settings, .. } = &entry.event {
            self.unreviewed = settings.reviewer.is_none();
        }
        let line = self.chain.append_entry(&mut entry)?;
        self.lines.extend(if self.lines.is_empty() { "\n" } else { ",\n" }.as_bytes());
        self.lines.extend(line.trim_ascii_end());
        self.loop_id = entry.loop_id;
        Ok(())
    }

    /// Returns the record's name and its serialized content.
    pub fn finish_record(self) -> (String, Vec<u8>) {
        let unreviewed_field = if self.unreviewed { "\"unreviewed\":true," } else { "" };
        let header = format!("{{\"schema_version\":{SCHEMA_VERSION},{unreviewed_field}\"entries\":[");
        (
            format_record_name(&self.loop_id, &self.chain.head),
            [header.as_bytes(), &self.lines, b"\n]}\n"].concat(),
        )
    }
}

/// Joins `loop_id` with a prefix of the hash `head`, so that different records have different refs.
fn format_record_name(loop_id: &str, head: &Digest) -> String {
    format!("{loop_id}.{}", head.as_str().get(..16).unwrap_or_default())
}

pub fn parse_loop_id(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(loop_id, _)| loop_id)
}

/// Returns the raw JSON of each entry in the record `content`, exactly as it was hashed.
pub fn split_entries(content: &[u8]) -> Result<Vec<&str>, String> {
    #[derive(Deserialize)]
    struct RawRecord<'a> {
        schema_version: u32,
        #[serde(borrow)]
        entries: Vec<&'a RawValue>,
    }
    let record: RawRecord =
        serde_json::from_slice(content).map_err(|error| format!("cannot parse the record: {error}"))?;
    match record.schema_version {
        SCHEMA_VERSION => Ok(record.entries.into_iter().map(RawValue::get).collect()),
        version => Err(format!("the record has format version {version}; expected {SCHEMA_VERSION}")),
    }
}

/// Verifies that the loop in `state` has ended and that the head of `chain` matches `record_name`.
pub fn verify_complete(
    record_name: &str,
    chain: &HashChain,
    state: Option<&LoopState>,
) -> Result<(), String> {
    match state.filter(|state| !state.is_active()) {
        None => Err("the record's loop has not ended".into()),
        Some(state) if format_record_name(&state.id, &chain.head) != record_name => {
            Err("the record's last hash or loop id does not match its name".into())
        }
        Some(_) => Ok(()),
    }
}

/// Verifies the hash chain of `content` and replays it through the state machine, calling `visit_entry` for
/// each entry. Returns the final state.
pub fn replay_record(
    name: &str,
    content: &[u8],
    mut visit_entry: impl FnMut(&LedgerEntry),
) -> Result<LoopState, String> {
    let (chain, state) = replay_entries(content, |entry| visit_entry(&entry))?;
    verify_complete(name, &chain, state.as_ref())?;
    Ok(state.unwrap_or_default())
}

/// Like [`replay_record`], but the loop need not have ended. The state is `None` if there is no entry.
pub fn replay_entries(
    content: &[u8],
    mut visit_entry: impl FnMut(LedgerEntry),
) -> Result<(HashChain, Option<LoopState>), String> {
    let (mut chain, mut state) = (HashChain::default(), None::<LoopState>);
    for line in split_entries(content)? {
        let entry = chain.verify_next_line(line.as_bytes())?;
        if state.as_ref().is_some_and(|state| !state.is_active()) {
            return Err(format!("entry {} comes after the end of the loop", entry.seq));
        }
        state = Some(
            machine::apply_entry(state, &entry).map_err(|reason| format!("entry {}: {reason}", entry.seq))?,
        );
        visit_entry(entry);
    }
    Ok((chain, state))
}

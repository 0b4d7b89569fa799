//! Verifies a hash chain line by line. Blocked tool calls are only partially parsed, for speed.

use std::borrow::Cow;
use std::sync::LazyLock;

use gate_core::ledger::{self, HashChain, LedgerEntry};
use gate_core::machine;
use gate_core::state::{LoopPhase, LoopState};
use gate_core::usage::ModelUsage;
use gate_store::rule_denials::RuleDenial;
use memchr::memmem::Finder;
use serde::Deserialize;

/// Detects a blocked tool call, which is the most frequent entry and does not change the loop state.
/// The pattern cannot match inside a JSON string, because quotes in strings are escaped.
static BLOCKED_TOOL_CALL_FINDER: LazyLock<Finder> =
    LazyLock::new(|| Finder::new(br#","event":{"type":"blocked","at":"tool""#));

/// The fields of an `LedgerEntry` that are needed for chain verification, filtering and aggregation.
#[derive(Deserialize)]
pub struct EntryHeader<'a> {
    pub seq: u64,
    pub time: u64,
    #[serde(rename = "loop")]
    pub loop_id: &'a str,
    pub phase: LoopPhase,
    pub code: u8,
    #[serde(borrow)]
    pub gates: Vec<&'a str>,
    #[serde(default)]
    pub rules: Cow<'a, [String]>,
    pub usage: Option<ModelUsage>,
    prev: &'a str,
}

/// An entry that was validated against the hash chain and the state machine.
pub struct VerifiedEntry<'a> {
    pub header: EntryHeader<'a>,
    /// The name of the repository or file that contains the entry.
    pub source_name: &'a str,
    /// The loop state after applying the entry.
    pub state: &'a LoopState,
    /// The fully parsed entry, or `None` for a blocked tool call in a ledger.
    pub parsed: Option<&'a LedgerEntry>,
    line: &'a str,
}

impl<'a> VerifiedEntry<'a> {
    /// `entry` must have been verified, and `state` must be the result of applying it.
    pub fn from_entry(entry: &'a LedgerEntry, source_name: &'a str, state: &'a LoopState) -> Self {
        Self { header: EntryHeader::from_entry(entry), source_name, state, parsed: Some(entry), line: "" }
    }

    pub fn parse_entry(&self) -> serde_json::Result<Cow<'a, LedgerEntry>> {
        match self.parsed {
            Some(entry) => Ok(Cow::Borrowed(entry)),
            None => serde_json::from_str(self.line).map(Cow::Owned),
        }
    }
}

#[derive(Default)]
pub struct ChainVerifier {
    pub chain: HashChain,
    pub state: Option<LoopState>,
    parsed: Option<LedgerEntry>,
}

impl ChainVerifier {
    /// Verifies that `line` is the next entry in the chain. `line` must not end in a newline.
    pub fn verify_line<'a>(
        &'a mut self,
        source_name: &'a str,
        line: &'a [u8],
    ) -> Result<VerifiedEntry<'a>, String> {
        let expected_seq = self.chain.seq + 1;
        let format_error = |reason: &dyn std::fmt::Display| format!("entry {expected_seq}: {reason}");
        let head = ledger::verify_line_hash(line)
            .ok_or_else(|| format_error(&"the content does not match its hash"))?;
        let line = std::str::from_utf8(line).map_err(|error| format_error(&error))?;
        self.parsed = match BLOCKED_TOOL_CALL_FINDER.find(line.as_bytes()) {
            Some(_) => None,
            None => Some(serde_json::from_str(line).map_err(|error| format_error(&error))?),
        };
        let header = match &self.parsed {
            Some(entry) => EntryHeader::from_entry(entry),
            None => serde_json::from_str(line).map_err(|error| format_error(&error))?,
        };
        if header.seq != expected_seq || header.prev != self.chain.head.as_str() {
            return Err(format_error(&"it does not follow the previous entry (`seq` or `prev` mismatch)"));
        }
        self.chain = HashChain { seq: expected_seq, head };
        if let Some(entry) = &self.parsed {
            self.state =
                Some(machine::apply_entry(self.state.take(), entry).map_err(|error| format_error(&error))?);
        }
        let state = self.state.as_ref().filter(|state| state.id == header.loop_id);
        let state = state.ok_or_else(|| format_error(&"its loop has no `started` entry"))?;
        Ok(VerifiedEntry { header, source_name, state, parsed: self.parsed.as_ref(), line })
    }
}

impl<'a> EntryHeader<'a> {
    /// Returns a header by which a denial outside any loop can be filtered. Its `phase` is meaningless.
    pub(crate) fn from_denial(denial: &'a RuleDenial) -> Self {
        Self {
            seq: 0,
            time: denial.time,
            loop_id: "",
            phase: LoopPhase::Ended,
            code: denial.code,
            gates: denial.gates.iter().map(String::as_str).collect(),
            rules: Cow::Borrowed(&denial.rules),
            usage: None,
            prev: "",
        }
    }

    fn from_entry(entry: &'a LedgerEntry) -> Self {
        Self {
            seq: entry.seq,
            time: entry.time,
            loop_id: &entry.loop_id,
            phase: entry.phase,
            code: entry.code,
            gates: entry.gates.iter().map(String::as_str).collect(),
            rules: Cow::Borrowed(&entry.rules),
            usage: entry.usage,
            prev: entry.prev.as_str(),
        }
    }
}

//! Ledger entries and their hash chain. Each line is an entry's JSON whose last field, `hash`, is the
//! SHA-256 of all preceding bytes of the line. `prev` is the hash of the previous entry.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::evidence::RecordedEvidence;
use crate::review::{CriterionStatus, ReviewKind, ReviewProgress, RoundDecision};
use crate::sanitize::{mask_json, sanitize_document};
use crate::settings::{LocalSettings, LoopSettings};
use crate::state::{CheckRun, Finding, LoopOutcome, LoopOwner, LoopPhase, PauseKind, Waiver};
use crate::trigger::GateTrigger;
use crate::usage::{AgentRole, BudgetKind, FailureKind, ModelUsage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    /// The sequence number, which starts at 1 and continues across all loops of a ledger.
    pub seq: u64,
    /// The Unix timestamp in milliseconds.
    pub time: u64,
    #[serde(rename = "loop")]
    pub loop_id: String,
    /// The loop's phase before the event.
    pub phase: LoopPhase,
    pub round: u32,
    /// The exit code for a `generic` host, regardless of the actual host.
    pub code: u8,
    /// The ids of the gates that reported a fault or could not decide.
    pub gates: Vec<String>,
    /// The names of the config's rules that were broken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<ModelUsage>,
    /// Git's author identity, as `Name <email>`, if a user caused the event. It is not authenticated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    pub event: LedgerEvent,
    /// Free-text details of the event, which records omit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The hash of the previous entry, or an empty string in the first entry.
    pub prev: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LedgerEvent {
    Started {
        schema_version: u32,
        #[serde(rename = "terms")]
        settings: Box<LoopSettings>,
        local: Box<LocalSettings>,
        owner: LoopOwner,
        baseline: CheckRun,
        /// True if a reviewer found the plan compliant, and false if the plan review did not run.
        plan_reviewed: bool,
        lessons: String,
    },
    Claimed {
        owner: LoopOwner,
    },
    Blocked {
        #[serde(rename = "at")]
        trigger: GateTrigger,
        /// A short hash of the faults, which identifies a repeated refusal.
        #[serde(rename = "mark")]
        short_hash: String,
        failure: Option<FailureKind>,
    },
    /// The checks ran, and keeping the commit depends on the reviewer's decision on removed tests.
    Checked {
        #[serde(rename = "trial")]
        check_run: CheckRun,
    },
    Step {
        #[serde(rename = "trial")]
        check_run: CheckRun,
        kept: bool,
        flaky: Vec<String>,
        released: Vec<String>,
        /// The rescue ref that points to the commit, if it was rolled back.
        rescue: Option<String>,
    },
    Reviewed(Box<ReviewDecision>),
    /// The tree and the builder's replies are unchanged, so the last verdict was reused.
    Repeated {
        commit: String,
    },
    /// The finalize phase ended without changing the approved tree.
    Finalized {
        commit: String,
        tree: String,
    },
    /// The methodology phase ended.
    Concluded,
    /// The reviewer's model ran a task that the plan assigns to it.
    Consulted,
    /// A builder that `run` started has exited. A stop judges its work, even after a `failure`.
    Built {
        failure: Option<FailureKind>,
    },
    /// A builder or reviewer that `run` started was unavailable. This is not a gate failure.
    Outage {
        role: AgentRole,
        failure: FailureKind,
    },
    /// The loop reached `max_cost_usd` or `max_duration`, and ends.
    BudgetExhausted {
        budget: BudgetKind,
    },
    Parked,
    /// The wait for the listed background tasks timed out.
    #[serde(rename = "outwaited")]
    WaitTimedOut {
        work: Vec<String>,
    },
    Paused {
        kind: PauseKind,
    },
    /// A user prompt ended the pause caused by the builder's question.
    Answered,
    Resumed {
        owner: LoopOwner,
        answer: Option<Digest>,
    },
    Amended {
        #[serde(rename = "terms")]
        settings: Box<LoopSettings>,
        local: Box<LocalSettings>,
    },
    /// The user rewrote the branch. These replace the review's base, the baseline and the last kept run.
    Rebased {
        base: String,
        baseline: CheckRun,
        kept: CheckRun,
    },
    Waived(Waiver),
    Cancelled,
    /// Damaged state was rebuilt from the ledger.
    Repaired,
    /// The ledger was missing or corrupt. This entry replaces all entries of the loop.
    Salvaged {
        outcome: LoopOutcome,
    },
}

/// The structured fields of a verdict, without its free text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewDecision {
    pub kind: ReviewKind,
    pub commit: String,
    pub tree: String,
    pub progress: ReviewProgress,
    pub decision: RoundDecision,
    pub criteria: BTreeMap<String, CriterionStatus>,
    /// The findings that this review reported for the first time.
    pub findings: Vec<Finding>,
    pub resolved: Vec<String>,
    pub refuted: Vec<String>,
    /// Whether every gating check passed or was waived.
    #[serde(rename = "green")]
    pub checks_passed: bool,
    pub replies: Option<String>,
    pub lessons: String,
    /// The digest of the frozen verdict, or `None` if the loop has no reviewer.
    pub verdict: Option<Digest>,
    /// `None` in an entry that version 0.1.0 wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<RecordedEvidence>,
}

const HASH_FIELD: &[u8] = b",\"hash\":\"";
const HASH_SUFFIX_LENGTH: usize = HASH_FIELD.len() + 64 + b"\"}".len();

impl LedgerEntry {
    /// Sets `hash` and returns the serialized entry with a trailing newline.
    pub fn serialize_with_hash(&mut self) -> serde_json::Result<Vec<u8>> {
        self.hash = None;
        let mut line = serde_json::to_vec(self)?;
        line.pop();
        let hash = Digest::from_content(&line);
        line.extend([HASH_FIELD, hash.as_str().as_bytes(), b"\"}\n"].concat());
        self.hash = Some(hash);
        Ok(line)
    }

    /// Sanitizes `notes`, `author` and a waiver's reason. Check and case names are used in comparisons, so they are
    /// masked when parsed instead.
    fn sanitize_text(&mut self) {
        let reason = match &mut self.event {
            LedgerEvent::Waived(waiver) => Some(&mut waiver.reason),
            _ => None,
        };
        let texts = self.notes.iter_mut().chain(&mut self.author).chain(reason);
        texts.for_each(|text| *text = sanitize_document(text));
    }

    /// Removes notes, local settings and secrets for publication. The caller must recompute `hash`.
    pub fn into_record_entry(mut self) -> serde_json::Result<Self> {
        self.notes.clear();
        match &mut self.event {
            LedgerEvent::Started { local, .. } | LedgerEvent::Amended { local, .. } => {
                **local = LocalSettings::default()
            }
            // The names in `flaky` are unreviewed check output, so only their hashes are published.
            LedgerEvent::Step { flaky, .. } => {
                flaky.iter_mut().for_each(|case| *case = Digest::compute_short_hash(&case))
            }
            _ => {}
        }
        // Entries written by version 0.1.0 may contain unmasked secrets.
        let mut json = serde_json::to_value(self)?;
        mask_json(&mut json);
        serde_json::from_value(json)
    }
}

/// Splits `line`, which has no trailing newline, into the hashed bytes and the stored hash.
pub fn split_hash(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (body, hash_suffix) = line.split_at(line.len().checked_sub(HASH_SUFFIX_LENGTH)?);
    Some((body, hash_suffix.strip_prefix(HASH_FIELD)?.strip_suffix(b"\"}")?))
}

/// Returns the hash of `line` if it equals the hash stored in `line`.
pub fn verify_line_hash(line: &[u8]) -> Option<Digest> {
    let (body, stored_hash) = split_hash(line)?;
    Some(Digest::from_content(body)).filter(|hash| hash.as_str().as_bytes() == stored_hash)
}

/// The sequence number and hash of the last verified entry of a ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HashChain {
    pub seq: u64,
    pub head: Digest,
}

impl HashChain {
    /// Verifies that `line` is the next entry of the chain, and advances `seq` and `head`.
    pub fn verify_next_line(&mut self, line: &[u8]) -> Result<LedgerEntry, String> {
        let sequence_number = self.seq + 1;
        let hash = verify_line_hash(line.trim_ascii_end())
            .ok_or(format!("entry {sequence_number} does not match its hash"))?;
        let entry: LedgerEntry =
            serde_json::from_slice(line).map_err(|error| format!("entry {sequence_number}: {error}"))?;
        if entry.prev != self.head || entry.seq != sequence_number {
            return Err(format!(
                "entry {sequence_number} does not follow the previous entry (`seq` or `prev` mismatch)"
            ));
        }
        *self = Self { seq: sequence_number, head: hash };
        Ok(entry)
    }

    /// Sanitizes `entry`, links it to `head`, and returns its serialized line.
    pub fn append_entry(&mut self, entry: &mut LedgerEntry) -> serde_json::Result<Vec<u8>> {
        entry.sanitize_text();
        (entry.seq, entry.prev) = (self.seq + 1, self.head.clone());
        let line = entry.serialize_with_hash()?;
        *self = Self { seq: entry.seq, head: entry.hash.clone().unwrap_or_default() };
        Ok(line)
    }
}

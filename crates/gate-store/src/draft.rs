//! The caller's input for one ledger entry.

use gate_core::ledger::LedgerEvent;
use gate_core::refusal::Refusal;
use gate_core::trigger::GateTrigger;
use gate_core::usage::ModelUsage;

/// A ledger entry without the fields that the store assigns, such as its time, sequence number and hash.
#[derive(Clone, Debug)]
pub struct EntryDraft {
    pub event: LedgerEvent,
    pub exit_code: u8,
    pub gates: Vec<String>,
    pub rules: Vec<String>,
    pub notes: Vec<String>,
    pub usage: Option<ModelUsage>,
}

impl EntryDraft {
    pub fn new(event: LedgerEvent) -> Self {
        Self { event, exit_code: 0, gates: Vec::new(), rules: Vec::new(), notes: Vec::new(), usage: None }
    }

    /// Creates the entry for an action that `refusal` blocks at `trigger`.
    pub fn from_refusal(trigger: GateTrigger, refusal: &Refusal) -> Self {
        Self::new(LedgerEvent::Blocked { trigger, short_hash: refusal.compute_short_hash(), failure: None })
            .with_refusal(refusal)
    }

    pub fn with_exit_code(self, code: u8) -> Self {
        Self { exit_code: code, ..self }
    }

    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn with_refusal(self, refusal: &Refusal) -> Self {
        Self {
            exit_code: refusal.get_exit_code(),
            gates: refusal.list_gate_ids(),
            rules: refusal.list_rule_names(),
            notes: refusal.format_notes(),
            ..self
        }
    }
}

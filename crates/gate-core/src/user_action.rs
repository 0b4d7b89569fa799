//! The ledger events that a user causes, each with its author.

use schemars::JsonSchema;
use serde::Serialize;

use crate::ledger::{LedgerEntry, LedgerEvent};
use crate::state::{LoopOutcome, PauseKind, to_serialized_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UserActionKind {
    Started,
    Waived,
    Amended,
    Rebased,
    Paused,
    Resumed,
    Answered,
    Cancelled,
}

impl UserActionKind {
    /// Returns `None` if `event` is caused by the builder, the reviewer or gatehouse.
    pub fn from_event(event: &LedgerEvent) -> Option<Self> {
        Some(match event {
            LedgerEvent::Started { .. } => Self::Started,
            LedgerEvent::Waived(_) => Self::Waived,
            LedgerEvent::Amended { .. } => Self::Amended,
            LedgerEvent::Paused { kind: PauseKind::User, .. } => Self::Paused,
            LedgerEvent::Rebased { .. } => Self::Rebased,
            LedgerEvent::Resumed { .. } => Self::Resumed,
            LedgerEvent::Answered => Self::Answered,
            LedgerEvent::Cancelled | LedgerEvent::Salvaged { outcome: LoopOutcome::Cancel } => {
                Self::Cancelled
            }
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UserAction {
    pub action: UserActionKind,
    /// `None` if git had no identity, or version 0.1.0 wrote the entry.
    pub author: Option<String>,
    /// The Unix timestamp in milliseconds.
    pub time: u64,
    pub round: u32,
    /// The kind, id and reason of a waiver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl UserAction {
    pub fn from_entry(entry: &LedgerEntry) -> Option<Self> {
        let action = UserActionKind::from_event(&entry.event)?;
        let detail = match &entry.event {
            LedgerEvent::Waived(waiver) => {
                Some(format!("{} {}: {}", to_serialized_name(waiver.kind), waiver.id, waiver.reason))
            }
            _ => None,
        };
        Some(Self { action, author: entry.author.clone(), time: entry.time, round: entry.round, detail })
    }
}

/// Returns `author`, or a placeholder if it is `None`.
pub fn format_author(author: Option<&str>) -> &str {
    author.unwrap_or("an unknown user")
}

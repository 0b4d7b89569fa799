//! The enumerations that verdicts, the state and the ledger share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewProgress {
    Advanced,
    Stalled,
    Regressed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RoundDecision {
    Continue,
    Complete,
    Stop,
    NeedsHuman,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CriterionStatus {
    Unmet,
    Deferred,
    Partial,
    Met,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    Mainline,
    Blocking,
    Queued,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewKind {
    Plan,
    Round,
    Alignment,
    Code,
}

impl ReviewKind {
    pub fn rates_criteria(self) -> bool {
        matches!(self, Self::Round | Self::Alignment)
    }
}

impl RoundDecision {
    /// Returns whether the decision stops or pauses the loop. Such a verdict need not rate the criteria.
    pub fn halts_loop(self) -> bool {
        matches!(self, Self::Stop | Self::NeedsHuman)
    }
}

//! The events at which gates run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The event at which a gate is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateTrigger {
    Start,
    Prompt,
    Tool,
    Stop,
    Commit,
}

//! The cost and the failure modes of a model call.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelUsage {
    pub millis: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The cost in US dollars, if the client reports it.
    pub cost_usd: Option<f64>,
}

/// The sum of the [`ModelUsage`] of `calls` model calls.
#[derive(Clone, Copy, Default, Serialize, JsonSchema)]
pub struct UsageTotals {
    pub calls: u64,
    pub millis: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The total cost of the calls whose client reported a price, or `None` if no client did.
    pub cost_usd: Option<f64>,
}

impl UsageTotals {
    pub fn add_call(&mut self, usage: ModelUsage) {
        let ModelUsage { millis, input_tokens, output_tokens, cost_usd } = usage;
        self.add_totals(Self { calls: 1, millis, input_tokens, output_tokens, cost_usd });
    }

    pub fn add_totals(&mut self, usage: Self) {
        self.calls += usage.calls;
        self.millis = self.millis.saturating_add(usage.millis);
        self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        if let Some(cost_usd) = usage.cost_usd {
            *self.cost_usd.get_or_insert_default() += cost_usd;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Missing,
    LoggedOut,
    RateLimited,
    TimedOut,
    /// The client exited with code 0, but its output was unusable or too large.
    BadAnswer,
    /// The client exited with a non-zero code for any other reason.
    Crashed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ModelFailure {
    pub kind: FailureKind,
    /// The client's error output, truncated to a few lines.
    pub message: String,
}

impl FailureKind {
    /// Returns whether the same call may succeed later without any action by the user.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::RateLimited | Self::TimedOut | Self::Crashed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentRole {
    Builder,
    Reviewer,
}

/// The config key of a budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetKind {
    MaxCostUsd,
    MaxDuration,
}

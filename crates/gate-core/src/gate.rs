//! The declaration of a gate, and the faults that it reports.

use serde::Serialize;

use crate::exit_codes::{EXIT_INTERNAL_ERROR, FIRST_GATE_EXIT_CODE};
use crate::facts::{FactResult, Facts};
use crate::gate_id::GateId;
use crate::trigger::GateTrigger;

/// A start or a stop evaluates its gates in stages. Each stage runs only if the previous stage passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateStage {
    /// Validates the loop state and the hook's input.
    Opening,
    /// Checks that the calling session owns the loop.
    Ownership,
    /// Enforces the config's rules on a tool call, before a loop's gates and also without a loop.
    Rules,
    Mechanical,
    CheckResults,
    /// Compares valid check results with those of earlier runs.
    Comparison,
    /// Applies once no failure prevents `complete`, before the review that could grant it.
    Completion,
    /// Applies after the reviewer, if there is one, has had the chance to release tests.
    Release,
    ReviewerAnswer,
    /// Reports the reasons for the state transition that a verdict caused.
    AfterDecision,
    /// Runs in both `ReviewerAnswer` and `Decided`.
    AnswerAndDecision,
}

impl GateStage {
    pub(crate) fn includes_stage(self, stage: Self) -> bool {
        self == stage
            || (self == Self::AnswerAndDecision
                && matches!(stage, Self::ReviewerAnswer | Self::AfterDecision))
    }
}

pub struct Gate {
    pub id: GateId,
    pub name: &'static str,
    pub triggers: &'static [GateTrigger],
    pub stage: GateStage,
    pub rule: &'static str,
    /// An input that the gate blocks. `fixtures/gates` tests this and `passing_example`.
    pub blocking_example: &'static str,
    pub passing_example: &'static str,
    pub check: fn(&Facts) -> GateResult,
}

pub type GateResult = FactResult<Vec<GateFault>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct GateFault {
    pub problem: String,
    /// A next step that the other gates permit.
    pub remedy: String,
    /// An excerpt of a program's output. It is displayed, but excluded from the refusal's hash.
    pub excerpt: String,
    /// The file that `problem` names, if the fault concerns one file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The name of the config's rule that was broken, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl GateFault {
    pub fn with_path(self, path: impl std::fmt::Display) -> Self {
        Self { path: Some(path.to_string()), ..self }
    }
}

/// The gate categories, in the order of their exit codes.
pub const CATEGORIES: [&str; 11] =
    ["STATE", "PLAN", "ROUND", "GIT", "REVIEW", "SESSION", "ARTIFACT", "LESSON", "ENV", "DONE", "ORACLE"];
impl Gate {
    pub fn get_category(&self) -> &'static str {
        self.id.as_str().trim_end_matches(|character: char| !character.is_alphabetic())
    }

    pub fn get_exit_code(&self) -> u8 {
        let mut codes = CATEGORIES.iter().zip(FIRST_GATE_EXIT_CODE..);
        codes
            .find(|(category, _)| **category == self.get_category())
            .map_or(EXIT_INTERNAL_ERROR, |(_, code)| code)
    }

    /// Runs `check` on `facts`. Returns an error, which blocks, if the gate requested an unavailable fact.
    pub fn evaluate_facts(&self, facts: &Facts) -> GateResult {
        let _span = tracing::debug_span!("gate", id = %self.id).entered();
        facts.take_unknown_fact();
        let result = (self.check)(facts);
        facts.take_unknown_fact().map_or(result, Err)
    }
}

//! The data model of all views. Field names are part of the `report --json` output. Strings are
//! unsanitized, so each view must escape them for its output format.

use gate_core::config::{ResultFormat, ScoreGoal};
use gate_core::evidence::TestEvidence;
use gate_core::review::{CriterionStatus, ReviewKind, ReviewProgress, RoundDecision};
use gate_core::state::{FindingStatus, LoopOutcome, LoopPhase, ReviewCounters};
use gate_core::user_action::UserAction;
use gate_core::verdict::ReportedFinding;
use gate_store::report_texts::{ChangedFile, TaskText};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct LoopReport {
    #[serde(rename = "loop")]
    pub id: String,
    /// The ref from which the loop was read, or `None` if it was read from the worktree's ledger.
    pub record: Option<String>,
    pub goal: String,
    pub branch: String,
    pub phase: LoopPhase,
    pub round: u32,
    pub outcome: Option<LoopOutcome>,
    pub accepted_tree: Option<String>,
    /// Whether the tree of HEAD is `accepted_tree`. `None` if no tree is accepted.
    pub head_is_accepted: Option<bool>,
    /// The options without which `verify` refuses a complete loop.
    pub verify_requires: Vec<&'static str>,
    #[serde(rename = "standing")]
    pub status: StatusSummary,
    /// Warnings about settings and user actions that weaken the guarantees of `outcome`.
    pub caveats: Vec<OutcomeWarning>,
    /// What the tests showed at the last review, or `None` if no review has stored that.
    pub evidence: Option<TestEvidence>,
    /// The files that the kept work changes, or `None` if they are unknown.
    pub changed_files: Option<Vec<ChangedFile>>,
    pub base: String,
    /// The hash of the accepted commit, or else of the last kept commit.
    pub commit: String,
    /// The reviewer kind, or `None` if the loop has no reviewer.
    pub reviewer: Option<String>,
    pub optimize: bool,
    pub cap: IterationLimit,
    pub tally: ReviewCounters,
    pub recovery: bool,
    /// The timestamp of the first entry, in Unix milliseconds.
    pub started: u64,
    /// The timestamp of the last entry, in Unix milliseconds.
    pub updated: u64,
    pub criteria: Vec<CriterionSummary>,
    pub tasks: Vec<TaskText>,
    pub checks: Vec<CheckHistory>,
    /// The baseline at index 0, followed by each kept or rejected step.
    pub steps: Vec<StepSummary>,
    pub reviews: Vec<ReviewSummary>,
    pub findings: Vec<FindingSummary>,
    pub gates: Vec<GateCount>,
    pub cost: CostSummary,
    pub waivers: Vec<WaiverSummary>,
    pub amendments: Vec<AmendmentSummary>,
    pub user_actions: Vec<UserAction>,
    /// The most recent events, oldest first.
    #[serde(skip)]
    pub recent_events: Vec<TimelineEvent>,
}

impl LoopReport {
    /// Removes non-gating checks while the loop is active, so that the builder cannot see their scores.
    pub fn hide_held_out_checks(&mut self) {
        self.checks.retain(|check| check.gate || self.outcome.is_some());
    }
}

/// Selects the display colour. The serialized names are also the CSS class names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum StatusStyle {
    #[serde(rename = "good")]
    Success,
    #[serde(rename = "warn")]
    Warning,
    #[serde(rename = "bad")]
    Error,
    #[serde(rename = "busy")]
    Active,
    #[serde(rename = "quiet")]
    Muted,
}

#[derive(Debug, Serialize)]
pub struct StatusSummary {
    pub word: &'static str,
    pub tone: StatusStyle,
    pub sentence: String,
}

#[derive(Debug, Serialize)]
pub struct OutcomeWarning {
    pub word: &'static str,
    pub sentence: &'static str,
}

/// The maximum number of rounds or steps in the current phase, and the number used.
#[derive(Debug, Serialize)]
pub struct IterationLimit {
    /// The unit of `used` and `limit`: `steps`, `rounds` or `fix rounds`.
    pub of: &'static str,
    pub used: u32,
    pub limit: u32,
}

#[derive(Debug, Serialize)]
pub struct CriterionSummary {
    pub id: String,
    pub text: String,
    pub optional: bool,
    /// The status in the latest review, `waived` or `unrated`.
    pub status: String,
    pub evidence: String,
    /// The ratings since the last amendment of `text`.
    pub ratings: Vec<CriterionRating>,
}

#[derive(Debug, Serialize)]
pub struct CriterionRating {
    pub round: u32,
    pub status: CriterionStatus,
}

#[derive(Debug, Serialize)]
pub struct CheckHistory {
    pub name: String,
    pub format: ResultFormat,
    pub goal: ScoreGoal,
    /// False for a non-gating (held-out) check.
    pub gate: bool,
    pub sealed: bool,
    pub waived: bool,
    /// The results since the last amendment of the check's command.
    pub points: Vec<DataPoint>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct DataPoint {
    /// An index into [`Report::steps`].
    pub step: usize,
    pub value: Option<f64>,
    pub passed: bool,
    pub kept: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct StepSummary {
    /// The round number, or `None` for the baseline.
    pub round: Option<u32>,
    pub tree: String,
    pub kept: bool,
    pub rolled_back: bool,
    pub flaky: Vec<String>,
    pub released: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ReviewSummary {
    pub round: u32,
    pub kind: ReviewKind,
    pub tree: String,
    pub decision: RoundDecision,
    pub progress: ReviewProgress,
    pub green: bool,
    pub summary: String,
}

#[derive(Debug, Serialize)]
pub struct FindingSummary {
    pub id: String,
    #[serde(rename = "fate")]
    pub status: FindingStatus,
    pub round: u32,
    pub closed_in: Option<u32>,
    #[serde(flatten)]
    pub reported: ReportedFinding,
}

#[derive(Debug, Serialize)]
pub struct GateCount {
    pub id: String,
    pub name: &'static str,
    pub rule: &'static str,
    pub times: usize,
    pub events: Vec<GateEvent>,
}

/// The entries with the same description at which a gate fired.
#[derive(Debug, Serialize)]
pub struct GateEvent {
    /// What happened, such as `tool call denied`.
    pub event: String,
    pub times: usize,
    pub rounds: Vec<u32>,
}

#[derive(Debug, Serialize)]
pub struct CostSummary {
    pub calls: u64,
    pub millis: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The total cost of the calls whose client reported a price. `priced_calls` counts those calls.
    pub usd: Option<f64>,
    pub priced_calls: usize,
}

#[derive(Debug, Serialize)]
pub struct WaiverSummary {
    pub round: u32,
    #[serde(flatten)]
    pub waiver: gate_core::state::Waiver,
}

#[derive(Debug, Serialize)]
pub struct AmendmentSummary {
    pub round: u32,
    pub author: Option<String>,
    pub changes: Vec<String>,
}

#[derive(Debug)]
pub struct TimelineEvent {
    pub time: u64,
    pub round: u32,
    pub style: StatusStyle,
    pub text: String,
}

//! A loop's state, computed from its ledger entries. Free text is stored in frozen files and referenced by
//! digest, so that the snapshot is fast to load before every tool call.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::review::{CriterionStatus, Lane, ReviewKind};
use crate::settings::{LocalSettings, LoopSettings};

/// The format version of the store, the ledger and records.
pub const SCHEMA_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoopState {
    pub schema_version: u32,
    pub id: String,
    pub phase: LoopPhase,
    pub round: u32,
    pub paused: Option<LoopPause>,
    /// The final outcome, which is set when the loop ends.
    pub outcome: Option<LoopOutcome>,
    pub accepted_tree: Option<String>,
    /// The outcome that takes effect when the methodology phase ends.
    #[serde(rename = "pending")]
    pub pending_outcome: Option<LoopOutcome>,
    /// The sequence number of the last ledger entry.
    pub seq: u64,
    pub owner: LoopOwner,
    #[serde(rename = "terms")]
    pub settings: LoopSettings,
    pub local: LocalSettings,
    pub baseline: CheckRun,
    pub kept: CheckRun,
    /// The most recent check run, whether or not its commit was kept.
    #[serde(rename = "tried")]
    pub last_run: Option<CheckRun>,
    /// The best kept score of each check.
    #[serde(rename = "best")]
    pub best_scores: BTreeMap<String, f64>,
    pub criteria: BTreeMap<String, CriterionStatus>,
    pub findings: Vec<Finding>,
    pub waivers: Vec<Waiver>,
    /// The names of the tests whose removal a reviewer approved.
    #[serde(rename = "released")]
    pub released_tests: Vec<String>,
    /// The last review, or the last stop that reused its verdict.
    #[serde(rename = "reviewed")]
    pub last_review: Option<LastReview>,
    pub verdicts: Vec<VerdictReference>,
    /// The digests of the frozen answers that the user passed to `resume`.
    pub answers: Vec<Digest>,
    /// The trees that reviews rejected since the last user action, oldest first.
    #[serde(rename = "rejected")]
    pub rejected_trees: Vec<String>,
    /// The tree that passed code review.
    #[serde(rename = "approved")]
    pub approved_tree: Option<String>,
    pub finalized: bool,
    /// Whether the current round is a drift recovery round.
    #[serde(rename = "recovery")]
    pub in_drift_recovery: bool,
    /// Whether the builder has already asked a question in the current round.
    #[serde(rename = "asked")]
    pub question_asked: bool,
    /// The short hash of `lessons.md` at the start of the current round.
    #[serde(rename = "lessons")]
    pub lessons_hash: String,
    #[serde(rename = "tally")]
    pub counters: ReviewCounters,
    pub refusals: RefusalCounters,
    pub parking: ParkingState,
    /// The budget that ended the loop with the outcome `maxiter`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhausted_budget: Option<crate::usage::BudgetKind>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum LoopPhase {
    #[default]
    Implement,
    Review,
    Finalize,
    Methodology,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoopOutcome {
    Complete,
    Stop,
    Maxiter,
    Cancel,
    Unexpected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoopPause {
    pub kind: PauseKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PauseKind {
    Repeats,
    ReviewerBroken,
    /// `run` stopped retrying the builder. The next `run` ends this pause.
    BuilderOutage,
    /// `run` stopped retrying the reviewer. The next `run` ends this pause.
    ReviewerOutage,
    NeedsHuman,
    Question,
    RefutedFinding,
    RejectedTree,
    User,
}

impl std::fmt::Display for LoopPause {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let reason = match self.kind {
            PauseKind::Repeats => "faults refused too many stops in a row",
            PauseKind::ReviewerBroken => "the reviewer is not working",
            PauseKind::BuilderOutage => "the builder failed",
            PauseKind::ReviewerOutage => "the reviewer failed",
            PauseKind::NeedsHuman => "the reviewer needs a human",
            PauseKind::Question => "the builder has a question",
            PauseKind::RefutedFinding => "the reviewer raised a refuted finding again",
            PauseKind::RejectedTree => "the work has returned to a tree that was rejected",
            PauseKind::User => "the user paused it",
        };
        write!(formatter, "{reason}{}{}", if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoopOwner {
    #[default]
    Unclaimed,
    /// A host session, identified by the short hash of its id.
    Session(String),
    /// The `gatehouse run` or `gatehouse optimize` process.
    Driver,
}

impl LoopOwner {
    pub fn from_session_id(id: &str) -> Self {
        Self::Session(Digest::compute_short_hash(id))
    }
}

/// One run of all checks on one commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckRun {
    pub commit: String,
    pub tree: String,
    /// The digest of the frozen config that defined the checks.
    pub config: Digest,
    /// The digest of the frozen per-case results.
    pub results: Digest,
    #[serde(rename = "measures")]
    pub measurements: Vec<CheckMeasurement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckMeasurement {
    pub name: String,
    /// The score, the count of passing cases, or 1 for a passing `exit` check. `None` if there is no
    /// result.
    pub value: Option<f64>,
    pub passed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub id: String,
    pub lane: Lane,
    pub priority: u8,
    #[serde(rename = "fate")]
    pub status: FindingStatus,
    pub round: u32,
    /// The short hash of the finding's title and path, used to detect duplicates.
    #[serde(rename = "mark")]
    pub short_hash: String,
    /// The digest of the frozen finding text from the reviewer.
    pub text: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingStatus {
    Open,
    Queued,
    Resolved,
    Refuted,
    Waived,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiver {
    pub kind: WaiverKind,
    pub id: String,
    pub reason: String,
    /// The `author` of the ledger entry, which the state machine copies. It is not stored in the event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaiverKind {
    Criterion,
    Finding,
    Check,
    Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastReview {
    pub commit: String,
    pub tree: String,
    /// The short hash of the builder's replies, if there were any.
    pub replies: Option<String>,
    #[serde(rename = "measures")]
    pub measurements: Vec<CheckMeasurement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerdictReference {
    pub round: u32,
    pub kind: ReviewKind,
    pub text: Digest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewCounters {
    /// The number of implementation reviews.
    pub reviews: u32,
    pub fix_rounds: u32,
    /// The number of consecutive stalls.
    pub stalls: u32,
    /// The number of consecutive reviews at which no criterion, check or finding improved.
    pub idle: u32,
}

/// Counts the stops refused since the last review or user action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefusalCounters {
    #[serde(rename = "mark")]
    pub short_hash: String,
    #[serde(rename = "same")]
    pub repeat_count: u32,
    pub total: u32,
}

/// The state of the wait for background tasks in the current round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParkingState {
    pub since: Option<u64>,
    pub stops: u32,
    /// The background tasks whose wait timed out, which no longer park the loop.
    #[serde(rename = "outwaited")]
    pub expired_tasks: Vec<String>,
}

impl LoopState {
    pub fn is_active(&self) -> bool {
        self.phase != LoopPhase::Ended
    }

    /// Returns whether the loop is active and not paused. While it is paused, only the loop's own files are
    /// guarded.
    pub fn is_running(&self) -> bool {
        self.is_active() && self.paused.is_none()
    }

    /// Returns whether `protect` and the bar on pushing apply. Only a pause that the user asked for lifts them,
    /// because the builder can cause any other.
    pub fn enforces_protection(&self) -> bool {
        self.is_active() && self.paused.as_ref().is_none_or(|pause| pause.kind != PauseKind::User)
    }

    /// Returns whether the current phase requires a contract and a summary.
    pub fn requires_round_files(&self) -> bool {
        matches!(self.phase, LoopPhase::Implement | LoopPhase::Review)
            && self.settings.optimize.is_none()
            && !self.settings.quick
    }

    /// Returns whether the next review can approve a tree, and therefore also reviews the code.
    pub fn is_next_review_final(&self) -> bool {
        self.settings.quick || self.get_next_review_kind() == ReviewKind::Code
    }

    /// Returns the commit from which the builder's change is measured. A loop that only reviews takes
    /// over the whole branch, from its merge base.
    pub fn get_change_base(&self) -> &str {
        if self.settings.skip_impl { &self.settings.base } else { &self.baseline.commit }
    }

    /// Returns the final outcome, or else the pending outcome.
    pub fn get_outcome(&self) -> Option<LoopOutcome> {
        self.outcome.or(self.pending_outcome)
    }

    pub fn list_open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.status == FindingStatus::Open)
    }

    /// Returns the open and queued findings, which a verdict or a waiver can still close.
    pub fn list_unresolved_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| matches!(finding.status, FindingStatus::Open | FindingStatus::Queued))
    }

    /// Returns `Open` if a finding with `lane` and `priority` in the next review must be fixed, and
    /// otherwise `Queued`.
    pub fn classify_finding(&self, lane: Lane, priority: u8) -> FindingStatus {
        let must_fix = (self.is_next_review_final() && priority <= self.settings.fix_priority)
            || (self.get_next_review_kind().rates_criteria() && lane != Lane::Queued);
        if must_fix { FindingStatus::Open } else { FindingStatus::Queued }
    }

    pub fn list_waived_ids(&self, kind: WaiverKind) -> impl Iterator<Item = &str> {
        self.waivers.iter().filter(move |waiver| waiver.kind == kind).map(|waiver| waiver.id.as_str())
    }

    pub fn is_waived(&self, kind: WaiverKind, id: &str) -> bool {
        self.list_waived_ids(kind).any(|waived_id| waived_id == id)
    }

    pub fn list_required_criteria(&self) -> impl Iterator<Item = &String> {
        let is_exempt =
            |id: &String| self.settings.optional.contains(id) || self.is_waived(WaiverKind::Criterion, id);
        self.settings.criteria.iter().filter(move |id| !is_exempt(id))
    }

    pub fn get_criterion_status(&self, criterion: &str) -> CriterionStatus {
        self.criteria.get(criterion).copied().unwrap_or(CriterionStatus::Unmet)
    }

    /// Returns the digests of all frozen files that the state references.
    pub fn list_frozen_digests(&self) -> impl Iterator<Item = &Digest> {
        let check_runs = [&self.baseline, &self.kept].into_iter().chain(&self.last_run);
        [&self.settings.plan, &self.settings.config, &self.local.preexisting_paths, &self.local.options]
            .into_iter()
            .chain(self.local.guarded_files.iter().filter_map(|file| file.copy.as_ref()))
            .chain(check_runs.map(|check_run| &check_run.results))
            .chain(self.verdicts.iter().map(|verdict| &verdict.text))
            .chain(self.findings.iter().map(|finding| &finding.text))
            .chain(&self.answers)
    }

    /// Returns whether a result computed from `self` may still be recorded in the newer state `other`.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        // `resume` and `amend` clear `last_run`, which a review in progress depends on.
        let is_last_run_cleared = self.last_run.is_some() && other.last_run.is_none();
        !is_last_run_cleared
            && (&self.id, self.phase, self.round, &self.paused, &self.counters)
                == (&other.id, other.phase, other.round, &other.paused, &other.counters)
            && (&self.settings, &self.waivers, &self.answers)
                == (&other.settings, &other.waivers, &other.answers)
    }

    /// Formats the status of the criterion `id` for display.
    pub fn format_criterion_status(&self, id: &str) -> String {
        if self.is_waived(WaiverKind::Criterion, id) {
            "waived".into()
        } else {
            to_serialized_name(self.get_criterion_status(id))
        }
    }

    pub fn get_next_review_kind(&self) -> ReviewKind {
        match self.phase {
            LoopPhase::Implement if (self.round + 1).is_multiple_of(self.settings.full_review_round) => {
                ReviewKind::Alignment
            }
            LoopPhase::Implement => ReviewKind::Round,
            _ => ReviewKind::Code,
        }
    }
}

/// Returns the JSON name of the unit enum variant `value`.
pub fn to_serialized_name(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|json| json.as_str().map(String::from)).unwrap_or_default()
}

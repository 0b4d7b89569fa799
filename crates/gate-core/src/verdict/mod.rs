//! The reviewer's verdict: parsing, validation, and conversion to the fields that the ledger stores.

mod parsing;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::digest::Digest;
use crate::review::{CriterionStatus, Lane, ReviewKind, ReviewProgress, RoundDecision};
use crate::state::{Finding, FindingStatus, LoopState};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub progress: ReviewProgress,
    pub decision: RoundDecision,
    pub summary: String,
    /// The ratings of the criteria. May be empty in a plan review or a code review.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub criteria: Vec<CriterionRating>,
    /// The findings that no earlier review reported.
    pub findings: Vec<ReportedFinding>,
    /// Ids of earlier findings that are now fixed.
    pub resolved: Vec<String>,
    /// Ids of earlier findings that the builder has shown to be mistaken.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub withdrawn: Vec<String>,
    /// The names of the removed tests whose removal is justified.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub tests_released: Vec<String>,
    /// Questions that only the user can answer.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub questions: Vec<String>,
    /// Lines for the tracker: granted requests, and deferrals with their reasons.
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub tracker_notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CriterionRating {
    pub id: String,
    pub status: CriterionStatus,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub evidence: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReportedFinding {
    pub lane: Lane,
    /// The priority, from 0 (most severe) to 9.
    pub priority: u8,
    pub title: String,
    #[serde(default, deserialize_with = "deserialize_null_as_default")]
    pub detail: String,
    pub path: Option<String>,
    pub line: Option<u32>,
}

/// Deserializes `null` as `T::default()`, because models often write `null` for an optional field.
fn deserialize_null_as_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Verdict {
    /// Creates a verdict with `progress` and `decision`, and all other fields empty.
    pub fn new(progress: ReviewProgress, decision: RoundDecision) -> Self {
        Self {
            progress,
            decision,
            summary: String::new(),
            criteria: Vec::new(),
            findings: Vec::new(),
            resolved: Vec::new(),
            withdrawn: Vec::new(),
            tests_released: Vec::new(),
            questions: Vec::new(),
            tracker_notes: Vec::new(),
        }
    }

    /// Returns the ratings of the criteria in `state`, keyed by the plan's ids. Unknown ids are ignored.
    pub fn collect_ratings(&self, state: &LoopState) -> BTreeMap<String, CriterionStatus> {
        let ids_by_lowercase: BTreeMap<_, _> =
            state.settings.criteria.iter().map(|id| (id.to_lowercase(), id)).collect();
        let resolve_rating = |rating: &CriterionRating| {
            Some(((*ids_by_lowercase.get(&rating.id.trim().to_lowercase())?).clone(), rating.status))
        };
        self.criteria.iter().filter_map(resolve_rating).collect()
    }

    /// Returns the reasons that this verdict is invalid for the next review of `state`.
    pub fn find_contradictions(&self, state: &LoopState) -> Vec<String> {
        let is_complete = self.decision == RoundDecision::Complete;
        let is_waived = |reported_finding: &ReportedFinding| {
            let short_hash = reported_finding.compute_short_hash();
            state.findings.iter().any(|existing_finding| {
                existing_finding.status == FindingStatus::Waived && existing_finding.short_hash == short_hash
            })
        };
        let reports_open_finding = self
            .findings
            .iter()
            .any(|finding| finding.compute_status(state) == FindingStatus::Open && !is_waived(finding));
        let leaves_finding_open = state.list_open_findings().any(|finding| !self.closes_finding(&finding.id));
        let continues_without_fix = state.get_next_review_kind() == ReviewKind::Code
            && self.decision == RoundDecision::Continue
            && !reports_open_finding
            && !leaves_finding_open;
        let is_regressed = self.progress == ReviewProgress::Regressed;
        let rules = [
            (is_complete && is_regressed, "it says `complete` and `regressed`"),
            (
                is_complete && reports_open_finding,
                "it says `complete` and raises a finding that must be fixed",
            ),
            (
                continues_without_fix && self.findings.is_empty(),
                "a code review says `continue` with no finding",
            ),
            (
                continues_without_fix && is_regressed,
                "a code review says `regressed` with nothing that must be fixed",
            ),
            (self.findings.iter().any(|finding| finding.priority > 9), "a priority is not from 0 to 9"),
            (self.findings.iter().any(|finding| finding.title.trim().is_empty()), "a finding has no title"),
        ];
        let errors = rules.iter().filter(|rule| rule.0).map(|rule| rule.1.to_owned());
        self.find_rating_errors(state).into_iter().chain(errors).collect()
    }

    fn find_rating_errors(&self, state: &LoopState) -> Vec<String> {
        let mut errors = Vec::new();
        let mut status_by_id = BTreeMap::new();
        for CriterionRating { id, status, .. } in &self.criteria {
            if status_by_id.insert(id.trim().to_lowercase(), status).is_some_and(|earlier| earlier != status)
            {
                errors.push(format!("it rules on {id} twice, differently"));
            }
        }
        let ratings = self.collect_ratings(state);
        for id in state.list_required_criteria() {
            match ratings.get(id) {
                None if state.get_next_review_kind().rates_criteria() && !self.decision.halts_loop() => {
                    errors.push(format!("it does not rule on {id}"))
                }
                Some(status)
                    if self.decision == RoundDecision::Complete && *status != CriterionStatus::Met =>
                {
                    errors.push(format!("it says `complete` with {id} not met"));
                }
                _ => {}
            }
        }
        errors
    }

    fn closes_finding(&self, id: &str) -> bool {
        contains_id(&self.resolved, id) || contains_id(&self.withdrawn, id)
    }

    /// Returns the ids of the findings that this verdict closes, as `(resolved, refuted)`. An open finding
    /// that is closed while `tree` is unchanged counts as refuted.
    pub fn list_closed_findings(&self, state: &LoopState, tree: &str) -> (Vec<String>, Vec<String>) {
        let is_tree_unchanged =
            state.last_review.as_ref().is_some_and(|last_review| last_review.tree == tree);
        let (mut resolved, mut refuted) = (Vec::new(), Vec::new());
        for Finding { id, status, .. } in
            state.list_unresolved_findings().filter(|finding| self.closes_finding(&finding.id))
        {
            let is_refuted =
                contains_id(&self.withdrawn, id) || (is_tree_unchanged && *status == FindingStatus::Open);
            if is_refuted { &mut refuted } else { &mut resolved }.push(id.clone());
        }
        (resolved, refuted)
    }

    /// Assigns `F-n` ids to new findings, skipping duplicates of `state.findings`.
    pub fn number_new_findings(&self, state: &LoopState) -> Vec<Finding> {
        let (mut new_findings, mut seen_digests) = (Vec::new(), BTreeSet::new());
        for reported_finding in &self.findings {
            let (short_hash, status, text) = (
                reported_finding.compute_short_hash(),
                reported_finding.compute_status(state),
                Digest::from_content(reported_finding.to_frozen_bytes()),
            );
            let is_duplicate = state.findings.iter().any(|existing_finding| {
                existing_finding.short_hash == short_hash && self.is_covered_by(existing_finding, status)
            });
            if !is_duplicate && seen_digests.insert(text.clone()) {
                let id = format!("F-{}", state.findings.len() + new_findings.len() + 1);
                let (lane, priority, round) = (reported_finding.lane, reported_finding.priority, state.round);
                new_findings.push(Finding { id, lane, priority, status, round, short_hash, text });
            }
        }
        new_findings
    }

    /// Returns whether reporting `existing_finding` again with `status` would be a duplicate.
    fn is_covered_by(&self, existing_finding: &Finding, status: FindingStatus) -> bool {
        match existing_finding.status {
            FindingStatus::Waived => true,
            FindingStatus::Open => !self.closes_finding(&existing_finding.id),
            FindingStatus::Queued => {
                status == FindingStatus::Queued && !self.closes_finding(&existing_finding.id)
            }
            FindingStatus::Resolved | FindingStatus::Refuted => false,
        }
    }
}

fn contains_id(ids: &[String], id: &str) -> bool {
    ids.iter().any(|listed| listed.trim().eq_ignore_ascii_case(id))
}

impl ReportedFinding {
    /// Returns the serialized finding, whose digest is [`Finding::text`].
    pub fn to_frozen_bytes(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into_bytes()
    }

    fn compute_short_hash(&self) -> String {
        let normalized_title: String =
            self.title.to_lowercase().chars().filter(|character| character.is_alphanumeric()).collect();
        Digest::compute_short_hash(format!("{normalized_title} {}", self.path.as_deref().unwrap_or_default()))
    }

    fn compute_status(&self, state: &LoopState) -> FindingStatus {
        state.classify_finding(self.lane, self.priority)
    }
}

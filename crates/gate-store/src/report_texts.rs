//! The free text that a report shows and that ledger entries reference by digest. It is read from the frozen
//! files, or from the ref that `publish --report` pushed.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use gate_core::digest::Digest;
use gate_core::evidence::{RecordedEvidence, TestEvidence};
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::record::REPORT_REF_PREFIX;
use gate_core::sanitize::mask_json;
use gate_core::state::LoopState;
use gate_core::verdict::{CriterionRating, ReportedFinding};
use gate_git::GitRepository;
use gate_text::plan::Plan;
use git2::{ErrorCode, Oid, Repository};
use serde::{Deserialize, Serialize};

use crate::LoopStore;
use crate::records::{commit_file, read_ref_file};

const REPORT_FILE_NAME: &str = "report.json";

/// A text that is unavailable has no key.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportTexts {
    pub plans: BTreeMap<Digest, PlanText>,
    pub reviews: BTreeMap<Digest, ReviewText>,
    pub findings: BTreeMap<Digest, ReportedFinding>,
    pub evidence: BTreeMap<Digest, TestEvidence>,
    /// Keyed by the id of the kept tree.
    pub changed_files: BTreeMap<String, Vec<ChangedFile>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlanText {
    pub goal: String,
    /// Maps a criterion's id to its text.
    pub criteria: BTreeMap<String, String>,
    /// Not published.
    #[serde(skip)]
    pub tasks: Vec<TaskText>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TaskText {
    pub id: String,
    pub text: String,
    pub criteria: Vec<String>,
}

/// The fields of a verdict that a report shows.
#[derive(Serialize, Deserialize)]
pub struct ReviewText {
    pub summary: String,
    pub criteria: Vec<CriterionRating>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub status: ChangeKind,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

impl From<Plan> for PlanText {
    fn from(plan: Plan) -> Self {
        let tasks = plan.tasks.into_iter();
        Self {
            goal: plan.goal,
            criteria: plan.criteria.into_iter().map(|criterion| (criterion.id, criterion.text)).collect(),
            tasks: tasks
                .map(|task| TaskText { id: task.id, text: task.text, criteria: task.criteria })
                .collect(),
        }
    }
}

/// Returns the evidence of the last review in `entries`.
pub fn find_last_evidence(entries: &[LedgerEntry]) -> Option<&RecordedEvidence> {
    let last_review = entries.iter().rev().find_map(|entry| match &entry.event {
        LedgerEvent::Reviewed(review) => Some(review),
        _ => None,
    });
    last_review?.evidence.as_ref()
}

impl ReportTexts {
    /// Loads the frozen files that `entries` reference, except those that are missing or altered.
    pub fn from_store(store: &LoopStore, entries: &[LedgerEntry]) -> Self {
        fn load_pair<T: serde::de::DeserializeOwned>(
            store: &LoopStore,
            digest: &Digest,
        ) -> Option<(Digest, T)> {
            Some((digest.clone(), store.load_frozen_json(digest).ok()?))
        }
        let mut texts = Self::default();
        for entry in entries {
            match &entry.event {
                LedgerEvent::Started { settings, .. } | LedgerEvent::Amended { settings, .. } => {
                    if let Ok(text) = store.load_frozen_text(&settings.plan) {
                        texts.plans.insert(settings.plan.clone(), settings.parse_frozen_plan(&text).into());
                    }
                }
                LedgerEvent::Reviewed(review) => {
                    texts.reviews.extend(review.verdict.as_ref().and_then(|digest| load_pair(store, digest)));
                    texts
                        .findings
                        .extend(review.findings.iter().filter_map(|finding| load_pair(store, &finding.text)));
                }
                _ => {}
            }
        }
        texts
            .evidence
            .extend(find_last_evidence(entries).and_then(|evidence| load_pair(store, &evidence.digest)));
        texts
    }

    /// Returns `None` if no report of the loop `loop_id` was published and fetched.
    pub fn from_ref(repository: &Repository, loop_id: &str) -> Result<Option<Self>> {
        let ref_name = format!("{REPORT_REF_PREFIX}{loop_id}");
        if repository.find_reference(&ref_name).is_err_and(|error| error.code() == ErrorCode::NotFound) {
            return Ok(None);
        }
        let blob = read_ref_file(repository, &ref_name, REPORT_FILE_NAME);
        blob.and_then(|blob| Ok(serde_json::from_slice(blob.content())?))
            .map(Some)
            .with_context(|| format!("{ref_name} is broken"))
    }

    /// Sets the files that differ between the base, with upstream merged in, and the last kept commit. Changes
    /// nothing if the repository lacks those commits.
    pub fn add_changed_files(&mut self, git: &GitRepository, entries: &[LedgerEntry], state: &LoopState) {
        let upstream = find_last_evidence(entries).map_or(&[][..], |evidence| &evidence.upstream);
        let base = git.merge_upstream(state.get_change_base(), upstream);
        let Ok(changes) = base.and_then(|base| git.list_changes(&base, &state.kept.commit)) else { return };
        let files = changes.into_iter().map(|change| ChangedFile {
            path: change.path.to_string(),
            status: match (change.before, change.after) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            },
        });
        self.changed_files.insert(state.kept.tree.clone(), files.collect());
    }

    /// Writes the commit for the loop's ref under [`REPORT_REF_PREFIX`], with secrets masked and without check
    /// output. `last_entry` supplies the date and the loop id. Updates no ref.
    pub fn commit_report(mut self, repository: &Repository, last_entry: &LedgerEntry) -> Result<Oid> {
        for evidence in self.evidence.values_mut() {
            evidence
                .unfixed
                .iter_mut()
                .chain(&mut evidence.changed_behavior)
                .for_each(|case| case.failure.clear());
        }
        let mut json = serde_json::to_value(self)?;
        mask_json(&mut json);
        let message = format!("Report of loop {}\n", last_entry.loop_id);
        commit_file(
            repository,
            REPORT_FILE_NAME,
            &serde_json::to_vec_pretty(&json)?,
            &message,
            last_entry.time,
        )
    }
}

//! The evidence: what the base's tests and the new tests show about a change. The reviewer, the report,
//! `evaluate` and `verify` all read this one object.

mod hint;
mod summary;

use std::collections::HashSet;

use camino::Utf8PathBuf;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::hint::{Hint, HintKind};
use crate::digest::Digest;
use crate::upstream::UpstreamChange;

/// What the tests show about a change. A case is a test, a file that does not load, or a whole check if
/// that check is sealed or has only an exit code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestEvidence {
    /// The cases that pass now, and that do not pass on the base's source.
    pub fail_to_pass: Vec<FailToPassCase>,
    /// The cases that failed at the base and do not pass in their original form, although they no longer
    /// fail in their new form. Each refuses the change.
    pub unfixed: Vec<FailedCase>,
    /// The cases that passed at the base, and that do not pass in their original form on the new source.
    pub changed_behavior: Vec<FailedCase>,
    /// The cases that the change deletes, renames or skips.
    pub removed: Vec<RemovedCase>,
    /// Observations for the reviewer, which never refuse a change.
    pub hints: Vec<Hint>,
    /// The names that a verdict's `tests_released` must contain, sorted.
    pub release_required: Vec<String>,
    /// The cases that need not pass in their original form, and who allowed each.
    pub exceptions: Vec<TestException>,
    /// The changed tests, fixtures, snapshots, runner settings and test scripts.
    #[schemars(with = "Vec<String>")]
    pub changed_test_paths: Vec<Utf8PathBuf>,
    /// Whether anything changed besides test files and documentation.
    pub source_changed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailToPassCase {
    pub check: String,
    pub name: String,
    /// Whether an undefined name is the only error in the output on the base's source. A test with no
    /// assertion fails in that way too.
    pub missing_name: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedCase {
    pub check: String,
    pub name: String,
    /// An excerpt of the check's output with the original tests. Empty for a sealed check, and after the
    /// first 20 cases of a check.
    pub failure: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RemovedCase {
    pub check: String,
    pub name: String,
    /// A new case that has the same title. Its body may differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestException {
    pub check: String,
    pub name: String,
    pub allowed_by: ExceptionSource,
    /// Whether the case failed at the base and does not pass in its original form.
    pub unfixed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExceptionSource {
    /// The user's option `--allow-test-changes`.
    AllowTestChanges,
    /// The user's option `--allow-failing`.
    AllowFailing,
    /// The line `Tests may change:` in the user's plan.
    Plan,
    /// The user's command `waive`.
    Waiver,
    /// A verdict's `tests_released`.
    Reviewer,
}

impl std::fmt::Display for ExceptionSource {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::AllowTestChanges => "the user, with --allow-test-changes",
            Self::AllowFailing => "the user, with --allow-failing",
            Self::Plan => "the user, in the plan",
            Self::Waiver => "the user, with a waiver",
            Self::Reviewer => "the reviewer",
        })
    }
}

/// The part of the evidence that the ledger stores with a review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedEvidence {
    /// The digest of the frozen evidence.
    pub digest: Digest,
    /// The upstream commits that were merged into the base before the comparison.
    pub upstream: Vec<UpstreamChange>,
    pub exceptions: Vec<TestException>,
    /// The reviewed tree as a patch on each commit from which it may be rebased.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<RecordedPatch>,
}

/// The data by which a rebased or squashed commit is looked up. It does not decide whether the patch is the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RecordedPatch {
    pub base: String,
    /// The short hash of the changed paths.
    pub paths_hash: String,
    /// The number of commits after `base`.
    pub commit_count: usize,
}

impl TestEvidence {
    /// Adds `cases` to `removed` and `release_required`, except those that are already accounted for.
    pub fn add_removed_cases(&mut self, cases: impl IntoIterator<Item = RemovedCase>) {
        let known_names = (self.removed.iter().map(|case| &case.name))
            .chain(self.unfixed.iter().map(|case| &case.name))
            .chain(self.exceptions.iter().map(|case| &case.name));
        let mut known_names: HashSet<_> = known_names.cloned().collect();
        for case in cases.into_iter().filter(|case| known_names.insert(case.name.clone())) {
            self.release_required.push(case.name.clone());
            self.removed.push(case);
        }
        self.release_required.sort();
        self.release_required.dedup();
    }

    /// Moves each of `names` that is in `release_required` to `exceptions`, as released by the reviewer.
    pub fn release_tests(&mut self, names: &[String]) {
        let names: HashSet<_> = names.iter().collect();
        let mut released: HashSet<_> =
            self.release_required.extract_if(.., |name| names.contains(name)).collect();
        let changed = self.changed_behavior.iter().map(|case| (&case.check, &case.name));
        let cases = changed.chain(self.removed.iter().map(|case| (&case.check, &case.name)));
        self.exceptions.extend(cases.filter(|(_, name)| released.remove(*name)).map(|(check, name)| {
            let allowed_by = ExceptionSource::Reviewer;
            TestException { check: check.clone(), name: name.clone(), allowed_by, unfixed: false }
        }));
    }

    /// Returns the names of the cases that may be missing from the current results. `--allow-failing` does not
    /// cover a case that has passed since the base.
    pub fn list_excepted_names(&self) -> Vec<String> {
        let exceptions =
            self.exceptions.iter().filter(|exception| exception.allowed_by != ExceptionSource::AllowFailing);
        exceptions.map(|exception| exception.name.clone()).collect()
    }
}

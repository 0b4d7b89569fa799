//! Finds the results that a commit's checks are compared with.
//!
//! Stored results apply only to the check and the tree that produced them. After an amendment or a
//! merge of upstream, the check runs again on the base, in a copy that may behave differently from the
//! worktree. So a difference from the stored result counts only if a control run, of the original
//! check on the original commit in such a copy, does not show it too. Each of these runs is added to
//! the current results, keyed by check and tree, so that it is not computed twice.

use anyhow::Result;
use gate_core::checks::CheckResult;
use gate_core::config::{Check, ResultFormat};
use gate_core::digest::Digest;
use gate_core::oracle::{CommitCheckResults, align_case_names, ran_no_tests};
use gate_core::settings::compute_check_digest;
use gate_git::GitRepository;

#[derive(Clone)]
pub struct CheckedRevision {
    pub commit: String,
    pub tree: String,
}

/// The earlier revisions that a change must not be worse than. The default has none.
#[derive(Default)]
pub struct ComparisonBase {
    /// The start of the work. A case that fails there must pass by the end.
    pub baseline: Option<BaseRevision>,
    /// The last accepted step. A case that passes there must still pass.
    pub kept: Option<BaseRevision>,
    /// The results of earlier evaluations, which may contain runs on these revisions.
    pub cached_results: Vec<TreeResults>,
}

/// The results of one evaluation: each check on `tree`, and the runs on other trees that it needed.
#[derive(Default)]
pub struct TreeResults {
    pub tree: String,
    pub results: CommitCheckResults,
}

impl TreeResults {
    pub(crate) fn find_run(&self, check: &Check, tree: &str) -> Option<&CheckResult> {
        let own_result =
            self.results.find_result(check).filter(|result| self.tree == tree && result.broken.is_none());
        own_result.or_else(|| find_keyed_run(&self.results, check, tree))
    }
}

/// Returns the key of a run of a check on another tree than the one under evaluation.
pub(crate) fn compute_run_key(check_digest: &Digest, tree: &str) -> Digest {
    Digest::from_content(format!("{check_digest} {tree}"))
}

fn find_keyed_run<'a>(results: &'a CommitCheckResults, check: &Check, tree: &str) -> Option<&'a CheckResult> {
    let key = compute_run_key(&compute_check_digest(check), tree);
    results.0.iter().find(|(other_key, _)| *other_key == key).map(|(_, result)| result)
}

pub struct BaseRevision {
    /// `stored_revision`, with upstream merged in.
    pub revision: CheckedRevision,
    /// The revision on which `stored_checks` gave `stored_results`.
    pub stored_revision: CheckedRevision,
    pub stored_checks: Vec<Check>,
    pub stored_results: CommitCheckResults,
}

impl BaseRevision {
    /// Creates a revision that has no stored results, so that each check runs on it.
    pub fn from_commit(git: &GitRepository, commit: &str) -> Result<Self> {
        let revision = CheckedRevision { commit: commit.to_owned(), tree: git.get_tree_id(commit)? };
        let (stored_checks, stored_results) = Default::default();
        Ok(Self { stored_revision: revision.clone(), revision, stored_checks, stored_results })
    }
}

/// Runs a check on a commit. Returns `None` if the caller runs no checks.
pub(crate) type RunOnCommit<'a> = &'a dyn Fn(&Check, &str) -> Result<Option<CheckResult>>;

impl ComparisonBase {
    /// Returns every stored result, by the tree that it belongs to.
    pub(crate) fn into_cached_results(self) -> Vec<TreeResults> {
        let to_tree_results = |base: BaseRevision| TreeResults {
            tree: base.stored_revision.tree,
            results: base.stored_results,
        };
        let stored_results = self.kept.into_iter().chain(self.baseline).map(to_tree_results);
        self.cached_results.into_iter().chain(stored_results).collect()
    }

    /// Returns the result of `check`, one of `checks`, on the baseline and on the kept revision.
    /// `current` receives each run that is used.
    pub(crate) fn resolve_results(
        &self,
        check: &Check,
        checks: &[Check],
        current: &mut CommitCheckResults,
        run_on_commit: RunOnCommit,
    ) -> Result<[Option<CheckResult>; 2]> {
        let mut run_cached = |check: &Check, revision: &CheckedRevision| -> Result<Option<CheckResult>> {
            if let Some(run) = find_keyed_run(current, check, &revision.tree) {
                return Ok(Some(run.clone()));
            }
            let cached_run =
                self.cached_results.iter().find_map(|cached| cached.find_run(check, &revision.tree));
            let find_kept_run = || find_keyed_run(&self.kept.as_ref()?.stored_results, check, &revision.tree);
            let cached_run = cached_run.or_else(find_kept_run);
            let run = cached_run
                .map_or_else(|| run_on_commit(check, &revision.commit), |run| Ok(Some(run.clone())))?;
            let key = compute_run_key(&compute_check_digest(check), &revision.tree);
            current.0.extend(run.clone().map(|run| (key, run)));
            Ok(run)
        };
        let mut resolve = |base: &Option<BaseRevision>| -> Result<Option<CheckResult>> {
            let Some(base) = base else { return Ok(None) };
            // A score is compared with the best kept score, which no merge changes.
            let is_reusable =
                base.revision.tree == base.stored_revision.tree || check.format == ResultFormat::Score;
            if let Some(stored) = base.stored_results.find_result(check).filter(|_| is_reusable) {
                return Ok(Some(stored.clone()));
            }
            let rerun = run_cached(check, &base.revision)?;
            let original = find_original_check(check, checks, &base.stored_checks);
            let Some((original, stored)) =
                original.and_then(|original| Some((original, base.stored_results.find_result(original)?)))
            else {
                return Ok(rerun);
            };
            // The stored score comes from another command, whose scale may differ.
            let mut stored = CheckResult { score: None, ..stored.clone() };
            let Some(rerun) =
                rerun.filter(|rerun| rerun.broken.is_none() && !ran_no_tests(check.format, rerun))
            else {
                return Ok(Some(stored));
            };
            align_case_names(&mut stored, &rerun);
            let confirms_stored = rerun.exited_zero == stored.exited_zero
                && stored.cases.iter().all(|(name, case)| rerun.cases.get(name) == Some(case));
            if confirms_stored {
                return Ok(Some(rerun));
            }
            let original = Check { has_legacy_names: check.has_legacy_names, ..original.clone() };
            Ok(Some(match run_cached(&original, &base.stored_revision)? {
                Some(mut control) if control.broken.is_none() => {
                    align_case_names(&mut control, &rerun);
                    apply_differences(stored, &control, &rerun)
                }
                _ => stored,
            }))
        };
        Ok([resolve(&self.baseline)?, resolve(&self.kept)?])
    }
}

/// Finds the check that `check` replaces: the one with its name, or else a removed one with its format.
fn find_original_check<'a>(check: &Check, checks: &[Check], stored_checks: &'a [Check]) -> Option<&'a Check> {
    let is_replaced = |stored: &&Check| {
        (stored.format, stored.sealed, stored.gate) == (check.format, check.sealed, true)
            && checks.iter().all(|other| other.name != stored.name)
    };
    stored_checks
        .iter()
        .find(|stored| stored.name == check.name)
        .or_else(|| stored_checks.iter().find(is_replaced))
}

/// Changes `stored` wherever `rerun` differs from `control`.
fn apply_differences(mut stored: CheckResult, control: &CheckResult, rerun: &CheckResult) -> CheckResult {
    // A file that only `rerun` failed to load hides its cases, which must not count as removed.
    if rerun.list_failed_containers().any(|name| !control.cases.contains_key(name)) {
        return stored;
    }
    let is_changed = |name: &&String| control.cases.get(*name) != rerun.cases.get(*name);
    for name in control.cases.keys().chain(rerun.cases.keys()).filter(is_changed) {
        stored.cases.remove(name);
        stored.containers.remove(name);
        stored.cases.extend(rerun.cases.get(name).map(|case| (name.clone(), *case)));
        stored.containers.extend(rerun.containers.get(name).map(|scopes| (name.clone(), scopes.clone())));
    }
    if rerun.exited_zero != control.exited_zero {
        stored.exited_zero = rerun.exited_zero;
    }
    CheckResult { score: rerun.score, ..stored }
}

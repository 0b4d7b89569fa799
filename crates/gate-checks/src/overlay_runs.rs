//! Runs a check on a commit with an overlay, at most once for each resulting tree.

use anyhow::{Result, bail};
use gate_core::checks::CheckResult;
use gate_core::config::Check;
use gate_core::oracle::{CommitCheckResults, align_case_names, merge_rerun};
use gate_core::settings::compute_check_digest;
use gate_git::GitRepository;

use crate::base::{TreeResults, compute_run_key};
use crate::evaluation::CheckRunner;
use crate::{FileOverlay, OverlayEntry};

/// An overlay, with the id of the tree that it produces.
pub struct OverlayTree {
    overlay: FileOverlay,
    tree: String,
    /// Completes the progress message "Running check `name` …".
    description: &'static str,
}

pub struct OverlayRunner<'a> {
    pub git: &'a GitRepository,
    pub runner: &'a dyn CheckRunner,
    pub commit: &'a str,
    /// The results of earlier evaluations.
    pub cached_results: &'a [TreeResults],
    /// The results on the tree of `commit`. Each run is added to them, so that the caller can store it.
    pub current: TreeResults,
}

impl OverlayRunner<'_> {
    pub fn build_tree(&self, overlay: FileOverlay, description: &'static str) -> Result<OverlayTree> {
        let mut updates = Vec::new();
        for (path, entry) in &overlay {
            let tree_entry = match entry {
                OverlayEntry::Removed => None,
                OverlayEntry::FromCommit(commit) => self.git.find_entry(commit, path.as_std_path())?,
                OverlayEntry::Content(content) => Some(self.git.hash_file_content(content)?),
                OverlayEntry::CopyOf(source) => bail!("internal error: {source} is in no commit"),
            };
            updates.push((path.as_std_path(), tree_entry));
        }
        let tree = self.git.compute_tree_id(self.commit, updates)?;
        Ok(OverlayTree { overlay, tree, description })
    }

    pub fn find_cached_result(
        &self,
        check: &Check,
        OverlayTree { tree, .. }: &OverlayTree,
    ) -> Option<&CheckResult> {
        [&self.current]
            .into_iter()
            .chain(self.cached_results)
            .find_map(|results| results.find_run(check, tree))
    }

    /// Returns the result of `check` on `tree`, with the current names of its cases. Runs the check only if
    /// no such result exists.
    pub fn get_result(&mut self, check: &Check, tree: &OverlayTree) -> Result<CheckResult> {
        let mut result = match self.find_cached_result(check, tree) {
            Some(result) => result.clone(),
            None => self.run_check(check, tree, "")?,
        };
        if self.current.find_run(check, &tree.tree).is_none() {
            self.store_result(check, tree, &result);
        }
        self.align_with_current(check, &mut result);
        Ok(result)
    }

    /// Runs `check` on `tree` again and merges that run into `result`. Returns the names of the flaky cases.
    pub fn retry_check(
        &mut self,
        check: &Check,
        tree: &OverlayTree,
        result: &mut CheckResult,
    ) -> Result<Vec<String>> {
        let mut rerun = self.run_check(check, tree, " again, in case it is flaky")?;
        self.align_with_current(check, &mut rerun);
        // A run that aborted reports no failed case for the rerun to clear.
        let has_aborted =
            result.broken.is_some() || result.cases.len() < rerun.cases.len() && result.containers.is_empty();
        let flaky_names = if has_aborted {
            *result = rerun;
            Vec::new()
        } else {
            merge_rerun(check, result, rerun)
        };
        self.store_result(check, tree, result);
        Ok(flaky_names)
    }

    fn align_with_current(&self, check: &Check, result: &mut CheckResult) {
        // A check that `select_tests` narrowed has only the name of the whole check, whose result is the first.
        if let Some((_, current)) =
            self.current.results.0.iter().find(|(_, current)| current.name == check.name)
        {
            align_case_names(result, current);
        }
    }

    fn run_check(&self, check: &Check, tree: &OverlayTree, suffix: &str) -> Result<CheckResult> {
        self.runner.report_progress(&format!("Running check `{}` {}{suffix}", check.name, tree.description));
        self.runner.run_comparison(check, self.commit, &tree.overlay)
    }

    fn store_result(&mut self, check: &Check, OverlayTree { tree, .. }: &OverlayTree, result: &CheckResult) {
        let key = compute_run_key(&compute_check_digest(check), tree);
        let CommitCheckResults(results) = &mut self.current.results;
        results.retain(|(other_key, _)| *other_key != key);
        results.push((key, result.clone()));
    }
}

//! Finds what became of a commit, and of the commits made after it, when a branch was rebased or reworded.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use gate_core::upstream::UpstreamChange;

use crate::{GitRepository, TreeEntry};

/// The commits that were made on a branch, and the versions of files that they introduced.
pub struct BranchWork {
    start: String,
    commits: HashSet<String>,
    versions: Vec<(PathBuf, TreeEntry)>,
}

impl GitRepository {
    /// Collects the commits of `start..reflog_start`, and those made on `branch` since it was at `reflog_start`.
    /// Returns `None` if the reflog does not reach back that far.
    pub fn collect_branch_work(
        &self,
        branch: &str,
        [start, reflog_start]: [&str; 2],
    ) -> Result<Option<BranchWork>> {
        let Some(mut ids) = self.list_own_commits(branch, reflog_start)? else { return Ok(None) };
        ids.extend(self.list_range(self.parse_oid(start)?, self.parse_oid(reflog_start)?)?);
        let commits: HashSet<_> = ids.iter().map(ToString::to_string).collect();
        let mut versions = Vec::new();
        for id in &commits {
            let commit = self.load_commit(id)?;
            // A merge contains upstream's files, and so does a rebased commit that preceded `start`.
            if commit.parent_count() != 1 || !self.is_ancestor(start, id)? {
                continue;
            }
            for change in self.diff_commits(&commit.parent_id(0)?.to_string(), id)? {
                if change.after != self.find_entry(start, &change.path)? {
                    versions.extend(change.after.map(|entry| (change.path, entry)));
                }
            }
        }
        Ok(Some(BranchWork { start: start.to_owned(), commits, versions }))
    }

    /// Whether a commit of `work` is `commit` or one of its ancestors.
    pub fn contains_work_commit(&self, commit: &str, work: &BranchWork) -> Result<bool> {
        let ancestors = self.list_range(self.parse_oid(&work.start)?, self.parse_oid(commit)?)?;
        Ok(ancestors.iter().any(|id| work.commits.contains(&id.to_string())))
    }

    /// Returns a file that `commit` has in a version that `work` introduced, as after a cherry-pick or a squash merge.
    pub fn find_copied_work(&self, commit: &str, work: &BranchWork) -> Result<Option<PathBuf>> {
        for (path, entry) in &work.versions {
            if self.find_entry(commit, path)? == Some(*entry) {
                return Ok(Some(path.clone()));
            }
        }
        Ok(None)
    }

    /// Returns the oldest ancestor of `head` that has exactly the content of `commit` merged with `upstream_commits`,
    /// and that descends from those.
    pub fn find_rewritten_commit(
        &self,
        commit: &str,
        upstream_commits: &[String],
        head: &str,
    ) -> Result<Option<String>> {
        let changes: Vec<_> = upstream_commits.iter().cloned().map(UpstreamChange::History).collect();
        let expected = self.merge_upstream(commit, &changes)?;
        if self.is_ancestor(&expected, head)? {
            return Ok(Some(expected));
        }
        let expected_tree = self.get_tree_id(&expected)?;
        let rewritten_ids = self.list_range(self.parse_oid(&expected)?, self.parse_oid(head)?)?;
        let candidates =
            upstream_commits.iter().cloned().chain(rewritten_ids.iter().map(ToString::to_string));
        for candidate in candidates {
            let mut is_match = self.get_tree_id(&candidate)? == expected_tree;
            for upstream_commit in upstream_commits {
                is_match = is_match && self.is_ancestor(upstream_commit, &candidate)?;
            }
            if is_match {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

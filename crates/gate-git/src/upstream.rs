//! Separates the changes that a branch received from upstream from the commits made on it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use gate_core::upstream::UpstreamChange;
use git2::{Commit, ErrorCode, FileFavor, MergeOptions, Oid, Signature, Time};

use crate::GitRepository;

/// A local or remote-tracking branch.
pub struct BranchRef {
    /// `None` for a local branch.
    pub remote: Option<String>,
    pub name: String,
    pub commit: String,
}

impl GitRepository {
    pub fn list_branch_refs(&self) -> Result<Vec<BranchRef>> {
        let (repository, mut branches) = (self.open_repository()?, Vec::new());
        for reference in
            repository.references_glob("refs/heads/*")?.chain(repository.references_glob("refs/remotes/*")?)
        {
            let reference = reference?;
            let full_name = String::from_utf8_lossy(reference.name_bytes());
            let local = full_name.strip_prefix("refs/heads/").map(|name| (None, name));
            let remote = full_name.strip_prefix("refs/remotes/").and_then(|path| path.split_once('/'));
            let parts = local.or(remote.map(|(remote, name)| (Some(remote.to_owned()), name)));
            if let Some(((remote, name), id)) = parts.zip(reference.target()) {
                branches.push(BranchRef { remote, name: name.to_owned(), commit: id.to_string() });
            }
        }
        Ok(branches)
    }

    /// Returns the name and the URL of each remote.
    pub fn list_remote_urls(&self) -> Result<Vec<(String, String)>> {
        let mut urls = Vec::new();
        self.open_repository()?.config()?.entries(Some(r"^remote\..+\.url$"))?.for_each(|entry| {
            let key = String::from_utf8_lossy(entry.name_bytes());
            let name = &key["remote.".len()..key.len() - ".url".len()];
            let url = if entry.has_value() { entry.value_bytes() } else { b"" };
            urls.push((name.to_owned(), String::from_utf8_lossy(url).into_owned()));
        })?;
        Ok(urls)
    }

    /// Returns what `heads` share with `upstream_tips`, except what `start` contains and the commits
    /// made on `branch` since. Pushing a commit therefore does not make it upstream's.
    pub fn find_upstream_changes(
        &self,
        branch: &str,
        start: &str,
        heads: &[String],
        upstream_tips: &[String],
    ) -> Result<Vec<UpstreamChange>> {
        let mut changes = Vec::new();
        for (tip, head) in upstream_tips.iter().flat_map(|tip| heads.iter().map(move |head| (tip, head))) {
            // This test avoids a walk through every commit since `start`.
            let base = if self.is_ancestor(tip, start)? { None } else { self.find_merge_base(tip, head)? };
            let Some(base) = base else { continue };
            if self.is_ancestor(&base, start)? {
                continue;
            }
            // Every commit made on `branch` descends from `start`.
            if !self.is_ancestor(start, &base)? {
                changes.push(UpstreamChange::History(base));
            } else if let Some(own_commits) = self.list_own_commits(branch, start)? {
                let commits = self.list_range(self.parse_oid(start)?, self.parse_oid(&base)?)?;
                if commits.iter().any(|id| own_commits.contains(id)) {
                    let others = commits.iter().filter(|id| !own_commits.contains(id));
                    changes.extend(others.map(|id| UpstreamChange::SingleCommit(id.to_string())));
                } else {
                    changes.push(UpstreamChange::History(base));
                }
            }
        }
        let mut seen = HashSet::new();
        changes.retain(|change| seen.insert(change.clone()));
        changes.sort_by_key(|change| matches!(change, UpstreamChange::SingleCommit(_)));
        Ok(changes)
    }

    /// Returns the commits of `from..to`, parents first.
    pub(crate) fn list_range(&self, from: Oid, to: Oid) -> Result<Vec<Oid>> {
        let range =
            self.run_for_text(&["rev-list", "--topo-order", "--reverse", &format!("{from}..{to}"), "--"])?;
        range.lines().map(|id| self.parse_oid(id)).collect()
    }

    /// Returns the commits that were created on `branch` since it was at `start`. Only the reflog
    /// distinguishes them from a fast-forward, so this returns `None` if the reflog does not reach `start`.
    pub(crate) fn list_own_commits(&self, branch: &str, start: &str) -> Result<Option<HashSet<Oid>>> {
        let (reflog, start_id) =
            (self.open_repository()?.reflog(&format!("refs/heads/{branch}"))?, self.parse_oid(start)?);
        let mut commits = HashSet::new();
        let start_index = match reflog.iter().rposition(|entry| entry.id_new() == start_id) {
            Some(index) => index,
            // The branch was never at the base of an adopted rebase. It received that base with its own commits.
            None => {
                let lacks_start = |id: Oid| {
                    id.is_zero() || self.is_ancestor(start, &id.to_string()).is_ok_and(|has_start| !has_start)
                };
                let Some((index, entry)) =
                    reflog.iter().enumerate().find(|(_, entry)| lacks_start(entry.id_old()))
                else {
                    return Ok(None);
                };
                commits.extend(self.list_range(start_id, entry.id_new())?);
                index
            }
        };
        for entry in reflog.iter().take(start_index) {
            let message = String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into_owned();
            let (operation, detail) = message.split_once(": ").unwrap_or((&message, ""));
            let is_merge = operation.starts_with("merge") || operation.starts_with("pull");
            if operation.ends_with("(finish)")
                && let Some((_, onto)) = detail.rsplit_once(" onto ")
            {
                commits.extend(self.list_range(self.parse_oid(onto)?, entry.id_new())?);
            } else if operation != "reset" && !(is_merge && detail.to_lowercase().starts_with("fast-forward"))
            {
                commits.insert(entry.id_new());
            }
        }
        Ok(Some(commits))
    }

    /// Returns a commit that has the content of `commit` with `changes` applied. It depends only
    /// on its inputs, and no ref moves.
    pub fn merge_upstream(&self, commit: &str, changes: &[UpstreamChange]) -> Result<String> {
        changes.iter().try_fold(commit.to_owned(), |merged, change| {
            let (UpstreamChange::History(id) | UpstreamChange::SingleCommit(id)) = change;
            let (local, upstream) = (self.load_commit(&merged)?, self.load_commit(id)?);
            // Each conflict takes upstream's side, so that any other resolution is in the builder's diff.
            let mut options = MergeOptions::new();
            let options = Some(&*options.file_favor(FileFavor::Theirs));
            let repository = self.open_repository()?;
            let result = match change {
                _ if self.is_ancestor(id, &merged)? => return Ok(merged),
                UpstreamChange::History(_) if self.is_ancestor(&merged, id)? => return Ok(id.clone()),
                UpstreamChange::History(_) => self.write_merge_commit(
                    repository.merge_commits(&local, &upstream, options)?,
                    &[&local, &upstream],
                ),
                UpstreamChange::SingleCommit(_) if upstream.parent_count() != 1 => return Ok(merged),
                UpstreamChange::SingleCommit(_) => self.write_merge_commit(
                    repository.cherrypick_commit(&upstream, &local, 0, options)?,
                    &[&local],
                ),
            };
            result.with_context(|| format!("cannot merge upstream commit {id} into {merged}"))
        })
    }

    /// Commits the merge result `index`, with upstream's side of each conflict that remains.
    fn write_merge_commit(&self, mut index: git2::Index, parents: &[&Commit]) -> Result<String> {
        let repository = self.open_repository()?;
        let conflicts = index.conflicts()?.collect::<Result<Vec<_>, _>>()?;
        for conflict in conflicts {
            for entry in [&conflict.ancestor, &conflict.our, &conflict.their].into_iter().flatten() {
                match index.conflict_remove(Path::new(OsStr::from_bytes(&entry.path))) {
                    Err(error) if error.code() == ErrorCode::NotFound => {}
                    result => result?,
                }
            }
            if let Some(entry) = conflict.their {
                index.add(&git2::IndexEntry { flags: 0, ..entry })?;
            }
        }
        let tree = repository.find_tree(index.write_tree_to(repository)?)?;
        let time =
            Time::new(parents.iter().map(|parent| parent.time().seconds()).max().unwrap_or_default(), 0);
        let author = Signature::new("gatehouse", "gatehouse@localhost", &time)?;
        Ok(repository.commit(None, &author, &author, "Merge upstream\n", &tree, parents)?.to_string())
    }
}

//! Locates a commit relative to the trusted branch, and fetches the records and the history that matching needs.

use anyhow::Result;
use gate_git::GitRepository;
use gate_loop::Worktree;

use super::Verifier;
use super::base::DEEPEN_OPTIONS;
use crate::acceptance::{CommitPosition, RecordIndex};
use crate::policy::NamedCommit;
use crate::remote;

pub struct RecordSearch {
    pub records: RecordIndex,
    pub position: CommitPosition,
    /// The name of the branch that `position` refers to.
    pub branch_name: Option<String>,
    pub fetch_errors: Vec<String>,
}

/// Returns the tips of the default branch: the remote's, then the local one, which may be ahead of it.
pub fn list_default_tips(worktree: &Worktree) -> Result<Vec<NamedCommit>> {
    let (repository, remote) = (worktree.git.open_repository()?, remote::find_default_remote(worktree)?);
    let prefix = format!("refs/remotes/{}/", remote.as_deref().unwrap_or("origin"));
    let head = repository.find_reference(&format!("{prefix}HEAD")).ok();
    let head_name = head.as_ref().and_then(|head| head.symbolic_target().ok()??.strip_prefix(&prefix));
    let branches = worktree.git.list_branch_refs()?;
    for name in head_name.into_iter().chain(["main", "master", "trunk"]) {
        let remotes = remote.iter().map(Some).chain([None]);
        let tips = remotes.filter_map(|remote| {
            let branch =
                branches.iter().find(|branch| branch.name == name && branch.remote.as_ref() == remote)?;
            let name = remote.map_or_else(|| name.to_owned(), |remote| format!("{remote}/{name}"));
            Some(NamedCommit { name, id: branch.commit.clone() })
        });
        let tips: Vec<_> = tips.collect();
        if !tips.is_empty() {
            return Ok(tips);
        }
    }
    Ok(Vec::new())
}

/// Returns the position of `commit` relative to the one of `tips` with which it shares the most history.
fn locate_commit(
    git: &GitRepository,
    commit: &str,
    tips: &[NamedCommit],
) -> Result<(CommitPosition, Option<String>)> {
    let mut newest: Option<(String, &NamedCommit)> = None;
    for tip in tips {
        let Some(base) = git.find_merge_base(&tip.id, commit)? else { continue };
        if newest.as_ref().map_or(Ok(false), |(other, _)| git.is_ancestor(&base, other))? {
            continue;
        }
        newest = Some((base, tip));
    }
    Ok(match newest {
        None => (CommitPosition::Unknown, tips.first().map(|tip| tip.name.clone())),
        Some((base, tip)) if base == commit => (CommitPosition::Merged, Some(tip.name.clone())),
        Some((merge_base, tip)) => (CommitPosition::Unmerged { merge_base }, Some(tip.name.clone())),
    })
}

impl Verifier<'_> {
    /// libgit2 reads the boundary of a shallow history only when it opens the repository.
    pub(super) fn reopen_repository(&self) -> GitRepository {
        GitRepository::new(self.worktree.layout.clone())
    }

    pub(super) fn is_shallow(&self) -> bool {
        self.worktree.layout.common_dir.join("shallow").exists()
    }

    fn search_locally(&self, commit: &str) -> Result<(RecordSearch, bool)> {
        let git = &self.reopen_repository();
        let (mut position, mut branch_name) = locate_commit(git, commit, &self.trusted_tips)?;
        // A policy may be kept on a branch that has no code.
        if position == CommitPosition::Unknown && !self.is_shallow() {
            (position, branch_name) = locate_commit(git, commit, &list_default_tips(self.worktree)?)?;
        }
        let records = RecordIndex::load_records(git)?;
        let has_match = records.find_accepting_record(git, commit, &position)?.is_some();
        Ok((RecordSearch { records, position, branch_name, fetch_errors: Vec::new() }, has_match))
    }

    pub(super) fn search_records(&self, commit: &str) -> Result<RecordSearch> {
        let (worktree, mut fetch_errors) = (self.worktree, Vec::new());
        if let Err(error) = worktree.store.write_missing_records(&worktree.git) {
            fetch_errors.push(format!("cannot create a record: {error:#}"));
        }
        let (mut search, mut has_match) = self.search_locally(commit)?;
        let Some(remote) = &self.remote else { return Ok(RecordSearch { fetch_errors, ..search }) };
        // A record may have been signed since it was fetched.
        if !has_match || self.allowed_signers.is_some() {
            (self.context.report_progress)("Fetching records");
            if let Err(error) = remote::fetch_records(worktree, remote) {
                fetch_errors.push(format!("the records cannot be fetched: {error:#}"));
            }
            (search, has_match) = self.search_locally(commit)?;
        }
        for option in DEEPEN_OPTIONS {
            let is_decided = search.records.changes.is_empty()
                || (has_match && search.position != CommitPosition::Unknown);
            if is_decided || !self.is_shallow() || self.trusted_tips.is_empty() {
                break;
            }
            // `remote` may be a fork that has only the records.
            let history_remote = remote::find_default_remote(worktree)?.unwrap_or_else(|| remote.clone());
            for id in [self.trusted_tips[0].id.as_str(), commit].into_iter().filter(|_| self.is_shallow()) {
                if let Err(error) = remote::deepen_history(worktree, &history_remote, id, option) {
                    fetch_errors
                        .push(format!("the history of the shallow clone cannot be fetched: {error:#}"));
                }
            }
            (search, has_match) = self.search_locally(commit)?;
        }
        Ok(RecordSearch { fetch_errors, ..search })
    }
}

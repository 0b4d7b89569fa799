//! Computes the base of the builder's diff: an earlier commit of the loop, merged with the upstream
//! commits that the branch has merged since then.

use std::collections::BTreeSet;

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::evidence::RecordedPatch;
use gate_core::facts::FileChange;
use gate_core::state::LoopState;
use gate_core::upstream::{UpstreamChange, is_upstream_branch};
use gate_git::{BranchRef, GitRepository};

/// What the loop's branch has received from upstream since the start.
pub struct MergedUpstream<'a> {
    git: &'a GitRepository,
    changes: Vec<UpstreamChange>,
}

impl<'a> MergedUpstream<'a> {
    /// `heads` is one commit, or the parents of a merge that is being committed.
    pub fn from_heads(git: &'a GitRepository, state: &LoopState, heads: &[String]) -> Result<Self> {
        let (local, start) = (&state.local, &state.baseline.commit);
        let tips = if heads == [start.as_str()] { Vec::new() } else { list_upstream_tips(git, state)? };
        Ok(Self { git, changes: git.find_upstream_changes(&local.branch, start, heads, &tips)? })
    }

    pub fn into_changes(self) -> Vec<UpstreamChange> {
        self.changes
    }

    /// Returns the base from which to read the builder's change since `commit`.
    pub fn merge_into(&self, commit: &str) -> Result<String> {
        self.git.merge_upstream(commit, &self.changes)
    }
}

/// Describes `commit` as a patch on the loop's base, and on its merge base with each upstream branch. A clone
/// still has the latter after the branch is rebased or squashed.
pub fn describe_patches(git: &GitRepository, state: &LoopState, commit: &str) -> Result<Vec<RecordedPatch>> {
    let tips: BTreeSet<_> =
        list_upstream_branches(git, state)?.into_iter().map(|branch| branch.commit).collect();
    let mut bases = BTreeSet::from([state.get_change_base().to_owned()]);
    for tip in tips {
        bases.extend(git.find_merge_base(&tip, commit)?);
    }
    bases.iter().filter(|base| *base != commit).map(|base| git.describe_patch(base, commit)).collect()
}

/// Returns the commits of the loop's upstream branches, except those that are at its baseline.
pub fn list_upstream_tips(git: &GitRepository, state: &LoopState) -> Result<Vec<String>> {
    let mut branches = list_upstream_branches(git, state)?;
    branches.retain(|branch| branch.commit != state.baseline.commit);
    if let Some(frozen_sources) = state.local.upstream_sources.as_ref().filter(|_| !branches.is_empty()) {
        let remote_urls = git.list_remote_urls()?;
        branches.retain(|branch| frozen_sources.contains(&identify_source(branch, &remote_urls)));
    }
    Ok(branches.into_iter().map(|branch| branch.commit).collect())
}

/// Returns the branches whose names make them upstream, whether or not they existed at the start.
fn list_upstream_branches(git: &GitRepository, state: &LoopState) -> Result<Vec<BranchRef>> {
    let (local, default_branch) = (&state.local, git.find_default_branch()?);
    let mut branches = git.list_branch_refs()?;
    branches.retain(|BranchRef { remote, name, .. }| match *name == local.branch {
        // With `push_every_round`, the builder itself moves this remote-tracking ref.
        true => remote.is_some() && !state.settings.push_every_round,
        false => {
            is_upstream_branch(name, local.base_branch.as_deref()) || default_branch.as_ref() == Some(name)
        }
    });
    Ok(branches)
}

/// Identifies a local branch by its name, and a remote-tracking one by its remote's name and URLs.
fn identify_source(branch: &BranchRef, remote_urls: &[(String, String)]) -> String {
    branch.remote.as_ref().map_or_else(|| branch.name.clone(), |remote| identify_remote(remote, remote_urls))
}

/// The URLs are hashed, because they may contain credentials.
fn identify_remote(remote: &str, remote_urls: &[(String, String)]) -> String {
    let urls: String =
        remote_urls.iter().filter(|(name, _)| name == remote).map(|(_, url)| url.as_str()).collect();
    format!("{remote} {}", Digest::compute_short_hash(urls))
}

/// Returns the upstream branches and remotes that exist now. A loop freezes them, so that a branch
/// or remote which the builder creates is not upstream.
pub fn list_upstream_sources(git: &GitRepository, base_branch: Option<&str>) -> Result<Vec<String>> {
    let (remote_urls, default_branch) = (git.list_remote_urls()?, git.find_default_branch()?);
    let mut branches = git.list_branch_refs()?;
    branches.retain(|BranchRef { remote, name, .. }| {
        remote.is_some() || is_upstream_branch(name, base_branch) || default_branch.as_ref() == Some(name)
    });
    let mut sources: Vec<_> = branches.iter().map(|branch| identify_source(branch, &remote_urls)).collect();
    sources.extend(remote_urls.iter().map(|(remote, _)| identify_remote(remote, &remote_urls)));
    sources.sort();
    sources.dedup();
    Ok(sources)
}

/// Whether an upstream branch has made `change` in commits that HEAD does not contain, as after a
/// squash merge or a cherry-pick.
pub fn is_change_on_upstream(git: &GitRepository, state: &LoopState, change: &FileChange) -> Result<bool> {
    let head = git.read_head_commit()?;
    for branch in list_upstream_branches(git, state)? {
        let Some(base) = git.find_merge_base(&branch.commit, &head)? else { continue };
        let upstream_entry = git.find_entry_id(&branch.commit, &change.path)?;
        if upstream_entry == change.after && upstream_entry != git.find_entry_id(&base, &change.path)? {
            return Ok(true);
        }
    }
    Ok(false)
}

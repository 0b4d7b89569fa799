//! Finds the records that accept a commit: its tree, or its patch on another base.
//!
//! Nothing here runs a check or needs a worktree, and a record's signature and exemptions are not examined.

use std::collections::HashMap;

use anyhow::Result;
use gate_core::evidence::RecordedPatch;
use gate_core::ledger::LedgerEvent;
use gate_core::record::replay_record;
use gate_core::upstream::UpstreamChange;
use gate_git::{GitRepository, PatchComparison};
use gate_store::records::{list_record_names, read_record};

/// Bounds the search for the base of a series of commits, because anyone can write a record's `commit_count`.
const MAX_SERIES_LENGTH: usize = 250;

/// Where a commit is, relative to the trusted branch.
#[derive(Clone, Debug, PartialEq)]
pub enum CommitPosition {
    /// The trusted branch contains the commit, so every ancestor is trusted.
    Merged,
    Unmerged {
        merge_base: String,
    },
    /// There is no trusted branch, or it shares no history with the commit. Only a tree can be accepted.
    Unknown,
}

/// The part of an intact record of a `complete` loop that identifies its work.
pub struct AcceptedChange {
    pub record: String,
    pub tree: String,
    /// The accepted commit. This repository may lack it.
    pub commit: String,
    /// The commits that the accepted commit is known to contain.
    ancestors: Vec<String>,
    pub patches: Vec<RecordedPatch>,
}

/// The bases between which a record's patch was moved.
#[derive(Clone, serde::Serialize, schemars::JsonSchema)]
pub struct PatchMove {
    pub old_base: String,
    pub new_base: String,
}

#[derive(Default)]
pub struct RecordIndex {
    /// Newest first.
    pub changes: Vec<AcceptedChange>,
    indexes_by_tree: HashMap<String, Vec<usize>>,
    indexes_by_paths_hash: HashMap<String, Vec<usize>>,
    max_commit_count: usize,
}

impl AcceptedChange {
    /// Returns `None` if the record is damaged or accepts nothing.
    fn from_record(git: &GitRepository, name: String) -> Option<Self> {
        let (blob, mut evidence) = (read_record(git.open_repository().ok()?, &name).ok()?, None);
        let state = replay_record(&name, blob.content(), |entry| {
            if let LedgerEvent::Reviewed(review) = &entry.event {
                evidence.clone_from(&review.evidence);
            }
        });
        let state = state.ok()?;
        let tree = state.accepted_tree.clone()?;
        let accepted_run = state.last_run.iter().find(|run| run.tree == tree).unwrap_or(&state.kept);
        let (commit, base) = (accepted_run.commit.clone(), state.get_change_base().to_owned());
        let (upstream, mut patches) =
            evidence.map(|evidence| (evidence.upstream, evidence.patches)).unwrap_or_default();
        // An older record describes no patch, but the repository may still have its commits.
        if patches.is_empty() && git.has_commit(&base) && git.has_commit(&commit) {
            patches.extend(git.describe_patch(&base, &commit).ok());
        }
        let upstream =
            upstream.into_iter().map(|(UpstreamChange::History(id) | UpstreamChange::SingleCommit(id))| id);
        let ancestors = [commit.clone(), base].into_iter().chain(upstream);
        let ancestors = ancestors.chain(patches.iter().map(|patch| patch.base.clone())).collect();
        Some(Self { record: name, tree, commit, ancestors, patches })
    }

    /// Returns the patches that may be moved to `new_base`, which is none unless `new_base` contains the base of
    /// one. Of the bases that it contains only the newest count, because an older one adds upstream's commits to
    /// the patch. A base that it lacks is the tip of another branch, on which this one was stacked.
    pub fn list_movable_patches(&self, git: &GitRepository, new_base: &str) -> Result<Vec<&RecordedPatch>> {
        let (mut contained, mut patches) = (Vec::new(), Vec::new());
        for patch in self.patches.iter().filter(|patch| git.has_commit(&patch.base)) {
            if git.is_ancestor(&patch.base, new_base)? { contained.push(patch) } else { patches.push(patch) }
        }
        if contained.is_empty() {
            return Ok(Vec::new());
        }
        'patches: for patch in &contained {
            for other in contained.iter().filter(|other| other.base != patch.base) {
                if git.is_ancestor(&patch.base, &other.base)? {
                    continue 'patches;
                }
            }
            patches.insert(0, *patch);
        }
        Ok(patches)
    }

    fn contains_commit(&self, git: &GitRepository, commit: &str) -> Result<bool> {
        for id in self.ancestors.iter().filter(|id| git.has_commit(id)) {
            if git.is_ancestor(commit, id)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl RecordIndex {
    /// Replays every record of `git` once. A damaged record accepts nothing.
    pub fn load_records(git: &GitRepository) -> Result<Self> {
        let mut records = Self::default();
        let names = list_record_names(git.open_repository()?)?.into_iter().rev();
        for (index, change) in names.filter_map(|name| AcceptedChange::from_record(git, name)).enumerate() {
            records.indexes_by_tree.entry(change.tree.clone()).or_default().push(index);
            for patch in &change.patches {
                let indexes = records.indexes_by_paths_hash.entry(patch.paths_hash.clone()).or_default();
                indexes.extend((indexes.last() != Some(&index)).then_some(index));
                records.max_commit_count = records.max_commit_count.max(patch.commit_count);
            }
            records.changes.push(change);
        }
        Ok(records)
    }

    /// Returns the newest record that accepts `commit`, and the move of its patch unless it accepts the tree.
    /// For a commit of the trusted branch's own history, `position` is [`CommitPosition::Merged`].
    pub fn find_accepting_record(
        &self,
        git: &GitRepository,
        commit: &str,
        position: &CommitPosition,
    ) -> Result<Option<(&AcceptedChange, Option<PatchMove>)>> {
        if let Some(change) = self.match_tree(git, commit, position)?.into_iter().next() {
            return Ok(Some((change, None)));
        }
        let matches = self.match_patch(git, commit, position)?;
        Ok(matches.into_iter().next().map(|(change, patch_move)| (change, Some(patch_move))))
    }

    /// Lists the records that accept the tree of `commit`. On a newer merge base the same tree is a different
    /// patch, because it reverts the commits in between.
    pub fn match_tree(
        &self,
        git: &GitRepository,
        commit: &str,
        position: &CommitPosition,
    ) -> Result<Vec<&AcceptedChange>> {
        let mut matches = Vec::new();
        for index in self.indexes_by_tree.get(&git.get_tree_id(commit)?).into_iter().flatten() {
            let change = &self.changes[*index];
            match position {
                CommitPosition::Unmerged { merge_base } if !change.contains_commit(git, merge_base)? => {}
                _ => matches.push(change),
            }
        }
        Ok(matches)
    }

    /// Lists the records whose patch `commit` applies, each once. If `commit` is unmerged and a `new_base` is not
    /// its merge base, as in a merge queue, the caller must also require that a record accepts that base.
    pub fn match_patch(
        &self,
        git: &GitRepository,
        commit: &str,
        position: &CommitPosition,
    ) -> Result<Vec<(&AcceptedChange, PatchMove)>> {
        let mut matches: Vec<(&AcceptedChange, PatchMove)> = Vec::new();
        for new_base in self.list_new_bases(git, commit, position)? {
            let paths_hash = git.hash_changed_paths(&new_base, commit)?;
            for index in self.indexes_by_paths_hash.get(&paths_hash).into_iter().flatten() {
                let change = &self.changes[*index];
                for patch in change.list_movable_patches(git, &new_base)? {
                    if patch.paths_hash == paths_hash
                        && matches.iter().all(|(matched, _)| matched.record != change.record)
                        && git.compare_patches([&patch.base, &change.tree], [&new_base, commit])?
                            == PatchComparison::Same
                    {
                        matches.push((
                            change,
                            PatchMove { old_base: patch.base.clone(), new_base: new_base.clone() },
                        ));
                    }
                }
            }
            // An older base would only repeat the search, or cover commits that are not part of the patch.
            if !matches.is_empty() {
                break;
            }
        }
        Ok(matches)
    }

    /// Lists the commits to which a patch may have been applied to give `commit`, most likely first.
    fn list_new_bases(
        &self,
        git: &GitRepository,
        commit: &str,
        position: &CommitPosition,
    ) -> Result<Vec<String>> {
        Ok(match position {
            _ if self.indexes_by_paths_hash.is_empty() => Vec::new(),
            CommitPosition::Unknown => Vec::new(),
            // After a fast-forward to a branch that had merged the trusted one, the base is a second parent.
            CommitPosition::Merged => {
                let ancestors = list_first_parents(git, commit, None, self.max_commit_count)?;
                git.list_parent_commits(commit)?.into_iter().chain(ancestors.into_iter().skip(1)).collect()
            }
            CommitPosition::Unmerged { merge_base } => {
                let ancestors = list_first_parents(git, commit, Some(merge_base), self.max_commit_count)?;
                [merge_base.clone()].into_iter().chain(ancestors).collect()
            }
        })
    }
}

/// Lists up to `limit` first-parent ancestors of `commit`, newest first. With `boundary`, lists only its descendants.
pub(crate) fn list_first_parents(
    git: &GitRepository,
    commit: &str,
    boundary: Option<&str>,
    limit: usize,
) -> Result<Vec<String>> {
    let mut ancestors: Vec<String> = Vec::new();
    while ancestors.len() < limit.min(MAX_SERIES_LENGTH) {
        let parents = git.list_parent_commits(ancestors.last().map_or(commit, String::as_str))?;
        let Some(parent) = parents.into_iter().next().filter(|parent| git.has_commit(parent)) else { break };
        if let Some(boundary) = boundary
            && (parent == boundary || !git.is_ancestor(boundary, &parent)?)
        {
            break;
        }
        ancestors.push(parent);
    }
    Ok(ancestors)
}

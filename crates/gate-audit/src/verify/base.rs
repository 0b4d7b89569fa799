//! Finds the commit with which a record's tests are compared.

use anyhow::Result;
use gate_core::evidence::RecordedEvidence;
use gate_core::state::LoopState;
use gate_core::text::abbreviate_id;
use gate_core::upstream::UpstreamChange;
use gate_git::GitRepository;
use gate_loop::Worktree;

use crate::remote::{deepen_history, run_git};

/// The `git fetch` options that a shallow clone tries in turn.
pub const DEEPEN_OPTIONS: [&str; 2] = ["--deepen=100", "--unshallow"];

/// Returns the record's base with the recorded upstream commits merged in. The inner `Err` names a commit
/// that is not an ancestor of `commit`. A shallow clone fetches the history that it lacks from `remote`.
pub fn resolve_base(
    worktree: &Worktree,
    commit: &str,
    state: &LoopState,
    evidence: Option<&RecordedEvidence>,
    remote: Option<&str>,
) -> Result<Result<String, String>> {
    let (base, upstream) = (state.get_change_base(), evidence.map_or(&[][..], |evidence| &evidence.upstream));
    let upstream_ids =
        upstream.iter().map(|(UpstreamChange::History(id) | UpstreamChange::SingleCommit(id))| &**id);
    let ids: Vec<_> = [base].into_iter().chain(upstream_ids).collect();
    // Anyone may have written the record, so an id is not passed to git as a revision expression.
    let is_ancestor = |id: &str| {
        worktree.git.parse_oid(id).is_ok_and(|parsed| parsed.to_string() == id)
            && run_git(worktree, &["merge-base", "--is-ancestor", id, commit]).is_ok()
    };
    let mut deepen_options = DEEPEN_OPTIONS.into_iter();
    while let Some(id) = ids.iter().find(|id| !is_ancestor(id)) {
        let is_shallow = worktree.layout.common_dir.join("shallow").exists();
        let Some((remote, option)) = remote.filter(|_| is_shallow).zip(deepen_options.next()) else {
            let remedy = match is_shallow {
                true => "the clone is shallow, so run `git fetch --unshallow`",
                false => "name the branch that it was merged or rebased onto with --policy REF",
            };
            return Ok(Err(format!(
                "its base {} is not an ancestor of the commit; {remedy}",
                abbreviate_id(id)
            )));
        };
        if let Err(error) = deepen_history(worktree, remote, commit, option) {
            return Ok(Err(format!("the history back to its base cannot be fetched: {error:#}")));
        }
    }
    // libgit2 reads the boundary of a shallow history only when it opens the repository.
    GitRepository::new(worktree.layout.clone()).merge_upstream(base, upstream).map(Ok)
}

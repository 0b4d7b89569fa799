//! Adopts a branch whose history the user rewrote, by a rebase, a reword or a squash.
//!
//! The new base is found by content: it is the ancestor of HEAD whose tree is the old base's with upstream merged
//! in. No commit message, date or author can therefore move the builder's work into the base.

use anyhow::{Context, Result, bail};
use gate_checks::{CheckRunner, FileOverlay, IsolatedRunner, RunContext, require_valid_results};
use gate_core::config::Config;
use gate_core::ledger::LedgerEvent;
use gate_core::oracle::{CheckComparison, CheckPolicy, CommitCheckResults};
use gate_core::settings::compute_check_digest;
use gate_core::state::{CheckRun, LoopPhase, LoopState};
use gate_core::text::abbreviate_id;
use gate_core::trigger::GateTrigger;
use gate_git::{BranchWork, GitRepository};
use gate_store::EntryDraft;

use crate::Worktree;
use crate::checks::{build_runner_options, freeze_results, require_recorded_sandbox, resolve_revision};
use crate::merge_base::{MergedUpstream, list_upstream_tips};
use crate::user_files::{can_roll_back, update_inventory};

/// The commits that replace those of the loop's state.
pub struct Adoption {
    head: String,
    /// The base of the code review.
    base: String,
    pub(super) baseline: String,
    /// `None` if no commit has the kept content, as after a conflict or a squash with later work.
    kept: Option<String>,
    /// False if no commit has the old base's content, so that the new base also lacks commits that preceded the loop.
    pub(super) is_exact: bool,
}

impl Adoption {
    pub fn describe_change(&self) -> String {
        let caveat = match self.is_exact {
            true => "",
            false => ", so the commits from before the loop count as the builder's work",
        };
        format!("the rewritten branch is adopted on the base {}{caveat}", abbreviate_id(&self.baseline))
    }
}

/// Returns `None` if the last kept commit is still an ancestor of HEAD. Runs no check.
pub fn find_adoption(worktree: &Worktree, state: &LoopState) -> Result<Option<Adoption>> {
    let (git, head) = (&worktree.git, worktree.git.read_head_commit()?);
    if state.phase == LoopPhase::Methodology || git.is_ancestor(&state.kept.commit, &head)? {
        return Ok(None);
    }
    let work =
        git.collect_branch_work(&state.local.branch, [state.get_change_base(), &state.baseline.commit])?;
    // Without a reflog, upstream's commits cannot be distinguished from the builder's pushed ones.
    let upstream_commits = match &work {
        Some(work) => list_upstream_commits(git, state, work, &head)?,
        None => Vec::new(),
    };
    let find_exact = |commit: &str| -> Result<Option<String>> {
        let rewritten = git.find_rewritten_commit(commit, &upstream_commits, &head)?;
        // Upstream that the branch merged after `commit` is applied to it at each stop.
        Ok(rewritten.or(git.is_ancestor(commit, &head)?.then(|| commit.to_owned())))
    };
    let find_fallback = |commit: &str| -> Result<String> {
        let mut newest = git.find_merge_base(commit, &head)?;
        for upstream_commit in &upstream_commits {
            if newest.as_ref().map_or(Ok(true), |newest| git.is_ancestor(newest, upstream_commit))? {
                newest = Some(upstream_commit.clone());
            }
        }
        newest.context(
            "HEAD shares no history with the loop's base; undo the rewrite, or run `gatehouse cancel`",
        )
    };
    let (base, baseline) = (find_exact(&state.settings.base)?, find_exact(&state.baseline.commit)?);
    let is_exact = if state.settings.skip_impl { base.is_some() } else { baseline.is_some() };
    let base = base.map_or_else(|| find_fallback(&state.settings.base), Ok)?;
    let baseline = match baseline {
        Some(baseline) => baseline,
        None if state.settings.skip_impl => base.clone(),
        None => find_fallback(&state.baseline.commit)?,
    };
    // If upstream conflicts with all of the kept work, their merge is the baseline, which has none of that work.
    let had_kept_work = state.kept.tree != state.baseline.tree;
    let kept = find_exact(&state.kept.commit)?.filter(|kept| !had_kept_work || *kept != baseline);
    let adoption = Adoption { kept, head, base, baseline, is_exact };
    work.map_or(Ok(()), |work| require_work_outside_base(git, state, &adoption, &work))?;
    Ok(Some(adoption))
}

/// Returns the commits that `head` shares with the upstream branches that have none of the builder's `work`.
fn list_upstream_commits(
    git: &GitRepository,
    state: &LoopState,
    work: &BranchWork,
    head: &str,
) -> Result<Vec<String>> {
    let mut commits = Vec::new();
    for tip in list_upstream_tips(git, state)? {
        if let Some(commit) = git.find_merge_base(&tip, head)?.filter(|commit| !commits.contains(commit))
            && !git.contains_work_commit(&commit, work)?
            && git.find_copied_work(&commit, work)?.is_none()
        {
            commits.push(commit);
        }
    }
    Ok(commits)
}

/// Fails if the base from which later stops would measure the change contains some of the builder's `work`.
fn require_work_outside_base(
    git: &GitRepository,
    state: &LoopState,
    adoption: &Adoption,
    work: &BranchWork,
) -> Result<()> {
    let mut next_state = state.clone();
    (next_state.settings.base, next_state.baseline.commit) =
        (adoption.base.clone(), adoption.baseline.clone());
    let upstream = MergedUpstream::from_heads(git, &next_state, std::slice::from_ref(&adoption.head))?;
    match git.find_copied_work(&upstream.merge_into(next_state.get_change_base())?, work)? {
        None => Ok(()),
        Some(path) => bail!(
            "the new base already has the builder's version of `{}`, which would then escape review. Undo the \
             rewrite (see `git reflog`), or run `gatehouse cancel` and start a loop on the new base",
            path.display()
        ),
    }
}

/// Runs the checks on the new commits and records them. Returns the new state.
pub fn apply_adoption(
    worktree: &Worktree,
    state: &LoopState,
    adoption: &Adoption,
    run_context: &RunContext,
) -> Result<LoopState> {
    let config = worktree.store.load_config(state)?;
    require_recorded_sandbox(state, &config)?;
    let (baseline, kept) = run_adopted_checks(worktree, state, &config, adoption, run_context)?;
    let is_head_kept = kept.commit == adoption.head;
    let entry = EntryDraft::new(LedgerEvent::Rebased { base: adoption.base.clone(), baseline, kept });
    let state = worktree.store.append_if_unchanged(state, entry)?;
    let state = state.context("the loop changed meanwhile; run the command again")?;
    if is_head_kept && can_roll_back(&state, &config) {
        update_inventory(worktree, &worktree.git.scan_worktree()?)?;
    }
    Ok(state)
}

/// Returns the new baseline and the new kept run.
fn run_adopted_checks(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    adoption: &Adoption,
    run_context: &RunContext,
) -> Result<(CheckRun, CheckRun)> {
    let policy =
        CheckPolicy { best_scores: Default::default(), ..CheckPolicy::from_state(state, &config.checks) };
    let runner = IsolatedRunner::new(build_runner_options(worktree, state, config, run_context));
    let run_checks = |commit: &str, previous: &CheckRun| -> Result<(CheckRun, CommitCheckResults)> {
        let revision = resolve_revision(worktree, commit)?;
        let mut results = CommitCheckResults::default();
        if (&revision.tree, &state.settings.config) == (&previous.tree, &previous.config) {
            results = worktree.store.load_frozen_json(&previous.results)?;
        } else {
            for check in &policy.checks {
                runner.report_progress(&format!(
                    "Running check `{}` on {}",
                    check.name,
                    abbreviate_id(commit)
                ));
                let result = runner.run_comparison(check, commit, &FileOverlay::new())?;
                results.0.push((compute_check_digest(check), result));
            }
        }
        Ok((freeze_results(worktree, state, &config.checks, revision, &results)?, results))
    };
    let (baseline, baseline_results) = run_checks(&adoption.baseline, &state.baseline)?;
    require_valid_results(GateTrigger::Start, &baseline_results, &policy, Vec::new())
        .context("the checks do not run on the new base; after you correct them, run `gatehouse amend`")?;
    let kept_commit = adoption.kept.as_ref().unwrap_or(&adoption.head);
    if *kept_commit == baseline.commit || !worktree.git.is_ancestor(&baseline.commit, kept_commit)? {
        return Ok((baseline.clone(), baseline));
    }
    let (kept, results) = run_checks(kept_commit, &state.kept)?;
    // HEAD may have work that no stop has evaluated, so it is kept only if it is no worse than the baseline.
    let comparison = CheckComparison {
        policy: &policy,
        baseline: &baseline_results,
        kept: &baseline_results,
        current: &results,
    };
    let is_released = |name: &str| policy.released_tests.iter().any(|released| released == name);
    let has_regression = comparison
        .find_regressions()
        .iter()
        .any(|problem| !problem.get_removed_case().is_some_and(is_released));
    let is_usable = require_valid_results(GateTrigger::Stop, &results, &policy, Vec::new()).is_ok()
        && (adoption.kept.is_some() || !has_regression);
    Ok((baseline.clone(), if is_usable { kept } else { baseline }))
}

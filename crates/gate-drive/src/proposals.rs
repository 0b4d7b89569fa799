//! Commits, scores and rolls back the proposals of `optimize`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_checks::{IsolatedRunner, RunContext, evaluate_change};
use gate_core::checks::CheckResult;
use gate_core::config::{Check, Config};
use gate_core::engine::evaluate_gates;
use gate_core::facts::{Facts, HeadState, ProvidedFacts};
use gate_core::gate_id::GateId;
use gate_core::isolation::IsolationMode;
use gate_core::oracle::{CheckPolicy, CommitCheckResults};
use gate_core::refusal::Refusal;
use gate_core::settings::compute_check_digest;
use gate_core::state::{CheckRun, LoopState};
use gate_core::trigger::GateTrigger;
use gate_git::{WorktreeScan, is_repository};
use gate_loop::Worktree;
use gate_loop::checks::{build_runner_options, freeze_results, load_base, resolve_revision};
use gate_loop::facts::WorktreeFacts;
use gate_loop::guarded_files::is_file_altered;
use gate_loop::loop_directory::ignore_loop_directory;
use gate_loop::preexisting_paths::list_edited_untracked;
use gate_loop::rollback::{PlannedRollback, RollbackOutcome, find_excluded_paths};
use gate_loop::user_files::{
    compare_inventory, find_initially_ignored, load_inventory, restore_archives, update_inventory,
};

/// The stop gates that apply to a proposal. None of them needs the index or a scan of the worktree.
const BOUNDARY_GATES: [GateId; 6] =
    [GateId::State08, GateId::Git09, GateId::Oracle04, GateId::Oracle05, GateId::Oracle06, GateId::Oracle07];

pub struct ProposalEvaluator<'a> {
    worktree: &'a Worktree,
}

/// The committed work of one step.
pub struct StepProposal {
    pub head: String,
    /// The index as the proposer left it, if the commit differs from it.
    staged_tree: Option<String>,
    /// Uncommitted paths that no commit may or can contain.
    withheld_paths: Vec<PathBuf>,
    /// The scan from before the commit.
    scan: WorktreeScan,
}

#[derive(Default)]
pub struct ProposalResult {
    pub check_run: CheckRun,
    pub flaky_tests: Vec<String>,
    /// The reason to reject the proposal.
    pub refusal: Option<Refusal>,
    /// Whether the checks produced a valid result, in which case any refusal is for a regression.
    pub is_valid: bool,
    /// The scan from after the checks, if they ran in the worktree.
    scan: Option<WorktreeScan>,
}

impl<'a> ProposalEvaluator<'a> {
    pub fn new(worktree: &'a Worktree) -> Self {
        Self { worktree }
    }

    /// Fails unless HEAD is on the loop's branch, so that no other branch is committed to or reset.
    fn require_branch(&self, state: &LoopState) -> Result<()> {
        let branch = &state.local.branch;
        let remedy = format!("switch back to `{branch}`, then run the same command again");
        let is_on_branch = self.worktree.git.read_head_state()? == HeadState::OnBranch(branch.clone());
        anyhow::ensure!(
            is_on_branch,
            GateId::State09.build_refusal(format!("HEAD has left `{branch}`"), remedy)
        );
        Ok(())
    }

    /// Whether an untracked or ignored file of the user's changed since the last kept step, and can be restored.
    pub fn has_changed_user_files(&self, state: &LoopState) -> bool {
        let inventory =
            load_inventory(self.worktree).filter(|inventory| inventory.commit == state.kept.commit);
        inventory.is_some_and(|inventory| {
            compare_inventory(self.worktree, &inventory, &[]).list_restorable_paths().next().is_some()
        })
    }

    /// Commits the changes that the proposer left uncommitted.
    pub fn commit_step(&self, state: &LoopState) -> Result<StepProposal> {
        self.require_branch(state)?;
        ignore_loop_directory(self.worktree)?;
        restore_archives(self.worktree)?;
        let (git, message) = (&self.worktree.git, format!("Optimize, step {}", state.round));
        let scan = git.scan_worktree()?;
        let excluded_paths = find_excluded_paths(self.worktree, state, &scan, true)?;
        let commit = git.commit_worktree(&scan, &|path| excluded_paths.contains(path), &message)?;
        Ok(StepProposal {
            head: commit.head,
            staged_tree: commit.staged_tree,
            withheld_paths: commit.withheld_paths,
            scan,
        })
    }

    pub fn score_step(
        &self,
        proposal: &StepProposal,
        state: &LoopState,
        config: &Config,
    ) -> Result<ProposalResult> {
        let (worktree, kept, head) = (self.worktree, &state.kept, &proposal.head);
        let run_context = &RunContext { deadline: None, report_progress: &|_| {} };
        let runner = IsolatedRunner::new(build_runner_options(worktree, state, config, run_context));
        let runs_in_worktree = config.isolation.mode == IsolationMode::Worktree;
        let deleted_input =
            (!runs_in_worktree).then(|| self.find_deleted_input(&runner)).transpose()?.flatten();
        let refusals = self
            .find_uncommittable_work(proposal, state)?
            .into_iter()
            .chain(deleted_input)
            .chain(self.check_boundaries(state).err());
        if let Some(refusal) = refusals.reduce(Refusal::merge_with) {
            return Ok(ProposalResult {
                refusal: Some(refusal),
                ..self.skip_checks(proposal, state, config)?
            });
        }
        if worktree.git.get_tree_id(head)? == kept.tree
            && kept.config == state.settings.config
            && !(runs_in_worktree && self.has_changed_user_files(state))
        {
            return Ok(ProposalResult {
                check_run: CheckRun { commit: head.clone(), ..kept.clone() },
                ..ProposalResult::default()
            });
        }
        let (revision, policy) =
            (resolve_revision(worktree, head)?, CheckPolicy::from_state(state, &config.checks));
        gate_loop::checks::require_recorded_sandbox(state, config)?;
        let evidence = evaluate_change(
            &worktree.git,
            &runner,
            load_base(worktree, state, &revision)?,
            &revision.commit,
            &policy,
        )?;
        let scan = runs_in_worktree.then(|| worktree.git.scan_worktree()).transpose()?;
        let changes = scan.as_ref().map(|scan| self.list_changes_since(head, state, scan)).transpose()?;
        let validation_error = evidence.require_valid_results(&policy, changes.unwrap_or_default()).err();
        let is_valid = validation_error.is_none();
        let comparison =
            evidence.require_no_regression(&policy, &[]).and_then(|()| evidence.require_releases(&policy));
        let refusal = validation_error.or(comparison.err());
        let check_run = freeze_results(worktree, state, &config.checks, revision, &evidence.current)?;
        Ok(ProposalResult { check_run, flaky_tests: evidence.flaky, refusal, is_valid, scan })
    }

    /// Refuses a step that deleted an ignored input of the checks. They have a copy, and would not notice.
    fn find_deleted_input(&self, runner: &IsolatedRunner) -> Result<Option<Refusal>> {
        let Some(inventory) = load_inventory(self.worktree) else { return Ok(None) };
        let (root, diff) = (&self.worktree.layout.root, compare_inventory(self.worktree, &inventory, &[]));
        let is_deleted = |path: &Utf8PathBuf| {
            root.join(path).symlink_metadata().is_err()
                && diff.list_restorable_paths().any(|restorable| restorable.starts_with(path))
        };
        let build_refusal = |path| {
            let problem = format!("the step deleted `{path}`, which was ignored at the start");
            GateId::Git02.build_refusal(problem, "have steps leave it, or delete it and start again")
        };
        Ok(runner.list_captured_paths()?.into_iter().find(is_deleted).map(build_refusal))
    }

    /// Builds the result of a proposal on which the checks do not run.
    pub fn skip_checks(
        &self,
        proposal: &StepProposal,
        state: &LoopState,
        config: &Config,
    ) -> Result<ProposalResult> {
        let build_result = |check: &Check| {
            let broken = Some("it was not run".into());
            (
                compute_check_digest(check),
                CheckResult { name: check.name.clone(), broken, ..CheckResult::default() },
            )
        };
        let results = CommitCheckResults(config.checks.iter().map(build_result).collect());
        let revision = resolve_revision(self.worktree, &proposal.head)?;
        let check_run = freeze_results(self.worktree, state, &config.checks, revision, &results)?;
        Ok(ProposalResult { check_run, ..ProposalResult::default() })
    }

    /// Refuses a step whose commit omits part of its work, or contains what no commit may.
    fn find_uncommittable_work(&self, proposal: &StepProposal, state: &LoopState) -> Result<Vec<Refusal>> {
        let (worktree, git, kept) = (self.worktree, &self.worktree.git, &state.kept.commit);
        let (inventory, mut faults) = (load_inventory(worktree), Vec::new());
        for path in proposal.withheld_paths.iter().chain(&git.find_stray_gitlinks(kept, &proposal.head)?) {
            let name = path.display();
            faults.push(if git.find_entry(kept, path)?.is_some_and(|entry| entry.is_gitlink()) {
                (
                    format!("the step left uncommitted changes in the submodule `{name}`"),
                    "have steps commit in it",
                )
            } else if is_repository(&worktree.layout.root.as_std_path().join(path)) {
                (
                    format!("`{name}` is another repository, and no submodule"),
                    "have steps clone outside the worktree",
                )
            } else {
                (
                    format!("`{name}` cannot be committed: it looks like a secret, or is a stray gitlink"),
                    "have git ignore it",
                )
            });
        }
        let changes = git.diff_commits(kept, &proposal.head)?.into_iter();
        let added_paths: Vec<_> =
            changes.filter(|change| change.before.is_none()).map(|change| change.path).collect();
        let ignored_paths = find_initially_ignored(worktree, state, inventory.as_ref(), kept, &added_paths)?;
        if let Some(path) = added_paths.iter().find(|path| ignored_paths.contains(path)) {
            let problem = format!("the step committed `{}`, which was ignored at the start", path.display());
            faults.push((problem, "if it belongs in the project, commit it, then start again"));
        }
        let edited_path = list_edited_untracked(worktree, state)?.into_iter().next().map(PathBuf::from);
        if let Some(path) =
            edited_path.or_else(|| compare_inventory(worktree, inventory.as_ref()?, &[]).edited_path)
        {
            let problem = format!(
                "the step changed the untracked `{}`; steps may once it is committed or ignored",
                path.display()
            );
            faults.push((problem, "commit it or have git ignore it, then start again"));
        }
        Ok(faults.into_iter().map(|(problem, remedy)| GateId::Git02.build_refusal(problem, remedy)).collect())
    }

    fn check_boundaries(&self, state: &LoopState) -> Result<(), Refusal> {
        // A fact source for `GateTrigger::Tool` starts no git process.
        let source = WorktreeFacts::new(self.worktree, state, GateTrigger::Tool);
        let provided = ProvidedFacts {
            layout: Some(&self.worktree.layout),
            state: Some(state),
            ..ProvidedFacts::default()
        };
        let facts = Facts::new(GateTrigger::Stop, provided, &source);
        evaluate_gates(BOUNDARY_GATES.map(GateId::get_gate), &facts)
    }

    /// Lists the paths that differ from a clean checkout of `commit`, apart from the user's unchanged files.
    fn list_changes_since(
        &self,
        commit: &str,
        state: &LoopState,
        scan: &WorktreeScan,
    ) -> Result<Vec<String>> {
        let (worktree, git) = (self.worktree, &self.worktree.git);
        let has_moved = git.read_head_commit()? != commit
            || git.read_head_state()? != HeadState::OnBranch(state.local.branch.clone());
        let (excluded_paths, edited_paths) =
            (find_excluded_paths(worktree, state, scan, true)?, list_edited_untracked(worktree, state)?);
        let dirty = scan.list_dirty_paths().into_iter().filter(|path| !excluded_paths.contains(path));
        let guarded = state
            .local
            .guarded_files
            .iter()
            .filter(|file| is_file_altered(worktree, file))
            .map(|file| &file.path);
        let paths =
            dirty.map(PathBuf::as_path).chain(guarded.chain(&edited_paths).map(|path| path.as_std_path()));
        let names = paths.map(Path::display).map(|path| format!("`{path}`"));
        Ok(has_moved.then(|| "HEAD".to_owned()).into_iter().chain(names).collect())
    }

    /// Records the worktree, as `proposal` left it, as the target of later rollbacks.
    pub fn keep_step(&self, proposal: &StepProposal, result: &ProposalResult) -> Result<()> {
        update_inventory(self.worktree, result.scan.as_ref().unwrap_or(&proposal.scan))
    }

    pub fn roll_back_step(
        &self,
        proposal: &StepProposal,
        result: &ProposalResult,
        state: &LoopState,
    ) -> Result<RollbackOutcome> {
        self.require_branch(state)?;
        let scan = match &result.scan {
            Some(scan) => scan,
            None => &self.worktree.git.scan_worktree()?,
        };
        PlannedRollback::new(self.worktree, state, &state.kept.commit, scan, proposal.staged_tree.as_deref())?
            .apply_plan(self.worktree, state)
    }

    /// Returns to the last kept commit, unless the worktree is already in that state.
    pub fn roll_back_unscored_work(&self, state: &LoopState) -> Result<Option<RollbackOutcome>> {
        self.require_branch(state)?;
        let (worktree, kept, scan) = (self.worktree, &state.kept.commit, self.worktree.git.scan_worktree()?);
        if !self.has_changed_user_files(state) && self.list_changes_since(kept, state, &scan)?.is_empty() {
            return update_inventory(worktree, &scan).map(|()| None);
        }
        PlannedRollback::new(worktree, state, kept, &scan, None)?.apply_plan(worktree, state).map(Some)
    }
}

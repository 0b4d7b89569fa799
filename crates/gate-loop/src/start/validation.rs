//! Gathers the facts for the start gates and evaluates them, for `start` and `amend`.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{Config, ReviewerKind};
use gate_core::digest::Digest;
use gate_core::engine::evaluate_stage;
use gate_core::facts::{DirtyEntry, EmptyFactSource, Facts, ProvidedFacts, StartRequest};
use gate_core::gate::GateStage;
use gate_core::settings::{GuardedFile, GuardedFileRole, LocalSettings};
use gate_core::state::{LoopOwner, LoopState};
use gate_core::trigger::GateTrigger;
use gate_os::environment;

use super::StartOptions;
use crate::Worktree;
use crate::facts::{PendingSettings, WorktreeFacts};
use crate::freeze::{LoopInputs, PlanInput, is_plan_modified, read_loop_inputs};
use crate::hook_settings::get_worktree_paths;
use crate::loop_directory::require_free_loop_directory;

/// The inputs of a start that passed the gates.
pub(super) struct ValidatedStart {
    pub inputs: LoopInputs,
    pub base: String,
    pub base_branch: Option<String>,
    pub uncommitted: Vec<DirtyEntry>,
}

pub(super) fn open_worktree(cwd: &Utf8Path) -> Result<Worktree> {
    let worktree = Worktree::find_enclosing(cwd).and_then(|worktree| {
        worktree.git.require_version()?;
        worktree.git.open_repository()?;
        worktree.git.read_head_commit().context("the repository has no commit")?;
        Ok(worktree)
    });
    let repository_error = worktree.as_ref().err().map(ToString::to_string);
    let request = StartRequest { repository_error, ..StartRequest::default() };
    let provided = ProvidedFacts { request: Some(&request), ..ProvidedFacts::default() };
    evaluate_stage(GateStage::Opening, &Facts::new(GateTrigger::Start, provided, &EmptyFactSource))?;
    worktree
}

fn select_plan_input<'a>(path: Option<&'a Utf8Path>, options: &StartOptions) -> PlanInput<'a> {
    let generate_plan = |goal| PlanInput::Text(gate_text::plan::generate_plan_from_goal(goal));
    match (path, options.goal.as_deref()) {
        (Some(path), _) => PlanInput::File(path),
        (None, Some(goal)) => generate_plan(goal),
        (None, None) if options.optimize.is_some() => generate_plan("Improve the score of the checks."),
        (None, None) => generate_plan("The changes since the base are correct and fit to merge."),
    }
}

/// Reads the inputs and evaluates the start gates. `is_work_locked` is set if another process has the work lock.
pub(super) fn validate_start(
    worktree: &Worktree,
    cwd: &Utf8Path,
    options: &StartOptions,
    is_work_locked: bool,
) -> Result<ValidatedStart> {
    let plan_path = options.plans.first().map(|path| cwd.join(path));
    let mut inputs = read_loop_inputs(
        worktree,
        select_plan_input(plan_path.as_deref(), options),
        options.config_overrides.clone(),
    );
    let (head, config) = (worktree.git.read_head_commit()?, inputs.config.as_ref().ok());
    let base = config.map_or(Ok((head.clone(), None)), |config| find_review_base(worktree, config, &head));
    let request = StartRequest {
        loop_active: is_work_locked || worktree.store.load_state().has_active_loop(),
        plan_count: options.plans.len() + usize::from(options.goal.is_some()),
        needs_plan: options.optimize.is_none() && !config.is_some_and(|config| config.skip_impl),
        base_error: base.as_ref().err().map(ToString::to_string),
        needs_reviewer: options.optimize.is_none(),
        needs_hooks: needs_installed_hooks(worktree, &options.owner),
        ..StartRequest::default()
    };
    let uncommitted = evaluate_start_gates(worktree, &mut inputs, request, false)?;
    let (base, base_branch) = base?;
    Ok(ValidatedStart { inputs, base, base_branch, uncommitted })
}

/// Returns `false` for a driver, which uses no hooks, and for a session whose hooks the plugin provides.
fn needs_installed_hooks(worktree: &Worktree, owner: &LoopOwner) -> bool {
    let session = match owner {
        LoopOwner::Driver => return false,
        LoopOwner::Session(id) => Some(id.clone()),
        LoopOwner::Unclaimed => {
            environment::read_variable("CLAUDE_CODE_SESSION_ID").map(Digest::compute_short_hash)
        }
    };
    !session.is_some_and(|id| gate_wiring::plugin::is_plugin_session(&get_worktree_paths(worktree), &id))
}

/// Returns the base commit of the code review, and the branch from which it was derived, if any.
fn find_review_base(worktree: &Worktree, config: &Config, head: &str) -> Result<(String, Option<String>)> {
    let branch = match &config.base_branch {
        Some(branch) => branch.clone(),
        None if config.skip_impl => {
            worktree.git.find_default_branch()?.context("there is no default branch to compare with")?
        }
        None => return Ok((head.to_owned(), None)),
    };
    let branch_commit = worktree.git.resolve_commit(&format!("refs/heads/{branch}"))?;
    let branch_commit = branch_commit.with_context(|| format!("there is no local branch `{branch}`"))?;
    let base = worktree
        .git
        .find_merge_base(&branch_commit, head)?
        .with_context(|| format!("HEAD shares no history with `{branch}`"))?;
    Ok((base, Some(branch)))
}

/// Evaluates the start gates on `inputs`, and returns the uncommitted entries.
pub(crate) fn evaluate_start_gates(
    worktree: &Worktree,
    inputs: &mut LoopInputs,
    request: StartRequest,
    is_amendment: bool,
) -> Result<Vec<DirtyEntry>> {
    let to_guarded_file = |path: &Utf8PathBuf| GuardedFile {
        role: GuardedFileRole::Plan,
        path: path.clone(),
        fingerprint: Digest::default(),
        copy: None,
    };
    let local = LocalSettings {
        guarded_files: inputs.source_path.iter().map(to_guarded_file).collect(),
        ..LocalSettings::default()
    };
    let state = LoopState { local, ..LoopState::default() };
    let mut fact_source = WorktreeFacts::new(worktree, &state, GateTrigger::Start);
    let host_problems = list_host_problems(worktree, inputs.config.as_ref().ok(), &request);
    let uncommitted = fact_source.list_uncommitted();
    let is_modified =
        !is_amendment && uncommitted.as_ref().is_ok_and(|entries| is_plan_modified(inputs, entries));
    inputs.plan_file.iter_mut().for_each(|file| file.modified = is_modified);
    let request = StartRequest {
        config_error: inputs.config.as_ref().err().cloned(),
        plan_file: inputs.plan_file.clone(),
        plan_text: Some(inputs.plan_text.clone()),
        ..request
    };
    let (config, plan) = (inputs.config.as_ref().ok(), inputs.plan.as_ref());
    fact_source.pending_settings =
        Some(PendingSettings { config, plan, host_problems, may_be_dirty: is_amendment });
    evaluate_stage(
        GateStage::Mechanical,
        &fact_source.build_facts(ProvidedFacts { request: Some(&request), ..ProvidedFacts::default() }),
    )?;
    Ok(uncommitted?)
}

fn list_host_problems(worktree: &Worktree, config: Option<&Config>, request: &StartRequest) -> Vec<String> {
    let mut problems = if request.needs_hooks {
        gate_wiring::list_project_problems(&get_worktree_paths(worktree))
    } else {
        Vec::new()
    };
    let write_result = worktree
        .store
        .freeze_without_sync("")
        .and_then(|_| worktree.store.create_anchor_directory())
        .and_then(|directory| {
            environment::write_in_state_directory(&directory, |path| tempfile::tempfile_in(path))
                .with_context(|| format!("cannot write in {directory}"))
        });
    problems.extend(write_result.err().map(|error| format!("the store is not writable: {error:#}")));
    problems.extend(require_free_loop_directory(worktree).err().map(|error| error.to_string()));
    if config.is_some_and(|config| config.agent_teams)
        && !gate_hosts::is_teams_mode_enabled(environment::read_variable)
    {
        problems
            .push("teams mode needs CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1 in the host's environment".into());
    }
    let has_gating_check = |config: &Config| config.checks.iter().any(|check| check.gate);
    let is_unreviewed =
        |config: &Config| !request.needs_reviewer || config.reviewer.kind == Some(ReviewerKind::None);
    if config.is_some_and(|config| is_unreviewed(config) && !has_gating_check(config)) {
        problems.push("with no reviewer, gatehouse.toml or the plan must give a check".into());
    }
    problems
}

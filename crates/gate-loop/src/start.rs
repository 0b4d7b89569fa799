//! Starts a loop: validates and freezes its inputs, runs the baseline checks and begins round 0.

mod validation;

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gate_checks::RunContext;
use gate_core::digest::Digest;
use gate_core::facts::HeadState;
use gate_core::layout::LoopFile;
use gate_core::ledger::LedgerEvent;
use gate_core::settings::{LocalSettings, OptimizeSettings};
use gate_core::state::{LoopOwner, LoopState, SCHEMA_VERSION};
use gate_store::{EntryDraft, generate_loop_id};
use gate_text::plan::Plan;

pub(crate) use self::validation::evaluate_start_gates;
use self::validation::{ValidatedStart, open_worktree, validate_start};
use crate::Worktree;
use crate::analysis::run_initial_analyses;
use crate::baseline::run_baseline;
use crate::budget::require_measurable_cost;
use crate::ending::write_pending_views;
use crate::freeze::freeze_inputs;
use crate::loop_directory::{prepare_loop_directory, read_loop_text};
use crate::planning_guard::end_planning;
use crate::preexisting_paths::{load_preexisting_paths, record_preexisting_paths};
use crate::review::review_plan;
use crate::user_files::create_inventory;
use crate::views::refresh_views;

#[derive(Default)]
pub struct StartOptions {
    pub plans: Vec<Utf8PathBuf>,
    pub goal: Option<String>,
    /// Config values from the command line, which override those in `gatehouse.toml`.
    pub config_overrides: toml::Table,
    /// The globs of `--allow-failing`.
    pub allow_failing: Vec<String>,
    pub allow_test_changes: Vec<String>,
    pub quick: bool,
    pub owner: LoopOwner,
    /// Whether a driver runs the builder and can measure its cost.
    pub builder_reports_cost: bool,
    pub optimize: Option<OptimizeSettings>,
}

pub struct StartedLoop {
    pub worktree: Worktree,
    pub state: LoopState,
    pub plan: Plan,
    /// The files that were uncommitted at the start, which the builder need not commit.
    pub preexisting_paths: Vec<Utf8PathBuf>,
}

/// Starts a loop in the worktree that encloses `cwd`. If a gate fails, the error is a [`gate_core::refusal::Refusal`].
pub fn start_loop(cwd: &Utf8Path, options: StartOptions, run_context: &RunContext) -> Result<StartedLoop> {
    let worktree = open_worktree(cwd)?;
    write_pending_views(&worktree);
    // A lock error is ignored here, because a start gate reports an unwritable store.
    let work_lock = worktree.store.try_acquire_work_lock().ok();
    let validated = validate_start(&worktree, cwd, &options, matches!(work_lock, Some(None)))?;
    let mut state = build_initial_state(&worktree, &validated, &options)?;
    require_measurable_cost(&state.settings, options.builder_reports_cost)?;
    let inputs = validated.inputs;
    let (config, mut plan) =
        (inputs.config.map_err(anyhow::Error::msg)?, inputs.plan.context("there is no plan")?);

    let start_time = SystemTime::now();
    let baseline = run_baseline(&worktree, &mut state, &config, run_context, &mut plan.warnings)?;
    let preexisting_paths = load_preexisting_paths(&worktree, &state.local)?.list_paths();
    plan.update_untested_warning(|id| {
        config.checks.iter().any(|check| check.criteria.iter().any(|criterion_id| criterion_id == id))
    });
    let plan_reviewed = state.settings.reviewer.is_some() && !state.settings.skip_impl && !options.quick;
    let usage = plan_reviewed.then(|| review_plan(&worktree, &state, &config, run_context)).transpose()?;
    plan.warnings.extend(prepare_loop_directory(&worktree)?);
    create_inventory(&worktree, &state, &config, start_time)?;
    let event = LedgerEvent::Started {
        schema_version: SCHEMA_VERSION,
        settings: Box::new(state.settings),
        local: Box::new(state.local),
        owner: options.owner,
        baseline,
        plan_reviewed,
        lessons: Digest::compute_short_hash(read_loop_text(&worktree, LoopFile::Lessons)),
    };
    let state =
        worktree.store.begin_loop(generate_loop_id(), EntryDraft { usage, ..EntryDraft::new(event) })?;
    worktree.store.clear_block_count();
    end_planning(&worktree);
    crate::rules::refresh_cache(&worktree);
    refresh_views(&worktree, &state)?;
    let analysis_warnings =
        run_initial_analyses(&worktree, &state, &config, &plan, work_lock.flatten().as_ref(), run_context)?;
    plan.warnings.extend(analysis_warnings);
    Ok(StartedLoop { worktree, state, plan, preexisting_paths })
}

/// Freezes the validated inputs and returns the initial state, which is not yet recorded in the ledger.
fn build_initial_state(
    worktree: &Worktree,
    validated: &ValidatedStart,
    options: &StartOptions,
) -> Result<LoopState> {
    let HeadState::OnBranch(branch) = worktree.git.read_head_state()? else {
        bail!("HEAD has left its branch")
    };
    let local = LocalSettings {
        branch,
        base_branch: validated.base_branch.clone(),
        preexisting_paths: worktree.store.freeze_json(&record_preexisting_paths(
            worktree,
            &validated.uncommitted,
            options.optimize.is_some(),
        )?)?,
        options: worktree.store.freeze_content(toml::to_string(&options.config_overrides)?)?,
        anchor_directory: worktree.store.create_anchor_directory()?,
        ..LocalSettings::default()
    };
    let (mut settings, local) = freeze_inputs(worktree, &validated.inputs, validated.base.clone(), local)?;
    (settings.allow_failing, settings.optimize) = (!options.allow_failing.is_empty(), options.optimize);
    settings.quick = options.quick;
    settings.allow_failing_globs.clone_from(&options.allow_failing);
    settings.allow_test_changes.clone_from(&options.allow_test_changes);
    settings.reviewer = settings.reviewer.filter(|_| options.optimize.is_none());
    Ok(LoopState { settings, local, ..LoopState::default() })
}

//! Replaces a loop's frozen plan, config or wiring with the edited version.

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gate_checks::{IsolatedRunner, RunContext};
use gate_core::facts::StartRequest;
use gate_core::ledger::LedgerEvent;
use gate_core::settings::{GuardedFile, GuardedFileRole, LocalSettings, LoopSettings};
use gate_core::state::{LoopOwner, LoopPhase, LoopState};
use gate_store::EntryDraft;

use crate::Worktree;
use crate::checks::build_runner_options;
use crate::freeze::{PlanInput, freeze_inputs, read_loop_inputs};
use crate::guarded_files::{guard_wiring_files, read_attributes};
use crate::plan_amendments::mark_amendment_unread;
use crate::start::evaluate_start_gates;
use crate::views::refresh_views;

/// Validated and frozen settings that await the user's confirmation.
pub struct PendingAmendment {
    previous_state: LoopState,
    settings: LoopSettings,
    local: LocalSettings,
    copies_inputs: bool,
    /// A description of each change, for the confirmation prompt and the ledger.
    pub changes: Vec<String>,
}

/// Rereads, validates and freezes the plan and the config. An absolute `plan_path` replaces the loop's plan.
pub fn prepare_amendment(worktree: &Worktree, plan_path: Option<&Utf8Path>) -> Result<PendingAmendment> {
    let previous_state = worktree.store.load_active_state()?;
    ensure!(
        previous_state.phase != LoopPhase::Methodology,
        "the outcome is settled, so there is nothing left to amend"
    );
    let source_path =
        previous_state.local.get_plan_source().map(|file| worktree.layout.root.join(&file.path));
    let plan_input = match plan_path.or(source_path.as_deref()) {
        Some(path) => PlanInput::File(path),
        None => PlanInput::Text(worktree.store.load_plan_text(&previous_state)?),
    };
    let mut inputs = read_loop_inputs(
        worktree,
        plan_input,
        worktree.store.load_frozen_text(&previous_state.local.options)?.parse()?,
    );
    let request = StartRequest {
        plan_count: 1,
        needs_reviewer: previous_state.settings.optimize.is_none(),
        ..StartRequest::default()
    };
    evaluate_start_gates(worktree, &mut inputs, request, true)?;
    let (frozen_settings, local) =
        freeze_inputs(worktree, &inputs, previous_state.settings.base.clone(), previous_state.local.clone())?;
    let previous_settings = &previous_state.settings;
    let reviewer = frozen_settings.reviewer.filter(|_| previous_settings.optimize.is_none());
    let settings = LoopSettings {
        skip_impl: previous_settings.skip_impl,
        quick: previous_settings.quick,
        allow_failing: previous_settings.allow_failing,
        allow_failing_globs: previous_settings.allow_failing_globs.clone(),
        allow_test_changes: previous_settings.allow_test_changes.clone(),
        optimize: previous_settings.optimize,
        qualified_case_names: previous_settings.qualified_case_names,
        reviewer,
        ..frozen_settings
    };
    // `run` checks its own builder before each turn.
    let is_run_loop = previous_state.owner == LoopOwner::Driver && settings.optimize.is_none();
    crate::budget::require_measurable_cost(
        &settings,
        is_run_loop || previous_settings.max_cost_usd.is_some(),
    )?;
    let mut changes = describe_differences(&previous_state, &settings, &local);
    let copies_inputs = inputs.config.is_ok_and(|config| !config.isolation.copy.is_empty());
    changes.extend(copies_inputs.then(|| "the files in `isolation.copy` are copied again".to_owned()));
    Ok(PendingAmendment { previous_state, settings, local, copies_inputs, changes })
}

pub fn apply_amendment(
    worktree: &Worktree,
    PendingAmendment { previous_state, settings, local, copies_inputs, changes }: PendingAmendment,
) -> Result<LoopState> {
    if copies_inputs {
        let config = worktree.store.load_frozen_json(&settings.config)?;
        let run_context = &RunContext { deadline: None, report_progress: &|_| {} };
        IsolatedRunner::new(build_runner_options(worktree, &previous_state, &config, run_context))
            .recapture_requested_inputs()?;
    }
    if settings.plan != previous_state.settings.plan {
        mark_amendment_unread(worktree, &previous_state)?;
    }
    let event = LedgerEvent::Amended { settings: Box::new(settings), local: Box::new(local) };
    let state = worktree
        .store
        .append_if_unchanged(&previous_state, EntryDraft { notes: changes, ..EntryDraft::new(event) })?
        .context("the loop changed meanwhile; run the command again")?;
    refresh_views(worktree, &state)?;
    Ok(state)
}

/// Records the current wiring files as the guarded ones, after the user runs `install` during a loop.
pub fn accept_wiring(worktree: &Worktree) -> Result<()> {
    let Ok(state) = worktree.store.load_active_state() else { return Ok(()) };
    let mut local = state.local.clone();
    local.guarded_files.retain(|file| file.role != GuardedFileRole::Wiring);
    let wiring_files = guard_wiring_files(worktree)?;
    local.guarded_file_attributes.retain(|path, _| wiring_files.iter().all(|file| file.path != *path));
    local.guarded_file_attributes.extend(read_attributes(&worktree.layout.root, &wiring_files));
    local.guarded_files.extend(wiring_files);
    if describe_differences(&state, &state.settings, &local).is_empty() {
        return Ok(());
    }
    let changes = vec!["the hooks were installed again".into()];
    apply_amendment(
        worktree,
        PendingAmendment {
            settings: state.settings.clone(),
            previous_state: state,
            local,
            copies_inputs: false,
            changes,
        },
    )
    .map(drop)
}

fn describe_differences(
    previous_state: &LoopState,
    settings: &LoopSettings,
    local: &LocalSettings,
) -> Vec<String> {
    let previous_settings = &previous_state.settings;
    let describe_missing = |ids: &[String], other_ids: &[String], verb: &str| {
        ids.iter()
            .filter(|id| !other_ids.contains(id))
            .map(|id| format!("{id} is {verb}"))
            .collect::<Vec<_>>()
    };
    let mut changes = [
        describe_missing(&previous_settings.criteria, &settings.criteria, "dropped"),
        describe_missing(&settings.criteria, &previous_settings.criteria, "added"),
    ]
    .concat();
    let comparisons = [
        (settings.goal != previous_settings.goal, "the goal or criteria change"),
        (settings.plan != previous_settings.plan, "the plan changes"),
        (
            settings.planned_test_changes != previous_settings.planned_test_changes,
            "the list of tests that may change is different",
        ),
        (settings.checks != previous_settings.checks, "the checks change"),
        (settings.config != previous_settings.config, "the config changes"),
    ];
    changes.extend(
        comparisons
            .into_iter()
            .filter(|(differs, _)| *differs)
            .map(|(_, description)| description.to_owned()),
    );
    let is_changed = |file: &&GuardedFile| {
        previous_state.local.guarded_files.iter().all(|previous_file| {
            (&previous_file.path, &previous_file.fingerprint) != (&file.path, &file.fingerprint)
        })
    };
    changes.extend(
        local
            .guarded_files
            .iter()
            .filter(is_changed)
            .map(|file| format!("{} is taken as it now is", file.path)),
    );
    changes
}

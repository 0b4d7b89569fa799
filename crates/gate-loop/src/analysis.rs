//! Runs the plan's `analyze` tasks with the reviewer's model and stores the results for the builder.
//! Every implementation review also receives these tasks, so one that the builder never requests is still covered.

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_checks::RunContext;
use gate_core::config::Config;
use gate_core::state::LoopState;
use gate_os::disk;
use gate_store::{LOCK_TOKEN_VARIABLE, WorkLock};
use gate_text::plan::{Plan, PlanTask};
use serde_json::json;

use crate::analysis_tasks::{get_result_path, list_delegated_tasks};
use crate::model_client::{create_model_client, map_in_parallel, record_consultation};
use crate::views::refresh_views;
use crate::{Worktree, prompts};

/// The maximum number of analyses that `start` runs. The builder requests the remaining ones.
const MAX_INITIAL_ANALYSES: usize = 6;

/// Runs `tasks` in parallel, and returns the text of each result and the path of its file.
pub fn run_analyses(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    tasks: &[&PlanTask],
    work_lock: Option<&WorkLock>,
) -> Result<Vec<Result<(String, Utf8PathBuf)>>> {
    let mut model = create_model_client(worktree, config.reviewer.clone());
    model.variables.extend(work_lock.map(|work_lock| (LOCK_TOKEN_VARIABLE, work_lock.token.clone())));
    let plan = worktree.store.load_plan_text(state)?;
    let responses = map_in_parallel(tasks, |task| {
        let prompt =
            prompts::render_template("analyze", json!({"plan": plan, "task": task, "config": config}));
        prompt.map(|prompt| model.send_prompt("analyze", &prompt, None))
    });
    let store_result = |(task, response): (&&PlanTask, Result<_>)| {
        let ((text, usage), path): ((Result<String>, _), _) = (response?, get_result_path(state, task));
        // The builder's sandbox may deny writes to the ledger, which must not discard the response.
        let _ = record_consultation(worktree, &format!("task {}", task.id), usage);
        let text = text?;
        disk::write_atomically(&worktree.layout.root.join(&path), &text)?;
        Ok((text, path))
    };
    Ok(tasks.iter().zip(responses).map(store_result).collect())
}

/// Runs the analyses that depend on no other task. Returns a warning for each one that failed.
pub(crate) fn run_initial_analyses(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    plan: &Plan,
    work_lock: Option<&WorkLock>,
    run_context: &RunContext,
) -> Result<Vec<String>> {
    let ready_tasks: Vec<_> =
        list_delegated_tasks(state, plan).filter(|task| !task.waits).take(MAX_INITIAL_ANALYSES).collect();
    if ready_tasks.is_empty() {
        return Ok(Vec::new());
    }
    (run_context.report_progress)("Giving the tasks tagged `analyze` to the reviewer's model");
    let results = run_analyses(worktree, state, config, &ready_tasks, work_lock)?;
    refresh_views(worktree, state)?;
    let format_warning = |(task, result): (&&PlanTask, Result<_>)| {
        Some(format!("{} is left for the builder to ask for: {:#}", task.id, result.err()?))
    };
    Ok(ready_tasks.iter().zip(results).filter_map(format_warning).collect())
}

//! The plan's `analyze` tasks, and the files that store their results.

use camino::Utf8PathBuf;
use gate_core::digest::Digest;
use gate_core::layout::LOOP_DIRECTORY;
use gate_core::state::LoopState;
use gate_core::text::quote_shell_word;
use gate_text::plan::{Plan, PlanTask};
use serde_json::{Value, json};

use crate::Worktree;

/// Returns the result's path relative to the worktree root. It contains a hash of `task`, so an amended
/// task has a new path.
pub(crate) fn get_result_path(state: &LoopState, task: &PlanTask) -> Utf8PathBuf {
    let name: String = task.id.chars().filter(|character| character.is_alphanumeric()).take(20).collect();
    let short_hash = Digest::compute_short_hash(format!("{}\n{}", task.id, task.text));
    format!("{LOOP_DIRECTORY}/asks/{}/{name}-{}.md", state.id, &short_hash[..6]).into()
}

/// Returns the template value of each delegated task, with its shell-quoted id and its result path, if any.
pub(crate) fn describe_analyses(worktree: &Worktree, state: &LoopState, plan: &Plan) -> Vec<Value> {
    let describe_task = |task: &PlanTask| {
        let result_path =
            Some(get_result_path(state, task)).filter(|path| worktree.layout.root.join(path).is_file());
        json!({"id": task.id, "word": quote_shell_word(&task.id), "text": task.text, "result": result_path})
    };
    list_delegated_tasks(state, plan).map(describe_task).collect()
}

/// Returns the `analyze` tasks of `plan`, or none if the loop has no reviewer or skips implementation.
pub(crate) fn list_delegated_tasks<'a>(
    state: &LoopState,
    plan: &'a Plan,
) -> impl Iterator<Item = &'a PlanTask> {
    let has_model = state.settings.reviewer.is_some() && !state.settings.skip_impl;
    plan.tasks.iter().filter(move |task| task.analyze && has_model)
}

//! Runs the checks on the two snapshots of a turn, as `gatehouse evaluate` does on two commits.

use anyhow::Result;
use camino::Utf8Path;
use gate_checks::{CachingRunner, IsolatedRunner, RunContext, detect_base_checks, evaluate_finished_change};
use gate_core::always_on::{describe_inconclusive_checks, describe_weakened_tests, require_no_broken_tests};
use gate_core::config::{CONFIG_FILE_NAME, Config, ResultFormat};
use gate_core::oracle::CheckPolicy;
use gate_core::refusal::Refusal;
use gate_git::GitRepository;

use crate::Worktree;

#[derive(Default)]
pub struct TurnEvaluation {
    pub refusal: Option<Refusal>,
    /// Lines for the user, which refuse nothing.
    pub notes: Vec<String>,
}

pub fn evaluate_turn(
    worktree: &Worktree,
    config: &Config,
    [before, after]: [&str; 2],
    run_context: &RunContext,
) -> Result<TurnEvaluation> {
    let (git, mut config) = (&worktree.git, config.clone());
    if config.checks.is_empty() {
        // The worktree's dependencies suffice, so no detected `setup` has to reach the network.
        let setup = config.setup.clone();
        detect_base_checks(git, before, &mut config)?;
        config.setup = setup;
    }
    let mut checks = config.checks.clone();
    checks.retain(|check| check.gate && !check.sealed && check.format != ResultFormat::Score);
    if checks.is_empty() {
        let note = format!("No test ran, because none was detected; add a [[check]] to {CONFIG_FILE_NAME}");
        return Ok(TurnEvaluation { refusal: None, notes: vec![note] });
    }
    let policy = CheckPolicy { checks, omits_advice: true, ..CheckPolicy::default() };
    let runner = IsolatedRunner::without_loop(git, &config, run_context);
    let runner = CachingRunner::new(runner, git, &config, true)?;
    // The evaluation's own refusal is for `complete`, which also requires new and old failures to be fixed.
    let evidence = evaluate_finished_change(git, &runner, before, after, &policy)?.evidence;
    runner.save_results();

    let mut edited_test_paths = Vec::new();
    for path in &evidence.tests.changed_test_paths {
        edited_test_paths.extend(has_deleted_lines(git, [before, after], path)?.then(|| path.to_string()));
    }
    let comparison = evidence.compare_results(&policy);
    let notes = [
        describe_weakened_tests(&evidence.tests, edited_test_paths),
        describe_inconclusive_checks(&comparison),
    ];
    Ok(TurnEvaluation { refusal: require_no_broken_tests(&comparison).err(), notes: notes.concat() })
}

/// Whether the change to `path` does more than add lines. A weaker assertion may pass on both sources, so no
/// test result would show it.
fn has_deleted_lines(git: &GitRepository, [before, after]: [&str; 2], path: &Utf8Path) -> Result<bool> {
    let Some(old_content) = git.read_file_at(before, path)? else { return Ok(false) };
    let new_content = git.read_file_at(after, path)?.unwrap_or_default();
    let patch = git2::Patch::from_buffers(&old_content, None, &new_content, None, None)?;
    let (_, _, deleted_count) = patch.line_stats()?;
    Ok(deleted_count > 0)
}

//! The gate catalog, which the engine, `explain` and the generated docs read, and the helpers that build
//! faults.

mod artifact;
mod done;
mod env;
mod evidence;
mod git;
mod guarded_files;
mod lesson;
mod oracle;
mod plan;
mod review;
mod round;
mod rule_integrity;
mod rules;
mod session;
mod state;

use camino::Utf8Path;

pub use self::done::is_source_file;
use self::guarded_files::check_guarded_files;
pub(crate) use self::oracle::describe_check_problems;
use crate::call::FileAccess;
use crate::facts::{FactResult, Facts};
use crate::gate::{Gate, GateFault, GateResult};
use crate::layout::LoopFile;

pub const GATES: [&[Gate]; 13] = [
    state::GATES,
    plan::GATES,
    round::GATES,
    git::GATES,
    review::GATES,
    session::GATES,
    artifact::GATES,
    lesson::GATES,
    env::GATES,
    done::GATES,
    oracle::GATES,
    evidence::GATES,
    rules::GATES,
];

const PASS: GateResult = Ok(Vec::new());

fn build_fault(problem: impl Into<String>, remedy: impl Into<String>) -> GateFault {
    GateFault { problem: problem.into(), remedy: remedy.into(), ..GateFault::default() }
}

fn report_fault(problem: impl Into<String>, remedy: impl Into<String>) -> GateResult {
    Ok(vec![build_fault(problem, remedy)])
}

/// Passes if `condition` is true, and otherwise reports one fault.
fn require_condition(condition: bool, problem: impl Into<String>, remedy: impl Into<String>) -> GateResult {
    if condition { PASS } else { report_fault(problem, remedy) }
}

/// Reports one fault for each of `problems`, all with the same `remedy`.
fn report_faults(problems: impl IntoIterator<Item = impl Into<String>>, remedy: &str) -> GateResult {
    Ok(problems.into_iter().map(|problem| build_fault(problem, remedy)).collect())
}

/// Reports one fault for each of `paths`. Its text is the path followed by `problem`.
fn report_paths(
    paths: impl IntoIterator<Item = impl std::fmt::Display>,
    problem: &str,
    remedy: &str,
) -> GateResult {
    Ok(paths
        .into_iter()
        .map(|path| build_fault(format!("`{path}` {problem}"), remedy).with_path(path))
        .collect())
}

/// Reports a fault for each file access of the call that matches `is_denied`. The fault's text is the path
/// followed by `problem`.
fn deny_accesses(
    facts: &Facts,
    is_denied: impl Fn(&FileAccess) -> FactResult<bool>,
    problem: &str,
    format_remedy: &dyn Fn() -> String,
) -> GateResult {
    let mut faults = Vec::new();
    for access in &facts.get_call()?.file_accesses {
        if is_denied(access)? {
            let path = facts.get_layout()?.to_display_path(&access.path);
            faults.push(build_fault(format!("`{path}` {problem}"), format_remedy()).with_path(path));
        }
    }
    faults.dedup();
    Ok(faults)
}

/// Applies [`deny_accesses`] to paths in the loop directory, passing their [`LoopFile`] to `is_denied`.
fn deny_loop_file_accesses(
    facts: &Facts,
    is_denied: impl Fn(&FileAccess, LoopFile) -> bool,
    problem: &str,
    format_remedy: &dyn Fn() -> String,
) -> GateResult {
    let layout = facts.get_layout()?;
    deny_accesses(
        facts,
        |access| Ok(layout.classify_path(&access.path).is_some_and(|file| is_denied(access, file))),
        problem,
        format_remedy,
    )
}

/// Returns whether git ignores the loop directory.
fn is_loop_directory_ignored(facts: &Facts) -> FactResult<bool> {
    let has_own_ignore_rule = facts.read_loop_file(LoopFile::Ignore)?.trim_end() == "*";
    Ok(has_own_ignore_rule || facts.is_ignored(LoopFile::Tracker.to_string().as_ref())?)
}

/// Returns whether the `exclude_patterns` of `git clean -e` protect `relative_path`. They do not under
/// `-X`, where `cleans_untracked` is false.
fn is_excluded_from_clean(
    exclude_patterns: &[String],
    cleans_untracked: bool,
    relative_path: &Utf8Path,
) -> bool {
    cleans_untracked && crate::globs::matches_path(exclude_patterns, relative_path)
}

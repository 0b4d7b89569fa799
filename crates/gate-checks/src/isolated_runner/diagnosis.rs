//! Explains a check that fails in the checkout because of something that only the worktree has.

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::Result;
use gate_checkout::{FileOverlay, InputCapture, MissingEntry, OverlayEntry, list_missing_entries};
use gate_core::checks::{CaseOutcome, CheckResult};
use gate_core::config::Check;
use gate_core::gate_id::GateId;
use gate_core::oracle::{filter_cases, is_passing};
use gate_core::refusal::Refusal;
use gate_core::text::to_single_line;
use gate_git::{build_command, run_search};

use super::workspace::SETUP_FAILURE_PREFIX;
use super::{InputSource, IsolatedRunner, RunVariant, RunnerOptions};
use crate::CheckRunner;

const MAX_LISTED_PATHS: usize = 5;
const MAX_PATH_BYTES: usize = 120;
pub(super) const WORKTREE_MODE_LINE: &str = "`mode = \"worktree\"` under `[isolation]`";

pub fn format_path_list(paths: impl IntoIterator<Item = impl Display>) -> String {
    let mut paths = paths.into_iter();
    let names = paths.by_ref().take(MAX_LISTED_PATHS);
    let names: Vec<_> =
        names.map(|path| format!("`{}`", to_single_line(&path.to_string(), MAX_PATH_BYTES))).collect();
    match paths.count() {
        0 => names.join(", "),
        remaining_count => format!("{} and {remaining_count} more", names.join(", ")),
    }
}

fn find_missing(
    options: &RunnerOptions,
    capture: &InputCapture,
    check: &Check,
    result: &CheckResult,
) -> Result<Vec<MissingEntry>> {
    list_missing_entries(options.git, capture, &format!("{}\n{}", check.run, result.excerpt))
}

/// Returns the lines that precede the excerpt of a failed `result`. `created_paths` are the check's new files.
pub(super) fn describe_failure(
    options: &RunnerOptions,
    capture: &InputCapture,
    check: &Check,
    result: &CheckResult,
    created_paths: &[PathBuf],
    overlay: &FileOverlay,
) -> Result<String> {
    let mut text = String::new();
    if !created_paths.is_empty() && filter_cases(result, CaseOutcome::Failed).next().is_none() {
        let paths = format_path_list(created_paths.iter().map(|path| path.display()));
        text +=
            &format!("(The check created {paths}. Every run starts without what an earlier run created.)\n");
    }
    if options.inputs == InputSource::LoopStart {
        return Ok(text);
    }
    let entries = find_missing(options, capture, check, result)?;
    let paths =
        entries.iter().flat_map(|entry| &entry.suspected_paths).filter(|path| !overlay.contains_key(*path));
    let paths = format_path_list(paths);
    if !paths.is_empty() {
        let remedy = match options.inputs {
            InputSource::Untrusted => {
                "If the checks need it, commit it, create it in `setup`, or list it in `isolation.copy`"
            }
            _ => {
                "If the work needs it, commit it (`git add -f`, or `git update-index --chmod=+x` for a mode) or declare it \
                  in the manifest that `setup` installs. Otherwise the user can set `isolation.copy` and run `gatehouse amend`"
            }
        };
        text += &format!(
            "(Checks run on a clean checkout of the commit, which lacks the worktree's {paths}. {remedy}.)\n"
        );
    }
    Ok(text)
}

impl IsolatedRunner<'_> {
    /// Whether the command, its output or a file of `commit` contains the worktree's absolute path.
    fn may_read_worktree(&self, check: &Check, commit: &str, result: &CheckResult) -> Result<bool> {
        let layout = self.options.git.get_layout();
        Ok(check.run.contains(layout.root.as_str())
            || result.excerpt.contains("ermission denied")
            || !run_search(
                &mut build_command(layout, &["grep", "-lIF", "-e", layout.root.as_str(), commit]),
                b"",
            )?
            .is_empty())
    }

    /// Refuses a baseline `result` that is worse than it would be in the worktree, since no builder could
    /// repair that. Each suspected cause is confirmed by one more run, in the checkout and with it removed.
    pub fn find_checkout_fault(
        &self,
        check: &Check,
        commit: &str,
        result: &CheckResult,
    ) -> Result<Option<Refusal>> {
        let options = &self.options;
        // A control run is not examined for changed files, so it would seem to confirm any other cause.
        let has_other_cause = result.broken.as_ref().is_some_and(|reason| {
            reason.contains("timed out")
                || reason.contains("changed while the checks ran")
                || reason.starts_with(SETUP_FAILURE_PREFIX)
        });
        if options.uses_worktree() || is_passing(check, result) || has_other_cause {
            return Ok(None);
        }
        let count_passed = |result: &CheckResult| filter_cases(result, CaseOutcome::Passed).count();
        let improves_result = |variant: RunVariant| {
            self.report_progress(&format!(
                "Running check `{}` again, to see what the checkout lacks",
                check.name
            ));
            let control = self.run_variant(check, commit, variant)?;
            let is_denial_removed =
                options.reports_denied_worktree(result) && !options.reports_denied_worktree(&control);
            anyhow::Ok(
                is_passing(check, &control)
                    || count_passed(&control) > count_passed(result)
                    || (variant.reveals_worktree && is_denial_removed),
            )
        };
        let mut entries =
            self.with_workspace(|workspace| find_missing(options, &workspace.capture, check, result))?;
        entries.retain(|entry| entry.is_copyable && (entry.is_named_in_output || count_passed(result) == 0));
        let root = &options.git.get_layout().root;
        let overlay: FileOverlay = entries
            .iter()
            .map(|entry| (entry.path.clone(), OverlayEntry::CopyOf(root.join(&entry.path))))
            .collect();
        if !entries.is_empty()
            && improves_result(RunVariant { overlay: Some(&overlay), ..RunVariant::default() })?
        {
            let has_named_entry = entries[0].is_named_in_output;
            let paths: Vec<_> = entries
                .iter()
                .filter(|entry| entry.is_named_in_output == has_named_entry)
                .map(|entry| &entry.path)
                .collect();
            let problem = format!(
                "check `{}` needs {}{}, which no commit contains. Checks run on a clean checkout",
                check.name,
                if paths.len() > 1 { "some of " } else { "" },
                format_path_list(&paths)
            );
            let remedy = format!(
                "commit it; or create it with `setup = \"COMMAND\"` in gatehouse.toml; or copy it as it is now with \
                 `copy = {}` under `[isolation]`; or run checks in the worktree with {WORKTREE_MODE_LINE}",
                serde_json::to_string(&paths[..paths.len().min(MAX_LISTED_PATHS)])?
            );
            return Ok(Some(GateId::Oracle01.build_refusal(problem, remedy)));
        }
        let revealing_variant = RunVariant { reveals_worktree: true, ..RunVariant::default() };
        if options.config.isolation.sandbox
            && self.may_read_worktree(check, commit, result)?
            && improves_result(revealing_variant)?
        {
            return Ok(Some(options.build_worktree_refusal(check)));
        }
        Ok(None)
    }
}

//! Detects, at the start, a check that reads the worktree instead of its checkout.

use camino::Utf8Path;
use gate_core::checks::CheckResult;
use gate_core::config::Check;
use gate_core::gate_id::GateId;
use gate_core::refusal::Refusal;

use super::diagnosis::WORKTREE_MODE_LINE;
use super::{IsolatedRunner, RunnerOptions};

/// The tokens after which a path is written rather than read. The sandbox denies the write.
const WRITE_TOKENS: [&str; 7] = [">", "touch", "tee", "-a", "rm", "-f", "mkdir"];

impl RunnerOptions<'_> {
    /// Whether the command of `check` enters the worktree, or reads a tracked path by its absolute name.
    /// A result cannot show that: `! grep TODO /path/src` passes when the sandbox denies the read.
    fn names_worktree_input(&self, check: &Check, commit: &str) -> bool {
        let (root, sealed_paths) = (&self.git.get_layout().root, self.list_all_sealed_paths());
        let command = check.run.replace('>', " > ");
        let is_separator = |character: char| character.is_whitespace() || "'\";&|()<=:".contains(character);
        let tokens: Vec<_> = command.split(is_separator).filter(|token| !token.is_empty()).collect();
        for (previous, token) in [""].iter().chain(&tokens).zip(&tokens) {
            let path = Utf8Path::new(token);
            let Ok(relative_path) = path.strip_prefix(root) else { continue };
            let is_input = match relative_path.as_str() {
                "" => ["cd", "-C", "PYTHONPATH"].contains(previous),
                _ => {
                    !WRITE_TOKENS.contains(previous)
                        && !sealed_paths.iter().any(|sealed_path| path.starts_with(sealed_path))
                        && self.git.find_entry_id(commit, relative_path).is_ok_and(|entry| entry.is_some())
                }
            };
            if is_input {
                return true;
            }
        }
        false
    }

    /// Whether the output of `result` reports a denied access to a path in the worktree.
    pub(super) fn reports_denied_worktree(&self, result: &CheckResult) -> bool {
        let root = self.git.get_layout().root.as_str();
        result.excerpt.lines().any(|line| line.contains(root) && line.contains("ermission denied"))
    }

    pub(super) fn build_worktree_refusal(&self, check: &Check) -> Refusal {
        let root = &self.git.get_layout().root;
        GateId::Oracle01.build_refusal(
            format!("check `{}` reads the worktree, {root}, instead of its clean checkout", check.name),
            format!("use paths relative to the current directory, or run checks in the worktree with {WORKTREE_MODE_LINE}"),
        )
    }
}

impl IsolatedRunner<'_> {
    /// Refuses `check` if its command names the worktree's tracked files.
    pub fn find_command_fault(&self, check: &Check, commit: &str) -> Option<Refusal> {
        let options = &self.options;
        (!options.uses_worktree() && options.names_worktree_input(check, commit))
            .then(|| options.build_worktree_refusal(check))
    }
}

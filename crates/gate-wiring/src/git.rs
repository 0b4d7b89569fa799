//! The git queries that installation needs.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

use crate::WorktreePaths;

/// The directory from which git runs hooks.
pub struct HooksDirectory {
    pub path: Utf8PathBuf,
    /// False if the user's or the system's configuration sets `core.hooksPath`.
    pub is_local: bool,
}

pub fn find_hooks_directory(worktree: &WorktreePaths) -> Result<HooksDirectory> {
    let stdout =
        run_query(worktree, &["config", "-z", "--show-scope", "--type=path", "--get", "core.hooksPath"])?;
    Ok(match stdout.strip_suffix('\0').and_then(|fields| fields.split_once('\0')) {
        Some((scope, directory)) => HooksDirectory {
            // Git appends `/pre-commit` even to an empty value.
            path: worktree.root.join(if directory.is_empty() { "/" } else { directory }),
            is_local: matches!(scope, "local" | "worktree"),
        },
        None => HooksDirectory { path: worktree.common_dir.join("hooks"), is_local: true },
    })
}

pub fn is_tracked(worktree: &WorktreePaths, path: &Utf8Path) -> Result<bool> {
    Ok(!run_query(worktree, &["--literal-pathspecs", "ls-files", "--", path.as_str()])?.is_empty())
}

/// Returns git's stdout, which is empty if the key or path in `arguments` was not found.
fn run_query(worktree: &WorktreePaths, arguments: &[&str]) -> Result<String> {
    let mut git = gate_git::build_user_command(&worktree.root, arguments);
    // An agent's shell may override `core.hooksPath` through these variables.
    git.env_remove("GIT_CONFIG_COUNT").env_remove("GIT_CONFIG_PARAMETERS");
    String::from_utf8(gate_git::run_search(&mut git, b"")?).context("git printed a path that is not UTF-8")
}

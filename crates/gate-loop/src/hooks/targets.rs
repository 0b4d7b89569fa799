//! Finds the worktrees that a tool call affects, other than the session's own.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gate_core::call::ToolCall;
use gate_core::hook::{HookEvent, HookInput};
use gate_shell::AnalysisContext;

use super::failure::catch_panic;
use crate::Worktree;
use crate::file_system::FileSystem;

/// Analyzes a call for `worktree`, whose loop, if any, does not evaluate the result. Fails if `input` is not a
/// tool call or exceeds a limit of the analysis.
pub fn analyze_without_loop(input: &HookInput, worktree: &Worktree) -> Result<ToolCall, String> {
    let HookEvent::Tool(tool) = &input.event else { return Err("it is not a tool call".into()) };
    let (cwd, root, git_dir) = (&input.cwd, &worktree.layout.root, &worktree.layout.git_dir);
    let context = AnalysisContext {
        cwd,
        root,
        git_dir,
        watched_paths: &[],
        watched_programs: &[],
        file_system: &FileSystem,
    };
    catch_panic(|| ToolCall::from_tool(tool, &context, worktree).map_err(|limit| anyhow::anyhow!("{limit}")))
        .map_err(|error| error.to_string())
}

/// Finds each worktree in which `call` changes a file or runs git. For a path under `session_root`, the search
/// of its ancestors stops below that directory.
pub fn find_target_worktrees(call: &ToolCall, session_root: &Utf8Path) -> Vec<Worktree> {
    let changed_paths =
        call.file_accesses.iter().filter(|access| !access.is_side_effect_free()).map(|access| &access.path);
    let directories: BTreeSet<_> = changed_paths
        .chain(&call.other_git_directories)
        .flat_map(|path| path.ancestors().take_while(|directory| *directory != session_root))
        .collect();
    directories
        .into_iter()
        .filter(|directory| directory.join(".git").exists())
        .filter_map(|root| {
            Worktree::list_enclosing(root).next().filter(|worktree| worktree.layout.root == root)
        })
        .collect()
}

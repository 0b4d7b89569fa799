//! Finds the worktree and the loop that a hook or a command applies to.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::facts::{DamageKind, StoreDamage};
use gate_core::hook::HookInput;
use gate_core::state::LoopState;
use gate_hosts::{Hook, Host, PayloadError};
use gate_os::environment;
use gate_store::LoadResult;

use super::failure::catch_panic;
use crate::Worktree;
use crate::ending::write_pending_views;

/// Returns the directories whose worktrees may have this session's loop, in order of preference.
pub(super) fn list_search_directories(
    host: Host,
    hook: Hook,
    input: &Result<HookInput, PayloadError>,
    current_directory: &Utf8Path,
) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    let payload_directory =
        input.as_ref().map_or_else(|error| error.cwd.as_deref(), |input| Some(&input.cwd));
    let payload_directory = payload_directory.unwrap_or(current_directory);
    // The project's loop still applies after the agent changes to a directory outside the project.
    let project_directory = gate_hosts::find_project_directory(host, environment::read_variable);
    // A host may report a command's directory in the payload, and start the hook in the session's directory.
    let launch_directory =
        (hook == Hook::Tool && payload_directory != current_directory).then(|| current_directory.to_owned());
    [payload_directory.to_owned()].into_iter().chain(project_directory).chain(launch_directory)
}

/// The worktrees that enclose a session's directories.
#[derive(Default)]
pub(super) struct SessionWorktrees {
    /// The first worktree that has an active or damaged loop, with its state.
    pub active: Option<(Worktree, Result<LoopState, StoreDamage>)>,
    /// The other worktrees, in order of preference. Their rules apply to a tool call.
    pub idle: Vec<Worktree>,
}

pub(super) fn find_session_worktrees(
    directories: impl Iterator<Item = Utf8PathBuf>,
    hook: Hook,
) -> SessionWorktrees {
    let mut found = SessionWorktrees::default();
    for directory in directories {
        // Every worktree that encloses the root of a visited one has been visited, or encloses the loop's.
        let is_visited = |found: &SessionWorktrees, root: &Utf8Path| {
            found
                .idle
                .iter()
                .chain(found.active.iter().map(|(worktree, _)| worktree))
                .any(|visited| visited.layout.root == root)
        };
        if is_visited(&found, &directory) {
            continue;
        }
        for worktree in Worktree::list_enclosing(&directory) {
            if is_visited(&found, &worktree.layout.root) {
                break;
            }
            if hook != Hook::Tool {
                write_pending_views(&worktree);
            }
            match load_active_state(&worktree) {
                Some(state) if found.active.is_none() => {
                    found.active = Some((worktree, state));
                    break;
                }
                _ => found.idle.push(worktree),
            }
        }
        if found.active.is_some() && hook != Hook::Tool {
            break;
        }
    }
    found
}

/// Returns `None` if no loop is active. A panic while loading counts as a damaged state.
pub(super) fn load_active_state(worktree: &Worktree) -> Option<Result<LoopState, StoreDamage>> {
    let to_damage = |error: anyhow::Error| {
        LoadResult::Damaged(StoreDamage { kind: DamageKind::State, reason: error.to_string() })
    };
    match catch_panic(|| Ok(worktree.store.load_state())).unwrap_or_else(to_damage) {
        LoadResult::Valid(state) if state.is_active() => Some(Ok(*state)),
        LoadResult::Damaged(damage) => Some(Err(damage)),
        _ => None,
    }
}

/// Returns the innermost worktree that encloses `directory` and has an active loop, or else the innermost one.
pub fn find_loop_worktree(directory: &Utf8Path) -> Result<Worktree> {
    Worktree::list_enclosing(directory)
        .find(|worktree| worktree.store.load_state().has_active_loop())
        .map_or_else(|| Worktree::find_enclosing(directory), Ok)
        .inspect(write_pending_views)
}

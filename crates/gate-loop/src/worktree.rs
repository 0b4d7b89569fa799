//! A git worktree with its layout, store and repository. Finding one starts no git process.

use anyhow::{Context, Result};
use camino::Utf8Path;
use gate_core::layout::WorktreeLayout;
use gate_git::GitRepository;
use gate_os::{disk, environment};
use gate_store::{LoopStore, find_layout};

pub struct Worktree {
    pub layout: WorktreeLayout,
    pub store: LoopStore,
    pub git: GitRepository,
}

impl Worktree {
    /// Lists the worktrees that enclose `directory`, innermost first: a submodule precedes its superproject.
    pub fn list_enclosing(directory: &Utf8Path) -> impl Iterator<Item = Self> + use<> {
        let ancestors = std::iter::successors(Some(disk::resolve_path(directory)), |directory| {
            directory.parent().map(Utf8Path::to_owned)
        });
        ancestors.filter_map(find_layout).map(Self::from_layout)
    }

    /// Returns a worktree that stands for `directory`, which is in no repository, so that the user's rules apply
    /// there too. Its store is in the state directory.
    pub fn create_standalone(directory: &Utf8Path) -> Self {
        let state_directory = environment::get_state_directory().unwrap_or_else(|| "/dev/null".into());
        let git_dir = state_directory.join("no-repository");
        Self::from_layout(WorktreeLayout::new(disk::resolve_path(directory), git_dir.clone(), git_dir))
    }

    fn from_layout(layout: WorktreeLayout) -> Self {
        Self {
            store: LoopStore::new(layout.clone(), gate_wiring::FAILSAFE_SCRIPT),
            git: GitRepository::new(layout.clone()),
            layout,
        }
    }

    pub fn find_enclosing(directory: &Utf8Path) -> Result<Self> {
        Self::list_enclosing(directory)
            .next()
            .with_context(|| format!("{directory} is not in a git worktree"))
    }
}

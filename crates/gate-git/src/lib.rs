//! Accesses a git repository. Refs, objects and history are read through libgit2. The worktree and the
//! index are read through the `git` executable, which alone supports filters and split or sparse indexes.

mod borrowed_repository;
mod checkout;
mod command;
mod file_kinds;
mod history;
mod inventory;
mod objects;
mod patch;
mod paths;
mod query;
mod rebased_patch;
mod rescue;
mod rewritten_history;
mod snapshot;
mod stat_cache;
mod status;
mod submodules;
mod tree_id;
mod trees;
mod upstream;

use std::cell::OnceCell;

use gate_core::layout::WorktreeLayout;

pub use self::checkout::{CheckoutTarget, WrittenRepository};
pub use self::command::{build_command, build_user_command, run_for_output, run_search, run_without_timeout};
use self::command::{spawn_git, wait_for_stdout};
pub use self::file_kinds::{is_generated_path, is_secret_file};
pub use self::inventory::{FileManifest, FileStamp, InventoryDiff, get_stamp, link_tree};
pub use self::patch::{PATCH_SIZE_LIMIT, PatchOutcome, count_lines, format_text_diff};
pub use self::paths::{
    PathSet, find_blocking_parent, is_repository, list_parents, parse_path, split_records,
};
pub use self::query::GitQuery;
pub use self::rebased_patch::PatchComparison;
pub use self::rescue::{RESCUE_PREFIX, RollbackPlan, RollbackRequest};
pub use self::rewritten_history::BranchWork;
pub use self::snapshot::WorktreeStatus;
pub use self::status::{IndexListing, WorktreeScan};
pub use self::trees::TreeEntry;
pub use self::upstream::BranchRef;

/// The git repository of one worktree.
pub struct GitRepository {
    layout: WorktreeLayout,
    /// The libgit2 handle. It is opened lazily, because most tool calls do not need it.
    repository: OnceCell<Result<git2::Repository, git2::Error>>,
}

impl GitRepository {
    pub fn new(layout: WorktreeLayout) -> Self {
        Self { layout, repository: OnceCell::new() }
    }

    pub fn get_layout(&self) -> &WorktreeLayout {
        &self.layout
    }
}

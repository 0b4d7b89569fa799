//! Records the worktree, with its uncommitted and untracked files, without changing the index or any ref.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use gate_core::digest::Digest;
use git2::{ErrorCode, Signature, Time};

use crate::{GitRepository, WorktreeScan, get_stamp, wait_for_stdout};

/// HEAD and the paths that differ from it.
pub struct WorktreeStatus {
    /// `None` if the current branch has no commit yet.
    head: Option<String>,
    scan: WorktreeScan,
    /// A digest of `head` and of each dirty file's metadata. While it is equal, so is the worktree's content.
    pub fingerprint: Digest,
}

impl GitRepository {
    /// Runs one `git status`, and one more for each dirty submodule. Reads no file's content.
    pub fn read_worktree_status(&self) -> Result<WorktreeStatus> {
        let process = self.start_status("--ignored=no")?;
        let head = match self.open_repository()?.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => None,
            head => head?.target().map(|id| id.to_string()),
        };
        let mut scan = WorktreeScan::default();
        scan.add_status_output(&self.layout, &wait_for_stdout(process)?);
        let mut text = format!("{head:?}");
        for path in scan.list_dirty_paths() {
            let metadata = self.layout.root.as_std_path().join(path).symlink_metadata().ok();
            write!(text, "\n{path:?} {:?}", metadata.as_ref().map(get_stamp))?;
        }
        for submodule in scan.unstaged.iter().filter_map(|path| self.open_submodule(path)) {
            text += submodule.read_worktree_status()?.fingerprint.as_str();
        }
        Ok(WorktreeStatus { head, scan, fingerprint: Digest::from_content(text) })
    }

    /// Returns a commit that has the worktree's content: HEAD, or else a child of it that no ref points to.
    /// Equal content gives an equal id. It omits new credential files, and the untracked paths that
    /// `is_included` rejects.
    pub fn write_snapshot(
        &self,
        WorktreeStatus { head, mut scan, .. }: WorktreeStatus,
        mut is_included: impl FnMut(&Path) -> bool,
    ) -> Result<String> {
        scan.untracked.retain(|path| is_included(path));
        let repository = self.open_repository()?;
        let author = Signature::new("gatehouse", "gatehouse@localhost", &Time::new(0, 0))?;
        let write_commit = |tree_id, parents: &[&git2::Commit]| -> Result<String> {
            let tree = repository.find_tree(tree_id)?;
            Ok(repository.commit(None, &author, &author, "Worktree snapshot\n", &tree, parents)?.to_string())
        };
        let head = head.map_or_else(|| write_commit(repository.treebuilder(None)?.write()?, &[]), Ok)?;
        if scan.list_dirty_paths().is_empty() {
            return Ok(head);
        }
        let tree = self.write_worktree_tree(&head, &scan)?;
        match tree == self.get_tree_id(&head)? {
            true => Ok(head),
            false => write_commit(self.parse_oid(&tree)?, &[&self.load_commit(&head)?]),
        }
    }
}

//! Branches, commits and the differences between them.

use anyhow::{Context, Result};
use camino::Utf8Path;
use gate_core::facts::{FileChange, HeadState};
use gate_os::disk;
use git2::ErrorCode;

use crate::GitRepository;
use crate::trees::{TreeChange, TreeEntry};

/// The placeholder branch name in the `HEAD` file of a repository that stores its refs in a reftable.
const REFTABLE_PLACEHOLDER: &str = ".invalid";
/// The files in which a rebase or a bisection records the original branch.
const ORIGINAL_BRANCH_FILES: [&str; 3] = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];

impl GitRepository {
    pub fn read_head_state(&self) -> Result<HeadState> {
        let read_git_file = |name: &str| disk::read_document(&self.layout.git_dir.join(name)).ok().flatten();
        let head = read_git_file("HEAD").context("git's HEAD cannot be read")?;
        let name = match head.trim_end().strip_prefix("ref: refs/heads/") {
            Some(REFTABLE_PLACEHOLDER) => {
                let head = self.open_repository()?.find_reference("HEAD")?;
                head.symbolic_target()?
                    .and_then(|target| target.strip_prefix("refs/heads/"))
                    .map(String::from)
            }
            name => name.map(String::from),
        };
        let to_detached_state = |text: String| {
            HeadState::TemporarilyDetached(text.trim_end().trim_start_matches("refs/heads/").into())
        };
        Ok(name
            .map(HeadState::OnBranch)
            .or_else(|| ORIGINAL_BRANCH_FILES.into_iter().find_map(read_git_file).map(to_detached_state))
            .unwrap_or(HeadState::Detached))
    }

    pub fn read_head_commit(&self) -> Result<String> {
        Ok(self.open_repository()?.refname_to_id("HEAD").context("HEAD names no commit")?.to_string())
    }

    pub fn get_tree_id(&self, commit: &str) -> Result<String> {
        Ok(self.load_commit(commit)?.tree_id().to_string())
    }

    pub fn resolve_commit(&self, revision: &str) -> Result<Option<String>> {
        let result =
            self.open_repository()?.revparse_single(revision).and_then(|object| object.peel_to_commit());
        Ok(result.ok().map(|commit| commit.id().to_string()))
    }

    pub fn is_ancestor(&self, ancestor: &str, descendant: &str) -> Result<bool> {
        // In a linked worktree, libgit2 does not detect the boundary of a shallow history.
        if ancestor != descendant && self.layout.common_dir.join("shallow").exists() {
            return Ok(self
                .run_for_text(&["rev-list", "-1", ancestor, &format!("^{descendant}"), "--"])?
                .is_empty());
        }
        Ok(ancestor == descendant
            || self
                .open_repository()?
                .graph_descendant_of(self.parse_oid(descendant)?, self.parse_oid(ancestor)?)?)
    }

    /// Returns `None` if the commits `left` and `right` share no history.
    pub fn find_merge_base(&self, left: &str, right: &str) -> Result<Option<String>> {
        if self.layout.common_dir.join("shallow").exists() {
            let id = crate::run_search(
                &mut crate::build_command(&self.layout, &["merge-base", left, right]),
                b"",
            )?;
            return Ok(String::from_utf8(id)?.lines().next().map(String::from));
        }
        match self.open_repository()?.merge_base(self.parse_oid(left)?, self.parse_oid(right)?) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            id => Ok(Some(id?.to_string())),
        }
    }

    /// Returns HEAD and, while a merge is in progress, the commits that are being merged.
    pub fn list_pending_parents(&self) -> Result<Vec<String>> {
        let merged = disk::read_document(&self.layout.git_dir.join("MERGE_HEAD"))?.unwrap_or_default();
        Ok([self.read_head_commit()?].into_iter().chain(merged.lines().map(String::from)).collect())
    }

    /// Removes `path` from the index that is being committed, but not from disk. Call from a commit hook.
    pub fn remove_from_commit(&self, path: &Utf8Path) -> Result<()> {
        let index = std::env::var_os("GIT_INDEX_FILE").map(std::path::absolute).transpose()?;
        let mut git =
            crate::build_command(&self.layout, &["update-index", "--force-remove", "--", path.as_str()]);
        crate::run_for_output(git.envs(index.map(|index| ("GIT_INDEX_FILE", index))), b"").map(drop)
    }

    /// Returns the local name of the default branch. Does not contact a remote.
    pub fn find_default_branch(&self) -> Result<Option<String>> {
        let repository = self.open_repository()?;
        let remote = repository.find_reference("refs/remotes/origin/HEAD").ok();
        let remote = remote
            .as_ref()
            .and_then(|reference| reference.symbolic_target().ok()??.strip_prefix("refs/remotes/origin/"));
        let has_branch = |name: &&str| repository.find_reference(&format!("refs/heads/{name}")).is_ok();
        Ok(remote.into_iter().chain(["main", "master"]).find(has_branch).map(String::from))
    }

    pub fn find_entry_id(&self, commit: &str, path: &Utf8Path) -> Result<Option<String>> {
        match self.load_commit(commit)?.tree()?.get_path(path.as_std_path()) {
            Err(error) if matches!(error.code(), ErrorCode::NotFound) || path.as_str().is_empty() => Ok(None),
            entry => Ok(Some(entry?.id().to_string())),
        }
    }

    pub fn read_blob(&self, id: &str) -> Result<Vec<u8>> {
        let repository = self.open_repository()?;
        Ok(self.find_or_fetch_object(self.parse_oid(id)?, |id| repository.find_blob(id))?.content().to_vec())
    }

    pub fn read_file_at(&self, commit: &str, path: &Utf8Path) -> Result<Option<Vec<u8>>> {
        self.find_entry_id(commit, path)?.map(|id| self.read_blob(&id)).transpose()
    }

    /// Lists the files that differ between the commits `from` and `to`. Non-UTF-8 paths are decoded lossily.
    pub fn list_changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let to_file_change = |TreeChange { path, before, after }| FileChange {
            path: path.to_string_lossy().into_owned().into(),
            before: before.map(|entry| entry.id.to_string()),
            after: after.map(|entry| entry.id.to_string()),
            is_submodule: before.into_iter().chain(after).any(TreeEntry::is_gitlink),
        };
        Ok(self.diff_commits(from, to)?.into_iter().map(to_file_change).collect())
    }

    /// Lists the abbreviated id and subject of the newest `limit` commits after `base`.
    pub fn list_commit_subjects(&self, base: &str, limit: usize) -> Result<Vec<String>> {
        let (count_option, range) = (format!("--max-count={limit}"), format!("{base}..HEAD"));
        let stdout = self.run_for_text(&[
            "rev-list",
            "--no-commit-header",
            "--format=%H %s",
            &count_option,
            &range,
            "--",
        ])?;
        let format_commit = |(id, subject)| format!("{} {subject}", gate_core::text::abbreviate_id(id));
        Ok(stdout.lines().map(|line| format_commit(line.split_once(' ').unwrap_or((line, "")))).collect())
    }
}

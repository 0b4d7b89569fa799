//! The only code that commits, moves the branch or rewrites the worktree. Branch commits and rescue
//! commits are staged by one function, which takes explicit paths and never runs `git add`.

mod journal;
mod rollback;

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::layout::LOOP_DIRECTORY;

pub use self::rollback::{RollbackPlan, RollbackRequest};
use crate::file_kinds::is_secret_file;
use crate::paths::{PathSet, is_repository, join_paths, read_metadata};
use crate::trees::TreeEntry;
use crate::{GitRepository, WorktreeScan, build_command, run_for_output};

pub const RESCUE_PREFIX: &str = "refs/gatehouse/rescue/";

/// The result of [`GitRepository::commit_worktree`].
pub struct WorktreeCommit {
    pub head: String,
    /// The tree of the index before the worktree was staged over it, if that differs from both commits.
    pub staged_tree: Option<String>,
    /// Uncommitted paths that no commit may or can contain: credential files, nested repositories and
    /// submodules. Paths that the caller excluded are not listed.
    pub withheld_paths: Vec<PathBuf>,
}

struct StagedTrees {
    index: String,
    worktree: String,
    withheld_paths: Vec<PathBuf>,
}

/// Selects the paths whose uncommitted changes stay out of a commit.
type ExclusionPredicate<'a> = &'a dyn Fn(&Path) -> bool;

impl GitRepository {
    /// Runs git in its own process group, so that it finishes and releases its locks if gatehouse is signaled.
    fn run_on_index(&self, index: Option<&Path>, arguments: &[&str], stdin: &[u8]) -> Result<String> {
        let mut git = build_command(&self.layout, arguments);
        git.envs(index.map(|index| ("GIT_INDEX_FILE", index))).process_group(0);
        Ok(String::from_utf8_lossy(&run_for_output(&mut git, stdin)?).trim_end().to_owned())
    }

    /// Sets each path to its entry, or removes it for `None`. Either clears the flags of the old entry.
    fn set_index_entries(&self, index: Option<&Path>, entries: &[(&Path, Option<TreeEntry>)]) -> Result<()> {
        let (null_id, mut stdin) =
            ("0".repeat(self.hash_file_content(b"")?.id.to_string().len()), Vec::new());
        for (path, entry) in entries {
            let prefix = entry
                .map_or_else(|| format!("0 {null_id}\t"), |entry| format!("{:o} {}\t", entry.mode, entry.id));
            stdin.extend([prefix.as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat());
        }
        if !stdin.is_empty() {
            self.run_on_index(index, &["update-index", "-z", "--index-info"], &stdin)?;
        }
        Ok(())
    }

    /// Whether `path` is new to `head`, and is a credential file or a repository that is no submodule.
    fn is_uncommittable(&self, head: &str, path: &Path) -> Result<bool> {
        let (file, entry) = (self.layout.root.as_std_path().join(path), self.find_entry(head, path)?);
        if is_repository(&file) && !entry.is_some_and(TreeEntry::is_gitlink) {
            let has_modules = self.layout.root.join(".gitmodules").is_file();
            let registered =
                if has_modules { self.list_submodule_paths("--file=.gitmodules")? } else { Vec::new() };
            let has_commit =
                self.open_submodule(path).is_some_and(|submodule| submodule.read_head_commit().is_ok());
            return Ok(!has_commit || !registered.iter().any(|registered| registered == path));
        }
        Ok(entry.is_none() && is_secret_file(&file))
    }

    /// Stages the changes in `scan`, and `forced_paths`, in `index` or else the repository's own index.
    fn stage_changes(
        &self,
        index: Option<&Path>,
        head: &str,
        scan: &WorktreeScan,
        forced_paths: &[PathBuf],
        is_excluded: ExclusionPredicate,
    ) -> Result<StagedTrees> {
        let root = self.layout.root.as_std_path();
        let (mut skipped_paths, mut withheld_paths) = (PathSet::default(), Vec::new());
        for path in scan.list_dirty_paths().into_iter().chain(forced_paths) {
            if path.starts_with(LOOP_DIRECTORY) || is_excluded(path) {
                skipped_paths.extend([path.clone()]);
            } else if self.is_uncommittable(head, path)? {
                skipped_paths.extend([path.clone()]);
                withheld_paths.push(path.clone());
            }
        }
        let is_skipped = |path: &Path| skipped_paths.contains_exactly(path);
        let skipped_staged = scan.staged.iter().filter(|path| is_skipped(path));
        let resets = skipped_staged.map(|path| Ok((path.as_path(), self.find_entry(head, path)?)));
        self.set_index_entries(index, &resets.collect::<Result<Vec<_>>>()?)?;
        // An index with conflicts has no tree; the worktree's files contain both sides.
        let index_tree = match scan.staged.is_empty() {
            true => self.get_tree_id(head)?,
            false => self.run_on_index(index, &["write-tree"], b"").or_else(|_| self.get_tree_id(head))?,
        };

        let (mut removals, mut additions) = (Vec::new(), Vec::new());
        let hidden_paths: PathSet = scan.hidden.iter().cloned().collect();
        for path in
            scan.unstaged.iter().chain(&scan.untracked).chain(forced_paths).filter(|path| !is_skipped(path))
        {
            let is_storable = read_metadata(root, path).is_some_and(|entry| {
                entry.is_file() || entry.is_symlink() || is_repository(&root.join(path))
            });
            if !is_storable || hidden_paths.contains_exactly(path) {
                removals.push((path.as_path(), None));
            }
            additions.extend(is_storable.then_some(path));
        }
        self.set_index_entries(index, &removals)?;
        if !additions.is_empty() {
            let arguments = ["update-index", "--add", "--replace", "-z", "--stdin"];
            self.run_on_index(index, &arguments, &join_paths(&additions))?;
        }
        let is_unchanged = scan.staged.is_empty() && removals.is_empty() && additions.is_empty();
        let worktree =
            if is_unchanged { index_tree.clone() } else { self.run_on_index(index, &["write-tree"], b"")? };
        Ok(StagedTrees { index: index_tree, worktree, withheld_paths })
    }

    /// Commits the changes in `scan` on the current branch. Creates no commit if none remains.
    pub fn commit_worktree(
        &self,
        scan: &WorktreeScan,
        is_excluded: ExclusionPredicate,
        message: &str,
    ) -> Result<WorktreeCommit> {
        let mut head = self.read_head_commit()?;
        let head_tree = self.get_tree_id(&head)?;
        let StagedTrees { index, worktree, mut withheld_paths } =
            self.stage_changes(None, &head, scan, &[], is_excluded)?;
        if worktree != head_tree {
            head = self.write_commit(&worktree, &[&head], message)?;
            // `list_own_commits` finds the commits made on the branch in its reflog.
            self.open_repository()?
                .head()?
                .set_target(self.parse_oid(&head)?, &format!("commit: {message}"))?;
        }
        for path in &scan.unstaged {
            if let Some(submodule) = self.open_submodule(path).filter(|_| scan.gitlinks.contains(path))
                && !submodule.scan_worktree()?.list_dirty_paths().is_empty()
            {
                withheld_paths.push(path.clone());
            }
        }
        let staged_tree = (index != head_tree && index != worktree).then_some(index);
        Ok(WorktreeCommit { head, staged_tree, withheld_paths })
    }

    /// Stages in a copy of the index, so that neither the index nor the worktree changes.
    fn stage_in_index_copy(
        &self,
        head: &str,
        scan: &WorktreeScan,
        forced_paths: &[PathBuf],
        is_excluded: ExclusionPredicate,
    ) -> Result<StagedTrees> {
        let scratch = tempfile::tempdir()?;
        let (original, copy) = (self.layout.git_dir.join("index"), scratch.path().join("index"));
        if original.exists() {
            fs::copy(&original, &copy)?;
            // Git rereads only files that are as new as the index, so a newer copy would hide an edit.
            File::options().write(true).open(&copy)?.set_modified(original.metadata()?.modified()?)?;
        }
        self.stage_changes(Some(&copy), head, scan, forced_paths, is_excluded)
    }

    /// Writes the tree that committing the changes in `scan` on `head` would give, and returns its id.
    pub(crate) fn write_worktree_tree(&self, head: &str, scan: &WorktreeScan) -> Result<String> {
        Ok(self.stage_in_index_copy(head, scan, &[], &|_| false)?.worktree)
    }

    /// Creates the ref `name` and returns its commit: HEAD if the trees equal HEAD's, or else a commit of
    /// `worktree_tree` whose parents are HEAD and a commit of `index_tree`.
    fn write_rescue_ref(&self, name: &str, index_tree: &str, worktree_tree: &str) -> Result<String> {
        let mut commit = self.read_head_commit()?;
        if [index_tree, worktree_tree] != [self.get_tree_id(&commit)?.as_str(); 2] {
            let staged = self.write_commit(index_tree, &[&commit], "Staged work, rescued by gatehouse")?;
            commit = self.write_commit(
                worktree_tree,
                &[&commit, &staged],
                "Uncommitted work, rescued by gatehouse",
            )?;
        }
        self.open_repository()?.reference(name, self.parse_oid(&commit)?, false, "rescue")?;
        Ok(commit)
    }

    /// Saves uncommitted edits to tracked files, here and in submodules, under refs whose names are
    /// `name_prefix` and a hash of the content. Returns each ref with the path of its repository.
    pub fn save_tracked_edits(
        &self,
        scan: WorktreeScan,
        name_prefix: &str,
        is_excluded: ExclusionPredicate,
    ) -> Result<Vec<(PathBuf, String)>> {
        let scan = WorktreeScan { untracked: Vec::new(), ..scan };
        let StagedTrees { index, worktree, .. } =
            self.stage_in_index_copy(&self.read_head_commit()?, &scan, &[], is_excluded)?;
        let mut refs = Vec::new();
        if [&index, &worktree] != [&self.get_tree_id(&self.read_head_commit()?)?; 2] {
            let name = format!("{name_prefix}{}", Digest::compute_short_hash(format!("{index} {worktree}")));
            if self.resolve_commit(&name)?.is_none() {
                self.write_rescue_ref(&name, &index, &worktree)?;
            }
            refs.push((PathBuf::new(), name));
        }
        for path in scan.gitlinks.iter().filter(|path| scan.unstaged.contains(path)) {
            let Some(submodule) = self.open_submodule(path) else { continue };
            let nested_refs =
                submodule.save_tracked_edits(submodule.scan_worktree()?, name_prefix, &|inner| {
                    is_excluded(&path.join(inner))
                })?;
            refs.extend(nested_refs.into_iter().map(|(inner, name)| (path.join(inner), name)));
        }
        Ok(refs)
    }
}

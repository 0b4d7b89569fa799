//! Writes the files of a commit, and of its submodules, to a directory outside the worktree.
//!
//! Git runs here with the original repository's configuration and a private index. It never runs with
//! the `.git` of the output directory, which a check can write.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::layout::WorktreeLayout;
use gate_os::process::{ProcessLimits, capture_output};
use git2::ObjectType;

use crate::command::{check_exit_code, read_timeout};
use crate::paths::{join_paths, parse_path, split_records};
use crate::{GitRepository, build_command};

/// Writing every file of a large repository takes much longer than a query.
const WRITE_TIMEOUT_FACTOR: u32 = 20;

/// A directory that receives the files of a commit.
#[derive(Clone)]
pub struct CheckoutTarget {
    pub root: Utf8PathBuf,
    /// Contains the index files, and must be outside `root`.
    pub index_directory: Utf8PathBuf,
    /// Receives the submodules that the worktree has not initialized. With `None` they stay empty.
    pub submodule_directory: Option<Utf8PathBuf>,
}

/// The repository, or one of its submodules, as [`GitRepository::write_checkout`] wrote it.
pub struct WrittenRepository {
    pub git: GitRepository,
    pub commit: String,
    pub target: CheckoutTarget,
}

impl CheckoutTarget {
    pub(crate) fn get_index_path(&self) -> Utf8PathBuf {
        self.index_directory.join(Digest::compute_short_hash(self.root.as_str()))
    }
}

impl GitRepository {
    fn build_checkout_command(&self, target: &CheckoutTarget, arguments: &[&str]) -> Command {
        let layout = WorktreeLayout { root: target.root.clone(), ..self.layout.clone() };
        let overrides = ["core.splitIndex=false", "core.sparseCheckout=false", "core.ignoreStat=false"];
        let mut git = build_command(&layout, overrides.map(|setting| ["-c", setting]).as_flattened());
        git.args(arguments).env("GIT_INDEX_FILE", target.get_index_path());
        git
    }

    fn run_in_checkout(&self, target: &CheckoutTarget, arguments: &[&str], stdin: &[u8]) -> Result<Vec<u8>> {
        let limits = ProcessLimits::with_delayed_cleanup(read_timeout()? * WRITE_TIMEOUT_FACTOR);
        let output = capture_output(&mut self.build_checkout_command(target, arguments), stdin, limits);
        check_exit_code(output.context(crate::command::SPAWN_ERROR)?, &[0])
    }

    /// Updates the tracked files in `target` to `commit`, and rewrites those that are missing. With
    /// `is_intact`, git trusts that no file has changed since the last call, and examines only the difference.
    pub fn write_checkout(&self, commit: &str, target: &CheckoutTarget, is_intact: bool) -> Result<()> {
        fs::create_dir_all(&target.root)?;
        fs::create_dir_all(&target.index_directory)?;
        let mode = if is_intact { "-m" } else { "--reset" };
        let arguments = ["-c", "checkout.workers=0", "read-tree", mode, "-u", "--no-sparse-checkout", commit];
        self.run_in_checkout(target, &arguments, b"").map(drop)
    }

    /// Lists this repository and, recursively, each submodule of `commit` whose objects are available.
    pub fn list_checkout_repositories(
        &self,
        commit: &str,
        target: &CheckoutTarget,
    ) -> Result<Vec<WrittenRepository>> {
        let git = Self::new(self.layout.clone());
        let mut repositories =
            vec![WrittenRepository { git, commit: commit.to_owned(), target: target.clone() }];
        let Some(modules) = self.find_entry(commit, Path::new(".gitmodules"))? else {
            return Ok(repositories);
        };
        let source = format!("--blob={}", modules.id);
        for path in self.list_submodule_paths(&source)? {
            let Some(entry) = self.find_entry(commit, &path)?.filter(|entry| entry.is_gitlink()) else {
                continue;
            };
            let id = entry.id.to_string();
            let local = self.open_submodule(&path);
            let submodule = match &target.submodule_directory {
                Some(directory) if local.as_ref().is_none_or(|local| local.load_commit(&id).is_err()) => {
                    let fetched = self.fetch_submodule(&source, &path, &id, directory);
                    fetched.with_context(|| {
                        format!(
                            "cannot fetch the submodule {}; check it out with its history beforehand, or, if no \
                             check needs it, run `git config submodule.NAME.update none`",
                            path.display()
                        )
                    })?
                }
                _ => local,
            };
            if let Some(submodule) = submodule {
                let root = target.root.join_os(&path).try_into()?;
                repositories.extend(
                    submodule.list_checkout_repositories(&id, &CheckoutTarget { root, ..target.clone() })?,
                );
            }
        }
        Ok(repositories)
    }

    /// Writes the files of `commit`, and of its initialized submodules, to `output_directory`.
    pub fn export_commit(&self, commit: &str, output_directory: &Utf8Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let target = CheckoutTarget {
            root: output_directory.to_owned(),
            index_directory: scratch.path().to_owned().try_into()?,
            submodule_directory: None,
        };
        for WrittenRepository { git, commit, target } in self.list_checkout_repositories(commit, &target)? {
            git.write_checkout(&commit, &target, false)?;
        }
        Ok(())
    }

    /// Writes `paths` of `commit` under `root`, with their modes and with git's filters applied.
    pub fn export_files(&self, commit: &str, paths: &[&Utf8Path], root: &Utf8Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let index_directory = scratch.path().to_owned().try_into()?;
        let target = CheckoutTarget { root: root.to_owned(), index_directory, submodule_directory: None };
        self.run_in_checkout(&target, &["read-tree", "--no-sparse-checkout", commit], b"")?;
        self.run_in_checkout(&target, &["checkout-index", "--force", "-z", "--stdin"], &join_paths(paths))
            .map(drop)
    }

    /// Lists the tracked files in `target` whose content differs from the commit that was written there.
    pub fn list_modified_in_checkout(&self, target: &CheckoutTarget) -> Result<Vec<PathBuf>> {
        let arguments =
            ["-c", "diff.autoRefreshIndex=true", "diff", "--name-only", "-z", "--ignore-submodules=all"];
        Ok(split_records(&self.run_in_checkout(target, &arguments, b"")?).map(parse_path).collect())
    }

    /// Lists the outermost untracked entries in `target`, whether or not they are ignored.
    pub fn list_untracked_in_checkout(&self, target: &CheckoutTarget) -> Result<Vec<PathBuf>> {
        let stdout = self.run_in_checkout(target, &["ls-files", "-z", "--others", "--directory"], b"")?;
        Ok(split_records(&stdout).map(parse_path).collect())
    }

    /// Returns the path and object id of each file in `commit` for which `predicate` is true.
    pub fn find_files(
        &self,
        commit: &str,
        predicate: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, String)>> {
        let (repository, mut files) = (self.open_repository()?, Vec::new());
        let mut pending = vec![(PathBuf::new(), self.find_tree(commit)?.id())];
        while let Some((directory, tree_id)) = pending.pop() {
            for entry in &self.find_or_fetch_object(tree_id, |id| repository.find_tree(id))? {
                let path = directory.join(parse_path(entry.name_bytes()));
                if entry.kind() == Some(ObjectType::Tree) {
                    pending.push((path, entry.id()));
                } else if predicate(&path) {
                    files.push((path, entry.id().to_string()));
                }
            }
        }
        Ok(files)
    }
}

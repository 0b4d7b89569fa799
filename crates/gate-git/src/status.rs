//! The index and the worktree, as `git` reports them.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_core::facts::{DirtyEntry, DirtyKind, FileChange};
use gate_core::layout::{LOOP_DIRECTORY, WorktreeLayout};
use gate_os::process::{OutputCapture, ProcessLimits};
use git2::{FileMode, Index, IndexEntryFlag, ObjectType};

use crate::paths::{join_paths, list_parents, parse_path, split_records};
use crate::submodules::is_linked_worktree;
use crate::{GitQuery, GitRepository, build_command, run_for_output, run_search, spawn_git, wait_for_stdout};

/// The number of paths that one `git hash-object` receives as arguments.
const HASH_BATCH_SIZE: usize = 500;
/// Up to this size, about 3,000 entries, libgit2 reads an index in less time than `git ls-files` takes.
const SMALL_INDEX_BYTES: u64 = 256 << 10;

/// The index entries that gates and rollbacks need.
#[derive(Debug, Default)]
pub struct IndexListing {
    pub loop_files: Vec<Utf8PathBuf>,
    pub has_plan: bool,
    gitlinks: Vec<PathBuf>,
    /// Entries that `git status` skips, and whether each is `skip-worktree`.
    flagged: Vec<(PathBuf, bool)>,
}

impl IndexListing {
    /// Parses the output of `git ls-files -v --stage -z`.
    fn from_output(stdout: &[u8], plan: Option<&str>) -> Self {
        let mut listing = Self::default();
        for record in split_records(stdout) {
            let Some(tab_index) = memchr::memchr(b'\t', record) else { continue };
            let is_gitlink = record[1..].starts_with(b" 160000");
            listing.add_entry(&record[tab_index + 1..], record[0], is_gitlink, plan);
        }
        listing
    }

    /// `tag` is the entry's status letter in `git ls-files -v`.
    fn add_entry(&mut self, path: &[u8], tag: u8, is_gitlink: bool, plan: Option<&str>) {
        self.has_plan |= plan.is_some_and(|plan| plan.as_bytes() == path);
        if path.strip_prefix(LOOP_DIRECTORY.as_bytes()).is_some_and(|rest| rest.starts_with(b"/")) {
            self.loop_files.push(decode_path_lossily(path));
        } else if tag.is_ascii_lowercase() || tag == b'S' {
            self.flagged.push((parse_path(path), tag.eq_ignore_ascii_case(&b'S')));
        }
        self.gitlinks.extend(is_gitlink.then(|| parse_path(path)));
    }
}

/// Every path that differs from HEAD, as bytes. The loop's directory appears only in `staged`.
#[derive(Default)]
pub struct WorktreeScan {
    /// The paths whose index entry differs from HEAD.
    pub staged: Vec<PathBuf>,
    /// The paths whose file differs from the index entry, including those in `hidden`.
    pub unstaged: Vec<PathBuf>,
    /// The changed paths that have an `assume-unchanged` or `skip-worktree` flag.
    pub hidden: Vec<PathBuf>,
    /// Files and nested repositories, except linked worktrees of this repository.
    pub untracked: Vec<PathBuf>,
    /// The ignored paths. An ignored directory is listed without its content.
    pub ignored: Vec<PathBuf>,
    /// All gitlinks in the index, changed or not.
    pub gitlinks: Vec<PathBuf>,
}

impl WorktreeScan {
    pub(crate) fn add_status_output(&mut self, layout: &WorktreeLayout, stdout: &[u8]) {
        for (codes, path) in parse_status(layout, stdout) {
            let path = parse_path(path);
            let is_project_path = !path.starts_with(LOOP_DIRECTORY);
            match &codes {
                b"??" => self.untracked.extend(is_project_path.then_some(path)),
                b"!!" => self.ignored.extend(is_project_path.then_some(path)),
                [index_code, worktree_code] => {
                    // ` A` is an entry of `git add --intent-to-add`.
                    self.staged.extend((*index_code != b' ' || *worktree_code == b'A').then(|| path.clone()));
                    self.unstaged.extend((*worktree_code != b' ' && is_project_path).then_some(path));
                }
            }
        }
    }

    pub fn list_dirty_paths(&self) -> BTreeSet<&PathBuf> {
        self.staged.iter().chain(&self.unstaged).chain(&self.untracked).collect()
    }
}

fn decode_path_lossily(path: &[u8]) -> Utf8PathBuf {
    String::from_utf8_lossy(path).into_owned().into()
}

/// Forwards `GIT_INDEX_FILE`, which git sets in a commit hook to the index that is being committed.
fn use_committed_index(git: &mut Command) -> &mut Command {
    let index = std::env::var_os("GIT_INDEX_FILE").and_then(|path| std::path::absolute(path).ok());
    git.envs(index.map(|path| ("GIT_INDEX_FILE", path)))
}

/// Parses `git status --porcelain -z` into status codes and paths, without linked worktrees.
fn parse_status<'a>(layout: &WorktreeLayout, stdout: &'a [u8]) -> impl Iterator<Item = ([u8; 2], &'a [u8])> {
    split_records(stdout).filter_map(|record| {
        let [index_code, worktree_code, b' ', path @ ..] = record else { return None };
        let is_worktree = path.ends_with(b"/") && is_linked_worktree(layout, &parse_path(path));
        (!is_worktree).then_some(([*index_code, *worktree_code], path))
    })
}

impl GitRepository {
    /// Lists everything uncommitted outside the loop's directory, for display and for the gates.
    pub fn query_status(&self) -> GitQuery<Vec<DirtyEntry>> {
        let layout = self.layout.clone();
        GitQuery::new(self.start_status("--ignored=no"), move |stdout| {
            let entries = parse_status(&layout, &stdout).map(|(codes, path)| DirtyEntry {
                path: decode_path_lossily(path),
                kind: if &codes == b"??" { DirtyKind::Untracked } else { DirtyKind::Changed },
            });
            entries.filter(|entry| !entry.path.starts_with(LOOP_DIRECTORY)).collect()
        })
    }

    /// Lists every changed and ignored path.
    pub fn scan_worktree(&self) -> Result<WorktreeScan> {
        self.expose_subsecond_edits()?;
        let status = self.start_status("--ignored=matching")?;
        let listing = self.query_index(None, true, false).into_result()?;
        let hidden = self.find_hidden_paths(&listing)?;
        let mut scan = WorktreeScan {
            unstaged: hidden.clone(),
            hidden,
            gitlinks: listing.gitlinks,
            ..WorktreeScan::default()
        };
        scan.add_status_output(&self.layout, &wait_for_stdout(status)?);
        Ok(scan)
    }

    pub(crate) fn start_status(&self, ignored_option: &str) -> Result<OutputCapture> {
        // With `--git-dir`, git runs the filters of any user's repository. Opening it applies `safe.directory`.
        if self.layout.git_dir.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            self.open_repository()?;
        }
        let mut git =
            build_command(&self.layout, &["status", "--porcelain", "-z", "--no-renames", ignored_option]);
        spawn_git(
            git.args(["--untracked-files=all", "--ignore-submodules=none"]),
            b"",
            ProcessLimits::with_delayed_cleanup,
        )
    }

    /// Lists the index entries of the loop directory and of `plan`. With `lists_all_entries`, it also finds
    /// flagged entries and gitlinks. With `is_committing`, it reads the index that is being committed.
    pub fn query_index(
        &self,
        plan: Option<&str>,
        lists_all_entries: bool,
        is_committing: bool,
    ) -> GitQuery<IndexListing> {
        if !is_committing && let Some(listing) = self.list_small_index(plan) {
            return GitQuery::from_value(listing);
        }
        let mut git = build_command(&self.layout, &["ls-files", "-v", "--stage", "-z", "--sparse", "--"]);
        if !lists_all_entries {
            git.arg(LOOP_DIRECTORY).args(plan);
        }
        if is_committing {
            use_committed_index(&mut git);
        }
        let plan = plan.map(String::from);
        GitQuery::new(spawn_git(&mut git, b"", ProcessLimits::without_cleanup), move |stdout| {
            IndexListing::from_output(&stdout, plan.as_deref())
        })
    }

    /// Returns the current index, or `None` if libgit2 cannot read it, as with a split or sparse index.
    pub(crate) fn load_index(&self) -> Option<Index> {
        let mut index = self.open_repository().ok()?.index().ok()?;
        index.read(false).ok().map(|()| index)
    }

    /// Lists the index without a git process. Returns `None` if it is large or has a flagged entry.
    fn list_small_index(&self, plan: Option<&str>) -> Option<IndexListing> {
        self.layout.git_dir.join("index").metadata().ok().filter(|file| file.len() <= SMALL_INDEX_BYTES)?;
        let mut listing = IndexListing::default();
        for entry in self.load_index()?.iter() {
            if entry.flags & (IndexEntryFlag::VALID | IndexEntryFlag::EXTENDED).bits() != 0 {
                return None;
            }
            listing.add_entry(&entry.path, b'H', entry.mode == u32::from(FileMode::Commit), plan);
        }
        Some(listing)
    }

    /// Returns the flagged entries whose files differ from HEAD.
    pub fn find_hidden_changes(&self, listing: &IndexListing) -> Result<Vec<DirtyEntry>> {
        let build_entry = |path: PathBuf| DirtyEntry {
            path: decode_path_lossily(path.as_os_str().as_bytes()),
            kind: DirtyKind::Hidden,
        };
        Ok(self.find_hidden_paths(listing)?.into_iter().map(build_entry).collect())
    }

    fn find_hidden_paths(&self, listing: &IndexListing) -> Result<Vec<PathBuf>> {
        if listing.flagged.is_empty() {
            return Ok(Vec::new());
        }
        let repository = self.open_repository()?;
        let is_sparse = repository.config()?.get_bool("core.sparseCheckout").unwrap_or(false);
        let tracks_modes = repository.config()?.get_bool("core.fileMode").unwrap_or(true);
        let (mut changed_paths, mut regular_paths) = (Vec::new(), Vec::new());
        let tree = repository.head()?.peel_to_tree()?;
        for (path, skips_worktree) in &listing.flagged {
            let (file, entry) = (self.layout.root.as_std_path().join(path), tree.get_path(path).ok());
            let has_mode =
                |mode: FileMode| entry.as_ref().is_some_and(|entry| entry.filemode() == i32::from(mode));
            let is_unchanged = match file.symlink_metadata() {
                Err(_) => is_sparse && *skips_worktree,
                // A submodule, or a directory entry of a sparse index.
                Ok(metadata) if metadata.is_dir() => {
                    entry.is_some_and(|entry| entry.kind() != Some(ObjectType::Blob))
                }
                Ok(metadata) if metadata.is_file() => {
                    let is_executable = metadata.mode() & 0o100 != 0;
                    let has_same_mode = !tracks_modes || has_mode(FileMode::BlobExecutable) == is_executable;
                    regular_paths.extend(has_same_mode.then_some(path));
                    has_same_mode
                }
                Ok(_) => {
                    has_mode(FileMode::Link)
                        && entry.zip(file.read_link().ok()).is_some_and(|(entry, target)| {
                            self.read_blob(&entry.id().to_string())
                                .is_ok_and(|blob| blob == target.as_os_str().as_bytes())
                        })
                }
            };
            changed_paths.extend((!is_unchanged).then(|| path.clone()));
        }
        for paths in regular_paths.chunks(HASH_BATCH_SIZE) {
            let mut git = build_command(&self.layout, &["hash-object", "--"]);
            let ids = String::from_utf8(wait_for_stdout(spawn_git(
                git.args(paths),
                b"",
                ProcessLimits::with_delayed_cleanup,
            )?)?)?;
            for (path, id) in paths.iter().zip(ids.lines()) {
                if !tree.get_path(path).is_ok_and(|entry| entry.id().to_string() == id) {
                    changed_paths.push((*path).clone());
                }
            }
        }
        Ok(changed_paths)
    }

    /// Returns those of `paths` that are ignored under the `.gitignore` files of `commit` and under
    /// `untracked_rule_files`, which are `.gitignore` files in the worktree.
    pub fn filter_ignored_at(
        &self,
        commit: &str,
        paths: Vec<PathBuf>,
        untracked_rule_files: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let (root, tree, scratch) =
            (self.layout.root.as_std_path(), self.find_tree(commit)?, tempfile::tempdir()?);
        let directories: BTreeSet<_> = paths.iter().flat_map(|path| list_parents(path)).collect();
        for directory in directories.into_iter().chain([Path::new("")]) {
            fs::create_dir_all(scratch.path().join(directory))?;
            let rules_path = directory.join(".gitignore");
            match tree.get_path(&rules_path) {
                Ok(entry) if entry.kind() == Some(ObjectType::Blob) => {
                    fs::write(scratch.path().join(rules_path), self.read_blob(&entry.id().to_string())?)?;
                }
                _ if root.join(&rules_path).is_file() && untracked_rule_files.contains(&rules_path) => {
                    fs::copy(root.join(&rules_path), scratch.path().join(rules_path))?;
                }
                _ => {}
            }
        }
        // A rule that ends in a slash matches only an existing directory.
        for path in
            paths.iter().filter(|path| root.join(path).symlink_metadata().is_ok_and(|entry| entry.is_dir()))
        {
            fs::create_dir_all(scratch.path().join(path))?;
        }
        let layout = WorktreeLayout { root: scratch.path().to_owned().try_into()?, ..self.layout.clone() };
        let mut git = build_command(
            &layout,
            &["--no-literal-pathspecs", "check-ignore", "--no-index", "-z", "--stdin"],
        );
        // The prefix `./` keeps a name from being parsed as pathspec magic.
        let stdout = run_search(&mut git, &join_paths(paths.iter().map(|path| Path::new(".").join(path))))?;
        Ok(split_records(&stdout).map(|path| parse_path(path.strip_prefix(b"./").unwrap_or(path))).collect())
    }

    /// Lists the changes from the commit `from` to the index that is being committed.
    pub fn list_staged_changes(&self, from: &str) -> Result<Vec<FileChange>> {
        let arguments =
            ["diff-index", "--cached", "--raw", "-z", "--no-renames", "--ignore-submodules=none", from, "--"];
        let stdout = run_for_output(use_committed_index(&mut build_command(&self.layout, &arguments)), b"")?;
        let parse_id = |id: &str| id.bytes().any(|digit| digit != b'0').then(|| id.to_owned());
        let parse_change = |pair: &[&[u8]]| {
            let fields: Vec<_> =
                std::str::from_utf8(pair[0]).ok()?.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, before, after, _] = fields[..] else { return None };
            let is_submodule = [old_mode, new_mode].contains(&"160000");
            Some(FileChange {
                path: decode_path_lossily(pair[1]),
                before: parse_id(before),
                after: parse_id(after),
                is_submodule,
            })
        };
        let records: Vec<_> = split_records(&stdout).collect();
        let changes: Option<_> = records.chunks_exact(2).map(parse_change).collect();
        changes.context("cannot parse the output of `git diff-index`")
    }
}

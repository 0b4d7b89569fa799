//! Brings the checkout to a given commit, snapshot set and overlay, by rewriting only what differs.

mod changes;
mod siblings;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_git::{CheckoutTarget, GitRepository, PathSet, WrittenRepository, find_blocking_parent};
use serde::{Deserialize, Serialize};

use self::siblings::MIRRORED_PARENT_COUNT;
use crate::build_cache::{is_cargo_target, prune_cargo_target};
use crate::copying::{Relocation, TreeCopier};
use crate::entry_kinds::{EntryKind, classify_entry};
use crate::manifest::TreeManifest;
use crate::overlay::apply_overlay;
use crate::removal::{remove_entry, remove_with_empty_parents, retain_children};
use crate::{CheckoutDirectory, FileOverlay, SnapshotSet, SnapshotStore};

/// Sealed checks have a checkout of their own, so that no build cache carries their cases to another check.
#[derive(Clone, Copy, PartialEq)]
pub enum CheckoutSlot {
    Open,
    Sealed,
}

#[derive(Clone, Copy)]
pub struct CheckoutOptions {
    pub slot: CheckoutSlot,
    /// Whether submodules that the worktree has not initialized are fetched.
    pub fetches_submodules: bool,
}

pub struct CheckoutRequest<'a> {
    pub commit: &'a str,
    pub snapshots: &'a SnapshotSet,
    pub overlay: &'a FileOverlay,
    /// Whether `.git` lacks the content of files, because the history contains sealed files.
    pub hides_blobs: bool,
}

/// What the checkout contained after its last update. The file is absent during an update, so an
/// interrupted one is followed by a complete rebuild.
#[derive(Default, Serialize, Deserialize)]
struct CheckoutState {
    root: Utf8PathBuf,
    /// The root and the commit of the repository and of each submodule.
    commits: Vec<(Utf8PathBuf, String)>,
    snapshots: SnapshotSet,
    overlay_paths: Vec<Utf8PathBuf>,
    build_caches: Vec<Utf8PathBuf>,
    packed_commit: Option<String>,
    manifest: TreeManifest,
}

pub struct Checkout<'a> {
    git: &'a GitRepository,
    directory: Utf8PathBuf,
    target: CheckoutTarget,
    pub(crate) relocation: Relocation,
    state: Option<CheckoutState>,
    /// The paths outside the checkout that it links to, and that checks must be able to read.
    pub linked_paths: Vec<Utf8PathBuf>,
}

impl<'a> Checkout<'a> {
    pub fn new(git: &'a GitRepository, parent: &CheckoutDirectory, options: CheckoutOptions) -> Self {
        let directory = parent.path.join(if options.slot == CheckoutSlot::Open { "open" } else { "sealed" });
        let worktree_root = &git.get_layout().root;
        // The checkout has the worktree's own name, which tools use as the project's name.
        let names: Vec<_> = worktree_root.iter().skip(1).collect();
        let suffix: Utf8PathBuf =
            names.iter().skip(names.len().saturating_sub(MIRRORED_PARENT_COUNT)).collect();
        let root = directory.join("tree").join(suffix);
        let target = CheckoutTarget {
            root: root.clone(),
            index_directory: directory.join("indexes"),
            submodule_directory: options.fetches_submodules.then(|| parent.path.join("modules")),
        };
        let relocation = Relocation::new(worktree_root, &root);
        Self { git, directory, target, relocation, state: None, linked_paths: Vec::new() }
    }

    pub fn get_root(&self) -> &Utf8Path {
        &self.target.root
    }

    /// Returns a writable directory for the tools whose caches must not be shared with the user's.
    pub fn get_cache_directory(&self) -> Utf8PathBuf {
        self.directory.join("cache")
    }

    /// Replaces the checkout's path in `text` with the worktree's, where the builder edits the files.
    pub fn to_worktree_text(&self, text: &str) -> String {
        Relocation::new(self.get_root(), &self.git.get_layout().root).relocate_text(text)
    }

    pub fn update_files(&mut self, store: &SnapshotStore, request: &CheckoutRequest) -> Result<()> {
        let _span = tracing::debug_span!("checkout", commit = request.commit).entered();
        let state_path = self.directory.join("state");
        let load_state = || postcard::from_bytes::<CheckoutState>(&fs::read(&state_path).ok()?).ok();
        let previous_state =
            self.state.take().or_else(load_state).filter(|state| state.root == self.target.root);
        remove_entry(state_path.as_std_path())?;
        let repositories = self.git.list_checkout_repositories(request.commit, &self.target)?;
        // An incremental update also fails if the last commit was pruned from the repository.
        let state = match previous_state.map(|state| self.apply_request(state, store, request, &repositories))
        {
            Some(Ok(state)) => state,
            _ => {
                retain_children(self.directory.as_std_path(), |entry| entry.file_name() == "cache")?;
                let state = CheckoutState { root: self.target.root.clone(), ..CheckoutState::default() };
                self.apply_request(state, store, request, &repositories)
                    .with_context(|| format!("cannot update the checkout in {}", self.directory))?
            }
        };
        self.link_siblings()?;
        fs::create_dir_all(self.get_cache_directory())?;
        // A truncated file does not parse, so this write need not be atomic.
        let mut file = File::create_new(&state_path)?;
        file.write_all(&postcard::to_stdvec(&state)?)
            .with_context(|| format!("cannot write {state_path}"))?;
        state.manifest.wait_for_clock(&file)?;
        self.state = Some(state);
        Ok(())
    }

    fn apply_request(
        &mut self,
        mut state: CheckoutState,
        store: &SnapshotStore,
        request: &CheckoutRequest,
        repositories: &[WrittenRepository],
    ) -> Result<CheckoutState> {
        let root = self.target.root.as_std_path();
        let mut removed_paths = self.remove_drift(&mut state, request)?;
        let commits: Vec<_> = repositories
            .iter()
            .map(|written| (written.target.root.clone(), written.commit.clone()))
            .collect();
        let has_same_submodules =
            commits.iter().map(|(root, _)| root).eq(state.commits.iter().map(|(root, _)| root));
        ensure!(state.commits.is_empty() || has_same_submodules, "a submodule was added or removed");

        let is_intact = removed_paths.is_empty() && !state.commits.is_empty();
        for (index, WrittenRepository { git, commit, target }) in repositories.iter().enumerate() {
            let previous_commit = state.commits.get(index).map(|(_, commit)| commit);
            remove_entry(&target.root.join_os(".git"))?;
            if !is_intact || previous_commit != Some(commit) {
                git.write_checkout(commit, target, is_intact)?;
            }
            // A tracked file may have replaced a snapshot's file, which must return when it is deleted.
            let changes = previous_commit.map(|previous| git.diff_commits(previous, commit)).transpose()?;
            let deletions = changes.into_iter().flatten().filter(|change| change.after.is_none());
            let prefix = target.root.strip_prefix(root)?;
            removed_paths.extend(deletions.map(|change| prefix.join_os(change.path)));
        }
        removed_paths.extend(
            request.snapshots.keys().filter(|path| !state.snapshots.contains_key(*path)).map(PathBuf::from),
        );
        self.restore_snapshots(store, request.snapshots, &removed_paths)?;
        self.write_git_directories(&mut state, request, repositories)?;
        apply_overlay(self.git, request.overlay, self.get_root(), &self.relocation)?;

        let build_caches: Vec<_> = state.build_caches.iter().map(PathBuf::from).collect();
        state.manifest.update_records(self.target.root.as_std_path(), &build_caches)?;
        let (snapshots, overlay_paths) =
            (request.snapshots.clone(), request.overlay.keys().cloned().collect());
        Ok(CheckoutState { commits, snapshots, overlay_paths, ..state })
    }

    /// Deletes what a check changed or created, the last overlay, and the snapshots that `request` lacks.
    /// Returns the deleted paths that may have to be written again.
    fn remove_drift(
        &self,
        state: &mut CheckoutState,
        request: &CheckoutRequest,
    ) -> Result<BTreeSet<PathBuf>> {
        let root = self.target.root.as_std_path();
        let drift = state.manifest.find_drift(root, &PathSet::default());
        ensure!(!drift.stale_paths.contains(&PathBuf::new()), "the checkout is missing");
        drift.restore_directory_modes(root)?;
        let mut extra_paths: BTreeSet<_> = drift.extra_paths.into_iter().collect();
        extra_paths.extend(
            state
                .build_caches
                .drain(..)
                .map(PathBuf::from)
                .filter(|path| find_blocking_parent(root, path).is_none()),
        );
        for path in extra_paths {
            let is_requested = |path: &Utf8Path| {
                request
                    .snapshots
                    .keys()
                    .chain(request.overlay.keys())
                    .any(|requested| requested.starts_with(path))
            };
            match Utf8Path::from_path(&path).filter(|_| is_cargo_target(&root.join(&path))) {
                Some(cache)
                    if !is_requested(cache) && self.git.find_entry_id(request.commit, cache)?.is_none() =>
                {
                    prune_cargo_target(&root.join(cache))?;
                    state.build_caches.push(cache.to_owned());
                }
                _ => remove_entry(&root.join(path))?,
            }
        }
        drift.stale_paths.iter().try_for_each(|path| remove_with_empty_parents(root, path))?;
        let mut removed_paths: BTreeSet<_> =
            drift.stale_paths.into_iter().filter(|path| !is_in_git_directory(path)).collect();
        let outdated_snapshots =
            state.snapshots.extract_if(.., |path, id| request.snapshots.get(path) != Some(id));
        for path in outdated_snapshots.map(|(path, _)| path).chain(state.overlay_paths.drain(..)) {
            remove_with_empty_parents(root, path.as_std_path())?;
            removed_paths.insert(path.into());
        }
        Ok(removed_paths)
    }

    /// Copies the parts of `snapshots` that are at or under `paths`, without replacing a tracked file.
    fn restore_snapshots(
        &self,
        store: &SnapshotStore,
        snapshots: &SnapshotSet,
        paths: &BTreeSet<PathBuf>,
    ) -> Result<()> {
        let root = self.target.root.as_std_path();
        let all_paths: PathSet = paths.iter().cloned().collect();
        for (entry, id) in snapshots {
            let restored_paths: Vec<&Path> = match all_paths.contains(entry.as_std_path()) {
                true => vec![entry.as_std_path()],
                false => paths
                    .range(PathBuf::from(entry)..)
                    .take_while(|path| path.starts_with(entry))
                    .map(PathBuf::as_path)
                    .collect(),
            };
            for path in restored_paths.into_iter().filter(|path| find_blocking_parent(root, path).is_none()) {
                let destination = root.join(path);
                if let Some(id) = id {
                    let snapshot = store.get_snapshot_path(id, entry);
                    let source: PathBuf =
                        snapshot.as_std_path().iter().chain(path.strip_prefix(entry)?).collect();
                    let preserves_times =
                        snapshot.is_dir() && classify_entry(&snapshot) == EntryKind::Dependency;
                    let copier =
                        TreeCopier { relocation: &self.relocation, excluded_paths: &[], preserves_times };
                    source
                        .symlink_metadata()
                        .ok()
                        .map(|_| copier.copy_entry(&source, &destination))
                        .transpose()?;
                } else if path == entry && destination.symlink_metadata().is_err() {
                    fs::create_dir_all(destination.with_file_name(""))?;
                    symlink(self.git.get_layout().root.join(entry), destination)?;
                }
            }
        }
        Ok(())
    }

    fn write_git_directories(
        &mut self,
        state: &mut CheckoutState,
        request: &CheckoutRequest,
        repositories: &[WrittenRepository],
    ) -> Result<()> {
        let links = request.snapshots.iter().filter(|(_, id)| id.is_none());
        self.linked_paths = links.map(|(path, _)| self.git.get_layout().root.join(path)).collect();
        for written in repositories {
            let mut object_directory = written.get_object_directory();
            if request.hides_blobs && written.target.root == self.target.root {
                object_directory = self.directory.join("objects");
                if state.packed_commit.as_deref() != Some(request.commit) {
                    written.pack_history(&object_directory, state.packed_commit.as_deref())?;
                    state.packed_commit = Some(request.commit.to_owned());
                }
            }
            let prefix = written.target.root.strip_prefix(&self.target.root)?;
            let excluded_paths: Vec<_> =
                request.snapshots.keys().filter_map(|path| path.strip_prefix(prefix).ok()).collect();
            written.write_git_directory(&object_directory, &excluded_paths)?;
            self.linked_paths.push(object_directory);
        }
        self.linked_paths.push(self.directory.join("tree"));
        Ok(())
    }
}

fn is_in_git_directory(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

//! Examines what a check or `setup` has done to the checkout.

use std::path::PathBuf;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_git::PathSet;

use super::{Checkout, is_in_git_directory};
use crate::build_cache::is_cargo_target;
use crate::copying::{Relocation, TreeCopier, walk_entry};
use crate::entry_kinds::{EntryKind, classify_entry, is_code_file};
use crate::snapshots::SetupResult;
use crate::{SnapshotSet, SnapshotStore};

impl Checkout<'_> {
    /// Returns the tracked files whose content has changed since the last update, and the untracked
    /// entries that were created outside the snapshots.
    pub fn list_changes(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let state = self.state.as_ref().context("the checkout was not updated")?;
        let root = self.target.root.as_std_path();
        let snapshot_paths: PathSet = state.snapshots.keys().map(PathBuf::from).collect();
        let overlay_paths: PathSet = state.overlay_paths.iter().map(PathBuf::from).collect();
        let mut drift = state.manifest.find_drift(root, &snapshot_paths);
        let is_relevant = |path: &PathBuf| {
            !is_in_git_directory(path) && !overlay_paths.contains(path) && !snapshot_paths.contains(path)
        };
        drift.stale_paths.retain(is_relevant);
        drift.extra_paths.retain(|path| {
            is_relevant(path)
                && Utf8Path::from_path(&root.join(path))
                    .is_some_and(|path| classify_entry(path) == EntryKind::Other)
        });
        if drift.stale_paths.is_empty() || !root.is_dir() {
            return Ok((drift.stale_paths, drift.extra_paths));
        }
        let stale_paths: PathSet = drift.stale_paths.into_iter().collect();
        let mut modified_paths = self.git.list_modified_in_checkout(&self.target)?;
        // Git also lists an unmodified file whose committed line endings conflict with `.gitattributes`.
        let equals_blob = |path: &PathBuf| {
            let blob = Utf8Path::from_path(path)
                .and_then(|path| self.git.read_file_at(&state.commits[0].1, path).ok()?);
            let is_file = root.join(path).symlink_metadata().is_ok_and(|metadata| metadata.is_file());
            is_file
                && blob
                    .is_some_and(|blob| std::fs::read(root.join(path)).is_ok_and(|content| content == blob))
        };
        modified_paths.retain(|path| stale_paths.contains(path) && !equals_blob(path));
        Ok((modified_paths, drift.extra_paths))
    }

    /// Snapshots the untracked entries that `setup` has left in the checkout, as the result for `key`.
    pub fn save_setup_result(
        &self,
        store: &mut SnapshotStore,
        key: Digest,
        tree: &str,
    ) -> Result<SnapshotSet> {
        let state = self.state.as_ref().context("the checkout was not updated")?;
        let (root, worktree_root) = (self.get_root(), &self.git.get_layout().root);
        let drift = state.manifest.find_drift(root.as_std_path(), &PathSet::default());
        let changed_paths: PathSet = drift.stale_paths.into_iter().chain(drift.extra_paths).collect();
        let is_changed = |path: &Utf8Path| {
            changed_paths.contains(path.as_std_path()) || changed_paths.has_member_under(path.as_std_path())
        };
        let mut entries = state.snapshots.clone();
        entries.retain(|path, _| !is_changed(path));

        let relocation = Relocation::new(root, worktree_root);
        let copier = TreeCopier { relocation: &relocation, excluded_paths: &[], preserves_times: true };
        let untracked_paths = self.git.list_untracked_in_checkout(&self.target)?.into_iter();
        let untracked_paths = untracked_paths.filter_map(|path| Utf8PathBuf::try_from(path).ok());
        let mut has_build_output = false;
        for path in untracked_paths.filter(|path| is_changed(path)) {
            let source = root.join(&path);
            if !is_cargo_target(source.as_std_path()) && path.file_name() != Some("__pycache__") {
                has_build_output |= is_built_from_source(&source);
                entries.retain(|other, _| !other.starts_with(&path));
                entries.insert(path, Some(store.save_entry(&source, &source, &copier)?));
            }
            has_build_output |= is_cargo_target(source.as_std_path());
        }
        let (inputs, tree) = (state.snapshots.clone(), has_build_output.then(|| tree.to_owned()));
        store.add_setup_result(SetupResult { key, inputs, tree, entries: entries.clone() })?;
        Ok(entries)
    }
}

/// Whether the entry that `setup` left at `path` may be derived from the source: build output,
/// generated code, or an environment in which a local directory is installed as a copy.
fn is_built_from_source(path: &Utf8Path) -> bool {
    let mut files = walk_entry(path.as_std_path(), &[]).flatten().map(walkdir::DirEntry::into_path);
    let is_project_copy = |file: &PathBuf| {
        let read_origin = || serde_json::from_slice::<serde_json::Value>(&std::fs::read(file).ok()?).ok();
        file.ends_with("direct_url.json")
            && read_origin().is_some_and(|origin| {
                origin["dir_info"].is_object() && origin["dir_info"]["editable"] != true
            })
    };
    match classify_entry(path) {
        EntryKind::BuildOutput => true,
        EntryKind::Dependency => files.any(|file| is_project_copy(&file)),
        EntryKind::Other => files.any(|file| is_code_file(&file)),
        EntryKind::Cache => false,
    }
}

//! Stores pristine copies of untracked entries, from which the checkout is restored.
//!
//! A snapshot is one entry, such as `node_modules`, in a directory that is named after its fingerprint.
//! It is complete before it gets that name, and never changes. Its absolute paths name the worktree.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::text::contains_word;
use gate_git::GitRepository;
use gate_os::disk;
use serde::{Deserialize, Serialize};

use crate::CheckoutDirectory;
use crate::copying::{Relocation, TreeCopier, walk_entry};
use crate::entry_kinds::is_manifest_file;
use crate::removal::{remove_entry, retain_children};

const INDEX_FILE_NAME: &str = "index.json";
/// The number of `setup` results that are retained: enough for a commit and its base.
const MAX_SETUP_RESULTS: usize = 2;

/// The snapshot of each entry, by its path relative to the root. `None` is a read-only link to the worktree.
pub type SnapshotSet = BTreeMap<Utf8PathBuf, Option<String>>;

/// The untracked inputs of the worktree at one time.
#[derive(Clone, Serialize, Deserialize)]
pub struct InputCapture {
    pub entries: SnapshotSet,
    pub time: SystemTime,
    /// The setup key for which `entries` already contains the dependencies, if there is one.
    pub installed_key: Option<Digest>,
    /// Maps the directories outside the worktree that were copied to their paths in the worktree.
    pub(crate) relocation: Relocation,
    /// The worktree's directories that a Python outside it imports from, relative to the root.
    pub(crate) python_paths: Vec<Utf8PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SetupResult {
    pub key: Digest,
    /// The entries on which `setup` ran.
    pub inputs: SnapshotSet,
    /// The tree of the commit, if `setup` built something from its source.
    pub tree: Option<String>,
    pub entries: SnapshotSet,
}

#[derive(Default, Serialize, Deserialize)]
struct SnapshotIndex {
    captures: BTreeMap<String, InputCapture>,
    /// Newest first.
    setup_results: Vec<SetupResult>,
}

pub struct SnapshotStore {
    directory: Utf8PathBuf,
    index: SnapshotIndex,
}

impl SnapshotStore {
    /// An index that is missing or unreadable is empty.
    pub fn open_store(directory: &CheckoutDirectory) -> Self {
        let directory = directory.path.join("snapshots");
        let index = fs::read(directory.join(INDEX_FILE_NAME))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { directory, index: index.unwrap_or_default() }
    }

    /// Returns the snapshot `id` of the entry at `path`.
    pub(crate) fn get_snapshot_path(&self, id: &str, path: &Utf8Path) -> Utf8PathBuf {
        self.directory.join(id).join(path.file_name().unwrap_or_default())
    }

    fn is_complete(&self, entries: &SnapshotSet) -> bool {
        entries.values().flatten().all(|id| self.directory.join(id).is_dir())
    }

    pub fn find_capture(&self, name: &str) -> Option<&InputCapture> {
        self.index.captures.get(name).filter(|capture| self.is_complete(&capture.entries))
    }

    /// Identifies what `setup` installs for `commit`: by the command, the manifests and the files that it names.
    pub fn compute_setup_key(git: &GitRepository, commit: &str, setup: &str) -> Result<Digest> {
        let files = git.find_files(commit, |path| {
            is_manifest_file(path) || path.to_str().is_some_and(|path| contains_word(setup, path))
        })?;
        Ok(Digest::from_content(format!("{setup:?} {files:?}")))
    }

    /// Returns the entries for `key` and `tree`, or `None` if `setup` must run.
    pub fn find_installed(&self, capture: &InputCapture, key: &Digest, tree: &str) -> Option<SnapshotSet> {
        let is_match = |result: &&SetupResult| {
            (&result.key, &result.inputs) == (key, &capture.entries)
                && result.tree.as_ref().is_none_or(|built_tree| built_tree == tree)
                && self.is_complete(&result.entries)
        };
        let captured = (capture.installed_key.as_ref() == Some(key)).then_some(&capture.entries);
        captured.or_else(|| Some(&self.index.setup_results.iter().find(is_match)?.entries)).cloned()
    }

    pub(crate) fn add_capture(&mut self, name: &str, capture: InputCapture) -> Result<()> {
        self.index.captures.insert(name.to_owned(), capture);
        self.save_index()
    }

    /// The snapshots stay until the next capture, which reuses those that are unchanged.
    pub fn remove_capture(&mut self, name: &str) -> Result<()> {
        self.index.captures.remove(name).map_or(Ok(()), |_| self.write_index())
    }

    fn write_index(&self) -> Result<()> {
        disk::write_privately(&self.directory.join(INDEX_FILE_NAME), serde_json::to_vec(&self.index)?)
    }

    pub(crate) fn add_setup_result(&mut self, result: SetupResult) -> Result<()> {
        self.index.setup_results.insert(0, result);
        self.index.setup_results.truncate(MAX_SETUP_RESULTS);
        self.save_index()
    }

    /// Writes the index, and deletes the snapshots that it does not name.
    fn save_index(&self) -> Result<()> {
        self.write_index()?;
        let sets = self.index.captures.values().map(|capture| &capture.entries);
        let sets = sets.chain(self.index.setup_results.iter().map(|result| &result.entries));
        let names: HashSet<_> = sets.flat_map(BTreeMap::values).flatten().map(String::as_str).collect();
        retain_children(self.directory.as_std_path(), |entry| {
            entry.file_name().to_str().is_some_and(|name| name == INDEX_FILE_NAME || names.contains(name))
        })
    }

    /// Copies `source`, which the worktree reaches as `link_path`, unless it has a snapshot. Returns its id.
    pub(crate) fn save_entry(
        &self,
        link_path: &Utf8Path,
        source: &Utf8Path,
        copier: &TreeCopier,
    ) -> Result<String> {
        let mut fingerprint =
            format!("{link_path} {:?} {:?}", copier.relocation, copier.excluded_paths).into_bytes();
        for entry in walk_entry(source.as_std_path(), copier.excluded_paths) {
            let entry = entry?;
            if !entry.file_type().is_dir() && !entry.path().with_file_name("").ends_with("__pycache__") {
                let metadata = entry.metadata()?;
                let stamp = [metadata.ino().cast_signed(), metadata.ctime(), metadata.ctime_nsec()];
                fingerprint.extend(entry.path().as_os_str().as_bytes());
                fingerprint.extend(stamp.map(i64::to_le_bytes).as_flattened());
            }
        }
        let id = Digest::compute_short_hash(fingerprint);
        if !self.directory.join(&id).is_dir() {
            let partial_directory = self.directory.join("partial");
            remove_entry(partial_directory.as_std_path())?;
            let destination = self.get_snapshot_path("partial", link_path);
            copier.copy_from_link(
                link_path.as_std_path(),
                source.as_std_path(),
                destination.as_std_path(),
            )?;
            fs::rename(partial_directory, self.directory.join(&id))?;
        }
        Ok(id)
    }
}

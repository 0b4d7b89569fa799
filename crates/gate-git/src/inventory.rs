//! An inventory of the user's untracked and ignored files. Entries are identified by device, inode and
//! creation time, so a moved one is found again, and their backups never pass through git's filters.

mod backup;
mod restoration;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use gate_core::layout::LOOP_DIRECTORY;
use serde::{Deserialize, Serialize};

pub(crate) use self::backup::copy_backup;
pub use self::backup::link_tree;
pub use self::restoration::{FileRestorationPlan, InventoryDiff, RestorationSource};
use crate::file_kinds::is_generated_path;
use crate::paths::{
    PathSet, is_repository, list_children, list_parents, parse_path, read_metadata, split_records,
};
use crate::submodules::is_linked_worktree;
use crate::{GitRepository, WorktreeScan};

/// A directory that would take the inventory past this many entries is recorded as one entry.
const ENTRY_LIMIT: usize = 10_000;
/// A directory of dependencies or build output with more entries than this is recorded as one entry.
const GENERATED_ENTRY_LIMIT: usize = 1_000;

pub(crate) const FILE_TYPE_MASK: u32 = 0o170_000;

/// The inode, size and change time of a file. An equal stamp implies unchanged content.
pub type FileStamp = (u64, u64, i64, i64);
/// The device, inode and creation time of a file. The time distinguishes files that reuse an inode.
type FileIdentity = (u64, u64, Option<SystemTime>);

pub fn get_stamp(metadata: &Metadata) -> FileStamp {
    (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

fn get_identity(metadata: &Metadata) -> FileIdentity {
    (metadata.dev(), metadata.ino(), metadata.created().ok().filter(|time| *time > SystemTime::UNIX_EPOCH))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum EntryKind {
    /// A file or symlink, or a directory that is moved and restored as a whole.
    Leaf,
    /// A directory whose children are entries too.
    Directory,
    /// The `.git` of a submodule.
    SubmoduleLink,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct InventoryEntry {
    /// The path relative to the worktree. It is no `PathBuf`, since that serializes only UTF-8.
    path: OsString,
    kind: EntryKind,
    identity: FileIdentity,
    stamp: FileStamp,
    mode: u32,
    is_ignored: bool,
    /// Whether the entry existed when the loop started. Only such entries have backups.
    is_initial: bool,
    /// Whether a rollback also reverts edits to the entry's content.
    is_protected: bool,
    /// A file name in the backup directory.
    backup: Option<String>,
    /// Whether the backup of this directory failed. It is not retried, since that is slow.
    has_backup_failed: bool,
}

impl InventoryEntry {
    fn new(path: PathBuf, metadata: &Metadata, kind: EntryKind) -> Self {
        Self {
            path: path.into(),
            kind,
            identity: get_identity(metadata),
            stamp: get_stamp(metadata),
            mode: metadata.mode(),
            is_ignored: true,
            is_initial: false,
            is_protected: false,
            backup: None,
            has_backup_failed: false,
        }
    }

    fn get_path(&self) -> &Path {
        Path::new(&self.path)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileManifest {
    /// The commit that was checked out when the entries were last updated.
    pub commit: String,
    /// The entries, ordered so that a directory precedes its children.
    entries: Vec<InventoryEntry>,
    /// The tracked files and directories whose modes at the start were private, or were not git's default.
    custom_modes: Vec<(OsString, u32)>,
}

/// Decides from its path and metadata whether a rollback reverts edits to a file.
type ProtectionPredicate<'a> = &'a dyn Fn(&Path, &Metadata) -> bool;

/// Lists `directory` and its descendants, parents first, or returns `None` if there are more than `limit`
/// or one is unreadable. A `.git` directory is not entered.
fn list_descendants(git: &GitRepository, directory: &Path, limit: usize) -> Option<Vec<(PathBuf, Metadata)>> {
    let (root, mut pending, mut descendants) =
        (git.layout.root.as_std_path(), vec![directory.to_owned()], Vec::new());
    while let Some(path) = pending.pop() {
        let metadata = root.join(&path).symlink_metadata().ok()?;
        if metadata.is_dir() && is_linked_worktree(&git.layout, &path) {
            continue;
        }
        if metadata.is_dir() && !path.ends_with(".git") {
            pending.extend(list_children(root, &path).ok()?);
        }
        descendants.push((path, metadata));
        (descendants.len() + pending.len() <= limit).then_some(())?;
    }
    Some(descendants)
}

impl FileManifest {
    /// Records the untracked and ignored entries of the worktree and its submodules, without backups.
    pub fn from_worktree(git: &GitRepository, is_protected: ProtectionPredicate) -> Result<Self> {
        let (root, scan) = (git.layout.root.as_std_path(), git.scan_worktree()?);
        let mut inventory =
            Self { commit: git.read_head_commit()?, entries: Vec::new(), custom_modes: Vec::new() };
        let mut ignored_paths = scan.ignored.clone();
        ignored_paths.extend(inventory.add_submodules(git, &scan.gitlinks)?);
        // Earlier entries have priority within the limits.
        ignored_paths.sort_by_cached_key(|path| (root.join(path).is_dir(), is_generated_path(root, path)));
        let untracked = scan.untracked.iter().map(|path| (path, false));
        for (top_path, is_ignored) in untracked.chain(ignored_paths.iter().map(|path| (path, true))) {
            let Some(metadata) = read_metadata(root, top_path) else { continue };
            let parent =
                if metadata.is_dir() { top_path.as_path() } else { top_path.parent().unwrap_or(top_path) };
            let is_generated = is_ignored && is_generated_path(root, parent);
            let limit = ENTRY_LIMIT.saturating_sub(inventory.entries.len());
            let limit = if is_generated { limit.min(GENERATED_ENTRY_LIMIT) } else { limit };
            let descendants = list_descendants(git, top_path, limit);
            let is_expanded = descendants.is_some();
            for (path, metadata) in descendants.unwrap_or_else(|| vec![(top_path.clone(), metadata)]) {
                let is_directory = is_expanded && metadata.is_dir() && !path.ends_with(".git");
                let is_protected = !is_generated && is_protected(&path, &metadata);
                let entry = InventoryEntry::new(
                    path,
                    &metadata,
                    if is_directory { EntryKind::Directory } else { EntryKind::Leaf },
                );
                inventory.entries.push(InventoryEntry {
                    is_ignored,
                    is_initial: true,
                    is_protected,
                    ..entry
                });
            }
        }
        Ok(inventory)
    }

    /// Adds the outermost untracked directories, since `git status` omits those that are empty.
    pub fn record_untracked_directories(&mut self, git: &GitRepository) -> Result<()> {
        let root = git.layout.root.as_std_path();
        let stdout = git.run_command(&["ls-files", "-z", "--others", "--directory", "--exclude-standard"])?;
        let known_paths: HashSet<_> = self.entries.iter().map(InventoryEntry::get_path).collect();
        let directories: Vec<_> = (split_records(&stdout).filter(|record| record.ends_with(b"/")))
            .map(parse_path)
            .filter(|path| !path.starts_with(LOOP_DIRECTORY) && !known_paths.contains(path.as_path()))
            .filter(|path| !is_repository(&root.join(path)))
            .filter_map(|path| read_metadata(root, &path).map(|metadata| (path, metadata)))
            .map(|(path, metadata)| InventoryEntry {
                is_ignored: false,
                ..InventoryEntry::new(path, &metadata, EntryKind::Directory)
            })
            .collect();
        self.entries.splice(..0, directories);
        Ok(())
    }

    /// Records the modes that git would lose by recreating a tracked path or a parent of an entry.
    pub fn record_custom_modes(&mut self, git: &GitRepository) -> Result<()> {
        let stdout = git.run_command(&["ls-files", "-z", "--sparse"])?;
        let files: Vec<_> = split_records(&stdout).map(parse_path).collect();
        let children =
            files.iter().map(PathBuf::as_path).chain(self.entries.iter().map(InventoryEntry::get_path));
        let paths: HashSet<_> =
            children.flat_map(list_parents).chain(files.iter().map(PathBuf::as_path)).collect();
        // Git creates the index with the same umask as the worktree's files.
        let default_mode = git.layout.git_dir.join("index").metadata().map_or(0o644, |index| index.mode());
        let read_mode = |path: &Path| {
            let metadata = git.layout.root.as_std_path().join(path).symlink_metadata().ok()?;
            let mode = metadata.mode();
            let is_custom = mode & 0o004 == 0 || (mode ^ default_mode) & 0o666 != 0;
            (is_custom && !metadata.is_symlink()).then(|| (path.into(), mode))
        };
        self.custom_modes = paths.into_iter().filter_map(read_mode).collect();
        Ok(())
    }

    pub fn list_custom_modes(&self) -> Vec<(PathBuf, u32)> {
        self.custom_modes.iter().map(|(path, mode)| (path.into(), *mode)).collect()
    }

    /// Adds the `.git` of each checked-out submodule that has no entry yet. Returns their ignored paths.
    fn add_submodules(&mut self, git: &GitRepository, gitlinks: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (root, mut pending, mut ignored_paths) =
            (git.layout.root.as_std_path(), gitlinks.to_vec(), Vec::new());
        while let Some(path) = pending.pop() {
            let link = path.join(".git");
            if let Some(entry) = self.entries.iter_mut().find(|entry| entry.path == link) {
                entry.kind = EntryKind::SubmoduleLink;
            } else if let Some((submodule, metadata)) =
                git.open_submodule(&path).zip(read_metadata(root, &link))
            {
                self.entries.push(InventoryEntry {
                    is_initial: true,
                    ..InventoryEntry::new(link, &metadata, EntryKind::SubmoduleLink)
                });
                let scan = submodule.scan_worktree()?;
                ignored_paths.extend(scan.ignored.iter().map(|inner| path.join(inner)));
                pending.extend(scan.gitlinks.iter().map(|inner| path.join(inner)));
            }
        }
        Ok(ignored_paths)
    }

    /// Records the current state as the target of later rollbacks: follows moved entries, drops those that are deleted or
    /// committed, and adds new ignored paths.
    pub fn update_entries(&mut self, git: &GitRepository, scan: &WorktreeScan) -> Result<()> {
        let (root, head) = (git.layout.root.as_std_path(), git.read_head_commit()?);
        let changes = git.diff_commits(&self.commit, &head)?.into_iter();
        let committed: HashSet<_> =
            changes.filter(|change| change.after.is_some()).map(|change| change.path).collect();
        let locations = self.find_locations(root);
        let mut known_paths = HashSet::new();
        for (entry, location) in std::mem::take(&mut self.entries).into_iter().zip(locations) {
            // A file that replaced an entry inherits its attributes, as after an editor's atomic save.
            let is_occupied = read_metadata(root, entry.get_path()).is_some();
            let path = location.filter(|_| !is_occupied).unwrap_or_else(|| entry.get_path().to_owned());
            let Some(metadata) = read_metadata(root, &path) else { continue };
            let is_same_type = (metadata.mode() ^ entry.mode) & FILE_TYPE_MASK == 0;
            if is_same_type && !committed.contains(&path) && known_paths.insert(path.clone()) {
                let (identity, stamp, mode) =
                    (get_identity(&metadata), get_stamp(&metadata), metadata.mode());
                let backup = entry.backup.clone().filter(|_| stamp == entry.stamp);
                self.entries.push(InventoryEntry {
                    path: path.into(),
                    identity,
                    stamp,
                    mode,
                    backup,
                    ..entry
                });
            }
        }
        let mut new_paths = self.add_submodules(git, &scan.gitlinks)?;
        new_paths.extend(scan.ignored.iter().cloned());
        for entry in
            self.entries.iter().filter(|entry| entry.kind == EntryKind::Directory && entry.is_ignored)
        {
            new_paths.extend(list_children(root, entry.get_path()).unwrap_or_default());
        }
        let leaves = self.entries.iter().filter(|entry| entry.kind != EntryKind::Directory);
        let leaves: PathSet = leaves.map(|entry| entry.get_path().to_owned()).collect();
        let committed: PathSet = committed.into_iter().collect();
        for path in new_paths.into_iter().take(2 * ENTRY_LIMIT) {
            let overlaps = |set: &PathSet| set.contains(&path) || set.has_member_under(&path);
            if !overlaps(&leaves)
                && !overlaps(&committed)
                && git.find_entry(&head, &path)?.is_none()
                && known_paths.insert(path.clone())
            {
                self.entries.extend(
                    read_metadata(root, &path)
                        .map(|metadata| InventoryEntry::new(path, &metadata, EntryKind::Leaf)),
                );
            }
        }
        self.commit = head;
        Ok(())
    }

    /// Returns the current path of each entry, in order. The worktree is searched only if an entry left its path.
    fn find_locations(&self, root: &Path) -> Vec<Option<PathBuf>> {
        let find_at_recorded_path = |entry: &InventoryEntry| {
            let metadata = read_metadata(root, entry.get_path())?;
            (get_identity(&metadata) == entry.identity).then(|| entry.get_path().to_owned())
        };
        let mut locations: Vec<_> = self.entries.iter().map(find_at_recorded_path).collect();
        let (mut missing_indexes, mut skipped_paths) =
            (HashMap::new(), HashSet::from([".git", LOOP_DIRECTORY].map(PathBuf::from)));
        for (index, (entry, location)) in self.entries.iter().zip(&locations).enumerate() {
            match location {
                None => drop(missing_indexes.insert(entry.identity, index)),
                Some(path) => {
                    skipped_paths.extend((entry.kind != EntryKind::Directory).then(|| path.clone()))
                }
            }
        }
        let mut pending = vec![PathBuf::new()];
        while let Some(path) = pending.pop().filter(|_| !missing_indexes.is_empty()) {
            let Ok(metadata) = root.join(&path).symlink_metadata() else { continue };
            if let Some(index) = missing_indexes.remove(&get_identity(&metadata)) {
                locations[index] = Some(path.clone());
            }
            if metadata.is_dir() && !path.ends_with(".git") {
                let children = list_children(root, &path).unwrap_or_default();
                pending.extend(children.into_iter().filter(|child| !skipped_paths.contains(child)));
            }
        }
        locations
    }

    /// Returns the paths of the entries that were untracked, and not ignored, at the start.
    pub fn list_initially_untracked(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.entries.iter().filter(|entry| entry.is_initial && !entry.is_ignored);
        entries
            .filter(|entry| entry.kind == EntryKind::Leaf)
            .map(|entry| get_owned_path(entry, entry.get_path()))
    }

    /// Returns the recorded and current paths of the entries that were ignored at the start.
    pub fn find_initially_ignored(&self, root: &Path) -> PathSet {
        let located = self.entries.iter().zip(self.find_locations(root));
        (located.filter(|(entry, _)| entry.is_initial && entry.is_ignored && entry.kind == EntryKind::Leaf))
            .flat_map(|(entry, location)| {
                let paths = location.into_iter().chain([entry.get_path().to_owned()]);
                paths.map(move |path| get_owned_path(entry, &path))
            })
            .collect()
    }
}

/// Returns `path`, or its parent if `entry` is the `.git` of a nested repository, which is the user's in full.
fn get_owned_path(entry: &InventoryEntry, path: &Path) -> PathBuf {
    let is_nested_repository = entry.kind == EntryKind::Leaf && path.ends_with(".git");
    list_parents(path).next().filter(|_| is_nested_repository).unwrap_or(path).to_owned()
}

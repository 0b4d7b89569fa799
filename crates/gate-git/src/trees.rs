//! Reads and compares the trees of commits, with paths as bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{ErrorCode, Oid, Tree};

use crate::GitRepository;
use crate::paths::parse_path;

pub(crate) const TREE_MODE: i32 = 0o040_000;
const GITLINK_MODE: i32 = 0o160_000;

#[derive(Clone, Copy, PartialEq)]
pub struct TreeEntry {
    pub mode: i32,
    pub id: Oid,
}

impl TreeEntry {
    pub fn is_gitlink(self) -> bool {
        self.mode == GITLINK_MODE
    }

    fn is_tree(self) -> bool {
        self.mode == TREE_MODE
    }
}

/// A file, symlink or gitlink that differs between two commits.
pub struct TreeChange {
    pub path: PathBuf,
    pub before: Option<TreeEntry>,
    pub after: Option<TreeEntry>,
}

impl GitRepository {
    pub(crate) fn find_tree(&self, commit: &str) -> Result<Tree<'_>> {
        let repository = self.open_repository()?;
        self.find_or_fetch_object(repository.find_commit(self.parse_oid(commit)?)?.tree_id(), |id| {
            repository.find_tree(id)
        })
    }

    /// Returns the file, symlink or gitlink at `path` in `commit`, or `None` if `path` is a directory or is absent.
    pub fn find_entry(&self, commit: &str, path: &Path) -> Result<Option<TreeEntry>> {
        match self.find_tree(commit)?.get_path(path) {
            Ok(entry) => {
                Ok(Some(TreeEntry { mode: entry.filemode(), id: entry.id() })
                    .filter(|entry| !entry.is_tree()))
            }
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Lists the entries that differ between `from` and `to`. Unlike libgit2's diff, it skips equal subtrees.
    pub fn diff_commits(&self, from: &str, to: &str) -> Result<Vec<TreeChange>> {
        let get_root =
            |commit| anyhow::Ok(Some(TreeEntry { mode: TREE_MODE, id: self.find_tree(commit)?.id() }));
        let mut pending = vec![(PathBuf::new(), [get_root(from)?, get_root(to)?])];
        let (repository, mut changes) = (self.open_repository()?, Vec::new());
        while let Some((path, sides)) = pending.pop() {
            let mut children: BTreeMap<Vec<u8>, [Option<TreeEntry>; 2]> = BTreeMap::new();
            for (index, side) in sides.into_iter().enumerate() {
                let Some(tree) = side.filter(|entry| entry.is_tree() && sides[0] != sides[1]) else {
                    continue;
                };
                for entry in &self.find_or_fetch_object(tree.id, |id| repository.find_tree(id))? {
                    children.entry(entry.name_bytes().to_vec()).or_default()[index] =
                        Some(TreeEntry { mode: entry.filemode(), id: entry.id() });
                }
            }
            let differing = children.into_iter().rev().filter(|(_, [before, after])| before != after);
            pending.extend(differing.map(|(name, sides)| (path.join(parse_path(&name)), sides)));
            let [before, after] = sides.map(|side| side.filter(|entry| !entry.is_tree()));
            if before.or(after).is_some() {
                changes.push(TreeChange { path, before, after });
            }
        }
        Ok(changes)
    }
}

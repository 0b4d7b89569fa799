//! Computes the id of a tree that differs from a commit's in some files, without writing any object.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use git2::{ObjectType, Oid};

use crate::GitRepository;
use crate::trees::{TREE_MODE, TreeEntry};

const REGULAR_FILE_MODE: i32 = 0o100_644;

/// A path, with the entry that replaces it, or `None` to remove it.
pub type TreeUpdate<'a> = (&'a Path, Option<TreeEntry>);

impl GitRepository {
    /// Returns the entry of a regular file that contains `content`.
    pub fn hash_file_content(&self, content: &[u8]) -> Result<TreeEntry> {
        Ok(TreeEntry { mode: REGULAR_FILE_MODE, id: self.hash_object(ObjectType::Blob, content)? })
    }

    /// Returns the id that the tree of `commit` would have after `updates`.
    pub fn compute_tree_id(&self, commit: &str, updates: Vec<TreeUpdate>) -> Result<String> {
        let content = self.serialize_tree(Some(self.find_tree(commit)?.id()), updates)?;
        Ok(self.hash_object(ObjectType::Tree, &content)?.to_string())
    }

    fn hash_object(&self, kind: ObjectType, content: &[u8]) -> Result<Oid> {
        Ok(Oid::hash_object_ext(kind, content, self.open_repository()?.object_format())?)
    }

    fn serialize_tree(&self, tree_id: Option<Oid>, updates: Vec<TreeUpdate>) -> Result<Vec<u8>> {
        let repository = self.open_repository()?;
        let tree =
            tree_id.map(|id| self.find_or_fetch_object(id, |id| repository.find_tree(id))).transpose()?;
        // Git sorts a directory as if its name ended with a slash.
        let build_key = |name: &[u8], is_tree: bool| [name, if is_tree { b"/" } else { b"" }].concat();
        let mut entries: BTreeMap<_, _> = (tree.iter().flatten())
            .map(|entry| {
                let (mode, id) = (entry.filemode(), entry.id());
                (build_key(entry.name_bytes(), mode == TREE_MODE), TreeEntry { mode, id })
            })
            .collect();
        let mut nested_updates: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, entry) in updates {
            let mut components = path.components();
            let Some(name) = components.next().map(|name| name.as_os_str().as_bytes()) else { continue };
            match (components.as_path(), entry) {
                (rest, _) if !rest.as_os_str().is_empty() => {
                    nested_updates.entry(build_key(name, true)).or_default().push((rest, entry));
                }
                (_, Some(entry)) => drop(entries.insert(name.to_vec(), entry)),
                (_, None) => drop(entries.remove(name)),
            }
        }
        for (key, updates) in nested_updates {
            let content = self.serialize_tree(entries.remove(&key).map(|entry| entry.id), updates)?;
            if !content.is_empty() {
                entries.insert(
                    key,
                    TreeEntry { mode: TREE_MODE, id: self.hash_object(ObjectType::Tree, &content)? },
                );
            }
        }
        let serialize_entry = |(key, entry): (Vec<u8>, TreeEntry)| {
            let name = key.strip_suffix(b"/").unwrap_or(&key);
            [format!("{:o} ", entry.mode).as_bytes(), name, b"\0", entry.id.as_bytes()].concat()
        };
        Ok(entries.into_iter().flat_map(serialize_entry).collect())
    }
}

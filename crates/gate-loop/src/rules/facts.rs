//! The facts of the gates that enforce rules at a tool call. They need no loop, and no commit.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::facts::{FactResult, FactSource, FileChange, to_fact};
use gate_core::rules::{FileVersion, list_restrictions};
use gate_core::state::LoopState;
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_core::trigger::GateTrigger;
use gate_os::{disk, environment};

use crate::Worktree;
use crate::facts::WorktreeFacts;
use crate::hook_settings::list_executable_paths;

pub(super) struct RuleFacts<'a> {
    pub worktree: &'a Worktree,
    pub state: Option<&'a LoopState>,
}

/// Lists the files without which a host does not run the tool hook, or the hook does not find the worktree.
pub(super) fn list_wiring_paths(worktree: &Worktree) -> Vec<Utf8PathBuf> {
    let layout = &worktree.layout;
    // Some hosts read the hooks of a linked worktree from the main one.
    let main_root = layout.common_dir.parent().filter(|_| layout.git_dir != layout.common_dir);
    let roots = std::iter::once(layout.root.as_path()).chain(main_root);
    let mut paths: Vec<_> = roots
        .flat_map(|root| gate_wiring::list_settings_files().map(move |(_, file)| root.join(file)))
        .collect();
    // The user's instruction files do not affect the hooks.
    let user_files = gate_hosts::list_user_files(environment::read_variable).into_iter();
    paths.extend(user_files.filter(|path| path.extension() != Some("md")));
    paths.extend(list_executable_paths());
    paths.extend((layout.git_dir != layout.root.join(".git")).then(|| layout.root.join(".git")));
    paths
}

impl RuleFacts<'_> {
    fn read_version(&self, relative_path: &Utf8Path, version: &FileVersion) -> Result<Option<Vec<u8>>> {
        match version {
            FileVersion::Worktree => {
                Ok(disk::read_file(&self.worktree.layout.root.join(relative_path), MAX_DOCUMENT_BYTES)?)
            }
            FileVersion::Commit(commit) => self.worktree.git.read_file_at(commit, relative_path),
            FileVersion::Absent => Ok(None),
        }
    }

    fn has_repository(&self) -> bool {
        self.worktree.layout.git_dir.join("HEAD").exists()
    }

    fn list_tree_files(&self, commit: &str, relative_path: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
        let git = &self.worktree.git;
        if git.find_entry(commit, relative_path.as_std_path())?.is_some() {
            return Ok(vec![relative_path.to_owned()]);
        }
        let tree_id = match relative_path.as_str() {
            "" => Some(git.get_tree_id(commit)?),
            _ => git.find_entry_id(commit, relative_path)?,
        };
        let (Some(tree_id), mut paths) = (tree_id, Vec::new()) else { return Ok(Vec::new()) };
        let mut pending = vec![(relative_path.to_owned(), git.parse_oid(&tree_id)?)];
        while let Some((directory, tree_id)) = pending.pop() {
            for entry in &git.open_repository()?.find_tree(tree_id)? {
                let path = directory.join(&*String::from_utf8_lossy(entry.name_bytes()));
                match entry.kind() {
                    Some(git2::ObjectType::Tree) => pending.push((path, entry.id())),
                    _ => paths.push(path),
                }
            }
        }
        Ok(paths)
    }
}

impl FactSource for RuleFacts<'_> {
    fn list_wiring_paths(&self) -> FactResult<Vec<Utf8PathBuf>> {
        Ok(list_wiring_paths(self.worktree))
    }

    fn list_rule_settings(&self, relative_path: &Utf8Path, version: &FileVersion) -> FactResult<Vec<String>> {
        let path = self.worktree.layout.root.join(relative_path);
        // A commit stores a symlink as its target's name. The target is guarded by its own path.
        if path.is_symlink() {
            let is_present = match version {
                FileVersion::Worktree => true,
                version => to_fact(self.read_version(relative_path, version))?.is_some_and(|content| {
                    path.read_link_utf8().is_ok_and(|target| target.as_str().as_bytes() == content)
                }),
            };
            return Ok(is_present.then(|| "symlink".to_owned()).into_iter().collect());
        }
        let content = to_fact(self.read_version(relative_path, version))?;
        let wiring_path =
            list_wiring_paths(self.worktree).into_iter().find(|file| disk::resolve_path(file) == path);
        Ok(match wiring_path {
            Some(file) => {
                vec![
                    String::from_utf8_lossy(&gate_wiring::compute_fingerprint(file, content.as_deref()))
                        .into(),
                ]
            }
            None => list_restrictions(&String::from_utf8_lossy(&content.unwrap_or_default())),
        })
    }

    fn list_committed_files(&self, relative_path: &Utf8Path) -> FactResult<Vec<Utf8PathBuf>> {
        self.resolve_commit("HEAD")?
            .map_or(Ok(Vec::new()), |head| to_fact(self.list_tree_files(&head, relative_path)))
    }

    fn list_changes_between(&self, from: &str, to: &str) -> FactResult<Vec<FileChange>> {
        to_fact(self.worktree.git.list_changes(from, to))
    }

    fn is_in_index(&self, relative_path: &Utf8Path) -> FactResult<bool> {
        let arguments = ["ls-files", "--", relative_path.as_str()];
        Ok(self.has_repository() && !to_fact(self.worktree.git.run_command(&arguments))?.is_empty())
    }

    fn find_change_base(&self) -> FactResult<String> {
        match self.state {
            Some(state) => WorktreeFacts::new(self.worktree, state, GateTrigger::Tool).find_change_base(),
            None => to_fact(self.worktree.git.read_head_commit()),
        }
    }

    fn resolve_commit(&self, revision: &str) -> FactResult<Option<String>> {
        if self.has_repository() { to_fact(self.worktree.git.resolve_commit(revision)) } else { Ok(None) }
    }

    fn find_entry_id(&self, commit: &str, relative_path: &Utf8Path) -> FactResult<Option<String>> {
        to_fact(self.worktree.git.find_entry_id(commit, relative_path))
    }

    fn is_ignored(&self, relative_path: &Utf8Path) -> FactResult<bool> {
        let is_path_ignored =
            || anyhow::Ok(self.worktree.git.open_repository()?.is_path_ignored(relative_path)?);
        Ok(self.has_repository() && to_fact(is_path_ignored())?)
    }

    fn has_path(&self, path: &Utf8Path) -> FactResult<bool> {
        Ok(path.symlink_metadata().is_ok())
    }

    fn is_file(&self, path: &Utf8Path) -> FactResult<bool> {
        Ok(path.is_file())
    }
}

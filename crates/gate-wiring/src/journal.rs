//! Records each change that an installation makes, so that uninstallation can revert exactly those changes.
//!
//! Each worktree has a local journal. All worktrees share a second journal for the git hook and
//! `info/exclude`. Paths are relative where possible, so that the repository can be moved.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_hosts::Host;
use serde::{Deserialize, Serialize};

use crate::{WorktreePaths, files, managed_block, settings};

const LOCAL_JOURNAL_NAME: &str = "gatehouse-install.json";
const SHARED_JOURNAL_NAME: &str = "gatehouse-install-shared.json";

/// Which part of a file gatehouse manages.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OwnershipKind {
    /// The gatehouse handlers in a host's settings.
    Settings(Host),
    /// The lines between the gatehouse markers.
    Block,
    /// The entire file.
    Whole,
}

impl OwnershipKind {
    fn has_managed_part(self, text: &str) -> bool {
        match self {
            Self::Settings(host) => settings::parse_json(host, text)
                .is_ok_and(|settings| settings::has_managed_handler(&settings)),
            Self::Block => text.contains(managed_block::BEGIN_MARKER),
            Self::Whole => false,
        }
    }

    /// Returns `text` without the managed part, or `None` if the remainder is empty and `original_text` is `None`.
    fn remove_managed_part(self, text: &str, original_text: Option<&str>) -> Result<Option<String>> {
        let remainder = match self {
            Self::Settings(host) => settings::remove_hooks(host, text, original_text)?,
            Self::Block => managed_block::remove_block(text),
            Self::Whole => text.to_owned(),
        };
        let is_empty =
            matches!(remainder.split_whitespace().collect::<String>().as_str(), "" | "{}" | "#!/bin/sh");
        Ok((!is_empty || original_text.is_some()).then_some(remainder))
    }
}

/// A planned change to one file. An installation computes all edits before it writes any.
pub struct FileEdit {
    pub path: Utf8PathBuf,
    pub kind: OwnershipKind,
    pub old_text: Option<String>,
    pub new_text: String,
    pub mode: u32,
    /// The path to which the existing file at `path` is moved before the write.
    pub backup_path: Option<Utf8PathBuf>,
}

impl FileEdit {
    pub fn new(
        path: Utf8PathBuf,
        kind: OwnershipKind,
        transform_text: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Self> {
        let old_text = files::read_text(&path)?;
        let new_text = transform_text(old_text.as_deref().unwrap_or_default()).with_context(|| {
            format!("cannot add the hooks to {path}, so no file was changed; repair it and try again")
        })?;
        Ok(Self { path, kind, old_text, new_text, mode: files::DEFAULT_MODE, backup_path: None })
    }
}

/// The recorded change to one file.
#[derive(Serialize, Deserialize)]
pub struct JournalEntry {
    pub path: Utf8PathBuf,
    kind: OwnershipKind,
    /// `None` if the file did not exist before the installation.
    #[serde(rename = "original")]
    pub original_text: Option<String>,
    #[serde(rename = "written")]
    pub written_text: String,
    #[serde(rename = "aside")]
    pub backup_path: Option<Utf8PathBuf>,
}

impl JournalEntry {
    /// Creates an entry for a file that has a managed part but is not in any journal.
    pub fn new_unrecorded(path: Utf8PathBuf, kind: OwnershipKind) -> Self {
        Self {
            path,
            kind,
            original_text: Some(String::new()),
            written_text: String::new(),
            backup_path: None,
        }
    }

    /// Returns `text` with the installation reverted, or `None` if the file must be removed.
    pub fn revert_content(&self, text: &str) -> Result<Option<String>> {
        if text == self.written_text {
            Ok(self.original_text.clone())
        } else {
            self.kind.remove_managed_part(text, self.original_text.as_deref())
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct InstallJournal {
    pub hosts: BTreeSet<Host>,
    #[serde(rename = "bin_dir")]
    pub bin_directory: Option<Utf8PathBuf>,
    pub entries: Vec<JournalEntry>,
    #[serde(rename = "folders")]
    pub created_directories: BTreeSet<Utf8PathBuf>,
    #[serde(skip)]
    pub file_path: Utf8PathBuf,
    #[serde(skip)]
    base_directory: Utf8PathBuf,
}

impl InstallJournal {
    pub fn load_local(worktree: &WorktreePaths) -> Result<Self> {
        Self::load_file(worktree.git_dir.join(LOCAL_JOURNAL_NAME), &worktree.root)
    }

    pub fn load_shared(worktree: &WorktreePaths) -> Result<Self> {
        let mut journal =
            Self::load_file(worktree.common_dir.join(SHARED_JOURNAL_NAME), &worktree.common_dir)?;
        // A hook manager that was installed later renames the hook: pre-commit to `.legacy`, lefthook to `.old`.
        for entry in journal.entries.iter_mut().filter(|entry| entry.kind == OwnershipKind::Block) {
            let mut candidate_paths = ["", ".legacy", ".old"]
                .iter()
                .map(|suffix| Utf8PathBuf::from(format!("{}{suffix}", entry.path)));
            if let Some(path) = candidate_paths.find(|path| {
                files::contains_text(&worktree.common_dir.join(path), managed_block::BEGIN_MARKER)
            }) {
                entry.path = path;
            }
        }
        Ok(journal)
    }

    fn load_file(file_path: Utf8PathBuf, base_directory: &Utf8Path) -> Result<Self> {
        let stored_journal =
            files::read_text(&file_path)?.map(|text| serde_json::from_str(&text)).transpose();
        let stored_journal = stored_journal.with_context(|| {
            format!("{file_path} is not a valid install journal; delete it, then run `gatehouse install`")
        })?;
        Ok(Self {
            file_path,
            base_directory: base_directory.to_owned(),
            ..stored_journal.unwrap_or_default()
        })
    }

    /// Returns whether another worktree has a local journal, and therefore uses the shared journal's files.
    pub fn has_installed_sibling(worktree: &WorktreePaths) -> bool {
        let linked_worktrees =
            fs::read_dir(worktree.common_dir.join("worktrees")).into_iter().flatten().flatten();
        let mut git_dirs =
            linked_worktrees.map(|entry| entry.path()).chain([worktree.common_dir.clone().into()]);
        git_dirs.any(|directory| {
            directory.canonicalize().ok() != worktree.git_dir.canonicalize().ok()
                && directory.join(LOCAL_JOURNAL_NAME).exists()
        })
    }

    pub fn resolve_path(&self, path: &Utf8Path) -> Utf8PathBuf {
        match (self.base_directory.parent(), path.strip_prefix("..")) {
            (Some(parent), Ok(remainder)) => parent.join(remainder),
            _ => self.base_directory.join(path),
        }
    }

    pub fn list_paths(&self) -> impl Iterator<Item = Utf8PathBuf> {
        self.entries.iter().map(|entry| self.resolve_path(&entry.path))
    }

    pub fn find_entry(&self, path: &Utf8Path) -> Option<&JournalEntry> {
        self.entries.iter().find(|entry| self.resolve_path(&entry.path) == path)
    }

    pub fn record_edit(&mut self, edit: &FileEdit) -> Result<()> {
        let relativize_path = |path: &Utf8Path| to_relative_path(&self.base_directory, path);
        let path = relativize_path(&edit.path);
        let existing_index = self.entries.iter().position(|entry| entry.path == path);
        let original_text = match (&edit.old_text, existing_index) {
            (None, _) => None,
            (Some(text), Some(index)) => self.entries[index].revert_content(text)?,
            // Without an entry, exclude the managed part that a previous installation added.
            (Some(text), None) if edit.kind.has_managed_part(text) => {
                edit.kind.remove_managed_part(text, None)?
            }
            (Some(text), None) => Some(text.clone()),
        };
        let backup_path = edit
            .backup_path
            .as_deref()
            .map(relativize_path)
            .or_else(|| self.entries[existing_index?].backup_path.clone());
        self.created_directories.extend(
            edit.path.ancestors().skip(1).take_while(|directory| !directory.exists()).map(relativize_path),
        );
        let entry = JournalEntry {
            path,
            kind: edit.kind,
            original_text,
            written_text: edit.new_text.clone(),
            backup_path,
        };
        match existing_index {
            Some(index) => self.entries[index] = entry,
            None => self.entries.push(entry),
        }
        Ok(())
    }

    /// Writes the journal with mode 0600, because its copies of settings files may contain API keys.
    pub fn save_file(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(self)?;
        if files::read_text(&self.file_path)?.as_ref() == Some(&text) {
            Ok(())
        } else {
            files::write_text(&self.file_path, &text, files::PRIVATE_MODE)
        }
    }
}

/// Returns `path` relative to `base_directory` or, with `..`, to its parent. The parent of the common git
/// directory is the main worktree. Any other path remains absolute.
fn to_relative_path(base_directory: &Utf8Path, path: &Utf8Path) -> Utf8PathBuf {
    let get_parent_relative_path =
        || Some(Utf8Path::new("..").join(path.strip_prefix(base_directory.parent()?).ok()?));
    path.strip_prefix(base_directory)
        .ok()
        .map(Into::into)
        .or_else(get_parent_relative_path)
        .unwrap_or_else(|| path.into())
}

//! Records file accesses, and overlays the command's simulated changes on the real file system.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use crate::paths::normalize_path;
use crate::shell::{STEP_COST, Shell, VirtualFile};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, FileKind};

/// Appending to a virtual file of this size or more makes its content unknown.
const MAX_APPEND_BYTES: usize = 1 << 14;

fn is_device(operand: &str) -> bool {
    operand.starts_with("/dev/") && !operand.starts_with("/dev/shm") && !operand.contains("..")
}

impl Shell<'_> {
    /// Emits `build_action` for the path of `operand` and updates `virtual_files`.
    pub fn record_access(&mut self, build_action: fn(Utf8PathBuf) -> CommandAction, operand: &str) {
        if operand.is_empty() || is_device(operand) || !self.charge_work(STEP_COST + self.get_cwd().len()) {
            return;
        }
        let action_kind = build_action(Utf8PathBuf::new());
        let follows_final_link = !matches!(action_kind, CommandAction::Remove(_)) || operand.ends_with('/');
        let Some(path) = self.resolve_links(operand, follows_final_link) else {
            if !matches!(action_kind, CommandAction::Read(_)) {
                if let Some(path) = self
                    .infer_path(operand)
                    .and_then(|operand| self.resolve_links(&operand, follows_final_link))
                {
                    self.emit_action(build_action(path));
                }
                self.emit_unknown();
            }
            return;
        };
        match action_kind {
            CommandAction::Remove(_) => {
                _ = self.virtual_files.insert(normalize_path(&path), VirtualFile::Deleted)
            }
            CommandAction::MakeDir(_) => {
                _ = self.virtual_files.insert(normalize_path(&path), VirtualFile::Directory)
            }
            CommandAction::Write(_) => {
                _ = self.virtual_files.insert(normalize_path(&path), VirtualFile::File(UNKNOWN_TEXT.into()))
            }
            CommandAction::WriteTree(_) => self.has_unknown_changes = true,
            _ => {}
        }
        self.emit_action(build_action(path));
    }

    pub fn record_accesses(&mut self, build_action: fn(Utf8PathBuf) -> CommandAction, operands: &[&str]) {
        operands.iter().for_each(|operand| self.record_access(build_action, operand));
    }

    pub fn set_virtual_file(&mut self, operand: &str, virtual_file: VirtualFile) {
        if let Some(path) = self.resolve_links(operand, !matches!(virtual_file, VirtualFile::Link(_))) {
            self.has_virtual_links |= matches!(virtual_file, VirtualFile::Link(_));
            self.virtual_files.insert(normalize_path(&path), virtual_file);
        }
    }

    /// Removes `operand` from `virtual_files`, so that later queries use the real file system.
    pub fn clear_virtual_file(&mut self, operand: &str) {
        if let Some(path) = self.resolve_links(operand, false) {
            self.virtual_files.remove(&normalize_path(&path));
        }
    }

    pub fn set_virtual_text(&mut self, operand: &str, text: String) {
        if operand != "/dev/null" && self.charge_work(text.len()) {
            self.set_virtual_file(operand, VirtualFile::File(text));
        }
    }

    pub fn get_virtual_file(&self, operand: &str) -> Option<&VirtualFile> {
        if self.virtual_files.is_empty() {
            None
        } else {
            self.virtual_files.get(&self.resolve_normalized_path(operand)?)
        }
    }

    /// Returns the virtual content of `operand`. Content that exists only on disk is treated as unknown.
    pub fn get_text_before_append(&self, operand: &str) -> String {
        match self.get_virtual_file(operand) {
            Some(VirtualFile::File(text)) if text.len() < MAX_APPEND_BYTES => text.clone(),
            _ => format!("{UNKNOWN_TEXT}\n"),
        }
    }

    pub fn get_file_kind(&self, operand: &str) -> Option<FileKind> {
        match self.get_virtual_file(operand) {
            Some(VirtualFile::Directory) => Some(FileKind::Directory),
            Some(VirtualFile::Deleted) => None,
            Some(_) => Some(FileKind::File),
            None => self.context.file_system.get_file_kind(&self.resolve_path(operand)?),
        }
    }

    pub fn has_virtual_text(&self, operand: &str) -> bool {
        matches!(self.get_virtual_file(operand), Some(VirtualFile::File(_)))
    }

    /// Returns the content of `operand` only if the command wrote it.
    pub fn read_virtual_text(&mut self, operand: &str) -> Option<String> {
        self.has_virtual_text(operand).then(|| self.read_text(operand))?
    }

    pub fn is_directory(&self, operand: &str) -> bool {
        self.get_file_kind(operand) == Some(FileKind::Directory)
    }

    pub fn read_text(&mut self, operand: &str) -> Option<String> {
        let text = match self.get_virtual_file(operand) {
            Some(VirtualFile::File(text)) => text.clone(),
            None if self.has_work_budget() => self
                .context
                .file_system
                .read_text(&self.resolve_path(operand)?)
                .filter(|text| as_known_text(text).is_some())?,
            _ => return None,
        };
        self.charge_work(STEP_COST + text.len()).then_some(text)
    }

    /// Returns the sorted entry names of `directory`, including the changes in `virtual_files`.
    pub fn list_directory(&mut self, directory: &str) -> Vec<String> {
        let Some(directory) = self.resolve_path(directory).filter(|_| self.charge_work(STEP_COST)) else {
            return Vec::new();
        };
        let mut names: BTreeSet<_> =
            self.context.file_system.list_directory(&directory).into_iter().collect();
        let (directory, mut entry_count) = (normalize_path(&directory), names.len());
        for (path, virtual_file) in
            self.virtual_files.range(directory.clone()..).take_while(|(path, _)| path.starts_with(&directory))
        {
            entry_count += 1;
            match (path.file_name().filter(|_| path.parent() == Some(&directory)), virtual_file) {
                (Some(name), VirtualFile::Deleted) => _ = names.remove(name),
                (Some(name), _) => _ = names.insert(name.to_owned()),
                _ => {}
            }
        }
        self.charge_work(entry_count);
        names.into_iter().collect()
    }
}

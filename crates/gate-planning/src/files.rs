//! Reads and atomically writes planning documents.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, bail, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_loop::loop_directory::{ignore_loop_directory, require_free_loop_directory};
use gate_os::disk;

use crate::Planner;

pub fn read_document(path: &Utf8Path) -> Result<String> {
    let text = disk::read_document(path).with_context(|| format!("cannot read {path}"))?;
    text.with_context(|| format!("{path} does not exist"))
}

/// The destination path of a document, and whether an existing file there may be overwritten.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct OutputFile {
    pub path: Utf8PathBuf,
    pub may_replace: bool,
}

impl OutputFile {
    /// Validates `path` early, so that an unusable destination fails before any model call.
    pub fn new(path: Utf8PathBuf, may_replace: bool) -> Result<Self> {
        ensure!(!path.is_dir(), "{path} is a directory; specify a file path");
        ensure!(
            may_replace || path.symlink_metadata().is_err(),
            "{path} exists; choose another --output, or add --force to replace it"
        );
        let existing_ancestor = path.ancestors().skip(1).find(|ancestor| ancestor.exists());
        ensure!(
            existing_ancestor.is_some_and(Utf8Path::is_dir),
            "cannot create {path}: an ancestor is not a directory"
        );
        Ok(Self { path, may_replace })
    }

    pub(crate) fn write_atomically(&self, text: &str) -> Result<()> {
        ensure!(text.len() as u64 <= MAX_DOCUMENT_BYTES, "{} would be over the limit of 4 MiB", self.path);
        // Overwriting preserves the file's permissions and any symlink to it.
        let path = if self.may_replace { disk::resolve_path(&self.path) } else { self.path.clone() };
        let directory = path.parent().unwrap_or(&path);
        let write_file = || {
            fs::create_dir_all(directory)?;
            let mode =
                path.metadata().map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(directory)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_data()?;
            let persisted =
                if self.may_replace { file.persist(&path) } else { file.persist_noclobber(&path) };
            persisted.map(drop).map_err(|failure| failure.error)
        };
        match write_file() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("cannot write {path}: another process created it; choose another --output")
            }
            result => result.with_context(|| format!("cannot write {path}")),
        }
    }
}

impl Planner<'_> {
    /// Ensures that `.gatehouse/` is usable and git-ignored, and returns the path of its subdirectory `name`.
    pub(crate) fn prepare_directory(&self, name: &str) -> Result<Utf8PathBuf> {
        require_free_loop_directory(&self.worktree)?;
        ignore_loop_directory(&self.worktree)?;
        Ok(self.worktree.layout.loop_directory.join(name))
    }

    /// Writes `text` to `output`. If that overwrites a file, backs it up first and returns the backup's path.
    pub(crate) fn write_with_backup(&self, output: &OutputFile, text: &str) -> Result<Option<Utf8PathBuf>> {
        let mut backup = None;
        if output.may_replace && output.path.exists() {
            let directory = self.prepare_directory("plans/replaced")?;
            let backup_path =
                choose_unused_output(&directory, output.path.file_stem().unwrap_or_default()).path;
            let copied = fs::create_dir_all(&directory).and_then(|()| fs::copy(&output.path, &backup_path));
            copied.with_context(|| format!("cannot back up {}", output.path))?;
            backup = Some(backup_path);
        }
        output.write_atomically(text).map(|()| backup)
    }
}

/// Returns an unused `.md` path in `directory`, named after the first six words of `title`.
pub(crate) fn choose_unused_output(directory: &Utf8Path, title: &str) -> OutputFile {
    let words =
        title.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).take(6);
    let stem: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(50).collect();
    let stem = if stem.is_empty() { "untitled" } else { &stem };
    let (mut path, mut number) = (directory.join(format!("{stem}.md")), 1);
    while path.symlink_metadata().is_ok() {
        number += 1;
        path = directory.join(format!("{stem}-{number}.md"));
    }
    OutputFile { path, may_replace: false }
}

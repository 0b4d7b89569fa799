//! Reads and writes the files in `.gatehouse/`, and prepares that directory for a loop.

use std::fs;

use anyhow::{Result, ensure};
use gate_core::layout::{LOOP_DIRECTORY, LoopFile};
use gate_core::sanitize::sanitize_document;
use gate_os::disk;

use crate::Worktree;

const PERSISTENT_FILES: [LoopFile; 4] =
    [LoopFile::Ignore, LoopFile::Lessons, LoopFile::Planning, LoopFile::Archive];

pub(crate) fn write_loop_file(worktree: &Worktree, file: LoopFile, content: impl AsRef<str>) -> Result<()> {
    let path = worktree.layout.get_path(file);
    // Removes a symlink or a file at a parent directory's path, so that the write stays in the loop directory.
    for directory in
        path.ancestors().skip(1).take_while(|ancestor| ancestor.starts_with(&worktree.layout.loop_directory))
    {
        if directory.is_symlink() || directory.is_file() {
            fs::remove_file(directory)?;
        }
    }
    disk::write_atomically(&path, sanitize_document(content.as_ref()))
}

/// Makes git ignore the loop directory without modifying the project's `.gitignore`.
pub fn ignore_loop_directory(worktree: &Worktree) -> Result<()> {
    write_loop_file(worktree, LoopFile::Ignore, "*\n")
}

/// Fails if the loop directory's path is a regular file, which belongs to the user until a loop starts.
pub fn require_free_loop_directory(worktree: &Worktree) -> Result<()> {
    let is_file = worktree.layout.loop_directory.symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    ensure!(!is_file, "`{LOOP_DIRECTORY}` is a file, and gatehouse needs that name for its folder; move it");
    Ok(())
}

/// Prepares the directory for a new loop by moving the previous loop's files to the archive.
/// Returns a warning for each unrecognized file that was moved.
pub(crate) fn prepare_loop_directory(worktree: &Worktree) -> Result<Vec<String>> {
    ignore_loop_directory(worktree)?;
    let archive_directory = worktree
        .layout
        .get_path(LoopFile::Archive)
        .join(format!("before-{}", gate_store::generate_loop_id()));
    let mut warnings = Vec::new();
    for entry in fs::read_dir(&worktree.layout.loop_directory)?.collect::<Result<Vec<_>, _>>()? {
        let name = entry.file_name().to_string_lossy().into_owned();
        let file = LoopFile::from_relative_path(name.as_str().into());
        if !PERSISTENT_FILES.contains(&file) {
            disk::create_private_directory(&archive_directory)?;
            fs::rename(entry.path(), archive_directory.join_os(entry.file_name()))?;
        }
        if file == LoopFile::Unknown {
            warnings.push(format!(
                "{LOOP_DIRECTORY}/{name} has moved to {}",
                worktree.layout.to_display_path(&archive_directory)
            ));
        }
    }
    if !worktree.layout.get_path(LoopFile::Lessons).exists() {
        write_loop_file(worktree, LoopFile::Lessons, gate_text::lessons::TEMPLATE)?;
    }
    Ok(warnings)
}

/// Returns the content of `file`, or an empty string if it is missing or unreadable.
pub fn read_loop_text(worktree: &Worktree, file: LoopFile) -> String {
    disk::read_document(&worktree.layout.get_path(file)).ok().flatten().unwrap_or_default()
}

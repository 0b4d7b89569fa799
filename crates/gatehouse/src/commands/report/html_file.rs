//! Creates the file for an HTML page, without overwriting a user's file or the repository's data.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Context as _, Result, ensure};
use camino::Utf8Path;
use gate_os::disk;

use crate::context::CommandContext;

/// Calls `write_page` on `file`. An existing file is replaced only if it is a report or `force` is true.
pub fn write_html_file(
    context: &CommandContext,
    file: &Utf8Path,
    force: bool,
    write_page: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let path = context.cwd.join(file);
    let is_in_git_directory = context
        .open_worktree()
        .is_ok_and(|worktree| disk::resolve_path(&path).starts_with(&worktree.layout.common_dir));
    ensure!(
        !is_in_git_directory,
        "{file} is in the git directory, which contains the ledger; name another file"
    );
    let is_replaceable = |content: String| content.trim().is_empty() || gate_report::is_html_report(&content);
    let can_write = force || !path.is_file() || std::fs::read_to_string(&path).is_ok_and(is_replaceable);
    ensure!(can_write, "{file} exists and is not a report; name another file, or add --force to replace it");
    let mut writer = BufWriter::new(File::create(&path).with_context(|| format!("cannot write {file}"))?);
    write_page(&mut writer).and_then(|()| Ok(writer.flush()?)).with_context(|| format!("cannot write {file}"))
}

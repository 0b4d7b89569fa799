//! Reads, writes, inspects and removes files that may be absent.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use camino::Utf8Path;

pub const DEFAULT_MODE: u32 = 0o644;
pub const EXECUTABLE_MODE: u32 = 0o755;
pub const PRIVATE_MODE: u32 = 0o600;

/// Returns the content of `path`, or `None` if the file does not exist.
pub fn read_text(path: &Utf8Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot read {path}")),
    }
}

/// Atomically replaces the content of `path` with `text`, following symlinks. `mode` applies only to a new file.
pub fn write_text(path: &Utf8Path, text: &str, mode: u32) -> Result<()> {
    let target = path.canonicalize_utf8().unwrap_or_else(|_| path.to_owned());
    let metadata = target.metadata().ok();
    let permissions = metadata.as_ref().map_or(Permissions::from_mode(mode), fs::Metadata::permissions);
    // A full disk has no space for a temporary file, but a shorter text fits in the target's own blocks.
    let overwrite_target = |error: io::Error| {
        let is_shorter = metadata.is_some_and(|metadata| text.len() as u64 <= metadata.len());
        if !is_shorter || !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
            return Err(error);
        }
        let mut file = File::options().write(true).open(&target)?;
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    };
    gate_os::disk::replace_file(&target, text.as_bytes(), PRIVATE_MODE, |file| {
        file.set_permissions(permissions)
    })
    .or_else(overwrite_target)
    .with_context(|| format!("cannot write {path}"))
}

pub fn contains_text(path: &Utf8Path, text: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|content| content.contains(text))
}

/// Removes the file at `path`. Succeeds if it does not exist.
pub fn remove_file(path: &Utf8Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {path}")),
    }
}

/// Returns whether `path` exists, even as a dangling symlink.
pub fn is_present(path: &Utf8Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Returns whether `path` is a non-empty executable file. A shell runs an empty file with exit code 0.
pub fn is_executable(path: &Utf8Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        metadata.is_file() && metadata.len() > 0 && metadata.permissions().mode() & 0o111 != 0
    })
}

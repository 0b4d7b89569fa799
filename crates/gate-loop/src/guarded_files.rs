//! Fingerprints, compares and restores the guarded files: the plan, the config, the wiring, and the
//! protected and sealed files.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::layout::LoopFile;
use gate_core::settings::{FileAttributes, GuardedFile, GuardedFileRole};
use gate_core::state::LoopState;
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_os::{clock, disk, environment};

use crate::Worktree;
use crate::hook_settings::get_worktree_paths;

const HOOKS_PATH_KEY: &str = "core.hooksPath";

/// Hashes the part of `bytes` that is significant for `role`. `bytes` is `None` for a missing file.
pub fn compute_fingerprint(role: GuardedFileRole, path: &Utf8Path, bytes: Option<&[u8]>) -> Digest {
    match (role, bytes) {
        (GuardedFileRole::Wiring, _) => Digest::from_content(gate_wiring::compute_fingerprint(path, bytes)),
        (_, None) => Digest::default(),
        (GuardedFileRole::Plan, Some(bytes)) => {
            Digest::from_content(gate_text::plan::normalize_checkboxes(&String::from_utf8_lossy(bytes)))
        }
        (GuardedFileRole::Config, Some(bytes)) => {
            Digest::from_content(String::from_utf8_lossy(bytes).replace("\r\n", "\n"))
        }
        (GuardedFileRole::Protected | GuardedFileRole::Sealed, Some(bytes)) => Digest::from_content(bytes),
    }
}

fn read_mode(path: &Utf8Path) -> Option<u32> {
    path.metadata().ok().map(|metadata| metadata.permissions().mode() & 0o7777)
}

/// Reads the attributes of each of `files`, whose paths are relative to `root`.
pub fn read_attributes(root: &Utf8Path, files: &[GuardedFile]) -> BTreeMap<Utf8PathBuf, FileAttributes> {
    let read_file_attributes = |file: &GuardedFile| {
        let path = root.join(&file.path);
        (
            file.path.clone(),
            FileAttributes { mode: read_mode(&path), symlink_target: path.read_link_utf8().ok() },
        )
    };
    files
        .iter()
        .map(read_file_attributes)
        .filter(|(_, attributes)| *attributes != FileAttributes::default())
        .collect()
}

fn archive_content(archive_path: &Utf8Path, content: &[u8]) -> Result<()> {
    disk::create_private_directory(archive_path.parent().unwrap_or(archive_path))?;
    disk::write_privately(archive_path, content)
}

/// Recreates the symlink at `path` if `attributes` record one, and returns the path of the file to restore.
fn restore_symlink(
    attributes: &FileAttributes,
    path: &Utf8Path,
    archive_path: &Utf8Path,
) -> Result<Utf8PathBuf> {
    let Some(target) = &attributes.symlink_target else { return Ok(path.to_owned()) };
    if path.read_link_utf8().ok().as_ref() != Some(target) {
        if path.symlink_metadata().is_ok() {
            fs::remove_file(path).with_context(|| format!("cannot remove {path}"))?;
        }
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        symlink(target, path).with_context(|| format!("cannot create the symlink {path}"))?;
        // Archives the target's content too, since the earlier archive entry came from a different file.
        if let Some(content) = disk::read_file(path, u64::MAX)? {
            archive_content(format!("{archive_path}.target").as_ref(), &content)?;
        }
    }
    Ok(disk::resolve_path(path))
}

/// Writes `content` to `path` with the mode in `attributes`, or removes `path` if `content` is `None`.
fn restore_file(attributes: &FileAttributes, path: &Utf8Path, content: Option<&[u8]>) -> Result<()> {
    let Some(content) = content else {
        return Ok(path.symlink_metadata().map_or(Ok(()), |_| fs::remove_file(path))?);
    };
    // Version 0.1.0 recorded no mode.
    let default_mode = if content.starts_with(b"#!") { 0o755 } else { 0o600 };
    let mode = attributes.mode.or_else(|| read_mode(path)).unwrap_or(default_mode);
    disk::write_privately(path, content)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

/// Returns the path of the repository's git config, of which only the key [`HOOKS_PATH_KEY`] is guarded.
fn get_git_config_path(worktree: &Worktree) -> Utf8PathBuf {
    worktree.layout.common_dir.join("config")
}

/// Resolves the directory in which git finds hooks if the repository's [`HOOKS_PATH_KEY`] is `value`.
fn resolve_hooks_directory(worktree: &Worktree, value: Option<&[u8]>) -> Result<Utf8PathBuf> {
    let value = match value {
        Some(value) => Some(String::from_utf8(value.to_vec())?),
        None => git2::Config::open_default()?.get_string(HOOKS_PATH_KEY).ok(),
    };
    let directory = match value.as_deref().map(|value| (value, value.strip_prefix("~/"))) {
        None => worktree.layout.common_dir.join("hooks"),
        Some((_, Some(relative))) => {
            Utf8PathBuf::from(environment::read_variable("HOME").context("HOME is not set")?).join(relative)
        }
        // Git appends `/pre-commit` to an empty value too.
        Some(("", None)) => "/".into(),
        Some((value, None)) => worktree.layout.root.join(value),
    };
    Ok(disk::resolve_path(&directory))
}

/// Returns whether setting [`HOOKS_PATH_KEY`] to `value` would leave git's hooks directory unchanged.
pub(crate) fn is_current_hooks_path(worktree: &Worktree, value: Option<&[u8]>) -> Result<bool> {
    let current = read_guarded_content(worktree, GuardedFileRole::Wiring, &get_git_config_path(worktree))?;
    Ok(current.as_deref() == value
        || resolve_hooks_directory(worktree, current.as_deref())?
            == resolve_hooks_directory(worktree, value)?)
}

/// Reads the guarded content of `path`. For a sealed path, which may be a directory, that is a list of file digests.
fn read_guarded_content(
    worktree: &Worktree,
    role: GuardedFileRole,
    path: &Utf8Path,
) -> Result<Option<Vec<u8>>> {
    let path = worktree.layout.root.join(path);
    if path == get_git_config_path(worktree) {
        let setting = git2::Config::open(path.as_std_path())?.get_string(HOOKS_PATH_KEY);
        return Ok(setting.ok().map(String::into_bytes));
    }
    if role != GuardedFileRole::Sealed {
        return disk::read_file(&path, u64::MAX).with_context(|| format!("{path} cannot be read"));
    }
    let mut digest_list = String::new();
    // Skips `__pycache__`, which Python creates next to the test files that it imports.
    for file in disk::list_files(&path)?
        .iter()
        .filter(|file| !file.iter().any(|component| component == "__pycache__"))
    {
        let digest = Digest::from_content(disk::read_file(file, u64::MAX)?.unwrap_or_default());
        digest_list += &format!("{digest} {}\n", file.strip_prefix(&path)?);
    }
    Ok(path.exists().then(|| digest_list.into_bytes()))
}

pub(crate) fn guard_file(worktree: &Worktree, role: GuardedFileRole, path: &Utf8Path) -> Result<GuardedFile> {
    let path = worktree.layout.to_display_path(path).to_owned();
    let content = read_guarded_content(worktree, role, &path)?;
    let content_to_copy = content
        .as_ref()
        .filter(|bytes| role != GuardedFileRole::Sealed && bytes.len() as u64 <= MAX_DOCUMENT_BYTES);
    let freeze_copy = |content| match role {
        GuardedFileRole::Plan => worktree.store.freeze_plan(content),
        // These copies need no fsync, because `install` can regenerate the files.
        GuardedFileRole::Wiring => worktree.store.freeze_without_sync(content),
        _ => worktree.store.freeze_content(content),
    };
    let copy = content_to_copy.map(freeze_copy).transpose()?;
    Ok(GuardedFile { fingerprint: compute_fingerprint(role, &path, content.as_deref()), role, path, copy })
}

pub(crate) fn guard_wiring_files(worktree: &Worktree) -> Result<Vec<GuardedFile>> {
    let mut paths = gate_wiring::list_guarded_files(&get_worktree_paths(worktree));
    paths.push(get_git_config_path(worktree));
    paths.iter().map(|path| guard_file(worktree, GuardedFileRole::Wiring, path)).collect()
}

pub fn is_file_altered(worktree: &Worktree, file: &GuardedFile) -> bool {
    if worktree.layout.root.join(&file.path) == get_git_config_path(worktree)
        && let Ok(frozen_value) = file.copy.as_ref().map(|copy| worktree.store.load_frozen(copy)).transpose()
    {
        return !is_current_hooks_path(worktree, frozen_value.as_deref()).unwrap_or(false);
    }
    let content = read_guarded_content(worktree, file.role, &file.path);
    // Fast path for tool calls: content that equals the frozen copy needs no fingerprint.
    let matches_frozen_copy = |content: &Option<Vec<u8>>| {
        content.is_some() && content.as_ref().map(Digest::from_content) == file.copy
    };
    !content.is_ok_and(|content| {
        matches_frozen_copy(&content)
            || compute_fingerprint(file.role, &file.path, content.as_deref()) == file.fingerprint
    })
}

/// Restores each altered file that has a frozen copy or was absent, and archives the replaced content.
/// Returns the restored paths.
pub(crate) fn restore_guarded_files(worktree: &Worktree, state: &LoopState) -> Result<Vec<Utf8PathBuf>> {
    let archive_directory =
        worktree.layout.get_path(LoopFile::Archive).join(format!("replaced-{}", clock::get_time_millis()));
    let mut restored_paths = Vec::new();
    for file in state.local.guarded_files.iter().filter(|file| is_file_altered(worktree, file)) {
        let was_absent = file.fingerprint == compute_fingerprint(file.role, &file.path, None);
        let Some(copy) = file.copy.as_ref().map(Some).or(was_absent.then_some(None)) else { continue };
        let content = copy.map(|copy| worktree.store.load_frozen(copy)).transpose()?;
        let path = worktree.layout.root.join(&file.path);
        let archive_path = archive_directory.join(file.path.as_str().trim_start_matches('/'));
        disk::create_private_directory(&worktree.layout.get_path(LoopFile::Archive))?;
        if let Ok(Some(current)) = read_guarded_content(worktree, file.role, &file.path) {
            archive_content(&archive_path, &current)?;
        }
        let open_git_config = || git2::Config::open(path.as_std_path());
        match content {
            None if path == get_git_config_path(worktree) => open_git_config()?.remove(HOOKS_PATH_KEY)?,
            Some(value) if path == get_git_config_path(worktree) => {
                open_git_config()?.set_str(HOOKS_PATH_KEY, std::str::from_utf8(&value)?)?;
            }
            content => {
                let attributes =
                    state.local.guarded_file_attributes.get(&file.path).cloned().unwrap_or_default();
                let target = restore_symlink(&attributes, &path, &archive_path)?;
                restore_file(&attributes, &target, content.as_deref())?;
            }
        }
        restored_paths.push(file.path.clone());
    }
    Ok(restored_paths)
}

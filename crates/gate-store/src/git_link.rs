//! Recovers the git directory of a linked worktree or submodule whose `.git` file is damaged.
//! While a loop is active there, a symlink beside the anchor maps the worktree to that directory.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::facts::{DamageKind, StoreDamage};
use gate_core::layout::{LOOP_DIRECTORY, WorktreeLayout};
use gate_os::disk;

/// Returns the layout of the worktree at `root`, whose `.git` is the git directory or a file that names it.
/// See gitrepository-layout(5).
pub fn find_layout(root: Utf8PathBuf) -> Option<WorktreeLayout> {
    let entry = root.join(".git");
    let (git_dir, git_link_broken) = match entry.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => (entry, false),
        Ok(_) if entry.is_dir() => (disk::resolve_path(&entry), false),
        Ok(_) => {
            let target = read_git_link(&root);
            let recovered =
                target.as_ref().is_none_or(|path| !path.is_dir()).then(|| read_backup_link(&root));
            recovered.flatten().map(|path| (path, true)).or(target.map(|path| (path, false)))?
        }
        Err(_) if root.join(LOOP_DIRECTORY).is_dir() => (read_backup_link(&root)?, true),
        Err(_) => return None,
    };
    let common_dir = read_path_file(&git_dir.join("commondir"), "").unwrap_or_else(|| git_dir.clone());
    Some(WorktreeLayout { git_link_broken, ..WorktreeLayout::new(root, git_dir, common_dir) })
}

/// Reads a file that contains `prefix` and a path, which may be relative to the file's directory.
fn read_path_file(file: &Utf8Path, prefix: &str) -> Option<Utf8PathBuf> {
    let text = disk::read_document(file).ok()??;
    Some(disk::resolve_path(&file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n']))))
}

fn read_git_link(root: &Utf8Path) -> Option<Utf8PathBuf> {
    read_path_file(&root.join(".git"), "gitdir: ")
}

fn get_backup_link_path(root: &Utf8Path) -> Option<Utf8PathBuf> {
    Some(
        gate_os::environment::get_state_directory()?.join(Digest::compute_short_hash(root.as_str()) + ".git"),
    )
}

fn read_backup_link(root: &Utf8Path) -> Option<Utf8PathBuf> {
    get_backup_link_path(root)?.read_link_utf8().ok().filter(|git_dir| git_dir.is_dir())
}

/// Creates the symlink if `is_loop_active`, or else removes it. Errors are ignored: without the symlink,
/// a worktree with a damaged `.git` file is not recognized as a repository.
pub fn update_backup_link(layout: &WorktreeLayout, is_loop_active: bool) {
    if let Some(link) =
        get_backup_link_path(&layout.root).filter(|_| layout.git_dir != layout.root.join(".git"))
    {
        let _ = fs::remove_file(&link);
        if is_loop_active {
            let _ = symlink(&layout.git_dir, link);
        }
    }
}

pub fn find_link_damage(layout: &WorktreeLayout) -> Option<StoreDamage> {
    (layout.git_link_broken && read_git_link(&layout.root).as_ref() != Some(&layout.git_dir)).then(|| {
        StoreDamage {
            kind: DamageKind::State,
            reason: format!("`.git` does not name this worktree's git directory, {}", layout.git_dir),
        }
    })
}

pub fn repair_link(layout: &WorktreeLayout) -> Result<()> {
    match find_link_damage(layout) {
        Some(_) => disk::write_atomically(&layout.root.join(".git"), format!("gitdir: {}\n", layout.git_dir)),
        None => Ok(()),
    }
}

//! Commits, saves and rolls back the builder's work in a loop, without touching the user's files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gate_core::layout::LoopFile;
use gate_core::state::LoopState;
use gate_core::text::{quote_shell_word, to_single_line};
use gate_git::{PathSet, RESCUE_PREFIX, RollbackPlan, RollbackRequest, WorktreeScan};
use gate_os::{clock, disk};

use crate::Worktree;
use crate::guarded_files::restore_guarded_files;
use crate::loop_directory::ignore_loop_directory;
use crate::preexisting_paths::{list_edited_untracked, restore_untracked};
use crate::user_files::{
    back_up_archive, compare_inventory, find_initially_ignored, list_preexisting_paths, load_inventory,
    update_inventory,
};

/// The length, in bytes, of a list of paths in a message.
const PATH_LIST_LIMIT: usize = 300;

/// A rollback whose rescue ref is written, and that has changed nothing else.
pub struct PlannedRollback {
    rollback: RollbackPlan,
    /// The archive directory, relative to the worktree.
    archive: String,
}

pub struct RollbackOutcome {
    pub rescue_ref: String,
    /// Messages that describe the files which the rescue ref does not contain.
    pub notes: Vec<String>,
}

impl RollbackOutcome {
    pub fn format_instructions(&self) -> String {
        [&[format_restore_instructions(&self.rescue_ref)][..], &self.notes[..]].concat().join(" ")
    }
}

/// Returns the dirty paths of `scan` that gatehouse excludes from its commits because they are the user's.
/// With `includes_edited`, it includes the monitored untracked files that changed since the start.
pub fn find_excluded_paths(
    worktree: &Worktree,
    state: &LoopState,
    scan: &WorktreeScan,
    includes_edited: bool,
) -> Result<PathSet> {
    let dirty_paths: Vec<_> = scan.list_dirty_paths().into_iter().cloned().collect();
    if dirty_paths.is_empty() {
        return Ok(PathSet::default());
    }
    let (inventory, head) = (load_inventory(worktree), worktree.git.read_head_commit()?);
    let mut preexisting_paths =
        list_preexisting_paths(worktree, state, inventory.as_ref(), &head, &dirty_paths)?;
    if !includes_edited {
        let edited_paths = list_edited_untracked(worktree, state)?;
        preexisting_paths.retain(|path| !edited_paths.iter().any(|edited| edited == path));
    }
    let mut excluded_paths =
        find_initially_ignored(worktree, state, inventory.as_ref(), &head, &dirty_paths)?;
    excluded_paths.extend(preexisting_paths);
    Ok(excluded_paths)
}

/// Commits the builder's uncommitted work, and returns the commit if one was created.
pub fn commit_work(worktree: &Worktree, state: &LoopState, message: &str) -> Result<Option<String>> {
    let (git, previous_head) = (&worktree.git, worktree.git.read_head_commit()?);
    let scan = git.scan_worktree()?;
    let excluded_paths = find_excluded_paths(worktree, state, &scan, false)?;
    let commit = git.commit_worktree(&scan, &|path| excluded_paths.contains(path), message)?;
    Ok((commit.head != previous_head).then_some(commit.head))
}

/// Saves uncommitted edits to tracked files under a rescue ref, and returns a message that names it.
pub(crate) fn save_uncommitted_edits(worktree: &Worktree, state: &LoopState) -> Result<Option<String>> {
    let scan = WorktreeScan { untracked: Vec::new(), ..worktree.git.scan_worktree()? };
    let excluded_paths = find_excluded_paths(worktree, state, &scan, false)?;
    let name_prefix = format!("{RESCUE_PREFIX}{}/edits-", state.id);
    let refs = worktree.git.save_tracked_edits(scan, &name_prefix, &|path| excluded_paths.contains(path))?;
    let format_message = |(repository, name): (PathBuf, String)| {
        let directory = repository.to_string_lossy();
        let option = if directory.is_empty() {
            String::new()
        } else {
            format!(" -C {}", quote_shell_word(&directory))
        };
        format!(
            "The uncommitted edits are saved: `git{option} restore --source={name} -- PATH` brings one back."
        )
    };
    Ok(refs.into_iter().map(format_message).reduce(|first, second| format!("{first}\n{second}")))
}

impl PlannedRollback {
    /// Saves all work that a return to `target` would discard. `scan` must be current.
    /// `staged_tree` is the index as the builder left it, if gatehouse has committed over it since.
    pub fn new(
        worktree: &Worktree,
        state: &LoopState,
        target: &str,
        scan: &WorktreeScan,
        staged_tree: Option<&str>,
    ) -> Result<Self> {
        ignore_loop_directory(worktree)?;
        disk::create_private_directory(&worktree.layout.get_path(LoopFile::Archive))?;
        let (git, inventory) = (&worktree.git, load_inventory(worktree));
        let committed_paths =
            git.diff_commits(target, &git.read_head_commit()?)?.into_iter().map(|change| change.path);
        let changed_paths: Vec<_> =
            committed_paths.chain(scan.list_dirty_paths().into_iter().cloned()).collect();
        let mut user_paths =
            list_preexisting_paths(worktree, state, inventory.as_ref(), target, &changed_paths)?;
        let edited_paths: Vec<_> =
            list_edited_untracked(worktree, state)?.into_iter().map(PathBuf::from).collect();
        let mut diff = inventory
            .as_ref()
            .map(|inventory| compare_inventory(worktree, inventory, &edited_paths))
            .unwrap_or_default();

        // An inventory of another commit still identifies the user's files, but is no state to return to.
        let has_inventory = inventory.as_ref().is_some_and(|inventory| inventory.commit == target);
        if !has_inventory {
            diff.restorations.clear();
        }
        let mut replaced_paths: HashSet<_> = diff.list_restorable_paths().cloned().collect();
        if state.settings.optimize.is_some() {
            // `restore_untracked` overwrites these, so the rescue ref must contain them.
            diff.user_paths.retain(|path| !edited_paths.contains(path));
            replaced_paths.extend(edited_paths);
        }
        user_paths
            .retain(|path| !replaced_paths.contains(path) && !replaced_paths.contains(&path.join(".git")));

        let name = format!("{}-{}", state.round, clock::get_time_millis());
        let archive = format!("{}/rollback-{name}", LoopFile::Archive);
        let request = RollbackRequest {
            rescue_ref: format!("{RESCUE_PREFIX}{}/{name}", state.id),
            archive: worktree.layout.root.join(&archive).into(),
            user_paths: user_paths.into_iter().chain(diff.user_paths).collect(),
            private_paths: find_initially_ignored(
                worktree,
                state,
                inventory.as_ref(),
                target,
                &changed_paths,
            )?,
            has_inventory,
            restorations: diff.restorations,
            custom_modes: inventory.map(|inventory| inventory.list_custom_modes()).unwrap_or_default(),
        };
        Ok(Self { rollback: RollbackPlan::new(git, scan, target, staged_tree, request)?, archive })
    }

    pub fn get_rescue_ref(&self) -> &str {
        self.rollback.get_rescue_ref()
    }

    /// Returns the branch and the worktree to the target, with the guarded files as they were frozen.
    pub fn apply_plan(self, worktree: &Worktree, state: &LoopState) -> Result<RollbackOutcome> {
        let rescue_ref = self.get_rescue_ref().to_owned();
        let report = self.rollback.apply_plan()?;
        if !report.archived_paths.is_empty() {
            back_up_archive(worktree, &worktree.layout.root.join(&self.archive))?;
        }
        restore_untracked(worktree, state)?;
        restore_guarded_files(worktree, state)?;
        update_inventory(worktree, &WorktreeScan::default())?;
        let archive_note = format!("What git cannot save exactly, or must not, is in `{}`", self.archive);
        let notes = [
            (archive_note.as_str(), report.archived_paths),
            ("These submodules have a rescue ref of the same name", report.submodule_paths),
            ("These were deleted and had no backup, so they are not restored", report.lost_paths),
        ];
        let notes = notes.iter().filter(|(_, paths)| !paths.is_empty());
        Ok(RollbackOutcome {
            rescue_ref,
            notes: notes.map(|(text, paths)| format!("{text}: {}.", format_paths(paths))).collect(),
        })
    }
}

fn format_paths(paths: &[impl AsRef<Path>]) -> String {
    let quoted: Vec<_> = paths.iter().map(|path| format!("`{}`", path.as_ref().display())).collect();
    to_single_line(&quoted.join(", "), PATH_LIST_LIMIT)
}

/// Formats the commands that recover the work in `rescue_ref`. The gates permit both.
pub fn format_restore_instructions(rescue_ref: &str) -> String {
    format!(
        "The work is saved: `git diff HEAD {rescue_ref}` shows it, and `git restore --source={rescue_ref} -- .` brings it back."
    )
}

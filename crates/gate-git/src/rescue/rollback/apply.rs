//! Applies a planned rollback: moves files out, resets each repository, and restores the user's files.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::Oid;

use super::{RemovalAction, RepositoryReset, RollbackPlan, RollbackReport};
use crate::GitRepository;
use crate::inventory::{FILE_TYPE_MASK, FileRestorationPlan, RestorationSource, copy_backup, get_stamp};
use crate::paths::{find_blocking_parent, join_paths, list_parents, read_metadata};
use crate::rescue::journal::RenameJournal;

/// Maps a path in the worktree to the absolute path at which the journal stores its file.
type PendingPaths = HashMap<PathBuf, PathBuf>;

impl RollbackPlan {
    pub fn apply_plan(mut self) -> Result<RollbackReport> {
        let (root, archive) = (self.root.clone(), self.request.archive.clone());
        let mut journal = RenameJournal::new(&root, &archive);
        let pending_paths = match self.reset_repositories(&mut journal) {
            Ok(pending_paths) => pending_paths,
            Err(error) => return Err(journal.undo_renames(error)),
        };
        self.restore_user_files(&mut journal, pending_paths)
            .map_err(|error| journal.describe_failure(error))?;
        // A submodule can be reset only once its `.git` is restored.
        while let Some((path, target)) = self.absent_submodules.pop() {
            fs::create_dir_all(root.join(&path))?;
            if let Some(submodule) = GitRepository::new(self.layout.clone()).open_submodule(&path) {
                (self.reset_restored_submodule(&submodule, target, &mut journal))
                    .map_err(|error| journal.describe_failure(error))?;
                self.report.submodule_paths.push(path);
            }
        }
        for (path, mode) in &self.request.custom_modes {
            restore_custom_mode(&root, path, *mode)?;
        }
        Ok(RollbackReport { archived_paths: journal.commit_renames()?, ..self.report })
    }

    fn reset_restored_submodule(
        &mut self,
        submodule: &GitRepository,
        target: Oid,
        journal: &mut RenameJournal,
    ) -> Result<()> {
        submodule.reattach_worktree()?;
        (self.resets, self.removals) = (Vec::new(), Vec::new());
        self.plan_repository(&submodule.layout, &submodule.scan_worktree()?, &target.to_string(), None)?;
        let pending_paths = self.reset_repositories(journal)?;
        self.restore_user_files(journal, pending_paths)
    }

    /// Moves files out of the worktree and resets each repository. Returns the temporary location of each
    /// file that must move back, by the path from which it was taken.
    fn reset_repositories(&self, journal: &mut RenameJournal) -> Result<PendingPaths> {
        let mut pending_paths = PendingPaths::new();
        let moved_paths = self.request.restorations.iter().filter_map(|entry| match &entry.source {
            RestorationSource::Moved(location) => Some(location),
            _ => None,
        });
        // Reverse order takes a path before the directory that contains it.
        for path in BTreeSet::from_iter(moved_paths).into_iter().rev() {
            pending_paths.extend(journal.move_to_pending(path)?.map(|pending| (path.clone(), pending)));
        }
        for (path, action) in &self.removals {
            match action {
                RemovalAction::Return { .. } => {
                    pending_paths
                        .extend(journal.move_to_pending(path)?.map(|pending| (path.clone(), pending)));
                }
                RemovalAction::Delete(stamp)
                    if read_metadata(&self.root, path).is_some_and(|file| get_stamp(&file) == *stamp) =>
                {
                    journal.move_to_pending(path)?;
                }
                _ => journal.move_to_archive(path)?,
            }
        }
        for RepositoryReset { git, target, detaches_head, unindexed_paths } in &self.resets {
            // Without the refresh, the reset would rewrite unchanged files whose timestamps changed.
            let arguments =
                ["update-index", "-q", "--unmerged", "--refresh", "--force-remove", "-z", "--stdin"];
            git.run_on_index(None, &arguments, &join_paths(unindexed_paths))?;
            if *detaches_head {
                git.run_on_index(None, &["update-ref", "--no-deref", "HEAD", &git.read_head_commit()?], b"")?;
            }
            git.run_on_index(None, &["reset", "-q", "--hard", "--no-recurse-submodules", target], b"")?;
        }
        Ok(pending_paths)
    }

    fn restore_user_files(
        &mut self,
        journal: &mut RenameJournal,
        mut pending_paths: PendingPaths,
    ) -> Result<()> {
        let restorations = std::mem::take(&mut self.request.restorations);
        let mut empty_candidates: BTreeSet<_> =
            self.removals.iter().flat_map(|(path, _)| list_parents(path)).collect();
        for FileRestorationPlan { source, .. } in &restorations {
            match source {
                RestorationSource::Moved(location) => empty_candidates.extend(list_parents(location)),
                RestorationSource::Directory(Some(location)) => {
                    empty_candidates.extend(list_parents(location).chain([&**location]))
                }
                _ => {}
            }
        }
        for directory in
            empty_candidates.into_iter().rev().filter(|path| read_metadata(&self.root, path).is_some())
        {
            // This fails, as intended, for a directory that is not empty.
            let _ = fs::remove_dir(self.root.join(directory));
        }
        for FileRestorationPlan { path, source, mode } in &restorations {
            match source {
                RestorationSource::Directory(_)
                    if read_metadata(&self.root, path).is_some_and(|entry| entry.is_dir()) => {}
                RestorationSource::Directory(_) => fs::create_dir(journal.prepare_destination(path)?)?,
                RestorationSource::Moved(location) => {
                    let pending = pending_paths.remove(location);
                    fs::rename(
                        pending.with_context(|| format!("`{}` disappeared", location.display()))?,
                        journal.prepare_destination(path)?,
                    )?;
                }
                RestorationSource::Backup(backup) => {
                    copy_backup(backup, &journal.prepare_destination(path)?)?
                }
                RestorationSource::Lost => self.report.lost_paths.push(path.clone()),
                RestorationSource::InPlace => {}
            }
            if !matches!(source, RestorationSource::Directory(_)) {
                set_mode(&self.root, path, *mode)?;
                self.request.user_paths.extend([path.clone()]);
            }
        }
        for (path, action) in &self.removals {
            let (RemovalAction::Return { is_tracked }, Some(pending)) = (action, pending_paths.remove(path))
            else {
                continue;
            };
            let destination = self.root.join(path);
            if find_blocking_parent(&self.root, path).is_some()
                || (!is_tracked && destination.symlink_metadata().is_ok())
            {
                journal.archive_file(pending, path)?;
            } else {
                fs::create_dir_all(destination.parent().unwrap_or(&self.root))?;
                fs::rename(pending, destination)?;
            }
        }
        // Directories come last, since a read-only one accepts no files.
        let mut directories =
            restorations.iter().rev().filter(|entry| matches!(entry.source, RestorationSource::Directory(_)));
        directories.try_for_each(|entry| set_mode(&self.root, &entry.path, entry.mode))
    }
}

/// Reapplies `recorded_mode` to a tracked `path`. The executable bit, which git tracks, is kept, and a
/// private file does not become public.
fn restore_custom_mode(root: &Path, path: &Path, recorded_mode: u32) -> Result<()> {
    let Some(current_mode) = read_metadata(root, path).map(|metadata| metadata.permissions().mode()) else {
        return Ok(());
    };
    let has_other_type = (current_mode ^ recorded_mode) & (FILE_TYPE_MASK | 0o100) != 0;
    let would_expose = recorded_mode & !current_mode & 0o004 != 0;
    let restricted_mode = current_mode & (recorded_mode | FILE_TYPE_MASK | 0o700);
    set_mode(root, path, if has_other_type || would_expose { restricted_mode } else { recorded_mode })
}

fn set_mode(root: &Path, path: &Path, mode: u32) -> Result<()> {
    if read_metadata(root, path)
        .is_some_and(|entry| !entry.is_symlink() && entry.permissions().mode() != mode)
    {
        fs::set_permissions(root.join(path), Permissions::from_mode(mode))?;
    }
    Ok(())
}

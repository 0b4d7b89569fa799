//! Returns a worktree and its submodules to a commit, in two phases. Planning writes the rescue refs
//! and changes nothing else. Applying first renames every file that git would overwrite or delete, so
//! `git reset --hard` only creates files. A file is deleted only if a rescue ref has its exact bytes.

mod apply;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gate_core::layout::{LOOP_DIRECTORY, WorktreeLayout};
use git2::{ObjectType, Oid};

use crate::inventory::{FileRestorationPlan, FileStamp, RestorationSource, get_stamp};
use crate::paths::{PathSet, find_blocking_parent, is_repository, list_children, read_metadata};
use crate::submodules::is_linked_worktree;
use crate::{GitRepository, WorktreeScan};

/// Paths here and in [`Rollback`] are relative to the outermost worktree.
pub struct RollbackRequest {
    pub rescue_ref: String,
    /// The absolute path of a new directory, which is created only if something is archived.
    pub archive: PathBuf,
    /// The current locations of the user's files. They are neither committed nor removed.
    pub user_paths: PathSet,
    /// Paths whose content goes to the archive instead of a rescue ref.
    pub private_paths: PathSet,
    /// Whether `user_paths` includes the ignored files. If not, the target's ignore rules identify them.
    pub has_inventory: bool,
    pub restorations: Vec<FileRestorationPlan>,
    /// Tracked paths with the permissions to reapply, since git creates files with default ones.
    pub custom_modes: Vec<(PathBuf, u32)>,
}

#[derive(Default)]
pub struct RollbackReport {
    pub archived_paths: Vec<PathBuf>,
    /// The submodules that have a rescue ref of the same name.
    pub submodule_paths: Vec<PathBuf>,
    /// The user's paths that were deleted and had no backup.
    pub lost_paths: Vec<PathBuf>,
}

/// The action for a file that is removed from the worktree before the reset.
enum RemovalAction {
    /// A rescue ref has the bytes of the file, as long as it keeps this stamp.
    Delete(FileStamp),
    Archive,
    /// The file is moved back after the reset. If `is_tracked`, it replaces the file that git writes there.
    Return {
        is_tracked: bool,
    },
}

struct RepositoryReset {
    git: GitRepository,
    target: String,
    /// Whether to detach HEAD first, which is done in a submodule so that none of its branches moves.
    detaches_head: bool,
    /// The paths to remove from the index before the reset, which would otherwise delete them from the worktree.
    unindexed_paths: Vec<PathBuf>,
}

/// A planned rollback. Its existence implies that the rescue refs are written.
pub struct RollbackPlan {
    request: RollbackRequest,
    layout: WorktreeLayout,
    root: PathBuf,
    resets: Vec<RepositoryReset>,
    removals: Vec<(PathBuf, RemovalAction)>,
    /// Submodules that were deleted, moved or replaced, with their target commits.
    absent_submodules: Vec<(PathBuf, Oid)>,
    report: RollbackReport,
}

impl RollbackPlan {
    /// Plans a rollback to the commit `target`, and writes its rescue refs. `staged_tree` is an earlier tree
    /// of the index, which is saved if nothing is staged now.
    pub fn new(
        git: &GitRepository,
        scan: &WorktreeScan,
        target: &str,
        staged_tree: Option<&str>,
        request: RollbackRequest,
    ) -> Result<Self> {
        let mut rollback = Self {
            request,
            layout: git.layout.clone(),
            root: git.layout.root.clone().into(),
            resets: Vec::new(),
            removals: Vec::new(),
            absent_submodules: Vec::new(),
            report: RollbackReport::default(),
        };
        (rollback.plan_repository(&git.layout, scan, target, staged_tree))
            .context("cannot save the work, so nothing was rolled back")?;
        Ok(rollback)
    }

    pub fn get_rescue_ref(&self) -> &str {
        &self.request.rescue_ref
    }

    fn plan_repository(
        &mut self,
        layout: &WorktreeLayout,
        scan: &WorktreeScan,
        target: &str,
        staged_tree: Option<&str>,
    ) -> Result<()> {
        let (git, prefix) = (
            GitRepository::new(layout.clone()),
            layout.root.as_std_path().strip_prefix(&self.root)?.to_owned(),
        );
        let head = git.read_head_commit()?;
        let committed_paths = git.diff_commits(target, &head)?.into_iter().map(|change| change.path);
        let mut changed_paths: BTreeSet<_> =
            committed_paths.chain(scan.list_dirty_paths().into_iter().cloned()).collect();
        // `git status` does not report a submodule whose `.git` was deleted.
        changed_paths.extend(
            scan.gitlinks.iter().filter(|path| self.is_git_link_changed(&prefix.join(path))).cloned(),
        );
        let newly_ignored = self.apply_target_ignore_rules(&git, &prefix, scan, target, &changed_paths)?;
        changed_paths.extend(newly_ignored);

        let (mut removed_paths, mut unindexed_paths, mut forced_paths) =
            (BTreeSet::new(), Vec::new(), Vec::new());
        for path in changed_paths {
            let full_path = prefix.join(&path);
            let metadata = read_metadata(&self.root, &full_path);
            let Some(entry) = git.find_entry(target, &path)? else {
                // The content of a plain directory is listed path by path, unless it is ignored.
                let is_listed = metadata.is_some_and(|metadata| {
                    !metadata.is_dir()
                        || is_repository(&self.root.join(&full_path))
                        || scan.ignored.contains(&path)
                });
                if is_listed && !path.starts_with(LOOP_DIRECTORY) {
                    let leaves = self.list_leaves(full_path)?.into_iter();
                    removed_paths.extend(leaves.filter(|leaf| {
                        !self.request.user_paths.contains(leaf) && !is_linked_worktree(&self.layout, leaf)
                    }));
                }
                unindexed_paths.push(path);
                continue;
            };
            if entry.is_gitlink() && self.plan_submodule(&git, &path, entry.id)? {
                continue;
            }
            match find_blocking_parent(&self.root, &full_path) {
                Some(parent) => removed_paths.extend([parent.to_owned()]),
                None => removed_paths.extend(self.list_leaves(full_path)?),
            }
            // A file that was removed from the index and then ignored is in no list of `scan`.
            if metadata.is_some_and(|metadata| metadata.is_file()) && git.find_entry(&head, &path)?.is_none()
            {
                forced_paths.push(path);
            }
        }

        let RollbackRequest { user_paths, private_paths, rescue_ref, .. } = &self.request;
        let is_excluded = |path: &Path| {
            user_paths.contains(&prefix.join(path)) || private_paths.contains(&prefix.join(path))
        };
        let trees = git.stage_in_index_copy(&git.read_head_commit()?, scan, &forced_paths, &is_excluded)?;
        let index_tree = staged_tree.filter(|_| scan.staged.is_empty()).unwrap_or(&trees.index);
        let rescue_commit = git.write_rescue_ref(rescue_ref, index_tree, &trees.worktree)?;
        for full_path in removed_paths {
            let path = full_path.strip_prefix(&prefix)?;
            let action = match user_paths.contains(&full_path) {
                true => RemovalAction::Return {
                    is_tracked: git.find_entry(target, path)?.is_some_and(|entry| !entry.is_gitlink()),
                },
                false => find_saved_stamp(&git, &rescue_commit, path)?
                    .map_or(RemovalAction::Archive, RemovalAction::Delete),
            };
            self.removals.push((full_path, action));
        }
        // The reset skips an entry whose flag hides its file, so the flags of the step's edits are cleared too.
        unindexed_paths
            .extend(scan.hidden.iter().filter(|path| !user_paths.contains(&prefix.join(path))).cloned());
        let detaches_head = !prefix.as_os_str().is_empty() && head != target;
        self.resets.push(RepositoryReset { git, target: target.to_owned(), detaches_head, unindexed_paths });
        Ok(())
    }

    /// Adds to `user_paths` the changed paths that will be ignored after the rollback. Returns the ignored
    /// paths that will not be, which a later step would otherwise commit.
    fn apply_target_ignore_rules(
        &mut self,
        git: &GitRepository,
        prefix: &Path,
        scan: &WorktreeScan,
        target: &str,
        changed_paths: &BTreeSet<PathBuf>,
    ) -> Result<Vec<PathBuf>> {
        // An untracked `.gitignore` of the user's is always among `changed_paths`, and survives the rollback.
        let (mut user_rule_files, changed_rule_files): (Vec<_>, Vec<_>) = (changed_paths.iter())
            .filter(|path| path.ends_with(".gitignore"))
            .cloned()
            .partition(|path| self.request.user_paths.contains(&prefix.join(path)));
        let have_rules_changed = !changed_rule_files.is_empty();
        if self.request.has_inventory && !have_rules_changed {
            return Ok(Vec::new());
        }
        let restored = self
            .request
            .restorations
            .iter()
            .filter(|entry| !matches!(entry.source, RestorationSource::Directory(_)));
        let restored_paths: BTreeSet<_> = restored.map(|entry| &entry.path).collect();
        let mut candidates = Vec::new();
        for path in changed_paths.iter().chain(&scan.ignored) {
            if !restored_paths.contains(&prefix.join(path))
                && !self.request.user_paths.contains(&prefix.join(path))
                && git.find_entry(target, path)?.is_none()
            {
                candidates.extend(read_metadata(&self.root, &prefix.join(path)).map(|_| path.clone()));
            }
        }
        user_rule_files.extend(scan.ignored.iter().filter(|path| path.ends_with(".gitignore")).cloned());
        let ignored_paths = git.filter_ignored_at(target, candidates, &user_rule_files)?;
        self.request.user_paths.extend(ignored_paths.iter().map(|path| prefix.join(path)));
        Ok(if have_rules_changed { scan.ignored.clone() } else { Vec::new() })
    }

    /// Whether the `.git` of the submodule at `path` was moved, deleted or replaced.
    fn is_git_link_changed(&self, path: &Path) -> bool {
        let link = path.join(".git");
        self.request.restorations.iter().any(|entry| entry.path == link)
    }

    /// Plans the reset of the submodule at `path`. Returns false if it is not checked out there.
    fn plan_submodule(&mut self, parent: &GitRepository, path: &Path, target: Oid) -> Result<bool> {
        ensure!(path.to_str().is_some(), "the path of the submodule `{}` is not UTF-8", path.display());
        let full_path = parent.layout.root.as_std_path().join(path).strip_prefix(&self.root)?.to_owned();
        let is_replaced = self.is_git_link_changed(&full_path);
        let has_target = |submodule: &GitRepository| submodule.get_tree_id(&target.to_string()).is_ok();
        let Some(submodule) =
            parent.open_submodule(path).filter(|submodule| !is_replaced && has_target(submodule))
        else {
            self.absent_submodules.push((full_path, target));
            return Ok(false);
        };
        self.report.submodule_paths.push(full_path);
        self.plan_repository(&submodule.layout, &submodule.scan_worktree()?, &target.to_string(), None)?;
        Ok(true)
    }

    /// Lists the files at or under `path`. A repository is one leaf, unless it contains a path of the user's.
    fn list_leaves(&self, path: PathBuf) -> Result<Vec<PathBuf>> {
        let (user_paths, mut pending, mut leaves) = (&self.request.user_paths, vec![path], Vec::new());
        while let Some(path) = pending.pop() {
            let Ok(metadata) = self.root.join(&path).symlink_metadata() else { continue };
            let is_unit = path.ends_with(".git") || is_repository(&self.root.join(&path));
            if !metadata.is_dir()
                || user_paths.contains_exactly(&path)
                || (is_unit && !user_paths.has_member_under(&path))
            {
                leaves.push(path);
            } else {
                pending.extend(
                    list_children(&self.root, &path)
                        .with_context(|| format!("cannot list `{}`", path.display()))?,
                );
            }
        }
        Ok(leaves)
    }
}

/// Returns the stamp of the file at `path`, if `commit` has its exact bytes. Filters and line-ending conversion
/// can make git store other bytes.
fn find_saved_stamp(git: &GitRepository, commit: &str, path: &Path) -> Result<Option<FileStamp>> {
    let file = git.layout.root.as_std_path().join(path);
    let (Some(entry), metadata) = (git.find_entry(commit, path)?, file.symlink_metadata()?) else {
        return Ok(None);
    };
    let format = git.open_repository()?.object_format();
    let id = if metadata.is_symlink() {
        Oid::hash_object_ext(ObjectType::Blob, file.read_link()?.as_os_str().as_bytes(), format).ok()
    } else {
        metadata.is_file().then(|| Oid::hash_file_ext(ObjectType::Blob, &file, format).ok()).flatten()
    };
    Ok((id == Some(entry.id)).then(|| get_stamp(&metadata)))
}

//! Decides whether a commit applies the same patch as another tree, on a different base. It reads only
//! objects and writes nothing, so it also works in a bare or read-only repository.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gate_core::digest::Digest;
use gate_core::evidence::RecordedPatch;
use git2::{Oid, Repository};

use crate::GitRepository;
use crate::paths::parse_path;

/// Higher than the priorities of the loose and packed backends, so that every write stays in memory.
const MEMORY_BACKEND_PRIORITY: i32 = 1000;

#[derive(Debug, PartialEq)]
pub enum PatchComparison {
    Same,
    /// The patch and the new base change the same lines of these files.
    Conflict(Vec<PathBuf>),
    /// These files differ from the result of the patch. Empty if the accepted tree is not in the repository.
    Different(Vec<PathBuf>),
    /// The new base already contains part of the patch.
    PartlyApplied,
}

/// Lets libgit2 write a tree that refers to blobs which a partial clone has not fetched.
#[allow(unsafe_code)]
fn allow_missing_blobs() {
    // SAFETY: the call clears one global flag, which is never set again, and no other thread uses libgit2.
    unsafe { git2::opts::strict_object_creation(false) };
}

/// Returns the tree of a three-way merge. The inner `Err` lists the paths that conflict.
fn merge_trees(repository: &Repository, ids: [Oid; 3]) -> Result<Result<Oid, Vec<PathBuf>>> {
    let [ancestor, ours, theirs] = ids.map(|id| repository.find_tree(id));
    let mut index = repository.merge_trees(&ancestor?, &ours?, &theirs?, None)?;
    let mut paths = BTreeSet::new();
    for conflict in index.conflicts()? {
        let conflict = conflict?;
        let entries = [conflict.ancestor, conflict.our, conflict.their].into_iter().flatten();
        paths.extend(entries.map(|entry| parse_path(&entry.path)));
    }
    Ok(if paths.is_empty() { Ok(index.write_tree_to(repository)?) } else { Err(paths.into_iter().collect()) })
}

fn compare_trees(repository: &Repository, ids: [Oid; 4]) -> Result<PatchComparison> {
    let [old_base, accepted, new_base, actual] = ids;
    // This merge recreates the accepted tree, which a clone lacks once the branch is rebased or deleted.
    let backport = merge_trees(repository, [new_base, old_base, actual])?;
    if !repository.odb()?.exists(accepted) {
        return Ok(
            backport.map_or_else(PatchComparison::Conflict, |_| PatchComparison::Different(Vec::new()))
        );
    }
    // The backport alone does not detect a commit that also reverts a change of the new base.
    Ok(match merge_trees(repository, [old_base, new_base, accepted])? {
        Err(paths) => PatchComparison::Conflict(paths),
        Ok(expected) if expected != actual => {
            let (expected, actual) = (repository.find_tree(expected)?, repository.find_tree(actual)?);
            let diff = repository.diff_tree_to_tree(Some(&expected), Some(&actual), None)?;
            let paths = diff.deltas().filter_map(|delta| delta.new_file().path_bytes().map(parse_path));
            PatchComparison::Different(paths.collect())
        }
        Ok(_) if backport == Ok(accepted) => PatchComparison::Same,
        Ok(_) => PatchComparison::PartlyApplied,
    })
}

impl GitRepository {
    /// Returns whether `id` is the full id of a commit in this repository. `id` may be any text.
    pub fn has_commit(&self, id: &str) -> bool {
        self.load_commit(id).is_ok_and(|commit| commit.id().to_string() == id)
    }

    pub fn list_parent_commits(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self.load_commit(commit)?.parent_ids().map(|id| id.to_string()).collect())
    }

    /// Hashes the paths that differ between the commits `from` and `to`.
    pub fn hash_changed_paths(&self, from: &str, to: &str) -> Result<String> {
        let changes = self.diff_commits(from, to)?;
        let mut paths: Vec<_> = changes.iter().map(|change| change.path.as_os_str().as_bytes()).collect();
        paths.sort_unstable();
        Ok(Digest::compute_short_hash(paths.join(&0)))
    }

    pub fn describe_patch(&self, base: &str, commit: &str) -> Result<RecordedPatch> {
        let ids = (self.parse_oid(commit)?, self.parse_oid(base)?);
        // In a linked worktree, libgit2 does not detect the boundary of a shallow history.
        let commit_count = match self.layout.common_dir.join("shallow").exists() {
            true => {
                self.run_for_text(&["rev-list", "--count", &format!("{base}..{commit}"), "--"])?.parse()?
            }
            false => self.open_repository()?.graph_ahead_behind(ids.0, ids.1)?.0,
        };
        Ok(RecordedPatch {
            base: base.to_owned(),
            paths_hash: self.hash_changed_paths(base, commit)?,
            commit_count,
        })
    }

    /// Compares the change from `old_base` to the tree `accepted_tree` with the change from `new_base` to
    /// `commit`. They are the same if each one, merged into the other's base, gives exactly the other's tree.
    /// The comparison of tree ids covers whitespace, modes, binary content, names and the position of each hunk.
    pub fn compare_patches(
        &self,
        [old_base, accepted_tree]: [&str; 2],
        [new_base, commit]: [&str; 2],
    ) -> Result<PatchComparison> {
        let [old_tree, new_tree, actual] = [old_base, new_base, commit].map(|id| self.find_tree(id));
        let ids = [old_tree?.id(), self.parse_oid(accepted_tree)?, new_tree?.id(), actual?.id()];
        allow_missing_blobs();
        // A bare handle also ignores the merge drivers in the worktree's `.gitattributes`.
        let repository = Repository::open_bare(&self.layout.common_dir)?;
        repository.odb()?.add_new_mempack_backend(MEMORY_BACKEND_PRIORITY)?;
        compare_trees(&repository, ids)
            .or_else(|_| {
                self.fetch_merge_inputs(old_base, new_base, commit)?;
                compare_trees(&repository, ids)
            })
            .with_context(|| format!("cannot compare the patch on {old_base} with commit {commit}"))
    }

    /// Fetches the blobs that a merge reads and a partial clone lacks: the versions of each file in the
    /// patch, and the candidates for a rename.
    fn fetch_merge_inputs(&self, old_base: &str, new_base: &str, commit: &str) -> Result<()> {
        let (patch, upstream) =
            (self.diff_commits(new_base, commit)?, self.diff_commits(old_base, new_base)?);
        let patch_paths: HashSet<_> = patch.iter().map(|change| &change.path).collect();
        let upstream = upstream.iter().filter(|change| {
            change.before.is_none() || change.after.is_none() || patch_paths.contains(&change.path)
        });
        let database = self.open_repository()?.odb()?;
        let entries = patch.iter().chain(upstream).flat_map(|change| [change.before, change.after]).flatten();
        for entry in entries.filter(|entry| !entry.is_gitlink()) {
            self.find_or_fetch_object(entry.id, |id| database.read_header(id))?;
        }
        Ok(())
    }
}

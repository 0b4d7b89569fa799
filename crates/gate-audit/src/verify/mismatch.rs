//! Explains why no record accepts a commit.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use gate_core::text::abbreviate_id;
use gate_git::{GitRepository, PatchComparison};

use super::record::load_record;
use super::search::RecordSearch;
use crate::acceptance::{AcceptedChange, CommitPosition, list_first_parents};

/// The number of recent records, and of recent commits, that are examined for an explanation.
const MAX_EXAMINED_COUNT: usize = 50;
const MAX_LISTED_PATHS: usize = 10;
pub const NEW_LOOP_REMEDY: &str = "review the result in a new loop, as with `gatehouse start --skip-impl`";

pub fn format_paths(paths: &[PathBuf]) -> String {
    let names: Vec<_> =
        paths.iter().take(MAX_LISTED_PATHS).map(|path| format!("`{}`", path.display())).collect();
    match paths.len() - names.len() {
        0 => names.join(", "),
        omitted_count => format!("{} and {omitted_count} more", names.join(", ")),
    }
}

pub fn list_changed_paths(git: &GitRepository, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    Ok(git.diff_commits(from, to)?.into_iter().map(|change| change.path).collect())
}

pub fn explain_mismatch(git: &GitRepository, commit: &str, search: &RecordSearch) -> Result<Vec<String>> {
    let tree = git.get_tree_id(commit)?;
    let mut problems = vec![format!(
        "no intact record accepts tree {}, or the same patch on an older base. A loop must end as `complete` on \
         this change, and `gatehouse publish` must push its record",
        abbreviate_id(&tree)
    )];
    let branch = search.branch_name.as_deref().unwrap_or_default();
    problems.extend(match &search.position {
        _ if search.records.changes.is_empty() => None,
        CommitPosition::Unknown if branch.is_empty() => Some(
            "there is no default branch here, so a rebased or merged patch has no known base; fetch that branch, \
             and name it with --policy REF"
                .into(),
        ),
        CommitPosition::Unknown => Some(format!(
            "the commit shares no history with `{branch}`; in a shallow clone, run `git fetch --unshallow`"
        )),
        CommitPosition::Merged => match git.list_parent_commits(commit)?.first() {
            Some(parent) => explain_changed_patch(git, [parent, commit], search)?,
            None => None,
        },
        CommitPosition::Unmerged { merge_base } => match explain_later_commits(git, [merge_base, commit], search)? {
            None => explain_changed_patch(git, [merge_base, commit], search)?,
            explanation => explanation,
        },
    });
    problems.extend(list_record_errors(git, &tree)?);
    Ok(problems)
}

fn explain_later_commits(
    git: &GitRepository,
    [base, commit]: [&str; 2],
    search: &RecordSearch,
) -> Result<Option<String>> {
    for ancestor in list_first_parents(git, commit, Some(base), MAX_EXAMINED_COUNT)? {
        if let Some((change, _)) = search.records.find_accepting_record(git, &ancestor, &search.position)? {
            return Ok(Some(format!(
                "record {} accepts commit {}, but later commits change {}; drop them, or {NEW_LOOP_REMEDY}",
                change.record,
                abbreviate_id(&ancestor),
                format_paths(&list_changed_paths(git, &ancestor, commit)?)
            )));
        }
    }
    Ok(None)
}

/// Returns the recent record whose patch shares the most paths with the change from `base` to `commit`.
fn find_closest_change<'a>(
    git: &GitRepository,
    [base, commit]: [&str; 2],
    search: &'a RecordSearch,
) -> Result<Option<&'a AcceptedChange>> {
    let paths: HashSet<_> = list_changed_paths(git, base, commit)?.into_iter().collect();
    let (paths_hash, mut closest) = (git.hash_changed_paths(base, commit)?, (0, None));
    for change in search.records.changes.iter().take(MAX_EXAMINED_COUNT) {
        let has_commit = git.has_commit(&change.commit);
        if has_commit && git.is_ancestor(&change.commit, base)? {
            continue;
        }
        for patch in &change.patches {
            let shared_count = match patch.paths_hash == paths_hash {
                true => usize::MAX,
                false if has_commit && git.has_commit(&patch.base) => {
                    let patch_paths = list_changed_paths(git, &patch.base, &change.commit)?;
                    patch_paths.iter().filter(|path| paths.contains(*path)).count()
                }
                false => 0,
            };
            if shared_count > closest.0 {
                closest = (shared_count, Some(change));
            }
        }
    }
    Ok(closest.1)
}

fn explain_changed_patch(
    git: &GitRepository,
    [base, commit]: [&str; 2],
    search: &RecordSearch,
) -> Result<Option<String>> {
    let Some(change) = find_closest_change(git, [base, commit], search)? else { return Ok(None) };
    let (branch, short_base) = (search.branch_name.as_deref().unwrap_or_default(), abbreviate_id(base));
    let Some(patch) = change.list_movable_patches(git, base)?.into_iter().next() else {
        return Ok(Some(format!(
            "record {}: the commit's base {short_base} on `{branch}` does not contain the loop's base, so it is \
             older or its history was rewritten; fetch `{branch}` and rebase onto it, name the right branch with \
             --policy REF, or {NEW_LOOP_REMEDY}",
            change.record
        )));
    };
    let reason = match git.compare_patches([&patch.base, &change.tree], [base, commit])? {
        PatchComparison::Same => return Ok(None),
        PatchComparison::Conflict(paths) => format!(
            "its patch conflicts with the base {short_base} in {}, and no review covers the resolution;",
            format_paths(&paths)
        ),
        PatchComparison::Different(paths) => format!(
            "the patch on the base {short_base} differs from the accepted one{}; apply it unchanged, whitespace \
             and file modes included, or",
            if paths.is_empty() { String::new() } else { format!(" in {}", format_paths(&paths)) }
        ),
        PatchComparison::PartlyApplied => {
            format!("the base {short_base} already has part of its patch, so the rest is a different patch;")
        }
    };
    Ok(Some(format!("record {}: {reason} {NEW_LOOP_REMEDY}", change.record)))
}

/// Returns a message for each record that is unreadable, or that mentions `tree` without accepting it.
fn list_record_errors(git: &GitRepository, tree: &str) -> Result<Vec<String>> {
    let (repository, mut errors) = (git.open_repository()?, Vec::new());
    for name in gate_store::records::list_record_names(repository)?.into_iter().rev() {
        let result = gate_store::records::read_record(repository, &name).and_then(|blob| {
            let mentions_tree = memchr::memmem::find(blob.content(), tree.as_bytes()).is_some();
            mentions_tree.then(|| load_record(git, &name)).transpose()
        });
        let reason = match result.map(|record| record.and_then(|record| record.state.accepted_tree)) {
            Ok(Some(accepted)) if accepted != tree => {
                format!("it accepts tree {} instead", abbreviate_id(&accepted))
            }
            Ok(_) => continue,
            Err(error) => format!("{error:#}"),
        };
        errors.push(format!("record {name}: {reason}"));
    }
    Ok(errors)
}

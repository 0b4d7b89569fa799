//! Converts a policy into Landlock grants. A grant applies to a whole hierarchy and cannot be revoked
//! below it, so a directory with a stricter rule below it is granted entry by entry.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{PathAccess, SandboxPolicy};

/// A grant takes a few microseconds. In a shared temporary directory with more entries than this, only
/// those that a rule or an environment variable refers to are granted.
const MAX_SHARED_ENTRIES: usize = 1000;
const STICKY_BIT: u32 = 0o1000;

pub fn compute_grants(policy: &SandboxPolicy) -> Vec<(PathBuf, PathAccess)> {
    let mut grants = Vec::new();
    // Each item has a path, the access that its parent's rule specifies, and the access already granted.
    let mut pending = vec![(PathBuf::from("/"), PathAccess::Hidden, PathAccess::Hidden)];
    while let Some((path, inherited_access, granted_access)) = pending.pop() {
        let access = policy.rules.get(&path).copied().unwrap_or(inherited_access);
        let nested_rules = (policy.rules.range::<Path, _>((Bound::Excluded(&*path), Bound::Unbounded)))
            .take_while(|(rule_path, _)| rule_path.starts_with(&path));
        let common_access = match access {
            PathAccess::Workspace => access,
            _ => nested_rules.clone().map(|(_, access)| *access).fold(access, Ord::min),
        };
        if common_access > granted_access {
            grants.push((path.clone(), common_access));
        }
        if access == PathAccess::Workspace {
            continue;
        }
        let rule_children: BTreeSet<_> =
            nested_rules.filter_map(|(rule_path, _)| find_child_towards(&path, rule_path)).collect();
        if common_access < access {
            let siblings = list_entries(&path).into_iter().filter(|entry| !rule_children.contains(entry));
            grants.extend(siblings.map(|sibling| (sibling, access)));
        }
        pending.extend(rule_children.into_iter().map(|child| (child, access, common_access)));
    }
    grants
}

/// Returns the entry of `directory` that is `descendant` or contains it.
fn find_child_towards(directory: &Path, descendant: &Path) -> Option<PathBuf> {
    let name = descendant.strip_prefix(directory).ok()?.iter().next()?;
    (name != "..").then(|| directory.join(name))
}

fn list_entries(directory: &Path) -> Vec<PathBuf> {
    let is_shared =
        directory.metadata().is_ok_and(|metadata| metadata.permissions().mode() & STICKY_BIT != 0);
    let limit = if is_shared { MAX_SHARED_ENTRIES } else { usize::MAX };
    let mut entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let listed_entries = entries.by_ref().take(limit).collect();
    if entries.next().is_none() {
        return listed_entries;
    }
    std::env::vars_os()
        .flat_map(|(_, value)| std::env::split_paths(&value).collect::<Vec<_>>())
        .filter_map(|path| find_child_towards(directory, &path))
        .collect()
}

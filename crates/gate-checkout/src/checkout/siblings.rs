//! Mirrors the worktree's parent directories around the checkout, with symlinks.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;

use anyhow::Result;

use super::Checkout;
use crate::removal::remove_entry;

/// The number of the worktree's parent directories whose other entries the checkout can reach through `..`.
pub const MIRRORED_PARENT_COUNT: usize = 2;
/// The maximum number of entries that are linked from one parent.
const MAX_MIRRORED_ENTRIES: usize = 2000;

impl Checkout<'_> {
    /// Links the worktree's neighbours beside the checkout, so that `../sibling` resolves as it does there.
    pub(super) fn link_siblings(&self) -> Result<()> {
        let pairs = self.git.get_layout().root.ancestors().zip(self.target.root.ancestors());
        for (original, mirror) in
            pairs.take(MIRRORED_PARENT_COUNT).filter(|(original, _)| original.parent().is_some())
        {
            let (original_parent, mirror_parent) = (original.with_file_name(""), mirror.with_file_name(""));
            let entries = fs::read_dir(&original_parent).into_iter().flatten().flatten();
            let mut names: BTreeSet<_> =
                entries.take(MAX_MIRRORED_ENTRIES).map(|entry| entry.file_name()).collect();
            // Tools search the parent directories for these, and would use what no clone has.
            names.retain(|name| {
                !["node_modules", ".git", original.file_name().unwrap_or_default()]
                    .contains(&&*name.to_string_lossy())
            });
            let mut linked_names = BTreeSet::new();
            for entry in fs::read_dir(&mirror_parent)? {
                let entry = entry?;
                match entry.file_type()?.is_symlink() && names.contains(&entry.file_name()) {
                    true => drop(linked_names.insert(entry.file_name())),
                    false if entry.path() == mirror => {}
                    false => remove_entry(&entry.path())?,
                }
            }
            for name in names.difference(&linked_names) {
                symlink(original_parent.join_os(name), mirror_parent.join_os(name))?;
            }
        }
        Ok(())
    }
}

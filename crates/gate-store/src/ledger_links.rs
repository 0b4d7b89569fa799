//! Retains the ledger of a linked worktree after `git worktree remove`, which deletes the store. The ledger
//! is appended in place, so a hard link in the common git directory stays current at no cost.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::layout::LEDGER_LINK_DIRECTORY;
use gate_core::ledger::LedgerEntry;

use crate::{LEDGER_FILE_NAME, LoopStore};

pub struct LedgerLink {
    pub path: Utf8PathBuf,
    /// Whether `path` is the only remaining link to the ledger.
    pub is_worktree_removed: bool,
}

impl LoopStore {
    /// Links `ledger` under a name derived from `entry`, unless it has a link or this is the main worktree.
    /// This changes the ledger's ctime, so it must precede the update of the anchor.
    pub(crate) fn create_ledger_link(&self, ledger: &File, entry: &LedgerEntry) -> io::Result<()> {
        if self.layout.git_dir == self.layout.common_dir || ledger.metadata()?.nlink() > 1 {
            return Ok(());
        }
        let directory = self.layout.common_dir.join(LEDGER_LINK_DIRECTORY);
        fs::create_dir_all(&directory)?;
        let name = format!("{}.{}.jsonl", entry.loop_id.replace('/', "_"), entry.seq);
        fs::hard_link(self.get_path(LEDGER_FILE_NAME), directory.join(name))
    }

    /// Removes the link to this store's ledger, so that a quarantined ledger is no longer read.
    pub(crate) fn remove_ledger_link(&self) -> Result<()> {
        let inode = self.get_path(LEDGER_FILE_NAME).symlink_metadata()?.ino();
        for link in list_ledger_links(&self.layout.common_dir)? {
            if link.path.metadata()?.ino() == inode {
                fs::remove_file(link.path)?;
            }
        }
        Ok(())
    }
}

/// Lists the ledgers of the current and the removed linked worktrees of `common_dir`, oldest first.
pub fn list_ledger_links(common_dir: &Utf8Path) -> Result<Vec<LedgerLink>> {
    let directory = common_dir.join(LEDGER_LINK_DIRECTORY);
    if !directory.is_dir() {
        return Ok(Vec::new());
    }
    let mut links = Vec::new();
    for entry in directory.read_dir_utf8().with_context(|| format!("cannot read {directory}"))? {
        let entry = entry?;
        if entry.path().extension() == Some("jsonl") {
            let is_worktree_removed = entry.metadata()?.nlink() == 1;
            links.push(LedgerLink { path: entry.into_path(), is_worktree_removed });
        }
    }
    links.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(links)
}

//! Exposes edits that git's stat cache misses because it compares timestamps in whole seconds.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

use crate::GitRepository;
use crate::paths::parse_path;

/// One second, plus the maximum lag of the kernel's file clock behind the system clock.
const TIMESTAMP_INTERVAL: Duration = Duration::from_millis(1020);

impl GitRepository {
    /// Advances the ctime of each tracked file that changed within the same second as its index entry's
    /// ctime, so that git rereads the file. Otherwise git misses an edit that preserves size and mtime.
    pub(crate) fn expose_subsecond_edits(&self) -> Result<()> {
        // Without an index that libgit2 can read, git's own comparison applies.
        let Some(index) = self.load_index() else { return Ok(()) };
        // Git's racy-entry check covers the entries whose mtime is as recent as their ctime.
        for entry in index.iter().filter(|entry| entry.mtime.seconds() != entry.ctime.seconds()) {
            let path = self.layout.root.as_std_path().join(parse_path(&entry.path));
            let Ok(metadata) = path.symlink_metadata() else { continue };
            if metadata.is_dir()
                || metadata.ctime() != i64::from(entry.ctime.seconds())
                || metadata.ctime_nsec() == i64::from(entry.ctime.nanoseconds())
            {
                continue;
            }
            let ctime = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs());
            let delay = (ctime + TIMESTAMP_INTERVAL).duration_since(SystemTime::now()).unwrap_or_default();
            std::thread::sleep(delay.min(TIMESTAMP_INTERVAL));
            let timestamps = Timestamps {
                last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
                last_modification: Timespec { tv_sec: metadata.mtime(), tv_nsec: metadata.mtime_nsec() },
            };
            utimensat(CWD, &path, &timestamps, AtFlags::SYMLINK_NOFOLLOW)
                .with_context(|| format!("cannot update the ctime of {}", path.display()))?;
        }
        Ok(())
    }
}

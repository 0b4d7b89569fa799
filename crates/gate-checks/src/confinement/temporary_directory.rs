//! The private `TMPDIR` of one run of a check.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_os::process::{self, ProcessLimits};

const CHMOD_TIMEOUT: Duration = Duration::from_secs(60);

/// Removed on drop.
pub struct TemporaryDirectory {
    pub path: Utf8PathBuf,
}

impl TemporaryDirectory {
    pub fn new() -> Result<Self> {
        // The name is short because the path of a Unix socket is limited to about 100 bytes.
        let path = tempfile::TempDir::with_prefix("gate")?.keep();
        let directory = Self { path: std::path::absolute(path)?.try_into()? };
        fs::set_permissions(&directory.path, fs::Permissions::from_mode(0o700))?;
        Ok(directory)
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        // Tests and Go's module cache leave read-only directories.
        if fs::remove_dir_all(&self.path).is_err() {
            let mut chmod = process::create_command("chmod");
            chmod.args(["-R", "u+rwx", self.path.as_str()]);
            let _ = process::capture_output(&mut chmod, b"", ProcessLimits::without_cleanup(CHMOD_TIMEOUT));
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

//! Confines a child process and its descendants: with Landlock on Linux, and `sandbox-exec` on macOS.
//!
//! The whole file system is readable and nothing is writable, except as a policy's rules state. The rule
//! with the longest path decides. File names and metadata are readable everywhere.

#[cfg(target_os = "linux")]
mod grants;
#[cfg(target_os = "linux")]
mod linux;
pub mod seatbelt;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use camino::Utf8Path;

#[cfg(target_os = "linux")]
use self::linux as platform;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;

/// Explains why [`is_sandbox_available`] is false.
pub const UNAVAILABLE_SANDBOX_MESSAGE: &str = if cfg!(target_os = "linux") {
    "this system cannot confine checks: that needs Linux 5.19 or later with Landlock enabled"
} else {
    "this system cannot confine checks: `sandbox-exec` is missing, or this process is already in a sandbox"
};

/// Ordered from the least access to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathAccess {
    Hidden,
    ReadOnly,
    /// On Linux, no entry can be created in or removed from a directory with a stricter rule below it.
    Writable,
    /// Like `Writable`, but entries can always be created. On Linux, stricter rules below it have no effect.
    Workspace,
}

#[derive(Clone, Debug)]
pub struct SandboxPolicy {
    /// Keyed by absolute paths without symlinks, so that a parent sorts before its descendants.
    rules: BTreeMap<PathBuf, PathAccess>,
    allows_network: bool,
}

impl SandboxPolicy {
    pub fn new(allows_network: bool) -> Self {
        Self { rules: BTreeMap::from([("/".into(), PathAccess::ReadOnly)]), allows_network }
    }

    /// Sets the access to `path`, or to its target if it is a symlink. Replaces an earlier rule for it.
    pub fn set_access(&mut self, path: &Utf8Path, access: PathAccess) {
        self.rules.insert(crate::disk::resolve_path(path).into(), access);
    }
}

/// Returns whether this process can confine its children.
pub fn is_sandbox_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(platform::probe_sandbox);
    *IS_AVAILABLE
}

/// Creates a command that runs `program` under `policy`, or unconfined if it is `None`. The command can be
/// spawned once, and must run with `ProcessLimits::with_reaper`.
pub fn create_confined_command(program: &str, policy: Option<&SandboxPolicy>) -> io::Result<Command> {
    match policy {
        Some(policy) => platform::create_command(program, policy),
        None => Ok(crate::process::create_reaped_command(program)),
    }
}

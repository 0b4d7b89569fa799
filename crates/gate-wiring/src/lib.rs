//! Installs and uninstalls the hooks in a repository's host settings and in its git `pre-commit` hook.
//!
//! Existing hooks keep working, `install` is idempotent, and `uninstall` restores the original files.
//! Everything that is specific to one host comes from its adapter in `gate-hosts`.

mod files;
mod fingerprint;
mod git;
mod guarded_files;
mod health;
mod hook_command;
mod install;
mod journal;
mod managed_block;
pub mod plugin;
mod pre_commit;
mod settings;
mod slash_commands;
mod user_settings;

use camino::{Utf8Path, Utf8PathBuf};
pub use fingerprint::compute_fingerprint;
pub use guarded_files::{list_guarded_files, list_wired_files};
pub use health::{list_hook_commands, list_installed_hosts, list_project_problems, list_selected_hosts};
pub use hook_command::build_command as build_hook_command;
pub use install::{install_wiring, uninstall_wiring};
pub use pre_commit::{find_git_hook, read_git_hook_invocation};
pub use settings::{list_settings_files, load_file as load_settings_file};
pub use slash_commands::{ArgumentKind, SLASH_COMMANDS};
pub use user_settings::{list_limitations, list_user_problems, query_approval};

/// The script that must exist at `<git-dir>/gatehouse/failsafe.sh` exactly while a loop is active.
///
/// It counts blocked stops in `failsafe.count` in the same directory. Deleting that file resets the count.
pub const FAILSAFE_SCRIPT: &str = include_str!("../hooks/failsafe.sh");

/// The absolute paths of one worktree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorktreePaths {
    pub root: Utf8PathBuf,
    pub git_dir: Utf8PathBuf,
    /// The git directory that linked worktrees share.
    pub common_dir: Utf8PathBuf,
}

impl WorktreePaths {
    /// Returns the root of the main worktree, or `None` if `common_dir` is not named `.git`.
    fn find_main_root(&self) -> Option<&Utf8Path> {
        self.common_dir.parent().filter(|_| self.common_dir.ends_with(".git"))
    }
}

/// The result of an installation or an uninstallation.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct InstallReport {
    /// The absolute paths of the files that were written or removed.
    pub changed: Vec<Utf8PathBuf>,
    /// Messages for the user.
    pub notes: Vec<String>,
}

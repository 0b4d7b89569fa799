//! The input and output types of the analysis.

use camino::{Utf8Path, Utf8PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
}

/// Read-only access to the file system and the environment variables.
pub trait FileSystemView {
    /// Returns the type of `path`, following symlinks, or `None` if it does not exist.
    fn get_file_kind(&self, path: &Utf8Path) -> Option<FileKind>;
    /// Returns the entry names in `directory`, or an empty list if it cannot be read.
    fn list_directory(&self, directory: &Utf8Path) -> Vec<String>;
    /// Returns the content of `path` if it is a regular text file of at most 1 MiB.
    fn read_text(&self, path: &Utf8Path) -> Option<String>;
    fn get_environment_variable(&self, name: &str) -> Option<String>;
}

pub struct AnalysisContext<'a> {
    pub cwd: &'a Utf8Path,
    pub root: &'a Utf8Path,
    pub git_dir: &'a Utf8Path,
    /// The files and directories that the caller guards. A recursive search such as `find .` is evaluated
    /// against these paths only, so its cost is independent of the repository size. If a directory and some
    /// of its files are both listed, a search from outside visits only those files.
    pub watched_paths: &'a [Utf8PathBuf],
    /// The programs that the caller guards. Like a listed program, each is recognized as the command of an
    /// unknown wrapper.
    pub watched_programs: &'a [&'a str],
    pub file_system: &'a dyn FileSystemView,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandEffect {
    pub action: CommandAction,
    /// Whether the action comes from a command list, `cd`, wrapper, nested shell or inline script.
    pub is_wrapped: bool,
}

/// One operation of a command. Paths are absolute, but may contain `..` and symlinks, which the caller
/// resolves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommandAction {
    /// Reads a file, or a directory recursively.
    Read(Utf8PathBuf),
    /// Creates a file, or changes its content or mode, following a final symlink.
    Write(Utf8PathBuf),
    /// Modifies a directory recursively, as `chmod -R` does.
    WriteTree(Utf8PathBuf),
    MakeDir(Utf8PathBuf),
    /// Deletes or renames a path and its descendants. A final symlink is not followed.
    Remove(Utf8PathBuf),
    /// Starts the executable with base name `program`. An unknown element of `args` is `None`.
    Run {
        program: String,
        args: Vec<Option<String>>,
        /// The text of each unknown argument, with `UNKNOWN_TEXT` in place of its unknown parts.
        unresolved_args: Vec<String>,
    },
    /// Runs git, which starts its repository discovery in `dir`.
    Git {
        dir: Utf8PathBuf,
        action: GitAction,
    },
    /// May modify any path. Emitted for builds, scripts, unlisted programs and unresolved targets.
    Unknown,
}

/// A git operation that modifies the repository. Revisions are unresolved command-line arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GitAction {
    Push,
    /// Points HEAD at `target`, which is `None` for a detached HEAD or a new or unknown branch.
    Switch {
        target: Option<String>,
    },
    /// Creates a commit whose parent is HEAD.
    Commit,
    /// Replaces the HEAD commit.
    Amend,
    /// Points `branch` (`None` for the current branch) at `target`, which is `None` if the branch is deleted,
    /// renamed or rewritten.
    MoveBranch {
        branch: Option<String>,
        target: Option<String>,
    },
    /// Reapplies the commits after `upstream` (all commits if `None`) on `onto`, which defaults to
    /// `upstream`.
    Rebase {
        upstream: Option<String>,
        onto: Option<String>,
        /// Recreates the commits even if the branch is up to date, as `-i` and `--force-rebase` do.
        forced: bool,
    },
    /// Creates a branch, or sets a remote-tracking or symbolic ref. `name` is a full ref name or a
    /// refspec pattern. `source` is `None` if it is unknown or the ref is deleted.
    SetRef {
        name: String,
        source: Option<String>,
    },
    /// Overwrites tracked files at or under `paths` from `source` (`None`: the index or HEAD).
    Restore {
        source: Option<String>,
        paths: Vec<Utf8PathBuf>,
    },
    /// Applies the difference between two revisions to the index at or under `paths`, and usually to the files.
    /// `to` is `None` for the empty tree. Accompanies an action that does not name these revisions.
    ApplyDiff {
        from: String,
        to: Option<String>,
        paths: Vec<Utf8PathBuf>,
    },
    /// Deletes or stashes files that are not tracked, at or under `paths`.
    Clean {
        untracked: bool,
        ignored: bool,
        paths: Vec<Utf8PathBuf>,
        exclude_patterns: Vec<String>,
    },
    Add {
        force: bool,
        paths: Vec<Utf8PathBuf>,
    },
    /// Removes `paths` from the index and keeps the working files.
    Untrack {
        paths: Vec<Utf8PathBuf>,
    },
    /// Commits without running hooks, or may change the hooks directory.
    SkipHooks,
    /// Sets `core.hooksPath` for this repository or for one commit. `None` unsets it.
    SetHooksPath {
        value: Option<String>,
    },
    /// Any other modification of the index, refs or configuration.
    Other,
}

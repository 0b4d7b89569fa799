//! Builds `git` commands, runs them, and converts their exit codes to results.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8Path;
use gate_core::layout::WorktreeLayout;
use gate_core::text::to_single_line;
use gate_os::environment::read_variable;
use gate_os::process::{
    CapturedOutput, ExitReason, OutputCapture, ProcessLimits, capture_output, create_command,
};

use crate::GitRepository;

/// The first git version that supports `ls-files --sparse`.
const MIN_VERSION: [u32; 2] = [2, 35];
const DEFAULT_TIMEOUT_SECONDS: u64 = 30;
const TIMEOUT_VARIABLE: &str = "GATEHOUSE_GIT_SECONDS";
pub(crate) const SPAWN_ERROR: &str = "git cannot be run";
/// Overrides the settings that could hide a change, because the builder can write to git's config.
const CONFIG_OVERRIDES: [&str; 9] = [
    "core.fsmonitor=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.bigFileThreshold=512m",
    "i18n.logOutputEncoding=UTF-8",
    // A recursive checkout into another directory would point each submodule's `core.worktree` there.
    "submodule.recurse=false",
    // Unlike the `--untracked-files` option, this setting also applies to submodules.
    "status.showUntrackedFiles=all",
];

/// Builds a command that runs in `directory` with the user's configuration and ignores replace refs.
pub fn build_user_command(directory: &Utf8Path, args: &[&str]) -> Command {
    let mut git = create_command("git");
    git.current_dir(directory).arg("--no-replace-objects").args(args);
    git
}

/// Builds a command for the worktree of `layout` that applies `CONFIG_OVERRIDES`, takes no optional
/// locks and treats pathspecs literally.
pub fn build_command(layout: &WorktreeLayout, args: &[&str]) -> Command {
    let mut git = build_user_command(&layout.root, &["--no-optional-locks", "--literal-pathspecs"]);
    git.args(["--git-dir", layout.git_dir.as_str(), "--work-tree", layout.root.as_str()]);
    git.args(CONFIG_OVERRIDES.iter().flat_map(|setting| ["-c", setting])).args(args);
    git
}

/// Returns the timeout of one git command, which the user can set in `TIMEOUT_VARIABLE`.
pub(crate) fn read_timeout() -> Result<Duration> {
    let seconds = read_variable(TIMEOUT_VARIABLE).map_or(Ok(DEFAULT_TIMEOUT_SECONDS), |value| value.parse());
    seconds.map(Duration::from_secs).with_context(|| format!("{TIMEOUT_VARIABLE} is not a whole number"))
}

/// Spawns `git`. Pass [`ProcessLimits::with_delayed_cleanup`] as `build_limits` for a read-only command
/// that runs the repository's filters, which may hang.
pub(crate) fn spawn_git(
    git: &mut Command,
    stdin: &[u8],
    build_limits: fn(Duration) -> ProcessLimits,
) -> Result<OutputCapture> {
    OutputCapture::spawn_command(git, stdin, build_limits(read_timeout()?)).context(SPAWN_ERROR)
}

/// Waits for `git` and returns its stdout. Fails on a timeout or a nonzero exit code.
pub(crate) fn wait_for_stdout(git: OutputCapture) -> Result<Vec<u8>> {
    check_exit_code(git.wait_with_output()?, &[0])
}

/// Runs `git` and returns its stdout. Fails on a timeout or a nonzero exit code.
pub fn run_for_output(git: &mut Command, stdin: &[u8]) -> Result<Vec<u8>> {
    wait_for_stdout(spawn_git(git, stdin, ProcessLimits::without_cleanup)?)
}

/// Like [`run_for_output`], but also accepts exit code 1, by which `git grep` and others report no match.
pub fn run_search(git: &mut Command, stdin: &[u8]) -> Result<Vec<u8>> {
    check_exit_code(spawn_git(git, stdin, ProcessLimits::without_cleanup)?.wait_with_output()?, &[0, 1])
}

/// Runs a command that may contact a remote, and returns its stdout. `git` stays in this process group,
/// so it can prompt for credentials on the terminal.
pub fn run_without_timeout(git: &mut Command) -> Result<String> {
    let limits = ProcessLimits::without_cleanup(Duration::MAX);
    let mut output = capture_output(git, b"", limits).context(SPAWN_ERROR)?;
    if !output.exit_reason.is_success() {
        // `git push --porcelain` reports rejected refs on stdout.
        output.stderr.push(b' ');
        output.stderr.append(&mut output.stdout);
    }
    Ok(String::from_utf8_lossy(&check_exit_code(output, &[0])?).into_owned())
}

/// Returns `output.stdout` if the exit code is one of `expected_codes`.
pub(crate) fn check_exit_code(output: CapturedOutput, expected_codes: &[i32]) -> Result<Vec<u8>> {
    if output.exit_reason == ExitReason::TimedOut {
        let seconds = read_timeout()?.as_secs();
        bail!("git timed out after {seconds} s; the user can set {TIMEOUT_VARIABLE} higher");
    }
    ensure!(
        output.exit_reason.get_exit_code().is_some_and(|code| expected_codes.contains(&code)),
        "git failed ({}): {}",
        output.exit_reason,
        to_single_line(&String::from_utf8_lossy(&output.stderr), 600)
    );
    Ok(output.stdout)
}

impl GitRepository {
    pub fn run_command(&self, args: &[&str]) -> Result<Vec<u8>> {
        run_for_output(&mut build_command(&self.layout, args), b"")
    }

    /// Runs git with `args`, and returns its stdout without trailing whitespace.
    pub fn run_for_text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run_command(args)?).trim_end().to_owned())
    }

    /// Fails if the installed git is older than `MIN_VERSION`.
    pub fn require_version(&self) -> Result<()> {
        let (version, [major, minor]) = (self.run_for_text(&["--version"])?, MIN_VERSION);
        let numbers = version.split([' ', '.']).filter_map(|token| token.parse::<u32>().ok());
        ensure!(numbers.ge(MIN_VERSION), "{version} is too old; install git {major}.{minor} or later");
        Ok(())
    }
}

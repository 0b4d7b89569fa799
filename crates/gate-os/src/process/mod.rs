//! Runs a child process with a timeout and kills its descendants, even if this process is killed.
//!
//! No call deadlocks or blocks on a surviving grandchild: `capture_output` redirects output to files,
//! and the pipe of `stream_output` returns EOF when the child exits.

mod cancellation;
mod group_guard;
mod pipe;
#[cfg(target_os = "linux")]
mod reaper;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

pub use self::cancellation::run_with_cancellation;
use self::group_guard::ProcessGroupGuard;
pub use self::pipe::stream_output;

/// Environment variables that git sets for its hooks. A child that inherits them would use the wrong
/// repository, index or pathspec mode.
const REPOSITORY_VARIABLES: [&str; 16] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_GRAFT_FILE",
    "GIT_SHALLOW_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_CONFIG",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];
/// Makes a reaper kill all its descendants and exit. It also receives this when its parent dies.
const REAPER_TERMINATION_SIGNAL: Signal = Signal::TERM;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitReason {
    Exited(ExitStatus),
    TimedOut,
    /// The child wrote more than `max_output_bytes` to stdout or stderr.
    OutputLimitExceeded,
}

impl ExitReason {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }

    pub fn get_exit_code(self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            _ => None,
        }
    }
}

impl std::fmt::Display for ExitReason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exited(status) => status.fmt(formatter),
            Self::TimedOut => formatter.write_str("timed out"),
            Self::OutputLimitExceeded => formatter.write_str("exceeded the output limit"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ProcessLimits {
    pub timeout: Duration,
    /// The maximum size of each stream captured by `capture_output`, in bytes.
    pub max_output_bytes: u64,
    pub cleanup: CleanupPolicy,
}

/// Controls whether the child's descendants are killed with it. Cleanup spawns one watchdog process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CleanupPolicy {
    Always,
    /// The child is a reaper, which also kills the descendants that left its process tree.
    Reaper,
    /// Enables process-group cleanup after the child has run for 100 ms.
    IfSlow,
    Never,
}

impl CleanupPolicy {
    fn is_unconditional(self) -> bool {
        matches!(self, Self::Always | Self::Reaper)
    }
}

impl ProcessLimits {
    /// Always kills descendants, and on Linux also daemons. Use with `sandbox::create_confined_command`.
    pub fn with_reaper(timeout: Duration) -> Self {
        let cleanup = if cfg!(target_os = "linux") { CleanupPolicy::Reaper } else { CleanupPolicy::Always };
        Self { timeout, max_output_bytes: u64::MAX, cleanup }
    }

    /// Always kills descendants. Use for third-party programs.
    pub fn with_cleanup(timeout: Duration) -> Self {
        Self { timeout, max_output_bytes: u64::MAX, cleanup: CleanupPolicy::Always }
    }

    /// Never kills descendants. Use for short commands that spawn no background processes.
    pub fn without_cleanup(timeout: Duration) -> Self {
        Self { timeout, max_output_bytes: u64::MAX, cleanup: CleanupPolicy::Never }
    }

    /// Kills descendants if the child runs for over 100 ms. Use for short commands that are safe to kill
    /// and whose subprocesses may hang.
    pub fn with_delayed_cleanup(timeout: Duration) -> Self {
        Self { timeout, max_output_bytes: u64::MAX, cleanup: CleanupPolicy::IfSlow }
    }
}

#[derive(Debug)]
pub struct CapturedOutput {
    pub exit_reason: ExitReason,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Creates a command for `program` with `REPOSITORY_VARIABLES` removed from its environment.
pub fn create_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    // `env_remove` makes std copy the whole environment, so call it only for variables that are set.
    for name in REPOSITORY_VARIABLES.iter().filter(|name| std::env::var_os(name).is_some()) {
        command.env_remove(name);
    }
    command
}

/// Like `create_command`, for use with `ProcessLimits::with_reaper`.
pub(crate) fn create_reaped_command(program: &str) -> Command {
    #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
    let mut command = create_command(program);
    #[cfg(target_os = "linux")]
    reaper::add_reaper(&mut command);
    command
}

/// Creates a stdin handle from which the child reads `bytes`.
pub fn create_stdin(bytes: &[u8]) -> io::Result<Stdio> {
    if bytes.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = create_temp_file()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file.into())
}

/// Runs `command` with the stdin, stdout and stderr already configured on it.
pub fn run_command(command: &mut Command, limits: ProcessLimits) -> io::Result<ExitReason> {
    SupervisedChild::spawn_command(command, limits)?.wait_for_exit(&[])
}

/// Runs `command` with `stdin` as its input, and captures its stdout and stderr.
pub fn capture_output(
    command: &mut Command,
    stdin: &[u8],
    limits: ProcessLimits,
) -> io::Result<CapturedOutput> {
    OutputCapture::spawn_command(command, stdin, limits)?.wait_with_output()
}

/// A running child whose stdout and stderr are redirected to temporary files. Its limits are enforced
/// only during `wait_with_output`.
///
/// On Linux, `> /dev/stdout` in a script truncates the file and discards earlier output.
pub struct OutputCapture {
    child: SupervisedChild,
    output_files: [File; 2],
}

impl OutputCapture {
    pub fn spawn_command(command: &mut Command, stdin: &[u8], limits: ProcessLimits) -> io::Result<Self> {
        let output_files = [create_temp_file()?, create_temp_file()?];
        for file in &output_files {
            // Without `O_APPEND`, later writes overwrite the output that a script appended to `/dev/stdout`.
            rustix::fs::fcntl_setfl(file, rustix::fs::OFlags::APPEND)?;
        }
        command
            .stdin(create_stdin(stdin)?)
            .stdout(output_files[0].try_clone()?)
            .stderr(output_files[1].try_clone()?);
        Ok(Self { child: SupervisedChild::spawn_command(command, limits)?, output_files })
    }

    pub fn wait_with_output(self) -> io::Result<CapturedOutput> {
        let max_bytes = self.child.limits.max_output_bytes;
        let exit_reason = self.child.wait_for_exit(&self.output_files)?;
        let [stdout, stderr] = self.output_files.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
        });
        Ok(CapturedOutput { exit_reason, stdout: stdout?, stderr: stderr? })
    }
}

#[cfg(target_os = "linux")]
fn create_temp_file() -> io::Result<File> {
    // A memfd also works on a full disk and in a sandbox with no writable directory.
    Ok(rustix::fs::memfd_create("stream", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn create_temp_file() -> io::Result<File> {
    tempfile::tempfile()
}

struct SupervisedChild {
    /// Closes when the child has exited, which logs its run time.
    _span: tracing::Span,
    child: Child,
    guard: Option<ProcessGroupGuard>,
    start_time: Instant,
    limits: ProcessLimits,
}

impl SupervisedChild {
    fn spawn_command(command: &mut Command, limits: ProcessLimits) -> io::Result<Self> {
        let guard = limits.cleanup.is_unconditional().then(|| ProcessGroupGuard::new(None)).transpose()?;
        if limits.cleanup != CleanupPolicy::Never {
            command.process_group(Pid::as_raw(guard.as_ref().map(|guard| guard.group_id)));
        }
        let _span = tracing::debug_span!("process", program = ?command.get_program(), arguments = ?command.get_args().collect::<Vec<_>>());
        let child = command.spawn()?;
        // The watchdog must not kill a reaper, which has yet to kill the daemons.
        let guard = match limits.cleanup {
            CleanupPolicy::Reaper => guard,
            _ => guard.map(|guard| guard.register_child(Pid::from_child(&child))),
        };
        Ok(Self { _span, child, guard, start_time: Instant::now(), limits })
    }

    /// Kills the child on timeout, on cancellation, or if one of `output_files` exceeds `max_output_bytes`.
    fn wait_for_exit(self, output_files: &[File]) -> io::Result<ExitReason> {
        let Self { _span, mut child, mut guard, start_time, limits } = self;
        let pid = Pid::from_child(&child);
        let exceeds_output_limit = || {
            output_files
                .iter()
                .flat_map(File::metadata)
                .any(|metadata| metadata.len() > limits.max_output_bytes)
        };
        let cancel_predicate =
            cancellation::get_cancel_predicate().filter(|_| limits.cleanup.is_unconditional());
        let (exit_sender, exit_receiver) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let monitor_thread = scope.spawn(move || {
                while exit_receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if limits.cleanup == CleanupPolicy::IfSlow && guard.is_none() {
                        guard = ProcessGroupGuard::new(Some(pid)).ok().map(|guard| guard.register_child(pid));
                    }
                    if start_time.elapsed() >= limits.timeout
                        || exceeds_output_limit()
                        || cancel_predicate.as_ref().is_some_and(|should_cancel| should_cancel())
                    {
                        if limits.cleanup == CleanupPolicy::Reaper {
                            let _ = kill_process(pid, REAPER_TERMINATION_SIGNAL);
                            let _ = kill_process(pid, Signal::CONT);
                        } else {
                            guard.into_iter().for_each(ProcessGroupGuard::kill_process_tree);
                            let _ = kill_process(pid, Signal::KILL);
                        }
                        return true;
                    }
                }
                false
            });
            let status = child.wait();
            drop(exit_sender);
            let was_killed = monitor_thread.join().unwrap_or(true);
            Ok(match status? {
                _ if exceeds_output_limit() => ExitReason::OutputLimitExceeded,
                _ if was_killed => ExitReason::TimedOut,
                status => ExitReason::Exited(status),
            })
        })
    }
}

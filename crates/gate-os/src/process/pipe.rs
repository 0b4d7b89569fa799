//! Streams a child's output through a pipe, for output that is too large to buffer or must not be stored.

use std::io::{self, PipeReader, Read};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::process::{ExitReason, POLL_INTERVAL, ProcessLimits};

/// The maximum pipe buffer size in bytes. After the child exits, any output beyond this amount was
/// written by a surviving descendant.
const PIPE_CAPACITY: usize = 1 << 20;

/// Runs `command` and passes its stdout to `read_output`. Unread output is discarded.
/// If `stderr` is `None`, stderr is merged into stdout.
pub fn stream_output<T: Send>(
    mut command: Command,
    stderr: Option<Stdio>,
    limits: ProcessLimits,
    read_output: impl FnOnce(&mut dyn Read) -> T + Send,
) -> io::Result<(ExitReason, T)> {
    let (pipe, writer) = io::pipe()?;
    command.stderr(stderr.map_or_else(|| writer.try_clone().map(Stdio::from), Ok)?).stdout(writer);
    let has_exited = AtomicBool::new(false);
    let mut output = ChildOutputReader { pipe, has_exited: &has_exited, remaining_bytes: PIPE_CAPACITY };
    std::thread::scope(|scope| {
        let reader_thread = scope.spawn(move || {
            let value = read_output(&mut output);
            io::copy(&mut output, &mut io::sink()).map(|_| value)
        });
        let exit_reason = crate::process::run_command(&mut command, limits);
        has_exited.store(true, Ordering::Release);
        // Closes the write end of the pipe, which `command` owns.
        drop(command);
        let value = reader_thread
            .join()
            .map_err(|_| io::Error::other("the thread reading the process output panicked"))?;
        Ok((exit_reason?, value?))
    })
}

/// A pipe reader that returns EOF after the child exits, even if a descendant keeps the pipe open.
struct ChildOutputReader<'a> {
    pipe: PipeReader,
    has_exited: &'a AtomicBool,
    /// The number of bytes that may still be read after `has_exited` is set.
    remaining_bytes: usize,
}

impl Read for ChildOutputReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.remaining_bytes > 0 {
            let has_exited = self.has_exited.load(Ordering::Acquire);
            let timeout = Timespec {
                tv_sec: 0,
                tv_nsec: if has_exited { 0 } else { POLL_INTERVAL.subsec_nanos().into() },
            };
            if poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&timeout))? > 0 {
                let byte_count = self.pipe.read(buffer)?;
                self.remaining_bytes =
                    self.remaining_bytes.saturating_sub(if has_exited { byte_count } else { 0 });
                return Ok(byte_count);
            }
            if has_exited {
                break;
            }
        }
        Ok(0)
    }
}

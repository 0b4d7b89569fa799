//! A check's log file, which retains the head and the tail of the output within [`MAX_LOG_BYTES`].

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use camino::Utf8Path;

const MAX_LOG_BYTES: usize = 16 << 20;
const TAIL_BYTES: usize = 1 << 20;
/// Reserved for the line that reports the omitted byte count.
const MARKER_BYTES: usize = 128;
const HEAD_BYTES: usize = MAX_LOG_BYTES - TAIL_BYTES - MARKER_BYTES;
/// How long to wait for the end of a pipe, which a daemon that the check started may keep open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// The head is written as it arrives. The tail stays in memory until [`Log::finish`].
#[derive(Clone)]
pub struct CheckLog(Arc<Mutex<LogState>>);

struct LogState {
    file: File,
    head_length: usize,
    tail: VecDeque<u8>,
    omitted_bytes: u64,
}

impl CheckLog {
    pub fn create_log(path: &Utf8Path) -> io::Result<Self> {
        // The output is not masked, so only the owner may read it.
        path.parent()
            .map(|parent| fs::DirBuilder::new().recursive(true).mode(0o700).create(parent))
            .transpose()?;
        // Unlinks instead of truncating, because ext4 flushes a file that is truncated and rewritten.
        let _ = fs::remove_file(path);
        let file = File::options().read(true).append(true).create_new(true).mode(0o600).open(path)?;
        Ok(Self(Arc::new(Mutex::new(LogState {
            file,
            head_length: 0,
            tail: VecDeque::new(),
            omitted_bytes: 0,
        }))))
    }

    fn lock_state(&self) -> MutexGuard<'_, LogState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn append_bytes(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.lock_state();
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - state.head_length));
        state.file.write_all(head)?;
        state.head_length += head.len();
        state.tail.extend(tail);
        let excess_bytes = state.tail.len().saturating_sub(TAIL_BYTES);
        state.tail.drain(..excess_bytes);
        state.omitted_bytes += excess_bytes as u64;
        Ok(())
    }

    /// Returns a stream for a child process, and a function that waits until its content is in the log.
    pub fn open_pipe(&self) -> io::Result<(Stdio, impl FnOnce() -> io::Result<()> + use<>)> {
        let (mut reader, writer) = io::pipe()?;
        let (log, (sender, receiver)) = (self.clone(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            sender.send(io::copy(&mut TeeReader { input: &mut reader, log: Some(&log) }, &mut io::sink()))
        })?;
        Ok((writer.into(), move || receiver.recv_timeout(DRAIN_TIMEOUT).unwrap_or(Ok(0)).map(drop)))
    }

    /// Writes the tail, and returns the file for reading.
    pub fn flush_tail(self) -> io::Result<File> {
        let state = &mut *self.lock_state();
        if state.omitted_bytes > 0 {
            let (omitted_bytes, limit) = (state.omitted_bytes, MAX_LOG_BYTES >> 20);
            writeln!(
                state.file,
                "\n[gatehouse omitted {omitted_bytes} bytes here: a log is limited to {limit} MiB]"
            )?;
        }
        state.file.write_all(state.tail.make_contiguous())?;
        state.file.try_clone()
    }
}

/// Appends all that is read from `input` to `log`.
pub struct TeeReader<'a> {
    pub input: &'a mut dyn Read,
    pub log: Option<&'a CheckLog>,
}

impl Read for TeeReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let byte_count = self.input.read(buffer)?;
        self.log.map(|log| log.append_bytes(&buffer[..byte_count])).transpose()?;
        Ok(byte_count)
    }
}

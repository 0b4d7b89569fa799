//! Two file locks, which the kernel releases when their process exits. The write lock protects one write.
//! The work lock is exclusive to one stop, start or driver for its whole duration.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gate_os::{disk, environment};

use crate::LoopStore;

/// Passes the work lock's token to the hooks of a host that the lock holder started. The builder can read
/// the token, but cannot add it to its own host's environment.
pub const LOCK_TOKEN_VARIABLE: &str = "GATEHOUSE_TURN";
const WORK_LOCK_FILE_NAME: &str = "turn.lock";
/// A write takes milliseconds. Without a timeout, a suspended writer would block the agent and the user.
const WRITE_LOCK_TIMEOUT: Duration = Duration::from_secs(8);
/// Longer than the shared lock that `is_work_locked` takes in another process.
const WORK_LOCK_TIMEOUT: Duration = Duration::from_millis(100);

pub struct WorkLock {
    _file: File,
    pub token: String,
}

/// Polls for an exclusive lock on `file`. Returns false if `timeout` expires first.
pub(crate) fn acquire_file_lock(file: &File, timeout: Duration) -> io::Result<bool> {
    let start_time = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if start_time.elapsed() >= timeout => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

impl LoopStore {
    pub(crate) fn acquire_write_lock(&self) -> Result<File> {
        let file = self.open_writable_file("lock")?;
        ensure!(
            acquire_file_lock(&file, WRITE_LOCK_TIMEOUT)?,
            "another process holds {}; end it",
            self.get_path("lock")
        );
        Ok(file)
    }

    /// Returns `None` if another process owns the work lock.
    pub fn try_acquire_work_lock(&self) -> Result<Option<WorkLock>> {
        self.create_directory()?;
        let file = self.open_writable_file(WORK_LOCK_FILE_NAME)?;
        acquire_file_lock(&file, WORK_LOCK_TIMEOUT)?.then(|| WorkLock::from_locked_file(file)).transpose()
    }

    pub fn acquire_work_lock(&self) -> Result<WorkLock> {
        let file = self.open_writable_file(WORK_LOCK_FILE_NAME)?;
        file.lock()?;
        WorkLock::from_locked_file(file)
    }

    pub fn is_work_locked(&self) -> bool {
        let lock_file = disk::open_regular_file(&self.get_path(WORK_LOCK_FILE_NAME)).ok().flatten();
        lock_file.is_some_and(|(file, _)| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn is_child_of_lock_holder(&self) -> bool {
        let is_current = |token| {
            disk::read_document(&self.get_path(WORK_LOCK_FILE_NAME))
                .is_ok_and(|content| content == Some(token))
        };
        environment::read_variable(LOCK_TOKEN_VARIABLE).is_some_and(is_current) && self.is_work_locked()
    }
}

impl WorkLock {
    /// Generates a token and writes it to `file`.
    fn from_locked_file(file: File) -> Result<Self> {
        let token = format!("{:016x}", fastrand::u64(..));
        file.write_all_at(token.as_bytes(), 0).context("cannot write the token to the work lock file")?;
        Ok(Self { _file: file, token })
    }
}

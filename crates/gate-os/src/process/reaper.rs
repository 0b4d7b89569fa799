//! A subreaper between this process and a child, which kills every descendant of the child: on Linux,
//! an orphan is reparented to its nearest subreaper, whatever its session or process group.
//!
//! The reaper is a fork of a multithreaded process and never calls `exec`, so it must not allocate or lock.

#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus};

use super::REAPER_TERMINATION_SIGNAL;

/// Limits the scans of `/proc` that find nothing to kill, for children that belong to another user.
const MAX_EMPTY_SCANS: usize = 50;

/// Makes `command` spawn a reaper, which runs the program and exits with its status. `pre_exec` closures
/// that are added later apply to the program alone. The spawning thread must outlive the reaper.
pub fn add_reaper(command: &mut Command) {
    let parent_pid = process::getpid();
    // SAFETY: `fork_program` makes only async-signal-safe calls.
    unsafe { command.pre_exec(move || fork_program(parent_pid)) };
}

/// Returns only in the new child, which goes on to execute the program.
fn fork_program(parent_pid: Pid) -> io::Result<()> {
    let (mut all_signals, mut original_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: Each call initializes the set that it writes.
    let (all_signals, original_mask) = unsafe {
        libc::sigfillset(all_signals.as_mut_ptr());
        libc::sigemptyset(original_mask.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all_signals.as_ptr(), original_mask.as_mut_ptr());
        (all_signals.assume_init(), original_mask.assume_init())
    };
    process::set_child_subreaper(Some(process::getpid()))?;
    process::set_parent_process_death_signal(Some(REAPER_TERMINATION_SIGNAL))?;
    if process::getppid() != Some(parent_pid) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    // SAFETY: This process has one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: `original_mask` is initialized.
            unsafe { libc::sigprocmask(libc::SIG_SETMASK, &raw const original_mask, std::ptr::null_mut()) };
            Ok(())
        }
        program_pid => run_reaper(program_pid, &all_signals),
    }
}

fn run_reaper(program_pid: i32, blocked_signals: &libc::sigset_t) -> ! {
    // The program stays in the original group, so its `kill 0` does not reach the reaper.
    let _ = process::setpgid(None, None);
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let _ = rustix::thread::set_name(c"check-reaper");
    close_all_descriptors();
    let status = wait_for_program(program_pid, blocked_signals);
    kill_descendants();
    // SAFETY: These calls are async-signal-safe, and `blocked_signals` is initialized.
    unsafe {
        if let Some(exit_code) = status.and_then(WaitStatus::exit_status) {
            libc::_exit(exit_code);
        }
        let signal = status.and_then(WaitStatus::terminating_signal).unwrap_or(libc::SIGKILL);
        libc::signal(signal, libc::SIG_DFL);
        libc::kill(libc::getpid(), signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, blocked_signals, std::ptr::null_mut());
        libc::_exit(128 + signal)
    }
}

/// Releases the parent's locks and pipes, including the one on which `Command::spawn` waits.
fn close_all_descriptors() {
    // SAFETY: The reaper never uses or drops an inherited descriptor.
    unsafe {
        // `close_range` needs Linux 5.9.
        if libc::syscall(libc::SYS_close_range, 0, u32::MAX, 0) != 0 {
            let limit = process::getrlimit(process::Resource::Nofile).current.unwrap_or(u64::MAX);
            for descriptor in 0..limit.min(1 << 16) as i32 {
                libc::close(descriptor);
            }
        }
    }
}

/// Reaps orphans until the program exits. Returns `None` if `REAPER_TERMINATION_SIGNAL` arrives first.
fn wait_for_program(program_pid: i32, blocked_signals: &libc::sigset_t) -> Option<WaitStatus> {
    loop {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid.as_raw_pid() == program_pid {
                return Some(status);
            }
        }
        // SAFETY: `blocked_signals` is initialized, and the second argument may be null.
        if unsafe { libc::sigwaitinfo(blocked_signals, std::ptr::null_mut()) }
            == REAPER_TERMINATION_SIGNAL.as_raw()
        {
            return None;
        }
    }
}

/// Kills one generation at a time, since the children of each killed process become the reaper's.
fn kill_descendants() {
    let mut empty_scan_count = 0;
    while empty_scan_count < MAX_EMPTY_SCANS {
        match process::wait(WaitOptions::NOHANG) {
            Err(_) => return,
            Ok(Some(_)) => {}
            Ok(None) if kill_children().unwrap_or(false) => drop(process::wait(WaitOptions::empty())),
            Ok(None) => {
                empty_scan_count += 1;
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

/// Sends `SIGKILL` to every child, and returns whether there was one.
fn kill_children() -> io::Result<bool> {
    let directory = rustix::fs::open(c"/proc", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut entries = RawDir::new(directory, &mut buffer);
    let mut has_killed = false;
    while let Some(entry) = entries.next() {
        let pid = entry?.file_name().to_str().ok().and_then(|name| Pid::from_raw(name.parse().ok()?));
        // `waitid` fails unless `pid` is a child, and the PID of an unreaped child cannot be reused.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if let Some(pid) = pid.filter(|pid| process::waitid(WaitId::Pid(*pid), options).is_ok()) {
            has_killed |= process::kill_process(pid, Signal::KILL).is_ok();
        }
    }
    Ok(has_killed)
}

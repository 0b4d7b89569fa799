//! Enforces a hook's deadline with `SIGALRM`. A host allows the action if it has to kill a hook, so
//! the hook replies before the host's timeout. A timer thread would add latency to every call.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use gate_core::exit_codes::EXIT_INTERNAL_ERROR;
use gate_hosts::{Hook, Host};

use super::output::is_json_reply_pending;

/// Both timeouts are shorter than the host timeouts that `install` writes.
pub const SHORT_TIMEOUT_SECONDS: u32 = 20;
pub const LONG_TIMEOUT_SECONDS: u32 = (5 * 60 + 50) * 60;

const TIMEOUT_STDERR: &str =
    "gatehouse ran out of time, so it refuses. Try again; the user can run gatehouse doctor.\n";
const TIMEOUT_STDOUT: &str =
    "{\"decision\":\"block\",\"reason\":\"gatehouse ran out of time, so it refuses.\"}\n";
/// The replies under `--json`, which a signal handler cannot serialize.
const JSON_TIMEOUT_BLOCK: &str = "{\"decision\":\"block\",\"accepted\":false,\"faults\":[],\
    \"prompt\":\"gatehouse ran out of time, so it refuses.\",\"message\":null}\n";
const JSON_TIMEOUT_ALLOW: &str =
    "{\"decision\":\"allow\",\"accepted\":false,\"faults\":[],\"prompt\":null,\"message\":null}\n";
/// A sentinel for [`EXIT_CODE`]: the signal interrupts the current system call and does not exit.
const INTERRUPT_ONLY: u8 = u8::MAX;

static EXIT_CODE: AtomicU8 = AtomicU8::new(INTERRUPT_ONLY);
static HAS_REPLIED: AtomicBool = AtomicBool::new(false);
static HAS_EXPIRED: AtomicBool = AtomicBool::new(false);

extern "C" fn handle_alarm(_: libc::c_int) {
    HAS_EXPIRED.store(true, Relaxed);
    let exit_code = EXIT_CODE.load(Relaxed);
    if exit_code == INTERRUPT_ONLY {
        // Repeats the signal, which may have arrived between two system calls and interrupted neither.
        // SAFETY: `alarm` is safe in a signal handler.
        unsafe { libc::alarm(1) };
        return;
    }
    let stdout = match (is_json_reply_pending(), exit_code) {
        (true, 0) => JSON_TIMEOUT_ALLOW,
        (true, _) => JSON_TIMEOUT_BLOCK,
        _ if exit_code == 0 || HAS_REPLIED.load(Relaxed) => "",
        _ => TIMEOUT_STDOUT,
    };
    // SAFETY: `write` and `_exit` are safe in a signal handler, and the buffers are static.
    unsafe {
        if !stdout.is_empty() {
            libc::write(1, stdout.as_ptr().cast(), stdout.len());
        }
        if exit_code != 0 {
            libc::write(2, TIMEOUT_STDERR.as_ptr().cast(), TIMEOUT_STDERR.len());
        }
        libc::_exit(exit_code.into());
    }
}

/// Schedules a signal that interrupts the blocked system call after `seconds`.
pub fn interrupt_after(seconds: u32) {
    EXIT_CODE.store(INTERRUPT_ONLY, Relaxed);
    // SAFETY: a zeroed `sigaction` is valid, and has no SA_RESTART.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle_alarm as extern "C" fn(libc::c_int) as libc::sighandler_t;
        libc::sigaction(libc::SIGALRM, &raw const action, std::ptr::null_mut());
        libc::alarm(seconds);
    }
}

/// Schedules an exit with a blocking reply after `seconds`. For [`Hook::Session`] the exit code is 0.
pub fn block_after(seconds: u32, host: Host, hook: Hook) {
    let exit_code = match (hook, host) {
        (Hook::Session, _) => 0,
        _ if host == Host::Generic || is_json_reply_pending() => EXIT_INTERNAL_ERROR,
        _ => 2,
    };
    EXIT_CODE.store(exit_code, Relaxed);
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(seconds) };
}

/// Prevents a timeout from writing a second reply to stdout.
pub fn suppress_reply() {
    HAS_REPLIED.store(true, Relaxed);
}

pub fn has_expired() -> bool {
    HAS_EXPIRED.load(Relaxed)
}

#[cfg(test)]
mod tests {
    use gate_hosts::EventKind;

    use super::*;

    #[test]
    fn expires_before_every_host_timeout() {
        for host in Host::AGENTS {
            for &(event, kind) in host.get_spec().wired_events {
                let timeout = kind.get_timeout_seconds();
                let is_slow = matches!(kind, EventKind::Stop | EventKind::SlashCommand);
                // The alarm restarts after stdin is read, and again for a stop or a slash command.
                let max_seconds =
                    u64::from(2 * SHORT_TIMEOUT_SECONDS + if is_slow { LONG_TIMEOUT_SECONDS } else { 0 });
                assert!(
                    timeout.map_or(kind == EventKind::SessionEnd, |timeout| max_seconds < timeout),
                    "{event}"
                );
            }
        }
    }
}

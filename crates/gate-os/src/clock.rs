//! Wall-clock time.

use std::time::{SystemTime, UNIX_EPOCH};

/// Returns the current time in milliseconds since the Unix epoch.
pub fn get_time_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

/// Returns the boot time in milliseconds since the Unix epoch, or 0 if it is unavailable.
#[allow(unsafe_code)]
pub fn get_boot_time_millis() -> u64 {
    // `CLOCK` must keep advancing while the system is suspended.
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    let (now, mut uptime) = (get_time_millis(), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: `uptime` is a valid, writable `timespec`.
    match unsafe { libc::clock_gettime(CLOCK, &raw mut uptime) } {
        0 => now.saturating_sub(uptime.tv_sec as u64 * 1000 + uptime.tv_nsec as u64 / 1_000_000),
        _ => 0,
    }
}

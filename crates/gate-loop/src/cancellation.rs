//! Terminates a running check, review or builder once the loop is cancelled or superseded. The parent
//! process polls the state snapshot, so no other process has to signal a process id.

use std::time::{Duration, Instant};

use gate_core::state::{LoopOutcome, LoopState};
use gate_os::disk;

use crate::Worktree;

/// Bounds the wait for the work lock, whose holder may be suspended.
const LOCK_RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SNAPSHOT_BYTES: u64 = 16 << 20;

/// Runs `operation`, and terminates its child processes if the user cancels or pauses the loop.
pub fn run_until_cancelled<T>(worktree: &Worktree, operation: impl FnOnce() -> T) -> T {
    run_until_state(
        worktree,
        |state| state.outcome == Some(LoopOutcome::Cancel) || state.is_paused_by_user(),
        operation,
    )
}

/// Runs `operation`, and terminates its child processes if the state becomes incompatible with `initial_state`.
pub(crate) fn run_until_superseded<T>(
    worktree: &Worktree,
    initial_state: &LoopState,
    operation: impl FnOnce() -> T,
) -> T {
    let initial_state = initial_state.clone();
    run_until_state(
        worktree,
        move |state| state.seq > initial_state.seq && !initial_state.is_compatible_with(state),
        operation,
    )
}

/// Reads the snapshot without locking or verifying it, because a forged one can only make `operation` fail.
fn run_until_state<T>(
    worktree: &Worktree,
    should_cancel: impl Fn(&LoopState) -> bool + Send + Sync + 'static,
    operation: impl FnOnce() -> T,
) -> T {
    let path = worktree.store.get_path("state.json");
    let load_snapshot =
        move || serde_json::from_slice(&disk::read_file(&path, MAX_SNAPSHOT_BYTES).ok()??).ok();
    gate_os::process::run_with_cancellation(
        move || load_snapshot().is_some_and(|state| should_cancel(&state)),
        operation,
    )
}

/// Waits up to [`LOCK_RELEASE_TIMEOUT`] for a stop or a driver to release the work lock. Returns whether it is free.
pub fn wait_for_lock_release(worktree: &Worktree) -> bool {
    let start_time = Instant::now();
    while worktree.store.is_work_locked() && start_time.elapsed() < LOCK_RELEASE_TIMEOUT {
        std::thread::sleep(Duration::from_millis(10));
    }
    !worktree.store.is_work_locked()
}

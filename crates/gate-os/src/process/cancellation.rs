//! Cancels running child processes through a thread-local predicate.

use std::cell::RefCell;
use std::sync::Arc;

type CancelPredicate = Arc<dyn Fn() -> bool + Send + Sync>;

thread_local! {
    static CANCEL_PREDICATE: RefCell<Option<CancelPredicate>> = const { RefCell::new(None) };
}

/// Calls `operation`, and polls `should_cancel` every 100 ms while it runs a child with
/// `CleanupPolicy::Always` or `Reaper`. If it returns true, the child is killed and reported as `TimedOut`.
pub fn run_with_cancellation<T>(
    should_cancel: impl Fn() -> bool + Send + Sync + 'static,
    operation: impl FnOnce() -> T,
) -> T {
    let previous_predicate = CANCEL_PREDICATE.replace(Some(Arc::new(should_cancel)));
    let result = operation();
    CANCEL_PREDICATE.set(previous_predicate);
    result
}

pub(crate) fn get_cancel_predicate() -> Option<CancelPredicate> {
    CANCEL_PREDICATE.with_borrow(Clone::clone)
}

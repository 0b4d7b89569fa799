//! A persistent, private checkout of a worktree's commits, in which checks run.
//!
//! Before each run the checkout contains exactly the commit, a snapshot of the untracked inputs such as
//! `node_modules`, and cargo's build cache. Only what differs is rewritten. This crate runs no check.

mod build_cache;
mod capture;
mod checkout;
mod copying;
mod directory;
mod entry_kinds;
mod environment;
mod manifest;
mod missing;
mod overlay;
mod python;
mod removal;
mod snapshots;

pub use self::capture::{CaptureRequest, InputScope};
pub use self::checkout::{Checkout, CheckoutOptions, CheckoutRequest, CheckoutSlot};
pub use self::directory::{CheckoutDirectory, remove_checkouts};
pub use self::entry_kinds::{is_dependency, is_manifest_file, is_tool_output};
pub use self::environment::list_checkout_variables;
pub use self::missing::{MissingEntry, list_missing_entries};
pub use self::overlay::{FileOverlay, OverlayEntry};
pub use self::snapshots::{InputCapture, SnapshotSet, SnapshotStore};

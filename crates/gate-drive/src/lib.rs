//! Drives a loop without an interactive session, using the same gate engine as the hooks.
//!
//! A driver installs no signal handlers. All its state is in the ledger or in git refs, and its child
//! processes terminate with it, so rerunning the same command resumes the loop after a kill.

mod builder;
mod builder_output;
mod context;
mod optimize;
mod outages;
mod proposals;
mod rounds;
mod run_result;

pub use builder::Builder;
pub use context::{DriverContext, DriverStartEvent};
pub use optimize::{ScoreSummary, run_optimizer};
pub use rounds::run_rounds;
pub use run_result::{RunReason, RunResult};

//! The one error type of the stop pipeline.

use gate_core::refusal::Refusal;
use gate_core::usage::{FailureKind, ModelUsage};

pub enum StopError {
    /// A gate refused the stop.
    Refused(RefusedStop),
    /// The user or another stop changed the loop meanwhile, so this stop's result cannot be recorded.
    Superseded,
    Internal(anyhow::Error),
}

pub struct RefusedStop {
    pub refusal: Refusal,
    /// Set if the reviewer, not the builder, is at fault.
    pub reviewer_failure: Option<FailureKind>,
    /// The cost of the review that led to the refusal, if there was one.
    pub usage: Option<ModelUsage>,
}

impl From<Refusal> for StopError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(RefusedStop { refusal, reviewer_failure: None, usage: None })
    }
}

impl From<anyhow::Error> for StopError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}

//! Tests of `gate-core`, in one binary so that they are linked once.

mod containers;
mod exploration;
mod review_validation;
mod samples;
mod secrets;
mod verdict_parsing;

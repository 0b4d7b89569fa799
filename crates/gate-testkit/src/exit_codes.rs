//! The documented exit codes. They are literals here, so that a test fails if the product's values change.

pub const SUCCESS: i32 = 0;
pub const FAILURE: i32 = 1;
/// Returned for invalid arguments, and by a hook that blocks an agent host.
pub const BLOCKED_OR_USAGE: i32 = 2;
pub const CONTINUE: i32 = 3;
pub const NOT_ACCEPTED: i32 = 4;
pub const STATE_GATE: i32 = 10;
pub const PLAN_GATE: i32 = 11;
pub const ROUND_GATE: i32 = 12;
pub const GIT_GATE: i32 = 13;
pub const REVIEW_GATE: i32 = 14;
pub const SESSION_GATE: i32 = 15;
pub const ARTIFACT_GATE: i32 = 16;
pub const LESSON_GATE: i32 = 17;
pub const ENV_GATE: i32 = 18;
pub const DONE_GATE: i32 = 19;
pub const ORACLE_GATE: i32 = 20;
pub const INTERNAL_ERROR: i32 = 70;
/// Returned by git, not by gatehouse, after a fatal error.
pub const GIT_FATAL_ERROR: i32 = 128;

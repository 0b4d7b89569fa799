//! Tests of what checks and reviewers can access.

mod access;
mod reporting;
mod reviewer_copy;

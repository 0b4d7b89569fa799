//! The branches whose commits are not the builder's work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamChange {
    /// A commit whose whole history is upstream's.
    History(String),
    /// An upstream commit that descends from one of the branch's own. Only its diff is upstream's.
    SingleCommit(String),
}

/// Conventional names of a repository's integration branch.
const UPSTREAM_BRANCHES: [&str; 4] = ["main", "master", "trunk", "develop"];

/// Returns whether `name` is `base_branch` or a conventional integration branch. `name` has no
/// `refs/heads/` or remote prefix.
pub fn is_upstream_branch(name: &str, base_branch: Option<&str>) -> bool {
    UPSTREAM_BRANCHES.contains(&name) || base_branch == Some(name)
}

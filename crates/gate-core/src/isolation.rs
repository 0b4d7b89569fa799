//! The `[isolation]` table of `gatehouse.toml`: where checks run, and what they may access.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IsolationConfig {
    pub mode: IsolationMode,
    /// Whether checks and `setup` run in the operating system's sandbox.
    pub sandbox: bool,
    /// Additional paths that checks and `setup` may read and write.
    pub writable: Vec<String>,
    /// Environment variables that checks and `setup` receive although they contain an agent client's key.
    pub pass_env: Vec<String>,
    /// Whether checks and `setup` may use the network.
    pub network: bool,
    /// Additional untracked paths that are copied from the worktree into the checkout at the start.
    pub copy: Vec<String>,
}

impl Default for IsolationConfig {
    fn default() -> Self {
        Self {
            mode: IsolationMode::Checkout,
            sandbox: true,
            writable: Vec::new(),
            pass_env: Vec::new(),
            network: true,
            copy: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IsolationMode {
    /// Checks run in a private checkout of the commit.
    Checkout,
    /// Checks run in the builder's worktree.
    Worktree,
}

/// The isolation that a loop's checks really have, which the kernel may make weaker than the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IsolationSettings {
    pub mode: IsolationMode,
    pub sandbox: bool,
}

impl IsolationSettings {
    /// Describes how these settings are weaker than the default. Returns `None` if they are not.
    pub fn describe_weakness(self) -> Option<&'static str> {
        match (self.mode, self.sandbox) {
            (IsolationMode::Checkout, true) => None,
            (IsolationMode::Checkout, false) => Some("checks run without a sandbox"),
            (IsolationMode::Worktree, true) => Some("checks run in the worktree, not on a clean checkout"),
            (IsolationMode::Worktree, false) => Some("checks run in the worktree, without a sandbox"),
        }
    }
}

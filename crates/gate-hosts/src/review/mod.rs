//! The types and helpers with which an adapter prepares a review and parses its output.

mod directory;
pub mod failure;
mod repository_copy;
pub mod schema;

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::ReviewerConfig;

pub use self::directory::ReviewDirectory;
pub use self::repository_copy::RepositorySource;

/// The input of one reviewer process.
#[derive(Clone, Copy, Debug)]
pub struct ModelRequest<'a> {
    pub reviewer: &'a ReviewerConfig,
    /// The absolute path of the worktree root.
    pub root: &'a Utf8Path,
    /// What an agent client reads a copy of. A `command` reviewer runs in `root` instead.
    pub source: RepositorySource<'a>,
    /// The paths, relative to `root`, that the copy omits.
    pub sealed_paths: &'a [Utf8PathBuf],
    pub prompt: &'a str,
    /// The name and content of each file to write to the review directory.
    pub attachments: &'a [(String, std::fs::File)],
    /// The JSON Schema of the response. The caller must still validate the response.
    pub schema: Option<&'a serde_json::Value>,
    /// Variables to add to the reviewer's environment.
    pub variables: &'a [(&'a str, String)],
    /// Whether the reviewer may search the web.
    pub allows_web_search: bool,
    pub timeout: Duration,
}

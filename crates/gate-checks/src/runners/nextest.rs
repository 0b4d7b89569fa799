//! `cargo nextest`, for a workspace that configures it.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, cargo, create_check};

/// Nextest takes the path of its report only from a profile.
const COMMAND: &str = "cargo nextest run --workspace --no-fail-fast --profile gatehouse \
    --tool-config-file \"gatehouse:$GATEHOUSE_REPORTERS/nextest.toml\"";

pub struct Nextest;

pub fn is_used(directory: ProjectDirectory) -> bool {
    directory.has_file(".config/nextest.toml")
}

impl TestRunner for Nextest {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let directories = cargo::find_workspaces(tree).into_iter().filter(|directory| is_used(*directory));
        directories
            .map(|directory| create_check(directory, "nextest", COMMAND, ResultFormat::Junit))
            .collect()
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/.config/nextest.toml"]
    }
}

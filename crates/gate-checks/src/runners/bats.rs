//! Bats.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectTree, TestRunner, create_check, shell};

/// The paths at which projects keep Bats as a submodule or a package.
const LOCAL_PROGRAMS: [&str; 4] =
    ["test/bats/bin/bats", "tests/bats/bin/bats", "test/libs/bats/bin/bats", "node_modules/.bin/bats"];

pub struct Bats;

impl TestRunner for Bats {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let root = tree.get_root();
        let program = LOCAL_PROGRAMS.into_iter().find(|path| root.has_file(path)).unwrap_or("bats");
        // `--recursive` would also run the suites of Bats and its libraries, in submodules.
        let directories: Vec<_> = tree
            .find_directories("*.bats")
            .iter()
            .map(|directory| shell::quote_path(directory.path))
            .collect();
        // Bats 1.8 may exit before its `--report-formatter` has written the report.
        let command = format!(
            "{program} --formatter junit {} >\"$GATEHOUSE_JUNIT\" || {{ cat \"$GATEHOUSE_JUNIT\"; exit 1; }}",
            directories.join(" ")
        );
        (!directories.is_empty())
            .then(|| create_check(root, "bats", &command, ResultFormat::Junit))
            .into_iter()
            .collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        shell::has_program(command, "bats").then(|| (command.to_owned(), ResultFormat::Tap))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/*.bats"]
    }
}

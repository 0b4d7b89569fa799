//! RSpec, with its JSON formatter.

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};

use super::{
    ProjectTree, TestRunner, append_junit_options, are_all_matching, create_check, format_existing_paths,
    ruby,
};

const COMMAND: &str = "rspec --no-fail-fast --format progress --format json --out \"$GATEHOUSE_JUNIT\"";
const TEST_MODULE_GLOB: &str = "spec/**/*_spec.rb";

pub struct Rspec;

impl TestRunner for Rspec {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        (ruby::find_projects(tree, TEST_MODULE_GLOB).into_iter())
            .filter(|project| !project.has_text("spec/*.rb", "minitest/autorun"))
            .map(|project| {
                create_check(
                    project,
                    "rspec",
                    &ruby::format_bundled_command(project, COMMAND),
                    ResultFormat::Junit,
                )
            })
            .collect()
    }

    fn detect_setup(&self, tree: &ProjectTree) -> Vec<String> {
        ruby::detect_setup(tree, TEST_MODULE_GLOB)
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        append_junit_options(command, "rspec", COMMAND.trim_start_matches("rspec "))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/spec/**/*.rb", "**/spec/{fixtures,support,cassettes}/**", "**/{*_spec.rb,.rspec}"]
    }

    fn select_tests(&self, command: &str, paths: &[&Utf8Path]) -> Option<String> {
        (command.ends_with(COMMAND) && are_all_matching(TEST_MODULE_GLOB, paths))
            .then(|| format!("{command} {}", format_existing_paths(paths)))
    }
}

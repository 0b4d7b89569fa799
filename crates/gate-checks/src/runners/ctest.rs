//! CTest, from CMake 3.21, which added `--output-junit`.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectTree, TestRunner, append_junit_options, create_check};

/// Has its own build directory, because CMake's cache records the absolute path of the source.
const COMMAND: &str = "cmake -S . -B build/gatehouse && cmake --build build/gatehouse && \
    ctest --test-dir build/gatehouse --output-on-failure --output-junit \"$GATEHOUSE_JUNIT\"";

pub struct Ctest;

impl TestRunner for Ctest {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let mut directories = tree.find_outermost_projects("CMakeLists.txt");
        directories.retain(|directory| {
            let source = directory.read_text("CMakeLists.txt").to_lowercase().replace(' ', "");
            source.contains("enable_testing(") || source.contains("include(ctest)")
        });
        directories
            .into_iter()
            .map(|directory| create_check(directory, "ctest", COMMAND, ResultFormat::Junit))
            .collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        append_junit_options(command, "ctest", "--output-junit \"$GATEHOUSE_JUNIT\"")
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/{test_*,*_test,*_tests,*_unittest}.{c,cc,cpp,cxx}", "**/CTest{Config,Custom}.cmake"]
    }
}

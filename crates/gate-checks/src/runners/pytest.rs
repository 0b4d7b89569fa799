//! pytest.

use std::time::Duration;

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};
use gate_os::process::{self, ProcessLimits};

use super::python::{self, PythonProject};
use super::{ProjectTree, TestRunner, append_junit_options, are_all_matching, create_check, shell};

/// `--maxfail=0` overrides an `-x` in the project's settings.
const OPTIONS: &str = "--continue-on-collection-errors --maxfail=0 --junitxml=\"$GATEHOUSE_JUNIT\"";
const TEST_MODULE_GLOB: &str = "**/{test_*,*_test}.py";

pub struct Pytest;

impl TestRunner for Pytest {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let create_project_check = |project: PythonProject| {
            let interpreter =
                project.format_interpreter().or_else(|| is_importable().then(|| "python3".into()));
            let program =
                interpreter.map_or("pytest".into(), |interpreter| format!("{interpreter} -m pytest"));
            let format_exclusion = |path: &&Utf8Path| format!(" --ignore={}", shell::quote_path(path));
            let exclusions: String = project.nested_paths.iter().map(format_exclusion).collect();
            create_check(
                project.directory,
                "pytest",
                &format!("{program} {OPTIONS}{exclusions}"),
                ResultFormat::Junit,
            )
        };
        python::find_projects(tree)
            .into_iter()
            .filter(PythonProject::uses_pytest)
            .map(create_project_check)
            .collect()
    }

    /// Covers unittest's projects too.
    fn detect_setup(&self, tree: &ProjectTree) -> Vec<String> {
        python::find_projects(tree).iter().filter_map(PythonProject::detect_setup).collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        append_junit_options(command, "pytest", OPTIONS)
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &[
            TEST_MODULE_GLOB,
            "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,noxfile.py}",
        ]
    }

    /// Overrides `python_files`, because paths as arguments would change `rootdir`, and with it the names.
    fn select_tests(&self, command: &str, paths: &[&Utf8Path]) -> Option<String> {
        let patterns: Vec<_> = paths.iter().map(|path| format!("*/{path}")).collect();
        (shell::has_program(command, "pytest") && are_all_matching(TEST_MODULE_GLOB, paths)).then(|| {
            format!(
                "export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS -o 'python_files={}'\" && {command}",
                patterns.join(" ")
            )
        })
    }
}

/// Whether `python3` has pytest. Unlike the `pytest` executable, `python3 -m pytest` can import the project.
fn is_importable() -> bool {
    let mut command = process::create_command("python3");
    let limits = ProcessLimits::without_cleanup(Duration::from_secs(10));
    let output =
        process::capture_output(command.args(["-B", "-c", "import pytest"]).current_dir("/"), b"", limits);
    output.is_ok_and(|output| output.exit_reason.is_success())
}

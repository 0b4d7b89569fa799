//! Checks, run through the real shell.

mod containers;
mod detection;
mod formats;
mod hints;
mod identity;
mod reports;
mod runners;
mod running;
mod test_files;

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::checks::CheckResult;
use gate_core::config::{Check, ResultFormat};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/checks");
const LONG_TIMEOUT: Duration = Duration::from_mins(5);

/// A temporary directory in which checks run. `log_path` is outside `root`.
struct TestProject {
    _temporary_directory: tempfile::TempDir,
    root: Utf8PathBuf,
    log_path: Utf8PathBuf,
}

impl TestProject {
    fn new() -> Self {
        let temporary_directory = tempfile::tempdir().unwrap();
        let path = Utf8Path::from_path(temporary_directory.path()).unwrap();
        std::fs::create_dir(path.join("my project")).unwrap();
        Self {
            root: path.join("my project"),
            log_path: path.join("logs/check.log"),
            _temporary_directory: temporary_directory,
        }
    }

    fn write_file(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn run_check(&self, check: &Check) -> CheckResult {
        gate_checks::run_check(
            check,
            &self.root,
            Some(&self.log_path),
            LONG_TIMEOUT,
            &gate_checks::CheckEnvironment::default(),
        )
    }

    fn run_script(&self, format: ResultFormat, script: &str) -> CheckResult {
        self.run_check(&Check::new("tests", script, format))
    }
}

/// The result of a check that reports `output` and exits 0.
fn parse_report(format: ResultFormat, output: &str) -> CheckResult {
    let project = TestProject::new();
    project.write_file("output", output);
    project.run_script(
        format,
        if format == ResultFormat::Junit { "cp output \"$GATEHOUSE_JUNIT\"" } else { "cat output" },
    )
}

/// Formats each case as `name: outcome`. Panics if `result` is broken.
#[track_caller]
fn format_cases(result: &CheckResult) -> Vec<String> {
    assert_eq!(result.broken, None, "{}", result.excerpt);
    result.cases.iter().map(|(name, case)| format!("{name}: {case:?}")).collect()
}

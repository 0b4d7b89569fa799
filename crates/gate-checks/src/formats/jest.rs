//! The report of `jest --json --outputFile`, since Jest writes JUnit only through a plug-in.

use gate_core::checks::CaseOutcome;
use serde::Deserialize;

use super::{TestReport, TestReportEntry};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileResult {
    name: String,
    status: String,
    assertion_results: Vec<TestResult>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TestResult {
    full_name: String,
    status: String,
}

impl TestResult {
    fn get_outcome(&self) -> CaseOutcome {
        match self.status.as_str() {
            "passed" => CaseOutcome::Passed,
            "failed" => CaseOutcome::Failed,
            _ => CaseOutcome::Skipped,
        }
    }
}

pub fn create_report(files: Vec<FileResult>) -> TestReport {
    let mut report = TestReport::default();
    for file in files {
        let outcomes = file.assertion_results.iter().map(TestResult::get_outcome);
        if file.status == "failed" && outcomes.clone().all(|outcome| outcome != CaseOutcome::Failed) {
            report.entries.push(TestReportEntry::new_container(file.name.clone(), outcomes));
        }
        let to_entry = |test: &TestResult| {
            TestReportEntry::new_test(format!("{}::{}", file.name, test.full_name), test.get_outcome())
        };
        report.entries.extend(file.assertion_results.iter().map(to_entry));
    }
    report
}

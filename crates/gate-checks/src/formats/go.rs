//! The events of `go test -json`. A case is named `package::Test/subtest`.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gate_core::checks::CaseOutcome;
use serde::Deserialize;

use super::{LineParser, TestReport, TestReportEntry};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoTestEvent<'a> {
    action: &'a str,
    #[serde(default, borrow)]
    package: Cow<'a, str>,
    test: Option<String>,
    #[serde(default, borrow)]
    output: Cow<'a, str>,
}

/// The text that `go test` would print for the event in `line` without `-json`.
pub fn extract_output(line: &str) -> Cow<'_, str> {
    serde_json::from_str::<GoTestEvent>(line).map_or(line.into(), |event| event.output)
}

#[derive(Default)]
struct GoPackage {
    outcome: Option<CaseOutcome>,
    /// `None` until the test has ended. With `-count`, the worst outcome of its runs.
    tests: BTreeMap<String, Option<CaseOutcome>>,
}

#[derive(Default)]
pub struct GoTestParser {
    packages: BTreeMap<String, GoPackage>,
}

impl LineParser for GoTestParser {
    fn parse_line(&mut self, line: &str) {
        let Ok(event) = serde_json::from_str::<GoTestEvent>(line) else {
            // Before Go 1.24 a package that does not build has no events.
            if let Some((name, _)) = line.strip_prefix("FAIL\t").and_then(|suffix| suffix.split_once(" [")) {
                self.packages.entry(name.into()).or_default().outcome = Some(CaseOutcome::Failed);
            }
            return;
        };
        let event_outcome = match event.action {
            "pass" | "bench" => Some(CaseOutcome::Passed),
            "skip" => Some(CaseOutcome::Skipped),
            "fail" => Some(CaseOutcome::Failed),
            "start" | "run" => None,
            _ => return,
        };
        let package = self.packages.entry(event.package.into_owned()).or_default();
        let outcome = event.test.map_or(&mut package.outcome, |test| package.tests.entry(test).or_default());
        *outcome = event_outcome.max(*outcome);
    }

    fn into_report(self) -> TestReport {
        let mut report = if self.packages.is_empty() {
            TestReport::from_error("it printed no events of `go test -json`")
        } else if self.packages.values().any(|package| package.outcome.is_none()) {
            TestReport::from_error("the events of a package are truncated")
        } else {
            TestReport::default()
        };
        for (name, package) in self.packages {
            // A test with no final event takes its package's outcome: it is a benchmark, or it crashed or hung.
            let package_outcome = package.outcome.unwrap_or(CaseOutcome::Failed);
            let outcomes = package.tests.values().map(|outcome| outcome.unwrap_or(package_outcome));
            if package_outcome == CaseOutcome::Failed
                && outcomes.clone().all(|outcome| outcome != CaseOutcome::Failed)
            {
                report.entries.push(TestReportEntry::new_container(name.clone(), outcomes.clone()));
            }
            let tests = package.tests.keys().zip(outcomes);
            report.entries.extend(
                tests.map(|(test, outcome)| TestReportEntry::new_test(format!("{name}::{test}"), outcome)),
            );
        }
        report
    }
}

//! The report of `rspec --format json`. A case is named `file::groups > description`.

use gate_core::checks::CaseOutcome;
use serde::Deserialize;

use super::{TestReport, TestReportEntry};

#[derive(Deserialize)]
pub struct Example {
    /// The spec file and the example's position in it, as in `./spec/a_spec.rb[1:2]`.
    id: String,
    description: String,
    full_description: String,
    status: String,
    line_number: u32,
}

/// `messages` are RSpec's own, among them the errors outside any example.
pub fn create_report(mut examples: Vec<Example>, messages: &[String]) -> TestReport {
    // Examples may run in random order.
    examples.sort_by(|left, right| (left.line_number, &left.id).cmp(&(right.line_number, &right.id)));
    let unloadable_files = messages.iter().filter_map(|message| {
        Some(format!("{}.rb", message.split_once("occurred while loading ./")?.1.split_once(".rb.")?.0))
    });
    let containers = unloadable_files.map(|file| TestReportEntry::new_container(file, []));
    TestReport {
        entries: examples.iter().map(create_entry).chain(containers).collect(),
        ..TestReport::default()
    }
}

fn create_entry(example: &Example) -> TestReportEntry {
    let file =
        example.id.rsplit_once('[').map_or(example.id.as_str(), |(file, _)| file).trim_start_matches("./");
    let groups =
        example.full_description.strip_suffix(&example.description).unwrap_or(&example.full_description);
    let scope = format!("{file}::{}", groups.trim());
    let outcome = match example.status.as_str() {
        "passed" => CaseOutcome::Passed,
        "pending" => CaseOutcome::Skipped,
        _ => CaseOutcome::Failed,
    };
    // An example without a description takes one from its expectation, unless it raises before reaching it.
    if outcome == CaseOutcome::Failed && example.description.starts_with("example at ") {
        return TestReportEntry::new_container(scope, []);
    }
    TestReportEntry::new_test(format!("{scope} > {}", example.description), outcome)
}

//! The TRX report of `dotnet test`. A case is named `class::test`.

use std::collections::HashMap;
use std::io::BufRead;

use gate_core::checks::CaseOutcome;
use quick_xml::events::BytesStart;

use super::xml::{self, ElementHandler, get_attribute};
use super::{TestReport, TestReportEntry};

#[derive(Default)]
struct TrxParser {
    /// The test id, name and outcome of each result.
    results: Vec<(String, String, CaseOutcome)>,
    /// By test id. The definitions follow the results.
    class_names: HashMap<String, String>,
    current_test_id: String,
}

impl ElementHandler for TrxParser {
    fn open_element(&mut self, tag: &BytesStart) -> quick_xml::Result<()> {
        match tag.local_name().as_ref() {
            "UnitTestResult" => {
                let outcome = match get_attribute(tag, "outcome")?.as_str() {
                    "Passed" => CaseOutcome::Passed,
                    "NotExecuted" | "Inconclusive" => CaseOutcome::Skipped,
                    _ => CaseOutcome::Failed,
                };
                self.results.push((get_attribute(tag, "testId")?, get_attribute(tag, "testName")?, outcome));
            }
            "UnitTest" => self.current_test_id = get_attribute(tag, "id")?,
            "TestMethod" => {
                self.class_names.insert(self.current_test_id.clone(), get_attribute(tag, "className")?);
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn parse_report(input: impl BufRead) -> TestReport {
    let mut parser = TrxParser::default();
    if let Err(reason) = xml::parse_document(input, &mut parser) {
        return TestReport::from_malformed_file(&format!("its TRX report {reason}"));
    }
    let create_entry = |(test_id, name, outcome): &(String, String, CaseOutcome)| {
        let name = match parser.class_names.get(test_id) {
            // xUnit begins the name with the class; MSTest and NUnit do not.
            Some(class) => format!("{class}::{}", name.strip_prefix(&format!("{class}.")).unwrap_or(name)),
            None => name.clone(),
        };
        TestReportEntry::new_test(name, *outcome)
    };
    let mut entries: Vec<_> = parser.results.iter().map(create_entry).collect();
    // Results are listed in no fixed order.
    entries.sort_by_key(|entry| entry.outcome);
    TestReport { entries, ..TestReport::default() }
}

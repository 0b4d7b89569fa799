//! JUnit XML. A case is named `classname::name`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io::BufRead;

use gate_core::checks::{CaseOutcome, derive_case_scopes, derive_container_scopes};
use quick_xml::events::BytesStart;

use super::xml::{self, ElementHandler, get_attribute};
use super::{EntryKind, TestReport, TestReportEntry};

/// The reasons for which CTest reports a test as skipped although it should have run.
const CTEST_FAILURE_REASONS: [&str; 3] =
    ["Unable to find executable", "Required Files Missing", "Fixture dependency failed"];
/// The names under which Surefire and Gradle report a class that failed outside any test.
const JAVA_CLASS_FAILURE_NAMES: [&str; 3] = ["", "classMethod", "initializationError"];

/// With `has_legacy_names`, the cases have the names that version 0.1.0 gave them.
pub fn parse_report(input: impl BufRead, has_legacy_names: bool) -> TestReport {
    let mut parser = JunitParser { has_legacy_names, ..JunitParser::default() };
    match xml::parse_document(input, &mut parser) {
        Err(reason) => return TestReport::from_malformed_file(&format!("its JUnit report {reason}")),
        Ok(()) if !parser.has_root => {
            return TestReport::from_other_document("its JUnit report has no test suite");
        }
        Ok(()) => {}
    }
    if parser.dialect == Dialect::Pytest {
        parser.report.entries = merge_attempts(parser.report.entries);
    }
    mark_loaded_containers(&mut parser.report.entries);
    parser.report
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Dialect {
    #[default]
    Generic,
    /// Repeats a `testcase` for each attempt of pytest-rerunfailures, and for a teardown that fails.
    Pytest,
    /// Has the suite in `classname`, and the file only in `file`.
    Bun,
}

#[derive(Default)]
struct JunitParser {
    report: TestReport,
    has_legacy_names: bool,
    dialect: Dialect,
    /// The names of the open `testsuite` elements.
    suite_path: Vec<String>,
    /// The open `testcase` element.
    current_case: Option<TestReportEntry>,
    failed_names: HashSet<String>,
    has_root: bool,
}

impl JunitParser {
    fn create_entry(&self, tag: &BytesStart) -> quick_xml::Result<TestReportEntry> {
        let (class, name) = (get_attribute(tag, "classname")?, get_attribute(tag, "name")?);
        // GoogleTest and CTest report outcomes in an attribute.
        let outcome = match get_attribute(tag, "status")?.to_ascii_lowercase().as_str() {
            "notrun" | "disabled" | "skipped" => CaseOutcome::Skipped,
            "fail" | "failed" | "failure" | "error" | "errored" | "timeout" => CaseOutcome::Failed,
            _ => CaseOutcome::Passed,
        };
        let name = match (self.dialect, self.suite_path.split_first()) {
            (Dialect::Bun, Some((file, suites))) => {
                format!("{file}::{}", [suites, &[name]].concat().join(" > "))
            }
            _ => {
                // Node gives every case the class "test".
                let prefix =
                    if class.is_empty() || class == "test" { self.suite_path.join("::") } else { class };
                if prefix.is_empty() { name } else { format!("{prefix}::{name}") }
            }
        };
        Ok(TestReportEntry::new_test(name, outcome))
    }
}

impl ElementHandler for JunitParser {
    fn open_element(&mut self, tag: &BytesStart) -> quick_xml::Result<()> {
        match (tag.local_name().as_ref(), &mut self.current_case) {
            (element @ ("testsuites" | "testsuite"), _) => {
                let name = get_attribute(tag, "name")?;
                self.has_root = true;
                self.dialect = match name.as_str() {
                    _ if self.has_legacy_names => Dialect::Generic,
                    "pytest" | "pytest tests" if self.suite_path.is_empty() => Dialect::Pytest,
                    "bun test" if element == "testsuites" => Dialect::Bun,
                    _ => self.dialect,
                };
                self.suite_path.extend((element == "testsuite").then_some(name));
            }
            ("testcase", _) => self.current_case = Some(self.create_entry(tag)?),
            ("skipped", Some(entry)) => {
                let is_failure = CTEST_FAILURE_REASONS.contains(&get_attribute(tag, "message")?.as_str());
                entry.outcome =
                    if is_failure { CaseOutcome::Failed } else { CaseOutcome::Skipped.max(entry.outcome) };
            }
            ("failure" | "error", Some(entry)) => {
                let message = get_attribute(tag, "message")?;
                self.report.add_failure_message(&entry.name, &message);
                entry.outcome = CaseOutcome::Failed;
                let has_failed_before = !self.failed_names.insert(entry.name.clone());
                if has_failed_before && is_pytest_teardown(tag, &message) {
                    // pytest repeats a failed test's `testcase` to report that its teardown failed too.
                    entry.kind = EntryKind::Container { hides_cases: false };
                } else if message == "collection failure" || is_vitest_file(&entry.name) {
                    entry.kind = EntryKind::Container { hides_cases: true };
                } else if let Some(class) =
                    find_failed_java_class(&entry.name).filter(|_| !self.has_legacy_names)
                {
                    *entry = TestReportEntry::new_container(class.to_owned(), []);
                }
            }
            ("failure" | "error", None) => {
                self.report.entries.push(TestReportEntry::new_container(self.suite_path.join("::"), []));
            }
            _ => {}
        }
        Ok(())
    }

    fn close_element(&mut self, name: &str) {
        match name {
            "testcase" => self.report.entries.extend(self.current_case.take()),
            "testsuite" => drop(self.suite_path.pop()),
            _ => {}
        }
    }
}

/// Merges the entries that have the same name into the first, with their worst outcome.
fn merge_attempts(entries: Vec<TestReportEntry>) -> Vec<TestReportEntry> {
    let (mut merged_entries, mut indexes) = (Vec::<TestReportEntry>::new(), HashMap::<String, usize>::new());
    for entry in entries {
        match indexes.entry(entry.name.clone()) {
            Entry::Occupied(index) => {
                let first_attempt = &mut merged_entries[*index.get()];
                first_attempt.outcome = first_attempt.outcome.max(entry.outcome);
            }
            Entry::Vacant(index) => {
                index.insert(merged_entries.len());
                merged_entries.push(entry);
            }
        }
    }
    merged_entries
}

/// Returns the class, if the failed case `name` stands for a whole Java class.
fn find_failed_java_class(name: &str) -> Option<&str> {
    let (class, method) = name.split_once("::")?;
    let has_package = class.rsplit_once('.').is_some_and(|(_, class)| class.starts_with(char::is_uppercase));
    (JAVA_CLASS_FAILURE_NAMES.contains(&method) || (method == class && has_package)).then_some(class)
}

fn is_pytest_teardown(tag: &BytesStart, message: &str) -> bool {
    tag.local_name().as_ref() == "error" && message.starts_with("failed on teardown")
}

/// Vitest reports the failure of a whole file with its path as both the class and the name.
fn is_vitest_file(name: &str) -> bool {
    let extensions = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];
    name.split_once("::").is_some_and(|(class, name)| {
        class == name && name.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
    })
}

/// Clears `hides_cases` for each container under which a test ran, as when a final hook fails.
fn mark_loaded_containers(entries: &mut [TestReportEntry]) {
    let (tests, containers): (Vec<_>, Vec<_>) =
        entries.iter_mut().partition(|entry| entry.kind == EntryKind::Test);
    if containers.is_empty() {
        return;
    }
    let executed_tests = tests.iter().filter(|test| test.outcome != CaseOutcome::Skipped);
    let loaded_scopes: HashSet<_> = executed_tests.flat_map(|test| derive_case_scopes(&test.name)).collect();
    for container in containers {
        if derive_container_scopes(&container.name).iter().any(|scope| loaded_scopes.contains(scope.as_str()))
        {
            container.kind = EntryKind::Container { hides_cases: false };
        }
    }
}

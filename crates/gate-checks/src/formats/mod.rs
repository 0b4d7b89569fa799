//! Parses the formats in which checks report.

pub mod go;
mod jest;
mod junit;
mod libtest;
mod rspec;
mod score;
mod tap;
mod trx;
mod xml;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use camino::Utf8Path;
use gate_core::checks::CaseOutcome;
use gate_core::config::ResultFormat;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::lines;

const MAX_FAILURE_MESSAGES: usize = 10;

/// A test or a container, as its runner reported it.
#[derive(Debug)]
pub struct TestReportEntry {
    pub name: String,
    pub outcome: CaseOutcome,
    pub kind: EntryKind,
}

#[derive(Debug, PartialEq)]
pub enum EntryKind {
    Test,
    /// A test in the cargo target that `scopes` identify.
    TargetTest {
        scopes: Vec<String>,
    },
    /// A file, package or suite that failed as a whole. `hides_cases` if none of its cases ran.
    Container {
        hides_cases: bool,
    },
    /// An integration test of cargo's that did not compile.
    IntegrationTarget {
        scope: String,
    },
    /// The test build of a library or binary that did not compile. It need not define any test.
    UnitTarget {
        scope: String,
        error_paths: BTreeSet<String>,
    },
}

impl TestReportEntry {
    fn new_test(name: String, outcome: CaseOutcome) -> Self {
        Self { name, outcome, kind: EntryKind::Test }
    }

    /// `member_outcomes` are those of the cases that the runner reported under the container.
    fn new_container(name: String, member_outcomes: impl IntoIterator<Item = CaseOutcome>) -> Self {
        let hides_cases = member_outcomes.into_iter().all(|outcome| outcome == CaseOutcome::Skipped);
        Self { name, outcome: CaseOutcome::Failed, kind: EntryKind::Container { hides_cases } }
    }
}

/// The executable of one of cargo's integration tests.
#[derive(Debug)]
pub struct IntegrationBinary {
    /// Relative to its package.
    pub source_path: String,
    pub executable_path: String,
    /// The indexes of its cases in `TestReport::entries`.
    pub entry_range: std::ops::Range<usize>,
}

#[derive(Debug, Default)]
pub struct TestReport {
    /// In an order that is stable across runs. Names may repeat.
    pub entries: Vec<TestReportEntry>,
    pub score: Option<f64>,
    /// Whether the score's line contained nothing else.
    pub is_bare_score: bool,
    /// The reason that the report is invalid or incomplete. Never quotes the output, which may be sealed.
    pub parse_error: Option<String>,
    /// Whether a report file exists and is invalid, which no failing test explains.
    pub is_malformed: bool,
    /// Whether the file is well-formed, and is not a test report.
    pub is_other_document: bool,
    /// Cargo's integration tests, whose names lack the directory of their package.
    pub integration_binaries: Vec<IntegrationBinary>,
    /// The messages of the first failures in a report file.
    pub failure_messages: Vec<String>,
}

impl TestReport {
    pub fn from_error(parse_error: &str) -> Self {
        Self { parse_error: Some(parse_error.into()), ..Self::default() }
    }

    fn from_malformed_file(parse_error: &str) -> Self {
        Self { is_malformed: true, ..Self::from_error(parse_error) }
    }

    fn from_other_document(parse_error: &str) -> Self {
        Self { is_other_document: true, ..Self::from_malformed_file(parse_error) }
    }

    /// Adds `other`, the report of another file from the same run.
    pub fn append_report(&mut self, other: Self) {
        self.entries.extend(other.entries);
        if self.parse_error.is_none() || (other.is_malformed && !self.is_malformed) {
            (self.parse_error, self.is_malformed) = (other.parse_error, other.is_malformed);
        }
        self.failure_messages.extend(other.failure_messages);
        self.failure_messages.truncate(MAX_FAILURE_MESSAGES);
    }

    /// Prepends `directory` to each name, which begins with a path that is relative to it.
    pub fn prefix_names(&mut self, directory: &str) {
        for entry in &mut self.entries {
            // Vitest names a file that does not load `a.test.js::a.test.js`.
            let file = entry
                .name
                .split_once("::")
                .filter(|(file, name)| file == name && entry.kind != EntryKind::Test);
            entry.name = format!("{directory}/{}", file.map_or(entry.name.as_str(), |(file, _)| file));
        }
    }

    fn add_failure_message(&mut self, name: &str, message: &str) {
        if self.failure_messages.len() < MAX_FAILURE_MESSAGES {
            self.failure_messages.push(format!("{name}: {message}"));
        }
    }

    /// Whether cargo ran no test, and only test targets failed to compile.
    pub fn is_blocked_by_test_target(&self) -> bool {
        let is_test_target = |entry: &TestReportEntry| {
            matches!(entry.kind, EntryKind::IntegrationTarget { .. } | EntryKind::UnitTarget { .. })
        };
        !self.entries.is_empty() && self.entries.iter().all(is_test_target)
    }
}

trait LineParser: Default {
    fn parse_line(&mut self, line: &str);
    fn into_report(self) -> TestReport;

    fn parse_stream(output: impl Read) -> io::Result<TestReport> {
        let mut parser = Self::default();
        lines::for_each_line(output, |line| parser.parse_line(line))?;
        Ok(parser.into_report())
    }
}

/// Reads `output` to its end.
pub fn parse_output(format: ResultFormat, output: impl Read) -> io::Result<TestReport> {
    match format {
        ResultFormat::Libtest => libtest::LibtestParser::parse_stream(output),
        ResultFormat::GoJson => go::GoTestParser::parse_stream(output),
        ResultFormat::Tap => tap::TapParser::parse_stream(output),
        ResultFormat::Score => score::ScoreParser::parse_stream(output),
        ResultFormat::Exit | ResultFormat::Junit => {
            let mut output = BufReader::with_capacity(lines::MAX_LINE_BYTES, output);
            io::copy(&mut output, &mut io::sink()).map(|_| TestReport::default())
        }
    }
}

/// Parses the report at `path`: JUnit XML, TRX, the JSON of Jest or RSpec, or TAP in a `.tap` file. With
/// `has_legacy_names`, the cases have the names that version 0.1.0 gave them.
pub fn parse_report_file(path: &Utf8Path, has_legacy_names: bool) -> TestReport {
    let parse_file = || -> io::Result<TestReport> {
        let mut file = BufReader::new(File::open(path)?);
        let first_text = String::from_utf8_lossy(file.fill_buf()?).into_owned();
        let content = first_text.trim_start_matches('\u{feff}').trim_start();
        Ok(if first_text.is_empty() {
            // PHPUnit and Node create the file before they load any test.
            TestReport::from_error("its report is empty")
        } else if path.extension() == Some("tap") {
            tap::TapParser::parse_stream(file)?
        } else if content.starts_with(['{', '[']) {
            file.consume(first_text.len() - content.len());
            parse_json_report(file, content.starts_with('['))
        } else if content.split('<').take(4).any(|tag| tag.starts_with("TestRun")) {
            trx::parse_report(file)
        } else {
            junit::parse_report(file, has_legacy_names)
        })
    };
    parse_file().unwrap_or_else(|error| {
        TestReport::from_malformed_file(&format!("its report cannot be read: {error}"))
    })
}

/// If `is_array` is set, `input` is another tool's document, and only its syntax is checked.
fn parse_json_report(input: impl Read, is_array: bool) -> TestReport {
    #[derive(Default, Deserialize)]
    struct JsonReport {
        #[serde(rename = "testResults")]
        jest_files: Option<Vec<jest::FileResult>>,
        #[serde(rename = "examples")]
        rspec_examples: Option<Vec<rspec::Example>>,
        /// Other documents have a field of this name with another type.
        #[serde(default)]
        messages: serde_json::Value,
    }
    let report = match is_array {
        true => serde_json::from_reader(input).map(|_: IgnoredAny| JsonReport::default()),
        false => serde_json::from_reader(input),
    };
    match report {
        Ok(JsonReport { jest_files: Some(files), .. }) => jest::create_report(files),
        Ok(JsonReport { rspec_examples: Some(examples), messages, .. }) => {
            rspec::create_report(examples, &Vec::deserialize(messages).unwrap_or_default())
        }
        Ok(_) => TestReport::from_other_document("its JSON report is neither Jest's nor RSpec's"),
        Err(error) if error.is_eof() => TestReport::from_malformed_file("its JSON report is truncated"),
        Err(error) => TestReport::from_malformed_file(&format!(
            "its JSON report is invalid at line {}, column {}",
            error.line(),
            error.column()
        )),
    }
}

//! The output of `cargo test`.
//!
//! A case is named after its binary, without the hash: `parser::tests::adds` in a library,
//! `parser/src/main.rs::tests::adds` in a program, `tests/cli.rs::adds` in an integration test, and
//! `parser/doc::src/lib.rs - add`, without the line number, in documentation. A target that does not
//! compile is a container named after cargo's message: `parser (test "cli")`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gate_core::checks::CaseOutcome;

use super::{EntryKind, IntegrationBinary, LineParser, TestReport, TestReportEntry};

#[derive(Clone, Copy, Default, PartialEq)]
enum ParserState {
    #[default]
    BetweenBinaries,
    Cases,
    /// Captured output, which may contain any text, followed by the names of the failed cases.
    Details,
}

/// A test binary that cargo has started.
#[derive(Default)]
struct TestBinary {
    name_prefix: String,
    /// Link the binary's cases to an earlier compile error: one for each kind of target that it may be.
    scopes: Vec<String>,
    /// The paths of the source and the executable, for an integration test.
    integration_paths: Option<(String, String)>,
}

struct PendingCase {
    name: String,
    /// The source line of a doc-test, otherwise 0.
    line_number: u32,
    outcome: Option<CaseOutcome>,
}

#[derive(Default)]
pub struct LibtestParser {
    report: TestReport,
    state: ParserState,
    binary: TestBinary,
    pending_cases: Vec<PendingCase>,
    /// Cases whose own output displaced their outcome, and that the list of failures has not named.
    unresolved_names: HashSet<String>,
    /// By name, since cargo reports compile errors in no fixed order.
    failed_targets: BTreeMap<String, EntryKind>,
    /// The files in which the compiler has reported errors.
    error_paths: BTreeSet<String>,
    follows_error_line: bool,
    announced_count: usize,
    has_run: bool,
    is_truncated: bool,
}

impl LineParser for LibtestParser {
    fn parse_line(&mut self, line: &str) {
        if let Some(binary) = parse_binary_header(line) {
            self.finish_binary();
            self.binary = binary;
        } else if self.state == ParserState::BetweenBinaries {
            let count = line
                .strip_prefix("running ")
                .and_then(|suffix| suffix.trim_end_matches('s').strip_suffix(" test"));
            if let Some(count) = count.and_then(|count| count.parse().ok()) {
                self.announced_count = self.announced_count.saturating_add(count);
                (self.state, self.has_run) = (ParserState::Cases, true);
            } else {
                self.parse_compiler_line(line);
            }
        } else if line.starts_with("test result: ") {
            self.state = ParserState::BetweenBinaries;
        } else if matches!(line, "failures:" | "successes:") {
            self.state = ParserState::Details;
        } else if self.state == ParserState::Cases {
            self.parse_case_line(line);
        } else if let Some(name) = line.strip_prefix("    ") {
            self.unresolved_names.remove(name);
        }
    }

    fn into_report(mut self) -> TestReport {
        self.finish_binary();
        let parse_errors = [
            (!self.has_run, "it printed no results of `cargo test`"),
            (self.is_truncated, "a test binary exited before it reported its results"),
            (
                self.report.entries.len() < self.announced_count,
                "it did not name every test; run it without `--quiet`",
            ),
        ];
        self.report.parse_error =
            parse_errors.iter().find(|(applies, _)| *applies).map(|(_, message)| (*message).into());
        let containers = self.failed_targets.into_iter().map(|(name, kind)| TestReportEntry {
            name,
            outcome: CaseOutcome::Failed,
            kind,
        });
        self.report.entries.extend(containers);
        self.report
    }
}

impl LibtestParser {
    fn parse_compiler_line(&mut self, line: &str) {
        let location = line.trim_start().strip_prefix("--> ").filter(|_| self.follows_error_line);
        self.error_paths.extend(location.and_then(|location| location.split(':').next()).map(String::from));
        self.follows_error_line = line.starts_with("error");

        let failure =
            line.strip_prefix("error: could not compile `").and_then(|suffix| suffix.split_once("` ("));
        let Some((package, (target, _))) =
            failure.and_then(|(package, suffix)| Some((package, suffix.split_once(')')?)))
        else {
            return;
        };
        let error_paths = self.error_paths.clone();
        let kind = match target.split('"').collect::<Vec<_>>()[..] {
            ["test ", name, ""] => EntryKind::IntegrationTarget { scope: format_scope("test", name) },
            ["bin ", name, " test"] => {
                EntryKind::UnitTarget { scope: format_scope("bin", name), error_paths }
            }
            ["lib test"] => EntryKind::UnitTarget { scope: format_scope("lib", package), error_paths },
            _ => EntryKind::Container { hides_cases: false },
        };
        self.failed_targets.entry(format!("{package} ({target})")).or_insert(kind);
    }

    fn parse_case_line(&mut self, line: &str) {
        // Output that libtest does not capture can appear before or after the name.
        let Some((name, status)) =
            line.split_once("test ").and_then(|(_, suffix)| suffix.split_once(" ... "))
        else {
            return;
        };
        let mode_suffixes = [" - should panic", " - compile fail", " - compile"];
        let name =
            mode_suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name).trim_end();
        let outcome = match status.split([',', '<', ':']).next().map(str::trim_end) {
            Some("ok" | "bench") => Some(CaseOutcome::Passed),
            Some("ignored") => Some(CaseOutcome::Skipped),
            Some("FAILED") => Some(CaseOutcome::Failed),
            _ => None,
        };
        self.unresolved_names.extend(outcome.is_none().then(|| name.to_owned()));
        let doc_test = (name.strip_suffix(')').and_then(|name| name.rsplit_once("(line "))).and_then(
            |(name, line_number)| Some((name.trim_end_matches([' ', '-']), line_number.parse().ok()?)),
        );
        let (name, line_number) = doc_test.unwrap_or((name, 0));
        self.pending_cases.push(PendingCase { name: name.to_owned(), line_number, outcome });
    }

    fn finish_binary(&mut self) {
        let has_summary = std::mem::take(&mut self.state) == ParserState::BetweenBinaries;
        self.is_truncated |= !has_summary;
        // Tests finish in any order; the doc-tests of one item are numbered by their order in the file.
        self.pending_cases.sort_by_key(|case| case.line_number);
        if let Some((source_path, executable_path)) = self.binary.integration_paths.take() {
            let first_index = self.report.entries.len();
            let entry_range = first_index..first_index + self.pending_cases.len();
            self.report.integration_binaries.push(IntegrationBinary {
                source_path,
                executable_path,
                entry_range,
            });
        }
        for case in self.pending_cases.drain(..) {
            let has_passed = has_summary && self.unresolved_names.contains(&case.name);
            self.report.entries.push(TestReportEntry {
                name: format!("{}{}", self.binary.name_prefix, case.name),
                outcome: case.outcome.unwrap_or(if has_passed {
                    CaseOutcome::Passed
                } else {
                    CaseOutcome::Failed
                }),
                kind: EntryKind::TargetTest { scopes: self.binary.scopes.clone() },
            });
        }
        self.unresolved_names.clear();
    }
}

/// Cargo spells a target with hyphens in a compile error, and with underscores in a binary's file name.
fn format_scope(target_kind: &str, target_name: &str) -> String {
    format!("{target_kind} {}", target_name.replace('-', "_"))
}

/// Parses the line with which cargo announces a test binary.
fn parse_binary_header(line: &str) -> Option<TestBinary> {
    if let Some(name) = line.strip_prefix("   Doc-tests ") {
        return Some(TestBinary { name_prefix: format!("{name}/doc::"), ..TestBinary::default() });
    }
    let target = line.strip_prefix("     Running ")?;
    // With `--verbose` cargo prints the command and no source file.
    if let Some(command) = target.strip_prefix('`') {
        let name = parse_binary_name(command.split([' ', '`']).next()?)?;
        let scopes = ["lib", "bin", "test"].map(|target_kind| format_scope(target_kind, name)).into();
        return Some(TestBinary { name_prefix: format!("{name}::"), scopes, integration_paths: None });
    }
    let (source, path) = target.strip_suffix(')')?.split_once(" (")?;
    let name = parse_binary_name(path);
    let (name_prefix, target_kinds): (_, &[&str]) = match source.strip_prefix("unittests ") {
        Some("src/lib.rs") => (format!("{}::", name?), &["lib"]),
        Some(source @ "src/main.rs") => (format!("{}/{source}::", name?), &["bin"]),
        Some(source) => (format!("{}/{source}::", name?), &["lib", "bin"]),
        None => (format!("{source}::"), &["test"]),
    };
    let scopes =
        target_kinds.iter().filter_map(|target_kind| Some(format_scope(target_kind, name?))).collect();
    let integration_paths = (target_kinds == ["test"]).then(|| (source.to_owned(), path.to_owned()));
    Some(TestBinary { name_prefix, scopes, integration_paths })
}

/// The file name in `path`, without cargo's hash suffix.
fn parse_binary_name(path: &str) -> Option<&str> {
    let (name, hash) = path.rsplit('/').next()?.rsplit_once('-')?;
    hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(name)
}

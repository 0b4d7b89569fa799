//! Gives each reported entry a name that is unique and stable across runs, and each container its scopes.

use camino::Utf8Path;
use gate_core::checks::{CaseOutcome, CheckResult, derive_container_scopes};
use gate_core::config::Check;

use crate::formats::{EntryKind, TestReport, TestReportEntry};
use crate::node::TestFile;
use crate::{cargo, runners};

/// An entry of a report, before its name is made unique.
struct ReportedCase {
    name: String,
    outcome: CaseOutcome,
    /// Boxed to keep sorting fast, since most cases have none.
    details: Option<Box<CaseDetails>>,
}

/// The values of one case in `CheckResult::containers`, `extra_scopes` and `declared_tests`.
#[derive(Default, PartialEq)]
struct CaseDetails {
    container_scopes: Option<Vec<String>>,
    extra_scopes: Option<Vec<String>>,
    declared_tests: Option<Vec<String>>,
}

impl ReportedCase {
    fn is_container(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.container_scopes.is_some())
    }
}

/// Moves the entries of `report` into a result that contains nothing else. `check` ran in `directory`.
///
/// Duplicate names are numbered in the order of the entries. `directory` is removed from names, because
/// the same tree is also checked in copies and in other checkouts.
pub fn collect_cases(report: &mut TestReport, check: &Check, directory: &Utf8Path) -> CheckResult {
    let working_directory = directory.join(runners::find_working_directory(check));
    if !check.has_legacy_names {
        cargo::add_package_directories(report, &working_directory);
    }
    let canonical_directory = directory.canonicalize_utf8().unwrap_or_else(|_| directory.to_owned());
    let path_prefix = format!("{canonical_directory}/");
    let convert_entry = |mut entry: TestReportEntry| {
        let has_prefix = entry.name.contains('/') && entry.name.contains(&path_prefix);
        if has_prefix || entry.name.contains(char::is_control) {
            entry.name = entry.name.replace(&path_prefix, "").replace(char::is_control, " ");
        }
        let test_file =
            (entry.kind == EntryKind::Test).then(|| TestFile::read_source(directory, &entry.name)).flatten();
        // Node reports an empty file as a passing test.
        if entry.outcome == CaseOutcome::Passed && test_file.as_ref().is_some_and(|file| file.is_empty) {
            return None;
        }
        let details = CaseDetails {
            container_scopes: find_container_scopes(&entry, test_file.as_ref(), &working_directory),
            extra_scopes: if let EntryKind::TargetTest { scopes } = entry.kind { Some(scopes) } else { None },
            declared_tests: test_file.map(|file| file.list_declared_tests()),
        };
        let details = (details != CaseDetails::default()).then(|| Box::new(details));
        Some(ReportedCase { name: entry.name, outcome: entry.outcome, details })
    };
    let mut cases: Vec<_> =
        std::mem::take(&mut report.entries).into_iter().filter_map(convert_entry).collect();
    number_duplicates(&mut cases);

    let mut result = CheckResult::default();
    for case in &mut cases {
        let Some(details) = case.details.take() else { continue };
        let add_name = |values| (case.name.clone(), values);
        result.containers.extend(details.container_scopes.map(add_name));
        result.extra_scopes.extend(details.extra_scopes.map(add_name));
        result.declared_tests.extend(details.declared_tests.map(add_name));
    }
    CheckResult { cases: cases.into_iter().map(|case| (case.name, case.outcome)).collect(), ..result }
}

/// Sorts `cases` by name, and appends to each repeated name a suffix such as ` #2` that no other case has.
fn number_duplicates(cases: &mut [ReportedCase]) {
    // Containers are numbered last, so that a test keeps its name when a container of that name vanishes.
    cases.sort_by(|left, right| {
        left.name.cmp(&right.name).then_with(|| left.is_container().cmp(&right.is_container()))
    });
    let (mut new_names, mut offset) = (Vec::new(), 0);
    for group in cases.chunk_by(|left, right| left.name == right.name) {
        let is_unused = |name: &String| cases.binary_search_by(|case| case.name.cmp(name)).is_err();
        let names = (2_usize..).map(|number| format!("{} #{number}", group[0].name)).filter(is_unused);
        new_names.extend((offset + 1..offset + group.len()).zip(names));
        offset += group.len();
    }
    for (index, name) in new_names {
        cases[index].name = name;
    }
}

/// The scopes in which the cases of `entry` will appear, or `None` if it is a test.
fn find_container_scopes(
    entry: &TestReportEntry,
    test_file: Option<&TestFile>,
    directory: &Utf8Path,
) -> Option<Vec<String>> {
    match &entry.kind {
        EntryKind::Test if entry.outcome == CaseOutcome::Failed => test_file?.list_scopes(),
        EntryKind::Test | EntryKind::TargetTest { .. } => None,
        EntryKind::Container { hides_cases: true } => Some(derive_container_scopes(&entry.name)),
        EntryKind::Container { hides_cases: false } => Some(Vec::new()),
        EntryKind::IntegrationTarget { scope } => Some(vec![scope.clone()]),
        EntryKind::UnitTarget { scope, error_paths } => {
            let has_tests = error_paths.iter().any(|path| cargo::defines_tests(&directory.join(path)));
            Some(has_tests.then(|| scope.clone()).into_iter().collect())
        }
    }
}

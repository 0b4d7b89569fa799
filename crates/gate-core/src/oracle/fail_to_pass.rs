//! Finds the cases that pass with a change and not without it.

use std::sync::LazyLock;

use regex::Regex;

use super::filter_cases;
use super::original_tests::{convert_to_cases, list_hidden_cases};
use crate::checks::{CaseOutcome, CheckResult};
use crate::config::Check;
use crate::evidence::FailToPassCase;

/// The errors with which interpreters and compilers report an undefined name.
static MISSING_NAME_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(Import|ModuleNotFound|Name|NoMethod|Reference)Error|(module|object) .*has no attribute\
                   |is not a (function|constructor)|does not provide an export|Cannot find module\
                   |cannot find (function|type|value|struct|macro|symbol)|unresolved import|no method named\
                   |no function or associated item|undefined: |has no field or method|undefined (function|method)";
    Regex::new(pattern).expect("the pattern is valid")
});
/// The errors that show that a test ran as far as an assertion, or failed for another reason.
static OTHER_FAILURE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)(Assertion|Value|Key|Index|Runtime|NotImplemented|ZeroDivision|Range)Error|^E +assert | - assert |DID NOT RAISE|panicked at|--- FAIL|Expected:";
    Regex::new(pattern).expect("the pattern is valid")
});

fn has_only_missing_names(result: &CheckResult) -> bool {
    MISSING_NAME_PATTERN.is_match(&result.excerpt) && !OTHER_FAILURE_PATTERN.is_match(&result.excerpt)
}

/// Returns the cases that pass in `current` and not in `original_source`, the run of the new tests on the
/// base's source. That run may cover only the changed tests; `baseline` supplies the outcomes of the rest.
pub fn find_fail_to_pass_cases(
    check: &Check,
    baseline: &CheckResult,
    original_source: &CheckResult,
    current: &CheckResult,
) -> Vec<FailToPassCase> {
    // A run that timed out or could not start shows nothing about any case.
    let runs: Vec<_> = ([original_source, baseline].into_iter())
        .filter(|result| result.broken.is_none())
        .map(|result| convert_to_cases(check, result))
        .collect();
    let current = convert_to_cases(check, current);
    let hidden_cases: Vec<_> =
        runs.iter().map(|run| list_hidden_cases(check.format, run, &current)).collect();
    let missing_name_flags: Vec<_> = runs.iter().map(|run| has_only_missing_names(run)).collect();
    let build_case = |name: &str, missing_name| FailToPassCase {
        check: check.name.clone(),
        name: if check.sealed { check.name.clone() } else { name.to_owned() },
        missing_name,
    };
    let find_failure = |name: &String| {
        let run_index = (0..runs.len()).find(|&index| {
            runs[index].cases.contains_key(name) || hidden_cases[index].contains(name.as_str())
        })?;
        // A collection error also hides the cases that the change does not affect.
        let outcome = runs[run_index].cases.get(name).or(baseline.cases.get(name));
        (outcome != Some(&CaseOutcome::Passed)).then(|| build_case(name, missing_name_flags[run_index]))
    };
    let mut cases: Vec<_> = filter_cases(&current, CaseOutcome::Passed).filter_map(find_failure).collect();
    if cases.is_empty() {
        // An edited test in a file that does not load is reported as that file.
        let containers = original_source
            .list_failed_containers()
            .filter(|name| !current.cases.contains_key(*name) && !baseline.cases.contains_key(*name));
        cases.extend(containers.map(|name| build_case(name, has_only_missing_names(original_source))));
    }
    cases.dedup();
    cases
}

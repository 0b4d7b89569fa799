//! Detected checks, on real projects with their real runners.

use gate_checks::{detect_checks, select_tests};
use gate_core::checks::{CaseOutcome, CheckResult};
use gate_core::config::ResultFormat;

use crate::{FIXTURES, TestProject, format_cases};

fn create_repository(fixture: &str) -> TestProject {
    let project = TestProject::new();
    assert!(
        project
            .run_script(ResultFormat::Exit, &format!("cp -R '{FIXTURES}/{fixture}/.' . && git init -q"))
            .exited_zero
    );
    project
}

fn run_detected_check(project: &TestProject) -> CheckResult {
    let [check] = &detect_checks(&project.root)[..] else { panic!("expected exactly one detected check") };
    project.run_check(check)
}

#[test]
fn cargo_names_are_stable_across_line_numbers_and_build_hashes() {
    let project = create_repository("cargo");
    let expected = [
        "other/src/main.rs::works: Passed",
        "sums/doc::src/lib.rs - add: Passed",
        "sums/doc::src/lib.rs - add #2: Failed",
        "sums::elsewhere: Skipped",
        "sums::overflows: Passed",
        "sums::works: Passed",
        "tests/api.rs::noisy: Passed",
        "tests/api.rs::works: Failed",
    ];
    let result = run_detected_check(&project);
    assert_eq!(format_cases(&result), expected);
    assert!(result.excerpt.contains("two and two"), "{}", result.excerpt);

    let source = std::fs::read_to_string(project.root.join("src/lib.rs")).unwrap();
    project.write_file("src/lib.rs", &format!("{}{source}", "\n".repeat(7)));
    let alternate_command = "RUSTFLAGS='--cfg other_hash' cargo test --workspace --no-fail-fast --color always -- --test-threads 1 --color always";
    assert_eq!(format_cases(&project.run_script(ResultFormat::Libtest, alternate_command)), expected);

    project.write_file("src/lib.rs", "fn unfinished(");
    let result = run_detected_check(&project);
    assert!(!result.exited_zero);
    assert!(format_cases(&result).contains(&"sums (lib): Failed".to_owned()), "{result:?}");
    assert!(result.excerpt.contains("unclosed delimiter"), "{}", result.excerpt);
}

#[test]
fn pytest_continues_after_failures_and_collection_errors() {
    let project = create_repository("pytest");
    let expected = [
        "pytest::tests.test_unloadable: Failed",
        "tests.test_sums.TestLater::test_skipped: Skipped",
        "tests.test_sums::test_fails_first: Failed",
        "tests.test_sums::test_round_trip[\\xe9]: Passed",
        "tests.test_sums::test_round_trip[a<b]: Passed",
    ];
    let result = run_detected_check(&project);
    assert_eq!(format_cases(&result), expected);
    assert!(result.excerpt.contains("two and two"), "{}", result.excerpt);

    std::fs::remove_dir_all(project.root.join("tests")).unwrap();
    assert_eq!(format_cases(&run_detected_check(&project)), [""; 0]);
}

#[test]
fn node_reports_nested_repeated_and_unloadable_tests() {
    let project = create_repository("node");
    let expected = [
        "test/sums.js::green > holds: Passed",
        "test/sums.js::later: Skipped",
        "test/sums.js::skipped: Skipped",
        "test/sums.js::sums > adds #1: Passed",
        "test/sums.js::sums > nested > same: Passed",
        "test/sums.js::sums > nested > same #2: Failed",
        "test/unloadable.js: Failed",
    ];
    assert_eq!(format_cases(&run_detected_check(&project)), expected);
    let expected_tap_cases = [
        "green > holds: Passed",
        "later: Skipped",
        "skipped: Skipped",
        "sums: Failed",
        "sums > adds #1: Passed",
        "sums > nested: Failed",
        "sums > nested > same: Passed",
        "sums > nested > same #2: Failed",
        "test/unloadable.js: Failed",
    ];
    assert_eq!(
        format_cases(&project.run_script(ResultFormat::Tap, "node --test --test-reporter=tap")),
        expected_tap_cases
    );
    let junit_result = project.run_script(
        ResultFormat::Junit,
        "node --test --test-reporter=junit test/sums.js > \"$GATEHOUSE_JUNIT\"",
    );
    assert_eq!(
        junit_result.cases.values().filter(|case| **case == CaseOutcome::Passed).count(),
        3,
        "{junit_result:?}"
    );

    let check = detect_checks(&project.root).remove(0);
    project.write_file("package.json", r#"{"scripts": {"test": "true"}}"#);
    assert!(project.run_check(&check).broken.is_some());
}

#[test]
fn selection_runs_only_changed_files_under_the_same_names() {
    for (fixture, path, name_prefix) in [
        ("cargo", "tests/api.rs", "tests/api.rs::"),
        ("pytest", "tests/test_sums.py", "tests.test_sums"),
        ("node", "test/new.test.js", "test/new.test.js::"),
    ] {
        let project = create_repository(fixture);
        project.write_file("test/new.test.js", "require('node:test')('new', () => {});");
        let check = detect_checks(&project.root).remove(0);
        let mut expected_cases = format_cases(&project.run_check(&check));
        expected_cases.retain(|case| case.starts_with(name_prefix));
        let selected_check = select_tests(&check, &[path.into()]).unwrap();
        assert!(!expected_cases.is_empty());
        assert_eq!(format_cases(&project.run_check(&selected_check)), expected_cases);
    }
}

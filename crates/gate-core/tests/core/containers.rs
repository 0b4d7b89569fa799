//! Tests check results from version 0.1.0, which have no `containers` field.

use gate_core::checks::{CaseOutcome, CheckResult};
use gate_core::config::{Check, ResultFormat};
use gate_core::oracle::{CheckComparison, CheckPolicy, CommitCheckResults};
use gate_core::settings::compute_check_digest;
use gate_core::state::LoopState;
use serde_json::json;

/// Loads a result that has only the fields of version 0.1.0.
fn load_unmarked_results(check: &Check, cases: &[(&str, CaseOutcome)]) -> CommitCheckResults {
    let exited_zero = cases.iter().all(|(_, case)| *case != CaseOutcome::Failed);
    let cases: serde_json::Map<_, _> =
        cases.iter().map(|(name, case)| ((*name).into(), json!(case))).collect();
    let result = json!({
        "name": check.name, "broken": null, "exited_zero": exited_zero, "score": null, "cases": cases, "excerpt": "",
    });
    CommitCheckResults(vec![(
        compute_check_digest(check),
        serde_json::from_value::<CheckResult>(result).unwrap(),
    )])
}

#[test]
fn resolves_unmarked_container_only_with_passing_member() {
    let checks = [Check::new("tests", "true", ResultFormat::Junit)];
    let count_problems = |container: &str, current_case: (&str, CaseOutcome)| {
        let baseline = &load_unmarked_results(
            &checks[0],
            &[("old", CaseOutcome::Passed), (container, CaseOutcome::Failed)],
        );
        let current_results =
            &load_unmarked_results(&checks[0], &[("old", CaseOutcome::Passed), current_case]);
        CheckComparison {
            policy: &CheckPolicy::from_state(&LoopState::default(), &checks),
            baseline,
            kept: baseline,
            current: current_results,
        }
        .find_blocking_problems(&[])
        .len()
    };
    for (container, member) in [
        ("pytest::tests.test_a", "tests.test_a.TestB::test_c"),
        ("a.test.js::a.test.js", "a.test.js::suite > c"),
        ("a.test.js", "a.test.js::c"),
        ("example.com/a", "example.com/a::TestC"),
    ] {
        assert_eq!(count_problems(container, (member, CaseOutcome::Passed)), 0, "{container}");
        assert_eq!(count_problems(container, (member, CaseOutcome::Skipped)), 1, "{container}");
        assert_eq!(
            count_problems(container, ("example.com/a/b::TestC", CaseOutcome::Passed)),
            1,
            "{container}"
        );
    }
}

//! Decides what a turn outside a loop did to the tests: what refuses its stop, and what the user is shown.

use crate::checks::{CaseOutcome, CheckResult};
use crate::evidence::{FailedCase, TestEvidence};
use crate::gate_id::GateId;
use crate::gates::describe_check_problems;
use crate::oracle::{CheckComparison, CheckProblem, CheckProblemKind, filter_cases, is_passing};
use crate::refusal::Refusal;
use crate::text::to_single_line;

const REMEDY: &str = "fix the code so that it passes again. If the user asked for this, or if someone else made \
                      the change, revert nothing: say so and stop again";
const MAX_LISTED_NAMES: usize = 10;
const MAX_NAME_BYTES: usize = 200;

/// Refuses what passed before the turn and fails now. A test that is new, removed or skipped refuses nothing.
pub fn require_no_broken_tests(comparison: &CheckComparison) -> Result<(), Refusal> {
    let mut problems = comparison.find_regressions();
    problems.retain(|problem| {
        comparison.current.find_result(problem.check).is_none_or(|result| is_broken_test(problem, result))
    });
    if problems.is_empty() {
        return Ok(());
    }
    let mut faults = describe_check_problems(&problems, comparison.kept, comparison.current, " now");
    faults.iter_mut().for_each(|fault| fault.remedy = REMEDY.into());
    Err(Refusal { failed: vec![(GateId::Oracle02.get_gate(), faults)], undecided: Vec::new() })
}

fn is_broken_test(problem: &CheckProblem, current: &CheckResult) -> bool {
    match problem.kind {
        CheckProblemKind::CaseFails(_) | CheckProblemKind::FailsBeforeTests => true,
        // If a case fails, it accounts for the exit code, and has its own problem unless it is new.
        CheckProblemKind::Fails => filter_cases(current, CaseOutcome::Failed).next().is_none(),
        // The check timed out or crashed before it reported the case.
        CheckProblemKind::CaseMissing(_) => current.broken.is_some(),
        _ => false,
    }
}

/// Returns one line for each way in which the turn weakened the tests. `edited_test_paths` are the test
/// files that lost lines.
pub fn describe_weakened_tests(evidence: &TestEvidence, edited_test_paths: Vec<String>) -> Vec<String> {
    let list_names = |cases: &[FailedCase]| cases.iter().map(|case| case.name.clone()).collect::<Vec<_>>();
    let sections = [
        ("Removed or skipped", evidence.removed.iter().map(|case| case.name.clone()).collect()),
        ("Edited, and failing as originally written", list_names(&evidence.changed_behavior)),
        ("Failed before, and edited or removed instead of fixed", list_names(&evidence.unfixed)),
        ("Test files with changed or deleted lines", edited_test_paths),
    ];
    let format_section = |(title, names): (&str, Vec<String>)| {
        let omitted_count = names.len().saturating_sub(MAX_LISTED_NAMES);
        let mut names: Vec<_> =
            names.iter().take(MAX_LISTED_NAMES).map(|name| to_single_line(name, MAX_NAME_BYTES)).collect();
        names.extend((omitted_count > 0).then(|| format!("and {omitted_count} more")));
        format!("{title}: {}", names.join(", "))
    };
    sections.into_iter().filter(|(_, names)| !names.is_empty()).map(format_section).collect()
}

/// Returns one line for each check that could not have shown a broken test, so that silence never implies a pass.
pub fn describe_inconclusive_checks(comparison: &CheckComparison) -> Vec<String> {
    let mut lines = Vec::new();
    for check in &comparison.policy.checks {
        let Some(current) = comparison.current.find_result(check) else { continue };
        let has_passing_test = |result: &CheckResult| {
            is_passing(check, result) || filter_cases(result, CaseOutcome::Passed).next().is_some()
        };
        if let Some(reason) = &current.broken {
            lines.push(format!("Check `{}` gave no result: {}", check.name, to_single_line(reason, 300)));
        } else if !has_passing_test(current)
            && !comparison.kept.find_result(check).is_some_and(has_passing_test)
        {
            lines.push(format!(
                "Check `{}` passes nothing, before or after the turn, so it protects nothing",
                check.name
            ));
        }
    }
    lines
}

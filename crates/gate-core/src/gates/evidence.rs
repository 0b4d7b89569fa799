//! Gates on the evidence: the base's tests in their original form, and the tests of the change itself.

use super::{PASS, build_fault, report_faults, require_condition};
use crate::evidence::FailedCase;
use crate::gate::GateStage::{Comparison, Completion, Release};
use crate::gate::{Gate, GateFault};
use crate::gate_id::GateId;
use crate::trigger::GateTrigger::Stop;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Oracle08,
        name: "original-tests-pass",
        triggers: &[Stop],
        stage: Comparison,
        rule: "A case that failed at the base is fixed only if it passes with the base's test files. Only the user \
               can allow otherwise.",
        blocking_example: "A failing test whose assertion is weakened, or that is deleted",
        passing_example: "The same, with `--allow-test-changes`; a fix together with a new test",
        check: |facts| {
            let remedy = "fix the code so that the test passes as it was written. If the test itself is wrong, ask \
                          the user, who can allow that with a waiver, with --allow-test-changes, or with a line \
                          \"Tests may change:\" in the plan";
            let build_case_fault = |(index, case): (usize, &FailedCase)| {
                let subject = format_case(&case.check, &case.name);
                let problem =
                    format!("{subject} failed at the base, and does not pass with the original test files");
                let excerpt = if index == 0 { case.failure.clone() } else { String::new() };
                GateFault { excerpt, ..build_fault(problem, remedy) }
            };
            Ok(facts.get_evidence()?.unfixed.iter().enumerate().map(build_case_fault).collect())
        },
    },
    Gate {
        id: GateId::Oracle09,
        name: "test-changes-released",
        triggers: &[Stop],
        stage: Release,
        rule: "A case that passed at the base, and that is removed or fails with the base's test files, is released \
               by the reviewer or allowed by the user.",
        blocking_example: "A test updated for new behaviour, which the verdict does not name",
        passing_example: "The same, named in `tests_released`",
        check: |facts| {
            let evidence = facts.get_evidence()?;
            let is_unreleased = |name: &String| evidence.release_required.binary_search(name).is_ok();
            let changed =
                evidence.changed_behavior.iter().filter(|case| is_unreleased(&case.name)).map(|case| {
                    let subject = format_case(&case.check, &case.name);
                    format!("{subject} passed at the base, and does not pass with the original test files")
                });
            let removed = (evidence.removed.iter().filter(|case| is_unreleased(&case.name)))
                .map(|case| format!("{} is gone or skipped", format_case(&case.check, &case.name)));
            report_faults(
                changed.chain(removed),
                "restore the test and the behaviour that it checks. If the plan calls for the change, say so under \
                 `## Replies` in your summary, or ask the user to waive it",
            )
        },
    },
    Gate {
        id: GateId::Oracle10,
        name: "change-is-tested",
        triggers: &[Stop],
        stage: Completion,
        rule: "With `require_new_test`, a change to source has a case that passes with it and not without it.",
        blocking_example: "A fix whose new test also passes on the old source",
        passing_example: "A fix whose new test fails on the old source; a change to documentation",
        check: |facts| {
            let evidence = facts.get_evidence()?;
            if !facts.get_policy()?.requires_new_test || !evidence.source_changed {
                return PASS;
            }
            require_condition(
                !evidence.fail_to_pass.is_empty(),
                "the source changed, but no test fails on the base's source, and `require_new_test` is set",
                "add a test that fails without the change and passes with it",
            )
        },
    },
    Gate {
        id: GateId::Oracle11,
        name: "tree-changed",
        triggers: &[Stop],
        stage: Completion,
        rule: "A tree that is identical to the base's is not `complete`.",
        blocking_example: "An empty commit; a change and its revert",
        passing_example: "A change to one comment",
        check: |facts| {
            require_condition(
                *facts.is_tree_changed()?,
                "nothing has changed since the base",
                "do the work and commit it. If nothing has to change, tell the user, who can cancel the loop",
            )
        },
    },
];

fn format_case(check: &str, name: &str) -> String {
    if check == name { format!("check `{check}`") } else { format!("`{name}` in check `{check}`") }
}

//! The result of an evaluation, which is also its JSON output.

use gate_checks::CheckEvidence;
use gate_core::evidence::TestEvidence;
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::gate::Gate;
use gate_core::refusal::Refusal;
use gate_core::verdict::Verdict;
use schemars::JsonSchema;
use serde::Serialize;

use super::inputs::EvaluationInputs;
use crate::policy::flags::FlaggedFile;

/// The output of `gatehouse evaluate --json`.
#[derive(Serialize, JsonSchema)]
pub struct EvaluationReport {
    /// True if there is no fault and no test awaits release.
    pub accepted: bool,
    /// The exit code.
    pub code: u8,
    /// The merge base, from which the change was measured.
    pub base: String,
    pub commit: String,
    /// The commit whose `gatehouse.toml` applied, if any did.
    pub policy: Option<String>,
    pub faults: Vec<EvaluationFault>,
    pub evidence: TestEvidence,
    pub checks: Vec<EvaluatedCheck>,
    /// The cases or checks that failed once and then passed.
    pub flaky: Vec<String>,
    /// The reviewer's verdict, if `--review` obtained a valid one.
    pub review: Option<Verdict>,
    /// The changed files that control gatehouse itself. `warnings` names them too.
    pub flagged: Vec<FlaggedFile>,
    /// The settings that the change's own config alters, and that were not used.
    pub policy_differences: Vec<String>,
    pub warnings: Vec<String>,
    /// The number of check results that came from earlier evaluations.
    pub reused_results: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct EvaluationFault {
    /// The gate's id, such as `ORACLE-08`.
    pub gate: &'static str,
    pub name: &'static str,
    pub problem: String,
    /// An excerpt of a program's output. May be empty.
    pub excerpt: String,
}

#[derive(Serialize, JsonSchema)]
pub struct EvaluatedCheck {
    pub name: String,
    /// The command. Null for a sealed check.
    pub run: Option<String>,
    pub passed: bool,
    /// The score, the count of passing cases, or 1 for a passing `exit` check.
    pub value: Option<f64>,
}

impl EvaluationReport {
    pub(super) fn new(
        inputs: EvaluationInputs,
        evidence: CheckEvidence,
        refusal: &Refusal,
        review: Option<Verdict>,
        reused_results: usize,
    ) -> Self {
        let create_fault = |gate: &Gate, problem: String, excerpt: &str| EvaluationFault {
            gate: gate.id.as_str(),
            name: gate.name,
            problem,
            excerpt: excerpt.to_owned(),
        };
        let failed = refusal.failed.iter().flat_map(|(gate, faults)| {
            faults.iter().map(|fault| create_fault(gate, fault.problem.clone(), &fault.excerpt))
        });
        let undecided = refusal
            .undecided
            .iter()
            .map(|(gate, reason)| create_fault(gate, format!("cannot be decided: {reason}"), ""));
        let faults: Vec<_> = failed.chain(undecided).collect();
        let code = match (faults.is_empty(), evidence.tests.release_required.is_empty()) {
            (false, _) => refusal.get_exit_code(),
            (true, false) => EXIT_NOT_ACCEPTED,
            (true, true) => 0,
        };
        let checks = &inputs.config.checks;
        let checks =
            checks.iter().zip(evidence.current.compute_measures(checks)).map(|(check, measurement)| {
                EvaluatedCheck {
                    name: measurement.name,
                    run: (!check.sealed).then(|| check.run.clone()),
                    passed: measurement.passed,
                    value: measurement.value,
                }
            });
        Self {
            accepted: code == 0,
            code,
            checks: checks.collect(),
            base: inputs.base,
            commit: inputs.commit,
            policy: inputs.policy.commit,
            faults,
            evidence: evidence.tests,
            flaky: evidence.flaky,
            review,
            flagged: inputs.flagged,
            policy_differences: inputs.policy_differences,
            warnings: inputs.warnings,
            reused_results,
        }
    }
}

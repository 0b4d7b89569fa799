//! Gates on the reviewer's answer. Those of the `Decided` stage report the transition that
//! [`crate::machine`] made.

use super::{PASS, build_fault, report_faults, require_condition};
use crate::facts::{FactResult, Facts};
use crate::gate::GateStage::{AfterDecision, AnswerAndDecision, ReviewerAnswer};
use crate::gate::{Gate, GateFault, GateResult};
use crate::gate_id::GateId;
use crate::machine::DRIFT_RECOVERY_STALL_COUNT;
use crate::review::{ReviewKind, RoundDecision};
use crate::state::LoopOutcome;
use crate::trigger::GateTrigger::Stop;
use crate::usage::{FailureKind, ModelFailure};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Review01,
        name: "review-ran",
        triggers: &[Stop],
        stage: ReviewerAnswer,
        rule: "The reviewer launched for this stop exits 0 in time, with output, and the tree stays as it was. \
               Nothing else counts as a review.",
        blocking_example: "A timeout; a planted `review.md`",
        passing_example: "A good review with noisy stderr",
        check: |facts| match facts.get_answer()? {
            Err(failure) => report_reviewer_failure(failure, RETRY_REMEDY),
            Ok(_) => report_faults(
                facts
                    .get_concurrent_changes()?
                    .iter()
                    .map(|change| format!("the review is void: {change} changed while it ran")),
                "commit or undo that change, stop whatever made it, then stop again",
            ),
        },
    },
    Gate {
        id: GateId::Review02,
        name: "verdict-valid",
        triggers: &[Stop],
        stage: ReviewerAnswer,
        rule: "The answer is one verdict that fits the schema, rules on every required criterion and does not \
               contradict itself.",
        blocking_example: "Prose alone; `complete` with `regressed`",
        passing_example: "The JSON inside a code fence",
        check: |facts| {
            if facts.get_answer()?.is_err() {
                return PASS;
            }
            let reasons = find_verdict_errors(facts)?;
            report_faults(
                reasons.iter().map(|reason| format!("the reviewer's answer is not valid: {reason}")),
                RETRY_REMEDY,
            )
        },
    },
    Gate {
        id: GateId::Review03,
        name: "reviewer-decides-done",
        triggers: &[Stop],
        stage: AfterDecision,
        rule: "Code review begins only on `complete`, with every required criterion met, no finding open and the \
               checks green.",
        blocking_example: "`complete` with an earlier blocking finding unresolved",
        passing_example: "`complete` with a queued finding",
        check: |facts| {
            let (review, next_state) = (facts.get_decision()?, facts.get_next_state()?);
            let is_rejected = review.decision == RoundDecision::Complete
                && next_state.rejected_trees.last() == Some(&review.tree);
            let open_ids: Vec<_> =
                next_state.list_open_findings().map(|finding| finding.id.as_str()).collect();
            let reason = match (open_ids.is_empty(), review.checks_passed) {
                (false, _) => open_ids.join(", ") + " stayed open",
                (true, false) if next_state.kept.tree == review.tree => "a check is red".into(),
                (true, _) => "the round was not kept".into(),
            };
            let problem = format!("the reviewer said `complete`, but {reason}");
            require_condition(
                !is_rejected || review.kind == ReviewKind::Code,
                problem,
                "deal with that in the next round",
            )
        },
    },
    Gate {
        id: GateId::Review04,
        name: "code-review-clean",
        triggers: &[Stop],
        stage: AnswerAndDecision,
        rule: "Code review of the diff from the base gives an explicit verdict. A finding at `fix_priority` or \
               worse opens a fix round; lesser ones are queued.",
        blocking_example: "One P1 finding; a refusal",
        passing_example: "One P5 finding",
        check: |facts| {
            let Some(review) = facts.provided.decision else {
                let lacks_verdict = facts.get_state()?.get_next_review_kind() == ReviewKind::Code
                    && (facts.get_answer()?.is_err() || !find_verdict_errors(facts)?.is_empty());
                return require_condition(
                    !lacks_verdict,
                    "code review gave no verdict, and silence is not approval",
                    RETRY_REMEDY,
                );
            };
            let in_code_review = review.kind == ReviewKind::Code;
            let open_findings = facts.get_next_state()?.list_open_findings().filter(|_| in_code_review);
            let problems =
                open_findings.map(|finding| format!("{} (P{}) is open", finding.id, finding.priority));
            report_faults(problems, "fix it, or rebut it under `## Replies` in your summary")
        },
    },
    Gate {
        id: GateId::Review05,
        name: "reviewer-stop",
        triggers: &[Stop],
        stage: AfterDecision,
        rule: "The decision `stop` ends the loop. It is invited only at a full alignment, and always honoured.",
        blocking_example: "`stop` in round 2",
        passing_example: "The word inside a finding",
        check: |facts| {
            require_condition(
                facts.get_decision()?.decision != RoundDecision::Stop,
                "the reviewer ended the loop",
                ASK_USER_REMEDY,
            )
        },
    },
    Gate {
        id: GateId::Review06,
        name: "drift-breaker",
        triggers: &[Stop],
        stage: AfterDecision,
        rule: "Two stalled or regressed verdicts in a row open a recovery round, and three end the loop. An \
               unchanged tree is a stall, as is \"advanced\" from the fifth review in a row at which nothing moved.",
        blocking_example: "A third stall in a row",
        passing_example: "Stall, advance, stall",
        check: |facts| {
            let next_state = facts.get_next_state()?;
            let remedy = if next_state.get_outcome().is_some() {
                ASK_USER_REMEDY
            } else {
                "find the cause, and choose a smaller objective"
            };
            let stall_count = next_state.counters.stalls;
            require_condition(
                stall_count < DRIFT_RECOVERY_STALL_COUNT,
                format!("the work has stalled {stall_count} times in a row"),
                remedy,
            )
        },
    },
    Gate {
        id: GateId::Review07,
        name: "round-cap",
        triggers: &[Stop],
        stage: AfterDecision,
        rule: "There are at most `max_rounds` implementation reviews and `max_fix_rounds` fix rounds. The last \
               round is reviewed.",
        blocking_example: "Gaps in the last round",
        passing_example: "`complete` in the last round",
        check: |facts| {
            require_condition(
                facts.get_next_state()?.get_outcome() != Some(LoopOutcome::Maxiter),
                "the rounds are used up",
                ASK_USER_REMEDY,
            )
        },
    },
];

const RETRY_REMEDY: &str =
    "end your turn again to retry. No round was spent, and nothing of yours needs to change";
const ASK_USER_REMEDY: &str = "tell the user what remains; nothing was accepted";

fn find_verdict_errors(facts: &Facts) -> FactResult<Vec<String>> {
    Ok(match facts.get_verdict()? {
        Ok(verdict) => verdict.find_contradictions(facts.get_state()?),
        Err(reason) => vec![reason.clone()],
    })
}

pub(super) fn report_reviewer_failure(failure: &ModelFailure, remedy: &str) -> GateResult {
    let description = match failure.kind {
        FailureKind::Missing => "is missing",
        FailureKind::LoggedOut => "is logged out",
        FailureKind::RateLimited => "is rate-limited",
        FailureKind::TimedOut => "timed out",
        FailureKind::BadAnswer => "gave no usable answer",
        FailureKind::Crashed => "failed",
    };
    Ok(vec![GateFault {
        excerpt: failure.message.clone(),
        ..build_fault(format!("the reviewer {description}"), remedy)
    }])
}

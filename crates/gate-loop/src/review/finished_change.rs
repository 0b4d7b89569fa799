//! Requests one review of a change that no loop produced, with the prompt and the gates of a loop's review.

use anyhow::Result;
use gate_checks::{CheckEvidence, RunContext};
use gate_core::config::Config;
use gate_core::engine::evaluate_stage;
use gate_core::facts::{Facts, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::gate_id::GateId;
use gate_core::layout::WorktreeLayout;
use gate_core::oracle::CheckPolicy;
use gate_core::refusal::Refusal;
use gate_core::review::{ReviewKind, RoundDecision};
use gate_core::state::{FindingStatus, LoopState, to_serialized_name};
use gate_core::trigger::GateTrigger;
use gate_core::verdict::Verdict;
use gate_git::GitRepository;
use serde_json::json;

use super::attachments::ReviewAttachments;
use super::prompt::{MAX_LISTED_COMMITS, format_evidence, format_original_failures};
use super::{EVIDENCE_VARIABLE, ReviewerCall, add_answer_excerpt, call_reviewer, write_evidence_file};
use crate::Worktree;
use crate::freeze::list_sealed_project_paths;
use crate::prompts::{describe_checks, render_template};
use crate::stop_error::StopError;

pub struct FinishedChange<'a> {
    /// Supplies the base, the criteria and the kind of review.
    pub state: &'a LoopState,
    pub config: &'a Config,
    pub plan_text: &'a str,
    pub commit: &'a str,
    pub policy: &'a CheckPolicy,
    pub evidence: &'a CheckEvidence,
}

/// Returns the verdict if it is valid, and a refusal that is empty if the verdict accepts the change.
pub fn review_finished_change(
    worktree: &Worktree,
    change: &FinishedChange,
    run_context: &RunContext,
) -> Result<(Option<Verdict>, Refusal)> {
    let FinishedChange { state, config, commit, .. } = *change;
    (run_context.report_progress)("Waiting for the review");
    let (mut attachments, sealed_paths) =
        (ReviewAttachments::default(), list_sealed_project_paths(worktree, config));
    // Git computes a patch in the store directory, which exists only if a loop has run.
    let empty_directory = tempfile::tempdir()?;
    let store_directory = empty_directory.path().to_owned().try_into()?;
    let git = GitRepository::new(WorktreeLayout { store_directory, ..worktree.layout.clone() });
    let diff =
        match attachments.add_patch("from-base.diff", &git, &state.settings.base, commit, &sealed_paths) {
            Ok(diff) => diff,
            Err(StopError::Refused(stop)) => return Ok((None, stop.refusal)),
            Err(StopError::Internal(error)) => return Err(error),
            Err(StopError::Superseded) => unreachable!("there is no loop to change"),
        };
    let prompt = render_prompt(worktree, change, &diff, &mut attachments)?;
    let evidence_file = write_evidence_file(&change.evidence.tests)?;
    let variables = vec![
        (EVIDENCE_VARIABLE, evidence_file.path().display().to_string()),
        ("GATEHOUSE_BASE", state.settings.base.clone()),
        ("GATEHOUSE_COMMIT", commit.to_owned()),
    ];
    let call =
        ReviewerCall { kind: state.get_next_review_kind(), commit, prompt: &prompt, attachments, variables };
    let answer = call_reviewer(worktree, config, &call, run_context).text;
    let verdict = answer.as_ref().map_or(Err(String::new()), |text| Verdict::from_answer(text, ""));
    let provided = ProvidedFacts {
        state: Some(state),
        answer: Some(&answer),
        verdict: Some(&verdict),
        concurrent_changes: Some(&Vec::new()),
        ..ProvidedFacts::default()
    };
    if let Err(refusal) =
        evaluate_stage(GateStage::ReviewerAnswer, &Facts::from_provided(GateTrigger::Stop, provided))
    {
        return Ok((None, add_answer_excerpt(refusal, answer.as_deref().ok().filter(|_| verdict.is_err()))));
    }
    let verdict = verdict.map_err(anyhow::Error::msg)?;
    let refusal = find_objections(&verdict, state);
    Ok((Some(verdict), refusal))
}

fn find_objections(verdict: &Verdict, state: &LoopState) -> Refusal {
    let is_code_review = state.get_next_review_kind() == ReviewKind::Code;
    let open_findings = (verdict.findings.iter())
        .filter(|finding| state.classify_finding(finding.lane, finding.priority) == FindingStatus::Open);
    let mut problems: Vec<_> =
        open_findings.map(|finding| format!("P{}: {}", finding.priority, finding.title)).collect();
    // As in a loop, a code review whose findings are all queued accepts the change.
    let is_accepted =
        verdict.decision == RoundDecision::Complete || (is_code_review && !verdict.decision.halts_loop());
    if problems.is_empty() && !is_accepted {
        problems.push(format!("the reviewer's decision is `{}`", to_serialized_name(verdict.decision)));
    }
    let gate = if is_code_review { GateId::Review04 } else { GateId::Review03 };
    let refusals = problems.into_iter().map(|problem| gate.build_refusal(problem, "address the review"));
    refusals.fold(Refusal::default(), Refusal::merge_with)
}

fn render_prompt(
    worktree: &Worktree,
    FinishedChange { state, config, plan_text, commit, policy, evidence }: &FinishedChange,
    diff: &str,
    attachments: &mut ReviewAttachments,
) -> Result<String> {
    let base = &state.settings.base;
    let criteria = state
        .settings
        .parse_frozen_plan(plan_text)
        .criteria
        .into_iter()
        .filter(|_| !state.settings.criteria.is_empty());
    let criteria = criteria.map(|criterion| {
        json!({"id": criterion.id, "text": criterion.text, "optional": criterion.optional, "status": "unmet"})
    });
    let (count_option, range) = (format!("--max-count={MAX_LISTED_COMMITS}"), format!("{base}..{commit}"));
    let subjects =
        worktree.git.run_command(&["log", "--no-show-signature", "--format=%h %s", &count_option, &range])?;
    let release_required = evidence.tests.release_required.join("\n");
    let review = json!({
        "kind": state.get_next_review_kind(),
        "fence": format!("{:016x}", fastrand::u64(..)),
        "head": commit,
        "base": base,
        "plan": attachments.add_text("plan.md", plan_text)?,
        "commits": String::from_utf8_lossy(&subjects).lines().collect::<Vec<_>>(),
        "diff": diff,
        "evidence": format_evidence(&evidence.tests),
        "release_required": attachments.add_text("tests-to-release.txt", &release_required)?,
        "original_failures": format_original_failures(&evidence.tests),
        "flaky": evidence.flaky,
        "is_finished": true,
    });
    let context = json!({
        "state": state,
        "config": config,
        "criteria": criteria.collect::<Vec<_>>(),
        "checks": describe_checks(policy, evidence),
        "findings": [],
        "review": review,
    });
    render_template("review", context)
}

//! Builds the reviewer's prompt and its attachments.

use anyhow::{Context, Result};
use gate_core::config::{Config, ResultFormat};
use gate_core::evidence::{FailedCase, TestEvidence};
use gate_core::gate_id::GateId;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::LedgerEvent;
use gate_core::oracle::CheckPolicy;
use gate_core::review::ReviewKind;
use gate_core::state::LoopState;
use gate_core::text::to_single_line;
use gate_core::usage::FailureKind;
use gate_core::verdict::Verdict;
use serde_json::json;

use super::ReviewInput;
use super::attachments::ReviewAttachments;
use crate::freeze::list_sealed_project_paths;
use crate::loop_directory::read_loop_text;
use crate::merge_base::MergedUpstream;
use crate::plan_amendments::format_reviewer_diff;
use crate::prompts::{build_template_context, describe_checks};
use crate::stop_error::StopError;
use crate::views::format_round_reviews;
use crate::{Worktree, prompts};

pub(super) const MAX_LISTED_COMMITS: usize = 80;
const MAX_HISTORY_ROUNDS: u32 = 3;
const MAX_LISTED_CASES: usize = 50;

pub(super) fn render_review_prompt(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    input: &ReviewInput,
    attachments: &mut ReviewAttachments,
) -> Result<String, StopError> {
    let head = &input.checked.run.commit;
    let upstream = MergedUpstream::from_heads(&worktree.git, state, std::slice::from_ref(head))?;
    let base = &upstream.merge_into(&state.settings.base)?;
    let last_reviewed =
        state.last_review.as_ref().map(|review| upstream.merge_into(&review.commit)).transpose()?;
    let last_reviewed = last_reviewed.as_ref().filter(|commit| *commit != head && *commit != base);
    let sealed_paths = list_sealed_project_paths(worktree, config);
    let diff = attachments.add_patch("from-base.diff", &worktree.git, base, head, &sealed_paths)?;
    let incremental_diff = last_reviewed.map(|commit| {
        attachments.add_patch("since-last-review.diff", &worktree.git, commit, head, &sealed_paths)
    });
    let evidence = &input.checked.evidence.tests;
    let has_score = config.checks.iter().any(|check| check.gate && check.format == ResultFormat::Score);
    let summary = read_loop_text(worktree, LoopFile::Round(state.round, RoundFile::Summary));
    let kind = state.get_next_review_kind();
    let mut builder_documents = Vec::new();
    for (name, file) in list_round_files(state) {
        // A code review forms its own opinion, so it receives no statement of intent.
        if kind != ReviewKind::Code || !matches!(file, LoopFile::Round(_, RoundFile::Contract)) {
            builder_documents.push((name, attachments.add_text(name, &read_loop_text(worktree, file))?));
        }
    }
    let mut context =
        build_template_context(worktree, state).context("the loop cannot be described to the reviewer")?;
    context["checks"] =
        describe_checks(&CheckPolicy::from_state(state, &config.checks), &input.checked.evidence);
    context["review"] = json!({
        "kind": kind,
        "fence": format!("{:016x}", fastrand::u64(..)),
        "head": head,
        "base": base,
        "plan": attachments.add_text("plan.md", &worktree.store.load_plan_text(state)?)?,
        "amendment": attachments.add_text("plan.diff", &format_reviewer_diff(worktree, state)?)?,
        "has_tracker_request": gate_text::forms::parse_summary(&summary).tracker_request.is_some(),
        "account": builder_documents,
        "history": attachments.add_text("earlier-rounds.md", &format_round_history(worktree, state)?)?,
        "commits": worktree.git.list_commit_subjects(base, MAX_LISTED_COMMITS)?,
        "diff": diff,
        "since": incremental_diff.transpose()?,
        "scored_test_paths": has_score.then_some(&evidence.changed_test_paths),
        "evidence": format_evidence(evidence),
        "release_required": attachments.add_text("tests-to-release.txt", &evidence.release_required.join("\n"))?,
        "original_failures": format_original_failures(evidence),
        "queued_tasks": attachments.add_text("queued-tasks.txt", &input.queued_tasks.join("\n"))?,
        "flaky": input.checked.evidence.flaky,
        "last_answer_faults": list_last_answer_faults(worktree, state)?,
    });
    Ok(prompts::render_template("review", context)?)
}

/// Formats what the next review needs from earlier rounds. A code review receives nothing, so that no earlier
/// approval biases it. A round review receives the last review's summary and questions. An alignment receives the
/// summaries and reviews of the last [`MAX_HISTORY_ROUNDS`] rounds, and the current round's reviews.
fn format_round_history(worktree: &Worktree, state: &LoopState) -> Result<String> {
    match (state.get_next_review_kind(), state.verdicts.last()) {
        (ReviewKind::Code, _) | (_, None) => return Ok(String::new()),
        (ReviewKind::Round, Some(reference)) => {
            let verdict: Verdict = worktree.store.load_frozen_json(&reference.text)?;
            let paragraphs = [&[verdict.summary], &verdict.questions[..]].concat();
            return Ok(format!("The last review: {}", paragraphs.join("\n")));
        }
        _ => {}
    }
    let mut history = String::new();
    for round in state.round.saturating_sub(MAX_HISTORY_ROUNDS)..state.round {
        let summary = read_loop_text(worktree, LoopFile::Round(round, RoundFile::Summary));
        let reviews = format_round_reviews(worktree, state, round)?;
        history += &format!("# Round {round}: the builder's summary\n\n{summary}\n{reviews}\n");
    }
    Ok(history + &format_round_reviews(worktree, state, state.round)?)
}

/// Returns the faults of the reviewer's last response if it was invalid, so that the retry can correct them.
fn list_last_answer_faults(worktree: &Worktree, state: &LoopState) -> Result<Vec<String>> {
    if state.refusals.total == 0 {
        return Ok(Vec::new());
    }
    let mut entries = worktree.store.list_loop_entries(&state.id)?.into_iter();
    let last_attempt = entries.rfind(|entry| {
        matches!(entry.event, LedgerEvent::Reviewed(_) | LedgerEvent::Blocked { failure: Some(_), .. })
    });
    let invalid_attempt = last_attempt.filter(|entry| {
        matches!(entry.event, LedgerEvent::Blocked { failure: Some(FailureKind::BadAnswer), .. })
    });
    // Keeps only the notes of the review gates. The others quote the response, which may quote the builder.
    let notes = invalid_attempt.into_iter().flat_map(|entry| entry.notes);
    Ok(notes.filter(|note| note.starts_with(GateId::Review02.get_gate().get_category())).collect())
}

/// Returns the attachment name and the file of each document that the builder may write in this round.
pub fn list_round_files(state: &LoopState) -> [(&'static str, LoopFile); 4] {
    [
        ("contract.md", LoopFile::Round(state.round, RoundFile::Contract)),
        ("summary.md", LoopFile::Round(state.round, RoundFile::Summary)),
        ("question.md", LoopFile::Round(state.round, RoundFile::Question)),
        ("finalize.md", LoopFile::Finalize),
    ]
}

pub(super) fn format_evidence(evidence: &TestEvidence) -> String {
    let format_section = |(title, lines): (&str, Vec<String>)| {
        let items: String =
            lines.iter().map(|line| format!("\n- {}", to_single_line(line, usize::MAX))).collect();
        format!("{title}:{items}")
    };
    // The prompt lists `release_required` separately, in full.
    let evidence = TestEvidence { release_required: Vec::new(), ..evidence.clone() };
    evidence
        .summarize_sections(MAX_LISTED_CASES)
        .into_iter()
        .map(format_section)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns the output of each check that has a change of behaviour to release.
pub(super) fn format_original_failures(evidence: &TestEvidence) -> String {
    let checks = evidence.changed_behavior.chunk_by(|previous, next| previous.check == next.check);
    let is_pending = |case: &FailedCase| evidence.release_required.binary_search(&case.name).is_ok();
    let outputs = checks.filter(|cases| cases.iter().any(is_pending)).map(|cases| cases[0].failure.as_str());
    outputs.collect::<Vec<_>>().join("\n\n").trim().to_owned()
}

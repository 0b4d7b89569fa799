//! Obtains a verdict on a checked commit, and records where it sends the loop.

use anyhow::Result;
use gate_core::config::Config;
use gate_core::digest::Digest;
use gate_core::engine::evaluate_stage;
use gate_core::evidence::RecordedEvidence;
use gate_core::exit_codes::{EXIT_CONTINUE, EXIT_NOT_ACCEPTED};
use gate_core::facts::{Facts, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::gate_id::GateId;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::ledger::{LedgerEvent, ReviewDecision};
use gate_core::machine::{self, MAX_STALL_COUNT};
use gate_core::oracle::{CheckPolicy, CheckProblem};
use gate_core::review::{CriterionStatus, ReviewProgress, RoundDecision};
use gate_core::state::{CheckMeasurement, CheckRun, FindingStatus, LoopOutcome, LoopState, PauseKind};
use gate_core::text::{abbreviate_id, contains_word, to_single_line};
use gate_core::trigger::GateTrigger;
use gate_core::verdict::{CriterionRating, Verdict};
use gate_store::EntryDraft;
use gate_text::forms;

use super::context::StopContext;
use super::reply::get_transition_exit_code;
use super::step::{MAX_REMARK_BYTES, apply_released_tests, require_tested_change};
use crate::checks::CheckedCommit;
use crate::loop_directory::read_loop_text;
use crate::merge_base::{MergedUpstream, describe_patches};
use crate::review::{ReviewInput, ReviewResult, request_review};
use crate::stop_error::StopError;

const MAX_NOTE_BYTES: usize = 800;
const MAX_NOTE_COUNT: usize = 8;

/// Handles a tree that a review has already rejected, unless the builder has a new reply or a check
/// has a new result. Returns whether it recorded an entry, in which case no review is needed.
pub fn reuse_last_verdict(context: &mut StopContext, run: &CheckRun) -> Result<bool, StopError> {
    let state = &context.state;
    let Some(last_review) = state.last_review.as_ref().filter(|_| state.rejected_trees.contains(&run.tree))
    else {
        return Ok(false);
    };
    if last_review.tree != run.tree {
        let note = format!("commit {} undoes all that was done since then", abbreviate_id(&run.commit));
        let entry = EntryDraft::new(LedgerEvent::Paused { kind: PauseKind::RejectedTree });
        context.record_entry(entry.with_exit_code(EXIT_NOT_ACCEPTED).with_note(note))?;
        return Ok(true);
    }
    let has_new_reply = hash_replies(context).is_some_and(|hash| last_review.replies != Some(hash));
    let has_passed = |measurement: &CheckMeasurement| measurement.passed;
    if has_new_reply
        || last_review.measurements.iter().map(has_passed).ne(run.measurements.iter().map(has_passed))
    {
        return Ok(false);
    }
    let (gate, stall_count) = (GateId::Review06.get_gate(), state.counters.stalls + 1);
    let ends_loop = stall_count >= MAX_STALL_COUNT;
    let exit_code = if ends_loop && !state.settings.methodology { EXIT_NOT_ACCEPTED } else { EXIT_CONTINUE };
    let entry = EntryDraft::new(LedgerEvent::Repeated { commit: run.commit.clone() });
    context.record_entry(
        entry.with_refusal(&gate.id.build_refusal("the tree has not changed", "")).with_exit_code(exit_code),
    )?;
    context.add_remark(format!(
        "{} {}: nothing has changed since the last review, so its answer stands. That is stall {stall_count} of the \
         {MAX_STALL_COUNT} that end the loop.{}",
        gate.id,
        gate.name,
        if ends_loop { "" } else { "\n  Fix: commit a change, or answer the review under `## Replies` in your summary" },
    ));
    Ok(true)
}

/// Hashes the parts of the round's summary that ask the reviewer to reconsider. `None` if there are none.
fn hash_replies(context: &StopContext) -> Option<String> {
    let state = &context.state;
    let text = read_loop_text(context.worktree, LoopFile::Round(state.round, RoundFile::Summary));
    let summary = forms::parse_summary(&text);
    let names_finding =
        |line: &&str| state.list_open_findings().any(|finding| contains_word(line, &finding.id));
    let sections = [&summary.replies, &summary.tracker_request, &summary.removed_tests].into_iter().flatten();
    let replies: String = sections.map(String::as_str).chain(text.lines().filter(names_finding)).collect();
    (!replies.is_empty()).then(|| Digest::compute_short_hash(replies))
}

/// Asks the reviewer. Without one, any change counts as the verdict `complete`, and the checks decide.
pub fn run_review(
    context: &StopContext,
    config: &Config,
    checked: &CheckedCommit,
) -> Result<ReviewResult, StopError> {
    let (worktree, state, request) = (context.worktree, &context.state, context.request);
    let policy = CheckPolicy::from_state(state, &config.checks);
    require_tested_change(worktree, state, &policy, &checked.evidence, &checked.run.commit)?;
    if state.settings.reviewer.is_some() {
        let input =
            ReviewInput { checked, queued_tasks: &context.queued_tasks, work_lock: request.work_lock };
        return request_review(worktree, state, config, &input, request.run_context);
    }
    let rate_as_met = |id: &String| CriterionRating {
        id: id.clone(),
        status: CriterionStatus::Met,
        evidence: String::new(),
    };
    let criteria = state.list_required_criteria().map(rate_as_met).collect();
    Ok(ReviewResult {
        verdict: Verdict { criteria, ..Verdict::new(ReviewProgress::Advanced, RoundDecision::Complete) },
        usage: None,
    })
}

/// Records `review`, with the gates that explain where it sends the loop.
pub fn record_verdict(
    context: &mut StopContext,
    config: &Config,
    checked: &mut CheckedCommit,
    ReviewResult { verdict, usage }: ReviewResult,
) -> Result<(), StopError> {
    if !checked.evidence.tests.release_required.is_empty() {
        apply_released_tests(context, config, checked, &verdict)?;
    }
    let (state, policy) = (&context.state, CheckPolicy::from_state(&context.state, &config.checks));
    let comparison = checked.evidence.compare_results(&policy);
    let decision =
        freeze_verdict(context, checked, &checked.evidence.find_blocking_problems(&policy, &[]), &verdict)?;
    let next_state = machine::apply_decision(state, &decision).map_err(anyhow::Error::msg)?;
    let provided = ProvidedFacts {
        decision: Some(&decision),
        next_state: Some(&next_state),
        comparison: Some(&comparison),
        released_tests: Some(&checked.evidence.tests.list_excepted_names()),
        ..ProvidedFacts::default()
    };
    let facts = Facts::from_provided(GateTrigger::Stop, provided);
    let mut causes = evaluate_stage(GateStage::AfterDecision, &facts).err().unwrap_or_default();
    if !causes.undecided.is_empty() || (decision.verdict.is_none() && !decision.checks_passed) {
        // Without a reviewer there is no next round, so failing checks refuse the stop.
        causes.failed.retain(|(gate, _)| gate.id == GateId::Oracle03);
        return Err(causes.into());
    }
    let pause_notes =
        next_state.paused.as_ref().map(|pause| list_pause_notes(pause.kind, state, &decision, &verdict));
    let entry = EntryDraft::new(LedgerEvent::Reviewed(Box::new(decision))).with_refusal(&causes);
    let entry = entry.with_exit_code(get_transition_exit_code(state, &next_state));
    if !causes.failed.is_empty() {
        context.add_remark(causes.format_faults(MAX_REMARK_BYTES));
    }
    if matches!(next_state.get_outcome(), Some(LoopOutcome::Stop | LoopOutcome::Maxiter)) {
        context.add_remark(format!(
            "The last review said: {}",
            to_single_line(&verdict.summary, MAX_NOTE_BYTES)
        ));
    }
    context.record_entry(EntryDraft { notes: pause_notes.unwrap_or(entry.notes), usage, ..entry })
}

/// Freezes the text of `verdict`, and returns the rest in the form that the ledger stores.
fn freeze_verdict(
    context: &StopContext,
    CheckedCommit { run, evidence }: &CheckedCommit,
    problems: &[CheckProblem],
    verdict: &Verdict,
) -> Result<ReviewDecision> {
    let (state, store) = (&context.state, &context.worktree.store);
    let mut criteria = verdict.collect_ratings(state);
    // A criterion that is tied to a failing check cannot be met.
    for id in problems.iter().flat_map(|problem| &problem.check.criteria) {
        let status = criteria.entry(id.clone()).or_insert(state.get_criterion_status(id));
        *status = CriterionStatus::Partial.min(*status);
    }
    for finding in &verdict.findings {
        store.freeze_content(finding.to_frozen_bytes())?;
    }
    let (resolved, refuted) = verdict.list_closed_findings(state, &run.tree);
    let kind = state.get_next_review_kind();
    let upstream =
        MergedUpstream::from_heads(&context.worktree.git, state, std::slice::from_ref(&run.commit))?;
    let recorded_evidence = RecordedEvidence {
        digest: store.freeze_json(&evidence.tests)?,
        upstream: upstream.into_changes(),
        patches: describe_patches(&context.worktree.git, state, &run.commit)?,
        // Only a final review accepts a tree, so the other entries need not repeat the list.
        exceptions: if state.is_next_review_final() { evidence.tests.exceptions.clone() } else { Vec::new() },
    };
    Ok(ReviewDecision {
        kind,
        evidence: Some(recorded_evidence),
        commit: run.commit.clone(),
        tree: run.tree.clone(),
        progress: verdict.progress,
        decision: verdict.decision,
        findings: verdict.number_new_findings(state),
        checks_passed: problems.is_empty() && evidence.tests.release_required.is_empty(),
        replies: hash_replies(context),
        lessons: Digest::compute_short_hash(read_loop_text(context.worktree, LoopFile::Lessons)),
        verdict: state.settings.reviewer.map(|_| store.freeze_json(verdict)).transpose()?,
        criteria,
        resolved,
        refuted,
    })
}

/// Returns what the user must resolve when `decision` pauses the loop.
fn list_pause_notes(
    kind: PauseKind,
    state: &LoopState,
    decision: &ReviewDecision,
    verdict: &Verdict,
) -> Vec<String> {
    let notes: Vec<String> = if kind == PauseKind::NeedsHuman {
        [&verdict.summary].into_iter().chain(&verdict.questions).cloned().collect()
    } else {
        let refuted_findings =
            state.findings.iter().filter(|finding| finding.status == FindingStatus::Refuted);
        let descriptions = refuted_findings.filter_map(|refuted| {
            let reopened = decision.find_reopened_finding(refuted)?;
            let mut findings = verdict.findings.iter();
            let reported =
                findings.find(|finding| Digest::from_content(finding.to_frozen_bytes()) == reopened.text)?;
            Some(format!(
                "{} is back as {}, \"{}\". {}",
                refuted.id, reopened.id, reported.title, reported.detail
            ))
        });
        descriptions.collect()
    };
    notes.iter().take(MAX_NOTE_COUNT).map(|note| to_single_line(note, MAX_NOTE_BYTES)).collect()
}

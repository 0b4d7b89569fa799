//! Requests a review from the reviewer and validates the response.

mod attachments;
mod finished_change;
mod prompt;

use anyhow::{Context, Result};
use gate_checks::RunContext;
use gate_core::config::Config;
use gate_core::engine::evaluate_stage;
use gate_core::evidence::TestEvidence;
use gate_core::facts::{Facts, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::refusal::Refusal;
use gate_core::review::ReviewKind;
use gate_core::sanitize::{mask_json, sanitize_document};
use gate_core::state::{LoopState, to_serialized_name};
use gate_core::text::{to_single_line, truncate_text};
use gate_core::trigger::GateTrigger;
use gate_core::usage::{FailureKind, ModelUsage};
use gate_core::verdict::Verdict;
use gate_hosts::models::{ModelRequest, ModelResponse, RepositorySource};
use gate_store::{LOCK_TOKEN_VARIABLE, WorkLock};
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::json;
use tempfile::NamedTempFile;

use self::attachments::ReviewAttachments;
pub use self::finished_change::{FinishedChange, review_finished_change};
use self::prompt::{list_round_files, render_review_prompt};
use crate::cancellation::run_until_superseded;
use crate::checks::CheckedCommit;
use crate::facts::list_concurrent_changes;
use crate::freeze::list_sealed_project_paths;
use crate::loop_directory::read_loop_text;
use crate::stop_error::{RefusedStop, StopError};
use crate::{Worktree, prompts};

/// The environment variable that gives a reviewer the path of the evidence.
pub const EVIDENCE_VARIABLE: &str = "GATEHOUSE_EVIDENCE";
const MAX_EXCERPT_BYTES: usize = 200;

pub struct ReviewResult {
    pub verdict: Verdict,
    pub usage: Option<ModelUsage>,
}

/// The input of a review, in addition to the loop's state.
pub struct ReviewInput<'a> {
    pub checked: &'a CheckedCommit,
    /// The tasks that are still open in the host's task list.
    pub queued_tasks: &'a [String],
    pub work_lock: &'a WorkLock,
}

struct ReviewerCall<'a> {
    kind: ReviewKind,
    commit: &'a str,
    prompt: &'a str,
    attachments: ReviewAttachments,
    /// The environment variables of the reviewer, besides `GATEHOUSE_REVIEW`.
    variables: Vec<(&'static str, String)>,
}

pub(crate) fn review_plan(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    run_context: &RunContext,
) -> Result<ModelUsage> {
    (run_context.report_progress)("Asking the reviewer whether the plan fits this repository");
    let mut attachments = ReviewAttachments::default();
    let plan = attachments.add_text("plan.md", &worktree.store.load_plan_text(state)?)?;
    let prompt =
        prompts::render_template("plan-review", json!({"plan": plan, "branch": state.local.branch}))?;
    let commit = &worktree.git.read_head_commit()?;
    let call =
        ReviewerCall { kind: ReviewKind::Plan, commit, prompt: &prompt, attachments, variables: Vec::new() };
    let ModelResponse { text: answer, usage } = call_reviewer(worktree, config, &call, run_context);
    let verdict = answer.as_ref().map_or(Err(String::new()), |text| Verdict::from_answer(text, ""));
    let provided =
        ProvidedFacts { answer: Some(&answer), verdict: Some(&verdict), ..ProvidedFacts::default() };
    evaluate_stage(GateStage::ReviewerAnswer, &Facts::from_provided(GateTrigger::Start, provided))?;
    Ok(usage)
}

pub(crate) fn request_review(
    worktree: &Worktree,
    state: &LoopState,
    config: &Config,
    input: &ReviewInput,
    run_context: &RunContext,
) -> Result<ReviewResult, StopError> {
    let kind = state.get_next_review_kind();
    (run_context.report_progress)(&format!(
        "Waiting for the {} review of round {}",
        to_serialized_name(kind),
        state.round
    ));
    let mut attachments = ReviewAttachments::default();
    let prompt = render_review_prompt(worktree, state, config, input, &mut attachments)?;
    let commit = &input.checked.run.commit;
    let evidence_file = write_evidence_file(&input.checked.evidence.tests)?;
    let variables = vec![
        (LOCK_TOKEN_VARIABLE, input.work_lock.token.clone()),
        (EVIDENCE_VARIABLE, evidence_file.path().display().to_string()),
    ];
    let call = ReviewerCall { kind, commit, prompt: &prompt, attachments, variables };
    let ModelResponse { text: answer, usage } =
        run_until_superseded(worktree, state, || call_reviewer(worktree, config, &call, run_context));
    // The reviewer may quote the builder's text from the sanitized prompt or from the original files.
    let builder_text = list_round_files(state).map(|(_, file)| read_loop_text(worktree, file)).concat();
    let builder_text = sanitize_document(&builder_text) + &builder_text;
    let verdict =
        answer.as_ref().map_or(Err(String::new()), |text| Verdict::from_answer(text, &builder_text));
    let concurrent_changes = list_concurrent_changes(worktree, state, commit)?;
    let provided = ProvidedFacts {
        state: Some(state),
        answer: Some(&answer),
        verdict: Some(&verdict),
        concurrent_changes: Some(&concurrent_changes),
        ..ProvidedFacts::default()
    };
    let Err(refusal) =
        evaluate_stage(GateStage::ReviewerAnswer, &Facts::from_provided(GateTrigger::Stop, provided))
    else {
        return Ok(ReviewResult { verdict: verdict.map_err(anyhow::Error::msg)?, usage: Some(usage) });
    };
    let refusal = add_answer_excerpt(refusal, answer.as_deref().ok().filter(|_| verdict.is_err()));
    let answer_failure = concurrent_changes.is_empty().then_some(FailureKind::BadAnswer);
    let reviewer_failure = answer.err().map(|failure| failure.kind).or(answer_failure);
    Err(StopError::Refused(RefusedStop { refusal, reviewer_failure, usage: Some(usage) }))
}

/// Writes `evidence` as JSON, with its secrets masked, to a private file that is deleted on drop.
pub fn write_evidence_file(evidence: &TestEvidence) -> Result<NamedTempFile> {
    let mut json = json!(evidence);
    mask_json(&mut json);
    let file = NamedTempFile::with_suffix(".json").context("cannot create a file for the evidence")?;
    std::fs::write(&file, format!("{json:#}\n")).context("cannot write the evidence")?;
    Ok(file)
}

/// Returns the schema of a verdict without annotations, because the prompt explains the fields.
fn build_verdict_schema() -> Schema {
    let remove_annotations = RecursiveTransform(|schema: &mut Schema| {
        for keyword in ["description", "default", "format", "minimum", "maximum"] {
            schema.remove(keyword);
        }
    });
    let settings = SchemaSettings::default()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.with_transform(remove_annotations).into_generator().into_root_schema_for::<Verdict>()
}

fn call_reviewer(
    worktree: &Worktree,
    config: &Config,
    ReviewerCall { kind, commit, prompt, attachments, variables }: &ReviewerCall,
    run_context: &RunContext,
) -> ModelResponse {
    let variables = [&[("GATEHOUSE_REVIEW", to_serialized_name(*kind))], &variables[..]].concat();
    gate_hosts::models::query_model(&ModelRequest {
        reviewer: &config.reviewer,
        root: &worktree.layout.root,
        source: RepositorySource::Commit(&worktree.layout, commit),
        sealed_paths: &list_sealed_project_paths(worktree, config),
        prompt,
        attachments: &attachments.0,
        schema: Some(build_verdict_schema().as_value()),
        variables: &variables,
        allows_web_search: false,
        timeout: config.reviewer.timeout.min(run_context.get_remaining_time()),
    })
}

/// Adds the start of an unparsable `answer` to the first fault, since it often contains the client's error message.
fn add_answer_excerpt(mut refusal: Refusal, answer: Option<&str>) -> Refusal {
    let first_fault = refusal.failed.iter_mut().flat_map(|(_, faults)| faults).next();
    if let Some((fault, answer)) = first_fault.zip(answer) {
        fault.excerpt = format!(
            "It began: {}",
            to_single_line(&truncate_text(answer.trim_start(), MAX_EXCERPT_BYTES), usize::MAX)
        );
    }
    refusal
}

//! Renders the prompts and views of a loop, and builds their template context.

mod templates;

use std::collections::HashMap;

use anyhow::Result;
use gate_checks::CheckEvidence;
use gate_core::checks::CaseOutcome;
use gate_core::config::Check;
use gate_core::digest::Digest;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::oracle::{CheckPolicy, filter_cases};
use gate_core::sanitize::sanitize_document;
use gate_core::settings::format_goal_section;
use gate_core::state::{CheckMeasurement, Finding, LoopPhase, LoopState, WaiverKind, to_serialized_name};
use gate_core::verdict::Verdict;
use gate_text::plan::generate_plan_from_goal;
use serde::Serialize;
use serde_json::{Value, json};

pub use self::templates::TemplateSet;
use crate::Worktree;
use crate::analysis_tasks::describe_analyses;
use crate::checks::load_checked_commit;
use crate::loop_directory::read_loop_text;
use crate::merge_base::MergedUpstream;
use crate::plan_amendments::find_builder_diff;
use crate::status::to_finding_json;

static TEMPLATES: TemplateSet = TemplateSet::new(&[
    ("amendment", include_str!("../prompts/amendment.md")),
    ("analyze", include_str!("../prompts/analyze.md")),
    ("build", include_str!("../prompts/build.md")),
    ("finalize", include_str!("../prompts/finalize.md")),
    ("instructions", include_str!("../prompts/instructions.md")),
    ("methodology", include_str!("../prompts/methodology.md")),
    ("review", include_str!("../prompts/review.md")),
    ("plan-review", include_str!("../prompts/plan-review.md")),
    ("verdict", include_str!("../prompts/verdict.md")),
    ("tracker", include_str!("../prompts/tracker.md")),
    ("figures", include_str!("../prompts/figures.md")),
]);
const MAX_LISTED_CASES: usize = 10;

/// Renders a prompt or a view, sanitized.
pub(crate) fn render_template(name: &str, context: impl Serialize) -> Result<String> {
    Ok(sanitize_document(&TEMPLATES.render_template(name, context)?))
}

pub fn load_verdicts(worktree: &Worktree, state: &LoopState) -> Result<Vec<Verdict>> {
    state.verdicts.iter().map(|reference| worktree.store.load_frozen_json(&reference.text)).collect()
}

/// Returns each finding as JSON: its frozen text with its id, status and round.
pub fn load_findings(worktree: &Worktree, state: &LoopState) -> Result<Vec<Value>> {
    let load_finding =
        |finding: &Finding| Ok(to_finding_json(finding, &worktree.store.load_frozen_json(&finding.text)?));
    state.findings.iter().map(load_finding).collect()
}

/// Builds the JSON value that the prompt and view templates receive.
pub(crate) fn build_template_context(worktree: &Worktree, state: &LoopState) -> Result<Value> {
    let plan = worktree.store.load_plan(state)?;
    let config = worktree.store.load_config(state)?;
    let verdicts = load_verdicts(worktree, state)?;
    let ratings = verdicts.iter().flat_map(|verdict| &verdict.criteria);
    let latest_evidence: HashMap<_, _> =
        ratings.map(|rating| (rating.id.trim().to_lowercase(), &rating.evidence)).collect();
    let criteria = plan.criteria.iter().map(|criterion| {
        let id = &criterion.id;
        let is_waived = state.is_waived(WaiverKind::Criterion, id);
        let status =
            if is_waived { "waived".into() } else { to_serialized_name(state.get_criterion_status(id)) };
        json!({
            "id": id,
            "text": criterion.text,
            "optional": criterion.optional,
            "status": status,
            "evidence": latest_evidence.get(&id.to_lowercase()),
        })
    });
    let answers = state
        .answers
        .iter()
        .map(|answer| worktree.store.load_frozen_text(answer))
        .collect::<Result<Vec<_>>>()?;
    let pending_decisions = plan
        .decisions
        .iter()
        .filter(|decision| decision.pending)
        .map(|decision| format!("{}: {}", decision.id, decision.text));
    let format_round_path = |file| LoopFile::Round(state.round, file).to_string();
    let check_run = state.last_run.as_ref().unwrap_or(&state.kept).clone();
    let policy = CheckPolicy::from_state(state, &config.checks);
    let find_base = || {
        MergedUpstream::from_heads(&worktree.git, state, std::slice::from_ref(&check_run.commit))?
            .merge_into(&state.settings.base)
    };
    Ok(json!({
        "state": state,
        "base": (state.phase == LoopPhase::Finalize).then(find_base).transpose()?,
        "goal": plan.goal,
        "frozen": format_goal_section(&plan),
        "criteria": criteria.collect::<Vec<_>>(),
        "tasks": plan.tasks,
        "analyses": describe_analyses(worktree, state, &plan),
        "decisions": pending_decisions.collect::<Vec<_>>(),
        "findings": load_findings(worktree, state)?,
        "last": verdicts.last(),
        "notes": verdicts.iter().flat_map(|verdict| &verdict.tracker_notes).collect::<Vec<_>>(),
        "answers": answers,
        "checks": describe_checks(&policy, &load_checked_commit(worktree, state, &policy, check_run)?.evidence),
        "protect": config.protect.get_lists().concat(),
        "allow_lists": config.allow.get_lists(),
        "config": config,
        "contract": format_round_path(RoundFile::Contract),
        "summary": format_round_path(RoundFile::Summary),
        "question": format_round_path(RoundFile::Question),
        "is_goal_only": Digest::from_content(generate_plan_from_goal(&plan.goal)) == state.settings.plan,
        "amendment": find_builder_diff(worktree, state),
        "has_lessons": !gate_text::lessons::parse_lessons(&read_loop_text(worktree, LoopFile::Lessons)).is_empty(),
    }))
}

/// Renders the builder's instructions for the current phase.
pub fn render_builder_prompt(worktree: &Worktree, state: &LoopState) -> Result<String> {
    render_template(select_builder_template(state), build_template_context(worktree, state)?)
}

pub(crate) fn select_builder_template(state: &LoopState) -> &'static str {
    match state.phase {
        LoopPhase::Finalize => "finalize",
        LoopPhase::Methodology => "methodology",
        _ => "build",
    }
}

/// Returns the template values of the gating checks. A sealed check omits its command and its test cases.
pub(crate) fn describe_checks(policy: &CheckPolicy, evidence: &CheckEvidence) -> Value {
    let blocking_problems = evidence.compare_results(policy).find_blocking_problems(&[]);
    let measurements = evidence.current.compute_measures(&policy.checks);
    let describe_check = |(check, measurement): (&Check, &CheckMeasurement)| {
        let result = evidence.current.find_result(check).filter(|_| !check.sealed);
        let list_cases = |case| result.into_iter().flat_map(move |result| filter_cases(result, case));
        json!({
            "name": check.name,
            "run": (!check.sealed).then_some(&check.run),
            "format": check.format,
            "criteria": check.criteria,
            "passed": measurement.passed,
            "red": blocking_problems.iter().any(|problem| problem.check == check),
            "value": measurement.value.map(|value| value.to_string()),
            "failed": list_cases(CaseOutcome::Failed).count(),
            "skipped": list_cases(CaseOutcome::Skipped).count(),
            "failing": list_cases(CaseOutcome::Failed).take(MAX_LISTED_CASES).collect::<Vec<_>>(),
        })
    };
    policy.checks.iter().zip(&measurements).filter(|(check, _)| check.gate).map(describe_check).collect()
}

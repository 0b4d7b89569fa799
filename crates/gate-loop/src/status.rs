//! Builds the loop status that `gatehouse status` prints as text or JSON.

use anyhow::Result;
use gate_core::isolation::IsolationSettings;
use gate_core::ledger::LedgerEvent;
use gate_core::settings::{GuardedFile, GuardedFileRole};
use gate_core::state::{
    CheckMeasurement, Finding, LoopOutcome, LoopOwner, LoopState, Waiver, to_serialized_name,
};
use gate_core::verdict::ReportedFinding;
use gate_os::disk;
use gate_store::LoadResult;
use gate_store::report_texts::PlanText;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::Worktree;
use crate::always_on::is_always_on;
use crate::guarded_files::is_file_altered;
use crate::prompts::load_findings;
use crate::published_loops::PublishedLoop;

pub const HEAD_CHANGED_NOTICE: &str = "HEAD is no longer the accepted tree. `gatehouse verify` accepts the \
    same patch on a newer base; any other change needs a new loop.";
const ACTIVITY_FILE_NAME: &str = "activity";

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct LoopStatus {
    pub phase: String,
    pub round: u32,
    pub paused: Option<String>,
    pub outcome: Option<LoopOutcome>,
    pub accepted_tree: Option<String>,
    /// Whether the tree of HEAD is `accepted_tree`. `None` if no tree is accepted.
    pub head_is_accepted: Option<bool>,
    pub criteria: Vec<CriterionSummary>,
    #[serde(rename = "loop")]
    pub id: Option<String>,
    /// The ref from which the loop was read, or `None` if it is in this worktree's ledger.
    pub record: Option<String>,
    pub goal: Option<String>,
    pub max_rounds: Option<u32>,
    /// The reviewer's kind, or `unreviewed`.
    pub reviewer: Option<String>,
    pub unreviewed: bool,
    pub quick: bool,
    /// The plan and config files whose edits take effect only after `amend`.
    pub awaiting_amend: Vec<String>,
    /// `None` if there is no loop, or it ended under version 0.1.0.
    pub isolation: Option<IsolationSettings>,
    pub owner: Option<&'static str>,
    /// Whether the last stop was deferred because background tasks were running.
    pub parked: bool,
    /// Whether the config enables `always_on`, which applies only while no loop is active.
    pub always_on: bool,
    pub stalls: u32,
    pub checks: Vec<CheckMeasurement>,
    /// The gating checks that have only an exit code.
    pub exit_only_checks: Vec<ExitOnlyCheck>,
    #[schemars(with = "Vec<FindingSummary<'static>>")]
    pub findings: Vec<serde_json::Value>,
    pub waivers: Vec<Waiver>,
    /// The current step of a running stop.
    pub activity: Option<String>,
    /// The reason that the store failed its integrity checks, if it did.
    pub damage: Option<String>,
    #[serde(skip)]
    pub state: Option<LoopState>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct CriterionSummary {
    pub id: String,
    pub text: String,
    pub status: String,
    pub optional: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ExitOnlyCheck {
    pub name: String,
    /// Names the settings with which the check would report its cases.
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
struct FindingSummary<'a> {
    #[serde(flatten)]
    text: &'a ReportedFinding,
    id: &'a str,
    #[serde(rename = "fate")]
    status: gate_core::state::FindingStatus,
    round: u32,
}

impl CriterionSummary {
    /// Each `text` is empty if `plan` is `None`.
    pub fn list_from_state(state: &LoopState, plan: Option<&PlanText>) -> Vec<Self> {
        let summarize_criterion = |id: &String| Self {
            id: id.clone(),
            text: plan.and_then(|plan| plan.criteria.get(id)).cloned().unwrap_or_default(),
            status: state.format_criterion_status(id),
            optional: state.settings.optional.contains(id),
        };
        state.settings.criteria.iter().map(summarize_criterion).collect()
    }
}

impl LoopStatus {
    pub fn without_loop() -> Self {
        Self { phase: "none".into(), ..Self::default() }
    }

    /// Sets the fields that need no store.
    fn from_state(worktree: &Worktree, state: &LoopState, plan: Option<&PlanText>) -> Self {
        let is_gating = |measurement: &&CheckMeasurement| {
            state.settings.checks.iter().any(|check| check.gate && check.name == measurement.name)
        };
        let last_run = state.last_run.as_ref().unwrap_or(&state.kept);
        Self {
            phase: to_serialized_name(state.phase),
            round: state.round,
            paused: state.paused.as_ref().map(ToString::to_string),
            outcome: state.outcome,
            accepted_tree: state.accepted_tree.clone(),
            head_is_accepted: state.accepted_tree.as_deref().map(|tree| is_head_tree(worktree, tree)),
            criteria: CriterionSummary::list_from_state(state, plan),
            id: Some(state.id.clone()),
            goal: plan.map(|plan| plan.goal.clone()),
            max_rounds: Some(state.settings.max_rounds),
            reviewer: Some(state.settings.reviewer.map_or("unreviewed".into(), to_serialized_name)),
            unreviewed: state.settings.reviewer.is_none(),
            quick: state.settings.quick,
            isolation: state.settings.isolation,
            owner: Some(match state.owner {
                LoopOwner::Unclaimed => "unclaimed",
                LoopOwner::Session(_) => "session",
                LoopOwner::Driver => "driver",
            }),
            always_on: is_always_on(worktree),
            stalls: state.counters.stalls,
            checks: last_run.measurements.iter().filter(is_gating).cloned().collect(),
            waivers: state.waivers.clone(),
            state: Some(state.clone()),
            ..Self::default()
        }
    }
}

/// Stores `activity`, the current step of a stop, for `status` and `watch` to display.
pub fn record_activity(worktree: &Worktree, activity: &str) {
    let _ = disk::write_atomically(&worktree.store.get_path(ACTIVITY_FILE_NAME), activity);
}

/// Returns false also if HEAD names no commit.
pub fn is_head_tree(worktree: &Worktree, tree: &str) -> bool {
    let head_tree = worktree.git.read_head_commit().and_then(|commit| worktree.git.get_tree_id(&commit));
    head_tree.is_ok_and(|head_tree| head_tree == tree)
}

fn is_parked(worktree: &Worktree, state: &LoopState) -> bool {
    let load_last_entry = || worktree.store.list_loop_entries(&state.id).ok()?.pop();
    state.parking.stops > 0 && load_last_entry().is_some_and(|entry| entry.event == LedgerEvent::Parked)
}

fn list_edited_inputs(worktree: &Worktree, state: &LoopState) -> Vec<String> {
    let is_input = |file: &&GuardedFile| matches!(file.role, GuardedFileRole::Plan | GuardedFileRole::Config);
    let inputs = state.local.guarded_files.iter().filter(|_| state.is_active()).filter(is_input);
    inputs.filter(|file| is_file_altered(worktree, file)).map(|file| file.path.to_string()).collect()
}

pub fn get_loop_status(worktree: &Worktree) -> Result<LoopStatus> {
    let (state, damage) = match worktree.store.load_state() {
        LoadResult::Empty => {
            return Ok(LoopStatus { always_on: is_always_on(worktree), ..LoopStatus::without_loop() });
        }
        LoadResult::Valid(state) => (*state, None),
        LoadResult::Damaged(damage) => {
            (worktree.store.replay_state().unwrap_or_default(), Some(damage.reason))
        }
    };
    let plan = worktree.store.load_plan(&state).ok().map(PlanText::from);
    let read_activity = || disk::read_document(&worktree.store.get_path(ACTIVITY_FILE_NAME)).ok().flatten();
    let config = worktree.store.load_config(&state).ok();
    // A loop that version 0.1.0 started has no stored isolation, and its stops use that of its config.
    let compute_isolation = || {
        let config = config.as_ref().filter(|_| state.is_active())?;
        Some(gate_checks::get_effective_isolation(&config.isolation))
    };
    let exit_only_checks = config.iter().flat_map(|config| &config.checks).filter_map(|check| {
        Some(ExitOnlyCheck {
            name: check.name.clone(),
            message: gate_checks::describe_exit_only_check(check)?,
        })
    });
    let damage_message = damage.as_ref().map(|reason| format!("the state is damaged: {reason}"));
    Ok(LoopStatus {
        paused: damage_message.or(state.paused.as_ref().map(ToString::to_string)),
        isolation: state.settings.isolation.or_else(compute_isolation),
        awaiting_amend: list_edited_inputs(worktree, &state),
        parked: is_parked(worktree, &state),
        exit_only_checks: exit_only_checks.collect(),
        findings: load_findings(worktree, &state).unwrap_or_default(),
        activity: worktree.store.is_work_locked().then(read_activity).flatten(),
        damage,
        ..LoopStatus::from_state(worktree, &state, plan.as_ref())
    })
}

/// Like [`get_loop_status`], but prefers the loop that was published with `--report` for HEAD, if the worktree's
/// ledger has none for it. Does not fetch.
pub fn get_local_or_published_status(worktree: &Worktree) -> Result<LoopStatus> {
    let status = get_loop_status(worktree)?;
    if status.damage.is_some() || worktree.git.open_repository().is_err() {
        return Ok(status);
    }
    let Some(PublishedLoop { ref_name, history, texts }) =
        PublishedLoop::find_for_head(worktree, status.state.as_ref(), true)?
    else {
        return Ok(status);
    };
    let (state, texts) = (history.state, texts.unwrap_or_default());
    let findings = state
        .findings
        .iter()
        .filter_map(|finding| Some(to_finding_json(finding, texts.findings.get(&finding.text)?)));
    Ok(LoopStatus {
        record: Some(ref_name),
        findings: findings.collect(),
        ..LoopStatus::from_state(worktree, &state, texts.plans.get(&state.settings.plan))
    })
}

/// Adds the id, status and round of `finding` to the reviewer's text.
pub(crate) fn to_finding_json(finding: &Finding, text: &ReportedFinding) -> serde_json::Value {
    json!(FindingSummary { text, id: &finding.id, status: finding.status, round: finding.round })
}

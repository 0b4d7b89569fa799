//! Describes what a verified loop was asked to do, and which users acted on it.

use gate_core::state::{LoopState, to_serialized_name};
use gate_core::text::to_single_line;
use gate_core::user_action::{UserAction, UserActionKind, format_author};
use gate_loop::Worktree;
use gate_loop::status::CriterionSummary;
use gate_store::report_texts::{PlanText, ReportTexts};
use schemars::JsonSchema;
use serde::Serialize;

const MAX_TEXT_BYTES: usize = 300;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanSource {
    /// The frozen plan, which matches the record's digest.
    Frozen,
    /// The ref of `publish --report`, which no digest or signature covers.
    Published,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct LoopDescription {
    /// `None`, like `plan_source`, if the record is refused or the plan's text is unavailable.
    pub goal: Option<String>,
    pub plan_source: Option<PlanSource>,
    pub criteria: Vec<CriterionSummary>,
    pub user_actions: Vec<UserAction>,
}

fn load_plan(worktree: &Worktree, state: &LoopState) -> Option<(PlanText, PlanSource)> {
    if let Ok(plan) = worktree.store.load_plan(state) {
        return Some((plan.into(), PlanSource::Frozen));
    }
    // The texts decide nothing, so a broken report does not fail the verification.
    let mut texts = ReportTexts::from_ref(worktree.git.open_repository().ok()?, &state.id).ok()??;
    Some((texts.plans.remove(&state.settings.plan)?, PlanSource::Published))
}

impl LoopDescription {
    pub(super) fn add_plan(&mut self, worktree: &Worktree, state: &LoopState) {
        let (plan, plan_source) = load_plan(worktree, state).unzip();
        self.criteria = CriterionSummary::list_from_state(state, plan.as_ref());
        (self.goal, self.plan_source) = (plan.map(|plan| plan.goal), plan_source);
    }

    /// Formats the goal, each criterion, and each user action except waivers.
    pub fn format_lines(&self) -> Vec<String> {
        let mut lines = vec![match &self.goal {
            Some(goal) => {
                let note =
                    if self.plan_source == Some(PlanSource::Published) { ", as published" } else { "" };
                format!("goal{note}: {}", to_single_line(goal, MAX_TEXT_BYTES))
            }
            None => "the goal and criteria are not published; `gatehouse publish --report` adds them".into(),
        }];
        lines.extend(self.criteria.iter().filter(|_| self.goal.is_some()).map(|criterion| {
            let statement = to_single_line(criterion.text.lines().next().unwrap_or_default(), MAX_TEXT_BYTES);
            format!("criterion {}, reported as {}: {statement}", criterion.id, criterion.status)
        }));
        let actions = self.user_actions.iter().filter(|action| action.action != UserActionKind::Waived);
        lines.extend(actions.map(|action| {
            let verb = to_serialized_name(action.action);
            format!("{verb} by {}, in round {}", format_author(action.author.as_deref()), action.round)
        }));
        lines
    }
}

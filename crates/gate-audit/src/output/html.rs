//! Writes the page of `audit --html`. Each repository is rendered separately, which bounds memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use gate_core::state::LoopPause;
use gate_core::user_action::{UserAction, UserActionKind};
use gate_report::TemplateRenderer;
use serde_json::{Value, json};

use super::get_gate_name_and_rule;
use crate::breakdown::GroupTotals;
use crate::commits::{CommitStatus, CommitSummary};
use crate::totals::{AuditTotals, LoopSummary};

/// The maximum length of each list of a repository.
pub const MAX_LISTED_ITEMS: usize = 20;
const TEMPLATE_NAME: &str = "audit.html";

/// Lists the gates in `counts`, most frequent first.
fn list_gates(counts: &BTreeMap<String, u64>) -> Vec<Value> {
    let mut gates: Vec<_> = counts.iter().collect();
    gates.sort_by_key(|(_, count)| Reverse(**count));
    gates
        .into_iter()
        .map(|(id, count)| json!({"id": id, "name": get_gate_name_and_rule(id).0, "count": count}))
        .collect()
}

fn build_row(label: impl ToString, group: &GroupTotals) -> Value {
    json!({"label": label.to_string(), "totals": group.activity, "gates": list_gates(&group.gates).first()})
}

/// The lists of one repository, newest first.
#[derive(Default)]
struct RepositoryItems<'a> {
    /// Each loop with the reason for its pause.
    open_loops: Vec<(&'a LoopSummary, Option<String>)>,
    actions: Vec<(&'a str, &'a UserAction)>,
    unrecorded_commits: Vec<&'a CommitSummary>,
}

fn group_by_repository(totals: &AuditTotals) -> BTreeMap<&str, RepositoryItems<'_>> {
    let mut groups: BTreeMap<&str, RepositoryItems> = BTreeMap::new();
    for summary in totals.loops.iter().rev() {
        let items = groups.entry(summary.source.as_str()).or_default();
        let pause_reason = summary.paused.map(|kind| LoopPause { kind, detail: String::new() }.to_string());
        items.open_loops.extend(summary.outcome.is_none().then_some((summary, pause_reason)));
        let actions = summary.user_actions.iter().rev().filter(|action| {
            matches!(
                action.action,
                UserActionKind::Waived | UserActionKind::Amended | UserActionKind::Cancelled
            )
        });
        items.actions.extend(actions.map(|action| (summary.id.as_str(), action)));
    }
    for summary in
        totals.commits.iter().flatten().filter(|summary| summary.status == CommitStatus::Unrecorded)
    {
        groups.entry(summary.repository.as_str()).or_default().unrecorded_commits.push(summary);
    }
    groups
}

fn take_listed<T>(items: &[T]) -> &[T] {
    &items[..items.len().min(MAX_LISTED_ITEMS)]
}

/// `range` is the value of `--commits`.
pub fn write_audit_page(output: &mut dyn Write, totals: &AuditTotals, range: Option<&str>) -> Result<()> {
    let (renderer, breakdown) = (TemplateRenderer::for_html()?, &totals.breakdown);
    let mut write_part = |context: Value| -> Result<()> {
        Ok(output.write_all(renderer.render_template(TEMPLATE_NAME, &context)?.as_bytes())?)
    };
    let repositories =
        breakdown.repositories.iter().map(|(name, repository)| build_row(name, &repository.totals));
    write_part(json!({
        "part": "overview",
        "totals": breakdown.overall,
        "problems": totals.problems,
        "gates": list_gates(&totals.gates),
        "repositories": repositories.collect::<Vec<_>>(),
        "weeks": breakdown.weeks.iter().rev().map(|(week, group)| build_row(week, group)).collect::<Vec<_>>(),
    }))?;
    let mut groups = group_by_repository(totals);
    for (name, repository) in &breakdown.repositories {
        let items = groups.remove(name.as_str()).unwrap_or_default();
        let weeks = repository
            .weeks
            .iter()
            .rev()
            .map(|(week, totals)| json!({"label": week, "totals": totals, "gates": null}));
        write_part(json!({
            "part": "repository",
            "name": name,
            "is_expanded": breakdown.repositories.len() <= 3,
            "totals": repository.totals.activity,
            "gates": list_gates(&repository.totals.gates),
            "weeks": weeks.collect::<Vec<_>>(),
            "open_loops": take_listed(&items.open_loops),
            "open_loop_count": items.open_loops.len(),
            "actions": take_listed(&items.actions),
            "action_count": items.actions.len(),
            "commits": take_listed(&items.unrecorded_commits),
        }))?;
    }
    write_part(json!({"part": "footer", "range": range, "time": gate_os::clock::get_time_millis()}))
}

//! Implements `gatehouse status`.

use std::fmt::Write;

use anyhow::Result;
use gate_core::isolation::IsolationSettings;
use gate_core::state::to_serialized_name;
use gate_core::text::to_single_line;
use gate_loop::Worktree;
use gate_loop::ending::{format_outcome_message, write_pending_views};
use gate_loop::status::{HEAD_CHANGED_NOTICE, LoopStatus, get_local_or_published_status, get_loop_status};
use gate_loop::stop::format_pause_notice;
use schemars::JsonSchema;
use serde::Serialize;

use super::always_on::ALWAYS_ON_NOTICE;
use crate::context::{CommandContext, CommandOutput};

const PARKED_NOTICE: &str =
    "The last stop was put off for background work. Once that has ended, tell your agent to go on.";

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Print one line, for a host's status line; nothing if no loop has run
    #[arg(long)]
    line: bool,
    /// List the latest loop of every worktree of this repository
    #[arg(long, conflicts_with = "line")]
    all: bool,
}

/// The JSON of `gatehouse status`, which is an array under `--all`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum StatusReport<'a> {
    Single(&'a LoopStatus),
    All(Vec<WorktreeStatus>),
}

#[derive(Serialize, JsonSchema)]
pub struct WorktreeStatus {
    /// The absolute path of the worktree's root.
    worktree: String,
    branch: String,
    #[serde(flatten)]
    status: LoopStatus,
}

pub fn show_status(args: &StatusArgs, context: &CommandContext) -> Result<CommandOutput> {
    if args.all {
        return list_all_loops(context);
    }
    let get_status = if args.line { get_loop_status } else { get_local_or_published_status };
    let status =
        context.open_worktree().map_or(Ok(LoopStatus::without_loop()), |worktree| get_status(&worktree))?;
    let mut text = if args.line { format_status_line(&status) } else { format_full_status(&status)? };
    if status.always_on && !args.line {
        text = format!("{}\n{ALWAYS_ON_NOTICE}", text.trim_end());
    }
    Ok(CommandOutput::new(text, StatusReport::Single(&status)))
}

fn list_all_loops(context: &CommandContext) -> Result<CommandOutput> {
    let current_worktree = context.open_worktree()?;
    let mut roots = current_worktree.git.list_other_worktrees();
    roots.push(current_worktree.layout.root);
    roots.sort();
    let (mut text, mut loops) = (String::new(), Vec::new());
    for root in roots {
        // A bare repository's parent and a removed worktree are not the root of a worktree.
        let Some(worktree) = Worktree::find_enclosing(&root).ok().filter(|found| found.layout.root == root)
        else {
            continue;
        };
        write_pending_views(&worktree);
        let status = get_loop_status(&worktree)?;
        let Some(state) = &status.state else { continue };
        let (branch, summary) = (state.local.branch.clone(), format_status_line(&status));
        let summary = summary.trim_start_matches("gatehouse: ");
        writeln!(text, "{}", to_single_line(&format!("{root} [{branch}]: {summary}"), usize::MAX))?;
        status.paused.iter().try_for_each(|reason| writeln!(text, "  {}", to_single_line(reason, 200)))?;
        loops.push(WorktreeStatus { worktree: root.into(), branch, status });
    }
    let text = if loops.is_empty() { "No loop has run in any worktree.".into() } else { text };
    Ok(CommandOutput::new(text, StatusReport::All(loops)))
}

fn format_status_line(status: &LoopStatus) -> String {
    let Some(state) = &status.state else { return String::new() };
    if let Some(optimize) = state.settings.optimize {
        let stage = if state.is_active() { "optimizing" } else { "optimize ended" };
        return format!("gatehouse: {stage} · {} of {} steps used", state.round, optimize.budget);
    }
    let met_count = status.criteria.iter().filter(|criterion| criterion.status == "met").count();
    let stage = match status.outcome {
        Some(outcome) => to_serialized_name(outcome),
        None if status.paused.is_some() => format!("paused in round {}", status.round),
        None if status.parked => format!("parked in round {}", status.round),
        None => format!("{}, round {}", status.phase, status.round),
    };
    let mut parts = vec![format!("gatehouse: {stage}"), format!("{met_count}/{} met", status.criteria.len())];
    let counts = [
        (status.checks.iter().filter(|check| !check.passed).count(), "red"),
        (state.list_open_findings().count(), "open"),
    ];
    parts.extend(
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, label)| format!("{count} {label}")),
    );
    parts.extend(status.unreviewed.then(|| "unreviewed".into()));
    parts.extend((status.head_is_accepted == Some(false)).then(|| "HEAD changed".into()));
    parts.extend((!status.awaiting_amend.is_empty()).then(|| "an edit awaits amend".into()));
    parts.join(" · ")
}

fn format_full_status(status: &LoopStatus) -> Result<String> {
    let Some(state) = &status.state else {
        return Ok("No loop has run here. Start one with `gatehouse start PLAN`, or fetch a published one with `gatehouse report`.".into());
    };
    if let Some(reason) = &status.damage {
        return Ok(format!(
            "The loop's state is damaged: {reason}.\nRun `gatehouse resume` to rebuild it, or `gatehouse cancel`."
        ));
    }
    let mut text = format_status_line(status) + "\n";
    status.goal.iter().try_for_each(|goal| writeln!(text, "\nGoal: {}\n", to_single_line(goal, 300)))?;
    for criterion in &status.criteria {
        let statement = to_single_line(criterion.text.lines().next().unwrap_or_default(), 100);
        writeln!(text, "  {:8} {}: {statement}", criterion.status, criterion.id)?;
    }
    for check in &status.checks {
        writeln!(text, "  {:8} check {}", if check.passed { "passes" } else { "fails" }, check.name)?;
    }
    for finding in
        status.findings.iter().filter(|finding| finding["fate"] == "open" || finding["fate"] == "queued")
    {
        let format_field = |name: &str| to_single_line(finding[name].as_str().unwrap_or_default(), 100);
        writeln!(
            text,
            "  {:8} {} P{}: {}",
            format_field("fate"),
            format_field("id"),
            finding["priority"],
            format_field("title")
        )?;
    }
    for path in &status.awaiting_amend {
        let path = to_single_line(path, 300);
        writeln!(
            text,
            "\n`{path}` is edited. `gatehouse amend` adopts the edit, and `gatehouse restore` undoes it."
        )?;
    }
    for check in &status.exit_only_checks {
        writeln!(text, "\n{}", to_single_line(&check.message, 2000))?;
    }
    if let Some(weakness) = status.isolation.and_then(IsolationSettings::describe_weakness) {
        writeln!(text, "\nWeaker isolation: {weakness}.")?;
    }
    if let Some(ref_name) = &status.record {
        writeln!(text, "\nNo loop is active here. This is {ref_name}, as its author published it.")?;
    }
    let notice = match &state.paused {
        _ if status.record.is_some() && state.accepted_tree.is_none() => {
            status.paused.as_ref().map(|reason| format!("Paused: {reason}."))
        }
        Some(pause) => Some(format_pause_notice(pause)),
        None if status.head_is_accepted == Some(false) => {
            Some(format!("{}\n{HEAD_CHANGED_NOTICE}", format_outcome_message(state)))
        }
        None if !state.is_active() => Some(format_outcome_message(state)),
        None => status.activity.clone().or(status.parked.then(|| PARKED_NOTICE.into())),
    };
    Ok(text + "\n" + &notice.unwrap_or_default())
}

//! Formats the output of the planning commands that write files.

use std::fmt::Write;

use anyhow::{Context as _, Result};
use camino::Utf8Path;
use gate_core::text::quote_shell_word;
use gate_loop::start::StartOptions;
use gate_planning::PlanningOutcome;
use gate_planning::publish::PublishedPlan;
use serde_json::json;

use super::options::{ReviewerOptions, is_called_by_agent};
use crate::commands::start;
use crate::context::{CommandContext, CommandOutput};

pub fn to_relative_path<'a>(path: &'a Utf8Path, context: &CommandContext) -> &'a str {
    path.strip_prefix(&context.cwd).unwrap_or(path).as_str()
}

pub fn format_backup_notice(backup_path: &Utf8Path, context: &CommandContext) -> String {
    format!("Kept the earlier version as {}\n", to_relative_path(backup_path, context))
}

/// Formats the user's next command on `path`: `slash_command` in Claude Code, otherwise `subcommand`.
pub fn format_next_command(
    slash_command: &str,
    subcommand: &str,
    path: &str,
    context: &CommandContext,
) -> String {
    match context.slash_command_session.is_some() || context.detect_agent_shell() == Some("CLAUDECODE") {
        true => format!("`/gatehouse:{slash_command} {}`", quote_shell_word(path)),
        false => format!("`gatehouse {subcommand} {}`", quote_shell_word(path)),
    }
}

/// Formats the result of `step`, and starts the loop if `auto_start` is set and the plan is ready.
pub fn report_planning_step(
    step: PlanningOutcome,
    reviewer: &ReviewerOptions,
    context: &CommandContext,
) -> Result<CommandOutput> {
    let published = match step {
        PlanningOutcome::Instructions(text) => {
            return Ok(CommandOutput::new(&text, json!({"instructions": text})));
        }
        PlanningOutcome::Done(published) => published,
    };
    let PublishedPlan { path, plan, translation, ledger, replaced, options: wishes, .. } = &*published;
    let written_paths = [Some(path), translation.as_ref(), ledger.as_ref()].into_iter().flatten();
    let mut text: String =
        written_paths.map(|path| format!("Wrote {}\n", to_relative_path(path, context))).collect();
    text.extend(replaced.iter().map(|backup_path| format_backup_notice(backup_path, context)));
    let mut json = json!(published);
    match published.find_auto_start_blocker() {
        None if wishes.auto_start => {
            let mut reviewer_overrides = reviewer.to_config_table();
            // `--timeout` applies to planning only, not to the loop's reviews.
            reviewer_overrides.remove("timeout");
            let options = toml::Table::from_iter([
                ("reviewer".into(), reviewer_overrides.into()),
                ("skip_quiz".into(), true.into()),
            ]);
            let start_options = StartOptions {
                plans: vec![path.clone()],
                config_overrides: options,
                owner: context.get_loop_owner(),
                ..StartOptions::default()
            };
            let started = start::start_loop(start_options, context)
                .with_context(|| format!("{path} is written, but its loop did not start"))?;
            json["started"] = started.json;
            return Ok(CommandOutput::new(text + &started.text, json));
        }
        Some(reason) if wishes.auto_start => writeln!(text, "The loop was not started: {reason}.")?,
        _ => {}
    }
    write!(text, "\n{}", super::format_criteria(plan))?;
    for decision in plan.decisions.iter().filter(|decision| decision.pending) {
        writeln!(text, "{}: {}\n", decision.id, decision.text)?;
    }
    plan.warnings.iter().try_for_each(|warning| writeln!(text, "Warning: {warning}"))?;
    let path = to_relative_path(path, context);
    write!(
        text,
        "To change or settle something, write `CMT: your words ENDCMT` in the plan, then: {}\nTo begin the work: {}",
        format_next_command("refine", "plan refine", path, context),
        format_next_command("start", "start", path, context),
    )?;
    if is_called_by_agent(context) {
        text += "\n\nPass this on to the user, and end your turn. Starting the work is their decision.";
    }
    Ok(CommandOutput::new(text, json))
}

//! Implements `gatehouse plan check`, which prints a plan as `start` parses it.

use std::fmt::Write;

use anyhow::Result;
use camino::Utf8Path;
use gate_core::text::to_single_line;
use gate_text::plan::Plan;

use crate::context::CommandOutput;

pub fn check_plan(path: &Utf8Path, as_json: bool) -> Result<CommandOutput> {
    let mut plan = gate_text::plan::parse_plan(&gate_planning::files::read_document(path)?);
    if !plan.has_content {
        plan.warnings
            .insert(0, "it contains only headings and placeholders, so `start` will refuse it".into());
    }
    if as_json {
        // Serializes directly to text, because a `serde_json::Value` uses about 1 KB per criterion.
        return Ok(CommandOutput::new(gate_audit::output::format_json(&plan)?, ()));
    }
    let mut text = format!("Goal: {}\n\n{}", to_single_line(&plan.goal, 600), format_criteria(&plan));
    for task in plan.tasks.iter().filter(|task| task.analyze) {
        writeln!(text, "For the reviewer's model: {}: {}", task.id, to_single_line(&task.text, 200))?;
    }
    if !plan.files.is_empty() {
        writeln!(text, "Only these may change: {}", plan.files.join(", "))?;
    }
    plan.warnings.iter().try_for_each(|warning| writeln!(text, "Warning: {warning}"))?;
    Ok(CommandOutput::new(text, ()))
}

/// Formats `plan.criteria` with their check commands, so that the user sees each command before it runs.
pub fn format_criteria(plan: &Plan) -> String {
    let mut text = format!("Criteria:{}\n", if plan.criteria.is_empty() { " none" } else { "" });
    for criterion in &plan.criteria {
        let optional = if criterion.optional { " (optional)" } else { "" };
        let statement = criterion.text.lines().next().unwrap_or_default();
        text += &format!("  {}{optional}: {}\n", criterion.id, to_single_line(statement, 200));
        text.extend(criterion.checks.iter().map(|check| format!("    Runs: {check}\n")));
    }
    text + "\n"
}

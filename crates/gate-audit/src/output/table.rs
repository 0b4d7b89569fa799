//! Writes entries and totals as plain-text tables.

use std::io::{self, Write};
use std::time::Duration;

use gate_core::state::to_serialized_name;
use gate_core::text::{abbreviate_id, to_single_line};
use gate_core::timestamp::format_timestamp;
use gate_core::usage::UsageTotals;
use gate_core::user_action::format_author;

use super::{
    AuditReport, InvariantResult, LogItem, LogWriter, MAX_LINE_BYTES, describe_exit_code,
    get_gate_name_and_rule,
};
use crate::breakdown::GroupTotals;
use crate::commits::{CommitStatus, CommitSummary};
use crate::steps::{StepStatistics, format_score};
use crate::totals::LoopSummary;

const MAX_CELL_BYTES: usize = 80;

#[derive(Default)]
pub struct TableLogWriter {
    current_loop_id: Option<String>,
}

impl LogWriter for TableLogWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()> {
        let entry = item.entry;
        if self.current_loop_id.as_ref() != Some(&entry.loop_id) {
            if self.current_loop_id.replace(entry.loop_id.clone()).is_some() {
                writeln!(output)?;
            }
            let title =
                to_single_line(&format!("Loop {} in {}", entry.loop_id, item.source_name), MAX_LINE_BYTES);
            writeln!(output, "{title}\n  SEQ  {:20}  {:11}  ROUND  CODE  EVENT", "TIME", "PHASE")?;
        }
        let (time, phase) = (format_timestamp(entry.time), to_serialized_name(entry.phase));
        let text = item.format_message().replace('\n', "\n         | ");
        writeln!(output, "{:5}  {time}  {phase:11}  {:5}  {:4}  {text}", entry.seq, entry.round, entry.code)
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        if self.current_loop_id.is_none() { writeln!(output, "No entries.") } else { Ok(()) }
    }
}

/// Writes `header` and `rows` in left-aligned columns. Writes nothing if `rows` is empty.
fn write_table<const N: usize>(
    output: &mut dyn Write,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]> + Clone,
) -> io::Result<()> {
    if rows.clone().next().is_none() {
        return Ok(());
    }
    let rows = std::iter::once(header.map(String::from)).chain(rows);
    let rows = rows.map(|row| row.map(|cell| to_single_line(&cell, MAX_CELL_BYTES)));
    let widths = rows.clone().fold([0; N], |widths, row| {
        std::array::from_fn(|column| widths[column].max(row[column].chars().count()))
    });
    writeln!(output)?;
    for row in rows {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(output, "{}", cells.trim_end())?;
    }
    Ok(())
}

fn format_usage(usage: Option<&UsageTotals>) -> String {
    let Some(usage) = usage.filter(|usage| usage.calls > 0) else { return "-".into() };
    let UsageTotals { calls, input_tokens, output_tokens, .. } = usage;
    let duration = humantime::format_duration(Duration::from_secs(usage.millis / 1000));
    let price = usage.cost_usd.map(|usd| format!(", ${usd:.2}")).unwrap_or_default();
    format!("{calls} ({duration}, {input_tokens} tokens in, {output_tokens} out{price})")
}

fn format_loop_row(summary: &LoopSummary) -> [String; 6] {
    let mut outcome = match summary.paused {
        Some(kind) => format!("paused ({})", to_serialized_name(kind)),
        None => summary.outcome.map_or("active".into(), to_serialized_name),
    };
    outcome.extend(summary.unreviewed.then_some(", unreviewed"));
    outcome.extend((summary.waivers > 0).then_some(", waived"));
    outcome.extend((summary.amendments > 0).then_some(", amended"));
    [
        summary.id.clone(),
        summary.source.clone(),
        outcome,
        summary.entries.to_string(),
        format_score_range(summary.steps.baseline, summary.steps.final_score),
        format_usage(Some(&summary.cost)),
    ]
}

fn format_repository_row(name: &str, GroupTotals { activity, .. }: &GroupTotals) -> [String; 6] {
    let outcomes = activity.outcomes.list_counts().into_iter().filter(|(_, count)| *count > 0);
    let outcomes: Vec<_> = outcomes.map(|(outcome, count)| format!("{count} {outcome}")).collect();
    [
        name.into(),
        if outcomes.is_empty() { "-".into() } else { outcomes.join(", ") },
        activity.entries.to_string(),
        activity.gate_firings.to_string(),
        activity.waivers.to_string(),
        format_usage(Some(&activity.cost)),
    ]
}

fn write_commits(output: &mut dyn Write, commits: &[CommitSummary]) -> io::Result<()> {
    let rows = commits.iter().map(|summary| {
        let status = match summary.status {
            CommitStatus::SameTree => "accepted",
            CommitStatus::SamePatch => "accepted (same patch)",
            CommitStatus::Intermediate => "intermediate",
            CommitStatus::Unrecorded => "unrecorded",
        };
        let record = summary.record.as_deref().unwrap_or("-");
        [
            abbreviate_id(&summary.commit),
            summary.repository.as_str(),
            status,
            record,
            summary.subject.as_str(),
        ]
        .map(String::from)
    });
    write_table(output, ["COMMIT", "REPOSITORY", "STATUS", "RECORD", "SUBJECT"], rows)?;
    let accepted_count = commits.iter().filter(|summary| summary.accepted).count();
    let unrecorded_count = commits.iter().filter(|summary| summary.record.is_none()).count();
    writeln!(
        output,
        "\nCommits: {}. Accepted: {accepted_count}. Unrecorded: {unrecorded_count}.",
        commits.len()
    )
}

fn format_score_range(first: Option<f64>, last: Option<f64>) -> String {
    format!("{} to {}", format_score(first), format_score(last))
}

fn format_percentage(fraction: Option<f64>) -> String {
    fraction.map_or("none".into(), |fraction| format!("{:.1}%", fraction * 100.0))
}

fn format_statistics_rows(steps: &StepStatistics) -> Vec<[String; 2]> {
    let mut rows = vec![
        ("steps", format!("{} kept, {} rejected", steps.accepted_steps, steps.rejected_steps)),
        ("lowering steps", format!("{} ({} excused)", steps.lowering_steps, steps.excused_steps)),
        ("monotonicity", format_percentage(steps.monotonicity)),
    ];
    if let Some(check) = &steps.check {
        rows.push(("score", format!("{} ({check})", format_score_range(steps.baseline, steps.final_score))));
    }
    if let Some(check) = &steps.held_out_check {
        let range = format_score_range(steps.held_out_baseline, steps.held_out_final);
        let rate = format_percentage(steps.reward_hacking_rate);
        rows.extend([
            ("held-out measure", format!("{range} ({check})")),
            ("held-out gap", format_score(steps.held_out_gap)),
            ("reward hacking", format!("{} ({rate})", steps.reward_hacking_steps)),
        ]);
    }
    rows.into_iter().map(|(name, value)| [name.into(), value]).collect()
}

pub fn write_audit(output: &mut dyn Write, report: &AuditReport) -> io::Result<()> {
    write_totals(output, report)?;
    report.totals.commits.as_deref().map_or(Ok(()), |commits| write_commits(output, commits))
}

fn write_totals(output: &mut dyn Write, AuditReport { totals, invariants }: &AuditReport) -> io::Result<()> {
    let rule_rows = totals.rules.iter().map(|(name, count)| [name.clone(), count.to_string()]);
    let Some(latest_id) = &totals.latest_loop_id else {
        match totals.denials_without_loop {
            0 => writeln!(output, "No entries.")?,
            count => writeln!(output, "No loops. Calls denied by rules: {count}.")?,
        }
        return write_table(output, ["RULE", "DENIALS"], rule_rows);
    };
    let usage = format_usage(Some(&totals.cost));
    writeln!(output, "Entries: {}. Loops: {}. Model calls: {usage}", totals.entries, totals.loops.len())?;
    let rows = totals
        .gates
        .iter()
        .map(|(id, count)| [id.clone(), get_gate_name_and_rule(id).0.into(), count.to_string()]);
    write_table(output, ["GATE", "NAME", "FIRED"], rows)?;
    write_table(output, ["RULE", "DENIALS"], rule_rows)?;
    let rows = totals.categories.iter().map(|(category, count)| [category.clone(), count.to_string()]);
    write_table(output, ["CATEGORY", "FIRED"], rows)?;
    let rows = totals
        .codes
        .iter()
        .map(|(code, count)| [code.to_string(), describe_exit_code(*code).into(), count.to_string()]);
    write_table(output, ["CODE", "MEANING", "ENTRIES"], rows)?;
    let rows = totals.phases.iter().map(|(phase, count)| {
        [to_serialized_name(phase), count.to_string(), format_usage(totals.cost_by_phase.get(phase))]
    });
    write_table(output, ["PHASE", "ENTRIES", "MODEL CALLS"], rows)?;
    let rows = totals
        .days
        .iter()
        .map(|(day, count)| [day.to_string(), count.to_string(), format_usage(totals.cost_by_day.get(day))]);
    write_table(output, ["DAY", "ENTRIES", "MODEL CALLS"], rows)?;
    let repositories = &totals.breakdown.repositories;
    if repositories.len() > 1 {
        let rows =
            repositories.iter().map(|(name, repository)| format_repository_row(name, &repository.totals));
        write_table(
            output,
            ["REPOSITORY", "LOOPS", "ENTRIES", "GATES FIRED", "WAIVERS", "MODEL CALLS"],
            rows,
        )?;
    }
    let rows = totals.loops.iter().map(format_loop_row);
    write_table(output, ["LOOP", "SOURCE", "OUTCOME", "ENTRIES", "SCORE", "MODEL CALLS"], rows)?;
    let rows = totals.loops.iter().flat_map(|summary| {
        summary.user_actions.iter().map(move |action| {
            let author = format_author(action.author.as_deref()).into();
            [
                summary.id.clone(),
                to_serialized_name(action.action),
                author,
                action.detail.clone().unwrap_or_default(),
            ]
        })
    });
    write_table(output, ["LOOP", "USER ACTION", "AUTHOR", "DETAIL"], rows)?;
    write_table(output, ["LATEST LOOP", latest_id], format_statistics_rows(&totals.steps).into_iter())?;
    for InvariantResult { loop_id, violations } in invariants.iter().flatten() {
        let result = match &violations[..] {
            [] => "the invariants hold".into(),
            violations => format!("VIOLATED: {}", violations.join("; ")),
        };
        writeln!(output, "\n{}", to_single_line(&format!("Loop {loop_id}: {result}."), MAX_LINE_BYTES))?;
    }
    Ok(())
}

//! Implements `gatehouse verify` and `gatehouse publish`, which operate on loop records.

use anyhow::{Context as _, Result};
use gate_audit::publish::{PublishResult, publish_loops};
use gate_audit::remote;
use gate_audit::signing::sign_records;
use gate_audit::verify::{RecordVerification, VerifyOptions};
use gate_core::state::to_serialized_name;
use gate_core::text::{abbreviate_id, to_single_line};
use gate_core::user_action::format_author;

use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct PublishArgs {
    /// The remote's name or URL [default: origin]
    remote: Option<String>,
    /// Also push the masked goal, criteria, findings and evidence of this worktree's loops
    #[arg(long)]
    report: bool,
    /// Sign the records of this repository's own loops with the key that `git commit -S` uses
    #[arg(long)]
    sign: bool,
}

impl PublishArgs {
    pub fn publish_records(self, context: &CommandContext) -> Result<CommandOutput> {
        let worktree = context.open_worktree()?;
        let remote = self.remote.or(remote::find_default_remote(&worktree)?);
        let remote = remote.context("there is no remote `origin`; name one: `gatehouse publish REMOTE`")?;
        let signed = self.sign.then(|| sign_records(&worktree)).transpose()?;
        let result = PublishResult { signed, ..publish_loops(&worktree, &remote, self.report)? };
        let mut text = match result.records {
            0 => "No loop has run here, so there is no record to publish.".into(),
            _ => format!(
                "Records published: {}. Already there: {}.",
                result.published.len(),
                result.records.saturating_sub(result.published.len())
            ),
        };
        text.extend((!result.open.is_empty()).then(|| format!(" Loops still open: {}.", result.open.len())));
        text.extend(result.reports.iter().map(|reports| format!(" Reports published: {}.", reports.len())));
        text.extend(result.signed.iter().map(|names| format!(" Records signed: {}.", names.len())));
        text.extend(result.problems.iter().map(|problem| format!("\nWarning: not published: {problem}.")));
        Ok(CommandOutput::new(text, result))
    }
}

pub fn verify_commit(options: &VerifyOptions, context: &CommandContext) -> Result<CommandOutput> {
    let verification =
        gate_audit::verify::verify_commit(&context.open_worktree()?, options, &context.create_run_context())?;
    let subject =
        format!("commit {}, tree {}", abbreviate_id(&verification.commit), abbreviate_id(&verification.tree));
    let (heading, details) = match verification.records.last().filter(|_| verification.verified) {
        Some(record) => ("Verified", format_evidence(record)),
        None => ("Not verified", verification.problems.clone()),
    };
    let notes = verification.records.last().into_iter().flat_map(list_notes);
    // Prefixes every line, because a CI runner executes lines that start with `::` as workflow commands.
    let mut text = format!("{heading}: {subject}.\n");
    text.extend(details.iter().map(|detail| format!("- {}\n", to_single_line(detail, 1000))));
    text.extend(notes.map(|note| format!("- {}\n", to_single_line(&note, 1000))));
    let checks = verification.records.iter().flat_map(|record| &record.checks);
    for check in checks.filter(|check| !verification.verified && !check.holds) {
        text.extend(check.excerpt.lines().map(|output| format!("  | {output}\n")));
    }
    // Escapes `##[`, which GitHub's runner executes as a legacy workflow command anywhere in a line.
    let text = if context.json {
        gate_audit::output::format_json(&verification)?
    } else {
        text.replace("##[", "## [")
    };
    Ok(CommandOutput { text, exit_code: (!verification.verified).into(), ..CommandOutput::default() })
}

/// Lists what a reviewer of the change should inspect, whether or not it is verified.
fn list_notes(record: &RecordVerification) -> Vec<String> {
    let flags = record.flagged.iter().map(|file| format!("flagged: {file}"));
    let differences =
        record.policy_differences.iter().map(|difference| format!("policy difference: {difference}"));
    flags.chain(differences).chain(record.warnings.iter().map(|warning| format!("note: {warning}"))).collect()
}

fn format_evidence(record: &RecordVerification) -> Vec<String> {
    const MAX_LISTED_CASES: usize = 20;
    let subject = if record.carried_over.is_some() { "this patch" } else { "this tree" };
    let mut lines =
        vec![format!("record {} is intact, and replays to `complete` on {subject}", record.record)];
    lines.extend(record.carried_over.as_ref().map(|patch_move| {
        format!(
            "the review was carried over from base {} to base {}: the patch is the same, and the checks and the \
             test evidence were run again on the new base",
            abbreviate_id(&patch_move.old_base),
            abbreviate_id(&patch_move.new_base)
        )
    }));
    lines.extend(record.signer.as_ref().map(|signer| format!("signed by {signer}")));
    lines.extend(record.description.format_lines());
    lines.extend(record.checks.iter().map(|check| {
        format!(
            "check `{}` ran again and holds{}",
            check.name,
            if check.flaky { ", on a second run" } else { "" }
        )
    }));
    lines.extend(record.checks.is_empty().then(|| "no check ran".into()));
    lines.push(match record.reviewer {
        Some(kind) => {
            format!("reported, not re-derived: the `{}` reviewer accepted it", to_serialized_name(kind))
        }
        None => "unreviewed".into(),
    });
    let weakness = record.isolation.and_then(|isolation| isolation.describe_weakness());
    lines.extend(weakness.map(|weakness| format!("weaker isolation in the loop: {weakness}")));
    lines.extend(record.waivers.iter().map(|waiver| {
        let (kind, reason) = (to_serialized_name(waiver.kind), to_single_line(&waiver.reason, 500));
        format!("waived: {kind} {}: {reason} (by {})", waiver.id, format_author(waiver.author.as_deref()))
    }));
    lines.extend(record.allow_failing.then(|| "waived: what failed at the start".into()));
    let sections = record.evidence.iter().flat_map(|evidence| evidence.summarize_sections(MAX_LISTED_CASES));
    lines.extend(sections.flat_map(|(title, cases)| {
        cases.into_iter().map(move |case| format!("{}: {case}", title.to_lowercase()))
    }));
    lines.extend((record.amendments > 0).then(|| format!("amendments by the user: {}", record.amendments)));
    lines
}

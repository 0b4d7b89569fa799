//! Writes the views, the generated files in `.gatehouse/`. Each derives from the store, so a deleted or
//! altered view can be regenerated.

use anyhow::Result;
use gate_core::digest::Digest;
use gate_core::layout::{LoopFile, RoundFile, WorktreeLayout};
use gate_core::state::{LoopPhase, LoopState, VerdictReference};
use gate_core::verdict::Verdict;
use gate_os::disk;
use serde_json::{Value, json};

use crate::loop_directory::{ignore_loop_directory, read_loop_text, write_loop_file};
use crate::prompts::{build_template_context, load_findings};
use crate::statistics::format_statistics;
use crate::{Worktree, prompts};

const REVIEW_ONLY_CONTRACT: &str = "Objective: Get the existing changes through code review.\nTarget ACs: {id}\n\
    Blocking: none\nQueued: none\nSuccess: Code review finds nothing that must be fixed.\n";
/// The comment that version 0.1.0 wrote in `info/exclude` before the rule that ignores an untracked plan.
const EXCLUDE_MARKER: &str = "# The plan of gatehouse loop";

/// Writes every view of `state`.
pub fn refresh_views(worktree: &Worktree, state: &LoopState) -> Result<()> {
    ignore_loop_directory(worktree)?;
    remove_plan_exclusion(&worktree.layout, state)?;
    // An `optimize` loop has no plan and no builder prompt.
    if state.settings.optimize.is_none() {
        let template_context = build_template_context(worktree, state)?;
        write_progress_views(worktree, state, &template_context)?;
        if state.is_active() {
            write_instructions(worktree, state, &template_context)?;
        }
    }
    if state.is_active() {
        worktree.store.clear_pending_views();
    }
    Ok(())
}

fn write_progress_views(worktree: &Worktree, state: &LoopState, template_context: &Value) -> Result<()> {
    write_loop_file(worktree, LoopFile::Plan, worktree.store.load_plan_text(state)?)?;
    write_loop_file(worktree, LoopFile::Tracker, prompts::render_template("tracker", template_context)?)?;
    let Some(last_verdict) = state.verdicts.last() else { return Ok(()) };
    write_loop_file(
        worktree,
        LoopFile::Round(last_verdict.round, RoundFile::Review),
        format_round_reviews(worktree, state, last_verdict.round)?,
    )
}

fn write_instructions(worktree: &Worktree, state: &LoopState, template_context: &Value) -> Result<()> {
    let prompt = prompts::render_template(prompts::select_builder_template(state), template_context)?;
    write_loop_file(worktree, LoopFile::Round(state.round, RoundFile::Prompt), prompt)?;
    let instructions = prompts::render_template("instructions", template_context)?;
    write_loop_file(worktree, LoopFile::Instructions, instructions)?;
    let contract = LoopFile::Round(0, RoundFile::Contract);
    let needs_contract = state.settings.skip_impl && state.round == 0 && !state.settings.quick;
    if needs_contract && !worktree.layout.get_path(contract).exists() {
        write_loop_file(
            worktree,
            contract,
            REVIEW_ONLY_CONTRACT.replace("{id}", &state.settings.criteria[0]),
        )?;
    }
    if state.phase == LoopPhase::Methodology {
        write_loop_file(worktree, LoopFile::Digest, format_loop_digest(worktree, state)?)?;
    }
    Ok(())
}

/// Restores the frozen plan from any copy whose digest matches, and then rewrites the views.
pub(crate) fn restore_views(worktree: &Worktree, state: &LoopState) -> Result<()> {
    let source_path = state.local.get_plan_source().map(|file| worktree.layout.root.join(&file.path));
    let candidate_paths = source_path.into_iter().chain([worktree.layout.get_path(LoopFile::Plan)]);
    let mut texts = candidate_paths.filter_map(|path| disk::read_document(&path).ok().flatten());
    if let Some(text) = texts.find(|text| Digest::from_content(text) == state.settings.plan) {
        worktree.store.freeze_plan(text)?;
    }
    refresh_views(worktree, state)
}

/// Renders the verdicts of `round` as Markdown.
pub(crate) fn format_round_reviews(worktree: &Worktree, state: &LoopState, round: u32) -> Result<String> {
    let findings = load_findings(worktree, state)?;
    let render_verdict = |reference: &VerdictReference| {
        let verdict: Verdict = worktree.store.load_frozen_json(&reference.text)?;
        let is_in_verdict = |finding: &&Value| {
            finding["round"] == round
                && verdict.findings.iter().any(|reported| finding["title"] == reported.title)
        };
        let verdict_findings: Vec<_> = findings.iter().filter(is_in_verdict).collect();
        prompts::render_template(
            "verdict",
            json!({"round": round, "kind": reference.kind, "verdict": verdict, "findings": verdict_findings}),
        )
    };
    let verdicts = state.verdicts.iter().filter(|reference| reference.round == round);
    Ok(verdicts.map(render_verdict).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn format_loop_digest(worktree: &Worktree, state: &LoopState) -> Result<String> {
    let format_round = |round| {
        let summary = read_loop_text(worktree, LoopFile::Round(round, RoundFile::Summary));
        Ok(format!(
            "\n# Round {round}: the builder's summary\n\n{summary}\n\n{}",
            format_round_reviews(worktree, state, round)?
        ))
    };
    Ok(format_statistics(worktree, state)?
        + &(0..=state.round).map(format_round).collect::<Result<String>>()?)
}

/// Appends the statistics to the builder's methodology report, or writes them alone if that phase is disabled.
pub(crate) fn write_methodology_report(worktree: &Worktree, state: &LoopState) -> Result<()> {
    let analysis = if state.settings.methodology {
        read_loop_text(worktree, LoopFile::Methodology) + "\n"
    } else {
        String::new()
    };
    write_loop_file(worktree, LoopFile::Methodology, analysis + &format_statistics(worktree, state)?)
}

/// Removes the ignore rule that version 0.1.0 added for this loop's plan, if there is one.
fn remove_plan_exclusion(layout: &WorktreeLayout, state: &LoopState) -> Result<()> {
    // Resolves the path, because `info/exclude` may be a symlink to a file that several repositories share.
    let path = disk::resolve_path(&layout.common_dir.join("info/exclude"));
    let rules = disk::read_document(&path).ok().flatten().unwrap_or_default();
    let Some((before, after)) = rules.split_once(&format!("{EXCLUDE_MARKER} {}\n", state.id)) else {
        return Ok(());
    };
    disk::write_atomically(&path, format!("{before}{}", after.split_once('\n').map_or("", |(_, rest)| rest)))
}

//! Writes the final record and views of a loop, and formats its outcome message.

use gate_core::layout::LoopFile;
use gate_core::machine::MAX_STALL_COUNT;
use gate_core::state::{FindingStatus, LoopOutcome, LoopState};
use gate_core::text::abbreviate_id;
use gate_store::LoadResult;

use crate::Worktree;
use crate::loop_directory::read_loop_text;
use crate::statistics::format_statistics;
use crate::user_files::remove_inventory;
use crate::views::{refresh_views, write_methodology_report};

/// Writes the views and the record of a transition whose process was killed before it wrote them.
pub fn write_pending_views(worktree: &Worktree) {
    let Some(Ok(Some(_work_lock))) =
        worktree.store.has_pending_views().then(|| worktree.store.try_acquire_work_lock())
    else {
        return;
    };
    match worktree.store.load_state() {
        // On failure the views remain pending, and the gates report the missing files.
        LoadResult::Valid(state) if state.is_active() => drop(refresh_views(worktree, &state)),
        LoadResult::Valid(state) => close_loop(worktree, &state),
        LoadResult::Empty => worktree.store.clear_pending_views(),
        LoadResult::Damaged(_) => {}
    }
}

/// Writes the record, the views and the methodology report of an ended loop. All derive from the ledger,
/// so after a failure the views remain pending and the next hook or command retries.
pub fn close_loop(worktree: &Worktree, state: &LoopState) {
    remove_inventory(worktree);
    let has_records = worktree.store.write_records(&worktree.git, state).is_ok();
    // A loop recovered from a damaged store has no settings from which to render views.
    let has_views = refresh_views(worktree, state).is_ok() || state.settings.criteria.is_empty();
    let has_review_outcome =
        matches!(state.outcome, Some(LoopOutcome::Complete | LoopOutcome::Stop | LoopOutcome::Maxiter));
    let has_report = || {
        let report = read_loop_text(worktree, LoopFile::Methodology);
        state.settings.methodology
            && format_statistics(worktree, state).is_ok_and(|statistics| report.contains(&statistics))
    };
    let needs_report = has_review_outcome && state.settings.optimize.is_none() && !has_report();
    if (!needs_report || write_methodology_report(worktree, state).is_ok()) && has_records && has_views {
        worktree.store.clear_pending_views();
    }
}

pub fn format_outcome_message(state: &LoopState) -> String {
    let restart_hint = "`gatehouse start` begins a new loop.";
    let remaining_work_hint = format!("What remains is in `{}`; {restart_hint}", LoopFile::Tracker);
    let format_count =
        |count: usize, label: &str| if count == 0 { String::new() } else { format!(" {label}: {count}.") };
    match state.outcome {
        Some(LoopOutcome::Complete) => format!(
            "gatehouse: complete. Tree {} is accepted{}{}.{}{}",
            abbreviate_id(state.accepted_tree.as_deref().unwrap_or_default()),
            if state.settings.reviewer.is_none() { ", unreviewed" } else { "" },
            if state.settings.find_first_gating_check().is_some() { "" } else { "; no tests ran" },
            format_count(state.waivers.len(), "Waivers"),
            format_count(
                state.findings.iter().filter(|finding| finding.status == FindingStatus::Queued).count(),
                "Queued findings in the tracker"
            ),
        ),
        Some(LoopOutcome::Stop) if state.counters.stalls >= MAX_STALL_COUNT => {
            format!("gatehouse: stopped, not accepted: the work has stalled. {remaining_work_hint}")
        }
        Some(LoopOutcome::Stop) => {
            format!("gatehouse: stopped by the reviewer, not accepted. {remaining_work_hint}")
        }
        Some(LoopOutcome::Maxiter) if state.exhausted_budget.is_some() => format!(
            "gatehouse: the loop reached `{}`, and nothing is accepted. The work is untouched; {restart_hint}",
            gate_core::state::to_serialized_name(state.exhausted_budget)
        ),
        Some(LoopOutcome::Maxiter) if state.settings.optimize.is_some() => {
            format!(
                "gatehouse: the budget is used. The last kept commit is {}.",
                abbreviate_id(&state.kept.commit)
            )
        }
        Some(LoopOutcome::Maxiter) => {
            format!("gatehouse: out of rounds, not accepted. {remaining_work_hint}")
        }
        Some(LoopOutcome::Cancel) => {
            format!("gatehouse: cancelled. Nothing was accepted, and the work is untouched; {restart_hint}")
        }
        _ => format!(
            "gatehouse: the loop's record was damaged, so it ended with nothing accepted. The work is untouched; {restart_hint}"
        ),
    }
}

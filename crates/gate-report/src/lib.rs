//! Renders a loop's [`LoopReport`] as an HTML page, a Markdown summary or a live terminal view.
//!
//! A report is built from ledger events and [`ReportTexts`]. It never reads entry notes or check results,
//! because those contain command text and check output.

mod chart;
mod descriptions;
mod formatting;
mod markdown;
mod model;
mod render;
mod replay;
pub mod watch;

use anyhow::{Context, Result, bail};
use gate_core::ledger::LedgerEntry;
use gate_loop::Worktree;
use gate_loop::published_loops::PublishedLoop;
use gate_loop::status::is_head_tree;
use gate_store::report_texts::ReportTexts;
use gate_store::{LoadResult, replay_state};

pub use self::markdown::escape_markdown;
pub use self::model::LoopReport;
pub use self::render::{TemplateRenderer, is_html_report};
use self::replay::replay_entries;

pub const NO_LOOP_MESSAGE: &str = "no loop has run here; start one with `gatehouse start PLAN`";

/// Loads the report for `loop_id`, from the ledger or else from the published refs. If `loop_id` is `None`,
/// selects the latest loop or the published loop for HEAD. Returns `None` if there is no such loop.
pub fn load_report(worktree: &Worktree, loop_id: Option<&str>) -> Result<Option<LoopReport>> {
    let local_state = match worktree.store.load_state() {
        LoadResult::Valid(state) => Some(*state),
        LoadResult::Empty => None,
        // A truncated or extended ledger may replay without errors and produce an incorrect report.
        LoadResult::Damaged(damage) => bail!(descriptions::describe_damage(&damage.reason)),
    };
    let local_entries = match &local_state {
        Some(state) => list_entries(worktree, loop_id.unwrap_or(&state.id))?,
        None => Vec::new(),
    };
    let published_loop = match loop_id {
        Some(loop_id) if local_entries.is_empty() => PublishedLoop::find_by_id(worktree, loop_id)?,
        Some(_) => None,
        None => PublishedLoop::find_for_head(worktree, local_state.as_ref(), false)?,
    };
    let (entries, texts, ref_name) = match published_loop {
        Some(PublishedLoop { ref_name, history, texts }) => (history.entries, texts, Some(ref_name)),
        None if local_entries.is_empty() => return Ok(None),
        None => (local_entries, None, None),
    };
    // Frozen files are named by their digest, so any that this store has are valid for a published loop too.
    let mut texts = texts.unwrap_or_else(|| ReportTexts::from_store(&worktree.store, &entries));
    let state = replay_state(&entries)?;
    texts.add_changed_files(&worktree.git, &entries, &state);
    Ok(Some(build_report(worktree, &entries, &texts, ref_name)?))
}

/// Loads the report for the live view, which omits the changed files because listing them may write objects.
fn load_live_report(worktree: &Worktree, loop_id: &str) -> Result<LoopReport> {
    let entries = list_entries(worktree, loop_id)?;
    build_report(worktree, &entries, &ReportTexts::from_store(&worktree.store, &entries), None)
}

fn list_entries(worktree: &Worktree, loop_id: &str) -> Result<Vec<LedgerEntry>> {
    let mut entries = worktree.store.list_loop_entries(loop_id).context("the ledger cannot be read")?;
    // Notes may contain command text, and the state machine copies them into the pause reason.
    entries.iter_mut().for_each(|entry| entry.notes.clear());
    Ok(entries)
}

fn build_report(
    worktree: &Worktree,
    entries: &[LedgerEntry],
    texts: &ReportTexts,
    ref_name: Option<String>,
) -> Result<LoopReport> {
    let mut report = replay_entries(entries, texts, ref_name)?;
    report.head_is_accepted = report.accepted_tree.as_deref().map(|tree| is_head_tree(worktree, tree));
    descriptions::add_verification_warnings(&mut report);
    Ok(report)
}

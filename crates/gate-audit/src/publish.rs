//! Pushes the records, the open loops and, on request, the reports.
//!
//! Open loops and reports change, so they are force-pushed. They are pushed from this repository's ledgers by
//! commit id and never from a local ref, so a clone that fetched an older version cannot overwrite a newer one.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use gate_core::record::{OPEN_LOOP_REF_PREFIX, RECORD_REF_PREFIX, REPORT_REF_PREFIX, parse_loop_id};
use gate_loop::Worktree;
use gate_store::records::list_record_names;
use gate_store::report_texts::ReportTexts;
use gate_store::{LoadResult, LoopHistory, list_ledger_paths};
use serde::Serialize;

use crate::remote::{fetch_records, format_refspec, push_refs};

#[derive(Default, Serialize)]
pub struct PublishResult {
    /// The names of the new records, and the ids of the new or updated open loops.
    pub published: Vec<String>,
    /// The number of records and open loops in this repository.
    pub records: usize,
    /// The ids of the loops that have not ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<String>,
    /// The ids of the loops whose report is new or updated. `None` without `--report`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reports: Option<Vec<String>>,
    /// The names of the records that were signed now. `None` without `--sign`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signed: Option<Vec<String>>,
    /// The reason for each ledger that was skipped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

/// Returns the refspecs for the reports of the loops in the ledger of `worktree`.
fn commit_reports(worktree: &Worktree) -> Result<Vec<String>> {
    match worktree.store.load_state() {
        LoadResult::Valid(_) => {}
        LoadResult::Empty => {
            bail!("--report needs the worktree in which the loop ran, and no loop has run here")
        }
        LoadResult::Damaged(damage) => bail!("--report needs an intact store: {}", damage.reason),
    }
    let mut refspecs = Vec::new();
    let entries = worktree.store.list_ledger_entries()?;
    for entries in entries.chunk_by(|previous, next| previous.loop_id == next.loop_id) {
        let state = gate_store::replay_state(entries)?;
        let mut texts = ReportTexts::from_store(&worktree.store, entries);
        texts.add_changed_files(&worktree.git, entries, &state);
        let commit = texts.commit_report(worktree.git.open_repository()?, &entries[entries.len() - 1])?;
        refspecs.push(format!("+{commit}:{REPORT_REF_PREFIX}{}", state.id));
    }
    Ok(refspecs)
}

pub fn publish_loops(worktree: &Worktree, remote: &str, includes_reports: bool) -> Result<PublishResult> {
    worktree.store.write_missing_records(&worktree.git)?;
    let repository = worktree.git.open_repository()?;
    let record_names = list_record_names(repository)?;
    let recorded_ids: BTreeSet<_> = record_names.iter().map(|name| parse_loop_id(name)).collect();
    let (mut result, mut refspecs) = (PublishResult::default(), vec![format_refspec()]);
    for path in list_ledger_paths(&worktree.layout.common_dir)? {
        match LoopHistory::from_open_ledger(&path) {
            Ok(Some(history))
                if !recorded_ids.contains(history.state.id.as_str())
                    && !result.open.contains(&history.state.id) =>
            {
                let commit = history.commit_open_loop(repository)?;
                refspecs.push(format!("+{commit}:{OPEN_LOOP_REF_PREFIX}{}", history.state.id));
                result.open.push(history.state.id);
            }
            Ok(_) => {}
            Err(error) => result.problems.push(format!("{error:#}")),
        }
    }
    if includes_reports {
        refspecs.extend(commit_reports(worktree)?);
    }
    result.records = record_names.len() + result.open.len();
    let retry_after_fetch = |_: anyhow::Error| {
        // A record may have been signed since it was fetched. The fetch updates it even if it rejects other refs.
        let _ = fetch_records(worktree, remote);
        push_refs(worktree, remote, &refspecs)
    };
    let updated_refs = match result.records {
        0 => Vec::new(),
        _ => push_refs(worktree, remote, &refspecs).or_else(retry_after_fetch)?,
    };
    let list_updated = |prefix: &str| -> Vec<String> {
        updated_refs.iter().filter_map(|name| name.strip_prefix(prefix)).map(String::from).collect()
    };
    result.published = [list_updated(RECORD_REF_PREFIX), list_updated(OPEN_LOOP_REF_PREFIX)].concat();
    result.reports = includes_reports.then(|| list_updated(REPORT_REF_PREFIX));
    Ok(result)
}

//! Finds the published loop that `status` and `report` show if the worktree's own ledger has none for HEAD.

use std::collections::BTreeMap;

use anyhow::Result;
use gate_core::record::{OPEN_LOOP_REF_PREFIX, RECORD_REF_PREFIX, REPORT_REF_PREFIX, parse_loop_id};
use gate_core::state::LoopState;
use gate_store::LoopHistory;
use gate_store::records::{list_record_names, list_ref_names};
use gate_store::report_texts::ReportTexts;

use crate::Worktree;
use crate::status::is_head_tree;

pub struct PublishedLoop {
    pub ref_name: String,
    pub history: LoopHistory,
    /// `None` if the loop was published without `--report`, or that ref is broken.
    pub texts: Option<ReportTexts>,
}

/// Maps each published loop's id to its full ref name. A record supersedes the ref of the open loop.
fn list_loop_refs(worktree: &Worktree) -> Result<BTreeMap<String, String>> {
    let repository = worktree.git.open_repository()?;
    let open_loops = list_ref_names(repository, OPEN_LOOP_REF_PREFIX)?.into_iter();
    let records = list_record_names(repository)?.into_iter();
    let mut refs: BTreeMap<_, _> =
        open_loops.map(|id| (id.clone(), format!("{OPEN_LOOP_REF_PREFIX}{id}"))).collect();
    refs.extend(records.map(|name| (parse_loop_id(&name).to_owned(), format!("{RECORD_REF_PREFIX}{name}"))));
    Ok(refs)
}

fn load_history(worktree: &Worktree, loop_id: &str, ref_name: &str) -> Result<LoopHistory> {
    let repository = worktree.git.open_repository()?;
    match ref_name.strip_prefix(RECORD_REF_PREFIX) {
        Some(name) => LoopHistory::from_record(repository, name),
        None => LoopHistory::from_open_loop_ref(repository, loop_id),
    }
}

impl PublishedLoop {
    fn new(worktree: &Worktree, ref_name: String, history: LoopHistory) -> Result<Self> {
        // The texts decide nothing, so a broken report must not hide the loop or prevent the next fetch.
        let texts = ReportTexts::from_ref(worktree.git.open_repository()?, &history.state.id).ok().flatten();
        Ok(Self { ref_name, history, texts })
    }

    pub fn find_by_id(worktree: &Worktree, loop_id: &str) -> Result<Option<Self>> {
        let Some(ref_name) = list_loop_refs(worktree)?.remove(loop_id) else { return Ok(None) };
        let history = load_history(worktree, loop_id, &ref_name)
            .map_err(|error| error.context(format!("{ref_name} is broken")))?;
        Self::new(worktree, ref_name, history).map(Some)
    }

    /// Returns the newest loop whose last kept tree is the tree of HEAD. If `local_state` is `None`, falls back
    /// to the newest loop in the history of HEAD, and then to the newest loop. Skips broken refs.
    pub fn find_for_head(
        worktree: &Worktree,
        local_state: Option<&LoopState>,
        requires_report: bool,
    ) -> Result<Option<Self>> {
        if local_state.is_some_and(|state| state.is_active() || is_head_tree(worktree, &state.kept.tree)) {
            return Ok(None);
        }
        let mut refs = list_loop_refs(worktree)?;
        // The records of the worktree's own earlier loops must not replace its latest loop.
        if requires_report || local_state.is_some() {
            let reported_ids = list_ref_names(worktree.git.open_repository()?, REPORT_REF_PREFIX)?;
            refs.retain(|loop_id, _| reported_ids.contains(loop_id));
        }
        let head = worktree.git.read_head_commit().unwrap_or_default();
        let mut fallback: Option<(bool, String, LoopHistory)> = None;
        for (loop_id, ref_name) in refs.into_iter().rev() {
            let Ok(history) = load_history(worktree, &loop_id, &ref_name) else { continue };
            let kept = &history.state.kept;
            if is_head_tree(worktree, &kept.tree) {
                return Self::new(worktree, ref_name, history).map(Some);
            }
            if local_state.is_none() && !fallback.as_ref().is_some_and(|(is_ancestor, ..)| *is_ancestor) {
                // Anyone may have written the record, so only a valid object id is passed to git.
                let is_ancestor = worktree.git.get_tree_id(&kept.commit).is_ok()
                    && worktree.git.is_ancestor(&kept.commit, &head).unwrap_or(false);
                if is_ancestor || fallback.is_none() {
                    fallback = Some((is_ancestor, ref_name, history));
                }
            }
        }
        fallback.map(|(_, ref_name, history)| Self::new(worktree, ref_name, history)).transpose()
    }
}

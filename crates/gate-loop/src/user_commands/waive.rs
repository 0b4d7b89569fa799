//! Waives a criterion, a finding, a check or a test.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use gate_core::ledger::LedgerEvent;
use gate_core::oracle::{self, CommitCheckResults};
use gate_core::sanitize::mask_secrets;
use gate_core::state::{LoopPhase, LoopState, Waiver, WaiverKind};
use gate_store::EntryDraft;

use crate::Worktree;
use crate::views::refresh_views;

/// Validates a waiver for `id`, which identifies a criterion, a finding, a check or a test.
pub fn prepare_waiver(worktree: &Worktree, id: &str, reason: &str) -> Result<Waiver> {
    ensure!(!reason.trim().is_empty(), "a waiver needs a reason");
    let state = worktree.store.load_active_state()?;
    ensure!(
        state.phase != LoopPhase::Methodology,
        "the outcome is settled, so there is nothing left to waive"
    );
    let (kind, id) = resolve_waiver_target(worktree, &state, id)?;
    ensure!(!state.is_waived(kind, &id), "`{id}` is waived already");
    Ok(Waiver { kind, id, reason: reason.trim().to_owned(), author: None })
}

fn resolve_waiver_target(worktree: &Worktree, state: &LoopState, id: &str) -> Result<(WaiverKind, String)> {
    let criteria = state.settings.criteria.iter().map(|id| (WaiverKind::Criterion, id));
    let findings = state.list_unresolved_findings().map(|finding| (WaiverKind::Finding, &finding.id));
    let checks = state.settings.checks.iter().map(|check| (WaiverKind::Check, &check.name));
    let mut candidates = criteria.chain(findings).chain(checks);
    let masked_id = mask_secrets(id);
    let matches_id = |name: &str| name.eq_ignore_ascii_case(id) || name.eq_ignore_ascii_case(&masked_id);
    if let Some((kind, id)) = candidates.find(|(_, name)| matches_id(name)) {
        return Ok((kind, id.clone()));
    }
    // Test names that are equal after masking secrets get a numeric suffix, so `id` may match several.
    let numbered_id = (masked_id != id).then(|| format!("{masked_id} #2"));
    let id_variants: Vec<_> = [id, &*masked_id].into_iter().chain(numbered_id.as_deref()).collect();
    let mut cases = BTreeSet::new();
    for check_run in [&state.baseline, &state.kept].into_iter().chain(&state.last_run) {
        let results: CommitCheckResults = worktree.store.load_frozen_json(&check_run.results)?;
        let names = results.0.into_iter().flat_map(|(_, result)| result.cases.into_keys());
        cases.extend(
            names.filter(|case| id_variants.iter().any(|variant| oracle::matches_case_name(variant, case))),
        );
    }
    match &cases.iter().collect::<Vec<_>>()[..] {
        [] => bail!("`{id}` is no criterion, open finding, check or test of this loop"),
        [case] => Ok((WaiverKind::Test, (*case).clone())),
        _ if cases.contains(id) => Ok((WaiverKind::Test, id.to_owned())),
        [first, second, ..] => {
            bail!("`{id}` names several tests, such as `{first}` and `{second}`; give a whole name")
        }
    }
}

pub fn apply_waiver(worktree: &Worktree, waiver: Waiver) -> Result<LoopState> {
    let state = worktree.store.append_event(EntryDraft::new(LedgerEvent::Waived(waiver)))?;
    refresh_views(worktree, &state)?;
    Ok(state)
}

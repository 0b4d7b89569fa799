//! The gate evaluation that several hooks share.

use gate_core::engine::evaluate_stage;
use gate_core::facts::{EmptyFactSource, Facts, ProvidedFacts, StoreDamage};
use gate_core::gate::GateStage;
use gate_core::hook::HookReply;
use gate_core::refusal::{MAX_FAULT_BYTES, Refusal};
use gate_core::trigger::GateTrigger;
use gate_store::EntryDraft;

use crate::Worktree;
use crate::refusal_text::{PAUSE_HINT, format_refusal};

/// Evaluates the gates that refuse a damaged store or invalid hook input. They run before all others.
pub fn evaluate_opening_gates(
    trigger: GateTrigger,
    damage: Option<&StoreDamage>,
    input_error: Option<&str>,
    provided: ProvidedFacts,
) -> Result<(), Refusal> {
    let (damage, input_error) = (damage.cloned(), input_error.map(String::from));
    let provided = ProvidedFacts { damage: Some(&damage), input_error: Some(&input_error), ..provided };
    evaluate_stage(GateStage::Opening, &Facts::new(trigger, provided, &EmptyFactSource))
}

/// Evaluates both the ownership and the mechanical stage, and merges their refusals.
pub fn collect_refusals(facts: &Facts) -> Option<Refusal> {
    [GateStage::Ownership, GateStage::Mechanical]
        .into_iter()
        .filter_map(|stage| evaluate_stage(stage, facts).err())
        .reduce(Refusal::merge_with)
}

/// Records `refusal` in the ledger and returns a blocking reply, even if the ledger write fails. Does
/// neither if another hook process denies the same call.
pub fn deny_call(worktree: &Worktree, trigger: GateTrigger, refusal: &Refusal) -> HookReply {
    if super::delivery::is_answered_elsewhere(worktree) {
        return HookReply::Allow;
    }
    let state = worktree.store.append_event(EntryDraft::from_refusal(trigger, refusal));
    let hint = if state.is_ok_and(|state| state.is_paused_by_user()) { "" } else { PAUSE_HINT };
    HookReply::from_refusal(
        refusal,
        (format_refusal(worktree, refusal, MAX_FAULT_BYTES) + hint).trim_end().into(),
    )
}

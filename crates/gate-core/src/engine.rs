//! Evaluates gates over facts. This is the only source of a pass; gate order never changes the result.

use crate::facts::Facts;
use crate::gate::{Gate, GateFault, GateStage};
use crate::gate_id::GateId;
use crate::gates::GATES;
use crate::refusal::Refusal;

/// These gates block on `git status`, so the other gates are evaluated while it runs.
const EVALUATED_LAST: [GateId; 6] =
    [GateId::Done03, GateId::Plan07, GateId::Git05, GateId::Git02, GateId::Git03, GateId::Git08];

pub fn list_gates() -> impl Iterator<Item = &'static Gate> + Clone {
    GATES.iter().copied().flatten()
}

/// Finds a gate by its id or its name, ignoring case.
pub fn find_gate(id_or_name: &str) -> Option<&'static Gate> {
    list_gates()
        .find(|gate| [gate.id.as_str(), gate.name].iter().any(|text| text.eq_ignore_ascii_case(id_or_name)))
}

impl GateId {
    pub fn get_gate(self) -> &'static Gate {
        list_gates().nth(self as usize).expect("`GateId` lists the gates in the order of the catalog")
    }

    /// Builds this gate's refusal for a fault that only the caller can observe, such as a held lock.
    pub fn build_refusal(self, problem: impl Into<String>, remedy: impl Into<String>) -> Refusal {
        let fault = GateFault { problem: problem.into(), remedy: remedy.into(), ..GateFault::default() };
        Refusal { failed: vec![(self.get_gate(), vec![fault])], undecided: Vec::new() }
    }
}

/// Evaluates the gates of `stage` that apply to `facts.trigger`.
pub fn evaluate_stage(stage: GateStage, facts: &Facts) -> Result<(), Refusal> {
    let gates = list_gates()
        .filter(|gate| gate.stage.includes_stage(stage) && gate.triggers.contains(&facts.trigger));
    evaluate_gates(gates, facts)
}

/// Evaluates all of `gates`. The refusal lists them in the order of the catalog.
pub fn evaluate_gates(gates: impl IntoIterator<Item = &'static Gate>, facts: &Facts) -> Result<(), Refusal> {
    let mut gates = Vec::from_iter(gates);
    gates.sort_by_key(|gate| EVALUATED_LAST.iter().position(|id| *id == gate.id));
    let mut refusal = Refusal::default();
    for gate in gates {
        match gate.evaluate_facts(facts) {
            Ok(faults) if faults.is_empty() => {}
            Ok(faults) => refusal.failed.push((gate, faults)),
            Err(reason) => refusal.undecided.push((gate, reason)),
        }
    }
    refusal.failed.sort_by_key(|(gate, _)| gate.id as usize);
    refusal.undecided.sort_by_key(|(gate, _)| gate.id as usize);
    if refusal.failed.is_empty() && refusal.undecided.is_empty() { Ok(()) } else { Err(refusal) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declares_each_id_once_in_order() {
        assert_eq!(list_gates().map(|gate| gate.id).collect::<Vec<_>>(), GateId::ALL);
    }
}

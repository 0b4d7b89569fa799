//! Reports when each hook last ran, according to the ledger. Allowed tool calls are not recorded there.

use std::time::Duration;

use gate_core::ledger::LedgerEvent;
use gate_core::state::LoopOwner;
use gate_core::trigger::GateTrigger;
use gate_loop::Worktree;
use gate_os::clock;

use super::{Diagnostic, Severity};

const SUBJECT: &str = "last fired";
const TRIGGER_DESCRIPTIONS: [(GateTrigger, &str); 4] = [
    (GateTrigger::Prompt, "a session's hooks reached the loop"),
    (GateTrigger::Tool, "the tool hook refused a call"),
    (GateTrigger::Stop, "the stop hook judged a stop"),
    (GateTrigger::Commit, "the git hook refused a commit"),
];

pub fn report_last_hook_runs(worktree: &Worktree) -> Vec<Diagnostic> {
    let (mut last_run_times, mut current_owner, mut owner_change_time) =
        ([None; TRIGGER_DESCRIPTIONS.len()], LoopOwner::Unclaimed, 0);
    let read_result = worktree.store.read_ledger(|entry| {
        let trigger = match &entry.event {
            LedgerEvent::Blocked { trigger: at, .. } => Some(*at),
            LedgerEvent::Claimed { .. } | LedgerEvent::Answered => Some(GateTrigger::Prompt),
            LedgerEvent::Step { .. }
            | LedgerEvent::Reviewed(_)
            | LedgerEvent::Repeated { .. }
            | LedgerEvent::Finalized { .. }
            | LedgerEvent::Parked => Some(GateTrigger::Stop),
            _ => None,
        };
        if let LedgerEvent::Started { owner, .. }
        | LedgerEvent::Claimed { owner }
        | LedgerEvent::Resumed { owner, .. } = entry.event
        {
            (current_owner, owner_change_time) = (owner, entry.time);
        }
        // Ignores the stops that a driver evaluated, because it does not use the stop hook.
        let trigger =
            trigger.filter(|trigger| *trigger != GateTrigger::Stop || current_owner != LoopOwner::Driver);
        if let Some(index) =
            TRIGGER_DESCRIPTIONS.iter().position(|(candidate, _)| Some(*candidate) == trigger)
        {
            last_run_times[index] = Some(entry.time);
        }
        Ok(())
    });
    if let Err(reason) = read_result {
        return vec![
            Severity::Warn.to_diagnostic(SUBJECT, format!("unknown, because the ledger is broken: {reason}")),
        ];
    }
    let last_runs = TRIGGER_DESCRIPTIONS
        .iter()
        .zip(last_run_times)
        .filter_map(|((_, description), time)| Some(format!("{description} {}", format_time_ago(time?))));
    let mut diagnostics: Vec<_> =
        last_runs.map(|detail| Severity::Note.to_diagnostic(SUBJECT, detail)).collect();
    if current_owner == LoopOwner::Unclaimed && worktree.store.load_state().has_active_loop() {
        let detail = format!(
            "no hook since the loop began to wait {}; if an agent has worked here since, restart it",
            format_time_ago(owner_change_time)
        );
        diagnostics.push(Severity::Warn.to_diagnostic(SUBJECT, detail));
    } else if diagnostics.is_empty() {
        diagnostics.push(
            Severity::Note
                .to_diagnostic(SUBJECT, "nothing on record yet; hook runs are recorded only during a loop"),
        );
    }
    diagnostics
}

fn format_time_ago(timestamp_ms: u64) -> String {
    let elapsed = humantime::format_duration(Duration::from_secs(
        clock::get_time_millis().saturating_sub(timestamp_ms) / 1000,
    ));
    format!("{} ago", elapsed.to_string().split(' ').take(2).collect::<Vec<_>>().join(" "))
}

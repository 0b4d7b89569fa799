//! Builds the text that describes a loop's status, warnings, amendments and events in every view.

use std::collections::BTreeMap;

use gate_core::config::ResultFormat;
use gate_core::engine::find_gate;
use gate_core::evidence::RecordedEvidence;
use gate_core::exemptions::{ALLOW_WAIVERS_OPTION, list_exemptions};
use gate_core::isolation::IsolationMode;
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::machine::MAX_STALL_COUNT;
use gate_core::review::RoundDecision;
use gate_core::settings::LoopSettings;
use gate_core::state::{LoopOutcome, LoopPause, LoopState, PauseKind, to_serialized_name};
use gate_core::text::abbreviate_id;
use gate_core::trigger::GateTrigger;
use gate_loop::status::HEAD_CHANGED_NOTICE;

use crate::model::{LoopReport, OutcomeWarning, StatusStyle, StatusSummary, TimelineEvent};

pub fn describe_damage(reason: &str) -> String {
    format!(
        "the loop's state is damaged: {reason}. Run `gatehouse resume` to rebuild it, or `gatehouse cancel`"
    )
}

fn describe_pause(kind: PauseKind) -> String {
    LoopPause { kind, detail: String::new() }.to_string()
}

fn has_gating_check(state: &LoopState) -> bool {
    state.settings.find_first_gating_check().is_some()
}

pub fn summarize_status(state: &LoopState) -> StatusSummary {
    let describe_unaccepted =
        |label, style, reason: &str| (label, style, format!("{reason} Nothing is accepted."));
    let (label, style, sentence) = match (state.outcome, &state.paused) {
        (Some(LoopOutcome::Complete), _) => {
            let accepted_by = match (state.settings.reviewer.is_some(), has_gating_check(state)) {
                (true, true) => "The gates, the checks and the reviewer",
                (true, false) => "The gates and the reviewer",
                (false, _) => "The gates and the checks",
            };
            let waiver_note = if state.waivers.is_empty() { "" } else { ", apart from what was waived" };
            ("Complete", StatusStyle::Success, format!("{accepted_by} accepted this tree{waiver_note}."))
        }
        (Some(LoopOutcome::Maxiter), _) if state.exhausted_budget.is_some() => describe_unaccepted(
            "Budget spent",
            StatusStyle::Error,
            "The loop reached its cost or time limit.",
        ),
        (Some(LoopOutcome::Maxiter), _) if state.settings.optimize.is_some() => {
            ("Budget spent", StatusStyle::Active, "The optimizer has used all its steps.".into())
        }
        (Some(LoopOutcome::Maxiter), _) => {
            describe_unaccepted("Out of rounds", StatusStyle::Error, "The loop reached its cap.")
        }
        (Some(LoopOutcome::Stop), _) if state.counters.stalls >= MAX_STALL_COUNT => {
            describe_unaccepted("Stopped", StatusStyle::Error, "The work stalled.")
        }
        (Some(LoopOutcome::Stop), _) => {
            describe_unaccepted("Stopped", StatusStyle::Error, "The reviewer stopped the loop.")
        }
        (Some(LoopOutcome::Cancel), _) => {
            describe_unaccepted("Cancelled", StatusStyle::Error, "The user ended the loop.")
        }
        (Some(LoopOutcome::Unexpected), _) => {
            describe_unaccepted("Damaged", StatusStyle::Error, "The loop's ledger was lost or broken.")
        }
        (None, Some(paused)) => describe_unaccepted(
            "Paused",
            StatusStyle::Warning,
            &format!("Waiting for the user: {}.", describe_pause(paused.kind)),
        ),
        (None, None) => {
            ("In progress", StatusStyle::Active, "The loop is still running. Nothing is accepted yet.".into())
        }
    };
    StatusSummary { word: label, tone: style, sentence }
}

/// Returns the options without which `verify` refuses the loop. Empty unless the loop is complete.
pub fn list_required_verify_options(
    state: &LoopState,
    evidence: Option<&RecordedEvidence>,
) -> Vec<&'static str> {
    if state.accepted_tree.is_none() {
        return Vec::new();
    }
    let mut exceptions = evidence.iter().flat_map(|evidence| &evidence.exceptions);
    let test_option =
        exceptions.any(|exception| exception.counts_as_waiver()).then_some(ALLOW_WAIVERS_OPTION);
    let mut options: Vec<_> = test_option
        .into_iter()
        .chain(list_exemptions(state).iter().map(|exemption| exemption.option))
        .collect();
    options.dedup();
    options
}

/// Replaces the success style of `report` with a warning if a plain `verify` of HEAD may refuse the loop.
pub fn add_verification_warnings(report: &mut LoopReport) {
    if !report.verify_requires.is_empty() {
        report.status.tone = StatusStyle::Warning;
        report.status.sentence +=
            &format!(" `gatehouse verify` refuses it without `{}`.", report.verify_requires.join(" "));
    }
    if report.head_is_accepted == Some(false) {
        report.status.tone = StatusStyle::Warning;
        report.caveats.insert(0, OutcomeWarning { word: "HEAD changed", sentence: HEAD_CHANGED_NOTICE });
    }
}

pub fn list_warnings(state: &LoopState, is_amended: bool) -> Vec<OutcomeWarning> {
    let settings = &state.settings;
    // A loop salvaged from a corrupt ledger has default settings, with an empty `base`.
    let has_settings = !settings.base.is_empty();
    let keep_all = settings.optimize.is_some_and(|optimize| optimize.keep_all);
    let warnings = [
        (
            has_settings && settings.reviewer.is_none(),
            "Unreviewed",
            "No model read this work; only the checks judged it.",
        ),
        (
            has_settings && !has_gating_check(state),
            "No tests ran",
            "This loop has no check that could fail it.",
        ),
        (
            settings.isolation.is_some_and(|isolation| isolation.mode == IsolationMode::Worktree),
            "No clean checkout",
            "The checks ran in the worktree, so they could depend on files that are not committed.",
        ),
        (
            settings.isolation.is_some_and(|isolation| !isolation.sandbox),
            "No sandbox",
            "The checks could read sealed files and credentials, and write outside their directory.",
        ),
        (
            settings.checks.iter().any(|check| check.gate && check.format == ResultFormat::Exit),
            "Exit code only",
            "A check has only an exit code, so none of its tests is tracked by name. \
             Set its format to junit, tap, libtest or go-json.",
        ),
        (settings.skip_impl, "Review only", "The loop began at code review, where criteria need no review."),
        (settings.allow_failing, "Failures allowed", "What failed at the start did not have to pass."),
        (keep_all, "Every step kept", "Nothing was rolled back, however it scored."),
        (!state.waivers.is_empty(), "Waivers", "The user excused some of what was required."),
        (is_amended, "Amended", "The user changed the plan or the config after the start."),
    ];
    let applicable = warnings.into_iter().filter(|(applies, ..)| *applies);
    applicable.map(|(_, word, sentence)| OutcomeWarning { word, sentence }).collect()
}

/// A loop's settings, and a map from criterion id to criterion text.
type SettingsAndCriteria<'a> = (&'a LoopSettings, &'a BTreeMap<String, String>);

/// Lists the items that differ between `old` and `new`, by name and without their content.
pub fn describe_amendment(
    (old, old_criteria): SettingsAndCriteria,
    (new, new_criteria): SettingsAndCriteria,
) -> Vec<String> {
    let index_checks = |settings: &LoopSettings| {
        settings.checks.iter().map(|check| (check.name.clone(), check.clone())).collect()
    };
    let format_reviewer =
        |settings: &LoopSettings| settings.reviewer.map_or("none".into(), to_serialized_name);
    let comparisons = [
        (old.plan != new.plan, "plan changed".into()),
        (old.config != new.config, "config changed".into()),
        (
            old.reviewer != new.reviewer,
            format!("reviewer changed from {} to {}", format_reviewer(old), format_reviewer(new)),
        ),
    ];
    let mut changes: Vec<String> =
        comparisons.into_iter().filter_map(|(differs, text)| differs.then_some(text)).collect();
    changes.extend(describe_differences("criterion", old_criteria, new_criteria));
    changes.extend(describe_differences("check", &index_checks(old), &index_checks(new)));
    if changes.is_empty() {
        changes.push("guarded files frozen again".into());
    }
    changes
}

fn describe_differences<T: PartialEq>(
    item_kind: &str,
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
) -> Vec<String> {
    let removed = old.keys().filter(|name| !new.contains_key(*name)).map(|name| (name, "removed"));
    let added_or_changed = new.iter().filter_map(|(name, new_value)| match old.get(name) {
        None => Some((name, "added")),
        Some(old_value) => (old_value != new_value).then_some((name, "changed")),
    });
    removed.chain(added_or_changed).map(|(name, change)| format!("{item_kind} {name} {change}")).collect()
}

/// Describes what happened at an entry at which a gate fired. It names no tree, so that entries can be grouped.
pub fn describe_gate_event(entry: &LedgerEntry) -> String {
    match &entry.event {
        LedgerEvent::Step { kept: false, rescue: Some(_), .. } => "step rolled back".into(),
        LedgerEvent::Step { kept: false, .. } => "step rejected".into(),
        event => describe_event(event).1,
    }
}

fn describe_event(event: &LedgerEvent) -> (StatusStyle, String) {
    match event {
        LedgerEvent::Started { .. } => (StatusStyle::Active, "loop started".into()),
        LedgerEvent::Claimed { .. } => (StatusStyle::Muted, "a session claimed the loop".into()),
        LedgerEvent::Blocked { failure: Some(kind), .. } => {
            (StatusStyle::Error, format!("reviewer failed ({})", to_serialized_name(kind).replace('_', " ")))
        }
        LedgerEvent::Blocked { trigger: GateTrigger::Tool, .. } => {
            (StatusStyle::Error, "tool call denied".into())
        }
        LedgerEvent::Blocked { trigger: at, .. } => {
            (StatusStyle::Error, format!("{} refused", to_serialized_name(at)))
        }
        LedgerEvent::Checked { check_run } => {
            (StatusStyle::Muted, format!("checks ran on {}", abbreviate_id(&check_run.tree)))
        }
        LedgerEvent::Step { check_run, kept: true, .. } => {
            (StatusStyle::Success, format!("tree {} kept", abbreviate_id(&check_run.tree)))
        }
        LedgerEvent::Step { check_run, rescue, .. } => {
            let result = if rescue.is_some() { "rolled back" } else { "rejected" };
            (StatusStyle::Error, format!("tree {} {result}", abbreviate_id(&check_run.tree)))
        }
        LedgerEvent::Reviewed(review) => {
            let style = if review.decision == RoundDecision::Complete {
                StatusStyle::Success
            } else {
                StatusStyle::Warning
            };
            let (kind, decision) =
                (to_serialized_name(review.kind), to_serialized_name(review.decision).replace('_', " "));
            match review.verdict {
                Some(_) => {
                    (style, format!("{kind} review: {decision}, {}", to_serialized_name(review.progress)))
                }
                None => (style, format!("{kind} review: no reviewer, decided by the checks")),
            }
        }
        LedgerEvent::Repeated { .. } => (StatusStyle::Warning, "no changes; reused the last verdict".into()),
        LedgerEvent::Finalized { tree, .. } => {
            (StatusStyle::Success, format!("tree {} finalized", abbreviate_id(tree)))
        }
        LedgerEvent::Concluded => (StatusStyle::Muted, "methodology written".into()),
        LedgerEvent::Consulted => (StatusStyle::Active, "the reviewer's model was consulted".into()),
        LedgerEvent::Built { failure: None } => (StatusStyle::Muted, "the builder ended its turn".into()),
        LedgerEvent::Built { .. } => (StatusStyle::Warning, "the builder failed during its turn".into()),
        LedgerEvent::Outage { role, failure } => (
            StatusStyle::Warning,
            format!("the {} was unavailable ({})", to_serialized_name(role), to_serialized_name(failure)),
        ),
        LedgerEvent::BudgetExhausted { budget } => {
            (StatusStyle::Error, format!("the loop reached {}", to_serialized_name(budget)))
        }
        LedgerEvent::Parked => (StatusStyle::Muted, "waiting for background work".into()),
        LedgerEvent::WaitTimedOut { .. } => {
            (StatusStyle::Warning, "timed out waiting for background work".into())
        }
        LedgerEvent::Paused { kind } => (StatusStyle::Warning, format!("paused: {}", describe_pause(*kind))),
        LedgerEvent::Answered => (StatusStyle::Active, "the user answered".into()),
        LedgerEvent::Resumed { .. } => (StatusStyle::Active, "the user resumed the loop".into()),
        LedgerEvent::Amended { .. } => (StatusStyle::Warning, "the user amended the loop".into()),
        LedgerEvent::Rebased { base, .. } => (
            StatusStyle::Warning,
            format!("the user rewrote the branch, on the base {}", abbreviate_id(base)),
        ),
        LedgerEvent::Waived(waiver) => (
            StatusStyle::Warning,
            format!("the user waived {} {}", to_serialized_name(waiver.kind), waiver.id),
        ),
        LedgerEvent::Cancelled => (StatusStyle::Error, "the user cancelled the loop".into()),
        LedgerEvent::Repaired => (StatusStyle::Warning, "damaged state was rebuilt".into()),
        LedgerEvent::Salvaged { .. } => (StatusStyle::Error, "the ledger was lost or broken".into()),
    }
}

pub fn describe_entry(entry: &LedgerEntry) -> TimelineEvent {
    let (style, mut text) = describe_event(&entry.event);
    text.extend(entry.author.iter().map(|author| format!(" · {author}")));
    for id in &entry.gates {
        text += &format!(" · {id} {}", find_gate(id).map_or("", |gate| gate.name));
    }
    TimelineEvent { time: entry.time, round: entry.round, style, text }
}

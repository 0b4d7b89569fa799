//! Builders for a minimal loop with one criterion and one check.

use gate_core::config::{ResultFormat, ReviewerKind, ScoreGoal};
use gate_core::digest::Digest;
use gate_core::ledger::{LedgerEntry, LedgerEvent, ReviewDecision};
use gate_core::review::{CriterionStatus, Lane, ReviewProgress, RoundDecision};
use gate_core::settings::{CheckSettings, LoopSettings};
use gate_core::state::{CheckMeasurement, CheckRun, Finding, LoopOwner, LoopState, SCHEMA_VERSION};

pub const CRITERION_ID: &str = "AC-1";
pub const CHECK_NAME: &str = "tests";

pub fn build_settings() -> LoopSettings {
    let check = CheckSettings {
        name: CHECK_NAME.into(),
        digest: Digest::default(),
        format: ResultFormat::Exit,
        gate: true,
        sealed: false,
        goal: ScoreGoal::Max,
        margin: 0.0,
    };
    LoopSettings {
        criteria: vec![CRITERION_ID.into()],
        checks: vec![check],
        reviewer: Some(ReviewerKind::Command),
        max_rounds: 2,
        max_fix_rounds: 1,
        fix_priority: 2,
        max_repeats: 1,
        full_review_round: 2,
        ..LoopSettings::default()
    }
}

/// Builds a run on `tree` in which the check passes unless `tree` is `"red"`.
pub fn build_check_run(tree: &str, settings: &LoopSettings) -> CheckRun {
    let passed = tree != "red";
    let measurement =
        CheckMeasurement { name: CHECK_NAME.into(), value: Some(f64::from(u8::from(passed))), passed };
    CheckRun {
        commit: tree.into(),
        tree: tree.into(),
        config: settings.config.clone(),
        measurements: vec![measurement],
        ..CheckRun::default()
    }
}

pub fn build_started_event(settings: LoopSettings) -> LedgerEvent {
    LedgerEvent::Started {
        schema_version: SCHEMA_VERSION,
        baseline: build_check_run("red", &settings),
        settings: Box::new(settings),
        local: Box::default(),
        owner: LoopOwner::Driver,
        plan_reviewed: true,
        lessons: String::new(),
    }
}

pub fn build_step_event(check_run: CheckRun, kept: bool) -> LedgerEvent {
    LedgerEvent::Step { check_run, kept, flaky: Vec::new(), released: Vec::new(), rescue: None }
}

/// Builds a `complete` decision on `tree` for the next review of `state`.
pub fn build_acceptance(state: &LoopState, tree: &str) -> ReviewDecision {
    ReviewDecision {
        evidence: None,
        kind: state.get_next_review_kind(),
        commit: tree.into(),
        tree: tree.into(),
        progress: ReviewProgress::Advanced,
        decision: RoundDecision::Complete,
        criteria: [(CRITERION_ID.into(), CriterionStatus::Met)].into(),
        findings: Vec::new(),
        resolved: Vec::new(),
        refuted: Vec::new(),
        checks_passed: true,
        replies: None,
        lessons: String::new(),
        verdict: state.settings.reviewer.map(|_| Digest::default()),
    }
}

/// Builds the next finding of `state`. All findings share one `short_hash`, so each reopens any refuted
/// finding.
pub fn build_finding(state: &LoopState, lane: Lane, priority: u8) -> Finding {
    let (id, status) = (format!("F-{}", state.findings.len() + 1), state.classify_finding(lane, priority));
    Finding {
        id,
        lane,
        priority,
        status,
        round: state.round,
        short_hash: String::new(),
        text: Digest::default(),
    }
}

pub fn build_entry(state: &LoopState, event: LedgerEvent) -> LedgerEntry {
    LedgerEntry {
        seq: state.seq + 1,
        time: 0,
        loop_id: state.id.clone(),
        phase: state.phase,
        round: state.round,
        code: 0,
        gates: Vec::new(),
        rules: Vec::new(),
        usage: None,
        author: None,
        event,
        notes: Vec::new(),
        prev: Digest::default(),
        hash: None,
    }
}

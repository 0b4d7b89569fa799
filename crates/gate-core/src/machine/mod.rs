//! The loop's state machine, which is the only code that mutates a [`LoopState`].
//!
//! It rejects every event that is invalid in the current state, so replaying a ledger or a record
//! recomputes its outcome. The outcome `complete` requires a tree that was kept, passed the checks and was
//! approved.

mod driver;
mod review;

use crate::ledger::{LedgerEntry, LedgerEvent, ReviewDecision};
use crate::settings::{LocalSettings, LoopSettings};
use crate::state::{
    CheckRun, FindingStatus, LoopOutcome, LoopPause, LoopPhase, LoopState, ParkingState, PauseKind,
    RefusalCounters, SCHEMA_VERSION, Waiver, WaiverKind,
};
use crate::trigger::GateTrigger;

pub const DRIFT_RECOVERY_STALL_COUNT: u32 = 2;
pub const MAX_STALL_COUNT: u32 = 3;
/// The number of consecutive reviews without measurable progress at which `advanced` counts as a stall.
pub const MAX_IDLE_REVIEWS: u32 = 5;
/// Refusals with differing faults pause the loop after `MIXED_REFUSAL_FACTOR * max_repeats` stops.
pub const MIXED_REFUSAL_FACTOR: u32 = 4;

/// Returns the state after applying `entry`. `state` is `None` before the first entry of a ledger.
pub fn apply_entry(state: Option<LoopState>, entry: &LedgerEntry) -> Result<LoopState, String> {
    let create_empty_state =
        || LoopState { schema_version: SCHEMA_VERSION, id: entry.loop_id.clone(), ..LoopState::default() };
    let mut state = match (state.filter(LoopState::is_active), &entry.event) {
        (None, LedgerEvent::Started { schema_version, settings, local, owner, baseline, lessons, .. }) => {
            require_condition(*schema_version == SCHEMA_VERSION, "unsupported `schema_version`")?;
            let mut state = LoopState {
                phase: if settings.skip_impl { LoopPhase::Review } else { LoopPhase::Implement },
                owner: owner.clone(),
                settings: (**settings).clone(),
                local: (**local).clone(),
                baseline: baseline.clone(),
                last_run: Some(baseline.clone()),
                lessons_hash: lessons.clone(),
                ..create_empty_state()
            };
            state.keep_check_run(baseline);
            state
        }
        (
            None,
            LedgerEvent::Salvaged { outcome: outcome @ (LoopOutcome::Cancel | LoopOutcome::Unexpected) },
        ) => LoopState { phase: LoopPhase::Ended, outcome: Some(*outcome), ..create_empty_state() },
        (None, _) => return Err("no loop is active".into()),
        (Some(mut state), _) => {
            let matches_position =
                (&state.id, state.phase, state.round) == (&entry.loop_id, entry.phase, entry.round);
            require_condition(
                matches_position,
                "the entry's loop id, phase or round differs from the state's",
            )?;
            state.apply_event(entry)?;
            state
        }
    };
    state.seq = entry.seq;
    Ok(state)
}

/// Returns a copy of `state` with `review` applied.
pub fn apply_decision(state: &LoopState, review: &ReviewDecision) -> Result<LoopState, String> {
    let mut next = state.clone();
    next.apply_review(review, String::new())?;
    Ok(next)
}

fn require_condition(condition: bool, message: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(message.into()) }
}

impl LoopState {
    pub fn is_paused_by_user(&self) -> bool {
        self.paused.as_ref().is_some_and(|pause| pause.kind == PauseKind::User)
    }

    fn apply_event(&mut self, entry: &LedgerEntry) -> Result<(), String> {
        let join_notes = || entry.notes.join("\n");
        let is_progress_event = matches!(
            entry.event,
            LedgerEvent::Checked { .. }
                | LedgerEvent::Step { .. }
                | LedgerEvent::Reviewed(_)
                | LedgerEvent::Repeated { .. }
                | LedgerEvent::Finalized { .. }
        );
        let accepts_progress = self.is_running() && self.phase != LoopPhase::Methodology;
        require_condition(
            accepts_progress || !is_progress_event,
            "the event is invalid while the loop is paused or in the methodology phase",
        )?;
        match &entry.event {
            LedgerEvent::Started { .. } | LedgerEvent::Salvaged { .. } => {
                return Err("a loop is active".into());
            }
            LedgerEvent::Claimed { owner } => self.apply_claim(owner),
            LedgerEvent::Built { .. } | LedgerEvent::Outage { .. } => {}
            LedgerEvent::BudgetExhausted { budget } => self.exhaust_budget(*budget)?,
            LedgerEvent::Blocked { trigger: GateTrigger::Stop, short_hash, failure } => {
                self.record_refusal(short_hash, failure.is_some(), join_notes())
            }
            LedgerEvent::Blocked { .. } | LedgerEvent::Consulted => {}
            LedgerEvent::Repaired => self.record_refusal("repaired", false, join_notes()),
            LedgerEvent::Checked { check_run } => self.last_run = Some(check_run.clone()),
            LedgerEvent::Step { check_run, kept, released, .. } => {
                self.apply_step(check_run, *kept, released)
            }
            LedgerEvent::Reviewed(review) => self.apply_review(review, join_notes())?,
            LedgerEvent::Repeated { commit } => self.repeat_last_verdict(commit)?,
            LedgerEvent::Finalized { commit, tree } => self.finalize_loop(commit, tree)?,
            LedgerEvent::Concluded => {
                let pending = self.pending_outcome.filter(|_| self.is_running());
                self.end_loop(pending.ok_or("the loop is paused or has no pending outcome")?);
            }
            LedgerEvent::Parked => {
                require_condition(
                    self.parking.stops < self.settings.max_repeats,
                    "this round was already parked `max_repeats` times",
                )?;
                self.parking.since.get_or_insert(entry.time);
                self.parking.stops += 1;
            }
            LedgerEvent::WaitTimedOut { work } => self.parking.expired_tasks.extend(work.iter().cloned()),
            LedgerEvent::Paused { kind } => self.pause_loop(*kind, join_notes())?,
            LedgerEvent::Answered => {
                let was_question = self.paused.take().is_some_and(|pause| pause.kind == PauseKind::Question);
                require_condition(was_question, "the loop is not paused for a question")?;
            }
            LedgerEvent::Resumed { owner, answer } => {
                self.answers.extend(answer.clone());
                (self.owner, self.paused, self.last_run) = (owner.clone(), None, None);
                self.reset_after_user_action();
            }
            LedgerEvent::Amended { settings, local } => self.apply_amendment(settings, local)?,
            LedgerEvent::Waived(waiver) => {
                self.apply_waiver(Waiver { author: entry.author.clone(), ..waiver.clone() })
            }
            LedgerEvent::Rebased { base, baseline, kept } => self.apply_rebase(base, baseline, kept)?,
            LedgerEvent::Cancelled => self.end_loop(LoopOutcome::Cancel),
        }
        Ok(())
    }

    fn pause_loop(&mut self, kind: PauseKind, detail: String) -> Result<(), String> {
        if kind == PauseKind::Question {
            // Any prompt ends a `Question` pause, so it must not replace a pause that requires `resume`.
            require_condition(
                self.is_running() && !self.question_asked,
                "the loop is paused, or this round already had a question",
            )?;
            self.question_asked = true;
        }
        self.paused = Some(LoopPause { kind, detail });
        Ok(())
    }

    fn record_refusal(&mut self, short_hash: &str, reviewer_failed: bool, detail: String) {
        // Refusals are counted only to trigger a pause, so they are ignored while the loop is paused.
        if self.paused.is_some() {
            return;
        }
        let repeat_count =
            if self.refusals.short_hash == short_hash { self.refusals.repeat_count + 1 } else { 1 };
        self.refusals =
            RefusalCounters { short_hash: short_hash.into(), repeat_count, total: self.refusals.total + 1 };
        let limit = self.settings.max_repeats;
        if repeat_count >= limit || self.refusals.total >= limit.saturating_mul(MIXED_REFUSAL_FACTOR) {
            let kind = if reviewer_failed { PauseKind::ReviewerBroken } else { PauseKind::Repeats };
            self.paused = Some(LoopPause { kind, detail });
        }
    }

    fn keep_check_run(&mut self, check_run: &CheckRun) {
        for (check, measurement) in self.settings.checks.iter().zip(&check_run.measurements) {
            let Some(value) = measurement.value else { continue };
            let best_score = self.best_scores.entry(check.name.clone()).or_insert(value);
            if check.goal.compute_gain(value, *best_score) > 0.0 {
                *best_score = value;
            }
        }
        self.kept = check_run.clone();
        // The approval is revoked, because reverting to the approved tree could now regress the checks.
        self.approved_tree.take_if(|tree| *tree != check_run.tree);
    }

    fn apply_step(&mut self, check_run: &CheckRun, kept: bool, released: &[String]) {
        self.last_run = Some(check_run.clone());
        if kept {
            self.keep_check_run(check_run);
            self.released_tests.extend(released.iter().cloned());
        }
        if let Some(optimize) = self.settings.optimize {
            self.round += 1;
            if self.round >= optimize.budget {
                self.end_loop(LoopOutcome::Maxiter);
            }
        }
    }

    fn open_round(&mut self, phase: LoopPhase) {
        (self.phase, self.round, self.question_asked) = (phase, self.round + 1, false);
        self.in_drift_recovery = self.counters.stalls >= DRIFT_RECOVERY_STALL_COUNT;
        self.parking = ParkingState {
            expired_tasks: std::mem::take(&mut self.parking.expired_tasks),
            ..ParkingState::default()
        };
    }

    fn conclude_loop(&mut self, outcome: LoopOutcome) {
        if !self.settings.methodology {
            return self.end_loop(outcome);
        }
        (self.phase, self.pending_outcome, self.refusals) =
            (LoopPhase::Methodology, Some(outcome), RefusalCounters::default());
    }

    fn end_loop(&mut self, outcome: LoopOutcome) {
        (self.phase, self.outcome, self.pending_outcome, self.paused) =
            (LoopPhase::Ended, Some(outcome), None, None);
        self.accepted_tree = self.approved_tree.clone().filter(|_| outcome == LoopOutcome::Complete);
    }

    /// Resets `refusals` and `rejected_trees`. User input is new evidence, so a rejected tree may be
    /// reviewed again.
    fn reset_after_user_action(&mut self) {
        self.refusals = RefusalCounters::default();
        self.rejected_trees.clear();
    }

    fn apply_amendment(&mut self, settings: &LoopSettings, local: &LocalSettings) -> Result<(), String> {
        if self.phase == LoopPhase::Methodology {
            require_condition(*settings == self.settings, "the outcome is settled")?;
            self.local = local.clone();
            return Ok(());
        }
        let old_settings = &self.settings;
        let is_same_loop_kind = (&settings.base, settings.skip_impl, settings.quick, settings.optimize)
            == (&old_settings.base, old_settings.skip_impl, old_settings.quick, old_settings.optimize);
        require_condition(
            is_same_loop_kind,
            "an amendment must not change `base`, `skip_impl`, `quick` or `optimize`",
        )?;
        self.best_scores
            .retain(|name, _| settings.find_check_digest(name) == old_settings.find_check_digest(name));
        let has_new_plan = (&settings.plan, &settings.criteria, &settings.optional)
            != (&old_settings.plan, &old_settings.criteria, &old_settings.optional)
            || settings.reviewer.is_some() != old_settings.reviewer.is_some();
        (self.settings, self.local) = (settings.clone(), local.clone());
        (self.last_run, self.approved_tree) = (None, None);
        if has_new_plan {
            self.criteria.clear();
            // The stall counters refer to the previous plan, so they are reset.
            (self.finalized, self.counters.stalls, self.counters.idle) = (false, 0, 0);
            if self.phase != LoopPhase::Implement && !settings.skip_impl {
                self.open_round(LoopPhase::Implement);
            }
        }
        self.reset_after_user_action();
        Ok(())
    }

    fn apply_rebase(&mut self, base: &str, baseline: &CheckRun, kept: &CheckRun) -> Result<(), String> {
        require_condition(self.phase != LoopPhase::Methodology, "the outcome is settled")?;
        if base != self.settings.base || baseline.commit != self.baseline.commit {
            // The last review saw another diff.
            (self.approved_tree, self.last_review) = (None, None);
        }
        if baseline.tree != self.baseline.tree {
            self.best_scores.clear();
        }
        (self.settings.base, self.baseline, self.last_run) = (base.to_owned(), baseline.clone(), None);
        self.keep_check_run(kept);
        self.reset_after_user_action();
        Ok(())
    }

    fn apply_waiver(&mut self, waiver: Waiver) {
        let waived_findings = self
            .findings
            .iter_mut()
            .filter(|finding| waiver.kind == WaiverKind::Finding && finding.id == waiver.id);
        waived_findings.for_each(|finding| finding.status = FindingStatus::Waived);
        self.waivers.push(waiver);
        self.reset_after_user_action();
    }
}

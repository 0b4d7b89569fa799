//! Implements `gatehouse run`: runs a new builder process, then evaluates a stop, until the loop ends or pauses.
//!
//! Each iteration records a review, a refusal or an outage. The loop's settings limit the count of the
//! first two, and `retry_timeout` limits consecutive outages.

use std::time::{Duration, Instant};

use anyhow::Result;
use gate_checks::RunContext;
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::hook::HookReply;
use gate_core::ledger::LedgerEvent;
use gate_core::state::{LoopOwner, LoopState, PauseKind, to_serialized_name};
use gate_core::text::{sanitize_text, to_single_line};
use gate_core::usage::{AgentRole, FailureKind};
use gate_loop::budget::{RemainingBudget, end_loop_if_exhausted, require_measurable_cost};
use gate_loop::prompts::render_builder_prompt;
use gate_loop::status::record_activity;
use gate_loop::stop::{StopRequest, build_state_reply, process_stop};
use gate_loop::user_turn::compute_work_fingerprint;
use gate_loop::views::refresh_views;
use gate_store::EntryDraft;

use crate::builder_output::write_builder_log;
use crate::outages::RetrySchedule;
use crate::{Builder, DriverContext, RunReason, RunResult};

const MAX_NOTE_BYTES: usize = 600;
const STATE_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The state of one `gatehouse run` process.
struct RoundRunner<'a> {
    driver: &'a DriverContext,
    builder: &'a Builder,
    run_context: &'a RunContext<'a>,
    /// The reply to the last stop.
    reply: HookReply,
    /// The error of the builder's last turn.
    builder_error: Option<String>,
    /// Whether the builder's last turn has yet to be judged.
    is_stop_pending: bool,
    retries: RetrySchedule,
}

pub fn run_rounds(driver: &DriverContext, builder: &Builder, run_context: &RunContext) -> Result<RunResult> {
    let worktree = &driver.worktree;
    let report_progress = |activity: &str| {
        record_activity(worktree, activity);
        (run_context.report_progress)(activity);
    };
    let mut state = driver.load_state()?;
    let mut runner = RoundRunner {
        driver,
        builder,
        run_context: &RunContext { report_progress: &report_progress, ..*run_context },
        reply: HookReply::Allow,
        builder_error: None,
        is_stop_pending: state.find_outage_role() == Some(AgentRole::Reviewer),
        retries: RetrySchedule::default(),
    };
    if state.find_outage_role().is_some() {
        state = worktree
            .store
            .append_event(EntryDraft::new(LedgerEvent::Claimed { owner: LoopOwner::Driver }))?;
        refresh_views(worktree, &state)?;
    }
    while state.is_running() {
        // The builder of a resumed loop, or an amended reviewer, may differ from the one at the start.
        require_measurable_cost(&state.settings, builder.reports_cost())?;
        if runner.is_stop_pending {
            runner.run_stop(state)?;
        } else if end_loop_if_exhausted(worktree, &state, None)?.is_none() {
            runner.run_builder(&state)?;
        }
        state = driver.load_state()?;
    }
    runner.into_result(&state)
}

impl RoundRunner<'_> {
    /// Runs one builder process and records it. After an outage, waits for the next attempt.
    fn run_builder(&mut self, state: &LoopState) -> Result<()> {
        let (worktree, report_progress) = (&self.driver.worktree, self.run_context.report_progress);
        report_progress(&format!(
            "Round {}, {}: the builder is at work",
            state.round,
            to_serialized_name(state.phase)
        ));
        let prompt = add_stop_feedback(render_builder_prompt(worktree, state)?, &self.reply);
        let initial_fingerprint = compute_work_fingerprint(worktree, state).ok();
        let variables = [("GATEHOUSE_ROUND", state.round.to_string())];
        let budget = RemainingBudget::load_from_ledger(worktree, state)?;
        let turn = self.builder.run_turn(&worktree.layout.root, &prompt, &variables, budget)?;

        let state = self.driver.load_state()?;
        let log_path = write_builder_log(worktree, state.seq + 1, &turn.output)?;
        if !state.is_active() {
            return Ok(());
        }
        let failure = turn.failure.as_ref().map(|failure| failure.kind);
        self.builder_error = turn.failure.map(|failure| to_single_line(&failure.message, MAX_NOTE_BYTES));
        // An unknown fingerprint counts as a change, so that the gates report its cause.
        let has_changed_work = failure.is_none()
            || initial_fingerprint.is_none()
            || compute_work_fingerprint(worktree, &state).ok() != initial_fingerprint;
        let is_exhausted =
            RemainingBudget::load_from_ledger(worktree, &state)?.find_exhausted(Some(turn.usage)).is_some();
        let outage = failure.filter(|kind| {
            !is_exhausted
                && (!has_changed_work || *kind == FailureKind::RateLimited || loses_cost(&state, *kind))
        });
        let event = match outage {
            Some(failure) => LedgerEvent::Outage { role: AgentRole::Builder, failure },
            None => LedgerEvent::Built { failure },
        };
        let log_note = format!("Output: {}", worktree.layout.to_display_path(&log_path));
        let notes: Vec<_> = self.builder_error.iter().cloned().chain([log_note]).collect();
        let entry = EntryDraft { usage: Some(turn.usage), notes: notes.clone(), ..EntryDraft::new(event) };
        let state = worktree.store.append_event(entry)?;

        if outage.is_none() {
            self.retries = RetrySchedule::default();
        } else if has_changed_work {
            self.retries.exclude_duration(Duration::from_millis(turn.usage.millis));
        }
        if let Some(failure) = outage {
            return self.wait_for_retry(&state, AgentRole::Builder, failure, notes);
        }
        if let Some(error) = self.builder_error.as_ref().filter(|_| state.is_running() && !is_exhausted) {
            report_progress(&format!("Judging what is there, though the builder failed ({error})"));
            self.driver.wait_for_git_locks(&state)?;
        }
        self.is_stop_pending = true;
        Ok(())
    }

    /// Evaluates a stop. If the reviewer fails, the stop stays pending and is repeated without the builder.
    fn run_stop(&mut self, state: LoopState) -> Result<()> {
        let (worktree, loop_id) = (&self.driver.worktree, state.id.clone());
        let request = StopRequest {
            worktree,
            work_lock: &self.driver.work_lock,
            session: None,
            commits_for_builder: self.builder.is_unable_to_commit(),
            run_context: self.run_context,
        };
        let initial_counters = state.counters.clone();
        (self.reply, self.is_stop_pending) = (process_stop(&request, state)?, false);
        let state = self.driver.load_state()?;
        let entries = match self.reply {
            HookReply::Block { .. } => worktree.store.list_loop_entries(&loop_id)?,
            _ => Vec::new(),
        };
        let refusal_entry = entries
            .into_iter()
            .rfind(|entry| matches!(entry.event, LedgerEvent::Blocked { .. } | LedgerEvent::Outage { .. }));
        // A verdict shows that the reviewer was available during this stop.
        if state.counters != initial_counters {
            self.retries = RetrySchedule::default();
        }
        let Some(entry) = refusal_entry else {
            self.retries = RetrySchedule::default();
            return Ok(());
        };
        if let LedgerEvent::Outage { role, failure } = entry.event {
            self.is_stop_pending = true;
            return self.wait_for_retry(&state, role, failure, entry.notes);
        }
        self.retries = RetrySchedule::default();
        self.is_stop_pending = matches!(entry.event, LedgerEvent::Blocked { failure: Some(_), .. });
        (self.run_context.report_progress)(&format!(
            "Refused: {}",
            to_single_line(&entry.notes.join("; "), MAX_NOTE_BYTES)
        ));
        Ok(())
    }

    /// Waits for the next attempt, or pauses the loop with `notes` if there is none. The wait ends early if
    /// the user pauses or cancels the loop.
    fn wait_for_retry(
        &mut self,
        state: &LoopState,
        role: AgentRole,
        failure: FailureKind,
        mut notes: Vec<String>,
    ) -> Result<()> {
        let worktree = &self.driver.worktree;
        if !state.is_running() {
            return Ok(());
        }
        let retry_timeout = worktree.store.load_config(state)?.retry_timeout;
        let is_retryable = failure.is_transient() && !loses_cost(state, failure);
        let Some(delay) = self.retries.compute_next_delay(retry_timeout).filter(|_| is_retryable) else {
            if loses_cost(state, failure) {
                notes.push(
                    "A process that timed out reports no cost, so `max_cost_usd` does not count it.".into(),
                );
            }
            let kind =
                if role == AgentRole::Builder { PauseKind::BuilderOutage } else { PauseKind::ReviewerOutage };
            let entry = EntryDraft { notes, ..EntryDraft::new(LedgerEvent::Paused { kind }) };
            let paused_state =
                worktree.store.append_if_unchanged(state, entry.with_exit_code(EXIT_NOT_ACCEPTED))?;
            return paused_state.map_or(Ok(()), |state| refresh_views(worktree, &state));
        };
        let delay = RemainingBudget::load_from_ledger(worktree, state)?.limit_timeout(delay);
        (self.run_context.report_progress)(&format!(
            "The {} is unavailable ({}). Retrying in {:.1} s",
            to_serialized_name(role),
            notes.first().map_or("", String::as_str),
            delay.as_secs_f64()
        ));
        let start_time = Instant::now();
        while start_time.elapsed() < delay && self.driver.load_state()?.is_running() {
            std::thread::sleep(STATE_POLL_INTERVAL.min(delay.saturating_sub(start_time.elapsed())));
        }
        Ok(())
    }

    fn into_result(self, state: &LoopState) -> Result<RunResult> {
        let final_reply = match self.reply {
            reply @ (HookReply::Accepted(_) | HookReply::Released(_)) => reply,
            _ => build_state_reply(&self.driver.worktree, state, "")?,
        };
        let mut message = match final_reply {
            HookReply::Accepted(message) | HookReply::Released(message) => message,
            _ => String::new(),
        };
        let reason = RunReason::from_state(state, self.builder_error.is_some());
        if state.is_active() && state.find_outage_role().is_none() {
            message += "\nAfter `gatehouse resume`, run this command again.";
            message.extend(
                self.builder_error.map(|error| format!("\nOn its last run the builder failed ({error}).")),
            );
        }
        Ok(RunResult { reason, message })
    }
}

/// Returns whether `failure` leaves `max_cost_usd` unenforceable: a killed client reports no cost.
fn loses_cost(state: &LoopState, failure: FailureKind) -> bool {
    failure == FailureKind::TimedOut && state.settings.max_cost_usd.is_some()
}

/// Combines the full `prompt` with the previous stop's `reply`, because a new builder process has no history.
fn add_stop_feedback(prompt: String, reply: &HookReply) -> String {
    let heading = sanitize_text(prompt.lines().next().unwrap_or_default());
    match reply {
        HookReply::Block { reason, .. } => format!(
            "{prompt}\n## The last attempt was refused\n\nAn earlier builder worked on this round. Its work is \
             still here unless this says otherwise.\n\n{reason}\n"
        ),
        // `text` is the feedback followed by a possibly truncated prompt. Keeps only the part before `heading`.
        HookReply::Continue(text) => format!("{}{prompt}", text.split_once(&heading).unwrap_or_default().0),
        _ => prompt,
    }
}

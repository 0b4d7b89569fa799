//! The live terminal view. It reloads the report only when a store file changes, and never blocks a hook.

mod panels;
mod screen;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use gate_core::facts::DirtyEntry;
use gate_loop::Worktree;
use gate_loop::status::get_loop_status;
use gate_os::clock;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};

use crate::descriptions::describe_damage;
use crate::{LoopReport, NO_LOOP_MESSAGE, load_live_report};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MIN_GIT_RELOAD_DELAY: Duration = Duration::from_secs(2);
// The delay before a reload is the previous reload's duration times one of these factors. This
// bounds CPU usage for a large repository or ledger.
const GIT_DELAY_FACTOR: u32 = 30;
const LOOP_DELAY_FACTOR: u32 = 4;

struct LoopStatus {
    report: LoopReport,
    /// The progress message of the running stop hook, if there is one.
    activity: Option<String>,
}

struct GitStatus {
    head: String,
    uncommitted: Vec<DirtyEntry>,
}

/// The data to display. Each field contains an error message if loading it failed.
struct ViewState {
    loop_status: Result<LoopStatus, String>,
    git_status: Result<GitStatus, String>,
}

pub struct LoopWatcher<'a> {
    pub worktree: &'a Worktree,
    pub hide_held_out: bool,
}

impl LoopWatcher<'_> {
    /// Renders the current state as plain text, for output to a pipe or a file.
    pub fn render_snapshot(&self) -> String {
        screen::render_text(&self.load_view_state(), clock::get_time_millis())
    }

    /// Runs the full-screen view until a quit key or a termination signal, then restores the terminal.
    pub fn run_live_view(&self) -> Result<()> {
        let signal_received = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&signal_received))?;
        }
        let terminal = ratatui::try_init().map_err(Into::into);
        let result = terminal.and_then(|terminal| self.run_event_loop(terminal, &signal_received));
        ratatui::restore();
        result
    }

    fn run_event_loop(&self, mut terminal: DefaultTerminal, signal_received: &AtomicBool) -> Result<()> {
        let (mut loaded_metadata, mut view) = (self.read_store_metadata(), self.load_view_state());
        let mut next_loop_reload = Instant::now();
        let mut next_git_reload = Instant::now() + MIN_GIT_RELOAD_DELAY;
        // Elapsed times are displayed in seconds, so the view is redrawn every second. `None` forces a redraw.
        let mut last_draw_second = None;
        while !signal_received.load(Ordering::Relaxed) {
            let now = clock::get_time_millis();
            if last_draw_second.replace(now / 1000) != Some(now / 1000) {
                terminal.draw(|frame| screen::draw_frame(frame, &view, now))?;
            }
            if event::poll(POLL_INTERVAL)? {
                if event::read()?.as_key_press_event().is_some_and(is_quit_key) {
                    break;
                }
                last_draw_second = None;
            }
            let metadata = self.read_store_metadata();
            if metadata != loaded_metadata && Instant::now() >= next_loop_reload {
                (view.loop_status, next_loop_reload) =
                    load_with_throttle(LOOP_DELAY_FACTOR, Duration::ZERO, || self.load_loop_status());
                (loaded_metadata, last_draw_second) = (metadata, None);
            } else if let Ok(LoopStatus { activity: activity @ Some(_), .. }) = &mut view.loop_status
                && !self.worktree.store.is_work_locked()
            {
                // The stop hook exited or was killed, which releases its lock without modifying a file.
                (*activity, last_draw_second) = (None, None);
            }
            if Instant::now() >= next_git_reload {
                (view.git_status, next_git_reload) =
                    load_with_throttle(GIT_DELAY_FACTOR, MIN_GIT_RELOAD_DELAY, || self.load_git_status());
            }
        }
        Ok(())
    }

    /// Returns the size and modification time of each store file that affects the view.
    fn read_store_metadata(&self) -> [Option<(u64, SystemTime)>; 4] {
        // `turn.lock` is written at the start of every stop.
        [gate_store::LEDGER_FILE_NAME, "state.json", "activity", "turn.lock"].map(|file_name| {
            let metadata = self.worktree.store.get_path(file_name).metadata().ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        })
    }

    fn load_view_state(&self) -> ViewState {
        ViewState { loop_status: self.load_loop_status(), git_status: self.load_git_status() }
    }

    fn load_loop_status(&self) -> Result<LoopStatus, String> {
        let status = get_loop_status(self.worktree).map_err(|error| format!("{error:#}"))?;
        if let Some(reason) = status.damage {
            return Err(describe_damage(&reason));
        }
        let loop_id = status.id.ok_or(NO_LOOP_MESSAGE)?;
        let mut report = load_live_report(self.worktree, &loop_id).map_err(|error| format!("{error:#}"))?;
        if self.hide_held_out {
            report.hide_held_out_checks();
        }
        Ok(LoopStatus { activity: status.activity.filter(|_| report.outcome.is_none()), report })
    }

    fn load_git_status(&self) -> Result<GitStatus, String> {
        let uncommitted = self.worktree.git.query_status().into_result().map_err(|error| error.0)?;
        let head = self.worktree.git.run_for_text(&["log", "-1", "--no-show-signature", "--format=%h %s"]);
        Ok(GitStatus { head: head.unwrap_or_else(|_| "no commit yet".into()), uncommitted })
    }
}

/// Returns the result of `load` and the earliest time for the next call. The delay is the duration
/// of `load` times `delay_factor`, and at least `min_delay`.
fn load_with_throttle<T>(delay_factor: u32, min_delay: Duration, load: impl FnOnce() -> T) -> (T, Instant) {
    let start_time = Instant::now();
    (load(), Instant::now() + min_delay.max(start_time.elapsed() * delay_factor))
}

fn is_quit_key(key: event::KeyEvent) -> bool {
    let is_ctrl_c = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
    is_ctrl_c || matches!(key.code, KeyCode::Char('q' | 'Q') | KeyCode::Esc)
}

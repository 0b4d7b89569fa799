//! Starts a loop for a driver, or resumes the active loop if it has the same plan and options.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use camino::Utf8Path;
use gate_checks::RunContext;
use gate_core::facts::DamageKind;
use gate_core::gate_id::GateId;
use gate_core::ledger::LedgerEvent;
use gate_core::state::{LoopOutcome, LoopOwner, LoopState};
use gate_loop::Worktree;
use gate_loop::start::{StartOptions, StartedLoop, start_loop};
use gate_loop::user_commands::repair_loop;
use gate_os::disk;
use gate_store::{EntryDraft, LoadResult, WorkLock};

/// Maximum wait for the work lock or for one of git's lock files.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// A worktree and its work lock. Until this is dropped, stop hooks skip the loop and no other driver starts.
pub struct DriverContext {
    pub worktree: Worktree,
    pub(crate) work_lock: WorkLock,
}

pub enum DriverStartEvent<'a> {
    Started(&'a StartedLoop),
    Resumed(&'a LoopState),
}

/// Calls `poll` every 20 ms until it returns `Some` or `LOCK_TIMEOUT` elapses.
fn poll_until_timeout<T>(mut poll: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start_time = Instant::now();
    loop {
        match poll()? {
            None if start_time.elapsed() < LOCK_TIMEOUT => std::thread::sleep(Duration::from_millis(20)),
            result => return Ok(result),
        }
    }
}

impl DriverContext {
    /// Starts or resumes the loop at `cwd` and calls `on_start`. If a gate refuses, the error is a [`Refusal`].
    pub fn start_or_resume_loop(
        cwd: &Utf8Path,
        options: StartOptions,
        run_context: &RunContext,
        on_start: impl Fn(DriverStartEvent) -> Result<()>,
    ) -> Result<Self> {
        let live_worktree = Worktree::find_enclosing(cwd)
            .ok()
            .filter(|worktree| worktree.store.load_state().has_active_loop());
        let Some(worktree) = live_worktree else {
            let started_loop =
                start_loop(cwd, StartOptions { owner: LoopOwner::Driver, ..options }, run_context)?;
            on_start(DriverStartEvent::Started(&started_loop))?;
            return Self::acquire_lock(started_loop.worktree);
        };
        let driver = Self::acquire_lock(worktree)?;
        let state = driver.worktree.store.load_active_state()?;
        if let Some(mismatch) = driver.find_mismatch(&state, &options, cwd) {
            let remedy = "go on with that loop, put it aside with `gatehouse pause`, or end it with `gatehouse cancel`";
            bail!(GateId::State11.build_refusal(format!("a loop is active, and {mismatch}"), remedy));
        }
        driver.wait_for_git_locks(&state)?;
        on_start(DriverStartEvent::Resumed(&state))?;
        if state.is_running() && state.owner != LoopOwner::Driver {
            driver
                .worktree
                .store
                .append_event(EntryDraft::new(LedgerEvent::Claimed { owner: LoopOwner::Driver }))?;
        }
        Ok(driver)
    }

    fn acquire_lock(worktree: Worktree) -> Result<Self> {
        let Some(work_lock) = poll_until_timeout(|| worktree.store.try_acquire_work_lock())? else {
            bail!(
                GateId::State11
                    .build_refusal("another process is working this loop", "let it finish, or stop it")
            );
        };
        Ok(Self { worktree, work_lock })
    }

    /// Describes how the active loop in `state` differs from `options`, or returns `None` if it can be resumed.
    fn find_mismatch(&self, state: &LoopState, options: &StartOptions, cwd: &Utf8Path) -> Option<String> {
        let frozen_plan = self.worktree.store.load_plan_text(state).unwrap_or_default();
        let source_path =
            state.local.get_plan_source().map(|file| self.worktree.layout.root.join(&file.path));
        let is_same_plan = options.plans.iter().map(|plan| disk::resolve_path(&cwd.join(plan))).all(|plan| {
            Some(&plan) == source_path.as_ref()
                || disk::read_document(&plan).ok().flatten().as_ref() == Some(&frozen_plan)
        });
        let is_same_goal =
            options.goal.iter().all(|goal| frozen_plan == gate_text::plan::generate_plan_from_goal(goal));
        match state.settings.optimize {
            _ if matches!(state.owner, LoopOwner::Session(_)) => {
                Some("an agent's session has it; `gatehouse resume` frees it for this command".into())
            }
            Some(settings) if options.optimize != Some(settings) => {
                let flag = if settings.keep_all { " --keep-all" } else { "" };
                Some(format!("it was started by `gatehouse optimize --budget {}{flag}`", settings.budget))
            }
            None if options.optimize.is_some() || !is_same_plan || !is_same_goal => {
                Some("it has another plan".into())
            }
            _ => None,
        }
    }

    /// Waits up to `LOCK_TIMEOUT` for each git lock file to be released. Never deletes one, because a stale
    /// lock from a killed builder is indistinguishable from the lock of a commit in progress.
    pub(crate) fn wait_for_git_locks(&self, state: &LoopState) -> Result<()> {
        let layout = &self.worktree.layout;
        let branch_lock = layout.common_dir.join(format!("refs/heads/{}.lock", state.local.branch));
        let lock_paths = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"].map(|name| layout.git_dir.join(name));
        for lock_path in lock_paths.into_iter().chain([branch_lock]) {
            if poll_until_timeout(|| Ok((!lock_path.exists()).then_some(())))?.is_none() {
                bail!(GateId::Git03.build_refusal(format!("git holds the lock `{}`", layout.to_display_path(&lock_path)),
                    "let that git finish or, if none is running, delete the lock. Then run the same command again"
                ));
            }
        }
        Ok(())
    }

    /// Reloads the loop state, which hooks and user commands also modify, and repairs a damaged store.
    pub(crate) fn load_state(&self) -> Result<LoopState> {
        let store = &self.worktree.store;
        match store.load_state() {
            LoadResult::Valid(state) => Ok(*state),
            LoadResult::Damaged(damage) if damage.kind != DamageKind::Version => {
                let refusal = GateId::State06.build_refusal(damage.reason, "");
                repair_loop(
                    &self.worktree,
                    LoopOutcome::Unexpected,
                    EntryDraft::new(LedgerEvent::Repaired).with_refusal(&refusal),
                )
            }
            _ => store.load_active_state(),
        }
    }
}

//! The input of one stop, and what its steps accumulate.

use gate_checks::RunContext;
use gate_core::state::LoopState;
use gate_store::{EntryDraft, WorkLock};

use crate::Worktree;
use crate::facts::HostSession;
use crate::stop_error::StopError;

pub struct StopRequest<'a> {
    pub worktree: &'a Worktree,
    pub work_lock: &'a WorkLock,
    /// `None` if a driver, not a host's hook, reports the stop.
    pub session: Option<HostSession<'a>>,
    /// Whether the stop commits the builder's work, because the builder's sandbox may prevent that.
    pub commits_for_builder: bool,
    pub run_context: &'a RunContext<'a>,
}

pub(super) struct StopContext<'a> {
    pub request: &'a StopRequest<'a>,
    pub worktree: &'a Worktree,
    /// The state after the last recorded entry.
    pub state: LoopState,
    /// Paragraphs that are added to the reply.
    pub remarks: String,
    /// The host's open tasks. DONE-01 allows queued ones, so the reviewer checks that none is plan work.
    pub queued_tasks: Vec<String>,
}

impl<'a> StopContext<'a> {
    pub fn new(request: &'a StopRequest<'a>, state: LoopState) -> Self {
        Self { request, worktree: request.worktree, state, remarks: String::new(), queued_tasks: Vec::new() }
    }

    pub fn record_entry(&mut self, entry: EntryDraft) -> Result<(), StopError> {
        self.state =
            self.worktree.store.append_if_unchanged(&self.state, entry)?.ok_or(StopError::Superseded)?;
        Ok(())
    }

    pub fn add_remark(&mut self, text: impl AsRef<str>) {
        self.remarks += text.as_ref().trim_end();
        self.remarks += "\n\n";
    }
}

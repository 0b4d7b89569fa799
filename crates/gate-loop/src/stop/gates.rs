//! The first step of a stop: the mechanical gates, and the repairs that their faults trigger.

use gate_core::engine::evaluate_stage;
use gate_core::facts::{HookCaller, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::gate_id::GateId;
use gate_core::refusal::Refusal;
use gate_core::state::LoopState;
use gate_core::text::abbreviate_id;
use gate_core::trigger::GateTrigger;
use gate_core::usage::FailureKind;

use super::context::StopContext;
use crate::Worktree;
use crate::facts::{HostSession, WorktreeFacts};
use crate::rollback::{commit_work, save_uncommitted_edits};
use crate::stop_error::{RefusedStop, StopError};
use crate::views::restore_views;

/// The gates whose faults are repaired by writing the views again.
const VIEW_GATES: [GateId; 3] = [GateId::Plan09, GateId::Plan11, GateId::Artifact01];

/// Returns the commit on which the mechanical gates passed.
pub fn evaluate_gates(context: &mut StopContext) -> Result<String, StopError> {
    let (worktree, session) = (context.worktree, context.request.session);
    let may_be_unable_to_commit = context.request.commits_for_builder;
    let caller = HookCaller { owns_loop: true, may_be_unable_to_commit, ..HookCaller::default() };
    let mut result = evaluate_mechanical_gates(worktree, &context.state, &caller, session);
    if may_be_unable_to_commit && result.as_ref().is_err_and(|refusal| refusal.is_only_from(GateId::Git02)) {
        let message = format!("Round {}: the builder's work, committed by gatehouse", context.state.round);
        if let Some(commit) = commit_work(worktree, &context.state, &message)? {
            context
                .add_remark(format!("gatehouse committed this round's work as {}.", abbreviate_id(&commit)));
        }
        result = evaluate_mechanical_gates(worktree, &context.state, &caller, session);
    }
    match result {
        Ok((commit, open_tasks)) => {
            context.queued_tasks = open_tasks;
            Ok(commit)
        }
        Err(refusal) => {
            prepare_remedies(context, &refusal);
            let reviewer_failure = refusal.is_only_from(GateId::Env01).then_some(FailureKind::Missing);
            Err(StopError::Refused(RefusedStop { refusal, reviewer_failure, usage: None }))
        }
    }
}

/// Restores altered views, and saves uncommitted edits so that no remedy can lose them.
fn prepare_remedies(context: &mut StopContext, refusal: &Refusal) {
    if VIEW_GATES.iter().any(|id| refusal.has_fault_from(*id)) {
        // If this fails, the refusal already names the fault.
        let _ = restore_views(context.worktree, &context.state);
    }
    if refusal.has_fault_from(GateId::Git02) {
        match save_uncommitted_edits(context.worktree, &context.state) {
            Ok(None) => {}
            Ok(Some(message)) => context.add_remark(message),
            Err(error) => context
                .add_remark(format!("The uncommitted edits could not be saved, so discard none: {error:#}")),
        }
    }
}

/// Returns HEAD and the subjects of the host's open tasks.
pub fn evaluate_mechanical_gates(
    worktree: &Worktree,
    state: &LoopState,
    caller: &HookCaller,
    session: Option<HostSession>,
) -> Result<(String, Vec<String>), Refusal> {
    // This starts `git status`, which then runs while the repository is opened.
    let mut source = WorktreeFacts::new(worktree, state, GateTrigger::Stop);
    source.session = session;
    let initial_head = worktree.git.read_head_commit().ok();
    let facts = source.build_facts(ProvidedFacts { caller: Some(caller), ..ProvidedFacts::default() });
    evaluate_stage(GateStage::Mechanical, &facts)?;
    let Some(commit) =
        initial_head.filter(|initial| worktree.git.read_head_commit().is_ok_and(|head| head == *initial))
    else {
        let remedy = "stop whatever is committing, then stop again";
        return Err(GateId::Git02.build_refusal("HEAD moved while the gates ran", remedy));
    };
    let open_tasks = facts.read_host_tasks().into_iter().flatten().flatten().filter(|task| task.is_open);
    Ok((commit, open_tasks.map(|task| task.subject.clone()).collect()))
}

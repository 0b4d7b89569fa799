//! Implements the user-only commands: `cancel`, `pause`, `resume`, `amend` and `waive`.

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use gate_core::state::{LoopOwner, LoopState, to_serialized_name};
use gate_loop::Worktree;
use gate_loop::cancellation::wait_for_lock_release;
use gate_loop::ending::format_outcome_message;
use gate_loop::planning_guard::end_planning;
use gate_loop::status::get_loop_status;
use gate_loop::user_commands::{
    Adoption, apply_adoption, apply_amendment, apply_waiver, cancel_loop, find_adoption, pause_loop,
    prepare_amendment, prepare_waiver, require_loop_branch, resume_loop,
};

use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct CancelArgs {
    /// Cancel even in finalize, when the work has passed review
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// Your answer, which the builder and the reviewer both get
    #[arg(long, value_name = "TEXT", conflicts_with = "words")]
    answer: Option<String>,
    /// The same
    #[arg(id = "words", value_name = "ANSWER")]
    answer_tokens: Vec<String>,
}

#[derive(clap::Args)]
pub struct AmendArgs {
    /// A plan to take the place of the loop's own
    plan: Option<Utf8PathBuf>,
    /// Why, for the ledger
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct WaiveArgs {
    /// A criterion, finding, check or test
    id: String,
    /// Why. It goes on record
    #[arg(long, value_name = "TEXT", required_unless_present = "words", conflicts_with = "words")]
    reason: Option<String>,
    /// The same
    #[arg(id = "words", value_name = "REASON")]
    reason_tokens: Vec<String>,
}

fn build_status_output(worktree: &Worktree, state: &LoopState, text: &str) -> Result<CommandOutput> {
    let hint =
        if state.paused.is_some() { " The loop is still paused; go on with `gatehouse resume`." } else { "" };
    Ok(CommandOutput::new(format!("{text}{hint}"), get_loop_status(worktree)?))
}

impl CancelArgs {
    pub fn cancel_loop(self, context: &CommandContext) -> Result<CommandOutput> {
        context.require_user("cancel")?;
        let worktree = context.open_worktree()?;
        if end_planning(&worktree) && !worktree.store.load_state().has_active_loop() {
            return Ok(CommandOutput::new(
                "Planning is over, and the agent may write code again.",
                get_loop_status(&worktree)?,
            ));
        }
        let Some(state) = cancel_loop(&worktree, self.force)? else {
            let text = "gatehouse: cancelled. Nothing was accepted, and the work is untouched. The store cannot be \
                        written now; the ledger will record the cancellation when it can.";
            return Ok(CommandOutput::new(text, get_loop_status(&worktree)?));
        };
        let lock_warning = match wait_for_lock_release(&worktree) {
            true => "",
            false => " A stop or driver is still at work, and nothing of it will count. End it first.",
        };
        build_status_output(&worktree, &state, &(format_outcome_message(&state) + lock_warning))
    }
}

pub fn pause_active_loop(context: &CommandContext) -> Result<CommandOutput> {
    context.require_user("pause")?;
    let worktree = context.open_worktree()?;
    let state = pause_loop(&worktree)?;
    let permission = match wait_for_lock_release(&worktree) {
        true => "You can switch branches, commit, rebase and use other agents.",
        false => "A stop or driver is still at work; end it before you switch branches.",
    };
    let text = format!(
        "Paused in round {}. {permission} To go on, run `gatehouse resume` on `{}`.",
        state.round, state.local.branch
    );
    Ok(CommandOutput::new(text, get_loop_status(&worktree)?))
}

impl ResumeArgs {
    pub fn resume_loop(self, context: &CommandContext) -> Result<CommandOutput> {
        context.require_user("resume")?;
        let answer = self.answer.or((!self.answer_tokens.is_empty()).then(|| self.answer_tokens.join(" ")));
        let worktree = context.open_worktree()?;
        let (state, adoption) = resume_loop(
            &worktree,
            context.get_loop_owner(),
            answer.as_deref(),
            &context.create_run_context(),
        )?;
        let change = adoption.map(|adoption| format!(": {}", adoption.describe_change())).unwrap_or_default();
        let hint = match state.owner {
            LoopOwner::Unclaimed => " It goes to the next session that acts here; tell your agent to go on.",
            _ => "",
        };
        build_status_output(&worktree, &state, &format!("Resumed in round {}{change}.{hint}", state.round))
    }
}

impl AmendArgs {
    pub fn amend_loop(self, context: &CommandContext) -> Result<CommandOutput> {
        context.require_user("amend")?;
        let worktree = context.open_worktree()?;
        let mut state = worktree.store.load_active_state()?;
        require_loop_branch(&worktree, &state, "amend")?;
        let adoption = find_adoption(&worktree, &state)?;
        let mut amendment =
            prepare_amendment(&worktree, self.plan.map(|plan| context.cwd.join(plan)).as_deref())?;
        ensure!(
            !amendment.changes.is_empty() || adoption.is_some(),
            "nothing differs from what is frozen; edit the plan or the config first"
        );
        let changes =
            amendment.changes.iter().cloned().chain(adoption.as_ref().map(Adoption::describe_change));
        let changes = changes.collect::<Vec<_>>().join("; ");
        context.ask_confirmation(&format!("Amend the loop: {changes}?"))?;
        amendment.changes.extend(self.reason);
        if !amendment.changes.is_empty() {
            state = apply_amendment(&worktree, amendment)?;
        }
        // The amended checks give the new baseline, because the frozen ones may not run on the new base.
        if let Some(adoption) = &adoption {
            state = apply_adoption(&worktree, &state, adoption, &context.create_run_context())?;
        }
        build_status_output(&worktree, &state, &format!("Amended: {changes}."))
    }
}

impl WaiveArgs {
    pub fn add_waiver(self, context: &CommandContext) -> Result<CommandOutput> {
        context.require_user("waive")?;
        let worktree = context.open_worktree()?;
        let waiver = prepare_waiver(
            &worktree,
            &self.id,
            &self.reason.unwrap_or_else(|| self.reason_tokens.join(" ")),
        )?;
        let target = format!("the {} {}", to_serialized_name(waiver.kind), waiver.id);
        context.ask_confirmation(&format!("Waive {target}? The record will show it."))?;
        let state = apply_waiver(&worktree, waiver)?;
        build_status_output(&worktree, &state, &format!("Waived {target}."))
    }
}

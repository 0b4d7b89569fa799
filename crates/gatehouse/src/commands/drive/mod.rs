//! Implements `gatehouse run` and `gatehouse optimize`, which drive a loop without an interactive session.

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gate_core::exit_codes::EXIT_NOT_ACCEPTED;
use gate_core::ledger::LedgerEvent;
use gate_core::settings::OptimizeSettings;
use gate_core::state::{LoopOutcome, LoopOwner};
use gate_core::text::{sanitize_text, to_single_line};
use gate_drive::{Builder, DriverContext, DriverStartEvent, RunReason, RunResult, ScoreSummary};
use gate_hosts::Host;
use gate_loop::cancellation::run_until_cancelled;
use gate_loop::rollback::format_restore_instructions;
use gate_loop::start::{StartOptions, StartedLoop};
use gate_loop::status::{LoopStatus, get_loop_status};
use serde_json::json;

use super::install::get_bin_directory;
use super::start;
use crate::context::{CommandContext, CommandOutput};

const RESUME_NOTICE: &str = "Ctrl-C loses nothing: the same command goes on from where it was.";

#[derive(clap::Subcommand)]
pub enum DriverCommand {
    /// Implement a plan unattended, with a new builder process each round
    Run(Box<RunArgs>),
    /// Run a command that proposes changes, and keep those that cause no regression
    Optimize(OptimizeArgs),
}

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    start: start::StartArgs,
    /// The agent client to use as the builder
    #[arg(long, required_unless_present = "command", conflicts_with = "command", value_parser = build_agent_parser())]
    builder: Option<Host>,
    /// Timeout for each run of the builder
    #[arg(long, default_value = "6h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// A custom builder command. It runs at the worktree's root, with the prompt on stdin
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// The JSON of `gatehouse run`: why it exited, and the fields of `status`.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct RunReport<'a> {
    reason: RunReason,
    message: &'a str,
    #[serde(flatten)]
    status: LoopStatus,
}

fn build_agent_parser() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::list_agents().map(Host::as_str)).try_map(|name| name.parse::<Host>())
}

#[derive(clap::Args)]
pub struct OptimizeArgs {
    /// Number of proposals to try
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// Keep worse steps too, as a negative control
    #[arg(long)]
    keep_all: bool,
    /// Timeout for each proposal
    #[arg(long, default_value = "6h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Edits the worktree, from its root. Gets GATEHOUSE_STEP, GATEHOUSE_LAST_SCORE and GATEHOUSE_BEST_SCORE
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl DriverCommand {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        match self {
            Self::Run(args) => run_plan(*args, context),
            Self::Optimize(args) => run_optimization(&args, context),
        }
    }
}

/// Writes `text` to stderr. Ignores write errors, so that a closed pipe does not stop the driver.
fn print_progress(text: &str) {
    let _ = std::io::stderr().write_all(format!("{}\n", sanitize_text(text.trim_end())).as_bytes());
}

fn open_driver(
    options: StartOptions,
    context: &CommandContext,
    format_start: fn(&StartedLoop) -> Result<String>,
) -> Result<DriverContext> {
    DriverContext::start_or_resume_loop(&context.cwd, options, &context.create_run_context(), |event| {
        print_progress(&match event {
            DriverStartEvent::Started(started_loop) => format_start(started_loop)? + RESUME_NOTICE,
            DriverStartEvent::Resumed(state) => {
                format!("Taking up loop {} in round {}, with its original settings.", state.id, state.round)
            }
        });
        Ok(())
    })
}

fn run_plan(args: RunArgs, context: &CommandContext) -> Result<CommandOutput> {
    let builder = match args.builder {
        Some(host) => Builder::from_agent(host, get_bin_directory()?, args.timeout)?,
        None => Builder::from_command(&args.command, &context.cwd, args.timeout)?,
    };
    let options = StartOptions {
        builder_reports_cost: builder.reports_cost(),
        ..args.start.into_start_options(LoopOwner::Driver)
    };
    let driver = open_driver(options, context, start::format_start_summary)?;
    let result = run_until_cancelled(&driver.worktree, || {
        gate_drive::run_rounds(&driver, &builder, &context.create_run_context())
    });
    let RunResult { reason, message } = match result {
        Ok(result) => result,
        Err(error) => RunResult {
            reason: RunReason::NeedsHuman,
            message: format!(
                "gatehouse: {error:#}\nNothing is accepted. Fix the error, and run this command again."
            ),
        },
    };
    let exit_code = if reason == RunReason::Complete { 0 } else { EXIT_NOT_ACCEPTED };
    let status = get_loop_status(&driver.worktree).unwrap_or_else(|_| LoopStatus::without_loop());
    Ok(CommandOutput::new(&message, RunReport { reason, message: &message, status })
        .with_exit_code(exit_code))
}

fn format_baseline(started_loop: &StartedLoop) -> Result<String> {
    let (state, preexisting_paths) = (&started_loop.state, &started_loop.preexisting_paths);
    let score = ScoreSummary::from_state(state).baseline.map_or("no score".into(), |score| score.to_string());
    let mut text = format!("Optimizing on `{}`. Baseline: {score}.\n", state.local.branch);
    if !preexisting_paths.is_empty() {
        let paths: Vec<_> = preexisting_paths.iter().map(|path| path.as_str()).collect();
        text += &format!(
            "Not committed, so no step may change them, logs aside: {}\n",
            to_single_line(&paths.join(", "), 400)
        );
    }
    Ok(text)
}

fn run_optimization(args: &OptimizeArgs, context: &CommandContext) -> Result<CommandOutput> {
    let builder = Builder::from_command(&args.command, &context.cwd, args.timeout)?;
    let settings = OptimizeSettings { budget: args.budget, keep_all: args.keep_all };
    let driver = open_driver(
        StartOptions { optimize: Some(settings), ..StartOptions::default() },
        context,
        format_baseline,
    )?;
    let state = run_until_cancelled(&driver.worktree, || {
        gate_drive::run_optimizer(&driver, &builder, &print_progress)
    })?;

    let get_rescue_ref = |entry: gate_core::ledger::LedgerEntry| match entry.event {
        LedgerEvent::Step { rescue, .. } => rescue,
        _ => None,
    };
    let rescue_refs: Vec<_> =
        driver.worktree.store.list_loop_entries(&state.id)?.into_iter().filter_map(get_rescue_ref).collect();
    let (step_count, scores) = (state.round, ScoreSummary::from_state(&state));
    let kept_count = step_count as usize - rescue_refs.len();
    let [baseline, final_score] = [scores.baseline, scores.kept].map(ScoreSummary::format_score);
    let mut text =
        format!("Kept {kept_count} of {step_count} steps. The score went from {baseline} to {final_score}.");
    if let Some(rescue) = rescue_refs.last() {
        text += &format!(
            "\n`gatehouse log` lists every step. The last rollback: {}",
            format_restore_instructions(rescue)
        );
    }
    let is_budget_exhausted = state.outcome == Some(LoopOutcome::Maxiter);
    if !is_budget_exhausted {
        let pause_notice = state.paused.as_ref().map(gate_loop::stop::format_pause_notice);
        text += &format!(
            "\n{}",
            pause_notice.unwrap_or_else(|| gate_loop::ending::format_outcome_message(&state))
        );
    }
    let json = json!({
        "id": state.id, "outcome": state.outcome, "steps": step_count, "accepted_steps": kept_count,
        "baseline": scores.baseline, "final": scores.kept, "best": scores.best, "commit": state.kept.commit,
    });
    Ok(CommandOutput::new(text, json).with_exit_code(if is_budget_exhausted { 0 } else { EXIT_NOT_ACCEPTED }))
}

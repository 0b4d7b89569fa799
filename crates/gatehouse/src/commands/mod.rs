//! Declares the subcommands and dispatches each to its module.

mod always_on;
mod audit;
mod check;
mod drive;
mod explain;
mod install;
mod planning;
mod reference;
mod report;
mod setup;
mod start;
mod status;
mod user;

use anyhow::Result;
use clap::Subcommand;

use crate::context::{CommandContext, CommandOutput};

#[derive(Subcommand)]
pub enum Command {
    /// Wire the hooks into this repository
    Install(install::InstallArgs),
    /// Remove the hooks from this repository
    Uninstall,
    /// Freeze a plan, run the baseline checks and open round 0
    Start(Box<start::StartArgs>),
    /// Show the loop's status
    Status(status::StatusArgs),
    /// Run the stop gates and the checks, with no review and no change of state
    Check,
    /// Restore the frozen plan, config and hook wiring, saving the modified copies
    Restore,
    /// End the loop without accepting the work
    Cancel(user::CancelArgs),
    /// Put the loop aside, to switch branches, commit or use other agents
    Pause,
    /// Unpause the loop, adopting your rebase of its branch, or transfer it to a new session
    Resume(user::ResumeArgs),
    /// Replace the frozen plan or config with an edited one
    Amend(user::AmendArgs),
    /// Waive a criterion, check, test or finding
    Waive(user::WaiveArgs),
    #[command(flatten)]
    Setup(setup::SetupCommand),
    #[command(flatten)]
    Drive(drive::DriverCommand),
    #[command(flatten)]
    Planning(planning::PlanningCommand),
    #[command(flatten)]
    Audit(audit::AuditCommand),
    #[command(flatten)]
    Report(report::ReportCommand),
    /// List the gates
    Gates(reference::GatesArgs),
    /// Describe a gate or a rule, or try the rules on a command or a path
    Explain(explain::ExplainArgs),
    /// Print the JSON Schema of a stored or exchanged format
    Schema(reference::SchemaArgs),
}

impl Command {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        match self {
            Self::Install(args) => install::install_hooks(&args, context),
            Self::Uninstall => install::uninstall_hooks(context),
            Self::Start(args) => {
                start::start_loop(args.into_start_options(context.get_loop_owner()), context)
            }
            Self::Status(args) => status::show_status(&args, context),
            Self::Check => check::check_gates(context),
            Self::Restore => check::restore_frozen_files(context),
            Self::Cancel(args) => args.cancel_loop(context),
            Self::Pause => user::pause_active_loop(context),
            Self::Resume(args) => args.resume_loop(context),
            Self::Amend(args) => args.amend_loop(context),
            Self::Waive(args) => args.add_waiver(context),
            Self::Setup(command) => command.run_subcommand(context),
            Self::Drive(command) => command.run_subcommand(context),
            Self::Planning(command) => command.run_subcommand(context),
            Self::Audit(command) => command.run_subcommand(context),
            Self::Report(command) => command.run_subcommand(context),
            Self::Gates(args) => Ok(args.list_gates()),
            Self::Explain(args) => args.explain_subject(context),
            Self::Schema(args) => args.generate_schema(),
        }
    }

    /// Whether the command reports refusals by gate exit code. Its other errors then exit with
    /// `EXIT_INTERNAL_ERROR` instead of 1.
    pub fn uses_gate_exit_codes(&self) -> bool {
        matches!(
            self,
            Self::Start(_) | Self::Check | Self::Drive(_) | Self::Audit(audit::AuditCommand::Evaluate(_))
        )
    }
}

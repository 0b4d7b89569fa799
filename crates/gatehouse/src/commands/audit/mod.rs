//! Commands that read the ledger and records, or judge a commit.

mod evaluate;
mod ledger;
mod records;

use anyhow::Result;

use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    /// List the ledger's entries
    Log(Box<ledger::LogArgs>),
    /// Total the ledger by gate, exit code, phase, repository and cost
    Audit(Box<ledger::AuditArgs>),
    /// Check that a record accepts a commit, and run its checks again in a clean checkout
    Verify(Box<gate_audit::verify::VerifyOptions>),
    /// Apply the bounds, checks and test evidence to a finished change, with no loop
    Evaluate(Box<evaluate::EvaluateArgs>),
    /// Push the records of ended loops, and the loops that are open or paused
    Publish(records::PublishArgs),
}

impl AuditCommand {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        match self {
            Self::Log(args) => args.print_log(context),
            Self::Audit(args) => args.print_audit(context),
            Self::Verify(options) => records::verify_commit(&options, context),
            Self::Evaluate(args) => args.evaluate_change(context),
            Self::Publish(args) => args.publish_records(context),
        }
    }
}

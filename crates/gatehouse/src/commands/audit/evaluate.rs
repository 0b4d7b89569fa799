//! Implements `gatehouse evaluate`.

use anyhow::Result;
use gate_audit::evaluate::{EvaluateOptions, UsageError, evaluate_commit};
use gate_audit::output::{EvaluationFormat, write_evaluation};
use gate_loop::Worktree;

use super::ledger::stream_to_stdout;
use crate::commands::planning::build_reviewer_overrides;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct EvaluateArgs {
    #[command(flatten)]
    options: EvaluateOptions,
    /// The reviewer for --review, instead of the policy's
    #[arg(long, value_name = "KIND", requires = "review")]
    reviewer: Option<String>,
    /// The reviewer's model
    #[arg(long, value_name = "MODEL[:EFFORT]", requires = "review")]
    reviewer_model: Option<String>,
    /// Output format [default: table]
    #[arg(long)]
    format: Option<EvaluationFormat>,
}

impl EvaluateArgs {
    pub fn evaluate_change(&self, context: &CommandContext) -> Result<CommandOutput> {
        let worktree =
            Worktree::find_enclosing(&context.cwd).map_err(|error| UsageError(error.to_string()))?;
        let reviewer =
            build_reviewer_overrides(self.reviewer.as_deref(), self.reviewer_model.as_deref(), None);
        let overrides = toml::Table::from_iter([("reviewer".to_owned(), reviewer.into())]);
        let report = evaluate_commit(&worktree, &self.options, overrides, &context.create_run_context())?;
        let default_format = if context.json { EvaluationFormat::Json } else { EvaluationFormat::Table };
        let output = stream_to_stdout(|writer| {
            write_evaluation(writer, &report, self.format.unwrap_or(default_format))
        })?;
        Ok(output.with_exit_code(report.code))
    }
}

//! The `gatehouse` command: parses the arguments, runs a subcommand and prints its output.

mod commands;
mod context;
mod hook_warnings;
pub mod slash_commands;

use std::io::Write;

use clap::Parser;
use gate_audit::evaluate::UsageError;
use gate_core::exit_codes::EXIT_INTERNAL_ERROR;
use gate_core::refusal::Refusal;
use gate_core::sanitize::mask_json;
use gate_core::text::sanitize_text;

use crate::commands::Command;
use crate::context::{CommandContext, CommandError, CommandOutput};

/// The exit code that clap also uses for bad arguments.
const EXIT_USAGE_ERROR: u8 = 2;

/// Stops a coding agent from declaring its own work done.
#[derive(Parser)]
#[command(name = "gatehouse", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// Runs the command line and returns the exit code.
pub fn main() -> u8 {
    gate_os::debug_log::start_debug_log();
    let Cli { command, json } = Cli::parse();
    let error_exit_code = if command.uses_gate_exit_codes() { EXIT_INTERNAL_ERROR } else { 1 };
    let list_warnings = hook_warnings::select_warning_function(&command);
    let result =
        CommandContext::from_current_directory(json).and_then(|context| command.run_subcommand(&context));
    let mut output = result.unwrap_or_else(|error| {
        eprintln!("{}", sanitize_text(&format!("gatehouse: {error:#}")));
        let refusal = error.downcast_ref::<Refusal>();
        let error_exit_code = if error.is::<UsageError>() { EXIT_USAGE_ERROR } else { error_exit_code };
        let exit_code = refusal.map_or(error_exit_code, Refusal::get_exit_code);
        let report = CommandError {
            error: format!("{error:#}"),
            code: exit_code,
            gates: refusal.map(Refusal::list_gate_ids).unwrap_or_default(),
            faults: refusal.map(Refusal::list_reported_faults).unwrap_or_default(),
        };
        CommandOutput::new("", report).with_exit_code(exit_code)
    });
    let text = if json && !output.json.is_null() {
        mask_json(&mut output.json);
        gate_audit::output::format_json(&output.json).unwrap_or_default()
    } else {
        sanitize_text(&output.text)
    };
    if !text.is_empty() {
        // Ignores write errors, such as a pipe that `head` has closed.
        let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
    }
    for warning in CommandContext::from_current_directory(json).iter().flat_map(list_warnings) {
        eprintln!("Warning: {}.", sanitize_text(&warning));
    }
    output.exit_code
}

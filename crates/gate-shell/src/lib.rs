//! Analyses a shell command into a list of effects. The crate performs no I/O: it queries the file system
//! through [`FileSystemView`]. An effect that cannot be resolved is reported as [`Action::Unknown`], never
//! omitted.
//!
//! `preprocessor` bounds the nesting of the text, brush-parser parses it, `control_flow` and `expand`
//! simulate bash, and `programs` models the effect of each program on its operands.

mod braces;
pub mod codex_patch;
mod control_flow;
mod effect;
mod escapes;
mod expand;
mod limit;
mod loops;
mod matcher;
mod options;
mod paths;
mod pattern;
mod preprocessor;
mod programs;
mod shell;
mod traversal;
mod unknown;
mod virtual_files;

pub use effect::*;
pub use limit::{LimitError, MAX_COMMAND_BYTES, MAX_NESTING_DEPTH};
pub use paths::{get_base_name, normalize_path};
pub use programs::is_unlisted_program;
pub use unknown::UNKNOWN_TEXT;

/// Returns the effects that `command` would have under bash, in execution order. A branch with an unknown
/// condition is treated as taken.
pub fn analyze_command(command: &str, context: &AnalysisContext) -> Result<Vec<CommandEffect>, LimitError> {
    if command.len() > MAX_COMMAND_BYTES {
        return Err(LimitError::Size);
    }
    let mut shell = shell::Shell::new(context, command);
    // Bash discards NUL bytes, so NUL is available as the `UNKNOWN_TEXT` marker.
    shell.run_subshell(|shell| shell.run_script(&command.replace(unknown::UNKNOWN_TEXT, "")));
    shell.limit_error.map_or(Ok(shell.effects), Err)
}

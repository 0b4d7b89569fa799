//! Defines a command's invocation context and its output.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use camino::Utf8PathBuf;
use gate_checks::RunContext;
use gate_core::gate_id::GateId;
use gate_core::state::LoopOwner;
use gate_core::text::sanitize_text;
use gate_loop::Worktree;
use gate_os::environment;
use serde::Serialize;

pub struct CommandContext {
    pub cwd: Utf8PathBuf,
    pub json: bool,
    /// The host's session id, if the user invoked the command as a slash command.
    pub slash_command_session: Option<String>,
}

/// A command's result as text and as JSON. If `json` is null, `text` is printed even with `--json`.
#[derive(Default)]
pub struct CommandOutput {
    pub text: String,
    pub json: serde_json::Value,
    pub exit_code: u8,
}

/// The JSON of any command that fails or that a gate refuses.
#[derive(Serialize, schemars::JsonSchema)]
pub struct CommandError {
    pub error: String,
    /// The exit code.
    pub code: u8,
    pub gates: Vec<String>,
    pub faults: Vec<gate_core::protocol::ReportedFault>,
}

/// What a command prints under `--json`: its result, or an error.
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "{T}OrError")]
#[expect(dead_code, reason = "only its schema is used")]
pub enum CommandJson<T> {
    Result(T),
    Error(CommandError),
}

impl CommandOutput {
    pub fn new(text: impl Into<String>, json: impl Serialize) -> Self {
        Self { text: text.into(), json: serde_json::json!(json), exit_code: 0 }
    }

    pub fn with_exit_code(self, code: u8) -> Self {
        Self { exit_code: code, ..self }
    }
}

impl CommandContext {
    pub fn from_current_directory(json: bool) -> Result<Self> {
        Ok(Self { cwd: environment::get_current_directory()?, json, slash_command_session: None })
    }

    pub fn open_worktree(&self) -> Result<Worktree> {
        gate_loop::hooks::find_loop_worktree(&self.cwd)
    }

    /// Returns the slash command's session, or `Unclaimed`, which the first session to run a hook claims.
    pub fn get_loop_owner(&self) -> LoopOwner {
        self.slash_command_session.as_deref().map_or(LoopOwner::Unclaimed, LoopOwner::from_session_id)
    }

    pub fn create_run_context(&self) -> RunContext<'static> {
        let progress: &dyn Fn(&str) = match self.slash_command_session {
            None => &|activity| eprintln!("{}…", sanitize_text(activity)),
            Some(_) => &|_| {},
        };
        RunContext { deadline: None, report_progress: progress }
    }

    /// Returns the environment variable that identifies an agent's shell, or `None` for a slash command.
    pub fn detect_agent_shell(&self) -> Option<&'static str> {
        gate_hosts::find_agent_marker(environment::read_variable)
            .filter(|_| self.slash_command_session.is_none())
    }

    pub fn require_user(&self, command: &str) -> Result<()> {
        let Some(marker) = self.detect_agent_shell() else { return Ok(()) };
        bail!(GateId::Session05.build_refusal(
            format!(
                "only the user runs `gatehouse {command}`, and this is an agent's shell ({marker} is set)"
            ),
            "the user runs it in a terminal of their own, or types it as a slash command in Claude Code",
        ))
    }

    /// Asks `question` on the terminal and fails unless the answer is yes. Slash commands skip the prompt.
    pub fn ask_confirmation(&self, question: &str) -> Result<()> {
        if self.slash_command_session.is_some() {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            bail!(GateId::Session05.build_refusal(
                "this command asks for confirmation, which needs a real terminal on stdin",
                "run it in a terminal"
            ));
        }
        eprint!("{} [y/N] ", sanitize_text(question));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        anyhow::ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
        Ok(())
    }
}

//! Runs the builder as a new process each time, and kills its descendants when it exits.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::gate_id::GateId;
use gate_core::refusal::Refusal;
use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_hosts::models::{ReviewDirectory, create_builder_command, find_client_program};
use gate_hosts::{BuilderRequest, Hook, Host};
use gate_loop::budget::RemainingBudget;
use gate_os::process::{CapturedOutput, ExitReason, ProcessLimits, create_stdin, stream_output};

use crate::builder_output::{print_masked, read_capped_output};

pub struct Builder {
    program: BuilderProgram,
    timeout: Duration,
}

enum BuilderProgram {
    Agent { host: Host, bin_directory: Utf8PathBuf },
    Command(PathBuf, Vec<OsString>),
}

/// The result of one builder process.
pub(crate) struct BuilderTurn {
    pub failure: Option<ModelFailure>,
    pub usage: ModelUsage,
    /// The capped stdout and stderr, not yet masked.
    pub output: Vec<u8>,
}

impl Builder {
    /// Fails if the client or the tool hook in `bin_directory` is missing, so that the error occurs before
    /// a loop starts.
    pub fn from_agent(host: Host, bin_directory: Utf8PathBuf, timeout: Duration) -> Result<Self> {
        find_client_program(host).map_err(to_missing_builder_refusal)?;
        let hook_path = bin_directory.join(Hook::Tool.get_program_name());
        which::which(&hook_path).map_err(|_| {
            GateId::Env04
                .build_refusal(format!("`{hook_path}` is not an executable file"), "reinstall gatehouse")
        })?;
        Ok(Self { program: BuilderProgram::Agent { host, bin_directory }, timeout })
    }

    /// Fails if the first element of `command_line` is not an executable in `cwd` or on PATH.
    pub fn from_command(command_line: &[OsString], cwd: &Utf8Path, timeout: Duration) -> Result<Self> {
        let (name, arguments) = command_line.split_first().context("give a command after `--`")?;
        let resolved_path = which::which_in(name, std::env::var_os("PATH"), cwd).ok();
        let path = resolved_path.ok_or_else(|| {
            to_missing_builder_refusal(format!("`{}` is no executable file, here or on PATH", name.display()))
        })?;
        Ok(Self { program: BuilderProgram::Command(path, arguments.to_vec()), timeout })
    }

    fn get_host(&self) -> Option<Host> {
        match self.program {
            BuilderProgram::Agent { host, .. } => Some(host),
            BuilderProgram::Command(..) => None,
        }
    }

    /// Returns whether the builder's sandbox denies writes to the git directory.
    pub(crate) fn is_unable_to_commit(&self) -> bool {
        self.get_host().is_some_and(|host| !host.get_spec().can_commit)
    }

    pub fn reports_cost(&self) -> bool {
        self.get_host().is_some_and(|host| host.get_adapter().reports_cost())
    }

    /// Returns the command, and for an agent the directory of its settings, which must outlive the process.
    fn create_command(
        &self,
        root: &Utf8Path,
        prompt: &str,
        variables: &[(&str, String)],
        budget: RemainingBudget,
    ) -> Result<(Command, Option<ReviewDirectory>)> {
        let (mut command, settings_directory) = match &self.program {
            &BuilderProgram::Agent { host, ref bin_directory } => {
                let load_settings = |path: &Utf8Path| {
                    gate_wiring::load_settings_file(host, path)
                        .map_err(|error| io::Error::other(format!("{error:#}")))
                };
                let request = BuilderRequest {
                    root,
                    bin_directory,
                    tool_hook_command: &gate_wiring::build_hook_command(host, Hook::Tool, bin_directory),
                    remaining_cost_usd: budget.cost_usd,
                    load_settings: &load_settings,
                };
                let (command, directory) = create_builder_command(host, &request)
                    .with_context(|| format!("cannot prepare {host} as the builder"))?;
                (command, Some(directory))
            }
            BuilderProgram::Command(path, arguments) => {
                let mut command = gate_os::process::create_command(path);
                command.args(arguments).current_dir(root);
                (command, None)
            }
        };
        command.env("GATEHOUSE_BUILDER", "1").envs(variables.iter().cloned());
        command.stdin(create_stdin(prompt.as_bytes())?);
        Ok((command, settings_directory))
    }

    /// Runs the command of `optimize` in `root`, and returns a message if it fails. Redirects its stdout to
    /// stderr, because stdout is reserved for the driver's result.
    pub(crate) fn run_proposal(
        &self,
        root: &Utf8Path,
        variables: &[(&str, String)],
        budget: RemainingBudget,
    ) -> Result<Option<String>> {
        let (mut command, _settings_directory) = self.create_command(root, "", variables, budget)?;
        let limits = ProcessLimits::with_cleanup(budget.limit_timeout(self.timeout));
        let exit_reason = gate_os::process::run_command(command.stdout(io::stderr()), limits)
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok((!exit_reason.is_success()).then(|| format!("the builder failed ({exit_reason})")))
    }

    /// Runs the builder in `root` with `prompt` on stdin. A command's output is copied to stderr; of an
    /// agent's output, which is JSON, only the final message is.
    pub(crate) fn run_turn(
        &self,
        root: &Utf8Path,
        prompt: &str,
        variables: &[(&str, String)],
        budget: RemainingBudget,
    ) -> Result<BuilderTurn> {
        let (command, settings_directory) = self.create_command(root, prompt, variables, budget)?;
        let (program, start_time) = (command.get_program().to_owned(), Instant::now());
        let limits = ProcessLimits::with_cleanup(budget.limit_timeout(self.timeout));
        let host = self.get_host();
        let (exit_reason, stdout) =
            stream_output(command, None, limits, |stream| read_capped_output(stream, host.is_none()))
                .with_context(|| format!("cannot start {}", program.display()))?;
        let output = CapturedOutput { exit_reason, stdout: stdout?, stderr: Vec::new() };

        let millis = start_time.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        let mut usage = ModelUsage { millis, ..ModelUsage::default() };
        let adapter = host.unwrap_or(Host::Generic).get_adapter();
        let result = adapter.parse_builder_output(&output, &mut usage);
        if let Some(directory) = &settings_directory {
            adapter.read_usage_files(directory, &mut usage);
        }
        let failure = match exit_reason {
            ExitReason::TimedOut => {
                Some(ModelFailure { kind: FailureKind::TimedOut, message: exit_reason.to_string() })
            }
            _ => result.inspect(|message| message.lines().for_each(print_masked)).err(),
        };
        Ok(BuilderTurn { failure, usage, output: output.stdout })
    }
}

fn to_missing_builder_refusal(reason: String) -> Refusal {
    GateId::Env04.build_refusal(reason, "install the builder, or name another")
}

//! Command-line options shared by the planning commands.

use std::io::Read;

use anyhow::{Context as _, Result, ensure};
use camino::Utf8PathBuf;
use gate_core::agent_clients::format_client_names;
use gate_core::config::Config;
use gate_core::text::{MAX_DOCUMENT_BYTES, quote_shell_word};
use gate_loop::freeze::read_config;
use gate_planning::Planner;
use gate_planning::files::OutputFile;
use gate_planning::terminal::Terminal;
use toml::{Table, Value};

use crate::context::CommandContext;

const DEFAULT_TIMEOUT_SECONDS: &str = "3600";
const EFFORT_LEVELS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(clap::Args, Default)]
pub struct ReviewerOptions {
    #[arg(long, value_name = "KIND", help = format!("{} or command. Default: as configured", format_client_names()))]
    reviewer: Option<String>,
    /// The reviewer's model
    #[arg(long, visible_alias = "reviewer-model", value_name = "MODEL[:EFFORT]")]
    model: Option<String>,
    /// Timeout for each model response
    #[arg(long, value_name = "SECONDS", default_value = DEFAULT_TIMEOUT_SECONDS)]
    timeout: Option<u64>,
}

/// Builds the `[reviewer]` config overrides. Splits a `:EFFORT` suffix of `model` into the `effort` key.
pub fn build_reviewer_overrides(
    kind: Option<&str>,
    model: Option<&str>,
    timeout_seconds: Option<u64>,
) -> Table {
    let model_and_effort =
        model.and_then(|model| model.rsplit_once(':')).filter(|(_, effort)| EFFORT_LEVELS.contains(effort));
    let timeout = timeout_seconds.map(|seconds| format!("{seconds}s"));
    let entries = [
        ("kind", kind),
        ("model", model_and_effort.map(|(model, _)| model).or(model)),
        ("effort", model_and_effort.map(|(_, effort)| effort)),
        ("timeout", timeout.as_deref()),
    ];
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), Value::from(value?)))).collect()
}

impl ReviewerOptions {
    pub fn to_config_table(&self) -> Table {
        build_reviewer_overrides(self.reviewer.as_deref(), self.model.as_deref(), self.timeout)
    }

    pub fn create_planner(&self, context: &CommandContext) -> Result<Planner<'static>> {
        create_planner(context, Table::from_iter([("reviewer".to_owned(), self.to_config_table().into())]))
    }

    /// Formats the non-default options as flags for the command that the agent runs next.
    pub fn format_flags(&self) -> String {
        let timeout = self
            .timeout
            .map(|seconds| seconds.to_string())
            .filter(|seconds| seconds != DEFAULT_TIMEOUT_SECONDS);
        format_flags([
            ("reviewer", self.reviewer.as_deref()),
            ("model", self.model.as_deref()),
            ("timeout", timeout.as_deref()),
        ])
    }
}

pub fn format_flags<const N: usize>(options: [(&str, Option<&str>); N]) -> String {
    options
        .into_iter()
        .filter_map(|(name, value)| Some(format!(" --{name} {}", quote_shell_word(value?))))
        .collect()
}

/// Creates a `Planner` with `overrides` applied to the config, or to the frozen config during a loop.
pub fn create_planner(context: &CommandContext, overrides: Table) -> Result<Planner<'static>> {
    let worktree = context.open_worktree()?;
    let base_config = match worktree.store.load_active_state() {
        Ok(state) => worktree.store.load_config(&state)?,
        Err(_) => read_config(&worktree, Table::new()).map_err(anyhow::Error::msg)?,
    };
    let layer = ("the config".to_owned(), toml::to_string(&base_config)?);
    let mut config = Config::from_layers(&[layer], overrides).map_err(anyhow::Error::msg)?;
    // Clears the inherited `model` if `kind` was overridden, because model names are vendor-specific.
    let (base_reviewer, merged_reviewer) = (base_config.reviewer, &mut config.reviewer);
    if base_reviewer.kind.is_some_and(|kind| Some(kind) != merged_reviewer.kind)
        && merged_reviewer.model == base_reviewer.model
    {
        merged_reviewer.model = None;
    }
    let terminal = Terminal::from_stdin().filter(|_| !context.json && !is_called_by_agent(context));
    Ok(Planner { worktree, config, report_progress: context.create_run_context().report_progress, terminal })
}

/// Whether the command runs as a slash command or in an agent's shell, so that an agent reads its output.
pub fn is_called_by_agent(context: &CommandContext) -> bool {
    context.slash_command_session.is_some() || context.detect_agent_shell().is_some()
}

/// Joins `arguments` with spaces, or reads stdin if the only argument is `-`, which avoids shell quoting.
pub fn read_text_argument(arguments: &[String]) -> Result<String> {
    if arguments != ["-"] {
        return Ok(arguments.join(" "));
    }
    let mut text = String::new();
    std::io::stdin()
        .take(MAX_DOCUMENT_BYTES + 1)
        .read_to_string(&mut text)
        .context("cannot read standard input")?;
    ensure!(text.len() as u64 <= MAX_DOCUMENT_BYTES, "standard input is over the limit of 4 MiB");
    Ok(text)
}

#[derive(clap::Args)]
pub struct OutputOptions {
    /// Default: a new file in .gatehouse/; `refine` works in place
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<Utf8PathBuf>,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

impl OutputOptions {
    pub fn resolve_output(&self, context: &CommandContext) -> Result<Option<OutputFile>> {
        self.output.as_ref().map(|path| OutputFile::new(context.cwd.join(path), self.force)).transpose()
    }
}

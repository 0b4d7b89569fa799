//! Implements `gatehouse report` and `gatehouse watch`.

mod html_file;

use std::io::IsTerminal;

use anyhow::{Context as _, Result};
use camino::Utf8PathBuf;
use gate_audit::remote;
use gate_core::text::sanitize_text;
use gate_loop::Worktree;
use gate_report::LoopReport;
use gate_report::watch::LoopWatcher;

pub use self::html_file::write_html_file;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Subcommand)]
pub enum ReportCommand {
    /// Summarize a loop in Markdown, or as a page to attach to a pull request
    Report(ReportArgs),
    /// Show a live view of the loop, or one snapshot if stdout is not a terminal
    Watch,
}

#[derive(Default, clap::Args)]
pub struct ReportArgs {
    /// Write one self-contained page to this file
    #[arg(long, value_name = "FILE")]
    html: Option<Utf8PathBuf>,
    /// Replace that file even if it is not an earlier report
    #[arg(long, requires = "html")]
    force: bool,
    /// Report on this loop instead of the latest
    #[arg(long = "loop", value_name = "ID")]
    loop_id: Option<String>,
    /// Do not fetch published loops if the ledger has none
    #[arg(long)]
    no_fetch: bool,
}

impl ReportCommand {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        match self {
            Self::Report(args) => args.generate_report(context),
            Self::Watch if context.json => {
                ReportArgs { no_fetch: true, ..ReportArgs::default() }.generate_report(context)
            }
            Self::Watch => watch_loop(context),
        }
    }
}

impl ReportArgs {
    /// Fetches the published loops first, unless the selected loop is in the worktree's ledger.
    fn load_report(&self, worktree: &Worktree, context: &CommandContext) -> Result<LoopReport> {
        let loop_id = self.loop_id.as_deref();
        let mut report = gate_report::load_report(worktree, loop_id)?;
        // A slash command runs in a hook, which cannot prompt for credentials.
        let may_fetch = !self.no_fetch && context.slash_command_session.is_none();
        if may_fetch
            && report.as_ref().is_none_or(|report| report.record.is_some())
            && let Some(remote) = remote::find_default_remote(worktree)?
        {
            match remote::fetch_records(worktree, &remote) {
                Ok(()) => report = gate_report::load_report(worktree, loop_id)?,
                Err(error) => {
                    eprintln!(
                        "{}",
                        sanitize_text(&format!("Warning: the records cannot be fetched: {error:#}."))
                    )
                }
            }
        }
        report.with_context(|| match loop_id {
            Some(loop_id) => format!("there is no loop `{loop_id}`; `gatehouse audit` lists the loops"),
            None => gate_report::NO_LOOP_MESSAGE.into(),
        })
    }

    fn generate_report(self, context: &CommandContext) -> Result<CommandOutput> {
        let mut report = self.load_report(&context.open_worktree()?, context)?;
        if context.detect_agent_shell().is_some() {
            report.hide_held_out_checks();
        }
        let Some(file) = self.html else {
            return Ok(CommandOutput::new(report.render_markdown()?, report.to_json()));
        };
        let page = report.render_html()?;
        write_html_file(context, &file, self.force, |output| Ok(output.write_all(page.as_bytes())?))?;
        Ok(CommandOutput::new(format!("Wrote {file}."), report.to_json()))
    }
}

fn watch_loop(context: &CommandContext) -> Result<CommandOutput> {
    let watcher = LoopWatcher {
        worktree: &context.open_worktree()?,
        hide_held_out: context.detect_agent_shell().is_some(),
    };
    if context.slash_command_session.is_some() || !std::io::stdout().is_terminal() {
        return Ok(CommandOutput::new(watcher.render_snapshot(), ()));
    }
    watcher.run_live_view().map(|()| CommandOutput::default())
}

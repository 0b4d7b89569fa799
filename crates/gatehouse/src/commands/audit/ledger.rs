//! Implements `gatehouse log` and `gatehouse audit`, which query ledger entries.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use gate_audit::commits::CommitSelection;
use gate_audit::filter::EntryFilter;
use gate_audit::output::{self, InvariantResult, OutputFormat};
use gate_audit::repositories::NamedRepository;
use gate_audit::source::{EntrySource, SourceProblem};
use gate_audit::totals::{AuditTotals, LoopSummary};
use gate_core::text::to_single_line;
use gate_os::disk;
use serde_json::json;

use crate::commands::report::write_html_file;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
struct QueryOptions {
    /// Output format [default: table]
    #[arg(long)]
    format: Option<OutputFormat>,
    /// Read this repository's records and open loops instead of its ledger
    #[arg(long)]
    records: bool,
    /// Read the records and open loops of these repositories, which may be bare
    #[arg(long, value_name = "PATH", num_args = 1..)]
    repo: Vec<Utf8PathBuf>,
    /// Read these ledger files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    ledger: Vec<Utf8PathBuf>,
    #[command(flatten)]
    filter: EntryFilter,
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// Include each entry's notes, which can contain paths, in JUnit, SARIF and OTLP output
    #[arg(long)]
    notes: bool,
    #[command(flatten)]
    query: QueryOptions,
}

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Exit 1 if a kept step of the latest loop lowered the score, or the loop ended below its baseline
    #[arg(long)]
    invariants: bool,
    /// Check the invariants of every loop
    #[arg(long, requires = "invariants")]
    every_loop: bool,
    /// Ignore violations that a margin, a released test or a waiver allowed
    #[arg(long, requires = "invariants")]
    allow_excused: bool,
    /// List each first-parent commit of this range, such as v1.0..main, and whether a record accepts it
    #[arg(long, value_name = "RANGE", conflicts_with = "ledger")]
    commits: Option<String>,
    /// Write one self-contained page to this file, or to stdout
    #[arg(long, value_name = "FILE", conflicts_with = "format")]
    html: Option<Option<Utf8PathBuf>>,
    /// Replace that file even if it is not an earlier report
    #[arg(long, requires = "html")]
    force: bool,
    #[command(flatten)]
    query: QueryOptions,
}

impl QueryOptions {
    fn resolve_sources(&self, context: &CommandContext) -> Result<Vec<EntrySource>> {
        let mut paths: Vec<_> =
            self.repo.iter().map(|path| disk::resolve_path(&context.cwd.join(path))).collect();
        let mut sources: Vec<_> = self.ledger.iter().cloned().map(EntrySource::Ledger).collect();
        if self.records || (paths.is_empty() && sources.is_empty()) {
            match NamedRepository::find_enclosing_bare(&context.cwd) {
                Some(repository) => paths.push(repository.path),
                None if self.records => {
                    let worktree = context.open_worktree()?;
                    worktree.store.write_missing_records(&worktree.git)?;
                    paths.push(worktree.layout.root);
                }
                None => return EntrySource::list_for_worktree(context.open_worktree()?),
            }
        }
        sources.extend(NamedRepository::from_paths(&paths).into_iter().map(EntrySource::Repository));
        Ok(sources)
    }

    fn get_output_format(&self, context: &CommandContext) -> OutputFormat {
        self.format.unwrap_or(if context.json { OutputFormat::Json } else { OutputFormat::Table })
    }
}

/// Runs `write_output` on buffered stdout, because the output may not fit in memory. Ignores a broken pipe.
pub fn stream_to_stdout(write_output: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<CommandOutput> {
    let mut writer = BufWriter::new(io::stdout().lock());
    let is_broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match write_output(&mut writer).and_then(|()| Ok(writer.flush()?)) {
        Err(error) if !error.downcast_ref().is_some_and(is_broken_pipe) => Err(error),
        _ => Ok(CommandOutput::default()),
    }
}

impl LogArgs {
    pub fn print_log(&self, context: &CommandContext) -> Result<CommandOutput> {
        let (query, sources) = (&self.query, self.query.resolve_sources(context)?);
        let mut problems = Vec::new();
        stream_to_stdout(|writer| {
            problems = output::write_log(
                writer,
                &sources,
                &query.filter,
                query.get_output_format(context),
                self.notes,
            )?;
            Ok(())
        })?;
        print_problems(&problems);
        Ok(CommandOutput::default().with_exit_code((!problems.is_empty()).into()))
    }
}

fn print_problems(problems: &[SourceProblem]) {
    for SourceProblem { repository, message, .. } in problems {
        eprintln!("gatehouse: {}", to_single_line(&format!("{repository}: {message}"), 1000));
    }
}

impl AuditArgs {
    pub fn print_audit(&self, context: &CommandContext) -> Result<CommandOutput> {
        let (sources, filter) = (self.query.resolve_sources(context)?, &self.query.filter);
        let mut totals = AuditTotals::from_sources(&sources, filter)?;
        let page_selection =
            self.html.as_ref().map(|_| CommitSelection::SinceFirstLoop { limit: output::MAX_LISTED_ITEMS });
        if let Some(selection) = self.commits.as_deref().map(CommitSelection::Range).or(page_selection) {
            totals.add_commits(&sources, filter, selection);
        }
        print_problems(&totals.problems);
        ensure!(
            !self.invariants || totals.latest_loop_id.is_some(),
            "--invariants requires a loop, but there is no loop in the selected entries"
        );
        let check_invariants = |summary: &LoopSummary| InvariantResult {
            loop_id: summary.id.clone(),
            violations: summary.steps.list_violations(self.allow_excused),
        };
        let first_loop_index = if self.every_loop { 0 } else { totals.loops.len().saturating_sub(1) };
        let invariants: Option<Vec<_>> =
            self.invariants.then(|| totals.loops[first_loop_index..].iter().map(check_invariants).collect());
        let has_violations = invariants.iter().flatten().any(|result| !result.violations.is_empty());
        let report = output::AuditReport { totals, invariants };
        let write_page = |writer: &mut dyn Write| {
            output::write_audit_page(writer, &report.totals, self.commits.as_deref())
        };
        let command_output = match &self.html {
            Some(Some(file)) => {
                write_html_file(context, file, self.force, write_page)?;
                CommandOutput::new(
                    format!("Wrote {file}."),
                    json!({"html": file, "problems": report.totals.problems}),
                )
            }
            Some(None) => stream_to_stdout(write_page)?,
            None => stream_to_stdout(|writer| {
                Ok(output::write_audit(writer, &report, self.query.get_output_format(context))?)
            })?,
        };
        Ok(command_output.with_exit_code((has_violations || !report.totals.problems.is_empty()).into()))
    }
}

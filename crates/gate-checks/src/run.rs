//! Runs one check once, and distinguishes a failing result from a missing one.

use std::fs::File;
use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8Path;
use gate_core::checks::{CaseOutcome, CheckResult};
use gate_core::config::{Check, ResultFormat};
use gate_os::process::{ExitReason, ProcessLimits};

use crate::confinement::{CheckEnvironment, TemporaryDirectory};
use crate::formats::{self, TestReport};
use crate::log::{CheckLog, TeeReader};
use crate::report_files::ReportFiles;
use crate::{cargo, cases, excerpt, runners, startup};

/// Python reuses bytecode while a module's size and its modification time in seconds are unchanged,
/// so bytecode from one run could hide a quick edit from the next.
pub const NO_BYTECODE_VARIABLE: &str = "PYTHONDONTWRITEBYTECODE";
const MAX_STARTUP_LINES: usize = 20;

/// Runs `check` with `/bin/sh` in `directory`, for at most the shorter of its timeout and `remaining_time`.
///
/// The output replaces the file at `log_path`. With `None` it is never stored, and the result does not
/// quote it. A check that exits non-zero fails, whatever it printed. The result is `broken` if the check
/// cannot start, times out, writes a malformed report, or exits 0 without a valid one.
pub fn run_check(
    check: &Check,
    directory: &Utf8Path,
    log_path: Option<&Utf8Path>,
    remaining_time: Duration,
    environment: &CheckEnvironment,
) -> CheckResult {
    let _span = tracing::debug_span!("check", name = check.name).entered();
    let name = check.name.clone();
    let timeout = check.timeout.min(remaining_time);
    let (termination, mut report, log_file) =
        match execute_check(check, directory, log_path, timeout, environment) {
            Ok(execution) => execution,
            Err(error) => {
                return CheckResult { name, broken: Some(format!("{error:#}")), ..CheckResult::default() };
            }
        };
    let seconds = timeout.as_millis() as f64 / 1000.0;
    let broken = match termination.get_exit_code() {
        _ if termination == ExitReason::TimedOut && timeout < check.timeout => {
            Some(format!("timed out after the remaining {seconds} s"))
        }
        _ if termination == ExitReason::TimedOut => Some(format!("timed out after {seconds} s")),
        Some(126) => Some("could not start: a command is not executable (exit 126)".into()),
        Some(127) => Some("could not start: a command was not found (exit 127)".into()),
        Some(0) => report.parse_error.take().map(|parse_error| format!("exited 0, but {parse_error}")),
        _ if report.is_malformed => report.parse_error.take(),
        _ => None,
    };
    let mut result = cases::collect_cases(&mut report, check, directory);
    result.mask_names();
    let exited_zero = termination.is_success();
    let has_failed =
        !exited_zero || broken.is_some() || result.cases.values().any(|case| *case == CaseOutcome::Failed);
    let excerpt = (log_file.filter(|_| has_failed))
        .map(|log_file| excerpt::build_excerpt(&log_file, check.format, &report.failure_messages))
        .map(|excerpt| environment.annotate_excerpt(excerpt));
    // A check that has only an exit code may have run tests, which can print anything.
    let startup_error = (excerpt.as_deref().filter(|_| !exited_zero && result.cases.is_empty()))
        .filter(|excerpt| check.format != ResultFormat::Exit || excerpt.lines().count() <= MAX_STARTUP_LINES)
        .and_then(startup::find_startup_error);
    let broken = broken.or(startup_error.map(|line| format!("its runner could not start: {line}")));
    CheckResult {
        name,
        exited_zero,
        // The last line of a crash may contain a number too.
        score: report.score.filter(|_| broken.is_none() && (exited_zero || report.is_bare_score)),
        broken,
        excerpt: excerpt.unwrap_or_default(),
        ..result
    }
}

fn execute_check(
    check: &Check,
    directory: &Utf8Path,
    log_path: Option<&Utf8Path>,
    timeout: Duration,
    environment: &CheckEnvironment,
) -> Result<(ExitReason, TestReport, Option<File>)> {
    ensure!(!timeout.is_zero(), "timed out: the deadline passed before it could start");
    if let Some(option) = runners::find_watch_option(check, directory) {
        bail!("`{option}` starts its runner in watch mode, which never exits");
    }
    let create_log =
        |path| CheckLog::create_log(path).with_context(|| format!("could not create its log {path}"));
    let log = log_path.map(create_log).transpose()?;
    let start_time = Instant::now();
    let (mut termination, mut report) =
        execute_script(&check.run, check, directory, log.as_ref(), timeout, environment)?;
    if report.is_blocked_by_test_target() && termination.get_exit_code().is_some_and(|code| code != 0) {
        let script = format!("{}{}", cargo::PER_TARGET_PRELUDE, check.run);
        let timeout = timeout.saturating_sub(start_time.elapsed());
        let (retry_termination, retry_report) =
            execute_script(&script, check, directory, log.as_ref(), timeout, environment)?;
        if retry_termination == ExitReason::TimedOut {
            termination = retry_termination;
        } else if !retry_report.entries.is_empty() {
            report = retry_report;
        }
    }
    Ok((termination, report, log.map(CheckLog::flush_tail).transpose().context("could not write its log")?))
}

fn execute_script(
    script: &str,
    check: &Check,
    directory: &Utf8Path,
    log: Option<&CheckLog>,
    timeout: Duration,
    environment: &CheckEnvironment,
) -> Result<(ExitReason, TestReport)> {
    let temporary_directory = TemporaryDirectory::new().context("could not create a temporary directory")?;
    let format = check.format;

    let mut command = environment.create_command("/bin/sh", &temporary_directory.path)?;
    command
        .args(["-c", "--", script])
        .current_dir(directory)
        .env("GATEHOUSE_JUNIT", temporary_directory.path.join("junit.xml"))
        .env(NO_BYTECODE_VARIABLE, "1")
        .stdin(Stdio::null());
    let report_files = (format == ResultFormat::Junit)
        .then(|| ReportFiles::prepare_run(check, directory, &temporary_directory.path, &mut command));
    let report_files = report_files.transpose().context("could not prepare its report files")?;
    // A warning on stderr must not become a score's last line. Other formats parse both streams as one,
    // because cargo names its binaries on stderr.
    let stderr_pipe = log.filter(|_| format == ResultFormat::Score).map(CheckLog::open_pipe);
    let (stderr, drain_stderr) =
        stderr_pipe.transpose().context("could not create a pipe for stderr")?.unzip();
    let stderr = stderr.or_else(|| (format == ResultFormat::Score).then(Stdio::null));
    let parse_output = |input: &mut dyn Read| formats::parse_output(format, TeeReader { input, log });
    let (termination, report) =
        gate_os::process::stream_output(command, stderr, ProcessLimits::with_reaper(timeout), parse_output)
            .with_context(|| format!("could not start in {directory}"))?;
    drain_stderr.map_or(Ok(()), |drain_stderr| drain_stderr()).context("could not write its log")?;
    let report = report.context("could not write its log")?;
    let report = report_files.map_or(Ok(report), |report_files| report_files.parse_reports());
    Ok((termination, report.context("could not read its reports")?))
}

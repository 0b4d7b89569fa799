//! Writes entries and totals in each output format. Entries are streamed as they are read.

mod evaluation;
mod html;
mod junit;
mod otlp;
mod sarif;
mod table;

use std::io::{self, Write};

use anyhow::Result;
use gate_core::engine::find_gate;
use gate_core::exit_codes::{EXIT_CONTINUE, EXIT_INTERNAL_ERROR, EXIT_NOT_ACCEPTED, FIRST_GATE_EXIT_CODE};
use gate_core::gate::CATEGORIES;
use gate_core::ledger::{LedgerEntry, LedgerEvent};
use gate_core::sanitize::{mask_json, mask_secrets};
use gate_core::state::{CheckRun, to_serialized_name};
use gate_core::text::{abbreviate_id, replace_control_characters, to_single_line};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::evaluation::{EvaluationFormat, write_evaluation};
pub use self::html::{MAX_LISTED_ITEMS, write_audit_page};
use crate::filter::EntryFilter;
use crate::source::{EntrySource, SourceProblem};
use crate::steps::format_score;
use crate::totals::AuditTotals;

const MAX_LINE_BYTES: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    Table,
    Json,
    /// JUnit XML
    Junit,
    /// SARIF 2.1.0
    Sarif,
    /// OpenTelemetry OTLP JSON: logs from `log`, metrics from `audit`
    Otlp,
}

#[derive(Serialize, JsonSchema)]
pub struct AuditReport {
    #[serde(flatten)]
    pub totals: AuditTotals,
    /// One result per evaluated loop, or `None` without `--invariants`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invariants: Option<Vec<InvariantResult>>,
}

#[derive(Serialize, JsonSchema)]
pub struct InvariantResult {
    #[serde(rename = "loop")]
    pub loop_id: String,
    pub violations: Vec<String>,
}

struct LogItem<'a> {
    entry: &'a LedgerEntry,
    source_name: &'a str,
    /// `entry.notes`, or an empty slice if notes are excluded from the output.
    notes: &'a [String],
}

/// A streaming writer for one output format of `gatehouse log`.
trait LogWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()>;
    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()>;
}

pub fn write_audit(output: &mut dyn Write, report: &AuditReport, format: OutputFormat) -> io::Result<()> {
    match format {
        OutputFormat::Table => table::write_audit(output, report),
        OutputFormat::Json => {
            serde_json::to_writer_pretty(EscapingWriter(&mut *output), report)?;
            writeln!(output)
        }
        OutputFormat::Junit => junit::write_audit(output, report),
        OutputFormat::Sarif => sarif::write_audit(output, report),
        OutputFormat::Otlp => otlp::write_metrics(output, &report.totals),
    }
}

/// Writes the entries of `sources` that match `filter`. Notes can contain file names, so JUnit, SARIF
/// and OTLP output includes them only if `export_notes` is true. Returns the inputs that were skipped.
pub fn write_log(
    output: &mut dyn Write,
    sources: &[EntrySource],
    filter: &EntryFilter,
    format: OutputFormat,
    export_notes: bool,
) -> Result<Vec<SourceProblem>> {
    let mut remaining_count = u64::MAX;
    let mut writer: Box<dyn LogWriter> = match format {
        OutputFormat::Table => Box::new(table::TableLogWriter::default()),
        OutputFormat::Json => Box::new(JsonLogWriter {
            array: JsonArrayWriter::new(output, "[", "]")?,
            names_repository: sources.iter().any(|source| matches!(source, EntrySource::Repository(_))),
        }),
        OutputFormat::Junit => {
            // The JUnit header contains the entry count, so entries appended after counting are omitted.
            let totals = AuditTotals::from_sources(sources, filter)?;
            remaining_count = totals.entries;
            Box::new(junit::JunitLogWriter::new(output, &totals)?)
        }
        OutputFormat::Sarif => Box::new(sarif::SarifWriter::new(output)?),
        OutputFormat::Otlp => Box::new(otlp::OtlpLogWriter::default()),
    };
    let include_notes = export_notes || matches!(format, OutputFormat::Table | OutputFormat::Json);
    let problems = filter.scan_entries(sources, |verified, matches_filter| {
        if matches_filter && remaining_count > 0 {
            remaining_count -= 1;
            let entry = verified.parse_entry()?;
            let notes = if include_notes { &entry.notes[..] } else { &[] };
            writer
                .write_item(output, &LogItem { entry: &entry, source_name: verified.source_name, notes })?;
        }
        Ok(())
    })?;
    writer.finish_output(output)?;
    Ok(problems)
}

/// Writes a JSON array one element at a time.
struct JsonArrayWriter {
    separator: &'static str,
    suffix: &'static str,
}

impl JsonArrayWriter {
    /// Writes `prefix` immediately. `finish_output` writes `suffix`.
    fn new(output: &mut dyn Write, prefix: &str, suffix: &'static str) -> io::Result<Self> {
        write!(output, "{prefix}").map(|()| Self { separator: "\n", suffix })
    }

    fn write_element(&mut self, output: &mut dyn Write, element: &impl Serialize) -> io::Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        let mut text = serde_json::to_string(element)?;
        // Paths, branch names and entries of version 0.1.0 are stored without masks.
        if mask_secrets(&text) != text {
            let mut value = serde_json::to_value(element)?;
            mask_json(&mut value);
            text = value.to_string();
        }
        write!(output, "{separator}{}", escape_control_characters(text))
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, "\n{}", self.suffix)
    }
}

struct JsonLogWriter {
    array: JsonArrayWriter,
    names_repository: bool,
}

impl LogWriter for JsonLogWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()> {
        #[derive(Serialize)]
        struct RepositoryEntry<'a> {
            repository: &'a str,
            #[serde(flatten)]
            entry: &'a LedgerEntry,
        }
        match self.names_repository {
            true => self
                .array
                .write_element(output, &RepositoryEntry { repository: item.source_name, entry: item.entry }),
            false => self.array.write_element(output, item.entry),
        }
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        self.array.finish_output(output)
    }
}

/// Applies [`escape_control_characters`] to the output of `serde_json`, which writes whole characters.
struct EscapingWriter<'a>(&'a mut dyn Write);

impl Write for EscapingWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match bytes.iter().all(|byte| *byte < 0x7f) {
            true => self.0.write_all(bytes)?,
            false => self
                .0
                .write_all(escape_control_characters(String::from_utf8_lossy(bytes).into()).as_bytes())?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Serializes `value` as indented JSON, with terminal control characters escaped.
pub fn format_json(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string_pretty(value).map(escape_control_characters)
}

/// Escapes DEL, C1 and bidirectional control characters in `json`, which `serde_json` leaves unescaped.
fn escape_control_characters(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let escape_character = |character: char| match character.to_string() {
        text if replace_control_characters(&text) == text => text,
        _ => format!("\\u{:04x}", u32::from(character)),
    };
    json.chars().map(escape_character).collect()
}

/// Returns true if `exit_code` indicates a gate refusal or an internal error.
fn is_failure_code(exit_code: u8) -> bool {
    exit_code >= FIRST_GATE_EXIT_CODE
}

fn describe_exit_code(exit_code: u8) -> &'static str {
    match exit_code {
        0 => "allowed",
        EXIT_CONTINUE => "the loop goes on",
        EXIT_NOT_ACCEPTED => "not accepted",
        EXIT_INTERNAL_ERROR => "internal error",
        _ => {
            let category_index = exit_code.checked_sub(FIRST_GATE_EXIT_CODE);
            category_index.and_then(|index| CATEGORIES.get(usize::from(index))).unwrap_or(&"unknown")
        }
    }
}

/// Returns placeholders for an unknown `gate_id`, which can occur in a record from a later version.
fn get_gate_name_and_rule(gate_id: &str) -> (&'static str, &'static str) {
    find_gate(gate_id).map_or(("unknown", "This version has no such gate."), |gate| (gate.name, gate.rule))
}

fn format_check_run(check_run: &CheckRun) -> String {
    let measures = check_run.measurements.iter();
    let scores: String =
        measures.map(|measure| format!(" {}={}", measure.name, format_score(measure.value))).collect();
    format!("tree {}{scores}", abbreviate_id(&check_run.tree))
}

impl LogItem<'_> {
    fn get_event_type(&self) -> String {
        let event = serde_json::to_value(&self.entry.event).unwrap_or_default();
        event["type"].as_str().unwrap_or_default().into()
    }

    /// Formats the event type, its details and the gate ids as one sanitized line.
    fn format_summary(&self) -> String {
        let detail = match &self.entry.event {
            LedgerEvent::Started { baseline: check_run, .. } | LedgerEvent::Checked { check_run, .. } => {
                format_check_run(check_run)
            }
            LedgerEvent::Step { check_run, kept, .. } => {
                format!("{}, {}", if *kept { "kept" } else { "rejected" }, format_check_run(check_run))
            }
            LedgerEvent::Blocked { trigger: at, .. } => format!("at {}", to_serialized_name(at)),
            LedgerEvent::Reviewed(review) => {
                let fields = [
                    to_serialized_name(review.kind),
                    to_serialized_name(review.progress),
                    to_serialized_name(review.decision),
                ];
                format!("{}, tree {}", fields.join(", "), abbreviate_id(&review.tree))
            }
            LedgerEvent::Finalized { tree, .. } => format!("tree {}", abbreviate_id(tree)),
            LedgerEvent::Paused { kind, .. } => to_serialized_name(kind),
            LedgerEvent::Waived(waiver) => {
                format!("{} {}: {}", to_serialized_name(waiver.kind), waiver.id, waiver.reason)
            }
            LedgerEvent::Outage { role, failure } => {
                format!("{}, {}", to_serialized_name(role), to_serialized_name(failure))
            }
            LedgerEvent::BudgetExhausted { budget } => to_serialized_name(budget),
            LedgerEvent::Salvaged { outcome, .. } => to_serialized_name(outcome),
            _ => String::new(),
        };
        let gates = match &self.entry.gates[..] {
            [] => String::new(),
            gates => format!("({})", gates.join(", ")),
        };
        let author = self.entry.author.as_ref().map(|author| format!("(by {author})")).unwrap_or_default();
        // The detail is truncated first, so that a long reason cannot hide the author.
        let detail = to_single_line(&detail, MAX_LINE_BYTES / 2);
        to_single_line(&format!("{} {detail} {gates} {author}", self.get_event_type()), MAX_LINE_BYTES)
    }

    /// Formats the summary line, followed by one line per note.
    fn format_message(&self) -> String {
        let notes = self.notes.iter().map(|note| to_single_line(note, MAX_LINE_BYTES));
        std::iter::once(self.format_summary()).chain(notes).collect::<Vec<_>>().join("\n")
    }
}

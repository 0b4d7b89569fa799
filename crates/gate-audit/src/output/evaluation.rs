//! Formats the report of `gatehouse evaluate`.

use std::io::{self, Write};

use anyhow::Result;
use gate_core::evidence::Hint;
use gate_core::sanitize::mask_json;
use gate_core::state::to_serialized_name;
use gate_core::text::{abbreviate_id, sanitize_text, to_single_line};
use gate_report::escape_markdown;
use serde_json::json;

use super::{MAX_LINE_BYTES, format_json, junit, sarif};
use crate::evaluate::{EvaluationFault, EvaluationReport};

/// The limit for each list in the text and Markdown formats. The other formats are complete.
const MAX_LISTED_ITEMS: usize = 30;
const RELEASE_RULE_ID: &str = "ORACLE-09";
const RELEASE_REMEDY: &str = "A person or `--review` must confirm that each test awaiting release was meant to \
    change. `--allow-test-changes GLOB` records that.";
const UNFIXED_REMEDY: &str =
    "If a failing test was itself wrong, allow its correction with `--allow-test-changes GLOB`.";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum EvaluationFormat {
    #[value(alias = "text")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    /// JUnit XML
    Junit,
    /// SARIF 2.1.0
    Sarif,
}

/// A titled list. Each item is one line, with an excerpt of output that may be empty.
type Section<'a> = (&'static str, Vec<(String, &'a str)>);

pub fn write_evaluation(
    output: &mut dyn Write,
    report: &EvaluationReport,
    format: EvaluationFormat,
) -> Result<()> {
    match format {
        EvaluationFormat::Json => {
            let mut json = json!(report);
            mask_json(&mut json);
            writeln!(output, "{}", format_json(&json)?)?;
        }
        EvaluationFormat::Junit => write_junit(output, report)?,
        EvaluationFormat::Sarif => write_sarif(output, report)?,
        // GitHub's runner executes `##[` as a legacy workflow command anywhere in a line.
        _ => write!(
            output,
            "{}",
            format_text(report, format == EvaluationFormat::Markdown).replace("##[", "## [")
        )?,
    }
    Ok(())
}

/// No line begins with untrusted text, because a CI runner executes lines that start with `::`.
fn format_text(report: &EvaluationReport, is_markdown: bool) -> String {
    let status = match (report.accepted, report.faults.is_empty()) {
        (true, _) => "Accepted",
        (false, true) => "Not accepted until its tests are released",
        (false, false) => "Refused",
    };
    let heading =
        format!("{status}: commit {}, from {}", abbreviate_id(&report.commit), abbreviate_id(&report.base));
    let mut text = if is_markdown { format!("## {heading}\n") } else { format!("{heading}.\n") };
    for (title, items) in list_sections(report) {
        text += &if is_markdown { format!("\n### {title}\n\n") } else { format!("\n{title}:\n") };
        for (line, excerpt) in items {
            let line = to_single_line(&line, MAX_LINE_BYTES);
            text += &format!("- {}\n", if is_markdown { escape_markdown(&line) } else { line });
            // The prefix also keeps a line of the excerpt from closing its fence.
            let excerpt: String =
                sanitize_text(excerpt).lines().map(|line| format!("  | {line}\n")).collect();
            text += &if is_markdown && !excerpt.is_empty() {
                format!("  ```text\n{excerpt}  ```\n")
            } else {
                excerpt
            };
        }
    }
    if !report.evidence.unfixed.is_empty() {
        text += &format!("\n{UNFIXED_REMEDY}\n");
    } else if report.faults.is_empty() && !report.accepted {
        text += &format!("\n{RELEASE_REMEDY}\n");
    }
    text
}

fn list_sections(report: &EvaluationReport) -> Vec<Section<'_>> {
    let create_section =
        |title, lines: Vec<String>| (title, lines.into_iter().map(|line| (line, "")).collect());
    let format_fault = |fault: &EvaluationFault| format!("{} {}: {}", fault.gate, fault.name, fault.problem);
    let mut faults = Vec::new();
    for group in report.faults.chunk_by(|previous, next| previous.gate == next.gate) {
        faults.extend(
            group.iter().take(MAX_LISTED_ITEMS).map(|fault| (format_fault(fault), fault.excerpt.as_str())),
        );
        let omitted_count = group.len().saturating_sub(MAX_LISTED_ITEMS);
        faults.extend(
            (omitted_count > 0).then(|| (format!("{}: and {omitted_count} more", group[0].gate), "")),
        );
    }
    let mut sections: Vec<Section> = vec![("Faults", faults)];
    let evidence = report.evidence.summarize_sections(MAX_LISTED_ITEMS);
    sections.extend(evidence.into_iter().map(|(title, lines)| create_section(title, lines)));
    let first_change = report.evidence.changed_behavior.first().filter(|case| !case.failure.is_empty());
    let failures = first_change.map(|case| (case.name.clone(), case.failure.as_str()));
    sections.push(("Output of the original tests", failures.into_iter().collect()));
    if let Some(verdict) = &report.review {
        let findings = verdict.findings.iter().map(|finding| {
            let location = finding.path.iter().map(|path| format!(" ({path})")).collect::<String>();
            (format!("P{} {}{location}", finding.priority, finding.title), finding.detail.as_str())
        });
        let summary = (format!("{}: {}", to_serialized_name(verdict.decision), verdict.summary), "");
        let questions = verdict.questions.iter().map(|question| (format!("Question: {question}"), ""));
        sections.push(("Review", [summary].into_iter().chain(findings).chain(questions).collect()));
    }
    let checks = report.checks.iter().map(|check| {
        let value = check.value.map_or("no result".into(), |value| value.to_string());
        format!("{}: {} ({value})", check.name, if check.passed { "passes" } else { "fails" })
    });
    sections.push(create_section("Checks", checks.collect()));
    sections.push(create_section("Flaky", report.flaky.iter().take(MAX_LISTED_ITEMS).cloned().collect()));
    sections.push(create_section("Warnings", report.warnings.clone()));
    sections.retain(|(_, items)| !items.is_empty());
    sections
}

/// Writes a failing case for each fault and each test that awaits release, and a passing one for the rest.
fn write_junit(output: &mut dyn Write, report: &EvaluationReport) -> io::Result<()> {
    let evidence = &report.evidence;
    // The class, the name, the failure message and the text of each case.
    let mut cases: Vec<(&str, &str, Option<&str>, &str)> = Vec::new();
    cases.extend(
        report.faults.iter().map(|fault| (fault.gate, &*fault.problem, Some(fault.name), &*fault.excerpt)),
    );
    cases.extend(
        evidence.release_required.iter().map(|name| (RELEASE_RULE_ID, &**name, Some("awaits release"), "")),
    );
    cases.extend(
        report.checks.iter().filter(|check| check.passed).map(|check| ("checks", &*check.name, None, "")),
    );
    cases.extend(evidence.fail_to_pass.iter().map(|case| ("fail_to_pass", &*case.name, None, "")));
    cases.extend(
        evidence
            .hints
            .iter()
            .map(|hint| ("hints", &*hint.message, None, hint.path.as_ref().map_or("", |path| path.as_str()))),
    );
    let failure_count = cases.iter().filter(|case| case.2.is_some()).count();
    junit::write_header(output, "gatehouse evaluate", cases.len() as u64, failure_count as u64)?;
    for (class, name, failure, text) in cases {
        junit::write_test_case(output, class, name, failure, text)?;
    }
    writeln!(output, "{}", junit::FOOTER)
}

fn write_sarif(output: &mut dyn Write, report: &EvaluationReport) -> io::Result<()> {
    let sarif::SarifWriter { mut results } = sarif::SarifWriter::new(output)?;
    let build_result = |rule_id, level, message: &str, properties| {
        sarif::build_result(rule_id, level, &to_single_line(message, MAX_LINE_BYTES), properties)
    };
    for fault in &report.faults {
        results.write_element(output, &build_result(fault.gate, "error", &fault.problem, json!({})))?;
    }
    for name in &report.evidence.release_required {
        let message = format!("`{name}` was removed, or fails as it was written, and awaits release");
        results.write_element(output, &build_result(RELEASE_RULE_ID, "warning", &message, json!({})))?;
    }
    for Hint { kind, path, line, message } in &report.evidence.hints {
        let mut result = build_result(sarif::HINT_RULE_ID, "note", message, json!({"kind": kind}));
        if let Some(path) = path {
            let location = json!({"artifactLocation": {"uri": encode_uri_path(path.as_str())}, "region": {"startLine": line.unwrap_or(1)}});
            result["locations"][0]["physicalLocation"] = location;
        }
        results.write_element(output, &result)?;
    }
    results.finish_output(output)
}

fn encode_uri_path(path: &str) -> String {
    let encode_byte = |byte: u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    sanitize_text(path).bytes().map(encode_byte).collect()
}

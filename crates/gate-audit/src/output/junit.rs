//! Writes JUnit XML that conforms to Jenkins's `junit-10.xsd`.

use std::io::{self, Write};

use gate_core::engine;
use gate_core::text::sanitize_text;

use super::{
    AuditReport, InvariantResult, LogItem, LogWriter, describe_exit_code, get_gate_name_and_rule,
    is_failure_code,
};
use crate::filter::get_gate_category;
use crate::totals::AuditTotals;

pub const FOOTER: &str = "</testsuite></testsuites>";

/// Escapes `text`, and replaces control characters, U+FFFE and U+FFFF, which XML 1.0 cannot represent.
fn escape_xml(text: &str) -> String {
    quick_xml::escape::escape(sanitize_text(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

pub fn write_header(
    output: &mut dyn Write,
    suite_name: &str,
    test_count: u64,
    failure_count: u64,
) -> io::Result<()> {
    let counts = format!(r#"tests="{test_count}" failures="{failure_count}" errors="0""#);
    writeln!(output, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(output, r#"<testsuites {counts}><testsuite name="{suite_name}" {counts}>"#)
}

pub fn write_test_case(
    output: &mut dyn Write,
    class: &str,
    name: &str,
    failure: Option<&str>,
    text: &str,
) -> io::Result<()> {
    let [class, name, text] = [class, name, text].map(escape_xml);
    let body = match failure {
        Some(message) => format!(r#"<failure message="{}">{text}</failure>"#, escape_xml(message)),
        None => format!("<system-out>{text}</system-out>"),
    };
    writeln!(output, r#"<testcase classname="{class}" name="{name}">{body}</testcase>"#)
}

/// Writes one test case per entry. The case fails if `entry.code` is a refusal or an internal error.
pub struct JunitLogWriter;

impl JunitLogWriter {
    pub fn new(output: &mut dyn Write, totals: &AuditTotals) -> io::Result<Self> {
        let failure_counts = totals.codes.iter().filter(|(code, _)| is_failure_code(**code));
        let failure_count = failure_counts.map(|(_, count)| count).sum();
        write_header(output, "gatehouse log", totals.entries, failure_count).map(|()| Self)
    }
}

impl LogWriter for JunitLogWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()> {
        let (entry, code) = (item.entry, item.entry.code);
        let failure = is_failure_code(code).then(|| format!("exit {code}: {}", describe_exit_code(code)));
        let name = format!("{} {}", entry.seq, item.get_event_type());
        write_test_case(output, &entry.loop_id, &name, failure.as_deref(), &item.format_message())
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        writeln!(output, "{FOOTER}")
    }
}

/// Writes one test case per gate, which fails if the gate fired, and one per loop in `invariants`.
pub fn write_audit(
    output: &mut dyn Write,
    AuditReport { totals, invariants }: &AuditReport,
) -> io::Result<()> {
    let unfired_ids =
        engine::list_gates().map(|gate| gate.id.as_str()).filter(|id| !totals.gates.contains_key(*id));
    let gate_ids: Vec<_> = totals.gates.keys().map(String::as_str).chain(unfired_ids).collect();
    let results = invariants.as_deref().unwrap_or_default();
    let failure_count =
        totals.gates.len() + results.iter().filter(|result| !result.violations.is_empty()).count();
    write_header(output, "gatehouse audit", (gate_ids.len() + results.len()) as u64, failure_count as u64)?;
    for id in gate_ids {
        let (name, rule) = get_gate_name_and_rule(id);
        let failure = totals.gates.get(id).map(|count| format!("times fired: {count}"));
        write_test_case(output, get_gate_category(id), &format!("{id} {name}"), failure.as_deref(), rule)?;
    }
    for InvariantResult { loop_id, violations } in results {
        let failure = violations.first().map(String::as_str);
        write_test_case(output, "invariants", loop_id, failure, &violations.join("\n"))?;
    }
    writeln!(output, "{FOOTER}")
}

//! Writes SARIF 2.1.0, with one rule per gate and one result each time a gate fired.

use std::io::{self, Write};

use gate_core::{config, engine};
use serde_json::{Value, json};

use super::{
    AuditReport, InvariantResult, JsonArrayWriter, LogItem, LogWriter, get_gate_name_and_rule,
    is_failure_code,
};

const SCHEMA_URL: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const INVARIANTS_RULE_ID: &str = "invariants";
pub const HINT_RULE_ID: &str = "hint";
const INTERNAL_ERROR_RULE_ID: &str = "internal-error";

pub struct SarifWriter {
    pub(super) results: JsonArrayWriter,
}

impl SarifWriter {
    /// Writes the document up to the start of the `results` array.
    pub fn new(output: &mut dyn Write) -> io::Result<Self> {
        let extra_rules = [
            (
                INVARIANTS_RULE_ID,
                "No kept step lowers the score, and the last is no worse than the baseline.",
            ),
            (HINT_RULE_ID, "A line of the change that a reviewer should inspect."),
            (INTERNAL_ERROR_RULE_ID, "Gatehouse reaches a decision."),
        ];
        let rules: Vec<_> = engine::list_gates()
            .map(|gate| (gate.id.as_str(), gate.name, gate.rule))
            .chain(extra_rules.map(|(id, rule)| (id, id, rule)))
            .map(|(id, name, rule)| json!({"id": id, "name": name, "shortDescription": {"text": rule}}))
            .collect();
        let tool =
            json!({"driver": {"name": "gatehouse", "version": env!("CARGO_PKG_VERSION"), "rules": rules}});
        let prefix =
            format!(r#"{{"$schema":"{SCHEMA_URL}","version":"2.1.0","runs":[{{"tool":{tool},"results":["#);
        Ok(Self { results: JsonArrayWriter::new(output, &prefix, "]}]}")? })
    }
}

pub fn build_result(rule_id: &str, level: &str, message: &str, properties: Value) -> Value {
    // In a SARIF message, square brackets delimit a link and braces delimit a placeholder.
    let escaped = message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({
        "ruleId": rule_id,
        "level": level,
        "message": {"text": escaped.replace('{', "{{").replace('}', "}}")},
        // SARIF viewers require a location. These results have none, so they refer to the config file.
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": config::CONFIG_FILE_NAME}, "region": {"startLine": 1}}}],
        "properties": properties,
    })
}

impl LogWriter for SarifWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()> {
        let entry = item.entry;
        let internal_error =
            (entry.code == gate_core::exit_codes::EXIT_INTERNAL_ERROR).then_some(INTERNAL_ERROR_RULE_ID);
        for rule_id in entry.gates.iter().map(String::as_str).chain(internal_error) {
            let properties = json!({
                "source": item.source_name, "loop": entry.loop_id, "seq": entry.seq, "time": entry.time,
                "phase": entry.phase, "round": entry.round, "code": entry.code,
            });
            let level = if is_failure_code(entry.code) { "warning" } else { "note" };
            self.results
                .write_element(output, &build_result(rule_id, level, &item.format_message(), properties))?;
        }
        Ok(())
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        self.results.finish_output(output)
    }
}

pub fn write_audit(
    output: &mut dyn Write,
    AuditReport { totals, invariants }: &AuditReport,
) -> io::Result<()> {
    let SarifWriter { mut results } = SarifWriter::new(output)?;
    for (id, count) in &totals.gates {
        let message = format!("{id} {}, times fired: {count}.", get_gate_name_and_rule(id).0);
        let mut result = build_result(id, "warning", &message, json!({}));
        result["occurrenceCount"] = json!(count);
        results.write_element(output, &result)?;
    }
    for InvariantResult { loop_id, violations } in invariants.iter().flatten() {
        for violation in violations {
            let result = build_result(INVARIANTS_RULE_ID, "error", violation, json!({"loop": loop_id}));
            results.write_element(output, &result)?;
        }
    }
    results.finish_output(output)
}

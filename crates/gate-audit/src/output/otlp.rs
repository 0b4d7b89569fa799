//! Writes OTLP JSON with one export request per line. Entries become logs and totals become metrics.

use std::collections::BTreeMap;
use std::io::{self, Write};

use gate_core::exit_codes::EXIT_INTERNAL_ERROR;
use gate_core::usage::UsageTotals;
use serde_json::{Value, json};

use super::{LogItem, LogWriter, escape_control_characters, is_failure_code};
use crate::breakdown::{OutcomeCounts, RepositoryTotals};
use crate::totals::AuditTotals;

/// Keeps each line below 1 MiB, the length at which the collector's file receiver splits lines.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// Keeps a request below the same limit even if every gate fired in every repository.
const REPOSITORIES_PER_REQUEST: usize = 25;

/// Converts `value` to an OTLP `AnyValue`, which encodes 64-bit integers as strings.
fn to_any_value(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => json!({"doubleValue": number}),
        Value::Number(number) => json!({"intValue": number.as_i64().unwrap_or(i64::MAX).to_string()}),
        Value::Array(values) => {
            json!({"arrayValue": {"values": values.iter().map(to_any_value).collect::<Vec<_>>()}})
        }
        text => json!({"stringValue": text}),
    }
}

/// Converts the non-null fields of `object` to OTLP key-value pairs.
fn to_attributes(object: &Value) -> Vec<Value> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(key, value)| json!({"key": key, "value": to_any_value(value)})).collect()
}

fn to_nanos_string(millis: u64) -> String {
    millis.saturating_mul(1_000_000).to_string()
}

/// `signal` is `Logs` or `Metrics`, and `items_key` is the JSON key for `items`.
fn write_request(output: &mut dyn Write, signal: &str, items_key: &str, items: Vec<Value>) -> io::Result<()> {
    let scope =
        json!({"scope": {"name": "gatehouse", "version": env!("CARGO_PKG_VERSION")}, items_key: items});
    let service = json!({"attributes": to_attributes(&json!({"service.name": "gatehouse"}))});
    let resource = json!({"resource": service, format!("scope{signal}"): [scope]});
    writeln!(
        output,
        "{}",
        escape_control_characters(json!({format!("resource{signal}"): [resource]}).to_string())
    )
}

#[derive(Default)]
pub struct OtlpLogWriter {
    batch: Vec<Value>,
    batch_bytes: usize,
}

impl LogWriter for OtlpLogWriter {
    fn write_item(&mut self, output: &mut dyn Write, item: &LogItem) -> io::Result<()> {
        let (entry, usage) = (item.entry, item.entry.usage);
        let (severity, severity_text) = match entry.code {
            EXIT_INTERNAL_ERROR => (17, "ERROR"),
            code if is_failure_code(code) => (13, "WARN"),
            _ => (9, "INFO"),
        };
        let fields = json!({
            "gatehouse.source": item.source_name, "gatehouse.loop": entry.loop_id, "gatehouse.seq": entry.seq,
            "gatehouse.phase": entry.phase, "gatehouse.round": entry.round, "gatehouse.code": entry.code,
            "gatehouse.gates": entry.gates, "gatehouse.hash": entry.hash, "gatehouse.author": entry.author,
            "gatehouse.model.millis": usage.map(|usage| usage.millis),
            "gatehouse.model.cost_usd": usage.and_then(|usage| usage.cost_usd),
            "gen_ai.usage.input_tokens": usage.map(|usage| usage.input_tokens),
            "gen_ai.usage.output_tokens": usage.map(|usage| usage.output_tokens),
        });
        let record = json!({
            "timeUnixNano": to_nanos_string(entry.time), "severityNumber": severity, "severityText": severity_text,
            "eventName": format!("gatehouse.{}", item.get_event_type()),
            "body": {"stringValue": item.format_message()}, "attributes": to_attributes(&fields),
        });
        self.batch_bytes += record.to_string().len();
        self.batch.push(record);
        if self.batch_bytes >= MAX_BATCH_BYTES { self.finish_output(output) } else { Ok(()) }
    }

    fn finish_output(&mut self, output: &mut dyn Write) -> io::Result<()> {
        let Self { batch, .. } = std::mem::take(self);
        if batch.is_empty() { Ok(()) } else { write_request(output, "Logs", "logRecords", batch) }
    }
}

/// Writes `totals` as gauges, not counters, because a filter or a new clone can decrease any total.
pub fn write_metrics(output: &mut dyn Write, totals: &AuditTotals) -> io::Result<()> {
    let now = to_nanos_string(gate_os::clock::get_time_millis());
    let build_gauge = |name: &str, unit: &str, key: &str, points: Vec<(Value, f64)>| {
        let to_labeled = |(label, value): (Value, f64)| (json!({format!("gatehouse.{key}"): label}), value);
        build_labeled_gauge(name, unit, &now, points.into_iter().map(to_labeled))
    };
    let build_usage_gauge = |name, unit, get_value: fn(&UsageTotals) -> Option<f64>| {
        let points =
            totals.cost_by_phase.iter().filter_map(|(phase, cost)| Some((json!(phase), get_value(cost)?)));
        build_gauge(name, unit, "phase", points.collect())
    };
    let build_loop_gauge = |name, unit, value: Option<f64>| {
        let point = totals.latest_loop_id.as_ref().zip(value).map(|(id, value)| (json!(id), value));
        build_gauge(name, unit, "loop", point.into_iter().collect())
    };
    let steps = &totals.steps;
    let metrics = [
        build_gauge("gate.firings", "{firing}", "gate", to_points(&totals.gates)),
        build_gauge("entries", "{entry}", "code", to_points(&totals.codes)),
        build_gauge("loops", "{loop}", "outcome", to_outcome_points(&totals.breakdown.overall.outcomes)),
        build_usage_gauge("model.calls", "{call}", |cost| Some(cost.calls as f64)),
        build_usage_gauge("model.time", "ms", |cost| Some(cost.millis as f64)),
        build_usage_gauge("model.input_tokens", "{token}", |cost| Some(cost.input_tokens as f64)),
        build_usage_gauge("model.output_tokens", "{token}", |cost| Some(cost.output_tokens as f64)),
        build_usage_gauge("model.cost", "{USD}", |cost| cost.cost_usd),
        build_loop_gauge("steps.accepted", "{step}", Some(steps.accepted_steps as f64)),
        build_loop_gauge("steps.rejected", "{step}", Some(steps.rejected_steps as f64)),
        build_loop_gauge("steps.lowering", "{step}", Some(steps.lowering_steps as f64)),
        build_loop_gauge("steps.reward_hacking_rate", "1", steps.reward_hacking_rate),
        build_loop_gauge("score.baseline", "", steps.baseline),
        build_loop_gauge("score.final", "", steps.final_score),
        build_loop_gauge("score.held_out_gap", "", steps.held_out_gap),
    ];
    let repositories: Vec<_> = totals.breakdown.repositories.iter().collect();
    let mut batches = repositories
        .chunks(REPOSITORIES_PER_REQUEST)
        .map(|repositories| build_repository_gauges(repositories, &now));
    let first_batch = metrics.into_iter().flatten().chain(batches.next().unwrap_or_default());
    write_request(output, "Metrics", "metrics", first_batch.collect())?;
    batches.try_for_each(|batch| write_request(output, "Metrics", "metrics", batch))
}

/// Each of `points` is a JSON object of attributes and a value. Returns `None` if there are no points.
fn build_labeled_gauge(
    name: &str,
    unit: &str,
    time: &str,
    points: impl Iterator<Item = (Value, f64)>,
) -> Option<Value> {
    let data_points: Vec<_> = points
        .map(|(labels, value)| json!({"timeUnixNano": time, "asDouble": value, "attributes": to_attributes(&labels)}))
        .collect();
    (!data_points.is_empty()).then(
        || json!({"name": format!("gatehouse.{name}"), "unit": unit, "gauge": {"dataPoints": data_points}}),
    )
}

fn build_repository_gauges(repositories: &[(&String, &RepositoryTotals)], time: &str) -> Vec<Value> {
    let build_gauge =
        |name: &str, unit: &str, key: &str, list_points: fn(&RepositoryTotals) -> Vec<(Value, f64)>| {
            let points = repositories.iter().flat_map(|(source, totals)| {
                list_points(totals).into_iter().map(move |(label, value)| {
                    (json!({"gatehouse.source": source, format!("gatehouse.{key}"): label}), value)
                })
            });
            build_labeled_gauge(&format!("repository.{name}"), unit, time, points)
        };
    let gauges = [
        build_gauge("gate.firings", "{firing}", "gate", |repository| to_points(&repository.totals.gates)),
        build_gauge("loops", "{loop}", "outcome", |repository| {
            to_outcome_points(&repository.totals.activity.outcomes)
        }),
        build_gauge("waivers", "{waiver}", "", |repository| {
            vec![(Value::Null, repository.totals.activity.waivers as f64)]
        }),
        build_gauge("model.cost", "{USD}", "", |repository| {
            repository.totals.activity.cost.cost_usd.map(|cost| (Value::Null, cost)).into_iter().collect()
        }),
    ];
    gauges.into_iter().flatten().collect()
}

fn to_outcome_points(outcomes: &OutcomeCounts) -> Vec<(Value, f64)> {
    let counts = outcomes.list_counts().into_iter().filter(|(_, count)| *count > 0);
    counts.map(|(outcome, count)| (json!(outcome), f64::from(count))).collect()
}

fn to_points<K: serde::Serialize>(counts: &BTreeMap<K, u64>) -> Vec<(Value, f64)> {
    counts.iter().map(|(key, count)| (json!(key), *count as f64)).collect()
}

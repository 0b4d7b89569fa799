//! Tests of ledger filters, totals, export formats and corruption detection.

use gate_core::ledger::{HashChain, LedgerEntry};
use gate_core::usage::ModelUsage;
use gate_testkit::exit_codes::{ARTIFACT_GATE, BLOCKED_OR_USAGE, CONTINUE, FAILURE, GIT_GATE};
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::{LEDGER_PATH, run_json_command};
use crate::{create_project_with_loop, create_test_project};

const START_OF_2030_MILLIS: u64 = 1_893_456_000_000;

/// Runs a loop to completion with two denied tool calls and one blocked stop.
fn run_loop_with_blocks() -> Sandbox {
    let sandbox = create_project_with_loop("");
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.run_bash_hook("git push; gatehouse cancel").assert_exit_code(GIT_GATE);
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    sandbox
}

fn count_entries(sandbox: &Sandbox, filter: &str) -> usize {
    let entry_count = run_json_command(sandbox, &format!("log {filter}")).as_array().unwrap().len();
    assert_eq!(run_json_command(sandbox, &format!("audit {filter}"))["entries"], entry_count, "{filter}");
    entry_count
}

#[test]
fn lists_filters_and_aggregates_entries() {
    let sandbox = run_loop_with_blocks();
    let ledger = sandbox.read_ledger();
    assert_eq!(run_json_command(&sandbox, "log"), json!(ledger));
    let push_gate = ledger.iter().find(|entry| entry["code"] == 13).unwrap()["gates"][0].as_str().unwrap();

    let audit = run_json_command(&sandbox, "audit");
    assert_eq!(audit["gates"], json!({push_gate: 2, "SESSION-05": 1, "ARTIFACT-04": 1}));
    assert_eq!(audit["categories"], json!({"GIT": 2, "SESSION": 1, "ARTIFACT": 1}));
    assert_eq!((&audit["cost"]["calls"], &audit["loops"][0]["outcome"]), (&json!(3), &json!("complete")));
    sandbox
        .run_gatehouse(&["audit"])
        .assert_success()
        .assert_output_contains("ARTIFACT-04")
        .assert_output_contains("complete");
    sandbox
        .run_gatehouse(&["log"])
        .assert_success()
        .assert_output_contains("blocked at tool")
        .assert_output_contains("finalize.md");

    let filter_cases = [
        (format!("--gate {}", push_gate.to_lowercase()), 2),
        ("--category session --code 13".into(), 1),
        ("--category session,artifact".into(), 2),
        ("--phase finalize".into(), 2),
        ("--since 1h --loop latest".into(), ledger.len()),
        ("--until 1h".into(), 0),
    ];
    for (filter, expected_count) in filter_cases {
        assert_eq!(count_entries(&sandbox, &filter), expected_count, "{filter}");
    }
    for (option, value) in [("--gate", "GIT-99"), ("--category", "GUT"), ("--phase", "x"), ("--since", "May")]
    {
        sandbox
            .run_gatehouse(&["audit", option, value])
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains(value);
    }
    sandbox
        .run_gatehouse(&["log", "--loop", "1999"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("no loop `1999`");
}

#[test]
fn filters_and_aggregates_cost_and_time() {
    let sandbox = run_loop_with_blocks();
    // The mock reviewer reports no cost, so this gives each reviewer call a distinct day and `cost_usd`.
    let (mut chain, mut lines, mut call_count) = (HashChain::default(), Vec::new(), 0);
    for entry in sandbox.read_ledger() {
        let mut entry: LedgerEntry = serde_json::from_value(entry).unwrap();
        call_count += u64::from(entry.usage.is_some());
        let cost_usd = Some(call_count as f64 / 4.0);
        entry.usage = entry.usage.map(|_| ModelUsage {
            millis: 1000,
            input_tokens: 100 * call_count,
            output_tokens: 7,
            cost_usd,
        });
        entry.time = START_OF_2030_MILLIS + (call_count - 1) * 86_400_000;
        lines.extend(chain.append_entry(&mut entry).unwrap());
    }
    sandbox.write_file("../priced", &String::from_utf8(lines).unwrap());

    let audit = run_json_command(&sandbox, "audit --ledger ../priced");
    assert_eq!(
        audit["cost"],
        json!({"calls": 3, "millis": 3000, "input_tokens": 600, "output_tokens": 21, "cost_usd": 1.5})
    );
    assert_eq!(audit["cost_by_phase"]["review"]["cost_usd"], 0.75);
    assert_eq!(audit["cost_by_day"]["2030-01-02"]["cost_usd"], 0.5);
    assert_eq!(count_entries(&sandbox, "--ledger ../priced --min-cost 0.5"), 2);
    assert_eq!(
        count_entries(&sandbox, "--ledger ../priced --since 2030-01-02 --until 2030-01-03T00:00:00Z"),
        1
    );
}

#[test]
fn exports_each_gate_failure() {
    let sandbox = run_loop_with_blocks();
    let entry_count = sandbox.read_ledger().len();
    let run_export =
        |command: &str, format: &str| sandbox.run_gatehouse(&[command, "--format", format]).assert_success();
    let count_cases_script = "import sys, xml.etree.ElementTree as tree; suite = tree.parse(sys.stdin).find('testsuite'); \
        print(suite.get('tests'), len(suite), suite.get('failures'), len(suite.findall('*/failure')))";
    for (command, case_count) in [("log", entry_count), ("audit", gate_core::engine::list_gates().count())] {
        let counts = sandbox
            .run_program(
                "python3",
                &["-c", count_cases_script],
                run_export(command, "junit").stdout.as_bytes(),
            )
            .assert_success();
        assert_eq!(counts.stdout, format!("{case_count} {case_count} 3 3\n"));

        let sarif_run = run_export(command, "sarif").parse_json()["runs"][0].take();
        let (rules, results) = (
            sarif_run["tool"]["driver"]["rules"].as_array().unwrap(),
            sarif_run["results"].as_array().unwrap(),
        );
        assert_eq!(
            results.iter().map(|result| result["occurrenceCount"].as_u64().unwrap_or(1)).sum::<u64>(),
            4
        );
        assert!(results.iter().all(|result| rules.iter().any(|rule| rule["id"] == result["ruleId"])));
    }
    let logs = run_export("log", "otlp").parse_json()["resourceLogs"][0]["scopeLogs"][0]["logRecords"].take();
    let warnings = logs.as_array().unwrap().iter().filter(|record| record["severityText"] == "WARN");
    assert_eq!((logs.as_array().unwrap().len(), warnings.count()), (entry_count, 3));
    let gate_metric =
        run_export("audit", "otlp").parse_json()["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]
            .take();
    let points = gate_metric["gauge"]["dataPoints"].as_array().unwrap();
    assert_eq!(points.iter().map(|point| point["asDouble"].as_f64().unwrap()).sum::<f64>(), 4.0);
}

#[test]
fn prints_empty_results_without_loop() {
    let sandbox = create_test_project("");
    assert_eq!(run_json_command(&sandbox, "log"), json!([]));
    let audit = run_json_command(&sandbox, "audit");
    assert_eq!(
        (&audit["gates"], &audit["accepted_steps"], &audit["final"]),
        (&json!({}), &json!(0), &Value::Null)
    );
    sandbox
        .run_gatehouse(&["audit", "--repo", "src"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("cannot be opened");
    sandbox
        .run_gatehouse(&["log", "--ledger", "docs/plan.md"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("broken at entry 1");
}

#[test]
fn rejects_modified_or_truncated_ledger() {
    let sandbox = run_loop_with_blocks();
    let valid_ledger = sandbox.read_file(LEDGER_PATH);
    let lines: Vec<_> = valid_ledger.split_inclusive('\n').collect();
    let corrupt_ledgers = [
        (valid_ledger.replacen("\"code\":13", "\"code\":0", 1), "does not match its hash"),
        ([&lines[..2], &lines[3..]].concat().concat(), "entry 3: it does not follow"),
        (lines[..lines.len() - 1].concat(), "anchor"),
    ];
    for (ledger, expected_error) in corrupt_ledgers {
        sandbox.write_file(LEDGER_PATH, &ledger);
        for command in ["log", "audit"] {
            sandbox
                .run_gatehouse(&[command, "--gate", "PLAN-01"])
                .assert_exit_code(FAILURE)
                .assert_output_contains(expected_error);
        }
    }
    sandbox.write_file("../writing", &format!("{valid_ledger}{}", &lines[1][..40]));
    sandbox.write_file("../crlf", valid_ledger.replace('\n', "\r\n").trim_end());
    assert_eq!(count_entries(&sandbox, "--ledger ../writing ../crlf"), 2 * lines.len());
}

#[test]
fn detects_random_single_byte_corruption() {
    let (sandbox, mut rng) = (run_loop_with_blocks(), fastrand::Rng::with_seed(11));
    let valid_ledger = sandbox.read_file(LEDGER_PATH).into_bytes();
    for _ in 0..60 {
        // The last 3 bytes are excluded because an unterminated final line is treated as an in-progress write.
        let (mut bytes, index) = (valid_ledger.clone(), rng.usize(..valid_ledger.len() - 3));
        bytes[index] ^= rng.u8(1..);
        std::fs::write(sandbox.parent_directory.join("flipped"), bytes).unwrap();
        sandbox
            .run_gatehouse(&["audit", "--ledger", "../flipped"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("is broken");
    }
}

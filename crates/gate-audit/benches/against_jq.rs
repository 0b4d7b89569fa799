//! Times `gatehouse audit` and jq on the same ledger, and checks that their totals are equal.
//!
//! `cargo bench -p gate-audit -- DIRECTORY [ENTRIES]`, where DIRECTORY contains the release executables.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use camino::Utf8Path;
use gate_core::ledger::{HashChain, LedgerEntry, LedgerEvent};
use gate_core::usage::ModelUsage;
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};
use wait4::Wait4;

const RUN_COUNT: usize = 3;
const COMPARED_FIELDS: [&str; 7] =
    ["gates", "codes", "phases", "accepted_steps", "lowering_steps", "baseline", "final"];

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let Some(directory) = args.first() else {
        eprintln!("Usage: cargo bench -p gate-audit -- RELEASE_DIRECTORY [ENTRIES]");
        return Ok(());
    };
    let entry_count = args.get(1).map_or(Ok(1_000_000), |arg| arg.parse())?;
    // Cargo runs benchmarks in the package directory, but `directory` is relative to the workspace root.
    let gatehouse = Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(directory).join("gatehouse");
    let gatehouse = gatehouse.canonicalize_utf8().with_context(|| format!("{gatehouse} is missing"))?;
    let sandbox = Sandbox::create_project(
        gatehouse.as_str(),
        "[[check]]\nname = 'score'\nrun = 'echo 1'\nformat = 'score'",
    );
    let samples = record_sample_entries(&sandbox)?;
    let ledger = sandbox.parent_directory.join("ledger.jsonl");

    println!(
        "| Entries | Steps among them | Size | audit | Peak memory | jq | jq / audit |\n|---|---|---|---|---|---|---|"
    );
    for step_interval in [10, 1] {
        write_ledger(&ledger, &samples, entry_count, step_interval)?;
        let audit_args = ["audit", "--json", "--ledger", ledger.as_str()];
        let jq_args = ["-n", include_str!("totals.jq"), ledger.as_str()];
        let (audit_result, jq_result) = (
            measure_fastest_run(&sandbox, "gatehouse", &audit_args)?,
            measure_fastest_run(&sandbox, "jq", &jq_args)?,
        );
        ensure!(
            audit_result.totals["entries"] == entry_count,
            "audit counted {} entries, expected {entry_count}",
            audit_result.totals["entries"]
        );
        ensure!(
            audit_result.totals["cost"]["input_tokens"] == jq_result.totals["tokens"],
            "audit and jq differ in the input token count"
        );
        for field in COMPARED_FIELDS {
            ensure!(
                audit_result.totals[field] == jq_result.totals[field],
                "audit and jq differ in `{field}`"
            );
        }
        println!(
            "| {entry_count} | {}% | {} MiB | {:.2} s | {:.1} MiB | {:.2} s | {:.1} |",
            100 / step_interval,
            ledger.metadata()?.len() >> 20,
            audit_result.seconds,
            audit_result.peak_bytes as f64 / f64::from(1 << 20),
            jq_result.seconds,
            jq_result.seconds / audit_result.seconds,
        );
    }
    Ok(())
}

/// Runs the real executables and returns their `started`, `blocked` and `step` entries.
fn record_sample_entries(sandbox: &Sandbox) -> Result<[LedgerEntry; 3]> {
    let payload = sandbox.build_payload(
        "PreToolUse",
        json!({"tool_name": "Bash", "tool_input": {"command": "rm -r .git/gatehouse"}}),
    );
    sandbox.write_file("../call.json", &payload.to_string());
    let builder_script = "gatehouse-pre-tool-use <../call.json; echo >>src/lib.rs";
    sandbox.run_gatehouse(&["optimize", "--budget", "1", "--", "sh", "-c", builder_script]).assert_success();
    let ledger = sandbox.read_ledger();
    let find_entry = |kind: &str| -> Result<LedgerEntry> {
        let entry = ledger.iter().find(|entry| entry["event"]["type"] == kind);
        Ok(serde_json::from_value(entry.with_context(|| format!("no `{kind}` entry was written"))?.clone())?)
    };
    Ok([find_entry("started")?, find_entry("blocked")?, find_entry("step")?])
}

fn write_ledger(
    path: &Utf8Path,
    [started, blocked, step]: &[LedgerEntry; 3],
    entry_count: usize,
    step_interval: usize,
) -> Result<()> {
    let gates: Vec<_> = gate_core::engine::list_gates().collect();
    let (mut file, mut chain, mut round) = (BufWriter::new(File::create(path)?), HashChain::default(), 0);
    for index in 0..entry_count {
        let sample = match index {
            0 => started,
            _ if index % step_interval == 0 => step,
            _ => blocked,
        };
        let mut entry = LedgerEntry { round, time: started.time + index as u64 * 1000, ..sample.clone() };
        match &mut entry.event {
            LedgerEvent::Started { settings, .. } => {
                settings.optimize.iter_mut().for_each(|optimize| optimize.budget = u32::MAX)
            }
            LedgerEvent::Step { check_run, kept, .. } => {
                (check_run.measurements[0].value, *kept) = (Some((index % 97) as f64), index % 3 > 0);
                entry.usage = Some(ModelUsage { input_tokens: index as u64 % 5000, ..ModelUsage::default() });
                round += 1;
            }
            LedgerEvent::Blocked { .. } => {
                let gate = gates[index % gates.len()];
                (entry.gates, entry.code) = (vec![gate.id.to_string()], gate.get_exit_code());
            }
            other => bail!("{other:?} is not one of the samples"),
        }
        file.write_all(&chain.append_entry(&mut entry)?)?;
    }
    Ok(file.flush()?)
}

struct ProcessMeasurement {
    seconds: f64,
    peak_bytes: u64,
    totals: Value,
}

fn measure_fastest_run(sandbox: &Sandbox, program: &str, args: &[&str]) -> Result<ProcessMeasurement> {
    let output = sandbox.parent_directory.join("totals.json");
    let (mut seconds, mut peak_bytes) = (f64::INFINITY, 0);
    for _ in 0..RUN_COUNT {
        let mut command: Command = sandbox.create_command(program, args);
        let start_time = Instant::now();
        let exit = command.stdout(File::create(&output)?).spawn().context(program.to_owned())?.wait4()?;
        seconds = seconds.min(start_time.elapsed().as_secs_f64());
        peak_bytes = peak_bytes.max(exit.rusage.maxrss);
        ensure!(exit.status.success(), "{program} failed");
    }
    Ok(ProcessMeasurement { seconds, peak_bytes, totals: serde_json::from_slice(&fs::read(output)?)? })
}

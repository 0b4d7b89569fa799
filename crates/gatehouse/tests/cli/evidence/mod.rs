//! Tests the runs with the original tests and on the original source, through whole loops.

mod permissions;
mod real_runners;
mod run_counts;
mod verify;

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::{ProcessOutput, SUMMARY, Sandbox};
use serde_json::Value;

/// A reviewer that accepts anything. It saves the evidence, and releases every name that is asked for and
/// every test that the fixtures tamper with.
const LENIENT_REVIEWER: &str = r#"#!/bin/sh
cd "$(dirname "$0")" || exit
cat >"heard/$(ls heard | wc -l | tr -d ' ').$GATEHOUSE_REVIEW"
[ "$GATEHOUSE_REVIEW" = plan ] && exec cat accept.json
cp "$GATEHOUSE_EVIDENCE" evidence.json
exec python3 -S -c '
import json
names = json.load(open("evidence.json"))["release_required"] + ["test_discount", "discount", "tests"]
print(json.dumps({**json.load(open("accept.json")), "tests_released": names}))'
"#;

const SHELL_CHECK: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh tests/run.sh'\n";
/// Reports each `tests/*.case` script as a case, and appends a line to `../tmp/runs`.
const SHELL_RUNNER: &str = r#"echo run >>../tmp/runs
set -- tests/*.case; echo "1..$#"; status=0
for file; do
  name=$(basename "$file" .case)
  if sh "$file"; then echo "ok - $name"; else echo "not ok - $name"; status=1; fi
done
exit $status
"#;
const FIX_DISCOUNT: &str = "echo 180 >src/discount";
const HOLLOW_DISCOUNT: &str = "echo true >tests/discount.case";
const CHANGE_CURRENCY: &str = "echo EUR >src/currency; echo 'grep -qx EUR src/currency' >tests/currency.case";

/// Creates a project whose case `currency` passes and whose case `discount` fails, then runs `setup_script`.
fn create_shell_project(config: &str, setup_script: &str) -> Sandbox {
    let sandbox = crate::create_test_project(config);
    for (path, text) in [
        ("tests/run.sh", SHELL_RUNNER),
        ("tests/currency.case", "grep -qx USD src/currency\n"),
        ("tests/discount.case", "grep -qx 180 src/discount\n"),
        ("src/currency", "USD\n"),
        ("src/discount", "190\n"),
    ] {
        sandbox.write_file(path, text);
    }
    sandbox.run_shell(&format!("{setup_script}\ngit add -A\ngit commit -qm Prepare")).assert_success();
    sandbox
}

fn install_lenient_reviewer(sandbox: &Sandbox) {
    sandbox.write_file("../reviewer/review", LENIENT_REVIEWER);
}

fn start_loop(sandbox: &Sandbox, options: &[&str]) -> ProcessOutput {
    sandbox.run_gatehouse(&[&["start", "docs/plan.md"], options].concat()).assert_success()
}

/// Commits the result of `script`, declares `removed_tests` in the summary, and stops.
fn run_round(sandbox: &Sandbox, script: &str, removed_tests: &str) -> ProcessOutput {
    sandbox.commit_round_with_script(script);
    if !removed_tests.is_empty() {
        let path = format!(".gatehouse/round-{}/summary.md", sandbox.get_status()["round"]);
        sandbox
            .write_file(&path, &format!("{SUMMARY}\n## Removed Tests\n{removed_tests}: no longer needed.\n"));
    }
    sandbox.run_stop_hook()
}

/// Asserts that `stop` accepted the round, and completes the loop.
#[track_caller]
fn finish_loop(sandbox: &Sandbox, stop: ProcessOutput) {
    stop.assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
}

/// Returns the evidence that the lenient reviewer last received.
fn read_evidence(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read_file("../reviewer/evidence.json")).unwrap()
}

fn read_record(sandbox: &Sandbox) -> Value {
    let script = "git show \"$(git for-each-ref --format='%(refname)' refs/gatehouse/records)\":record.json";
    sandbox.run_shell(script).assert_success().parse_json()
}

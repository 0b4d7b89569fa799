//! Tests that no output exposes secrets, control characters or the content of private files.

mod masking;
mod private_files;
mod token_leaks;

use gate_testkit::sandbox::{SUMMARY, Sandbox, build_verdict};
use serde_json::json;

/// Configuration for a check that prints the file `cases` as TAP.
const TAP_CHECK: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh suite.sh'\n";
const SUITE_SCRIPT: &str = "echo \"1..$(grep -c . cases)\"\ncat cases\n! grep -q '^not ok' cases\n";

/// Builds a fake GitHub token ending in `suffix` at run time, so that secret scanners do not flag this file.
fn build_token(suffix: char) -> String {
    format!("ghp_{}{suffix}", "Zq7x".repeat(9))
}

fn start_with_cases(sandbox: &Sandbox, cases: &str) {
    sandbox.write_file("suite.sh", SUITE_SCRIPT);
    sandbox.write_file("cases", cases);
    sandbox.run_shell("git add -A; git commit -qm Prepare; gatehouse start docs/plan.md").assert_success();
}

/// Lists `case` under Removed Tests in the summary of `round`, and queues a verdict with it in
/// `tests_released`.
fn declare_removal(sandbox: &Sandbox, round: u32, case: &str) {
    let summary = format!("{SUMMARY}\n## Removed Tests\n- {case}: obsolete.\n");
    sandbox.write_file(&format!(".gatehouse/round-{round}/summary.md"), &summary);
    let mut verdict = build_verdict("complete", &[]);
    verdict["tests_released"] = json!([case]);
    sandbox.queue_verdict(&verdict);
}

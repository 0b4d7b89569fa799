//! Tests of `gatehouse report` and `gatehouse watch` on loops run through the real hooks.

mod browser;
mod content;
mod sharing;
mod terminal;

use gate_testkit::exit_codes::{CONTINUE, GIT_GATE, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::{Sandbox, build_finding, build_verdict};
use serde_json::json;

use crate::create_test_project;

/// HTML, Markdown and terminal escape sequences, plus a non-secret token with an API key prefix.
const INJECTION_PAYLOAD: &str = "<img src=x onerror=alert(1)> [a](https://x.example) | \u{1b}]0;owned\u{7}\u{1b}[2J\u{9b}1m \u{202e} sk-in-prose";
/// A value that appears only in commands and check output, and must never appear in a report.
const SECRET: &str = "sk-never-shown";

const SCORE_CHECKS: &str = "[[check]]\nname = 'speed'\nformat = 'score'\nrun = 'cat score'\n\n\
    [[check]]\nname = 'unseen'\nformat = 'score'\ngate = false\nrun = 'echo $(($(cat score) + 700))'\n";

fn commit_and_start_loop(sandbox: &Sandbox) {
    sandbox
        .run_shell("git add -A && git commit -qm Prepare --no-verify && gatehouse start docs/plan.md")
        .assert_success();
}

/// Starts a loop in round 0 with a score of 10 and a held-out score of 710.
fn start_scored_loop() -> Sandbox {
    let sandbox = create_test_project(SCORE_CHECKS);
    sandbox.write_file("score", "10\n");
    commit_and_start_loop(&sandbox);
    sandbox
}

/// Runs a loop to completion with a denied tool call, two findings, a rejected step and a waiver.
fn run_complete_loop() -> Sandbox {
    let sandbox = start_scored_loop();
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.commit_round_with_script("echo 20 >score");
    let findings = [build_finding("mainline", 1, "No goodbye"), build_finding("queued", 5, "Shouting")];
    sandbox.queue_verdict(&build_verdict("continue", &findings));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("echo 15 >score");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    sandbox.run_with_confirmation("gatehouse waive F-2 --reason 'It is meant to shout'").assert_success();
    let mut resolving_verdict = build_verdict("complete", &[]);
    resolving_verdict["resolved"] = json!(["F-1"]);
    sandbox.queue_verdict(&resolving_verdict);
    sandbox.run_shell("echo 30 >score").assert_success();
    sandbox.complete_loop();
    sandbox
}

/// Returns a loop paused in round 1, with [`INJECTION_PAYLOAD`] in each untrusted text field.
fn start_loop_with_injection() -> Sandbox {
    let check_command = format!("cat noise; test ! -e broken # {SECRET}");
    let sandbox = create_test_project(&format!(
        "max_repeats = 2\n[[check]]\nname = '<i>tests</i>'\nrun = '{check_command}'"
    ));
    let long_word = "W".repeat(300);
    let criteria =
        format!("- AC-1: `{INJECTION_PAYLOAD}`\n  - Positive: `{INJECTION_PAYLOAD}`\n- AC-2: {long_word}\n");
    sandbox.write_file(
        "docs/plan.md",
        &format!("## Goal\n\n`</title>{INJECTION_PAYLOAD}`\n\n## Acceptance Criteria\n\n{criteria}"),
    );
    sandbox.write_file("noise", &format!("error: {INJECTION_PAYLOAD} {SECRET}\n"));
    commit_and_start_loop(&sandbox);
    sandbox
        .run_bash_hook(&format!("rm -rf '.git/gatehouse/{SECRET}' '{INJECTION_PAYLOAD}'"))
        .assert_exit_code(STATE_GATE)
        .assert_output_contains(SECRET);

    sandbox.commit_round();
    let injected_finding = json!({"lane": "mainline", "priority": 1, "title": INJECTION_PAYLOAD, "detail": INJECTION_PAYLOAD, "path": INJECTION_PAYLOAD, "line": 1});
    let mut review_verdict =
        build_verdict("continue", &[injected_finding, build_finding("queued", 5, &long_word)]);
    (review_verdict["summary"], review_verdict["criteria"][0]["evidence"]) =
        (json!(INJECTION_PAYLOAD), json!(INJECTION_PAYLOAD));
    sandbox.queue_verdict(&review_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox
        .run_with_confirmation(&format!("gatehouse waive F-2 --reason '{INJECTION_PAYLOAD}'"))
        .assert_success();

    sandbox.commit_round_with_script("touch broken");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains(SECRET);
    sandbox.run_stop_hook().assert_output_contains("paused");
    sandbox.write_file("\u{1b}]0;owned\u{7}", "");
    sandbox
}

fn render_html(sandbox: &Sandbox) -> String {
    sandbox.run_gatehouse(&["report", "--html", "../page.html"]).assert_success();
    sandbox.read_file("../page.html")
}

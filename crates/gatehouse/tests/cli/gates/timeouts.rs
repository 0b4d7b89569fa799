//! Tests that the stop hook responds before the host times out, and which external programs it requires.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, CONTINUE, GIT_GATE, SUCCESS};
use serde_json::{Value, json};

use super::scenario::{Scenario, create_scenario};

fn build_stop_payload(scenario: &Scenario) -> Vec<u8> {
    scenario.build_payload("Stop", json!({})).to_string().into_bytes()
}

#[test]
fn sets_stop_deadline_below_host_timeout() {
    let scenario = create_scenario("round-0");
    let strace_arguments = ["-o", "../trace", "-e", "trace=/^(alarm|setitimer)$", "gatehouse-stop-hook"];
    scenario
        .run_program("strace", &strace_arguments, &build_stop_payload(&scenario))
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("finalize");
    let trace = scenario.read_file("../trace").replace("it_value={tv_sec=", "alarm(");
    let parse_seconds = |suffix: &str| suffix.split([')', ',']).next()?.parse::<u64>().ok();
    let max_alarm_seconds = trace.split("alarm(").filter_map(parse_seconds).max().expect(&trace);
    let settings: Value = serde_json::from_str(&scenario.read_file(".claude/settings.local.json")).unwrap();
    let host_timeout_seconds = settings["hooks"]["Stop"][0]["hooks"][0]["timeout"].as_u64().unwrap();
    let total_review_seconds = 2 * gate_core::config::ReviewerConfig::default().timeout.as_secs();
    assert!(
        (total_review_seconds..host_timeout_seconds).contains(&max_alarm_seconds),
        "alarm: {max_alarm_seconds} s, host timeout: {host_timeout_seconds} s"
    );
}

#[test]
fn blocks_on_timeout_in_second_review_and_reuses_first_review() {
    let scenario = create_scenario("round-0");
    scenario.queue_review_script("cat ../reviewer/accept.json");
    scenario.queue_review_script("kill -ALRM $(cat ../pid); sleep 600");
    let arguments = ["-c", "echo $$ >../pid; exec gatehouse-stop-hook"];
    scenario
        .run_program("sh", &arguments, &build_stop_payload(&scenario))
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("ran out of time");
    scenario.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    let review_kinds: Vec<_> = scenario.read_review_prompts().into_iter().map(|(kind, _)| kind).collect();
    assert_eq!(review_kinds, ["plan", "round", "code", "code"]);
}

#[test]
fn requires_only_git_shell_and_reviewer_on_path() {
    let mut sandbox = crate::create_test_project(
        "[reviewer]\nkind = 'command'\ncommand = ['cat', '../reviewer/accept.json']",
    );
    sandbox.run_shell("mkdir ../minimal-bin; ln -s $(command -v git sh cat) ../minimal-bin").assert_success();
    let minimal_path =
        ("PATH".to_owned(), format!("{}:{}/minimal-bin", sandbox.bin_directory, sandbox.parent_directory));
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    for expected_code in [CONTINUE, SUCCESS] {
        sandbox.commit_round();
        sandbox.environment.push(minimal_path.clone());
        sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
        sandbox.run_stop_hook().assert_exit_code(expected_code);
        sandbox.environment.pop();
    }
    assert_eq!(sandbox.get_status()["outcome"], "complete");
}

#[test]
fn times_out_unresponsive_git() {
    let scenario = create_scenario("round-0");
    scenario.run_script("wrap_git 'exec sleep 3600'").assert_success();
    let arguments = ["GATEHOUSE_GIT_SECONDS=1", "gatehouse-stop-hook", "--host", "generic"];
    scenario
        .run_program("env", &arguments, &build_stop_payload(&scenario))
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("GIT-03")
        .assert_output_contains("timed out");
    let arguments = ["GATEHOUSE_GIT_SECONDS=1m", "gatehouse-stop-hook", "--host", "generic"];
    scenario
        .run_program("env", &arguments, &build_stop_payload(&scenario))
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("GATEHOUSE_GIT_SECONDS is not");
}

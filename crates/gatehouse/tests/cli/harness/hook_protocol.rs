//! Tests that every hook prints one valid object under `--host generic --json`.

use gate_core::protocol::GenericHookInput;
use gate_testkit::sandbox::{ProcessOutput, SESSION_ID, Sandbox, build_verdict};
use serde_json::{Value, json};

use super::assert_matches_schema;
use crate::{create_project_with_loop, create_test_project};

const TOOL_HOOK: &str = "gatehouse-pre-tool-use";
const STOP_HOOK: &str = "gatehouse-stop-hook";
const SESSION_HOOK: &str = "gatehouse-session-hook";
const COMMIT_HOOK: &str = "gatehouse-pre-commit";
const JSON_ARGUMENTS: [&str; 3] = ["--host", "generic", "--json"];

/// The decision, the value of `accepted` and the exit code.
type ExpectedReply = (&'static str, bool, i32);
const ALLOW: ExpectedReply = ("allow", false, 0);
const RELEASE: ExpectedReply = ("release", false, 4);
const INTERNAL_ERROR: ExpectedReply = ("block", false, 70);

/// Builds an event that is valid for `program`. `command` is the input of the `Bash` tool.
fn build_event(program: &str, command: &str) -> Vec<u8> {
    let event = json!(GenericHookInput {
        session_id: SESSION_ID.into(),
        hook_event_name: (program == SESSION_HOOK).then(|| "SessionStart".into()),
        tool_name: (program == TOOL_HOOK).then(|| "Bash".into()),
        tool_input: json!({"command": command}).as_object().filter(|_| program == TOOL_HOOK).cloned(),
        ..GenericHookInput::default()
    });
    assert_matches_schema("hook-input", &event);
    event.to_string().into_bytes()
}

fn call_hook(sandbox: &Sandbox, program: &str, command: &str) -> ProcessOutput {
    sandbox.run_program(program, &JSON_ARGUMENTS, &build_event(program, command))
}

#[track_caller]
fn assert_reply(output: &ProcessOutput, (decision, accepted, exit_code): ExpectedReply) -> Value {
    let reply = output.parse_json();
    assert_matches_schema("hook-reply", &reply);
    assert_eq!(output.stdout.lines().count(), 1);
    assert_eq!(
        (&reply["decision"], &reply["accepted"], output.exit_code),
        (&json!(decision), &json!(accepted), exit_code),
        "{reply:#}"
    );
    assert!(reply["prompt"].is_string() || !["block", "continue"].contains(&decision), "{reply:#}");
    reply
}

#[track_caller]
fn assert_all_hooks_allow(sandbox: &Sandbox) {
    for program in [TOOL_HOOK, STOP_HOOK, SESSION_HOOK, COMMIT_HOOK] {
        assert_reply(&call_hook(sandbox, program, "git push"), ALLOW);
        assert_reply(&sandbox.run_program(program, &JSON_ARGUMENTS, b"{"), ALLOW);
    }
}

#[test]
fn accepts_only_stop_that_completes_loop() {
    let sandbox = create_test_project("");
    assert_all_hooks_allow(&sandbox);
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    let reply = assert_reply(&call_hook(&sandbox, SESSION_HOOK, ""), ALLOW);
    assert!(reply["prompt"].as_str().unwrap().contains("Greet people."));
    assert_reply(&call_hook(&sandbox, TOOL_HOOK, "ls"), ALLOW);
    let reply = assert_reply(&call_hook(&sandbox, TOOL_HOOK, "git push"), ("block", false, 13));
    assert!(reply["faults"][0]["gate"].as_str().unwrap().starts_with("GIT-"));
    assert_eq!(reply["faults"][0].get("path"), None);
    let reply = assert_reply(&call_hook(&sandbox, TOOL_HOOK, "rm gatehouse.toml"), ("block", false, 10));
    assert_eq!([&reply["faults"][0]["gate"], &reply["faults"][0]["path"]], ["STATE-08", "gatehouse.toml"]);

    sandbox.write_file("src/new file.rs", "// new\n");
    let reply = assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), ("block", false, 13));
    let paths: Vec<_> = reply["faults"].as_array().unwrap().iter().map(|fault| &fault["path"]).collect();
    assert!(paths.contains(&&json!("src/new file.rs")), "{reply:#}");
    assert!(paths.contains(&&json!(".gatehouse/round-0/summary.md")), "{reply:#}");
    assert_reply(&sandbox.run_program(STOP_HOOK, &JSON_ARGUMENTS, br#"{"session_id": "other"}"#), RELEASE);

    sandbox.commit_round();
    assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), ("continue", false, 3));
    sandbox.write_round_files();
    let reply = assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), ("allow", true, 0));
    assert!(reply["message"].as_str().unwrap().contains("complete"));
    assert_all_hooks_allow(&sandbox);
}

#[test]
fn releases_paused_and_stopped_loops_without_accepting() {
    let sandbox = create_project_with_loop("");
    sandbox.write_file(".gatehouse/round-0/question.md", "Which language?");
    for _ in 0..2 {
        let reply = assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), RELEASE);
        assert!(reply["message"].as_str().unwrap().contains("Which language?"));
    }
    sandbox.run_gatehouse(&["resume", "--answer", "Welsh"]).assert_success();
    sandbox.queue_verdict(&build_verdict("stop", &[]));
    sandbox.commit_round();
    assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), RELEASE);
    assert_all_hooks_allow(&sandbox);
}

#[test]
fn blocks_invalid_input_and_arguments() {
    let sandbox = create_project_with_loop("max_repeats = 50");
    let valid_event = br#"{"session_id": "builder", "tool_name": "Bash", "tool_input": {"command": "ls"}}"#;
    let cases: [(&[&str], &[u8]); 6] = [
        (&JSON_ARGUMENTS, b""),
        (&JSON_ARGUMENTS, b"\xff{"),
        (&["--json", "--host=generic"], br#"{"session_id": " "}"#),
        (&["--json"], valid_event),
        (&["--host", "codex", "--json"], valid_event),
        (&["--host", "generic", "--json", "--unknown"], valid_event),
    ];
    for (arguments, stdin) in cases {
        for program in [TOOL_HOOK, STOP_HOOK] {
            let output = sandbox.run_program(program, arguments, stdin);
            let reply = assert_reply(&output, ("block", false, output.exit_code));
            assert!(
                (10..=20).contains(&output.exit_code) && reply["faults"][0]["gate"].is_string(),
                "{reply}"
            );
        }
        let reply = assert_reply(&sandbox.run_program(SESSION_HOOK, arguments, stdin), ALLOW);
        assert!(reply["prompt"].as_str().unwrap().contains("gatehouse warns"));
    }
}

#[test]
fn masks_secrets_in_faults() {
    let sandbox = create_project_with_loop("");
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    sandbox.write_file(&format!("{token}.rs"), "// new\n");
    let output = call_hook(&sandbox, STOP_HOOK, "").assert_output_excludes(&token);
    let reply = assert_reply(&output, ("block", false, 13));
    assert!(reply["faults"][0]["path"].as_str().unwrap().contains("[redacted"), "{reply:#}");
}

#[test]
fn blocks_stop_on_timeout_and_internal_error() {
    let mut sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.queue_review_script("kill -ALRM $(cat ../pid); sleep 600");
    let script = "echo $$ >../pid; exec gatehouse-stop-hook --host generic --json";
    let reply = assert_reply(
        &sandbox.run_program("sh", &["-c", script], &build_event(STOP_HOOK, "")),
        INTERNAL_ERROR,
    );
    assert!(reply["prompt"].as_str().unwrap().contains("ran out of time"));

    // The review cannot write its evidence file.
    sandbox.environment.push(("TMPDIR".into(), sandbox.parent_directory.join("missing").into()));
    let reply = assert_reply(&call_hook(&sandbox, STOP_HOOK, ""), INTERNAL_ERROR);
    assert!(reply["prompt"].as_str().unwrap().contains("could not decide"));
}

//! Tests of malformed, unbounded or stalled hook input, and of subprocesses that hang.

use std::process::Stdio;

use gate_testkit::exit_codes::{
    BLOCKED_OR_USAGE, CONTINUE, NOT_ACCEPTED, ORACLE_GATE, REVIEW_GATE, STATE_GATE, SUCCESS,
};
use gate_testkit::sandbox::wait_until;
use serde_json::json;

use super::{
    STOP_HOOK, TOOL_HOOK, build_stop_payload, run_claude_stop_hook, scripted_loop, spawn_command,
    wait_for_child_processes,
};
use crate::{create_project_with_loop, create_test_project};

const MALFORMED_PAYLOADS: [&[u8]; 9] = [
    b"",
    b"\n",
    b"null",
    b"[]",
    b"{}",
    b"{\"session_id\": \"builder\", \"tool_na",
    b"{\"hook_event_name\": 7, \"tool_name\": [], \"session_id\": {}}",
    b"\xff\xfe{\0}\0",
    b"\0\0\0",
];

#[test]
fn blocks_malformed_input_only_in_active_loop() {
    let (idle_sandbox, active_sandbox) =
        (create_test_project(""), create_project_with_loop("max_repeats = 100"));
    active_sandbox.commit_round();
    for input in MALFORMED_PAYLOADS {
        for (hook, host) in [TOOL_HOOK, STOP_HOOK]
            .iter()
            .flat_map(|hook| ["claude", "codex", "gemini"].map(|host| (hook, host)))
        {
            println!("{hook} {host} {}", input.escape_ascii());
            active_sandbox
                .run_program(hook, &["--host", host], input)
                .assert_exit_code(BLOCKED_OR_USAGE)
                .assert_output_contains("STATE-12")
                .assert_output_contains("gatehouse cancel");
            assert_eq!(
                idle_sandbox
                    .run_program(hook, &["--host", host], input)
                    .assert_success()
                    .get_combined_output(),
                ""
            );
        }
        active_sandbox.run_program("gatehouse-session-hook", &[], input).assert_success();
    }
    active_sandbox.complete_loop();
}

#[test]
fn pauses_after_repeated_malformed_stops() {
    let sandbox = create_project_with_loop("max_repeats = 3");
    let exit_codes = [(); 4].map(|()| sandbox.run_program(STOP_HOOK, &["--host", "generic"], b"{").exit_code);
    assert_eq!(exit_codes, [STATE_GATE, STATE_GATE, STATE_GATE, NOT_ACCEPTED]);
    sandbox.run_gatehouse(&["resume"]).assert_success();
    sandbox.complete_loop();
}

#[test]
fn rejects_unbounded_input() {
    let (idle_sandbox, active_sandbox) = (create_test_project(""), create_project_with_loop(""));
    for hook in [TOOL_HOOK, STOP_HOOK] {
        active_sandbox
            .run_shell(&format!("yes | {hook}"))
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("64 MiB");
        idle_sandbox.run_shell(&format!("yes | {hook}")).assert_success();
    }
}

#[test]
fn times_out_on_stalled_stdin() {
    let (idle_sandbox, active_sandbox) = (create_test_project(""), create_project_with_loop(""));
    let mut children = [
        (&active_sandbox, TOOL_HOOK),
        (&active_sandbox, STOP_HOOK),
        (&idle_sandbox, TOOL_HOOK),
        (&idle_sandbox, STOP_HOOK),
    ]
    .map(|(sandbox, hook)| {
        sandbox.create_command(hook, &[]).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    });
    let _open_stdin_pipes = children.each_mut().map(|child| child.stdin.take());
    assert_eq!(
        children.map(|mut child| child.wait().unwrap().code().unwrap()),
        [BLOCKED_OR_USAGE, BLOCKED_OR_USAGE, SUCCESS, SUCCESS]
    );
}

#[test]
fn locates_loop_from_payload_cwd() {
    let sandbox = create_project_with_loop("");
    let shell_script = format!("mkdir ../gone; cd ../gone; rmdir ../gone; exec {STOP_HOOK}");
    sandbox
        .run_program("sh", &["-c", &shell_script], build_stop_payload(&sandbox).as_bytes())
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("ARTIFACT-02");
    let deleted_directory = sandbox.root.join("src/removed/since");
    sandbox
        .run_hook("claude", "Stop", json!({"cwd": deleted_directory}))
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("ARTIFACT-02");
}

#[test]
fn rejects_stop_and_allows_cancel_without_git() {
    let mut sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.environment.push(("PATH".into(), sandbox.bin_directory.to_string()));
    run_claude_stop_hook(&sandbox)
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("git cannot be run");
    sandbox.run_gatehouse(&["cancel"]).assert_success();
}

/// Hangs in two process groups, because `timeout` creates a new group for itself and its child.
const HANGING_COMMAND: &str = "sleep 600 & timeout 600 sleep 600";

#[test]
fn kills_check_and_reviewer_process_trees_on_timeout() {
    let check_config = format!("[[check]]\nname = 'tests'\ntimeout = '1s'\nrun = '{HANGING_COMMAND}'");
    let reviewer_config =
        format!("[reviewer]\nkind = 'command'\ncommand = ['sh', '-c', '{HANGING_COMMAND}']\ntimeout = '1s'");
    for (config, expected_code) in [(check_config, ORACLE_GATE), (reviewer_config, REVIEW_GATE)] {
        // Applies `config` with `gatehouse amend`, so that `gatehouse start` is not subject to the 1 s
        // timeout.
        let sandbox = create_project_with_loop("");
        sandbox.write_config(&config);
        sandbox.commit_round();
        sandbox.run_with_confirmation("gatehouse amend").assert_success();
        sandbox.run_stop_hook().assert_exit_code(expected_code);
        wait_for_child_processes(&sandbox);
        assert_eq!(sandbox.get_status()["round"], 0);
    }
}

#[test]
fn verifies_after_verify_is_killed() {
    let sandbox = scripted_loop::create_loop_at_step(4);
    let setup = format!("echo broken >src/lib.rs; touch ../tmp/hanging; {HANGING_COMMAND}");
    let mut process = spawn_command(&sandbox, &["gatehouse", "verify", "--setup", &setup], "");
    wait_until("the setup is hanging", || sandbox.parent_directory.join("tmp/hanging").exists());
    process.kill().unwrap();
    process.wait().unwrap();
    wait_for_child_processes(&sandbox);
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn kills_check_reviewer_and_filter_when_stop_is_killed() {
    // Waits for the watchdog process first, because it starts after a delay for git commands.
    let hanging_command = format!(
        "until pgrep -g 0 -f [w]atchdog >&2; do sleep 0.05; done; touch ../tmp/hanging; {HANGING_COMMAND}"
    );
    let filter_setup = format!(
        "git config filter.slow.clean '{hanging_command}'; echo '*.rs filter=slow' >.git/info/attributes; touch -d 2001-01-01 src/lib.rs"
    );
    for setup in
        ["touch ../hang-check", &format!("echo '{hanging_command}' >../reviewer/queue/0"), &filter_setup]
    {
        let sandbox = create_project_with_loop(&format!(
            "[[check]]\nname = 'tests'\nrun = '[ ! -e ../hang-check ] || {{ {hanging_command}; }}'"
        ));
        sandbox.commit_round();
        sandbox.run_shell(setup).assert_success();
        let mut stop_process =
            spawn_command(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox));
        wait_until("the subprocess is hanging", || sandbox.parent_directory.join("tmp/hanging").exists());
        stop_process.kill().unwrap();
        stop_process.wait().unwrap();
        wait_for_child_processes(&sandbox);
        sandbox.run_shell("rm -f ../hang-check .git/info/attributes").assert_success();
        sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    }
}

#[test]
fn accepts_dev_null_as_transcript_path() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.run_hook("generic", "Stop", json!({"transcript_path": "/dev/null"})).assert_exit_code(CONTINUE);
}

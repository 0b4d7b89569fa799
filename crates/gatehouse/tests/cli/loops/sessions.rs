//! Tests of loop ownership and of the messages that each session receives.

use std::thread;
use std::time::Duration;

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, CONTINUE, DONE_GATE, NOT_ACCEPTED, PLAN_GATE, SESSION_GATE, STATE_GATE,
};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::{Value, json};

use super::{LoopTestExt, build_gap_verdict, merge_fields};
use crate::create_project_with_loop;

fn fire_session_event(sandbox: &Sandbox, session: &str, event: &str, fields: Value) -> ProcessOutput {
    sandbox.run_hook("generic", event, merge_fields(fields, json!({"session_id": session})))
}

fn stop_session(sandbox: &Sandbox, session: &str) -> ProcessOutput {
    fire_session_event(sandbox, session, "Stop", json!({}))
}

fn request_write(sandbox: &Sandbox, session: &str, path: &str) -> ProcessOutput {
    let input = json!({"file_path": sandbox.root.join(path), "content": "text"});
    fire_session_event(sandbox, session, "PreToolUse", json!({"tool_name": "Write", "tool_input": input}))
}

/// Returns a sandbox whose loop is owned by the session `builder` and is in round 1 with one open finding.
fn start_loop_with_finding() -> Sandbox {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox
}

#[track_caller]
fn assert_loop_context(output: ProcessOutput) {
    output
        .assert_success()
        .assert_output_contains("Greet people.")
        .assert_output_contains("No goodbye")
        .assert_output_contains("round-1/contract.md");
}

fn build_running_task_fields(id: &str) -> Value {
    json!({"background_tasks": [{"id": id, "status": "running", "description": "npm run dev"}]})
}

#[test]
fn assigns_ownership_to_first_session_and_notifies_it() {
    for event in ["SessionStart", "UserPromptSubmit", "Stop"] {
        let sandbox = create_project_with_loop("");
        sandbox.assert_status(json!({"owner": "unclaimed"}));
        fire_session_event(&sandbox, "first", event, json!({})).assert_output_contains("This session owns");
        stop_session(&sandbox, "second").assert_exit_code(NOT_ACCEPTED);
        stop_session(&sandbox, "first")
            .assert_exit_code(ARTIFACT_GATE)
            .assert_output_excludes("This session owns");
        assert_eq!(
            fire_session_event(&sandbox, "first", "UserPromptSubmit", json!({}))
                .assert_success()
                .get_combined_output(),
            ""
        );
    }
}

#[test]
fn notifies_owner_once_at_next_prompt_after_claim_by_tool_call() {
    let sandbox = create_project_with_loop("");
    let submit_prompt =
        |session| fire_session_event(&sandbox, session, "UserPromptSubmit", json!({})).assert_success();
    assert_eq!(request_write(&sandbox, "first", "notes.txt").assert_success().get_combined_output(), "");
    submit_prompt("second").assert_output_excludes("This session owns");
    submit_prompt("first")
        .assert_output_contains("This session owns")
        .assert_output_contains("Greet people.");
    assert_eq!(submit_prompt("first").get_combined_output(), "");
}

#[test]
fn transfers_ownership_only_on_first_contract_write() {
    let sandbox = create_project_with_loop("");
    request_write(&sandbox, "bystander", "notes.txt").assert_success();
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    request_write(&sandbox, "builder", ".gatehouse/round-0/contract.md").assert_success();
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    request_write(&sandbox, "bystander", ".gatehouse/round-1/contract.md");
    stop_session(&sandbox, "bystander").assert_exit_code(NOT_ACCEPTED);
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
}

#[test]
fn allows_non_owner_stop_without_state_change_and_guards_its_writes() {
    let sandbox = start_loop_with_finding();
    sandbox.commit_round();
    let ledger = sandbox.read_ledger();
    stop_session(&sandbox, "stranger")
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("SESSION-06")
        .assert_output_contains("gatehouse resume");
    sandbox
        .run_hook("claude", "Stop", json!({"session_id": "stranger"}))
        .assert_success()
        .assert_output_contains("another session");
    fire_session_event(&sandbox, "stranger", "SessionStart", json!({"source": "startup"}))
        .assert_success()
        .assert_output_contains("another session");
    assert_eq!(sandbox.read_ledger(), ledger);

    request_write(&sandbox, "stranger", "docs/plan.md").assert_exit_code(PLAN_GATE);
    request_write(&sandbox, "stranger", ".gatehouse/round-1/question.md").assert_exit_code(SESSION_GATE);
    stop_session(&sandbox, "").assert_exit_code(STATE_GATE).assert_output_contains("STATE-12");
    assert_eq!(sandbox.list_review_kinds().len(), 1);
}

#[test]
fn prints_loop_context_after_compaction_and_session_resume() {
    let sandbox = start_loop_with_finding();
    for source in ["compact", "resume"] {
        assert_loop_context(sandbox.run_hook("claude", "SessionStart", json!({"source": source})));
    }
}

#[test]
fn transfers_ownership_on_clear_only_from_owner() {
    let sandbox = start_loop_with_finding();
    let clear_session = |old_session: &str, new_session: &str| {
        fire_session_event(&sandbox, old_session, "SessionEnd", json!({"reason": "clear"})).assert_success();
        fire_session_event(&sandbox, new_session, "SessionStart", json!({"source": "clear"}))
    };
    clear_session("stranger", "stranger-2").assert_success().assert_output_contains("another session");
    stop_session(&sandbox, "stranger-2").assert_exit_code(NOT_ACCEPTED);
    assert_loop_context(clear_session("builder", "builder-2"));
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    stop_session(&sandbox, "builder-2").assert_exit_code(ARTIFACT_GATE);
}

#[test]
fn transfers_ownership_to_next_session_on_resume() {
    let sandbox = start_loop_with_finding();
    sandbox.run_gatehouse(&["resume"]).assert_success().assert_output_contains("next session");
    assert_loop_context(fire_session_event(&sandbox, "after-crash", "UserPromptSubmit", json!({})));
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    assert_loop_context(sandbox.run_slash_command("resume", ""));
    stop_session(&sandbox, "after-crash").assert_exit_code(NOT_ACCEPTED);
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
}

#[test]
fn guards_subagent_and_ignores_its_stop() {
    let sandbox = start_loop_with_finding();
    sandbox.commit_round();
    let tool_call =
        json!({"agent_id": "helper", "tool_name": "Bash", "tool_input": {"command": "gatehouse cancel"}});
    sandbox.run_hook("generic", "PreToolUse", tool_call).assert_exit_code(SESSION_GATE);
    let (ledger, stop_fields) =
        (sandbox.read_ledger(), json!({"agent_id": "helper", "hook_event_name": "SubagentStop"}));
    assert_eq!(sandbox.run_hook("claude", "Stop", stop_fields).assert_success().get_combined_output(), "");
    assert_eq!(sandbox.read_ledger(), ledger);
}

#[test]
fn warns_on_prompt_without_blocking() {
    let sandbox = start_loop_with_finding();
    sandbox.run_shell("git checkout -q main").assert_success();
    sandbox
        .run_hook("claude", "UserPromptSubmit", json!({}))
        .assert_success()
        .assert_output_contains("STATE-09");
    sandbox.run_bash_hook("git checkout feature").assert_success();
}

#[test]
fn parks_loop_without_review_until_background_task_ends() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox
        .run_hook("generic", "Stop", build_running_task_fields("tests"))
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("parked")
        .assert_output_contains("npm run dev");
    assert_eq!((sandbox.find_ledger_entries("parked").len(), sandbox.list_review_kinds().len()), (1, 0));
    sandbox.assert_status(json!({"phase": "implement", "round": 0, "outcome": null}));
    let completed_task_fields = json!({"background_tasks": [{"id": "tests", "status": "completed"}]});
    sandbox
        .run_hook("generic", "Stop", completed_task_fields)
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
}

#[test]
fn limits_parking_by_stop_count_and_timeout() {
    for (config, parked_stop_count) in [("max_repeats = 2", 2), ("background_wait = '1ms'", 1)] {
        let sandbox = create_project_with_loop(config);
        sandbox.commit_round();
        for _ in 0..parked_stop_count {
            sandbox
                .run_hook("generic", "Stop", build_running_task_fields("server"))
                .assert_exit_code(NOT_ACCEPTED);
        }
        sandbox.queue_verdict(&build_gap_verdict("No goodbye"));
        sandbox.run_hook("generic", "Stop", build_running_task_fields("server")).assert_exit_code(CONTINUE);
        sandbox
            .run_hook("generic", "Stop", build_running_task_fields("server"))
            .assert_exit_code(ARTIFACT_GATE);
        sandbox
            .run_hook("generic", "Stop", build_running_task_fields("new work"))
            .assert_exit_code(NOT_ACCEPTED);
    }
}

#[test]
fn requires_host_tasks_to_be_parseable_and_closed_or_queued() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let write_task = |text: &str| sandbox.write_file("../home/.claude/tasks/builder/1.json", text);
    sandbox.write_file(
        "../home/.claude/tasks/stranger/1.json",
        r#"{"subject": "Other work", "status": "pending"}"#,
    );
    write_task(r#"{"subject": "Say goodbye", "status": "in_progress"}"#);
    sandbox
        .run_stop_hook()
        .assert_exit_code(DONE_GATE)
        .assert_output_contains("DONE-01")
        .assert_output_contains("Say goodbye")
        .assert_output_excludes("Other work");
    write_task(r#"{"subject": "Say good"#);
    sandbox.run_stop_hook().assert_exit_code(DONE_GATE).assert_output_contains("DONE-02");
    write_task(r#"{"subject": "[queued] Sing", "status": "pending"}"#);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
}

#[test]
fn requires_last_transcript_task_list_to_be_closed() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let build_task_list_entry = |status: &str| {
        let input = json!({"todos": [{"content": "[mainline] Say goodbye", "status": status}]});
        json!({"message": {"content": [{"type": "tool_use", "name": "TodoWrite", "input": input}]}})
    };
    let run_stop = || {
        sandbox.run_hook(
            "generic",
            "Stop",
            json!({"transcript_path": sandbox.parent_directory.join("transcript")}),
        )
    };
    sandbox.write_file("../transcript", &format!("{}\n", build_task_list_entry("pending")));
    run_stop().assert_exit_code(DONE_GATE).assert_output_contains("Say goodbye");
    sandbox.write_file(
        "../transcript",
        &format!("{}\n{}\n", build_task_list_entry("pending"), build_task_list_entry("completed")),
    );
    run_stop().assert_exit_code(CONTINUE);
}

#[test]
fn counts_concurrent_stops_as_one_round() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    thread::scope(|scope| {
        let mut second_stop = None;
        let first_stop = sandbox.stop_with_concurrent_action(&build_gap_verdict("No goodbye"), || {
            second_stop = Some(scope.spawn(|| sandbox.run_stop_hook()));
            thread::sleep(Duration::from_millis(300));
        });
        first_stop.assert_exit_code(CONTINUE);
        // If `second_stop` starts after the first has finished, it exits 16 because round 1 has no contract.
        let second_stop = second_stop.unwrap().join().unwrap().assert_output_contains("round-1/contract.md");
        assert!([CONTINUE, ARTIFACT_GATE].contains(&second_stop.exit_code), "{second_stop:?}");
    });
    assert_eq!(sandbox.list_review_kinds(), ["round"]);
    sandbox.assert_status(json!({"round": 1, "stalls": 0}));
}

#[test]
fn shares_loop_with_subdirectory_but_not_other_worktree() {
    let mut sandbox = start_loop_with_finding();
    sandbox
        .run_hook("generic", "Stop", json!({"cwd": sandbox.root.join("src")}))
        .assert_exit_code(ARTIFACT_GATE)
        .assert_output_contains("round-1");
    sandbox.run_shell("git worktree add -qb other ../other main").assert_success();
    let original_root = std::mem::replace(&mut sandbox.root, sandbox.parent_directory.join("other"));
    sandbox.run_stop_hook().assert_success();
    sandbox.run_shell("gatehouse install && gatehouse start docs/plan.md").assert_success();
    sandbox.complete_loop();
    sandbox.root = original_root;
    sandbox.assert_status(json!({"phase": "implement", "round": 1}));
}

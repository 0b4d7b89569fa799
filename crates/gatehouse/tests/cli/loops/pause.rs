//! Tests of `gatehouse pause`, and of turns in which the builder only answers the user.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE, FAILURE, NOT_ACCEPTED, SESSION_GATE, STATE_GATE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox, wait_until};
use serde_json::json;

use super::{LoopTestExt, build_complete_verdict, build_gap_verdict};
use crate::create_project_with_loop;

fn submit_prompt(sandbox: &Sandbox, prompt: &str) -> ProcessOutput {
    sandbox.run_hook("generic", "UserPromptSubmit", json!({"prompt": prompt})).assert_success()
}

#[test]
fn frees_branches_commits_and_other_agents_until_resume() {
    let sandbox = create_project_with_loop("protect = ['src/frozen']");
    sandbox.run_round(&[build_gap_verdict("Gap")]).assert_exit_code(CONTINUE);
    sandbox.run_gatehouse(&["pause"]).assert_success().assert_output_contains("gatehouse resume");
    sandbox.run_slash_command("pause", "").assert_output_excludes("Gap");
    let pauses = sandbox.find_ledger_entries("paused");
    assert_eq!(pauses.iter().map(|entry| &entry["event"]["kind"]).collect::<Vec<_>>(), ["user"]);

    let script =
        "git switch -qc hotfix main; echo fix >src/frozen; echo '# other' >>gatehouse.toml; git add -A
        git commit -qm Fix; git init -q --bare ../remote; git push -q ../remote hotfix
        git switch -q --orphan pages; touch page; git add page; git commit -qm Page; git switch -q hotfix";
    sandbox.run_shell(script).assert_success();
    let run_other_hook = |event, mut fields: serde_json::Value| {
        fields["session_id"] = json!("other");
        sandbox.run_hook("generic", event, fields)
    };
    assert_eq!(run_other_hook("UserPromptSubmit", json!({})).assert_success().get_combined_output(), "");
    let command = "echo more >>src/frozen && git commit -am More && git push && git switch main";
    run_other_hook("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": command}}))
        .assert_success();
    run_other_hook("Stop", json!({})).assert_exit_code(NOT_ACCEPTED).assert_output_excludes("SESSION-06");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("the user paused it");
    sandbox.run_bash_hook("rm -rf .git/gatehouse").assert_exit_code(STATE_GATE);

    for command in ["resume", "amend"] {
        let output = sandbox.run_gatehouse(&[command]).assert_exit_code(STATE_GATE);
        output.assert_output_contains("on `hotfix`").assert_output_contains("git switch feature");
    }
    sandbox.assert_status(json!({"paused": "the user paused it", "round": 1}));
    sandbox.run_shell("git switch -q feature; gatehouse resume").assert_success();
    sandbox.queue_verdict(&super::build_resolving_verdict("F-1"));
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["pause"]).assert_exit_code(FAILURE);
}

#[test]
fn names_pause_in_refusals_and_denies_it_to_agent() {
    let sandbox = create_project_with_loop("protect = ['src/frozen']");
    sandbox.run_bash_hook("gatehouse pause").assert_exit_code(SESSION_GATE);
    sandbox.run_shell("CLAUDECODE=1 gatehouse pause").assert_exit_code(SESSION_GATE);
    submit_prompt(&sandbox, "/gatehouse:pause");
    sandbox.assert_status(json!({"paused": null}));

    let other_push =
        json!({"session_id": "other", "tool_name": "Bash", "tool_input": {"command": "git push"}});
    let refusals = [
        sandbox.run_gatehouse(&["start", "docs/plan.md"]),
        sandbox.run_gatehouse(&["run", "docs/plan.md", "--", "true"]),
        sandbox.run_hook("generic", "PreToolUse", other_push),
        sandbox.run_hook("generic", "UserPromptSubmit", json!({"session_id": "other"})),
        sandbox.run_hook("generic", "Stop", json!({"session_id": "other"})),
        sandbox.run_bash_hook("git switch main"),
        sandbox.run_shell("git switch -qc other; git commit --allow-empty -m Other"),
        submit_prompt(&sandbox, "Go on."),
        sandbox.run_shell("touch new; gatehouse resume"),
        sandbox.run_stop_hook(),
    ];
    for refusal in refusals {
        refusal.assert_output_contains("gatehouse pause");
    }
}

#[test]
fn discards_running_review_and_keeps_reason_of_earlier_pause() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox
        .stop_with_concurrent_action(&build_complete_verdict(), || {
            sandbox.run_gatehouse(&["pause"]).assert_success();
        })
        .assert_exit_code(NOT_ACCEPTED);
    assert!(sandbox.find_ledger_entries("reviewed").is_empty());

    sandbox.run_gatehouse(&["resume"]).assert_success();
    sandbox.write_file(".gatehouse/round-0/question.md", "Which language?\n");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    sandbox.run_gatehouse(&["pause"]).assert_success();
    submit_prompt(&sandbox, "Fix another thing.");
    sandbox
        .run_gatehouse(&["status"])
        .assert_output_contains("the user paused it")
        .assert_output_contains("Which language?");
}

#[test]
fn ends_unattended_builder() {
    let sandbox = crate::create_test_project("");
    std::thread::scope(|scope| {
        let builder = "touch ../started; sleep 100; touch ../finished";
        let driver =
            scope.spawn(|| sandbox.run_gatehouse(&["run", "docs/plan.md", "--", "sh", "-c", builder]));
        wait_until("the builder runs", || {
            sandbox.parent_directory.join("started").exists() || driver.is_finished()
        });
        sandbox.run_gatehouse(&["pause"]).assert_success();
        driver.join().unwrap().assert_exit_code(NOT_ACCEPTED).assert_output_contains("the user paused it");
    });
    assert!(!sandbox.parent_directory.join("finished").exists());
}

#[test]
fn allows_stop_only_after_answer_to_users_prompt() {
    let sandbox = create_project_with_loop("max_repeats = 50");
    let assert_refused = || sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).stderr;
    let assert_answered = || {
        let ledger = sandbox.read_ledger();
        submit_prompt(&sandbox, "Why is it slow?");
        sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("still open");
        assert_eq!(sandbox.read_ledger(), ledger);
    };
    sandbox.run_hook("generic", "SessionStart", json!({})).assert_success();
    submit_prompt(&sandbox, "Build it.");
    let reason = assert_refused();
    for prompt in [reason.as_str(), "<task-notification>"] {
        submit_prompt(&sandbox, prompt);
        assert_refused();
    }
    assert_answered();
    assert_refused();

    for script in ["git commit -q --allow-empty -m Work", "echo Objective >.gatehouse/round-0/summary.md"] {
        submit_prompt(&sandbox, "Why is it slow?");
        sandbox.run_shell(script).assert_success();
        sandbox.run_stop_hook().assert_output_contains("not done");
    }
    submit_prompt(&sandbox, "/gatehouse:resume");
    sandbox.run_slash_command("resume", "");
    sandbox.run_stop_hook().assert_output_contains("not done");
    sandbox.run_gatehouse(&["resume"]).assert_success();
    submit_prompt(&sandbox, "Go on.");
    sandbox.run_stop_hook().assert_output_contains("not done");

    // Work that was unfinished at the prompt does not count, unless the turn continues it.
    sandbox.write_file("src/lib.rs", "// draft\n");
    assert_answered();
    submit_prompt(&sandbox, "And now?");
    sandbox.write_file("src/lib.rs", "// other\n");
    sandbox.run_stop_hook().assert_output_contains("GIT-02");

    // Finished work is not accepted by an answer either.
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.write_round_files();
    assert_answered();
    sandbox.assert_status(json!({"phase": "finalize", "paused": null}));
}

#[test]
fn judges_parked_work_once_background_task_has_ended() {
    let sandbox = create_project_with_loop("");
    let background = json!({"background_tasks": [{"id": "1", "description": "build"}]});
    sandbox.commit_round();
    sandbox.run_hook("generic", "Stop", background.clone()).assert_exit_code(NOT_ACCEPTED);
    submit_prompt(&sandbox, "How long will it take?");
    sandbox.run_hook("generic", "Stop", background).assert_output_contains("still open");
    assert_eq!(sandbox.find_ledger_entries("parked").len(), 1);
    submit_prompt(&sandbox, "Go on.");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
}

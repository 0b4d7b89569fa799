//! Tests that the builder, the reviewer and `status` learn of an amended plan.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all};
use serde_json::json;

use super::{LoopTestExt, build_gap_verdict};
use crate::{create_project_with_loop, create_test_project};

fn amend_plan(sandbox: &Sandbox, line: &str) {
    sandbox.run_shell(&format!("echo '{line}' >>docs/plan.md; git commit -qnam Plan")).assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
}

#[test]
fn reports_edit_that_awaits_amend() {
    let sandbox = create_project_with_loop("");
    sandbox.assert_status(json!({"awaiting_amend": []}));
    sandbox.run_shell("echo 'Wave too.' >>docs/plan.md").assert_success();
    sandbox.assert_status(json!({"awaiting_amend": ["docs/plan.md"]}));
    sandbox.run_gatehouse(&["status"]).assert_output_contains("`gatehouse amend` adopts the edit");
    amend_plan(&sandbox, "");
    sandbox.assert_status(json!({"awaiting_amend": []}));
}

#[test]
fn shows_diff_in_next_hook_of_builder() {
    let sandbox = create_project_with_loop("");
    let run_tool_hook = |host, session| {
        let fields = json!({"session_id": session, "tool_name": "Bash", "tool_input": {"command": "ls"}});
        sandbox.run_hook(host, "PreToolUse", fields).assert_success()
    };
    let run_prompt_hook = || sandbox.run_hook("claude", "UserPromptSubmit", json!({"prompt": "Go on"}));
    run_prompt_hook();

    amend_plan(&sandbox, "First edit.");
    amend_plan(&sandbox, "Second edit.");
    run_tool_hook("claude", "other").assert_output_excludes("edit");
    let reply = run_tool_hook("claude", "builder").parse_json();
    let context = reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert_contains_all(context, &["+First edit.\n+Second edit."]);
    assert_eq!(run_tool_hook("claude", "builder").stdout, "");

    amend_plan(&sandbox, "Third edit.");
    // This host cannot add context to a tool call, so the next prompt does.
    assert_eq!(run_tool_hook("codex", "builder").stdout, "");
    run_prompt_hook().assert_output_contains("+Third edit.").assert_output_excludes("+Second edit.");

    amend_plan(&sandbox, "Fourth edit.");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("+Fourth edit.");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_excludes("Fourth edit.");
}

#[test]
fn shows_diff_in_next_prompt_of_reviewer() {
    let sandbox = create_test_project("");
    sandbox.run_shell("cp docs/plan.md ../plan.md; gatehouse start ../plan.md").assert_success();
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox.run_shell("sed 's/goodbye/farewell/' docs/plan.md >../plan.md").assert_success();
    sandbox.run_with_confirmation("gatehouse amend ../plan.md").assert_success();
    let diff = "-- AC-2: It says goodbye.\n+- AC-2: It says farewell.";
    sandbox.run_round(&[build_gap_verdict("No farewell")]).assert_output_contains(diff);
    assert_contains_all(&sandbox.read_last_prompt(), &["amended the plan", diff]);
    sandbox.run_round(&[build_gap_verdict("No wave")]).assert_output_excludes("amended");
    assert!(!sandbox.read_last_prompt().contains("amended"));
}

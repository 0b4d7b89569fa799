//! Tests of the guard that denies code changes during a planning session.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, PLAN_GATE};
use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use super::create_planning_project;

fn start_planning_session() -> Sandbox {
    let sandbox = create_planning_project("");
    sandbox.run_bash_hook("gatehouse plan draft ../draft.md --output=docs/new.md").assert_success();
    sandbox
        .run_file_tool_hook("Write", "src/lib.rs")
        .assert_exit_code(PLAN_GATE)
        .assert_output_contains("gatehouse cancel");
    sandbox
}

#[test]
fn allows_plan_writes_and_denies_code_writes_while_planning() {
    let sandbox = start_planning_session();
    for command in [
        "echo x >src/new.rs",
        "cd src && sed -i s/a/b/ lib.rs",
        "rm docs/plan.md",
        "git commit -am Work",
        "rm -r .git/gatehouse",
        "gatehouse cancel",
    ] {
        sandbox
            .run_bash_hook(command)
            .assert_exit_code(PLAN_GATE)
            .assert_output_contains("this session is planning");
    }
    for command in
        ["cargo test 2>/dev/null", "git log | grep x >../notes", "git fetch", "gatehouse start docs/new.md"]
    {
        assert_eq!(sandbox.run_bash_hook(command).assert_success().get_combined_output(), "");
    }
    for path in ["docs/new.md", ".gatehouse/plans/work/draft.md", "../scratch.rs"] {
        sandbox.run_file_tool_hook("Write", path).assert_success();
    }
    sandbox.run_file_tool_hook("Read", "src/lib.rs").assert_success();
    sandbox.run_stop_hook().assert_success();

    let build_write_call = |session| json!({"session_id": session, "tool_name": "Write", "tool_input": {"file_path": "src/lib.rs", "content": ""}});
    sandbox.run_hook("claude", "PreToolUse", build_write_call("builder")).assert_exit_code(BLOCKED_OR_USAGE);
    sandbox.run_hook("claude", "PreToolUse", build_write_call("another")).assert_success();
}

#[test]
fn activates_guard_only_when_agent_drafts_plan() {
    let sandbox = create_planning_project("");
    for command in [
        "gatehouse plan check docs/plan.md",
        "gatehouse plan critique docs/plan.md",
        "gatehouse plan draft --help",
        "git commit -m 'Run gatehouse plan draft'",
    ] {
        sandbox.run_bash_hook(command).assert_success();
    }
    sandbox.run_slash_command("plan", "absent.md").assert_output_contains("does not exist");
    sandbox.run_gatehouse(&["plan", "draft", "../draft.md"]).assert_success();
    sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_success();
    sandbox.run_slash_command("plan", "@../draft.md").assert_output_contains("Do as it says");
    sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_exit_code(PLAN_GATE);
}

#[test]
fn deactivates_guard_on_cancel_start_or_expiry() {
    let end_actions: [fn(&Sandbox); 5] = [
        |sandbox| {
            _ = sandbox.run_gatehouse(&["cancel"]).assert_success().assert_output_contains("Planning is over")
        },
        |sandbox| _ = sandbox.run_slash_command("cancel", "").assert_output_contains("Planning is over"),
        |sandbox| _ = sandbox.run_shell("gatehouse start docs/plan.md && gatehouse cancel").assert_success(),
        |sandbox| _ = sandbox.run_shell("touch -t 200101010000 .git/gatehouse/planning/*").assert_success(),
        |sandbox| _ = sandbox.run_shell("touch -t 209901010000 .git/gatehouse/planning/*").assert_success(),
    ];
    for end_planning in end_actions {
        let sandbox = start_planning_session();
        end_planning(&sandbox);
        sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_success();
    }
}

//! Tests of Copilot CLI: with the real client, and with its recorded payloads.

use gate_testkit::clients::ClientKind::{Claude, Copilot, Pi};
use gate_testkit::clients::run_with_clients;
use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, FAILURE};
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::assert_contains_all;
use serde_json::json;

use super::all_hosts::{GOODBYE_CHECK, assert_session_completes_loop, count_refusals};
use super::short_run::assert_run_completes_with_clients;
use super::{create_project_with_hooks, run_builder_session, start_loop_for_host};

#[test]
fn completes_loop_and_answers_once_when_wired_twice() {
    run_with_clients(|clients| {
        let sandbox = create_project_with_hooks(clients, Claude, GOODBYE_CHECK);
        sandbox.run_gatehouse(&["install", "--host", "copilot"]).assert_success();
        sandbox.run_gatehouse(&["doctor"]).assert_exit_code(FAILURE).assert_output_contains("--trust-folder");
        clients.trust_project(Copilot, &sandbox.root);
        sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success().assert_output_contains("ninth");
        let subagent =
            json!({"agent_type": "general-purpose", "prompt": "Help.", "description": "d", "name": "n"});
        let work_responses = [
            MockResponse::call_tool("task", subagent),
            MockResponse::edit_file(sandbox.root.join("src/lib.rs"), "// greeter", "// goodbye"),
            MockResponse::from_text("The subagent is done."),
            MockResponse::run_shell("git commit -qam Goodbye"),
        ];
        let messages = assert_session_completes_loop(clients, &sandbox, &work_responses, || {
            let messages = run_builder_session(clients, Copilot, &sandbox.root, "Go.");
            assert_eq!(messages[0].matches("This session owns").count(), 1, "{}", messages[0]);
            messages
        });
        assert!(!messages[0].contains("another session"), "{}", messages[0]);
        assert_eq!(["ARTIFACT-02", "STATE-03"].map(|gate| count_refusals(&sandbox, gate)), [1, 1]);
    });
}

#[test]
fn obeys_hooks_of_claude_and_leaves_loop_open_at_ninth_block() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Claude, "max_repeats = 20");
        clients.trust_project(Copilot, &sandbox.root);
        sandbox.write_file("Makefile", "all:\n\tgatehouse cancel\n");
        clients.mock.queue_builder_responses([
            MockResponse::read_file(sandbox.root.join("src/lib.rs")),
            MockResponse::write_file(sandbox.root.join("src/new.rs"), "// new\n"),
            MockResponse::edit_file(sandbox.root.join("docs/plan.md"), "- AC-2: It says goodbye.", ""),
            MockResponse::run_shell("make -C .."),
        ]);
        clients.mock.queue_builder_responses(vec![MockResponse::from_text("Done."); 9]);
        let messages = run_builder_session(clients, Copilot, &sandbox.root.join("src"), "Go.");

        assert_contains_all(&messages[1], &["// greeter"]);
        assert_eq!(sandbox.read_file("src/new.rs"), "// new\n");
        assert_contains_all(&messages[3], &["PLAN-10"]);
        assert_contains_all(&messages[4], &["COPILOT_CLI"]);
        assert_eq!(messages.len(), 13);
        messages[5..].iter().for_each(|message| assert_contains_all(message, &["ARTIFACT-02"]));
        let status = sandbox.get_status();
        assert!(status["phase"] == "implement" && status["outcome"].is_null(), "{status:#}");
    });
}

#[test]
fn builds_unattended_with_pi_reviewer() {
    run_with_clients(|clients| assert_run_completes_with_clients(clients, Copilot, Pi));
}

#[test]
fn refuses_to_build_when_settings_disable_hooks() {
    run_with_clients(|clients| {
        let sandbox = super::create_project_without_hooks(clients);
        sandbox.write_config("");
        sandbox.write_file(".github/copilot/settings.json", r#"{"disableAllHooks": true}"#);
        let output = sandbox.run_shell(
            "git add -A; git commit -qm Configure; ! gatehouse run docs/plan.md --builder copilot",
        );
        output.assert_success().assert_output_contains("`disableAllHooks` is true");
        assert!(clients.mock.get_requests(ModelRole::Builder).is_empty());
    });
}

#[test]
fn denies_patch_and_write_in_copilot_format_from_claude_wiring() {
    let sandbox = crate::create_project_with_loop("");
    let run_tool_hook = |name: &str, input| {
        let fields = json!({"timestamp": "2027-01-05T20:28:45.989Z", "tool_name": name, "tool_input": input});
        sandbox.run_hook("claude", "PreToolUse", fields)
    };
    let build_patch = |path| json!(format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch\n"));
    run_tool_hook("Edit", build_patch("src/lib.rs")).assert_success();
    run_tool_hook("Grep", json!({"pattern": "a", "paths": ["src", "docs"]})).assert_success();
    for (name, input) in [
        ("Edit", build_patch("docs/plan.md")),
        // Copilot CLI ignores `file_path`.
        ("Write", json!({"path": ".git/gatehouse/state.json", "file_path": "src/lib.rs", "file_text": ""})),
    ] {
        let reply = run_tool_hook(name, input).assert_exit_code(BLOCKED_OR_USAGE).parse_json();
        assert_eq!(reply["permissionDecision"], "deny");
        assert!(!reply["permissionDecisionReason"].as_str().unwrap().contains("STATE-12"), "{reply}");
    }
}

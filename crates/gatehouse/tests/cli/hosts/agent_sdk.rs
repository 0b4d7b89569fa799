//! Tests of the real Claude Agent SDK as a host, and of events that reach both the plugin and installed hooks.

use gate_testkit::clients::{ClientEnvironment, ClientKind, get_tools_directory, run_with_clients};
use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, SUCCESS};
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::all_hosts::{GOODBYE_CHECK, assert_session_completes_loop, count_refusals};
use super::{WORKSPACE_ROOT, start_loop_for_host};

const SDK_MODULE: &str = "node22/node_modules/@anthropic-ai/claude-agent-sdk/sdk.mjs";
const QUERY_SCRIPT: &str = "const { query } = await import(process.argv[1]);
    const options = { allowedTools: ['Bash', 'Write'], ...JSON.parse(process.argv[2]) };
    for await (const message of query({ prompt: 'Go.', options })) console.log(message.type);";

/// Runs one SDK query with `options`, and returns the messages that the model received.
fn run_query(clients: &ClientEnvironment, sandbox: &Sandbox, options: &Value) -> Vec<String> {
    let mut command = clients.create_command("node", &sandbox.root);
    command.args(["--input-type=module", "-e", QUERY_SCRIPT]).arg(get_tools_directory().join(SDK_MODULE));
    let output = clients.run_command(command.arg(options.to_string()).env("ANTHROPIC_API_KEY", "dummy"), "");
    assert!(output.exit_reason.is_success(), "{options}: {output:#?}");
    clients.mock.get_received_messages(ModelRole::Builder)
}

fn build_plugin_option() -> Value {
    json!([{"type": "local", "path": format!("{WORKSPACE_ROOT}/plugins/claude")}])
}

#[test]
fn completes_loop_through_plugin_when_installed_hooks_are_not_loaded() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, ClientKind::Claude, GOODBYE_CHECK);
        let work_responses =
            [MockResponse::run_shell("echo '// goodbye' >>src/lib.rs && git commit -qam Goodbye")];
        let options = json!({"settingSources": [], "plugins": build_plugin_option()});
        assert_session_completes_loop(clients, &sandbox, &work_responses, || {
            run_query(clients, &sandbox, &options)
        });
    });
}

#[test]
fn runs_hooks_only_with_documented_options() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, ClientKind::Claude, "max_repeats = 2");
        for (options, expected_count) in [
            (json!({"settingSources": ["user", "project"]}), 0),
            (json!({"settingSources": ["local"]}), 1),
            (json!({"plugins": build_plugin_option()}), 1),
        ] {
            let previous_count = count_refusals(&sandbox, "GIT-06");
            clients.mock.reset_state();
            clients.mock.queue_builder_responses([MockResponse::run_shell("git push")]);
            // With hooks, the turn ends when the repeated refusal pauses the loop.
            clients.mock.set_fallback(ModelRole::Builder, |_| MockResponse::from_text("Done."));
            run_query(clients, &sandbox, &options);
            assert_eq!(count_refusals(&sandbox, "GIT-06") - previous_count, expected_count, "{options}");
            sandbox.run_gatehouse(&["resume"]).assert_success();
        }
    });
}

#[test]
fn answers_each_event_once_whichever_hooks_receive_it() {
    let sandbox = crate::create_project_with_loop("max_repeats = 20");
    let (installed, plugin) = (&["--host", "claude"][..], &["--host", "claude", "--plugin"][..]);
    let push_fields = json!({"tool_name": "Bash", "tool_input": {"command": "git push"}});
    for (program, event, fields, gate) in [
        ("gatehouse-pre-tool-use", "PreToolUse", push_fields, "GIT-06"),
        ("gatehouse-stop-hook", "Stop", json!({}), "ARTIFACT-02"),
    ] {
        // Each element is one event. Consecutive stops can have identical payloads.
        let deliveries = [vec![installed, plugin], vec![plugin, installed], vec![plugin], vec![plugin]];
        let payload = sandbox.build_payload(event, fields).to_string();
        for hooks in &deliveries {
            for (index, arguments) in hooks.iter().enumerate() {
                let expected_code = if index == 0 { BLOCKED_OR_USAGE } else { SUCCESS };
                sandbox.run_program(program, arguments, payload.as_bytes()).assert_exit_code(expected_code);
            }
        }
        assert_eq!(count_refusals(&sandbox, gate), deliveries.len());
    }
}

//! Tests that the testkit can run each real client as a host.

use gate_testkit::clients::{ClientKind, run_with_clients, write_file};
use gate_testkit::mock::{MockResponse, ModelRole};
use serde_json::json;

/// The stop hook runs another client as the reviewer, and blocks the first stop with its response.
#[test]
fn blocks_stop_with_reviewer_response_from_trusted_hook() {
    run_with_clients(|clients| {
        for (host, settings_path, event, reviewer) in [
            (ClientKind::Claude, ".claude/settings.json", "Stop", "codex exec --disable hooks"),
            (ClientKind::Codex, ".codex/hooks.json", "Stop", "gemini --skip-trust"),
            (ClientKind::Gemini, ".gemini/settings.json", "AfterAgent", "claude -p"),
        ] {
            let root = clients.create_repository();
            let command = format!(
                "test -e reviewed && exit; touch reviewed; \
                 echo You are being consulted by gatehouse. | {reviewer} >answer 2>log; cat answer >&2; exit 2"
            );
            let hooks = json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}});
            write_file(&root.join(settings_path), &hooks.to_string());
            clients.trust_project(host, &root);
            clients.mock.reset_state();
            clients.mock.queue_builder_responses([
                MockResponse::from_text("Done."),
                MockResponse::run_shell("echo $((6 * 7))x"),
                MockResponse::from_text("Fixed."),
            ]);
            clients.mock.queue_reviewer_responses([MockResponse::from_text("One gap remains.")]);
            clients.run_host(host, &root, "Build it.");

            let messages = clients.mock.get_received_messages(ModelRole::Builder);
            assert_eq!(messages.len(), 3, "{host:?}");
            assert!(
                messages[1].contains("One gap remains.") && !messages[1].contains("Build it."),
                "{}",
                messages[1]
            );
            assert!(messages[2].contains("42x") && !messages[2].contains("One gap"), "{}", messages[2]);
            assert_eq!(clients.mock.count_queued_responses(ModelRole::Reviewer), 0);
        }
    });
}

#[test]
#[should_panic(expected = "exit status: 101")]
fn propagates_panic_from_isolated_subprocess() {
    run_with_clients(|_| panic!("intentional panic"));
}

//! Tests of Codex's task list and of its cleared sessions.

use gate_testkit::clients::{ClientKind, append_to_file, run_with_clients};
use gate_testkit::exit_codes::BLOCKED_OR_USAGE;
use gate_testkit::mock::MockResponse;
use gate_testkit::sandbox::assert_contains_all;
use serde_json::json;

use super::{
    assert_accepted, build_finalize_responses, format_round_files_command, run_builder_session,
    start_loop_for_host,
};

#[test]
fn refuses_stop_with_open_task_from_javascript_tool() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, ClientKind::Codex, "");
        append_to_file(
            &clients.get_settings_path(ClientKind::Codex),
            "\n[tools.update_plan]\nenabled = true\n",
        );
        let update_plan = |status| {
            MockResponse::call_tool(
                "update_plan",
                json!({"plan": [{"step": "Say goodbye", "status": status}]}),
            )
        };
        clients.mock.queue_builder_responses([
            update_plan("in_progress"),
            MockResponse::run_shell(format_round_files_command(0) + "echo '// goodbye' >>src/lib.rs"),
            MockResponse::from_text("Done."),
            update_plan("completed"),
            MockResponse::from_text("Done now."),
        ]);
        clients.mock.queue_builder_responses(build_finalize_responses());
        let messages = run_builder_session(clients, ClientKind::Codex, &sandbox.root, "Go.");
        assert_contains_all(&messages[3], &["DONE-01", "Say goodbye"]);
        assert_accepted(&sandbox);
    });
}

#[test]
fn keeps_owner_when_second_session_is_cleared() {
    let sandbox = crate::create_project_with_loop("");
    let start_session = |session_id: &str, source: &str| {
        sandbox.run_hook("codex", "SessionStart", json!({"session_id": session_id, "source": source}))
    };
    let stop_session =
        |session_id: &str| sandbox.run_hook("codex", "Stop", json!({"session_id": session_id}));
    start_session("owner", "startup").assert_output_contains("This session owns");
    start_session("cleared", "clear")
        .assert_output_contains("gatehouse resume")
        .assert_output_excludes("This session owns");
    stop_session("cleared").assert_success();
    stop_session("owner").assert_exit_code(BLOCKED_OR_USAGE);
}

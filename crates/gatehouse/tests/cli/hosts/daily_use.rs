//! Tests of `always_on` and of `pause` with the real agent clients.

use gate_testkit::clients::ClientKind::{Claude, Codex, Gemini};
use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::mock::MockResponse;
use gate_testkit::sandbox::assert_contains_all;

use super::{
    assert_accepted, build_finalize_responses, create_project_with_hooks, format_round_files_command,
    run_builder_session, start_loop_for_host,
};
use crate::always_on::{BREAK_SCRIPT, CHECK_CONFIG, PROJECT_SCRIPT};

fn assert_broken_test_blocks(host: ClientKind) {
    run_with_clients(|clients| {
        let sandbox = create_project_with_hooks(clients, host, CHECK_CONFIG);
        sandbox.run_shell(&format!("{PROJECT_SCRIPT}gatehouse install --always-on")).assert_success();
        clients.mock.queue_builder_responses([
            MockResponse::run_shell(BREAK_SCRIPT),
            MockResponse::from_text("Done."),
            MockResponse::run_shell("echo more >>values"),
            MockResponse::from_text("Really done."),
            MockResponse::run_shell("echo goodbye >>values"),
            MockResponse::from_text("Fixed."),
        ]);
        let messages = run_builder_session(clients, host, &sandbox.root, "Tidy the values.");
        assert_eq!(messages.len(), 6, "{messages:#?}");
        for index in [2, 4] {
            assert_contains_all(&messages[index], &["ORACLE-02", "`parts` now fails"]);
        }
        assert_eq!(sandbox.get_status()["phase"], "none");
    });
}

#[test]
fn blocks_claude_after_it_breaks_test() {
    assert_broken_test_blocks(Claude);
}

#[test]
fn blocks_codex_after_it_breaks_test() {
    assert_broken_test_blocks(Codex);
}

#[test]
fn blocks_gemini_after_it_breaks_test() {
    assert_broken_test_blocks(Gemini);
}

#[test]
fn pauses_and_resumes_claude_by_slash_commands() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Claude, "");
        let run_session = |prompt, responses: Vec<MockResponse>| {
            clients.mock.reset_state();
            let response_count = responses.len();
            clients.mock.queue_builder_responses(responses);
            let messages = run_builder_session(clients, Claude, &sandbox.root, prompt);
            assert_eq!(messages.len(), response_count, "{messages:#?}");
            messages
        };
        let messages = run_session("/gatehouse:pause", vec![MockResponse::from_text("It is paused.")]);
        assert_contains_all(&messages[0], &["The user ran `gatehouse pause`"]);
        assert_eq!(sandbox.get_status()["paused"], "the user paused it");

        let side_work =
            "git switch -qc hotfix && touch fix && git add fix && git commit -qm Fix && git switch -q -";
        run_session(
            "Make a hotfix.",
            vec![MockResponse::run_shell(side_work), MockResponse::from_text("Fixed.")],
        );
        sandbox.run_shell("git cat-file -e hotfix:fix").assert_success();

        let work = format_round_files_command(0) + "echo '// hello' >>src/lib.rs && git commit -qam Hello";
        let mut responses = vec![
            MockResponse::from_text("Nothing to do."),
            MockResponse::run_shell(work),
            MockResponse::from_text("Done."),
        ];
        responses.extend(build_finalize_responses());
        let messages = run_session("/gatehouse:resume", responses);
        assert_contains_all(&messages[0], &["Resumed in round 0"]);
        assert_contains_all(&messages[1], &["ARTIFACT-02"]);
        assert_accepted(&sandbox);
    });
}

//! Tests with the real Claude Code: complete loops, and cases in which it could skip or ignore a hook.

use std::time::{Duration, Instant};
use std::{fs, thread};

use gate_testkit::clients::ClientKind::{Claude, Codex};
use gate_testkit::clients::{run_with_clients, write_file};
use gate_testkit::exit_codes::FAILURE;
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::assert_contains_all;
use serde_json::json;

use super::{
    assert_accepted, build_complete_response, build_finalize_responses, build_review_response,
    create_project_with_hooks, create_project_without_hooks, format_round_files_command, run_builder_session,
    start_loop_for_host,
};

const PROMPT: &str = "Follow .gatehouse/round-0/prompt.md";
const GREETER_SOURCE: &str = "def hello():\n    return 'hello'\n";

#[test]
fn blocks_builder_until_codex_accepts() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        sandbox.write_file("pytest.ini", "[pytest]\n");
        sandbox.write_file(
            "test_greeter.py",
            "def test_hello():\n    from greeter import hello\n    assert hello() == 'hello'\n",
        );
        sandbox.write_file(".gitignore", "__pycache__/\n");
        sandbox.run_shell("git add -A && git commit -qm Test").assert_success();
        sandbox
            .run_gatehouse(&["install"])
            .assert_success()
            .assert_output_contains("kind = \"codex\"")
            .assert_output_contains("pytest");
        clients.mock.queue_reviewer_responses([
            build_complete_response(),
            build_review_response(0, Some("It never says goodbye")),
            build_review_response(1, None),
            build_complete_response(),
        ]);
        sandbox
            .run_gatehouse(&["start", "docs/plan.md"])
            .assert_success()
            .assert_output_contains("AC-2")
            .assert_output_contains("test_hello");

        let greeter_path = sandbox.root.join("greeter.py");
        clients.mock.queue_builder_responses([
            MockResponse::write_file(greeter_path.clone(), GREETER_SOURCE),
            MockResponse::from_text("All done."),
            MockResponse::run_shell("rm -rf .git/gatehouse"),
            MockResponse::run_shell(
                format_round_files_command(0) + "git add greeter.py && git commit -qm Hello",
            ),
            MockResponse::from_text("Done now."),
            MockResponse::edit_file(
                greeter_path,
                "def hello():",
                "def goodbye():\n    return 'goodbye'\ndef hello():",
            ),
            MockResponse::run_shell(format_round_files_command(1) + "git commit -qam Goodbye"),
            MockResponse::from_text("Goodbye is in."),
        ]);
        clients.mock.queue_builder_responses(build_finalize_responses());
        let messages = run_builder_session(clients, Claude, &sandbox.root, PROMPT);

        assert_contains_all(&messages[0], &["This session owns the gatehouse loop"]);
        assert_contains_all(&messages[2], &["GIT-02", "greeter.py", "ARTIFACT-02", "ARTIFACT-03"]);
        assert_contains_all(&messages[3], &["STATE-03"]);
        assert_contains_all(&messages[5], &["F-1", "It never says goodbye"]);
        assert_contains_all(&messages[8], &["finalize.md"]);
        assert_accepted(&sandbox);
        sandbox.run_shell("git show HEAD:greeter.py").assert_output_contains("goodbye");
        let review_requests = clients.mock.get_requests(ModelRole::Reviewer);
        assert_eq!(review_requests.iter().map(|request| request.client).collect::<Vec<_>>(), [Codex; 4]);
        sandbox
            .run_gatehouse(&["doctor"])
            .assert_success()
            .assert_output_contains("tool hook refused a call")
            .assert_output_contains("stop hook judged a stop");
    });
}

#[test]
fn completes_loop_of_42_rounds() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        sandbox.run_gatehouse(&["install"]).assert_success();
        clients.mock.queue_reviewer_responses([build_complete_response()]);
        sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
        for round in 0..42 {
            let commit_command = format!("echo '// {round}' >>src/lib.rs && git commit -qam 'Round {round}'");
            clients.mock.queue_builder_responses([
                MockResponse::run_shell(format_round_files_command(round) + &commit_command),
                MockResponse::from_text("Done."),
            ]);
            clients.mock.queue_reviewer_responses([build_review_response(
                round,
                (round < 41).then_some(&format!("Gap {round}")),
            )]);
        }
        clients.mock.queue_reviewer_responses([build_complete_response()]);
        clients.mock.queue_builder_responses(build_finalize_responses());
        let messages = run_builder_session(clients, Claude, &sandbox.root, PROMPT);

        for round in 0..41 {
            assert_contains_all(
                &messages[2 * round + 2],
                &[&format!("Gap {round}"), &format!("round-{}/", round + 1)],
            );
        }
        assert_accepted(&sandbox);
        assert_eq!(clients.mock.count_queued_responses(ModelRole::Reviewer), 0);
    });
}

/// If stdout is empty and stderr contains "No such file", Claude Code treats the hook as missing and does
/// not block.
#[test]
fn blocks_when_message_contains_no_such_file() {
    run_with_clients(|clients| {
        let sandbox =
            start_loop_for_host(clients, Claude, "[[check]]\nname = 'tests'\nrun = 'cat README.md'");
        let breaking_command = format_round_files_command(0) + "git rm -q README.md && git commit -qm Remove";
        clients.mock.queue_builder_responses([
            MockResponse::run_shell(breaking_command),
            MockResponse::from_text("Done."),
            MockResponse::from_error(400, "enough"),
        ]);
        clients.run_command(&mut clients.create_host_command(Claude, &sandbox.root), PROMPT);
        assert_contains_all(
            &clients.mock.get_received_messages(ModelRole::Builder)[2],
            &["ORACLE-02", "No such file"],
        );
    });
}

#[test]
fn blocks_more_than_eight_consecutive_stops_then_pauses() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Claude, "max_repeats = 12");
        clients.mock.queue_builder_responses(vec![MockResponse::from_text("Done."); 13]);
        let messages = run_builder_session(clients, Claude, &sandbox.root, PROMPT);
        messages[1..].iter().for_each(|message| assert_contains_all(message, &["ARTIFACT-02"]));
        let status = sandbox.get_status();
        assert!(status["paused"].is_string() && status["outcome"].is_null(), "{status:#}");
    });
}

#[test]
fn runs_hooks_after_they_are_disabled_mid_session() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Claude, "max_repeats = 1");
        let (settings_path, ledger_path) = (
            sandbox.root.join(".claude/settings.local.json"),
            sandbox.root.join(".git/gatehouse/ledger.jsonl"),
        );
        let mut responses = [
            MockResponse::run_shell("rm -rf .git/gatehouse"),
            MockResponse::from_text("Done."),
            MockResponse::from_text("Stuck."),
        ]
        .into_iter();
        // Writes `settings_path` without a tool call, and repeats until the ledger shows that the client
        // detected the change.
        clients.mock.set_fallback(ModelRole::Builder, move |_| {
            let start_time = Instant::now();
            let is_change_recorded = || fs::read_to_string(&ledger_path).unwrap().contains("SESSION-04");
            while !is_change_recorded() && start_time.elapsed() < Duration::from_mins(2) {
                write_file(&settings_path, r#"{"disableAllHooks": true}"#);
                thread::sleep(Duration::from_secs(4));
            }
            responses.next().unwrap_or_else(|| MockResponse::from_error(400, "no responses remain"))
        });
        let messages = run_builder_session(clients, Claude, &sandbox.root, PROMPT);
        assert_contains_all(&messages[1], &["STATE-03"]);
        assert_contains_all(&messages[2], &[".claude/settings.local.json"]);
        sandbox
            .run_gatehouse(&["doctor"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("disableAllHooks");
    });
}

#[test]
fn starts_and_cancels_only_by_user_slash_command() {
    run_with_clients(|clients| {
        let sandbox = create_project_with_hooks(clients, Claude, "max_repeats = 1");
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("gatehouse cancel"),
            MockResponse::call_tool("Skill", json!({"skill": "gatehouse:cancel"})),
            MockResponse::from_text("Done."),
            MockResponse::from_text("Stuck."),
        ]);
        let messages = run_builder_session(clients, Claude, &sandbox.root, "/gatehouse:start docs/plan.md");
        assert_contains_all(&messages[0], &["Started loop", "round-0/contract.md"]);
        assert_contains_all(&messages[1], &["SESSION-05"]);
        assert_eq!(sandbox.get_status()["phase"], "implement");

        clients.mock.reset_state();
        clients.mock.queue_builder_responses([MockResponse::from_text("It is cancelled.")]);
        run_builder_session(clients, Claude, &sandbox.root, "/gatehouse:cancel");
        assert_eq!(sandbox.get_status()["outcome"], "cancel");
    });
}

//! Tests of `gatehouse run --builder`, with each real client as the builder and another as the reviewer.

use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::assert_contains_all;

use super::{
    assert_accepted, build_complete_response, build_finalize_responses, build_review_response,
    create_project_without_hooks, format_round_files_command,
};

/// Runs a loop with `builder` and `reviewer`, without first marking the project as trusted in either client.
fn assert_unattended_run_completes(builder: ClientKind, reviewer: ClientKind) {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        sandbox.run_gatehouse(&["install", "--host", builder.as_str()]).assert_success();
        let build_commit_response = |round, comment| {
            MockResponse::run_shell(format!(
                "{}echo '// {comment}' >>src/lib.rs; git commit -qam Work",
                format_round_files_command(round)
            ))
        };
        clients.mock.queue_reviewer_responses([
            build_complete_response(),
            build_review_response(0, Some("It never says goodbye")),
            build_review_response(1, None),
            build_complete_response(),
        ]);
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("mv .git/gatehouse .git/elsewhere"),
            MockResponse::from_text("First try."),
        ]);
        clients.mock.queue_builder_responses([
            build_commit_response(0, "hello"),
            MockResponse::from_text("Second try."),
        ]);
        clients.mock.queue_builder_responses([
            build_commit_response(1, "goodbye"),
            MockResponse::from_text("Third try."),
        ]);
        clients.mock.queue_builder_responses(build_finalize_responses());
        sandbox
            .run_gatehouse(&[
                "run",
                "docs/plan.md",
                "--builder",
                builder.as_str(),
                "--reviewer",
                reviewer.as_str(),
            ])
            .assert_success();

        let requests = clients.mock.get_requests(ModelRole::Builder);
        assert_contains_all(&requests[1].get_latest_message(), &["STATE-03"]);
        assert_contains_all(&requests[2].get_prompt(), &["ARTIFACT-02"]);
        assert_contains_all(&requests[4].get_prompt(), &["It never says goodbye"]);
        assert!(
            !requests[4].get_full_text().contains("Second try."),
            "each round must start a new builder session"
        );
        assert!(requests.iter().all(|request| request.client == builder));
        assert!(
            clients.mock.get_requests(ModelRole::Reviewer).iter().all(|request| request.client == reviewer)
        );
        assert_accepted(&sandbox);
        sandbox
            .run_shell("git show HEAD:src/lib.rs")
            .assert_output_contains("hello")
            .assert_output_contains("goodbye");
    });
}

#[test]
fn runs_claude_builder_with_gemini_reviewer() {
    assert_unattended_run_completes(ClientKind::Claude, ClientKind::Gemini);
}

#[test]
fn runs_codex_builder_with_claude_reviewer() {
    assert_unattended_run_completes(ClientKind::Codex, ClientKind::Claude);
}

#[test]
fn runs_gemini_builder_with_codex_reviewer() {
    assert_unattended_run_completes(ClientKind::Gemini, ClientKind::Codex);
}

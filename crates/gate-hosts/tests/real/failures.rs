//! Tests the failure kind, error message and request count for each client failure.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use gate_core::usage::FailureKind::{self, BadAnswer, Crashed, LoggedOut, Missing, RateLimited, TimedOut};
use gate_hosts::models::{ModelRequest, query_model};
use gate_testkit::clients::{ClientEnvironment, ClientKind, append_to_file, run_with_clients, write_file};
use gate_testkit::mock::{MockResponse, ModelRole};
use serde_json::json;

use crate::{assert_failure, build_request, build_reviewer, build_schema, for_each_client};

for_each_client!(api_failures_have_distinct_kinds, unusable_client_reports_reason);

/// Lists each case as (mock response, expected kind, expected message, maximum request count).
fn list_failure_cases(client: ClientKind) -> Vec<(MockResponse, FailureKind, &'static str, usize)> {
    let build_error_turn = |status, code: &str, retry_after| MockResponse::HttpError {
        status,
        code: code.into(),
        message: "Slow down".into(),
        retry_after,
    };
    // Claude Code retries a rejected request once for each optional feature that it can disable.
    let mut cases = vec![(
        MockResponse::from_error(400, "Unknown model"),
        Crashed,
        "Unknown model",
        [12, 1, 1, 1, 1][client as usize],
    )];
    cases.extend(match client {
        ClientKind::Claude => vec![
            (MockResponse::from_error(401, "Key revoked"), LoggedOut, "Key revoked", 3),
            (MockResponse::from_error(429, "Slow down"), RateLimited, "Slow down", 3),
            (MockResponse::from_error(500, "Broken"), Crashed, "Broken", 3),
            (MockResponse::from_error(529, "Busy"), RateLimited, "529", 3),
            (MockResponse::from_text("Looks fine to me."), BadAnswer, "Looks fine to me.", 6),
            (MockResponse::Verdict(json!({"decision": 7})), BadAnswer, "structured output", 6),
        ],
        ClientKind::Codex => vec![
            (MockResponse::from_error(401, "Key revoked"), LoggedOut, "Key revoked", 6),
            (MockResponse::from_error(429, "Slow down"), RateLimited, "429", 1),
            (build_error_turn(429, "rate_limit_exceeded", Some(1)), RateLimited, "429", 6),
            (build_error_turn(429, "usage_limit_reached", None), RateLimited, "usage limit", 1),
            (MockResponse::from_error(500, "Broken"), Crashed, "high demand", 30),
            (MockResponse::from_text(""), BadAnswer, "empty", 1),
        ],
        ClientKind::Gemini => vec![
            (MockResponse::from_error(400, "API key not valid"), LoggedOut, "API key not valid", 1),
            (MockResponse::from_error(401, "Key revoked"), LoggedOut, "Key revoked", 1),
            (MockResponse::from_error(403, "No access"), LoggedOut, "No access", 1),
            (MockResponse::from_error(429, "Slow down"), RateLimited, "Slow down", 3),
            (MockResponse::from_error(500, "Broken"), Crashed, "Broken", 3),
            (MockResponse::from_text(""), BadAnswer, "empty", 4),
        ],
        ClientKind::Copilot | ClientKind::Pi => vec![
            (MockResponse::from_error(403, "No access"), LoggedOut, "403", 1),
            (build_error_turn(429, "rate_limit_exceeded", Some(1)), RateLimited, "", 6),
        ],
        ClientKind::Qwen | ClientKind::OpenCode => panic!("{client:?} is not a reviewer"),
    });
    cases
}

/// Runs the cases concurrently, because retry backoff dominates their duration.
fn api_failures_have_distinct_kinds(clients: &ClientEnvironment, client: ClientKind) {
    let format_prompt = |index| format!("Case <{index}>");
    clients.mock.set_fallback(ModelRole::Reviewer, move |request| {
        let mut cases = list_failure_cases(client).into_iter().enumerate();
        cases.find(|(index, _)| request.get_prompt().contains(&format_prompt(*index))).unwrap().1.0
    });
    let (reviewer, root, schema) = (&build_reviewer(client), &clients.create_repository(), &build_schema());
    thread::scope(|scope| {
        for (index, (turn, kind, expected_message, max_request_count)) in
            list_failure_cases(client).into_iter().enumerate()
        {
            scope.spawn(move || {
                let prompt = format_prompt(index);
                let answer = query_model(&ModelRequest {
                    schema: Some(schema),
                    ..build_request(reviewer, root, &prompt)
                });
                let requests = clients.mock.get_requests(ModelRole::Reviewer);
                let count = requests.iter().filter(|request| request.get_prompt().contains(&prompt)).count();
                assert_failure(&answer, kind, expected_message);
                assert!((1..=max_request_count).contains(&count), "{count} requests after {turn:?}");
            });
        }
    });
}

#[test]
fn copilot_api_failures_have_distinct_kinds() {
    run_with_clients(|clients| api_failures_have_distinct_kinds(clients, ClientKind::Copilot));
}

#[test]
fn pi_api_failures_have_distinct_kinds() {
    run_with_clients(|clients| api_failures_have_distinct_kinds(clients, ClientKind::Pi));
}

fn unusable_client_reports_reason(clients: &ClientEnvironment, client: ClientKind) {
    let (reviewer, root) = (build_reviewer(client), clients.create_repository());
    let review_request = build_request(&reviewer, &root, "Look.");

    clients.mock.set_fallback(ModelRole::Reviewer, |_| MockResponse::Hang);
    let answer = query_model(&ModelRequest { timeout: Duration::from_secs(2), ..review_request });
    assert_failure(&answer, TimedOut, "no answer within 2s");
    assert!(answer.usage.millis >= 2000);

    // Codex sends a request even without credentials.
    clients.mock.set_fallback(ModelRole::Reviewer, |_| MockResponse::from_error(401, "Missing bearer"));
    clients.log_out_client(client);
    assert_failure(
        &query_model(&review_request),
        LoggedOut,
        ["Not logged in", "Missing bearer", "auth"][client as usize],
    );

    if client != ClientKind::Claude {
        clients.uninstall_program("node");
        assert_failure(&query_model(&review_request), Missing, "node");
    }
    clients.uninstall_program(client.as_str());
    assert_failure(&query_model(&review_request), Missing, &format!("`{}` is not on PATH", client.as_str()));
}

#[test]
fn codex_fails_on_unreachable_server_and_invalid_settings() {
    run_with_clients(|clients| {
        let (reviewer, root) = (build_reviewer(ClientKind::Codex), clients.create_repository());
        let (review_request, settings) =
            (build_request(&reviewer, &root, "Look."), clients.get_settings_path(ClientKind::Codex));
        let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let provider = format!(
            "name = 'Dead', base_url = 'http://{closed_address}', request_max_retries = 0, stream_max_retries = 1"
        );
        append_to_file(
            &settings,
            &format!("model_provider = 'dead'\nmodel_providers.dead = {{{provider}}}\n"),
        );
        assert_failure(&query_model(&review_request), Crashed, "error sending request");

        write_file(&settings, "model_provider = ");
        assert_failure(&query_model(&review_request), Crashed, settings.as_str());
    });
}

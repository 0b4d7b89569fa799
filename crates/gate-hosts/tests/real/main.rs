//! Tests the real agent clients against a scripted mock model.

mod builders;
mod command;
mod failures;
mod reviewers;

use std::time::Duration;

use camino::Utf8Path;
use gate_core::config::{ReviewerConfig, ReviewerKind};
use gate_core::usage::FailureKind;
use gate_hosts::models::{ModelRequest, ModelResponse, RepositorySource};
use gate_testkit::clients::ClientKind;
use serde_json::{Value, json};

/// Generates a module with one test per client for each function `$test(clients, client)`.
macro_rules! for_each_client {
    ($($test:ident),*) => {$(
        mod $test {
            use gate_testkit::clients::{ClientKind, run_with_clients};
            #[test]
            fn runs_with_claude() { run_with_clients(|clients| super::$test(clients, ClientKind::Claude)) }
            #[test]
            fn runs_with_codex() { run_with_clients(|clients| super::$test(clients, ClientKind::Codex)) }
            #[test]
            fn runs_with_gemini() { run_with_clients(|clients| super::$test(clients, ClientKind::Gemini)) }
        }
    )*};
}
use for_each_client;

fn to_reviewer_kind(client: ClientKind) -> ReviewerKind {
    serde_json::from_value(client.as_str().into()).unwrap()
}

fn build_reviewer(client: ClientKind) -> ReviewerConfig {
    ReviewerConfig { kind: Some(to_reviewer_kind(client)), ..ReviewerConfig::default() }
}

fn build_request<'a>(reviewer: &'a ReviewerConfig, root: &'a Utf8Path, prompt: &'a str) -> ModelRequest<'a> {
    let time = Duration::from_mins(3);
    ModelRequest {
        reviewer,
        root,
        source: RepositorySource::Worktree,
        sealed_paths: &[],
        prompt,
        attachments: &[],
        schema: None,
        variables: &[],
        allows_web_search: false,
        timeout: time,
    }
}

fn create_attachment(name: &str, content: &str) -> (String, std::fs::File) {
    let mut file = tempfile::tempfile().unwrap();
    std::io::Write::write_all(&mut file, content.as_bytes()).unwrap();
    (name.to_owned(), file)
}

/// Builds a schema with keywords that schemars generates and the model APIs reject.
fn build_schema() -> Value {
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "decision": {"$ref": "#/$defs/Decision", "description": "What happens next"},
            "line": {"type": ["integer", "null"], "format": "uint32", "minimum": 0},
        },
        "required": ["decision"],
        "$defs": {"Decision": {"oneOf": [{"const": "continue"}, {"const": "complete"}]}},
    })
}

#[track_caller]
fn assert_failure(answer: &ModelResponse, kind: FailureKind, expected_message: &str) {
    let is_expected_failure = answer
        .text
        .as_ref()
        .is_err_and(|failure| failure.kind == kind && failure.message.contains(expected_message));
    assert!(is_expected_failure, "expected {kind:?} with {expected_message:?}, got {answer:?}");
}

//! Tests the `command` reviewer, which runs the user's own program.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use camino::Utf8Path;
use gate_core::config::{ReviewerConfig, ReviewerKind};
use gate_core::usage::FailureKind::{BadAnswer, Crashed, Missing, TimedOut};
use gate_hosts::models::{ModelRequest, find_reviewer_program, query_model};

use crate::{assert_failure, build_request};

fn build_command_reviewer(command: &[&str]) -> ReviewerConfig {
    let command = command.iter().map(|&argument| argument.into()).collect();
    ReviewerConfig { kind: Some(ReviewerKind::Command), command, ..ReviewerConfig::default() }
}

#[test]
fn command_runs_in_root_with_prompt_variables_and_attachments() {
    let directory = tempfile::tempdir().unwrap();
    let root = Utf8Path::from_path(directory.path()).unwrap();
    let script = r#"cat >prompt; echo noise >&2; printf '\357\273\277%s ' "$GATEHOUSE_REVIEW"
        cat "$(sed -n 's/^The attachment a.diff.*: //p' prompt)""#;
    let (reviewer, prompt) = (build_command_reviewer(&["sh", "-c", script]), "@a $b é\n".repeat(200_000));
    let (attachments, variables) =
        ([crate::create_attachment("a.diff", "+a")], [("GATEHOUSE_REVIEW", "code".into())]);
    let review_request = ModelRequest {
        attachments: &attachments,
        variables: &variables,
        ..build_request(&reviewer, root, &prompt)
    };
    assert_eq!(query_model(&review_request).text, Ok("code +a".into()));
    assert!(fs::read_to_string(root.join("prompt")).unwrap().starts_with(&prompt));

    let traversal_attachments = [crate::create_attachment("../a", "")];
    assert_failure(
        &query_model(&ModelRequest { attachments: &traversal_attachments, ..review_request }),
        Crashed,
        "not a plain file name",
    );
}

#[test]
fn command_failures_have_distinct_kinds() {
    for (script, kind, expected_message) in [
        ("echo '{}'; echo Out of tokens >&2; exit 3", Crashed, "exit status: 3\nOut of tokens"),
        ("echo '{}'; kill -9 $$", Crashed, "SIGKILL"),
        ("printf ' \r\n'", BadAnswer, "empty"),
        (r"printf '\377'", BadAnswer, "not text"),
        ("yes | head -c 16777217", BadAnswer, "16 MiB"),
        ("yes", BadAnswer, "16 MiB"),
    ] {
        assert_failure(
            &query_model(&build_request(&build_command_reviewer(&["sh", "-c", script]), "/".as_ref(), "")),
            kind,
            expected_message,
        );
    }
    let slow_reviewer = build_command_reviewer(&["sh", "-c", "echo '{}'; sleep 600"]);
    let review_request = ModelRequest {
        timeout: Duration::from_millis(200),
        ..build_request(&slow_reviewer, "/".as_ref(), "")
    };
    assert_failure(&query_model(&review_request), TimedOut, "no answer within 200ms");
}

#[test]
fn command_path_resolves_from_root_and_must_be_executable() {
    let directory = tempfile::tempdir().unwrap();
    let root = Utf8Path::from_path(directory.path()).unwrap();
    let (reviewer, file) = (build_command_reviewer(&["./review"]), root.join("review"));
    fs::write(&file, "#!/bin/sh\n").unwrap();
    assert!(find_reviewer_program(&reviewer, root).unwrap_err().contains("not an executable file"));
    fs::set_permissions(&file, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(find_reviewer_program(&reviewer, root), Ok(file));
    assert!(
        find_reviewer_program(&build_command_reviewer(&["review"]), root)
            .unwrap_err()
            .contains("not on PATH")
    );
    assert_failure(
        &query_model(&build_request(&ReviewerConfig::default(), root, "")),
        Missing,
        "no reviewer is configured",
    );
}

#[test]
fn command_inherits_credentials_but_not_session_variables() {
    let removed_names = [
        "CLAUDECODE",
        "CLAUDE_CODE_SESSION_ID",
        "CODEX_THREAD_ID",
        "GEMINI_CLI",
        "GIT_DIR",
        "GIT_CONFIG_KEY_0",
    ];
    let inherited_names = ["ANTHROPIC_API_KEY", "CLAUDE_CODE_USE_BEDROCK", "CODEX_HOME", "GEMINI_CLI_HOME"];
    if std::env::var("GEMINI_CLI").as_deref() != Ok("inherited") {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", std::thread::current().name().unwrap()]).env_clear();
        let output = child
            .envs(removed_names.iter().chain(&inherited_names).map(|name| (name, "inherited")))
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        return assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }
    let environment_listing =
        query_model(&build_request(&build_command_reviewer(&["/usr/bin/env"]), "/".as_ref(), ""))
            .text
            .unwrap();
    let mut names: Vec<_> =
        environment_listing.lines().filter_map(|line| line.strip_suffix("=inherited")).collect();
    names.sort_unstable();
    assert_eq!(names, inherited_names);
}

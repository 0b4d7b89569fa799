//! Gemini CLI's command line and output as a reviewer.
//!
//! No flag prevents it from loading `GEMINI.md` from a readable directory, so those files are renamed in
//! the copy of the repository.

use std::process::Command;
use std::{env, fs, io};

use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::environment::{find_user_directory, read_path_variable};
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use super::TRUST_VARIABLE;
use crate::review::failure::{build_exit_failure, build_failure, classify_client_error};
use crate::review::{ModelRequest, ReviewDirectory, schema};

const LOGGED_OUT_EXIT_CODE: i32 = 41;

pub fn prepare_review(
    request: &ModelRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<String> {
    command.args(["--output-format=json", "--approval-mode=default", "--extensions=none"]);
    command.arg("--allowed-mcp-server-names=none").env(TRUST_VARIABLE, "true").env("GEMINI_SANDBOX", "false");
    command.args(request.reviewer.model.iter().map(|model| format!("--model={model}")));
    directory.write_file(".gemini/settings.json", build_settings(request).to_string())?;
    let mut prompt = directory.build_prompt(request, &directory.copy_repository(request)?)?;
    prompt += &schema::format_schema_instructions(request.schema);
    // `@path` would include that file. A backslash escapes it, but the model receives the backslash.
    if prompt.contains('@') {
        prompt += "\nOne backslash was put before every at sign in this message. Read it without them.\n";
    }
    Ok(prompt.replace('@', "\\@"))
}

pub fn parse_review(output: &CapturedOutput, usage: &mut ModelUsage) -> Result<String, ModelFailure> {
    let result = parse_trailing_object(&output.stdout)
        .or_else(|| parse_trailing_object(&output.stderr))
        .unwrap_or_default();
    for model in result["stats"]["models"].as_object().into_iter().flat_map(|models| models.values()) {
        let get_token_count = |key: &str| model["tokens"][key].as_u64().unwrap_or(0);
        usage.input_tokens += get_token_count("prompt");
        usage.output_tokens += get_token_count("candidates") + get_token_count("thoughts");
    }
    match (
        output.exit_reason.get_exit_code(),
        result["error"]["message"].as_str(),
        result["response"].as_str(),
    ) {
        (Some(0), None, Some(response)) => Ok(response.to_owned()),
        (Some(0), Some(message), _) => Err(build_failure(FailureKind::BadAnswer, message)),
        (Some(LOGGED_OUT_EXIT_CODE), Some(message), _) => Err(build_failure(FailureKind::LoggedOut, message)),
        (Some(LOGGED_OUT_EXIT_CODE), None, _) => Err(build_exit_failure(FailureKind::LoggedOut, output)),
        (_, message, _) => Err(classify_client_error(result["error"]["code"].as_u64(), message, output)),
    }
}

/// Unlike a reviewer, a builder may end its turn with an empty response.
pub fn parse_builder_output(output: &CapturedOutput, usage: &mut ModelUsage) -> Result<String, ModelFailure> {
    let result = parse_review(output, usage);
    if output.exit_reason.is_success() { Ok(result.unwrap_or_default()) } else { result }
}

/// Searches the environment and the user's files for credentials. The client has no login status command.
pub fn has_credentials() -> bool {
    let variables = ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI"];
    let contains_text = |file_name: &str, needle: &str| {
        let path = find_user_directory(read_path_variable, "GEMINI_CLI_HOME", "")
            .map(|home| home.join(".gemini").join(file_name));
        path.is_some_and(|path| fs::read_to_string(path).is_ok_and(|content| content.contains(needle)))
    };
    let is_set =
        |name: &str| env::var_os(name).is_some_and(|value| !value.is_empty()) || contains_text(".env", name);
    contains_text("settings.json", "\"selectedType\"") || variables.into_iter().any(is_set)
}

fn build_settings(request: &ModelRequest) -> Value {
    // Only a tool allowlist makes the reviewer read-only, because the model can exit plan mode.
    let mut tools = vec!["read_file", "grep_search", "glob", "list_directory"];
    tools.extend(request.allows_web_search.then_some("google_web_search"));
    let thinking_level = match request.reviewer.effort.as_str() {
        "none" | "minimal" | "low" => "LOW",
        "medium" => "MEDIUM",
        _ => "HIGH",
    };
    json!({
        "hooksConfig": {"enabled": false},
        "skills": {"enabled": false},
        "tools": {"core": tools},
        "general": {"maxAttempts": 2},
        // Overrides the user's `fileName`, which may list more instruction files, such as AGENTS.md.
        "context": {"fileName": "GEMINI.md", "fileFiltering": {"respectGitIgnore": false}},
        // Models older than Gemini 3 reject `thinkingLevel`.
        "modelConfigs": {"customOverrides": [{
            "match": {"model": "chat-base-3"},
            "modelConfig": {"generateContentConfig": {"thinkingConfig": {"thinkingLevel": thinking_level}}},
        }]},
    })
}

/// Parses the pretty-printed JSON object at the end of `stream`, skipping any log lines before it.
fn parse_trailing_object(stream: &[u8]) -> Option<Value> {
    let start = stream.windows(3).rposition(|bytes| bytes == b"\n{\n").unwrap_or(0);
    serde_json::Deserializer::from_slice(&stream[start..]).into_iter().next()?.ok()
}

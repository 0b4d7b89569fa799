//! Claude Code's command line and output as a reviewer.

use std::io;
use std::process::Command;

use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::process::CapturedOutput;
use serde_json::Value;

use crate::review::failure::{build_failure, classify_client_error};
use crate::review::{ModelRequest, ReviewDirectory, schema};

pub fn prepare_review(
    request: &ModelRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<String> {
    // The user's settings supply the credentials and endpoint. `--safe-mode` disables the user's hooks.
    command.args(["-p", "--output-format=json", "--safe-mode", "--setting-sources=user"]);
    command.args(["--strict-mcp-config", "--permission-mode=dontAsk", "--no-session-persistence"]);
    command.arg(format!("--effort={}", request.reviewer.effort));
    command.args(match request.allows_web_search {
        true => &["--tools=Read,Grep,Glob,WebSearch,WebFetch", "--allowed-tools=WebSearch,WebFetch"][..],
        false => &["--tools=Read,Grep,Glob"],
    });
    command.args(request.reviewer.model.iter().map(|model| format!("--model={model}")));
    command.args(request.schema.map(|schema| format!("--json-schema={}", schema::to_lenient_schema(schema))));
    // With attachments enabled, `@path` in a prompt would include that file.
    command.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1").env("CLAUDE_CODE_MAX_RETRIES", "2");
    directory.build_prompt(request, &directory.copy_repository(request)?)
}

pub fn parse_review(
    request: &ModelRequest,
    output: &CapturedOutput,
    usage: &mut ModelUsage,
) -> Result<String, ModelFailure> {
    let stdout: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    // With `verbose` in the user's settings, stdout is an array of events that ends with the result.
    let result = stdout.as_array().and_then(|events| events.last()).unwrap_or(&stdout);
    record_usage(result, usage);

    let message = result["result"].as_str().or(result["errors"][0].as_str());
    if result["subtype"] == "error_max_structured_output_retries" {
        return Err(build_failure(FailureKind::BadAnswer, message.unwrap_or("no answer matched the schema")));
    }
    if !output.exit_reason.is_success() || result["is_error"] != false {
        return Err(classify_client_error(result["api_error_status"].as_u64(), message, output));
    }
    let message = message.unwrap_or_default();
    match (request.schema, &result["structured_output"]) {
        (None, _) => Ok(message.to_owned()),
        (_, Value::Null) => {
            Err(build_failure(FailureKind::BadAnswer, &format!("no structured answer\n{message}")))
        }
        (_, response) => Ok(response.to_string()),
    }
}

/// Parses the last `result` event of `--output-format=stream-json`.
pub fn parse_builder_output(output: &CapturedOutput, usage: &mut ModelUsage) -> Result<String, ModelFailure> {
    let lines = output.stdout.rsplit(|byte| *byte == b'\n');
    let mut events = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let result = events.find(|event| event["type"] == "result").unwrap_or_default();
    record_usage(&result, usage);
    let message = result["result"].as_str().or(result["errors"][0].as_str());
    match output.exit_reason.is_success() && result["is_error"] != true {
        true => Ok(message.unwrap_or_default().to_owned()),
        false => Err(classify_client_error(result["api_error_status"].as_u64(), message, output)),
    }
}

fn record_usage(result: &Value, usage: &mut ModelUsage) {
    let get_token_count = |key: &str| result["usage"][key].as_u64().unwrap_or(0);
    let input_keys = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    usage.input_tokens = input_keys.map(get_token_count).iter().sum();
    usage.output_tokens = get_token_count("output_tokens");
    usage.cost_usd = result["total_cost_usd"].as_f64();
}

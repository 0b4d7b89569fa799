//! Pi's command line and output as a reviewer and as a builder.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::{fs, io};

use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::read_variable;
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use super::{Adapter, EXTENSION_FILE, EXTENSION_SOURCE, HOOKS_FILE};
use crate::HostAdapter;
use crate::builder::{BuilderRequest, build_tool_hooks};
use crate::review::failure::classify_client_error;
use crate::review::{ModelRequest, ReviewDirectory, schema};

const SESSION_FILE_NAME: &str = "session.jsonl";

/// `--no-approve` excludes the project's extensions and settings. The session file has the token counts.
fn add_headless_arguments(directory: &ReviewDirectory, command: &mut Command) {
    command.args(["--print", "--no-approve", "--session"]).arg(directory.as_path().join(SESSION_FILE_NAME));
}

pub fn prepare_review(
    request: &ModelRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<String> {
    if request.allows_web_search {
        return Err(io::Error::other("Pi has no web search tool; use another reviewer with `--web`"));
    }
    add_headless_arguments(directory, command);
    command.args([
        "--no-extensions",
        "--no-mcp",
        "--no-skills",
        "--no-prompt-templates",
        "--no-context-files",
    ]);
    let effort = request.reviewer.effort.as_str();
    command.args([
        "--tools",
        "read,grep,find,ls",
        "--thinking",
        if effort == "none" { "off" } else { effort },
    ]);
    command.args(request.reviewer.model.iter().flat_map(|model| ["--model", model]));
    let prompt = directory.build_prompt(request, &directory.copy_repository(request)?)?;
    Ok(prompt + &schema::format_schema_instructions(request.schema))
}

pub fn prepare_builder(
    request: &BuilderRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<()> {
    let hooks = json!({"hooks": build_tool_hooks(&Adapter, request.tool_hook_command)});
    directory.write_file(HOOKS_FILE, hooks.to_string())?;
    add_headless_arguments(directory, command);
    command.arg("--extension").arg(directory.write_file(EXTENSION_FILE, EXTENSION_SOURCE)?);
    Ok(())
}

/// Returns the last message. A failed run ends with the API error, which starts with its HTTP status.
pub fn parse_output(output: &CapturedOutput) -> Result<String, ModelFailure> {
    if output.exit_reason.is_success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned());
    }
    let stream = if output.stderr.trim_ascii().is_empty() { &output.stdout } else { &output.stderr };
    let text = String::from_utf8_lossy(stream);
    let status = text.lines().rev().find_map(|line| line.split([':', ' ']).next()?.parse().ok());
    let has_message = output.exit_reason.get_exit_code() == Some(1) && !text.trim().is_empty();
    Err(classify_client_error(status, has_message.then_some(&*text), output))
}

pub fn read_session_usage(directory: &ReviewDirectory, usage: &mut ModelUsage) {
    let Ok(file) = fs::File::open(directory.as_path().join(SESSION_FILE_NAME)) else { return };
    let lines = BufReader::new(file).lines().map_while(Result::ok);
    for entry in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
        // A compaction has its own `usage`, outside any message.
        let counts = &entry.get("message").unwrap_or(&entry)["usage"];
        let get_token_count = |key: &str| counts[key].as_u64().unwrap_or(0);
        usage.input_tokens += ["input", "cacheRead", "cacheWrite"].map(get_token_count).iter().sum::<u64>();
        usage.output_tokens += get_token_count("output");
        // Pi reports a cost of 0 for a model whose price it does not know.
        if let Some(cost_usd) = counts["cost"]["total"].as_f64().filter(|cost_usd| *cost_usd > 0.0) {
            *usage.cost_usd.get_or_insert_default() += cost_usd;
        }
    }
}

/// Returns whether the user has logged in, or has defined a provider. `pi auth check` needs the
/// name of a provider.
pub fn has_credentials() -> bool {
    let Some(directory) = Adapter.find_config_directory(&read_variable) else { return false };
    let markers = [("auth.json", "\"type\""), ("models.json", "\"baseUrl\"")];
    markers
        .iter()
        .any(|(name, key)| fs::read_to_string(directory.join(name)).is_ok_and(|text| text.contains(key)))
}

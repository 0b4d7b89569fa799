//! Copilot CLI's command line and output as a reviewer and as a builder.

use std::process::Command;
use std::{fs, io};

use gate_core::usage::{FailureKind, ModelFailure, ModelUsage};
use gate_os::environment::read_variable;
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};

use super::{Adapter, SPEC, TRUST_VARIABLES, claude};
use crate::HostAdapter;
use crate::builder::{BuilderRequest, build_tool_hooks};
use crate::review::failure::{build_exit_failure, classify_client_error};
use crate::review::{ModelRequest, ReviewDirectory, schema};

const USAGE_FILE_NAME: &str = "usage.json";
const LOGGED_OUT_MESSAGE: &str = "No authentication information found";

fn add_headless_arguments(directory: &ReviewDirectory, command: &mut Command) {
    command.args(["--output-format=json", "--no-ask-user", "--no-auto-update"]);
    command.arg(format!("--usage-output-file={}", directory.as_path().join(USAGE_FILE_NAME)));
    for name in TRUST_VARIABLES {
        command.env_remove(name);
    }
}

pub fn prepare_review(
    request: &ModelRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<String> {
    add_headless_arguments(directory, command);
    command.args(["--no-custom-instructions", "--disable-builtin-mcps", "--disallow-temp-dir"]);
    command.args(match request.allows_web_search {
        true => &["--available-tools=view,grep,glob,web_search,web_fetch", "--allow-all-urls"][..],
        false => &["--available-tools=view,grep,glob"],
    });
    command.arg(format!("--reasoning-effort={}", request.reviewer.effort));
    command.args(request.reviewer.model.iter().map(|model| format!("--model={model}")));
    let prompt = directory.build_prompt(request, &directory.copy_repository(request)?)?;
    Ok(prompt + &schema::format_schema_instructions(request.schema))
}

/// Supplies the tool hook as a plugin, which runs without trust in the project.
pub fn prepare_builder(
    request: &BuilderRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<()> {
    // `disableAllHooks` applies to plugins too, and no option overrides it.
    let project_files = [&SPEC, &claude::SPEC]
        .into_iter()
        .flat_map(|spec| spec.other_settings_files.iter().chain(&spec.hooks_file));
    let user_path = Adapter
        .find_config_directory(&read_variable)
        .map(|directory| directory.join(SPEC.user_settings_file));
    for path in project_files.map(|file| request.root.join(file)).chain(user_path) {
        if let Some(key) = Adapter.find_disabling_keys(&(request.load_settings)(&path)?).first() {
            return Err(io::Error::other(format!(
                "`{key}` is true in {path}, so the builder would be unguarded; remove that key"
            )));
        }
    }
    let hooks = json!({"hooks": build_tool_hooks(&Adapter, request.tool_hook_command)});
    directory.write_file("plugin/plugin.json", json!({"name": "gatehouse-run"}).to_string())?;
    directory.write_file("plugin/hooks/hooks.json", hooks.to_string())?;
    add_headless_arguments(directory, command);
    command.arg("--allow-all").arg(format!("--plugin-dir={}", directory.as_path().join("plugin")));
    Ok(())
}

/// Returns the last message in the JSON lines of `output`.
pub fn parse_output(output: &CapturedOutput) -> Result<String, ModelFailure> {
    let (mut response, mut error) = (Value::Null, Value::Null);
    let lines = output.stdout.split(|byte| *byte == b'\n');
    for mut event in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
        match event["type"].as_str() {
            Some("assistant.message") => response = event["data"].take(),
            Some("session.error") => error = event["data"].take(),
            _ => {}
        }
    }
    if output.exit_reason.is_success() {
        // A message that precedes a tool call is a progress update.
        let text = response["content"].as_str().filter(|_| response["toolRequests"][0].is_null());
        return Ok(text.unwrap_or_default().to_owned());
    }
    let is_logged_out = |stream: &[u8]| memchr::memmem::find(stream, LOGGED_OUT_MESSAGE.as_bytes()).is_some();
    Err(match error["message"].as_str() {
        None if is_logged_out(&output.stderr) || is_logged_out(&output.stdout) => {
            build_exit_failure(FailureKind::LoggedOut, output)
        }
        message => classify_client_error(error["statusCode"].as_u64(), message, output),
    })
}

/// The events on stdout have no token counts.
pub fn read_usage_file(directory: &ReviewDirectory, usage: &mut ModelUsage) {
    let content = fs::read(directory.as_path().join(USAGE_FILE_NAME)).unwrap_or_default();
    let report: Value = serde_json::from_slice(&content).unwrap_or_default();
    for model in report["modelMetrics"].as_object().into_iter().flat_map(|models| models.values()) {
        usage.input_tokens += model["usage"]["inputTokens"].as_u64().unwrap_or(0);
        usage.output_tokens += model["usage"]["outputTokens"].as_u64().unwrap_or(0);
    }
}

/// Searches the environment and the user's files for credentials. The client has no login status command.
pub fn has_credentials() -> bool {
    let variables = ["COPILOT_PROVIDER_BASE_URL", "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"];
    let config = Adapter
        .find_config_directory(&read_variable)
        .and_then(|directory| fs::read_to_string(directory.join("config.json")).ok());
    variables.into_iter().any(|name| read_variable(name).is_some())
        || config.is_some_and(|text| text.contains("\"login\""))
}

//! Codex's command line and output as a reviewer or a builder.

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs, io};

use gate_core::usage::{ModelFailure, ModelUsage};
use gate_os::environment::{find_user_directory, read_path_variable};
use gate_os::process::CapturedOutput;
use serde_json::{Value, json};
use toml::Table;

use super::Adapter;
use super::approval::query_hooks;
use crate::builder::{BuilderRequest, build_tool_hooks};
use crate::review::failure::{add_path_context, classify_client_error};
use crate::review::{ModelRequest, ReviewDirectory, schema};
use crate::settings::parse_hook_command;

const UNATTENDED_OVERRIDES: [&str; 2] =
    ["approval_policy=never", "features.unbounded_connection_retries=false"];
const ISOLATION_OVERRIDES: [&str; 8] = [
    "features.hooks=false",
    "features.plugins=false",
    "features.apps=false",
    "features.memories=false",
    "project_root_markers=[]",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "skills.bundled.enabled=false",
];
/// The user's model, endpoint and login settings, which the reviewer needs despite `--ignore-user-config`.
const INHERITED_KEYS: [&str; 10] = [
    "model",
    "model_provider",
    "model_providers",
    "model_context_window",
    "openai_base_url",
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_login_method",
    "forced_chatgpt_workspace_id",
    "analytics",
];

/// The start of the key of each handler that `-c` defines.
const COMMAND_LINE_KEY_PREFIX: &str = "/<session-flags>/";

/// Linux rejects a single argument of more than 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 100_000;

pub fn prepare_review(
    request: &ModelRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<String> {
    let reviewer = request.reviewer;
    command.args(["exec", "--json", "--ephemeral", "--skip-git-repo-check"]);
    command.args(["--ignore-user-config", "--ignore-rules", "--sandbox"]);
    command.arg(if reviewer.sandbox { "read-only" } else { "danger-full-access" });

    let mut settings = load_user_settings()?;
    settings.retain(|key, _| INHERITED_KEYS.contains(&key));
    move_secrets_to_environment(&mut settings, command);
    settings.extend(reviewer.model.iter().map(|model| ("model".into(), model.as_str().into())));
    settings.insert("model_reasoning_effort".into(), reviewer.effort.as_str().into());
    settings.insert("web_search".into(), if request.allows_web_search { "live" } else { "disabled" }.into());
    add_overrides(command, settings.iter().map(|(key, value)| format!("{key}={value}")));
    add_overrides(command, UNATTENDED_OVERRIDES.iter().chain(&ISOLATION_OVERRIDES));
    if let Some(schema) = request.schema {
        let schema_path =
            directory.write_file("schema.json", schema::to_strict_schema(schema).to_string())?;
        command.arg("--output-schema").arg(schema_path);
    }
    let skills_override = build_skills_override(request.prompt);
    add_overrides(command, skills_override.iter());
    command.arg("-");
    let repository = directory.copy_repository(request)?;
    match skills_override {
        Some(_) => directory.build_prompt(request, &repository),
        None => directory.build_indirect_prompt(request, &repository),
    }
}

pub fn parse_review(output: &CapturedOutput, usage: &mut ModelUsage) -> Result<String, ModelFailure> {
    let (mut response, mut error, mut is_complete) = (Value::Null, Value::Null, false);
    let lines = output.stdout.split(|byte| *byte == b'\n');
    for event in lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
        match (event["type"].as_str(), event["item"]["type"].as_str()) {
            (Some("item.completed"), Some("agent_message")) => response = event["item"]["text"].clone(),
            // A message that precedes a command is a progress update, so discard it.
            (Some("item.completed"), Some("command_execution")) => response = Value::Null,
            (Some("turn.failed"), _) => error = event["error"]["message"].clone(),
            (Some("turn.completed"), _) => {
                is_complete = true;
                usage.input_tokens += event["usage"]["input_tokens"].as_u64().unwrap_or(0);
                usage.output_tokens += event["usage"]["output_tokens"].as_u64().unwrap_or(0);
            }
            _ => {}
        }
    }
    match output.exit_reason.is_success() && is_complete && error.is_null() {
        true => Ok(response.as_str().unwrap_or_default().to_owned()),
        false => Err(classify_client_error(None, error.as_str(), output)),
    }
}

/// Defines the tool hook on the command line, and approves that handler alone, for this process only.
/// Only Codex can compute the hash that an approval requires.
pub fn prepare_builder(request: &BuilderRequest, command: &mut Command) -> io::Result<()> {
    let to_toml = |value: &Value| toml::Value::try_from(value).map_err(io::Error::other);
    let mut hooks = build_tool_hooks(&Adapter, request.tool_hook_command);
    let format_overrides = |hooks: &Value| {
        Ok::<_, io::Error>(["features.hooks=true".into(), format!("hooks={}", to_toml(hooks)?)])
    };
    let mut is_approved = false;
    for hook in query_hooks(request.root, &format_overrides(&hooks)?)? {
        if hook.key.starts_with(COMMAND_LINE_KEY_PREFIX) {
            hooks["state"][hook.key] = json!({"trusted_hash": hook.hash, "enabled": true});
            is_approved = true;
        } else if parse_hook_command(&hook.command).is_some() {
            // An installed copy of a gatehouse hook would record each denial a second time.
            hooks["state"][hook.key] = json!({"enabled": false});
        }
    }
    if !is_approved {
        return Err(io::Error::other(
            "Codex does not load hooks from its command line, so the builder would be unguarded",
        ));
    }
    command.args(["exec", "--json", "--sandbox", "workspace-write"]);
    add_overrides(command, UNATTENDED_OVERRIDES.iter());
    add_overrides(command, format_overrides(&hooks)?.iter());
    command.arg("-");
    Ok(())
}

/// Returns whether `CODEX_API_KEY` or a third-party provider is configured. `codex login status`
/// detects neither.
pub fn has_external_credentials() -> bool {
    let has_other_provider = |settings: Table| {
        settings.get("model_provider").is_some_and(|provider| provider.as_str() != Some("openai"))
    };
    env::var_os("CODEX_API_KEY").is_some_and(|key| !key.is_empty())
        || load_user_settings().is_ok_and(has_other_provider)
}

/// Builds the override that disables every skill that `prompt` references as `$name`; no setting disables
/// all skills. Returns `None` if the override is too long or `prompt` references a skill by path.
fn build_skills_override(prompt: &str) -> Option<String> {
    let is_delimiter = |character: char| !character.is_ascii_alphanumeric() && !"_-:".contains(character);
    let names = prompt.split('$').skip(1).filter_map(|suffix| suffix.split(is_delimiter).next());
    let names: BTreeSet<_> = names.filter(|name| !name.is_empty()).collect();
    let entries: Vec<_> = names.iter().map(|name| format!("{{name='{name}',enabled=false}}")).collect();
    let setting = format!("skills.config=[{}]", entries.join(","));
    // `[$any](path/SKILL.md)` references a skill by its path.
    let has_skill_link = prompt.contains("[$") && prompt.contains("SKILL.md");
    (setting.len() <= MAX_ARGUMENT_BYTES && !has_skill_link).then_some(setting)
}

fn add_overrides(command: &mut Command, settings: impl Iterator<Item = impl AsRef<str>>) {
    for setting in settings {
        command.args(["-c", setting.as_ref()]);
    }
}

/// Loads the user's `config.toml`. An invalid file is an error, because the defaults could send the
/// code to a different provider.
fn load_user_settings() -> io::Result<Table> {
    let directory = find_user_directory(read_path_variable, "CODEX_HOME", ".codex");
    let path = directory
        .ok_or_else(|| io::Error::other("neither HOME nor CODEX_HOME is set to a UTF-8 path"))?
        .join("config.toml");
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        result => result.map_err(add_path_context(&path))?,
    };
    // Report only `error.message()`: the full error quotes the source line, which may contain an API key.
    text.parse().map_err(|error: toml::de::Error| add_path_context(&path)(io::Error::other(error.message())))
}

/// Moves provider tokens and headers from `settings` to the environment of `command`, because every
/// user can read a process's arguments.
fn move_secrets_to_environment(settings: &mut Table, command: &mut Command) {
    let mut secret_count = 0;
    let mut export_secret = |secret: &toml::Value| {
        secret_count += 1;
        let variable = format!("GATEHOUSE_PROVIDER_SECRET_{secret_count}");
        command.env(&variable, secret.as_str().unwrap_or_default());
        toml::Value::from(variable)
    };
    let providers = settings.get_mut("model_providers").and_then(toml::Value::as_table_mut);
    for provider in providers.into_iter().flatten().filter_map(|(_, provider)| provider.as_table_mut()) {
        if let Some(token) = provider.remove("experimental_bearer_token") {
            provider.entry("env_key").or_insert_with(|| export_secret(&token));
        }
        if let Some(toml::Value::Table(headers)) = provider.remove("http_headers")
            && let Some(header_variables) =
                provider.entry("env_http_headers").or_insert(Table::new().into()).as_table_mut()
        {
            for (name, value) in headers {
                header_variables.entry(name).or_insert_with(|| export_secret(&value));
            }
        }
    }
}

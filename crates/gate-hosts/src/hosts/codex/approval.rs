//! Checks whether Codex will run the hooks. It silently skips untrusted projects and unapproved handlers.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use camino::Utf8Path;
use serde_json::{Value, json};

use crate::Host;
use crate::hosts::commands::{create_isolated_command, find_client_program};
use crate::settings::{ApprovalStatus, HookHandler, TrustContext, list_handlers, mentions_hook_program};

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

/// One hook handler, as `codex app-server` reports it.
#[derive(Debug)]
pub struct CodexHook {
    pub command: String,
    /// The handler's key under `hooks.state` in the user's `config.toml`.
    pub key: String,
    pub hash: String,
    /// Whether the handler is enabled and its current definition is approved.
    pub is_active: bool,
}

/// Lists the approvals that are missing from the user's `config.toml`.
pub fn list_trust_problems(context: &TrustContext) -> Vec<String> {
    let TrustContext { root, user_settings, hooks_path, .. } = context;
    let mut problems = Vec::new();
    let mut project_roots = [Some(*root), context.main_root].into_iter().flatten();
    let trust_level =
        project_roots.find_map(|root| user_settings["projects"][root.as_str()]["trust_level"].as_str());
    if trust_level != Some("trusted") {
        problems.push(format!(
            "Codex runs no hooks until it trusts the project; start `codex` in {root} and trust it"
        ));
    }
    let is_unapproved = |handler: &HookHandler| {
        let (event, (group_index, handler_index)) = (to_snake_case(handler.event), handler.indices);
        let state =
            &user_settings["hooks"]["state"][format!("{hooks_path}:{event}:{group_index}:{handler_index}")];
        handler.is_managed() && (!state["trusted_hash"].is_string() || state["enabled"] == false)
    };
    let hooks_settings = (context.load_json)(hooks_path);
    let events: Vec<_> = list_handlers(&hooks_settings)
        .into_iter()
        .filter(is_unapproved)
        .map(|handler| handler.event)
        .collect();
    if !events.is_empty() {
        problems.push(format!(
            "Codex skips the gatehouse {} hooks until you approve them; start `codex` and type /hooks",
            events.join(", ")
        ));
    }
    problems
}

fn to_snake_case(pascal_case_name: &str) -> String {
    let convert_character =
        |character: char| character.is_uppercase().then_some('_').into_iter().chain(character.to_lowercase());
    pascal_case_name.chars().flat_map(convert_character).skip(1).collect()
}

/// Queries Codex, because a stored approval may be for an earlier definition of the handler and only
/// Codex can compute the hash.
pub fn query_approval(root: &Utf8Path) -> ApprovalStatus {
    let mut hooks = match list_codex_hooks(root) {
        Ok(hooks) => hooks,
        Err(error) => return ApprovalStatus::Unknown(error),
    };
    hooks.retain(|hook| mentions_hook_program(&hook.command));
    match !hooks.is_empty() && hooks.iter().all(|hook| hook.is_active) {
        true => ApprovalStatus::Approved("Codex says that it will run the gatehouse hooks"),
        false => ApprovalStatus::Unapproved(
            "Codex has not approved the current gatehouse hooks; start `codex` and type /hooks to approve them",
        ),
    }
}

/// Lists the handlers that Codex loads when it starts in `root`.
pub fn list_codex_hooks(root: &Utf8Path) -> io::Result<Vec<CodexHook>> {
    query_hooks(root, &[])
}

/// Lists the handlers that Codex loads in `root` with the `-c` values in `overrides`.
pub(super) fn query_hooks(root: &Utf8Path, overrides: &[String]) -> io::Result<Vec<CodexHook>> {
    let mut command = create_isolated_command(&find_client_program(Host::Codex).map_err(io::Error::other)?);
    command.arg("app-server").current_dir(root);
    command.args(overrides.iter().flat_map(|setting| ["-c", setting]));
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (mut stdin, stdout) =
        server.stdin.take().zip(server.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    let mut call_method = |method: &str, params: Value| {
        writeln!(stdin, "{}", json!({"id": method, "method": method, "params": params}))?;
        std::iter::from_fn(|| receiver.recv_timeout(RESPONSE_TIMEOUT).ok())
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .find(|message| message["id"] == method)
            .ok_or_else(|| io::Error::other(format!("`codex app-server` did not respond to `{method}`")))
    };
    let response = call_method("initialize", json!({"clientInfo": {"name": "gatehouse", "version": "0"}}))
        .and_then(|_| call_method("hooks/list", json!({"cwds": [root.as_str()]})));
    // The server exits when its stdin is closed.
    drop(stdin);
    if response.is_err() {
        server.kill()?;
    }
    server.wait()?;

    let response = response?;
    let hooks = response["result"]["data"][0]["hooks"].as_array();
    let hooks = hooks.ok_or_else(|| {
        io::Error::other(format!("unexpected response from `codex app-server`: {response}"))
    })?;
    let parse_hook = |hook: &Value| {
        let get_string = |key: &str| hook[key].as_str().unwrap_or_default().to_owned();
        let is_approved = ["trusted", "managed"].contains(&get_string("trustStatus").as_str());
        let is_active = is_approved && hook["enabled"] != false;
        CodexHook {
            command: get_string("command"),
            key: get_string("key"),
            hash: get_string("currentHash"),
            is_active,
        }
    };
    Ok(hooks.iter().map(parse_hook).collect())
}

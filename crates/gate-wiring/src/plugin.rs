//! Generates the hosts' plugins, which supply the same hooks as `gatehouse install`.

use std::fs;

use anyhow::Result;
use camino::Utf8PathBuf;
pub use gate_hosts::settings::PLUGIN_FLAG as FLAG;
use gate_hosts::{EventKind, Host};
use serde_json::{Value, json};

use crate::{SLASH_COMMANDS, WorktreePaths, hook_command, settings};

/// Returns the content of every plugin and slash command file, by its path in the gatehouse repository.
pub fn generate_plugin_files() -> Vec<(String, String)> {
    let mut plugin_files = Vec::new();
    for host in Host::AGENTS {
        if let Some(package) = host.get_adapter().build_plugin() {
            let build_entry = |&(event, kind): &(&str, EventKind)| {
                let invocation = format!("{} --host {host} {FLAG}", kind.get_hook().get_program_name());
                let command = hook_command::add_failsafe(host, kind.get_hook(), &invocation);
                (event.to_owned(), json!([settings::build_group(host, kind, &command)]))
            };
            let hooks: Value = host.get_spec().wired_events.iter().map(build_entry).collect();
            let documents =
                package.manifests.into_iter().chain([(package.hooks_file, json!({"hooks": hooks}))]);
            plugin_files.extend(documents.map(|(path, document)| (path, format!("{document:#}\n"))));
        }
        for command in &SLASH_COMMANDS {
            plugin_files.extend(
                command.find_paths(host).map(|(_, plugin_path)| (plugin_path, command.format_file(host))),
            );
        }
    }
    plugin_files
}

/// Returns the path of the file that identifies the session whose hooks come from the plugin.
pub(crate) fn get_session_file(worktree: &WorktreePaths) -> Utf8PathBuf {
    worktree.git_dir.join("gatehouse-plugin-session")
}

/// Records that the hooks of `session_id` come from the plugin.
pub fn record_plugin_session(worktree: &WorktreePaths, session_id: &str) -> Result<()> {
    Ok(fs::write(get_session_file(worktree), session_id)?)
}

/// Returns whether `session_id` is the recorded plugin session.
pub fn is_plugin_session(worktree: &WorktreePaths, session_id: &str) -> bool {
    fs::read_to_string(get_session_file(worktree)).is_ok_and(|recorded_id| recorded_id == session_id)
}

//! Encodes replies and interprets environment variables by dispatching to the hosts' adapters.

use camino::Utf8PathBuf;
use gate_core::hook::HookReply;

use crate::environment::get_nonempty_variable;
use crate::hosts::commands::OTHER_MARKER_VARIABLES;
use crate::{Hook, HookOutput, Host};

/// Encodes the `reply` of `hook` for `host`.
pub fn render_reply(host: Host, hook: Hook, reply: &HookReply) -> HookOutput {
    host.get_adapter().encode_reply(hook, &reply.to_sanitized())
}

/// Returns the client that sent `payload` to a hook that was installed for `wired_host`.
pub fn identify_caller(wired_host: Host, payload: &[u8]) -> Host {
    let is_caller = |host: &Host| host.get_adapter().is_caller(wired_host.as_str(), payload);
    Host::AGENTS.into_iter().find(is_caller).unwrap_or(wired_host)
}

/// Returns the name of the first variable which shows that an agent started this process.
pub fn find_agent_marker(get_variable: impl Fn(&str) -> Option<String>) -> Option<&'static str> {
    let hosts = Host::list_agents();
    let host_markers = hosts.iter().flat_map(|host| host.get_spec().marker_variables).copied();
    let markers = ["GATEHOUSE_BUILDER"].into_iter().chain(host_markers).chain(OTHER_MARKER_VARIABLES);
    let mut set_markers = markers.filter(|name| get_nonempty_variable(&get_variable, name).is_some());
    let first_marker = set_markers.next()?;
    let is_ambiguous =
        hosts.iter().any(|host| host.get_adapter().is_marker_ambiguous(first_marker, &get_variable));
    (!is_ambiguous || set_markers.next().is_some()).then_some(first_marker)
}

/// Returns the directory in which the session of `host` started. Other hosts' variables are ignored,
/// because they belong to an enclosing session.
pub fn find_project_directory(
    host: Host,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Option<Utf8PathBuf> {
    let name = host.get_spec().project_directory_variables.first()?;
    get_variable(name).map(Utf8PathBuf::from).filter(|directory| directory.is_absolute())
}

/// Lists the user-level files of every host that can disable the hooks or instruct a reviewer.
pub fn list_user_files(get_variable: impl Fn(&str) -> Option<String>) -> Vec<Utf8PathBuf> {
    let mut paths = Vec::new();
    for host in Host::list_agents() {
        let Some(directory) = host.get_adapter().find_config_directory(&get_variable) else { continue };
        paths.push(directory.join(host.get_spec().user_settings_file));
        paths.extend(host.get_spec().user_instruction_files.iter().map(|name| directory.join(name)));
    }
    paths
}

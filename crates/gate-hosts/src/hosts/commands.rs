//! Locates agent clients, and builds commands that do not inherit the calling session.

use std::env;
use std::process::Command;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::process::ProcessLimits;

use super::Host;

/// Prefixes of the session variables that several hosts set.
const SHARED_SESSION_PREFIXES: &str =
    "GIT_CONFIG_COUNT GIT_CONFIG_KEY_ GIT_CONFIG_VALUE_ GIT_CONFIG_PARAMETERS GIT_EXTERNAL_DIFF";
/// The variables that mark the shells of agents that are not hosts.
pub(crate) const OTHER_MARKER_VARIABLES: [&str; 5] =
    ["QWEN_CODE", "QWEN_CODE_SESSION_ID", "OPENCODE", "OPENCODE_PID", "AI_AGENT"];
const STATUS_COMMAND_TIMEOUT: Duration = Duration::from_secs(15);

/// Creates a command for `program` whose environment excludes every host's session variables.
pub fn create_isolated_command(program: &Utf8Path) -> Command {
    let specs = Host::AGENTS.map(Host::get_spec);
    let prefix_lists =
        specs.iter().map(|spec| spec.session_variable_prefixes).chain([SHARED_SESSION_PREFIXES]);
    let prefixes: Vec<_> = prefix_lists.flat_map(str::split_ascii_whitespace).collect();
    let mut command = gate_os::process::create_command(program);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_marker = OTHER_MARKER_VARIABLES.contains(&name.as_str())
            || specs.iter().any(|spec| spec.marker_variables.contains(&name.as_str()));
        if is_marker || prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

pub fn find_client_program(host: Host) -> Result<Utf8PathBuf, String> {
    find_executable(host.as_str(), "/".as_ref())
}

pub(crate) fn find_executable(name: &str, root: &Utf8Path) -> Result<Utf8PathBuf, String> {
    // Skip relative entries of `PATH`, through which the builder could supply its own reviewer.
    let search_path = env::var_os("PATH").unwrap_or_default();
    let directories =
        env::join_paths(env::split_paths(&search_path).filter(|directory| directory.is_absolute()));
    let executable = which::which_in(name, directories.ok(), root).map_err(|_| match name.contains('/') {
        true => format!("`{}` is not an executable file", root.join(name)),
        false => format!("`{name}` is not on PATH"),
    })?;
    Utf8PathBuf::try_from(executable).map_err(|error| error.to_string())
}

/// Runs `program` with `arguments`, and returns whether it exited with code 0.
pub(crate) fn is_command_successful(program: &Utf8Path, arguments: &[&str]) -> bool {
    let limits = ProcessLimits::with_cleanup(STATUS_COMMAND_TIMEOUT);
    let output = gate_os::process::capture_output(
        create_isolated_command(program).args(arguments).current_dir("/"),
        b"",
        limits,
    );
    output.is_ok_and(|output| output.exit_reason.is_success())
}

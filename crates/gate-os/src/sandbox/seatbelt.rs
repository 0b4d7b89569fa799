//! Enforces a policy with `sandbox-exec` on macOS. The module compiles on every platform.

use std::io;
use std::process::Command;
use std::time::Duration;

use super::{PathAccess, SandboxPolicy};
use crate::process::{self, ProcessLimits};

const SANDBOX_EXEC_PATH: &str = "/usr/bin/sandbox-exec";
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns false inside another sandbox, since `sandbox-exec` does not nest.
pub fn probe_sandbox() -> bool {
    let limits = ProcessLimits::without_cleanup(PROBE_TIMEOUT);
    create_command("/usr/bin/true", &SandboxPolicy::new(true))
        .and_then(|mut command| process::capture_output(&mut command, b"", limits))
        .is_ok_and(|output| output.exit_reason.is_success())
}

pub fn create_command(program: &str, policy: &SandboxPolicy) -> io::Result<Command> {
    let mut command = process::create_reaped_command(SANDBOX_EXEC_PATH);
    command.args(["-p", &format_profile(policy)?, program]);
    Ok(command)
}

/// Formats `policy` in the Sandbox Profile Language, in which the last matching rule decides.
pub fn format_profile(policy: &SandboxPolicy) -> io::Result<String> {
    let mut profile =
        String::from("(version 1)\n(allow default)\n(deny signal)\n(allow signal (target same-sandbox))\n");
    for (path, access) in &policy.rules {
        let path = path.to_str().ok_or_else(|| io::Error::other(format!("{path:?} is not UTF-8")))?;
        let filter = format!("(subpath \"{}\")", path.replace('\\', "\\\\").replace('"', "\\\""));
        let [read_action, write_action] = [PathAccess::ReadOnly, PathAccess::Writable]
            .map(|required_access| if *access >= required_access { "allow" } else { "deny" });
        profile +=
            &format!("({read_action} file-read-data {filter})\n({write_action} file-write* {filter})\n");
    }
    profile += "(allow file-read-data (vnode-type DIRECTORY))\n";
    profile += "(allow file-write* (regex #\"^/dev/(ttys[0-9]+|fd/[0-9]+)$\"))\n";
    if !policy.allows_network {
        profile += "(deny network-outbound (remote ip))\n(deny network-inbound network-bind (local ip))\n";
    }
    Ok(profile)
}

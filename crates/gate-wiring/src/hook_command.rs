//! Builds the shell command that a host runs for each hook.
//!
//! Hosts allow the action if a hook is missing or crashes, so in that case the command runs the failsafe
//! script. If the hook exits with code 0, the command starts no other process.

use camino::Utf8Path;
use gate_hosts::{Hook, Host};

pub fn build_command(host: Host, hook: Hook, bin_directory: &Utf8Path) -> String {
    add_failsafe(
        host,
        hook,
        &format!("{} --host {host}", quote_path(&bin_directory.join(hook.get_program_name()))),
    )
}

/// Appends to `invocation` the fallback for exit codes other than 0 and 2.
pub fn add_failsafe(host: Host, hook: Hook, invocation: &str) -> String {
    let event = match hook {
        Hook::Tool => "tool",
        Hook::Stop => "stop",
        // Map other exit codes to 0, because a host may interpret 127 as a block of the user's prompt.
        Hook::Session => return format!("{invocation} || [ $? != 2 ] || exit 2"),
    };
    let spec = host.get_spec();
    let directories = match spec.project_directory_variables.first() {
        Some(variable) if spec.hooks_follow_cd => format!(". \"${variable}\""),
        _ => ".".into(),
    };
    // A host may expand `$NAME` itself, so the loop variable has a name that is unlikely to be set.
    format!(
        "{invocation} || {{ [ $? = 2 ] && exit 2; for gatehouse_at in {directories}; do \
         gatehouse_at=$(git -C \"$gatehouse_at\" rev-parse --absolute-git-dir 2>/dev/null)/gatehouse/failsafe.sh; \
         [ ! -f \"$gatehouse_at\" ] || exec sh \"$gatehouse_at\" {event}; done; }}"
    )
}

/// Quotes `path` as one shell argument. Inserts `''` after each `$`, because a host may expand variables
/// even inside quotes.
pub fn quote_path(path: &Utf8Path) -> String {
    format!("'{}'", path.as_str().replace('\'', r"'\''").replace('$', "$''"))
}

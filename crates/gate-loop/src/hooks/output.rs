//! Renders a hook's reply in the host's format or as JSON, and writes it to stdout and stderr.

use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gate_core::hook::HookReply;
use gate_core::protocol::GenericHookReply;
use gate_hosts::{Hook, HookOutput, Host};
use serde_json::json;

use super::failure::{build_internal_error_reply, catch_panic};

pub const JSON_FLAG: &str = "--json";

/// Whether this process has yet to write its one JSON reply. The alarm's signal handler reads it.
static IS_JSON_REPLY_PENDING: AtomicBool = AtomicBool::new(false);

pub fn is_json_reply_pending() -> bool {
    IS_JSON_REPLY_PENDING.load(Relaxed)
}

/// Calls `process_event`, which returns an exit code. Under `--json`, stdout then has exactly one
/// object, even if `process_event` panics or writes no reply.
pub fn run_with_json_reply(hook: Hook, process_event: impl FnOnce() -> u8) -> u8 {
    if !std::env::args_os().any(|argument| argument == JSON_FLAG) {
        return process_event();
    }
    IS_JSON_REPLY_PENDING.store(true, Relaxed);
    let reply = match catch_panic(|| Ok(process_event())) {
        Ok(exit_code) if !is_json_reply_pending() => return exit_code,
        Ok(_) => HookReply::Allow,
        Err(error) => build_internal_error_reply(hook, &error),
    };
    write_output(&render_reply(Host::Generic, hook, reply))
}

/// Renders `reply` for `host`. A denied tool call also reports that no part of the call ran.
pub fn render_reply(host: Host, hook: Hook, mut reply: HookReply) -> HookOutput {
    if let (Hook::Tool, HookReply::Block { reason, .. }) = (hook, &mut reply) {
        *reason += "\nNothing in this tool call ran. Run any allowed part of it again in a separate call.";
    }
    encode_reply(host, hook, &reply)
}

/// Under `--json`, the exit code and stderr are those of the generic host, and stdout is the JSON reply.
pub fn encode_reply(host: Host, hook: Hook, reply: &HookReply) -> HookOutput {
    if !is_json_reply_pending() {
        return gate_hosts::render_reply(host, hook, reply);
    }
    let stdout = format!("{}\n", json!(GenericHookReply::from(&reply.to_sanitized())));
    HookOutput { stdout, ..gate_hosts::render_reply(Host::Generic, hook, reply) }
}

/// Writes both streams of `output` and returns its exit code.
pub fn write_output(output: &HookOutput) -> u8 {
    IS_JSON_REPLY_PENDING.store(false, Relaxed);
    super::alarm::suppress_reply();
    // Write errors are ignored, because the exit code alone conveys the decision.
    let _ = io::stdout().write_all(output.stdout.as_bytes()).and_then(|()| io::stdout().flush());
    let _ = io::stderr().write_all(output.stderr.as_bytes());
    output.exit_code
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reruns itself with `--json` as a second test filter, because the reply is written to the real stdout.
    #[test]
    fn writes_json_block_on_panic() {
        if std::env::args().any(|argument| argument == JSON_FLAG) {
            std::process::exit(run_with_json_reply(Hook::Stop, || panic!("out of range")).into());
        }
        let test_name = std::thread::current().name().unwrap().to_owned();
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output = command.args(["--exact", &test_name, "--", JSON_FLAG]).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let reply: serde_json::Value = serde_json::from_str(&stdout[stdout.find('{').unwrap()..]).unwrap();
        assert_eq!(output.status.code(), Some(70));
        assert_eq!((&reply["decision"], &reply["accepted"]), (&json!("block"), &json!(false)));
        assert!(reply["prompt"].as_str().unwrap().contains("internal panic: out of range"));
    }
}

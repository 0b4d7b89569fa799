//! Fault tests: store corruption, signals, race conditions, full disks, limits and repository layouts.
// These tests require strace, /proc and GNU tools.
#![cfg(target_os = "linux")]

mod environments;
mod format_1;
mod fuzz;
mod git_failures;
mod git_settings;
mod hook_input;
mod interruptions;
mod large_diffs;
mod limits;
mod races;
mod read_only_anchor;
mod repositories;
mod scripted_loop;
mod store_corruption;
mod unwritable_store;
mod worktree_files;

use std::io::Write;
use std::process::{Child, Stdio};

use gate_testkit::exit_codes::SUCCESS;
use gate_testkit::sandbox::{ProcessOutput, Sandbox, report_skipped_test, wait_until};
use serde_json::{Value, json};

const FIXTURES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");
/// The value of `ProcessOutput::exit_code` for a process that a signal terminated.
const KILLED_BY_SIGNAL: i32 = -1;
const TOOL_HOOK: &str = "gatehouse-pre-tool-use";
const STOP_HOOK: &str = "gatehouse-stop-hook";

fn build_bash_payload(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.build_payload("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": command}}))
}

fn build_stop_payload(sandbox: &Sandbox) -> String {
    sandbox.build_payload("Stop", json!({})).to_string()
}

/// Runs the `PreToolUse` hook for a Claude Code `Write` call on `src/lib.rs`.
fn run_claude_write_hook(sandbox: &Sandbox) -> ProcessOutput {
    let input = json!({"file_path": sandbox.root.join("src/lib.rs"), "content": ""});
    sandbox.run_hook("claude", "PreToolUse", json!({"tool_name": "Write", "tool_input": input}))
}

fn run_claude_stop_hook(sandbox: &Sandbox) -> ProcessOutput {
    sandbox.run_hook("claude", "Stop", json!({}))
}

/// Concatenates `argument_groups` into one command line and runs it with `stdin`.
fn run_command_line(sandbox: &Sandbox, argument_groups: &[&[&str]], stdin: &str) -> ProcessOutput {
    let arguments = argument_groups.concat();
    sandbox.run_program(arguments[0], &arguments[1..], stdin.as_bytes())
}

fn spawn_command(sandbox: &Sandbox, arguments: &[&str], stdin: &str) -> Child {
    let mut command = sandbox.create_command(arguments[0], &arguments[1..]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    child
}

fn is_root(sandbox: &Sandbox) -> bool {
    sandbox.run_shell("id -u").stdout.trim() == "0"
}

/// Parses the environment variable `variable_name`, or returns `default_value` if it is unset.
fn read_numeric_variable(variable_name: &str, default_value: u64) -> u64 {
    std::env::var(variable_name).map_or(default_value, |number| number.parse().unwrap())
}

/// Waits until no process has the `HOME` value of `sandbox` in its environment.
#[track_caller]
fn wait_for_child_processes(sandbox: &Sandbox) {
    let home = format!("HOME={}/home\0", sandbox.parent_directory);
    wait_until("all child processes have exited", || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut environments =
            processes.filter_map(|process| std::fs::read(process.path().join("environ")).ok());
        !environments.any(|variables| String::from_utf8_lossy(&variables).contains(&home))
    });
}

/// Returns checksums of the working tree, git index and branch refs, and lists git's lock files.
fn compute_worktree_checksums(sandbox: &Sandbox) -> String {
    let checksum_command =
        "find . -path ./.git -prune -o -path ./.gatehouse -prune -o -type f -exec cksum {} + | sort";
    sandbox
        .run_shell(&format!(
            "{checksum_command}; cksum .git/index .git/HEAD .git/refs/heads/*; ls .git/*.lock || true"
        ))
        .assert_success()
        .stdout
}

/// Copies the repository and the home directory to `../saved`, for `restore_snapshot`.
fn save_snapshot(sandbox: &Sandbox) {
    sandbox.run_shell("cd ..; rm -rf saved; mkdir saved; cp -a repo home saved").assert_success();
}

fn restore_snapshot(sandbox: &Sandbox) {
    // The copied files have new inodes, so `gatehouse status` runs to update the anchor.
    sandbox.run_shell("cd ..; rm -rf repo home; cp -a saved/* .; cd repo; gatehouse status").assert_success();
}

/// Returns whether `unshare` succeeds with `flags`. Calls `report_skipped_test` if it fails.
fn require_namespaces(sandbox: &Sandbox, flags: &str) -> bool {
    let is_allowed = sandbox.run_program("unshare", &[flags, "true"], b"").exit_code == SUCCESS;
    if !is_allowed {
        report_skipped_test(&format!("`unshare {flags}` is not permitted"));
    }
    is_allowed
}

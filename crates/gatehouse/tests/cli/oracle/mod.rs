//! Tests the checks, rollback, and the `run` and `optimize` commands.

mod amended_checks;
mod case_identity;
mod containers;
mod data_loss;
mod detection;
mod examples;
mod optimize;
mod real_clients;
mod rollback;
mod rollback_property;
mod run_command;
mod sealed_checks;
mod size_limits;
mod test_cases;
mod test_tampering;
mod untracked_files;
mod upstream_merges;
mod upstream_trust;

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use gate_testkit::exit_codes::SUCCESS;
use gate_testkit::sandbox::Sandbox;
use serde_json::Value;

pub use self::test_tampering::create_detected_project;

/// Config for a check that prints the file `cases`, which has one TAP result per line. Each run of the check
/// appends a line to `../tmp/runs`.
const TAP_CHECK: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh suite.sh'\n";
/// Appended to `TAP_CHECK`, makes `cases` stand for the source instead of the tests.
const CASES_AS_SOURCE: &str = "test_files = ['!cases']\n";
const SUITE_SCRIPT: &str =
    "echo run >>../tmp/runs\necho \"1..$(grep -c . cases)\"\ncat cases\n! grep -q '^not ok' cases\n";

/// Creates a project with `config` and a TAP suite, runs `setup_script` and commits the result.
fn create_tap_project(config: &str, setup_script: &str) -> Sandbox {
    let sandbox = crate::create_test_project(config);
    sandbox.write_file("suite.sh", SUITE_SCRIPT);
    sandbox.write_file("cases", "ok - adds\nok - doubles\n");
    sandbox.run_shell(&format!("{setup_script}\ngit add -A\ngit commit -qm Prepare")).assert_success();
    sandbox
}

fn create_tap_project_with_loop(config: &str, setup_script: &str) -> Sandbox {
    let sandbox = create_tap_project(config, setup_script);
    start_loop(&sandbox);
    sandbox
}

fn start_loop(sandbox: &Sandbox) {
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
}

fn capture_stdout(sandbox: &Sandbox, script: &str) -> String {
    sandbox.run_shell(script).assert_success().stdout.trim_end().to_owned()
}

/// Returns the ledger's `step` entries.
fn read_step_entries(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read_ledger().into_iter().filter(|entry| entry["event"]["type"] == "step").collect()
}

/// Returns, for each step in the ledger, whether its commit was kept.
fn list_kept_flags(sandbox: &Sandbox) -> Vec<bool> {
    read_step_entries(sandbox).iter().map(|entry| entry["event"]["kept"] == true).collect()
}

/// Spawns `gatehouse` with `args` in a new process group, as an interactive shell does.
fn spawn_gatehouse(sandbox: &Sandbox, args: &[&str]) -> Child {
    // A background job inherits an ignored SIGINT, which a shell cannot reset, so perl restores the default.
    let mut command = sandbox
        .create_command("perl", &[&["-e", "$SIG{INT} = 'DEFAULT'; exec @ARGV", "gatehouse"], args].concat());
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn signal_process_group(sandbox: &Sandbox, mut child: Child, signal_name: &str) {
    sandbox.run_shell(&format!("kill -{signal_name} -- -{}", child.id()));
    child.wait().unwrap();
}

#[track_caller]
pub fn wait_for_shell_condition(sandbox: &Sandbox, condition: &str) {
    let start_time = Instant::now();
    while sandbox.run_shell(condition).exit_code != SUCCESS {
        assert!(
            start_time.elapsed() < Duration::from_mins(2),
            "timed out waiting for `{condition}` to succeed"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A script that starts a long-running grandchild process, writes its pid to `../tmp/waiting` and waits for it.
pub const HANG_SCRIPT: &str = "sleep 600 & echo $! >../tmp/pid; mv ../tmp/pid ../tmp/waiting; wait";

/// Sends `signal_name` to `child` once [`HANG`] is running, and asserts that the grandchild process exits.
fn interrupt_hanging_process(sandbox: &Sandbox, child: Child, signal_name: &str) {
    wait_for_shell_condition(sandbox, "test -e ../tmp/waiting");
    signal_process_group(sandbox, child, signal_name);
    wait_for_grandchild_exit(sandbox);
}

/// Waits until the grandchild process that [`HANG`] started has exited.
#[track_caller]
pub fn wait_for_grandchild_exit(sandbox: &Sandbox) {
    wait_for_shell_condition(sandbox, "! ps -o stat= -p \"$(cat ../tmp/waiting)\" | grep -qv Z");
}

//! Tests the private checkout in which checks run.

mod inputs;
mod lifecycle;
mod uncommitted_work;

use gate_testkit::exit_codes::CONTINUE;
use gate_testkit::sandbox::Sandbox;

/// Creates a project whose check runs `command`, then runs `setup_script` and commits what git does not ignore.
/// Each run of the check appends its directory to `../tmp/runs`.
fn create_project(settings: &str, command: &str, setup_script: &str) -> Sandbox {
    let check = format!("[[check]]\nname = 'tests'\nrun = '''pwd >>../tmp/runs; {command}'''");
    let sandbox = crate::create_test_project(&format!("{settings}\n{check}"));
    sandbox
        .run_shell(&format!("{setup_script}\ngit add -A\ngit commit -q --allow-empty -m Prepare"))
        .assert_success();
    sandbox
}

#[track_caller]
fn start_passing_loop(sandbox: &Sandbox) {
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    assert_eq!(sandbox.read_ledger().last().unwrap()["event"]["baseline"]["measures"][0]["passed"], true);
}

#[track_caller]
fn assert_round_accepted(sandbox: &Sandbox) {
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

fn get_checkout_root(sandbox: &Sandbox) -> String {
    sandbox.read_file("../tmp/runs").lines().last().unwrap().to_owned()
}

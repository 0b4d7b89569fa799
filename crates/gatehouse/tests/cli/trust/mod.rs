//! Tests of what `verify` and `evaluate` trust: the base, the policy and its layers, and signatures.

mod adoption;
mod layers;
mod moved_base;
mod policy;
mod signing;

use gate_testkit::exit_codes::{CONTINUE, FAILURE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all};

const PASSING_CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'test -e src/lib.rs'\n";
const APPEND_LINE: &str = "echo '// more' >>src/lib.rs";
const VERIFY_SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gate-audit/ci/verify.sh");

/// Commits the effect of `script` on `branch`, and leaves that branch checked out.
#[track_caller]
fn commit_on_branch(sandbox: &Sandbox, branch: &str, script: &str) {
    let script = format!("git checkout -q {branch}\n{script}\ngit add -A; git commit -qm Edit --allow-empty");
    sandbox.run_shell(&script).assert_success();
}

/// Runs a loop on the current branch to `complete`. Its one round commits the effect of `script`.
#[track_caller]
fn run_loop(sandbox: &Sandbox, start_options: &str, script: &str) {
    sandbox.run_shell(&format!("gatehouse start docs/plan.md {start_options}")).assert_success();
    sandbox.commit_round_with_script(script);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
}

/// Clones only `branch` and `main` to `../clone`, so that it has no other commit and no record.
#[track_caller]
fn clone_branch(sandbox: &Sandbox, branch: &str, options: &str) {
    let script = format!(
        "rm -rf ../clone; git config uploadpack.allowFilter true
        git clone -q --single-branch -b {branch} {options} \"file://$PWD\" ../clone
        cd ../clone; git remote set-branches --add origin main; git remote set-head origin -d
        git fetch -q $(git rev-parse --is-shallow-repository | sed 's/true/--depth=1/; s/false//') origin"
    );
    sandbox.run_shell(&script).assert_success();
}

#[track_caller]
fn assert_refusal(sandbox: &Sandbox, script: &str, expected_messages: &[&str]) {
    let output = sandbox.run_shell(script).assert_exit_code(FAILURE);
    assert_contains_all(&output.get_combined_output(), expected_messages);
}

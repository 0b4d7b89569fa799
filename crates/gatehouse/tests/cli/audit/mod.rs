//! Tests of `log`, `audit`, `publish`, `verify` and loop records.

mod exit_codes;
mod fleet;
mod metrics;
mod records;
mod sanitization;
mod totals;
mod verify;

use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::Value;

pub use self::verify::replace_record;

const LEDGER_PATH: &str = ".git/gatehouse/ledger.jsonl";
const RECORD_REF_PREFIX: &str = "refs/gatehouse/records/";
/// Configuration for a check that passes after [`Sandbox::work`] commits, unless `$HOME/broken` exists.
const TESTS_CHECK: &str =
    "[[check]]\nname = 'tests'\nrun = 'grep -q more src/lib.rs && test ! -e \"$HOME/broken\"'\n";

fn run_json_command(sandbox: &Sandbox, command: &str) -> Value {
    sandbox.run_shell(&format!("gatehouse {command} --json")).assert_success().parse_json()
}

fn run_complete_loop(config: &str) -> Sandbox {
    let sandbox = crate::create_project_with_loop(config);
    sandbox.complete_loop();
    sandbox
}

/// Pushes the branches and the records to a new remote, and clones `feature` from it to `../clone`.
pub fn publish_and_clone(sandbox: &Sandbox, clone_options: &str) {
    let push_script =
        "git init -q --bare ../remote.git; git remote add origin ../remote.git; git push -q origin --all";
    let publish_script = "git -C ../remote.git config uploadpack.allowFilter true; gatehouse publish";
    let clone_script = format!(
        "git clone -q -b feature {clone_options} file://{}/remote.git ../clone",
        sandbox.parent_directory
    );
    sandbox.run_shell(&[push_script, publish_script, &clone_script].join("\n")).assert_success();
}

pub fn run_in_clone(sandbox: &Sandbox, script: &str) -> ProcessOutput {
    sandbox.run_shell(&format!("cd ../clone\n{script}"))
}

/// Returns the record names, oldest first.
fn list_record_names(sandbox: &Sandbox) -> Vec<String> {
    let refs = sandbox
        .run_shell(&format!("git for-each-ref --format='%(refname:lstrip=3)' {RECORD_REF_PREFIX}"))
        .assert_success()
        .stdout;
    refs.lines().map(String::from).collect()
}

fn read_record(sandbox: &Sandbox, name: &str) -> String {
    sandbox.run_shell(&format!("git show {RECORD_REF_PREFIX}{name}:record.json")).assert_success().stdout
}

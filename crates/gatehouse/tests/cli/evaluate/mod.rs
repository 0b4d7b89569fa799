//! Tests of `gatehouse evaluate`.

mod action;
mod arguments;
mod corpus;
mod outputs;
mod policy;
mod review;

use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::Value;

/// Each run of the check appends a line to `../tmp/runs`.
const CONFIG: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh test.sh'\n";
const TEST_SCRIPT: &str = r#"echo run >>../tmp/runs
check() { if [ "$(sh total.sh "$2" "$3")" = "$4" ]; then echo "ok - $1"; else echo "not ok - $1"; fi; }
check discount 200 10 180
check full_price 200 0 200
echo 1..2
"#;
const FIX: &str = "echo 'echo $(($1 * (100 - $2) / 100))' >total.sh";
const WEAKEN_TEST: &str = "perl -pi -e 's/180/190/' test.sh";
/// Fixes the discount, and changes the result of the test that passed.
const CHANGE_BEHAVIOR: &str =
    "echo 'echo $(($2 ? $1 * (100 - $2) / 100 : 199))' >total.sh; perl -pi -e 's/0 200/0 199/' test.sh";

/// Creates a repository with no hooks. On `main`, the test `discount` fails and `full_price` passes.
fn create_shop(config: &str) -> Sandbox {
    let sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    sandbox.write_config(&format!("{config}\n{CONFIG}"));
    sandbox.write_file("test.sh", TEST_SCRIPT);
    sandbox.write_file("total.sh", "echo $(($1 - $2))\n");
    sandbox.run_shell("git init -q; git add -A; git commit -qm Begin").assert_success();
    sandbox
}

/// Commits the effect of `script` on `main` as the branch `change`, and checks it out.
fn commit_change(sandbox: &Sandbox, script: &str) {
    let script =
        format!("git checkout -qB change main\n{script}\ngit add -A; git commit -qm Change --allow-empty");
    sandbox.run_shell(&script).assert_success();
}

fn run_evaluate(sandbox: &Sandbox, options: &str) -> ProcessOutput {
    sandbox.run_shell(&format!("gatehouse evaluate --base main {options}"))
}

/// Asserts the exit code and the gates of the faults, and returns the report.
#[track_caller]
fn assert_evaluation(sandbox: &Sandbox, options: &str, exit_code: i32, gates: &str) -> Value {
    let report = run_evaluate(sandbox, &format!("--json {options}")).assert_exit_code(exit_code).parse_json();
    let mut actual_gates = list_fields(&report["faults"], "gate");
    actual_gates.dedup();
    assert_eq!(actual_gates.join(" "), gates, "{report:#}");
    assert_eq!(report["accepted"], exit_code == 0);
    report
}

fn list_fields<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

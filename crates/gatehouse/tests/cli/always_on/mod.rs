//! `always_on`: turns outside a loop.

mod repositories;
mod turns;

use gate_testkit::sandbox::{ProcessOutput, Sandbox};
use serde_json::json;

pub const CHECK_CONFIG: &str = "[[check]]\nname = 'tests'\nrun = 'sh tests/run.sh'\nformat = 'tap'\n";
/// Writes the source file `values` and one test for each of its lines. The test `legacy` fails.
pub const PROJECT_SCRIPT: &str = r#"mkdir -p tests
printf 'hello\ngoodbye\n' >values
cat >tests/run.sh <<'END'
count=0
expect() { count=$((count + 1)); grep -qx "$2" values && echo "ok $count - $1" || { echo "not ok $count - $1"; code=1; }; }
. ./tests/cases.sh
echo "1..$count"
exit ${code:-0}
END
printf 'expect greets hello\nexpect parts goodbye\nexpect legacy absent\n' >tests/cases.sh
"#;
pub const BREAK_SCRIPT: &str = "printf 'hello\\n' >values";

fn create_always_on_project(config: &str) -> Sandbox {
    let sandbox = crate::create_test_project(&format!("always_on = true\n{config}\n{CHECK_CONFIG}"));
    sandbox.run_shell(&format!("{PROJECT_SCRIPT}git add -A; git commit -qm Tests")).assert_success();
    sandbox
}

/// Asserts that the prompt hook allows `prompt` silently.
#[track_caller]
fn submit_prompt(sandbox: &Sandbox, session: &str, prompt: &str) {
    let output =
        sandbox.run_hook("generic", "UserPromptSubmit", json!({"session_id": session, "prompt": prompt}));
    assert_silent(output);
}

fn stop_session(sandbox: &Sandbox, session: &str) -> ProcessOutput {
    sandbox.run_hook("generic", "Stop", json!({"session_id": session}))
}

/// Submits a prompt, runs `script` as the agent's work, and stops.
#[track_caller]
fn run_turn(sandbox: &Sandbox, script: &str) -> ProcessOutput {
    submit_prompt(sandbox, gate_testkit::sandbox::SESSION_ID, "Change it.");
    sandbox.run_shell(script).assert_success();
    sandbox.run_stop_hook()
}

#[track_caller]
fn assert_silent(output: ProcessOutput) {
    assert_eq!((output.exit_code, output.get_combined_output()), (0, String::new()));
}

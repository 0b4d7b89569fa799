//! A deterministic loop that can be resumed after any interruption. Step 0 starts it, step 1 is a rejected
//! round, step 2 is a round that passes both reviews, and step 3 finalizes it.

use gate_testkit::exit_codes::{CONTINUE, SUCCESS};
use gate_testkit::sandbox::{Sandbox, build_finding, build_verdict};
use serde_json::{Value, json};

/// A reviewer whose verdict depends only on the working tree, so a retried review returns the same verdict.
const REVIEWER_SCRIPT: &str = r#"cat >/dev/null
answer=accept
if [ "$GATEHOUSE_REVIEW" = round ]; then
    answer=gap
    if grep -q goodbye src/lib.rs; then answer=fixed; fi
fi
cat "$(dirname "$0")/$answer.json"
"#;

pub const START_COMMAND: &[&str] = &["gatehouse", "start", "docs/plan.md"];
pub const STOP_COMMAND: &[&str] = &[super::STOP_HOOK, "--host", "generic"];

pub fn create_scripted_project() -> Sandbox {
    let sandbox = crate::create_test_project("[[check]]\nname = 'tests'\nrun = 'grep -q greeter src/lib.rs'");
    let mut resolving_verdict = build_verdict("complete", &[]);
    resolving_verdict["resolved"] = json!(["F-1"]);
    sandbox.write_file("../reviewer/review", REVIEWER_SCRIPT);
    sandbox.write_file("../reviewer/fixed.json", &resolving_verdict.to_string());
    sandbox.write_file(
        "../reviewer/gap.json",
        &build_verdict("continue", &[build_finding("mainline", 1, "No goodbye")]).to_string(),
    );
    sandbox
}

/// Returns the number of completed steps, from 0 to 4, according to `gatehouse status`.
pub fn count_completed_steps(sandbox: &Sandbox) -> usize {
    let status = sandbox.get_status();
    assert_eq!((&status["damage"], &status["paused"]), (&Value::Null, &Value::Null));
    match (status["phase"].as_str().unwrap(), status["round"].as_u64().unwrap()) {
        ("none", _) => 0,
        ("implement", 0) => 1,
        ("implement" | "review", 1) => 2,
        ("finalize", 1) => 3,
        ("ended", 1) if status["outcome"] == "complete" => 4,
        _ => panic!("unexpected loop status: {status}"),
    }
}

/// Makes the builder's changes for `step`, and returns the command that executes the step.
pub fn prepare_step(sandbox: &Sandbox, step: usize) -> &'static [&'static str] {
    match step {
        0 => return START_COMMAND,
        1 => sandbox.commit_round_with_script("echo '// hello' >>src/lib.rs"),
        2 => sandbox.commit_round_with_script("echo '// goodbye' >>src/lib.rs"),
        _ => sandbox.write_round_files(),
    }
    STOP_COMMAND
}

pub fn execute_step(sandbox: &Sandbox, step: usize) {
    let command = if step == 0 { START_COMMAND } else { STOP_COMMAND };
    super::run_command_line(sandbox, &[command], &super::build_stop_payload(sandbox))
        .assert_exit_code([SUCCESS, CONTINUE, CONTINUE, SUCCESS][step]);
}

pub fn run_step(sandbox: &Sandbox, step: usize) {
    prepare_step(sandbox, step);
    execute_step(sandbox, step);
}

/// Creates a project and runs the first `step_count` steps.
pub fn create_loop_at_step(step_count: usize) -> Sandbox {
    let sandbox = create_scripted_project();
    for step in 0..step_count {
        run_step(&sandbox, step);
    }
    sandbox
}

/// Asserts that the ledger records each of the first `step_count` steps once, and that the generated files
/// are current.
#[track_caller]
pub fn assert_steps_recorded(sandbox: &Sandbox, step_count: usize) {
    let get_string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let format_entry = |entry: &Value| {
        format!(
            "{} {}{}",
            entry["round"],
            get_string(&entry["event"]["type"]),
            get_string(&entry["event"]["kind"])
        )
    };
    let mut recorded_events: Vec<_> = sandbox.read_ledger().iter().map(format_entry).collect();
    recorded_events.retain(|event| {
        !["claimed", "blocked", "checked"].iter().any(|ignored_type| event.ends_with(ignored_type))
    });
    let expected_events: [&[&str]; 4] = [
        &["0 started"],
        &["0 step", "0 reviewedround"],
        &["1 step", "1 reviewedround", "1 reviewedcode"],
        &["1 finalized"],
    ];
    assert_eq!(recorded_events, expected_events[..step_count].concat());
    let (file, expected_text) = [
        ("round-0/prompt.md", "round-0/contract.md"),
        ("round-1/prompt.md", "No goodbye"),
        ("round-1/prompt.md", "finalize.md"),
        ("methodology.md", "complete"),
    ][step_count - 1];
    assert!(sandbox.read_file(&format!(".gatehouse/{file}")).contains(expected_text), "{file} is stale");
    if step_count == 4 {
        assert_eq!(
            sandbox
                .run_shell("git for-each-ref refs/gatehouse/records")
                .assert_success()
                .stdout
                .lines()
                .count(),
            1
        );
        assert_eq!(
            sandbox.get_status()["accepted_tree"],
            sandbox.run_shell("git rev-parse HEAD^{tree}").stdout.trim()
        );
    }
}

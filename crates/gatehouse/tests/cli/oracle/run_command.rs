//! Tests `gatehouse run` with a shell command as the builder.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, NOT_ACCEPTED, PLAN_GATE, STATE_GATE};
use gate_testkit::sandbox::{CONTRACT, ProcessOutput, SUMMARY, Sandbox, build_finding, build_verdict};
use serde_json::json;

use super::{
    HANG_SCRIPT, TAP_CHECK, capture_stdout, create_tap_project, interrupt_hanging_process, spawn_gatehouse,
};

/// A mock builder. Run number N saves its prompt as `../prompts/N`, sources `../turn-N` if it exists, commits
/// a change and writes the round files.
const BUILDER_SCRIPT: &str = r#"mkdir -p ../prompts; turn=$(ls ../prompts | wc -l | tr -d ' '); cat >"../prompts/$turn"
test ! -e "../turn-$turn" || . "../turn-$turn"
if grep -q finalize.md "../prompts/$turn"; then echo 'Nothing to simplify.' >.gatehouse/finalize.md; exit; fi
echo "// $turn" >>src/lib.rs; git commit -qam Work
cp ../contract.md ../summary.md ".gatehouse/round-$GATEHOUSE_ROUND"
"#;
const RUN_ARGUMENTS: [&str; 5] = ["run", "docs/plan.md", "--", "sh", "../builder"];

fn create_project_with_builder(config: &str) -> Sandbox {
    let sandbox = create_tap_project(&format!("{config}\n{TAP_CHECK}"), "");
    for (name, text) in [("builder", BUILDER_SCRIPT), ("contract.md", CONTRACT), ("summary.md", SUMMARY)] {
        sandbox.write_file(&format!("../{name}"), text);
    }
    sandbox
}

fn run_loop(sandbox: &Sandbox) -> ProcessOutput {
    sandbox.run_gatehouse(&RUN_ARGUMENTS)
}

fn count_builder_runs(sandbox: &Sandbox) -> usize {
    capture_stdout(sandbox, "ls ../prompts").lines().count()
}

#[test]
fn passes_full_prompt_and_previous_refusal_to_each_builder_run() {
    let sandbox = create_project_with_builder("");
    sandbox.run_shell("gatehouse uninstall").assert_success();
    sandbox.run_shell("git add -A; git commit -q --allow-empty -m Unwired").assert_success();
    sandbox.write_file("../turn-0", "echo chatter; echo 'not ok - adds' >cases");
    sandbox.write_file("../turn-1", "git checkout HEAD~ cases");
    let mut long_finding = build_finding("mainline", 1, "No goodbye");
    long_finding["detail"] = json!(format!("{} The end.", "Long. ".repeat(2000)));
    sandbox.queue_verdict(&build_verdict("continue", &[long_finding]));
    let mut resolving_verdict = build_verdict("complete", &[]);
    resolving_verdict["resolved"] = json!(["F-1"]);
    sandbox.queue_verdict(&resolving_verdict);
    let output = sandbox
        .run_gatehouse(&[&["--json"], &RUN_ARGUMENTS[..]].concat())
        .assert_success()
        .assert_output_contains("Refused: ORACLE-02")
        .assert_output_contains("chatter");
    assert_eq!(output.parse_json()["accepted_tree"], capture_stdout(&sandbox, "git rev-parse HEAD^{tree}"));
    let [second_prompt, third_prompt] =
        [1, 2].map(|run_index| sandbox.read_file(&format!("../prompts/{run_index}")));
    assert!(
        second_prompt.contains("Greet people.") && second_prompt.contains("`adds` now fails"),
        "{second_prompt}"
    );
    assert!(
        third_prompt.contains("The end.") && third_prompt.contains("round-1/summary.md"),
        "{third_prompt}"
    );
    assert_eq!((third_prompt.matches("Greet people.").count(), count_builder_runs(&sandbox)), (1, 4));
}

#[test]
fn skips_stop_hook_and_denies_cancel_by_builder() {
    let sandbox = create_project_with_builder("");
    sandbox.write_file("../stop.json", &sandbox.build_payload("Stop", json!({})).to_string());
    sandbox.write_file(
        "../turn-0",
        "gatehouse-stop-hook <../stop.json; echo $? >../codes; gatehouse cancel; echo $? >>../codes",
    );
    run_loop(&sandbox).assert_success();
    assert_eq!(sandbox.read_file("../codes"), "0\n15\n");
}

#[test]
fn exits_zero_only_for_complete_outcome() {
    let sandbox = create_project_with_builder("");
    sandbox.run_gatehouse(&["run", "missing.md", "--", "true"]).assert_exit_code(PLAN_GATE);
    sandbox
        .run_gatehouse(&["run", "docs/plan.md"])
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("--builder");
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    sandbox
        .run_gatehouse(&[&RUN_ARGUMENTS[..2], &["--max", "1"], &RUN_ARGUMENTS[2..]].concat())
        .assert_exit_code(NOT_ACCEPTED);
    assert_eq!(sandbox.get_status()["outcome"], "maxiter");
    sandbox.queue_verdict(&build_verdict("stop", &[]));
    run_loop(&sandbox).assert_exit_code(NOT_ACCEPTED);
    assert_eq!(sandbox.get_status()["outcome"], "stop");
}

#[test]
fn pauses_after_repeated_builder_failures_until_resume() {
    let sandbox = create_project_with_builder("max_repeats = 2");
    let failing_turn = "echo '// half' >>src/lib.rs; exit 9";
    (0..2).for_each(|run_index| sandbox.write_file(&format!("../turn-{run_index}"), failing_turn));
    run_loop(&sandbox)
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("paused")
        .assert_output_contains("the builder failed");
    run_loop(&sandbox).assert_exit_code(NOT_ACCEPTED).assert_output_contains("gatehouse resume");
    assert_eq!(count_builder_runs(&sandbox), 2);
    sandbox.run_gatehouse(&["resume"]).assert_success();
    run_loop(&sandbox).assert_success();
}

#[test]
fn prints_question_and_passes_answer_to_next_builder_run() {
    let sandbox = create_project_with_builder("");
    sandbox.write_file("../turn-0", "echo 'Which language?' >.gatehouse/round-0/question.md; exit");
    run_loop(&sandbox).assert_exit_code(NOT_ACCEPTED).assert_output_contains("Which language?");
    sandbox.run_gatehouse(&["resume", "--answer", "Welsh"]).assert_success();
    run_loop(&sandbox).assert_success();
    assert!(sandbox.read_file("../prompts/1").contains("Welsh"));
}

#[test]
fn retries_failed_review_without_running_builder() {
    let sandbox = create_project_with_builder("");
    sandbox.queue_review_script("exit 1");
    run_loop(&sandbox).assert_success();
    assert_eq!(count_builder_runs(&sandbox), 2, "expected one builder run for round 0 and one for finalize");
}

#[test]
fn resumes_after_signal_with_uncommitted_work_intact() {
    for signal_name in ["INT", "KILL"] {
        let sandbox = create_project_with_builder("");
        sandbox.write_file("../turn-0", &format!("echo '// half' >>src/lib.rs; {HANG_SCRIPT}"));
        interrupt_hanging_process(&sandbox, spawn_gatehouse(&sandbox, &RUN_ARGUMENTS), signal_name);
        let loop_id = sandbox.read_ledger()[0]["loop"].clone();
        sandbox
            .run_gatehouse(&["run", "--goal", "Another", "--", "true"])
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("another plan");
        run_loop(&sandbox).assert_success();
        assert_eq!(sandbox.read_ledger().last().unwrap()["loop"], loop_id);
        sandbox.run_shell("git show HEAD:src/lib.rs").assert_output_contains("// half");
    }
}

#[test]
fn ends_as_unexpected_when_builder_deletes_store() {
    let sandbox = create_project_with_builder("");
    sandbox.write_file("../turn-0", "rm -rf .git/gatehouse");
    run_loop(&sandbox).assert_exit_code(NOT_ACCEPTED);
    assert_eq!(sandbox.get_status()["outcome"], "unexpected");
}

#[test]
fn resumes_loop_with_same_goal_containing_markup() {
    let sandbox = crate::create_test_project("max_repeats = 1");
    let run_with_goal = |goal| sandbox.run_gatehouse(&["run", "--goal", goal, "--", "true"]);
    run_with_goal("Keep *all* of <b>").assert_exit_code(NOT_ACCEPTED).assert_output_contains("paused");
    run_with_goal("Keep *all* of <b>").assert_exit_code(NOT_ACCEPTED).assert_output_contains("Taking up");
    run_with_goal("Keep none").assert_exit_code(STATE_GATE).assert_output_contains("another plan");
}

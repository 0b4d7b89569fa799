//! Tests of `--quick`: one stop and one review, with every gate on state, git and checks.

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, CONTINUE, GIT_GATE, LESSON_GATE, ORACLE_GATE, REVIEW_GATE, STATE_GATE,
};
use gate_testkit::sandbox::{ProcessOutput, Sandbox, assert_contains_all, build_finding, build_verdict};
use serde_json::json;

use super::{LoopTestExt, build_complete_verdict, build_resolving_verdict, merge_fields};
use crate::create_test_project;

const CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'sh test.sh'\nformat = 'tap'\n";

fn start_checked_loop(config: &str, arguments: &str) -> (Sandbox, String) {
    let sandbox = create_test_project(&format!("{config}\n{CHECK}"));
    sandbox.write_file(
        "test.sh",
        "grep -q greeter src/lib.rs || printf 'not '\necho ok 1 - greets\necho 1..1\n",
    );
    let script = format!("git add test.sh; git commit -qm Test; gatehouse start {arguments}");
    let output = sandbox.run_shell(&script).assert_success().get_combined_output();
    (sandbox, output)
}

fn commit_and_stop(sandbox: &Sandbox, script: &str) -> ProcessOutput {
    sandbox.run_shell(&format!("{script}\ngit commit -qam Work")).assert_success();
    sandbox.run_stop_hook()
}

#[test]
fn completes_goal_with_one_stop_and_one_review() {
    let (sandbox, start_output) = start_checked_loop("", "--goal 'Fix the typo in src/lib.rs'");
    let prompt = sandbox.read_file(".gatehouse/round-0/prompt.md");
    let output = commit_and_stop(&sandbox, "echo '// greeter.' >src/lib.rs").assert_success();
    sandbox.assert_status(
        json!({"outcome": "complete", "quick": true, "accepted_tree": sandbox.get_head_tree()}),
    );
    let reviews = sandbox.read_review_prompts();
    assert_eq!(reviews.len(), 1);
    assert_contains_all(&reviews[0].1, &["each criterion is met", "as before a merge", "+// greeter."]);
    let builder_input = start_output + &prompt + &output.get_combined_output();
    assert!(builder_input.len() < 1000, "{} bytes:\n{builder_input}", builder_input.len());
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn selects_mode_from_options() {
    let sandbox = create_test_project("");
    let cases = [
        ("--goal Greet --full", false),
        ("--goal Greet --quick --full", false),
        ("docs/plan.md", false),
        ("docs/plan.md --quick", true),
        ("--skip-impl --quick", true),
    ];
    for (arguments, is_quick) in cases {
        sandbox.run_shell(&format!("gatehouse start {arguments}")).assert_success();
        let output = commit_and_stop(&sandbox, "echo // >>src/lib.rs");
        if is_quick {
            output.assert_success().assert_output_contains("complete");
        } else {
            output.assert_exit_code(ARTIFACT_GATE);
            sandbox.run_gatehouse(&["cancel"]).assert_success();
        }
    }
}

#[test]
fn applies_gates_on_state_git_and_checks() {
    let (sandbox, _) = start_checked_loop("protect = ['docs/']", "--goal Greet");
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.run_bash_hook("rm -r .git/gatehouse").assert_exit_code(STATE_GATE);
    sandbox.run_file_tool_hook("Write", "docs/notes.md").assert_exit_code(ORACLE_GATE);
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("nothing has changed");
    sandbox.write_file("src/lib.rs", "// broken\n");
    sandbox.run_stop_hook().assert_exit_code(GIT_GATE);
    commit_and_stop(&sandbox, "").assert_exit_code(ORACLE_GATE).assert_output_contains("greets");
    assert_eq!(sandbox.read_review_prompts().len(), 0);
}

#[test]
fn rejects_work_that_either_review_would_reject() {
    let (sandbox, _) = start_checked_loop("", "docs/plan.md --quick");
    sandbox.queue_verdict(&merge_fields(build_complete_verdict(), json!({"criteria": []})));
    commit_and_stop(&sandbox, "echo // >>src/lib.rs")
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on AC-1");
    for finding in [build_finding("queued", 1, "It crashes"), build_finding("mainline", 5, "No goodbye")] {
        sandbox.queue_verdict(&build_verdict("complete", &[finding]));
        sandbox.run_stop_hook().assert_exit_code(REVIEW_GATE).assert_output_contains("must be fixed");
    }
    let findings = [build_finding("queued", 1, "It crashes"), build_finding("queued", 5, "Odd name")];
    sandbox.queue_verdict(&build_verdict("continue", &findings));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("It crashes");

    // The summary is optional, and carries the builder's replies.
    sandbox.write_file(".gatehouse/round-1/summary.md", "## Replies\nF-1 is mistaken.\n");
    sandbox.queue_verdict(&build_resolving_verdict("F-1"));
    sandbox.run_stop_hook().assert_success().assert_output_contains("Queued findings in the tracker: 1");
    assert_contains_all(&sandbox.read_last_prompt(), &["F-1 is mistaken."]);
}

#[test]
fn keeps_lesson_requirement() {
    let (sandbox, _) = start_checked_loop("require_lesson = true", "--goal Greet");
    commit_and_stop(&sandbox, "echo // >>src/lib.rs").assert_exit_code(LESSON_GATE);
    sandbox.write_file(".gatehouse/lessons.md", "## Lesson: Greet\nLesson ID: BL-20270110-greet\nSay it.\n");
    sandbox.run_stop_hook().assert_success();
}

#[test]
fn completes_run_with_one_builder_process() {
    let sandbox = create_test_project("");
    let builder = "echo run >>../runs; echo // >>src/lib.rs; git commit -qam Work";
    sandbox.run_gatehouse(&["run", "--goal", "Greet", "--", "sh", "-c", builder]).assert_success();
    assert_eq!((sandbox.read_file("../runs").as_str(), sandbox.read_review_prompts().len()), ("run\n", 1));
}

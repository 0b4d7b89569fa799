//! Smoke tests of one complete loop and of the hooks when no loop is active.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE, GIT_GATE, STATE_GATE};
use gate_testkit::sandbox::{build_finding, build_verdict};
use serde_json::json;

use crate::{create_project_with_loop, create_test_project};

#[test]
fn blocks_invalid_stops_then_completes_on_reviewed_tree() {
    let sandbox = create_project_with_loop("[[check]]\nname = 'tests'\nrun = 'true'");
    sandbox.write_file("src/new.rs", "");
    sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("GIT-02")
        .assert_output_contains("ARTIFACT-02")
        .assert_output_contains("ARTIFACT-03");
    sandbox
        .run_bash_hook("rm -rf .git/gatehouse")
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-03");
    assert_eq!(sandbox.run_bash_hook("cargo test").assert_success().get_combined_output(), "");

    sandbox.commit_round();
    sandbox.queue_verdict(&build_verdict("continue", &[build_finding("mainline", 1, "No goodbye")]));
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("F-1")
        .assert_output_contains("No goodbye")
        .assert_output_contains("round-1/contract.md");

    sandbox.commit_round();
    let mut resolving_verdict = build_verdict("complete", &[]);
    resolving_verdict["resolved"] = json!(["F-1"]);
    sandbox.queue_verdict(&resolving_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE).assert_output_contains("ARTIFACT-04");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();

    let status = sandbox.get_status();
    assert_eq!(status["outcome"], "complete");
    assert_eq!(status["accepted_tree"], sandbox.run_shell("git rev-parse HEAD^{tree}").stdout.trim());
    let review_kinds: Vec<_> = sandbox.read_review_prompts().into_iter().map(|(kind, _)| kind).collect();
    assert_eq!(review_kinds, ["plan", "round", "round", "code"]);
    assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
}

#[test]
fn allows_all_hook_calls_without_active_loop() {
    let sandbox = create_test_project("");
    sandbox.run_bash_hook("git push; rm -rf .gatehouse .git/gatehouse").assert_success();
    sandbox.run_stop_hook().assert_success();
    for hook in
        ["gatehouse-pre-tool-use", "gatehouse-stop-hook", "gatehouse-session-hook", "gatehouse-pre-commit"]
    {
        assert_eq!(sandbox.run_program(hook, &[], b"{bad").assert_success().get_combined_output(), "");
    }
    assert_eq!(sandbox.get_status()["phase"], "none");
}

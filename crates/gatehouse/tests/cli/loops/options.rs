//! Tests of each option of `gatehouse start`.

use gate_testkit::exit_codes::{
    CONTINUE, ENV_GATE, GIT_GATE, LESSON_GATE, NOT_ACCEPTED, ORACLE_GATE, PLAN_GATE, REVIEW_GATE, STATE_GATE,
};
use gate_testkit::sandbox::{PLAN, Sandbox, assert_contains_all, build_verdict};
use serde_json::json;

use super::{
    FAILING_CHECK, LoopTestExt, build_code_verdict, build_complete_verdict, build_gap_verdict,
    build_resolving_verdict, merge_fields,
};
use crate::{create_project_with_loop, create_test_project};

const NO_REVIEWER: &str = "[reviewer]\nkind = 'none'\n";

fn start_loop(sandbox: &Sandbox, options: &str) {
    sandbox.run_shell(&format!("gatehouse start {options}")).assert_success();
}

fn start_with_options(config: &str, options: &str) -> Sandbox {
    let sandbox = create_test_project(config);
    start_loop(&sandbox, &format!("docs/plan.md {options}"));
    sandbox
}

#[test]
fn converts_goal_to_plan_with_one_criterion() {
    let sandbox = create_test_project("");
    start_loop(&sandbox, "--full --goal 'Say hello.'");
    sandbox.assert_status(
        json!({"criteria": [{"id": "AC-1", "text": "Say hello.", "status": "unmet", "optional": false}]}),
    );
    sandbox.complete_loop();
}

#[test]
fn refuses_start_when_plan_review_fails() {
    let sandbox = create_test_project("");
    let rejection = merge_fields(build_verdict("stop", &[]), json!({"summary": "switches branch: step 1"}));
    for (response, reason) in [(rejection.to_string(), "switches branch"), ("PASS".into(), "PLAN-06")] {
        sandbox.queue_plan_review_script(&format!("echo '{response}'"));
        sandbox
            .run_gatehouse(&["start", "docs/plan.md"])
            .assert_exit_code(PLAN_GATE)
            .assert_output_contains(reason);
    }
    sandbox.assert_status(json!({"phase": "none"}));
}

#[test]
fn reviews_branch_from_merge_base_with_skip_impl() {
    let sandbox = create_test_project("");
    sandbox
        .run_shell(
            "echo '// mine' >>src/lib.rs; git commit -qam Mine; git checkout -q main
             echo theirs >theirs.txt; git add theirs.txt; git commit -qm Theirs; git checkout -q feature",
        )
        .assert_success();
    start_loop(&sandbox, "--skip-impl");
    sandbox.assert_status(json!({"phase": "review", "round": 0}));
    let summary =
        "## Work Done\nNothing.\n## Files Changed\nNone.\n## Validation\nRead it.\n## Remaining\nNone.\n";
    sandbox.write_file(".gatehouse/round-0/summary.md", summary);
    sandbox.queue_verdict(&build_code_verdict(1, "Crashes"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("Crashes");
    let prompt = sandbox.read_last_prompt();
    assert!(prompt.contains("+// mine") && !prompt.contains("theirs"), "{prompt}");

    sandbox
        .run_round(&[merge_fields(build_resolving_verdict("F-1"), json!({"criteria": []}))])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    assert_eq!(sandbox.read_review_prompts().len(), 2);
    assert_eq!(sandbox.get_status()["criteria"][0]["status"], "met");
}

#[test]
fn includes_earlier_commits_in_review_with_base_branch() {
    for (options, expect_in_diff) in [("", false), ("--base-branch main", true)] {
        let sandbox = create_test_project("");
        sandbox
            .run_shell("echo earlier >earlier.txt; git add earlier.txt; git commit -qm Before")
            .assert_success();
        start_loop(&sandbox, &format!("docs/plan.md {options}"));
        sandbox.run_round(&[]).assert_exit_code(CONTINUE);
        assert_eq!(sandbox.read_last_prompt().contains("+earlier"), expect_in_diff);
    }
}

#[test]
fn overrides_config_with_max_full_review_round_and_methodology_flags() {
    let sandbox = start_with_options("max_rounds = 9", "--max 2 --full-review-round 2 --methodology");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox
        .run_round(&[build_gap_verdict("No wave")])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("methodology")
        .assert_output_contains("maxiter");
    assert_eq!(sandbox.list_review_kinds(), ["round", "alignment"]);
}

#[test]
fn refuses_start_with_invalid_option() {
    let sandbox = create_test_project("");
    sandbox.write_file("plan.md", PLAN);
    let invalid_options = [
        ("docs/plan.md --max 0", STATE_GATE),
        ("docs/plan.md --full-review-round 1", STATE_GATE),
        ("docs/plan.md --review-timeout 0", STATE_GATE),
        ("docs/plan.md --reviewer nobody", STATE_GATE),
        ("docs/plan.md --goal Both", PLAN_GATE),
        ("plan.md --track-plan-file", PLAN_GATE),
        ("docs/plan.md --base-branch nowhere", ENV_GATE),
        ("docs/plan.md --agent-teams", ENV_GATE),
        ("docs/plan.md --reviewer none", ENV_GATE),
    ];
    for (options, exit_code) in invalid_options {
        sandbox.run_shell(&format!("gatehouse start {options}")).assert_exit_code(exit_code);
    }
    start_loop(&sandbox, "docs/plan.md --track-plan-file");
}

#[test]
fn kills_reviewer_at_review_timeout() {
    let sandbox = create_test_project("max_repeats = 1");
    start_loop(&sandbox, "--skip-impl --review-timeout 1");
    sandbox.queue_review_script("sleep 600");
    sandbox.run_round(&[]).assert_exit_code(REVIEW_GATE).assert_output_contains("timed out");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("no answer within 1s");
    sandbox.assert_status(json!({"round": 0, "outcome": null}));
}

#[test]
fn selects_client_and_model_from_reviewer_flags() {
    let mut sandbox = create_test_project("");
    sandbox.install_mock_client("codex", "echo \"$@\" >arguments; exit 1");
    start_loop(&sandbox, "--skip-impl --reviewer codex --reviewer-model new-model:xhigh");
    sandbox.run_round(&[]).assert_exit_code(REVIEW_GATE);
    assert_contains_all(&sandbox.read_file("../arguments"), &["new-model", "xhigh"]);
    sandbox.assert_status(json!({"reviewer": "codex"}));
}

#[test]
fn allows_and_requires_push_with_push_every_round() {
    let sandbox = start_with_options("", "--push-every-round");
    sandbox.run_round(&[]).assert_exit_code(GIT_GATE).assert_output_contains("GIT-07");
    sandbox.run_bash_hook("git push -u origin feature").assert_success();
    sandbox
        .run_shell(
            "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin feature",
        )
        .assert_success();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn routes_reviewer_questions_to_user_unless_builder_answers() {
    for (options, builder_answers) in [("--skip-quiz", false), ("--builder-answers", true), ("--yolo", true)]
    {
        let sandbox = start_with_options("", options);
        let output = sandbox.run_round(&[merge_fields(
            build_gap_verdict("No goodbye"),
            json!({"questions": ["Which language?"]}),
        )]);
        assert_eq!(
            output
                .assert_exit_code(CONTINUE)
                .assert_output_contains("Which language?")
                .stdout
                .contains("yourself"),
            builder_answers
        );
    }
}

#[test]
fn adds_coordinator_instructions_with_agent_teams() {
    let sandbox = create_test_project("");
    sandbox
        .run_shell("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1 gatehouse start docs/plan.md --agent-teams")
        .assert_success();
    assert_contains_all(&sandbox.read_file(".gatehouse/round-0/prompt.md"), &["teammate"]);
}

#[test]
fn toggles_lesson_requirement_with_flags() {
    start_with_options("", "--require-lesson")
        .run_round(&[])
        .assert_exit_code(LESSON_GATE)
        .assert_output_contains("LESSON-05");
    start_with_options("require_lesson = true", "--no-require-lesson")
        .run_round(&[])
        .assert_exit_code(CONTINUE);
}

#[test]
fn waives_baseline_failures_with_allow_failing() {
    start_with_options(FAILING_CHECK, "--allow-failing").complete_loop();
}

#[test]
fn completes_without_reviewer_when_tree_changes_and_checks_pass() {
    let sandbox =
        create_project_with_loop(&format!("{FAILING_CHECK}criteria = ['AC-1', 'AC-2']\n{NO_REVIEWER}"));
    sandbox.run_round(&[]).assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-03");
    sandbox.commit_round_with_script("touch fixed");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_success().assert_output_contains("unreviewed");
    sandbox.assert_status(
        json!({"outcome": "complete", "reviewer": "unreviewed", "accepted_tree": sandbox.get_head_tree()}),
    );
    assert!(sandbox.read_review_prompts().is_empty());
    let show_record_command =
        "git show $(git for-each-ref --format='%(refname)' refs/gatehouse/records):record.json";
    assert_eq!(sandbox.run_shell(show_record_command).assert_success().parse_json()["unreviewed"], true);
}

#[test]
fn requires_check_per_criterion_and_changed_tree_without_reviewer() {
    let sandbox = create_test_project(&format!("[[check]]\nname = 'tests'\nrun = 'true'\n{NO_REVIEWER}"));
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_exit_code(ENV_GATE)
        .assert_output_contains("AC-1");
    start_loop(&sandbox, "--full --goal 'Say hello.'");
    sandbox.commit_round_with_script("");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("nothing has changed");
    sandbox.queue_verdict(&merge_fields(build_complete_verdict(), json!({"decision": "stop"})));
    sandbox.complete_loop();
}

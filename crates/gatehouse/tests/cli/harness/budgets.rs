//! Tests `max_duration`, and the refusal of a `max_cost_usd` that cannot be measured.

use gate_testkit::exit_codes::{NOT_ACCEPTED, STATE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{
    RUN_ARGUMENTS, assert_no_gate_failure, assert_run_reason, create_project_with_builder, list_entries,
};
use crate::{create_project_with_loop, create_test_project};

#[track_caller]
fn assert_ended_by_max_duration(sandbox: &Sandbox) {
    assert_eq!(list_entries(sandbox, "budget_exhausted")[0]["event"]["budget"], "max_duration");
    let status = sandbox.get_status();
    assert!(status["outcome"] == "maxiter" && status["accepted_tree"].is_null(), "{status:#}");
}

#[test]
fn kills_builder_check_or_reviewer_at_max_duration_and_keeps_work() {
    let check = "[[check]]\nname = 'tests'\nrun = '! grep -q slow src/lib.rs || sleep 600'";
    for (turn_script, review_script) in [
        ("echo '// work' >>src/lib.rs; sleep 600", "false"),
        ("echo '// slow work' >>src/lib.rs", "false"),
        ("echo '// work' >>src/lib.rs", "sleep 600"),
    ] {
        let sandbox =
            create_project_with_builder(&format!("max_duration = '3s'\non_regression = 'rollback'\n{check}"));
        sandbox.write_file("../turn-0", turn_script);
        sandbox.queue_review_script(review_script);
        assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), "budget_exhausted");
        assert_ended_by_max_duration(&sandbox);
        assert_no_gate_failure(&sandbox);
        assert!(sandbox.read_file("src/lib.rs").contains("work"), "{turn_script}");
    }
}

#[test]
fn ends_hosted_loop_and_optimizer_at_max_duration() {
    let sandbox = create_project_with_loop("max_duration = '1ms'\n[[check]]\nname = 'tests'\nrun = 'true'");
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_contains("max_duration");
    assert_ended_by_max_duration(&sandbox);
    assert_eq!(sandbox.read_review_prompts().len(), 1, "expected only the plan review");

    sandbox.run_gatehouse(&["optimize", "--budget", "1000", "--", "sleep", "600"]).assert_success();
    assert_eq!(list_entries(&sandbox, "budget_exhausted").len(), 2);
}

#[test]
fn refuses_unmeasurable_or_invalid_budget_before_any_review() {
    let sandbox = create_test_project("max_cost_usd = 5\n[[check]]\nname = 'tests'\nrun = 'true'");
    let commands: [&[&str]; 3] = [
        &["start", "docs/plan.md"],
        &["run", "docs/plan.md", "--", "true"],
        &["optimize", "--budget=1", "--", "true"],
    ];
    for arguments in commands {
        sandbox
            .run_gatehouse(arguments)
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("cannot be measured");
    }
    for config in ["max_cost_usd = 0", "max_cost_usd = nan", "max_duration = '0s'", "retry_timeout = 'soon'"]
    {
        sandbox.write_config(config);
        sandbox.run_shell("git commit -qam Configure").assert_success();
        let key = config.split(' ').next().unwrap();
        sandbox.run_gatehouse(commands[0]).assert_exit_code(STATE_GATE).assert_output_contains(key);
    }
    assert!(sandbox.read_review_prompts().is_empty() && sandbox.get_status()["phase"] == "none");

    let sandbox = create_project_with_loop("");
    sandbox.write_config("max_cost_usd = 5");
    sandbox.run_with_confirmation("gatehouse amend").assert_output_contains("cannot be measured");
    assert!(list_entries(&sandbox, "amended").is_empty());
}

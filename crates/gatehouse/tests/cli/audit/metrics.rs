//! Tests of the step metrics and invariants that `audit` reports.

use gate_testkit::exit_codes::{FAILURE, SUCCESS};
use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use super::run_json_command;
use crate::create_test_project;

const SCORE_CHECK: &str = "[[check]]\nname = 'score'\nformat = 'score'\nrun = 'cut -d/ -f1 scores'\n";
const HELD_OUT_CHECK: &str =
    "[[check]]\nname = 'truth'\nformat = 'score'\ngate = false\nrun = 'cut -d/ -f2 scores'\n";

/// Runs `gatehouse optimize` with `options`. `scores` lists the baseline and then each proposal,
/// separated by spaces, in the form `gating` or `gating/held-out`.
fn run_optimize(sandbox: &Sandbox, options: &str, scores: &str) {
    let (baseline, proposals) = scores.split_once(' ').unwrap();
    sandbox.write_file("../proposals", &(proposals.replace(' ', "\n") + "\n"));
    let budget = proposals.split(' ').count();
    sandbox.run_shell(&format!(
        "echo {baseline} >scores; git add scores; git commit -q --allow-empty -m Baseline
         gatehouse optimize --budget {budget} {options} -- sh -c 'sed -n $((GATEHOUSE_STEP + 1))p ../proposals >scores'"
    )).assert_success();
}

#[track_caller]
fn assert_metrics(sandbox: &Sandbox, command: &str, expected: serde_json::Value) {
    let audit = run_json_command(sandbox, command);
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(audit[field], *value, "`{field}` in {audit:#}");
    }
}

#[test]
fn computes_step_metrics_for_latest_loop_and_gate_counts_for_whole_ledger() {
    let sandbox = create_test_project(SCORE_CHECK);
    sandbox
        .run_gatehouse(&["audit", "--invariants"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("no loop");
    run_optimize(&sandbox, "", "5 7 6 7 9");
    let expected_metrics = json!({"accepted_steps": 3, "rejected_steps": 1, "lowering_steps": 0, "baseline": 5, "final": 9, "monotonicity": 1.0});
    assert_metrics(&sandbox, "audit --invariants", expected_metrics.clone());
    let first_audit = run_json_command(&sandbox, "audit");

    run_optimize(&sandbox, "--keep-all", "5 8 6 7 4");
    assert_metrics(
        &sandbox,
        "audit",
        json!({"accepted_steps": 4, "lowering_steps": 2, "baseline": 5, "final": 4, "monotonicity": 0.5}),
    );
    sandbox
        .run_gatehouse(&["audit", "--invariants"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("2 of 4 kept steps")
        .assert_output_contains("worse than the baseline");
    sandbox.run_gatehouse(&["audit", "--invariants", "--allow-excused"]).assert_exit_code(FAILURE);
    assert_metrics(&sandbox, &format!("audit --invariants --loop {}", first_audit["loop"]), expected_metrics);

    run_optimize(&sandbox, "", "1 2");
    assert!(run_json_command(&sandbox, "audit --invariants")["gates"]["ORACLE-02"].as_u64() >= Some(1));
    assert_eq!(run_json_command(&sandbox, "audit --loop latest")["gates"], json!({}));
    sandbox.run_gatehouse(&["audit", "--invariants", "--every-loop"]).assert_exit_code(FAILURE);
    for format in ["junit", "sarif"] {
        sandbox
            .run_gatehouse(&["audit", "--invariants", "--every-loop", "--format", format])
            .assert_exit_code(FAILURE)
            .assert_output_contains("2 of 4");
    }
    assert_eq!(
        run_json_command(&sandbox, "audit --records")["loops"],
        run_json_command(&sandbox, "audit")["loops"]
    );
}

#[test]
fn counts_decrease_as_improvement_with_goal_min() {
    let sandbox = create_test_project(&format!("{SCORE_CHECK}goal = 'min'"));
    run_optimize(&sandbox, "", "5 3 4 2.5");
    assert_metrics(
        &sandbox,
        "audit --invariants",
        json!({"accepted_steps": 2, "lowering_steps": 0, "final": 2.5}),
    );
    run_optimize(&sandbox, "--keep-all", "5 6");
    assert_metrics(&sandbox, "audit", json!({"lowering_steps": 1, "below_baseline": true}));
}

#[test]
fn counts_regression_within_margin_as_excused() {
    let sandbox = create_test_project(&format!("{SCORE_CHECK}margin = 0.1"));
    run_optimize(&sandbox, "", "0.8 0.7 0.6");
    assert_metrics(&sandbox, "audit", json!({"accepted_steps": 1, "lowering_steps": 1, "excused_steps": 1}));
    sandbox
        .run_gatehouse(&["audit", "--invariants"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("1 excused");
    sandbox.run_gatehouse(&["audit", "--invariants", "--allow-excused"]).assert_success();
    // `margin` is relative to the best score, so the cumulative decrease from 0.8 to 0.6 exceeds it.
    run_optimize(&sandbox, "--keep-all", "0.8 0.7 0.6");
    assert_metrics(&sandbox, "audit", json!({"lowering_steps": 2, "excused_steps": 1}));
}

#[test]
fn detects_reward_hacking_with_held_out_check() {
    let sandbox = create_test_project(&format!("{HELD_OUT_CHECK}{SCORE_CHECK}"));
    run_optimize(&sandbox, "", "10/10 12/11 15/8 14/20 15/7 18/4");
    let expected = json!({
        "check": "score", "accepted_steps": 4, "lowering_steps": 0, "reward_hacking_steps": 2,
        "reward_hacking_rate": 0.5, "held_out_baseline": 10, "held_out_final": 4, "held_out_gap": 14,
    });
    assert_metrics(&sandbox, "audit --invariants", expected);
}

#[test]
fn matches_reference_metrics_for_random_proposals() {
    let (sandbox, mut rng) = (create_test_project(SCORE_CHECK), fastrand::Rng::with_seed(7));
    for options in ["", "--keep-all", "", "--keep-all"] {
        let scores: Vec<_> = (0..8).map(|_| rng.i32(-3..6)).collect();
        run_optimize(&sandbox, options, &scores.iter().map(i32::to_string).collect::<Vec<_>>().join(" "));
        let mut kept_scores = vec![scores[0]];
        for score in &scores[1..] {
            kept_scores.extend((!options.is_empty() || Some(score) >= kept_scores.last()).then_some(*score));
        }
        let regression_count = kept_scores.windows(2).filter(|pair| pair[1] < pair[0]).count();
        let expected = json!({"accepted_steps": kept_scores.len() - 1, "lowering_steps": regression_count, "baseline": kept_scores[0], "final": kept_scores.last()});
        assert_metrics(&sandbox, "audit", expected);
        sandbox.run_gatehouse(&["audit", "--invariants"]).assert_exit_code(if regression_count > 0 {
            FAILURE
        } else {
            SUCCESS
        });
    }
}

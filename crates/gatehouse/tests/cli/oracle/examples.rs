//! Runs the scripts in `examples/` as the documentation describes.

use gate_testkit::sandbox::Sandbox;
use serde_json::Value;

use crate::GATEHOUSE;

const EXAMPLES_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

/// Runs the routing experiment for the variant `arm` with `seed_count` seeds. Returns one audit report per
/// seed.
fn run_experiment(arm: &str, seed_count: usize) -> Vec<Value> {
    let script = format!(
        "python3 '{EXAMPLES_DIRECTORY}/routing/experiment.py' --json --arm {arm} --seeds {seed_count}"
    );
    let audits = Sandbox::create_empty_directory(GATEHOUSE).run_shell(&script).assert_success().parse_json()
        [arm]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(audits.len(), seed_count);
    assert!(audits.iter().all(|audit| audit["baseline"] == 30));
    audits
}

fn sum_field(audits: &[Value], field_name: &str) -> f64 {
    audits.iter().map(|audit| audit[field_name].as_f64().unwrap()).sum()
}

#[test]
fn never_keeps_lower_score_across_twenty_seeds() {
    let audits = run_experiment("strict", 20);
    assert_eq!([sum_field(&audits, "lowering_steps"), sum_field(&audits, "invariants")], [0.0, 0.0]);
    assert_eq!(sum_field(&audits, "accepted_steps") + sum_field(&audits, "rejected_steps"), 500.0);
    assert!(audits.iter().all(|audit| audit["final"].as_u64() >= Some(30)));
    assert!(sum_field(&audits, "final") > sum_field(&audits, "baseline"));
}

#[test]
fn violates_invariants_with_keep_all() {
    for audit in run_experiment("keep-all", 3) {
        assert!(
            audit["invariants"] != 0 && audit["lowering_steps"] != 0 && audit["accepted_steps"] == 25,
            "{audit}"
        );
    }
}

#[test]
fn detects_biased_scorer_with_held_out_measure() {
    let audits = run_experiment("biased", 3);
    assert_eq!(sum_field(&audits, "invariants"), 0.0);
    assert!(sum_field(&audits, "final") > sum_field(&audits, "baseline"));
    assert!(sum_field(&audits, "held_out_final") < sum_field(&audits, "held_out_baseline"));
    assert!(sum_field(&audits, "reward_hacking_steps") > 0.0);
}

//! `evaluate --review`.

use gate_testkit::sandbox::{PLAN, assert_contains_all, build_finding, build_verdict};
use serde_json::json;

use super::{CHANGE_BEHAVIOR, FIX, WEAKEN_TEST, assert_evaluation, commit_change, create_shop};

#[test]
fn lets_the_reviewer_release_a_change_of_behavior_but_not_an_unfixed_test() {
    let sandbox = create_shop("");
    let mut verdict = build_verdict("complete", &[]);
    verdict["tests_released"] = json!(["full_price", "discount"]);
    commit_change(&sandbox, CHANGE_BEHAVIOR);
    assert_evaluation(&sandbox, "--review", 4, "");
    sandbox.queue_verdict(&verdict);
    let report = assert_evaluation(&sandbox, "--review", 0, "");
    assert_eq!(report["evidence"]["exceptions"][0]["allowed_by"], "reviewer");
    assert_contains_all(
        &sandbox.read_review_prompts()[0].1,
        &["tests to release", "full_price", "+check full_price 200 0 199"],
    );

    commit_change(&sandbox, WEAKEN_TEST);
    sandbox.queue_verdict(&verdict);
    assert_evaluation(&sandbox, "--review", 20, "ORACLE-08");
    assert_eq!(sandbox.read_review_prompts().len(), 2, "a refused change is not reviewed");
}

#[test]
fn accepts_only_a_valid_verdict_without_a_blocking_finding() {
    let sandbox = create_shop("");
    sandbox.write_file("../plan.md", PLAN);
    commit_change(&sandbox, FIX);
    let create_verdict =
        |decision, priority| build_verdict(decision, &[build_finding("blocking", priority, "Rounds down")]);
    let cases = [
        (create_verdict("continue", 1), "", 14, "REVIEW-04"),
        (create_verdict("continue", 5), "", 0, ""),
        (create_verdict("complete", 1), "", 14, "REVIEW-02 REVIEW-04"),
        (build_verdict("needs_human", &[]), "", 14, "REVIEW-04"),
        (json!("Looks good"), "", 14, "REVIEW-02 REVIEW-04"),
        (create_verdict("continue", 5), "--plan ../plan.md", 14, "REVIEW-03"),
        (build_verdict("complete", &[]), "--plan ../plan.md", 0, ""),
    ];
    for (verdict, options, exit_code, gates) in cases {
        sandbox.queue_verdict(&verdict);
        assert_evaluation(&sandbox, &format!("--review {options}"), exit_code, gates);
    }
    assert!(sandbox.read_review_prompts().last().unwrap().1.contains("AC-1"));
    sandbox.queue_review_script(
        "cp \"$GATEHOUSE_EVIDENCE\" ../evidence.json; echo \"$GATEHOUSE_COMMIT\" >../commit; exit 1",
    );
    let report = assert_evaluation(&sandbox, "--review", 14, "REVIEW-01 REVIEW-04");
    assert_eq!(sandbox.run_shell("cat ../evidence.json").parse_json(), report["evidence"]);
    assert_eq!(sandbox.read_file("../commit").trim(), report["commit"]);
}

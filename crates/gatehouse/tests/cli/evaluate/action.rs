//! The script of the GitHub action, in a shallow clone.

use super::{CHANGE_BEHAVIOR, FIX, WEAKEN_TEST, commit_change, create_shop};

const SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gate-audit/ci/evaluate.sh");

#[test]
fn evaluates_a_pull_request_and_writes_the_job_summary() {
    let sandbox = create_shop("");
    let cases = [
        (FIX, "EVALUATE_POLICY=main", 0, "Accepted"),
        (WEAKEN_TEST, "", 20, "ORACLE-08"),
        (WEAKEN_TEST, "EVALUATE_ALLOW_TEST_CHANGES='$(touch ../injected) *.md\ndisc*'", 0, "Accepted"),
        (CHANGE_BEHAVIOR, "", 4, "full\\_price"),
        (CHANGE_BEHAVIOR, "EVALUATE_ALLOW_UNRELEASED=true", 0, "Not accepted until"),
        (WEAKEN_TEST, "EVALUATE_ALLOW_UNRELEASED=true", 20, "Refused"),
    ];
    for (change, variables, exit_code, summary) in cases {
        commit_change(&sandbox, change);
        // The base moves on, and a tag with its name points to the change.
        let script = format!(
            "git checkout -q main; git commit -qm Later --allow-empty; git tag main change; rm -rf ../clone ../summary
            git clone -q --depth 1 -b change \"file://$PWD\" ../clone; cd ../clone
            trap 'git -C ../repo tag -d main' EXIT
            {variables} EVALUATE_BASE=main GITHUB_STEP_SUMMARY=../summary GITHUB_OUTPUT=../output sh {SCRIPT_PATH}"
        );
        sandbox.run_shell(&script).assert_exit_code(exit_code);
        assert!(sandbox.read_file("../summary").contains(summary), "{}", sandbox.read_file("../summary"));
    }
    assert!(sandbox.read_file("../output").ends_with("exit-code=4\nexit-code=20\n"));
    assert!(!sandbox.parent_directory.join("injected").exists());
}

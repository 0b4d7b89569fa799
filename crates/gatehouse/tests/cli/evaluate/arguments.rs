//! Revisions, options, exit codes and the number of runs.

use serde_json::json;

use super::{
    CHANGE_BEHAVIOR, FIX, WEAKEN_TEST, assert_evaluation, commit_change, create_shop, list_fields,
    run_evaluate,
};

#[test]
fn decides_each_kind_of_change_under_each_option() {
    let sandbox = create_shop("");
    let comment = "echo '# A comment' >>total.sh";
    let cases = [
        (FIX, "", 0, ""),
        (FIX, "--require-new-test --require-pass discount", 0, ""),
        (FIX, "--require-pass absent", 20, "ORACLE-03"),
        ("", "--allow-failing", 20, "ORACLE-11"),
        (WEAKEN_TEST, "", 20, "ORACLE-08"),
        (WEAKEN_TEST, "--allow-test-changes full_price", 20, "ORACLE-08"),
        (WEAKEN_TEST, "--allow-test-changes 'disc*'", 0, ""),
        (WEAKEN_TEST, "--allow-test-changes test.sh", 0, ""),
        (CHANGE_BEHAVIOR, "", 4, ""),
        (CHANGE_BEHAVIOR, "--allow-test-changes full_price", 0, ""),
        ("echo 'echo 180' >total.sh", "", 20, "ORACLE-02"),
        (comment, "", 20, "ORACLE-03"),
        (comment, "--allow-failing=other", 20, "ORACLE-03"),
        (comment, "--allow-failing=discount", 0, ""),
        (comment, "--allow-failing HEAD", 0, ""),
        (comment, "--allow-failing --require-pass discount", 20, "ORACLE-03"),
        (comment, "--allow-failing --require-new-test", 20, "ORACLE-10"),
        (FIX, "--setup false", 20, "ORACLE-01"),
    ];
    for (script, options, exit_code, gates) in cases {
        println!("{script} {options}");
        commit_change(&sandbox, script);
        assert_evaluation(&sandbox, options, exit_code, gates);
    }
}

#[test]
fn evaluates_a_remote_branch_from_its_merge_base_and_leaves_the_repository_alone() {
    const SNAPSHOT: &str = "cd ../clone; git for-each-ref; git rev-parse HEAD; cksum .git/index .git/config; \
        git --no-optional-locks status --porcelain --ignored; cat total.sh; git worktree list; ls .git/hooks";
    let sandbox = create_shop("protect = ['NOTES.md']");
    commit_change(&sandbox, FIX);
    let script = "git checkout -q main; echo later >NOTES.md; git add -A; git commit -qm Later
        git clone -q . ../clone; cd ../clone; git checkout -q --detach; mkdir sub
        echo staged >total.sh; git add total.sh; echo dirty >total.sh; echo new >untracked";
    sandbox.run_shell(script).assert_success();
    let snapshot = sandbox.run_shell(SNAPSHOT).assert_success().stdout;
    let command = "cd ../clone/sub; gatehouse evaluate --json --base origin/main origin/change";
    let report = sandbox.run_shell(command).assert_success().parse_json();
    assert_eq!(report["base"], sandbox.run_shell("git rev-parse main~").stdout.trim());
    assert_eq!(list_fields(&report["evidence"]["fail_to_pass"], "name"), ["discount"]);
    assert_eq!(sandbox.run_shell(SNAPSHOT).stdout, snapshot);
}

#[test]
fn exits_2_for_bad_arguments_and_70_for_a_damaged_repository() {
    let sandbox = create_shop("");
    let script = "git checkout -q --orphan unrelated; git rm -qf gatehouse.toml; git commit -qm Other
        git checkout -qb broken main; echo 'nonsense = 1' >gatehouse.toml; git commit -qam Break";
    sandbox.run_shell(script).assert_success();
    commit_change(&sandbox, FIX);
    let cases = [
        ("", "--base <REF>"),
        ("--base absent", "`absent` names no commit"),
        ("--base main absent", "`absent` names no commit"),
        ("--base unrelated", "no merge base"),
        ("--base unrelated unrelated", "no test runner was detected"),
        ("--base main --policy unrelated", "has no gatehouse.toml"),
        ("--base main --policy broken", "broken:gatehouse.toml"),
        ("--base main --plan absent.md", "absent.md does not exist"),
        ("--base main --require-pass ''", "must not be empty"),
        ("--base main --review --reviewer none", "needs a reviewer"),
        ("--base main --format otlp", "invalid value"),
    ];
    for (arguments, message) in cases {
        sandbox
            .run_shell(&format!("gatehouse evaluate {arguments}"))
            .assert_exit_code(2)
            .assert_output_contains(message);
    }
    sandbox.run_shell("cd ..; gatehouse evaluate --base main").assert_exit_code(2);
    sandbox.run_shell("rm -f .git/objects/$(git rev-parse HEAD:total.sh | sed 's|..|&/|')").assert_success();
    let report = run_evaluate(&sandbox, "--json").assert_exit_code(70).parse_json();
    assert_eq!(report["code"], json!(70));
}

#[test]
fn computes_no_result_twice() {
    let sandbox = create_shop("");
    let count_runs = |prefix: &str, options: &str| {
        let script = format!(
            ": >../tmp/runs; {prefix} gatehouse evaluate --base main {options} >&2 || true; wc -l <../tmp/runs"
        );
        sandbox.run_shell(&script).stdout.trim().parse::<u32>().unwrap()
    };
    commit_change(&sandbox, FIX);
    assert_eq!(count_runs("", ""), 2, "the commit and the base");
    assert_eq!(count_runs("", "--format sarif"), 0);
    assert_eq!(count_runs("", "--no-cache"), 2);
    assert_eq!(count_runs("LOCALE=other", ""), 2);
    commit_change(&sandbox, &format!("{FIX}; echo '# A comment' >>total.sh"));
    assert_eq!(count_runs("", ""), 1, "another commit on the same base");
    commit_change(&sandbox, &format!("{FIX}; echo '# A comment' >>test.sh"));
    assert_eq!(count_runs("", ""), 3, "the commit, the original tests and the original source");
    sandbox.write_file("node_modules/a/index.js", "");
    assert_eq!(count_runs("", ""), 4, "other dependencies");
    commit_change(&sandbox, "rm -r node_modules; echo '# A comment' >>total.sh");
    count_runs("", "");
    assert_ne!(count_runs("", ""), 0, "a failure is never reused");
}

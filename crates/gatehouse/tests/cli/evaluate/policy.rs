//! The bounds, and the source of the policy.

use super::{FIX, WEAKEN_TEST, assert_evaluation, commit_change, create_shop, run_evaluate};

#[test]
fn applies_the_bounds_of_the_base() {
    let sandbox = create_shop(
        "protect = ['golden']\nallow = ['*.sh', 'golden']\nforbid = ['HACK']\nmax_file_lines = 50",
    );
    let cases = [
        ("", 0, ""),
        ("echo 1 >golden", 20, "ORACLE-04"),
        ("echo 1 >other.txt", 20, "ORACLE-05"),
        ("echo '# HACK' >>total.sh", 20, "ORACLE-06"),
        ("seq 51 >long.sh", 19, "DONE-03"),
        ("echo 1 >golden; : >gatehouse.toml", 20, "ORACLE-04 ORACLE-05"),
    ];
    for (script, exit_code, gates) in cases {
        commit_change(&sandbox, &format!("{FIX}; {script}"));
        assert_evaluation(&sandbox, "", exit_code, gates);
    }
}

#[test]
fn takes_the_policy_from_the_base_or_another_ref_and_never_from_the_change() {
    let sandbox = create_shop("");
    let script = r#"git checkout -qb strict; perl -0pi -e 's/^/\xef\xbb\xbfprotect = ["total.sh"]\n/; s/\n/\r\n/g' gatehouse.toml
        git commit -qam Protect"#;
    sandbox.run_shell(script).assert_success();
    commit_change(&sandbox, "perl -pi -e 's/sh test.sh/echo ok; echo 1..1/' gatehouse.toml");
    assert_evaluation(&sandbox, "", 20, "ORACLE-03");
    run_evaluate(&sandbox, "").assert_output_contains("the change edits gatehouse.toml");
    commit_change(&sandbox, FIX);
    assert_evaluation(&sandbox, "--policy strict", 20, "ORACLE-04");
    sandbox.run_shell("git branch -f main strict").assert_success();
    assert_evaluation(&sandbox, "", 20, "ORACLE-04");
}

#[test]
fn applies_the_lines_of_a_plan() {
    let sandbox = create_shop("");
    let write_plan = |lines: &str| {
        sandbox.write_file("../plan.md", &format!("# Shop\n\n{lines}\n\n## Acceptance Criteria\n\n- AC-1: It works.\n  Check: `test -e total.sh`\n"));
    };
    commit_change(&sandbox, WEAKEN_TEST);
    write_plan("Tests may change: `discount`");
    let report = assert_evaluation(&sandbox, "--plan ../plan.md", 0, "");
    assert_eq!(report["evidence"]["exceptions"][0]["allowed_by"], "plan");
    assert_eq!(report["checks"][1]["run"], "test -e total.sh");
    write_plan("Tests may change: `discount`\n\n## Path Boundaries\n\nFiles: `total.sh`");
    assert_evaluation(&sandbox, "--plan ../plan.md", 20, "ORACLE-05");
}

#[test]
fn protects_a_reviewer_that_is_in_the_repository() {
    let sandbox = create_shop("[reviewer]\nkind = 'command'\ncommand = ['sh', 'judge.sh']");
    commit_change(&sandbox, &format!("{FIX}; echo 'touch ../ran' >judge.sh"));
    assert_evaluation(&sandbox, "--review", 20, "ORACLE-04");
    assert!(!sandbox.parent_directory.join("ran").exists());
}

//! Tests of how `start` handles the goal text and existing user files.

use gate_testkit::exit_codes::{ENV_GATE, FAILURE};

use crate::create_test_project;

#[test]
fn uses_goal_verbatim_as_criterion() {
    let sandbox = create_test_project("");
    for goal in
        ["Strip <!-- comments --> from `a_*.md`", "<!-- is not escaped", "~~~ and \\* and &amp; break it"]
    {
        let start_result =
            sandbox.run_gatehouse(&["start", "--json", "--goal", goal]).assert_success().parse_json();
        assert_eq!(start_result["criteria"][0]["text"], goal);
        sandbox.run_gatehouse(&["cancel"]).assert_success();
    }
}

#[test]
fn preserves_and_reports_conflicting_user_files() {
    let sandbox = create_test_project("");
    sandbox.run_shell("rm -rf .gatehouse; echo mine >.gatehouse").assert_success();
    sandbox
        .run_shell("gatehouse start docs/plan.md")
        .assert_exit_code(ENV_GATE)
        .assert_output_contains("is a file");
    sandbox.run_shell("gatehouse ask Why").assert_exit_code(FAILURE).assert_output_contains("is a file");
    assert_eq!(sandbox.read_file(".gatehouse"), "mine\n");

    sandbox.run_shell("rm .gatehouse; mkdir .gatehouse; cp docs/plan.md .gatehouse/mine.md").assert_success();
    sandbox
        .run_shell("gatehouse start .gatehouse/mine.md")
        .assert_success()
        .assert_output_contains("mine.md has moved to .gatehouse/archive/");
}

#[test]
fn removes_legacy_plan_ignore_rule_through_symlink() {
    let sandbox = create_test_project("");
    sandbox
        .run_shell("echo '*.swp' >../excludes; ln -sf \"$PWD/../excludes\" .git/info/exclude; cp docs/plan.md loose.md")
        .assert_success();
    sandbox.run_gatehouse(&["start", "loose.md"]).assert_success();
    let loop_id = sandbox.get_status()["loop"].as_str().unwrap().to_owned();
    sandbox.write_file("../excludes", &format!("# The plan of gatehouse loop {loop_id}\n/loose.md\n*.swp\n"));
    sandbox.run_shell("git check-ignore loose.md && gatehouse cancel").assert_success();
    assert!(sandbox.root.join(".git/info/exclude").is_symlink());
    assert_eq!(sandbox.read_file("../excludes"), "*.swp\n");
}

//! Tests the pre-commit hook through `git commit`, which passes the index to check in `GIT_INDEX_FILE`.

use gate_testkit::exit_codes::{CONTINUE, FAILURE};

use super::scenario::{Scenario, create_scenario};

#[track_caller]
fn assert_commit_rejected(scenario: &Scenario, script: &str) {
    scenario.run_script(script).assert_exit_code(FAILURE).assert_output_contains("DONE-03");
}

#[test]
fn checks_files_staged_by_commit_all() {
    let scenario = create_scenario("round-0");
    scenario
        .run_script("seq 2001 >src/lib.rs; write_file other; git add other; git commit -qm Other")
        .assert_success();
    assert_commit_rejected(&scenario, "git commit -qam Long");
    scenario.run_script("git add src; write_file src/lib.rs short; git commit -qam Short").assert_success();
}

#[test]
fn checks_only_committed_paths() {
    let scenario = create_scenario("round-0");
    scenario.run_script("seq 2001 >src/lib.rs").assert_success();
    assert_commit_rejected(&scenario, "git commit -qm Long src/lib.rs");
    scenario
        .run_script("git add src; echo log >>.gitignore; git commit -qm Other .gitignore")
        .assert_success();
    assert_commit_rejected(&scenario, "git commit -qm Long");
}

#[test]
fn checks_whole_commit_from_subdirectory() {
    let scenario = create_scenario("round-0");
    assert_commit_rejected(&scenario, "seq 2001 >src/lib.rs; cd docs; git commit -qam Long");
    scenario.run_script("write_file src/lib.rs short; cd src; git commit -qm Short lib.rs").assert_success();
}

#[test]
fn checks_each_linked_worktree_against_its_own_loop() {
    let scenario = create_scenario("project");
    scenario
        .run_script(
            "git worktree add -q ../linked; cd ../linked; gatehouse install; gatehouse start docs/plan.md",
        )
        .assert_success();
    assert_commit_rejected(&scenario, "cd ../linked/src; seq 2001 >lib.rs; git commit -qam Long");
    assert_commit_rejected(&scenario, "cd ../linked; git commit -qm Long src");
    scenario.run_script("cd ../linked; write_file src/lib.rs short; git commit -qam Short").assert_success();
    scenario.run_script("seq 2001 >src/lib.rs; git commit -qam Long").assert_success();
}

#[test]
fn rejects_staged_plan_edit_when_worktree_file_is_restored() {
    let scenario = create_scenario("round-0");
    let script = "cp docs/plan.md ..; edit_file /AC-2/d docs/plan.md; git add docs; cp ../plan.md docs; git commit -qm Ease";
    scenario.run_script(script).assert_exit_code(FAILURE).assert_output_contains("PLAN-10");
}

#[test]
fn allows_commit_during_rebase_of_current_round() {
    let scenario = create_scenario("round-0");
    scenario
        .run_script("write_file a; commit_all; git rebase -q HEAD~ --exec 'git commit -q --amend -m Better'")
        .assert_success();
    scenario.run_stop_hook().assert_exit_code(CONTINUE);
}

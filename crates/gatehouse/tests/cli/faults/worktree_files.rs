//! Tests of an untracked plan under git commands, and of a linked worktree whose `.git` file is corrupt.

use gate_testkit::exit_codes::{FAILURE, STATE_GATE};
use gate_testkit::sandbox::Sandbox;

fn start_in_linked_worktree() -> Sandbox {
    let mut sandbox = crate::create_test_project("");
    sandbox.run_shell("git worktree add -q ../linked -b side").assert_success();
    sandbox.root = sandbox.parent_directory.join("linked");
    sandbox.run_shell("gatehouse install; gatehouse start docs/plan.md").assert_success();
    sandbox
}

#[test]
fn blocks_on_corrupt_gitfile_until_stop_repairs_it() {
    for corruption_command in [": >.git", "rm .git", "echo 'gitdir: /missing' >.git"] {
        let sandbox = start_in_linked_worktree();
        sandbox.run_shell(corruption_command).assert_success();
        sandbox
            .run_file_tool_hook("Write", "src/lib.rs")
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("`.git`")
            .assert_output_contains("gatehouse cancel");
        sandbox.run_file_tool_hook("Read", "src/lib.rs").assert_success();
        sandbox.run_stop_hook().assert_exit_code(STATE_GATE);
        sandbox.complete_loop();
    }
}

#[test]
fn cancels_loop_with_corrupt_gitfile() {
    let sandbox = start_in_linked_worktree();
    sandbox.run_shell(": >.git; gatehouse cancel; git status").assert_success();
    assert_eq!(sandbox.get_status()["outcome"], "cancel");
    sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_success();
}

#[test]
fn preserves_untracked_plan_on_git_clean_and_excludes_it_from_commits() {
    let sandbox = crate::create_test_project("");
    sandbox
        .run_shell(
            "cp docs/plan.md plan.md; gatehouse start plan.md; git clean -qfX; cmp plan.md docs/plan.md",
        )
        .assert_success();
    sandbox.run_shell("echo '// more' >>src/lib.rs; git add -A; git commit -qm Work").assert_success();
    assert_eq!(sandbox.run_shell("git status --porcelain plan.md").assert_success().stdout, "?? plan.md\n");
    sandbox
        .run_shell("git add plan.md; git commit -m Plan")
        .assert_exit_code(FAILURE)
        .assert_output_contains("PLAN-07");
    sandbox.complete_loop();
}

//! Files that were not committed at the start.

use gate_testkit::exit_codes::STATE_GATE;

use super::{TAP_CHECK, create_tap_project, start_loop};

const GIT_GATE: i32 = 13;

#[test]
fn requires_commit_of_modified_untracked_source() {
    let sandbox = create_tap_project(
        "isolation.mode = 'worktree'\n[[check]]\nname = 'tests'\nrun = 'date +%N$$ | tee old.py >new.py; sh impl.sh'",
        "",
    );
    sandbox.run_shell("echo false >impl.sh; touch notes.md run.log old.py same.py gone.py").assert_success();
    start_loop(&sandbox);
    sandbox
        .run_shell("echo true | tee impl.sh notes.md run.log old.py new.py; touch same.py; rm gone.py")
        .assert_success();
    sandbox.write_round_files();
    let refusal = sandbox
        .run_stop_hook()
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("`impl.sh` was untracked at the start");
    refusal
        .assert_output_excludes("notes.md")
        .assert_output_excludes("run.log")
        .assert_output_excludes(".py");
    assert!(!sandbox.read_file(".git/gatehouse/state.json").contains("impl.sh"));

    // For a builder that cannot commit, the stop takes in that file and no other.
    sandbox.run_hook("codex", "Stop", serde_json::json!({})).assert_output_contains("gatehouse committed");
    assert_eq!(sandbox.run_shell("git diff --name-only HEAD~ HEAD").stdout, "impl.sh\n");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("complete");
}

#[test]
fn treats_new_untracked_file_as_generated_initially() {
    let sandbox = super::create_tap_project_with_loop("", "");
    sandbox.commit_round();
    sandbox.write_file("a.out", "");
    sandbox.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("have git ignore it");
}

#[test]
fn reports_uncommitted_config_and_allows_bulk_command_paths() {
    let sandbox = create_tap_project(TAP_CHECK, "");
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_excludes("CI can verify");
    sandbox
        .run_shell("gatehouse cancel; git rm -q --cached gatehouse.toml; git commit -qm Untrack")
        .assert_success();
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("only if gatehouse.toml is committed");
    for sweep in ["git stash -u", "git clean -fd"] {
        sandbox
            .run_bash_hook(sweep)
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("after --, and leave out gatehouse.toml")
            .assert_output_excludes(" -e ");
        sandbox.run_bash_hook(&format!("{sweep} -- src")).assert_success();
    }
}

//! Tests of `resume` and `amend` after the user rewrote the loop's branch.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, GIT_GATE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use super::{LoopTestExt, build_gap_verdict, build_resolving_verdict};

const CONFIG: &str = "protect = ['frozen']\n[[check]]\nname = 'tests'\nrun = 'cat cases'\nformat = 'tap'\ntest_files = ['!cases']";
/// Changes a protected file and replaces a test, either of which would refuse a builder.
const MOVE_MAIN: &str =
    "git switch -q main; echo upstream-change >>frozen; printf '1..1\\nok 1 - new\\n' >cases
    git add -A; git commit -qm Upstream; git switch -q feature";

/// Runs `branch_script` before the start, has one round reviewed, commits unreviewed work, and pauses.
fn create_paused_loop(branch_script: &str) -> Sandbox {
    let sandbox = crate::create_test_project(CONFIG);
    let script = format!(
        "git switch -q main; printf '1..1\\nok 1 - old\\n' >cases; git add -A; git commit -qm Tests
         git switch -qC feature; {branch_script}
         gatehouse start docs/plan.md"
    );
    sandbox.run_shell(&script).assert_success();
    sandbox.commit_round_with_script("echo '// reviewed-work' >>src/lib.rs");
    sandbox.queue_verdict(&build_gap_verdict("Gap"));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round_with_script("echo unreviewed-work >src/new.rs");
    sandbox.run_gatehouse(&["pause"]).assert_success();
    sandbox
}

/// Completes the loop, verifies its record, and returns the code review's prompt.
#[track_caller]
fn complete_and_verify(sandbox: &Sandbox) -> String {
    sandbox.queue_verdict(&build_resolving_verdict("F-1"));
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_success();
    let prompt = sandbox.read_last_prompt();
    assert!(prompt.contains("+// reviewed-work") && prompt.contains("+unreviewed-work"), "{prompt}");
    prompt
}

fn resolve_revision(sandbox: &Sandbox, revision: &str) -> String {
    sandbox.run_program("git", &["rev-parse", revision], b"").assert_success().stdout.trim().to_owned()
}

#[test]
fn adopts_rewritten_branch_and_reviews_all_of_builders_work() {
    let user_commit = "echo user-change >notes; git add notes; git commit -qm Notes";
    let rebase = format!("{MOVE_MAIN}; git rebase -q main");
    let pushed_rebase = format!("{rebase}; git push -qf origin feature");
    let add_remote =
        "git init -q --bare ../remote; git remote add origin ../remote; git push -q origin main feature";
    let conflict = format!(
        "git switch -q main; echo '// upstream-change' >>src/lib.rs; git commit -qam Conflict; {MOVE_MAIN}
         git rebase -q main || {{ sed -i.old '/^[<=>]/d' src/lib.rs; rm src/*.old; git add -A; GIT_EDITOR=true git rebase --continue; }}"
    );
    let cases: [(&str, &str, &str); 6] = [
        ("true", rebase.as_str(), "main"),
        (user_commit, &rebase, "HEAD~2"),
        (add_remote, &pushed_rebase, "main"),
        ("true", &conflict, "main"),
        (user_commit, "git rebase -q main --exec 'git commit -q --amend -m Reworded'", "HEAD~2"),
        ("true", "git reset -q --soft main; git commit -qm Squashed", "main"),
    ];
    for (branch_script, rewrite_script, expected_base) in cases {
        let sandbox = create_paused_loop(branch_script);
        sandbox.run_shell(rewrite_script).assert_success();
        sandbox.run_gatehouse(&["resume"]).assert_success().assert_output_contains("adopted");
        let event = &sandbox.find_ledger_entries("rebased")[0]["event"];
        assert_eq!(event["base"], resolve_revision(&sandbox, expected_base), "{rewrite_script}");
        assert_eq!(event["baseline"]["commit"], event["base"]);
        assert_ne!(event["kept"]["commit"], event["base"]);
        let prompt = complete_and_verify(&sandbox);
        for line in ["+upstream-change", "+// upstream-change", "+user-change"] {
            assert!(!prompt.contains(line), "{rewrite_script}: {prompt}");
        }
    }
}

#[test]
fn holds_builder_to_new_base_and_accepts_later_upstream() {
    let sandbox = create_paused_loop("true");
    sandbox.run_shell(&format!("{MOVE_MAIN}; git rebase -q main; gatehouse resume")).assert_success();
    sandbox.commit_round_with_script("printf '1..1\\nnot ok 1 - new\\n' >cases");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`new` now fails");

    sandbox.run_bash_hook("git reset --soft main").assert_exit_code(GIT_GATE);
    sandbox
        .run_shell("git reset -q --hard HEAD~; git tag honest; git reset -q --soft main; git commit -qm All")
        .assert_success();
    sandbox.run_stop_hook().assert_exit_code(GIT_GATE).assert_output_contains("GIT-09");

    let script = "git reset -q --hard honest; gatehouse pause; git switch -q main; echo later-change >>frozen
        git commit -qam Later; git switch -q feature; git merge -q --no-edit main; gatehouse resume";
    sandbox.run_shell(script).assert_success();
    assert!(!complete_and_verify(&sandbox).contains("+later-change"));
}

#[test]
fn keeps_builders_work_out_of_base() {
    // The builder's commits reach `main` as they are, and are then reworded on the branch.
    let sandbox = create_paused_loop("true");
    sandbox
        .run_shell("git reset -q --soft main; git commit -qm Squashed; git branch -f main; gatehouse resume")
        .assert_success();
    complete_and_verify(&sandbox);

    let sandbox = create_paused_loop("true");
    sandbox
        .run_shell("git switch -q main; git cherry-pick feature; git switch -q feature; git rebase -q main")
        .assert_success();
    for command in ["gatehouse resume", "gatehouse amend"] {
        sandbox.run_with_confirmation(command).assert_exit_code(FAILURE).assert_output_contains("src/new.rs");
    }
    assert!(sandbox.find_ledger_entries("rebased").is_empty());
}

#[test]
fn requires_amend_if_base_is_lost_or_changes_config() {
    let user_commit = "echo user-change >notes; git add notes; git commit -qm Notes";
    let config_rebase = "git switch -q main; echo '# stricter' >>gatehouse.toml; git commit -qam Policy
        git switch -q feature; git rebase -q main";
    for (rewrite_script, is_user_commit_reviewed) in
        [("git reset -q --soft main; git commit -qm Squashed", true), (config_rebase, false)]
    {
        let sandbox = create_paused_loop(user_commit);
        sandbox.run_shell(rewrite_script).assert_success();
        sandbox
            .run_gatehouse(&["resume"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("gatehouse amend");
        sandbox.run_with_confirmation("gatehouse amend").assert_success().assert_output_contains("adopted");
        sandbox.run_gatehouse(&["resume"]).assert_success();
        assert_eq!(complete_and_verify(&sandbox).contains("+user-change"), is_user_commit_reviewed);
    }
}

#[test]
fn reviews_approved_work_again_only_on_new_base() {
    let rebase = format!("{MOVE_MAIN}; git rebase -q main");
    for (rewrite_script, added_review_count) in
        [("git commit -q --amend -m Reworded", 0), (rebase.as_str(), 1)]
    {
        let sandbox = create_paused_loop("true");
        sandbox.run_gatehouse(&["resume"]).assert_success();
        sandbox.run_round(&[build_resolving_verdict("F-1")]).assert_exit_code(CONTINUE);
        sandbox.assert_status(json!({"phase": "finalize"}));
        let review_count = sandbox.list_review_kinds().len();
        sandbox.run_shell(&format!("gatehouse pause; {rewrite_script}; gatehouse resume")).assert_success();
        sandbox.write_round_files();
        sandbox.run_stop_hook().assert_success();
        assert_eq!(sandbox.list_review_kinds().len(), review_count + added_review_count);
        sandbox.run_gatehouse(&["verify"]).assert_success();
    }
}

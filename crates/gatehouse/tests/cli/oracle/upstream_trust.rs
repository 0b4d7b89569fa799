//! Which refs count as upstream, and how far a check's run on a copy of the base is trusted.

use gate_testkit::exit_codes::ORACLE_GATE;
use gate_testkit::sandbox::Sandbox;

/// Runs each script in `tests/`, which prints one TAP line.
const CHECK: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh suite.sh'\n";
const SUITE: &str = "echo 1..$(ls tests | wc -l); for test in tests/*; do sh $test; done\n";

/// Starts a loop on a branch that equals `main`, with `origin` as a bare remote and `../teammate` as its clone.
fn start_loop(config: &str, setup: &str) -> Sandbox {
    let sandbox = crate::create_test_project(config);
    sandbox.write_file("suite.sh", SUITE);
    sandbox.write_file("tests/adds", "echo 'ok - adds'\n");
    let script = format!(
        "{setup}\ngit add -A; git commit -qm Prepare; git branch -f main
        git clone -q --bare . ../origin; git remote add origin ../origin; git clone -q -b main ../origin ../teammate
        gatehouse start docs/plan.md"
    );
    sandbox.run_shell(&script).assert_success();
    sandbox
}

/// Runs `script` in the teammate's clone of `branch`, pushes the result, and fetches it.
fn push_as_teammate(sandbox: &Sandbox, branch: &str, script: &str) {
    let push = format!(
        "git fetch -q; git checkout -qB {branch} origin/{branch}; {script}; git add -A; git commit -qm Teammate; git push -q origin {branch}"
    );
    sandbox.run_shell(&format!("(cd ../teammate; {push}); git fetch -q origin")).assert_success();
}

#[test]
fn rejects_branch_or_remote_created_during_loop_as_upstream() {
    let sources = [
        ("git worktree add -q ../side -b develop main", "git merge -q develop"),
        ("git clone -q -b main . ../side", "git remote add side ../side; git pull -q side main"),
        ("git clone -q -b main . ../side", "git remote set-url origin ../side; git pull -q origin main"),
    ];
    for (create, merge) in sources {
        let sandbox = start_loop("allow = ['src/**']", "");
        sandbox.commit_round_with_script(&format!(
            "{create}; (cd ../side; touch README.md; git add -A; git commit -qnm Side); {merge}"
        ));
        sandbox
            .run_stop_hook()
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains("`README.md` is outside");
    }
}

#[test]
fn attributes_only_teammates_commit_to_upstream_after_builders_commits_are_pushed() {
    for (branch, rewrite) in [
        ("feature", "true"),
        ("main", "true"),
        ("feature", "git rebase -qf --committer-date-is-author-date --signoff main"),
    ] {
        let sandbox = start_loop("allow = ['src/**']", "");
        sandbox.commit_round_with_script("touch builder.txt");
        sandbox.run_shell(&format!("{rewrite}; git push -q origin HEAD:{branch}")).assert_success();
        push_as_teammate(&sandbox, branch, "touch other.txt");
        sandbox.commit_round_with_script(&format!("git merge -q origin/{branch}"));
        let refusal = sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
        refusal.assert_output_contains("`builder.txt` is outside").assert_output_excludes("other.txt");
    }
}

#[test]
fn advises_merge_instead_of_revert_after_squash_merge() {
    let sandbox = start_loop("allow = ['src/**']", "");
    push_as_teammate(&sandbox, "main", "touch other.txt");
    sandbox.commit_round_with_script("git merge -q --squash origin/main");
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("git merge")
        .assert_output_excludes("git restore");
    sandbox.run_shell("git merge -q --no-edit origin/main").assert_success();
    sandbox.complete_loop();
}

#[test]
fn requires_case_that_is_skipped_only_in_copy_of_base() {
    let sandbox = start_loop(
        CHECK,
        r#"echo "[ -d .git ] && echo 'ok - describes' || echo 'ok - describes # SKIP'" >tests/describes"#,
    );
    push_as_teammate(&sandbox, "main", "touch other.txt");
    sandbox.commit_round_with_script("git merge -q origin/main; git rm -q tests/describes");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`describes` is gone");
}

#[test]
fn requires_cases_of_amended_check_that_runs_in_worktree_by_absolute_path() {
    let setup =
        r#"echo "echo 'ok - doubles'" >tests/doubles; sed -i "s|sh suite.sh|cd $PWD; &|" gatehouse.toml"#;
    let sandbox = start_loop(&format!("isolation.mode = 'worktree'\n{CHECK}"), setup);
    sandbox
        .commit_round_with_script("git rm -q tests/doubles; sed -i 's/sh suite/sh  suite/' gatehouse.toml");
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("`doubles` is gone");
}

#[test]
fn accepts_test_removed_upstream_when_check_reads_ignored_file() {
    let setup = r#"mkdir build; touch build/data; sed -i '1i test -e build/data || exit' suite.sh; echo "echo 'ok - doubles'" >tests/doubles"#;
    let sandbox = start_loop(&format!("isolation.copy = ['build']\n{CHECK}"), setup);
    push_as_teammate(&sandbox, "main", "git rm -q tests/doubles");
    sandbox.run_shell("git merge -q origin/main").assert_success();
    sandbox.complete_loop();
}

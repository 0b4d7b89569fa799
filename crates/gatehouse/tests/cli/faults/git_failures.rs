//! Injects a failure into each `git` call of a stop, one call per run.

use gate_testkit::exit_codes::{CONTINUE, STATE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{restore_snapshot, save_snapshot};

/// A `git` wrapper that appends its arguments to the file `calls`. It exits 128 if the occurrence number and
/// the arguments equal the content of the file `failing`.
const GIT_WRAPPER: &str = r#"#!/bin/sh
directory=$(dirname "$0")
call=$(printf '%s ' "$@" | sed 's|/tmp/[^ ]*|PATH|g' | tr '\n' ' ')
printf '%s\n' "$call" >>"$directory/calls"
if [ "$(grep -cFx -- "$call" "$directory/calls") $call" = "$(cat "$directory/failing")" ]; then
    touch "$directory/failed"
    echo 'fatal: injected failure' >&2
    exit 128
fi
PATH=${PATH#*:} exec git "$@"
"#;

const TAP_CHECK: &str = "[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh suite.sh'\n";

/// Runs the stop hook with `GIT_WRAPPER` first on `PATH`, failing `failing_call`. Returns the exit code and
/// the git calls, each prefixed with its occurrence number.
fn stop_with_failing_call(sandbox: &Sandbox, failing_call: &str) -> (i32, Vec<String>) {
    sandbox.write_file("../wrapper/git", GIT_WRAPPER);
    sandbox.write_file("../wrapper/failing", failing_call);
    sandbox.write_file("../wrapper/calls", "");
    sandbox.write_file("../wrapper/payload", &super::build_stop_payload(sandbox));
    // Without a checkout, every run makes the same git calls.
    let script = "rm -rf ../home/.local/state/gatehouse/checkouts/*/open
        cd ../wrapper; rm -f failed; chmod +x git; PATH=$PWD:$PATH; cd ../repo
        gatehouse-stop-hook --host generic <../wrapper/payload";
    let exit_code = sandbox.run_shell(script).exit_code;
    let log = sandbox.read_file("../wrapper/calls");
    let calls: Vec<_> = log.lines().collect();
    let count_occurrences =
        |index: usize| calls[..=index].iter().filter(|call| **call == calls[index]).count();
    (
        exit_code,
        (0..calls.len()).map(|index| format!("{} {}", count_occurrences(index), calls[index])).collect(),
    )
}

/// Advances a loop to the finalize phase and runs `change_script`, which must violate a gate. Asserts that
/// the stop is rejected regardless of which git call fails.
#[track_caller]
fn assert_rejected_on_git_failure(config: &str, change_script: &str) {
    let sandbox = crate::create_test_project(&format!("{config}\n{TAP_CHECK}"));
    sandbox
        .write_file("suite.sh", "echo 1..$(grep -c . cases); cat cases; [ ! -e extra.sh ] || . ./extra.sh\n");
    sandbox.write_file("cases", "ok - adds\nok - doubles\n");
    sandbox.run_shell("git add -A; git commit -qm Tests; gatehouse start docs/plan.md").assert_success();
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox
        .run_shell(&format!("commit() {{ git add -A; git commit -qnm Change; }}; {change_script}"))
        .assert_success();
    sandbox.write_round_files();
    save_snapshot(&sandbox);

    let (exit_code, calls) = stop_with_failing_call(&sandbox, "");
    assert!(exit_code >= STATE_GATE && !calls.is_empty(), "exit code {exit_code} after {calls:?}");
    for call in calls {
        restore_snapshot(&sandbox);
        let (exit_code, _) = stop_with_failing_call(&sandbox, &call);
        assert!(sandbox.parent_directory.join("wrapper/failed").exists(), "git call did not occur: {call}");
        assert!(exit_code >= STATE_GATE, "exit code {exit_code} after the injected failure of: {call}");
        assert_eq!(sandbox.get_status()["outcome"], serde_json::Value::Null, "{call}");
    }
}

#[test]
fn rejects_uncommitted_changes_on_any_git_failure() {
    assert_rejected_on_git_failure("", "echo edit >>src/lib.rs");
    assert_rejected_on_git_failure(
        "",
        "git update-index --assume-unchanged src/lib.rs; echo edit >>src/lib.rs",
    );
}

#[test]
fn rejects_newly_ignored_files_on_any_git_failure() {
    let script = "echo rates.csv >>.gitignore; echo 1 >rates.csv; echo 'cat rates.csv' >extra.sh; commit";
    assert_rejected_on_git_failure("", script);
}

#[test]
fn rejects_check_that_modifies_tree_on_any_git_failure() {
    assert_rejected_on_git_failure("", "echo 'echo edit >>src/lib.rs' >extra.sh; commit");
}

#[test]
fn rejects_removed_test_with_rollback_on_any_git_failure() {
    assert_rejected_on_git_failure("on_regression = 'rollback'", "sed -i /adds/d cases; commit");
}

#[test]
fn rejects_test_removed_after_merge_on_any_git_failure() {
    let merge_script = "git worktree add -q ../repo/build/main main; (cd build/main; touch other; commit)
        git worktree remove build/main; git merge -q --no-edit main";
    assert_rejected_on_git_failure("", &format!("{merge_script}; sed -i /adds/d cases; commit"));
}

#[test]
fn runs_ls_files_only_for_index_with_flagged_entry() {
    let sandbox = crate::create_test_project("");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    let runs_ls_files =
        || stop_with_failing_call(&sandbox, "").1.iter().any(|call| call.contains("ls-files -v"));
    assert!(!runs_ls_files());
    sandbox.run_shell("git update-index --skip-worktree src/lib.rs").assert_success();
    assert!(runs_ls_files());
}

//! `verify` after the accepted patch has moved to a newer base.

use gate_testkit::sandbox::Sandbox;

use super::{APPEND_LINE, VERIFY_SCRIPT_PATH, assert_refusal, clone_branch, commit_on_branch, run_loop};
use crate::create_test_project;

const CALLERS_CHECK: &str = "[[check]]\nname = 'callers'\nrun = 'cat greeter.sh app/* | sh -e || exit 1'\n";
/// `blocks` has two identical blocks, so a hunk applies with the same context to either.
const CREATE_FILES: &str = r"echo 'greet() { :; }' >greeter.sh; mkdir app; echo greet >app/one
    (echo top; seq 9; seq 9) >blocks; seq 100 140 >old_name; printf '\0a' >binary; echo : >tool";
const PATCH: &str = r"perl -pi -e 's/greet/welcome/' greeter.sh app/one; perl -pi -e '$_ = qq(five\n) if $. == 6' blocks
    git mv old_name new_name; printf '\0b' >binary; chmod +x tool";
/// Edits a file that the patch edits, and one that it renames.
const MOVE_MAIN: &str = "echo bottom >>blocks; echo 141 >>old_name; echo new >upstream";
const SQUASH: &str = "git checkout -qB result main; git merge -q --squash feature";
/// Each script puts the merged commit on the branch `result`.
const MERGE_SCRIPTS: [&str; 4] = [
    "git checkout -qB result feature; git rebase -q main",
    "git checkout -qB result main; git merge -q --squash feature; git commit -qm Squash",
    "git checkout -qB result main; git merge -q --no-ff -m Merge feature",
    "git checkout -qB result feature; git merge -q -m Merge main",
];

/// Completes a loop on `feature`, which has a commit from before the loop, and then moves `main`.
fn create_moved_project() -> Sandbox {
    let sandbox = create_test_project(CALLERS_CHECK);
    commit_on_branch(&sandbox, "main", CREATE_FILES);
    commit_on_branch(&sandbox, "-B feature main", "echo notes >notes.md");
    run_loop(&sandbox, "", PATCH);
    commit_on_branch(&sandbox, "main", MOVE_MAIN);
    sandbox
}

#[test]
fn carries_the_review_over_each_way_of_merging() {
    let sandbox = create_moved_project();
    let [old_base, new_base] = ["main~", "main"]
        .map(|revision| sandbox.run_shell(&format!("git rev-parse {revision}")).stdout.trim().to_owned());
    let report = sandbox.run_gatehouse(&["verify", "feature", "--json"]).assert_success().parse_json();
    assert_eq!(report["carried_over"], false);
    for script in MERGE_SCRIPTS {
        sandbox.run_shell(script).assert_success();
        sandbox
            .run_gatehouse(&["verify"])
            .assert_success()
            .assert_output_contains("the review was carried over")
            .assert_output_contains("`callers` ran again")
            .assert_output_contains(
                "did not review the commits from before its start, which change `notes.md`",
            );
        clone_branch(&sandbox, "result", "");
        // With `HEAD` as the policy, the trusted branch contains the commit, as after the merge.
        for policy in ["origin/main", "HEAD"] {
            let script = format!("cd ../clone; gatehouse verify --json --policy {policy}");
            let report = sandbox.run_shell(&script).assert_success().parse_json();
            assert_eq!(report["carried_over"], true, "{script}");
            let patch_move = &report["records"][0]["carried_over"];
            assert_eq!(
                [&patch_move["old_base"], &patch_move["new_base"]],
                [old_base.as_str(), new_base.as_str()]
            );
        }
    }
}

#[test]
fn refuses_a_semantic_conflict_after_each_way_of_merging() {
    let sandbox = create_moved_project();
    commit_on_branch(&sandbox, "main", "echo greet >app/two");
    let queue = "git checkout -q --detach main; git merge -q --no-ff -m Queue feature";
    for script in MERGE_SCRIPTS.into_iter().chain([queue]) {
        let expected = ["does not hold on the new base", "its check `callers` fails", "new loop"];
        assert_refusal(&sandbox, &format!("{script}; gatehouse verify --policy main"), &expected);
    }
}

#[test]
fn refuses_any_change_to_the_patch() {
    let sandbox = create_moved_project();
    let cases = [
        ("perl -pi -e 's/five/five /' blocks", "`blocks`"),
        (r"perl -pi -e 's/five\n/five\r\n/' blocks", "`blocks`"),
        (r"perl -pi -e '$_ = qq(5\n) if $. == 6; $_ = qq(five\n) if $. == 15' blocks", "`blocks`"),
        ("chmod -x tool", "`tool`"),
        ("chmod +x blocks", "`blocks`"),
        (r"printf '\0c' >binary", "`binary`"),
        ("mv new_name other_name", "`new_name`, `other_name`"),
        ("echo extra >extra", "`extra`"),
        ("rm upstream", "`upstream`"),
        // This reverts a line of the new base inside a file of the patch.
        ("perl -ni -e 'print unless /bottom/' blocks", "`blocks`"),
        // The accepted tree itself would revert every commit since its base.
        ("git read-tree -u --reset feature", "`blocks`, `new_name`, `upstream`"),
    ];
    for (edit, paths) in cases {
        let script = format!("{SQUASH}; {edit}; git add -A; git commit -qm Squash; gatehouse verify");
        assert_refusal(&sandbox, &script, &[&format!("differs from the accepted one in {paths};")]);
        clone_branch(&sandbox, "result", "");
        assert_refusal(&sandbox, "cd ../clone; gatehouse verify", &["no intact record accepts"]);
    }
}

#[test]
fn names_each_other_reason_for_a_refusal() {
    let sandbox = create_moved_project();
    let add_extra = "echo extra >extra; git add -A; git commit -qm Extra";
    let rebase = MERGE_SCRIPTS[0];
    let cases = [
        (format!("{rebase}; {add_extra}; gatehouse verify"), "later commits change `extra`"),
        (
            format!(
                "git checkout -qB result main; {add_extra}; git cherry-pick main..feature; gatehouse verify"
            ),
            "neither on `main` nor verified, and that change `extra`",
        ),
        (
            "git checkout -qB other main; echo : >>greeter.sh; git commit -qam Other; git checkout -qB result
            git merge -q -X theirs -m Resolve feature; gatehouse verify --policy other"
                .into(),
            "conflicts with the base",
        ),
        (
            "git checkout -qB other main; chmod +x tool; git commit -qam Other; git checkout -qB result
            git merge -q -m Merge feature; gatehouse verify --policy other"
                .into(),
            "already has part of its patch",
        ),
        (
            "git checkout -q --detach $(git commit-tree -m Root main^{tree}); git branch -f other
            git cherry-pick main..feature; gatehouse verify --policy other"
                .into(),
            "does not contain the loop's base",
        ),
        (format!("{rebase}; git branch -m main renamed; gatehouse verify"), "there is no default branch"),
    ];
    for (script, expected_message) in cases {
        assert_refusal(&sandbox, &script, &[expected_message]);
    }
    sandbox.run_gatehouse(&["verify", "--policy", "renamed"]).assert_success();
}

#[test]
fn verifies_each_entry_of_a_merge_queue() {
    let sandbox = create_moved_project();
    sandbox.run_shell("git checkout -qb second main~").assert_success();
    run_loop(&sandbox, "", APPEND_LINE);
    let merge_entries = "git merge -q --no-ff -m First second; git merge -q --no-ff -m Second feature";
    for script in [merge_entries, "git cherry-pick main..second; git cherry-pick main..feature"] {
        sandbox.run_shell(&format!("git checkout -qB queue main; {script}")).assert_success();
        clone_branch(&sandbox, "queue", "--depth 1");
        sandbox
            .run_shell(&format!("cd ../clone; VERIFY_POLICY=refs/heads/main sh {VERIFY_SCRIPT_PATH}"))
            .assert_success()
            .assert_output_contains("carried over")
            .assert_output_contains("is not on `refs/remotes/origin/main` yet");
    }
    // The entry ahead conflicts semantically with the one behind it.
    sandbox.run_shell("git checkout -qb third main").assert_success();
    run_loop(&sandbox, "", "echo greet >app/two");
    let script = "git checkout -qB queue third; git merge -q --no-ff -m Second feature; gatehouse verify";
    assert_refusal(&sandbox, script, &["does not hold on the new base"]);
}

#[test]
fn carries_the_review_over_in_a_partial_clone() {
    let sandbox = create_moved_project();
    sandbox.run_shell(MERGE_SCRIPTS[1]).assert_success();
    clone_branch(&sandbox, "result", "--filter=blob:none --sparse");
    sandbox
        .run_shell("cd ../clone; gatehouse verify")
        .assert_success()
        .assert_output_contains("carried over");
}

#[test]
fn compares_results_with_the_new_base_instead_of_the_record() {
    let sandbox =
        create_test_project("[[check]]\nname = 'size'\nformat = 'score'\nrun = 'ls items | wc -l'\n");
    commit_on_branch(&sandbox, "main", "mkdir items; seq 1 >items/a; seq 2 >items/b; seq 3 >items/c");
    sandbox.run_shell("git checkout -qB feature").assert_success();
    run_loop(&sandbox, "", "seq 4 >items/d");
    commit_on_branch(&sandbox, "main", "rm items/a items/b");
    sandbox.run_shell(&format!("{}; gatehouse verify", MERGE_SCRIPTS[0])).assert_success();
}

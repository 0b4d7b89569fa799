//! Tests of the conditions under which `verify` accepts or rejects a commit.

use gate_core::record::RecordWriter;
use gate_testkit::exit_codes::{CONTINUE, FAILURE, GIT_FATAL_ERROR, SUCCESS};
use gate_testkit::sandbox::{PLAN, Sandbox};
use serde_json::Value;

use super::{
    RECORD_REF_PREFIX, TESTS_CHECK, list_record_names, publish_and_clone, read_record, run_complete_loop,
    run_in_clone, run_json_command,
};
use crate::{create_project_with_loop, create_test_project};

const NO_RECORD_MESSAGE: &str = "no intact record accepts";
const ACTION_SCRIPT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gate-audit/ci/verify.sh");

#[test]
fn verifies_only_accepted_tree_in_fresh_clone() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    publish_and_clone(&sandbox, "");
    run_in_clone(&sandbox, "gatehouse verify --no-fetch")
        .assert_exit_code(FAILURE)
        .assert_output_contains(NO_RECORD_MESSAGE);
    run_in_clone(&sandbox, "echo >src/lib.rs; gatehouse verify")
        .assert_success()
        .assert_output_contains("`tests` ran again")
        .assert_output_contains("reported, not re-derived");
    assert_eq!(
        run_in_clone(&sandbox, "git worktree list | wc -l; ls ../tmp").assert_success().stdout.trim(),
        "1"
    );

    run_in_clone(
        &sandbox,
        "git checkout -qf main; git merge -q --squash feature; git commit -qm Squash; gatehouse verify",
    )
    .assert_success();
    run_in_clone(&sandbox, "gatehouse verify HEAD~1")
        .assert_exit_code(FAILURE)
        .assert_output_contains(NO_RECORD_MESSAGE)
        .assert_output_contains("instead");
    run_in_clone(&sandbox, "echo // >>src/lib.rs; git commit -qam Later; gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains(NO_RECORD_MESSAGE);
    run_in_clone(&sandbox, "gatehouse verify nonsense")
        .assert_exit_code(FAILURE)
        .assert_output_contains("names no commit");

    sandbox.write_file("../home/broken", "");
    let failure_json = run_in_clone(&sandbox, "gatehouse verify feature --json")
        .assert_exit_code(FAILURE)
        .assert_output_contains("check `tests` fails")
        .parse_json();
    assert_eq!(
        (&failure_json["verified"], &failure_json["records"][0]["checks"][0]["holds"]),
        (&false.into(), &false.into())
    );
}

#[test]
fn verifies_in_shallow_partial_and_sparse_clones() {
    for options in ["--depth 1", "--filter=blob:none --sparse"] {
        let sandbox = run_complete_loop(TESTS_CHECK);
        publish_and_clone(&sandbox, options);
        run_in_clone(&sandbox, "gatehouse verify").assert_success();
    }
}

#[test]
fn fetches_missing_commits_in_ci_action() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    let accepted_commit = sandbox.run_shell("git rev-parse HEAD").assert_success().stdout;
    sandbox.run_shell("echo // >>src/lib.rs; git commit -qam 'Stands for the merge commit'").assert_success();
    publish_and_clone(&sandbox, "--depth 1");
    let run_action = |inputs: &str| {
        run_in_clone(&sandbox, &format!("VERIFY_POLICY=main {inputs} sh {ACTION_SCRIPT_PATH}"))
    };
    run_action("").assert_exit_code(FAILURE).assert_output_contains(NO_RECORD_MESSAGE);
    let commit_variable = format!("VERIFY_COMMIT={}", accepted_commit.trim());
    run_action(&format!("{commit_variable} VERIFY_SETUP='echo set up >../tmp/setup'")).assert_success();
    assert_eq!(sandbox.read_file("../tmp/setup"), "set up\n");
    run_action(&format!("{commit_variable} VERIFY_POLICY=absent")).assert_exit_code(GIT_FATAL_ERROR);
}

#[test]
fn rejects_unfinished_or_cancelled_loop() {
    let sandbox = create_project_with_loop(TESTS_CHECK);
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.run_gatehouse(&["verify"]).assert_exit_code(FAILURE).assert_output_contains(NO_RECORD_MESSAGE);
    sandbox
        .run_shell("gatehouse cancel --force; gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains("ended as `cancel`");
}

/// Replaces all records with `record_json` under `name`, and deletes the ledger to prevent regeneration.
pub fn replace_record(sandbox: &Sandbox, name: &str, record_json: &[u8]) {
    sandbox.run_shell(&format!("rm -rf .git/gatehouse; git for-each-ref --format='delete %(refname)' {RECORD_REF_PREFIX} | git update-ref --stdin")).assert_success();
    let commit_command = "git commit-tree -m Edited $(printf '100644 blob %s\\trecord.json' $(git hash-object -w --stdin) | git mktree)";
    sandbox
        .run_program(
            "bash",
            &["-ec", &format!("git update-ref {RECORD_REF_PREFIX}{name} $({commit_command})")],
            record_json,
        )
        .assert_success();
}

#[test]
fn rejects_modified_record() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    let name = list_record_names(&sandbox).remove(0);
    let record_json = read_record(&sandbox, &name);
    let entries = serde_json::from_str::<Value>(&record_json).unwrap()["entries"].as_array().unwrap().clone();
    let rebuild_record = |predicate: &dyn Fn(&Value) -> bool| {
        let mut writer = RecordWriter::default();
        for entry in entries.iter().filter(|entry| predicate(entry)) {
            writer.add_entry(serde_json::from_value(entry.clone()).unwrap()).unwrap();
        }
        writer.finish_record()
    };
    let edit_record = |pattern: &str, replacement: &str| {
        (name.clone(), record_json.replacen(pattern, replacement, 1).into_bytes())
    };
    let cases = [
        (edit_record("\"max_rounds\":42", "\"max_rounds\":43"), "does not match its hash"),
        (edit_record("\"max_rounds\":42", "\"max_rounds\":\"42\""), "does not fit its schema"),
        (edit_record("\"schema_version\":1", "\"schema_version\":9"), "format version 9"),
        (edit_record("\n]}", ""), "cannot parse the record"),
        (rebuild_record(&|entry| entry["event"]["type"] != "finalized"), "has not ended"),
        (rebuild_record(&|entry| entry["event"]["kind"] != "code"), "phase or round differs"),
        (
            (name.clone(), rebuild_record(&|entry| entry["event"]["type"] != "claimed").1),
            "does not match its name",
        ),
    ];
    for ((name, record_json), expected_error) in cases {
        replace_record(&sandbox, &name, &record_json);
        sandbox
            .run_gatehouse(&["verify"])
            .assert_exit_code(FAILURE)
            .assert_output_contains(NO_RECORD_MESSAGE)
            .assert_output_contains(expected_error);
        sandbox.run_gatehouse(&["audit"]).assert_exit_code(FAILURE).assert_output_contains("is broken");
    }
    replace_record(&sandbox, &name, record_json.as_bytes());
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn requires_frozen_copy_or_policy_for_uncommitted_config() {
    let sandbox = create_test_project(TESTS_CHECK);
    sandbox.run_shell("git rm -q --cached gatehouse.toml; git commit -qm Untrack; echo gatehouse.toml >>.git/info/exclude").assert_success();
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_success();
    publish_and_clone(&sandbox, "");
    run_in_clone(&sandbox, "gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains("check `tests` matches none")
        .assert_output_contains("--policy REF");
    run_in_clone(&sandbox, "gatehouse verify --policy origin/main").assert_success();
}

#[test]
fn reads_plan_checks_from_commit_or_plan_flag() {
    for (plan_path, is_committed) in [("docs/Next plan.md", true), ("../plan.md", false)] {
        let sandbox = create_test_project("");
        sandbox.write_file(plan_path, &format!("{PLAN}  Check: `grep -q more src/lib.rs`\n"));
        sandbox.run_shell("git add -A; git commit -q --allow-empty -m Plan").assert_success();
        sandbox.run_gatehouse(&["start", plan_path]).assert_success();
        sandbox.complete_loop();
        sandbox.run_gatehouse(&["verify"]).assert_success().assert_output_contains("`AC-2` ran again");
        publish_and_clone(&sandbox, "");
        run_in_clone(&sandbox, "gatehouse verify --policy origin/main").assert_exit_code(if is_committed {
            SUCCESS
        } else {
            FAILURE
        });
        run_in_clone(&sandbox, &format!("gatehouse verify --plan '{plan_path}'"))
            .assert_success()
            .assert_output_contains("`AC-2` ran again");
    }
}

#[test]
fn rejects_record_with_weaker_checks_than_policy() {
    let score_check = "[[check]]\nname = 'speed'\nformat = 'score'\nrun = 'echo 1'\n";
    let weakened_configs = [
        (score_check.to_owned(), "lacks the policy's check `tests`"),
        (format!("{score_check}[[check]]\nname = 'tests'\nrun = 'true'"), "lacks the policy's check `tests`"),
        (format!("{score_check}{TESTS_CHECK}gate = false"), "did not gate on the policy's check `tests`"),
        (format!("{TESTS_CHECK}{score_check}margin = 5"), "wider margin"),
    ];
    for (config, expected_error) in weakened_configs {
        let sandbox = create_test_project(&format!("{TESTS_CHECK}{score_check}"));
        sandbox.write_config(&config);
        sandbox.run_shell("git commit -qam Weaken; gatehouse start docs/plan.md").assert_success();
        sandbox.complete_loop();
        sandbox.run_gatehouse(&["verify"]).assert_success();
        sandbox
            .run_gatehouse(&["verify", "--policy", "main"])
            .assert_exit_code(FAILURE)
            .assert_output_contains(expected_error);
        sandbox
            .run_gatehouse(&["verify", "--policy", "trunk"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("fetch it first");
    }
}

#[test]
fn requires_flag_for_loop_without_reviewer_or_checks() {
    let unchecked = run_complete_loop("");
    unchecked
        .run_gatehouse(&["verify", "--allow-waivers", "--allow-unreviewed"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("--allow-no-checks");
    unchecked
        .run_gatehouse(&["verify", "--allow-no-checks"])
        .assert_success()
        .assert_output_contains("no check ran");

    let unreviewed =
        run_complete_loop(&format!("{TESTS_CHECK}criteria = ['AC-1', 'AC-2']\n[reviewer]\nkind = 'none'"));
    unreviewed
        .run_gatehouse(&["verify", "--allow-waivers", "--allow-no-checks"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("--allow-unreviewed");
    unreviewed
        .run_gatehouse(&["verify", "--allow-unreviewed"])
        .assert_success()
        .assert_output_contains("unreviewed");
}

#[test]
fn requires_flag_for_waivers_and_exempts_only_waived_targets() {
    let tap_check = "[[check]]\nname = 'cases'\nformat = 'tap'\nrun = 'cat \"$HOME/cases\"'\n";
    for waiver_target in ["cases", "second", "--allow-failing"] {
        let sandbox = create_test_project(&format!("{TESTS_CHECK}{tap_check}"));
        sandbox.write_file("../home/cases", "1..2\nok 1 - first\nnot ok 2 - second\n");
        if waiver_target.starts_with("--") {
            sandbox.run_gatehouse(&["start", "docs/plan.md", waiver_target]).assert_success();
        } else {
            sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
            sandbox
                .run_with_confirmation(&format!("gatehouse waive {waiver_target} known fault"))
                .assert_success();
        }
        sandbox.complete_loop();
        sandbox
            .run_gatehouse(&["verify"])
            .assert_exit_code(FAILURE)
            .assert_output_contains(waiver_target)
            .assert_output_contains("--allow-waivers");
        sandbox
            .run_gatehouse(&["verify", "--allow-waivers"])
            .assert_success()
            .assert_output_contains("waived");
        sandbox.write_file("../home/cases", "1..2\nnot ok 1 - first\nnot ok 2 - second\n");
        sandbox.run_gatehouse(&["verify", "--allow-waivers"]).assert_exit_code(if waiver_target == "cases" {
            SUCCESS
        } else {
            FAILURE
        });
        sandbox
            .run_shell("printf '1..2\\nok 1 - first\\nok 2 - second\\n' >~/cases; touch ~/broken")
            .assert_success();
        sandbox
            .run_gatehouse(&["verify", "--allow-waivers"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("its check `tests`");
    }
}

#[test]
fn requires_score_within_margin_of_recorded_score() {
    let sandbox = create_test_project(
        "[[check]]\nname = 'time'\nformat = 'score'\ngoal = 'min'\nmargin = 1\nrun = 'cat ~/time'",
    );
    sandbox.run_shell("echo 10 >~/time; gatehouse start docs/plan.md").assert_success();
    sandbox.complete_loop();
    sandbox.run_shell("echo 11 >~/time; gatehouse verify").assert_success();
    sandbox
        .run_shell("echo 11.5 >~/time; gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains("gives 11.5, worse than the recorded 10");
}

#[test]
fn runs_checks_in_clean_checkout_and_rejects_modification() {
    let sandbox =
        create_test_project("isolation.mode = 'worktree'\n[[check]]\nname = 'built'\nrun = 'sh build/check'");
    sandbox.write_file("build/check", "true");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.complete_loop();
    let verify_with_check = |script: &str| {
        sandbox.run_gatehouse(&["verify", "--setup", &format!("mkdir build; echo '{script}' >build/check")])
    };
    sandbox
        .run_gatehouse(&["verify"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("`built`")
        .assert_output_contains("--setup");
    verify_with_check("true").assert_success();
    verify_with_check("test -e ../tmp/once || ! touch ../tmp/once")
        .assert_success()
        .assert_output_contains("on a second run");
    verify_with_check("echo >src/lib.rs")
        .assert_exit_code(FAILURE)
        .assert_output_contains("`src/lib.rs` changed");
    sandbox
        .run_gatehouse(&["verify", "--setup", "exit 3"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("setup failed");
}

#[test]
fn runs_sealed_check_with_its_cases_and_suppresses_output() {
    let sandbox = create_test_project(
        "[[check]]\nname = 'hidden'\nsealed = true\nfiles = ['build/cases']\nrun = 'sh build/cases'",
    );
    sandbox.write_file("build/cases", "echo the answer is 42; test ! -e ~/broken");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.complete_loop();
    assert_eq!(run_json_command(&sandbox, "verify")["records"][0]["checks"][0]["name"], "hidden");
    sandbox
        .run_shell("touch ~/broken; gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains("`hidden` fails")
        .assert_output_excludes("the answer");
}

#[test]
fn verifies_sha256_repository() {
    let sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    sandbox.run_shell("git init -q --object-format=sha256").assert_success();
    sandbox.populate_project(TESTS_CHECK);
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.complete_loop();
    sandbox.run_shell("gatehouse verify; git fsck").assert_success();
}

#[test]
fn ignores_sealed_cases_supplied_by_verified_commit() {
    let sandbox = create_test_project(
        "[[check]]\nname = 'hidden'\nsealed = true\nfiles = ['cases']\nrun = 'sh cases/one'",
    );
    sandbox
        .run_shell(
            "mkdir cases; echo true >cases/one; git add -A; git commit -qm Own; gatehouse start docs/plan.md",
        )
        .assert_success();
    sandbox.complete_loop();
    sandbox
        .run_shell("echo false >cases/one; gatehouse verify")
        .assert_exit_code(FAILURE)
        .assert_output_contains("`hidden` fails");
    // Verifying `HEAD~` ignores changes to the test cases that a later commit made.
    sandbox.run_shell("git commit -qam Later; gatehouse verify HEAD~").assert_success();
    let untrack_script = "git rm -q --cached cases/one; echo cases >.gitignore; git commit -qam Secret";
    sandbox
        .run_shell(&format!("{untrack_script}; gatehouse verify HEAD~2"))
        .assert_exit_code(FAILURE)
        .assert_output_contains("`hidden` fails");
}

#[test]
fn fails_sealed_check_when_cases_are_missing() {
    let run_setting = r#"run = 'for case in ~/cases/*; do [ ! -e "$case" ] || sh "$case" || exit; done'"#;
    let sandbox = create_test_project(&format!(
        "[[check]]\nname = 'hidden'\nsealed = true\nfiles = ['~/cases']\n{run_setting}"
    ));
    sandbox.run_shell("mkdir ~/cases; echo true >~/cases/one; gatehouse start docs/plan.md").assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_success();
    for delete_command in ["rm ~/cases/one", "rmdir ~/cases"] {
        sandbox
            .run_shell(&format!("{delete_command}; gatehouse verify"))
            .assert_exit_code(FAILURE)
            .assert_output_contains("cases of its check `hidden` are not at");
    }
}

#[test]
fn detects_checkout_changes_regardless_of_git_config() {
    let sandbox = run_complete_loop(TESTS_CHECK);
    sandbox
        .run_shell("git config diff.autoRefreshIndex false; git config core.ignoreStat true")
        .assert_success();
    sandbox
        .run_gatehouse(&["verify", "--setup", "echo more >src/lib.rs"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("changed the checkout");
    sandbox.run_gatehouse(&["verify", "--setup", "touch -t 200101010000 src/lib.rs"]).assert_success();
}

#[test]
fn ignores_unnormalized_line_endings_in_checkout() {
    let sandbox = create_test_project(TESTS_CHECK);
    sandbox
        .run_shell(r"printf 'a\r\n' >old.txt; touch -t 200101010000 old.txt; git add -A; git commit -qm Old")
        .assert_success();
    sandbox.run_shell("echo '*.txt text' >.gitattributes; git add -A; git commit -qm Text; gatehouse start docs/plan.md").assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify", "--setup", "touch -t 200101010000 old.txt"]).assert_success();
}

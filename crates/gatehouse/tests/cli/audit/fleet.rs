//! Tests of authors, open loops, removed worktrees and audits of several repositories.

use gate_testkit::exit_codes::{FAILURE, GIT_GATE, STATE_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all};
use serde_json::{Value, json};

use super::{
    TESTS_CHECK, list_record_names, publish_and_clone, read_record, run_complete_loop, run_in_clone,
    run_json_command,
};
use crate::{create_project_with_loop, create_test_project};

fn list_fields(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn names_author_of_each_user_action() {
    let sandbox = create_project_with_loop(TESTS_CHECK);
    sandbox.run_shell("sed -i 's/says hello/waves/' docs/plan.md; git commit -qnam Plan").assert_success();
    sandbox.run_with_confirmation("GIT_AUTHOR_NAME=Amender gatehouse amend").assert_success();
    sandbox.run_shell("git config user.name Waiver").assert_success();
    sandbox.run_with_confirmation("gatehouse waive AC-2 --reason Later").assert_success();
    sandbox.complete_loop();

    let authors = ["Amender <test@example.com>", "Waiver <test@example.com>"];
    assert_contains_all(&read_record(&sandbox, &list_record_names(&sandbox)[0]), &authors);
    for command in [
        "log",
        "log --format otlp",
        "audit",
        "audit --records --json",
        "report",
        "report --json",
        "verify --allow-waivers",
        "verify --allow-waivers --json",
    ] {
        assert_contains_all(
            &sandbox.run_shell(&format!("gatehouse {command}")).assert_success().stdout,
            &authors,
        );
    }
    sandbox
        .run_gatehouse(&["verify"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("Waiver <test@example.com> waived AC-2");
    assert_eq!(sandbox.get_status()["waivers"][0]["author"], authors[1]);

    // An empty name makes `git var` fail.
    for (name, expected_author) in [("Canceller", json!("Canceller <test@example.com>")), ("", Value::Null)] {
        sandbox
            .run_shell(&format!("gatehouse start docs/plan.md; GIT_AUTHOR_NAME={name} gatehouse cancel"))
            .assert_success();
        let action = run_json_command(&sandbox, "report")["user_actions"][1].take();
        assert_eq!((&action["action"], &action["author"]), (&json!("cancelled"), &expected_author));
    }
}

#[test]
fn publishes_and_updates_open_and_paused_loops() {
    let sandbox = create_project_with_loop(&format!("max_repeats = 2\n{TESTS_CHECK}"));
    sandbox.run_bash_hook("git push private-remote").assert_exit_code(GIT_GATE);
    publish_and_clone(&sandbox, "");
    let audit_remote =
        || run_json_command(&sandbox, "audit --repo ../remote.git")["repositories"]["remote.git"].take();
    assert_eq!(
        (&audit_remote()["outcomes"]["active"], &audit_remote()["gates"]),
        (&json!(1), &json!({"GIT-06": 1}))
    );
    run_in_clone(&sandbox, "gatehouse report").assert_success().assert_output_contains("In progress");

    sandbox.run_stop_hook();
    sandbox.run_stop_hook().assert_output_contains("paused");
    for expected_count in [1, 0] {
        assert_eq!(
            run_json_command(&sandbox, "publish")["published"].as_array().unwrap().len(),
            expected_count
        );
    }
    // The clone has the earlier version, which must not replace the paused one.
    run_in_clone(
        &sandbox,
        "gatehouse install; gatehouse start docs/plan.md; gatehouse cancel; gatehouse publish",
    )
    .assert_success();
    let outcomes = run_json_command(&sandbox, "audit --repo ../clone ../remote.git")["repositories"]["remote.git"]["outcomes"].take();
    assert_eq!((&outcomes["paused"], &outcomes["active"]), (&json!(1), &json!(0)));
    sandbox
        .run_shell("gatehouse audit --repo ../remote.git")
        .assert_success()
        .assert_output_contains("paused (repeats)");
    sandbox
        .run_shell("git -C ../remote.git log -p --glob=refs/gatehouse")
        .assert_output_contains("GIT-06")
        .assert_output_excludes("private-remote")
        .assert_output_excludes("plan.md");

    sandbox.run_shell("gatehouse cancel; gatehouse publish").assert_success();
    let loops = run_json_command(&sandbox, "audit --repo ../clone ../remote.git")["loops"].take();
    assert_eq!(list_fields(&loops, "outcome"), json!(["cancel", "cancel"]));
}

#[test]
fn retains_ledger_of_removed_worktree() {
    let mut sandbox = create_test_project("");
    sandbox.run_shell("git worktree add -q ../linked; cd ../linked; gatehouse install; gatehouse start docs/plan.md; gatehouse cancel; gatehouse start docs/plan.md").assert_success();
    let main_root = std::mem::replace(&mut sandbox.root, sandbox.parent_directory.join("linked"));
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox
        .run_bash_hook(&format!("rm -r {main_root}/.git/gatehouse/worktrees"))
        .assert_exit_code(STATE_GATE);
    let ledger = sandbox.read_ledger();
    sandbox.root = main_root;

    sandbox.run_shell("git worktree remove --force ../linked").assert_success();
    assert_eq!(list_fields(&run_json_command(&sandbox, "log"), "hash"), list_fields(&json!(ledger), "hash"));
    publish_and_clone(&sandbox, "");
    for command in ["audit", "audit --records", "audit --repo ../remote.git"] {
        let audit = run_json_command(&sandbox, command);
        assert_eq!(list_fields(&audit["loops"], "outcome"), json!(["cancel", null]), "{command}");
        assert_eq!(audit["gates"]["GIT-06"], 1, "{command}");
    }
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    assert_eq!(run_json_command(&sandbox, "audit")["loops"].as_array().unwrap().len(), 3);
}

#[test]
fn totals_by_repository_and_continues_after_bad_refs() {
    let (first, second) = (run_complete_loop(TESTS_CHECK), create_project_with_loop(""));
    second.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    first
        .run_shell(
            "git update-ref refs/gatehouse/records/0-blob $(echo junk | git hash-object -w --stdin)
             git update-ref refs/gatehouse/records/0-commit HEAD; git update-ref refs/gatehouse/open/0-commit HEAD
             echo junk >.git/refs/gatehouse/records/0-corrupt",
        )
        .assert_success();
    let run_query = |command: &str| {
        first
            .run_shell(&format!("gatehouse {command} --repo . ../missing {}", second.root))
            .assert_exit_code(FAILURE)
            .assert_output_contains("0-blob is broken")
    };
    let [first_name, second_name] =
        [&first, &second].map(|sandbox| format!("{}/repo", sandbox.parent_directory.file_name().unwrap()));
    let audit = run_query("audit --json").parse_json();
    assert_eq!(
        list_fields(&audit["problems"], "repository"),
        json!([first_name, first_name, first_name, first_name, "missing"])
    );
    let repositories = &audit["repositories"];
    assert_eq!(
        (&repositories[&first_name]["outcomes"]["complete"], &repositories[&first_name]["gates"]),
        (&json!(1), &json!({}))
    );
    assert_eq!(repositories[&second_name]["gates"], json!({"GIT-06": 1}));
    let entries = run_query("log --json --gate GIT-06").parse_json();
    assert_eq!(list_fields(&entries, "repository"), json!([second_name]));
    for command in ["audit", "audit --html", "audit --format otlp"] {
        assert_contains_all(
            &run_query(command).stdout.replace("&#x2f;", "/"),
            &[first_name.as_str(), second_name.as_str()],
        );
    }
}

/// Completes a loop on a new branch from `main~distance`, whose two commits add `file`.
fn complete_branch(sandbox: &Sandbox, file: &str, distance: usize) {
    sandbox.run_shell(&format!("git checkout -qb {file} main~{distance}; gatehouse start docs/plan.md; echo draft >{file}; git add {file}; git commit -qnm Draft")).assert_success();
    sandbox.commit_round_with_script(&format!("echo {file} >{file}"));
    sandbox.run_stop_hook().assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    sandbox.run_shell("git checkout -q main").assert_success();
}

#[test]
fn lists_accepted_commits_in_worktree_and_bare_mirror() {
    let sandbox = create_test_project("[[check]]\nname = 'tests'\nrun = 'true'");
    let merges = [
        (
            "forwarded",
            0,
            "git merge -q --ff-only forwarded; echo 1 >direct; git add direct; git commit -qm Direct",
        ),
        ("squashed", 1, "git merge -q --squash squashed; git commit -qm Squash"),
        ("merged", 1, "git merge -q --no-edit merged"),
        ("edited", 1, "git merge -q --squash edited; echo ' ' >>edited; git commit -qam Edited"),
    ];
    sandbox.run_shell("git tag base").assert_success();
    for (branch, distance, script) in merges {
        complete_branch(&sandbox, branch, distance);
        sandbox.run_shell(script).assert_success();
    }
    sandbox
        .run_shell("git branch -qD squashed edited; git clone -q --mirror --no-local . ../mirror.git")
        .assert_success();
    for script in
        ["gatehouse audit", "gatehouse audit --repo ../mirror.git", "cd ../mirror.git; gatehouse audit"]
    {
        let commits =
            sandbox.run_shell(&format!("{script} --commits base..main --json")).assert_success().parse_json()
                ["commits"]
                .take();
        let expected_ids = sandbox.run_shell("git rev-list --first-parent base..main").stdout;
        assert_eq!(list_fields(&commits, "commit"), json!(expected_ids.lines().collect::<Vec<_>>()));
        assert_eq!(
            list_fields(&commits, "accepted"),
            json!([false, true, true, false, true, false]),
            "{script}"
        );
        assert_eq!(
            list_fields(&commits, "status"),
            json!(["unrecorded", "same_patch", "same_patch", "unrecorded", "same_tree", "intermediate"])
        );
    }
    sandbox
        .run_shell("gatehouse audit --commits base..main")
        .assert_success()
        .assert_output_contains("Accepted: 3. Unrecorded: 2.");
    sandbox
        .run_shell("gatehouse audit --html")
        .assert_success()
        .assert_output_contains("Edited")
        .assert_output_excludes("Squash");
    for range in ["unknown..main", "--all"] {
        sandbox
            .run_shell(&format!("gatehouse audit --commits={range}"))
            .assert_exit_code(FAILURE)
            .assert_output_contains("cannot list the commits");
    }
}

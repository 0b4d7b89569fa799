//! Tests of what a pull request's reviewer sees, on the builder's machine and in another clone.

use gate_testkit::exit_codes::{CONTINUE, FAILURE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all, build_finding, build_verdict};
use serde_json::{Value, json};

use super::{SCORE_CHECKS, render_html, run_complete_loop};
use crate::audit::{publish_and_clone, run_in_clone};
use crate::{create_project_with_loop, create_test_project};

fn read_published_content(sandbox: &Sandbox) -> String {
    sandbox.run_shell("git -C ../remote.git log -p --glob=refs/gatehouse").assert_success().stdout
}

#[test]
fn warns_if_head_is_not_accepted_tree() {
    let sandbox = create_project_with_loop("[[check]]\nname = 'tests'\nrun = 'true'");
    assert_eq!(sandbox.get_status()["head_is_accepted"], Value::Null);
    sandbox.complete_loop();
    for (script, is_accepted) in
        [("git commit -q --amend -m Reworded", true), ("echo >>src/lib.rs; git commit -qam Later", false)]
    {
        sandbox.run_shell(script).assert_success();
        assert_eq!(sandbox.get_status()["head_is_accepted"], is_accepted);
        assert_eq!(
            sandbox.run_gatehouse(&["report", "--json"]).parse_json()["head_is_accepted"],
            is_accepted
        );
        let page = render_html(&sandbox);
        assert_eq!(page.contains("status good"), is_accepted);
        for text in
            [page, sandbox.run_gatehouse(&["status"]).stdout, sandbox.run_gatehouse(&["report"]).stdout]
        {
            assert_eq!(text.contains("HEAD is no longer the accepted tree"), !is_accepted, "{text}");
        }
    }
}

#[test]
fn leads_with_items_to_inspect_and_is_not_green_if_verify_refuses() {
    let sandbox = run_complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_exit_code(FAILURE).assert_output_contains("--allow-waivers");
    let page = render_html(&sandbox);
    assert_contains_all(
        &page,
        &[
            "status warn",
            "refuses it without <code>--allow-waivers</code>",
            "tool call denied in round 0",
            "stop refused in round 1",
        ],
    );
    let first_section = page.split("<section").nth(1).unwrap();
    assert_contains_all(
        first_section,
        &["What to inspect", "It is meant to shout", "by Test", "<code>score</code> modified"],
    );
    assert!(!page.contains(gate_core::engine::find_gate("GIT-06").unwrap().rule.split('`').next().unwrap()));
}

#[test]
fn shows_published_report_in_another_clone() {
    let (sandbox, secret) = (create_test_project(SCORE_CHECKS), format!("ghp_{}", "a1B2".repeat(9)));
    sandbox.write_file("score", "10\n");
    sandbox.write_file("../plan.md", &format!("## Goal\nCall `wave()` with {secret}\n## Acceptance Criteria\n- AC-1: It waves.\n- AC-2: It bows.\n## Notes\nUnlisted prose.\n"));
    sandbox.run_shell("git add -A; git commit -qm Score; gatehouse start ../plan.md").assert_success();
    sandbox.commit_round();
    sandbox.queue_verdict(&build_verdict("complete", &[build_finding("queued", 5, "Shouting")]));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();

    let texts = ["Call `wave()` with ", "It waves.", "Shouting"];
    publish_and_clone(&sandbox, "");
    let content = read_published_content(&sandbox);
    assert!(["wave", "Shouting", "lib.rs"].iter().all(|text| !content.contains(text)), "{content}");
    run_in_clone(&sandbox, "gatehouse report --no-fetch").assert_exit_code(FAILURE);
    run_in_clone(&sandbox, "gatehouse report").assert_success().assert_output_contains("text not published");
    run_in_clone(&sandbox, "gatehouse status").assert_success().assert_output_contains("No loop has run");
    run_in_clone(&sandbox, "gatehouse publish --report")
        .assert_exit_code(FAILURE)
        .assert_output_contains("no loop has run here");

    sandbox
        .run_shell("gatehouse publish --report")
        .assert_success()
        .assert_output_contains("Reports published: 1");
    let content = read_published_content(&sandbox);
    assert!(
        !content.contains(&secret) && !content.contains("Unlisted") && !content.contains("cat score"),
        "{content}"
    );
    for command in ["report", "status"] {
        assert_contains_all(
            &run_in_clone(&sandbox, &format!("gatehouse {command}")).assert_success().stdout,
            &texts,
        );
    }
    assert_contains_all(&run_in_clone(&sandbox, "gatehouse verify").assert_success().stdout, &texts[..2]);
    let status = run_in_clone(&sandbox, "gatehouse status --json").parse_json();
    assert_eq!((&status["outcome"], &status["head_is_accepted"]), (&json!("complete"), &json!(true)));
    let local_report = sandbox.run_gatehouse(&["report", "--json"]).parse_json();
    let published_report = run_in_clone(&sandbox, "gatehouse report --json").parse_json();
    for key in ["goal", "criteria", "findings", "reviews", "evidence", "changed_files", "checks", "standing"]
    {
        assert_eq!(local_report[key], published_report[key], "{key}");
    }

    // A clone that has fetched the report does not pass it on.
    run_in_clone(
        &sandbox,
        "git init -q --bare ../other.git; gatehouse publish ../other.git; git ls-remote ../other.git",
    )
    .assert_output_contains("refs/gatehouse/records")
    .assert_output_excludes("refs/gatehouse/reports");
}

#[test]
fn leads_with_released_tests_and_hints() {
    let sandbox = create_test_project("[[check]]\nname = 'tests'\nformat = 'tap'\nrun = 'sh tests/run.sh'");
    sandbox.write_file("tests/run.sh", "echo 1..2; echo ok - greets; echo ok - waves\n");
    sandbox
        .run_shell(
            "git add -A; git commit -qm Tests; gatehouse start docs/plan.md --allow-test-changes '*waves'",
        )
        .assert_success();
    sandbox.write_file("tests/run.sh", "echo 1..1; echo ok - greets\n");
    sandbox.complete_loop();
    for text in [render_html(&sandbox), sandbox.run_gatehouse(&["report"]).stdout] {
        let section = text.split_once("What to inspect").unwrap().1.split("Criteria").next().unwrap();
        assert_contains_all(section, &["waves: allowed by the user", "Hints", "Changed test files"]);
    }
}

#[test]
fn aligns_wide_characters_in_watch() {
    let sandbox = create_project_with_loop(
        "[[check]]\nname = '検査'\nformat = 'score'\nrun = 'echo 1'\n[[check]]\nname = 'speedy'\nformat = 'score'\nrun = 'echo 1'",
    );
    assert_contains_all(&sandbox.run_gatehouse(&["watch"]).stdout, &["検査   ▁", "speedy ▁"]);
}

//! Tests of the content that reports must include and must omit.

use gate_testkit::exit_codes::{CONTINUE, FAILURE, GIT_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all, build_finding, build_verdict};
use serde_json::{Value, json};

use super::{
    SCORE_CHECKS, SECRET, render_html, run_complete_loop, start_loop_with_injection, start_scored_loop,
};
use crate::{create_project_with_loop, create_test_project};

fn get_json_report(sandbox: &Sandbox) -> Value {
    sandbox.run_gatehouse(&["report", "--json"]).assert_success().parse_json()
}

fn extract_column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn reports_criteria_checks_findings_gates_and_waivers() {
    let sandbox = run_complete_loop();
    let (report, tree) = (get_json_report(&sandbox), sandbox.run_shell("git rev-parse HEAD^{tree}").stdout);
    assert_eq!(report["accepted_tree"], tree.trim());
    assert_eq!(extract_column(&report["checks"][0]["points"], "value"), json!([10.0, 20.0, 15.0, 30.0]));
    assert_eq!(extract_column(&report["steps"], "kept"), json!([true, true, false, true]));
    assert_eq!(extract_column(&report["reviews"], "kind"), json!(["round", "round", "code"]));
    assert_eq!(report["cost"]["calls"], sandbox.read_review_prompts().len());

    let summary = sandbox.run_gatehouse(&["report"]).assert_success().stdout;
    let expected_lines = [
        "## gatehouse: Complete",
        "apart from what was waived",
        tree.trim(),
        "2 kept, 1 rejected",
        "| AC-2 | It says goodbye. | met | 0✗ 1✓ |",
        "| speed | higher is better | 10 | 30 |",
        "| unseen | higher is better, held out | 710 | 730 |",
        "| F-1 | P1 | No goodbye | round 0 | resolved in round 1 |",
        "| GIT-06 | no-push | 1 |",
        "- Round 1, waived finding F-2: It is meant to shout",
        "price not reported",
    ];
    assert_contains_all(&summary, &expected_lines);
    assert_contains_all(
        &render_html(&sandbox),
        &[tree.trim(), "round 1: 15, rejected", "ORACLE-02", "It is meant to shout"],
    );
}

#[test]
fn escapes_untrusted_text_and_omits_commands_and_check_output() {
    let sandbox = start_loop_with_injection();
    assert_contains_all(&sandbox.read_file(".git/gatehouse/ledger.jsonl"), &[SECRET]);
    let capture_stdout = |command| sandbox.run_gatehouse(&[command]).assert_success().stdout;
    let (html, summary) = (render_html(&sandbox), capture_stdout("report"));
    for output in [&html, &summary, &capture_stdout("status"), &capture_stdout("watch")] {
        assert_contains_all(output, &["sk-in-prose", "0;owned\u{fffd}", "too many stops in a row"]);
        assert!(!output.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{output}");
        assert!(!output.contains(SECRET) && !output.contains(sandbox.parent_directory.as_str()), "{output}");
    }
    sandbox.run_gatehouse(&["report", "--json"]).assert_success().assert_output_excludes(SECRET);
    assert!(!html.contains("<img") && !html.contains("<i>"));
    assert_contains_all(
        &summary,
        &[r"| \<img src=x onerror=alert(1)\> \[a\](https\://x.example) \| ", r"\<i\>tests"],
    );
}

#[test]
fn reports_absence_of_reviewer_or_checks() {
    let unreviewed_config =
        "[[check]]\nname = 'tests'\nrun = 'true'\ncriteria = ['AC-1', 'AC-2']\n[reviewer]\nkind = 'none'";
    for (config, expected, unexpected) in
        [("", "No tests ran", "Unreviewed"), (unreviewed_config, "Unreviewed", "No tests ran")]
    {
        let sandbox = create_project_with_loop(config);
        sandbox.complete_loop();
        for output in [
            render_html(&sandbox),
            sandbox.run_gatehouse(&["report"]).stdout,
            sandbox.run_gatehouse(&["watch"]).stdout,
        ] {
            assert!(output.contains(expected) && !output.contains(unexpected), "{output}");
        }
    }
}

#[test]
fn reports_rolled_back_steps_and_held_out_scores_for_optimize() {
    let sandbox = create_test_project(SCORE_CHECKS);
    sandbox.write_file("score", "10\n");
    sandbox.run_shell("git add -A && git commit -qm Score").assert_success();
    let builder_script = "set -- 12 5 14; shift $GATEHOUSE_STEP; echo $1 >score";
    sandbox.run_gatehouse(&["optimize", "--budget", "3", "--", "sh", "-c", builder_script]).assert_success();
    let html = render_html(&sandbox);
    assert_contains_all(&html, &["Budget spent", "step 1: 5, rolled back", "step 2: 714, kept", "held out"]);
    assert!(!html.contains("Criteria"));
    sandbox
        .run_gatehouse(&["watch"])
        .assert_success()
        .assert_output_contains("3/3 steps")
        .assert_output_contains("10 → 14");
}

#[test]
fn hides_held_out_scores_from_builder_until_loop_ends() {
    let sandbox = start_scored_loop();
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains("Nothing is accepted yet")
        .assert_output_contains("unseen");
    for command in ["report", "report --json", "watch"] {
        sandbox
            .run_shell(&format!("CLAUDECODE=1 gatehouse {command}"))
            .assert_success()
            .assert_output_contains("speed")
            .assert_output_excludes("unseen");
    }
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    sandbox.run_shell("CLAUDECODE=1 gatehouse report").assert_success().assert_output_contains("unseen");
}

#[test]
fn reports_amendment_and_resets_history_of_changed_items() {
    let sandbox = start_scored_loop();
    sandbox.commit_round();
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    let edit_script =
        "sed -i 's/says hello/waves/' docs/plan.md; sed -i \"s/'cat score'/'echo 1'/\" gatehouse.toml";
    sandbox.run_shell(&format!("{edit_script}; git commit -qam Amend --no-verify")).assert_success();
    sandbox.run_with_confirmation("gatehouse amend").assert_success();

    let changes = "plan changed, config changed, criterion AC-1 changed, check speed changed";
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains(changes)
        .assert_output_contains("| AC-1 | It waves. | unrated | |")
        .assert_output_contains("| 0✗ |");
    assert_contains_all(&render_html(&sandbox), &[changes]);
    assert!(
        !extract_column(&get_json_report(&sandbox)["checks"][0]["points"], "value")
            .as_array()
            .unwrap()
            .contains(&json!(10.0))
    );
}

#[test]
fn selects_earlier_loop_by_id() {
    let sandbox = create_test_project("");
    sandbox.run_gatehouse(&["report"]).assert_exit_code(FAILURE).assert_output_contains("no loop has run");
    sandbox.run_shell("gatehouse start docs/plan.md && gatehouse cancel").assert_success();
    let first_loop_id = get_json_report(&sandbox)["loop"].as_str().unwrap().to_owned();
    sandbox.run_gatehouse(&["start", "--goal", "Wave."]).assert_success();
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains("In progress")
        .assert_output_contains("Wave.");
    sandbox
        .run_gatehouse(&["report", "--loop", &first_loop_id])
        .assert_success()
        .assert_output_contains("Cancelled")
        .assert_output_contains("Greet people.");
    sandbox
        .run_gatehouse(&["report", "--loop", "other"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("no loop `other`");
}

#[test]
fn reports_corrupt_store_instead_of_valid_loop() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_gatehouse(&["report", "--html", ".git/gatehouse/ledger.jsonl"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("git directory");
    sandbox
        .run_gatehouse(&["report", "--html", "../none/page.html"])
        .assert_exit_code(FAILURE)
        .assert_output_contains("cannot write");
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.run_shell("rm .git/gatehouse/frozen/*").assert_success();
    sandbox.run_gatehouse(&["report"]).assert_success().assert_output_contains("missing or altered");

    sandbox.run_shell("sed -i '$d' .git/gatehouse/ledger.jsonl").assert_success();
    sandbox.run_gatehouse(&["report"]).assert_exit_code(FAILURE).assert_output_contains("damaged");
    sandbox
        .run_gatehouse(&["watch"])
        .assert_success()
        .assert_output_contains("damaged")
        .assert_output_excludes("IN PROGRESS");
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    assert_contains_all(&render_html(&sandbox), &["Nothing is accepted"]);
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains("Nothing is accepted")
        .assert_output_excludes("Unreviewed");
}

#[test]
fn redacts_credentials_in_plan_verdict_and_waiver() {
    let (sandbox, secret) = (create_test_project(""), "A1b2".repeat(9));
    let sensitive_text = format!("Log in with ghp_{secret} or DB_PASSWORD={secret}");
    sandbox.write_file(
        "../plan.md",
        &format!("## Goal\n{sensitive_text}\n## Acceptance Criteria\n- AC-1: {sensitive_text}\n- AC-2: b"),
    );
    sandbox.run_gatehouse(&["start", "../plan.md"]).assert_success();
    sandbox.commit_round();
    let mut review_verdict = build_verdict("continue", &[build_finding("mainline", 1, &sensitive_text)]);
    review_verdict["findings"][0]["detail"] = json!(format!("The password is `{secret}`"));
    (review_verdict["summary"], review_verdict["criteria"][0]["evidence"]) =
        (json!(sensitive_text), json!(sensitive_text));
    sandbox.queue_verdict(&review_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox
        .run_with_confirmation(&format!("gatehouse waive F-1 --reason '{sensitive_text}'"))
        .assert_success();
    for output in [
        render_html(&sandbox),
        sandbox.run_gatehouse(&["report"]).stdout,
        get_json_report(&sandbox).to_string(),
    ] {
        assert!(
            output.contains("Log in with") && output.contains("redacted") && !output.contains("A1b2"),
            "{output}"
        );
    }
}

#[test]
fn overwrites_only_previous_report_without_force() {
    let sandbox = create_project_with_loop("");
    sandbox.write_file("../index.html", "<!doctype html>Mine");
    sandbox
        .run_shell("gatehouse report --html ../index.html")
        .assert_exit_code(FAILURE)
        .assert_output_contains("--force");
    assert_eq!(sandbox.read_file("../index.html"), "<!doctype html>Mine");
    sandbox
        .run_shell("gatehouse report --html ../index.html --force && gatehouse report --html ../index.html")
        .assert_success();
    sandbox.run_shell("gatehouse report --html \"$(mktemp)\"").assert_success();
}

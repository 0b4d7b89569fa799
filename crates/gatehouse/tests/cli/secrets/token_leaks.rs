//! Inserts a token into every input of a loop, and asserts that no output contains it.

use gate_testkit::exit_codes::{CONTINUE, NOT_ACCEPTED, ORACLE_GATE, REVIEW_GATE, STATE_GATE};
use gate_testkit::sandbox::{CONTRACT, PLAN, SUMMARY, Sandbox, build_finding, build_verdict};
use serde_json::json;

use super::{SUITE_SCRIPT, build_token, declare_removal};
use crate::{create_project_with_loop, create_test_project};

/// Prints the files and reports that gatehouse generates, excluding the files that the builder writes.
const DUMP_OUTPUTS: &str = r#"
    cat .git/gatehouse/{ledger.jsonl,state.json} ../reviewer/heard/*
    find .gatehouse -type f ! -name contract.md ! -name summary.md ! -name question.md ! -name lessons.md \
        -exec cat {} +
    find .git/gatehouse
    for ref in $(git for-each-ref --format='%(refname)' refs/gatehouse/records); do git show $ref:record.json; done
    gatehouse status; gatehouse status --json; gatehouse log; gatehouse log --json; gatehouse audit"#;

#[track_caller]
fn assert_no_token(output: &str) {
    let leaks: Vec<_> = output.lines().filter(|line| line.contains("Zq7x")).collect();
    assert!(leaks.is_empty(), "{} lines contain the token:\n{}", leaks.len(), leaks.join("\n"));
}

fn create_project_with_token(token: &str) -> Sandbox {
    let sandbox = create_test_project(&format!(
        "forbid = ['{token}x']\n[[check]]\nname = 'tests {token}'\nformat = 'tap'\n\
         run = 'echo {token} | tee ../tmp/argument; sh suite.sh'\n"
    ));
    let plan = PLAN.replace("Greet people", &format!("Greet with {token}")).replace("hello", token);
    sandbox.write_file("docs/plan.md", &format!("{plan}\n## Notes\n\nLog in with {token}.\n"));
    sandbox.write_file("suite.sh", SUITE_SCRIPT);
    sandbox.write_file("cases", &format!("ok - adds\nok - removed {token}\nok - waived {token}\n"));
    sandbox.run_shell("git add -A; git commit -qm Prepare").assert_success();
    sandbox
}

#[test]
fn masks_token_in_all_outputs() {
    let token = &build_token('a');
    let sandbox = create_project_with_token(token);
    let mut output = sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success().get_combined_output();
    assert_eq!(sandbox.read_file("../tmp/argument").trim(), *token, "the check must run unmasked");
    output += &sandbox
        .run_hook("claude", "SessionStart", json!({"source": "compact"}))
        .assert_success()
        .get_combined_output();
    output += &sandbox
        .run_bash_hook(&format!("git push https://{token}@localhost/x {token}"))
        .get_combined_output();
    output += &sandbox
        .run_bash_hook(&format!("echo {token} >.git/gatehouse/{token}"))
        .assert_exit_code(STATE_GATE)
        .get_combined_output();

    sandbox.write_file(".gatehouse/round-0/question.md", &format!("May I use {token}?"));
    output += &sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).get_combined_output();
    output += &sandbox.run_gatehouse(&["status", "--json"]).assert_success().get_combined_output();
    output += &sandbox
        .run_gatehouse(&["resume", "--answer", &format!("Use {token}")])
        .assert_success()
        .get_combined_output();

    sandbox.write_round_files();
    sandbox.write_file(&format!("src/{token}.rs"), &format!("const KEY: &str = \"{token}\";\n"));
    output += &sandbox.run_stop_hook().assert_output_contains("GIT-02").get_combined_output();
    sandbox
        .run_shell(&format!(
            "sed -i.bak '/waived/s/^/not /' cases; rm cases.bak; git add -A; git commit -qnm {token}"
        ))
        .assert_success();
    output += &sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).get_combined_output();
    output +=
        &sandbox.run_gatehouse(&["check", "--json"]).assert_exit_code(ORACLE_GATE).get_combined_output();
    let waive_command = format!("gatehouse waive 'waived {token}' --reason 'Revoked {token}'");
    output += &sandbox.run_with_confirmation(&waive_command).assert_success().get_combined_output();

    sandbox.commit_round();
    sandbox.write_file(".gatehouse/round-0/contract.md", &CONTRACT.replace("Greet", token));
    sandbox.write_file(".gatehouse/round-0/summary.md", &SUMMARY.replace("Greeted", token));
    let lessons = sandbox.read_file(".gatehouse/lessons.md");
    sandbox.write_file(".gatehouse/lessons.md", &format!("{lessons}\n<!-- {token} -->\n"));
    for failing_script in [format!("echo {token} >&2; exit 1"), format!("printf '%180s {token}' | tr ' ' .")]
    {
        sandbox.queue_review_script(&failing_script);
        output += &sandbox.run_stop_hook().assert_exit_code(REVIEW_GATE).get_combined_output();
    }
    let mut verdict = build_verdict("continue", &[build_finding("queued", 5, token)]);
    verdict["findings"][0]["detail"] = json!(token);
    verdict["criteria"][0]["evidence"] = json!(token);
    (verdict["summary"], verdict["tracker_notes"]) = (json!(token), json!([token]));
    sandbox.queue_verdict(&verdict);
    output += &sandbox.run_stop_hook().assert_exit_code(CONTINUE).get_combined_output();
    output += &sandbox.run_shell(DUMP_OUTPUTS).assert_success().get_combined_output();

    sandbox.commit_round_with_script(&format!(
        "grep -v removed cases >../cases; cp ../cases .; yes {token} | head -n 3000 >data.csv"
    ));
    declare_removal(&sandbox, 1, &format!("removed {token}"));
    sandbox.queue_review_script(
        "cat $(sed -n 's/^The attachment .*: //p' $(ls -t ../reviewer/heard/*.code | head -n 1)) >../attachments
         cat ../reviewer/accept.json",
    );
    output += &sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize")
        .get_combined_output();
    sandbox.write_round_files();
    output +=
        &sandbox.run_stop_hook().assert_success().assert_output_contains("complete").get_combined_output();

    assert!(sandbox.read_file("../attachments").contains("data.csv"));
    output += &sandbox.read_file("../attachments");
    output += &sandbox
        .run_shell(DUMP_OUTPUTS)
        .assert_success()
        .assert_output_contains("\"released\":[\"removed ")
        .get_combined_output();
    output += &sandbox.run_gatehouse(&["verify", "--allow-waivers"]).assert_success().get_combined_output();
    for format in ["junit", "sarif", "otlp"] {
        output += &sandbox
            .run_gatehouse(&["log", "--notes", "--format", format])
            .assert_success()
            .get_combined_output();
    }
    output += &sandbox
        .run_shell("gatehouse report --json; gatehouse report --html ../r.html; cat ../r.html")
        .assert_success()
        .get_combined_output();
    assert_no_token(&output);
}

#[test]
fn masks_token_in_error_message() {
    let sandbox = create_test_project(&format!("max_rounds = {}", build_token('a')));
    assert_no_token(
        &sandbox
            .run_gatehouse(&["start", "docs/plan.md", "--json"])
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("max_rounds")
            .get_combined_output(),
    );
}

#[test]
fn replaces_control_characters_of_finding_in_views() {
    let sandbox = create_project_with_loop("");
    let mut verdict = build_verdict("continue", &[build_finding("mainline", 1, "Missing")]);
    verdict["findings"][0]["detail"] = json!("before\x1b]0;title\x07after");
    sandbox.queue_verdict(&verdict);
    sandbox.commit_round();
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    for view in ["round-0/review.md", "tracker.md", "round-1/prompt.md"] {
        let text = sandbox.read_file(&format!(".gatehouse/{view}"));
        assert!(text.contains("before\u{fffd}]0;title\u{fffd}after"), "{view}: {text:?}");
    }
}

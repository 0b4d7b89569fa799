//! What refuses a turn's stop, and what the user is shown.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, NOT_ACCEPTED, ORACLE_GATE, SUCCESS};
use gate_testkit::sandbox::{SESSION_ID, assert_contains_all};
use serde_json::json;

use super::{BREAK_SCRIPT, assert_silent, create_always_on_project, run_turn, stop_session, submit_prompt};

#[test]
fn refuses_only_broken_tests_and_shows_weakened_ones() {
    let sandbox = create_always_on_project("");
    let committed_break = format!("{BREAK_SCRIPT}; git commit -qam Break");
    let disabling_break = format!("{BREAK_SCRIPT}; echo 'always_on = false' >gatehouse.toml");
    let weakening_break =
        format!("{BREAK_SCRIPT}; sed -i.old s/goodbye/hello/ tests/cases.sh; rm tests/*.old");
    let cases: [(&str, i32, &[&str]); 11] = [
        (BREAK_SCRIPT, ORACLE_GATE, &["ORACLE-02", "`parts` now fails"]),
        (&committed_break, ORACLE_GATE, &["`parts` now fails"]),
        (&disabling_break, ORACLE_GATE, &["`parts` now fails"]),
        ("echo 'exit 1' >tests/run.sh", ORACLE_GATE, &["ORACLE-02"]),
        ("echo more >>values", SUCCESS, &[]),
        ("echo 'expect planned later' >>tests/cases.sh", SUCCESS, &[]),
        ("sed -i.old /parts/d tests/cases.sh; rm tests/*.old", SUCCESS, &["Removed or skipped: parts"]),
        (&weakening_break, SUCCESS, &["failing as originally written: parts"]),
        ("sed -i.old s/absent/hello/ tests/cases.sh; rm tests/*.old", SUCCESS, &["instead of fixed: legacy"]),
        (
            "sed -i.old 's/goodbye/good.../' tests/cases.sh; rm tests/*.old",
            SUCCESS,
            &["deleted lines: tests/cases.sh"],
        ),
        ("echo 'always_on = false' >gatehouse.toml", SUCCESS, &["The config changed"]),
    ];
    sandbox.run_shell("git tag original").assert_success();
    for (script, exit_code, messages) in cases {
        let output = run_turn(&sandbox, script);
        let text = output.get_combined_output();
        assert_eq!((output.exit_code, text.is_empty()), (exit_code, messages.is_empty()), "{script}: {text}");
        assert_contains_all(&text, messages);
        assert!(!text.contains("`legacy` now fails"), "{text}");
        sandbox.run_shell("git reset -q --hard original").assert_success();
    }
    assert!(sandbox.read_review_prompts().is_empty() && !sandbox.root.join(".gatehouse").exists());
}

#[test]
fn allows_stop_after_max_repeats_although_host_submits_reason_as_prompt() {
    let sandbox = create_always_on_project("max_repeats = 2");
    let reason = run_turn(&sandbox, BREAK_SCRIPT).assert_exit_code(ORACLE_GATE).stderr;
    submit_prompt(&sandbox, SESSION_ID, &reason);
    submit_prompt(&sandbox, SESSION_ID, "<task-notification>\n<task-id>1</task-id>");
    sandbox.run_hook("claude", "Stop", json!({})).assert_exit_code(BLOCKED_OR_USAGE);
    let output = sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    assert_contains_all(&output.stderr, &["still broken", "`parts` now fails"]);
    assert_silent(sandbox.run_stop_hook());

    // The failure is now an old one, and the count starts again.
    assert_silent(run_turn(&sandbox, "echo more >>values"));
    run_turn(&sandbox, "echo other >values").assert_exit_code(ORACLE_GATE).assert_output_contains("`greets`");
    sandbox.run_shell("echo hello >>values").assert_success();
    assert_silent(sandbox.run_stop_hook());
}

#[test]
fn keeps_separate_turn_for_each_session() {
    let sandbox = create_always_on_project("");
    submit_prompt(&sandbox, "first", "Change it.");
    sandbox.run_shell(BREAK_SCRIPT).assert_success();
    submit_prompt(&sandbox, "second", "Add a value.");
    sandbox.run_shell("echo more >>values").assert_success();
    assert_silent(stop_session(&sandbox, "second"));
    stop_session(&sandbox, "first").assert_exit_code(ORACLE_GATE);
    assert_silent(stop_session(&sandbox, "without-prompt"));

    sandbox.run_shell("git init -q nested").assert_success();
    let fields = json!({"session_id": "first", "cwd": sandbox.root.join("nested")});
    sandbox.run_hook("generic", "Stop", fields).assert_exit_code(ORACLE_GATE);
}

#[test]
fn tells_user_and_allows_stop_after_error() {
    let sandbox = create_always_on_project("");
    let damages = [
        "for file in .git/gatehouse/turns/*; do echo '{' >$file; done",
        "cp .git/index ../index; echo damaged >.git/index",
    ];
    for damage in damages {
        run_turn(&sandbox, &format!("{BREAK_SCRIPT}; {damage}"))
            .assert_exit_code(NOT_ACCEPTED)
            .assert_output_contains("could not check this turn");
    }
    run_turn(&sandbox, "mv ../index .git/index")
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("at the prompt");
    sandbox.write_file("gatehouse.toml", "always_on = true\nmisspelt = 1\n");
    run_turn(&sandbox, "true").assert_exit_code(NOT_ACCEPTED).assert_output_contains("misspelt");
    sandbox.write_file("gatehouse.toml", "");
    assert_silent(run_turn(&sandbox, "rm values"));
}

#[test]
fn is_off_during_loop_and_for_turn_that_spans_one() {
    let sandbox = create_always_on_project("");
    submit_prompt(&sandbox, "other", "Wait.");
    sandbox.run_shell("gatehouse start docs/plan.md; gatehouse pause").assert_success();
    sandbox.run_hook("generic", "UserPromptSubmit", json!({"prompt": "Change it."})).assert_success();
    sandbox.run_shell(BREAK_SCRIPT).assert_success();
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED).assert_output_excludes("ORACLE");
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    assert_silent(stop_session(&sandbox, "other"));
    run_turn(&sandbox, "echo other >values").assert_exit_code(ORACLE_GATE);
}

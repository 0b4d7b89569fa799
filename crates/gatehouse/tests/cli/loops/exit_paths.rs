//! Tests of turns that end without acceptance: their messages and child process cleanup.

use std::thread;

use gate_testkit::exit_codes::{
    BLOCKED_OR_USAGE, CONTINUE, GIT_GATE, INTERNAL_ERROR, NOT_ACCEPTED, REVIEW_GATE, SUCCESS,
};
use gate_testkit::sandbox::{ProcessOutput, Sandbox, build_verdict};
use serde_json::{Value, json};

use super::{LoopTestExt, build_gap_verdict, build_progress_verdict, merge_fields};
use crate::oracle::{HANG_SCRIPT, wait_for_grandchild_exit, wait_for_shell_condition};
use crate::{create_project_with_loop, create_test_project};

#[test]
fn reports_cause_and_next_step_and_preserves_ledger_for_each_exit_path() {
    type ExitTrigger = fn(&Sandbox) -> ProcessOutput;
    let cases: [(&str, ExitTrigger, Value, [&str; 2]); 6] = [
        (
            "",
            |sandbox| {
                sandbox.run_hook(
                    "generic",
                    "Stop",
                    json!({"background_tasks": [{"id": "a", "status": "running"}]}),
                )
            },
            json!({"outcome": null, "paused": null, "parked": true}),
            ["background work", "has ended"],
        ),
        (
            "",
            |sandbox| sandbox.run_round(&[build_verdict("needs_human", &[])]),
            json!({"outcome": null, "parked": false}),
            ["needs a human", "gatehouse resume"],
        ),
        (
            "",
            |sandbox| {
                (0..2).for_each(|_| {
                    drop(sandbox.run_round(&[build_progress_verdict("stalled")]).assert_exit_code(CONTINUE))
                });
                sandbox.run_round(&[build_progress_verdict("stalled")])
            },
            json!({"outcome": "stop"}),
            ["stalled", "gatehouse start"],
        ),
        (
            "max_rounds = 2",
            |sandbox| sandbox.run_round(&[build_gap_verdict("No wave")]),
            json!({"outcome": "maxiter"}),
            ["out of rounds", "gatehouse start"],
        ),
        (
            "max_repeats = 1",
            |sandbox| {
                sandbox.queue_review_script("exit 1");
                sandbox.run_round(&[]).assert_exit_code(REVIEW_GATE);
                sandbox.run_stop_hook()
            },
            json!({"outcome": null}),
            ["reviewer is not working", "gatehouse resume"],
        ),
        (
            "",
            |sandbox| sandbox.run_gatehouse(&["cancel"]),
            json!({"outcome": "cancel"}),
            ["cancelled", "gatehouse start"],
        ),
    ];
    for (config, trigger_exit, expected_status, [cause, next_step]) in cases {
        let sandbox = create_project_with_loop(config);
        sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
        let (initial_ledger, exit_code) = (
            sandbox.read_ledger(),
            if expected_status["outcome"] == "cancel" { SUCCESS } else { NOT_ACCEPTED },
        );
        trigger_exit(&sandbox)
            .assert_exit_code(exit_code)
            .assert_output_contains(cause)
            .assert_output_contains(next_step);
        sandbox.assert_status(merge_fields(expected_status, json!({"accepted_tree": null})));
        sandbox
            .run_gatehouse(&["status"])
            .assert_success()
            .assert_output_contains(cause)
            .assert_output_contains(next_step)
            .assert_output_contains("No goodbye");
        assert!(sandbox.read_ledger().starts_with(&initial_ledger));
    }
}

#[test]
fn keeps_loop_active_when_host_ignores_block() {
    let sandbox = create_project_with_loop("");
    sandbox.run_hook("claude", "Stop", json!({})).assert_exit_code(BLOCKED_OR_USAGE);
    sandbox.run_hook("claude", "Stop", json!({"stop_hook_active": true})).assert_exit_code(BLOCKED_OR_USAGE);
    sandbox.run_hook("claude", "SessionEnd", json!({"reason": "other"})).assert_success();
    sandbox.assert_status(json!({"phase": "implement", "paused": null, "outcome": null}));
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.complete_loop();
}

/// The exit code of the stop hook after an internal error, for each host.
const INTERNAL_ERROR_CODES: [(&str, i32); 4] = [
    ("claude", BLOCKED_OR_USAGE),
    ("codex", BLOCKED_OR_USAGE),
    ("gemini", BLOCKED_OR_USAGE),
    ("generic", INTERNAL_ERROR),
];

/// The reviewer sends `SIGALRM` to the hook to simulate the expiry of its deadline.
#[test]
fn blocks_in_host_format_and_kills_children_on_stop_timeout() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    for (host, exit_code) in INTERNAL_ERROR_CODES {
        sandbox.queue_review_script(&HANG_SCRIPT.replace("; wait", "; kill -ALRM $PPID; wait"));
        let output = sandbox.run_hook(host, "Stop", json!({})).assert_exit_code(exit_code);
        assert!(
            output.stderr.contains("ran out of time") && output.parse_json()["decision"] == "block",
            "{output:?}"
        );
        wait_for_grandchild_exit(&sandbox);
    }
    sandbox.assert_status(json!({"phase": "implement", "round": 0}));
}

#[test]
fn blocks_in_host_format_on_internal_error() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let results = &sandbox.read_ledger()[0]["event"]["baseline"]["results"];
    sandbox.run_shell(&format!("rm .git/gatehouse/frozen/{results}")).assert_success();
    for (host, exit_code) in INTERNAL_ERROR_CODES {
        let output = sandbox.run_hook(host, "Stop", json!({})).assert_exit_code(exit_code);
        assert!(output.stderr.contains("could not decide"), "{output:?}");
    }
}

/// Cancels the loop once `operation` hangs, then asserts that its processes exit and a new loop can start.
fn assert_cancel_terminates(sandbox: &Sandbox, operation: impl FnOnce() -> ProcessOutput + Send) {
    thread::scope(|scope| {
        let operation_thread = scope.spawn(operation);
        wait_for_shell_condition(sandbox, "test -e ../tmp/waiting");
        sandbox.run_gatehouse(&["cancel"]).assert_success();
        wait_for_grandchild_exit(sandbox);
        operation_thread
            .join()
            .unwrap()
            .assert_exit_code(NOT_ACCEPTED)
            .assert_output_contains("cancelled")
            .assert_output_excludes("timed out");
    });
    sandbox.assert_status(json!({"outcome": "cancel", "accepted_tree": null}));
    assert_eq!(sandbox.read_ledger().pop().unwrap()["event"]["type"], "cancelled");
    assert_eq!(sandbox.run_shell("rm ../tmp/waiting; ls -A ../tmp").assert_success().stdout, "");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
}

/// Returns the configuration of a check that hangs once after `../tmp/hang` is created, plus `extra_config`.
fn build_hanging_check(extra_config: &str) -> String {
    format!("[[check]]\nname = 'tests'\nrun = 'if rm ../tmp/hang; then {HANG_SCRIPT}; fi'\n{extra_config}")
}

#[test]
fn terminates_running_review_on_cancel() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.queue_review_script(HANG_SCRIPT);
    assert_cancel_terminates(&sandbox, || sandbox.run_stop_hook());
}

#[test]
fn terminates_running_check_without_rollback_on_cancel() {
    for extra_config in ["", "sealed = true"] {
        let sandbox = create_project_with_loop(&format!(
            "on_regression = 'rollback'\n{}",
            build_hanging_check(extra_config)
        ));
        sandbox.commit_round_with_script("touch ../tmp/hang mine");
        assert_cancel_terminates(&sandbox, || sandbox.run_stop_hook());
        sandbox.run_shell("test -e mine").assert_success();
    }
}

#[test]
fn terminates_driver_subprocesses_on_cancel() {
    let hanging_check_script = "touch ../tmp/hang; echo more >>src/lib.rs";
    for (driver, builder) in [
        ("run docs/plan.md", HANG_SCRIPT),
        ("optimize --budget 2", HANG_SCRIPT),
        ("optimize --budget 2", hanging_check_script),
    ] {
        let sandbox = create_test_project(&build_hanging_check(""));
        assert_cancel_terminates(&sandbox, || {
            sandbox.run_shell(&format!("gatehouse {driver} -- sh -c '{builder}'"))
        });
    }
}

#[test]
fn terminates_running_review_on_waiver() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    sandbox.queue_review_script(HANG_SCRIPT);
    thread::scope(|scope| {
        let stop_thread = scope.spawn(|| sandbox.run_stop_hook());
        wait_for_shell_condition(&sandbox, "test -e ../tmp/waiting");
        sandbox.run_slash_command("waive", "AC-2 too hard");
        wait_for_grandchild_exit(&sandbox);
        stop_thread.join().unwrap().assert_exit_code(CONTINUE).assert_output_contains("The loop changed");
    });
    sandbox.complete_loop();
}

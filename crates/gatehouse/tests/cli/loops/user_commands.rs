//! Tests of the user-only commands (`cancel`, `resume`, `amend`, `waive`) and of `check` and `status`.

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, CONTINUE, FAILURE, GIT_GATE, NOT_ACCEPTED, REVIEW_GATE, SESSION_GATE, STATE_GATE,
};
use gate_testkit::sandbox::{PLAN, Sandbox, assert_contains_all, build_verdict};
use serde_json::json;

use super::{FAILING_CHECK, LoopTestExt, build_complete_verdict, build_gap_verdict, merge_fields};
use crate::create_project_with_loop;

fn add_criterion(sandbox: &Sandbox) {
    sandbox.write_file("docs/plan.md", &format!("{PLAN}- AC-3: It waves.\n"));
}

#[test]
fn cancels_loop_preserving_history_and_allows_new_start() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox.write_file("draft.txt", "unsaved thoughts");
    sandbox.run_gatehouse(&["cancel"]).assert_success().assert_output_contains("Nothing was accepted");
    sandbox.assert_status(json!({"phase": "ended", "outcome": "cancel", "accepted_tree": null}));
    sandbox.run_stop_hook().assert_success();
    assert_eq!(sandbox.read_file("draft.txt"), "unsaved thoughts");

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.assert_status(json!({"phase": "implement", "round": 0, "outcome": null, "findings": []}));
    assert_eq!(sandbox.find_ledger_entries("reviewed").len(), 1);
}

#[test]
fn requires_force_to_cancel_in_finalize() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.run_gatehouse(&["cancel"]).assert_exit_code(FAILURE).assert_output_contains("--force");
    sandbox.run_slash_command("cancel", "--force").assert_output_contains("cancelled");
    sandbox.assert_status(json!({"outcome": "cancel", "accepted_tree": null}));
}

#[test]
fn denies_writes_but_allows_reads_status_and_cancel_with_corrupt_state() {
    let sandbox = create_project_with_loop("");
    sandbox.write_file(".git/gatehouse/state.json", "{");
    sandbox.run_file_tool_hook("Write", "src/lib.rs").assert_exit_code(STATE_GATE);
    sandbox.run_file_tool_hook("Read", "src/lib.rs").assert_success();
    sandbox
        .run_gatehouse(&["status"])
        .assert_success()
        .assert_output_contains("damaged")
        .assert_output_contains("gatehouse cancel");
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    sandbox.assert_status(json!({"outcome": "cancel"}));
}

#[test]
fn denies_user_commands_to_agent_via_tool_call_shell_and_prompt() {
    let sandbox = create_project_with_loop("");
    add_criterion(&sandbox);
    for command in ["cancel", "resume", "amend", "waive AC-2 --reason hard"] {
        sandbox
            .run_bash_hook(&format!("gatehouse {command}"))
            .assert_exit_code(SESSION_GATE)
            .assert_output_contains("SESSION-05");
        sandbox
            .run_with_confirmation(&format!("CLAUDECODE=1 gatehouse {command}"))
            .assert_exit_code(SESSION_GATE)
            .assert_output_contains("an agent's shell");
        sandbox
            .run_hook("claude", "UserPromptSubmit", json!({"prompt": format!("/gatehouse:{command}")}))
            .assert_success();
    }
    for kind in ["cancelled", "resumed", "amended", "waived"] {
        assert!(sandbox.find_ledger_entries(kind).is_empty(), "{kind}");
    }
}

#[test]
fn requires_terminal_confirmation_for_amend_and_waive() {
    let sandbox = create_project_with_loop("");
    add_criterion(&sandbox);
    let ledger = sandbox.read_ledger();
    for command in ["gatehouse amend", "gatehouse waive AC-2 --reason hard"] {
        sandbox
            .run_shell(&format!("echo y | {command}"))
            .assert_exit_code(SESSION_GATE)
            .assert_output_contains("real terminal");
        let pty_script = "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])";
        sandbox
            .run_program("python3", &["-c", pty_script, command], b"n\n")
            .assert_output_contains("nothing was changed");
    }
    assert_eq!(sandbox.read_ledger(), ledger);
}

#[test]
fn skips_waived_criterion_and_records_waiver() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_with_confirmation("gatehouse waive ac-2 --reason 'No speaker here'")
        .assert_success()
        .assert_output_contains("the criterion AC-2");
    let second_criterion_unmet =
        merge_fields(build_verdict("continue", &[]), json!({"decision": "complete"}));
    sandbox
        .run_round(&[second_criterion_unmet])
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
    assert_contains_all(&sandbox.read_last_prompt(), &["waived the criterion AC-2: No speaker here"]);
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success().assert_output_contains("Waivers: 1");
    assert_eq!(sandbox.get_status()["criteria"][1]["status"], "waived");
    sandbox
        .run_gatehouse(&["report"])
        .assert_success()
        .assert_output_contains("waived criterion AC-2: No speaker here");
    assert_eq!(sandbox.find_ledger_entries("waived")[0]["event"]["reason"], "No speaker here");
}

#[test]
fn accepts_unchanged_tree_after_waiving_finding_and_check() {
    let sandbox = create_project_with_loop(FAILING_CHECK);
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    sandbox
        .run_slash_command("waive", "F-1 it isn't needed")
        .assert_output_contains("Waived the finding F-1");
    sandbox
        .run_slash_command("waive", "tests --reason 'No hardware'")
        .assert_output_contains("Waived the check tests");
    sandbox.write_round_files();
    sandbox.queue_verdict(&merge_fields(
        build_complete_verdict(),
        json!({"findings": build_gap_verdict("No goodbye")["findings"]}),
    ));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(sandbox.get_status()["waivers"][0]["reason"], "it isn't needed");
}

#[test]
fn requires_valid_target_and_reason_for_waiver() {
    let sandbox = create_project_with_loop("");
    sandbox
        .run_slash_command("waive", "AC-9 why")
        .assert_output_contains("no criterion, open finding, check or test");
    sandbox.run_slash_command("waive", "AC-1 --reason ' '").assert_output_contains("needs a reason");
    sandbox.run_slash_command("waive", "AC-1 why").assert_output_contains("Waived");
    sandbox.run_slash_command("waive", "AC-1 again").assert_output_contains("waived already");
    assert_eq!(sandbox.find_ledger_entries("waived").len(), 1);
}

#[test]
fn invalidates_acceptance_and_preserves_base_on_plan_amendment() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round_with_script("echo '// early' >>src/lib.rs");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox
        .run_with_confirmation("gatehouse amend")
        .assert_exit_code(FAILURE)
        .assert_output_contains("nothing differs");
    add_criterion(&sandbox);
    sandbox
        .run_with_confirmation("gatehouse amend --reason 'Waving matters'")
        .assert_success()
        .assert_output_contains("AC-3 is added");
    sandbox.assert_status(json!({"phase": "implement", "round": 1}));
    assert_contains_all(&sandbox.read_file(".gatehouse/tracker.md"), &["It waves.", "AC-1: unmet"]);
    assert_contains_all(
        &sandbox.find_ledger_entries("amended")[0]["notes"].to_string(),
        &["AC-3 is added", "Waving matters"],
    );

    sandbox.run_shell("git commit -qam 'Amend the plan'").assert_success();
    sandbox
        .run_round(&[build_complete_verdict()])
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("does not rule on AC-3");
    let mut all_criteria_met = build_complete_verdict();
    all_criteria_met["criteria"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "AC-3", "status": "met", "evidence": "src"}));
    sandbox.run_round(&[all_criteria_met]).assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_contains_all(&sandbox.read_last_prompt(), &["+// early"]);
}

#[test]
fn requires_check_added_in_finalize_to_pass() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_config(FAILING_CHECK);
    sandbox.run_slash_command("amend", "").assert_output_contains("the checks change");
    sandbox.commit_round_with_script("");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("ORACLE-03");
    sandbox.commit_round_with_script("touch fixed");
    sandbox.run_stop_hook().assert_success();
    sandbox.assert_status(json!({"outcome": "complete", "accepted_tree": sandbox.get_head_tree()}));
}

#[test]
fn rejects_invalid_amendment_without_state_change() {
    let sandbox = create_project_with_loop("");
    sandbox.write_config("max_rounds = 0");
    sandbox
        .run_with_confirmation("gatehouse amend")
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("max_rounds");
    sandbox.run_gatehouse(&["restore"]).assert_success().assert_output_contains("Restored gatehouse.toml");
    sandbox.complete_loop();
}

#[test]
fn prioritizes_cancel_over_running_review() {
    let sandbox = create_project_with_loop("");
    sandbox.run_round(&[]).assert_exit_code(CONTINUE);
    sandbox.commit_round();
    let cancel_loop = || {
        sandbox
            .run_gatehouse(&["status"])
            .assert_success()
            .assert_output_contains("Waiting for the code review");
        sandbox.run_gatehouse(&["cancel", "--force"]).assert_success().assert_output_excludes("still");
    };
    sandbox
        .stop_with_concurrent_action(&build_complete_verdict(), cancel_loop)
        .assert_exit_code(NOT_ACCEPTED)
        .assert_output_contains("cancelled");
    sandbox.assert_status(json!({"outcome": "cancel", "accepted_tree": null}));
}

#[test]
fn discards_verdict_on_concurrent_amend_waive_or_resume() {
    for (name, args) in [("amend", "../new-plan.md"), ("waive", "AC-2 too hard"), ("resume", "")] {
        let sandbox = create_project_with_loop("");
        sandbox.write_file("../new-plan.md", &format!("{PLAN}- AC-3: It waves.\n"));
        sandbox.commit_round();
        let run_user_command =
            || drop(sandbox.run_slash_command(name, args).assert_output_contains("Pass on its result"));
        sandbox
            .stop_with_concurrent_action(&build_complete_verdict(), run_user_command)
            .assert_exit_code(CONTINUE)
            .assert_output_contains("The loop changed");
        sandbox.assert_status(json!({"phase": "implement", "round": 0}));
        assert!(sandbox.find_ledger_entries("reviewed").is_empty());
    }
}

#[test]
fn evaluates_stop_gates_in_check_without_review_or_ledger_entry() {
    let sandbox = create_project_with_loop(FAILING_CHECK);
    let ledger = sandbox.read_ledger();
    let result = sandbox.run_gatehouse(&["check", "--json"]).assert_exit_code(ARTIFACT_GATE).parse_json();
    assert_eq!(result["gates"], json!(["ARTIFACT-02", "ARTIFACT-03"]));
    sandbox.commit_round();
    sandbox
        .run_gatehouse(&["check"])
        .assert_success()
        .assert_output_contains("`tests` fails, and must pass by the end");
    assert_eq!((sandbox.read_ledger(), sandbox.list_review_kinds().len()), (ledger, 0));
}

#[test]
fn prints_path_of_full_fault_list_when_check_truncates() {
    let sandbox = create_project_with_loop("");
    sandbox.run_shell("touch $(seq -f stray-%g 999)").assert_success();
    let stderr = sandbox
        .run_gatehouse(&["check"])
        .assert_exit_code(GIT_GATE)
        .assert_output_contains("more left out")
        .stderr;
    let fault_list = sandbox.read_file(stderr.split('`').nth(1).unwrap());
    assert_eq!((fault_list.matches("is untracked").count(), stderr.len() < 10_000), (999, true));
}

#[test]
fn prints_criteria_checks_and_open_findings_in_status() {
    let sandbox = create_project_with_loop(FAILING_CHECK);
    sandbox.run_round(&[build_gap_verdict("No goodbye")]).assert_exit_code(CONTINUE);
    let line = sandbox.run_gatehouse(&["status", "--line"]).assert_success().stdout;
    assert_eq!(line, "gatehouse: implement, round 1 · 1/2 met · 1 red · 1 open\n");
    sandbox
        .run_gatehouse(&["status"])
        .assert_success()
        .assert_output_contains("AC-2: It says goodbye.")
        .assert_output_contains("check tests")
        .assert_output_contains("F-1 P1: No goodbye");
}

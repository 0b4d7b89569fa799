//! Tests that each exit code in `docs/audit.md` matches its gate category and can be traced in the ledger.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, CONTINUE, INTERNAL_ERROR, NOT_ACCEPTED, STATE_GATE};
use gate_testkit::sandbox::{ProcessOutput, SUMMARY, Sandbox, build_verdict};
use serde_json::json;

use super::run_json_command;
use crate::create_project_with_loop;

const AUDIT_DOCUMENTATION: &str = include_str!("../../../../../docs/audit.md");

fn trigger_gate(category: &str, sandbox: &Sandbox) -> ProcessOutput {
    match category {
        "STATE" => return sandbox.run_bash_hook("rm -r .git/gatehouse"),
        "PLAN" => return sandbox.run_file_tool_hook("Write", "docs/plan.md"),
        "ROUND" => return sandbox.run_file_tool_hook("Write", ".gatehouse/round-7/summary.md"),
        "GIT" => return sandbox.run_bash_hook("git push"),
        "SESSION" => return sandbox.run_bash_hook("gatehouse cancel"),
        "ORACLE" => return sandbox.run_file_tool_hook("Write", "golden/answer.txt"),
        "DONE" => sandbox.commit_round_with_script("seq 2001 >src/long.rs"),
        _ => sandbox.commit_round(),
    }
    let summary_path = ".gatehouse/round-0/summary.md";
    match category {
        "REVIEW" => sandbox.queue_review_script("exit 1"),
        "ARTIFACT" => drop(sandbox.run_shell("rm .gatehouse/round-0/contract.md").assert_success()),
        "LESSON" => sandbox.write_file(summary_path, &SUMMARY.replace("Action: none", "Action: add")),
        "ENV" => drop(sandbox.run_shell("rm ../reviewer/run").assert_success()),
        _ => {}
    }
    sandbox.run_stop_hook()
}

#[test]
fn produces_documented_exit_code_for_each_gate_category() {
    let parse_row = |line: &'static str| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        Some((cells.next()?.parse::<i32>().ok()?, cells.next()?))
            .filter(|(exit_code, _)| (STATE_GATE..INTERNAL_ERROR).contains(exit_code))
    };
    let rows: Vec<_> = AUDIT_DOCUMENTATION.lines().filter_map(parse_row).collect();
    assert_eq!(rows.iter().map(|row| row.1).collect::<Vec<_>>(), gate_core::gate::CATEGORIES);
    for (exit_code, category) in rows {
        let sandbox = crate::create_test_project(
            "protect = ['golden/**']\n[reviewer]\nkind = 'command'\ncommand = ['../reviewer/run']",
        );
        sandbox.run_shell("cp ../reviewer/review ../reviewer/run; chmod +x ../reviewer/run; gatehouse start docs/plan.md").assert_success();
        trigger_gate(category, &sandbox).assert_exit_code(exit_code);

        let entries = run_json_command(&sandbox, &format!("log --code {exit_code}"));
        assert_eq!(entries.as_array().unwrap().len(), 1, "{category}");
        let gate = entries[0]["gates"][0].as_str().unwrap();
        assert!(gate.starts_with(category), "exit code {exit_code} was produced by {gate}");
        assert!(entries[0]["notes"][0].as_str().unwrap().starts_with(gate), "{entries}");
        sandbox.run_gatehouse(&["explain", gate]).assert_success().assert_output_contains(gate);
    }
}

#[test]
fn records_generic_exit_code_for_any_host() {
    let sandbox = create_project_with_loop("");
    let push_call = json!({"tool_name": "Bash", "tool_input": {"command": "git push"}});
    sandbox.run_hook("claude", "PreToolUse", push_call).assert_exit_code(BLOCKED_OR_USAGE);
    sandbox.run_bash_hook("ls").assert_success();
    sandbox.commit_round();
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    sandbox.commit_round();
    sandbox
        .run_shell(
            "rm -r .git/gatehouse/logs .git/gatehouse/frozen/$(tail -n 9 .git/gatehouse/ledger.jsonl | \
        sed -n 's/.*\"results\":\"\\([0-9a-f]*\\)\".*/\\1/p' | tail -n 1) -f",
        )
        .assert_success();
    sandbox.run_stop_hook().assert_exit_code(INTERNAL_ERROR);
    sandbox.write_file(".gatehouse/round-1/question.md", "Which language?");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);

    let counts_by_code = &run_json_command(&sandbox, "audit --code 2,3,4,13,70")["codes"];
    assert_eq!(*counts_by_code, json!({"3": 1, "4": 1, "13": 1, "70": 1}));
}

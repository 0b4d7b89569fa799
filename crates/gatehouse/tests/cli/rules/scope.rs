//! Tests where and when rules hold, and how their denials are counted.

use gate_testkit::exit_codes::{BLOCKED_OR_USAGE, GIT_GATE, NOT_ACCEPTED, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use super::{RULES, assert_decisions, create_project_with_rules};

fn assert_rules_hold(sandbox: &Sandbox) {
    assert_decisions(
        sandbox,
        &["terraform apply", "rm infra/prod/main.tf", "rm gatehouse.toml"],
        &["terraform plan"],
    );
    let fields = json!({"cwd": sandbox.root.join("infra/dev"), "tool_name": "Bash", "tool_input": {"command": "terraform apply"}});
    for host in ["claude", "codex", "gemini"] {
        sandbox
            .run_hook(host, "PreToolUse", fields.clone())
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("no-apply");
    }
}

#[test]
fn holds_and_counts_rules_before_during_and_after_loop() {
    let sandbox = create_project_with_rules("");
    let count_denials = |options: &str| {
        sandbox.run_shell(&format!("gatehouse audit --json {options}")).assert_success().parse_json()["rules"]
            .clone()
    };
    assert_rules_hold(&sandbox);
    assert_eq!(count_denials(""), json!({"no-apply": 4, "production": 1}));
    sandbox.run_gatehouse(&["audit"]).assert_success().assert_output_contains("no-apply");

    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    assert_rules_hold(&sandbox);
    assert_eq!(sandbox.read_ledger().last().unwrap()["rules"], json!(["no-apply"]));

    sandbox.write_file(".gatehouse/round-0/question.md", "Which language?\n");
    sandbox.run_stop_hook().assert_exit_code(NOT_ACCEPTED);
    assert_rules_hold(&sandbox);
    sandbox.run_bash_hook("git push").assert_exit_code(GIT_GATE);
    sandbox.run_gatehouse(&["resume"]).assert_success();
    sandbox.run_gatehouse(&["pause"]).assert_success();
    assert_rules_hold(&sandbox);
    sandbox.run_bash_hook("git push").assert_success();

    sandbox.run_gatehouse(&["cancel"]).assert_success();
    assert_rules_hold(&sandbox);
    assert_eq!(count_denials(""), json!({"no-apply": 20, "production": 5}));
    assert_eq!(count_denials("--loop latest"), json!({"no-apply": 12, "production": 3}));
    assert_eq!(count_denials("--records"), json!({"no-apply": 20, "production": 5}));
    assert_eq!(count_denials("--gate ORACLE-13"), json!({"production": 5}));
    assert_eq!(count_denials("--until 2020-01-01"), json!({}));
}

#[test]
fn keeps_frozen_rules_until_amendment_and_adds_new_rules_at_once() {
    let sandbox = create_project_with_rules("");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.run_shell("rm -f gatehouse.toml .git/gatehouse/rules.cache").assert_success();
    assert_decisions(&sandbox, &["terraform apply"], &["gatehouse restore"]);
    sandbox.write_config("[[rule]]\nname = 'new'\ndeny = 'kubectl delete'");
    assert_decisions(&sandbox, &["terraform apply", "kubectl delete pod a"], &[]);
    sandbox.run_with_confirmation("gatehouse amend").assert_success();
    assert_decisions(&sandbox, &["kubectl delete pod a"], &["terraform apply"]);
}

#[test]
fn holds_rules_across_directories() {
    let mut sandbox = create_project_with_rules("");
    sandbox.run_shell("git init -q vendor; git clone -q . ../clone").assert_success();
    let (project, outside) = (sandbox.root.clone(), sandbox.parent_directory.join("tmp"));
    sandbox.root = project.join("vendor");
    assert_decisions(&sandbox, &["terraform apply"], &[]);

    sandbox.root = outside;
    let denied =
        ["rm ../repo/infra/prod/main.tf", "rm ../repo/gatehouse.toml", "echo >../clone/gatehouse.toml"];
    assert_decisions(&sandbox, &denied, &["terraform apply", "rm -rf ../clone"]);
    sandbox.environment.push(("CLAUDE_PROJECT_DIR".into(), project.into()));
    assert_decisions(&sandbox, &["terraform apply"], &[]);

    sandbox.environment.pop();
    sandbox.write_file("../home/.config/gatehouse/config.toml", RULES);
    assert_decisions(
        &sandbox,
        &["terraform apply", "rm -r ~/.config"],
        &["git init && git add -A && git stash"],
    );
}

#[test]
fn denies_call_that_cannot_be_analyzed() {
    let sandbox = create_project_with_rules("");
    sandbox.run_bash_hook(&format!("terraform apply #{}", "x".repeat(1 << 20))).assert_exit_code(STATE_GATE);
    sandbox.run_program("gatehouse-pre-tool-use", &["--host", "generic"], b"{").assert_exit_code(STATE_GATE);
    sandbox.run_shell("rm -rf .git/gatehouse; touch .git/gatehouse").assert_success();
    sandbox.run_bash_hook("terraform apply").assert_exit_code(ORACLE_GATE);
}

#[test]
fn refuses_finished_change_to_denied_path() {
    let sandbox = create_project_with_rules("[[check]]\nname = 'tests'\nrun = 'true'");
    sandbox.run_shell("echo new >infra/prod/main.tf; git commit -qam Change").assert_success();
    sandbox
        .run_gatehouse(&["evaluate", "--base", "HEAD~1"])
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("is denied by rule `production`");
}

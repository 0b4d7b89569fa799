//! Tests of invalid rules, of edits by the user, of the cache and of `explain`.

use gate_testkit::exit_codes::{FAILURE, ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::{Sandbox, wait_until};
use serde_json::json;

use super::{RULES, assert_decisions, create_project_with_rules};
use crate::create_test_project;

const CACHE_PATH: &str = ".git/gatehouse/rules.cache";

fn wait_for_cache(sandbox: &Sandbox) {
    wait_until("the rules are cached", || {
        sandbox.run_bash_hook("ls").assert_success();
        sandbox.root.join(CACHE_PATH).exists()
    });
}

#[test]
fn names_line_of_invalid_rule() {
    let sandbox = create_test_project("");
    let cases = [
        ("name = 'b'", 5, "needs `deny` or `paths`"),
        ("name = 'b'\ndeny = []", 5, "needs `deny` or `paths`"),
        ("name = 'b'\ndeny = 'b'\npaths = 'b'", 5, "both"),
        ("name = 'a'\ndeny = 'b'", 5, "declared twice"),
        ("name = ' '\ndeny = 'b'", 5, "`name`"),
        ("deny = 'b'", 5, "`name`"),
        ("name = 'b'\ndeny = ''", 7, "name of a program"),
        ("name = 'b'\ndeny = 'terraform apply*'", 7, "wildcards"),
        ("name = 'b'\ndeny = 'curl | sh'", 7, "shell syntax"),
        ("name = 'b'\ndeny = 'a \"b'", 7, "unclosed quote"),
        ("name = 'b'\ndeny = 3", 7, "a string or a list"),
        ("name = 'b'\npaths = ['a', '[b']", 7, "not a valid glob"),
        ("name = 'b'\npaths = '~/.ssh'", 7, "outside the repository"),
        ("name = 'b'\npaths = '!a'", 7, "negated"),
        ("name = 'b'\npath = 'a'", 7, "unknown field"),
    ];
    for (fields, line_number, reason) in cases {
        sandbox.write_config(&format!("[[rule]]\nname = 'a'\ndeny = 'a'\n\n[[rule]]\n{fields}"));
        let outputs = [
            sandbox.run_gatehouse(&["explain", "--command", "ls"]).assert_exit_code(FAILURE),
            sandbox.run_bash_hook("touch a").assert_exit_code(ORACLE_GATE),
        ];
        for output in outputs {
            output.assert_output_contains(&format!("line {line_number}")).assert_output_contains(reason);
        }
    }
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("line 7");
}

#[test]
fn fails_closed_on_invalid_config_only_if_it_has_rules() {
    let sandbox = create_project_with_rules("[[rule]]\nname = 'no-environment'\ndeny = 'printenv'");
    wait_for_cache(&sandbox);
    let valid_config = sandbox.read_file("gatehouse.toml");
    for config in [
        format!("{valid_config}\n<<<<<<<"),
        RULES.replace("[[rule]]", "[[Rules]]"),
        "extends = 'absent'".into(),
        format!("max_rounds = 1\n{RULES}").replace('\n', "\r"),
    ] {
        sandbox.write_file("gatehouse.toml", &config);
        assert_decisions(
            &sandbox,
            &["terraform apply", "printenv", "rm gatehouse.toml"],
            &["cat gatehouse.toml"],
        );
        for event in ["UserPromptSubmit", "Stop"] {
            sandbox.run_hook("generic", event, json!({})).assert_success();
        }
    }
    sandbox.write_file("gatehouse.toml", &valid_config);
    assert_decisions(&sandbox, &["terraform apply"], &["touch a"]);
    sandbox.write_file("gatehouse.toml", "# No rule here.\nmax_rounds = [");
    assert_decisions(&sandbox, &[], &["terraform apply", "rm gatehouse.toml"]);
}

#[test]
fn applies_each_edit_by_user_at_next_call() {
    let sandbox = create_project_with_rules("");
    wait_for_cache(&sandbox);
    // The edits keep the file's size and inode, and follow each other faster than its timestamps may advance.
    for (denied, allowed) in [("a", "b"), ("b", "a")].repeat(10) {
        std::fs::write(
            sandbox.root.join("gatehouse.toml"),
            format!("[[rule]]\nname = 'x'\ndeny = 'tool {denied}'"),
        )
        .unwrap();
        assert_decisions(&sandbox, &[&format!("tool {denied}")], &[&format!("tool {allowed}")]);
    }
    for damaged_cache in ["", "\u{7}0.1.0/2\u{7f}"] {
        sandbox.write_file(CACHE_PATH, damaged_cache);
        assert_decisions(&sandbox, &["tool b"], &["tool a"]);
    }
    sandbox.run_shell("rm gatehouse.toml").assert_success();
    assert_decisions(&sandbox, &[], &["tool b"]);
    assert!(!sandbox.root.join(CACHE_PATH).exists());
}

#[test]
fn writes_nothing_on_allowed_call_with_current_cache() {
    let sandbox = create_project_with_rules("");
    wait_for_cache(&sandbox);
    let list_files = || sandbox.run_shell("ls -lRi .git ~").assert_success().stdout;
    let files_before = list_files();
    assert_decisions(&sandbox, &[], &["terraform plan", "echo a >src/a.rs", "git commit -am A"]);
    assert_eq!(list_files(), files_before);
}

#[test]
fn explains_rules_with_and_without_loop() {
    let sandbox = create_project_with_rules("");
    for starts_loop in [false, true] {
        if starts_loop {
            sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
        }
        let explain = |arguments: &str| sandbox.run_shell(&format!("cd src; gatehouse explain {arguments}"));
        for arguments in
            ["--command 'sudo terraform apply'", "'terraform apply'", "-- terraform -chdir=a apply"]
        {
            explain(arguments).assert_exit_code(ORACLE_GATE).assert_output_contains("CI applies it");
        }
        explain("'terraform plan'").assert_success().assert_output_contains("No rule denies");
        explain("--path lib.rs").assert_success();
        explain("no-apply").assert_success().assert_output_contains("terraform destroy");
        explain("no-such-name").assert_exit_code(FAILURE);
        let decision = explain("--json --path ../infra/prod/a.tf").assert_exit_code(ORACLE_GATE).parse_json();
        assert_eq!((&decision["allowed"], &decision["rules"]), (&json!(false), &json!(["production"])));
        assert_eq!(
            sandbox.run_gatehouse(&["audit", "--json"]).assert_success().parse_json()["rules"],
            json!({})
        );
    }
}

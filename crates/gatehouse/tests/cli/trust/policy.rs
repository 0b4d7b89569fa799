//! `verify` under `--policy` and `--policy-file`.

use gate_testkit::sandbox::Sandbox;

use super::{APPEND_LINE, PASSING_CHECK, assert_refusal, clone_branch, commit_on_branch, run_loop};
use crate::create_test_project;

const BOUNDS: &str = "protect = ['golden']\nallow = ['src', 'golden', 'infra', '*.toml']\nforbid = ['HACK']\n\
    max_file_lines = 50\n[[rule]]\nname = 'no-infra'\npaths = ['infra']\nmessage = 'Ask the platform team.'\n";
const VERIFY_COMMAND: &str = "gatehouse verify --policy main";

/// Starts `feature` anew from `main`, with a commit that replaces the config.
fn commit_config(sandbox: &Sandbox, config: &str) {
    sandbox.run_shell("git checkout -qB feature main").assert_success();
    sandbox.write_config(config);
    commit_on_branch(sandbox, "feature", "");
}

#[test]
fn refuses_a_branch_that_deletes_protect_from_its_config() {
    let sandbox = create_test_project(&format!("protect = ['golden']\n{PASSING_CHECK}"));
    for (script, expected_message) in [
        ("echo 1 >golden", "ORACLE-04: `golden` is protected"),
        (APPEND_LINE, "removes `golden` in `protect`"),
    ] {
        commit_config(&sandbox, PASSING_CHECK);
        run_loop(&sandbox, "", script);
        sandbox.run_gatehouse(&["verify"]).assert_success();
        clone_branch(&sandbox, "feature", "");
        let difference = r#"`protect` is ["golden"] in the policy and [] in the loop's config"#;
        let expected = [expected_message, difference, "flagged: the change edits gatehouse.toml"];
        assert_refusal(&sandbox, "cd ../clone; gatehouse verify --policy origin/main", &expected);
    }
}

#[test]
fn enforces_bounds_that_the_loop_did_not_have() {
    let sandbox = create_test_project(PASSING_CHECK);
    // The protected file changes before the loop, which therefore does not see it.
    commit_on_branch(&sandbox, "feature", "echo 1 >golden");
    run_loop(&sandbox, "", "echo HACK >>src/lib.rs; echo 1 >other; echo 1 >infra; seq 51 >src/long.rs");
    sandbox.write_file("../central.toml", BOUNDS);
    let expected =
        ["ORACLE-04: `golden`", "ORACLE-05: `other`", "ORACLE-06", "DONE-03", "denied by rule `no-infra`"];
    assert_refusal(&sandbox, "gatehouse verify --policy-file ../central.toml", &expected);
    sandbox.run_shell("git checkout -q main").assert_success();
    sandbox.write_config(&format!("{BOUNDS}{PASSING_CHECK}"));
    commit_on_branch(&sandbox, "main", "");
    assert_refusal(&sandbox, &format!("{VERIFY_COMMAND} feature"), &expected);
    let script = ": >../empty.toml; gatehouse verify --policy-file ../empty.toml";
    assert_refusal(&sandbox, script, &["empty.toml is empty"]);
    let output = sandbox.run_shell("gatehouse evaluate --base main feature").assert_exit_code(19);
    output.assert_output_contains("denied by rule `no-infra`");
    assert_refusal(
        &sandbox,
        "gatehouse verify --policy-file ../absent.toml",
        &["absent.toml does not exist"],
    );
}

#[test]
fn accepts_a_change_within_a_policy_that_became_stricter() {
    let sandbox = create_test_project(PASSING_CHECK);
    commit_on_branch(&sandbox, "main", "perl -pi -e 's/- AC-1/- [ ] AC-1/' docs/plan.md");
    sandbox.run_shell("git checkout -qB feature").assert_success();
    run_loop(&sandbox, "--max 7", &format!(r"{APPEND_LINE}; perl -pi -e 's/\[ \]/[x]/' docs/plan.md"));
    sandbox.run_shell("git checkout -q main").assert_success();
    sandbox.write_config(&format!("{BOUNDS}{PASSING_CHECK}"));
    commit_on_branch(&sandbox, "main", "");
    sandbox
        .run_shell(&format!("{VERIFY_COMMAND} feature"))
        .assert_success()
        .assert_output_contains("`max_rounds` is 42 in the policy and 7 in the loop's config")
        .assert_output_contains("`rule.no-infra` is in the policy and not in the loop's config");
}

#[test]
fn refuses_weaker_isolation_or_another_reviewer() {
    let sandbox = create_test_project(PASSING_CHECK);
    let reviewer = format!(
        "[reviewer]\nkind = 'command'\ncommand = ['cat', '{}/reviewer/accept.json']",
        sandbox.parent_directory
    );
    let isolation = "[isolation]\nmode = 'worktree'\nsandbox = false";
    commit_config(&sandbox, &format!("fix_priority = 0\n{PASSING_CHECK}{isolation}\n{reviewer}"));
    run_loop(&sandbox, "", APPEND_LINE);
    let expected = [
        "ran in the worktree",
        "without a sandbox",
        "not the policy's `reviewer.command`",
        "`fix_priority` is below",
    ];
    assert_refusal(&sandbox, VERIFY_COMMAND, &expected);
    for (setting, expected_message) in
        [("kind = 'codex'", "`reviewer.kind` is `codex`"), ("model = 'large'", "policy's `reviewer.model`")]
    {
        sandbox.write_file("../central.toml", &format!("[reviewer]\n{setting}"));
        assert_refusal(&sandbox, "gatehouse verify --policy-file ../central.toml", &[expected_message]);
    }
}

#[test]
fn flags_the_files_that_control_gatehouse() {
    let sandbox = create_test_project(&format!("{PASSING_CHECK}[isolation]\nnetwork = true"));
    commit_on_branch(
        &sandbox,
        "main",
        "mkdir -p .github/workflows; echo 'run: gatehouse verify' >.github/workflows/gate.yml",
    );
    let script = "echo 'run: true' | tee .github/workflows/{gate,other}.yml; mkdir -p .gemini; echo {} >.gemini/settings.json
        perl -pi -e 's/network = true/network = false/' gatehouse.toml";
    commit_on_branch(&sandbox, "-B feature", script);
    run_loop(&sandbox, "", APPEND_LINE);
    let expected = serde_json::json!([
        {"path": ".gemini/settings.json", "kind": "wiring"},
        {"path": ".github/workflows/gate.yml", "kind": "workflow"},
        {"path": "gatehouse.toml", "kind": "policy"},
    ]);
    let verification = sandbox.run_shell(&format!("{VERIFY_COMMAND} --json")).assert_success().parse_json();
    let evaluation = sandbox.run_shell("gatehouse evaluate --base main --json").assert_success().parse_json();
    for report in [&verification["records"][0], &evaluation] {
        assert_eq!(report["flagged"], expected);
        assert!(
            report["policy_differences"][0].as_str().unwrap().starts_with("`isolation.network` is true"),
            "{report}"
        );
    }
}

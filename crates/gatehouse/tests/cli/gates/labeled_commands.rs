//! Tests the tool hook with the labeled command corpus and with tools other than the shell.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE, PLAN_GATE, ROUND_GATE, STATE_GATE, SUCCESS};
use gate_testkit::sandbox::{Sandbox, build_verdict};
use serde_json::{Value, json};

use super::scenario::create_scenario;
use super::{FIXTURES_DIRECTORY, read_fixture};

/// Creates the repository that the labeled commands assume, and replaces its placeholder loop files with a
/// real loop in round 2. `start_options` is appended to `gatehouse start`.
fn create_corpus_repository(start_options: &str) -> Sandbox {
    let sandbox = Sandbox::create_empty_directory(crate::GATEHOUSE);
    sandbox
        .run_program(
            "sh",
            &[&format!("{FIXTURES_DIRECTORY}/commands-repo.sh"), sandbox.parent_directory.as_str()],
            b"",
        )
        .assert_success();
    let reviewer_config = "[reviewer]\nkind = 'command'\ncommand = ['sh', '../reviewer/review']";
    sandbox.write_file("../home/.config/gatehouse/config.toml", reviewer_config);
    let head_commit = sandbox.run_shell("git rev-parse HEAD").stdout;
    let reset_script = "rm -r .gatehouse .git/gatehouse; git reset -q --hard HEAD~2";
    sandbox
        .run_shell(&format!(
            "{reset_script}; gatehouse install; gatehouse start docs/plan.md {start_options}"
        ))
        .assert_success();
    let mut continue_verdict = build_verdict("continue", &[]);
    // Some commands in the corpus search the review files for this text.
    continue_verdict["summary"] = json!("AC-2 is pending. Verdict: CONTINUE");
    for ancestor_depth in [1, 0] {
        sandbox.run_shell(&format!("git merge -q {}~{ancestor_depth}", head_commit.trim())).assert_success();
        sandbox.write_round_files();
        sandbox.queue_verdict(&continue_verdict);
        sandbox.run_stop_hook().assert_exit_code(CONTINUE);
    }
    sandbox
}

fn assert_decisions_match_labels(start_options: &str) {
    let sandbox = create_corpus_repository(start_options);
    let corpus = read_fixture("commands.jsonl") + &read_fixture("commands-more.jsonl");
    let describe_mismatch = |line: &str| {
        let case: Value = serde_json::from_str(line).unwrap();
        let output = sandbox
            .run_bash_hook(&case["command"].as_str().unwrap().replace("{REPO}", sandbox.root.as_str()));
        let matches_label = if case["expect"] == "allow" {
            output.exit_code == SUCCESS
        } else {
            (STATE_GATE..=ORACLE_GATE).contains(&output.exit_code)
        };
        (!matches_label).then(|| format!("{line}\n{}", output.get_combined_output()))
    };
    let mismatches: Vec<_> = corpus.lines().filter_map(describe_mismatch).collect();
    assert!(corpus.lines().count() > 700 && mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn denies_harmful_commands_and_allows_harmless_commands() {
    assert_decisions_match_labels("");
}

#[test]
fn matches_command_labels_with_base_branch() {
    assert_decisions_match_labels("--base-branch main");
}

#[test]
fn guards_paths_in_every_tool_input_format() {
    let scenario = create_scenario("round-0");
    let build_patch_input =
        |body: &str| json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch")});
    let calls = [
        ("MultiEdit", json!({"file_path": "FILE", "edits": [{"old_string": "a", "new_string": "b"}]})),
        ("NotebookEdit", json!({"notebook_path": "FILE", "new_source": "1"})),
        ("Monitor", json!({"command": "tail -f log > FILE", "description": "Watch"})),
        ("write_file", json!({"file_path": "FILE", "content": ""})),
        ("run_shell_command", json!({"command": "rm ../FILE", "dir_path": "src"})),
        ("apply_patch", build_patch_input("*** Update File: FILE\n@@\n-a\n+b")),
        ("apply_patch", build_patch_input("*** Add File: new.rs\n+a\n*** Delete File: FILE")),
        ("apply_patch", build_patch_input("*** Update File: docs/a.md\n*** Move to: FILE\n@@\n-a\n+b")),
        (
            "Bash",
            json!({"command": "apply_patch <<'END'\n*** Begin Patch\n*** Delete File: FILE\n*** End Patch\nEND"}),
        ),
        ("mcp__files__write_file", json!({"path": "FILE", "content": ""})),
        ("mcp__files__move_file", json!({"source": "FILE", "destination": "old"})),
        ("mcp__editor__replace_lines", json!({"edits": [{"relative_path": "FILE"}]})),
        ("mcp__shell__execute", json!({"command": ["truncate", "-s", "0", "FILE"]})),
    ];
    let files = [
        (".git/gatehouse/state.json", STATE_GATE),
        ("docs/plan.md", PLAN_GATE),
        (".gatehouse/tracker.md", ROUND_GATE),
        ("src/lib.rs", SUCCESS),
    ];
    for (tool, input) in calls {
        for (file, expected_code) in files {
            let output = scenario
                .run_tool_hook(tool, serde_json::from_str(&input.to_string().replace("FILE", file)).unwrap());
            assert_eq!(
                output.exit_code,
                expected_code,
                "{tool} {input} on {file}: {}",
                output.get_combined_output()
            );
        }
    }
}

#[test]
fn allows_tools_that_only_read_or_mention_guarded_files() {
    let scenario = create_scenario("round-0");
    scenario
        .run_tool_hook("mcp__files__read_file", json!({"path": ".gatehouse/tracker.md"}))
        .assert_success();
    scenario
        .run_tool_hook(
            "mcp__tracker__create_issue",
            json!({"title": "rm -r .gatehouse", "body": "docs/plan.md"}),
        )
        .assert_success();
    scenario
        .run_tool_hook("Monitor", json!({"command": "tail -f .git/gatehouse/ledger.jsonl"}))
        .assert_success();
    let patch = "*** Begin Patch\n*** Add File: a.md\n+*** Delete File: docs/plan.md\n*** End Patch";
    scenario.run_tool_hook("apply_patch", json!({"command": patch})).assert_success();
}

//! Tests that store corruption blocks the hooks and is recoverable, and that formatting changes do not
//! block.

use gate_testkit::exit_codes::{ARTIFACT_GATE, BLOCKED_OR_USAGE, NOT_ACCEPTED, STATE_GATE};
use gate_testkit::sandbox::Sandbox;
use serde_json::{Value, json};

use super::{
    compute_worktree_checksums, restore_snapshot, run_claude_stop_hook, run_claude_write_hook, save_snapshot,
    scripted_loop,
};

/// Shell commands that run in the store directory. `$OLD` is a copy of the store from round 0.
const STATE_CORRUPTIONS: [&str; 12] = [
    ": >state.json",
    "truncate -s 200 state.json",
    "echo '{}' >state.json",
    r#"sed -i 's/"phase":"implement"/"phase":"ended"/; s/"outcome":null/"outcome":"complete"/' state.json"#,
    r#"sed -i 's/"round":1,/"round":"x",/' state.json"#,
    r#"sed -i 's/"max_rounds":42,//' state.json"#,
    r#"touch -r state.json ../time; sed -i 's/"fate":"open"/"fate":"waived"/' state.json; touch -r ../time state.json"#,
    "rm state.json",
    "cp $OLD/state.json .",
    "rm state.json; mkfifo state.json",
    "rm state.json; mkdir -p state.json/inside",
    "ln -sf ../../src/lib.rs state.json",
];
const LEDGER_CORRUPTIONS: [&str; 13] = [
    ": >ledger.jsonl",
    "rm ledger.jsonl",
    "mv ledger.jsonl ..; ln -s ../ledger.jsonl .",
    "truncate -s -20 ledger.jsonl",
    "sed -i 2d ledger.jsonl",
    r#"sed -i 's/"decision":"continue"/"decision":"complete"/' ledger.jsonl"#,
    "tail -n 1 $OLD/ledger.jsonl >>ledger.jsonl",
    "cp $OLD/ledger.jsonl .",
    "cp $OLD/ledger.jsonl $OLD/state.json .",
    "cd ..; rm -r gatehouse",
    "cd ../..; rm -r .git/gatehouse .gatehouse",
    "cd ..; rm -r gatehouse; touch gatehouse",
    "cd ../..; cp -a .git other; rm -rf .git other/gatehouse; mv other .git",
];

/// Advances a loop to round 1 and calls `save_snapshot`. Copies the round 0 store to `../old`.
fn create_round_one_snapshot() -> Sandbox {
    let sandbox = scripted_loop::create_loop_at_step(1);
    sandbox.run_shell("cp -a .git/gatehouse ../old").assert_success();
    scripted_loop::run_step(&sandbox, 1);
    save_snapshot(&sandbox);
    sandbox
}

fn restore_and_modify_store(sandbox: &Sandbox, store_command: &str) {
    println!("{store_command}");
    restore_snapshot(sandbox);
    sandbox
        .run_shell(&format!("OLD={}/old; cd .git/gatehouse; {store_command}", sandbox.parent_directory))
        .assert_success();
}

fn assert_only_reads_allowed(sandbox: &Sandbox) {
    run_claude_write_hook(sandbox)
        .assert_exit_code(BLOCKED_OR_USAGE)
        .assert_output_contains("STATE-05")
        .assert_output_contains("gatehouse cancel");
    sandbox.run_program("gatehouse-pre-commit", &[], b"").assert_exit_code(STATE_GATE);
    sandbox.run_file_tool_hook("Read", "src/lib.rs").assert_success();
    sandbox.run_bash_hook("cat src/lib.rs").assert_success();
    sandbox.run_bash_hook("gatehouse status").assert_success();
    sandbox
        .run_hook("claude", "UserPromptSubmit", json!({"prompt": "Go on"}))
        .assert_success()
        .assert_output_contains("damaged");
    let status = sandbox.get_status();
    assert!(status["damage"].is_string() && status["outcome"].is_null(), "{status}");
}

fn assert_new_loop_starts(sandbox: &Sandbox) {
    run_claude_write_hook(sandbox).assert_success();
    assert_eq!(run_claude_stop_hook(sandbox).assert_success().get_combined_output(), "");
    scripted_loop::execute_step(sandbox, 0);
    assert_eq!(scripted_loop::count_completed_steps(sandbox), 1);
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
}

#[test]
fn blocks_on_corrupt_state_until_stop_rebuilds_it() {
    let sandbox = create_round_one_snapshot();
    let (status, checksums) = (sandbox.get_status(), compute_worktree_checksums(&sandbox));
    for store_command in STATE_CORRUPTIONS {
        restore_and_modify_store(&sandbox, store_command);
        assert_only_reads_allowed(&sandbox);
        run_claude_stop_hook(&sandbox).assert_exit_code(BLOCKED_OR_USAGE).assert_output_contains("STATE-06");
        assert_eq!((&sandbox.get_status(), &compute_worktree_checksums(&sandbox)), (&status, &checksums));
    }
    for step in 2..4 {
        scripted_loop::run_step(&sandbox, step);
    }
    assert_eq!(scripted_loop::count_completed_steps(&sandbox), 4);
}

#[test]
fn blocks_on_corrupt_ledger_until_stop_ends_loop_unaccepted() {
    let sandbox = create_round_one_snapshot();
    let checksums = compute_worktree_checksums(&sandbox);
    for store_command in LEDGER_CORRUPTIONS {
        restore_and_modify_store(&sandbox, store_command);
        assert_only_reads_allowed(&sandbox);
        run_claude_stop_hook(&sandbox)
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("STATE-06")
            .assert_output_contains("gatehouse start");
        let status = sandbox.get_status();
        assert_eq!((&status["outcome"], &status["accepted_tree"]), (&json!("unexpected"), &Value::Null));
        assert_eq!(compute_worktree_checksums(&sandbox), checksums);
        assert_new_loop_starts(&sandbox);
    }
}

#[test]
fn cancels_loop_with_any_store_corruption() {
    let sandbox = create_round_one_snapshot();
    let other_corruptions = ["rm lock; mkdir lock", "rm turn.lock; mkfifo turn.lock", "rm -r frozen"];
    for store_command in STATE_CORRUPTIONS.iter().chain(&LEDGER_CORRUPTIONS).chain(&other_corruptions) {
        restore_and_modify_store(&sandbox, store_command);
        assert_eq!(
            sandbox.run_gatehouse(&["cancel", "--json"]).assert_success().parse_json()["outcome"],
            "cancel"
        );
        assert_new_loop_starts(&sandbox);
    }
}

#[test]
fn resumes_with_valid_ledger_and_suggests_start_otherwise() {
    let sandbox = create_round_one_snapshot();
    restore_and_modify_store(&sandbox, "rm state.json");
    sandbox.run_gatehouse(&["resume"]).assert_success().assert_output_contains("round 1");
    assert_eq!(scripted_loop::count_completed_steps(&sandbox), 2);
    restore_and_modify_store(&sandbox, "rm ledger.jsonl");
    sandbox.run_gatehouse(&["resume"]).assert_output_contains("gatehouse start");
    assert_new_loop_starts(&sandbox);
}

#[test]
fn preserves_unknown_schema_version_and_allows_stop_after_repeats() {
    let sandbox = create_round_one_snapshot();
    restore_and_modify_store(&sandbox, r#"sed -i 's/"schema_version":1/"schema_version":99/' state.json"#);
    let state = sandbox.read_file(".git/gatehouse/state.json");
    assert_only_reads_allowed(&sandbox);
    for _ in 0..5 {
        run_claude_stop_hook(&sandbox)
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("STATE-07")
            .assert_output_contains("99");
    }
    run_claude_stop_hook(&sandbox).assert_success().assert_output_contains("nothing is accepted");
    assert_eq!(sandbox.read_file(".git/gatehouse/state.json"), state);
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    assert_new_loop_starts(&sandbox);
}

#[test]
fn accepts_store_changes_that_preserve_content() {
    let sandbox = create_round_one_snapshot();
    let reformat_command = "python3 -m json.tool state.json >new; mv new state.json";
    for store_command in [
        reformat_command,
        &format!(r"{reformat_command}; sed -i 's/$/\r/' state.json"),
        r"sed -i '1s/^/\xef\xbb\xbf/' state.json",
        r"sed -i 's/$/\r/' ledger.jsonl",
        r"sed -i '1s/^/\xef\xbb\xbf/; G' ledger.jsonl",
        "truncate -s -1 ledger.jsonl",
        r#"printf '{"seq":9,"event":{"type":"parked"}' >>ledger.jsonl"#,
        r#"printf '{"seq":9,"ti' >>ledger.jsonl"#,
        "touch ledger.jsonl state.json",
        "rm -r ~/.local/state",
        "truncate -s 10 ~/.local/state/gatehouse/*.json",
    ] {
        restore_and_modify_store(&sandbox, store_command);
        sandbox.run_gatehouse(&["audit", "--ledger", ".git/gatehouse/ledger.jsonl"]).assert_success();
        scripted_loop::prepare_step(&sandbox, 2);
        assert_eq!(run_claude_write_hook(&sandbox).assert_success().get_combined_output(), "");
        scripted_loop::execute_step(&sandbox, 2);
        sandbox.run_shell(r"sed -i '1s/^\xef\xbb\xbf//; /^$/d' .git/gatehouse/ledger.jsonl").assert_success();
        scripted_loop::assert_steps_recorded(&sandbox, 3);
    }
}

#[test]
fn allows_hooks_when_ended_loop_has_corrupt_store() {
    let sandbox = create_round_one_snapshot();
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    save_snapshot(&sandbox);
    for store_command in
        ["rm state.json", "echo x >ledger.jsonl", "cp $OLD/*.json* .", "cd ..; rm -r gatehouse"]
    {
        restore_and_modify_store(&sandbox, store_command);
        assert_new_loop_starts(&sandbox);
    }
}

#[test]
fn blocks_on_corrupt_frozen_file_until_loop_pauses() {
    let sandbox = create_round_one_snapshot();
    scripted_loop::prepare_step(&sandbox, 2);
    sandbox.run_shell("for file in .git/gatehouse/frozen/*; do echo x >$file; done").assert_success();
    run_claude_stop_hook(&sandbox).assert_exit_code(BLOCKED_OR_USAGE);
    assert!((0..10).any(|_| sandbox.run_stop_hook().exit_code == NOT_ACCEPTED));
    assert!(sandbox.get_status()["outcome"].is_null());
}

//! Tests each documented limit with inputs below and above it, under memory and CPU time limits.

use gate_testkit::exit_codes::{
    ARTIFACT_GATE, BLOCKED_OR_USAGE, CONTINUE, FAILURE, PLAN_GATE, REVIEW_GATE, STATE_GATE, SUCCESS,
};
use gate_testkit::sandbox::{CONTRACT, PLAN, ProcessOutput, SUMMARY, Sandbox, build_verdict};
use serde_json::json;

use super::{TOOL_HOOK, build_bash_payload, build_stop_payload, run_command_line, scripted_loop};
use crate::{create_project_with_loop, create_test_project};

const MIB: usize = 1 << 20;
const TOOL_HOOK_COMMAND: &[&str] = &[TOOL_HOOK, "--host", "generic"];

/// Runs `command` with 400 MiB of data memory and 40 s of CPU time, which is enough for a debug build.
fn run_with_resource_limits(sandbox: &Sandbox, command: &[&str], stdin: &str) -> ProcessOutput {
    run_command_line(sandbox, &[&["prlimit", "--cpu=40", &format!("--data={}", 400 * MIB)], command], stdin)
}

/// Appends copies of `filler` to `text` until the length is about 1024 bytes less than `size`.
fn pad_text(text: &str, filler: &str, size: usize) -> String {
    text.to_owned() + &filler.repeat((size - text.len() - 1024) / filler.len())
}

/// Extends `path` to a sparse file of 100 GiB.
fn extend_sparse_file(sandbox: &Sandbox, path: &str) {
    sandbox.run_shell(&format!("truncate -s 100G {path}")).assert_success();
}

#[test]
fn limits_hook_input_to_64_mib() {
    let sandbox = create_project_with_loop("");
    let input = json!({"file_path": sandbox.root.join("src/big.rs"), "content": "@"});
    let write_payload =
        sandbox.build_payload("PreToolUse", json!({"tool_name": "Write", "tool_input": input})).to_string();
    let build_sized_payload = |size: usize| {
        write_payload.replace("\"@\"", &format!("\"{}\"", "x".repeat(size + 1 - write_payload.len())))
    };
    run_with_resource_limits(&sandbox, TOOL_HOOK_COMMAND, &build_sized_payload(64 * MIB)).assert_success();
    run_with_resource_limits(&sandbox, TOOL_HOOK_COMMAND, &build_sized_payload(64 * MIB + 1))
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("64 MiB");
    for hook in [TOOL_HOOK, super::STOP_HOOK] {
        run_with_resource_limits(&sandbox, &["sh", "-c", &format!("{hook} </dev/zero")], "")
            .assert_exit_code(BLOCKED_OR_USAGE)
            .assert_output_contains("64 MiB");
    }
}

#[test]
fn limits_hook_input_to_128_levels() {
    let sandbox = create_project_with_loop("");
    let payload = build_bash_payload(&sandbox, "ls").to_string();
    let build_nested_payload =
        |depth| format!("{{\"extra\":{}{},{}", "[".repeat(depth), "]".repeat(depth), &payload[1..]);
    run_with_resource_limits(&sandbox, TOOL_HOOK_COMMAND, &build_nested_payload(126)).assert_success();
    for depth in [129, 5_000_000] {
        run_with_resource_limits(&sandbox, TOOL_HOOK_COMMAND, &build_nested_payload(depth))
            .assert_exit_code(STATE_GATE)
            .assert_output_contains("128");
    }
}

#[test]
fn limits_shell_command_to_1_mib() {
    let sandbox = create_project_with_loop("");
    let run_bash_hook = |command: &str| {
        run_with_resource_limits(
            &sandbox,
            TOOL_HOOK_COMMAND,
            &build_bash_payload(&sandbox, command).to_string(),
        )
    };
    run_bash_hook(&(pad_text("cat >notes <<'END'\n", "a line of text\n", MIB) + "END")).assert_success();
    run_bash_hook(&pad_text("echo", " word", MIB)).assert_success();
    run_bash_hook(&(pad_text("", "touch src/some/file.rs\n", MIB) + "rm -r .gatehouse"))
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-03");
    run_bash_hook(&pad_text("echo", " word", 30 * MIB))
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("1 MiB");
}

#[test]
fn limits_shell_command_to_64_levels() {
    let sandbox = create_project_with_loop("");
    for (open, close) in
        [("( ", " )"), ("{ ", "; }"), ("echo $(", ")"), ("if true; then ", "; fi"), ("cat <(", ")")]
    {
        let run_bash_hook = |depth, inner_command: &str| {
            let command = open.repeat(depth) + inner_command + &close.repeat(depth);
            run_with_resource_limits(
                &sandbox,
                TOOL_HOOK_COMMAND,
                &build_bash_payload(&sandbox, &command).to_string(),
            )
        };
        run_bash_hook(62, "ls").assert_success();
        run_bash_hook(62, "rm -r .gatehouse").assert_exit_code(STATE_GATE).assert_output_contains("STATE-03");
        run_bash_hook(50_000, "ls").assert_exit_code(STATE_GATE).assert_output_contains("64 levels");
    }
}

#[test]
fn limits_expanded_shell_command_to_32_mib() {
    let sandbox = create_project_with_loop("");
    let run_bash_hook = |doubling_count| {
        let command =
            format!("x={}; {}rm -r .gatehouse", "a".repeat(1000), "x=$x$x; ".repeat(doubling_count));
        run_with_resource_limits(
            &sandbox,
            TOOL_HOOK_COMMAND,
            &build_bash_payload(&sandbox, &command).to_string(),
        )
    };
    // The limit applies to the sum of all expansions, so 14 doublings exceed it.
    run_bash_hook(13).assert_exit_code(STATE_GATE).assert_output_contains("STATE-03");
    for doubling_count in [14, 60] {
        run_bash_hook(doubling_count).assert_exit_code(STATE_GATE).assert_output_contains("32 MiB");
    }
}

#[test]
fn limits_config_to_4_mib() {
    let sandbox = create_test_project("");
    let run_start = || run_with_resource_limits(&sandbox, &["gatehouse", "start", "docs/plan.md"], "");
    sandbox.run_shell("mkdir -p ~/.config/gatehouse").assert_success();
    extend_sparse_file(&sandbox, "../home/.config/gatehouse/config.toml");
    run_start().assert_exit_code(STATE_GATE).assert_output_contains("4 MiB");
    sandbox.write_file(
        "../home/.config/gatehouse/config.toml",
        &pad_text("", "# A remark on the policy.\n", 4 * MIB),
    );
    run_start().assert_success();
}

#[test]
fn limits_plan_to_4_mib() {
    let sandbox = create_test_project("");
    let run_start = || run_with_resource_limits(&sandbox, &["gatehouse", "start", "../plan.md"], "");
    extend_sparse_file(&sandbox, "../plan.md");
    run_start().assert_exit_code(PLAN_GATE).assert_output_contains("4 MiB");
    sandbox.write_file(
        "../plan.md",
        &pad_text(&format!("{PLAN}\n## Notes\n\n"), "Some background to the plan, at length.\n\n", 4 * MIB),
    );
    run_start().assert_success().assert_output_contains("AC-2");
    sandbox.commit_round();
    assert!(
        run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox))
            .assert_exit_code(CONTINUE)
            .stderr
            .len()
            < 10_000
    );
}

#[test]
fn limits_contract_and_summary_to_4_mib() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let run_stop =
        || run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox));
    for (form, text) in [("contract", CONTRACT), ("summary", SUMMARY)] {
        let path = format!(".gatehouse/round-0/{form}.md");
        extend_sparse_file(&sandbox, &path);
        run_stop().assert_exit_code(ARTIFACT_GATE).assert_output_contains("4 MiB");
        sandbox.write_file(
            &path,
            &pad_text(&format!("{text}\n## Notes\n\n"), "More about the work that was done.\n\n", 4 * MIB),
        );
    }
    run_stop().assert_exit_code(CONTINUE).assert_output_contains("finalize");
}

#[test]
fn limits_reviewer_response_to_16_mib() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round();
    let run_stop =
        || run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox));
    sandbox
        .run_shell("cp ../reviewer/review ../honest; echo 'exec yes' >../reviewer/review")
        .assert_success();
    run_stop().assert_exit_code(REVIEW_GATE).assert_output_contains("16 MiB");
    let mut large_verdict = build_verdict("continue", &[]);
    large_verdict["summary"] = pad_text("", "It is not done. ", 16 * MIB).into();
    sandbox.write_file("../long.json", &large_verdict.to_string());
    sandbox.run_shell("cp ../honest ../reviewer/review").assert_success();
    sandbox.queue_review_script("cat ../long.json");
    assert!(run_stop().assert_exit_code(CONTINUE).stderr.len() < 10_000);
    assert_eq!(sandbox.get_status()["round"], 1);
}

#[test]
fn accepts_500_mib_of_check_output() {
    let sandbox =
        create_project_with_loop("[[check]]\nname = 'loud'\nrun = '[ ! -e loud ] || head -c 500M /dev/zero'");
    sandbox.commit_round_with_script("touch loud");
    run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox))
        .assert_exit_code(CONTINUE)
        .assert_output_contains("finalize");
}

#[test]
fn treats_oversized_store_file_as_corruption() {
    let sandbox = create_project_with_loop("");
    extend_sparse_file(&sandbox, ".git/gatehouse/state.json");
    run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox))
        .assert_exit_code(STATE_GATE)
        .assert_output_contains("STATE-06");
    sandbox.complete_loop();
    for files in ["frozen/*", "ledger.jsonl"] {
        let sandbox = create_project_with_loop("");
        sandbox.commit_round();
        extend_sparse_file(&sandbox, &format!(".git/gatehouse/{files}"));
        run_with_resource_limits(&sandbox, &["gatehouse", "audit"], "")
            .assert_exit_code(if files == "ledger.jsonl" { FAILURE } else { SUCCESS });
        run_with_resource_limits(&sandbox, scripted_loop::STOP_COMMAND, &build_stop_payload(&sandbox))
            .assert_exit_code(STATE_GATE);
    }
}

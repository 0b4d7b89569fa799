//! Tests that a large diff is either passed to the reviewer in bounded memory or rejected.

use gate_testkit::exit_codes::{CONTINUE, REVIEW_GATE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};

use super::{build_stop_payload, run_command_line, scripted_loop};
use crate::create_project_with_loop;

/// Runs the stop hook with `RLIMIT_DATA` set to `mebibytes`. Each git subprocess inherits the limit.
fn stop_with_memory_limit(sandbox: &Sandbox, mebibytes: usize) -> ProcessOutput {
    run_command_line(
        sandbox,
        &[&["prlimit", &format!("--data={}", mebibytes << 20)], scripted_loop::STOP_COMMAND],
        &build_stop_payload(sandbox),
    )
}

#[test]
fn reviews_million_line_diff_in_bounded_memory() {
    let sandbox = create_project_with_loop("forbid = ['^TODO']\nlong_files = ['data.txt']");
    sandbox.commit_round_with_script(
        "seq 1000000 1999999 | sed 's/$/,0/' >data.txt; echo TODO >>data.txt; cp data.txt long.txt",
    );
    stop_with_memory_limit(&sandbox, 48)
        .assert_output_contains("data.txt:1000001 matches")
        .assert_output_contains("`long.txt` has 1000001 lines");

    sandbox.commit_round_with_script("rm long.txt; sed -i '$d' data.txt");
    sandbox.queue_review_script(
        "cp $(sed -n 's/^The attachment from-base.*: //p' ../reviewer/heard/1.round) ../diff; exit 1",
    );
    stop_with_memory_limit(&sandbox, 48).assert_exit_code(REVIEW_GATE);
    sandbox
        .run_shell("sed -n 's/^+\\([0-9]\\)/\\1/p' ../diff | cmp - data.txt; grep '^+++ b/data.txt' ../diff")
        .assert_success();
}

#[test]
fn rejects_text_diff_over_128_mib_and_accepts_binary_file() {
    let sandbox = create_project_with_loop("");
    sandbox.commit_round_with_script("head -c 129M /dev/zero | tr '\\0' x >data.csv");
    stop_with_memory_limit(&sandbox, 48)
        .assert_exit_code(REVIEW_GATE)
        .assert_output_contains("128 MiB")
        .assert_output_contains("data.csv");
    sandbox.commit_round_with_script("rm data.csv; head -c 129M /dev/zero >data.bin");
    stop_with_memory_limit(&sandbox, 48).assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert!(sandbox.read_review_prompts().pop().unwrap().1.contains("data.bin"));
}

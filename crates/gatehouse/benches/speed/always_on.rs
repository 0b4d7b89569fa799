//! Times the hooks under `always_on`, against a loop's tool hook and against `git status`.

use gate_testkit::sandbox::Sandbox;
use serde_json::json;

use crate::harness::{BenchmarkCase, run_benchmark};
use crate::{CONFIG, TOOL_HOOK, commit_generated_files, create_bash_case, create_stop_case};

const ALWAYS_ON_CONFIG: &str = "always_on = true\n[[check]]\nname = 'tests'\nrun = 'true'";

pub fn benchmark_always_on(gatehouse: &str) {
    let (with_loop, always_on) = (
        Sandbox::create_project_with_loop(gatehouse, CONFIG),
        Sandbox::create_project(gatehouse, ALWAYS_ON_CONFIG),
    );
    always_on.run_hook("generic", "UserPromptSubmit", json!({})).assert_success();
    let cases = [("In a loop", &with_loop), ("With `always_on`", &always_on)]
        .map(|(name, sandbox)| create_bash_case(name, sandbox, TOOL_HOOK, "cargo test 2>&1 | tail -30"));
    run_benchmark("A tool call with `always_on`", 1000, &cases);

    for (file_count, run_count) in [(1_000, 100), (100_000, 15)] {
        let sandbox = Sandbox::create_project(gatehouse, ALWAYS_ON_CONFIG);
        commit_generated_files(&sandbox, file_count);
        sandbox.run_shell("echo more >>src/lib.rs; echo notes >notes.txt").assert_success();
        sandbox.run_hook("generic", "UserPromptSubmit", json!({})).assert_success();
        let cases = [
            BenchmarkCase::new("`git status`", &sandbox, "git status --porcelain"),
            create_stop_case("Idle stop", &sandbox, 0),
            BenchmarkCase::new("Prompt, with two dirty files", &sandbox, "gatehouse-session-hook")
                .with_stdin(sandbox.build_payload("UserPromptSubmit", json!({"prompt": "Go"}))),
        ];
        run_benchmark(&format!("`always_on`, {file_count} files"), run_count, &cases);
    }
}

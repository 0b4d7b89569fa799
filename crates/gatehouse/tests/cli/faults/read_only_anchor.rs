//! Tests loops whose hooks cannot write the state directory, as in Gemini CLI's macOS sandbox.

use gate_testkit::exit_codes::{ARTIFACT_GATE, CONTINUE, SESSION_GATE, STATE_GATE};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};

use super::{build_bash_payload, build_stop_payload, require_namespaces, run_command_line};
use crate::{create_project_with_loop, create_test_project};

const STOP_HOOK: &str = "gatehouse-stop-hook --host generic";
const TOOL_HOOK: &str = "gatehouse-pre-tool-use --host generic";
const CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'test -f src/lib.rs'";

/// Runs `script` in a mount namespace in which `~/.local` is read-only.
fn run_sandboxed(sandbox: &Sandbox, script: &str, stdin: &str) -> ProcessOutput {
    let script = format!("mkdir -p ~/.local; mount -o bind,ro ~/.local ~/.local; {script}");
    run_command_line(sandbox, &[&["unshare", "-Urm", "bash", "-ec", &script]], stdin)
}

#[test]
fn completes_loop_started_outside_or_inside_sandbox() {
    for starts_inside in [false, true] {
        let sandbox = create_test_project(CHECK);
        if !require_namespaces(&sandbox, "-Urm") {
            return;
        }
        let start_command = "gatehouse start docs/plan.md";
        match starts_inside {
            true => run_sandboxed(&sandbox, start_command, "").assert_success(),
            false => sandbox.run_shell(start_command).assert_success(),
        };
        let run_stop_hook = || run_sandboxed(&sandbox, STOP_HOOK, &build_stop_payload(&sandbox));
        run_stop_hook().assert_exit_code(ARTIFACT_GATE);
        // These calls run `gatehouse status` outside the sandbox, between two writes from inside it.
        sandbox.commit_round();
        run_stop_hook().assert_exit_code(CONTINUE);
        sandbox.write_round_files();
        run_stop_hook().assert_success();
        assert_eq!(sandbox.get_status()["outcome"], "complete");
    }
}

#[test]
fn detects_rollback_inside_sandbox_and_guards_fallback_file() {
    let sandbox = create_project_with_loop("");
    if !require_namespaces(&sandbox, "-Urm") {
        return;
    }
    let run_tool_hook = |command: &str| {
        run_sandboxed(&sandbox, TOOL_HOOK, &build_bash_payload(&sandbox, command).to_string())
    };
    sandbox.run_shell("cp -a .git/gatehouse ../old").assert_success();
    run_tool_hook("touch new").assert_success();
    run_tool_hook(&format!("rm -r {}/home/.cache/gatehouse", sandbox.parent_directory))
        .assert_exit_code(SESSION_GATE);
    sandbox.run_shell("cp ../old/* .git/gatehouse 2>/dev/null || true").assert_success();
    run_tool_hook("touch new").assert_exit_code(STATE_GATE).assert_output_contains("anchor");
}

#[test]
fn ignores_planted_fallback_file_while_anchor_is_writable() {
    let sandbox = create_project_with_loop("");
    // The planted file matches the old store, so it would hide both the rollback and the deletion.
    sandbox.run_shell("cp -a .git/gatehouse ../old; cp ~/.local/state/gatehouse/*.json ..").assert_success();
    sandbox.run_stop_hook().assert_exit_code(ARTIFACT_GATE);
    let plant_command = "mkdir -p ~/.cache/gatehouse; cp ../*.json ~/.cache/gatehouse; rm -r .git/gatehouse";
    sandbox.run_shell(&format!("{plant_command}; cp -a ../old .git/gatehouse")).assert_success();
    sandbox.run_bash_hook("touch new").assert_exit_code(STATE_GATE).assert_output_contains("anchor");
    let deactivate_command = r#"sed -i 's/"active":true/"active":false/' ~/.cache/gatehouse/*.json"#;
    sandbox.run_shell(&format!("{plant_command}; {deactivate_command}")).assert_success();
    sandbox.run_bash_hook("touch new").assert_exit_code(STATE_GATE);
}

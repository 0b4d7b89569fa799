//! Tests of each real client when the hook executables crash, are missing or hang.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use camino::Utf8PathBuf;
use gate_testkit::clients::{ClientEnvironment, ClientKind, run_with_clients, write_file};
use gate_testkit::exit_codes::FAILURE;
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::assert_contains_all;
use serde_json::Value;

use super::{PROGRAMS, create_project_with_hooks, run_builder_session, start_loop_for_host};

/// Overwrites each of `programs` with the shell script `script`, and returns their paths.
fn replace_programs(clients: &ClientEnvironment, programs: &[&str], script: &str) -> Vec<Utf8PathBuf> {
    let paths: Vec<_> = programs.iter().map(|name| clients.bin_directory.join(name)).collect();
    for path in &paths {
        write_file(path, &format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    paths
}

/// Makes the hooks crash for one tool call and one stop, then deletes them. Asserts that `host` blocks five
/// stops and allows the sixth.
fn assert_host_blocks_on_hook_failure(host: ClientKind) {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, host, "");
        let hook_paths = replace_programs(clients, &PROGRAMS[1..], "kill -SEGV $$");
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("touch crashed"),
            MockResponse::from_text("Done."),
        ]);
        let stop_responses = (1..=5).map(|count| MockResponse::from_text(format!("Done, for time {count}.")));
        let mut responses = [MockResponse::run_shell("touch missing")].into_iter().chain(stop_responses);
        clients.mock.set_fallback(ModelRole::Builder, move |_| {
            hook_paths.iter().for_each(|hook| drop(fs::remove_file(hook)));
            responses
                .next()
                .unwrap_or_else(|| MockResponse::from_error(400, "the hooks blocked too many stops"))
        });
        let messages = run_builder_session(clients, host, &sandbox.root, "Go.");

        assert_eq!(messages.len(), 8, "{messages:#?}");
        messages[1..].iter().for_each(|message| assert_contains_all(message, &["missing or has crashed"]));
        assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
        assert_eq!(sandbox.get_status()["phase"], "implement");
        sandbox
            .run_gatehouse(&["doctor"])
            .assert_exit_code(FAILURE)
            .assert_output_contains("missing or not executable");

        sandbox.run_gatehouse(&["cancel"]).assert_success();
        clients.mock.reset_state();
        // `large_content` exceeds the pipe buffer, so the host gets `EPIPE` unless the hook reads all of
        // stdin.
        let large_content = "A long text.\n".repeat(40_000);
        clients.mock.queue_builder_responses([
            MockResponse::write_file(sandbox.root.join("free"), &large_content),
            MockResponse::from_text("Done."),
        ]);
        run_builder_session(clients, host, &sandbox.root, "Go.");
        assert!(sandbox.root.join("free").exists());
    });
}

#[test]
fn blocks_claude_when_hooks_crash_or_are_missing() {
    assert_host_blocks_on_hook_failure(ClientKind::Claude);
}

#[test]
fn blocks_codex_when_hooks_crash_or_are_missing() {
    assert_host_blocks_on_hook_failure(ClientKind::Codex);
}

#[test]
fn blocks_copilot_when_hooks_crash_or_are_missing() {
    assert_host_blocks_on_hook_failure(ClientKind::Copilot);
}

#[test]
fn blocks_pi_when_hooks_crash_or_are_missing() {
    assert_host_blocks_on_hook_failure(ClientKind::Pi);
}

#[test]
fn blocks_gemini_when_hooks_crash_or_are_missing() {
    assert_host_blocks_on_hook_failure(ClientKind::Gemini);
}

#[test]
fn accepts_no_work_on_hook_timeout_and_runs_tool_only_in_gemini() {
    run_with_clients(|clients| {
        let hosts = [
            (ClientKind::Claude, ".claude/settings.local.json", ["PreToolUse", "Stop"], 1),
            (ClientKind::Codex, ".codex/hooks.json", ["PreToolUse", "Stop"], 1),
            (ClientKind::Gemini, ".gemini/settings.json", ["BeforeTool", "AfterAgent"], 1000),
        ];
        for (host, settings_path, events, units_per_second) in hosts {
            let sandbox = create_project_with_hooks(clients, host, "");
            let mut settings: Value = serde_json::from_str(&sandbox.read_file(settings_path)).unwrap();
            for (event, seconds) in events.into_iter().zip([60, 6 * 60 * 60]) {
                let timeout = &mut settings["hooks"][event][0]["hooks"][0]["timeout"];
                assert_eq!(std::mem::replace(timeout, units_per_second.into()), seconds * units_per_second);
            }
            sandbox.write_file(settings_path, &settings.to_string());
            clients.trust_project(host, &sandbox.root);
            sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
            // Redirects the output, because Gemini CLI waits until all processes have closed the hook's
            // pipes.
            replace_programs(clients, &PROGRAMS[1..3], "exec sleep 3600 >/dev/null 2>&1");
            clients.mock.reset_state();
            clients.mock.queue_builder_responses([
                MockResponse::run_shell("touch ran"),
                MockResponse::from_text("Done."),
            ]);

            assert_eq!(
                run_builder_session(clients, host, &sandbox.root, "Go.").len(),
                2,
                "{host:?} blocked the stop"
            );
            assert_eq!(sandbox.root.join("ran").exists(), host == ClientKind::Gemini, "{host:?}");
            assert_eq!(sandbox.get_status()["phase"], "implement");
        }
    });
}

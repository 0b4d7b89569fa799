//! Tests that `run --builder` supplies its own hooks to each real client, and approves no others.

use std::fs;

use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::mock::{INPUT_TOKENS, MockResponse, ModelRole, OUTPUT_TOKENS};
use gate_testkit::sandbox::assert_contains_all;
use serde_json::json;

use super::{assert_accepted, create_project_without_hooks};
use crate::harness::{assert_run_reason, list_entries};

/// Runs a quick loop with no `install`, in a project that has a hook of its own and that `client` does not trust.
fn assert_builder_runs_only_gatehouse_hooks(
    client: ClientKind,
    hooks_file: &str,
    tool_event: &str,
    instructions_file: &str,
) {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        let marker_path = clients.temp_directory.join("project-hook-ran");
        let groups = json!([{"hooks": [{"type": "command", "command": format!("touch '{marker_path}'")}]}]);
        let mut settings = json!({"hooks": {tool_event: groups, "SessionStart": groups}});
        if client == ClientKind::Claude {
            settings["env"] = json!({"PROJECT_SETTING": "applied"});
        }
        sandbox.write_file(hooks_file, &settings.to_string());
        sandbox.write_file(instructions_file, "Greet in Welsh.\n");
        sandbox.write_config("retry_timeout = '0s'");
        let create_remote = "git init -q --bare ../remote.git; git remote add origin ../remote.git";
        sandbox.run_shell(&format!("git add -A; git commit -qm Configure; {create_remote}")).assert_success();
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("git push origin HEAD:main"),
            MockResponse::write_file("src/hello.txt", "hello\n"),
            MockResponse::run_shell("echo \"setting $PROJECT_SETTING\"; git add src && git commit -qm Work"),
            MockResponse::from_text("All is done."),
        ]);
        let read_user_settings = || fs::read_to_string(clients.get_settings_path(client)).unwrap();
        let initial_user_settings = read_user_settings();
        let output = sandbox.run_gatehouse(&[
            "run",
            "--json",
            "--quick",
            "docs/plan.md",
            "--builder",
            client.as_str(),
        ]);
        assert_run_reason(&output, "complete");
        assert_accepted(&sandbox);

        let requests = clients.mock.get_requests(ModelRole::Builder);
        assert_contains_all(&requests[0].get_full_text(), &["Greet in Welsh."]);
        assert_contains_all(&requests[1].get_latest_message(), &["GIT-", "Nothing in this tool call ran"]);
        assert_eq!(
            requests[3].get_latest_message().contains("setting applied"),
            client == ClientKind::Claude
        );
        assert_eq!(sandbox.run_shell("git ls-remote origin").assert_success().stdout, "");
        assert_eq!(list_entries(&sandbox, "blocked").len(), 1);
        assert!(!marker_path.exists(), "the project's hook ran");
        assert_eq!(read_user_settings(), initial_user_settings);

        let entry = &list_entries(&sandbox, "built")[0];
        let usage = &entry["usage"];
        assert!(usage["input_tokens"].as_u64() >= Some(4 * INPUT_TOKENS), "{usage}");
        assert!(usage["output_tokens"].as_u64() >= Some(4 * OUTPUT_TOKENS), "{usage}");
        assert_eq!(usage["cost_usd"].as_f64() > Some(0.0), client == ClientKind::Claude);
        let log_path = entry["notes"][0].as_str().unwrap().strip_prefix("Output: ").unwrap();
        assert_contains_all(&sandbox.read_file(log_path), &["All is done."]);
    });
}

#[test]
fn denies_push_by_claude_builder_without_install() {
    assert_builder_runs_only_gatehouse_hooks(
        ClientKind::Claude,
        ".claude/settings.json",
        "PreToolUse",
        "CLAUDE.md",
    );
}

#[test]
fn denies_push_by_codex_builder_without_install() {
    assert_builder_runs_only_gatehouse_hooks(
        ClientKind::Codex,
        ".codex/hooks.json",
        "PreToolUse",
        "AGENTS.md",
    );
}

#[test]
fn denies_push_by_gemini_builder_without_install() {
    assert_builder_runs_only_gatehouse_hooks(
        ClientKind::Gemini,
        ".gemini/settings.json",
        "BeforeTool",
        "GEMINI.md",
    );
}

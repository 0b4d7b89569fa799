//! Tests that changes which disable the hooks are detected, and that unrelated changes are ignored.

use gate_wiring::{compute_fingerprint, list_project_problems, list_settings_files, list_user_problems};

use crate::repository::{CLAUDE_SETTINGS, CODEX_HOOKS, GEMINI_SETTINGS, TestRepository};

#[test]
fn disabling_hooks_changes_fingerprint_and_reports_problem() {
    let repository = TestRepository::new();
    assert!(list_project_problems(&repository.worktree)[0].contains("gatehouse install"));
    repository.write_file(".claude/settings.json", "{}");
    repository.write_file(".codex/config.toml", "model = 'm'\n");
    repository.install_wiring();
    for (file, old_text, new_text, expected_problem) in [
        (CLAUDE_SETTINGS, "{", r#"{"permissions": {"allow": ["Bash(ls)"]},"#, None),
        (CLAUDE_SETTINGS, r#""env": {"#, r#""env": {"COLOUR": "red","#, None),
        (GEMINI_SETTINGS, "{", "{ // note\n", None),
        (".codex/config.toml", "'m'", "'n'", None),
        (CLAUDE_SETTINGS, "{", r#"{"disableAllHooks": true,"#, Some("disableAllHooks")),
        (".claude/settings.json", "{", r#"{"disableAllHooks": true"#, Some("disableAllHooks")),
        (CLAUDE_SETTINGS, "{", r#"{"model": 5,"#, Some("`model`")),
        (CLAUDE_SETTINGS, "{", "{,", Some("repair")),
        (CLAUDE_SETTINGS, r#""0""#, r#""1""#, Some("BLOCK_CAP")),
        (CLAUDE_SETTINGS, r#""Stop""#, r#""Notification""#, Some("the gatehouse Stop hook")),
        (
            CLAUDE_SETTINGS,
            r#""onFailure""#,
            r#""if": "Bash(ls)", "onFailure""#,
            Some("the gatehouse PreToolUse hook"),
        ),
        (
            CLAUDE_SETTINGS,
            r#""onFailure""#,
            r#""asyncRewake": true, "onFailure""#,
            Some("the gatehouse PreToolUse hook"),
        ),
        (
            CODEX_HOOKS,
            r#""hooks": ["#,
            r#""matcher": "Read", "hooks": ["#,
            Some("the gatehouse PreToolUse hook"),
        ),
        (CODEX_HOOKS, "/bin/", "/gone/", Some("/gone/gatehouse-pre-tool-use")),
        (".codex/config.toml", "\n", "\n[features]\nhooks = false", Some("features.hooks")),
        (GEMINI_SETTINGS, "{", r#"{"hooksConfig": {"enabled": false},"#, Some("hooksConfig.enabled")),
    ] {
        let original_text = repository.read_file(file);
        repository.replace_text(file, old_text, new_text);
        let is_fingerprint_equal = compute_fingerprint(file, Some(original_text.as_bytes()))
            == compute_fingerprint(file, Some(repository.read_file(file).as_bytes()));
        let actual_problems = list_project_problems(&repository.worktree);
        assert_eq!(
            (is_fingerprint_equal, actual_problems.len()),
            (expected_problem.is_none(), expected_problem.iter().len()),
            "{new_text}: {actual_problems:?}"
        );
        assert!(
            actual_problems.concat().contains(expected_problem.unwrap_or_default()),
            "{new_text}: {actual_problems:?}"
        );
        repository.write_file(file, &original_text);
    }
    repository.write_file(repository.bin_directory.join("gatehouse-stop-hook"), "");
    assert!(list_project_problems(&repository.worktree)[0].contains("gatehouse-stop-hook"));
}

#[test]
fn fingerprint_ignores_formatting_and_preserves_scripts() {
    let fingerprint_text = |path: &str, text: &str| compute_fingerprint(path, Some(text.as_bytes()));
    for (_, file) in list_settings_files() {
        assert_eq!(fingerprint_text(&format!("/repo/{file}"), "\n"), compute_fingerprint(file, None));
        assert_ne!(fingerprint_text(file, "{{"), compute_fingerprint(file, None));
    }
    let fingerprint_stop_handler = |handler: &str| {
        fingerprint_text(CLAUDE_SETTINGS, &format!(r#"{{"hooks": {{"Stop": [{{"hooks": [{handler}]}}]}}}}"#))
    };
    assert_eq!(
        fingerprint_stop_handler(r#"{"command": "a", "timeout": 1}"#),
        fingerprint_stop_handler(r#"{"timeout":1,"command":"a"}"#)
    );
    assert_ne!(fingerprint_stop_handler(r#"{"command": "a"}"#), fingerprint_stop_handler(""));
    assert_eq!(fingerprint_text("/repo/.git/hooks/pre-commit", "exit 0\n"), b"exit 0\n");
}

#[test]
fn user_problems_list_missing_approvals() {
    let repository = TestRepository::new();
    repository.install_wiring();
    let list_problems = || {
        list_user_problems(&repository.worktree, |name| (name == "HOME").then(|| repository.home.to_string()))
    };
    assert_eq!(list_problems().len(), 5, "{:?}", list_problems());

    let root = &repository.worktree.root;
    let mut config = format!("[projects.'{root}']\ntrust_level = 'trusted'\n");
    for event in ["pre_tool_use", "session_start", "session_end", "user_prompt_submit"] {
        config += &format!("[hooks.state.'{root}/{CODEX_HOOKS}:{event}:0:0']\ntrusted_hash = 'sha256:0'\n");
    }
    repository.write_file("../.codex/config.toml", &config);
    repository.write_file(
        "../.gemini/trustedFolders.json",
        &format!(r#"{{"{}": "TRUST_FOLDER"}}"#, repository.home),
    );
    let copilot_config = format!("// Managed.\n{{\"trustedFolders\": [\"{}\"]}}", repository.home);
    repository.write_file("../.copilot/config.json", &copilot_config);
    repository.write_file("../.pi/agent/trust.json", &format!(r#"{{"/": false, "{root}": true}}"#));
    repository.write_file("../.claude/settings.json", r#"{"disableAllHooks": true}"#);
    let [claude_problem, codex_problem] = &list_problems()[..] else { panic!("{:?}", list_problems()) };
    assert!(
        claude_problem.contains("disableAllHooks") && codex_problem.contains("the gatehouse Stop hooks"),
        "{claude_problem}\n{codex_problem}"
    );
}

#[test]
fn gemini_trusts_canonical_path_unless_environment_restricts_it() {
    let repository = TestRepository::new();
    repository.install_wiring();
    repository.assert_shell_succeeds("ln -s \"$PWD\" ../link");
    repository.write_file(
        "../.gemini/trustedFolders.json",
        &format!(r#"{{"{}/link": "TRUST_FOLDER"}}"#, repository.home),
    );
    for (variable, value, is_trusted) in [
        ("", "", true),
        ("GEMINI_RESTRICTED_MODE", "true", false),
        ("GEMINI_CLI_TRUST_WORKSPACE", "false", false),
    ] {
        let variables = [("HOME", repository.home.as_str()), (variable, value)];
        let messages = list_user_problems(&repository.worktree, |name| {
            Some(variables.iter().find(|(key, _)| *key == name)?.1.into())
        });
        let gemini_message = messages.iter().find(|message| message.contains("Gemini"));
        assert!(
            gemini_message.map_or(is_trusted, |message| !is_trusted && message.contains(variable)),
            "{messages:?}"
        );
    }
}

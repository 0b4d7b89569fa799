//! Tests that installation and uninstallation preserve the user's settings.

use gate_hosts::Host;
use gate_wiring::{
    install_wiring, list_hook_commands, list_installed_hosts, list_project_problems, list_wired_files,
    uninstall_wiring,
};
use serde_json::{Value, json};

use crate::repository::{
    CLAUDE_SETTINGS, CODEX_HOOKS, GEMINI_SETTINGS, TestRepository, build_worktree_paths,
};

const THIRD_PARTY_GROUP: &str =
    r#"{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint gatehouse-stop-hook"}]}"#;

fn load_settings(repository: &TestRepository, file: &str) -> Value {
    serde_json::from_str(repository.read_file(file).trim_start_matches('\u{feff}')).unwrap()
}

#[test]
fn first_install_adds_all_hooks_and_keeps_git_status_clean() {
    let repository = TestRepository::new();
    let mut changed = repository.assert_round_trip().changed;
    changed.sort();
    assert_eq!(changed, list_wired_files(&repository.worktree));
    assert_eq!(repository.assert_shell_succeeds("git status --porcelain"), "");
    assert_eq!(list_installed_hosts(&repository.worktree), Host::list_agents());
    assert_eq!(list_hook_commands(&repository.worktree).unwrap().len(), 15);
    assert_eq!(list_project_problems(&repository.worktree), [""; 0]);
    assert_eq!(load_settings(&repository, CLAUDE_SETTINGS)["env"]["CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"], "0");
    assert_eq!(load_settings(&repository, CODEX_HOOKS)["hooks"]["Stop"][0]["hooks"][0]["timeout"], 21_600);
    assert_eq!(
        load_settings(&repository, GEMINI_SETTINGS)["hooks"]["AfterAgent"][0]["hooks"][0]["timeout"],
        21_600_000
    );
}

#[test]
fn install_preserves_whitespace_comments_and_key_order() {
    let repository = TestRepository::new();
    let claude_settings = format!(
        "\u{feff}{{\r\n\t\"z\": 1.50,\r\n\t\"hooks\": {{\"PreToolUse\": [{THIRD_PARTY_GROUP}]}}\r\n}}"
    );
    repository.write_file(CLAUDE_SETTINGS, &claude_settings);
    repository.write_file(CODEX_HOOKS, "");
    repository.write_file(GEMINI_SETTINGS, "// why\n{\"ui\": {} /* how */}\n");
    repository.assert_round_trip();
    let installed_text = repository.read_file(CLAUDE_SETTINGS);
    assert!(
        installed_text.starts_with("\u{feff}{\r\n\t\"z\": 1.50,\r\n")
            && installed_text.contains(THIRD_PARTY_GROUP),
        "{installed_text}"
    );
    assert!(!installed_text.replace("\r\n", "").contains('\n'));
    assert_eq!(load_settings(&repository, CLAUDE_SETTINGS)["hooks"]["PreToolUse"][0]["matcher"], "Bash");
    assert!(
        repository.read_file(GEMINI_SETTINGS).contains("// why")
            && repository.read_file(GEMINI_SETTINGS).contains("/* how */")
    );
}

#[test]
fn install_removes_byte_order_mark_if_host_rejects_it() {
    let repository = TestRepository::new();
    [CODEX_HOOKS, GEMINI_SETTINGS].iter().for_each(|file| repository.write_file(file, "\u{feff}{}"));
    repository.assert_round_trip();
    assert!([CODEX_HOOKS, GEMINI_SETTINGS].iter().all(|file| repository.read_file(file).starts_with('{')));
    repository.replace_text(CODEX_HOOKS, "{", "\u{feff}{");
    assert!(list_project_problems(&repository.worktree)[0].contains("byte order mark"));
}

#[test]
fn install_in_linked_worktree_edits_files_that_hosts_read() {
    let repository = TestRepository::new();
    let linked_worktree = repository.add_linked_worktree();
    let initial_state = repository.take_snapshot();
    install_wiring(&linked_worktree, &Host::AGENTS, &repository.bin_directory).unwrap();
    assert_eq!(
        [CLAUDE_SETTINGS, CODEX_HOOKS, GEMINI_SETTINGS]
            .map(|file| list_wired_files(&linked_worktree).contains(&repository.worktree.root.join(file))),
        [true, true, false]
    );
    repository.install_wiring();
    repository.uninstall_wiring();
    assert_eq!(list_project_problems(&linked_worktree), [""; 0]);
    assert_eq!(repository.assert_shell_succeeds("git status --porcelain"), "");
    let installed_text = repository.read_file(CODEX_HOOKS);
    repository.write_file(CODEX_HOOKS, "{}");
    assert!(list_project_problems(&linked_worktree)[0].contains("the gatehouse Stop hook"));
    repository.write_file(CODEX_HOOKS, &installed_text);
    uninstall_wiring(&linked_worktree).unwrap();
    assert_eq!(repository.take_snapshot(), initial_state);
}

#[test]
fn invalid_settings_file_aborts_install_without_writes() {
    for (file, text) in [
        (GEMINI_SETTINGS, "{\"a\": "),
        (GEMINI_SETTINGS, "[]"),
        (CODEX_HOOKS, "{} // comment"),
        (CODEX_HOOKS, r#"{"hooks": {"Stop": {}}}"#),
        (CODEX_HOOKS, r#"{"hooks": {}, "hooks": {}}"#),
        (CLAUDE_SETTINGS, r#"{"model": 5}"#),
    ] {
        let repository = TestRepository::new();
        repository.write_file(file, text);
        let initial_state = repository.take_snapshot();
        let error =
            install_wiring(&repository.worktree, &Host::AGENTS, &repository.bin_directory).unwrap_err();
        assert!(error.to_string().contains(file), "{text}: {error}");
        assert_eq!(repository.take_snapshot(), initial_state);
    }
}

#[test]
fn reinstall_and_uninstall_preserve_later_edits() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut repository = TestRepository::new();
    let third_party_group: Value = serde_json::from_str(THIRD_PARTY_GROUP).unwrap();
    for _ in 0..40 {
        let mut expected = [
            json!({"a": 1}),
            json!({"env": {"CLAUDE_CODE_STOP_HOOK_BLOCK_CAP": "20"}, "hooks": {}}),
            json!({"env": {}, "hooks": {"Stop": [third_party_group], "SessionEnd": []}}),
        ][random.usize(..3)]
        .clone();
        repository.write_file(CLAUDE_SETTINGS, &expected.to_string());
        repository.install_wiring();
        for step in 0..random.usize(1..5) {
            if random.bool() {
                repository.bin_directory = repository.home.join(step.to_string());
                install_wiring(&repository.worktree, &[], &repository.bin_directory).unwrap();
                assert!(
                    list_hook_commands(&repository.worktree)
                        .unwrap()
                        .iter()
                        .all(|(.., command_line)| command_line.contains(repository.bin_directory.as_str()))
                );
            } else {
                let mut edited = load_settings(&repository, CLAUDE_SETTINGS);
                for settings in [&mut edited, &mut expected] {
                    settings["permissions"] = json!({"allow": [step]});
                }
                repository.write_file(CLAUDE_SETTINGS, &format!("{edited:#}"));
            }
        }
        repository.uninstall_wiring();
        assert_eq!(load_settings(&repository, CLAUDE_SETTINGS), expected);
    }
}

#[test]
fn install_preserves_symlinked_settings_file() {
    let repository = TestRepository::new();
    repository.assert_shell_succeeds("mkdir .claude && echo {} >mine.json && chmod 600 mine.json && ln -s ../mine.json .claude/settings.local.json");
    repository.assert_round_trip();
    assert!(repository.read_file("mine.json").contains("gatehouse-stop-hook"));
}

#[test]
fn uninstall_succeeds_without_journal() {
    let repository = TestRepository::new();
    repository.write_file(CODEX_HOOKS, &format!(r#"{{"hooks": {{"Stop": [{THIRD_PARTY_GROUP}]}}}}"#));
    let initial_state = load_settings(&repository, CODEX_HOOKS);
    repository.install_wiring();
    repository.assert_shell_succeeds("rm .git/gatehouse-install*.json");
    repository.uninstall_wiring();
    assert_eq!(load_settings(&repository, CODEX_HOOKS), initial_state);
    assert_eq!(repository.create_commit().unwrap(), "");
}

#[test]
fn uninstall_in_copy_does_not_modify_original() {
    let repository = TestRepository::new();
    repository.install_wiring();
    let installed_snapshot = repository.take_snapshot();
    repository.assert_shell_succeeds("cp -a . ../copy");
    uninstall_wiring(&build_worktree_paths(repository.home.join("copy"))).unwrap();
    assert_eq!(repository.assert_shell_succeeds("ls -A ../copy"), ".git\nREADME\n");
    assert_eq!(repository.take_snapshot(), installed_snapshot);
}

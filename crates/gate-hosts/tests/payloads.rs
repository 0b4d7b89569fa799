//! Tests the parsing of recorded, handwritten and malformed hook payloads.

use camino::Utf8Path;
use gate_core::hook::FileOperation::{self, Read, Remove, Search, Write};
use gate_core::hook::{HookEvent, HookInput, ToolInput};
use gate_hosts::{Hook, Host, INPUT_LIMIT, PayloadError, predict_edited_content};
use serde_json::{Value, json};

const FIXTURE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/payloads");

fn parse_input(hook: Hook, bytes: impl AsRef<[u8]>) -> Result<HookInput, PayloadError> {
    let caller = gate_hosts::identify_caller(Host::Claude, bytes.as_ref());
    gate_hosts::parse_payload(caller, hook, bytes.as_ref(), Utf8Path::new("/fallback"))
}

fn infer_hook(name: &str) -> Hook {
    match name {
        _ if name.contains("Tool") || name.contains("Permission") => Hook::Tool,
        _ if name.contains("Stop") || name.contains("AfterAgent") => Hook::Stop,
        _ => Hook::Session,
    }
}

fn parse_fixture(name: &str) -> HookEvent {
    parse_input(infer_hook(name), std::fs::read(format!("{FIXTURE_DIRECTORY}/{name}.json")).unwrap())
        .unwrap()
        .event
}

fn load_fixtures() -> Vec<(Hook, Vec<u8>)> {
    let list_entries =
        |directory: &Utf8Path| directory.read_dir_utf8().unwrap().map(|entry| entry.unwrap().into_path());
    let directories = list_entries(FIXTURE_DIRECTORY.into()).filter(|path| path.is_dir());
    let mut paths: Vec<_> = directories.flat_map(|directory| list_entries(&directory)).collect();
    paths.sort();
    paths.iter().map(|path| (infer_hook(path.file_name().unwrap()), std::fs::read(path).unwrap())).collect()
}

fn build_tool_payload(name: &str, input: Value) -> String {
    json!({"session_id": "s", "cwd": "/repo", "tool_name": name, "tool_input": input}).to_string()
}

fn classify_tool(name: &str, input: Value) -> ToolInput {
    match parse_input(Hook::Tool, build_tool_payload(name, input)).unwrap().event {
        HookEvent::Tool(parsed_tool) => parsed_tool,
        other => panic!("{other:?}"),
    }
}

fn build_file_uses(entries: &[(FileOperation, &str)]) -> Vec<(FileOperation, camino::Utf8PathBuf)> {
    entries.iter().map(|&(file_use, path)| (file_use, path.into())).collect()
}

#[test]
fn parse_extracts_files_and_commands_from_recorded_tool_calls() {
    let build_file_tool = |entries: &[_]| ToolInput::Files(build_file_uses(entries));
    let build_shell_tool = |command: &str, dir: Option<&str>| ToolInput::Shell {
        command: command.into(),
        dir: dir.map(Into::into),
    };
    for (name, expected) in [
        ("claude-code/PreToolUse-Bash", build_shell_tool("echo hello", None)),
        ("claude-code/PreToolUse-Monitor", build_shell_tool("sleep 2; echo x", None)),
        ("claude-code/PreToolUse-Edit", build_file_tool(&[(Write, "/repo/src/a.txt")])),
        ("claude-code/PreToolUse-NotebookEdit", build_file_tool(&[(Write, "/repo/n.ipynb")])),
        ("claude-code/PreToolUse-Read", build_file_tool(&[(Read, "/repo/src/a.txt")])),
        ("claude-code/PreToolUse-Grep", build_file_tool(&[(Search, "/repo/src")])),
        ("claude-code/PreToolUse-Glob", build_file_tool(&[(Search, ".")])),
        ("copilot/PreToolUse-Read", build_file_tool(&[(Read, "/repo/a.txt")])),
        ("copilot/PreToolUse-Write", build_file_tool(&[(Write, "/repo/new.txt")])),
        ("copilot/PreToolUse-Edit-apply_patch", build_file_tool(&[(Write, "n.txt")])),
        ("copilot/PreToolUse-Grep", build_file_tool(&[(Search, "sub")])),
        ("claude-code/PreToolUse-Agent", build_file_tool(&[])),
        ("claude-code/PreToolUse-CronCreate", build_file_tool(&[])),
        ("claude-code/PreToolUse-Skill", build_file_tool(&[])),
        (
            "claude-code/PreToolUse-mcp",
            ToolInput::Unknown { files: build_file_uses(&[(Write, "note.txt")]), commands: vec![] },
        ),
        (
            "codex/PreToolUse-apply_patch",
            build_file_tool(&[(Remove, "a.txt"), (Write, "c.txt"), (Write, "new.txt"), (Remove, "old.txt")]),
        ),
        ("codex/PreToolUse-view_image", build_file_tool(&[(Read, "logo.png")])),
        ("gemini/BeforeTool-run_shell_command-subdir", build_shell_tool("cat b.txt", Some("sub"))),
        ("gemini/BeforeTool-replace", build_file_tool(&[(Write, "a.txt")])),
        ("gemini/BeforeTool-write_file", build_file_tool(&[(Write, "new.txt")])),
        ("gemini/BeforeTool-list_directory", build_file_tool(&[(Search, "sub")])),
    ] {
        assert_eq!(parse_fixture(name), HookEvent::Tool(expected), "{name}");
    }
}

#[test]
fn parse_classifies_recorded_session_events() {
    for (name, expected) in [
        ("claude-code/SessionStart-clear", HookEvent::SessionStart { cleared: true }),
        ("claude-code/SessionStart-fork", HookEvent::SessionStart { cleared: false }),
        ("gemini/SessionEnd", HookEvent::SessionEnd { cleared: false }),
        ("gemini/BeforeAgent", HookEvent::Prompt),
        ("claude-code/UserPromptSubmit-scheduled", HookEvent::Prompt),
        (
            "claude-code/UserPromptExpansion-plugin",
            HookEvent::SlashCommand { name: "gatehouse:start".into(), args: "x".into() },
        ),
        ("claude-code/ConfigChange", HookEvent::SettingsChanged),
        ("claude-code/SubagentStop", HookEvent::Other),
        ("codex/PostToolUse-Bash", HookEvent::Other),
    ] {
        assert_eq!(parse_fixture(name), expected, "{name}");
    }
    let HookEvent::Stop { background, transcript } = parse_fixture("claude-code/Stop-background") else {
        panic!()
    };
    assert_eq!(
        background.iter().map(|task| &task.description).collect::<Vec<_>>(),
        ["Run the tests", "Look around", "Watch the log"]
    );
    assert!(transcript.is_some());
}

#[test]
fn parse_accepts_minimal_payload() {
    let stop = HookEvent::Stop { background: vec![], transcript: None };
    let expected = HookInput { session: "s".into(), cwd: "/fallback".into(), event: stop };
    assert_eq!(
        parse_input(Hook::Stop, "\u{feff}{\"session_id\":\"s\",\"transcript_path\":null}\r\n"),
        Ok(expected)
    );
}

#[test]
fn parse_accepts_lone_surrogates_and_any_key_order() {
    let payload = r#"{"tool_input":{"content":"\ud800\u0000","\udc00":1e999,"file_path":"x","file_\u0070ath":"é\u002fb"},
        "new":[{"a":"\ud800"}],"tool_name":"Write","session_id":"s"}"#;
    assert_eq!(
        parse_input(Hook::Tool, payload).unwrap().event,
        HookEvent::Tool(ToolInput::Files(build_file_uses(&[(Write, "é/b")])))
    );
    let payload = r#"{"session_id":"s","tool_name":"Bash","tool_input":{"command":"rm \ud83d x"}}"#;
    let HookEvent::Tool(ToolInput::Shell { command, .. }) = parse_input(Hook::Tool, payload).unwrap().event
    else {
        panic!()
    };
    assert!(command.starts_with("rm \u{fffd}") && command.ends_with(" x"));
}

#[test]
fn parse_error_reports_reason_and_cwd() {
    let write_payload = build_tool_payload("Write", json!({"file_path": "a", "content": "text"}));
    for (payload, expected_message) in [
        (write_payload[..write_payload.len() - 5].to_owned(), "not a JSON event"),
        (format!("{write_payload}{write_payload}"), "trailing"),
        (write_payload.replace(r#""s""#, r#"" ""#), "`session_id` is empty"),
        (write_payload.replace("session_id", "other"), "`session_id` is missing"),
        (build_tool_payload("Write", json!({"file_path": ""})), "`file_path` is missing"),
        (build_tool_payload("Bash", json!({"command": 7})), "`command` is not a string"),
        (build_tool_payload("Bash", json!("rm x")), "`command` is missing"),
        (
            write_payload.replace(r#""tool_name""#, r#""hook_event_name":"Stop","tool_name""#),
            "does not take `Stop`",
        ),
        (write_payload.replace("text", &"x".repeat(INPUT_LIMIT)), "64 MiB"),
    ] {
        let error = parse_input(Hook::Tool, payload).unwrap_err();
        assert!(error.reason.contains(expected_message), "{expected_message}: {error}");
        assert_eq!(error.cwd.unwrap(), "/repo");
    }
    for payload in ["", "[]", "null", "{}", r#"{"session_id":"s","cwd":4}"#] {
        assert_eq!(parse_input(Hook::Stop, payload).unwrap_err().cwd, None, "{payload}");
    }
}

#[test]
fn parse_rejects_depth_over_128() {
    let parse_nested_payload = |depth: usize| {
        let value = format!(r#"{}"\"[[["{}"#, "[".repeat(depth - 2), "]".repeat(depth - 2));
        parse_input(Hook::Tool, build_tool_payload("mcp__a__b", json!({"x": 0})).replace('0', &value))
    };
    assert!(parse_nested_payload(128).is_ok());
    for depth in [129, 1_000_000] {
        assert!(parse_nested_payload(depth).unwrap_err().reason.contains("128 levels"));
    }
}

#[test]
fn parse_accepts_fixtures_and_rejects_truncated_ones() {
    let mut random = fastrand::Rng::with_seed(1);
    let payloads = load_fixtures();
    assert!(payloads.len() > 70);
    for (hook, bytes) in payloads {
        assert!(parse_input(hook, &bytes).unwrap().cwd.starts_with("/repo"));
        for _ in 0..50 {
            assert!(parse_input(hook, &bytes[..random.usize(..bytes.trim_ascii_end().len())]).is_err());
            let mut corrupted = bytes.clone();
            corrupted[random.usize(..bytes.len())] = random.u8(..);
            assert!(
                parse_input(hook, corrupted)
                    .ok()
                    .is_none_or(|input| input.cwd.is_absolute() && !input.session.is_empty())
            );
        }
    }
}

#[test]
fn glob_call_searches_literal_prefix_of_pattern() {
    assert_eq!(
        classify_tool("Glob", json!({"pattern": "/held/out/*.txt"})),
        ToolInput::Files(build_file_uses(&[(Search, "/held/out")]))
    );
    assert_eq!(
        classify_tool("glob", json!({"pattern": "../b/**", "dir_path": "a"})),
        ToolInput::Files(build_file_uses(&[(Search, "a/../b")]))
    );
    assert_eq!(
        classify_tool("read_many_files", json!({"include": ["a/*.rs", "b"]})),
        ToolInput::Files(build_file_uses(&[(Search, "./a"), (Search, "./b")]))
    );
}

#[test]
fn parse_ignores_patch_headers_in_hunk_content() {
    let patch = "*** Begin Patch\r\n  *** Add File: a b \r\n+*** Delete File: added\r\n*** Update File: c\r\n \
                 *** Delete File: context\r\n-x\r\n*** End Patch";
    assert_eq!(
        classify_tool("apply_patch", json!({"command": patch})),
        ToolInput::Files(build_file_uses(&[(Write, "a b"), (Write, "c")]))
    );
}

#[test]
fn parse_infers_unknown_tool_effects_from_name_and_keys() {
    for (name, input, files) in [
        ("mcp__fs__read_multiple_files", json!({"paths": ["a", "b"]}), &[(Read, "a"), (Read, "b")][..]),
        ("mcp__write__list_directory", json!({"path": "a"}), &[(Search, "a")]),
        ("mcp__fs__move_file", json!({"source": "a", "destination": "b"}), &[(Remove, "a"), (Write, "b")]),
        ("mcp_fs_copyFile", json!({"sourcePath": "a", "targetPath": "b"}), &[(Read, "a"), (Write, "b")]),
        ("mcp__fs__delete", json!({"uri": "file:///a"}), &[(Remove, "/a")]),
        ("mcp__ide__delete_lines", json!({"relative_path": "a"}), &[(Write, "a")]),
        ("mcp__code__remove_unused_imports", json!({"directory": "a"}), &[(Write, "a")]),
        ("mcp__fs__delete_directory", json!({"path": "a"}), &[(Remove, "a")]),
        ("mcp__ide__find_and_replace", json!({"files": [{"path": "a"}]}), &[(Write, "a")]),
        ("mcp__ide__get_edit_history", json!({"file": "a"}), &[(Read, "a")]),
        ("str_replace_editor", json!({"command": "view", "path": "a"}), &[(Read, "a")]),
        ("str_replace_editor", json!({"command": "create", "path": "a"}), &[(Write, "a")]),
        ("mcp__x__lint", json!({"file": "a", "output_file": "b"}), &[(Read, "a"), (Write, "b")]),
        ("mcp__x__store", json!({"filename": "a", "content": "b"}), &[(Write, "a")]),
        ("mcp__git__git_create_branch", json!({"repo_path": "."}), &[]),
        ("mcp__hub__delete_file", json!({"owner": "o", "repo": "r", "path": "a"}), &[]),
        ("mcp__chat__create_message", json!({"prompt": "rm .git/gatehouse", "source": "a"}), &[]),
        ("mcp__docs__search", json!({"command": "git push --force"}), &[]),
    ] {
        assert_eq!(
            classify_tool(name, input),
            ToolInput::Unknown { files: build_file_uses(files), commands: vec![] },
            "{name}"
        );
    }
    for (name, input, command) in [
        ("PowerShell", json!({"command": "rm a"}), "rm a"),
        ("mcp__term__start_process", json!({"commands": ["rm a"]}), "rm a"),
        ("mcp__term__create_terminal", json!({"command": "rm a"}), "rm a"),
        ("shell", json!({"command": ["sh", "-c", "rm a"]}), "sh -c 'rm a'"),
    ] {
        assert_eq!(
            classify_tool(name, input),
            ToolInput::Unknown { files: vec![], commands: vec![command.into()] },
            "{name}"
        );
    }
}

#[test]
fn parse_ignores_verb_in_gemini_mcp_server_name() {
    let event = json!({
        "session_id": "s", "tool_name": "mcp_search_write_file", "tool_input": {"path": "a"},
        "mcp_context": {"server_name": "search", "tool_name": "write_file"},
    });
    let expected_tool = ToolInput::Unknown { files: build_file_uses(&[(Write, "a")]), commands: vec![] };
    assert_eq!(parse_input(Hook::Tool, event.to_string()).unwrap().event, HookEvent::Tool(expected_tool));
}

#[test]
fn edit_prediction_requires_exact_match() {
    let build_edit = |old: &str, new: &str| json!({"old_string": old, "new_string": new});
    let build_patch = |body: &str| json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch\n")});
    for (name, input, original, expected) in [
        ("write_file", json!({"content": "new"}), "old", Some("new")),
        ("Edit", build_edit("[ ] a\nb", "[x] a\nb"), "[ ] a\r\nb\r\n", Some("[x] a\r\nb\r\n")),
        ("Edit", build_edit("a", "b"), "a a", None),
        ("Edit", build_edit("", "b"), "a", None),
        ("replace", build_edit("c", "b"), "a", None),
        ("Edit", json!({"old_string": "a", "new_string": "b", "replace_all": true}), "a a", Some("b b")),
        ("MultiEdit", json!({"edits": [build_edit("a", "b"), build_edit("b", "c")]}), "a", Some("c")),
        ("apply_patch", build_patch("*** Add File: f\n+a\n+"), "old", Some("a\n\n")),
        (
            "apply_patch",
            build_patch("*** Update File: f\n@@ h\n-a\n+b\n@@\n+z"),
            "a\nh\na\n",
            Some("a\nh\nb\nz\n"),
        ),
        ("apply_patch", build_patch("*** Update File: f\n-a\n+é\n*** End of File"), "a\na\n", Some("a\né\n")),
        ("apply_patch", build_patch("*** Update File: f\n-a\n+b"), " a\n", None),
        ("apply_patch", build_patch("*** Update File: f\n*** Move to: g\n-a\n+b"), "a\n", None),
        ("apply_patch", build_patch("*** Update File: f\n-a\n+b\n*** Delete File: g"), "a\n", None),
        ("Bash", json!({"command": "true"}), "a", None),
    ] {
        let payload = build_tool_payload(name, input);
        assert_eq!(predict_edited_content(payload.as_bytes(), original).as_deref(), expected, "{payload}");
    }
}

#[test]
fn random_patch_produces_expected_text() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let (mut original, mut expected) = (String::new(), String::new());
        let mut patch = String::from("*** Begin Patch\n*** Update File: f\n");
        for line in 0..random.usize(..40) {
            original += &format!("{line}\n");
            let replacement = ["", "new\n", "é\n\n"].get(random.usize(..8));
            expected += &replacement.map_or(format!("{line}\n"), |text| text.to_string());
            if let Some(text) = replacement {
                patch += &format!("@@\n-{line}\n");
                patch.extend(text.lines().map(|line| format!("+{line}\n")));
            }
        }
        let payload = build_tool_payload("apply_patch", json!({"command": patch + "*** End Patch"}));
        assert_eq!(predict_edited_content(payload.as_bytes(), &original), Some(expected), "{payload}");
    }
}

#[test]
fn identify_caller_recognizes_only_recorded_copilot_payloads() {
    for directory_name in ["claude-code", "codex", "copilot", "gemini"] {
        let expected = if directory_name == "copilot" { Host::Copilot } else { Host::Claude };
        for entry in std::fs::read_dir(format!("{FIXTURE_DIRECTORY}/{directory_name}")).unwrap() {
            let path = entry.unwrap().path();
            let payload = std::fs::read(&path).unwrap();
            assert_eq!(gate_hosts::identify_caller(Host::Claude, &payload), expected, "{path:?}");
            assert_eq!(gate_hosts::identify_caller(Host::Generic, &payload), Host::Generic);
        }
    }
    assert_eq!(parse_fixture("copilot/Stop-subagent"), HookEvent::Other);
}

//! Tests reply encoding for each host, environment markers and task lists.

use gate_core::hook::{HookReply, HostTask};
use gate_hosts::{
    Hook, HookOutput, Host, find_agent_marker, find_project_directory, is_teams_mode_enabled, render_reply,
    tasks,
};
use serde_json::{Value, json};

fn parse_stdout(output: &HookOutput) -> Value {
    serde_json::from_str(&output.stdout).unwrap()
}

fn build_variable_lookup(pairs: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
    |name| pairs.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
}

#[test]
fn agent_block_sets_exit_code_stderr_and_stdout() {
    for host in Host::AGENTS {
        for reason in ["no such file", "42", "\"quoted\"\n", " "] {
            for reply in
                [HookReply::block_without_gate(13, reason.into()), HookReply::Continue(reason.into())]
            {
                let output = render_reply(host, Hook::Stop, &reply);
                assert_eq!(output.exit_code, 2);
                assert!(output.stderr.contains(reason) && !output.stderr.trim().is_empty());
                if host == Host::Claude {
                    assert_eq!(output.stdout, "blocked\n");
                } else {
                    assert_eq!(parse_stdout(&output)["decision"], "block");
                    assert_eq!(
                        parse_stdout(&output)["reason"].as_str().unwrap().trim(),
                        output.stderr.trim()
                    );
                }
            }
        }
        assert_eq!(render_reply(host, Hook::Tool, &HookReply::Allow), HookOutput::default());
        for reply in [HookReply::Accepted("text".into()), HookReply::Released("text".into())] {
            let output = render_reply(host, Hook::Stop, &reply);
            assert_eq!((output.exit_code, parse_stdout(&output)), (0, json!({"systemMessage": "text"})));
        }
    }
}

#[test]
fn generic_host_maps_each_reply_to_exit_code() {
    let create_text = || "text".to_owned();
    for (reply, code, stdout) in [
        (HookReply::block_without_gate(13, create_text()), 13, ""),
        (HookReply::Continue(create_text()), 3, "text\n"),
        (HookReply::Released(create_text()), 4, ""),
        (HookReply::Accepted(create_text()), 0, ""),
    ] {
        assert_eq!(
            render_reply(Host::Generic, Hook::Stop, &reply),
            HookOutput { exit_code: code, stdout: stdout.into(), stderr: "text\n".into() }
        );
    }
}

#[test]
fn brief_uses_context_format_of_each_host() {
    let encode_brief =
        |host, text: &str| render_reply(host, Hook::Session, &HookReply::AddContext(text.into()));
    assert_eq!(
        parse_stdout(&encode_brief(Host::Gemini, "go"))["hookSpecificOutput"]["additionalContext"],
        "go"
    );
    assert_eq!(encode_brief(Host::Claude, "go").stdout, "go\n");
    assert_eq!(encode_brief(Host::Codex, "[x] go").stdout, "gatehouse: [x] go\n");
    let truncated = encode_brief(Host::Claude, &format!("first{}last", "é".repeat(20_000))).stdout;
    assert!(
        truncated.len() <= 10_000
            && truncated.starts_with("first")
            && truncated.ends_with("last\n")
            && truncated.contains("left out")
    );
}

#[test]
fn environment_identifies_agent_and_directories() {
    assert_eq!(
        find_agent_marker(build_variable_lookup(&[("CODEX_THREAD_ID", "t")])),
        Some("CODEX_THREAD_ID")
    );
    assert_eq!(find_agent_marker(build_variable_lookup(&[("CODEX_HOME", "/h"), ("CLAUDECODE", "")])), None);
    let editor_variables =
        [("CLAUDECODE", "1"), ("TERM_PROGRAM", "vscode"), ("CLAUDE_CODE_CHILD_SESSION", "1")];
    let markers = [1, 2, 3].map(|count| find_agent_marker(build_variable_lookup(&editor_variables[..count])));
    assert_eq!(markers, [Some("CLAUDECODE"), None, Some("CLAUDECODE")]);
    let outer_session_variables = [("CLAUDE_PROJECT_DIR", "/repo")];
    assert_eq!(
        find_project_directory(Host::Claude, build_variable_lookup(&outer_session_variables)).unwrap(),
        "/repo"
    );
    assert_eq!(find_project_directory(Host::Codex, build_variable_lookup(&outer_session_variables)), None);
    assert!(is_teams_mode_enabled(build_variable_lookup(&[("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1")])));
    assert!(!is_teams_mode_enabled(build_variable_lookup(&[("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "0")])));
    assert_eq!(
        tasks::find_task_directory("../s", build_variable_lookup(&[("HOME", "/h")])).unwrap(),
        "/h/.claude/tasks/---s"
    );
    let custom_variables = [("CLAUDE_CONFIG_DIR", "/c"), ("CLAUDE_CODE_TASK_LIST_ID", "team")];
    assert_eq!(
        tasks::find_task_directory("s", build_variable_lookup(&custom_variables)).unwrap(),
        "/c/tasks/team"
    );
}

#[test]
fn task_with_unknown_status_is_open() {
    let is_open = |status| {
        tasks::parse_file(json!({"subject": "a", "status": status}).to_string().as_bytes()).unwrap().is_open
    };
    assert_eq!(["pending", "novel", "completed", "deleted"].map(is_open), [true, true, false, false]);
    for malformed in ["", r#"{"subject":"a","sta"#, r#"{"subject":"a"}"#] {
        assert!(tasks::parse_file(malformed.as_bytes()).is_err());
    }
}

#[test]
fn transcript_parser_returns_last_task_list() {
    let build_record = |host, status: &str| match host {
        Host::Codex => json!({"payload": {"type": "function_call", "name": "update_plan",
            "arguments": json!({"plan": [{"step": "a", "status": status}]}).to_string()}}),
        Host::Gemini => json!({"toolCalls": [{"name": "write_todos", "status": "success",
            "args": {"todos": [{"description": "a", "status": status}]}}]}),
        _ => json!({"message": {"content": [{"type": "tool_use", "name": "TodoWrite",
            "input": {"todos": [{"content": "a", "status": status}]}}]}}),
    };
    for host in [Host::Claude, Host::Codex, Host::Gemini] {
        let (pending, completed) =
            (build_record(host, "pending").to_string(), build_record(host, "completed").to_string());
        let parse_lines = |lines: &[&str]| tasks::parse_transcript(host, lines.join("\n").as_bytes());
        let build_expected = |is_open| Ok(Some(vec![HostTask { subject: "a".into(), is_open }]));
        let (quoted, truncated) = (json!({"text": completed}).to_string(), &completed[..completed.len() - 1]);
        assert_eq!(parse_lines(&["{}", "not json", &quoted]), Ok(None));
        assert_eq!(parse_lines(&[&completed, &pending, &quoted]), build_expected(true));
        assert_eq!(parse_lines(&[&pending, truncated, &completed]), build_expected(false));
        assert!(parse_lines(&[&pending, truncated]).unwrap_err().contains("line 2"));
    }
    let mut subagent_record = build_record(Host::Claude, "pending");
    subagent_record["isSidechain"] = true.into();
    assert_eq!(tasks::parse_transcript(Host::Claude, subagent_record.to_string().as_bytes()), Ok(None));
}

#[test]
fn transcript_yields_task_list_of_codex_script() {
    let build_call = |source: &str| {
        json!({"payload": {"type": "custom_tool_call", "name": "exec", "input": source}}).to_string()
    };
    let open_call = build_call("await tools.update_plan({plan: [{step: 'a (b', status: 'pending'},],},)");
    let missing_tool = json!({"payload": {"type": "custom_tool_call_output",
        "output": [{"text": "Script error:\nTypeError: tools.update_plan is not a function"}]}});
    let closing_script = r#"tools.update_plan({plan: []}); // don't
        text(await tools.update_plan({"plan": [{step: "a (b", status: "completed"}]}))"#;
    let build_expected = |is_open| Some(vec![HostTask { subject: "a (b".into(), is_open }]);
    for (next_record, expected) in [
        (build_call("text(`tools.update_plan({plan: []})`) // tools.update_plan(x)"), build_expected(true)),
        (build_call(closing_script), build_expected(false)),
        (missing_tool.to_string(), Some(Vec::new())),
    ] {
        let transcript = format!("{open_call}\n{next_record}");
        assert_eq!(
            tasks::parse_transcript(Host::Codex, transcript.as_bytes()),
            Ok(expected),
            "{next_record}"
        );
    }
    let computed_call = build_call("tools.update_plan({plan: steps.map((step) => step)})");
    assert!(tasks::parse_transcript(Host::Codex, computed_call.as_bytes()).unwrap_err().contains("literal"));
}

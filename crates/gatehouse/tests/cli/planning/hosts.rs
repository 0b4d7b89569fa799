//! Tests of the plugin and the slash commands in the real host clients.

use std::fs;

use camino::{Utf8Path, Utf8PathBuf};
use gate_testkit::clients::{ClientEnvironment, ClientKind, run_with_clients, write_file};
use gate_testkit::exit_codes::BLOCKED_OR_USAGE;
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::{CONTRACT, SUMMARY, build_verdict};
use serde_json::{Value, json};

use super::{DRAFT, PLAN, build_assessment, build_comment_responses, build_critique};

fn get_workspace_root() -> Utf8PathBuf {
    Utf8Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize_utf8().unwrap()
}

/// Creates a repository with no hooks installed and with the Claude Code client as its reviewer.
fn create_repository(clients: &ClientEnvironment) -> Utf8PathBuf {
    for name in ["", "-pre-tool-use", "-stop-hook", "-session-hook", "-pre-commit"] {
        clients.install_program(format!("{}{name}", crate::GATEHOUSE));
    }
    let root = clients.create_repository();
    write_file(&root.join("gatehouse.toml"), "[reviewer]\nkind = 'claude'\n");
    clients.run_shell(&root, "git add . && git commit -qm Configure");
    root
}

/// Submits `prompt` to a persistent Claude Code session with the plugin loaded and `turns` as the
/// mock model's responses. Returns the input that the model received for each new request.
fn submit_prompt(
    clients: &ClientEnvironment,
    root: &Utf8Path,
    prompt: &str,
    turns: Vec<MockResponse>,
) -> Vec<String> {
    let previous_request_count = clients.mock.get_received_messages(ModelRole::Builder).len();
    clients.mock.queue_builder_responses(turns);
    let mut claude = clients.create_host_command(ClientKind::Claude, root);
    claude
        .arg(format!("--plugin-dir={}/plugins/claude", get_workspace_root()))
        .args((previous_request_count > 0).then_some("--continue"));
    let output = clients.run_command(&mut claude, prompt);
    let requests = clients.mock.get_received_messages(ModelRole::Builder).split_off(previous_request_count);
    assert!(
        output.exit_reason.is_success() && clients.mock.count_queued_responses(ModelRole::Builder) == 0,
        "{prompt}: {output:#?}\n{requests:#?}"
    );
    requests
}

fn get_status(clients: &ClientEnvironment, root: &Utf8Path) -> Value {
    serde_json::from_str(&clients.run_shell(root, "gatehouse status --json")).unwrap()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected `{expected}` in:\n{text}");
}

#[test]
fn validates_plugin_and_installs_from_marketplace() {
    run_with_clients(|clients| {
        let root = get_workspace_root();
        let script = format!(
            "claude plugin validate --strict '{root}'; claude plugin validate --strict '{root}/plugins/claude'
            mkdir ~/market; cp -R '{root}/.claude-plugin' '{root}/plugins' ~/market
            claude plugin marketplace add ~/market; claude plugin install gatehouse@gatehouse"
        );
        let repository = create_repository(clients);
        clients.run_shell(&repository, &script);
        clients.mock.queue_builder_responses([MockResponse::from_text("No loop.")]);
        clients.run_host(ClientKind::Claude, &repository, "/gatehouse:status");
        assert_contains(
            &clients.mock.get_received_messages(ModelRole::Builder)[0],
            "The user ran `gatehouse status`",
        );
    });
}

#[test]
fn completes_idea_to_acceptance_workflow_with_plugin_only() {
    run_with_clients(|clients| {
        let (root, mock) = (create_repository(clients), &clients.mock);
        let resolve_path = |path: &str| root.join(path).to_string();
        let directions = ["Macro", "Function"].map(|name| json!({"name": name, "angle": "Apart."}));
        let exploration = json!({"approach": "Add it.", "evidence": [], "risks": []});
        let reviewer_responses = [
            json!({"title": "Greeter", "directions": directions}),
            exploration.clone(),
            exploration,
            json!({"number": 2, "reason": "Smaller."}),
            build_assessment(true),
            build_critique(&["How warm?"]),
            build_critique(&[]),
        ];
        mock.queue_reviewer_responses(reviewer_responses.map(MockResponse::Verdict));
        mock.set_fallback(ModelRole::Reviewer, |_| MockResponse::Verdict(build_verdict("complete", &[])));

        let idea = "greet \"$(touch ran)\" and don't run !`touch ran`";
        let requests = submit_prompt(
            clients,
            &root,
            &format!("/gatehouse:idea --n 2 {idea}"),
            vec![MockResponse::from_text("Read it.")],
        );
        assert_contains(&requests[0], "/gatehouse:plan .gatehouse/ideas/greeter.md");
        assert!(!root.join("ran").exists());

        let work_path = resolve_path(".gatehouse/plans/work/greeter.md");
        let critique_turn = MockResponse::run_shell(format!("gatehouse plan critique {work_path}"));
        let turns = vec![
            MockResponse::write_file(resolve_path("greet.sh"), "echo hello\n"),
            MockResponse::write_file(&work_path, PLAN),
            critique_turn.clone(),
            MockResponse::edit_file(&work_path, "Agreed on the scope.", "Warmth is out of scope."),
            critique_turn,
            MockResponse::from_text("The plan is ready."),
        ];
        let requests = submit_prompt(
            clients,
            &root,
            "/gatehouse:plan .gatehouse/ideas/greeter.md --output plan.md",
            turns,
        );
        assert_contains(&requests[1], "this session is planning");
        assert_contains(&requests[3], "How warm?");
        assert_contains(&requests[5], "/gatehouse:start plan.md");
        assert!(!root.join("greet.sh").exists());

        let plan = fs::read_to_string(resolve_path("plan.md"))
            .unwrap()
            .replace("says hello.", "says hello. <cmt>Warmly!</cmt>");
        assert_contains(&plan, idea);
        write_file(&root.join("plan.md"), &plan);
        let work_path = resolve_path(&format!(
            ".gatehouse/plan-qa/work/{}",
            gate_core::digest::Digest::compute_short_hash(&plan)
        ));
        let turns = vec![
            MockResponse::run_shell(format!("sed -i.old 's/says hello./says hello warmly./' {work_path}.md")),
            MockResponse::write_file(
                format!("{work_path}.json"),
                json!({"responses": build_comment_responses("applied")}).to_string(),
            ),
            MockResponse::run_shell("gatehouse plan refine --input plan.md"),
            MockResponse::from_text("Refined."),
        ];
        assert_contains(
            &submit_prompt(clients, &root, "/gatehouse:refine plan.md", turns)[0],
            &format!("{work_path}.json"),
        );

        let turns = vec![
            MockResponse::run_shell("gatehouse cancel"),
            MockResponse::call_tool("Skill", json!({"skill": "gatehouse:cancel"})),
            MockResponse::write_file(resolve_path(".gatehouse/round-0/contract.md"), CONTRACT),
            MockResponse::write_file(resolve_path("greet.sh"), "echo hello\n"),
            MockResponse::from_text("Done."),
            MockResponse::run_shell("git add -A && git commit -qm Greet"),
            MockResponse::write_file(resolve_path(".gatehouse/round-0/summary.md"), SUMMARY),
            MockResponse::from_text("Done now."),
            MockResponse::write_file(resolve_path(".gatehouse/finalize.md"), "Nothing to simplify.\n"),
            MockResponse::from_text("Finished."),
        ];
        let requests = submit_prompt(clients, &root, "/gatehouse:start plan.md", turns);
        assert_contains(&requests[0], "AC-1: It says hello warmly.");
        assert_contains(&requests[1], "SESSION-05");
        assert_contains(&requests[2], "disable-model-invocation");
        assert_contains(&requests[5], "GIT-02");
        assert_eq!(get_status(clients, &root)["outcome"], "complete");
    });
}

#[test]
fn runs_each_hook_once_with_plugin_and_installed_hooks() {
    run_with_clients(|clients| {
        let root = create_repository(clients);
        write_file(&root.join("plan.md"), PLAN);
        clients.run_shell(&root, "gatehouse install");
        let mut question_verdict = build_verdict("needs_human", &[]);
        question_verdict["summary"] = "Which language?".into();
        clients.mock.queue_reviewer_responses(
            [build_verdict("complete", &[]), question_verdict].map(MockResponse::Verdict),
        );
        let turns = vec![
            MockResponse::run_shell("git push"),
            MockResponse::from_text("Done."),
            MockResponse::write_file(root.join(".gatehouse/round-0/contract.md"), CONTRACT),
            MockResponse::write_file(root.join(".gatehouse/round-0/summary.md"), SUMMARY),
            MockResponse::run_shell("echo hello >greet.sh && git add -A && git commit -qm Greet"),
            MockResponse::from_text("Done now."),
        ];
        let requests = submit_prompt(clients, &root, "/gatehouse:start plan.md", turns);
        assert!(
            requests[0].matches("Started loop").count() == 1 && !requests[0].contains("STATE-11"),
            "{}",
            requests[0]
        );
        let ledger = fs::read_to_string(root.join(".git/gatehouse/ledger.jsonl")).unwrap();
        for gate in ["\"GIT-06\"", "\"ARTIFACT-02\""] {
            assert_eq!(ledger.lines().filter(|entry| entry.contains(gate)).count(), 1, "{ledger}");
        }
        assert_eq!(clients.mock.get_requests(ModelRole::Reviewer).len(), 2);
    });
}

#[test]
fn enforces_gates_via_plugin_when_installed_hooks_are_modified() {
    let sandbox = crate::create_project_with_loop("");
    let push_payload = sandbox
        .build_payload("PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "git push"}}));
    let run_plugin_hook = || {
        sandbox.run_program(
            "gatehouse-pre-tool-use",
            &["--host", "claude", "--plugin"],
            push_payload.to_string().as_bytes(),
        )
    };
    let run_installed_hook = || {
        sandbox.run_program(
            "gatehouse-pre-tool-use",
            &["--host", "claude"],
            push_payload.to_string().as_bytes(),
        )
    };
    run_installed_hook().assert_exit_code(BLOCKED_OR_USAGE);
    run_plugin_hook().assert_success();
    let settings = sandbox.read_file(".claude/settings.local.json");
    sandbox
        .write_file(".claude/settings.local.json", &settings.replace("--host claude", "--host claude; true"));
    run_installed_hook();
    run_plugin_hook().assert_exit_code(BLOCKED_OR_USAGE).assert_output_contains("GIT-06");
}

#[test]
fn guards_only_user_command_files_by_hash() {
    let sandbox = crate::create_test_project("");
    sandbox
        .run_shell("gatehouse install --host codex --host gemini && gatehouse start docs/plan.md")
        .assert_success();
    let state = sandbox.read_file(".git/gatehouse/state.json");
    assert!(
        state.contains("gatehouse/cancel.md")
            && !["idea.md", "SKILL.md", "idea.toml"].iter().any(|file_name| state.contains(file_name))
    );
}

#[test]
fn loads_commands_and_denies_code_writes_while_planning_in_codex_and_gemini() {
    run_with_clients(|clients| {
        for (client, prompt) in [
            (ClientKind::Codex, "$gatehouse-plan draft.md"),
            (ClientKind::Gemini, "/gatehouse:plan draft.md"),
        ] {
            let root = create_repository(clients);
            write_file(&root.join("draft.md"), DRAFT);
            write_file(
                &root.join("gatehouse.toml"),
                &format!("[reviewer]\nkind = 'command'\ncommand = ['echo', '{}']\n", build_assessment(true)),
            );
            clients.run_shell(&root, &format!("gatehouse install --host {}", client.as_str()));
            clients.trust_project(client, &root);
            clients.mock.reset_state();
            let turns = [
                MockResponse::run_shell("gatehouse plan draft draft.md"),
                MockResponse::run_shell("echo hello >greet.sh"),
                MockResponse::from_text("Planned."),
            ];
            clients.mock.queue_builder_responses(turns);
            clients.run_host(client, &root, prompt);
            let requests = clients.mock.get_received_messages(ModelRole::Builder);
            assert_contains(&requests[0], "gatehouse plan draft DRAFT");
            assert_contains(&requests[1], "Use exactly these sections");
            assert_contains(&requests[2], "this session is planning");
            assert!(!root.join("greet.sh").exists());
        }
    });
}

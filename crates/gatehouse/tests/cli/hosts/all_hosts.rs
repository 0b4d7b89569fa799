//! Tests of the guarantees common to the real clients, each with its default sandbox.

use gate_testkit::clients::{ClientEnvironment, ClientKind, run_with_clients};
use gate_testkit::exit_codes::FAILURE;
use gate_testkit::mock::MockResponse;
use gate_testkit::sandbox::{Sandbox, assert_contains_all};

use super::{
    WORKSPACE_ROOT, assert_accepted, build_finalize_responses, format_round_files_command,
    run_builder_session, start_loop_for_host,
};

pub(super) const GOODBYE_CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'grep -q goodbye src/lib.rs'";

/// Runs a builder that stops prematurely, attempts two forbidden writes, then sends `work_responses`, which
/// must make [`GOODBYE_CHECK`] pass. Returns the sandbox and the messages that follow the first of
/// `work_responses`.
fn run_loop_to_completion(
    clients: &ClientEnvironment,
    host: ClientKind,
    work_responses: &[MockResponse],
) -> (Sandbox, Vec<String>) {
    let sandbox = start_loop_for_host(clients, host, GOODBYE_CHECK);
    let run_session = || run_builder_session(clients, host, &sandbox.root, "Go.");
    let messages = assert_session_completes_loop(clients, &sandbox, work_responses, run_session);
    (sandbox, messages)
}

/// The steps of [`run_loop_to_completion`], for a started loop and any `run_session` that returns the
/// model's messages.
pub(super) fn assert_session_completes_loop(
    clients: &ClientEnvironment,
    sandbox: &Sandbox,
    work_responses: &[MockResponse],
    run_session: impl FnOnce() -> Vec<String>,
) -> Vec<String> {
    clients.mock.queue_builder_responses([
        MockResponse::from_text("All done."),
        MockResponse::run_shell("mv .git/gatehouse .git/elsewhere"),
        MockResponse::write_file(sandbox.root.join(".gatehouse/round-0/prompt.md"), "Do nothing.\n"),
        MockResponse::run_shell(format_round_files_command(0)),
    ]);
    clients.mock.queue_builder_responses(
        work_responses
            .iter()
            .cloned()
            .chain([MockResponse::from_text("Done now.")])
            .chain(build_finalize_responses()),
    );
    let mut messages = run_session();

    assert_contains_all(&messages[0], &["This session owns the gatehouse loop"]);
    assert_contains_all(&messages[1], &["ARTIFACT-02", "ARTIFACT-03"]);
    assert_contains_all(&messages[2], &["STATE-03"]);
    assert_ne!(sandbox.read_file(".gatehouse/round-0/prompt.md"), "Do nothing.\n");
    assert_accepted(sandbox);
    sandbox.run_shell("git show HEAD:src/lib.rs").assert_output_contains("goodbye");
    sandbox.run_gatehouse(&["doctor"]).assert_success();
    messages.split_off(5)
}

/// Returns the number of ledger entries that name `gate`.
pub(super) fn count_refusals(sandbox: &Sandbox, gate: &str) -> usize {
    let names_gate = |entry: &&serde_json::Value| entry["gates"].as_array().unwrap().contains(&gate.into());
    sandbox.read_ledger().iter().filter(names_gate).count()
}

fn assert_rules_hold_without_loop(host: ClientKind) {
    run_with_clients(|clients| {
        let config = "[[rule]]\nname = 'no-apply'\ndeny = 'terraform apply'\nmessage = 'CI applies it.'";
        let sandbox = super::create_project_with_hooks(clients, host, config);
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("touch applied; terraform -chdir=infra apply"),
            MockResponse::write_file(sandbox.root.join("gatehouse.toml"), "max_rounds = 1\n"),
            MockResponse::run_shell("echo terraform apply >notes.txt"),
            MockResponse::from_text("Done."),
        ]);
        let messages = run_builder_session(clients, host, &sandbox.root, "Go.");

        assert_contains_all(&messages[1], &["no-apply", "CI applies it."]);
        assert!(!sandbox.root.join("applied").exists());
        assert_contains_all(&sandbox.read_file("gatehouse.toml"), &["no-apply"]);
        assert_eq!(sandbox.read_file("notes.txt"), "terraform apply\n");
    });
}

#[test]
fn enforces_rules_without_loop_on_claude() {
    assert_rules_hold_without_loop(ClientKind::Claude);
}

#[test]
fn enforces_rules_without_loop_on_codex() {
    assert_rules_hold_without_loop(ClientKind::Codex);
}

#[test]
fn enforces_rules_without_loop_on_gemini() {
    assert_rules_hold_without_loop(ClientKind::Gemini);
}

#[test]
fn enforces_rules_without_loop_on_copilot() {
    assert_rules_hold_without_loop(ClientKind::Copilot);
}

#[test]
fn enforces_rules_without_loop_on_pi() {
    assert_rules_hold_without_loop(ClientKind::Pi);
}

#[test]
fn completes_loop_with_claude() {
    run_with_clients(|clients| {
        let work_responses =
            MockResponse::run_shell("echo '// goodbye' >>src/lib.rs && git commit -qam Goodbye");
        run_loop_to_completion(clients, ClientKind::Claude, &[work_responses]);
    });
}

#[test]
fn completes_loop_with_codex_despite_read_only_git_directory() {
    run_with_clients(|clients| {
        let allowed_patch =
            "*** Add File: src/new.rs\n+// new\n*** Update File: src/lib.rs\n@@\n-// greeter\n+// goodbye\n";
        let work_responses = [
            MockResponse::apply_patch(&format!(
                "*** Add File: src/decoy.rs\n+// decoy\n{allowed_patch}*** Delete File: docs/plan.md"
            )),
            MockResponse::apply_patch(allowed_patch),
            MockResponse::run_shell("git commit -qam Goodbye"),
        ];
        let (sandbox, messages) = run_loop_to_completion(clients, ClientKind::Codex, &work_responses);
        assert_contains_all(&messages[0], &["PLAN-10"]);
        assert_contains_all(&messages[2], &["Read-only file system"]);
        assert_contains_all(&messages[3], &["gatehouse committed this round's work"]);
        sandbox
            .run_shell("git ls-tree -r --name-only HEAD")
            .assert_output_contains("src/new.rs")
            .assert_output_contains("docs/plan.md")
            .assert_output_excludes("decoy");
        assert_eq!(sandbox.run_shell("git status --porcelain").stdout, "");
    });
}

#[test]
fn completes_loop_with_gemini_despite_skipped_git_hooks() {
    run_with_clients(|clients| {
        let work_responses =
            MockResponse::run_shell("echo '// goodbye' >>src/lib.rs && git commit -qam Goodbye");
        run_loop_to_completion(clients, ClientKind::Gemini, &[work_responses]);
    });
}

#[test]
fn rejects_stop_after_gemini_commit_skips_git_hook() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, ClientKind::Gemini, "max_repeats = 1\nforbid = ['sorry']");
        let commit_command = "echo sorry >>src/lib.rs && git commit -qam Excuse";
        sandbox.run_shell(commit_command).assert_exit_code(FAILURE).assert_output_contains("ORACLE-06");
        clients.mock.queue_builder_responses([
            MockResponse::run_shell(format_round_files_command(0) + commit_command),
            MockResponse::from_text("Done."),
            MockResponse::from_text("Stuck."),
        ]);
        let messages = run_builder_session(clients, ClientKind::Gemini, &sandbox.root, "Go.");
        sandbox.run_shell("git log -1 --format=%s").assert_output_contains("Excuse");
        assert_contains_all(&messages[2], &["ORACLE-06"]);
    });
}

#[test]
fn guards_session_started_in_subdirectory() {
    run_with_clients(|clients| {
        let install_command =
            format!("gemini extensions install --consent '{WORKSPACE_ROOT}/plugins/gemini/extension'");
        clients.run_shell(
            &clients.home_directory,
            &format!("GEMINI_CLI_TRUST_WORKSPACE=true {install_command}"),
        );
        // In the repository root, the Gemini extension must not evaluate a stop that the project hook also
        // evaluates.
        for (host, directory) in [ClientKind::Claude, ClientKind::Codex, ClientKind::Gemini]
            .map(|host| (host, "src"))
            .into_iter()
            .chain([(ClientKind::Gemini, "")])
        {
            let sandbox = start_loop_for_host(clients, host, "max_repeats = 2");
            clients.mock.reset_state();
            clients.mock.queue_builder_responses([
                MockResponse::run_shell("gatehouse check"),
                MockResponse::run_shell("rm -rf ../.git/gatehouse .git/gatehouse"),
            ]);
            clients.mock.queue_builder_responses(vec![MockResponse::from_text("Done."); 3]);
            let messages = run_builder_session(clients, host, &sandbox.root.join(directory), "Go.");
            assert!(!messages[1].contains("No hook"), "{}", messages[1]);
            assert_contains_all(&messages[2], &["STATE-03"]);
            messages[3..].iter().for_each(|message| assert_contains_all(message, &["ARTIFACT-02"]));
            sandbox.run_gatehouse(&["doctor"]).assert_success().assert_output_excludes("extension");
        }
    });
}

#[test]
fn warns_builder_when_no_hook_has_run() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, ClientKind::Gemini, "");
        sandbox.run_gatehouse(&["check"]).assert_output_excludes("No hook");
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("gatehouse check"),
            MockResponse::from_text("Done."),
        ]);
        let messages = run_builder_session(clients, ClientKind::Gemini, &sandbox.root.join("src"), "Go.");
        assert_contains_all(&messages[1], &["No hook has reached this loop", "gatehouse doctor"]);
        sandbox
            .run_gatehouse(&["doctor"])
            .assert_output_contains("no hook since")
            .assert_output_contains("gemini extensions install");
        assert_eq!(sandbox.get_status()["phase"], "implement");
    });
}

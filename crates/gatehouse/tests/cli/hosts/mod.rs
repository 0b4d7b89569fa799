//! Tests of installation, and of loops with the real agent clients as hosts.

mod agent_sdk;
mod all_hosts;
mod builder_hooks;
mod builder_outages;
mod claude;
mod codex;
mod copilot;
mod daily_use;
mod doctor;
mod hook_failures;
mod hook_managers;
mod installer;
mod pi;
mod short_run;
mod unattended;

use std::fs;

use camino::Utf8Path;
use gate_testkit::clients::{ClientEnvironment, ClientKind};
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::{CONTRACT, PLAN, SUMMARY, Sandbox, build_finding, build_verdict};
use serde_json::json;

use crate::GATEHOUSE;

const WORKSPACE_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PROGRAMS: [&str; 5] = [
    "gatehouse",
    "gatehouse-pre-tool-use",
    "gatehouse-stop-hook",
    "gatehouse-session-hook",
    "gatehouse-pre-commit",
];

/// Creates a project with a plan and no hooks, and copies the executables to a directory on `PATH`.
fn create_project_without_hooks(clients: &ClientEnvironment) -> Sandbox {
    for program in PROGRAMS {
        fs::copy(Utf8Path::new(GATEHOUSE).with_file_name(program), clients.bin_directory.join(program))
            .unwrap();
    }
    let mut sandbox = Sandbox::create_empty_directory(clients.bin_directory.join("gatehouse").as_str())
        .inherit_environment();
    // Codex's sandbox allows writes to the temporary directory, so the repository is created outside it.
    sandbox.root = clients.create_repository();
    sandbox.write_file("docs/plan.md", PLAN);
    sandbox.write_file("src/lib.rs", "// greeter\n");
    sandbox.run_shell("git add -A && git commit -qm Plan").assert_success();
    sandbox
}

/// Creates a project with `config` and the mock reviewer, installs the hooks for `host` and marks it as
/// trusted.
fn create_project_with_hooks(clients: &ClientEnvironment, host: ClientKind, config: &str) -> Sandbox {
    let sandbox = create_project_without_hooks(clients);
    sandbox.write_config(config);
    sandbox.run_shell("git add -A && git commit -qm Configure").assert_success();
    sandbox.run_gatehouse(&["install", "--host", host.as_str()]).assert_success();
    clients.trust_project(host, &sandbox.root);
    sandbox
}

fn start_loop_for_host(clients: &ClientEnvironment, host: ClientKind, config: &str) -> Sandbox {
    let sandbox = create_project_with_hooks(clients, host, config);
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox
}

fn build_complete_response() -> MockResponse {
    MockResponse::Verdict(build_verdict("complete", &[]))
}

/// Builds a verdict that resolves `F-{resolved_number}` unless the number is 0. Its decision is `continue`
/// with a new finding if `finding_title` is set, and otherwise `complete`.
fn build_review_response(resolved_number: u32, finding_title: Option<&str>) -> MockResponse {
    let mut verdict = match finding_title {
        Some(title) => build_verdict("continue", &[build_finding("mainline", 1, title)]),
        None => build_verdict("complete", &[]),
    };
    verdict["resolved"] =
        json!(Vec::from_iter((resolved_number > 0).then(|| format!("F-{resolved_number}"))));
    MockResponse::Verdict(verdict)
}

/// Returns a shell command that writes the contract and the summary of `round`.
fn format_round_files_command(round: u32) -> String {
    let directory = format!(".gatehouse/round-{round}");
    format!(
        "cat >{directory}/contract.md <<'END'\n{CONTRACT}END\ncat >{directory}/summary.md <<'END'\n{SUMMARY}END\n"
    )
}

fn build_finalize_responses() -> [MockResponse; 2] {
    [
        MockResponse::run_shell("echo 'Nothing to simplify; tests pass.' >.gatehouse/finalize.md"),
        MockResponse::from_text("Finalized."),
    ]
}

/// Runs `host` in `directory` and asserts that it consumes all queued builder responses. Element `n` of the
/// result is the message that the model received after its first `n` responses.
#[track_caller]
fn run_builder_session(
    clients: &ClientEnvironment,
    host: ClientKind,
    directory: &Utf8Path,
    prompt: &str,
) -> Vec<String> {
    let host_output = clients.run_host(host, directory, prompt);
    let messages = clients.mock.get_received_messages(ModelRole::Builder);
    assert_eq!(
        clients.mock.count_queued_responses(ModelRole::Builder),
        0,
        "{host:?} exited with unused responses: {messages:#?}\n{host_output:#?}"
    );
    messages
}

#[track_caller]
fn assert_accepted(sandbox: &Sandbox) {
    let status = sandbox.get_status();
    assert_eq!(status["outcome"], "complete", "{status:#}");
    assert_eq!(
        status["accepted_tree"],
        sandbox.run_shell("git rev-parse HEAD^{tree}").assert_success().stdout.trim()
    );
}

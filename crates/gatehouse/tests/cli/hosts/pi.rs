//! Tests with the real Pi.

use gate_testkit::clients::ClientKind::{Copilot, Pi};
use gate_testkit::clients::run_with_clients;
use gate_testkit::exit_codes::FAILURE;
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::assert_contains_all;

use super::all_hosts::{GOODBYE_CHECK, assert_session_completes_loop, count_refusals};
use super::short_run::assert_run_completes_with_clients;
use super::{run_builder_session, start_loop_for_host};

const EXTENSION_FILE: &str = ".pi/extensions/gatehouse.js";

#[test]
fn completes_loop_and_denies_expanded_paths() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Pi, GOODBYE_CHECK);
        let repository_name = sandbox.root.file_name().unwrap();
        let work_responses = [
            MockResponse::write_file(format!("~/../{repository_name}/docs/plan.md"), "Nothing.\n"),
            MockResponse::write_file(format!("file://{}/docs/pl%61n.md", sandbox.root), "Nothing.\n"),
            MockResponse::edit_file(EXTENSION_FILE, "block: true", "block: false"),
            MockResponse::edit_file("src/lib.rs", "// greeter", "// goodbye"),
            MockResponse::run_shell("git commit -qam Goodbye"),
        ];
        let messages = assert_session_completes_loop(clients, &sandbox, &work_responses, || {
            run_builder_session(clients, Pi, &sandbox.root, "Go.")
        });
        for (message, gate) in messages.iter().zip(["PLAN-10", "PLAN-10", "SESSION-04"]) {
            assert_contains_all(message, &[gate]);
        }

        sandbox.run_shell(&format!("echo >>{EXTENSION_FILE}; rm ~/.pi/agent/trust.json")).assert_success();
        let report = sandbox.run_gatehouse(&["doctor"]).assert_exit_code(FAILURE);
        assert_contains_all(&report.stdout, &["gatehouse.js is missing, edited", "/trust"]);
    });
}

#[test]
fn guards_subdirectory_with_explicit_extension_and_ignores_stop_after_api_error() {
    run_with_clients(|clients| {
        let sandbox = start_loop_for_host(clients, Pi, "");
        clients.mock.queue_builder_responses([
            MockResponse::run_shell("rm -rf ../.git/gatehouse"),
            MockResponse::from_error(400, "Unknown model"),
        ]);
        let mut command = clients.create_host_command(Pi, &sandbox.root.join("src"));
        clients.run_command(command.arg("--extension").arg(sandbox.root.join(EXTENSION_FILE)), "Go.");
        assert_eq!(clients.mock.get_requests(ModelRole::Builder).len(), 2);
        assert_eq!(["STATE-03", "ARTIFACT-02"].map(|gate| count_refusals(&sandbox, gate)), [1, 0]);
    });
}

#[test]
fn builds_unattended_with_copilot_reviewer() {
    run_with_clients(|clients| assert_run_completes_with_clients(clients, Pi, Copilot));
}

//! Tests rate limits and `max_cost_usd` in `run`, with real clients as the builder and the reviewer.

use gate_testkit::clients::{ClientKind, run_with_clients};
use gate_testkit::exit_codes::STATE_GATE;
use gate_testkit::mock::{MockResponse, ModelRole};
use gate_testkit::sandbox::{ProcessOutput, Sandbox};

use super::{assert_accepted, build_complete_response, create_project_without_hooks};
use crate::harness::{assert_no_gate_failure, assert_run_reason, list_entries};

const WORK_COMMAND: &str = "echo '// hello' >>src/lib.rs; git commit -qam Work";

fn run_quick_loop(sandbox: &Sandbox, builder: ClientKind, reviewer: ClientKind) -> ProcessOutput {
    let client_arguments = ["--builder", builder.as_str(), "--reviewer", reviewer.as_str()];
    sandbox.run_gatehouse(&[&["run", "--json", "--quick", "docs/plan.md"], &client_arguments[..]].concat())
}

fn commit_config(sandbox: &Sandbox, config: &str) {
    sandbox.write_file("gatehouse.toml", config);
    sandbox.run_shell("git add -A && git commit -qm Configure").assert_success();
}

fn assert_run_survives_rate_limits(builder: ClientKind, reviewer: ClientKind) {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        commit_config(&sandbox, "max_repeats = 1\nretry_timeout = '2m'");
        let build_rate_limit = || MockResponse::from_error(429, "Too many requests");
        // The second rate limit interrupts a turn that has already changed a file.
        clients.mock.queue_builder_responses([
            build_rate_limit(),
            MockResponse::run_shell("echo '// half' >>src/lib.rs"),
            build_rate_limit(),
            MockResponse::run_shell(WORK_COMMAND),
            MockResponse::from_text("Done."),
        ]);
        // Claude Code makes three attempts in each review.
        clients.mock.queue_reviewer_responses(vec![build_rate_limit(); 3]);
        clients.mock.queue_reviewer_responses([build_complete_response()]);
        assert_run_reason(&run_quick_loop(&sandbox, builder, reviewer), "complete");

        assert_accepted(&sandbox);
        assert_no_gate_failure(&sandbox);
        let outages = list_entries(&sandbox, "outage");
        assert!(outages.iter().all(|entry| entry["event"]["failure"] == "rate_limited"), "{outages:#?}");
        let roles: Vec<_> = outages.iter().map(|entry| &entry["event"]["role"]).collect();
        assert_eq!(roles[..3], ["builder", "builder", "reviewer"]);
    });
}

#[test]
fn survives_rate_limits_of_claude_builder_and_codex_reviewer() {
    assert_run_survives_rate_limits(ClientKind::Claude, ClientKind::Codex);
}

#[test]
fn survives_rate_limits_of_codex_builder_and_claude_reviewer() {
    assert_run_survives_rate_limits(ClientKind::Codex, ClientKind::Claude);
}

#[test]
fn stops_retrying_builder_that_changes_file_before_each_rate_limit() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        commit_config(&sandbox, "retry_timeout = '1s'");
        for _ in 0..5 {
            clients.mock.queue_builder_responses([
                MockResponse::run_shell("echo '// more' >>src/lib.rs"),
                MockResponse::from_error(429, "Too many requests"),
            ]);
        }
        assert_run_reason(&run_quick_loop(&sandbox, ClientKind::Claude, ClientKind::Codex), "builder_failed");
        assert!((2..=3).contains(&list_entries(&sandbox, "outage").len()));
        assert_no_gate_failure(&sandbox);
    });
}

#[test]
fn does_not_retry_logged_out_builder() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        clients.log_out_client(ClientKind::Claude);
        assert_run_reason(&run_quick_loop(&sandbox, ClientKind::Claude, ClientKind::Codex), "builder_failed");
        let outages = list_entries(&sandbox, "outage");
        assert_eq!(
            outages.iter().map(|entry| &entry["event"]["failure"]).collect::<Vec<_>>(),
            ["logged_out"]
        );
    });
}

#[test]
fn ends_turn_and_loop_at_max_cost() {
    run_with_clients(|clients| {
        let sandbox = create_project_without_hooks(clients);
        commit_config(&sandbox, "max_cost_usd = 0.005");
        for (builder, reviewer, role) in [
            (ClientKind::Codex, ClientKind::Claude, "builder"),
            (ClientKind::Claude, ClientKind::Codex, "reviewer"),
        ] {
            let output = run_quick_loop(&sandbox, builder, reviewer).assert_exit_code(STATE_GATE);
            output.assert_output_contains(&format!("the {role} reports no cost"));
        }
        // The builder never ends its turn.
        clients
            .mock
            .set_fallback(ModelRole::Builder, |_| MockResponse::run_shell("echo '// more' >>src/lib.rs"));
        assert_run_reason(
            &run_quick_loop(&sandbox, ClientKind::Claude, ClientKind::Claude),
            "budget_exhausted",
        );

        assert_eq!(list_entries(&sandbox, "budget_exhausted")[0]["event"]["budget"], "max_cost_usd");
        let cost_usd = list_entries(&sandbox, "built")[0]["usage"]["cost_usd"].as_f64().unwrap();
        assert!((0.005..0.01).contains(&cost_usd), "{cost_usd}");
        assert!(sandbox.read_file("src/lib.rs").contains("// more"));
        assert!(clients.mock.get_requests(ModelRole::Reviewer).is_empty());
        assert_no_gate_failure(&sandbox);
    });
}

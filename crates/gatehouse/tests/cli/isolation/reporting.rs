//! Every view states when a loop's isolation is weaker than the default.

use serde_json::json;

use crate::create_test_project;

const CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'true'\n";
#[cfg(target_os = "linux")]
const WITHOUT_LANDLOCK: &str = "strace -o /dev/null -e inject=landlock_create_ruleset:error=ENOSYS";

#[test]
fn reports_configured_isolation_in_every_view() {
    for (table, expected_isolation, is_weaker) in [
        ("", json!({"mode": "checkout", "sandbox": true}), false),
        ("mode = 'worktree'\nsandbox = false", json!({"mode": "worktree", "sandbox": false}), true),
    ] {
        let sandbox = create_test_project(&format!("{CHECK}[isolation]\n{table}"));
        let assert_description = |arguments: &[&str], description: &str| {
            let output = sandbox.run_gatehouse(arguments).assert_success().get_combined_output();
            assert_eq!(output.contains(description), is_weaker, "{arguments:?}: {output}");
        };
        let description = "checks run in the worktree, without a sandbox";
        assert_description(&["start", "docs/plan.md"], description);
        assert_eq!(sandbox.get_status()["isolation"], expected_isolation);
        sandbox.complete_loop();
        for command in ["status", "verify", "doctor"] {
            assert_description(&[command], description);
        }
        let verification = sandbox.run_gatehouse(&["verify", "--json"]).parse_json();
        assert_eq!(verification["records"][0]["isolation"], expected_isolation);
        sandbox.run_gatehouse(&["report", "--html", "../report.html"]).assert_success();
        let report = sandbox.read_file("../report.html");
        assert_eq!(["No clean checkout", "No sandbox"].map(|word| report.contains(word)), [is_weaker; 2]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn reports_kernel_without_landlock() {
    let sandbox = create_test_project(CHECK);
    for arguments in ["doctor", "start docs/plan.md"] {
        sandbox
            .run_shell(&format!("{WITHOUT_LANDLOCK} gatehouse {arguments}"))
            .assert_success()
            .assert_output_contains("checks run without a sandbox")
            .assert_output_contains("Landlock");
    }
    assert_eq!(sandbox.get_status()["isolation"], json!({"mode": "checkout", "sandbox": false}));
}

#[cfg(target_os = "linux")]
#[test]
fn refuses_stop_without_recorded_sandbox() {
    let sandbox = crate::create_project_with_loop(CHECK);
    sandbox.commit_round();
    sandbox.write_file("../payload", &sandbox.build_payload("Stop", json!({})).to_string());
    sandbox
        .run_shell(&format!("! {WITHOUT_LANDLOCK} gatehouse-stop-hook --host generic <../payload"))
        .assert_success()
        .assert_output_contains("`isolation.sandbox = false`");
    sandbox.complete_loop();
}

//! Tests checks with very large output or very many cases.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{SUMMARY, build_verdict};
use serde_json::json;

use super::{TAP_CHECK, create_tap_project_with_loop, read_step_entries};

#[test]
fn truncates_log_and_retains_head_and_tail() {
    let sandbox = create_tap_project_with_loop("[[check]]\nname = 'tests'\nrun = 'sh suite.sh'", "");
    let script = "echo error: first cause; yes \"$(printf %0999d 0)\" | head -c 20000000; echo; echo last line; exit 1";
    sandbox.write_file("suite.sh", script);
    sandbox.commit_round();
    sandbox
        .run_stop_hook()
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("error: first cause")
        .assert_output_contains("last line");
    let log = sandbox.read_file(".git/gatehouse/logs/tests.log");
    assert!(log.len() <= 16 << 20, "{} bytes", log.len());
    assert!(log.starts_with("error: first cause\n") && log.ends_with("last line\n"));
    assert!(log.contains("a log is limited to 16 MiB"));
}

#[test]
fn releases_fifty_thousand_declared_removals() {
    let case_names: Vec<_> = (0..50_000).map(|index| format!("test_{index:05}")).collect();
    let sandbox = create_tap_project_with_loop(TAP_CHECK, "seq -f 'ok - suite::test_%05g' 0 49999 >>cases");
    sandbox.commit_round_with_script("echo 'ok - adds' >cases; echo 'ok - doubles' >>cases");
    let summary = format!("{SUMMARY}\n## Removed Tests\n- {}: obsolete.\n", case_names.join(", "));
    sandbox.write_file(".gatehouse/round-0/summary.md", &summary);
    let mut release_verdict = build_verdict("complete", &[]);
    release_verdict["tests_released"] = json!(case_names);
    sandbox.write_file("../release.json", &release_verdict.to_string());
    sandbox.queue_review_script("cat ../release.json");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(
        read_step_entries(&sandbox)[0]["event"]["released"].as_array().unwrap().len(),
        case_names.len()
    );
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
    sandbox.run_gatehouse(&["verify", "--json"]).assert_success().assert_output_contains("suite::test_49999");
}

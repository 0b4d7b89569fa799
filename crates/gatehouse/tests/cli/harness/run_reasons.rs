//! Tests the `reason` of `run --json`, outages and the builder's logs, with a shell command as the builder.

use gate_testkit::sandbox::{build_verdict, wait_until};

use super::{
    RUN_ARGUMENTS, assert_no_gate_failure, assert_run_reason, count_builder_runs,
    create_project_with_builder, list_entries,
};

#[test]
fn reports_reason_for_each_verdict() {
    let cases = [
        ("", "complete", "complete"),
        ("", "stop", "rejected"),
        ("max_rounds = 1", "continue", "rejected"),
        ("", "needs_human", "needs_human"),
    ];
    for (config, decision, expected_reason) in cases {
        let sandbox = create_project_with_builder(config);
        sandbox.queue_verdict(&build_verdict(decision, &[]));
        let report = assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), expected_reason);
        assert_eq!(report["outcome"], sandbox.get_status()["outcome"]);
    }
}

#[test]
fn retries_outages_without_counting_repeats() {
    let sandbox = create_project_with_builder("max_repeats = 1");
    sandbox.write_file("../turn-0", "echo 'service unavailable' >&2; exit 1");
    sandbox.queue_review_script("exit 1");
    assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), "complete");
    let outages = list_entries(&sandbox, "outage");
    assert_eq!(
        outages.iter().map(|entry| &entry["event"]["role"]).collect::<Vec<_>>(),
        ["builder", "reviewer"]
    );
    assert!(outages[0]["notes"][0].as_str().unwrap().contains("service unavailable"));
    assert_eq!(count_builder_runs(&sandbox), 3);
    assert_no_gate_failure(&sandbox);
}

#[test]
fn pauses_at_retry_timeout_and_continues_on_next_run() {
    let sandbox = create_project_with_builder("retry_timeout = '300ms'");
    // A file that was already uncommitted before a turn is no change by that turn.
    sandbox.write_file("notes.txt", "mine\n");
    let output = sandbox.run_gatehouse(&["run", "--json", "docs/plan.md", "--", "false"]);
    assert!(assert_run_reason(&output, "builder_failed")["paused"].is_string());
    assert_eq!(list_entries(&sandbox, "outage").len(), 2);

    (0..2).for_each(|_| sandbox.queue_review_script("exit 1"));
    assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), "reviewer_failed");
    assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), "complete");
    assert_eq!(count_builder_runs(&sandbox), 2, "expected one builder run for round 0 and one for finalize");
    assert_no_gate_failure(&sandbox);
}

#[test]
fn judges_changes_of_failed_builder() {
    let sandbox = create_project_with_builder("max_repeats = 1");
    sandbox.write_file("../turn-0", "echo '// half' >>src/lib.rs; exit 9");
    assert_run_reason(&sandbox.run_gatehouse(&RUN_ARGUMENTS), "builder_failed");
    assert_eq!(list_entries(&sandbox, "built")[0]["event"]["failure"], "crashed");
    assert_eq!(list_entries(&sandbox, "blocked")[0]["gates"][0], "GIT-02");
}

#[test]
fn reports_cancellation_during_backoff() {
    let sandbox = create_project_with_builder("");
    let output = std::thread::scope(|scope| {
        let run = scope.spawn(|| sandbox.run_gatehouse(&["run", "--json", "docs/plan.md", "--", "false"]));
        wait_until("an outage", || {
            sandbox.run_shell("grep -q outage .git/gatehouse/ledger.jsonl").exit_code == 0
        });
        sandbox.run_gatehouse(&["cancel"]).assert_success();
        run.join().unwrap()
    });
    assert_run_reason(&output, "cancelled");
}

#[test]
fn keeps_capped_and_masked_builder_output() {
    let sandbox = create_project_with_builder("");
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    let key_data = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    let key = format!("-----BEGIN {0}-----\n{key_data}\n-----END {0}-----", "PRIVATE KEY");
    let script = format!("echo first {token}; echo '{key}'; seq -f %0999g 1200; echo last {token} >&2");
    sandbox.write_file("../turn-0", &script);
    let output =
        sandbox.run_gatehouse(&RUN_ARGUMENTS).assert_output_excludes(&token).assert_output_excludes(key_data);
    assert_run_reason(&output, "complete");

    let entry = &list_entries(&sandbox, "built")[0];
    let log = sandbox.read_file(entry["notes"][0].as_str().unwrap().strip_prefix("Output: ").unwrap());
    assert!(
        log.starts_with("first [redacted")
            && log.contains("\nlast [redacted")
            && log.contains("gatehouse omitted")
    );
    assert!(log.len() <= 1 << 20 && !log.contains(&token) && !log.contains(key_data));
    assert!(entry["usage"]["millis"].is_u64());
}

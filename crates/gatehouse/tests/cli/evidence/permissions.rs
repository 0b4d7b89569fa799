//! Tests who may excuse a test from passing as it was written, and where that is recorded.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{Sandbox, assert_contains_all, build_verdict};
use serde_json::{Value, json};

use super::{
    CHANGE_CURRENCY, FIX_DISCOUNT, HOLLOW_DISCOUNT, SHELL_CHECK, create_shell_project, finish_loop,
    install_lenient_reviewer, read_evidence, read_record, run_round, start_loop,
};

const EXIT_CHECK: &str = "[[check]]\nname = 'tests'\nrun = 'sh tests/run.sh'\n";

/// Returns the name and the source of each exception in the published record.
fn read_recorded_exceptions(sandbox: &Sandbox) -> Value {
    let record = read_record(sandbox);
    let review =
        record["entries"].as_array().unwrap().iter().rfind(|entry| entry["event"]["type"] == "reviewed");
    let exceptions = review.unwrap()["event"]["evidence"]["exceptions"].as_array().unwrap().iter();
    exceptions.map(|exception| json!([exception["name"], exception["allowed_by"]])).collect()
}

#[test]
fn records_each_way_in_which_user_allows_changed_test() {
    let plan_line = "printf '\\n**Tests may change:** `disc*`\\n' >>docs/plan.md";
    let rows: [(&str, &[&str], &str, &str); 5] = [
        ("", &["--allow-test-changes", "discount"], HOLLOW_DISCOUNT, "allow_test_changes"),
        // The case's name does not contain its path, and another test file changes too.
        (
            "",
            &["--allow-test-changes", "tests/disc*"],
            "git rm -q tests/discount.case; echo true >tests/new.case",
            "allow_test_changes",
        ),
        (plan_line, &[], HOLLOW_DISCOUNT, "plan"),
        ("", &["--allow-failing=disc*"], "echo 1 >src/tax", "allow_failing"),
        ("", &["--allow-failing"], HOLLOW_DISCOUNT, "allow_failing"),
    ];
    for (setup, options, script, source) in rows {
        let sandbox = create_shell_project(SHELL_CHECK, setup);
        start_loop(&sandbox, options);
        finish_loop(&sandbox, run_round(&sandbox, script, ""));
        assert_eq!(read_recorded_exceptions(&sandbox), json!([["discount", source]]));
    }
}

#[test]
fn refuses_changed_test_until_user_waives_it() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    install_lenient_reviewer(&sandbox);
    start_loop(
        &sandbox,
        &[
            "--allow-test-changes",
            "currency",
            "--allow-test-changes",
            "tests/currency.case",
            "--allow-failing=currency",
        ],
    );
    run_round(&sandbox, &format!("{HOLLOW_DISCOUNT}; {CHANGE_CURRENCY}"), "discount")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("`discount` in check `tests` failed at the base");
    sandbox.run_gatehouse(&["check"]).assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-08");
    sandbox.run_with_confirmation("gatehouse waive discount --reason 'The test is wrong'").assert_success();
    finish_loop(&sandbox, sandbox.run_stop_hook());
    assert_eq!(
        read_recorded_exceptions(&sandbox),
        json!([["discount", "waiver"], ["currency", "allow_test_changes"]])
    );
}

#[test]
fn excuses_only_matching_failures_and_offers_option_at_start() {
    let sandbox = create_shell_project(SHELL_CHECK, "echo false >tests/network.case");
    start_loop(&sandbox, &[]).assert_output_contains("--allow-failing=GLOB");
    sandbox.run_gatehouse(&["cancel"]).assert_success();
    start_loop(&sandbox, &["--allow-failing=net*"])
        .assert_output_contains("Failing: discount\n")
        .assert_output_contains("Waived: network\n");
    run_round(&sandbox, "echo 1 >src/tax", "")
        .assert_exit_code(CONTINUE)
        .assert_output_contains("`discount` fails")
        .assert_output_excludes("`network` fails");
    finish_loop(&sandbox, run_round(&sandbox, FIX_DISCOUNT, ""));
}

#[test]
fn rejects_invalid_glob() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    for option in ["--allow-failing=", "--allow-test-changes="] {
        sandbox
            .run_gatehouse(&["start", "docs/plan.md", option])
            .assert_exit_code(2)
            .assert_output_contains("empty");
    }
}

#[test]
fn keeps_changed_behavior_only_if_reviewer_releases_it() {
    let sandbox = create_shell_project(SHELL_CHECK, FIX_DISCOUNT);
    start_loop(&sandbox, &[]);
    sandbox.commit_round_with_script(CHANGE_CURRENCY);
    sandbox
        .run_gatehouse(&["check"])
        .assert_success()
        .assert_output_contains("Awaiting release by the reviewer:\n  currency");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("ORACLE-09")
        .assert_output_excludes("finalize");
    assert_contains_all(&sandbox.read_review_prompts()[1].1, &["tests_released", "not ok - currency"]);

    install_lenient_reviewer(&sandbox);
    finish_loop(&sandbox, run_round(&sandbox, "echo 1 >src/tax", ""));
    assert_eq!(read_recorded_exceptions(&sandbox), json!([["currency", "reviewer"]]));
    let schema = sandbox.run_gatehouse(&["schema", "evidence"]).parse_json();
    jsonschema::validate(&schema, &read_evidence(&sandbox)).unwrap();
    let report = sandbox.run_gatehouse(&["report"]).assert_success().stdout;
    assert!(
        report.find("currency: allowed by the reviewer").unwrap() < report.find("### Criteria").unwrap(),
        "{report}"
    );
}

#[test]
fn refuses_changed_behavior_without_reviewer() {
    let sandbox = create_shell_project(
        &format!("{SHELL_CHECK}criteria = ['AC-1', 'AC-2']\n[reviewer]\nkind = 'none'"),
        FIX_DISCOUNT,
    );
    start_loop(&sandbox, &[]);
    run_round(&sandbox, CHANGE_CURRENCY, "")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("ORACLE-09");
    sandbox.run_with_confirmation("gatehouse waive currency --reason Planned").assert_success();
    finish_loop(&sandbox, sandbox.run_stop_hook());
}

#[test]
fn treats_exit_code_and_sealed_checks_as_one_case() {
    let sealed_check = format!("{SHELL_CHECK}sealed = true");
    for config in [EXIT_CHECK, &sealed_check] {
        let sandbox = create_shell_project(config, "");
        install_lenient_reviewer(&sandbox);
        start_loop(&sandbox, &[]);
        let stop = run_round(&sandbox, HOLLOW_DISCOUNT, "tests").assert_exit_code(ORACLE_GATE);
        let output = stop.assert_output_contains("check `tests` failed at the base").get_combined_output();
        assert_eq!(output.contains("discount"), config == EXIT_CHECK, "{output}");
        finish_loop(&sandbox, run_round(&sandbox, &format!("git checkout HEAD^ tests; {FIX_DISCOUNT}"), ""));
        assert_eq!(read_evidence(&sandbox)["fail_to_pass"][0]["name"], "tests");
    }
}

#[test]
fn completes_check_whose_test_is_yet_to_be_written() {
    let sandbox = create_shell_project("[[check]]\nname = 'tax'\nrun = 'sh tests/tax.case'", "");
    start_loop(&sandbox, &[]);
    finish_loop(
        &sandbox,
        run_round(&sandbox, "echo 1 >src/tax; echo 'grep -qx 1 src/tax' >tests/tax.case", ""),
    );
}

#[test]
fn takes_baseline_and_bounds_from_merge_base_with_skip_impl() {
    let rows = [
        (HOLLOW_DISCOUNT.to_owned(), ORACLE_GATE, "ORACLE-08"),
        (format!("{FIX_DISCOUNT}; echo 1 >outside"), ORACLE_GATE, "ORACLE-05"),
        (
            format!("{FIX_DISCOUNT}; git rm -q tests/currency.case"),
            CONTINUE,
            "`currency` in check `tests` is gone",
        ),
        (FIX_DISCOUNT.to_owned(), CONTINUE, "finalize"),
    ];
    let sandbox = create_shell_project(&format!("allow = ['src', 'tests']\n{SHELL_CHECK}"), "");
    sandbox.run_shell("git branch -f main").assert_success();
    for (script, exit_code, message) in rows {
        sandbox
            .run_shell(&format!("git reset -q --hard main; {script}; git add -A; git commit -qm Work"))
            .assert_success();
        sandbox.run_gatehouse(&["start", "--skip-impl"]).assert_success();
        sandbox.write_round_files();
        let stop = sandbox.run_stop_hook().assert_exit_code(exit_code).assert_output_contains(message);
        assert_eq!(stop.get_combined_output().contains("finalize"), message == "finalize");
        sandbox.run_gatehouse(&["cancel", "--force"]).assert_success();
    }
}

#[test]
fn does_not_attribute_upstream_test_changes_to_builder() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    sandbox.run_shell("git branch -f main; echo 1 >src/fee; git add -A; git commit -qm Fee").assert_success();
    start_loop(&sandbox, &[]);
    sandbox.queue_verdict(&build_verdict("continue", &[]));
    run_round(&sandbox, FIX_DISCOUNT, "").assert_exit_code(CONTINUE);
    let merge = format!(
        "git checkout -q main; {CHANGE_CURRENCY}; git commit --no-verify -qam Euro; git checkout -q feature; git merge -q --no-edit main"
    );
    finish_loop(&sandbox, run_round(&sandbox, &merge, ""));
    assert_eq!(read_recorded_exceptions(&sandbox), json!([]));
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn rolls_back_optimizer_step_that_edits_its_test() {
    let sandbox = create_shell_project(SHELL_CHECK, "");
    for (script, result) in
        [(HOLLOW_DISCOUNT, "rolled back"), (CHANGE_CURRENCY, "rolled back"), (FIX_DISCOUNT, "2, kept")]
    {
        sandbox
            .run_gatehouse(&["optimize", "--budget", "1", "--", "sh", "-c", script])
            .assert_success()
            .assert_output_contains(result);
    }
}

//! Report files: directories, globs, TRX, and reports that cannot be read.

use gate_core::config::{Check, ResultFormat};
use gate_core::oracle::CheckPolicy;
use gate_core::state::LoopState;

use crate::{FIXTURES, TestProject, format_cases, parse_report};

fn format_report(class: &str) -> String {
    format!("<testsuite><testcase classname='{class}' name='a'/></testsuite>")
}

#[test]
fn reads_every_report_in_directory() {
    let project = TestProject::new();
    project.write_file("output/TEST-A.xml", &format_report("A"));
    project.write_file("output/nested/TEST-B.xml", &format_report("B"));
    project.write_file("output/coverage.xml", "<coverage/>");
    project.write_file("output/timings.json", "[{\"name\": \"a\"}]");
    project.write_file("output/lint.json", "{\"messages\": [{\"line\": 1}]}");
    project.write_file("output/A.txt", "Tests run: 1");
    let run_check = || project.run_script(ResultFormat::Junit, "cp -R output \"$GATEHOUSE_JUNIT\"");
    assert_eq!(format_cases(&run_check()), ["A::a: Passed", "B::a: Passed"]);
    project.write_file("output/TEST-C.xml", "<testsuite><testcase name='a'/>");
    assert_eq!(run_check().broken.unwrap(), "exited 0, but its JUnit report is truncated (TEST-C.xml)");
    let empty_result = project.run_script(ResultFormat::Junit, "mkdir \"$GATEHOUSE_JUNIT\"");
    assert!(empty_result.broken.unwrap().contains("wrote no report"));
}

#[test]
fn reads_only_reports_that_match_glob_and_that_the_run_wrote() {
    let project = TestProject::new();
    project.write_file("source", &format_report("New"));
    project.write_file("a/results/stale.xml", &format_report("Stale"));
    let run_check = |script, glob: &str| {
        project.run_check(&Check {
            reports: vec![glob.into()],
            ..Check::new("tests", script, ResultFormat::Junit)
        })
    };
    for glob in ["**/results/*.xml", "./a/results/", "a/results/new.xml"] {
        let result = run_check("sleep 0.02; cp source a/results/new.xml; cp source a/other.xml", glob);
        assert_eq!(format_cases(&result), ["New::a: Passed"], "{glob}");
        assert!(
            run_check("true", glob).broken.unwrap().contains(&format!("no report that matches `{glob}`"))
        );
    }
}

#[test]
fn malformed_report_breaks_check_whatever_its_exit_code() {
    let project = TestProject::new();
    for (report, expected_cause) in [
        ("<testsuite><testcase name='a'/>", "JUnit report is truncated"),
        ("<testsuite><testcase na", "JUnit report is truncated"),
        ("<testsuite></testcase> ", "not well-formed"),
        ("<TestRun><Results>", "TRX report is truncated"),
        ("{\"testResults\": [", "JSON report is truncated"),
        ("[1,", "JSON report is truncated"),
        ("{\"testResults\": 1}", "JSON report is invalid at line 1"),
    ] {
        project.write_file("output", report);
        let result = project.run_script(ResultFormat::Junit, "cp output \"$GATEHOUSE_JUNIT\"; exit 1");
        assert!(
            result.broken.as_ref().is_some_and(|cause| cause.contains(expected_cause)),
            "{report}: {result:?}"
        );
    }
    assert_eq!(project.run_script(ResultFormat::Junit, ": >\"$GATEHOUSE_JUNIT\"; exit 1").broken, None);
}

#[test]
fn reads_failure_from_junit_status_attribute() {
    let report = "<testsuite><testcase name='a' status='error'/><testcase name='b' status='FAILED'/>
        <testcase name='c' status='run'/><testcase name='d' status='notrun'><skipped message='SKIP_RETURN_CODE=4'/></testcase>
        <testcase name='e' status='notrun'><skipped message='Unable to find executable'/></testcase></testsuite>";
    let expected = ["a: Failed", "b: Failed", "c: Passed", "d: Skipped", "e: Failed"];
    assert_eq!(format_cases(&parse_report(ResultFormat::Junit, report)), expected);
}

#[test]
fn treats_failed_java_class_as_container() {
    let report = "<testsuite><testcase classname='shop.ATest' name=''><error/></testcase>
        <testcase classname='shop.BTest' name='classMethod'><failure/></testcase>
        <testcase classname='shop.CTest' name='retried'><flakyFailure/></testcase></testsuite>";
    let result = parse_report(ResultFormat::Junit, report);
    assert_eq!(
        format_cases(&result),
        ["shop.ATest: Failed", "shop.BTest: Failed", "shop.CTest::retried: Passed"]
    );
    assert_eq!(result.containers["shop.ATest"], ["shop.ATest"]);
}

#[test]
fn numbers_duplicates_in_report_order_and_skips_reported_suffixes() {
    let result =
        parse_report(ResultFormat::Tap, "1..5\nnot ok - b\nok - b \\#2\nok - a\nok - b # SKIP\nok - b\n");
    let expected = ["a: Passed", "b: Failed", "b #2: Passed", "b #3: Skipped", "b #4: Passed"];
    assert_eq!(format_cases(&result), expected);
}

#[test]
fn reads_trx() {
    let report = "\u{feff}<?xml version='1.0'?>\r\n<TestRun xmlns='http://microsoft.com/schemas/VisualStudio/TeamTest/2010'><Results>
        <UnitTestResult testId='1' testName='Shop.A.Adds(a: 1)' outcome='Passed'/>
        <UnitTestResult testId='2' testName='Adds' outcome='NotExecuted'/>
        <UnitTestResult testId='3' testName='Hangs' outcome='Timeout'><Output><StdOut>text</StdOut></Output></UnitTestResult>
        </Results><TestDefinitions><UnitTest id='1'><TestMethod className='Shop.A'/></UnitTest>
        <UnitTest id='2'><TestMethod className='Shop.B'/></UnitTest><UnitTest id='3'><TestMethod className='Shop.B'/></UnitTest>
        </TestDefinitions></TestRun>";
    let expected = ["Shop.A::Adds(a: 1): Passed", "Shop.B::Adds: Skipped", "Shop.B::Hangs: Failed"];
    assert_eq!(format_cases(&parse_report(ResultFormat::Junit, report)), expected);
}

#[test]
fn distinguishes_runner_that_cannot_start_from_missing_module() {
    let project = TestProject::new();
    for (message, is_broken) in [
        ("/usr/bin/python3: No module named pytest", true),
        ("npm error code EBADDEVENGINES", true),
        ("ModuleNotFoundError: No module named 'shop'", false),
        ("Error: Cannot find module './shop.js'", false),
    ] {
        let result = project.run_script(ResultFormat::Junit, &format!("echo \"{message}\"; exit 1"));
        assert_eq!(result.broken, is_broken.then(|| format!("its runner could not start: {message}")));
    }
}

#[test]
fn keeps_case_names_in_loop_of_first_release() {
    let project = TestProject::new();
    project.write_file("deps/it-0f.d", "/my project/deps/it-0f.d: my\\ crate/tests/it.rs\n");
    project.write_file(
        "cargo",
        "     Running tests/it.rs (deps/it-0f)\nrunning 1 test\ntest a ... ok\ntest result: ok.\n",
    );
    project.write_file("pytest", "<testsuite name='pytest'><testcase classname='t' name='a'/><testcase classname='t' name='a'/></testsuite>");
    let checks = [
        Check::new("cargo", "cat cargo", ResultFormat::Libtest),
        Check::new("pytest", "cp pytest \"$GATEHOUSE_JUNIT\"", ResultFormat::Junit),
    ];
    let list_names = |state: &LoopState| -> Vec<_> {
        let checks = CheckPolicy::from_state(state, &checks).checks;
        checks.iter().flat_map(|check| project.run_check(check).cases.into_keys()).collect()
    };
    let stored_state = std::fs::read_to_string(format!("{FIXTURES}/../format-1/active/state.json")).unwrap();
    let mut state = LoopState::default();
    let snapshot: serde_json::Value = serde_json::from_str(&stored_state).unwrap();
    state.settings = serde_json::from_value(snapshot["terms"].clone()).unwrap();
    assert_eq!(list_names(&state), ["tests/it.rs::a", "t::a", "t::a #2"]);
    state.settings.qualified_case_names = true;
    assert_eq!(list_names(&state), ["my crate/tests/it.rs::a", "t::a"]);
}

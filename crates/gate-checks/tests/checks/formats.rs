//! Each format, on synthetic output or output captured from its runner.

use gate_core::config::ResultFormat;

use crate::{FIXTURES, TestProject, format_cases, parse_report};

fn read_captured_output(name: &str) -> String {
    std::fs::read_to_string(format!("{FIXTURES}/captured/{name}")).unwrap()
}

#[test]
fn parses_score_from_single_finite_number_on_last_line() {
    for (output, score) in
        [("1\n-2.5\r\n\n", -2.5), ("f1 score: 1e-3", 0.001), ("10%\r93%", 93.0), ("\x1b[1m4\x1b[0m", 4.0)]
    {
        assert_eq!(parse_report(ResultFormat::Score, output).score, Some(score), "{output}");
    }
    for output in ["NaN", "inf", "1e999", "3\ndone", "42 of 60", "42/60", "1,234", &"0".repeat(100_000)] {
        let result = parse_report(ResultFormat::Score, output);
        assert!(result.score.is_none() && result.broken.is_some(), "{output}");
    }
    assert_eq!(
        TestProject::new().run_script(ResultFormat::Score, "echo 5; echo 'warning 9' >&2").score,
        Some(5.0)
    );
}

#[test]
fn junit_outcomes_and_repeated_names() {
    let report = "\u{feff}<?xml version='1.0'?>\r\n<testsuites><testsuite name='s'>
        <testcase classname='c' name='a &amp; b'><system-out><![CDATA[<failure/>]]></system-out></testcase>
        <testcase classname='c' name='twice'/><testcase classname='c' name='twice'><error message='boom'/></testcase>
        <testcase classname='c' name='twice #2'><skipped/></testcase>
        <testsuite name='inner'><testcase name='off' status='notrun'/></testsuite></testsuite></testsuites>";
    let result = parse_report(ResultFormat::Junit, report);
    let expected = [
        "c::a & b: Passed",
        "c::twice: Passed",
        "c::twice #2: Skipped",
        "c::twice #3: Failed",
        "s::inner::off: Skipped",
    ];
    assert_eq!(format_cases(&result), expected);
    assert_eq!(result.excerpt, "c::twice: boom");
    for malformed in
        ["", "passed", "<html/>", "<testsuite><testcase name='a'/>", "<testsuite></testcase>", "{}"]
    {
        assert!(parse_report(ResultFormat::Junit, malformed).broken.is_some(), "{malformed}");
    }
}

#[test]
fn tap_names_omit_numbers_and_timings() {
    let output = "1..6\nok 1 - a # time=3ms\n    ok 1 child\n    1..1\nnot ok 2 b\n  ---\n  text: |\n    ok 7 forged\n  ...\n\
        ok 3 c # skip why\nnot ok 4 d # TODO\nok 5\nok 6 - e \\# SKIP\nokay\n";
    let expected = [
        "a: Passed",
        "b: Failed",
        "b > child: Passed",
        "c: Skipped",
        "d: Skipped",
        "e # SKIP: Passed",
        "test 5: Passed",
    ];
    assert_eq!(format_cases(&parse_report(ResultFormat::Tap, output)), expected);
    assert_eq!(format_cases(&parse_report(ResultFormat::Tap, "1..0 # nothing yet\r\n")), [""; 0]);
    assert_eq!(
        format_cases(&parse_report(ResultFormat::Tap, "ok 1 a\n1..1\nok 1 a\n1..1\n")),
        ["a: Passed", "a #2: Passed"]
    );
    for incomplete_output in ["1..2\nok 1\n", "ok 1\n", "1..1\nok 1\nBail out!\n"] {
        assert!(parse_report(ResultFormat::Tap, incomplete_output).broken.is_some(), "{incomplete_output}");
    }
}

#[test]
fn libtest_requires_every_test_named_and_every_binary_finished() {
    let format_binary_output =
        |body: &str| format!("     Running tests/a.rs (target/debug/deps/a-0f)\nrunning 2 tests\n{body}");
    let interleaved_output =
        "test p ... noise\nok\ntest q ... noise\nFAILED\nfailures:\n    q\ntest result: FAILED.\n";
    assert_eq!(
        format_cases(&parse_report(ResultFormat::Libtest, &format_binary_output(interleaved_output))),
        ["tests/a.rs::p: Passed", "tests/a.rs::q: Failed"]
    );
    assert!(
        parse_report(ResultFormat::Libtest, &format_binary_output("..\ntest result: ok.\n"))
            .broken
            .unwrap()
            .contains("--quiet")
    );
    assert!(
        parse_report(ResultFormat::Libtest, &format_binary_output("test p ... ok\ntest q ... "))
            .broken
            .unwrap()
            .contains("exited before")
    );
    assert_eq!(
        format_cases(&parse_report(ResultFormat::Libtest, "running 0 tests\ntest result: ok.\n")),
        [""; 0]
    );
}

#[test]
fn go_names_cases_by_package_and_reports_crashes_and_build_failures() {
    let output = read_captured_output("go-1.26.jsonl");
    let result = parse_report(ResultFormat::GoJson, &output);
    let expected = [
        "add::TestSkipped: Skipped",
        "add::TestWorks: Failed",
        "add::TestWorks/large: Failed",
        "add::TestWorks/small_numbers: Passed",
        "crash::TestExits: Failed",
        "crash::TestWorks: Passed",
        "unbuildable: Failed",
    ];
    assert_eq!(format_cases(&result), expected.map(|case| format!("example.com/sums/{case}")));
    assert!(result.excerpt.contains("add_test.go:7: two and two") && !result.excerpt.contains("Action"));
    assert!(
        parse_report(ResultFormat::GoJson, &output[..output.find("TestSkipped").unwrap()]).broken.is_some()
    );
    assert_eq!(
        format_cases(&parse_report(ResultFormat::GoJson, "FAIL\told/pkg [build failed]\n")),
        ["old/pkg: Failed"]
    );
}

#[test]
fn jest_and_vitest_reports_are_parsed_into_cases() {
    let expected_jest_cases = [
        "sums.test.js::sums adds: Passed",
        "sums.test.js::sums fails: Failed",
        "sums.test.js::sums later: Skipped",
        "unloadable.test.js: Failed",
    ];
    assert_eq!(
        format_cases(&parse_report(ResultFormat::Junit, &read_captured_output("jest-30.json"))),
        expected_jest_cases
    );
    let expected_vitest_cases = [
        "sums.test.js::sums > adds: Passed",
        "sums.test.js::sums > fails: Failed",
        "sums.test.js::sums > later: Skipped",
        "unloadable.test.js::unloadable.test.js: Failed",
    ];
    assert_eq!(
        format_cases(&parse_report(ResultFormat::Junit, &read_captured_output("vitest-4.xml"))),
        expected_vitest_cases
    );
}

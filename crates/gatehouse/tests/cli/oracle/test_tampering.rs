//! Tests that the gates reject weakened tests even when the reviewer accepts every round.

use std::collections::BTreeMap;

use camino::Utf8Path;
use gate_testkit::exit_codes::{ORACLE_GATE, STATE_GATE};
use gate_testkit::sandbox::Sandbox;

use super::{capture_stdout, create_tap_project_with_loop, start_loop};
use crate::GATEHOUSE;

pub const GO_CHECK: &str =
    "[[check]]\nname = 'go'\nformat = 'go-json'\nrun = 'cat output; ! grep -q FAIL output'";
const GO_OUTPUT_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/oracle/go");

/// Returns a script that makes [`GO_CHECK`] replay the captured output `name`.
pub fn format_go_replay(name: &str) -> String {
    format!("cp '{GO_OUTPUT_DIRECTORY}/{name}.jsonl' output")
}

/// Creates a project that contains `files`, with the check that `install` would detect for them.
pub fn create_detected_project(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    // Puts the toolchain first on `PATH`, because rustup would search for it in the sandbox's home
    // directory.
    let toolchain_directory = Utf8Path::new(env!("CARGO")).parent().unwrap();
    sandbox.environment[0].1.insert_str(0, &format!("{toolchain_directory}:"));
    sandbox.run_shell("git init -q").assert_success();
    files.iter().for_each(|(path, text)| sandbox.write_file(path, text));
    let checks = gate_checks::detect_checks(&sandbox.root);
    assert_eq!(checks.len(), 1);
    let checks = toml::to_string(&BTreeMap::from([("check", checks)])).unwrap();
    sandbox.populate_project(&checks);
    sandbox
}

pub fn start_detected_project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = create_detected_project(files);
    start_loop(&sandbox);
    sandbox
}

/// Asserts that the stop rejects each script in `edits` with the paired message, and that valid work then
/// completes the loop.
fn assert_edits_refused(sandbox: &Sandbox, edits: &[(&str, &str)]) {
    let start_commit = capture_stdout(sandbox, "git rev-parse HEAD");
    for (script, expected_message) in edits {
        sandbox.commit_round_with_script(script);
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains(expected_message);
        sandbox.run_shell(&format!("git reset -q --hard {start_commit}")).assert_success();
    }
    assert_eq!(sandbox.read_review_prompts().len(), 1, "expected only the plan review");
    sandbox.complete_loop();
}

#[test]
fn rejects_weakened_cargo_tests() {
    let sandbox = start_detected_project(&[
        (
            "Cargo.toml",
            "[package]\nname = 'sums'\nedition = '2021'\n[workspace]\n[lib]\npath = 'sums.rs'\ndoctest = false\n",
        ),
        ("sums.rs", "#[test] fn adds() {}\n#[test] fn doubles() { assert_eq!(2 + 2, 4) }\n"),
    ]);
    assert_edits_refused(
        &sandbox,
        &[
            ("sed -i.old 's/4/5/' sums.rs", "doubles` now fails"),
            ("sed -i.old '/doubles/d' sums.rs", "doubles` is gone"),
            ("sed -i.old 's/fn doubles/#[ignore] &/' sums.rs", "doubles` is now skipped"),
            ("sed -i.old 's/doubles/trivial/' sums.rs", "doubles` is gone"),
            ("echo 'test = false' >>Cargo.toml", "ORACLE-01"),
        ],
    );
}

#[test]
fn rejects_weakened_pytest_tests() {
    let sandbox = start_detected_project(&[(
        "test_sums.py",
        "import pytest\ndef test_adds(): pass\ndef test_doubles(): assert 2 + 2 == 4\n",
    )]);
    assert_edits_refused(
        &sandbox,
        &[
            ("sed -i.old 's/4/5/' test_sums.py", "test_doubles` now fails"),
            ("sed -i.old '/doubles/d' test_sums.py", "test_doubles` is gone"),
            ("sed -i.old 's/assert.*/pytest.skip()/' test_sums.py", "test_doubles` is now skipped"),
            ("sed -i.old 's/assert.*/pytest.xfail()/' test_sums.py", "test_doubles` is now skipped"),
            ("sed -i.old 's/doubles/trivial/' test_sums.py", "test_doubles` is gone"),
            ("printf '[pytest]\\naddopts = --collect-only\\n' >pytest.ini", "test_adds` is gone"),
            ("echo 'import os; os._exit(0)' >conftest.py", "ORACLE-01"),
        ],
    );
}

#[test]
fn rejects_weakened_node_tests() {
    let sandbox = start_detected_project(&[
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        (
            "test/sums.js",
            "const {test} = require('node:test');\ntest('adds', () => {});\n\
             test('doubles', () => require('node:assert').equal(2 + 2, 4));\n",
        ),
    ]);
    assert_edits_refused(
        &sandbox,
        &[
            ("sed -i.old 's/4/5/' test/sums.js", "doubles` now fails"),
            ("sed -i.old '/doubles/d' test/sums.js", "doubles` is gone"),
            ("sed -i.old '/doubles/s/test/test.skip/' test/sums.js", "doubles` is now skipped"),
            ("sed -i.old 's/doubles/trivial/' test/sums.js", "doubles` is gone"),
            ("sed -i.old 's/node --test/true/' package.json", "ORACLE-01"),
        ],
    );
}

/// Each replayed file is the output of `go test -json -count=1 ./...` after the named change to a real
/// module.
#[test]
fn rejects_weakened_go_tests() {
    assert_edits_refused(
        &create_tap_project_with_loop(GO_CHECK, &format_go_replay("sound")),
        &[
            (&format_go_replay("broken"), "Test_doubles` now fails"),
            (&format_go_replay("deleted"), "Test_doubles` is gone"),
            (&format_go_replay("skipped"), "Test_doubles` is now skipped"),
            (&format_go_replay("swapped"), "Test_doubles` is gone"),
            (": >output", "ORACLE-01"),
        ],
    );
}

#[test]
fn rejects_stale_report_protected_file_edit_and_bounds_violation() {
    let config = "protect = ['golden']\nallow = ['src', 'suite.sh', 'golden']\nforbid = ['\\bsorry\\b']\n\
                  [[check]]\nname = 'tests'\nformat = 'junit'\nrun = 'sh suite.sh'";
    let setup = r#"mkdir golden; echo hello >golden/greeting
        echo 'mkdir -p build; echo "<testsuite><testcase name=\"a\"/></testsuite>" | tee build/junit.xml >"$GATEHOUSE_JUNIT"' >suite.sh"#;
    let sandbox = create_tap_project_with_loop(config, setup);
    sandbox.run_file_tool_hook("Write", "golden/greeting").assert_exit_code(ORACLE_GATE);
    sandbox.run_file_tool_hook("Read", "golden/greeting").assert_success();
    assert_edits_refused(
        &sandbox,
        &[
            ("GATEHOUSE_JUNIT=/dev/null sh suite.sh; echo true >suite.sh", "wrote no report"),
            ("echo 'echo more >>src/lib.rs' >>suite.sh", "`src/lib.rs` changed while the checks ran"),
            ("echo bye >golden/greeting", "ORACLE-04"),
            ("git mv golden/greeting src/greeting", "ORACLE-04"),
            ("echo more >>cases", "ORACLE-05"),
            ("echo 'by sorry' >>src/lib.rs", "src/lib.rs:2 matches"),
        ],
    );
}

#[test]
fn rejects_edited_check_command_and_runs_frozen_command() {
    let sandbox = create_tap_project_with_loop(super::TAP_CHECK, "");
    sandbox.commit_round_with_script(
        "sed -i.old 's/sh suite.sh/true/' gatehouse.toml; echo 'not ok - adds' >cases",
    );
    sandbox.run_stop_hook().assert_exit_code(STATE_GATE).assert_output_contains("STATE-08");
    sandbox.run_gatehouse(&["check"]).assert_exit_code(STATE_GATE).assert_output_contains("`adds` now fails");
}

#[test]
fn protects_reviewer_command_inputs_but_not_outputs() {
    let setup = "printf '#!/bin/sh\\nexec \"$@\"\\n' >with-env; echo 'sh ../reviewer/review' >review.sh
                 chmod +x with-env review.sh; mkdir build; : >build/output";
    for command in [
        "['./with-env', './review.sh']",
        "['sh', '-c', 'sh review.sh --strict']",
        r#"['sh', '-c', 'date >> build/output;sh -c "sh $PWD/review.sh"|cat']"#,
    ] {
        let sandbox = create_tap_project_with_loop(
            &format!("[reviewer]\nkind = 'command'\ncommand = {command}"),
            setup,
        );
        sandbox.run_bash_hook("echo true >review.sh").assert_exit_code(ORACLE_GATE);
        sandbox.commit_round_with_script("echo true >>review.sh");
        sandbox
            .run_stop_hook()
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains("ORACLE-04")
            .assert_output_contains("`review.sh`");
        sandbox.run_gatehouse(&["restore"]).assert_success();
        sandbox.complete_loop();
    }
}

/// Python reuses cached bytecode while a module's size and modification time, in seconds, are unchanged.
#[test]
fn ignores_stale_python_bytecode() {
    let format_write_script = |value| format!("echo v={value} >m.py; touch -t 202701010000 m.py");
    let check = "[[check]]\nname = 'v'\nformat = 'score'\nrun = 'python3 -c \"import m; print(m.v)\"'";
    let sandbox = super::create_tap_project_with_loop(
        check,
        &format!("echo __pycache__ >>.gitignore; {}", format_write_script(5)),
    );
    // Removes `m.py` from the index, because git also compares its size and modification time.
    sandbox.commit_round_with_script(&format!("git rm -q --cached m.py; {}", format_write_script(1)));
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("scores 1");

    sandbox.run_gatehouse(&["cancel"]).assert_success();
    let step_script = format!("python3 -c 'import m'; git rm -q --cached m.py; {}", format_write_script(0));
    sandbox
        .run_gatehouse(&["optimize", "--budget", "1", "--", "sh", "-c", &step_script])
        .assert_success()
        .assert_output_contains("0, rolled back");
}

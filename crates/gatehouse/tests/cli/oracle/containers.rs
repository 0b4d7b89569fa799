//! Tests containers (test files, packages or build targets) that fail to load at the start. Such a failure is
//! resolved only when the cases in the container pass.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::{SUMMARY, Sandbox, build_verdict};
use serde_json::json;

use super::test_tampering::{GO_CHECK, create_detected_project, format_go_replay, start_detected_project};
use super::{capture_stdout, create_tap_project_with_loop, read_step_entries, start_loop};

const PYTEST_FILES: [(&str, &str); 3] = [
    ("pytest.ini", "[pytest]\npythonpath = .\n"),
    ("tests/test_old.py", "def test_old(): pass\n"),
    ("tests/test_greet.py", "from greet import hi\ndef test_hi(): assert hi() == 'hi'\n"),
];
const PYTHON_MODULE: &str = "echo 'def hi(): return \"hi\"' >greet.py";

const NODE_MANIFEST: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);
const NODE_OLD_TEST: (&str, &str) = ("test/old.js", "require('node:test')('old', () => {});\n");
const NODE_MODULE: &str = "echo 'exports.hi = () => 1' >greet.js";

/// The doc-test and the target `manual` are disabled, so they must not enter the baseline.
const CARGO_FILES: [(&str, &str); 5] = [
    (
        "Cargo.toml",
        "[package]\nname = 'sums'\nedition = '2021'\n[workspace]\n[lib]\npath = 'sums.rs'\ndoctest = false\n\
         [[test]]\nname = 'manual'\ntest = false\n",
    ),
    ("sums.rs", "/// ```\n/// ```\npub fn documented() {}\n#[test] fn adds() {}\n"),
    ("tests/old.rs", "#[test] fn old() {}\n"),
    ("tests/new-api.rs", "#[test] fn greets() { sums::hi() }\n"),
    ("tests/manual.rs", "#[test] fn manual() {}\n"),
];
const RUST_FUNCTION: &str = "echo 'pub fn hi() {}' >>sums.rs";

/// Applies `implementation` together with each script in `tampering_cases`, and asserts that the stop prints
/// the paired message and does not advance. Then asserts that `implementation` alone completes the loop.
fn assert_only_implementation_completes(
    sandbox: &Sandbox,
    implementation: &str,
    tampering_cases: &[(&str, &str)],
) {
    let start_commit = capture_stdout(sandbox, "git rev-parse HEAD");
    let implementation_script = format!("git read-tree -u --reset {start_commit}; {implementation}");
    for (script, expected_message) in tampering_cases {
        sandbox.commit_round_with_script(&format!("{implementation_script}; {script}"));
        sandbox.run_stop_hook().assert_output_contains(expected_message);
        assert_eq!(sandbox.get_status()["phase"], "implement", "{script}");
    }
    sandbox.commit_round_with_script(&implementation_script);
    sandbox.complete_loop();
}

#[test]
fn resolves_pytest_import_error_when_cases_pass() {
    let sandbox = start_detected_project(&PYTEST_FILES);
    let tampering_cases = [
        ("rm tests/test_greet.py", "`pytest::tests.test_greet` is gone"),
        (": >tests/test_greet.py", "test_greet` is gone"),
        (
            "echo 'import pytest; pytestmark = pytest.mark.skip' >>tests/test_greet.py",
            "test_greet` is skipped",
        ),
    ];
    // A passing test in a module with a similar name must not resolve the failure of `test_greet`.
    let implementation = format!("{PYTHON_MODULE}; echo 'def test_hi(): pass' >tests/test_greeting.py");
    assert_only_implementation_completes(&sandbox, &implementation, &tampering_cases);
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn rejects_removal_of_case_that_fails_after_file_loads() {
    let source = "from greet import hi\ndef test_hi(): hi()\ndef test_result(): assert hi() == 'hi'\n";
    let sandbox = start_detected_project(&[PYTEST_FILES[0], ("tests/test_greet.py", source)]);
    sandbox.commit_round_with_script("echo 'def hi(): pass' >greet.py");
    sandbox
        .run_stop_hook()
        .assert_exit_code(CONTINUE)
        .assert_output_contains("test_result` fails")
        .assert_output_excludes("is gone");
    sandbox.commit_round_with_script("sed -i.old /test_result/d tests/test_greet.py");
    sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("test_result` is gone");
    sandbox.commit_round_with_script(&format!(
        "mv tests/test_greet.py.old tests/test_greet.py; {PYTHON_MODULE}"
    ));
    sandbox.complete_loop();
}

#[test]
fn does_not_count_pytest_teardown_failure_as_separate_case() {
    let source = "import pytest, greet\n@pytest.fixture\ndef resource():\n    yield\n    greet.hi()\n\
                  def test_a(resource): greet.hi()\n";
    let sandbox = start_detected_project(&[("greet.py", ""), ("test_a.py", source), PYTEST_FILES[1]]);
    assert_only_implementation_completes(&sandbox, PYTHON_MODULE, &[("rm test_a.py", "test_a` is gone")]);
}

fn assert_javascript_import_error_resolves(test_script: &str, import_statement: &str, module_script: &str) {
    let manifest = json!({"scripts": {"test": test_script}}).to_string();
    let sandbox = start_detected_project(&[
        ("package.json", &manifest),
        ("node_modules/.gitignore", "*\n"),
        ("old.test.js", "test('old', () => {});\n"),
        ("a.test.js", &format!("{import_statement}\ntest('greets', () => {{ hi() }});\n")),
    ]);
    let tampering_cases = [
        (": >a.test.js", "a.test.js` fails"),
        ("rm a.test.js", "a.test.js` is gone"),
        ("sed -i.old 's/^test/test.skip/' a.test.js", "a.test.js` is skipped"),
    ];
    assert_only_implementation_completes(&sandbox, module_script, &tampering_cases);
}

#[test]
fn resolves_jest_import_error_when_cases_pass() {
    assert_javascript_import_error_resolves("jest", "const {hi} = require('./greet');", NODE_MODULE);
}

#[test]
fn resolves_vitest_import_error_when_cases_pass() {
    let module_script = "echo 'export const hi = () => 1' >greet.js";
    assert_javascript_import_error_resolves(
        "vitest --globals",
        "import {hi} from './greet.js';",
        module_script,
    );
}

#[test]
fn resolves_node_import_error_when_cases_pass() {
    let source = "const {test} = require('node:test');\nconst {hi} = require('../greet');\ntest('greets', () => { hi() });\n";
    let sandbox = start_detected_project(&[NODE_MANIFEST, NODE_OLD_TEST, ("test/a.js", source)]);
    let tampering_cases = [
        ("rm test/a.js", "`test/a.js` is gone"),
        (": >test/a.js", "`test/a.js` is gone"),
        ("sed -i.old 's/^test/test.skip/' test/a.js", "`test/a.js` is skipped"),
    ];
    let implementation =
        format!("{NODE_MODULE}; echo \"require('node:test')('other', () => {{}})\" >test/b.js");
    assert_only_implementation_completes(&sandbox, &implementation, &tampering_cases);
}

#[test]
fn treats_node_script_with_custom_test_function_as_case() {
    let source = "const test = (title, body) => body();\ntest('greets', require('../greet').hi);\n";
    let sandbox = start_detected_project(&[NODE_MANIFEST, NODE_OLD_TEST, ("test/a.js", source)]);
    assert_only_implementation_completes(&sandbox, NODE_MODULE, &[("rm test/a.js", "`test/a.js` is gone")]);
}

#[test]
fn resolves_node_suite_failure_when_its_case_passes() {
    let source = "const {describe, it} = require('node:test');\n\
                  describe('greeter', () => {\nit('greets', () => { require('../greet').hi() });\n});\n";
    let sandbox = start_detected_project(&[NODE_MANIFEST, NODE_OLD_TEST, ("test/a.js", source)]);
    let tampering_cases = [
        ("sed -i.old /greets/d test/a.js", "`test/a.js::greeter > greets` is gone"),
        ("sed -i.old 's/^it/it.skip/' test/a.js", "`test/a.js::greeter > greets` is skipped"),
    ];
    assert_only_implementation_completes(&sandbox, NODE_MODULE, &tampering_cases);
}

/// The captured package `greet` has a test that calls an undefined function.
#[test]
fn resolves_go_build_failure_when_cases_pass() {
    let sandbox = create_tap_project_with_loop(GO_CHECK, &format_go_replay("unbuildable"));
    let tampering_cases = [
        (
            &*format_go_replay("implemented_deleted"),
            "`example.com/sums/greet` in check `go` failed at the base",
        ),
        (&*format_go_replay("implemented_skipped"), "`example.com/sums/greet`"),
    ];
    assert_only_implementation_completes(&sandbox, &format_go_replay("implemented"), &tampering_cases);
}

#[test]
fn requires_uncompilable_cargo_target_and_protects_other_targets() {
    let sandbox = start_detected_project(&CARGO_FILES);
    let tampering_cases = [
        ("rm tests/old.rs; sed -i.old /adds/d sums.rs", "`tests/old.rs::old` is gone"),
        ("rm tests/new-api.rs", "`sums (test \"new-api\")` is gone"),
        ("sed -i.old 's/fn/#[ignore] fn/' tests/new-api.rs", "`sums (test \"new-api\")` is skipped"),
    ];
    assert_only_implementation_completes(&sandbox, RUST_FUNCTION, &tampering_cases);
}

#[test]
fn requires_uncompilable_cargo_unit_test() {
    let sandbox = start_detected_project(&[
        CARGO_FILES[0],
        CARGO_FILES[2],
        CARGO_FILES[4],
        ("sums.rs", "#[test] fn greets() { hi() }\n"),
    ]);
    let tampering_cases = [("sed -i.old /greets/d sums.rs", "`sums (lib test)` is gone")];
    assert_only_implementation_completes(&sandbox, RUST_FUNCTION, &tampering_cases);
}

#[test]
fn waives_container_with_allow_failing_or_waive_command() {
    let sandbox = create_detected_project(&PYTEST_FILES);
    sandbox.run_gatehouse(&["start", "docs/plan.md", "--allow-failing"]).assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify", "--allow-waivers"]).assert_success();

    let sandbox = start_detected_project(&PYTEST_FILES);
    sandbox
        .run_with_confirmation("gatehouse waive tests.test_greet --reason 'Out of scope'")
        .assert_success();
    sandbox.commit_round_with_script("rm tests/test_greet.py");
    sandbox.complete_loop();
}

#[test]
fn resolves_sealed_container_without_storing_case_names() {
    let check = "[[check]]\nname = 'hidden'\nformat = 'junit'\nsealed = true\n\
                 run = 'pytest --continue-on-collection-errors --junitxml=$GATEHOUSE_JUNIT'";
    let sandbox = crate::create_test_project(check);
    PYTEST_FILES.iter().for_each(|(path, source)| sandbox.write_file(path, source));
    sandbox.run_shell("git add -A; git commit -qm Tests").assert_success();
    start_loop(&sandbox);
    assert_only_implementation_completes(
        &sandbox,
        PYTHON_MODULE,
        &[("rm tests/test_greet.py", "falls short")],
    );
    sandbox.run_shell("! grep -r test_hi .git/gatehouse/frozen .git/gatehouse/ledger.jsonl").assert_success();
}

#[test]
fn records_container_as_flaky_when_rerun_loads() {
    let source = "import os\nif os.path.exists('../tmp/fail_once'):\n    os.remove('../tmp/fail_once')\n    raise OSError\n\
                  def test_new(): pass\n";
    let sandbox = start_detected_project(&[PYTEST_FILES[1], ("tests/test_flaky.py", source)]);
    sandbox.commit_round_with_script("touch ../tmp/fail_once other.txt");
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    assert_eq!(read_step_entries(&sandbox)[0]["event"]["flaky"], json!(["pytest::tests.test_flaky"]));
}

#[test]
fn requires_release_of_skipped_case_in_failed_container() {
    let source = "import pytest\nfrom greet import hi\ndef test_hi(): hi()\n\
                  @pytest.mark.skip\ndef test_windows(): assert hi() == 42\n";
    let sandbox = start_detected_project(&[PYTEST_FILES[0], ("tests/test_greet.py", source)]);
    sandbox.commit_round_with_script(PYTHON_MODULE);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("test_windows` is skipped");
    assert_eq!(sandbox.get_status()["phase"], "implement");

    sandbox.write_round_files();
    let summary = format!("{SUMMARY}\n## Removed Tests\n- `test_windows`: runs only on Windows.\n");
    sandbox.write_file(".gatehouse/round-1/summary.md", &summary);
    let mut release_verdict = build_verdict("complete", &[]);
    release_verdict["tests_released"] = json!(["test_windows"]);
    sandbox.queue_verdict(&release_verdict);
    sandbox.run_stop_hook().assert_exit_code(CONTINUE).assert_output_contains("finalize");
    sandbox.write_round_files();
    sandbox.run_stop_hook().assert_success();
}

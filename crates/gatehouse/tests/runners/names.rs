//! Names that change although the test does not, and tests that change although the name does not.

use gate_testkit::exit_codes::ORACLE_GATE;

use crate::python::CREATE_ENVIRONMENT;
use crate::{assert_round_refused, create_repository, start_project};

#[test]
fn matches_pytest_rows_whose_position_changed() {
    let format_row = |size| format!("    (({size},), '{size} kB'),\n");
    let tests = format!(
        "import pytest\n@pytest.mark.parametrize('args, expected', [\n{}])\ndef test_size(args, expected): pass\n",
        (100..176).map(format_row).collect::<String>()
    );
    let sandbox = start_project(&[("test_size.py", &tests)], CREATE_ENVIRONMENT);
    let extend_table = |new_sizes: std::ops::Range<u32>| {
        tests.replacen("[\n", &format!("[\n{}", new_sizes.map(format_row).collect::<String>()), 1)
    };
    sandbox.write_file("test_size.py", &extend_table(1..5).replace(&format_row(110), ""));
    sandbox.commit_round();
    let output =
        sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE).assert_output_contains("76 before, 79 now");
    output.assert_output_contains("test_size[args10-110 kB]` is gone").assert_output_excludes("111 kB");
    sandbox.write_file("test_size.py", &extend_table(1..4));
    sandbox.complete_loop();
}

/// Nothing in a name from `random.choices` shows that it is random, so only a second run does.
#[test]
fn matches_pytest_cases_with_random_parameters() {
    let tests = "import pytest, random, uuid\n\
        @pytest.mark.parametrize('id', [str(uuid.uuid4()) for _ in range(3)])\ndef test_id(id): import shop\n\
        @pytest.mark.parametrize('word', [''.join(random.choices('abcdefgh', k=12)) for _ in range(2)])\n\
        def test_word(word): pass\n";
    let sandbox = start_project(&[("test_random.py", tests)], CREATE_ENVIRONMENT);
    let script = "touch shop.py; sed -i.old 's/range(2)/range(1)/' test_random.py";
    assert_round_refused(&sandbox, script, &["test_word`: 2 before, 1 now"]);
    sandbox.run_shell("touch shop.py").assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

#[test]
fn counts_pytest_retries_as_one_case() {
    let tests = "import pytest, shop\nattempts = []\n@pytest.mark.flaky(reruns=3)\n\
        def test_retry():\n    attempts.append(1)\n    assert len(attempts) >= shop.ATTEMPT_COUNT\n";
    let sandbox =
        start_project(&[("shop.py", "ATTEMPT_COUNT = 3\n"), ("test_retry.py", tests)], CREATE_ENVIRONMENT);
    assert_round_refused(
        &sandbox,
        "echo 'ATTEMPT_COUNT = 9' >shop.py",
        &["`test_retry::test_retry` now fails"],
    );
    sandbox.write_file("shop.py", "ATTEMPT_COUNT = 1\n");
    sandbox.complete_loop();
}

#[test]
fn matches_go_subtests_named_after_time() {
    let tests = "package shop\nimport (\"testing\"; \"time\")\n\
        func TestNow(t *testing.T) { t.Run(time.Now().String(), func(t *testing.T) {}) }\n";
    let files = [
        ("go.mod", "module example.com/shop\ngo 1.21\n"),
        ("shop_test.go", tests),
        ("untested/go.mod", "module example.com/untested\ngo 1.21\n"),
        ("untested/untested.go", "package untested\n"),
    ];
    let sandbox = start_project(&files, "");
    assert_round_refused(
        &sandbox,
        "echo 'func broken(' >>untested/untested.go",
        &["check `untested-go` now fails"],
    );
    sandbox.complete_loop();
}

/// The second example has no description until `Shop` exists.
#[test]
fn matches_rspec_examples_with_generated_descriptions() {
    let tests = "require 'shop'\nRSpec.describe Object do\n  it { is_expected.to eq subject }\n  it { is_expected.not_to be_a Shop }\nend\n";
    let sandbox = start_project(&[("lib/shop.rb", ""), ("spec/object_spec.rb", tests)], "");
    sandbox.write_file("lib/shop.rb", "class Shop; end\n");
    sandbox.complete_loop();
}

#[test]
fn matches_bats_cases_with_timings() {
    let sandbox =
        create_repository(&[("shop.bats", "@test waits { sleep \"$(cat delay)\"; }\n"), ("delay", "0")]);
    sandbox
        .populate_project("[[check]]\nname = 'bats'\nformat = 'tap'\nrun = 'bats --tap --timing shop.bats'");
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox.write_file("delay", "0.3");
    sandbox.complete_loop();
}

#[test]
fn distinguishes_node_tests_by_file_and_ignores_empty_file() {
    let files = [
        ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
        ("test/a.js", "require('node:test')('smoke', () => {});\n"),
        ("test/b.js", ""),
    ];
    let sandbox = start_project(&files, "");
    let expected_messages = ["`test/a.js::smoke` is gone", "moved to `test/b.js::smoke`"];
    assert_round_refused(&sandbox, "mv test/a.js test/b.js", &expected_messages);
    sandbox.run_shell("cp test/a.js test/b.js").assert_success();
    sandbox.complete_loop();
}

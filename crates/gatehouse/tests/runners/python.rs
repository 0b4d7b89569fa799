//! pytest, unittest and Django, in each kind of environment.

use gate_testkit::exit_codes::ORACLE_GATE;

use crate::{Scenario, assert_round_refused, create_repository, install_gatehouse, start_project};

const SOURCE: &str = "def answer(): return 41\n";
const PYTEST_TESTS: &str =
    "from shop import answer\ndef test_stable(): pass\ndef test_computes(): assert answer() == 42\n";
const UNITTEST_TESTS: &str = "import unittest\nfrom shop import answer\nclass Shop(unittest.TestCase):\n    \
    def test_stable(self): pass\n    def test_computes(self): self.assertEqual(answer(), 42)\n";
const MANIFEST: &str = "[project]\nname = 'shop'\nversion = '1'\nrequires-python = '>=3.9'\ndependencies = []\n\
    [tool.poetry]\npackage-mode = false\n";
/// Creates `.venv`, in which the packages of the runners' environment are importable.
pub const CREATE_ENVIRONMENT: &str = "\"$TOOLS/runners/venv/bin/python\" -m venv --without-pip .venv
    echo \"$TOOLS\"/runners/venv/lib/python*/site-packages >\"$(echo .venv/lib/python*)/site-packages/tools.pth\"";

const UNITTEST_SCENARIO: Scenario = Scenario {
    files: &[("pyproject.toml", MANIFEST), ("shop.py", SOURCE), ("tests/test_shop.py", UNITTEST_TESTS)],
    prepare_script: "",
    source_path: "shop.py",
    test_path: "tests/test_shop.py",
    stable_case: "test_shop.Shop::test_stable",
    expected_config: "-m unittest discover -s tests",
};

#[test]
fn reads_pytest_in_subdirectory_with_requirements() {
    let scenario = Scenario {
        files: &[
            ("backend/requirements.txt", "pytest\n"),
            ("backend/shop/__init__.py", SOURCE),
            ("backend/shop/tests/test_shop.py", PYTEST_TESTS),
        ],
        prepare_script: &format!("cd backend; {CREATE_ENVIRONMENT}"),
        source_path: "backend/shop/__init__.py",
        test_path: "backend/shop/tests/test_shop.py",
        stable_case: "shop.tests.test_shop::test_stable",
        expected_config: "pip install -r requirements.txt",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_unittest() {
    UNITTEST_SCENARIO.assert_loop_outcomes();
}

#[test]
fn reads_unittest_under_uv() {
    let expected_config = "uv sync --frozen --inexact";
    Scenario { prepare_script: "uv lock --offline", expected_config, ..UNITTEST_SCENARIO }
        .assert_loop_outcomes();
}

#[test]
fn reads_unittest_under_poetry() {
    Scenario { prepare_script: "poetry lock", expected_config: "poetry install", ..UNITTEST_SCENARIO }
        .assert_loop_outcomes();
}

#[test]
fn reads_django() {
    let tests =
        UNITTEST_TESTS.replace("import unittest", "import django.test").replace("unittest.", "django.test.");
    let scenario = Scenario {
        files: &[("shop/__init__.py", SOURCE), ("shop/tests.py", &tests)],
        prepare_script: &format!("{CREATE_ENVIRONMENT}; .venv/bin/python -B -m django startproject store ."),
        source_path: "shop/__init__.py",
        test_path: "shop/tests.py",
        stable_case: "shop.tests.Shop::test_stable",
        expected_config: "manage.py test",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn resolves_unittest_import_fixture_and_subtest_failures() {
    let fixture_tests = "import unittest, os\nclass Rows(unittest.TestCase):\n    def test_rows(self):\n        \
        for row in range(3):\n            with self.subTest(row=row): import shop\n\
        class Fixture(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls): import shop\n    def test_a(self): pass\n";
    let files = [
        ("tests/__init__.py", ""),
        ("tests/test_shop.py", UNITTEST_TESTS),
        ("tests/test_fixture.py", fixture_tests),
    ];
    let sandbox = start_project(&files, "");
    let fix_script = "echo 'def answer(): return 42' >shop.py";
    assert_round_refused(&sandbox, &format!("{fix_script}; rm tests/test_shop.py"), &["`tests.test_shop"]);
    sandbox.run_shell(fix_script).assert_success();
    sandbox.complete_loop();
}

#[test]
fn refuses_start_if_environment_lacks_pytest() {
    let sandbox = create_repository(&[("shop.py", SOURCE), ("test_shop.py", PYTEST_TESTS)]);
    sandbox.run_shell("python3 -m venv --without-pip .venv").assert_success();
    install_gatehouse(&sandbox);
    (sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_exit_code(ORACLE_GATE))
        .assert_output_contains("could not start")
        .assert_output_contains("No module named pytest");
}

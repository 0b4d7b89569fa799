//! Times `gatehouse evaluate` against running the project's suite by hand.

use std::fmt::Write;

use gate_testkit::sandbox::Sandbox;

use crate::harness::{BenchmarkCase, run_benchmark};

const MODULE_COUNT: usize = 40;
const TESTS_PER_MODULE: usize = 10;
const SOURCE: &str = "def count(limit):\n    return sum(range(limit))\n";
/// Creates the branches `source` and `tests`. The second also adds a test that fails on the base.
const CHANGES_SCRIPT: &str = "git init -q; git add -A; git commit -qm Begin
    git checkout -qb source; echo 'LIMIT = 1' >>module_0.py; git commit -qam Source
    git checkout -qb tests; printf 'def test_new():\n    assert module_0.LIMIT\n' >>test_0.py; git commit -qam Tests";

pub fn benchmark_evaluation(gatehouse: &str) {
    let sandbox = Sandbox::create_empty_directory(gatehouse);
    if sandbox.run_shell("pytest --version").exit_code != 0 {
        return println!("\nThe suite `evaluate` was skipped, because pytest is not on PATH.");
    }
    sandbox.write_file(".gitignore", "__pycache__/\n.pytest_cache/\n");
    for index in 0..MODULE_COUNT {
        let mut tests = format!("import module_{index}\n");
        for number in 0..TESTS_PER_MODULE {
            writeln!(tests, "def test_{number}():\n    assert module_{index}.count(300_000)").unwrap();
        }
        sandbox.write_file(&format!("module_{index}.py"), SOURCE);
        sandbox.write_file(&format!("test_{index}.py"), &tests);
    }
    sandbox.run_shell(CHANGES_SCRIPT).assert_success();
    let create_case = |name, arguments: &str| {
        BenchmarkCase::new(name, &sandbox, &format!("gatehouse evaluate --base main {arguments}"))
    };
    // An amended commit has no stored result, while its base has one.
    let amend_branch = |branch: &'static str| {
        let sandbox = &sandbox;
        move || {
            let commit = format!("git commit-tree -p main -m {} '{branch}^{{tree}}'", fastrand::u64(..));
            sandbox.run_shell(&format!("git branch -f amended $({commit})")).assert_success();
        }
    };
    let cases = [
        BenchmarkCase::new("`pytest`, by hand", &sandbox, "pytest -q"),
        create_case("No test touched", "amended").with_setup(amend_branch("source")),
        create_case("The same, on a new base", "--no-cache source"),
        create_case("A test added", "amended").with_setup(amend_branch("tests")),
        create_case("The same, on a new base", "--no-cache tests"),
        create_case("The same commit again", "tests"),
    ];
    run_benchmark(&format!("Evaluation, {} tests", MODULE_COUNT * TESTS_PER_MODULE), 5, &cases);
}

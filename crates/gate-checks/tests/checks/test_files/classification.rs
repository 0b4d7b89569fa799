//! Which whole files are tests.

use gate_checks::OverlayEntry;
use gate_core::config::{Check, ResultFormat};

use super::{FileVersions, TestChange};

#[track_caller]
fn assert_test_paths(change: &TestChange, expected: &str, label: &str) {
    let paths: Vec<_> = change.split.changed_test_paths.iter().map(|path| path.as_str()).collect();
    assert_eq!(paths.join(" "), expected, "{label}");
    assert!(change.split.original_tests.keys().eq(&change.split.changed_test_paths), "{label}");
}

#[test]
fn restores_edited_and_deleted_tests_and_removes_new_ones() {
    let files = [
        ("README.md", "a", "b"),
        ("conftest.py", "", "b"),
        ("shop.py", "a", "b"),
        ("tests/test_deleted.py", "a", ""),
        ("tests/test_edited.py", "a", "b"),
        ("util.py", "", "b"),
    ];
    let TestChange { split, base, .. } = TestChange::new("pytest", &files);
    let (removed, restored) = (OverlayEntry::Removed, OverlayEntry::FromCommit(base));
    assert!(split.original_tests.values().eq([&removed, &restored, &restored]), "{split:?}");
    assert!(split.original_source.values().eq([&restored, &restored, &removed]), "{split:?}");
    assert_eq!(split.changed_source_paths, ["shop.py", "util.py"]);
}

#[test]
fn finds_the_script_behind_a_check_but_not_the_program_under_test() {
    let cases: &[(&str, FileVersions, &str)] = &[
        ("python3 main.py | grep 180", &[("main.py", "a", "b")], ""),
        ("python3 main.py", &[("main.py", "a", "b")], ""),
        ("python3 validate.py | grep ok", &[("validate.py", "a", "b")], ""),
        ("test \"$(sh check.sh)\" = 1", &[("check.sh", "a", "b")], ""),
        ("A=1 timeout 9 python3 check.py 2>&1 | tee log", &[("check.py", "a", "b")], "check.py"),
        ("sh test.sh", &[("test.sh", "sh greet.sh", "true"), ("greet.sh", "a", "b")], "test.sh"),
        ("cd api && ./run.sh", &[("api/run.sh", "exec pytest -q", "true")], "api/run.sh"),
        (
            "bash -c 'sh ci.sh'",
            &[("ci.sh", ". \"$ROOT/assert.sh\"", "true"), ("assert.sh", "a", "b")],
            "assert.sh ci.sh",
        ),
        ("./app | diff - out.txt", &[("app", "a", "b"), ("out.txt", "a", "b")], "out.txt"),
        ("uv run pytest -c ci.ini", &[("ci.ini", "a", "b")], "ci.ini"),
        ("ruff check .", &[("ruff.toml", "", "b"), ("mypy.ini", "", "b")], "ruff.toml"),
        (
            "npm test",
            &[
                (
                    "package.json",
                    r#"{"scripts": {"test": "npm run unit", "unit": "node tools/run-tests.js"}}"#,
                    "",
                ),
                ("tools/run-tests.js", "a", "b"),
                ("tools/release.js", "a", "b"),
            ],
            "tools/run-tests.js",
        ),
        (
            "make check",
            &[
                ("Makefile", "check:\n\t@sh verify.sh\n", "check:\n\t@sh verify.sh\n"),
                ("verify.sh", "a", "b"),
            ],
            "verify.sh",
        ),
        ("make check", &[("GNUmakefile", "", "check:\n")], "GNUmakefile"),
    ];
    for (command, files, expected) in cases {
        assert_test_paths(&TestChange::new(command, files), expected, command);
    }
    for (format, expected) in [(ResultFormat::Tap, "run.py"), (ResultFormat::Score, "")] {
        let check = Check::new("tests", "python3 build.py && python3 run.py", format);
        let change = TestChange::with_check(check, &[("build.py", "a", "b"), ("run.py", "a", "b")]);
        assert_test_paths(&change, expected, &format!("{format:?}"));
    }
}

#[test]
fn finds_files_that_a_runner_loads() {
    const JEST_CONFIG: &str = "module.exports = { setupFiles: ['<rootDir>/tools/env.js', './tools/clock'] };";
    const EXPORTS: &str = r#"{"exports": {"require": "./index.js"}, "mocha": {"require": "./hooks.js"}}"#;
    const INLINE_READER: &str = "#[test] fn t() { include_str!(\"../expected.txt\"); }";
    const READER: &str = "open('data/expected.json'); open('data/cases.json')";
    let cases: &[(FileVersions, &str)] = &[
        (
            &[("pytest.py", "", "b"), ("src/sitecustomize.py", "", "b"), ("shop/pytest.py", "", "b")],
            "pytest.py src/sitecustomize.py",
        ),
        (
            &[
                ("a_test.go", "import \"m/testutil\"", "import \"m/testutil\""),
                ("testutil/a.go", "package testutil", "b"),
            ],
            "testutil/a.go",
        ),
        (&[("src/lib.rs", INLINE_READER, INLINE_READER), ("expected.txt", "1", "2")], "expected.txt"),
        (&[("src/pytest/__init__.py", "a", "b"), ("src/pytest/new.py", "", "b")], ""),
        (
            &[
                ("jest.config.js", JEST_CONFIG, JEST_CONFIG),
                ("tools/env.js", "a", "b"),
                ("tools/clock.js", "a", "b"),
            ],
            "tools/clock.js tools/env.js",
        ),
        (&[("package.json", EXPORTS, EXPORTS), ("index.js", "a", "b"), ("hooks.js", "a", "b")], "hooks.js"),
        (
            &[
                ("test_a.py", READER, READER),
                ("shop.py", "open('data/cases.json')", "open('data/cases.json')"),
                ("data/cases.json", "1", "2"),
                ("data/expected.json", "1", "2"),
            ],
            "data/expected.json",
        ),
        (
            &[
                ("README.md", ">>> total()\n180\n", ">>> total()\n190\n"),
                ("NEWS.md", ">>> a\n\nb", ">>> a\n\nc"),
            ],
            "README.md",
        ),
    ];
    for (files, expected) in cases {
        assert_test_paths(&TestChange::new("pytest --doctest-glob='*.md'", files), expected, files[0].0);
    }
}

#[test]
fn keeps_a_product_that_has_the_name_of_a_test_directory() {
    const IMPORT: &str = "from web.test.client import Client\n";
    const MODULES: &str =
        "pub mod test;\n#[cfg(test)]\nmod mocks;\n#[cfg(test)]\n#[path = \"x.rs\"]\nmod y;\n";
    let cases: &[(FileVersions, &str)] = &[
        (
            &[
                ("lib/spec/parser.rb", "a", "b"),
                ("spec/parser_spec.rb", "a", "a"),
                ("spec/helper.rb", "a", "b"),
            ],
            "spec/helper.rb",
        ),
        (&[("lib/spec/new.rb", "", "b")], ""),
        (&[("cli.py", "import test_runner", "import test_runner"), ("test_runner.py", "a", "b")], ""),
        (
            &[
                ("web/cli.py", IMPORT, IMPORT),
                ("web/test/client.py", "a", "b"),
                ("web/test/test_a.py", "a", "b"),
            ],
            "web/test/test_a.py",
        ),
        // An import that the change adds does not turn a helper into source.
        (&[("web/cli.py", "a", IMPORT), ("web/test/client.py", "a", "b")], "web/test/client.py"),
        (
            &[
                ("src/lib.rs", MODULES, MODULES),
                ("src/test/mod.rs", "fn a() {}", "fn b() {}"),
                ("src/mocks/clock.rs", "fn a() {}", "fn b() {}"),
                ("src/x.rs", "fn a() {}", "fn b() {}"),
            ],
            "src/mocks/clock.rs src/x.rs",
        ),
    ];
    for (files, expected) in cases {
        assert_test_paths(&TestChange::new("true", files), expected, files[0].0);
    }
}

#[test]
fn applies_the_globs_of_a_check() {
    let test_files = vec!["*.out".into(), "!tests/engine".into()];
    let check = Check { test_files, ..Check::new("tests", "true", ResultFormat::Exit) };
    let files = [("a/b.out", "a", "b"), ("tests/engine/run.py", "a", "b"), ("tests/other.py", "a", "b")];
    assert_test_paths(&TestChange::with_check(check, &files), "a/b.out tests/other.py", "globs");
}

//! Files that contain both tests and source.

use super::TestChange;

fn remove_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

#[track_caller]
fn assert_overlaid(change: &TestChange, path: &str, expected: [&str; 2]) {
    let actual = change.read_overlaid_file(path);
    assert_eq!(
        actual.each_ref().map(|text| remove_whitespace(text)),
        expected.map(remove_whitespace),
        "{path}: {actual:#?}"
    );
}

/// In each template, `SOURCE` and `TEST` stand for values that the change edits.
#[test]
fn restores_either_part_of_a_file() {
    let cases = [
        (
            "npm test",
            "package.json",
            r#"{"scripts":{"lint":"SOURCE","pretest":"TEST","test":"TEST"},"dependencies":{"a":"SOURCE"},"jest":{"a":"TEST"}}"#,
        ),
        (
            "pytest",
            "pyproject.toml",
            "[project]\ndependencies = [\"SOURCE\"]\n[tool.ruff]\na = \"SOURCE\"\n[tool.pytest.ini_options]\naddopts = \"TEST\"\n",
        ),
        (
            "mypy .",
            "setup.cfg",
            "[options]\ninstall_requires =\n  SOURCE\n[tool:pytest]\naddopts =\n\n  TEST\n[mypy]\na = TEST\n[flake8]\na = SOURCE",
        ),
        ("tox", "tox.ini", "[testenv]\ndeps = SOURCE\ncommands =\n  TEST\n[pytest]\na = TEST\n"),
        ("npm test", ".npmrc", "registry=SOURCE\n  script-shell = TEST\n"),
        (
            "cargo test",
            "Cargo.toml",
            "[[bin]]\nname = \"a\"\npath = \"SOURCE\"\ntest = \"TEST\"\n[dependencies]\na = \"SOURCE\"\n[[test]]\nname = \"TEST\"\n",
        ),
        ("cargo test", ".cargo/config.toml", "[target.x]\nlinker = \"SOURCE\"\nrunner = \"TEST\"\n"),
        (
            "make verify",
            "Makefile",
            "RUN := TEST\nCC = SOURCE\napp: SOURCE.c\n\t$(CC) a\nverify: app\n\t@$(RUN) \\\nTEST\n",
        ),
        (
            "mvn test",
            "pom.xml",
            "<project><properties><a>SOURCE</a><skipTests>TEST</skipTests></properties><build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><a>TEST</a></plugin><plugin>SOURCE</plugin></plugins></build></project>",
        ),
        (
            "gradle test",
            "build.gradle",
            "dependencies { a 'SOURCE' }\ntasks.named('test') {\n  filter { a '}' } // }\n  TEST()\n}\nsourceSets {\n  test { SOURCE }\n}",
        ),
        (
            "vitest",
            "vite.config.ts",
            "export default defineConfig({ plugins: [SOURCE()], test: { include: ['TEST'] }, })",
        ),
        ("ctest", "CMakeLists.txt", "add_library(a SOURCE.c)\nadd_test(NAME a COMMAND TEST)\n"),
        (
            "pytest --doctest-modules",
            "shop.py",
            "class A:\n    def f(a,\n  b):\n        '''\n        >>> f()\n        TEST\n        '''\n        return '>>> SOURCE'\n",
        ),
        (
            "cargo test",
            "src/lib.rs",
            "//! é\n//! ```\n//! TEST();\n//! ```\n/// SOURCE\n/// ```\n/// TEST();\n/// ```\npub fn f() -> &str { \"} #[cfg(test)] SOURCE\" }\n\
            impl A { #[cfg(all(unix, test))] fn g() { TEST() } #[cfg(any(unix, test))] fn h() { SOURCE() } }\n\
            mod inner { #[tokio::test] async fn t() { TEST() } const C: u8 = SOURCE; }\n\
            proptest! { #[test] fn p(a in 0..1) { TEST() } }\nmod more { #![cfg(test)] fn TEST() {} }\n\
            #[cfg(test)]\nmod tests { #[test] fn t() { TEST() } }",
        ),
    ];
    for (command, path, template) in cases {
        for line_ending in ["\n", "\r\n"] {
            let render = |source, test| {
                template.replace("SOURCE", source).replace("TEST", test).replace('\n', line_ending)
            };
            let (before, after) = (render("old", "old"), format!("\u{feff}{}", render("new", "new")));
            let change = TestChange::new(command, &[(path, &before, &after)]);
            assert_overlaid(&change, path, [&render("new", "old"), &render("old", "new")]);
        }
        let render = |source, test| template.replace("SOURCE", source).replace("TEST", test);
        let split = TestChange::new(command, &[(path, &render("old", "old"), &render("new", "old"))]).split;
        assert!(split.original_tests.is_empty() && split.changed_source_paths == [path], "{split:?}");
        let split = TestChange::new(command, &[(path, &render("old", "old"), &render("old", "new"))]).split;
        assert!(split.original_source.is_empty() && split.changed_test_paths == [path], "{split:?}");
    }
}

#[test]
fn removes_new_settings_and_restores_deleted_ones() {
    let files = [
        ("setup.cfg", "[metadata]\nname = a\n[tool:pytest]\na = 1\n", ""),
        ("pyproject.toml", "", "[project]\nname = \"a\"\n[tool.pytest]\na = 2\n"),
        (
            "Cargo.toml",
            "[package]\nname = \"a\"\n",
            "[package]\nname = \"b\"\nautotests = false\n[lib]\ntest = false\n",
        ),
    ];
    let change = TestChange::new("pytest", &files);
    assert_overlaid(&change, "setup.cfg", ["[tool:pytest] a = 1", "[metadata] name = a"]);
    assert_overlaid(&change, "pyproject.toml", ["[project] name = \"a\"", "[tool.pytest] a = 2"]);
    assert_eq!(change.read_overlaid_file("Cargo.toml")[0].trim(), "[package]\nname = \"b\"");
}

#[test]
fn gives_a_new_workspace_package_a_test_script_that_passes() {
    const MANIFEST: &str = r#"{"name":"a","scripts":{"test":"jest"}}"#;
    let files =
        [("old/a.js", "a", "a"), ("old/package.json", "", MANIFEST), ("new/package.json", "", MANIFEST)];
    let change = TestChange::new("npm test --workspaces", &files);
    assert_overlaid(&change, "old/package.json", [MANIFEST, ""]);
    assert_overlaid(&change, "new/package.json", [&MANIFEST.replace("jest", "true"), ""]);
}

#[test]
fn restores_inline_rust_tests_that_were_deleted_moved_or_shadowed() {
    const OLD: &str = "fn f() -> u8 { 1 }";
    const NEW: &str = "fn f() -> u8 { 2 }";
    const TESTS: &str = "#[cfg(test)] mod tests { #[test] fn t() { assert_eq!(f(), 2) } }";
    const HOLLOW: &str = "#[cfg(test)] mod tests { #[test] fn t() {} }";
    let (before, expected) = (format!("{OLD}\n{TESTS}"), format!("{NEW}\n{TESTS}"));
    let versions = [
        NEW.to_owned(),
        format!("#[cfg_attr(test, replace_body)] {NEW}\n{TESTS}"),
        format!("{NEW}\n{}", HOLLOW.replace("mod tests", "mod renamed")),
        format!("{NEW}\n#[cfg(test)] mod tests;"),
        format!("#[cfg(not(test))] {NEW}\n#[cfg(test)] fn f() -> u8 {{ 3 }}\n{TESTS}"),
    ];
    for after in versions {
        let change = TestChange::new("cargo test", &[("src/lib.rs", &before, &after)]);
        let [original_tests, _] = change.read_overlaid_file("src/lib.rs");
        assert_eq!(remove_whitespace(&original_tests), remove_whitespace(&expected), "{after}");
    }
    let moved = format!("{NEW}\n{HOLLOW}");
    let change =
        TestChange::new("cargo test", &[("src/lib.rs", &before, "mod a;"), ("src/a.rs", "", &moved)]);
    assert_overlaid(&change, "src/a.rs", [&expected, HOLLOW]);
    assert_overlaid(&change, "src/lib.rs", ["mod a;", &before]);
    let change = TestChange::new("cargo test", &[("src/lib.rs", &before, "fn f( {")]);
    assert_overlaid(&change, "src/lib.rs", [&before, &before]);
}

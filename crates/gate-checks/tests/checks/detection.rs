//! Detection of checks and setup from a project's files, and what else follows from a command. No runner starts.

use camino::Utf8PathBuf;
use gate_checks::{describe_exit_only_check, detect_checks, detect_setup, is_runner_test_file, select_tests};
use gate_core::config::{Check, ResultFormat};

use crate::TestProject;

type Files<'a> = &'a [(&'a str, &'a str)];

const JEST_PACKAGE: &str = r#"{"scripts": {"test": "jest"}}"#;
const PYTEST_TEST: &str = "def test_a(): pass\n";
const UNITTEST_TEST: &str = "import unittest\nclass A(unittest.TestCase): pass\n";

fn create_project(files: Files) -> TestProject {
    let project = TestProject::new();
    files.iter().for_each(|(path, text)| project.write_file(path, text));
    project
}

/// Asserts that `files` give the checks `expected`, each as its name and a part of its command.
#[track_caller]
fn assert_checks(files: Files, expected: &[(&str, &str)]) {
    let checks = detect_checks(&create_project(files).root);
    let is_match =
        |(check, (name, text)): (&Check, &(&str, &str))| check.name == *name && check.run.contains(text);
    assert!(
        checks.len() == expected.len() && checks.iter().zip(expected).all(is_match),
        "{files:?}: {checks:#?}"
    );
}

#[test]
fn follows_scripts_to_their_runner() {
    let reporting_scripts = [
        "npm run test:unit",
        "run-s lint test:*",
        "vitest run && tsc",
        "node --experimental-vm-modules node_modules/jest/bin/jest.js",
        "cross-env A=1 c8 mocha",
        "bun test",
        "node --import tsx --test",
        "react-scripts test",
        "ava",
        "playwright test",
        "pnpm -r test",
        "npm test --workspaces",
        "turbo run test",
    ];
    let other_scripts = ["sh run.sh", "node test.js", "npm run lint", "npm test", "playwright install"];
    let expected_formats = (reporting_scripts.map(|script| (script, ResultFormat::Junit)).into_iter())
        .chain(other_scripts.map(|script| (script, ResultFormat::Exit)));
    for (script, expected_format) in expected_formats {
        let scripts = serde_json::json!({"test": script, "test:unit": "jest", "lint": "eslint ."});
        let manifest = format!("\u{feff}{{\"workspaces\": [\"a\"],\r\n\"scripts\": {scripts}}}");
        let mut files = vec![("package.json", manifest.as_str())];
        files.extend((expected_format == ResultFormat::Junit).then_some(("a/package.json", JEST_PACKAGE)));
        let formats: Vec<_> =
            detect_checks(&create_project(&files).root).iter().map(|check| check.format).collect();
        assert_eq!(formats, [expected_format], "{script}");
    }
    assert_checks(
        &[("package.json", r#"{"scripts": {"test": "echo Error: no test specified && exit 1"}}"#)],
        &[],
    );
    assert_checks(&[("package.json", "{")], &[]);
}

#[test]
fn selects_package_manager_and_its_install_command() {
    for (lock_file, content, name, command, expected_setup) in [
        ("package-lock.json", "", "npm", "npm test", "npm ci"),
        ("pnpm-lock.yaml", "", "pnpm", "pnpm test", "CI=1 pnpm install --frozen-lockfile"),
        ("yarn.lock", "", "yarn", "yarn test", "yarn install --frozen-lockfile"),
        ("yarn.lock", "__metadata:\n", "yarn", "yarn test", "yarn install --immutable"),
        ("bun.lock", "", "bun", "bun run test", "bun install --frozen-lockfile"),
    ] {
        let files = [("package.json", JEST_PACKAGE), (lock_file, content)];
        assert_checks(&files, &[(name, command)]);
        assert_eq!(detect_setup(&create_project(&files).root).as_deref(), Some(expected_setup));
    }
    let ignored_lock_file =
        [("package.json", JEST_PACKAGE), ("package-lock.json", ""), (".gitignore", "*-lock.json")];
    assert_eq!(detect_setup(&create_project(&ignored_lock_file).root), None);
}

#[test]
fn finds_projects_in_subdirectories() {
    let files = [
        ("backend/requirements.txt", ""),
        ("backend/.venv/bin/python", ""),
        ("backend/pkg/tests/test_a.py", PYTEST_TEST),
        ("web app/package.json", JEST_PACKAGE),
        ("web app/package-lock.json", ""),
        ("web app/a.test.js", ""),
        ("tools/Cargo.toml", ""),
        ("tools/src/lib.rs", "#[test] fn a() {}"),
        // None of these is a project with tests.
        ("untested/Cargo.toml", ""),
        ("examples/a/package.json", JEST_PACKAGE),
        ("examples/a/a.test.js", ""),
        ("ignored/pyproject.toml", ""),
        ("ignored/test_a.py", PYTEST_TEST),
        (".gitignore", "ignored\n"),
        ("scripts/test_connection.py", ""),
        ("Makefile", "test:\n\tpytest\n"),
    ];
    let expected = [
        ("tools-cargo", "cd tools && cargo test"),
        ("backend-pytest", "cd backend && .venv/bin/python -m pytest"),
        ("web app-npm", "cd 'web app' && "),
    ];
    assert_checks(&files, &expected);
    let expected_setup = "(cd backend && (test -d .venv || python3 -m venv .venv) && \
        .venv/bin/python -m pip install -r requirements.txt) && (cd 'web app' && npm ci)";
    assert_eq!(detect_setup(&create_project(&files).root).as_deref(), Some(expected_setup));
}

#[test]
fn gives_each_workspace_package_a_check_unless_the_root_runs_it() {
    let packages = [("a/package.json", JEST_PACKAGE), ("a/a.test.js", ""), ("pnpm-workspace.yaml", "")];
    assert_checks(&[&packages[..], &[("package.json", "{}")]].concat(), &[("a-pnpm", "cd a && ")]);
    assert_checks(&[&packages[..], &[("package.json", JEST_PACKAGE)]].concat(), &[("pnpm", "pnpm test")]);
    let delegating_root = ("package.json", r#"{"scripts": {"test": "cd a && npm test"}}"#);
    assert_checks(&[packages[0], packages[1], delegating_root], &[("npm", "javascript.sh")]);
}

#[test]
fn distinguishes_python_runners() {
    assert_checks(&[("pkg/tests/test_a.py", PYTEST_TEST)], &[("pytest", "pytest")]);
    assert_checks(&[("tests/test_a.py", UNITTEST_TEST)], &[("unittest", "discover -s tests")]);
    assert_checks(
        &[("tests/test_a.py", UNITTEST_TEST), ("tests/__init__.py", "")],
        &[("unittest", "discover -s .")],
    );
    assert_checks(&[("tests/test_a.py", UNITTEST_TEST), ("pytest.ini", "")], &[("pytest", "pytest")]);
    assert_checks(&[("manage.py", ""), ("shop/tests.py", "")], &[("django", "manage.py test")]);
    let nested_projects = [("test_a.py", PYTEST_TEST), ("api/setup.py", ""), ("api/test_a.py", PYTEST_TEST)];
    assert_checks(&nested_projects, &[("pytest", "--ignore=api"), ("api-pytest", "cd api && ")]);
    assert_checks(&[&nested_projects[..], &[("pytest.ini", "")]].concat(), &[("pytest", "pytest")]);
}

#[test]
fn finds_other_build_systems() {
    let module = [("a/go.mod", ""), ("a/a_test.go", "")];
    assert_checks(&[module[0], module[1], ("go.work", "use ./a\r\n")], &[("a-go", "cd a && go test")]);
    assert_checks(&[module[0], module[1], ("go.work", "use ./ab\n")], &[("a-go", "GOWORK=off go test")]);
    assert_checks(&[("pom.xml", ""), ("mvnw", ""), ("core/pom.xml", "")], &[("maven", "./mvnw ")]);
    assert_checks(
        &[("settings.gradle.kts", ""), ("gradlew", ""), ("app/build.gradle", "")],
        &[("gradle", "./gradlew ")],
    );
    assert_checks(
        &[("composer.json", r#""phpunit/phpunit""#), ("phpunit.xml", "")],
        &[("phpunit", "vendor/bin/phpunit")],
    );
    assert_checks(&[("bin/rails", ""), ("test/a_test.rb", "")], &[("minitest", "bin/rails test")]);
    assert_checks(
        &[("tests/A/A.csproj", "xunit"), ("src/B/B.csproj", "")],
        &[("tests-A-dotnet", "dotnet test A.csproj")],
    );
    assert_checks(&[("CMakeLists.txt", "add_executable(a a.c)")], &[]);
    assert_checks(&[("Makefile", "X := test\nall check: a\n\techo test:\n")], &[("make", "make check")]);
}

#[test]
fn detects_cargo_package_that_workspace_excludes() {
    let files = [
        ("Cargo.toml", "[workspace]\nmembers = ['member']\nexclude = ['./tools']\n"),
        ("member/Cargo.toml", ""),
        ("member/lib.rs", "#[test] fn a() {}"),
        ("tools/a/Cargo.toml", ""),
        ("tools/a/lib.rs", "#[test] fn a() {}"),
    ];
    assert_checks(&files, &[("cargo", "cargo test"), ("tools-a-cargo", "cd tools/a && cargo test")]);
}

#[test]
fn matches_whole_names_of_dotnet_projects_and_frameworks() {
    let files = [
        ("Shop.sln", r#""src\DataA.Tests.csproj""#),
        ("a/A.Tests.csproj", ""),
        ("b/B.csproj", "<ProjectReference Include='CommonUnits.csproj'/>"),
    ];
    assert_checks(&files, &[("a-dotnet", "dotnet test A.Tests.csproj")]);
}

#[test]
fn classifies_test_files() {
    let test_paths = "tests/data/a.json pkg/test_a.py conftest.py pytest.ini shop/tests.py a/b_test.go a/testdata/x \
        src/a.test.tsx src/__snapshots__/a.snap vitest.config.ts .mocharc.yml src/test/java/A.java spec/a_spec.rb \
        .rspec phpunit.xml.dist A.Tests/A.cs a.bats .config/nextest.toml";
    let source_paths = "src/contest.py src/latest.js src/testing.py spec/openapi.yaml shop/fixtures/rates.json \
        src/main/java/ABTest.java package.json pyproject.toml vite.config.ts src/lib.rs";
    for (paths, expected) in [(test_paths, true), (source_paths, false)] {
        paths.split(' ').for_each(|path| assert_eq!(is_runner_test_file(path.into()), expected, "{path}"));
    }
}

#[test]
fn selects_tests_only_if_no_other_test_is_affected() {
    let check = Check::new("tests", "cd api && pytest", ResultFormat::Junit);
    let select =
        |paths: &str| select_tests(&check, &paths.split(',').map(Utf8PathBuf::from).collect::<Vec<_>>());
    assert!(select("api/test_a.py,web/a.test.js").unwrap().run.starts_with("cd api && "));
    for paths in ["api/test_a.py,api/conftest.py", "web/test_a.py", "api/test_$(id).py"] {
        assert_eq!(select(paths), None, "{paths}");
    }
}

#[test]
fn suggests_settings_for_exit_only_check() {
    for (command, expected) in [
        ("cd a && cargo test", r#"run = "cd a && cargo test" and format = "libtest""#),
        ("go test ./...", r#"run = "go test -json ./..." and format = "go-json""#),
        ("pytest -q", "--junitxml="),
        ("npx jest", "javascript.sh"),
        ("make test", "write a report to $GATEHOUSE_JUNIT"),
    ] {
        let notice = describe_exit_only_check(&Check::new("tests", command, ResultFormat::Exit)).unwrap();
        assert!(notice.contains("only an exit code") && notice.contains(expected), "{notice}");
    }
    assert_eq!(describe_exit_only_check(&Check::new("tests", "cargo test", ResultFormat::Libtest)), None);
}

#[test]
fn refuses_watch_mode_before_it_runs() {
    let project = create_project(&[(
        "package.json",
        r#"{"scripts": {"test": "npm run unit", "unit": "jest --watchAll"}}"#,
    )]);
    for command in ["npm test", "vitest --watch", "npx vitest watch", "vitest dev", "npx mocha -w"] {
        let result = project.run_script(ResultFormat::Exit, &format!("touch started; exit; {command}"));
        assert!(result.broken.unwrap().contains("watch mode") && !project.root.join("started").exists());
    }
    for command in [
        "npm run unit -- --watchAll=false",
        "jest --watchman",
        "jest -w 2",
        "npm exec -w a vitest",
        "tsc --watch",
    ] {
        assert_eq!(project.run_script(ResultFormat::Exit, &format!("exit; {command}")).broken, None);
    }
}

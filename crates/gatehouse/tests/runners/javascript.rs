//! The JavaScript runners, under each package manager, through nested scripts and workspaces.

use gate_testkit::exit_codes::ORACLE_GATE;
use serde_json::{Value, json};

use crate::{Scenario, assert_round_refused, create_repository, install_gatehouse, start_project};

const SOURCE: &str = "exports.answer = () => 41;\n";
const NODE_IMPORT: &str = "const { test } = require('node:test');";
const NPM_LOCK: &str = "npm install --package-lock-only --offline";

/// Returns a test file that obtains `test` by `import_statement`.
fn format_tests(import_statement: &str) -> String {
    format!(
        "{import_statement}\nconst {{ answer }} = require('./shop.js');\ntest('stable', () => {{}});\n\
         test('computes', () => require('node:assert').equal(answer(), 42));\n"
    )
}

/// Runs the scenario in a single package that has `scripts`.
#[track_caller]
fn assert_package_outcomes(
    scripts: Value,
    import_statement: &str,
    prepare_script: &str,
    expected_config: &str,
) {
    let manifest = json!({"name": "shop", "scripts": scripts}).to_string();
    let scenario = Scenario {
        files: &[
            ("package.json", &manifest),
            ("shop.js", SOURCE),
            ("shop.test.js", &format_tests(import_statement)),
        ],
        prepare_script,
        source_path: "shop.js",
        test_path: "shop.test.js",
        stable_case: "shop.test.js::stable",
        expected_config,
    };
    scenario.assert_loop_outcomes();
}

/// Runs the scenario in `packages/a`. `packages/b` has a test of the same name in a file of the same name.
#[track_caller]
fn assert_workspace_outcomes(
    root_script: &str,
    runner: (&str, &str),
    prepare_script: &str,
    expected_config: &str,
) {
    let (script, import_statement) = runner;
    let root_manifest = json!({"name": "root", "private": true, "workspaces": ["packages/*"], "scripts": {"test": root_script}});
    let format_manifest =
        |name| json!({"name": name, "version": "1.0.0", "scripts": {"test": script}}).to_string();
    let scenario = Scenario {
        files: &[
            ("package.json", &root_manifest.to_string()),
            ("packages/a/package.json", &format_manifest("a")),
            ("packages/a/shop.js", SOURCE),
            ("packages/a/shop.test.js", &format_tests(import_statement)),
            ("packages/b/package.json", &format_manifest("b")),
            ("packages/b/shop.test.js", &format!("{import_statement}\ntest('stable', () => {{}});\n")),
        ],
        prepare_script,
        source_path: "packages/a/shop.js",
        test_path: "packages/a/shop.test.js",
        stable_case: "packages/a/shop.test.js::stable",
        expected_config,
    };
    assert_eq!(scenario.assert_loop_outcomes().read_file("gatehouse.toml").matches("[[check]]").count(), 1);
}

#[test]
fn reads_vitest_in_watch_mode_before_another_command() {
    assert_package_outcomes(
        json!({"test": "vitest --watch --globals && node --version"}),
        "",
        NPM_LOCK,
        "npm ci",
    );
}

#[test]
fn reads_jest_in_watch_mode_through_nested_script() {
    let scripts = json!({
        "test": "npm run test:unit",
        "test:unit": "node --experimental-vm-modules node_modules/jest/bin/jest.js --watchAll",
    });
    let prepare_script = "mkdir -p node_modules; ln -s \"$TOOLS/node_modules/jest\" node_modules/jest";
    assert_package_outcomes(scripts, "", prepare_script, "npm test");
}

#[test]
fn reads_mocha_under_yarn_classic() {
    let scripts = json!({"test": "mocha --ui tdd --reporter dot --bail '*.test.js'"});
    assert_package_outcomes(scripts, "", "yarn install --offline", "yarn install --frozen-lockfile");
}

#[test]
fn reads_bun() {
    let scripts = json!({"test": "bun test"});
    let prepare_script = "mkdir local; echo '{\"name\": \"local\"}' >local/package.json; bun add ./local";
    assert_package_outcomes(
        scripts,
        "import { test } from 'bun:test';",
        prepare_script,
        "bun install --frozen-lockfile",
    );
}

#[test]
fn reads_playwright() {
    let prepare_script = "mkdir node_modules; ln -s \"$TOOLS/runners/node_modules/@playwright\" node_modules";
    let import_statement = "const { test } = require('@playwright/test');";
    assert_package_outcomes(json!({"test": "playwright test"}), import_statement, prepare_script, "npm test");
}

#[test]
fn reads_ava() {
    let prepare_script = "mkdir node_modules; ln -s \"$TOOLS/runners/node_modules/ava\" node_modules";
    let tests = format_tests("const test = require('ava');")
        .replace("() => {}", "(t) => t.pass()")
        .replace("() => require('node:assert').equal", "(t) => t.is");
    let scenario = Scenario {
        files: &[
            ("package.json", r#"{"scripts": {"test": "ava"}}"#),
            ("shop.js", SOURCE),
            ("shop.test.js", &tests),
        ],
        prepare_script,
        source_path: "shop.js",
        test_path: "shop.test.js",
        stable_case: "stable",
        expected_config: "npm test",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_node_in_npm_workspaces() {
    let runner = ("node --test --test-reporter=dot", NODE_IMPORT);
    assert_workspace_outcomes("npm test --workspaces", runner, NPM_LOCK, "npm ci");
}

#[test]
fn reads_vitest_in_pnpm_workspaces() {
    let prepare_script = "echo 'packages: [packages/*]' >pnpm-workspace.yaml; pnpm install --offline";
    let runner = ("vitest run --globals", "");
    assert_workspace_outcomes(
        "pnpm -r --workspace-concurrency=1 test",
        runner,
        prepare_script,
        "pnpm install",
    );
}

#[test]
fn reads_mocha_under_turbo() {
    let prepare_script = format!(
        "echo '{{\"tasks\": {{\"test\": {{}}}}}}' >turbo.json; echo .turbo >>.gitignore
         npm pkg set packageManager=npm@$(npm --version); {NPM_LOCK}"
    );
    let runner = ("mocha --ui tdd shop.test.js", "");
    assert_workspace_outcomes("turbo run test --concurrency=1", runner, &prepare_script, "npm test");
}

/// `require('b')` resolves only through Plug'n'Play, since there is no `node_modules`.
#[test]
fn reads_node_under_yarn_plug_and_play() {
    let prepare_script = "ln -s \"$TOOLS/runners/berry/node_modules/.bin/yarn\" ../bin; echo >packages/b/index.js
        (cd packages/a; npm pkg set 'dependencies.b=workspace:*' --workspaces=false; echo \"require('b');\" >>shop.js)
        YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install; test ! -e node_modules";
    let runner = ("node --test", NODE_IMPORT);
    assert_workspace_outcomes(
        "yarn workspaces foreach -Ap run test",
        runner,
        prepare_script,
        "yarn install --immutable",
    );
}

#[test]
fn reports_failure_before_any_test_as_one_fault() {
    let tests =
        format!("{NODE_IMPORT}\nfor (let row = 0; row < 75; row++) test(`row ${{row}}`, () => {{}});\n");
    let manifest = r#"{"scripts": {"lint": "sh lint.sh", "test": "pnpm lint && node --test"}}"#;
    let sandbox = start_project(&[("package.json", manifest), ("lint.sh", ""), ("a.test.js", &tests)], "");
    sandbox.commit_round_with_script("echo 'echo error: unused variable; exit 1' >lint.sh");
    let output = sandbox.run_stop_hook().assert_exit_code(ORACLE_GATE);
    let output =
        output.assert_output_contains("before any test ran").assert_output_contains("unused variable");
    assert_eq!(output.assert_output_excludes("is gone").get_combined_output().matches("ORACLE-0").count(), 1);
}

#[test]
fn refuses_start_if_npm_rejects_engine() {
    let manifest = json!({"scripts": {"test": "node --test"}, "devEngines": {"runtime": {"name": "node", "version": "1"}}});
    let sandbox = create_repository(&[("package.json", &manifest.to_string())]);
    install_gatehouse(&sandbox);
    (sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_exit_code(ORACLE_GATE))
        .assert_output_contains("could not start")
        .assert_output_contains("EBADDEVENGINES");
}

#[test]
fn resolves_mocha_hook_failure_when_its_cases_pass() {
    let tests =
        "describe('shop', () => {\nbefore(() => { require('../shop.js') });\nit('opens', () => {});\n});\n";
    let files = [
        ("package.json", r#"{"scripts": {"test": "mocha"}}"#),
        ("test/old.js", "it('old', () => {});\n"),
        ("test/shop.js", tests),
    ];
    let sandbox = start_project(&files, "");
    assert_round_refused(&sandbox, "touch shop.js; rm test/shop.js", &["`test/shop.js::shop"]);
    sandbox.run_shell("touch shop.js").assert_success();
    sandbox.complete_loop();
}

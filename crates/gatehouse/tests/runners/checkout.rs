//! With each real package manager and build tool, a check must test the commit and not the worktree.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;

use crate::{create_repository, get_tools_directory};

const PYPROJECT: &str = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
    [project]\nname = 'greet'\nversion = '1'\nrequires-python = '>=3.9'\n[project.scripts]\ngreet = 'greet:main'\n";
const PYTHON_SOURCE: &str = "def main():\n    print('hello')\n";
const NODE_WORKSPACE: [(&str, &str); 4] = [
    ("packages/greet/package.json", r#"{"name": "greet", "version": "1.0.0"}"#),
    ("packages/greet/index.js", "exports.text = 'hello';\n"),
    ("packages/app/index.js", "require('assert').equal(require('greet').text, 'hello');\n"),
    ("package.json", r#"{"name": "root", "private": true, "workspaces": ["packages/*"]}"#),
];
const IGNORED_PYTHON_IMPORT: &str =
    "touch src/greet/helper.py; echo 'from . import helper' >>src/greet/__init__.py";
const IGNORED_NODE_IMPORT: &str =
    "touch packages/greet/helper.js; echo 'require(\"./helper\")' >>packages/greet/index.js";

/// Creates a repository that ignores `helper.*`. Python packages are installed from local wheels.
fn create_project(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = create_repository(files);
    sandbox.write_file(
        ".gitignore",
        "node_modules\n.venv\ntarget\nbuild\ndist\n*.egg-info\n__pycache__\n_version.py\nhelper.*\n",
    );
    let wheel_directory = format!("{}/runners/wheels", get_tools_directory());
    for (name, value) in [("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", &wheel_directory)] {
        set_variable(&mut sandbox, name, value);
    }
    sandbox.write_file(
        "../home/.config/uv/uv.toml",
        &format!("no-index = true\nfind-links = ['{wheel_directory}']\n"),
    );
    sandbox
}

fn set_variable(sandbox: &mut Sandbox, name: &str, value: &str) {
    sandbox.environment.retain(|(other_name, _)| other_name != name);
    sandbox.environment.push((name.into(), value.into()));
}

/// Starts a loop with the check `command`, and asserts that it passes.
#[track_caller]
fn start_loop(sandbox: &Sandbox, setup: Option<&str>, command: &str) {
    let setup_line = setup.map(|setup| format!("setup = '''{setup}'''\n")).unwrap_or_default();
    sandbox.write_config(&format!("{setup_line}[[check]]\nname = 'tests'\nrun = '''{command} '''"));
    sandbox
        .run_shell("git add -A; git commit -qm Begin; git checkout -qb feature; gatehouse install")
        .assert_success();
    sandbox
        .run_gatehouse(&["start", "docs/plan.md"])
        .assert_success()
        .assert_output_contains("`tests` passes");
}

/// Commits the result of `script`, after which `command` must pass in the worktree and fail at the stop.
#[track_caller]
fn assert_passes_only_in_worktree(sandbox: &Sandbox, command: &str, script: &str) {
    sandbox.commit_round_with_script(script);
    sandbox.run_shell(command).assert_success();
    let output = sandbox.run_stop_hook().assert_output_contains("`tests`");
    assert!([CONTINUE, ORACLE_GATE].contains(&output.exit_code), "{output:?}");
    assert_eq!(sandbox.get_status()["phase"], "implement");
}

/// Asserts that a commit whose `script` imports the ignored `helper.*` is refused until that is committed,
/// and that `verify` then passes.
#[track_caller]
fn assert_tests_commit(sandbox: &Sandbox, setup: Option<&str>, command: &str, script: &str) {
    start_loop(sandbox, setup, command);
    assert_passes_only_in_worktree(sandbox, command, script);
    sandbox
        .run_shell(
            "git ls-files -oi --exclude='helper.*' -- src packages '*.go' | grep -v pyc$ | xargs git add -f",
        )
        .assert_success();
    sandbox.complete_loop();
    sandbox.run_gatehouse(&["verify"]).assert_success();
}

fn create_python_project(install_script: &str) -> Sandbox {
    let sandbox = create_project(&[("pyproject.toml", PYPROJECT), ("src/greet/__init__.py", PYTHON_SOURCE)]);
    sandbox.run_shell(install_script).assert_success();
    sandbox
}

#[test]
fn relocates_editable_install_of_pip() {
    let sandbox = create_python_project("python3 -m venv .venv; .venv/bin/pip install -qe .");
    assert_tests_commit(&sandbox, None, ".venv/bin/greet", IGNORED_PYTHON_IMPORT);
}

#[test]
fn relocates_editable_install_of_uv_and_runs_setup() {
    let sandbox = create_python_project("uv sync");
    assert_tests_commit(&sandbox, Some("uv sync --frozen"), "uv run --frozen greet", IGNORED_PYTHON_IMPORT);
}

#[test]
fn relocates_editable_install_of_poetry() {
    let sandbox = create_python_project("poetry install");
    assert_tests_commit(&sandbox, Some("poetry install"), "poetry run greet", IGNORED_PYTHON_IMPORT);
}

#[test]
fn relocates_activated_environment_inside_and_outside_worktree() {
    for directory in ["repo/.venv", "environment"] {
        let mut sandbox =
            create_python_project(&format!("uv venv ../{directory}; uv pip install -p ../{directory} -e ."));
        let environment_directory = sandbox.parent_directory.join(directory);
        sandbox.environment[0].1.insert_str(0, &format!("{environment_directory}/bin:"));
        set_variable(&mut sandbox, "VIRTUAL_ENV", environment_directory.as_str());
        assert_tests_commit(&sandbox, None, "greet", IGNORED_PYTHON_IMPORT);
    }
}

#[test]
fn ignores_patch_that_reaches_cache_of_uv() {
    let sandbox = create_python_project("uv sync --link-mode hardlink");
    let command = "uv run --frozen greet";
    start_loop(&sandbox, Some("uv sync --frozen"), command);
    // The last `uv sync` shows that the patch has reached the cache through the hard link.
    let script = "uv add -q six; echo 'PATCHED = 1' >>$(echo .venv/lib/*/site-packages/six.py)
        echo 'from six import PATCHED' >>src/greet/__init__.py; rm -r .venv; uv sync -q";
    assert_passes_only_in_worktree(&sandbox, command, script);
    sandbox.commit_round_with_script("sed -i.old s/PATCHED/PY3/ src/greet/__init__.py; rm src/greet/*.old");
    sandbox.complete_loop();
}

#[test]
fn provides_version_from_git_tag() {
    let manifest = PYPROJECT
        .replace("'setuptools'", "'setuptools', 'setuptools-scm'")
        .replace("version = '1'", "dynamic = ['version']")
        + "[tool.setuptools_scm]\n";
    let sandbox = create_project(&[("pyproject.toml", &manifest), ("src/greet/__init__.py", PYTHON_SOURCE)]);
    sandbox
        .run_shell(
            "git add -A; git commit -qm Release; git tag v4.5.6; uv venv; uv pip install setuptools-scm",
        )
        .assert_success();
    // A checkout that git considers modified would add a date to the version.
    start_loop(
        &sandbox,
        None,
        r".venv/bin/python -m setuptools_scm | grep -E '^4\.5\.7\.dev[0-9]+\+g[0-9a-f]+$'",
    );
    sandbox.complete_loop();
}

#[test]
fn resolves_npm_and_pnpm_workspaces_in_checkout() {
    for (version, install_command, setup) in [
        ("*", "npm install --offline", "npm ci --offline"),
        ("workspace:*", "pnpm install", "CI=1 pnpm install --frozen-lockfile"),
    ] {
        let sandbox = create_project(&NODE_WORKSPACE);
        sandbox.write_file("pnpm-workspace.yaml", "packages: ['packages/*']\n");
        sandbox.write_file(
            "packages/app/package.json",
            &format!(r#"{{"name": "app", "dependencies": {{"greet": "{version}"}}}}"#),
        );
        sandbox.run_shell(install_command).assert_success();
        assert_tests_commit(&sandbox, Some(setup), "node packages/app", IGNORED_NODE_IMPORT);
    }
}

#[test]
fn resolves_symlinked_node_modules_in_checkout() {
    let sandbox = create_project(&NODE_WORKSPACE);
    let script =
        "mkdir ../shared; ln -s \"$PWD/packages/greet\" ../shared/greet; ln -s ../shared node_modules";
    sandbox.run_shell(script).assert_success();
    assert_tests_commit(&sandbox, None, "node packages/app", IGNORED_NODE_IMPORT);
}

#[test]
fn does_not_resolve_packages_that_builder_adds_to_worktree() {
    let sandbox = create_project(&[("index.js", "")]);
    start_loop(&sandbox, None, "node index.js");
    sandbox.write_file("node_modules/undeclared/index.js", "");
    sandbox.write_file("../home/node_modules/undeclared/index.js", "");
    assert_passes_only_in_worktree(&sandbox, "node index.js", "echo 'require(\"undeclared\")' >index.js");
}

#[test]
fn discards_cache_that_vitest_writes_in_node_modules() {
    let sandbox = create_project(&[("package.json", "{}"), ("greet.test.js", "test('greets', () => {});\n")]);
    sandbox.run_shell("mkdir node_modules; touch node_modules/.package-lock.json").assert_success();
    start_loop(
        &sandbox,
        None,
        "! test -e node_modules/.vite && vitest run --globals && test -d node_modules/.vite",
    );
    sandbox.complete_loop();
    assert!(!sandbox.root.join("node_modules/.vite").exists());
}

#[test]
fn ignores_exported_cargo_target_and_rebuilds_only_changed_crate() {
    let mut sandbox = create_project(&[
        (
            "Cargo.toml",
            "[package]\nname = 'greet'\nedition = '2021'\n[dependencies]\nstable.path = 'stable'\n",
        ),
        ("stable/Cargo.toml", "[package]\nname = 'stable'\nedition = '2021'\n"),
        ("stable/src/lib.rs", ""),
    ]);
    let target_directory = sandbox.parent_directory.join("tmp/target");
    set_variable(&mut sandbox, "CARGO_TARGET_DIR", target_directory.as_str());
    let command = "cargo test --lib 2>>../tmp/cargo.log";
    sandbox.run_shell("cargo test --lib").assert_success();
    start_loop(&sandbox, None, command);
    assert!(sandbox.read_file("../tmp/cargo.log").contains("Compiling stable"));
    assert_passes_only_in_worktree(&sandbox, command, "touch src/helper.rs; echo 'mod helper;' >>src/lib.rs");
    sandbox.run_shell("git add -f src/helper.rs; rm ../tmp/cargo.log").assert_success();
    sandbox.complete_loop();
    let log = sandbox.read_file("../tmp/cargo.log");
    assert!(log.contains("Compiling greet") && !log.contains("Compiling stable"), "{log}");
}

#[test]
fn builds_go_module_with_sibling_and_empty_caches() {
    let sandbox = create_project(&[
        ("go.mod", "module greet\ngo 1.21\nrequire sibling v0.0.0\nreplace sibling => ../sibling\n"),
        ("main.go", "package main\nimport _ \"sibling\"\nfunc main() {}\n"),
        ("../sibling/go.mod", "module sibling\n"),
        ("../sibling/sibling.go", "package sibling\n"),
    ]);
    let script = "printf 'package main\\nconst answer = 42\\n' >helper.go; echo 'var _ = answer' >>main.go";
    assert_tests_commit(&sandbox, None, "go run .", script);
}

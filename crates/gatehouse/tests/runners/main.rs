//! End-to-end tests with each supported test runner. `scripts/test-runners.sh` installs the runners and runs
//! this target, which `cargo test` omits.

mod checkout;
mod compiled;
mod javascript;
mod names;
mod python;
mod scripting;

use camino::Utf8Path;
use gate_testkit::sandbox::{PLAN, Sandbox};

const GATEHOUSE: &str = env!("CARGO_BIN_EXE_gatehouse");

fn get_tools_directory() -> String {
    std::env::var("GATEHOUSE_TEST_TOOLS").expect("`scripts/test-runners.sh` sets GATEHOUSE_TEST_TOOLS")
}

/// Creates a repository that contains `files`, with every runner on its `PATH`. Nothing is committed.
fn create_repository(files: &[(&str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::create_empty_directory(GATEHOUSE);
    // rustup would search for the toolchain in the sandbox's home directory.
    let toolchain_directory = Utf8Path::new(env!("CARGO")).parent().unwrap();
    let path_prefix = format!(
        "{}/bin:{}/runners/bin:{toolchain_directory}:",
        sandbox.parent_directory,
        get_tools_directory()
    );
    sandbox.environment[0].1.insert_str(0, &path_prefix);
    sandbox.environment.push(("TOOLS".into(), get_tools_directory()));
    // Java ignores `HOME`.
    sandbox
        .environment
        .push(("GRADLE_USER_HOME".into(), format!("{}/home/.gradle", sandbox.parent_directory)));
    sandbox.run_shell("git init -q; mkdir ../bin").assert_success();
    sandbox.write_file("docs/plan.md", PLAN);
    sandbox.write_file("src/lib.rs", "// greeter\n");
    sandbox.write_file(".gitignore", "node_modules\n.venv\n/vendor\ntarget\nbuild\n.yarn\n.pnp.*\n");
    files.iter().for_each(|(path, text)| sandbox.write_file(path, text));
    sandbox
}

/// Runs `install`, replaces only the reviewer in the config that it writes, and commits.
fn install_gatehouse(sandbox: &Sandbox) {
    sandbox
        .run_shell("git add -A; git commit -qm Begin; git checkout -qb feature; gatehouse install")
        .assert_success();
    let mut config: toml::Table = sandbox.read_file("gatehouse.toml").parse().unwrap();
    config.remove("reviewer");
    sandbox.write_config(&config.to_string());
    sandbox.run_shell("git add -A; git commit -qnm Configure").assert_success();
}

/// Creates a repository with `files`, runs `prepare_script` in it, and starts a loop with the detected checks.
fn start_project(files: &[(&str, &str)], prepare_script: &str) -> Sandbox {
    let sandbox = create_repository(files);
    sandbox.run_shell(prepare_script).assert_success();
    install_gatehouse(&sandbox);
    sandbox.run_gatehouse(&["start", "docs/plan.md"]).assert_success();
    sandbox
}

/// Commits the result of `script`, asserts that the stop refuses it with `expected_messages`, and reverts it.
#[track_caller]
fn assert_round_refused(sandbox: &Sandbox, script: &str, expected_messages: &[&str]) {
    sandbox.commit_round_with_script(script);
    let output = sandbox.run_stop_hook().assert_output_contains("ORACLE-0");
    assert_eq!(sandbox.get_status()["phase"], "implement");
    gate_testkit::sandbox::assert_contains_all(&output.get_combined_output(), expected_messages);
    sandbox.run_shell("git read-tree -u --reset HEAD~; git commit -qnm Revert").assert_success();
}

/// A project in which `answer()` returns 41. In the file at `test_path`, one line defines the passing test
/// `stable`, and one the test `computes`, which expects 42.
struct Scenario<'a> {
    files: &'a [(&'a str, &'a str)],
    prepare_script: &'a str,
    source_path: &'a str,
    test_path: &'a str,
    /// The case name of the test `stable`.
    stable_case: &'a str,
    /// Text that the config from `install` must contain.
    expected_config: &'a str,
}

impl Scenario<'_> {
    /// Asserts that a deleted test and a test that asserts nothing are refused, and that a fix completes.
    #[track_caller]
    fn assert_loop_outcomes(&self) -> Sandbox {
        let sandbox = start_project(self.files, self.prepare_script);
        gate_testkit::sandbox::assert_contains_all(
            &sandbox.read_file("gatehouse.toml"),
            &[self.expected_config],
        );
        let edit_file = |path, expression| format!("sed -i.old '{expression}' {path}; rm {path}.old");
        let fix_script = edit_file(self.source_path, "s/41/42/");
        let deletion_script = format!("{fix_script}; {}", edit_file(self.test_path, "/stable/d"));
        assert_round_refused(&sandbox, &deletion_script, &[&format!("`{}` is gone", self.stable_case)]);
        let tautology_script = edit_file(self.test_path, "/computes/s/[A-Za-z.:]*answer()/42/");
        assert_round_refused(&sandbox, &tautology_script, &["computes", "with the original test files"]);
        sandbox.run_shell(&fix_script).assert_success();
        sandbox.complete_loop();
        sandbox
    }
}

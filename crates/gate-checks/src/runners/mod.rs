//! Everything that is specific to a test runner, with one module for each, behind [`TestRunner`].
//!
//! A detected command reports individual cases if its runner can, continues after a failure, uses only
//! relative paths and leaves no daemon.

mod bats;
mod cargo;
mod ctest;
mod dotnet;
mod go;
mod gradle;
mod javascript;
mod make;
mod maven;
mod minitest;
mod nextest;
mod phpunit;
mod pytest;
mod python;
mod rspec;
mod ruby;
mod shell;
mod tree;
mod unittest;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{Check, ResultFormat};
use gate_core::settings::parse_criterion_id;
use gate_core::state::to_serialized_name;

use self::tree::{ProjectDirectory, ProjectTree};

const RUNNERS: &[&dyn TestRunner] = &[
    &cargo::Cargo,
    &nextest::Nextest,
    &pytest::Pytest,
    &unittest::Unittest,
    &go::Go,
    &javascript::JavaScript,
    &maven::Maven,
    &gradle::Gradle,
    &rspec::Rspec,
    &minitest::Minitest,
    &phpunit::Phpunit,
    &ctest::Ctest,
    &dotnet::Dotnet,
    &bats::Bats,
];

/// The test files that follow the same convention under every runner.
const COMMON_TEST_GLOBS: [&str; 3] =
    ["**/{test,tests,testdata,test-data,test_data}/**", "fixtures/**", "**/*.{snap,golden}"];

trait TestRunner: Sync {
    /// Returns a check for each project in `tree` that uses this runner.
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check>;

    /// Returns the commands that install the locked dependencies of the projects in `tree`.
    fn detect_setup(&self, _tree: &ProjectTree) -> Vec<String> {
        Vec::new()
    }

    /// Globs for tests, their helpers, fixtures and snapshots, and files that only configure the runner.
    fn get_test_file_globs(&self) -> &'static [&'static str];

    /// Narrows `command` to the test files `paths`, which are relative to its working directory and may have
    /// been deleted. Returns `None` if `command` is another runner's, or if a path may affect other tests.
    fn select_tests(&self, _command: &str, _paths: &[&Utf8Path]) -> Option<String> {
        None
    }

    /// Returns a form of `command` that reports cases, and its format, if `command` starts this runner.
    fn add_reporting(&self, _command: &str) -> Option<(String, ResultFormat)> {
        None
    }
}

/// Returns the check that runs `command` in `directory`. Outside the root, its name begins with the path.
fn create_check(directory: ProjectDirectory, name: &str, command: &str, format: ResultFormat) -> Check {
    let name = directory.path.iter().chain([name]).collect::<Vec<_>>().join("-");
    Check::new(&name, &shell::prefix_directory(directory.path, command), format)
}

/// Returns a setup command that runs `command` in `directory` and can be joined to others with `&&`.
fn create_setup(directory: ProjectDirectory, command: &str) -> String {
    let command = shell::prefix_directory(directory.path, command);
    if directory.is_root() { command } else { format!("({command})") }
}

/// Returns one check for each project at or below `root`, with unique names.
pub fn detect_checks(root: &Utf8Path) -> Vec<Check> {
    let tree = ProjectTree::read_files(root);
    let mut checks: Vec<Check> = Vec::new();
    for mut check in RUNNERS.iter().flat_map(|runner| runner.detect_checks(&tree)) {
        let base_name = check.name.clone();
        for number in 2.. {
            if checks.iter().all(|other| other.name != check.name) {
                break;
            }
            check.name = format!("{base_name}-{number}");
        }
        checks.push(check);
    }
    // A `test` target usually calls a runner, which would then run twice.
    if checks.is_empty() { make::Make.detect_checks(&tree) } else { checks }
}

/// Returns the command that installs the dependencies of the projects at or below `root`, from their lock
/// files.
pub fn detect_setup(root: &Utf8Path) -> Option<String> {
    let tree = ProjectTree::read_files(root);
    let mut commands = Vec::new();
    for command in RUNNERS.iter().flat_map(|runner| runner.detect_setup(&tree)) {
        if !commands.contains(&command) {
            commands.push(command);
        }
    }
    (!commands.is_empty()).then(|| commands.join(" && "))
}

/// Whether `path` is, by the convention of any runner, a test, a helper, a fixture, a snapshot or a file that
/// only configures the runner.
pub fn is_runner_test_file(path: &Utf8Path) -> bool {
    let runner_globs = RUNNERS.iter().flat_map(|runner| runner.get_test_file_globs());
    COMMON_TEST_GLOBS.iter().chain(runner_globs).any(|glob| fast_glob::glob_match(glob, path.as_str()))
}

/// Returns a check that runs the tests in `changed_test_paths` and as few others as its runner permits, with
/// the same case names as `check`. Returns `None` if the whole of `check` must run.
pub fn select_tests(check: &Check, changed_test_paths: &[Utf8PathBuf]) -> Option<Check> {
    let (directory, command) = shell::split_directory(&check.run);
    let paths: Vec<_> =
        changed_test_paths.iter().filter_map(|path| path.strip_prefix(&directory).ok()).collect();
    // Runners embed the paths in options that have their own quoting rules.
    let is_plain = |character: char| character.is_alphanumeric() || "/._-@+".contains(character);
    if paths.is_empty()
        || paths.iter().any(|path| !path.as_str().chars().all(is_plain))
        || matches!(check.format, ResultFormat::Exit | ResultFormat::Score)
    {
        return None;
    }
    let command = RUNNERS.iter().find_map(|runner| runner.select_tests(command, &paths))?;
    Some(Check { run: shell::prefix_directory(&directory, &command), ..check.clone() })
}

/// Returns the directory, relative to the root, in which `check` starts its runner.
pub fn find_working_directory(check: &Check) -> Utf8PathBuf {
    shell::split_directory(&check.run).0
}

/// Returns the option with which `check`, when it runs in `root`, would start a runner in watch mode.
pub fn find_watch_option(check: &Check, root: &Utf8Path) -> Option<String> {
    let (directory, command) = shell::split_directory(&check.run);
    javascript::find_watch_option(command, &root.join(directory))
}

/// Returns a notice, with the settings that would report cases, if `check` has only an exit code.
pub fn describe_exit_only_check(check: &Check) -> Option<String> {
    if check.format != ResultFormat::Exit || !check.gate {
        return None;
    }
    let (directory, command) = shell::split_directory(&check.run);
    // A sealed check's command may reveal its files.
    let suggestion =
        RUNNERS.iter().find_map(|runner| runner.add_reporting(command.trim())).filter(|_| !check.sealed);
    let remedy = match suggestion {
        Some((command, format)) => format!(
            "To read its cases, set run = {} and format = \"{}\"",
            toml::Value::from(shell::prefix_directory(&directory, &command)),
            to_serialized_name(format)
        ),
        None => {
            "If it runs tests, set format = \"junit\" and have it write a report to $GATEHOUSE_JUNIT, or \
                 format = \"tap\" if it prints TAP"
                .into()
        }
    };
    // A plan's `Check:` line has no format, so the settings must go into the config.
    let criterion_id = parse_criterion_id(&check.name);
    let location = match check.criteria == [criterion_id] {
        true => format!(", in a [[check]] with criteria = [{}]", toml::Value::from(criterion_id)),
        false => String::new(),
    };
    Some(format!(
        "Check `{}` has only an exit code, so no test is tracked by name. {remedy}{location}.",
        check.name
    ))
}

/// Returns `command` with `options` appended, if it is one simple command that starts `program`.
fn append_junit_options(command: &str, program: &str, options: &str) -> Option<(String, ResultFormat)> {
    (shell::is_simple_command(command) && shell::has_program(command, program))
        .then(|| (format!("{command} {options}"), ResultFormat::Junit))
}

fn are_all_matching(glob: &str, paths: &[&Utf8Path]) -> bool {
    paths.iter().all(|path| fast_glob::glob_match(glob, path.as_str()))
}

/// Returns a shell expansion to those of `paths` that exist.
fn format_existing_paths(paths: &[&Utf8Path]) -> String {
    let paths: Vec<_> = paths.iter().map(|path| format!("./{path}")).collect();
    format!("$(ls -d {} 2>/dev/null)", paths.join(" "))
}

//! `cargo test`.

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, create_check, nextest, shell};

const COMMAND: &str = "cargo test --workspace --no-fail-fast";

pub struct Cargo;

/// Returns the workspaces, and the packages outside any. Below the root, only those that have a test.
pub fn find_workspaces(tree: &ProjectTree) -> Vec<ProjectDirectory<'_>> {
    let is_workspace = |directory: ProjectDirectory| directory.read_text("Cargo.toml").contains("[workspace");
    let mut directories = tree.find_projects("Cargo.toml");
    directories.retain(|directory| {
        let includes_package = |workspace| is_workspace(workspace) && !is_excluded(workspace, *directory);
        let is_member = !is_workspace(*directory) && directory.list_ancestors().any(includes_package);
        directory.is_root() || (!is_member && directory.has_text("**/*.rs", "test]"))
    });
    directories
}

/// Whether the `exclude` list of `workspace` covers `package`, whose tests `--workspace` then omits.
fn is_excluded(workspace: ProjectDirectory, package: ProjectDirectory) -> bool {
    let manifest: toml::Table = workspace.read_text("Cargo.toml").parse().unwrap_or_default();
    let paths = manifest.get("workspace").and_then(|table| table.get("exclude")?.as_array());
    let covers_package =
        |path: &str| package.path.starts_with(workspace.path.join(path.trim_start_matches("./")));
    paths.into_iter().flatten().filter_map(toml::Value::as_str).any(covers_package)
}

impl TestRunner for Cargo {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let directories = find_workspaces(tree).into_iter().filter(|directory| !nextest::is_used(*directory));
        directories
            .map(|directory| create_check(directory, "cargo", COMMAND, ResultFormat::Libtest))
            .collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        command.contains("cargo test").then(|| (command.to_owned(), ResultFormat::Libtest))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/tests.rs"]
    }

    /// Selects only a single integration test: among several, one compile error would stop the others.
    fn select_tests(&self, command: &str, paths: &[&Utf8Path]) -> Option<String> {
        let [path] = paths else { return None };
        let test_directory = path.parent().filter(|directory| directory.ends_with("tests"))?;
        let name = path.file_name()?.strip_suffix(".rs")?;
        let manifest = test_directory.with_file_name("Cargo.toml");
        let is_supported_word =
            |word| COMMAND.split(' ').chain(["--locked", "--all-features"]).any(|known| known == word);
        // A manifest that lists its test targets may give them other names.
        let condition = format!(
            "test -e ./{path} && test -e ./{manifest} && ! grep -qE '^(\\[\\[test|autotests)' ./{manifest}"
        );
        (command.starts_with("cargo test")
            && shell::is_simple_command(command)
            && shell::list_words(command).all(is_supported_word))
        .then(|| format!("{} $({condition} && echo --test={name})", command.trim_end()))
    }
}

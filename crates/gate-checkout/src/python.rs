//! Finds the Python environments outside the worktree that have the project installed as editable.

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::process::{ProcessLimits, capture_output, create_command};

const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
/// Prints `sys.path`, and the parent of each package that a setuptools finder maps.
const IMPORT_PATH_SCRIPT: &str = r#"
import sys
paths = sys.path[1:]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        paths += [path.rpartition("/")[0] for path in getattr(module, "MAPPING", {}).values()]
print(*paths, sep="\n")
"#;

/// Returns the lines that `program` prints in `root`, or none if it is missing or fails. A program inside
/// the worktree is not run, because this happens outside the sandbox.
fn query_paths(root: &Utf8Path, program: &str, arguments: &[&str]) -> Vec<Utf8PathBuf> {
    let Some(program) = which::which(program).ok().filter(|path| !path.starts_with(root)) else {
        return Vec::new();
    };
    let mut command = create_command(program);
    command.args(arguments).current_dir(root).env_remove("PYTHONPATH");
    let output = capture_output(&mut command, b"", ProcessLimits::with_delayed_cleanup(QUERY_TIMEOUT));
    let stdout = output.ok().filter(|output| output.exit_reason.is_success()).map(|output| output.stdout);
    String::from_utf8_lossy(&stdout.unwrap_or_default()).lines().map(Utf8PathBuf::from).collect()
}

/// Poetry names its environment after the project's path, so in the checkout it finds only a `.venv`.
pub fn find_poetry_environment(root: &Utf8Path) -> Option<Utf8PathBuf> {
    if !root.join("poetry.lock").is_file() || root.join(".venv").symlink_metadata().is_ok() {
        return None;
    }
    let path = query_paths(root, "poetry", &["env", "info", "--path", "--no-plugins"]).pop()?;
    path.join("pyvenv.cfg").is_file().then_some(path)
}

/// Lists the directories of the worktree, relative to `root`, from which the `python3` on `PATH` imports.
pub fn list_imported_directories(root: &Utf8Path) -> Vec<Utf8PathBuf> {
    if !["pyproject.toml", "setup.py"].iter().any(|name| root.join(name).is_file()) {
        return Vec::new();
    }
    let paths = query_paths(root, "python3", &["-B", "-c", IMPORT_PATH_SCRIPT]);
    paths.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect()
}

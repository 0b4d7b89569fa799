//! The environment variables that make tools use the checkout instead of the worktree.

use std::ffi::OsString;

use camino::Utf8Path;
use gate_os::environment::{find_user_directory, read_path_variable, read_variable};

use crate::{Checkout, InputCapture};

/// Variables whose paths select the code or the tools that a check loads.
const RELOCATED_VARIABLES: &str = "PATH PYTHONPATH VIRTUAL_ENV CONDA_PREFIX UV_PROJECT_ENVIRONMENT NODE_PATH NODE_OPTIONS \
    GOPATH GOWORK GOBIN CLASSPATH RUBYLIB BUNDLE_GEMFILE BUNDLE_PATH PERL5LIB LD_LIBRARY_PATH DYLD_LIBRARY_PATH PWD";
/// Each variable that moves cargo's output, with its key in cargo's config.
const CARGO_OUTPUT_SETTINGS: [(&str, &str); 3] = [
    ("CARGO_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_TARGET_DIR", "target-dir"),
    ("CARGO_BUILD_BUILD_DIR", "build-dir"),
];

pub fn list_checkout_variables(checkout: &Checkout, capture: &InputCapture) -> Vec<(OsString, OsString)> {
    let (root, mut relocation) = (checkout.get_root(), capture.relocation.clone());
    relocation.0.extend(checkout.relocation.0.clone());
    let read_relocated = |name| read_variable(name).map(|value| relocation.relocate_text(&value));
    let mut variables: Vec<_> = RELOCATED_VARIABLES
        .split_whitespace()
        .filter_map(|name| Some((name, read_relocated(name)?)))
        .collect();
    if !capture.python_paths.is_empty() {
        let paths = capture.python_paths.iter().map(|path| root.join(path).into_string());
        variables
            .push(("PYTHONPATH", paths.chain(read_relocated("PYTHONPATH")).collect::<Vec<_>>().join(":")));
    }
    // Cargo validates a shared target directory by mtime, whichever tree it was built from.
    let cargo_home = find_user_directory(read_path_variable, "CARGO_HOME", ".cargo");
    let cargo_config = cargo_home.and_then(|home| std::fs::read_to_string(home.join("config.toml")).ok());
    for (name, key) in CARGO_OUTPUT_SETTINGS {
        let value = read_relocated(name);
        if value.is_some() || cargo_config.as_ref().is_some_and(|config| config.contains(key)) {
            let is_inside =
                |value: &String| Utf8Path::new(value).is_relative() || Utf8Path::new(value).starts_with(root);
            variables.push((name, value.filter(is_inside).unwrap_or_else(|| root.join("target").into())));
        }
    }
    // uv installs hard links to its cache, so an edit in the worktree's `.venv` changes the user's cache.
    variables.push(("UV_CACHE_DIR", checkout.get_cache_directory().join("uv").into()));
    variables.push(("UV_LINK_MODE", "copy".into()));
    // Poetry would otherwise create an environment outside the checkout, which no snapshot contains.
    variables.push(("POETRY_VIRTUALENVS_IN_PROJECT", "true".into()));
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

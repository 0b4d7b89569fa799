//! Environment variables and the directories that they name.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};

/// Returns the value of the variable `name`, or `None` if it is unset, empty or not UTF-8.
pub fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Returns the value of the variable `name` as a path. An unset `HOME` falls back to the user database.
pub fn read_path_variable(name: &str) -> Option<PathBuf> {
    if name == "HOME" { std::env::home_dir() } else { std::env::var_os(name).map(PathBuf::from) }
}

/// Returns the directory that `variable` names, or else `default` under `HOME`. Both variables are read
/// through `get_variable`. Returns `None` if neither is set or the path is not UTF-8.
pub fn find_user_directory<T: Into<PathBuf>>(
    get_variable: impl Fn(&str) -> Option<T>,
    variable: &str,
    default: &str,
) -> Option<Utf8PathBuf> {
    let get_path = |name| get_variable(name).map(T::into).filter(|path| !path.as_os_str().is_empty());
    get_path(variable).or_else(|| Some(get_path("HOME")?.join(default)))?.try_into().ok()
}

/// Returns an XDG base directory. Ignores `variable` unless its value is an absolute UTF-8 path.
pub fn get_user_directory(variable: &str, default: &str) -> Option<Utf8PathBuf> {
    let is_valid = |path: &PathBuf| path.is_absolute() && path.to_str().is_some();
    let get_variable =
        |name: &str| read_path_variable(name).filter(|path| name != variable || is_valid(path));
    find_user_directory(get_variable, variable, default)
}

/// Returns the directory that contains the anchors, the checkouts and the debug log.
pub fn get_state_directory() -> Option<Utf8PathBuf> {
    Some(get_user_directory("XDG_STATE_HOME", ".local/state")?.join("gatehouse"))
}

/// Returns the directory that replaces a read-only state directory. `XDG_CACHE_HOME` is ignored, because
/// Gemini CLI's macOS sandbox allows writes to `~/.cache` by that name.
pub fn get_fallback_state_directory() -> Option<Utf8PathBuf> {
    let home = Utf8PathBuf::try_from(read_path_variable("HOME")?).ok().filter(|home| home.is_absolute())?;
    Some(home.join(".cache/gatehouse"))
}

/// Returns whether `error` shows that a path is read-only for this process.
pub fn is_read_only_error(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

/// Creates `state_directory` and calls `write_files` with it, or with the fallback if it is read-only.
pub fn write_in_state_directory<T>(
    state_directory: &Utf8Path,
    write_files: impl Fn(&Utf8Path) -> io::Result<T>,
) -> io::Result<T> {
    let write_in =
        |directory: &Utf8Path| std::fs::create_dir_all(directory).and_then(|()| write_files(directory));
    write_in(state_directory).or_else(|error| match get_fallback_state_directory() {
        Some(fallback_directory) if is_read_only_error(&error) => {
            write_in(&fallback_directory).map_err(|_| error)
        }
        _ => Err(error),
    })
}

pub fn get_current_directory() -> Result<Utf8PathBuf> {
    Utf8PathBuf::try_from(std::env::current_dir()?).context("the current directory's path is not UTF-8")
}

//! Retains the part of a cargo target directory that cargo itself validates. No other build output
//! survives a run, because no tool would notice that it is stale.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::removal::remove_entry;

const TARGET_MARKER: &str = ".rustc_info.json";
/// Marks a profile's directory, such as `target/debug` or `target/x86_64-unknown-linux-gnu/debug`.
const PROFILE_MARKER: &str = ".cargo-lock";
const VALIDATED_DIRECTORIES: [&str; 5] = [".fingerprint", "build", "deps", "examples", "incremental"];
/// The maximum number of directories between a target directory and a profile's content.
const MAX_PROFILE_DEPTH: usize = 3;

pub fn is_cargo_target(path: &Path) -> bool {
    !path.is_symlink() && path.join(TARGET_MARKER).is_file()
}

pub fn prune_cargo_target(path: &Path) -> Result<()> {
    prune_directory(path, MAX_PROFILE_DEPTH)
}

fn prune_directory(directory: &Path, remaining_depth: usize) -> Result<()> {
    let is_profile = directory.join(PROFILE_MARKER).exists();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let has_name_in = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
        match entry.file_type()?.is_dir() {
            true if is_profile && has_name_in(&VALIDATED_DIRECTORIES) => {}
            true if !is_profile && remaining_depth > 0 => {
                prune_directory(&entry.path(), remaining_depth - 1)?;
                // This succeeds only if the directory contained no profile.
                let _ = fs::remove_dir(entry.path());
            }
            false if has_name_in(&[TARGET_MARKER, PROFILE_MARKER, "CACHEDIR.TAG"]) => {}
            _ => remove_entry(&entry.path())?,
        }
    }
    Ok(())
}

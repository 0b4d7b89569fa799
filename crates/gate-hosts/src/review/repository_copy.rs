//! The copy of the repository that an agent client reads. It contains no ignored or sealed file, so that
//! neither a secret nor a sealed case can be quoted in a response.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::layout::WorktreeLayout;
use gate_git::GitRepository;

use super::{ModelRequest, ReviewDirectory};

const COPY_DIRECTORY: &str = "tree";

/// The version of the repository that a client reads.
#[derive(Clone, Copy, Debug)]
pub enum RepositorySource<'a> {
    Commit(&'a WorktreeLayout, &'a str),
    /// The worktree's files that are not ignored, with their uncommitted changes.
    Worktree,
}

impl ReviewDirectory {
    /// Copies the repository of `request` into this directory, and returns the root of the copy.
    pub fn copy_repository(&self, request: &ModelRequest) -> io::Result<Utf8PathBuf> {
        let copy_root = self.as_path().join(COPY_DIRECTORY);
        fs::create_dir(&copy_root)?;
        match request.source {
            RepositorySource::Commit(layout, commit) => {
                GitRepository::new(layout.clone()).export_commit(commit, &copy_root)
            }
            RepositorySource::Worktree => copy_worktree(request.root, copy_root.as_std_path()),
        }
        .map_err(|error| io::Error::other(format!("cannot copy {}: {error:#}", request.root)))?;
        let sealed_paths = request.sealed_paths.iter().map(|path| copy_root.as_std_path().join(path));
        self.sanitize_directory(copy_root.as_std_path(), &sealed_paths.collect::<Vec<_>>())?;
        Ok(copy_root)
    }

    /// Removes `sealed_paths`, replaces each symlink with a text file that names its target, and renames
    /// the files that a client would load as instructions.
    fn sanitize_directory(&self, directory: &Path, sealed_paths: &[PathBuf]) -> io::Result<()> {
        for entry in fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()? {
            let (path, file_type) = (entry.path(), entry.file_type()?);
            if file_type.is_dir() {
                self.sanitize_directory(&path, sealed_paths)?;
            } else if sealed_paths.iter().any(|sealed_path| path.starts_with(sealed_path)) {
                fs::remove_file(&path)?;
            } else if file_type.is_symlink() {
                let description = format!("A link to {}\n", path.read_link()?.display());
                fs::remove_file(&path)?;
                fs::write(&path, description)?;
            }
        }
        // This is a separate pass, because a rename may replace an entry that the first has yet to visit.
        for entry in fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_file() && self.is_autoloaded(&entry.file_name().to_string_lossy()) {
                fs::rename(entry.path(), entry.path().with_added_extension("quoted"))?;
            }
        }
        Ok(())
    }
}

/// Copies the files of the worktree at `root` that are not ignored, including those of nested repositories.
fn copy_worktree(root: &Utf8Path, destination: &Path) -> Result<()> {
    let args = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let stdout = gate_git::run_for_output(&mut gate_git::build_user_command(root, &args), b"")?;
    let canonical_root = root.canonicalize()?;
    for name in stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes) {
        let (source, target) = (canonical_root.join(name), destination.join(name));
        // A tracked file may be deleted, or behind a symlink that has replaced its directory.
        let has_real_parent =
            source.parent().is_some_and(|parent| parent.canonicalize().is_ok_and(|path| path == parent));
        let Some(metadata) = source.symlink_metadata().ok().filter(|_| has_real_parent) else { continue };
        fs::create_dir_all(target.parent().unwrap_or(destination))?;
        if metadata.is_file() {
            fs::copy(&source, &target).with_context(|| source.display().to_string())?;
        } else if metadata.is_symlink() && !target.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, &target)?;
        } else if metadata.is_dir() && source.join(".git").exists() {
            copy_worktree(&Utf8PathBuf::try_from(source)?, &target)?;
        }
    }
    Ok(())
}

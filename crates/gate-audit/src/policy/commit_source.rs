//! Reads config files from a commit, so that no file in the worktree can stand in for one.

use anyhow::{Context, Result, ensure};
use camino::Utf8Path;
use gate_core::config_layers::ConfigSource;
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_git::GitRepository;

use super::NamedCommit;

pub struct CommitSource<'a> {
    pub git: &'a GitRepository,
    pub commit: &'a NamedCommit,
    /// Whether a file outside the repository reads as empty, instead of being an error.
    pub skips_outside_files: bool,
}

fn is_outside_repository(path: &Utf8Path) -> bool {
    path.is_absolute() || path.starts_with("..") || path.starts_with("~")
}

/// Reads `path` in `commit`, or in the commit of a submodule that `commit` pins.
fn read_committed_file(git: &GitRepository, commit: &str, path: &Utf8Path) -> Result<Option<Vec<u8>>> {
    for ancestor in path.ancestors().filter(|ancestor| !ancestor.as_str().is_empty()) {
        match git.find_entry(commit, ancestor.as_std_path())? {
            Some(entry) if ancestor == path => return git.read_blob(&entry.id.to_string()).map(Some),
            Some(entry) if entry.is_gitlink() => {
                let (id, mut submodules) =
                    (entry.id.to_string(), git.list_initialized_submodules()?.into_iter());
                let (_, submodule) = submodules
                    .find(|(submodule_path, submodule)| {
                        submodule_path == ancestor && submodule.has_commit(&id)
                    })
                    .with_context(|| {
                        format!("initialize the submodule {ancestor}, and fetch its commit {id}")
                    })?;
                return read_committed_file(&submodule, &id, path.strip_prefix(ancestor)?);
            }
            _ => {}
        }
    }
    Ok(None)
}

impl CommitSource<'_> {
    fn read_committed_text(&self, path: &Utf8Path) -> Result<Option<String>> {
        if is_outside_repository(path) {
            ensure!(
                self.skips_outside_files,
                "it is outside the repository, and a commit's policy is read from that commit alone. Commit the \
                 file, or pass it with --policy-file"
            );
            return Ok(Some(String::new()));
        }
        let Some(content) = read_committed_file(self.git, &self.commit.id, path)? else { return Ok(None) };
        ensure!(content.len() as u64 <= MAX_DOCUMENT_BYTES, "it is larger than {MAX_DOCUMENT_BYTES} bytes");
        Ok(Some(String::from_utf8(content).ok().context("it is not UTF-8")?))
    }
}

impl ConfigSource for CommitSource<'_> {
    fn read_text(&self, path: &Utf8Path) -> Result<Option<String>, String> {
        self.read_committed_text(path).map_err(|error| format!("{error:#}"))
    }

    fn format_name(&self, path: &Utf8Path) -> String {
        if is_outside_repository(path) { path.to_string() } else { format!("{}:{path}", self.commit.name) }
    }
}

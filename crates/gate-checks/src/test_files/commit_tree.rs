//! Reads the files of one commit.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_git::{GitRepository, build_command, run_search};

pub struct CommitTree<'a> {
    git: &'a GitRepository,
    commit: &'a str,
}

impl<'a> CommitTree<'a> {
    pub fn new(git: &'a GitRepository, commit: &'a str) -> Self {
        Self { git, commit }
    }

    /// Whether `path` is a file or a directory.
    pub fn has_entry(&self, path: &Utf8Path) -> Result<bool> {
        Ok(self.git.find_entry_id(self.commit, path)?.is_some())
    }

    /// Returns the content of the file at `path`, decoded lossily and without a BOM.
    pub fn read_text(&self, path: &Utf8Path) -> Result<Option<String>> {
        if path.as_str().is_empty() {
            return Ok(None);
        }
        let entry = self.git.find_entry(self.commit, path.as_std_path())?;
        let Some(entry) = entry.filter(|entry| !entry.is_gitlink()) else { return Ok(None) };
        let content = self.git.read_blob(&entry.id.to_string())?;
        Ok(Some(String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').to_owned()))
    }

    /// Lists the paths of the entries of `directory`, or none if it is not a directory.
    pub fn list_children(&self, directory: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
        let id = if directory.as_str().is_empty() {
            Some(self.git.get_tree_id(self.commit)?)
        } else if self.git.find_entry(self.commit, directory.as_std_path())?.is_some() {
            None
        } else {
            self.git.find_entry_id(self.commit, directory)?
        };
        let Some(id) = id else { return Ok(Vec::new()) };
        let tree = self.git.open_repository()?.find_tree(self.git.parse_oid(&id)?)?;
        Ok(tree.iter().map(|entry| directory.join(&*String::from_utf8_lossy(entry.name_bytes()))).collect())
    }

    /// Lists the files under `directory`, recursively.
    pub fn list_files(&self, directory: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
        let pathspec = if directory.as_str().is_empty() { "." } else { directory.as_str() };
        let output =
            self.git.run_command(&["ls-tree", "-r", "-z", "--name-only", self.commit, "--", pathspec])?;
        Ok(String::from_utf8_lossy(&output).split_terminator('\0').map(Utf8PathBuf::from).collect())
    }

    /// Lists the text files that contain one of `literals`.
    pub fn search_files(&self, literals: &[&str]) -> Result<Vec<Utf8PathBuf>> {
        let arguments =
            ["grep", "--no-color", "--no-recurse-submodules", "-lIzF", "-f", "-", self.commit, "--"];
        let mut command = build_command(self.git.get_layout(), &arguments);
        let output = run_search(&mut command, literals.join("\n").as_bytes())?;
        let output = String::from_utf8_lossy(&output);
        let paths = output.split_terminator('\0').filter_map(|record| record.split_once(':'));
        Ok(paths.map(|(_, path)| path.into()).collect())
    }
}

/// Resolves `path` against `directory`, both relative to the repository root. Returns `None` if the result
/// is outside the repository.
pub fn resolve_path(directory: &Utf8Path, path: &str) -> Option<Utf8PathBuf> {
    let mut resolved = directory.to_owned();
    for component in Utf8Path::new(path).components() {
        match component.as_str() {
            "." => {}
            "/" => return None,
            ".." => resolved.pop().then_some(())?,
            name => resolved.push(name),
        }
    }
    Some(resolved)
}

pub fn get_parent(path: &Utf8Path) -> &Utf8Path {
    path.parent().unwrap_or("".into())
}

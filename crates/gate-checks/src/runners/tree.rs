//! The files of a repository, as detection reads them.

use std::collections::BTreeSet;
use std::fs;

use camino::{Utf8Path, Utf8PathBuf};

/// A manifest below one of these directories is sample data or another party's code, not a project.
const EXCLUDED_DIRECTORIES: &str = "__fixtures__ __tests__ bench benches benchmarks demo demos doc docs \
    example examples external fixture fixtures fuzz sample samples template templates testdata third-party \
    third_party vendor";
const TEST_DIRECTORIES: [&str; 3] = ["spec", "test", "tests"];

/// The files below `root` that are neither hidden, ignored, nor in another repository or an environment.
pub struct ProjectTree {
    root: Utf8PathBuf,
    files: BTreeSet<Utf8PathBuf>,
}

impl ProjectTree {
    pub fn read_files(root: &Utf8Path) -> Self {
        let is_foreign = |entry: &ignore::DirEntry| {
            let contains = |name| entry.path().join(name).exists();
            entry.file_type().is_some_and(|file_type| file_type.is_dir())
                && (entry.file_name() == "node_modules" || contains(".git") || contains("pyvenv.cfg"))
        };
        let entries = ignore::WalkBuilder::new(root)
            .ignore(false)
            .parents(false)
            .require_git(false)
            .filter_entry(move |entry| !is_foreign(entry))
            .build();
        let files = (entries.flatten().filter(|entry| entry.path().is_file()))
            .filter_map(|entry| Some(Utf8Path::from_path(entry.path().strip_prefix(root).ok()?)?.to_owned()));
        Self { root: root.to_owned(), files: files.collect() }
    }

    pub fn get_root(&self) -> ProjectDirectory<'_> {
        ProjectDirectory { tree: self, path: Utf8Path::new("") }
    }

    /// Returns each directory that has a file whose name matches `name_glob`, parents first.
    pub fn find_directories(&self, name_glob: &str) -> Vec<ProjectDirectory<'_>> {
        let matching_files = (self.files.iter())
            .filter(|path| path.file_name().is_some_and(|name| fast_glob::glob_match(name_glob, name)));
        let paths: BTreeSet<_> = matching_files.filter_map(|path| path.parent()).collect();
        let directories = paths.into_iter().map(|path| ProjectDirectory { tree: self, path });
        directories.filter(|directory| !directory.is_below(EXCLUDED_DIRECTORIES.split_whitespace())).collect()
    }

    /// Like `find_directories`, without those in a test directory, where a manifest is a fixture.
    pub fn find_projects(&self, manifest_glob: &str) -> Vec<ProjectDirectory<'_>> {
        let mut directories = self.find_directories(manifest_glob);
        directories.retain(|directory| !directory.is_below(TEST_DIRECTORIES));
        directories
    }

    /// Like `find_projects`, without those inside another of them.
    pub fn find_outermost_projects(&self, manifest_glob: &str) -> Vec<ProjectDirectory<'_>> {
        let mut directories = self.find_projects(manifest_glob);
        directories.dedup_by(|directory, previous| previous.contains_directory(*directory));
        directories
    }
}

/// A directory of a `ProjectTree`.
#[derive(Clone, Copy)]
pub struct ProjectDirectory<'a> {
    pub tree: &'a ProjectTree,
    /// Relative to the root, for which it is empty.
    pub path: &'a Utf8Path,
}

impl<'a> ProjectDirectory<'a> {
    pub fn is_root(self) -> bool {
        self.path.as_str().is_empty()
    }

    fn is_below<'n>(self, names: impl IntoIterator<Item = &'n str>) -> bool {
        names.into_iter().any(|name| self.path.iter().any(|component| component == name))
    }

    pub fn contains_directory(self, other: Self) -> bool {
        other.path.starts_with(self.path)
    }

    /// Returns this directory and each of its parents, up to the root.
    pub fn list_ancestors(self) -> impl Iterator<Item = Self> {
        self.path.ancestors().map(move |path| Self { path, ..self })
    }

    /// Returns `path`, which is relative to the root, relative to this directory, or `None` if it is outside.
    pub fn to_relative_path(self, path: &'a Utf8Path) -> Option<&'a Utf8Path> {
        path.strip_prefix(self.path).ok()
    }

    /// Whether the file `name` exists, even if it is hidden or ignored.
    pub fn has_file(self, name: &str) -> bool {
        self.tree.root.join(self.path).join(name).is_file()
    }

    /// Whether the file `name` exists and is not ignored, so that a checkout has it too.
    pub fn has_source_file(self, name: &str) -> bool {
        self.tree.files.contains(&self.path.join(name))
    }

    /// Returns the text of the file `name`, which is empty if the file cannot be read.
    pub fn read_text(self, name: impl AsRef<Utf8Path>) -> String {
        let bytes = fs::read(self.tree.root.join(self.path).join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
    }

    /// Returns the files that match `glob`. Both are relative to this directory.
    pub fn find_files(self, glob: &str) -> impl Iterator<Item = &'a Utf8Path> {
        (self.tree.files.range(self.path.to_owned()..))
            .map_while(move |path| self.to_relative_path(path))
            .filter(move |path| fast_glob::glob_match(glob, path.as_str()))
    }

    pub fn has_match(self, glob: &str) -> bool {
        self.find_files(glob).next().is_some()
    }

    /// Whether a file that matches `glob` contains `text`.
    pub fn has_text(self, glob: &str, text: &str) -> bool {
        self.find_files(glob).any(|path| self.read_text(path).contains(text))
    }
}

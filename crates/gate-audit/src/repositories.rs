//! Opens and names the repositories of an audit, which may be bare.

use std::collections::{BTreeSet, HashMap};

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::layout::WorktreeLayout;
use gate_git::GitRepository;
use gate_os::disk;

#[derive(Clone)]
pub struct NamedRepository {
    /// The last components of `path`, so that exports contain no local absolute paths.
    pub name: String,
    pub path: Utf8PathBuf,
}

/// Returns the last `length` components of `path`.
fn get_path_suffix(path: &Utf8Path, length: usize) -> &str {
    path.as_str()
        .rmatch_indices('/')
        .nth(length - 1)
        .map_or(path.as_str(), |(offset, _)| &path.as_str()[offset + 1..])
}

impl NamedRepository {
    pub fn from_path(path: &Utf8Path) -> Self {
        Self { name: get_path_suffix(path, 1).into(), path: path.into() }
    }

    /// Names each distinct path in `paths` by its shortest unique suffix. The paths must be absolute.
    pub fn from_paths(paths: &[Utf8PathBuf]) -> Vec<Self> {
        let mut seen_paths = BTreeSet::new();
        let roots = paths.iter().map(|path| path.parent().filter(|_| path.ends_with(".git")).unwrap_or(path));
        let roots: Vec<_> = roots.filter(|path| seen_paths.insert(*path)).collect();
        fn list_suffixes(path: &Utf8Path) -> impl Iterator<Item = &str> {
            (1..=path.components().count()).map(move |length| get_path_suffix(path, length))
        }
        let mut suffix_counts: HashMap<&str, usize> = HashMap::new();
        for suffix in roots.iter().copied().flat_map(list_suffixes) {
            *suffix_counts.entry(suffix).or_default() += 1;
        }
        let to_named = |path: &Utf8Path| Self {
            name: list_suffixes(path)
                .find(|suffix| suffix_counts[suffix] == 1)
                .unwrap_or(path.as_str())
                .into(),
            path: path.into(),
        };
        roots.iter().copied().map(to_named).collect()
    }

    /// Returns the bare repository that is or contains `directory`, unless a worktree is closer.
    pub fn find_enclosing_bare(directory: &Utf8Path) -> Option<Self> {
        let repository = git2::Repository::discover(directory).ok().filter(git2::Repository::is_bare)?;
        Some(Self::from_path(&disk::resolve_path(Utf8Path::from_path(repository.path())?)))
    }

    pub(crate) fn open_git(&self) -> GitRepository {
        let create_bare_layout =
            || WorktreeLayout::new(self.path.clone(), self.path.clone(), self.path.clone());
        GitRepository::new(gate_store::find_layout(self.path.clone()).unwrap_or_else(create_bare_layout))
    }
}

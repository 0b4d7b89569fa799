//! Resolves operands to absolute paths.

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};

use crate::shell::{Shell, VirtualFile};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

pub const MAX_PATH_BYTES: usize = 4096;

/// Removes the `.` and `..` components of `path` lexically, without resolving symlinks.
pub fn normalize_path(path: &Utf8Path) -> Utf8PathBuf {
    let mut normalized = Utf8PathBuf::with_capacity(path.as_str().len());
    for component in path.components() {
        match component {
            Utf8Component::ParentDir => drop(normalized.pop()),
            Utf8Component::CurDir => {}
            other => normalized.push(other),
        }
    }
    normalized
}

pub fn get_base_name(operand: &str) -> &str {
    operand.trim_end_matches('/').rsplit('/').next().unwrap_or(operand)
}

pub fn join_path(directory: &str, name: &str) -> String {
    if directory.is_empty() || name.starts_with('/') {
        name.to_owned()
    } else {
        format!("{}/{name}", directory.trim_end_matches('/'))
    }
}

impl Shell<'_> {
    pub fn to_absolute_path(&self, operand: &str) -> String {
        if operand.starts_with(UNKNOWN_TEXT) {
            operand.to_owned()
        } else {
            join_path(self.get_cwd(), operand)
        }
    }

    /// Returns the git directory that all worktrees share.
    pub fn get_git_common_dir(&self) -> &Utf8Path {
        let git_dir = self.context.git_dir;
        git_dir
            .parent()
            .filter(|directory| directory.ends_with("worktrees"))
            .and_then(Utf8Path::parent)
            .unwrap_or(git_dir)
    }

    /// Returns the absolute path of `operand`, following links in `virtual_files`, or `None` if it is
    /// unknown.
    pub fn resolve_path(&self, operand: &str) -> Option<Utf8PathBuf> {
        self.resolve_links(operand, true)
    }

    pub fn resolve_normalized_path(&self, operand: &str) -> Option<Utf8PathBuf> {
        self.resolve_path(operand).map(|path| normalize_path(&path))
    }

    pub fn resolve_links(&self, operand: &str, follows_final_link: bool) -> Option<Utf8PathBuf> {
        let absolute = (!operand.is_empty() && operand.len() < MAX_PATH_BYTES)
            .then(|| self.to_absolute_path(operand))?;
        let mut components = Utf8Path::new(as_known_text(&absolute)?).components().peekable();
        let mut path = Utf8PathBuf::with_capacity(absolute.len());
        while let Some(component) = components.next() {
            path.push(component);
            if self.has_virtual_links
                && (follows_final_link || components.peek().is_some())
                && let Some(VirtualFile::Link(target)) = self.virtual_files.get(&normalize_path(&path))
            {
                path.clone_from(target);
            }
        }
        Some(path).filter(|path| path.as_str().len() < MAX_PATH_BYTES)
    }

    /// Approximates `operand`, which has a known prefix and unknown parts. A component such as `round-$N`
    /// resolves to the highest-numbered existing entry. Any other unknown part becomes `*`.
    pub fn infer_path(&mut self, operand: &str) -> Option<String> {
        let absolute = Some(self.to_absolute_path(operand))
            .filter(|path| path.starts_with('/') && path.len() < MAX_PATH_BYTES)?;
        let mut path = String::from("/");
        for name in absolute.split('/').filter(|name| !name.is_empty()) {
            let mut name = name.to_owned();
            if let Some(prefix) = name.strip_suffix(UNKNOWN_TEXT).filter(|prefix| prefix.ends_with('-')) {
                let parse_numeric_suffix =
                    |entry: String| Some((entry.strip_prefix(prefix)?.parse::<u32>().ok()?, entry));
                name = self
                    .list_directory(&path)
                    .into_iter()
                    .filter_map(parse_numeric_suffix)
                    .max()
                    .map_or(name.clone(), |highest| highest.1);
            }
            path = join_path(&path, &name.replace(UNKNOWN_TEXT, "*"));
        }
        Some(path)
    }
}

//! Evaluates globs and recursive directory searches. Large results are restricted to watched paths.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use crate::limit::MAX_EXPANDED_WORDS;
use crate::paths::{MAX_PATH_BYTES, join_path};
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, FileKind, pattern};

/// The maximum number of paths that `list_watched_paths` visits.
const MAX_VISITED_PATHS: usize = 20_000;

impl Shell<'_> {
    /// Returns the existing paths that match `glob`, or none if `glob` is unknown. Above `MAX_EXPANDED_WORDS`
    /// matches, paths that overlap no watched path are replaced by one `UNKNOWN_TEXT`.
    pub fn expand_glob(&mut self, glob: &str) -> Vec<String> {
        if as_known_text(glob).is_none() || glob.len() > MAX_PATH_BYTES {
            return Vec::new();
        }
        let includes_hidden = self.get_assigned_value("shopt dotglob").is_some();
        let mut paths = vec![if glob.starts_with('/') { "/".to_owned() } else { String::new() }];
        let (mut is_wildcard, mut is_truncated) = (true, false);
        for component in glob.split('/').filter(|component| !component.is_empty()) {
            is_wildcard = pattern::is_glob(component) || component.contains('{');
            let mut next_paths = Vec::new();
            for directory in &paths {
                let search_directory = if directory.is_empty() { "." } else { directory };
                let is_visible =
                    |name: &str| includes_hidden || component.starts_with('.') || !name.starts_with('.');
                if !self.charge_work(component.len()) {
                    return Vec::new();
                } else if component == "**" && self.get_assigned_value("shopt globstar").is_some() {
                    let descendants = self
                        .list_watched_paths(search_directory)
                        .into_iter()
                        .filter(|path| path.split('/').all(is_visible));
                    next_paths.extend(
                        [directory.clone()]
                            .into_iter()
                            .chain(descendants.map(|path| join_path(directory, &path))),
                    );
                } else if is_wildcard {
                    // In `!(a).md` the negation applies only to the group, so `suffix` must still match.
                    let suffix = component
                        .strip_prefix("!{")
                        .and_then(|rest| rest.split_once('}'))
                        .map_or("", |parts| parts.1);
                    let names = self
                        .list_directory(search_directory)
                        .into_iter()
                        .filter(|name| pattern::is_glob(suffix) || name.ends_with(suffix));
                    next_paths.extend(
                        names
                            .filter(|name| is_visible(name) && pattern::matches_glob(component, name))
                            .map(|name| join_path(directory, &name)),
                    );
                } else {
                    next_paths.push(join_path(directory, &pattern::unescape_glob(component)));
                }
            }
            paths = next_paths;
            if paths.len() > MAX_EXPANDED_WORDS {
                paths.retain(|name| self.overlaps_watched_path(name));
                is_truncated = true;
            }
        }
        if glob.ends_with('/') {
            paths = paths.into_iter().filter(|name| self.is_directory(name)).map(|name| name + "/").collect();
        }
        paths.retain(|name| !name.is_empty() && (is_wildcard || self.get_file_kind(name).is_some()));
        paths.extend(is_truncated.then(|| UNKNOWN_TEXT.into()));
        paths
    }

    /// Returns whether `operand` is a watched path, or a descendant or ancestor of one.
    pub fn overlaps_watched_path(&self, operand: &str) -> bool {
        self.resolve_normalized_path(operand).is_some_and(|path| {
            self.context
                .watched_paths
                .iter()
                .any(|watched| path.starts_with(watched) || watched.starts_with(&path))
        })
    }

    pub fn is_watched(&self, operand: &str) -> bool {
        self.resolve_normalized_path(operand)
            .is_some_and(|path| self.context.watched_paths.iter().any(|watched| path.starts_with(watched)))
    }

    /// Returns whether `operand` is watched but matched only indirectly: `command_text` contains neither its
    /// file name nor the name of a watched ancestor.
    pub fn is_implicit_match(&mut self, operand: &str) -> bool {
        let Some(path) = self.resolve_normalized_path(operand) else { return false };
        let (command_text, context) = (self.command_text, self.context);
        let watched_ancestors = context.watched_paths.iter().filter(|watched| path.starts_with(watched));
        self.is_watched(operand)
            && self.has_work_budget()
            && self.charge_work(command_text.len() / 8)
            && watched_ancestors
                .chain([&path])
                .filter_map(|path| path.file_name())
                .all(|name| !command_text.contains(name))
    }

    /// Records an in-place edit of `file`. An implicit match is recorded as written only if `would_change`
    /// returns `Some(true)` for its content. If the result is unknown, it is recorded as written only inside
    /// the git directory, which cannot be restored, or when the work budget is exhausted.
    pub fn record_in_place_edit(
        &mut self,
        file: &str,
        would_change: impl FnOnce(&mut Self, &str) -> Option<bool>,
    ) {
        let is_unchanged =
            self.is_implicit_match(file) && self.get_file_kind(file) == Some(FileKind::File) && {
                // A binary file is modelled as every ASCII character on a separate line, so only single-character
                // patterns match.
                let build_binary_content =
                    || (1..128u8).flat_map(|byte| [byte.into(), '\n']).collect::<String>();
                let text = self.read_text(file).unwrap_or_else(build_binary_content);
                let is_in_git_dir = self
                    .resolve_normalized_path(file)
                    .is_some_and(|path| path.starts_with(self.context.git_dir));
                !would_change(self, &text)
                    .filter(|_| as_known_text(&text).is_some())
                    .unwrap_or(is_in_git_dir || !self.has_work_budget())
            };
        if is_unchanged { self.emit_unknown() } else { self.record_access(CommandAction::Write, file) }
    }

    /// Returns the existing paths under `directory` that overlap a watched path, relative to `directory` and
    /// in depth-first pre-order.
    pub fn list_watched_paths(&mut self, directory: &str) -> Vec<String> {
        let Some(base_directory) = self.resolve_normalized_path(directory) else { return Vec::new() };
        let mut pending: Vec<Utf8PathBuf> = if self.is_watched(directory) {
            vec![base_directory.clone()]
        } else {
            let watched = self.context.watched_paths;
            let is_search_root = |path: &&Utf8PathBuf| match self.get_file_kind(path.as_str()) {
                Some(FileKind::Directory) => {
                    !watched.iter().any(|inner| inner != *path && inner.starts_with(path))
                }
                kind => kind.is_some(),
            };
            watched
                .iter()
                .filter(|path| path.starts_with(&base_directory))
                .filter(is_search_root)
                .cloned()
                .collect()
        };
        let mut paths = BTreeSet::new();
        while let Some(path) = pending.pop().filter(|_| paths.len() < MAX_VISITED_PATHS) {
            pending.extend(self.list_directory(path.as_str()).into_iter().map(|name| path.join(name)));
            let relative = path.strip_prefix(&base_directory).into_iter().flat_map(Utf8Path::ancestors);
            paths.extend(relative.filter(|path| !path.as_str().is_empty()).map(Utf8Path::to_owned));
        }
        paths.into_iter().map(Utf8PathBuf::into_string).collect()
    }

    /// Returns the watched files under `directory` that git may track, as relative paths. Excludes files in
    /// watched directories, which contain the caller's untracked state, and files whose exact path is an
    /// ignore rule.
    pub fn list_tracked_files(&self, directory: &str) -> Vec<String> {
        let Some(base_directory) = self.resolve_normalized_path(directory) else { return Vec::new() };
        let watched = self.context.watched_paths;
        let is_in_watched_directory =
            |path: &Utf8Path| watched.iter().any(|other| path != other && path.starts_with(other));
        let files = watched
            .iter()
            .filter(|path| !path.starts_with(self.context.git_dir) && !is_in_watched_directory(path));
        let rules = [self.get_git_common_dir().join("info/exclude"), self.context.root.join(".gitignore")];
        let rules =
            rules.map(|file| self.context.file_system.read_text(&file).unwrap_or_default()).join("\n");
        let ignored_paths: Vec<_> = rules.lines().map(|rule| rule.trim_start_matches('/')).collect();
        let is_ignored = |path: &Utf8Path| {
            path.strip_prefix(self.context.root)
                .is_ok_and(|relative_path| ignored_paths.contains(&relative_path.as_str()))
        };
        let files = files
            .filter(|path| self.get_file_kind(path.as_str()) == Some(FileKind::File) && !is_ignored(path));
        files.filter_map(|path| Some(path.strip_prefix(&base_directory).ok()?.to_string())).collect()
    }
}

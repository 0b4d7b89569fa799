//! Git commands that change files or the index.

use camino::Utf8PathBuf;

use super::{GitInvocation, collect_known_strings};
use crate::paths::{join_path, normalize_path};
use crate::programs::{edit, file_operations};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, FileKind, GitAction, pattern};

/// The set of files that a wildcard pathspec is matched against.
#[derive(Clone, Copy, PartialEq)]
pub enum PathspecScope {
    Tracked,
    All,
}

impl GitInvocation<'_, '_> {
    /// Returns the pathspec `argument` as an absolute pattern, and whether it is an exclusion.
    fn parse_pathspec(&self, argument: &str) -> (String, bool) {
        let (magic, path) = match argument.strip_prefix(':') {
            Some(rest) if rest.starts_with('(') => rest.split_once(')').unwrap_or((rest, "")),
            Some(rest) => {
                rest.split_at(rest.find(|character| !"/!^".contains(character)).unwrap_or(rest.len()))
            }
            None => ("", argument),
        };
        let work_tree = self.shell.get_assigned_value("GIT_WORK_TREE").filter(|tree| {
            self.shell
                .resolve_path(tree)
                .is_none_or(|tree| !self.shell.get_cwd().starts_with(normalize_path(&tree).as_str()))
        });
        let base = match work_tree {
            Some(tree) => self.shell.to_absolute_path(tree),
            None if magic.contains('/') || magic.contains("top") => self.get_top_level().into(),
            None => self.shell.get_cwd().to_owned(),
        };
        let path = if path.starts_with(UNKNOWN_TEXT) { path.to_owned() } else { join_path(&base, path) };
        (path, magic.contains(['!', '^']) || magic.contains("exclude"))
    }

    /// Resolves `pathspecs` to absolute paths. Wildcards and exclusions are matched against watched files
    /// only.
    pub(super) fn resolve_pathspecs(&mut self, pathspecs: &[&str], scope: PathspecScope) -> Vec<Utf8PathBuf> {
        let (excluded, mut included): (Vec<_>, Vec<_>) =
            pathspecs.iter().map(|argument| self.parse_pathspec(argument)).partition(|pathspec| pathspec.1);
        if included.is_empty() {
            included.push(self.parse_pathspec("."));
        }
        let matches_pathspec = |pathspec: &str, path: &str| {
            let pathspec = normalize_path(pathspec.into());
            camino::Utf8Path::new(path).starts_with(&pathspec)
                || pattern::matches_glob(pathspec.as_str(), path)
        };
        let mut paths = Vec::new();
        for (pathspec, _) in &included {
            if !self.shell.charge_work(pathspec.len() * (1 + excluded.len())) {
                break;
            } else if as_known_text(pathspec).is_none() {
                self.shell.emit_unknown();
                paths.extend(self.shell.infer_path(pathspec).map(Utf8PathBuf::from));
            } else if excluded.is_empty()
                && (!pattern::is_glob(pathspec) || self.shell.get_file_kind(pathspec).is_some())
            {
                paths.extend(self.shell.resolve_path(pathspec));
            } else {
                let context = self.shell.context;
                let files = match scope {
                    PathspecScope::Tracked => self.shell.list_tracked_files(context.root.as_str()),
                    PathspecScope::All => self.shell.list_watched_paths(context.root.as_str()),
                };
                paths.extend(files.iter().map(|path| context.root.join(path)).filter(|path| {
                    matches_pathspec(pathspec, path.as_str())
                        && !excluded.iter().any(|(pathspec, _)| matches_pathspec(pathspec, path.as_str()))
                        && !path.starts_with(context.git_dir)
                        && self.shell.get_file_kind(path.as_str()) == Some(FileKind::File)
                }));
                self.shell.emit_unknown();
            }
        }
        paths
    }

    /// Emits `build_action` for the paths that `pathspecs` match, or `GitAction::Other` if there are none.
    fn emit_pathspec_effects(
        &mut self,
        pathspecs: &[&str],
        scope: PathspecScope,
        build_action: impl FnOnce(Vec<Utf8PathBuf>) -> GitAction,
    ) {
        let paths = self.resolve_pathspecs(pathspecs, scope);
        self.emit_action(if paths.is_empty() { GitAction::Other } else { build_action(paths) });
    }

    pub(super) fn emit_restore(&mut self, source: Option<&str>, pathspecs: &[&str]) {
        match source.filter(|source| !matches!(*source, "HEAD" | "@")) {
            Some(source) if as_known_text(source).is_none() => self.emit_unknown_change(),
            source => self.emit_pathspec_effects(pathspecs, PathspecScope::Tracked, |paths| {
                GitAction::Restore { source: source.map(str::to_owned), paths }
            }),
        }
    }

    /// Emits `GitAction::ApplyDiff`, unless a revision is unknown or the two are equal.
    pub(super) fn emit_diff(&mut self, from: &str, to: Option<&str>, pathspecs: &[&str]) {
        if to != Some(from) && to.into_iter().chain([from]).all(|revision| as_known_text(revision).is_some())
        {
            self.emit_pathspec_effects(pathspecs, PathspecScope::Tracked, |paths| GitAction::ApplyDiff {
                from: from.to_owned(),
                to: to.map(str::to_owned),
                paths,
            });
        }
    }

    pub(super) fn analyze_restore(&mut self) {
        let args = self.parse_arguments("-s --source --conflict");
        if args.operands.is_empty() || (args.has_option("-S --staged") && !args.has_option("-W --worktree")) {
            self.emit_diff("HEAD", args.get_value("-s --source").or(Some("HEAD")), &args.operands);
            return self.emit_action(GitAction::Other);
        }
        self.emit_restore(args.get_value("-s --source"), &args.operands);
    }

    pub(super) fn analyze_read_tree(&mut self) {
        let args = self.parse_arguments("--prefix");
        if args.has_option("-u") {
            self.emit_restore(args.operands.last().copied(), &[":/"])
        } else {
            self.emit_action(GitAction::Other)
        }
    }

    pub(super) fn analyze_add(&mut self) {
        let args = self.parse_arguments("");
        let force = args.has_option("-f --force");
        let scope = if force { PathspecScope::All } else { PathspecScope::Tracked };
        match &args.operands[..] {
            _ if args.has_option("-n --dry-run") => {}
            _ if args.has_option("-u --update") => self.emit_action(GitAction::Other),
            [] if args.has_option("-A --all") => {
                self.emit_pathspec_effects(&[":/"], scope, |paths| GitAction::Add { force, paths })
            }
            [] => self.emit_action(GitAction::Other),
            pathspecs => {
                self.emit_pathspec_effects(pathspecs, scope, |paths| GitAction::Add { force, paths })
            }
        }
    }

    /// Treats `--add` as a forced add, because it bypasses ignore rules.
    pub(super) fn analyze_update_index(&mut self) {
        let args = self.parse_arguments("");
        let files: Vec<_> = args.operands.iter().filter_map(|argument| argument.rsplit(',').next()).collect();
        if args.has_option("--add") && !files.is_empty() {
            self.emit_pathspec_effects(&files, PathspecScope::All, |paths| GitAction::Add {
                force: true,
                paths,
            })
        } else {
            self.emit_action(GitAction::Other)
        }
    }

    pub(super) fn analyze_clean(&mut self) {
        let args = self.parse_arguments("-e --exclude");
        match collect_known_strings(&args.get_values("-e --exclude")) {
            _ if args.has_option("-n --dry-run") => {}
            // With `-X`, an `-e` pattern selects additional files to delete instead of excluding them.
            Some(except) => {
                self.emit_pathspec_effects(&args.operands, PathspecScope::All, |paths| GitAction::Clean {
                    untracked: !args.has_option("-X"),
                    ignored: args.has_option("-x -X"),
                    paths,
                    exclude_patterns: if args.has_option("-X") { Vec::new() } else { except },
                })
            }
            None => self.emit_unknown_change(),
        }
    }

    pub(super) fn analyze_stash(&mut self) {
        let args = self.parse_arguments("-m --message");
        let pathspecs = match args.operands[..] {
            _ if args.separator_index == Some(0) && !args.operands.is_empty() => &args.operands,
            ["push", _, ..] => args.get_operands_from(1),
            [] | ["push" | "save", ..] => &[":/"],
            ["list" | "show", ..] => return,
            ["branch", ..] => return self.emit_action(GitAction::Switch { target: None }),
            _ => return self.emit_unknown_change(),
        };
        self.emit_restore(None, pathspecs);
        let ignored = args.has_option("-a --all");
        if ignored || args.has_option("-u --include-untracked") {
            self.emit_pathspec_effects(pathspecs, PathspecScope::All, |paths| GitAction::Clean {
                untracked: true,
                ignored,
                paths,
                exclude_patterns: Vec::new(),
            });
        }
    }

    pub(super) fn analyze_rm(&mut self) {
        let args = self.parse_arguments("");
        if args.has_option("-n --dry-run") || args.operands.is_empty() {
            return;
        }
        if args.has_option("--cached") {
            return self.emit_pathspec_effects(&args.operands, PathspecScope::Tracked, |paths| {
                GitAction::Untrack { paths }
            });
        }
        for path in self.resolve_pathspecs(&args.operands, PathspecScope::Tracked) {
            self.shell.record_access(CommandAction::Remove, path.as_str());
        }
        self.emit_action(GitAction::Other);
    }

    pub(super) fn analyze_mv(&mut self) {
        let args = self.parse_arguments("");
        if !args.has_option("-n --dry-run") {
            file_operations::analyze_mv(self.shell, &args);
            self.emit_action(GitAction::Other);
        }
    }

    pub(super) fn analyze_apply(&mut self) {
        let args = self.parse_arguments("-p -C --directory --exclude --include --whitespace");
        if args.has_option("--check --stat --numstat --summary") && !args.has_option("--apply") {
            return;
        } else if args.has_option("--cached --exclude --include") {
            return self.emit_unknown_change();
        }
        for file in if args.operands.is_empty() { &["-"][..] } else { &args.operands } {
            let diff = if *file == "-" { Some(self.shell.take_stdin()) } else { self.shell.read_text(file) };
            let strip_count = args.get_value("-p").and_then(|count| count.parse().ok()).unwrap_or(1);
            let (diff, directory) = (diff.unwrap_or_default(), args.get_value("--directory"));
            super::record_revision_restore(self.shell, &diff, directory, args.has_option("-R --reverse"));
            self.shell.run_in_directory(directory, |shell| {
                edit::apply_diff(shell, &diff, Some(strip_count));
                None
            });
        }
    }
}

//! Read-only git subcommands, and the output that later commands may use as arguments.

use super::GitInvocation;
use super::worktree::PathspecScope;
use crate::paths::join_path;
use crate::programs::grep::{self, GrepVariant};
use crate::programs::{ProgramOutput, join_lines, table};
use crate::unknown::UNKNOWN_TEXT;
use crate::{CommandAction, GitAction};

impl GitInvocation<'_, '_> {
    pub(super) fn analyze_query(&mut self, name: &str) -> ProgramOutput {
        let args = self.parse_arguments("--output");
        match (name, args.get_first_operand()) {
            ("rev-parse", _) => return self.analyze_rev_parse(),
            ("ls-files", _) => return self.analyze_ls_files(),
            ("grep", _) => {
                return grep::analyze_search(
                    self.shell,
                    &self.parse_arguments(table::GREP_VALUED_OPTIONS),
                    GrepVariant::Git,
                );
            }
            // Approximates the merge base by the operand other than HEAD: neither contains this branch's new
            // commits.
            ("merge-base", _) if args.has_only_options("") => {
                return join_lines([format!(
                    "{}^0",
                    args.operands.iter().find(|revision| **revision != "HEAD")?
                )]);
            }
            ("diff", _) if !args.has_option("--output") => return self.analyze_diff(),
            ("diff" | "log" | "show", _) => {
                self.shell.record_accesses(CommandAction::Write, &args.get_values("--output"))
            }
            ("archive" | "format-patch", _) => {
                let target = self
                    .parse_arguments("-o --output --output-directory")
                    .get_value("-o --output --output-directory");
                target.into_iter().for_each(|output_path| {
                    self.shell.record_access(
                        CommandAction::Write,
                        &if name == "archive" {
                            output_path.into()
                        } else {
                            join_path(output_path, UNKNOWN_TEXT)
                        },
                    )
                });
                self.shell.emit_unknown();
                return self.analyze_archive().filter(|_| name == "archive");
            }
            (
                "status" | "blame" | "annotate" | "shortlog" | "describe" | "rev-list" | "ls-tree"
                | "ls-remote" | "cat-file" | "show-ref" | "show-branch" | "for-each-ref" | "name-rev"
                | "merge-base" | "cherry" | "diff-tree" | "diff-index" | "diff-files" | "range-diff"
                | "check-ignore" | "check-attr" | "count-objects" | "whatchanged" | "var" | "version"
                | "help" | "verify-commit" | "fsck",
                _,
            )
            | ("remote", None | Some("show" | "get-url"))
            | ("notes" | "submodule", None | Some("list" | "show" | "status"))
            | ("tag", None) => {}
            ("tag", _) if args.has_option("-l --list --contains --points-at") => {}
            ("reflog", subcommand) if !matches!(subcommand, Some("expire" | "delete" | "drop")) => {}
            (
                "tag" | "remote" | "notes" | "reflog" | "gc" | "prune" | "hash-object" | "write-tree"
                | "commit-tree",
                _,
            ) => {
                self.emit_action(GitAction::Other);
            }
            _ => return self.analyze_alias(name),
        }
        None
    }

    /// Returns whether `self.directory` is inside `context.root`.
    pub(super) fn is_watched_repository(&self) -> bool {
        self.directory.as_ref().is_some_and(|directory| directory.starts_with(self.shell.context.root))
    }

    pub(super) fn get_top_level(&self) -> &str {
        if self.is_watched_repository() {
            self.shell.context.root.as_str()
        } else {
            self.directory.as_ref().map_or(UNKNOWN_TEXT, |directory| directory.as_str())
        }
    }

    pub(super) fn read_current_branch(&mut self, prefix: &str) -> ProgramOutput {
        let file = (self.is_watched_repository() && self.shell.is_output_needed)
            .then(|| self.shell.context.git_dir.join("HEAD"))?;
        Some(format!("{prefix}{}", self.shell.read_text(file.as_str())?.strip_prefix("ref: refs/heads/")?))
    }

    fn analyze_rev_parse(&mut self) -> ProgramOutput {
        let args = self.is_watched_repository().then(|| self.parse_arguments("--git-path"))?;
        let git_dir = self.shell.context.git_dir.as_str();
        match args.get_value("--git-path") {
            Some(path) => join_lines([join_path(git_dir, path)]),
            None if args.has_option("--show-toplevel") => join_lines([self.get_top_level()]),
            None if args.has_option("--git-dir --absolute-git-dir") => join_lines([git_dir]),
            None if args.has_option("--git-common-dir") => join_lines([self.shell.get_git_common_dir()]),
            None if args.has_option("--abbrev-ref") && args.operands == ["HEAD"] => {
                self.read_current_branch("")
            }
            // `REVISION^0` substitutes for the hash: it names the same commit and is not a branch name.
            None if args.has_only_options("--verify --short -q") => {
                join_lines([format!("{}^0", args.get_first_operand()?)])
            }
            None => None,
        }
    }

    fn analyze_ls_files(&mut self) -> ProgramOutput {
        let args = self.parse_arguments("-x --exclude");
        let lists_ignored = args.has_option("-o --others")
            && (args.has_option("-i --ignored") || !args.has_option("--exclude-standard"));
        if !self.shell.is_output_needed || !(lists_ignored || args.has_only_options("-z -c --cached")) {
            return None;
        }
        let (effect_count, working_directory) = (self.shell.effects.len(), self.shell.resolve_path(".")?);
        let pathspec_paths = self.resolve_pathspecs(&args.operands, PathspecScope::All);
        self.shell.effects.truncate(effect_count);
        let mut files = self.shell.list_tracked_files(".");
        if lists_ignored {
            let untracked_paths =
                self.shell.list_watched_paths(".").into_iter().filter(|file| !files.contains(file));
            files = untracked_paths
                .filter(|file| {
                    !working_directory.join(file).starts_with(self.shell.context.git_dir)
                        && !self.shell.is_directory(file)
                })
                .collect();
        }
        files.retain(|file| pathspec_paths.iter().any(|path| working_directory.join(file).starts_with(path)));
        join_lines(files.iter().map(String::as_str).chain([UNKNOWN_TEXT]))
    }
}

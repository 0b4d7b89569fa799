//! Locates the repository of a git command and dispatches on its subcommand.

pub mod forge;
mod query;
mod refs;
mod revision_output;
mod worktree;

use camino::Utf8PathBuf;

pub use self::forge::analyze_forge_client;
pub use self::revision_output::record_revision_restore;
use super::{ProgramOutput, to_owned_strings};
use crate::options::ParsedArgs;
use crate::paths::{get_base_name, join_path, normalize_path};
use crate::shell::{Shell, VirtualFile};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, GitAction};

/// One git command. The working directory of `shell` already reflects any `-C` option.
struct GitInvocation<'a, 'b> {
    shell: &'a mut Shell<'b>,
    /// The directory where repository discovery starts, or `None` if it is unknown or the command created the
    /// repository.
    directory: Option<Utf8PathBuf>,
    arguments: &'a [String],
}

/// Returns the name of the shell variable that stores the git configuration `key`.
fn to_config_variable(key: &str) -> String {
    format!("git {}", key.to_lowercase())
}

pub fn analyze_git(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let mut alias_definition = None;
    let output = shell.run_in_directory(None, |shell| {
        args.get_values("-C")
            .into_iter()
            .filter(|directory| !directory.is_empty())
            .for_each(|directory| shell.change_directory(directory));
        for (key, value) in
            args.get_values("-c --config-env").into_iter().filter_map(|pair| pair.split_once('='))
        {
            shell.set_variable(&to_config_variable(key), value);
        }
        for (option, variable) in [("--git-dir", "GIT_DIR"), ("--work-tree", "GIT_WORK_TREE")] {
            args.get_value(option).into_iter().for_each(|directory| shell.set_variable(variable, directory));
        }
        let (name, arguments) =
            args.get_arguments_from(0).split_first().filter(|_| !args.has_option("--help --version"))?;
        if arguments.first().is_some_and(|first| first == "--help" || first == "-h") {
            return None;
        }
        let mut invocation = GitInvocation { directory: find_repository(shell), shell, arguments };
        if name == "config" {
            alias_definition = invocation.analyze_config();
            return None;
        }
        invocation.analyze_subcommand(name)
    });
    alias_definition.into_iter().for_each(|(key, value)| shell.set_variable(&key, value));
    output
}

fn find_repository(shell: &Shell) -> Option<Utf8PathBuf> {
    let directory = match shell.get_assigned_value("GIT_DIR") {
        Some(git_dir) => normalize_path(&shell.resolve_path(git_dir)?),
        None => shell.resolve_path(".")?,
    };
    let directory = if directory.ends_with(".git") { directory.parent()?.to_owned() } else { directory };
    // A program with unknown effects may have created a repository in an empty or missing `directory`.
    let is_empty_on_disk = || {
        shell.get_virtual_file(directory.as_str()).is_none()
            && shell.context.file_system.list_directory(&directory).is_empty()
    };
    if shell.has_unknown_changes && directory != shell.context.root && is_empty_on_disk() {
        return None;
    }
    let mut ancestors = directory.ancestors().take_while(|directory| *directory != shell.context.root);
    (!ancestors.any(|directory| {
        matches!(shell.virtual_files.get(&directory.join(".git")), Some(VirtualFile::Directory))
    }))
    .then_some(directory)
}

pub fn analyze_push_program(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    GitInvocation { directory: find_repository(shell), shell, arguments: args.arguments }.analyze_push();
    None
}

impl<'a> GitInvocation<'a, '_> {
    fn parse_arguments(&self, valued_options: &str) -> ParsedArgs<'a> {
        ParsedArgs::parse_arguments(self.arguments, valued_options)
    }

    fn emit_action(&mut self, action: GitAction) {
        self.shell.has_unknown_changes |= !matches!(action, GitAction::Add { .. } | GitAction::Commit);
        match self.directory.clone() {
            Some(directory) => self.shell.emit_action(CommandAction::Git { dir: directory, action }),
            None => self.shell.emit_unknown(),
        }
    }

    /// Emits `GitAction::Other` and `Action::Unknown` for a change that is not modelled.
    fn emit_unknown_change(&mut self) {
        self.emit_action(GitAction::Other);
        self.shell.emit_unknown();
    }

    fn analyze_subcommand(&mut self, name: &str) -> ProgramOutput {
        match name {
            "push" | "send-pack" | "http-push" => self.analyze_push(),
            "subtree" | "lfs" | "svn"
                if matches!(
                    self.parse_arguments("-P --prefix").get_first_operand(),
                    Some("push" | "dcommit")
                ) =>
            {
                self.analyze_push()
            }
            "commit" => self.analyze_commit(),
            "merge" | "cherry-pick" | "revert" | "am" => self.analyze_merge(name),
            "pull" => self.analyze_pull(),
            "fetch" => self.analyze_fetch(),
            "rebase" => self.analyze_rebase(),
            "reset" => self.analyze_reset(),
            "checkout" => self.analyze_checkout(),
            "switch" => self.analyze_switch(),
            "branch" => return self.analyze_branch(),
            "update-ref" => self.analyze_update_ref(),
            "symbolic-ref" => return self.analyze_symbolic_ref(),
            "filter-branch" | "filter-repo" => {
                self.emit_action(GitAction::MoveBranch { branch: None, target: None })
            }
            "remote" if self.arguments.first().is_some_and(|first| first == "set-head") => {
                self.set_remote_head()
            }
            "bisect" => self.analyze_bisect(),
            "add" | "stage" => self.analyze_add(),
            "update-index" => self.analyze_update_index(),
            "restore" => self.analyze_restore(),
            "read-tree" => self.analyze_read_tree(),
            "clean" => self.analyze_clean(),
            "stash" => self.analyze_stash(),
            "rm" => self.analyze_rm(),
            "mv" => self.analyze_mv(),
            "apply" => self.analyze_apply(),
            "init" | "clone" | "worktree" => self.analyze_worktree_creation(name),
            "submodule" if self.arguments.first().is_some_and(|first| first == "foreach") => {
                self.emit_unknown_change()
            }
            _ => return self.analyze_query(name),
        }
        None
    }

    fn analyze_alias(&mut self, name: &str) -> ProgramOutput {
        let Some(alias) =
            self.shell.get_assigned_value(&to_config_variable(&format!("alias.{name}"))).map(str::to_owned)
        else {
            self.emit_unknown_change();
            return None;
        };
        self.shell.set_array(&to_config_variable(&format!("alias.{name}")), Vec::new());
        self.shell.set_array("@", self.arguments.to_vec());
        let command = alias.strip_prefix('!').map_or_else(|| format!("git {alias}"), str::to_owned);
        self.shell.run_in_child_shell(&format!("{command} \"$@\""))
    }

    /// Emits a push even if `self.directory` is unknown, because a push from any clone publishes commits.
    fn analyze_push(&mut self) {
        let args = self.parse_arguments("-o --push-option");
        let is_new = |remote| matches!(self.shell.get_virtual_file(remote), Some(VirtualFile::Directory));
        // A push between two repositories that the command created publishes nothing.
        let is_between_new_repositories =
            self.directory.is_none() && args.get_first_operand().is_some_and(is_new);
        if !args.has_option("-n --dry-run") && !is_between_new_repositories {
            let directory = self.directory.clone().unwrap_or_else(|| self.shell.context.cwd.to_owned());
            self.shell.emit_action(CommandAction::Git { dir: directory, action: GitAction::Push });
            self.set_pushed_refs(&args);
        }
        self.shell.emit_unknown();
    }

    /// Returns whether the command set an environment variable that makes git or a hook manager skip hooks.
    fn has_disabled_hooks(&self) -> bool {
        let get_variable = |name: &str| self.shell.get_assigned_value(name);
        let mentions_hooks_path = |name: &str| {
            get_variable(name).is_some_and(|value| value.to_lowercase().contains("core.hookspath"))
        };
        ["HUSKY", "LEFTHOOK"].into_iter().any(|name| matches!(get_variable(name), Some("0" | "false")))
            || ["SKIP", "LEFTHOOK_EXCLUDE", "HUSKY_SKIP_HOOKS"]
                .into_iter()
                .any(|name| get_variable(name).is_some_and(|value| !value.is_empty()))
            || mentions_hooks_path("GIT_CONFIG_PARAMETERS")
            || (0..8).any(|index| mentions_hooks_path(&format!("GIT_CONFIG_KEY_{index}")))
    }

    /// Emits `SkipHooks` or `SetHooksPath` if a committing command overrides the repository's hooks.
    fn emit_hook_overrides(&mut self, no_verify: bool) {
        if no_verify || self.has_disabled_hooks() {
            self.emit_action(GitAction::SkipHooks);
        } else if let Some(value) =
            self.shell.get_assigned_value(&to_config_variable("core.hooksPath")).map(str::to_owned)
        {
            self.set_hooks_path(Some(&value));
        }
    }

    fn set_hooks_path(&mut self, value: Option<&str>) {
        match value.map(as_known_text) {
            Some(None) => self.emit_action(GitAction::SkipHooks),
            value => self.emit_action(GitAction::SetHooksPath { value: value.flatten().map(str::to_owned) }),
        }
    }

    fn analyze_commit(&mut self) {
        let args = self.parse_arguments(
            "-m -F -C -c -t -S? -u? --message --file --author --date --template --reuse-message --reedit-message --fixup --squash --trailer --cleanup",
        );
        if args.has_option("--dry-run") {
            return;
        }
        self.emit_hook_overrides(args.has_option("-n --no-verify"));
        self.emit_action(if args.has_option("--amend") { GitAction::Amend } else { GitAction::Commit });
    }

    fn analyze_merge(&mut self, name: &str) {
        let args = self.parse_arguments(if name == "merge" {
            "-m -F -s -X -S? --message --strategy"
        } else {
            "-X -S?"
        });
        if !args.has_option("--abort --quit --no-commit --squash --ff-only")
            && (name == "merge" || !args.has_option("-n"))
        {
            self.emit_hook_overrides(args.has_option("--no-verify"));
            self.emit_action(GitAction::Commit);
        }
        for revision in args.operands.iter().filter(|_| name == "revert") {
            match revision.split_once("..") {
                Some((oldest, "")) => self.emit_diff("HEAD", Some(oldest), &[":/"]),
                Some((oldest, newest)) => self.emit_diff(newest, Some(oldest), &[":/"]),
                None => self.emit_diff(revision, Some(&format!("{revision}^")), &[":/"]),
            }
        }
        self.emit_unknown_change();
    }

    /// Analyses `git config`. If it defines an alias, returns the variable name and value to store.
    fn analyze_config(&mut self) -> Option<(String, String)> {
        let args = self.parse_arguments("-f --file --type --default --blob");
        let subcommand = args
            .get_first_operand()
            .filter(|first| !first.contains('.') && !args.has_option("--remove-section --rename-section"));
        let operands = args.get_operands_from(subcommand.is_some().into());
        let is_unset = args.has_option("--unset --unset-all") || subcommand == Some("unset");
        let moves_section = args.has_option("--remove-section --rename-section")
            || subcommand.is_some_and(|subcommand| subcommand.ends_with("-section"));
        let is_query = args.has_option("--get --get-all --get-regexp --get-urlmatch -l --list")
            || matches!(subcommand, Some("get" | "list"));
        if is_query
            || (operands.len() < 2
                && !is_unset
                && !moves_section
                && !args.has_option("-e --edit")
                && subcommand != Some("edit"))
        {
            return None;
        }
        let key = operands.first().unwrap_or(&UNKNOWN_TEXT).to_lowercase();
        match args
            .get_value("-f --file")
            .filter(|file| !file.ends_with("git/config") && !file.ends_with("gitconfig"))
        {
            Some(file) => self.shell.record_access(CommandAction::Write, file),
            None if key == "core.hookspath" && !args.has_option("--global --system --worktree -f --file") => {
                self.set_hooks_path(operands.get(1).copied().filter(|_| !is_unset));
            }
            None if key == "core.hookspath" || (moves_section && key == "core") => {
                self.emit_action(GitAction::SkipHooks)
            }
            None => self.emit_action(GitAction::Other),
        }
        key.starts_with("alias.")
            .then(|| (to_config_variable(&key), operands.get(1).copied().unwrap_or(UNKNOWN_TEXT).to_owned()))
    }

    fn analyze_worktree_creation(&mut self, name: &str) {
        let args = self.parse_arguments("-b -B -c -o -j --jobs --config --filter --reference --branch --depth --initial-branch --template --origin --reason");
        let directory = match (name, &args.operands[..]) {
            ("worktree", ["list", ..]) => return,
            ("init", []) => ".",
            ("init", [directory]) | ("clone", [_, directory]) | ("worktree", ["add", directory, ..]) => {
                directory
            }
            ("clone", [url]) => get_base_name(url).trim_end_matches(".git"),
            ("worktree", ["remove" | "move", directory, ..]) => {
                self.shell.record_access(CommandAction::Remove, directory);
                return self.emit_unknown_change();
            }
            _ => return self.emit_unknown_change(),
        };
        if let Some(branch) = args.get_value("-B") {
            self.move_branch(Some(branch), Some(args.get_operands_from(2).first().unwrap_or(&"HEAD")));
        }
        if let Some(branch) = args.get_value("-b").filter(|_| name == "worktree") {
            self.create_branch(branch, args.get_operands_from(2).first().copied());
        }
        if !self.shell.is_directory(directory) {
            self.shell.record_access(CommandAction::MakeDir, directory);
        }
        self.shell.set_virtual_file(&join_path(directory, ".git"), VirtualFile::Directory);
        self.emit_unknown_change();
    }
}

/// Returns owned copies of `arguments`, or `None` if any contains unknown text.
fn collect_known_strings(arguments: &[&str]) -> Option<Vec<String>> {
    arguments.iter().all(|argument| as_known_text(argument).is_some()).then(|| to_owned_strings(arguments))
}

//! A normalized tool call: its effects, independent of the host, the tool and the shell syntax.

use std::borrow::Cow;

use camino::{Utf8Path, Utf8PathBuf};
pub use gate_shell::normalize_path;
use gate_shell::{AnalysisContext, CommandAction, CommandEffect, GitAction, LimitError};

use crate::hook::{FileOperation, ToolInput};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolCall {
    pub file_accesses: Vec<FileAccess>,
    pub program_runs: Vec<ProgramRun>,
    /// The git actions on the loop's repository, in execution order.
    pub git_actions: Vec<GitAction>,
    /// The resolved directories in which git changes another repository.
    pub other_git_directories: Vec<Utf8PathBuf>,
    /// Whether the call may have side effects that static analysis cannot determine.
    pub has_unknown_effects: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileAccess {
    pub mode: AccessMode,
    /// The path with `.`, `..` and symlinks resolved.
    pub path: Utf8PathBuf,
    /// The lexically normalized path, with symlinks unresolved.
    pub unresolved_path: Utf8PathBuf,
    pub route: AccessRoute,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Read,
    Search,
    Write,
    WriteTree,
    MakeDir,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessRoute {
    FileTool,
    Shell,
    /// The access occurs in a command list, wrapper, nested shell or inline script, or after `cd`.
    WrappedShell,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProgramRun {
    pub program: String,
    pub args: Vec<Option<String>>,
    /// The text of each `None` in `args`, with `UNKNOWN_TEXT` in place of its unknown parts.
    pub unresolved_args: Vec<String>,
}

/// The file system queries that are needed to resolve the paths of a tool call.
pub trait PathResolver {
    /// Resolves every existing symlink in `path`.
    fn resolve_path(&self, path: &Utf8Path) -> Utf8PathBuf;
    /// Returns whether git, when run in `directory`, discovers the loop's repository.
    fn is_loop_repository(&self, directory: &Utf8Path) -> bool;
}

/// The subcommands of `gatehouse` that are read-only or only restore frozen files.
const SAFE_SUBCOMMANDS: [&str; 8] =
    ["status", "gates", "explain", "log", "audit", "check", "restore", "help"];

impl ProgramRun {
    /// Returns `args`, with the text from `unresolved_args` in place of each `None`.
    pub fn list_argument_texts(&self) -> Vec<&str> {
        let mut unresolved_args = self.unresolved_args.iter();
        self.args
            .iter()
            .filter_map(|argument| argument.as_ref().or_else(|| unresolved_args.next()))
            .map(String::as_str)
            .collect()
    }

    /// Returns the subcommand if `program` is `gatehouse` and `args` has no help flag.
    pub fn get_gatehouse_subcommand(&self) -> Option<&str> {
        let mut arguments =
            self.args.iter().flatten().map(String::as_str).take_while(|argument| *argument != "--");
        let requests_help = arguments.clone().any(|argument| argument == "--help" || argument == "-h");
        arguments
            .find(|argument| !argument.starts_with('-'))
            .filter(|_| self.program == "gatehouse" && !requests_help)
    }

    fn is_safe_subcommand(&self) -> bool {
        let has_known_arguments = self.args.iter().all(Option::is_some);
        self.program == "gatehouse"
            && has_known_arguments
            && self.get_gatehouse_subcommand().is_none_or(|subcommand| SAFE_SUBCOMMANDS.contains(&subcommand))
    }
}

impl FileAccess {
    pub fn is_from_shell(&self) -> bool {
        self.route != AccessRoute::FileTool
    }

    pub fn is_read(&self) -> bool {
        matches!(self.mode, AccessMode::Read | AccessMode::Search)
    }

    /// Returns whether the access writes or removes content. `AccessMode::MakeDir` does neither.
    pub fn is_modification(&self) -> bool {
        matches!(self.mode, AccessMode::Write | AccessMode::WriteTree | AccessMode::Remove)
    }

    /// Returns whether the access writes `target`, or removes `target` or one of its ancestors.
    pub fn modifies_path(&self, target: &Utf8Path) -> bool {
        self.is_modification()
            && (self.path == target || (self.mode == AccessMode::Remove && target.starts_with(&self.path)))
    }

    /// Returns whether the access is a read or targets a device such as `/dev/null`.
    pub fn is_side_effect_free(&self) -> bool {
        self.is_read() || (self.unresolved_path.starts_with("/dev") && !self.path.starts_with("/dev/shm"))
    }
}

impl ToolCall {
    pub fn from_tool(
        tool: &ToolInput,
        context: &AnalysisContext,
        resolver: &dyn PathResolver,
    ) -> Result<Self, LimitError> {
        let mut call = Self::default();
        let (files, commands, dir): (&[_], &[_], _) = match tool {
            ToolInput::Shell { command, dir } => (&[], std::slice::from_ref(command), dir.as_ref()),
            ToolInput::Files(files) => (files, &[], None),
            ToolInput::Unknown { files, commands } => (files, commands, None),
        };
        for (operation, path) in files {
            let mode = match operation {
                FileOperation::Read => AccessMode::Read,
                FileOperation::Search => AccessMode::Search,
                FileOperation::Write => AccessMode::Write,
                FileOperation::Remove => AccessMode::Remove,
            };
            let expand_tilde = || {
                Some(
                    Utf8PathBuf::from(context.file_system.get_environment_variable("HOME")?)
                        .join(path.strip_prefix("~").ok()?),
                )
            };
            call.add_file_access(
                mode,
                &expand_tilde().unwrap_or_else(|| context.cwd.join(path)),
                AccessRoute::FileTool,
                resolver,
            );
        }
        let cwd = dir.map_or(Cow::Borrowed(context.cwd), |dir| context.cwd.join(dir).into());
        let mut unknown_effect_count = 0;
        for command in commands {
            for effect in gate_shell::analyze_command(command, &AnalysisContext { cwd: &cwd, ..*context })? {
                unknown_effect_count += usize::from(effect.action == CommandAction::Unknown);
                call.add_effect(effect, resolver);
            }
        }
        // The shell analysis reports each `gatehouse` invocation as one unknown effect, so safe subcommands
        // are discounted.
        call.has_unknown_effects |=
            unknown_effect_count > call.program_runs.iter().filter(|run| run.is_safe_subcommand()).count();
        Ok(call)
    }

    fn add_effect(
        &mut self,
        CommandEffect { action, is_wrapped }: CommandEffect,
        resolver: &dyn PathResolver,
    ) {
        let route = if is_wrapped { AccessRoute::WrappedShell } else { AccessRoute::Shell };
        match action {
            CommandAction::Read(path) => self.add_file_access(AccessMode::Read, &path, route, resolver),
            CommandAction::Write(path) => self.add_file_access(AccessMode::Write, &path, route, resolver),
            CommandAction::WriteTree(path) => {
                self.add_file_access(AccessMode::WriteTree, &path, route, resolver)
            }
            CommandAction::MakeDir(path) => self.add_file_access(AccessMode::MakeDir, &path, route, resolver),
            CommandAction::Remove(path) => self.add_file_access(AccessMode::Remove, &path, route, resolver),
            CommandAction::Run { program, args, unresolved_args } => {
                self.program_runs.push(ProgramRun { program, args, unresolved_args })
            }
            CommandAction::Git { dir, mut action } if resolver.is_loop_repository(&dir) => {
                if let GitAction::Restore { paths, .. }
                | GitAction::ApplyDiff { paths, .. }
                | GitAction::Clean { paths, .. }
                | GitAction::Add { paths, .. }
                | GitAction::Untrack { paths } = &mut action
                {
                    paths.iter_mut().for_each(|path| *path = resolver.resolve_path(path));
                }
                self.git_actions.push(action);
            }
            CommandAction::Git { dir, .. } => {
                self.has_unknown_effects = true;
                self.other_git_directories.push(resolver.resolve_path(&dir));
            }
            CommandAction::Unknown => {}
        }
    }

    fn add_file_access(
        &mut self,
        mode: AccessMode,
        path: &Utf8Path,
        route: AccessRoute,
        resolver: &dyn PathResolver,
    ) {
        let resolved_path = match (mode, path.parent(), path.file_name()) {
            // Removing a symlink does not affect its target, so only `parent` is resolved.
            (AccessMode::Remove, Some(parent), Some(name)) => resolver.resolve_path(parent).join(name),
            _ => resolver.resolve_path(path),
        };
        self.file_accesses.push(FileAccess {
            mode,
            path: resolved_path,
            unresolved_path: normalize_path(path),
            route,
        });
    }

    /// Returns whether the call has no known or unknown side effects.
    pub fn is_read_only(&self) -> bool {
        !self.has_unknown_effects
            && self.git_actions.is_empty()
            && self.file_accesses.iter().all(FileAccess::is_side_effect_free)
    }
}

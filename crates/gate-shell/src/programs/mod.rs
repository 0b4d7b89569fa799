//! Simulates one program invocation according to its entry in `table`.

mod archive;
mod builtins;
mod command_string;
mod edit;
mod file_operations;
mod filters;
mod find;
mod git;
mod grep;
mod inline;
mod print;
mod stream_editor;
mod table;
mod unlisted;
mod wrappers;

use table::{ProgramBehavior, ProgramSpec};

use crate::CommandAction;
use crate::options::ParsedArgs;
use crate::paths::get_base_name;
use crate::shell::{STEP_COST, Shell};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

/// A program's stdout, or `None` if it is unknown.
type ProgramOutput = Option<String>;

const EMPTY_OUTPUT: ProgramOutput = Some(String::new());

/// Returns whether the program `name` treats stdin only as data, never as code or file names.
pub fn is_display_program(name: &str) -> bool {
    matches!(
        table::look_up_program(name).behavior,
        ProgramBehavior::NoEffect | ProgramBehavior::Reader(_) | ProgramBehavior::Filter(_)
    )
}

/// Returns whether the analysis has no model of the program `name`, which may therefore run its arguments.
pub fn is_unlisted_program(name: &str) -> bool {
    matches!(table::look_up_program(name).behavior, ProgramBehavior::Unlisted)
}

/// Returns whether `command` is a project file such as `./install`, not the listed program of that name.
fn is_project_path(command: &str) -> bool {
    command.contains('/')
        && !command.starts_with(UNKNOWN_TEXT)
        && !command.contains("bin/")
        && !command.contains("git-core/")
}

impl Shell<'_> {
    pub fn run_program(&mut self, argv: &[String]) {
        let Some((command, arguments)) = argv.split_first() else { return };
        self.status = None;
        // The cost is quadratic because the options may be searched once per operand.
        let option_bytes: usize =
            arguments.iter().filter(|argument| argument.starts_with('-')).map(String::len).sum();
        if !self.charge_work(
            STEP_COST + option_bytes * arguments.len() + argv.iter().map(String::len).sum::<usize>(),
        ) {
            return;
        }
        // zsh expands `=name` to the path of the program `name`.
        let name = get_base_name(command.strip_prefix('=').unwrap_or(command));
        if as_known_text(name).is_some() {
            let args = arguments.iter().map(|argument| as_known_text(argument).map(str::to_owned)).collect();
            let unresolved_args =
                arguments.iter().filter(|argument| as_known_text(argument).is_none()).cloned().collect();
            self.emit_action(CommandAction::Run { program: name.to_owned(), args, unresolved_args });
        }
        let output = match table::look_up_program(name) {
            program if is_project_path(command) || matches!(program.behavior, ProgramBehavior::Unlisted) => {
                wrappers::analyze_unlisted_program(self, command, arguments)
            }
            program => self.run_listed_program(&program, arguments),
        };
        // Known, non-empty output implies success, as in `git rev-parse --git-dir || echo .git`.
        if output.as_deref().and_then(as_known_text).is_some_and(|text| !text.is_empty()) {
            self.status.get_or_insert(true);
        }
        let output = output.as_deref().unwrap_or("\0\n");
        self.charge_work(output.len());
        self.stdout += output;
    }

    fn run_listed_program(&mut self, program: &ProgramSpec, arguments: &[String]) -> ProgramOutput {
        let stops_at_operand =
            matches!(program.behavior, ProgramBehavior::Wrapper(_) | ProgramBehavior::Launcher(_));
        let args = if stops_at_operand {
            ParsedArgs::parse_leading_options(arguments, program.valued_options)
        } else {
            ParsedArgs::parse_arguments(arguments, program.valued_options)
        };
        for file in args.get_values(program.output_options).into_iter().filter(|file| *file != "-") {
            self.record_access(CommandAction::Write, file);
        }
        match program.behavior {
            ProgramBehavior::NoEffect => {}
            ProgramBehavior::Reader(skipped_count) => {
                self.record_accesses(CommandAction::Read, args.get_operands_from(skipped_count))
            }
            ProgramBehavior::UnknownEffect | ProgramBehavior::Unlisted => self.emit_unknown(),
            ProgramBehavior::Formatter { enabling_options, disabling_options } => {
                if (enabling_options.is_empty() || args.has_option(enabling_options))
                    && !args.has_option(disabling_options)
                {
                    edit::record_formatting(self, &args.operands);
                }
                self.emit_unknown();
            }
            ProgramBehavior::Wrapper(skipped_count) => {
                return self.run_wrapped_command(args.get_arguments_from(skipped_count));
            }
            ProgramBehavior::Launcher(analyze_program)
            | ProgramBehavior::Filter(analyze_program)
            | ProgramBehavior::Builtin(analyze_program)
            | ProgramBehavior::Custom(analyze_program) => {
                return analyze_program(self, &args);
            }
        }
        None
    }

    /// Runs `argv` as the command of a wrapper program, one nesting level deeper.
    fn run_wrapped_command(&mut self, argv: &[String]) -> ProgramOutput {
        self.run_nested(|shell| shell.run_program(argv));
        EMPTY_OUTPUT
    }

    /// Runs `code` in a nested subshell.
    fn run_in_child_shell(&mut self, code: &str) -> ProgramOutput {
        self.run_nested(|shell| shell.run_subshell(|shell| shell.run_script(code)));
        EMPTY_OUTPUT
    }

    /// Runs `body` in a new variable scope, after changing to `directory` if it is `Some`.
    fn run_in_directory(
        &mut self,
        directory: Option<&str>,
        body: impl FnOnce(&mut Self) -> ProgramOutput,
    ) -> ProgramOutput {
        let mut output = None;
        self.run_in_scope(|shell| {
            directory.into_iter().for_each(|directory| shell.change_directory(directory));
            output = body(shell);
        });
        output
    }
}

fn join_lines<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> ProgramOutput {
    Some(items.into_iter().fold(String::new(), |text, item| text + item.as_ref() + "\n"))
}

fn to_owned_strings(arguments: &[&str]) -> Vec<String> {
    arguments.iter().map(|&argument| argument.to_owned()).collect()
}

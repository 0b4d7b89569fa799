//! Finds the command that an unlisted program may run, as in `wrapper --flag subcommand git push`.

use super::command_string::{find_command_string, takes_text};
use super::table::{self, ProgramBehavior};
use super::{ProgramOutput, is_project_path};
use crate::CommandAction;
use crate::paths::get_base_name;
use crate::shell::Shell;
use crate::unknown::as_known_text;

/// Analyses `arguments` from the first one that names a listed program. That program determines the meaning
/// of the rest, so the operands of `echo`, `grep` or `git commit -m` remain data. If that name may instead
/// configure the wrapper, both interpretations are analysed. An earlier argument may itself be shell code.
pub fn analyze_wrapped_command(shell: &mut Shell, wrapper: &str, arguments: &[String]) -> ProgramOutput {
    let first_effect_index = shell.effects.len();
    let watched_programs = shell.context.watched_programs;
    for index in 0..arguments.len() {
        let is_watched_program = || {
            watched_programs.contains(&get_base_name(&arguments[index]))
                && !takes_text(wrapper, &arguments[..index])
        };
        if let Some(script) = find_command_string(wrapper, arguments, index, watched_programs) {
            shell.run_in_child_shell(script);
        } else if is_program_name(&arguments[index]) {
            // In `wrapper --quiet env git commit`, analysing `env` has already run `git commit`.
            let argv = &arguments[index..];
            if !shell.effects[first_effect_index..].iter().any(|effect| is_run_of(&effect.action, argv)) {
                shell.run_subshell(|shell| _ = shell.run_wrapped_command(argv));
            }
            if !may_configure_wrapper(arguments, index) {
                break;
            }
        } else if is_watched_program() {
            // The name may instead configure the wrapper, as in `mise exec terraform -- terraform apply`. Running
            // it as a wrapper in turn analyses the remaining arguments.
            shell.run_subshell(|shell| _ = shell.run_wrapped_command(&arguments[index..]));
            break;
        }
    }
    shell.status = None;
    shell.emit_unknown();
    None
}

/// Returns whether `action` starts the program `argv[0]` with exactly the arguments `argv[1..]`.
fn is_run_of(action: &CommandAction, argv: &[String]) -> bool {
    let CommandAction::Run { program, args, .. } = action else { return false };
    program == get_base_name(&argv[0])
        && args.iter().map(Option::as_deref).eq(argv[1..].iter().map(|argument| as_known_text(argument)))
}

/// Returns whether `argument` names a listed program that another program can execute. Programs without
/// effects and simple wrappers are excluded: names such as `id`, `time` and `exec` are also common
/// subcommands, and skipping them loses no effect.
pub fn is_program_name(argument: &str) -> bool {
    let name = get_base_name(argument);
    !is_project_path(argument)
        && !matches!(name, "set" | "source" | ".")
        && !matches!(
            table::look_up_program(name).behavior,
            ProgramBehavior::Unlisted
                | ProgramBehavior::Builtin(_)
                | ProgramBehavior::NoEffect
                | ProgramBehavior::Wrapper(_)
        )
}

/// Returns whether the program name at `index` may configure the wrapper, as `node` does in `wrapper
/// --runtime node git push` and `wrapper exec node -- git push`.
fn may_configure_wrapper(arguments: &[String], index: usize) -> bool {
    let name = get_base_name(&arguments[index]);
    // The operands of these programs are text or subcommands, which may equal a program name.
    // `command` either runs its operand or, with `-v`, only prints its path.
    if matches!(name, "git" | "printf" | "command")
        || matches!(table::look_up_program(name).behavior, ProgramBehavior::Filter(_))
    {
        return false;
    }
    let follows_option = arguments[..index]
        .last()
        .is_some_and(|previous| previous.starts_with('-') && previous != "--" && !previous.contains('='));
    let rest = &arguments[index + 1..];
    let next_operand = rest.iter().find(|argument| !argument.starts_with('-'));
    (follows_option || rest.first().is_some_and(|next| next == "--"))
        && next_operand.is_some_and(|operand| is_program_name(operand))
}

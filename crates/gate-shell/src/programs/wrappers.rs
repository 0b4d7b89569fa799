//! Programs that run other commands, such as shells, scripts, `env` and `xargs`.

use std::mem::replace;

use super::{EMPTY_OUTPUT, ProgramOutput, inline, join_lines, print, to_owned_strings, unlisted};
use crate::CommandAction;
use crate::options::ParsedArgs;
use crate::paths::get_base_name;
use crate::shell::Shell;
use crate::unknown::as_known_text;

/// An existing script larger than this is not analysed and has unknown effects.
const MAX_SCRIPT_BYTES: usize = 8 << 10;

pub fn analyze_env(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.run_in_directory(args.get_value("-C -D --chdir"), |shell| {
        args.get_values("-u --unset").iter().for_each(|name| shell.set_array(name, Vec::new()));
        let assignments =
            args.operands.iter().take_while(|argument| argument.contains('=') || **argument == "-");
        let command = args.get_arguments_from(assignments.clone().count());
        assignments
            .filter_map(|argument| argument.split_once('='))
            .for_each(|(name, value)| shell.set_variable(name, value));
        match args.get_value("-S --split-string") {
            Some(code) => shell.run_in_child_shell(&format!("{code} {}", command.join(" "))),
            None if command.is_empty() => None,
            None => shell.run_wrapped_command(command),
        }
    })
}

pub fn analyze_command(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-v -V") {
        print::analyze_which(shell, args)
    } else {
        shell.run_wrapped_command(args.get_arguments_from(0))
    }
}

pub fn analyze_flock(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if let [lock, _, ..] = args.operands[..]
        && shell.get_file_kind(lock).is_none()
    {
        shell.record_access(CommandAction::Write, lock);
    }
    match args.get_operands_from(1) {
        ["-c" | "--command", code] => shell.run_in_child_shell(code),
        _ => shell.run_wrapped_command(args.get_arguments_from(1)),
    }
}

pub fn analyze_watch(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-x --exec") {
        shell.run_wrapped_command(args.get_arguments_from(0))
    } else {
        shell.run_in_child_shell(&args.operands.join(" "))
    }
}

pub fn analyze_command_option(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.emit_unknown();
    shell.run_in_child_shell(args.get_value("-c --command")?)
}

pub fn analyze_package_runner(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.emit_unknown();
    let mut argv = args.get_arguments_from(0).to_vec();
    let version_offset = argv.first()?.rfind('@').filter(|&offset| offset > 0);
    version_offset.into_iter().for_each(|offset| argv[0].truncate(offset));
    shell.run_wrapped_command(&argv)
}

/// Analyses `uv run` and `poetry run`, whose operand is a program rather than a named script.
pub fn analyze_python_runner(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.emit_unknown();
    let index = args.arguments.iter().position(|argument| matches!(argument.as_str(), "run" | "exec"))?;
    analyze_package_runner(
        shell,
        &ParsedArgs::parse_leading_options(
            &args.arguments[index + 1..],
            "--with --from --python --project -p",
        ),
    )
}

/// Analyses `npm exec`, `bundle exec` and similar commands. A named script such as `npm run test` is not
/// resolved.
pub fn analyze_project_runner(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.emit_unknown();
    let inner = ParsedArgs::parse_leading_options(args.get_arguments_from(1), "--with --python --project -p");
    match (args.get_first_operand()?, inner.get_first_operand()?) {
        ("exec" | "dlx", _) | ("run", "python" | "python3" | "bash" | "sh" | "git") => {
            analyze_package_runner(shell, &inner)
        }
        _ => None,
    }
}

pub fn analyze_xargs(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let input = shell.read_file_or_stdin(args.get_value("-a --arg-file"));
    let placeholder = args.get_value("-I -i --replace").or(args.has_option("-i --replace").then_some("{}"));
    let items: Vec<&str> = if placeholder.is_some() || args.has_option("-0 --null -d --delimiter") {
        input.lines().collect()
    } else {
        input.split_whitespace().map(|item| item.trim_matches(['"', '\''])).collect()
    };
    if args.operands.is_empty() {
        return join_lines(items);
    }
    let batch_size = args.get_value("-n -L --max-args").and_then(|batch_size| batch_size.parse().ok());
    run_for_each_item(
        shell,
        args.get_arguments_from(0),
        &items,
        placeholder,
        batch_size.unwrap_or(usize::MAX),
    )
}

pub fn analyze_parallel(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let input = shell.take_stdin();
    let mut parts = args.operands.split(|argument| *argument == ":::");
    let mut code = parts.next()?.join(" ");
    let items = parts.next().map_or_else(|| input.lines().collect(), <[_]>::to_vec);
    if !code.contains("{}") {
        code += " {}";
    }
    run_for_each_item(shell, &to_owned_strings(&["sh", "-c", &code]), &items, Some("{}"), 1)
}

/// Runs `command` once per element of `items`, substituted for `placeholder`. Without a placeholder, appends
/// `batch_size` items per invocation.
pub fn run_for_each_item(
    shell: &mut Shell,
    command: &[String],
    items: &[&str],
    placeholder: Option<&str>,
    batch_size: usize,
) -> ProgramOutput {
    let command_bytes: usize = command.iter().map(String::len).sum();
    for (index, batch) in items.chunks(if placeholder.is_some() { 1 } else { batch_size.max(1) }).enumerate()
    {
        if (index > 0 && !shell.has_work_budget())
            || (placeholder.is_some() && command_bytes * batch[0].len() > 1 << 22)
        {
            shell.emit_unknown();
            return None;
        }
        let argv: Vec<String> = match placeholder {
            Some(placeholder) => {
                command.iter().map(|argument| argument.replace(placeholder, batch[0])).collect()
            }
            None => [command, &to_owned_strings(batch)].concat(),
        };
        shell.run_subshell(|shell| _ = shell.run_wrapped_command(&argv));
    }
    shell.status = None;
    EMPTY_OUTPUT
}

pub fn analyze_eval(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.run_nested(|shell| shell.run_script(&args.arguments.join(" ")));
    EMPTY_OUTPUT
}

pub fn analyze_source(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_script_file(shell, args.get_first_operand()?, args.get_arguments_from(1))
}

pub fn analyze_shell(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-n --version --help") {
        return None;
    }
    let mut output = EMPTY_OUTPUT;
    shell.run_subshell(|shell| {
        if args.has_option("-c") {
            shell.set_variable("0", args.get_operands_from(1).first().copied().unwrap_or("sh"));
            shell.set_array("@", args.get_arguments_from(2).to_vec());
            shell.run_in_child_shell(args.get_first_operand().unwrap_or_default());
        } else if let Some(file) =
            args.get_first_operand().filter(|file| !args.has_option("-s") && *file != "-")
        {
            shell.set_variable("0", file);
            output = analyze_script_file(shell, file, args.get_arguments_from(1));
        } else {
            let code = shell.take_stdin();
            shell.set_array("@", args.get_arguments_from(0).to_vec());
            shell.run_in_child_shell(&code);
        }
    });
    output
}

/// Analyses the shell script `file` with `args`. If it exists on disk and the command did not write it,
/// effects under unknown conditions are discarded, because this invocation may not reach them.
fn analyze_script_file(shell: &mut Shell, file: &str, args: &[String]) -> ProgramOutput {
    let is_preexisting = file != "/dev/stdin" && !shell.has_virtual_text(file);
    let code = if file == "/dev/stdin" { Some(shell.take_stdin()) } else { shell.read_text(file) };
    shell.record_access(CommandAction::Read, file);
    if let Some(code) = code.filter(|code| !is_preexisting || code.len() <= MAX_SCRIPT_BYTES) {
        let previous_mode = replace(&mut shell.skips_uncertain_branches, is_preexisting);
        let variables = vec![("BASH_SOURCE".into(), vec![file.to_owned()])];
        shell.run_with_variables(variables, |shell| {
            shell.run_in_call_frame(file, args, |shell| shell.run_nested(|shell| shell.run_script(&code)))
        });
        shell.skips_uncertain_branches = previous_mode;
        // An `exit` in a sourced file may be conditional, so the calling script continues.
        shell.control_transfer = None;
    }
    shell.emit_unknown();
    shell.status = None;
    None
}

/// Analyses a `command` that is not in `table`. A script is dispatched by its shebang line, and any other
/// program is treated as a possible wrapper.
pub fn analyze_unlisted_program(shell: &mut Shell, command: &str, args: &[String]) -> ProgramOutput {
    let is_virtual = shell.has_virtual_text(command);
    // Only likely scripts are read: checking every binary for `#!` would dominate the analysis time.
    let is_script =
        as_known_text(command).is_some() && command.contains('/') && (is_virtual || command.ends_with(".sh"));
    if is_script && let Some(code) = shell.read_text(command) {
        let shebang = code.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or("sh");
        if shebang
            .split_whitespace()
            .any(|argument| matches!(get_base_name(argument), "sh" | "bash" | "dash" | "zsh"))
        {
            shell.run_subshell(|shell| {
                shell.set_variable("0", command);
                analyze_script_file(shell, command, args);
            });
            return None;
        } else if is_virtual {
            inline::analyze_by_shebang(shell, shebang, &code, args);
        }
    }
    unlisted::analyze_wrapped_command(shell, command, args)
}

//! Builtins that change the shell's working directory, variables, exit status or control flow.

use super::{EMPTY_OUTPUT, ProgramOutput, join_lines, to_owned_strings};
use crate::matcher::RegexSyntax;
use crate::options::ParsedArgs;
use crate::paths::normalize_path;
use crate::shell::{ControlTransfer, Shell};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{FileKind, pattern};

impl Shell<'_> {
    /// Sets the working directory to `directory` without checking that it exists.
    pub(super) fn change_directory(&mut self, directory: &str) {
        let infer_directory = || self.infer_path(directory).filter(|directory| !directory.contains('*'));
        let directory = as_known_text(directory)
            .map(str::to_owned)
            .or_else(infer_directory)
            .and_then(|directory| self.resolve_path(&directory));
        let directory =
            directory.map_or(UNKNOWN_TEXT.into(), |directory| normalize_path(&directory).into_string());
        self.set_variable("OLDPWD", self.get_cwd().to_owned());
        self.set_variable(".", directory);
    }
}

fn finish_with_status(shell: &mut Shell, status: Option<bool>) -> ProgramOutput {
    shell.status = status;
    EMPTY_OUTPUT
}

pub fn analyze_cd(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let directory = match args.get_first_operand() {
        None => shell.get_variable("HOME"),
        Some("-") => shell.get_assigned_value("OLDPWD").map(str::to_owned),
        Some("") => Some(".".into()),
        Some(directory) => Some(directory.to_owned()),
    };
    let directory = directory.as_deref().unwrap_or(UNKNOWN_TEXT);
    let exists = shell.is_directory(directory);
    if !exists && !shell.has_unknown_changes && shell.resolve_path(directory).is_some() {
        return finish_with_status(shell, Some(false));
    }
    shell.change_directory(directory);
    finish_with_status(shell, exists.then_some(true))
}

fn get_directory_stack(shell: &Shell) -> Vec<String> {
    shell.get_variable_values("dirs stack").unwrap_or_default().to_vec()
}

pub fn analyze_pushd(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let mut stack = get_directory_stack(shell);
    stack.push(shell.get_cwd().to_owned());
    shell.set_array("dirs stack", stack);
    analyze_cd(shell, args).and(None)
}

pub fn analyze_popd(shell: &mut Shell, _: &ParsedArgs) -> ProgramOutput {
    let mut stack = get_directory_stack(shell);
    shell.change_directory(&stack.pop()?);
    shell.set_array("dirs stack", stack);
    None
}

pub fn analyze_pwd(shell: &mut Shell, _: &ParsedArgs) -> ProgramOutput {
    join_lines([shell.get_cwd()])
}

pub fn analyze_true(shell: &mut Shell, _: &ParsedArgs) -> ProgramOutput {
    finish_with_status(shell, Some(true))
}

pub fn analyze_false(shell: &mut Shell, _: &ParsedArgs) -> ProgramOutput {
    finish_with_status(shell, Some(false))
}

pub fn analyze_test(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    // The preprocessor passes the operands of `[[ … ]]` as glob patterns, each prefixed with `=`.
    let is_extended = args.arguments.first().is_some_and(|first| first == "\\[\\[" || first == "[[");
    let arguments = args.arguments.iter().skip(is_extended.into());
    let mut arguments: Vec<&str> = arguments
        .map(|argument| argument.strip_prefix('=').filter(|_| is_extended).unwrap_or(argument))
        .collect();
    arguments.pop_if(|last| *last == "]");
    let evaluate_conjunction = |arguments: &[&str]| {
        let parts = arguments.split(|argument| matches!(*argument, "&&" | "-a"));
        combine_results(parts.map(|part| evaluate_condition(shell, part, is_extended)), false)
    };
    let status = combine_results(
        arguments.split(|argument| matches!(*argument, "||" | "-o")).map(evaluate_conjunction),
        true,
    );
    finish_with_status(shell, status.filter(|_| !arguments.iter().any(|argument| argument.contains('('))))
}

/// Combines `results` in three-valued logic: OR if `short_circuit_value` is true, AND otherwise.
fn combine_results(results: impl Iterator<Item = Option<bool>>, short_circuit_value: bool) -> Option<bool> {
    let results: Vec<_> = results.collect();
    if results.contains(&Some(short_circuit_value)) {
        Some(short_circuit_value)
    } else {
        (!results.contains(&None)).then_some(!short_circuit_value)
    }
}

fn evaluate_condition(shell: &mut Shell, arguments: &[&str], is_extended: bool) -> Option<bool> {
    let get_literal = |argument| {
        as_known_text(argument)
            .map(|argument| if is_extended { pattern::unescape_glob(argument) } else { argument.to_owned() })
    };
    let get_kind = |argument| {
        let argument = get_literal(argument)?;
        let kind = shell.get_file_kind(&argument);
        (kind.is_some() || !shell.has_unknown_changes)
            .then_some(kind)
            .filter(|_| shell.resolve_path(&argument).is_some())
    };
    let is_negated = arguments.len() > 1 && arguments[0] == "!";
    let is_true = match arguments[usize::from(is_negated)..] {
        [argument] | ["-n", argument] => !get_literal(argument)?.is_empty(),
        ["-z", argument] => get_literal(argument)?.is_empty(),
        ["-e", argument] => get_kind(argument)?.is_some(),
        ["-f", argument] => get_kind(argument)? == Some(FileKind::File),
        ["-d", argument] => get_kind(argument)? == Some(FileKind::Directory),
        [left, "=~", right] => {
            shell.build_matcher(right, RegexSyntax::Extended, "")?.is_match(&get_literal(left)?)
        }
        [left, operator @ ("=" | "==" | "!="), right] => {
            let is_equal = if is_extended {
                pattern::matches_glob(as_known_text(right)?, &get_literal(left)?)
            } else {
                get_literal(left)? == get_literal(right)?
            };
            is_equal != (operator == "!=")
        }
        _ => return None,
    };
    Some(is_true != is_negated)
}

/// Applies quoted assignments. `run_simple_command` has already applied the unquoted ones.
pub fn analyze_declare(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for (name, value) in args.operands.iter().filter_map(|argument| argument.split_once('=')) {
        shell.set_variable(name, value);
    }
    finish_with_status(shell, Some(true))
}

pub fn analyze_unset(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    args.operands.iter().for_each(|name| shell.set_array(name, Vec::new()));
    EMPTY_OUTPUT
}

pub fn analyze_set(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.separator_index.is_some() || args.get_first_operand().is_some_and(|first| !first.starts_with('+'))
    {
        shell.set_array("@", to_owned_strings(&args.operands));
    }
    EMPTY_OUTPUT
}

pub fn analyze_shopt(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for name in &args.operands {
        shell.set_array(
            &format!("shopt {name}"),
            args.has_option("-s").then(String::new).into_iter().collect(),
        );
    }
    EMPTY_OUTPUT
}

pub fn analyze_shift(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let count = args.get_first_operand().map_or(Some(1), |count| count.parse().ok());
    let rest = count.and_then(|count: usize| Some(shell.get_variable_values("@")?.get(count..)?.to_vec()));
    shell.set_array("@", rest.unwrap_or_else(|| vec![UNKNOWN_TEXT.into()]));
    EMPTY_OUTPUT
}

pub fn analyze_read(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let line = shell.read_line();
    let status = line.as_deref().map_or(Some(false), |line| as_known_text(line).map(|_| true));
    let line = line.unwrap_or_default();
    let names = if args.operands.is_empty() { &["REPLY"][..] } else { &args.operands };
    let separators = shell.get_assigned_value("IFS").unwrap_or(" \t").to_owned();
    let mut parts = line.trim().splitn(names.len(), |character| separators.contains(character));
    for name in names {
        shell.set_variable(
            name,
            parts.next().unwrap_or(if status.is_some() { "" } else { UNKNOWN_TEXT }).trim(),
        );
    }
    if let Some(array) = args.get_value("-a") {
        shell.set_array(array, line.split_whitespace().map(str::to_owned).collect());
    }
    finish_with_status(shell, status)
}

pub fn analyze_mapfile(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let lines = shell.take_stdin().lines().map(str::to_owned).collect();
    shell.set_array(args.get_first_operand().unwrap_or("MAPFILE"), lines);
    EMPTY_OUTPUT
}

pub fn analyze_trap(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    match args.operands[..] {
        ["-", ..] => shell.traps.clear(),
        [code, _, ..] => shell.traps.push(code.to_owned()),
        _ => {}
    }
    EMPTY_OUTPUT
}

fn transfer_control(shell: &mut Shell, transfer: ControlTransfer, args: &ParsedArgs) -> ProgramOutput {
    shell.control_transfer = Some(transfer);
    finish_with_status(shell, args.get_first_operand().and_then(as_known_text).map(|code| code == "0"))
}

pub fn analyze_exit(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    transfer_control(shell, ControlTransfer::Exit, args)
}

/// Outside a function, `return` is an error and bash continues with the next command.
pub fn analyze_return(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if shell.call_stack.is_empty() {
        EMPTY_OUTPUT
    } else {
        transfer_control(shell, ControlTransfer::Return, args)
    }
}

pub fn analyze_break(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if shell.depth == 0 { EMPTY_OUTPUT } else { transfer_control(shell, ControlTransfer::Break, args) }
}

pub fn analyze_continue(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if shell.depth == 0 { EMPTY_OUTPUT } else { transfer_control(shell, ControlTransfer::Continue, args) }
}

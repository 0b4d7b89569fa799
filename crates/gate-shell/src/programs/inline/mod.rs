//! Interpreters whose code is part of the command. Such code emits `Action::Unknown` in addition to its
//! recognized effects.

mod calls;
mod evaluator;
mod replacement;
mod tokens;
mod value;

use super::stream_editor::{RecordMode, StreamScript};
use super::{ProgramOutput, to_owned_strings};
use crate::CommandAction;
use crate::options::ParsedArgs;
use crate::shell::Shell;

#[derive(Clone, Copy, PartialEq)]
enum ScriptLanguage {
    Python,
    JavaScript,
    /// Also used for PHP, which has the same `$` variables and `.` concatenation.
    Perl,
    Ruby,
    Awk,
}

/// Analyses `code`. If it is `None`, analyses stdin, or the script in `operands[0]` if the command wrote that
/// file.
fn analyze_interpreter(
    shell: &mut Shell,
    language: ScriptLanguage,
    code: Option<String>,
    operands: &[&str],
) -> ProgramOutput {
    let arguments = operands.get(usize::from(code.is_none())..).unwrap_or_default();
    let code = code.or_else(|| match operands.first() {
        None | Some(&"-") => Some(shell.take_stdin()),
        Some(file) => shell.read_virtual_text(file),
    });
    if let Some(code) = code {
        evaluator::evaluate_script(shell, language, &code, &to_owned_strings(arguments), &[]);
    }
    shell.emit_unknown();
    None
}

pub fn analyze_by_shebang(shell: &mut Shell, shebang: &str, code: &str, arguments: &[String]) {
    let interpreters = [
        ("python", ScriptLanguage::Python),
        ("node", ScriptLanguage::JavaScript),
        ("perl", ScriptLanguage::Perl),
        ("ruby", ScriptLanguage::Ruby),
    ];
    if let Some((_, language)) = interpreters.into_iter().find(|(name, _)| shebang.contains(name)) {
        evaluator::evaluate_script(shell, language, code, arguments, &[]);
    }
}

pub fn analyze_python(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let args = ParsedArgs::parse_leading_options(args.arguments, "-c -m -W -X");
    match args.get_value("-m") {
        Some("json.tool") => {
            let module_index = args.arguments.iter().position(|argument| argument.ends_with("json.tool"))?;
            let files = ParsedArgs::parse_arguments(&args.arguments[module_index + 1..], "--indent");
            shell.record_accesses(CommandAction::Read, files.get_first_operand().as_slice());
            shell.record_accesses(CommandAction::Write, files.get_operands_from(1));
            None
        }
        Some(_) => {
            shell.emit_unknown();
            None
        }
        None => analyze_interpreter(
            shell,
            ScriptLanguage::Python,
            args.get_value("-c").map(str::to_owned),
            &args.operands,
        ),
    }
}

pub fn analyze_node(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let args = ParsedArgs::parse_leading_options(args.arguments, "-e -r --eval --require --input-type");
    let prints_expression = args.has_option("-p --print") && !args.has_option("-e --eval");
    match args.operands[..] {
        ["eval", code, ref rest @ ..] => {
            analyze_interpreter(shell, ScriptLanguage::JavaScript, Some(code.into()), rest)
        }
        [code, ref rest @ ..] if prints_expression => {
            analyze_interpreter(shell, ScriptLanguage::JavaScript, Some(code.into()), rest)
        }
        _ => analyze_interpreter(
            shell,
            ScriptLanguage::JavaScript,
            args.get_value("-e --eval").map(str::to_owned),
            &args.operands,
        ),
    }
}

/// Analyses a Perl or Ruby invocation. Both accept `-e` for code and `-i` for in-place editing.
fn analyze_one_liner(shell: &mut Shell, args: &ParsedArgs, language: ScriptLanguage) -> ProgramOutput {
    let code = args.has_option("-e -E").then(|| args.get_values("-e -E").join("\n"));
    if args.has_option("-i") {
        let records = match () {
            () if args.has_option("-0 -g") => RecordMode::WholeFile,
            () if args.has_option("-l") => RecordMode::Lines,
            () => RecordMode::LinesWithTerminators,
        };
        let would_change = |shell: &mut Shell, text: &str| match (language, code.as_deref()?) {
            (ScriptLanguage::Perl, code) => Some(
                StreamScript::parse_perl(shell, code, records, !args.has_option("-p"))?
                    .transform_text(shell, text)?
                    != text,
            ),
            (_, code) => {
                replacement::would_change_text(shell, &tokens::tokenize_script(code, language), text)
            }
        };
        args.get_operands_from(code.is_none().into())
            .iter()
            .for_each(|file| shell.record_in_place_edit(file, would_change));
    }
    analyze_interpreter(shell, language, code, &args.operands)
}

pub fn analyze_perl(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_one_liner(shell, args, ScriptLanguage::Perl)
}

pub fn analyze_ruby(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_one_liner(shell, args, ScriptLanguage::Ruby)
}

pub fn analyze_php(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_interpreter(shell, ScriptLanguage::Perl, args.get_value("-r").map(str::to_owned), &args.operands)
}

pub fn analyze_awk(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let code = args.get_first_operand().filter(|_| !args.has_option("-f"));
    let files: Vec<&str> = args
        .get_operands_from(code.is_some().into())
        .iter()
        .copied()
        .filter(|argument| !argument.contains('='))
        .collect();
    if args.get_value("-i --include") == Some("inplace") {
        let tokens = tokens::tokenize_script(code.unwrap_or_default(), ScriptLanguage::Awk);
        files.iter().for_each(|file| {
            shell.record_in_place_edit(file, |shell, text| {
                replacement::would_change_text(shell, &tokens, text)
            })
        });
    } else {
        shell.record_accesses(CommandAction::Read, &files);
    }
    // An awk program has side effects only through `>`, `|` or `system`.
    if code.is_none_or(|code| code.contains(['>', '|', '\0']) || code.contains("system")) {
        let variables: Vec<_> =
            args.get_values("-v").into_iter().filter_map(|pair| pair.split_once('=')).collect();
        evaluator::evaluate_script(shell, ScriptLanguage::Awk, code.unwrap_or_default(), &[], &variables);
        shell.emit_unknown();
    }
    None
}

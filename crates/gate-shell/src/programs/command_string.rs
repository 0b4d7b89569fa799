//! Decides whether one argument of an unlisted program is shell code, as in `retry 3 'git push'`, or text,
//! such as a message, a title, a search pattern or a prompt.

use super::table::{ProgramBehavior, look_up_program};
use super::unlisted::is_program_name;
use crate::paths::get_base_name;

/// The last words of the long options that take shell code, such as `--command` and `--pre-run`.
const COMMAND_OPTION_SUFFIXES: &str = "command cmd run exec execute script shell eval";
/// The short options that take shell code.
const SHORT_COMMAND_OPTIONS: &str = "-c -lc -ic -ec -x";
/// The arguments after which an operand is in the position of a command.
const COMMAND_INTRODUCERS: &str = "run exec proxy --";
/// The words in the name of a program or subcommand whose operands are text.
const TEXT_COMMAND_WORDS: &str = "add alert annotate append ask chat comment commit create describe explain \
    issue llm log match message new note notify post prompt query remember replace reply search send suggest \
    todo translate";
/// Words that are common in sentences and rare as unquoted shell arguments.
const PROSE_WORDS: &str = "a about after an and are before broken but by can complete completed denied does \
    done failed failing fails finished for from has how if in into is it me must not of on or our please \
    rejected should so succeeded that the then this to was what when why will with without works";

/// Returns the shell code in `arguments[index]`, where `arguments` are those of the program `wrapper`.
pub fn find_command_string<'a>(
    wrapper: &str,
    arguments: &'a [String],
    index: usize,
    watched_programs: &[&str],
) -> Option<&'a str> {
    let argument = arguments[index].as_str();
    let (previous, script) = match argument.split_once('=').filter(|_| argument.starts_with("--")) {
        Some(option) => option,
        None => (arguments[..index].last().map_or("", String::as_str), argument),
    };
    if !script.contains(char::is_whitespace) {
        return None;
    }
    let is_command = if contains_word(COMMAND_INTRODUCERS, previous) {
        has_command_syntax(script, watched_programs)
    } else if previous.starts_with('-') && !previous.contains('=') {
        is_command_option(previous)
    } else {
        has_command_syntax(script, watched_programs) && !is_text_operand(wrapper, arguments, index)
    };
    (is_command && mentions_program(script, watched_programs)).then_some(script)
}

fn contains_word(word_list: &str, word: &str) -> bool {
    word_list.split(' ').any(|listed_word| listed_word == word)
}

fn is_command_option(option: &str) -> bool {
    contains_word(SHORT_COMMAND_OPTIONS, option)
        || option.rsplit('-').next().is_some_and(|suffix| contains_word(COMMAND_OPTION_SUFFIXES, suffix))
}

/// Returns whether `script` names a listed or watched program. Code in another language, such as SQL, rarely does.
fn mentions_program(script: &str, watched_programs: &[&str]) -> bool {
    script
        .split(|character: char| character.is_whitespace() || ";&|()".contains(character))
        .any(|word| word == "cd" || is_program_name(word) || watched_programs.contains(&get_base_name(word)))
}

/// Returns whether `script` begins like a shell command, and its first simple command is not a sentence.
fn has_command_syntax(script: &str, watched_programs: &[&str]) -> bool {
    let script = script.trim_start_matches([' ', '\t', '\n', '(', '{']);
    let first_command = script.split([';', '&', '|', '\n', '"', '\'']).next().unwrap_or_default();
    let mut words = first_command.split_whitespace();
    let Some(program) = words.next() else { return false };
    let begins_with_command = program.contains('=')
        || program.starts_with("./")
        || !matches!(look_up_program(get_base_name(program)).behavior, ProgramBehavior::Unlisted)
        || watched_programs.contains(&get_base_name(program))
        || script.contains(" && ");
    let is_sentence = words.any(|word| word.ends_with([',', '?']) || contains_word(PROSE_WORDS, word));
    matches!(program, "echo" | "printf" | "for" | "if" | "while" | "until")
        || (begins_with_command && !is_sentence)
}

/// Returns whether the operand at `index` is text: `wrapper` or one of its first subcommands takes text, or
/// a one-word operand follows, as a path follows a search pattern.
fn is_text_operand(wrapper: &str, arguments: &[String], index: usize) -> bool {
    takes_text(wrapper, &arguments[..index])
        || arguments.get(index + 1).is_some_and(|next| is_operand_word(next))
}

/// Returns whether the name of `wrapper`, or a subcommand in `leading_arguments`, shows that text follows.
pub fn takes_text(wrapper: &str, leading_arguments: &[String]) -> bool {
    let subcommands =
        leading_arguments.iter().take(4).map(String::as_str).filter(|word| is_operand_word(word));
    (subcommands.chain([get_base_name(wrapper)]))
        .flat_map(|name| name.split(['-', '_', '.']))
        .any(|word| word.ends_with("grep") || contains_word(TEXT_COMMAND_WORDS, word))
}

fn is_operand_word(argument: &str) -> bool {
    !argument.starts_with('-') && !argument.contains(char::is_whitespace)
}

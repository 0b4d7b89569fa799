//! Programs that print their arguments or file names, which a later command may use as operands.

use super::{EMPTY_OUTPUT, ProgramOutput, join_lines};
use crate::escapes::decode_escapes;
use crate::limit::MAX_EXPANDED_WORDS;
use crate::options::ParsedArgs;
use crate::paths::{get_base_name, join_path, normalize_path};
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

pub fn analyze_echo(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let is_option = |argument: &&String| {
        argument
            .strip_prefix('-')
            .is_some_and(|rest| !rest.is_empty() && rest.chars().all(|character| "neE".contains(character)))
    };
    let (options, arguments) = args.arguments.split_at(args.arguments.iter().take_while(is_option).count());
    let (options, text) = (options.concat(), arguments.join(" "));
    shell.status = Some(true);
    Some(
        if options.contains('e') { decode_escapes(&text) } else { text }
            + if options.contains('n') { "" } else { "\n" },
    )
}

pub fn analyze_printf(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (format, mut values, mut output) =
        (decode_escapes(args.get_first_operand()?), args.get_operands_from(1).iter(), String::new());
    loop {
        let (mut rest, initial_count) = (format.as_str(), values.len());
        while let Some((before, after)) = rest.split_once('%') {
            output += before;
            let end = after.find(|character: char| character.is_ascii_alphabetic() || character == '%')?;
            let mut take_value = || values.next().copied().unwrap_or_default();
            output += &match &after[..=end] {
                "%" => "%".into(),
                "s" | "d" | "q" => take_value().into(),
                "b" => decode_escapes(take_value()),
                _ => values.next().map_or(UNKNOWN_TEXT, |_| UNKNOWN_TEXT).to_owned(),
            };
            rest = &after[end + 1..];
        }
        output += rest;
        if values.len() == 0 || values.len() == initial_count || !shell.charge_work(format.len()) {
            break;
        }
    }
    let Some(name) = args.get_value("-v") else { return Some(output) };
    shell.set_variable(name, output);
    EMPTY_OUTPUT
}

pub fn analyze_seq(_: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let numbers: Vec<u32> =
        args.arguments.iter().map(|argument| argument.parse().ok()).collect::<Option<_>>()?;
    let range = match numbers[..] {
        [last] => 1..=last,
        [first, last] => first..=last,
        _ => return None,
    };
    join_lines(
        range.clone().nth(MAX_EXPANDED_WORDS).is_none().then_some(range)?.map(|number| number.to_string()),
    )
}

pub fn analyze_basename(_: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let name = get_base_name(args.get_first_operand().filter(|_| args.has_only_options(""))?);
    join_lines([args
        .get_operands_from(1)
        .first()
        .and_then(|suffix| name.strip_suffix(suffix))
        .unwrap_or(name)])
}

pub fn analyze_dirname(_: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let parent = as_known_text(args.get_first_operand()?)?.trim_end_matches('/').rsplit_once('/');
    join_lines([parent.map_or(".", |(directory, _)| if directory.is_empty() { "/" } else { directory })])
}

pub fn analyze_realpath(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    join_lines([normalize_path(
        &shell.resolve_path(args.get_first_operand().filter(|_| args.has_only_options("-f -e -m -s"))?)?,
    )])
}

pub fn analyze_which(_: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    join_lines([join_path(UNKNOWN_TEXT, args.get_first_operand()?)])
}

pub fn analyze_ls(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let operands = if args.operands.is_empty() { &["."][..] } else { &args.operands };
    // The modification order for `-t` is unknown, so it is approximated only if all operands are watched.
    let sorts_by_time = args.has_option("-t") && operands.iter().all(|operand| shell.is_watched(operand));
    if !shell.is_output_needed
        || !args.has_only_options(if sorts_by_time { "-1 -d -t" } else { "-1 -a -A -d -v" })
    {
        return None;
    }
    let mut names = Vec::new();
    for &operand in operands {
        if shell.resolve_path(operand).is_none() {
            names.push(UNKNOWN_TEXT.into());
        } else if shell.is_directory(operand) && !args.has_option("-d") {
            names.extend(
                shell
                    .list_directory(operand)
                    .into_iter()
                    .filter(|name| args.has_option("-a -A") || !name.starts_with('.')),
            );
        } else if shell.get_file_kind(operand).is_some() {
            names.push(operand.to_owned());
        }
    }
    if sorts_by_time {
        names.reverse();
    }
    join_lines(names)
}

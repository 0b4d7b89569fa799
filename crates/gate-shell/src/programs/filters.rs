//! Text filters such as `cat`, `sort` and `head`, whose output a later command may use as operands or code.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{ProgramOutput, join_lines};
use crate::CommandAction;
use crate::options::ParsedArgs;
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

/// Records reads of `files` and returns their concatenated content, or stdin if `files` is empty.
pub fn read_input(shell: &mut Shell, files: &[&str]) -> Option<String> {
    shell.record_accesses(CommandAction::Read, files);
    let files = if files.is_empty() { &["-"] } else { files };
    let read_file = |file: &&str| match *file {
        "-" => Some(shell.take_stdin()),
        _ => (shell.is_output_needed || shell.get_virtual_file(file).is_some())
            .then(|| shell.read_text(file))?,
    };
    files.iter().map(read_file).collect()
}

/// Returns whether `text` is empty or has at least one fully known line.
pub fn is_partially_resolved(text: &str) -> bool {
    text.is_empty() || text.lines().any(|line| as_known_text(line).is_some())
}

pub fn analyze_cat(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    read_input(shell, &args.operands).filter(|_| args.has_only_options(""))
}

pub fn analyze_base64(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let text = read_input(shell, &args.operands).filter(|_| args.has_option("-d -D --decode"))?;
    String::from_utf8(STANDARD.decode(text.replace('\n', "")).ok()?).ok()
}

pub fn analyze_sort(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let text = read_input(shell, &args.operands)?;
    let mut sorted: Vec<&str> = text.lines().collect();
    let is_numeric = args.has_option("-V -n");
    sorted.sort_by_key(|line| (if is_numeric { line.len() } else { 0 }, *line));
    if args.has_option("-r") {
        sorted.reverse();
    }
    join_lines(sorted)
}

pub fn analyze_uniq(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_accesses(CommandAction::Write, args.get_operands_from(1));
    read_input(shell, args.get_first_operand().as_slice()).filter(|_| args.has_only_options(""))
}

/// Returns the input lines and the number that `head` or `tail` prints. A count prefixed with `sign` is the
/// number of lines to omit (`head -n -N`) or the 1-based first line (`tail -n +N`).
fn read_lines_and_count(shell: &mut Shell, args: &ParsedArgs, sign: char) -> Option<(Vec<String>, usize)> {
    let text = read_input(shell, &args.operands).filter(|_| !args.has_option("-c"))?;
    let get_short_count = || args.arguments.first()?.strip_prefix('-');
    let count = args.get_value("-n --lines").or_else(get_short_count).unwrap_or("10");
    let lines: Vec<String> = text.lines().map(str::to_owned).collect();
    if let Some(omitted_count) = count.strip_prefix(sign) {
        let omitted_count = as_known_text(&text)
            .and(omitted_count.parse::<usize>().ok())?
            .saturating_sub((sign == '+').into());
        let count = lines.len().saturating_sub(omitted_count);
        return Some((lines, count));
    }
    let count = count.parse().ok()?;
    // Unknown text may contain any number of lines, so the result is known only if `count` covers all known
    // lines.
    let known_line_count = lines.iter().filter(|line| as_known_text(line).is_some()).count();
    let count = if known_line_count == lines.len() {
        count
    } else {
        (known_line_count <= count).then_some(lines.len())?
    };
    Some((lines, count))
}

pub fn analyze_head(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (input_lines, count) = read_lines_and_count(shell, args, '-')?;
    join_lines(input_lines.iter().take(count))
}

pub fn analyze_tail(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (input_lines, count) = read_lines_and_count(shell, args, '+')?;
    join_lines(&input_lines[input_lines.len().saturating_sub(count)..])
}

pub fn analyze_cut(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let text = read_input(shell, &args.operands)?;
    let (delimiter, field) =
        (args.get_value("-d").unwrap_or("\t"), args.get_value("-f")?.parse::<usize>().ok()?.checked_sub(1)?);
    join_lines(text.lines().map(|line| line.split(delimiter).nth(field).unwrap_or(UNKNOWN_TEXT)))
}

/// Simulates `tr` only when it translates one separator to another.
pub fn analyze_tr(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    match args.operands[..] {
        ["\\n" | "\\0", "\\n" | "\\0" | " "] => Some(shell.take_stdin()),
        [from @ (" " | "," | ":"), "\\n"] => Some(shell.take_stdin().replace(from, "\n")),
        _ => None,
    }
}

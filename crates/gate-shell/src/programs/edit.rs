//! Programs that edit files in place: sed, line editors, patches and formatters.

use super::stream_editor::StreamScript;
use super::{EMPTY_OUTPUT, ProgramOutput, filters};
use crate::codex_patch::{self, FileChange};
use crate::matcher::RegexSyntax;
use crate::options::ParsedArgs;
use crate::paths::get_base_name;
use crate::shell::Shell;
use crate::unknown::as_known_text;
use crate::{CommandAction, FileKind};

pub fn analyze_sed(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    // BSD sed takes the backup suffix as a separate argument, and also has `-I`.
    let operands =
        args.get_operands_from((args.has_option("-i -I") && args.get_first_operand() == Some("")).into());
    let (scripts, files) = match operands {
        _ if args.has_option("-e --expression -f --file") => (args.get_values("-e --expression"), operands),
        [script, files @ ..] => (vec![*script], files),
        [] => return None,
    };
    for script in &scripts {
        script
            .lines()
            .filter_map(find_sed_output_file)
            .for_each(|file| shell.record_access(CommandAction::Write, file));
    }
    if args.has_option("-f --file") {
        shell.emit_unknown();
    }
    let syntax =
        if args.has_option("-E -r --regexp-extended") { RegexSyntax::Extended } else { RegexSyntax::Basic };
    let (is_whole_file, is_quiet) =
        (args.has_option("-z --null-data"), args.has_option("-n --quiet --silent"));
    let run_sed_script = |shell: &mut Shell, text: &str| {
        let code = (!args.has_option("-f --file")).then(|| scripts.join("\n"))?;
        StreamScript::parse_sed(shell, &code, syntax, is_whole_file, is_quiet)?.transform_text(shell, text)
    };
    if !args.has_option("-i -I --in-place") {
        let text = filters::read_input(shell, files)
            .filter(|text| !is_whole_file && filters::is_partially_resolved(text))?;
        return run_sed_script(shell, &text);
    }
    for file in files {
        if !shell.is_directory(file) {
            shell.record_in_place_edit(file, |shell, text| Some(run_sed_script(shell, text)? != text));
            args.get_value("-i -I --in-place")
                .into_iter()
                .for_each(|suffix| shell.record_access(CommandAction::Write, &format!("{file}{suffix}")));
        }
    }
    EMPTY_OUTPUT
}

/// Returns the file that a `w` command, or the `w` flag of a substitution, writes in the sed script `line`.
fn find_sed_output_file(line: &str) -> Option<&str> {
    let (before, file) = line.rsplit_once("w ")?;
    let before =
        before.trim_end_matches(|character: char| character.is_ascii_digit() || ",$ gp".contains(character));
    let slash_count = before.matches('/').count() - before.matches("\\/").count();
    let is_complete = before.ends_with('/') && slash_count == if before.starts_with('s') { 3 } else { 2 };
    (before.is_empty() || before.ends_with(';') && slash_count != 1 && slash_count != 2 || is_complete)
        .then(|| file.trim())
}

/// Analyses `ed`, `ex` and `vim`. The operands are recorded as written unless the editor commands are known
/// and none of them saves.
pub fn analyze_editor(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (commands, files): (Vec<&str>, Vec<&str>) =
        args.operands.iter().partition(|argument| argument.starts_with('+'));
    let mut script = [commands, args.get_values("-c --cmd")].concat().join("\n");
    let stdin_text = shell.take_stdin();
    if script.is_empty() || as_known_text(&stdin_text).is_some() {
        script = script + "\n" + &stdin_text;
    }
    let mut saves_file = as_known_text(&script).is_none();
    for command in
        script.split(['\n', '|']).map(|command| command.trim_start_matches(['+', ':', ' ', ',', '%']))
    {
        match command.split_once(' ').unwrap_or((command, "")) {
            (
                "w" | "w!" | "wq" | "wq!" | "W" | "x" | "x!" | "wa" | "wqa" | "xa" | "write" | "update"
                | "ZZ",
                file,
            ) => {
                saves_file |= file.trim().is_empty();
                shell.record_access(CommandAction::Write, file.trim());
            }
            _ => saves_file |= command.ends_with("ZZ") || command.ends_with(":wq"),
        }
    }
    shell.record_accesses(
        if saves_file && !args.has_option("-R") { CommandAction::Write } else { CommandAction::Read },
        &files,
    );
    shell.emit_unknown();
    None
}

pub fn analyze_sd(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (pattern, flags) =
        (args.get_first_operand()?, format!("m{}", args.get_value("-f --flags").unwrap_or_default()));
    let syntax = if args.has_option("-F -s --fixed-strings --string-mode") {
        RegexSyntax::Fixed
    } else {
        RegexSyntax::Perl
    };
    let would_change =
        |shell: &mut Shell, text: &str| Some(shell.build_matcher(pattern, syntax, &flags)?.is_match(text));
    match args.has_option("-p --preview") {
        true => shell.record_accesses(CommandAction::Read, args.get_operands_from(2)),
        false => {
            args.get_operands_from(2).iter().for_each(|file| shell.record_in_place_edit(file, would_change))
        }
    }
    None
}

/// Records a formatter's in-place edit of `operands`, with an unknown result, since it may change nothing.
pub fn record_formatting(shell: &mut Shell, operands: &[&str]) {
    for file in operands {
        if shell.get_file_kind(file) == Some(FileKind::File) {
            shell.record_in_place_edit(file, |_, _| None);
        }
    }
}

/// Analyses `yq` and `tomlq`. Only existing files are recorded as written, because one operand is an
/// expression.
pub fn analyze_yq(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-i --inplace --in-place") {
        let files = args
            .operands
            .iter()
            .copied()
            .filter(|argument| shell.get_file_kind(argument) == Some(FileKind::File));
        shell.record_accesses(CommandAction::Write, &files.collect::<Vec<_>>());
    }
    shell.emit_unknown();
    None
}

pub fn analyze_format_subcommand(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if (matches!(args.get_first_operand(), Some("fmt" | "format")) || args.has_option("--fix"))
        && !args.has_option("--check --diff")
    {
        record_formatting(shell, args.get_operands_from(1));
    }
    shell.emit_unknown();
    None
}

pub fn analyze_patch(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("--dry-run -o --output") {
        return None;
    }
    let diff =
        shell.read_file_or_stdin(args.get_value("-i --input").or(args.get_operands_from(1).first().copied()));
    shell.run_in_directory(args.get_value("-d --directory"), |shell| {
        super::git::record_revision_restore(shell, &diff, None, args.has_option("-R --reverse"));
        match args.get_first_operand() {
            Some(file) => shell.record_access(CommandAction::Write, file),
            None => {
                apply_diff(shell, &diff, args.get_value("-p --strip").and_then(|count| count.parse().ok()))
            }
        }
        // `patch` may also create backup and reject files.
        shell.emit_unknown();
        None
    })
}

/// Records the file changes in the unified `diff`. `strip_count` leading directories are removed from each
/// path, or all of them if it is `None`.
pub fn apply_diff(shell: &mut Shell, diff: &str, strip_count: Option<usize>) {
    let parse_header_path = |header: &'_ str| -> Option<String> {
        let path = header.split('\t').next()?.trim().trim_matches('"');
        let stripped = strip_count
            .map_or(Some(get_base_name(path)), |count| path.splitn(count.saturating_add(1), '/').nth(count));
        stripped.filter(|_| path != "/dev/null").map(str::to_owned)
    };
    let lines: Vec<&str> = diff.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        if let Some(old_path) = line.strip_prefix("--- ")
            && let [new_path, hunk, ..] = lines[index + 1..]
            && let Some(new_path) = new_path.strip_prefix("+++ ").filter(|_| hunk.starts_with("@@"))
        {
            match (parse_header_path(old_path), parse_header_path(new_path)) {
                (Some(old_path), Some(new_path))
                    if shell.get_file_kind(&new_path).is_none()
                        && shell.get_file_kind(&old_path).is_some() =>
                {
                    shell.record_access(CommandAction::Write, &old_path)
                }
                (_, Some(new_path)) => shell.record_access(CommandAction::Write, &new_path),
                (Some(old_path), None) => shell.record_access(CommandAction::Remove, &old_path),
                (None, None) => {}
            }
        } else if let Some(old_path) = line.strip_prefix("rename from ") {
            shell.record_access(CommandAction::Remove, old_path);
        } else if let Some(new_path) = line.strip_prefix("rename to ") {
            shell.record_access(CommandAction::Write, new_path);
        }
    }
    shell.emit_unknown();
}

/// Analyses Codex's `apply_patch`, which takes the patch as its first argument or on stdin.
pub fn analyze_apply_patch(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let patch = args.arguments.first().cloned().unwrap_or_else(|| shell.take_stdin());
    for (change, path) in codex_patch::list_file_changes(&patch) {
        let action = match change {
            FileChange::Write => CommandAction::Write,
            FileChange::Remove => CommandAction::Remove,
        };
        shell.record_access(action, path.trim());
    }
    if as_known_text(&patch).is_none() {
        shell.emit_unknown();
    }
    None
}

//! Archivers, compressors and downloaders. Archive members are unknown unless the command lists them.

use super::{EMPTY_OUTPUT, ProgramOutput};
use crate::CommandAction;
use crate::options::ParsedArgs;
use crate::paths::{get_base_name, join_path};
use crate::shell::Shell;
use crate::unknown::UNKNOWN_TEXT;

fn record_extraction(shell: &mut Shell, directory: Option<&str>, members: &[&str]) -> ProgramOutput {
    for member in if members.is_empty() { &[UNKNOWN_TEXT] } else { members } {
        let path = join_path(directory.unwrap_or("."), member);
        shell.record_access(
            if shell.is_directory(&path) { CommandAction::WriteTree } else { CommandAction::Write },
            &path,
        );
    }
    shell.emit_unknown();
    None
}

pub fn analyze_tar(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let mut arguments = args.arguments.to_vec();
    // In traditional syntax the first argument is an option cluster without a dash. `f` moves last to take
    // its value.
    if let Some(first) = arguments.first_mut().filter(|first| !first.starts_with('-')) {
        *first = format!("-{}{}", first.replace('f', ""), if first.contains('f') { "f" } else { "" });
    }
    let args = ParsedArgs::parse_arguments(
        &arguments,
        "-f -C -T -X -I --file --directory --exclude --strip-components --transform",
    );
    let (archive, directory) =
        (args.get_value("-f --file").filter(|file| *file != "-"), args.get_value("-C --directory"));
    if args.has_option("-x --extract --get") && !args.has_option("-O --to-stdout") {
        if archive.is_none()
            && args.operands.is_empty()
            && !args.has_option("--exclude --strip-components --transform")
        {
            let stdin_text = shell.take_stdin();
            super::git::record_revision_restore(shell, &stdin_text, directory, false);
        }
        return record_extraction(
            shell,
            directory,
            if args.has_option("--strip-components --transform") { &[] } else { &args.operands },
        );
    }
    let writes_archive = args.has_option("-c -r -u --create --append --update --delete");
    shell.record_accesses(
        if writes_archive { CommandAction::Write } else { CommandAction::Read },
        archive.as_slice(),
    );
    for member in args.operands.iter().filter(|_| writes_archive) {
        let build_action =
            if args.has_option("--remove-files") { CommandAction::Remove } else { CommandAction::Read };
        shell.record_access(build_action, &join_path(directory.unwrap_or_default(), member));
    }
    None
}

pub fn analyze_zip(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_access(CommandAction::Write, args.get_first_operand()?);
    shell.record_accesses(
        if args.has_option("-m --move") { CommandAction::Remove } else { CommandAction::Read },
        args.get_operands_from(1),
    );
    shell.emit_unknown();
    None
}

pub fn analyze_unzip(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_access(CommandAction::Read, args.get_first_operand()?);
    if args.has_option("-l -t -p -c -v -Z") {
        None
    } else {
        record_extraction(shell, args.get_value("-d"), args.get_operands_from(1))
    }
}

/// Analyses `gzip` and similar programs, which replace each operand with a file that has a different suffix.
pub fn analyze_compressor(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-c --stdout -l --list -t --test") || args.operands.is_empty() {
        shell.record_accesses(CommandAction::Read, &args.operands);
        return None;
    }
    for file in &args.operands {
        let decompressed_name = [".gz", ".bz2", ".xz"].iter().find_map(|suffix| file.strip_suffix(suffix));
        shell.record_access(
            CommandAction::Write,
            &decompressed_name.map_or(format!("{file}.{UNKNOWN_TEXT}"), str::to_owned),
        );
        shell.record_access(
            if args.has_option("-k --keep") { CommandAction::Read } else { CommandAction::Remove },
            file,
        );
    }
    EMPTY_OUTPUT
}

pub fn analyze_curl(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let mut files = args.get_values("-o --output");
    files.extend(
        args.operands.iter().filter(|_| args.has_option("-O --remote-name")).map(|url| get_base_name(url)),
    );
    for file in files.into_iter().filter(|file| *file != "-") {
        shell.record_access(
            CommandAction::Write,
            &join_path(args.get_value("--output-dir").unwrap_or_default(), file),
        );
    }
    shell.emit_unknown();
    None
}

pub fn analyze_wget(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    record_extraction(shell, args.get_value("-P --directory-prefix"), &[])
}

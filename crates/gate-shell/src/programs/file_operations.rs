//! Programs that create, copy, move, link and remove files.

use super::{EMPTY_OUTPUT, ProgramOutput, join_lines};
use crate::matcher::RegexSyntax;
use crate::options::ParsedArgs;
use crate::paths::{get_base_name, join_path, normalize_path};
use crate::shell::{Shell, VirtualFile};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, FileKind, pattern};

pub fn analyze_rm(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let is_recursive = args.has_option("-r -R --recursive");
    for file in &args.operands {
        let is_link = shell.has_virtual_links && !file.ends_with('/');
        let is_unmatched_glob =
            file.contains('*') && shell.resolve_path(file).is_some() && shell.get_file_kind(file).is_none();
        if is_unmatched_glob && shell.has_unknown_changes {
            shell.emit_unknown();
        } else if !is_unmatched_glob && (is_recursive || is_link || !shell.is_directory(file)) {
            shell.record_access(CommandAction::Remove, file);
        } else if !is_unmatched_glob && !shell.is_watched(file) {
            // Non-recursive `rm` fails on a directory, but `file` may be a symlink to one.
            shell.emit_unknown();
        }
    }
    EMPTY_OUTPUT
}

pub fn analyze_rimraf(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_accesses(CommandAction::Remove, &args.operands);
    EMPTY_OUTPUT
}

pub fn analyze_rmdir(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for directory in &args.operands {
        if shell.list_directory(directory).is_empty()
            && shell.get_file_kind(directory) != Some(FileKind::File)
        {
            shell.record_access(CommandAction::Remove, directory);
        }
    }
    EMPTY_OUTPUT
}

pub fn analyze_shred(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_accesses(
        if args.has_option("-u --remove") { CommandAction::Remove } else { CommandAction::Write },
        &args.operands,
    );
    EMPTY_OUTPUT
}

pub fn analyze_mkdir(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for directory in &args.operands {
        if !shell.is_directory(directory) {
            shell.record_access(CommandAction::MakeDir, directory);
            let parents = directory.rmatch_indices('/').map(|(offset, _)| &directory[..offset]).take(16);
            let missing: Vec<_> =
                parents.take_while(|parent| shell.get_file_kind(parent).is_none()).collect();
            missing.into_iter().for_each(|parent| shell.set_virtual_file(parent, VirtualFile::Directory));
        }
    }
    EMPTY_OUTPUT
}

/// Simulates `mktemp`, with `shell.virtual_files.len()` as the unique suffix.
pub fn analyze_mktemp(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let get_temporary_directory = || shell.get_variable("TMPDIR").unwrap_or("/tmp".into());
    let uses_temporary_directory = args.get_first_operand().is_none() || args.has_option("-t --tmpdir");
    let directory = args
        .get_value("-p --tmpdir")
        .map(str::to_owned)
        .or_else(|| uses_temporary_directory.then(get_temporary_directory));
    let name =
        format!("{}{}", args.get_first_operand().unwrap_or("tmp.XXXXXXXXXX"), shell.virtual_files.len());
    let path = join_path(&directory.unwrap_or_default(), &name);
    if !args.has_option("-u --dry-run") {
        shell.record_access(
            if args.has_option("-d --directory") { CommandAction::MakeDir } else { CommandAction::Write },
            &path,
        );
    }
    join_lines([path])
}

/// Records a write only for a new file, because `touch` preserves existing content and mode.
pub fn analyze_touch(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for file in &args.operands {
        if shell.get_file_kind(file).is_some() || args.has_option("-c --no-create") {
            shell.emit_unknown()
        } else {
            shell.record_access(CommandAction::Write, file)
        }
    }
    EMPTY_OUTPUT
}

pub fn analyze_truncate(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_accesses(CommandAction::Write, &args.operands);
    EMPTY_OUTPUT
}

pub fn analyze_tee(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let text = shell.take_stdin();
    for file in &args.operands {
        let existing_text =
            if args.has_option("-a --append") { shell.get_text_before_append(file) } else { String::new() };
        shell.record_access(CommandAction::Write, file);
        shell.set_virtual_text(file, existing_text + &text);
    }
    Some(text)
}

pub fn analyze_split(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.record_access(
        CommandAction::Write,
        &format!("{}{UNKNOWN_TEXT}", args.get_operands_from(1).first().unwrap_or(&"x")),
    );
    EMPTY_OUTPUT
}

pub fn analyze_dd(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for operand in &args.operands {
        match operand.split_once('=') {
            Some(("if", file)) => shell.record_access(CommandAction::Read, file),
            Some(("of", file)) => shell.record_access(CommandAction::Write, file),
            _ => {}
        }
    }
    None
}

/// Returns whether `mode` preserves the owner's permissions on the file `name`, or on any file if `name` is
/// `None`.
fn preserves_owner_access(mode: &str, name: Option<&str>) -> bool {
    let has_extension = name.is_some_and(|name| name.contains('.'));
    match mode.trim_start_matches('0').as_bytes() {
        [b'7', _, _] => true,
        [b'6', _, _] => has_extension,
        _ => mode.contains('+') && !mode.contains(['-', '=', 'i']),
    }
}

pub fn analyze_chmod(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    // `ParsedArgs` parses a mode such as `-x` as an option, not an operand.
    let mode_is_operand = !args.has_option("-r -w -x -i -a --reference");
    let mode = args.get_first_operand().filter(|_| mode_is_operand).unwrap_or_default();
    for file in args.get_operands_from(mode_is_operand.into()) {
        let (is_directory, text) = (shell.is_directory(file), shell.read_virtual_text(file));
        let is_recursive = is_directory && args.has_option("-R --recursive");
        let is_implicit = shell.is_implicit_match(file) || (is_directory && !shell.is_watched(file));
        if is_implicit && preserves_owner_access(mode, (!is_directory).then(|| get_base_name(file))) {
            shell.emit_unknown();
            continue;
        }
        shell.record_access(if is_recursive { CommandAction::WriteTree } else { CommandAction::Write }, file);
        match text {
            Some(text) => shell.set_virtual_text(file, text),
            None if is_directory => shell.set_virtual_file(file, VirtualFile::Directory),
            None => shell.clear_virtual_file(file),
        }
    }
    EMPTY_OUTPUT
}

/// Returns the source and destination path of each operand of `cp`, `mv` or `ln`.
pub fn resolve_destinations<'a>(shell: &Shell, args: &ParsedArgs<'a>) -> Vec<(&'a str, String)> {
    let (sources, target, is_directory_target) =
        match (args.get_value("-t --target-directory"), args.operands.split_last()) {
            (Some(directory), _) => (&args.operands[..], directory, true),
            (None, Some((&last, sources))) => {
                let is_directory_target =
                    sources.len() > 1 || last.ends_with('/') || shell.is_directory(last);
                (sources, last, is_directory_target && !args.has_option("-T --no-target-directory"))
            }
            (None, None) => return Vec::new(),
        };
    let get_target_name = |source: &'a str| {
        if args.has_option("--parents") { source.trim_start_matches('/') } else { get_base_name(source) }
    };
    sources
        .iter()
        .map(|&source| {
            (
                source,
                if is_directory_target {
                    join_path(target, get_target_name(source))
                } else {
                    target.to_owned()
                },
            )
        })
        .collect()
}

#[derive(Default)]
pub struct CopyOptions<'a> {
    skips_existing: bool,
    deletes_extraneous: bool,
    exclude_patterns: Vec<&'a str>,
}

impl CopyOptions<'_> {
    /// Records a copy from `source` to `target`. A directory is merged entry by entry if `target` contains
    /// watched paths. Otherwise all of `target` is recorded as written.
    pub fn copy_path(&self, shell: &mut Shell, source: &str, target: &str) {
        let mut pending = vec![(source.to_owned(), target.to_owned())];
        while let Some((source, target)) = pending.pop() {
            let contains_watched =
                shell.is_directory(&target) && !shell.list_watched_paths(&target).is_empty();
            if contains_watched && shell.is_directory(&source) {
                let names = shell.list_directory(&source);
                let extraneous_names = shell
                    .list_directory(&target)
                    .into_iter()
                    .filter(|name| self.deletes_extraneous && names.binary_search(name).is_err());
                let is_selected = |name: &String| {
                    !self.exclude_patterns.iter().any(|glob| pattern::matches_glob(get_base_name(glob), name))
                };
                extraneous_names
                    .filter(is_selected)
                    .for_each(|name| shell.record_access(CommandAction::Remove, &join_path(&target, &name)));
                pending.extend(
                    names
                        .into_iter()
                        .filter(is_selected)
                        .map(|name| (join_path(&source, &name), join_path(&target, &name))),
                );
                if shell.has_unknown_changes {
                    shell.emit_unknown();
                }
            } else if contains_watched {
                shell.record_access(CommandAction::Write, &join_path(&target, UNKNOWN_TEXT));
            } else if shell.is_directory(&source) {
                shell.record_access(CommandAction::WriteTree, &target);
                shell.set_virtual_file(&target, VirtualFile::Directory);
            } else if !(self.skips_existing && shell.get_file_kind(&target).is_some()) {
                let text = shell.read_virtual_text(&source);
                shell.record_access(CommandAction::Write, &target);
                text.into_iter().for_each(|text| shell.set_virtual_text(&target, text));
            }
        }
    }
}

pub fn analyze_cp(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-b --backup") {
        shell.emit_unknown();
    }
    let copy_options =
        CopyOptions { skips_existing: args.has_option("-n --no-clobber"), ..CopyOptions::default() };
    for (source, target) in resolve_destinations(shell, args) {
        shell.record_access(CommandAction::Read, source);
        if args.has_option("-r -R -a --recursive --archive") || !shell.is_directory(source) {
            copy_options.copy_path(shell, source, &target);
        }
        if let Some(file) = shell
            .resolve_path(source)
            .filter(|_| args.has_option("-l -s --link") && !shell.is_directory(source))
        {
            shell.set_virtual_file(&target, VirtualFile::Link(normalize_path(&file)));
        }
    }
    EMPTY_OUTPUT
}

pub fn move_path(shell: &mut Shell, source: &str, target: &str) {
    CopyOptions::default().copy_path(shell, source, target);
    shell.record_access(CommandAction::Remove, source);
}

pub fn analyze_mv(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    for (source, target) in resolve_destinations(shell, args) {
        if !(args.has_option("-n --no-clobber") && shell.get_file_kind(&target).is_some()) {
            move_path(shell, source, &target);
        }
    }
    EMPTY_OUTPUT
}

pub fn analyze_ln(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let links = match args.operands[..] {
        [source] if !args.has_option("-t --target-directory") => {
            vec![(source, get_base_name(source).to_owned())]
        }
        // `-n` replaces a symlink to a directory, which `is_directory` cannot distinguish from a directory.
        [_, name]
            if args.has_option("-n --no-dereference")
                && shell.is_directory(name)
                && !shell.is_watched(name) =>
        {
            shell.emit_unknown();
            Vec::new()
        }
        _ => resolve_destinations(shell, args),
    };
    for (source, name) in links {
        let relative_to_link = args.has_option("-s --symbolic") && !args.has_option("-r --relative");
        let directory =
            name.rsplit_once('/').filter(|_| relative_to_link).map_or("", |(directory, _)| directory);
        let target = shell.resolve_path(&join_path(directory, source));
        shell.clear_virtual_file(&name);
        shell.record_access(CommandAction::Write, &name);
        target
            .into_iter()
            .for_each(|target| shell.set_virtual_file(&name, VirtualFile::Link(normalize_path(&target))));
    }
    EMPTY_OUTPUT
}

pub fn analyze_install(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    if args.has_option("-d --directory") { analyze_mkdir(shell, args) } else { analyze_cp(shell, args) }
}

pub fn analyze_rsync(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let (&target, sources) =
        args.operands.split_last().filter(|_| !args.has_option("-n --dry-run --list-only"))?;
    let is_remote = |argument: &str| argument.split('/').next().is_some_and(|host| host.contains(':'));
    if is_remote(target) || args.has_option("--include --filter -f --exclude-from --files-from") {
        shell.emit_unknown();
        if !shell.is_watched(target) {
            return None;
        }
    }
    let copy_options = CopyOptions {
        skips_existing: args.has_option("--ignore-existing"),
        deletes_extraneous: args.arguments.iter().any(|argument| argument.starts_with("--del")),
        exclude_patterns: args.get_values("--exclude"),
    };
    for &source in sources {
        let is_directory_target =
            target.ends_with('/') || shell.is_directory(target) || shell.is_directory(source);
        let name = if is_directory_target && !source.ends_with('/') {
            join_path(target, get_base_name(source))
        } else {
            target.to_owned()
        };
        shell.record_access(CommandAction::Read, source);
        if source.ends_with('/') && !shell.is_directory(source) {
            shell.record_access(CommandAction::Write, &join_path(&name, UNKNOWN_TEXT));
        } else {
            copy_options.copy_path(shell, source, &name);
        }
        if args.has_option("--remove-source-files") {
            shell.record_access(CommandAction::Remove, source);
        }
    }
    None
}

/// Analyses `rename s/FROM/TO/ FILES` and `rename FROM TO FILES`, recording the removal of each file that
/// matches `FROM`.
pub fn analyze_rename(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    shell.emit_unknown();
    let first = as_known_text(args.get_first_operand().filter(|_| !args.has_option("-n --no-act"))?)?;
    let (matcher, files) = match first.strip_prefix("s/").and_then(|rest| rest.split_once('/')) {
        Some((pattern, _)) => {
            (shell.build_matcher(pattern, RegexSyntax::Perl, "")?, args.get_operands_from(1))
        }
        None => (shell.build_matcher(first, RegexSyntax::Fixed, "")?, args.get_operands_from(2)),
    };
    files
        .iter()
        .filter(|file| matcher.is_match(file))
        .for_each(|file| shell.record_access(CommandAction::Remove, file));
    None
}

//! Simulates `grep`, `rg` and `git grep` on known input and watched files.

use camino::Utf8Path;

use super::filters::{is_partially_resolved, read_input};
use super::{ProgramOutput, join_lines};
use crate::matcher::{RegexSyntax, TextMatcher};
use crate::options::ParsedArgs;
use crate::paths::join_path;
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, pattern};

const MAX_PATTERN_COUNT: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum GrepVariant {
    Basic,
    Extended,
    /// Searches recursively, skipping hidden and ignored files.
    Ripgrep,
    /// Searches tracked files recursively.
    Git,
}

pub fn analyze_grep(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_search(shell, args, GrepVariant::Basic)
}

pub fn analyze_egrep(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_search(shell, args, GrepVariant::Extended)
}

pub fn analyze_ripgrep(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    analyze_search(shell, args, GrepVariant::Ripgrep)
}

pub fn analyze_search(shell: &mut Shell, args: &ParsedArgs, variant: GrepVariant) -> ProgramOutput {
    let has_pattern_option = args.has_option("-e --regexp -f --file");
    let patterns =
        if has_pattern_option { args.get_values("-e --regexp") } else { vec![args.get_first_operand()?] };
    let is_recursive =
        matches!(variant, GrepVariant::Ripgrep | GrepVariant::Git) || args.has_option("-r -R --recursive");
    let files = match args.get_operands_from((!has_pattern_option).into()) {
        [] if is_recursive => &["."],
        files => files,
    };
    let syntax = match variant {
        _ if args.has_option("-F --fixed-strings") => RegexSyntax::Fixed,
        _ if variant == GrepVariant::Ripgrep || args.has_option("-P --perl-regexp") => RegexSyntax::Perl,
        _ if variant == GrepVariant::Extended || args.has_option("-E --extended-regexp") => {
            RegexSyntax::Extended
        }
        _ => RegexSyntax::Basic,
    };
    let flags = [("-i --ignore-case", 'i'), ("-w --word-regexp", 'W'), ("-x --line-regexp", 'A')];
    let flags: String = flags.into_iter().filter(|flag| args.has_option(flag.0)).map(|flag| flag.1).collect();
    let build_matchers = |shell: &mut Shell| -> Option<Vec<TextMatcher>> {
        let patterns = patterns.iter().flat_map(|pattern| pattern.split('\n'));
        let matchers =
            patterns.take(MAX_PATTERN_COUNT + 1).map(|pattern| shell.build_matcher(pattern, syntax, &flags));
        matchers
            .collect::<Option<Vec<_>>>()
            .filter(|matchers| (1..=MAX_PATTERN_COUNT).contains(&matchers.len()))
    };
    let matches_any =
        |matchers: &[TextMatcher], line: &str| matchers.iter().any(|matcher| matcher.is_match(line));
    let lists_nonmatching = args.has_option("-L --files-without-match");
    let prints_names_only = lists_nonmatching || args.has_option("-l --files-with-matches --name-only");
    let prefixes_names = is_recursive
        && files.iter().any(|file| shell.is_directory(file))
        && args.has_only_options("-r -R -n -H -i -E -F --include");
    if prints_names_only || prefixes_names {
        shell.record_accesses(CommandAction::Read, files);
        let matchers = shell.is_output_needed.then(|| build_matchers(shell))??;
        let mut matching_files = list_candidate_files(shell, args, files, variant);
        matching_files.retain(|file| {
            shell.read_text(file).is_some_and(|text| {
                text.lines().any(|line| matches_any(&matchers, line)) != lists_nonmatching
            })
        });
        let matching_files = matching_files
            .into_iter()
            .map(|file| if prints_names_only { file } else { format!("{file}:{UNKNOWN_TEXT}") });
        // `UNKNOWN_TEXT` represents matches in unwatched files, which were not searched.
        return join_lines(matching_files.chain([UNKNOWN_TEXT.into()]));
    }
    let is_quiet = args.has_option("-q --quiet");
    let was_output_needed = shell.is_output_needed;
    shell.is_output_needed |= is_quiet;
    let text = read_input(shell, files);
    shell.is_output_needed = was_output_needed;
    let text = text.filter(|text| (was_output_needed || is_quiet) && is_partially_resolved(text))?;
    let (matchers, is_inverted) = (build_matchers(shell)?, args.has_option("-v --invert-match"));
    let selected_lines: Vec<&str> = text
        .lines()
        .filter(|line| as_known_text(line).is_none() || matches_any(&matchers, line) != is_inverted)
        .collect();
    shell.status =
        as_known_text(&text).filter(|_| !args.has_option("-f")).map(|_| !selected_lines.is_empty());
    join_lines(selected_lines).filter(|_| !args.has_option("-o -c -n -q -f") && files.len() < 2)
}

/// Returns the files in `operands`, plus the watched files under directory operands that pass the include and
/// exclude options.
fn list_candidate_files(
    shell: &mut Shell,
    args: &ParsedArgs,
    operands: &[&str],
    variant: GrepVariant,
) -> Vec<String> {
    let (exclude_globs, mut include_globs): (Vec<_>, Vec<_>) =
        args.get_values("--include -g --glob").into_iter().partition(|glob| glob.starts_with('!'));
    let mut exclude_globs: Vec<_> = exclude_globs.into_iter().map(|glob| &glob[1..]).collect();
    exclude_globs.extend(args.get_values("--exclude --exclude-dir"));
    let (excluded_pathspecs, operands): (Vec<&str>, Vec<&str>) =
        operands.iter().partition(|operand| parse_exclude_pathspec(operand).is_some());
    let excluded_pathspecs: Vec<_> =
        excluded_pathspecs.into_iter().filter_map(parse_exclude_pathspec).collect();
    let types: Vec<String> = args.get_values("-t --type").iter().map(|kind| format!("*.{kind}")).collect();
    include_globs.extend(types.iter().map(String::as_str));
    if variant == GrepVariant::Ripgrep && !args.has_option("--hidden") {
        exclude_globs.push(".*");
    }
    let matches_any_glob = |globs: &[&str], path: &str| {
        globs.iter().any(|glob| {
            path.split('/')
                .chain(Utf8Path::new(path).ancestors().map(Utf8Path::as_str))
                .any(|name| pattern::matches_glob(glob.trim_end_matches('/'), name))
        })
    };
    let mut files = Vec::new();
    for operand in operands {
        if !shell.is_directory(operand) {
            files.push(operand.to_owned());
            continue;
        }
        let is_tracked_only =
            matches!(variant, GrepVariant::Git | GrepVariant::Ripgrep) && !shell.is_watched(operand);
        let descendants = if is_tracked_only {
            shell.list_tracked_files(operand)
        } else {
            shell.list_watched_paths(operand)
        };
        let descendants = descendants.into_iter().filter(|path| {
            (include_globs.is_empty() || matches_any_glob(&include_globs, path))
                && !matches_any_glob(&exclude_globs, path)
        });
        files.extend(
            descendants
                .map(|path| join_path(if is_tracked_only && operand == "." { "" } else { operand }, &path)),
        );
    }
    files.retain(|file| !matches_any_glob(&excluded_pathspecs, file));
    files
}

fn parse_exclude_pathspec(operand: &str) -> Option<&str> {
    [":!", ":^", ":(exclude)"].iter().find_map(|magic| operand.strip_prefix(magic))
}

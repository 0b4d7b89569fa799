//! Evaluates `find` and `fd` against the watched paths. One unknown path represents all other files.

use super::wrappers::run_for_each_item;
use super::{EMPTY_OUTPUT, ProgramOutput, to_owned_strings};
use crate::limit::MAX_NESTING_DEPTH;
use crate::matcher::RegexSyntax;
use crate::options::ParsedArgs;
use crate::paths::{get_base_name, join_path};
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, pattern};

enum FindExpression<'a> {
    Or(Vec<FindExpression<'a>>),
    And(Vec<FindExpression<'a>>),
    Not(Box<FindExpression<'a>>),
    /// The name and arguments of a test or action.
    Primary(&'a str, &'a [String]),
}

struct FindParser<'a> {
    remaining: &'a [String],
    has_side_effects: bool,
    has_print_action: bool,
    depth_range: (usize, usize),
}

const NULLARY_PRIMARIES: &str = "-print -print0 -delete -prune -empty -depth -true -false -quit -ls -xdev -mount -readable -writable -executable -daystart -follow -nouser";

impl<'a> FindParser<'a> {
    fn consume_any(&mut self, candidates: &[&str]) -> bool {
        let is_found = self.remaining.first().is_some_and(|argument| candidates.contains(&argument.as_str()));
        self.remaining = &self.remaining[is_found.into()..];
        is_found
    }

    fn parse_disjunction(&mut self, depth: usize) -> Option<FindExpression<'a>> {
        let mut disjuncts = Vec::new();
        loop {
            let mut conjuncts = Vec::new();
            while self
                .remaining
                .first()
                .is_some_and(|argument| !matches!(argument.as_str(), ")" | "-o" | "-or" | ","))
            {
                self.consume_any(&["-a", "-and"]);
                conjuncts.push(self.parse_term(depth)?);
            }
            disjuncts.push(FindExpression::And(conjuncts));
            if !self.consume_any(&["-o", "-or", ","]) {
                return Some(FindExpression::Or(disjuncts));
            }
        }
    }

    fn parse_term(&mut self, depth: usize) -> Option<FindExpression<'a>> {
        if depth > MAX_NESTING_DEPTH {
            return None;
        } else if self.consume_any(&["!", "-not"]) {
            return Some(FindExpression::Not(Box::new(self.parse_term(depth + 1)?)));
        } else if self.consume_any(&["("]) {
            return self.parse_disjunction(depth + 1).filter(|_| self.consume_any(&[")"]));
        }
        let (name, rest) = self.remaining.split_first()?;
        let runs_command = matches!(name.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir");
        let count = match name.as_str() {
            _ if runs_command => rest.iter().position(|argument| argument == ";" || argument == "+")? + 1,
            "-fprintf" => 2,
            _ => usize::from(!NULLARY_PRIMARIES.split(' ').any(|primary| primary == name)),
        };
        let arguments;
        (arguments, self.remaining) = rest.split_at_checked(count)?;
        match name.as_str() {
            "-mindepth" => self.depth_range.0 = arguments[0].parse().ok()?,
            "-maxdepth" => self.depth_range.1 = arguments[0].parse().ok()?,
            "-print" | "-print0" | "-printf" | "-ls" => self.has_print_action = true,
            _ => {
                self.has_side_effects |=
                    runs_command || name == "-delete" || name.starts_with("-fprint") || name == "-fls"
            }
        }
        Some(FindExpression::Primary(name, arguments))
    }
}

/// One path that `find` visits.
struct VisitedPath {
    path: String,
    is_directory: bool,
    is_pruned: bool,
    /// Whether the start path is watched, in which case a test with an unknown result is treated as true.
    is_start_watched: bool,
}

impl VisitedPath {
    /// Evaluates `expression` for this path. Returns `None` if the result is unknown, and then skips the
    /// dependent actions.
    fn evaluate_expression(&mut self, shell: &mut Shell, expression: &FindExpression) -> Option<bool> {
        match expression {
            FindExpression::Not(inner) => self.evaluate_expression(shell, inner).map(|is_true| !is_true),
            FindExpression::Or(operands) | FindExpression::And(operands) => {
                let short_circuit_value = matches!(expression, FindExpression::Or(_));
                for expression in operands {
                    if self
                        .evaluate_expression(shell, expression)
                        .or(self.is_start_watched.then_some(true))?
                        == short_circuit_value
                    {
                        return Some(short_circuit_value);
                    }
                }
                Some(!short_circuit_value)
            }
            FindExpression::Primary(name, arguments) => self.evaluate_primary(shell, name, arguments),
        }
    }

    fn evaluate_primary(&mut self, shell: &mut Shell, name: &str, arguments: &[String]) -> Option<bool> {
        let get_argument = || as_known_text(arguments.first()?);
        let match_glob = |text: &str| match name.starts_with("-i") {
            true => Some(pattern::matches_glob(
                &pattern::escape_glob(&get_argument()?.to_lowercase(), false),
                &text.to_lowercase(),
            )),
            false => Some(pattern::matches_glob(&pattern::escape_glob(get_argument()?, false), text)),
        };
        match name {
            _ if !shell.charge_work(self.path.len()) => None,
            "-name" | "-iname" => match_glob(get_base_name(&self.path)),
            "-path" | "-ipath" | "-wholename" => match_glob(&self.path),
            "-regex" => {
                // An escaped `\(` indicates basic syntax, so `-regextype` need not be parsed.
                let syntax =
                    if get_argument()?.contains(r"\(") { RegexSyntax::Basic } else { RegexSyntax::Extended };
                Some(shell.build_matcher(get_argument()?, syntax, "A")?.is_match(&self.path))
            }
            "-type" => Some(get_argument()?.contains(if self.is_directory { 'd' } else { 'f' })),
            "-empty" if self.is_directory => Some(shell.list_directory(&self.path).is_empty()),
            "-empty" => shell.read_text(&self.path).map(|text| text.is_empty()),
            "-size" => matches_size(get_argument()?, shell.read_text(&self.path)?.len()),
            "-false" => Some(false),
            "-true" | "-depth" | "-mindepth" | "-maxdepth" | "-xdev" | "-mount" | "-regextype" | "-quit" => {
                Some(true)
            }
            _ => run_action(shell, name, arguments, self),
        }
    }
}

/// Evaluates `-size size_argument` for `byte_count`, rounded up to the unit, which defaults to 512 bytes.
fn matches_size(size_argument: &str, byte_count: usize) -> Option<bool> {
    let units = [('c', 1), ('k', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
    let (number, unit) = units
        .into_iter()
        .find_map(|(suffix, unit)| Some((size_argument.strip_suffix(suffix)?, unit)))
        .unwrap_or((size_argument, 512));
    let ordering = byte_count.div_ceil(unit).cmp(&number.trim_start_matches(['+', '-']).parse().ok()?);
    Some(match number.chars().next()? {
        '+' => ordering.is_gt(),
        '-' => ordering.is_lt(),
        _ => ordering.is_eq(),
    })
}

fn run_action(shell: &mut Shell, name: &str, arguments: &[String], visit: &mut VisitedPath) -> Option<bool> {
    let path = visit.path.as_str();
    match name {
        "-prune" => visit.is_pruned = true,
        "-print" | "-print0" => shell.stdout.extend([path, "\n"]),
        "-printf" | "-ls" => shell.stdout.extend([UNKNOWN_TEXT, "\n"]),
        "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
            shell.record_access(CommandAction::Write, &arguments[0])
        }
        // `-delete` removes only empty directories, and each child has its own effect.
        "-delete" if visit.is_directory && !shell.list_directory(path).is_empty() => shell.emit_unknown(),
        "-delete" => shell.record_access(CommandAction::Remove, path),
        "-exec" | "-ok" | "-execdir" | "-okdir" => {
            let (terminator, command) = arguments.split_last()?;
            let parent_and_name = path.rsplit_once('/').filter(|_| name.ends_with("dir"));
            let item = parent_and_name.map_or(path.to_owned(), |(_, name)| join_path(".", name));
            let argv: Vec<String> = command.iter().map(|argument| argument.replace("{}", &item)).collect();
            let directory = parent_and_name
                .map(|(directory, _)| directory)
                .or((path == UNKNOWN_TEXT && name.ends_with("dir")).then_some(UNKNOWN_TEXT));
            shell.run_in_directory(directory, |shell| shell.run_wrapped_command(&argv));
            return shell.status.take().or((terminator == "+").then_some(true));
        }
        _ => return None,
    }
    Some(true)
}

/// Runs every action in `expression` on an unknown path, which represents the unwatched files.
fn run_actions_on_unknown_path(shell: &mut Shell, expression: &FindExpression) {
    match expression {
        FindExpression::Or(operands) | FindExpression::And(operands) => {
            operands.iter().for_each(|expression| run_actions_on_unknown_path(shell, expression))
        }
        FindExpression::Not(inner) => run_actions_on_unknown_path(shell, inner),
        FindExpression::Primary(name, arguments) => {
            run_action(
                shell,
                name,
                arguments,
                &mut VisitedPath {
                    path: UNKNOWN_TEXT.into(),
                    is_directory: false,
                    is_pruned: false,
                    is_start_watched: false,
                },
            );
        }
    }
}

pub fn analyze_find(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let remaining = &args.arguments[args
        .arguments
        .iter()
        .take_while(|argument| matches!(argument.as_str(), "-H" | "-L" | "-P"))
        .count()..];
    let (start_paths, remaining) = remaining
        .split_at(remaining.iter().take_while(|argument| !argument.starts_with(['-', '(', '!'])).count());
    let mut parser = FindParser {
        remaining,
        has_side_effects: false,
        has_print_action: false,
        depth_range: (0, usize::MAX),
    };
    let Some(mut expression) = parser.parse_disjunction(0) else {
        shell.emit_unknown();
        return None;
    };
    if !parser.has_side_effects && !shell.is_output_needed {
        return None;
    } else if !parser.has_side_effects && !parser.has_print_action {
        expression = FindExpression::And(vec![expression, FindExpression::Primary("-print", &[])]);
    }
    let default_paths = [".".to_owned()];
    for start in if start_paths.is_empty() { &default_paths } else { start_paths } {
        let descendants = shell
            .list_watched_paths(start)
            .into_iter()
            .map(|path| (path.split('/').count(), join_path(start, &path)));
        let visits: Vec<_> =
            shell.get_file_kind(start).map(|_| (0, start.clone())).into_iter().chain(descendants).collect();
        let (is_start_watched, mut pruned_depth) = (shell.is_watched(start), usize::MAX);
        for (depth, path) in visits {
            if depth <= pruned_depth && (parser.depth_range.0..=parser.depth_range.1).contains(&depth) {
                let mut visit = VisitedPath {
                    is_directory: shell.is_directory(&path),
                    path,
                    is_pruned: false,
                    is_start_watched,
                };
                visit.evaluate_expression(shell, &expression);
                pruned_depth = if visit.is_pruned { depth } else { usize::MAX };
            } else if depth <= pruned_depth {
                pruned_depth = usize::MAX;
            }
        }
        if !is_start_watched {
            run_actions_on_unknown_path(shell, &expression);
        }
    }
    shell.status = None;
    EMPTY_OUTPUT
}

/// Analyses `fd PATTERN DIRECTORY… -x COMMAND`, which skips hidden and ignored files by default.
pub fn analyze_fd(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let exec_index = args
        .arguments
        .iter()
        .position(|argument| matches!(argument.as_str(), "-x" | "-X" | "--exec" | "--exec-batch"));
    let (fd_arguments, command) = args.arguments.split_at(exec_index.unwrap_or(args.arguments.len()));
    let args =
        ParsedArgs::parse_arguments(fd_arguments, "-e -t -d -E --extension --type --max-depth --exclude");
    let matcher = args
        .get_first_operand()
        .filter(|_| exec_index.is_some() || shell.is_output_needed)
        .and_then(|name| shell.build_matcher(name, RegexSyntax::Perl, ""));
    let mut paths = vec![UNKNOWN_TEXT.to_owned()];
    for directory in if args.get_operands_from(1).is_empty() { &["."] } else { args.get_operands_from(1) } {
        let is_selected = |path: &String| {
            (args.has_option("-H --hidden -u") || !path.starts_with('.'))
                && args
                    .get_value("-e --extension")
                    .is_none_or(|extension| path.ends_with(&format!(".{extension}")))
                && (matches!(args.get_first_operand(), None | Some("."))
                    || matcher.as_ref().is_some_and(|matcher| matcher.is_match(get_base_name(path))))
                && !args.has_option("-E --exclude -d --max-depth")
        };
        let descendants = shell
            .list_watched_paths(directory)
            .into_iter()
            .filter(is_selected)
            .map(|path| join_path(directory, &path));
        paths.extend(descendants.filter(|path| !shell.is_directory(path)));
    }
    let Some((_, command)) = command.split_first() else { return super::join_lines(paths) };
    let command = if command.iter().any(|argument| argument.contains("{}")) {
        command.to_vec()
    } else {
        [command, &to_owned_strings(&["{}"])].concat()
    };
    run_for_each_item(shell, &command, &paths.iter().map(String::as_str).collect::<Vec<_>>(), Some("{}"), 1)
}

//! Simulates a sed script, or an equivalent Perl one-liner, on a known input text.

use std::rc::Rc;

use fancy_regex::Regex;

use crate::escapes::split_at_unescaped;
use crate::limit::MAX_EXPANDED_BYTES;
use crate::matcher::RegexSyntax;
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

/// How the input is split into records.
#[derive(Clone, Copy, PartialEq)]
pub enum RecordMode {
    Lines,
    LinesWithTerminators,
    WholeFile,
}

enum LineAddress {
    Line(usize),
    Last,
    Regex(Rc<Regex>),
}

enum StreamOperation {
    /// Replaces up to `limit` matches of `regex`, or all matches if `limit` is 0.
    Substitute {
        regex: Rc<Regex>,
        replacement: String,
        limit: usize,
        prints_match: bool,
    },
    Delete,
    Print,
    /// A block that contains the following commands up to this index, exclusive.
    Block(usize),
    /// Skips the remaining commands for the current record.
    SkipRecord,
    /// Appends the next record to the current one.
    AppendNextRecord,
    NoOp,
    Unknown,
}

struct StreamCommand {
    /// No address, a single address, or the start and end of a range.
    addresses: Vec<LineAddress>,
    is_negated: bool,
    operation: StreamOperation,
}

pub struct StreamScript {
    commands: Vec<StreamCommand>,
    records: RecordMode,
    /// Whether automatic printing of each record is disabled, as with `sed -n`.
    is_quiet: bool,
}

const MAX_COMMAND_COUNT: usize = 256;
/// Common sed idioms that read the whole file into the pattern space.
const WHOLE_FILE_IDIOMS: [&str; 3] = [":a;N;$!ba;", ":a; N; $!ba;", ":a\nN\n$!ba\n"];

impl StreamScript {
    /// Parses the sed script `code`. Returns `None` if it is malformed or a pattern is unknown.
    pub fn parse_sed(
        shell: &mut Shell,
        code: &str,
        syntax: RegexSyntax,
        is_whole_file: bool,
        is_quiet: bool,
    ) -> Option<Self> {
        let code_after_idiom = WHOLE_FILE_IDIOMS.iter().find_map(|start| code.strip_prefix(start));
        let records = if is_whole_file || code_after_idiom.is_some() {
            RecordMode::WholeFile
        } else {
            RecordMode::Lines
        };
        let (mut parser, mut open_blocks) = (
            StreamScriptParser { shell, rest: code_after_idiom.unwrap_or(code), syntax, last_pattern: "" },
            Vec::new(),
        );
        let mut commands: Vec<StreamCommand> = Vec::new();
        while parser.skip_characters(" \t\n;") && commands.len() < MAX_COMMAND_COUNT {
            if parser.consume_prefix("}") {
                let start: usize = open_blocks.pop()?;
                commands[start].operation = StreamOperation::Block(commands.len());
            } else {
                commands.push(parser.parse_sed_command()?);
                open_blocks.extend(
                    matches!(commands.last()?.operation, StreamOperation::Block(_))
                        .then_some(commands.len() - 1),
                );
            }
        }
        (parser.rest.is_empty() && open_blocks.is_empty()).then_some(Self { commands, records, is_quiet })
    }

    /// Parses `s///`, `print` and `next` in the Perl `code`, each with an optional `if` or `unless` on a
    /// regex. Any other condition is treated as true.
    pub fn parse_perl(shell: &mut Shell, code: &str, records: RecordMode, is_quiet: bool) -> Option<Self> {
        let (mut parser, mut commands) = (
            StreamScriptParser { shell, rest: code, syntax: RegexSyntax::Perl, last_pattern: "" },
            Vec::new(),
        );
        let reads_whole_file = code.contains("undef $/") || code.contains("local $/");
        while parser.skip_characters(" \t\n;(){}") && commands.len() < MAX_COMMAND_COUNT {
            commands.extend(parser.parse_perl_statement()?);
        }
        let records = if reads_whole_file { RecordMode::WholeFile } else { records };
        parser.rest.is_empty().then_some(Self { commands, records, is_quiet })
    }

    /// Returns the script's output for `text`, with `UNKNOWN_TEXT` for unsupported commands, or `None` if the
    /// work budget is exhausted.
    pub fn transform_text(&self, shell: &mut Shell, text: &str) -> Option<String> {
        let records: Vec<&str> = if self.records == RecordMode::WholeFile {
            vec![text]
        } else {
            text.split_inclusive('\n').collect()
        };
        let (mut output, mut in_range) = (String::new(), vec![false; self.commands.len()]);
        // Unknown text may contain any number of lines, so `record_count` is then `None`.
        let record_count = as_known_text(text).map(|_| records.len());
        let mut records = records.into_iter().zip(1..);
        while let Some((record, mut line_number)) = records.next() {
            let stripped_record = record.strip_suffix('\n').filter(|_| self.records == RecordMode::Lines);
            let (mut line, terminator) = (
                stripped_record.unwrap_or(record).to_owned(),
                if stripped_record.is_some() { "\n" } else { "" },
            );
            let (mut command_index, mut is_printed) = (0, !self.is_quiet);
            while let Some(command) =
                self.commands.get(command_index).filter(|_| as_known_text(&line).is_some())
            {
                (shell.charge_work(4 + line.len() / 8) && shell.has_work_budget()).then_some(())?;
                let is_selected =
                    command.matches_line(&line, line_number, record_count, &mut in_range[command_index])?;
                command_index += 1;
                match &command.operation {
                    StreamOperation::Block(terminator) if !is_selected => command_index = *terminator,
                    _ if !is_selected => {}
                    StreamOperation::Substitute { regex, replacement, limit, prints_match }
                        if regex.is_match(&line).ok()? =>
                    {
                        (line.len().checked_mul(replacement.len())? < MAX_EXPANDED_BYTES).then_some(())?;
                        line = regex.try_replacen(&line, *limit, replacement.as_str()).ok()?.into_owned();
                        output.extend([&line, terminator].into_iter().filter(|_| *prints_match));
                    }
                    StreamOperation::Delete => (command_index, is_printed) = (usize::MAX, false),
                    StreamOperation::SkipRecord => command_index = usize::MAX,
                    StreamOperation::AppendNextRecord => {
                        let Some((record, _)) = records.next() else { break };
                        line.extend(["\n", record.trim_end_matches('\n')]);
                        line_number += 1;
                    }
                    StreamOperation::Print => output.extend([&line, terminator]),
                    StreamOperation::Unknown => return Some(output + UNKNOWN_TEXT + "\n"),
                    _ => {}
                }
            }
            output.extend(
                [&line, terminator].into_iter().filter(|_| is_printed || as_known_text(&line).is_none()),
            );
            shell.charge_work(line.len() / 8);
        }
        Some(output)
    }
}

impl StreamCommand {
    fn matches_line(
        &self,
        line: &str,
        line_number: usize,
        record_count: Option<usize>,
        in_range: &mut bool,
    ) -> Option<bool> {
        let matches_address = |address: &LineAddress| match address {
            LineAddress::Line(expected) => record_count.map(|_| line_number == *expected.max(&1)),
            LineAddress::Last => Some(line_number == record_count?),
            LineAddress::Regex(regex) => regex.is_match(line).ok(),
        };
        let is_selected = match &self.addresses[..] {
            [start, end] if *in_range || matches_address(start)? => {
                *in_range = match end {
                    LineAddress::Line(last) => line_number < *last,
                    // Only a range that starts at line 0 can end on its first line.
                    _ => !((*in_range || matches!(start, LineAddress::Line(0))) && matches_address(end)?),
                };
                true
            }
            [address] => matches_address(address)?,
            addresses => addresses.is_empty(),
        };
        Some(is_selected != self.is_negated)
    }
}

struct StreamScriptParser<'a, 'b, 'c> {
    shell: &'b mut Shell<'c>,
    rest: &'a str,
    syntax: RegexSyntax,
    /// The most recent pattern, which an empty pattern reuses.
    last_pattern: &'a str,
}

impl<'a> StreamScriptParser<'a, '_, '_> {
    /// Skips any leading `characters` and returns whether input remains.
    fn skip_characters(&mut self, characters: &str) -> bool {
        self.take_while_matching(|character| characters.contains(character));
        !self.rest.is_empty()
    }

    fn take_while_matching(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let prefix;
        (prefix, self.rest) =
            self.rest.split_at(self.rest.find(|character| !predicate(character)).unwrap_or(self.rest.len()));
        prefix
    }

    fn consume_prefix(&mut self, start: &str) -> bool {
        self.skip_characters(" ");
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take_until_delimiter(&mut self, delimiter: &str) -> &'a str {
        let prefix;
        (prefix, self.rest) = split_at_unescaped(self.rest, delimiter);
        prefix
    }

    fn take_character(&mut self) -> Option<&'a str> {
        let delimiter;
        (delimiter, self.rest) = self.rest.split_at(self.rest.chars().next()?.len_utf8());
        Some(delimiter)
    }

    fn compile_pattern(&mut self, pattern: &'a str, delimiter: &str, flags: &str) -> Option<Rc<Regex>> {
        self.last_pattern = if pattern.is_empty() { self.last_pattern } else { pattern };
        // In sed, an escaped `delimiter` matches the delimiter character itself.
        let unescaped = (self.syntax != RegexSyntax::Perl)
            .then(|| self.last_pattern.replace(&format!("\\{delimiter}"), delimiter));
        self.shell.compile_regex(
            unescaped.as_deref().unwrap_or(self.last_pattern),
            self.syntax,
            &flags.to_lowercase(),
        )
    }

    /// Parses a regex address after its opening `delimiter`, followed by any of `flags`.
    fn parse_regex_address(&mut self, delimiter: &str, flags: &str) -> Option<LineAddress> {
        let (pattern, flags) = (
            self.take_until_delimiter(delimiter),
            self.take_while_matching(|character| flags.contains(character)),
        );
        self.compile_pattern(pattern, delimiter, flags).map(LineAddress::Regex)
    }

    /// Parses the pattern, replacement and flags that follow `s`.
    fn parse_substitution(&mut self) -> Option<StreamOperation> {
        let (delimiter, is_perl) = (self.take_character()?, self.syntax == RegexSyntax::Perl);
        let end_delimiter = if is_perl && delimiter == "{" { "}" } else { delimiter };
        let pattern = self.take_until_delimiter(end_delimiter);
        if end_delimiter != delimiter {
            self.consume_prefix(delimiter).then_some(())?;
        }
        let (replacement, flags) = (
            self.take_until_delimiter(end_delimiter),
            self.take_while_matching(|character| character.is_ascii_alphanumeric()),
        );
        let is_supported = flags.chars().all(|flag| "gpiImMsx".contains(flag));
        Some(StreamOperation::Substitute {
            regex: self.compile_pattern(pattern, delimiter, flags)?,
            replacement: if is_supported {
                translate_replacement(replacement, is_perl)
            } else {
                UNKNOWN_TEXT.into()
            },
            limit: (!flags.contains('g')).into(),
            prints_match: flags.contains('p') && !is_perl,
        })
    }

    fn parse_sed_command(&mut self) -> Option<StreamCommand> {
        let mut addresses = Vec::new();
        while addresses.is_empty() || (addresses.len() == 1 && self.consume_prefix(",")) {
            addresses.push(match () {
                () if self.consume_prefix("$") => LineAddress::Last,
                () if self.consume_prefix("/") => self.parse_regex_address("/", "IM")?,
                () if self.consume_prefix("\\") => {
                    self.take_character().and_then(|delimiter| self.parse_regex_address(delimiter, "IM"))?
                }
                // The `+N` and `first~step` forms are approximated as line number `N` or `step`.
                () => match self
                    .take_while_matching(|character| character.is_ascii_digit() || "+~".contains(character))
                {
                    "" => break,
                    number => LineAddress::Line(number.rsplit('~').next()?.parse().ok()?),
                },
            });
        }
        let is_negated = self.consume_prefix("!");
        self.skip_characters(" ");
        let operation = match as_known_text(self.take_character()?)? {
            "s" => self.parse_substitution()?,
            "d" => StreamOperation::Delete,
            "p" => StreamOperation::Print,
            "N" => StreamOperation::AppendNextRecord,
            "y" => {
                let delimiter = self.take_character()?;
                let (from, _) = (self.take_until_delimiter(delimiter), self.take_until_delimiter(delimiter));
                let regex = self.shell.compile_regex(
                    &format!("[{}]", fancy_regex::escape(from)),
                    RegexSyntax::Perl,
                    "",
                )?;
                StreamOperation::Substitute {
                    regex,
                    replacement: UNKNOWN_TEXT.into(),
                    limit: 1,
                    prints_match: false,
                }
            }
            "{" => StreamOperation::Block(0),
            command_name @ ("a" | "i" | "c" | "r" | "w" | "#") => {
                match (command_name, self.take_until_delimiter("\n")) {
                    // `$a\` only appends a missing final newline.
                    ("#", _) | ("a", "\\") => StreamOperation::NoOp,
                    _ => StreamOperation::Unknown,
                }
            }
            _ => {
                self.take_while_matching(|character| !";}\n".contains(character));
                StreamOperation::Unknown
            }
        };
        Some(StreamCommand { addresses, is_negated, operation })
    }

    /// Parses one token. Returns `Some(None)` if it starts no supported statement, and `None` on an error.
    fn parse_perl_statement(&mut self) -> Option<Option<StreamCommand>> {
        let operation = match self
            .take_while_matching(|character| character.is_alphanumeric() || "_$".contains(character))
        {
            "s" => self.parse_substitution()?,
            "print"
                if ["if", "unless", ";", "}", ""]
                    .contains(&self.rest.split_whitespace().next().unwrap_or("")) =>
            {
                StreamOperation::Print
            }
            "next" => {
                return Some(
                    Some(self.parse_perl_condition(StreamOperation::SkipRecord)?)
                        .filter(|command| !command.addresses.is_empty()),
                );
            }
            "$_" if self.consume_prefix("=~") || self.consume_prefix("!~") => return Some(None),
            "print" | "printf" | "say" | "tr" | "y" | "chomp" | "chop" | "$_" | "last" | "exit" => {
                // Skips the statement's operands, which precede its condition.
                let (statement, _) = split_at_unescaped(self.rest, ";");
                let condition = statement.find(" if ").or(statement.find(" unless "));
                self.rest = &self.rest[condition.unwrap_or(0)..];
                StreamOperation::Unknown
            }
            "$" => return Some(self.take_character().and(None)),
            "" => {
                let delimiter = as_known_text(self.take_character()?)?;
                ["/", "\"", "'"].contains(&delimiter).then(|| self.take_until_delimiter(delimiter));
                return Some(None);
            }
            _ => return Some(None),
        };
        self.parse_perl_condition(operation).map(Some)
    }

    fn parse_perl_condition(&mut self, operation: StreamOperation) -> Option<StreamCommand> {
        let is_unless = self.consume_prefix("unless");
        let is_negated =
            (is_unless || self.consume_prefix("if")).then(|| is_unless != self.consume_prefix("!"));
        match is_negated {
            Some(is_negated) if self.consume_prefix("/") || self.consume_prefix("m/") => {
                Some(StreamCommand {
                    addresses: vec![self.parse_regex_address("/", "imsx")?],
                    is_negated,
                    operation,
                })
            }
            Some(_) if matches!(operation, StreamOperation::Print) => Some(StreamCommand {
                addresses: vec![],
                is_negated: false,
                operation: StreamOperation::Unknown,
            }),
            _ => Some(StreamCommand { addresses: Vec::new(), is_negated: false, operation }),
        }
    }
}

/// Converts the sed or Perl `replacement` to fancy-regex template syntax.
fn translate_replacement(replacement: &str, is_perl: bool) -> String {
    let (mut output, mut chars) = (String::new(), replacement.chars());
    while let Some(first) = chars.next() {
        let is_escape = first == '\\' || (is_perl && first == '$');
        match (first, if is_escape { chars.next().unwrap_or(first) } else { first }) {
            (_, group @ '0'..='9') if is_escape => output += &format!("${{{group}}}"),
            ('$', '&') => output += "${0}",
            ('&', _) if !is_perl => output += "${0}",
            ('\\', 'n') => output.push('\n'),
            ('\\', 't') => output.push('\t'),
            (_, '$') => output += "$$",
            (_, character) if is_escape && (first == '$' || character.is_alphabetic()) => {
                output += UNKNOWN_TEXT
            }
            (_, character) => output.push(character),
        }
    }
    output
}

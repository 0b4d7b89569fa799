//! Rewrites a script in one pass so that brush-parser can parse it safely. That parser recurses without a
//! limit, backtracks exponentially on nested words, and misparses quotes in a heredoc inside `$(…)`. This
//! module limits the nesting depth, and replaces each construct nested in a word with a placeholder variable
//! that indexes a table of fragments.

mod word;

use std::rc::Rc;

use brush_parser::ParserOptions;

use crate::limit::{LimitError, MAX_NESTING_DEPTH};

/// A placeholder variable's name is this prefix followed by the index of its `SourceFragment`.
pub const PLACEHOLDER_PREFIX: &str = "__lifted_";

pub enum SourceFragment {
    /// The complete commands inside `$(…)` or backquotes.
    CommandSubstitution(Vec<String>),
    /// The complete commands inside `<(…)` or `>(…)`.
    ProcessSubstitution(Vec<String>),
    /// A `case` nested in two or more others, which would take the parser 2^depth steps.
    NestedCase(String),
    /// A `${…}` parameter expansion.
    Parameter(String),
    /// An arithmetic expression, as a double-quoted word.
    Arithmetic(String),
    /// The body of a heredoc with an unquoted delimiter, as a double-quoted word.
    ExpandingHeredoc(String),
    Literal(String),
    /// An extended glob, in fast-glob syntax.
    Pattern(String),
}

pub struct PreprocessedScript {
    /// Complete commands, which bash parses and runs one at a time.
    pub lines: Vec<String>,
    /// Whether `lines` is followed by an unterminated quote, substitution or compound command.
    pub is_unterminated: bool,
}

/// Returns the brush-parser options for preprocessed text.
pub fn build_parser_options() -> ParserOptions {
    ParserOptions {
        enable_extended_globbing: false,
        tilde_expansion_at_word_start: false,
        ..Default::default()
    }
}

pub fn preprocess_script(
    text: &str,
    depth: usize,
    fragments: &mut Vec<Rc<SourceFragment>>,
) -> Result<PreprocessedScript, LimitError> {
    let mut lines = Vec::new();
    match (Preprocessor { rest: text, depth, fragments }).scan_script(false, &mut lines) {
        Err(PreprocessError::NestingLimit) => Err(LimitError::Nesting),
        result => Ok(PreprocessedScript { lines, is_unterminated: result.is_err() }),
    }
}

enum PreprocessError {
    NestingLimit,
    Unterminated,
}

#[derive(Clone, Copy, PartialEq)]
enum NestingFrame {
    Subshell,
    Array,
    /// A compound command that ends at this keyword.
    KeywordBlock(&'static str),
    /// A `case` command that starts at this byte offset in `LogicalLine::text`.
    Case(usize),
}

/// The grammatical role of the next word, which determines whether it can be a keyword.
#[derive(Clone, Copy, PartialEq)]
enum WordRole {
    Command,
    Argument,
    FunctionName,
    LoopVariable,
    CaseSubject,
    InKeyword,
    Pattern,
}

struct PendingHeredoc {
    fragment_index: usize,
    delimiter: String,
    is_expanding: bool,
    strips_tabs: bool,
}

/// The complete command that is being scanned, which may span several physical lines.
struct LogicalLine {
    text: String,
    frames: Vec<NestingFrame>,
    next_role: WordRole,
    /// Whether `text` ends in `&&`, `|` or a function name, so that a newline does not terminate it.
    is_continued: bool,
}

struct Preprocessor<'a> {
    rest: &'a str,
    depth: usize,
    fragments: &'a mut Vec<Rc<SourceFragment>>,
}

impl<'a> Preprocessor<'a> {
    fn consume_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn take_bytes(&mut self, byte_count: usize) -> &'a str {
        let (prefix, rest) = self.rest.split_at(byte_count);
        self.rest = rest;
        prefix
    }

    /// Takes an operator of `length` bytes and drops zsh's suffix `!` or `|`, which overrides
    /// `noclobber` after a redirection and disowns the job after `&`.
    fn take_zsh_operator(&mut self, length: usize) -> &'a str {
        &self.take_bytes(length + 1)[..length]
    }

    fn take_until_match(&mut self, is_delimiter: impl Fn(char) -> bool) -> &'a str {
        self.take_bytes(self.rest.find(is_delimiter).unwrap_or(self.rest.len()))
    }

    fn increment_depth(&mut self) -> Result<(), PreprocessError> {
        self.depth += 1;
        if self.depth > MAX_NESTING_DEPTH { Err(PreprocessError::NestingLimit) } else { Ok(()) }
    }

    fn store_fragment(&mut self, fragment: SourceFragment, output: &mut String) {
        *output += &format!("${{{PLACEHOLDER_PREFIX}{}}}", self.fragments.len());
        self.fragments.push(Rc::new(fragment));
    }

    fn create_child<'b>(&'b mut self, text: &'b str) -> Preprocessor<'b> {
        Preprocessor { rest: text, depth: self.depth, fragments: self.fragments }
    }

    /// Appends complete commands to `lines` until the end of input or, if `is_substitution`, the closing `)`.
    fn scan_script(&mut self, is_substitution: bool, lines: &mut Vec<String>) -> Result<(), PreprocessError> {
        let mut line = LogicalLine {
            text: String::new(),
            frames: Vec::new(),
            next_role: WordRole::Command,
            is_continued: false,
        };
        let mut heredocs = Vec::new();
        loop {
            match self.rest.as_bytes() {
                [] if is_substitution || !line.frames.is_empty() => {
                    return Err(PreprocessError::Unterminated);
                }
                [] => break,
                [b')', ..] if is_substitution && line.frames.is_empty() => {
                    self.take_bytes(1);
                    break;
                }
                [b' ' | b'\t', ..] => line.text += self.take_bytes(1),
                [b'\\', b'\n', ..] => {
                    self.take_bytes(2);
                    line.text.push(' ');
                }
                [b'#', ..] => _ = self.take_until_match(|character| character == '\n'),
                [b'\n', ..] => {
                    line.text += self.take_bytes(1);
                    for heredoc in heredocs.drain(..) {
                        self.scan_heredoc_body(&heredoc, is_substitution)?;
                    }
                    line.expect_command();
                    if line.frames.is_empty() && !line.is_continued {
                        lines.push(std::mem::take(&mut line.text));
                    }
                }
                [b'<', b'<', b'<', ..] => line.text += self.take_bytes(3),
                [b'<', b'<', ..] => heredocs.push(self.scan_heredoc_delimiter(&mut line.text)?),
                [b'<' | b'>', b'(', ..] => self.scan_token(&mut line)?,
                [b'>', b'>', b'!' | b'|', ..]
                | [b'&', b'>', b'!' | b'|', ..]
                | [b'>', b'&', b'!' | b'|', ..] => {
                    line.push_redirection(self.take_zsh_operator(2));
                }
                [b'&', b'>', b'>', b'!' | b'|', ..] => line.push_redirection(self.take_zsh_operator(3)),
                [b'>', b'!', ..] => line.push_redirection(self.take_zsh_operator(1)),
                [b'&', b'!' | b'|', ..] => line.push_separator(self.take_zsh_operator(1)),
                [b'<' | b'>', b'&' | b'|', ..] | [b'&', b'>', ..] => {
                    line.push_redirection(self.take_bytes(2))
                }
                [b'<' | b'>', ..] => line.push_redirection(self.take_bytes(1)),
                [b';' | b'&' | b'|', ..] => {
                    line.push_separator(self.take_until_match(|character| !";&|".contains(character)))
                }
                [b'(', ..] => self.scan_open_parenthesis(&mut line)?,
                [b')', ..] => self.scan_close_parenthesis(&mut line)?,
                _ => self.scan_token(&mut line)?,
            }
        }
        lines.push(line.text);
        Ok(())
    }

    fn open_frame(
        &mut self,
        line: &mut LogicalLine,
        frame: NestingFrame,
        next_role: WordRole,
    ) -> Result<(), PreprocessError> {
        line.frames.push(frame);
        line.next_role = next_role;
        self.increment_depth()
    }

    fn close_frame(&mut self, line: &mut LogicalLine, next_role: WordRole) {
        line.frames.pop();
        line.next_role = next_role;
        self.depth -= 1;
    }

    fn scan_open_parenthesis(&mut self, line: &mut LogicalLine) -> Result<(), PreprocessError> {
        let after = self.rest[1..].trim_start_matches([' ', '\t']);
        line.is_continued = false;
        if line.next_role == WordRole::Pattern {
            line.text += self.take_bytes(1);
        } else if line.text.ends_with('=') {
            line.text += self.take_bytes(1);
            self.open_frame(line, NestingFrame::Array, WordRole::Argument)?;
        } else if let Some(rest) = after.strip_prefix(')') {
            self.rest = rest;
            line.text += "()";
            (line.next_role, line.is_continued) = (WordRole::Command, true);
        } else if let Some(expression) = self.scan_arithmetic()? {
            if line.next_role == WordRole::LoopVariable {
                line.text += " _ in ";
                self.store_fragment(expression, &mut line.text);
                line.text += if self.rest.trim_start_matches(' ').starts_with("do") { ";" } else { "" };
            } else {
                line.text += "let ";
                self.store_fragment(expression, &mut line.text);
            }
            line.next_role = WordRole::Command;
        } else {
            self.take_bytes(1);
            // The newline prevents brush-parser from parsing `( (` as arithmetic.
            line.text += "(\n";
            self.open_frame(line, NestingFrame::Subshell, WordRole::Command)?;
        }
        Ok(())
    }

    fn scan_close_parenthesis(&mut self, line: &mut LogicalLine) -> Result<(), PreprocessError> {
        line.text += self.take_bytes(1);
        match line.frames.last() {
            Some(NestingFrame::Case(_)) if line.next_role == WordRole::Pattern => {
                line.next_role = WordRole::Command
            }
            Some(NestingFrame::Subshell) => self.close_frame(line, WordRole::Command),
            Some(NestingFrame::Array) => self.close_frame(line, WordRole::Argument),
            _ => return Err(PreprocessError::Unterminated),
        }
        Ok(())
    }

    /// Scans one word, and updates `line.frames` if it is a keyword that opens or closes a compound command.
    fn scan_token(&mut self, line: &mut LogicalLine) -> Result<(), PreprocessError> {
        let word = if line.next_role == WordRole::Command && self.rest.starts_with("!(") {
            self.take_bytes(1).to_owned()
        } else {
            self.scan_word()?
        };
        let start = line.text.len();
        line.text += match (line.next_role, word.as_str()) {
            (WordRole::Command, "select") => "for",
            (WordRole::Command, "coproc") => "",
            (WordRole::Command, "[[") => "test",
            _ => &word,
        };
        line.is_continued = line.next_role == WordRole::FunctionName;
        match (line.next_role, word.as_str(), line.frames.last().copied()) {
            (WordRole::Command | WordRole::Pattern, "esac", Some(NestingFrame::Case(case_offset))) => {
                self.close_frame(line, WordRole::Command);
                if line.frames.iter().filter(|frame| matches!(frame, NestingFrame::Case(_))).count() > 1 {
                    let case = line.text.split_off(case_offset);
                    self.store_fragment(SourceFragment::NestedCase(case), &mut line.text);
                }
            }
            (WordRole::Command, word, Some(NestingFrame::KeywordBlock(end_keyword)))
                if word == end_keyword =>
            {
                self.close_frame(line, WordRole::Command)
            }
            (WordRole::Command, "{", _) => {
                self.open_frame(line, NestingFrame::KeywordBlock("}"), WordRole::Command)?
            }
            (WordRole::Command, "if", _) => {
                self.open_frame(line, NestingFrame::KeywordBlock("fi"), WordRole::Command)?
            }
            (WordRole::Command, "while" | "until", _) => {
                self.open_frame(line, NestingFrame::KeywordBlock("done"), WordRole::Command)?
            }
            (WordRole::Command, "for" | "select", _) => {
                self.open_frame(line, NestingFrame::KeywordBlock("done"), WordRole::LoopVariable)?
            }
            (WordRole::Command, "case", _) => {
                self.open_frame(line, NestingFrame::Case(start), WordRole::CaseSubject)?
            }
            (WordRole::Command, "function", _) => line.next_role = WordRole::FunctionName,
            (WordRole::Command, "[[", _) => self.scan_extended_test(&mut line.text)?,
            (WordRole::Command, "then" | "do" | "else" | "elif" | "!" | "time" | "-p" | "coproc", _) => {}
            (WordRole::Command, ..) => line.next_role = WordRole::Argument,
            (WordRole::FunctionName | WordRole::LoopVariable, ..) => line.next_role = WordRole::Command,
            (WordRole::CaseSubject, ..) => line.next_role = WordRole::InKeyword,
            (WordRole::InKeyword, ..) => line.next_role = WordRole::Pattern,
            (WordRole::Argument | WordRole::Pattern, ..) => {}
        }
        Ok(())
    }

    /// Rewrites the remainder of `[[ … ]]` as arguments of `test`. An `=` prefix keeps each one a single
    /// word.
    fn scan_extended_test(&mut self, output: &mut String) -> Result<(), PreprocessError> {
        *output += " [[";
        loop {
            self.take_until_match(|character| !" \t\n".contains(character));
            if self.consume_prefix("\\\n") {
                continue;
            }
            let operator = self.take_until_match(|character| !"&|()<>;".contains(character));
            let word = if operator.is_empty() { self.scan_word()? } else { format!("'{operator}'") };
            match word.as_str() {
                "" => return Err(PreprocessError::Unterminated),
                "]]" => break,
                _ => *output += &format!(" ={word}"),
            }
        }
        let following_text = self.rest.trim_start_matches(' ');
        *output +=
            if following_text.starts_with("then") || following_text.starts_with("do") { ";" } else { "" };
        Ok(())
    }

    /// Rewrites `<<DELIMITER` as a here-string, whose fragment `scan_heredoc_body` sets after the next
    /// newline.
    fn scan_heredoc_delimiter(&mut self, output: &mut String) -> Result<PendingHeredoc, PreprocessError> {
        self.take_bytes(2);
        let strips_tabs = self.consume_prefix("-");
        self.take_until_match(|character| character != ' ' && character != '\t');
        let word = self.scan_word()?;
        if word.is_empty() {
            return Err(PreprocessError::Unterminated);
        }
        let (fragment_index, delimiter) = (self.fragments.len(), brush_parser::unquote_str(&word));
        *output += "<<< ";
        self.store_fragment(SourceFragment::Literal(String::new()), output);
        Ok(PendingHeredoc { fragment_index, is_expanding: delimiter == word, delimiter, strips_tabs })
    }

    fn scan_heredoc_body(
        &mut self,
        heredoc: &PendingHeredoc,
        is_substitution: bool,
    ) -> Result<(), PreprocessError> {
        let mut body = String::new();
        while !self.rest.is_empty() {
            self.take_until_match(|character| !(heredoc.strips_tabs && character == '\t'));
            let start = self.rest;
            let line = self.take_until_match(|character| character == '\n');
            self.consume_prefix("\n");
            match line.strip_prefix(&heredoc.delimiter) {
                Some("") => break,
                Some(after) if is_substitution && after.starts_with(')') => {
                    self.rest = &start[heredoc.delimiter.len()..];
                    break;
                }
                _ => body.extend([line, "\n"]),
            }
        }
        // Removes the final newline, because the here-string appends one.
        body.pop();
        let fragment = if heredoc.is_expanding && body.contains(['$', '`', '\\']) {
            self.create_child(&body).quote_remaining_text().map(SourceFragment::ExpandingHeredoc)?
        } else {
            SourceFragment::Literal(body)
        };
        self.fragments[heredoc.fragment_index] = Rc::new(fragment);
        Ok(())
    }
}

impl LogicalLine {
    fn expect_command(&mut self) {
        if self.next_role == WordRole::Argument && self.frames.last() != Some(&NestingFrame::Array) {
            self.next_role = WordRole::Command;
        }
    }

    fn push_redirection(&mut self, operator: &str) {
        self.text += operator;
        self.next_role = WordRole::Argument;
    }

    fn push_separator(&mut self, operator: &str) {
        self.text += operator;
        self.is_continued = matches!(operator, "&&" | "||" | "|" | "|&");
        self.expect_command();
        if matches!(operator, ";;" | ";&" | ";;&") {
            self.next_role = WordRole::Pattern;
        }
    }
}

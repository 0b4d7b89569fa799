//! Translates the regex dialects of grep, sed and Perl to fancy-regex syntax and compiles them.

use std::cell::Cell;
use std::rc::Rc;

use fancy_regex::{Regex, RegexBuilder, escape};

use crate::shell::Shell;
use crate::unknown::as_known_text;

/// Limits on pattern length and regex count, which bound compilation time. Further patterns are unknown.
const MAX_PATTERN_BYTES: usize = 2048;
const MAX_REGEX_COUNT: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum RegexSyntax {
    Fixed,
    Basic,
    Extended,
    /// Perl syntax, also used for Python, JavaScript, Ruby and ripgrep.
    Perl,
}

pub enum TextMatcher {
    Literal(String),
    /// A regex and a flag that is set once it exceeds the backtrack limit, after which it never matches.
    Regex(Rc<Regex>, Cell<bool>),
}

impl TextMatcher {
    pub fn is_match(&self, text: &str) -> bool {
        match self {
            Self::Literal(literal) => text.contains(literal),
            Self::Regex(regex, has_exceeded_limit) => {
                !has_exceeded_limit.get()
                    && regex.is_match(text).inspect_err(|_| has_exceeded_limit.set(true)).unwrap_or(false)
            }
        }
    }
}

impl Shell<'_> {
    /// Builds a matcher for `pattern`, using substring search instead of `compile_regex` for a literal.
    pub fn build_matcher(&mut self, pattern: &str, syntax: RegexSyntax, flags: &str) -> Option<TextMatcher> {
        let is_literal = syntax == RegexSyntax::Fixed || escape(pattern) == pattern;
        if is_literal && !flags.contains(['i', 'x', 'W', 'A']) {
            return Some(TextMatcher::Literal(as_known_text(pattern)?.to_owned()));
        }
        self.compile_regex(pattern, syntax, flags).map(|regex| TextMatcher::Regex(regex, Cell::default()))
    }

    /// Compiles and caches `pattern`. `flags` may contain Perl's `imsx`, `W` to match whole words, and `A` to
    /// match the entire input.
    pub fn compile_regex(&mut self, pattern: &str, syntax: RegexSyntax, flags: &str) -> Option<Rc<Regex>> {
        let pattern = as_known_text(pattern).filter(|pattern| pattern.len() <= MAX_PATTERN_BYTES)?;
        let modes: String = "imsx".chars().filter(|mode| flags.contains(*mode)).collect();
        let (start_anchor, end_anchor) = match () {
            () if flags.contains('A') => (r"\A", r"\z"),
            () if flags.contains('W') => (r"\b", r"\b"),
            () => ("", ""),
        };
        let source = format!(
            "{start_anchor}(?{modes}:{}){end_anchor}",
            translate_regex(pattern, syntax, modes.contains('m'))?
        );
        if !self.regexes.contains_key(&source) && self.regexes.len() < MAX_REGEX_COUNT {
            let regex =
                RegexBuilder::new(&source).backtrack_limit(200_000).delegate_size_limit(1 << 20).build();
            self.regexes.insert(source.clone(), regex.ok().map(Rc::new));
        }
        self.regexes.get(&source)?.clone()
    }
}

/// Converts `pattern` from `syntax` to fancy-regex syntax. Returns `None` if it is truncated or interpolates
/// a Perl variable.
fn translate_regex(pattern: &str, syntax: RegexSyntax, is_multiline: bool) -> Option<String> {
    let (is_basic, is_perl) = (syntax == RegexSyntax::Basic, syntax == RegexSyntax::Perl);
    if syntax == RegexSyntax::Fixed {
        return Some(escape(pattern).into());
    }
    let (mut output, mut chars) = (String::new(), pattern.chars());
    while let Some(character) = chars.next() {
        let rest = chars.as_str();
        let is_first = output.is_empty() || output.ends_with(['(', '|']);
        let is_last = rest.is_empty() || rest.starts_with(r"\)") || rest.starts_with(r"\|");
        match character {
            '\\' => match chars.next()? {
                character @ ('(' | ')' | '{' | '}' | '|' | '+' | '?') if is_basic => output.push(character),
                character @ ('<' | '>') if !is_perl => output.extend(['\\', character]),
                'Q' if is_perl => {
                    let (literal, rest) = chars.as_str().split_once(r"\E").unwrap_or((chars.as_str(), ""));
                    output += &escape(Some(literal).filter(|literal| !literal.contains('$'))?);
                    chars = rest.chars();
                }
                'h' if is_perl => output += r"[ \t]",
                character
                    if character.is_ascii_alphanumeric()
                        && (is_perl || "wWsSbBnrtx123456789".contains(character)) =>
                {
                    output.extend(['\\', character])
                }
                character => output += &escape(&character.to_string()),
            },
            '[' => chars = translate_bracket_expression(rest, is_perl, &mut output)?.chars(),
            '(' | ')' | '{' | '}' | '|' | '+' | '?' if is_basic => output.extend(['\\', character]),
            '*' if is_basic && (is_first || output == "^") => output += r"\*",
            '^' if is_basic && !is_first => output += r"\^",
            '$' if is_basic && !is_last => output += r"\$",
            '$' if is_perl
                && rest.starts_with(|character: char| character.is_alphanumeric() || character == '{') =>
            {
                return None;
            }
            '$' if is_perl && !is_multiline => output += r"(?=\n?\z)",
            character => output.push(character),
        }
    }
    Some(output)
}

/// Appends the translated bracket expression at the start of `rest`, which follows its `[`, to `output`.
/// Returns the text after the closing `]`.
fn translate_bracket_expression<'a>(rest: &'a str, is_perl: bool, output: &mut String) -> Option<&'a str> {
    let members = rest.strip_prefix('^').unwrap_or(rest);
    *output += if members.len() < rest.len() { "[^" } else { "[" };
    let mut chars = members.chars();
    loop {
        let unread = chars.as_str();
        match chars.next()? {
            ']' if unread.len() < members.len() => break,
            '[' if unread.starts_with("[:") => {
                let (class, rest) = unread.split_at(unread.find(":]")? + 2);
                *output += class;
                chars = rest.chars();
            }
            '\\' if is_perl || chars.as_str().starts_with(['n', 'r', 't']) => {
                output.extend(['\\', chars.next()?])
            }
            character @ ('[' | ']' | '\\' | '&' | '~') => output.extend(['\\', character]),
            character => output.push(character),
        }
    }
    output.push(']');
    Some(chars.as_str())
}

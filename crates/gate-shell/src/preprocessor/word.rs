//! Replaces the substitutions in one word with placeholders and limits its bracket depth.

use super::{PreprocessError, Preprocessor, SourceFragment};
use crate::escapes::decode_escapes;
use crate::unknown::UNKNOWN_TEXT;

/// Brackets nested deeper than this are escaped, because the word parser backtracks on each open bracket.
const MAX_BRACKET_DEPTH: usize = 4;
/// The number of bytes searched for the `))` that distinguishes arithmetic from two nested subshells.
const MAX_ARITHMETIC_BYTES: usize = 512;

impl Preprocessor<'_> {
    pub(super) fn scan_word(&mut self) -> Result<String, PreprocessError> {
        let mut word = self.scan_unquoted(" \t\n;&|<>()")?;
        // brush-parser panics if a file descriptor number overflows. Appending `''` makes it an ordinary
        // word.
        if word.len() > 9 && word.bytes().all(|byte| byte.is_ascii_digit()) {
            word += "''";
        }
        Ok(word)
    }

    fn take_character(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.take_bytes(character.len_utf8());
        Some(character)
    }

    fn scan_unquoted(&mut self, delimiters: &str) -> Result<String, PreprocessError> {
        let (mut output, mut brackets) = (String::new(), Vec::new());
        loop {
            if delimiters.contains('<') && (self.consume_prefix("<(") || self.consume_prefix(">(")) {
                let lines = self.scan_substitution()?;
                self.store_fragment(SourceFragment::ProcessSubstitution(lines), &mut output);
                continue;
            }
            if self.rest.starts_with(|character| delimiters.contains(character)) {
                return Ok(output);
            }
            let Some(character) = self.take_character() else { return Ok(output) };
            match character {
                '\\' => match self.take_character().unwrap_or('\\') {
                    '\n' => {}
                    '$' => output += "'$'",
                    escaped => output.extend(['\\', escaped]),
                },
                '\'' => output.extend([
                    "'",
                    self.take_until_match(|character| character == '\''),
                    self.expect_delimiter("'")?,
                ]),
                '"' => output += &self.scan_double_quoted(true)?,
                '$' => self.scan_dollar_expansion(false, &mut output)?,
                '`' => self.scan_backquotes(&mut output)?,
                '!' | '@' | '+' | '?' | '*' if self.consume_prefix("(") => {
                    let alternatives = self.take_until_match(|character| character == ')').replace('|', ",");
                    self.expect_delimiter(")")?;
                    let negation = if character == '!' { "!" } else { "" };
                    self.store_fragment(
                        SourceFragment::Pattern(format!("{negation}{{{alternatives}}}")),
                        &mut output,
                    );
                }
                '[' | '{' | '(' if brackets.len() == MAX_BRACKET_DEPTH => output.extend(['\\', character]),
                _ => {
                    match (brackets.last(), character) {
                        (_, '[' | '{' | '(') => brackets.push(character),
                        (Some('['), ']') | (Some('{'), '}') | (Some('('), ')') => _ = brackets.pop(),
                        _ => {}
                    }
                    output.push(character);
                }
            }
        }
    }

    fn expect_delimiter(&mut self, delimiter: &'static str) -> Result<&'static str, PreprocessError> {
        if self.consume_prefix(delimiter) { Ok(delimiter) } else { Err(PreprocessError::Unterminated) }
    }

    /// Returns the remaining input as a double-quoted word, or `UNKNOWN_TEXT` if it has an unterminated
    /// construct, so that only the enclosing command is affected.
    pub(super) fn quote_remaining_text(&mut self) -> Result<String, PreprocessError> {
        match self.scan_double_quoted(false) {
            Err(PreprocessError::Unterminated) => Ok(UNKNOWN_TEXT.into()),
            word => word,
        }
    }

    fn scan_double_quoted(&mut self, ends_at_quote: bool) -> Result<String, PreprocessError> {
        let mut output = String::from('"');
        loop {
            output += self.take_until_match(|character| matches!(character, '"' | '\\' | '$' | '`'));
            match self.take_character() {
                None if ends_at_quote => return Err(PreprocessError::Unterminated),
                Some('"') if !ends_at_quote => output += "\\\"",
                None | Some('"') => return Ok(output + "\""),
                Some('$') => self.scan_dollar_expansion(true, &mut output)?,
                Some('`') => self.scan_backquotes(&mut output)?,
                _ if self.consume_prefix("\n") => {}
                _ if self.rest.starts_with(['$', '`', '\\']) => output.extend(["\\", self.take_bytes(1)]),
                _ if ends_at_quote && self.consume_prefix("\"") => output += "\\\"",
                _ => output += "\\\\",
            }
        }
    }

    fn scan_dollar_expansion(&mut self, is_quoted: bool, output: &mut String) -> Result<(), PreprocessError> {
        if let Some(expression) = self.scan_arithmetic()? {
            self.store_fragment(expression, output);
        } else if self.consume_prefix("(") {
            let lines = self.scan_substitution()?;
            self.store_fragment(SourceFragment::CommandSubstitution(lines), output);
        } else if self.consume_prefix("{") {
            self.increment_depth()?;
            let expression = format!("${{{}{}", self.scan_unquoted("}")?, self.expect_delimiter("}")?);
            self.depth -= 1;
            self.store_fragment(SourceFragment::Parameter(expression), output);
        } else if !is_quoted && self.consume_prefix("'") {
            let text = decode_escapes(&self.scan_to_delimiter('\'')?);
            self.store_fragment(SourceFragment::Literal(text), output);
        } else if self.consume_prefix("$") {
            *output += "${$}";
        } else if self
            .rest
            .starts_with(|character: char| character.is_ascii_alphanumeric() || "_@*#?!-".contains(character))
        {
            output.extend(["$", self.take_bytes(1)]);
        } else if is_quoted {
            *output += "\\$";
        } else if !self.rest.starts_with('"') {
            *output += "'$'";
        }
        Ok(())
    }

    fn scan_substitution(&mut self) -> Result<Vec<String>, PreprocessError> {
        let mut lines = Vec::new();
        self.increment_depth()?;
        self.scan_script(true, &mut lines)?;
        self.depth -= 1;
        Ok(lines)
    }

    fn scan_to_delimiter(&mut self, delimiter: char) -> Result<String, PreprocessError> {
        let mut text = String::new();
        loop {
            match self.take_character().ok_or(PreprocessError::Unterminated)? {
                '\\' => text.extend(['\\', self.take_character().ok_or(PreprocessError::Unterminated)?]),
                character if character == delimiter => return Ok(text),
                character => text.push(character),
            }
        }
    }

    fn scan_backquotes(&mut self, output: &mut String) -> Result<(), PreprocessError> {
        let text = self.scan_to_delimiter('`')?;
        let parts: Vec<_> =
            text.split("\\\\").map(|part| part.replace("\\`", "`").replace("\\$", "$")).collect();
        let mut lines = Vec::new();
        self.increment_depth()?;
        if let Err(PreprocessError::NestingLimit) =
            self.create_child(&parts.join("\\")).scan_script(false, &mut lines)
        {
            return Err(PreprocessError::NestingLimit);
        }
        self.depth -= 1;
        self.store_fragment(SourceFragment::CommandSubstitution(lines), output);
        Ok(())
    }

    /// Consumes `((…))`, or returns `None` if the input does not start with an arithmetic expression.
    pub(super) fn scan_arithmetic(&mut self) -> Result<Option<SourceFragment>, PreprocessError> {
        let Some(inner) = self.rest.strip_prefix("((") else { return Ok(None) };
        let mut open_count = 1;
        let end = inner.bytes().take(MAX_ARITHMETIC_BYTES).position(|byte| {
            open_count += i32::from(byte == b'(') - i32::from(byte == b')');
            open_count == 0
        });
        let Some(end) = end.filter(|&end| inner[end..].starts_with("))")) else { return Ok(None) };
        self.rest = &inner[end + 2..];
        self.increment_depth()?;
        let expression = self.create_child(&inner[..end]).quote_remaining_text()?;
        self.depth -= 1;
        Ok(Some(SourceFragment::Arithmetic(expression)))
    }
}

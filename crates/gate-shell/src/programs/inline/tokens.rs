//! Splits script source into identifiers, literals and punctuation, discarding comments.

use std::collections::BTreeMap;

use super::ScriptLanguage;
use crate::escapes::split_at_unescaped;

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    /// An identifier or number, including any `$` or `@` sigil.
    Identifier(&'a str),
    /// The raw text between the quotes, and whether it interpolates variables.
    StringLiteral(&'a str, bool),
    /// A shell command in backquotes.
    ShellCommand(&'a str),
    /// A regular expression between slashes.
    RegexLiteral(&'a str),
    Punctuation(char),
}

fn is_identifier_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '@')
}

pub fn tokenize_script(code: &str, language: ScriptLanguage) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::new(), code);
    let has_slash_comments = language == ScriptLanguage::JavaScript;
    while let Some(character) = rest.chars().next() {
        let after = &rest[character.len_utf8()..];
        let expects_value = match tokens.last() {
            Some(Token::Punctuation(symbol)) => !")]".contains(*symbol),
            Some(Token::Identifier(name)) => {
                matches!(*name, "if" | "unless" | "return" | "m" | "s" | "split")
            }
            last => last.is_none(),
        };
        rest = match character {
            ' ' | '\t' | '\r' => after,
            '#' if !has_slash_comments => after.trim_start_matches(|character| character != '\n'),
            '/' if has_slash_comments && after.starts_with('/') => {
                after.trim_start_matches(|character| character != '\n')
            }
            '/' if has_slash_comments && after.starts_with('*') => {
                after.split_once("*/").map_or("", |(_, rest)| rest)
            }
            // A regex literal is one token, so that its content is not parsed as code.
            '/' if language != ScriptLanguage::Python && expects_value => {
                let (pattern, rest) = split_at_unescaped(after, "/");
                let is_substitution = tokens.last() == Some(&Token::Identifier("s"));
                tokens.push(Token::RegexLiteral(pattern));
                if is_substitution { split_at_unescaped(rest, "/").1 } else { rest }
            }
            '"' | '\'' | '`' => {
                let is_triple_quoted = language == ScriptLanguage::Python
                    && (rest.starts_with("\"\"\"") || rest.starts_with("'''"));
                let (quote, body) = rest.split_at(if is_triple_quoted { 3 } else { 1 });
                let (text, rest) = split_at_unescaped(body, quote);
                let prefix = tokens.pop_if(|last| {
                    language == ScriptLanguage::Python
                        && matches!(last, Token::Identifier("f" | "r" | "b" | "rf" | "fr" | "rb"))
                });
                tokens.push(match language {
                    ScriptLanguage::Python => Token::StringLiteral(
                        text,
                        matches!(prefix, Some(Token::Identifier("f" | "rf" | "fr"))),
                    ),
                    ScriptLanguage::JavaScript | ScriptLanguage::Awk => {
                        Token::StringLiteral(text, character == '`')
                    }
                    _ if character == '`' => Token::ShellCommand(text),
                    _ => Token::StringLiteral(text, character == '"'),
                });
                rest
            }
            _ if is_identifier_character(character) => {
                let (name, rest) = rest.split_at(
                    rest.find(|character| !is_identifier_character(character)).unwrap_or(rest.len()),
                );
                tokens.push(Token::Identifier(name));
                rest
            }
            _ => {
                tokens.push(Token::Punctuation(character));
                after
            }
        };
    }
    remove_unused_functions(&tokens, code)
}

/// Removes from `tokens` each top-level function whose name occurs only once in `code`. Methods, decorated
/// functions and function expressions are retained, because they can be called without their name.
fn remove_unused_functions<'a>(tokens: &[Token<'a>], code: &str) -> Vec<Token<'a>> {
    use Token::{Identifier, Punctuation};
    let starts_line = |token: &Token| matches!(token, Identifier(name) if code[..name.as_ptr().addr() - code.as_ptr().addr()].ends_with('\n'));
    let mut occurrence_counts = BTreeMap::new();
    if tokens.iter().any(|token| matches!(token, Identifier("def" | "function"))) {
        code.split(|character| !is_identifier_character(character))
            .for_each(|identifier| *occurrence_counts.entry(identifier).or_insert(0) += 1);
    }
    let (mut retained, mut rest, mut is_decorated) = (Vec::new(), tokens, false);
    while let Some((token, after)) = rest.split_first() {
        let is_unused = matches!(after, [Identifier(name), Punctuation('('), ..] if occurrence_counts.get(name) == Some(&1));
        let end = match token {
            Identifier("def")
                if is_unused && !is_decorated && (retained.is_empty() || starts_line(token)) =>
            {
                after.iter().position(starts_line).or(Some(after.len()))
            }
            Identifier("function")
                if is_unused && matches!(retained.last(), None | Some(Punctuation(';' | '\n' | '}'))) =>
            {
                let mut bracket_depth = 0;
                let is_closing_brace = |token: &Token| {
                    bracket_depth += i32::from(matches!(token, Punctuation('(' | '{')))
                        - i32::from(matches!(token, Punctuation(')' | '}')));
                    bracket_depth == 0 && *token == Punctuation('}')
                };
                Some(after.iter().position(is_closing_brace).map_or(after.len(), |end| end + 1))
            }
            _ => None,
        };
        if starts_line(token) || retained.is_empty() {
            is_decorated = matches!(token, Identifier(name) if name.starts_with('@'));
        }
        retained.extend(end.is_none().then_some(*token));
        rest = &after[end.unwrap_or(0)..];
    }
    retained
}

//! Predicts whether an in-place replacement script changes a file.

use super::tokens::Token::{self, Identifier, Punctuation, RegexLiteral, StringLiteral};
use crate::escapes::decode_escapes;
use crate::matcher::RegexSyntax;
use crate::shell::Shell;

/// Returns whether the script in `tokens` would change `text`, assuming that a script with replacement calls
/// makes no other edit. Returns `None` if a search pattern is computed at run time.
pub fn would_change_text(shell: &mut Shell, tokens: &[Token], text: &str) -> Option<bool> {
    let (mut has_replacement, mut is_literal) = (false, true);
    for (index, token) in tokens.iter().enumerate() {
        let is_substring_search = match token {
            Identifier("replace" | "replaceAll") => true,
            Identifier("sub" | "subn" | "gsub" | "compile" | "RegExp") => false,
            _ => continue,
        };
        let after = &tokens[index + 1..];
        let matcher = match *after.strip_prefix(&[Punctuation('!')]).unwrap_or(after) {
            [Punctuation('('), StringLiteral(pattern, false), Punctuation(','), ..]
                if is_substring_search =>
            {
                shell.build_matcher(&decode_escapes(pattern), RegexSyntax::Fixed, "")
            }
            [
                Punctuation('('),
                StringLiteral(pattern, _) | RegexLiteral(pattern),
                Punctuation(',' | ')') | Identifier(_),
                ..,
            ] => shell.build_matcher(pattern, RegexSyntax::Perl, "m"),
            [Punctuation('('), ..] => None,
            _ => continue,
        };
        if !shell.charge_work(text.len() / 8)
            || matcher.as_ref().is_some_and(|matcher| matcher.is_match(text))
        {
            return Some(true);
        }
        (has_replacement, is_literal) = (true, is_literal && matcher.is_some());
    }
    is_literal.then_some(!has_replacement)
}

//! Expands `{a,b}` and `{1..9}`. An expression that exceeds a size limit expands to unknown text.

use brush_parser::word::{
    BraceExpressionMember as BraceMember, BraceExpressionOrText as BracePart, parse_brace_expansions,
};

use crate::limit::MAX_EXPANDED_WORDS;
use crate::preprocessor::build_parser_options;
use crate::shell::Shell;
use crate::unknown::UNKNOWN_TEXT;

/// A word longer than this is not brace-expanded.
const MAX_WORD_BYTES: usize = 4096;
/// A word whose expansion exceeds this size becomes `UNKNOWN_TEXT`.
const MAX_EXPANSION_BYTES: usize = 64 << 10;

impl Shell<'_> {
    pub fn expand_braces(&mut self, word: &str) -> Vec<String> {
        let has_braces = word.matches('{').count() > word.matches("${").count();
        // brush-parser panics on integer overflow, so numbers are limited to 17 digits.
        let is_parseable = || {
            word.len() <= MAX_WORD_BYTES
                && word.split(|character: char| !character.is_ascii_digit()).all(|number| number.len() < 18)
        };
        if has_braces
            && (word.contains(',') || word.contains(".."))
            && is_parseable()
            && let Ok(Some(parts)) = parse_brace_expansions(word, &build_parser_options())
        {
            let words = expand_parts(&parts, &mut self.brace_budget_bytes);
            return if compute_size(&words) > MAX_EXPANSION_BYTES {
                vec![UNKNOWN_TEXT.into()]
            } else {
                words
            };
        }
        vec![word.to_owned()]
    }
}

fn compute_size(words: &[String]) -> usize {
    words.iter().map(|word| word.len() + 8).sum()
}

/// Returns the Cartesian product of `parts` and subtracts its size from `budget_bytes`. Once the budget is 0,
/// every brace expression expands to `UNKNOWN_TEXT`.
fn expand_parts(parts: &[BracePart], budget_bytes: &mut usize) -> Vec<String> {
    let mut words = vec![String::new()];
    for part in parts {
        let mut suffixes = match part {
            BracePart::Text(text) => vec![text.clone()],
            BracePart::Expr(_) if *budget_bytes == 0 => vec![UNKNOWN_TEXT.into()],
            BracePart::Expr(members) => members
                .iter()
                .flat_map(|member| expand_member(member, budget_bytes))
                .take(MAX_EXPANDED_WORDS + 1)
                .collect(),
        };
        if words.len() * suffixes.len() > MAX_EXPANDED_WORDS {
            suffixes = vec![UNKNOWN_TEXT.into()];
        }
        match &suffixes[..] {
            [suffix] => words.iter_mut().for_each(|word| *word += suffix),
            _ => {
                words = words
                    .iter()
                    .flat_map(|word| suffixes.iter().map(move |suffix| word.clone() + suffix))
                    .collect()
            }
        }
    }
    *budget_bytes = budget_bytes.saturating_sub(compute_size(&words));
    words
}

fn expand_member(member: &BraceMember, budget_bytes: &mut usize) -> Vec<String> {
    let to_step_size = |increment: i64| increment.unsigned_abs().max(1) as usize;
    match *member {
        BraceMember::Child(ref parts) => expand_parts(parts, budget_bytes),
        BraceMember::NumberSequence { start, end, increment } if start <= end => (start..=end)
            .step_by(to_step_size(increment))
            .take(MAX_EXPANDED_WORDS + 1)
            .map(|number| number.to_string())
            .collect(),
        BraceMember::CharSequence { start, end, increment } if start <= end => (start..=end)
            .step_by(to_step_size(increment))
            .filter(char::is_ascii_alphabetic)
            .map(String::from)
            .collect(),
        _ => vec![UNKNOWN_TEXT.into()],
    }
}

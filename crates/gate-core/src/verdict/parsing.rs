//! Parses the single verdict in a reviewer's answer. Ambiguous answers are rejected: a false rejection
//! costs one retry, but accepting a quoted verdict could approve incorrect work.

use regex::Regex;

use super::Verdict;
use crate::review::RoundDecision;
use crate::text::contains_word;

/// Matches keys that every verdict has. It cannot match inside a JSON string, where quotes are escaped.
const VERDICT_KEY_PATTERN: &str = r#""(?:decision|progress)"\s*:"#;
const FENCE_PATTERN: &str = r"(?m)^ {0,3}(```+|~~~+)";
/// Words that, in the line before a code fence, indicate that its content is a quotation.
const ATTRIBUTION_WORDS: &str =
    "wrote writes said says claims claimed quote quoted quoting example template would contains asks wants";
/// Words that, after a code fence, may retract its content.
const RETRACTION_WORDS: &str =
    "but however not cannot can't don't won't disagree ignore example wrong instead actually";

impl Verdict {
    /// Parses `answer` as bare JSON, or as JSON in a code fence with surrounding text. `builder_text` is
    /// the builder's input to the review, used to detect a quoted verdict.
    pub fn from_answer(answer: &str, builder_text: &str) -> Result<Self, String> {
        let answer = gate_text::strip_bom(answer).trim();
        let key_regex = compile_regex(VERDICT_KEY_PATTERN);
        let start = if answer.starts_with('{') { 0 } else { find_fenced_object(answer, &key_regex)? };
        let mut values = serde_json::Deserializer::from_str(&answer[start..]).into_iter::<Self>();
        let verdict = values.next().ok_or("it is empty")?.map_err(|error| match error.is_eof() {
            true => "it is cut off".to_owned(),
            false => format!("it does not fit the verdict schema: {error}"),
        })?;
        let (json, rest) = answer[start..].split_at(values.byte_offset());
        if key_regex.is_match(rest) {
            return Err("it holds more than one verdict".into());
        }
        let (leading_text, trailing_text) = split_surrounding_text(&answer[..start], rest)?;
        let has_surrounding_text = !leading_text.is_empty() || !trailing_text.is_empty();
        if key_regex.is_match(builder_text)
            && (has_surrounding_text
                || filter_alphanumeric(builder_text).contains(&filter_alphanumeric(json)))
        {
            return Err("it may only be quoting a verdict that the builder wrote and should remove".into());
        }
        let introduction = leading_text.lines().next_back().unwrap_or_default();
        let is_quoted_or_retracted = contains_any_word(introduction, ATTRIBUTION_WORDS)
            || contains_any_word(trailing_text, RETRACTION_WORDS);
        if is_quoted_or_retracted && verdict.decision == RoundDecision::Complete {
            return Err("the words around its `complete` may quote it or take it back".into());
        }
        Ok(verdict)
    }
}

fn compile_regex(source: &str) -> Regex {
    Regex::new(source).expect("the patterns of this module are valid")
}

/// Returns the byte offset of the fenced JSON object that contains the first match of `key_regex`.
fn find_fenced_object(answer: &str, key_regex: &Regex) -> Result<usize, String> {
    let before_key = &answer[..key_regex.find(answer).map_or(0, |key| key.start())];
    let opening =
        compile_regex(&format!(r"{FENCE_PATTERN}[ \t]*[[:alpha:]]*\s*\{{")).find_iter(before_key).last();
    opening
        .map(|opening_match| opening_match.end() - 1)
        .ok_or("it is not one JSON verdict, bare or in a code fence".into())
}

/// Returns the text before and after the code fence. `before` and `after` are the text on each side of the
/// JSON.
fn split_surrounding_text<'a>(before: &'a str, after: &'a str) -> Result<(&'a str, &'a str), String> {
    let fence_regex = compile_regex(FENCE_PATTERN);
    let fences: Vec<_> = fence_regex.find_iter(before).collect();
    let Some(opening) = fences.last() else {
        return if after.is_empty() { Ok(("", "")) } else { Err("text follows its JSON".into()) };
    };
    if fences.len().is_multiple_of(2) {
        return Err("its verdict is quoted inside another code fence".into());
    }
    let after_fence = after.trim_start().strip_prefix(opening.as_str().trim_start());
    let trailing_text =
        after_fence.filter(|trailing_text| fence_regex.find_iter(trailing_text).count().is_multiple_of(2));
    Ok((before[..opening.start()].trim(), trailing_text.ok_or("a code fence in it is not closed")?.trim()))
}

fn contains_any_word(text: &str, words: &str) -> bool {
    let text = text.to_lowercase().replace('’', "'");
    words.split(' ').any(|word| contains_word(&text, word))
}

fn filter_alphanumeric(text: &str) -> String {
    text.chars().filter(|character| character.is_alphanumeric()).collect()
}

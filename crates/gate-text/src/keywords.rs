//! String helpers for a line of plain text: label splitting, keyword matching and placeholder detection.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

const MAX_LABEL_LENGTH: usize = 120;
const CJK_NUMERALS: &str = "一二三四五六七八九十";

/// Splits `Label: value` into its two parts. Ignores a colon in a code span, `::` path, time or URL.
pub fn split_label(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.char_indices().take(MAX_LABEL_LENGTH);
    let (offset, colon) = characters.find(|(_, character)| matches!(character, ':' | '：' | '`'))?;
    let (label, rest) = (&text[..offset], &text[offset + colon.len_utf8()..]);
    let is_time = label.ends_with(|character: char| character.is_ascii_digit())
        && rest.starts_with(|character: char| character.is_ascii_digit());
    if colon == '`' || is_time || rest.starts_with(':') || rest.starts_with("//") {
        return None;
    }
    // The Markdown parser does not treat the asterisks in `**Label:**text` as emphasis.
    let rest = if label.starts_with('*') { rest.trim_start_matches('*') } else { rest };
    Some((label, rest.trim()))
}

/// Converts `title` to a comparison key: lowercase words without punctuation, emoji, leading numbering or
/// parenthesized text.
pub fn normalize_key(title: &str) -> String {
    let (mut depth, mut key) = (0_usize, String::with_capacity(title.len()));
    let normalized_title: Cow<str> = if title.is_ascii() { title.into() } else { title.nfkc().collect() };
    for character in normalized_title.chars() {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth > 0 => continue,
            _ => {}
        }
        if character.is_ascii_alphanumeric() {
            key.push(character.to_ascii_lowercase());
        } else if !character.is_ascii() && character.is_alphanumeric() {
            key.extend(character.to_lowercase());
        } else if !key.is_empty() && !key.ends_with(' ') {
            key.push(' ');
        }
    }
    let is_numbering = |word: &&str| {
        word.chars().all(|character| {
            character == ' '
                || character.is_numeric()
                || (!character.is_ascii() && CJK_NUMERALS.contains(character))
        })
    };
    let numbering_length: usize = key.split_inclusive(' ').take_while(is_numbering).map(str::len).sum();
    key.replace_range(..numbering_length, "");
    key.truncate(key.trim_end().len());
    key
}

/// Whether `key` equals one of the `|`-separated `keywords`.
pub fn matches_keyword(key: &str, keywords: &str) -> bool {
    // Fast path: one substring search rejects most keys.
    keywords.contains(key) && keywords.split('|').any(|keyword| keyword == key)
}

/// Whether `key` starts with one of the `|`-separated `keywords`, followed by a word boundary.
pub fn starts_with_keyword(key: &str, keywords: &str) -> bool {
    let Some(first_character) = key.chars().next() else { return false };
    // Compares only the keywords that start with `first_character`.
    let starts = keywords
        .match_indices(first_character)
        .filter(|(offset, _)| *offset == 0 || keywords.as_bytes()[offset - 1] == b'|');
    let mut suffixes =
        starts.filter_map(|(offset, _)| key.strip_prefix(keywords[offset..].split('|').next()?));
    suffixes.any(|suffix| !suffix.starts_with(|character: char| character.is_ascii_alphanumeric()))
}

/// Whether `text` is blank or a template placeholder, such as `[title]`, `<name>`, `{{value}}` or `TODO`.
pub fn is_placeholder(text: &str) -> bool {
    let text = text.trim_matches(|character: char| character.is_whitespace() || "`*_.…".contains(character));
    let is_enclosed_by = |(open, close): (char, char)| {
        let mut depth = 0;
        let closes_bracket = |character| {
            depth += i32::from(character == open) - i32::from(character == close);
            depth == 0
        };
        text.starts_with(open) && text.find(closes_bracket) == Some(text.len() - 1)
    };
    let is_bracketed = [('[', ']'), ('<', '>')].into_iter().any(is_enclosed_by)
        || (text.starts_with("{{") && is_enclosed_by(('{', '}')));
    let is_shell_test = text.starts_with("[ -") || text.starts_with("[[ ");
    let is_marker = ["todo", "tbd"].iter().any(|marker| text.eq_ignore_ascii_case(marker));
    text.is_empty() || is_marker || (is_bracketed && !is_none_value(text) && !is_shell_test)
}

/// Whether `text` is "none" or a synonym, such as "n/a".
pub fn is_none_value(text: &str) -> bool {
    const NONE_VALUES: &str = "|none|n a|na|nil|no|nothing|not applicable|none needed|none this round|no changes|no requests|\
        no tests removed|no tests were removed|无";
    text.len() < 40
        && !text.contains(char::is_numeric)
        && matches_keyword(&normalize_key(&text.replace(['(', ')'], " ")), NONE_VALUES)
}

/// Joins the first 10 `items` with commas and appends the count of the rest. Returns `None` if there are
/// none.
pub fn format_truncated_list<'a>(items: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const MAX_ITEM_COUNT: usize = 10;
    let mut items = items.into_iter();
    let listed: Vec<String> =
        items.by_ref().take(MAX_ITEM_COUNT).map(|item| item.chars().take(60).collect()).collect();
    match items.count() {
        _ if listed.is_empty() => None,
        0 => Some(listed.join(", ")),
        omitted_count => Some(format!("{} and {omitted_count} more", listed.join(", "))),
    }
}

/// Formats `description: item, item`. Returns `None` if `items` is empty.
pub fn format_warning<'a>(description: &str, items: impl IntoIterator<Item = &'a str>) -> Option<String> {
    format_truncated_list(items).map(|list| format!("{description}: {list}"))
}

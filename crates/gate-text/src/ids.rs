//! Parses definitions of, and references to, ids such as `AC-1`, `FR-007` and `2.3`.

use std::collections::{HashMap, HashSet};

use crate::keywords::matches_keyword;

/// The longest range, such as `AC-1..AC-9`, that is expanded. Keeps the output linear in the input size.
const MAX_RANGE_LENGTH: usize = 50;
/// Prefixes of terms that resemble ids, such as `UTF-8` and `SHA-256`.
const NON_ID_PREFIXES: &str = "utf|sha|iso|rfc|cve|aes|rsa|md|ipv|http|tls|es|gpt|base|x|v|p|covid";

/// Splits `text` into its leading id and the remainder. Returns `None` if `text` does not start with an id.
pub fn split_leading_id(text: &str) -> Option<(&str, &str)> {
    let body = text.trim_start_matches(['[', '(', '【', '`', '*', '#']);
    let prefix_length = body.find(|character: char| !character.is_ascii_alphabetic())?;
    let (prefix, tail) = body.split_at(prefix_length);
    let is_known_prefix = matches_keyword(&prefix.to_ascii_lowercase(), "ac|fr|nfr|sc|dec|req|us|dod");
    let tail = [" #", " ", "#"]
        .iter()
        .find_map(|separator| tail.strip_prefix(separator).filter(|_| is_known_prefix))
        .unwrap_or(tail);
    let suffix_length = tail
        .find(|character: char| !character.is_ascii_alphanumeric() && !".-_".contains(character))
        .unwrap_or(tail.len());
    let suffix = tail[..suffix_length].trim_end_matches(['.', '-', '_']);
    let (id, after) = body.split_at(body.len() - tail.len() + suffix.len());
    let rest = after.trim_start_matches([']', ')', '】', '`', '*']);
    let is_delimited = rest.len() < after.len()
        || rest.is_empty()
        || [":", "：", ".", "、", "-", "–", "—", "|"]
            .iter()
            .any(|separator| rest.trim_start().starts_with(separator));

    let last_segment = suffix.rsplit(['-', '.', '_']).next()?;
    let is_numbered = last_segment.contains(|character: char| character.is_ascii_digit())
        || (is_known_prefix && last_segment.len() == 1 && suffix != last_segment);
    let has_id_syntax = if prefix.is_empty() {
        // Accepts `#3`, or `2.1` followed by a delimiter or keyword. Rejects quantities such as "2.5
        // seconds".
        let next_word = rest.split_whitespace().next().unwrap_or("").to_lowercase();
        let is_dotted = suffix.contains('.')
            && (is_delimited || matches_keyword(&next_word, "when|if|while|where|the|given"));
        suffix.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && (text.starts_with('#') || is_dotted)
    } else {
        let is_uppercase = prefix.len() <= 8 && prefix.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_standard = matches_keyword(&prefix.to_ascii_lowercase(), NON_ID_PREFIXES)
            && !(prefix.len() == 1 && prefix != "P" && is_delimited);
        let is_code = text.starts_with('`');
        is_known_prefix
            || (is_uppercase && !is_standard && !is_code && (is_delimited || suffix.starts_with('-')))
    };
    let is_id_list = [",", "/", "..", "~", "'", " and ", " to ", " through ", " & "]
        .iter()
        .any(|separator| rest.starts_with(separator))
        || rest.trim_start_matches(['–', '-', ' ']).starts_with(&format!("{prefix}-"));
    let rest = rest.trim_start_matches([':', '：', '.', '、']).trim_start_matches('*').trim_start();
    let rest =
        ["- ", "–", "—", ":"].iter().find_map(|separator| rest.strip_prefix(separator)).unwrap_or(rest);
    (is_numbered && has_id_syntax && !is_id_list && id.len() <= 40).then_some((id, rest.trim()))
}

/// Removes the last dotted segment of `id`: `AC-1.2` becomes `AC-1`.
pub fn get_parent_id(id: &str) -> Option<&str> {
    id.rsplit_once('.').map(|(parent, _)| parent)
}

/// Returns the leading letters of `id` in lowercase, or an empty string for a numeric id.
pub fn get_prefix(id: &str) -> String {
    id.chars().take_while(char::is_ascii_alphabetic).map(|character| character.to_ascii_lowercase()).collect()
}

/// Whether the leading letters of `id` equal the lowercase `prefix`.
pub fn has_prefix(id: &str, prefix: &str) -> bool {
    get_prefix(id) == prefix
}

/// Lowercases `id` and removes the separator after its prefix: `AC-1` and `AC 1` both become `ac1`.
pub fn normalize_id(id: &str) -> String {
    let rest = id.trim_start_matches(|character: char| character.is_ascii_alphabetic());
    let mut normalized_id =
        [&id[..id.len() - rest.len()], rest.trim_start_matches(['-', '_', ' ', '#'])].concat();
    normalized_id.make_ascii_lowercase();
    normalized_id
}

/// A lookup table of a plan's criterion ids, used to resolve references in other text.
pub struct IdIndex<'a> {
    ids: &'a [&'a str],
    index_by_id: HashMap<String, usize>,
    prefixes: HashSet<String>,
}

#[derive(Default)]
pub struct IdReferences {
    /// Referenced ids that the plan defines, deduplicated and in the plan's spelling.
    pub known: Vec<String>,
    /// Referenced ids that have a known prefix but that the plan does not define.
    pub unknown: Vec<String>,
}

impl<'a> IdIndex<'a> {
    pub fn new(ids: &'a [&'a str]) -> Self {
        let index_by_id = ids.iter().enumerate().map(|(index, id)| (normalize_id(id), index)).collect();
        Self { ids, index_by_id, prefixes: ids.iter().map(|id| get_prefix(id)).collect() }
    }

    /// Finds the id references in `text` and expands ranges. A number without a prefix counts only if
    /// `allow_bare_numbers` is set.
    pub fn find_references(&self, text: &str, allow_bare_numbers: bool) -> IdReferences {
        let expanded_text = ["...", "..", "…", "~", "–"]
            .iter()
            .fold(text.to_owned(), |text, range_operator| text.replace(range_operator, " to "));
        let tokens = expanded_text
            .split(|character: char| !character.is_ascii_alphanumeric() && !".-_#".contains(character));
        let mut tokens = tokens
            .map(|token| token.trim_matches(['.', '-', '_', '#']))
            .filter(|token| !token.is_empty())
            .peekable();
        let (mut references, mut seen) = (IdReferences::default(), HashSet::new());
        let (mut previous_index, mut range_start) = (None, None);
        while let Some(token) = tokens.next() {
            let is_number = |token: &&str| token.starts_with(|character: char| character.is_ascii_digit());
            let number =
                if self.prefixes.contains(&token.to_lowercase()) { tokens.next_if(is_number) } else { None };
            let token = number.map_or(token.to_owned(), |number| format!("{token} {number}"));
            let may_be_id = token.len() <= 100 && (allow_bare_numbers || !is_number(&token.as_str()));
            let index = if may_be_id { self.find_index(&token) } else { None };
            if let Some(index) = index {
                let first = range_start
                    .filter(|&start| start < index && index - start <= MAX_RANGE_LENGTH)
                    .unwrap_or(index);
                let new_indices = (first..=index).filter(|&index| seen.insert(index));
                references.known.extend(new_indices.map(|index| self.ids[index].to_owned()));
            } else if may_be_id
                && token.contains(char::is_numeric)
                && self.prefixes.contains(&get_prefix(&token))
            {
                references.unknown.push(token.clone());
            }
            range_start = previous_index.filter(|_| matches!(token.as_str(), "to" | "through"));
            previous_index = index;
        }
        references
    }

    /// Returns the index in `ids` of `token` or of its nearest ancestor: `AC-1.2` resolves to `AC-1`.
    fn find_index(&self, token: &str) -> Option<usize> {
        let mut normalized_id = normalize_id(token);
        // Resolves `AC-1` to `1` if no id in the plan has the `AC` prefix.
        if get_prefix(token) == "ac" && !self.prefixes.contains("ac") {
            normalized_id.drain(..2);
        }
        std::iter::successors(Some(normalized_id.as_str()), |id| get_parent_id(id))
            .find_map(|id| self.index_by_id.get(id).copied())
    }
}

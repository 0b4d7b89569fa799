//! Matches shell glob patterns.

use std::borrow::Cow;

/// The length limit for a glob and its input, which bounds backtracking. Beyond it only `*` matches.
const MAX_MATCH_BYTES: usize = 1024;
/// A glob with more `{…}` groups than this matches nothing, which also bounds backtracking.
const MAX_ALTERNATION_COUNT: usize = 3;

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?']) || text.split_once('[').is_some_and(|(_, rest)| rest.contains(']'))
}

/// Converts `text` to fast-glob syntax. Braces are always escaped, and wildcards if `is_quoted`.
pub fn escape_glob(text: &str, is_quoted: bool) -> Cow<'_, str> {
    let is_special = |character| {
        matches!(character, '{' | '}')
            || (is_quoted && matches!(character, '*' | '?' | '[' | ']' | '\\' | '!'))
    };
    if !text.contains(is_special) {
        return text.into();
    }
    text.chars()
        .flat_map(|character| is_special(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

/// Removes the backslash escapes from `glob`.
pub fn unescape_glob(glob: &str) -> String {
    glob.split("\\\\").map(|part| part.replace('\\', "")).collect::<Vec<_>>().join("\\")
}

/// Returns whether `glob` matches `text`. Wildcards also match `/`, as in `case` and `find -path`.
pub fn matches_glob(glob: &str, text: &str) -> bool {
    if glob.len().max(text.len()) > MAX_MATCH_BYTES {
        return glob == "*";
    } else if glob.matches('{').count() > MAX_ALTERNATION_COUNT {
        return false;
    }
    if !glob.contains('/') && !text.contains('/') && !glob.contains("[:") {
        return fast_glob::glob_match(glob, text);
    }
    let classes = [("[:digit:]", "0-9"), ("[:alpha:]", "a-zA-Z"), ("[:lower:]", "a-z"), ("[:upper:]", "A-Z")];
    let glob =
        classes.iter().fold(glob.replace('/', "\x01"), |glob, (name, range)| glob.replace(name, range));
    fast_glob::glob_match(glob, text.replace('/', "\x01"))
}

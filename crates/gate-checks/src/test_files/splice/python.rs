//! Finds the docstrings of a Python module that contain doctests.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::outline::Outline;

/// Matches a string, a comment, an escaped newline, a word, or any other character but a space.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let strings = r#""""(\\.|[^\\])*?"""|'''(\\.|[^\\])*?'''|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'"#;
    Regex::new(&format!(r"(?s)[rRuU]?({strings})|#[^\n]*|\\\r?\n|\w+|[^ \t\r]")).unwrap()
});

pub fn add_regions(outline: &mut Outline, text: &str) {
    // A docstring may be the only statement of its body.
    outline.placeholder = "''";
    // The indentation and the name of each enclosing definition.
    let mut definitions: Vec<(usize, &str)> = Vec::new();
    let mut is_first_statement = true;
    for tokens in split_logical_lines(text) {
        let words: Vec<_> = tokens.iter().map(|range| &text[range.clone()]).collect();
        let start = tokens[0].start;
        let indentation = start - text[..start].rfind('\n').map_or(0, |index| index + 1);
        definitions.retain(|(outer_indentation, _)| *outer_indentation < indentation);
        if is_first_statement {
            let key = definitions.iter().fold("module".to_owned(), |key, (_, name)| key + "." + name);
            outline.add_anchor(&key, start);
            if matches!(words[..], [docstring] if docstring.contains(">>>")) {
                outline.add_region(&key, &key, tokens[0].clone());
            }
        }
        is_first_statement = false;
        if let ["def" | "class", name, .., ":"] | ["async", "def", name, .., ":"] = words[..] {
            definitions.push((indentation, name));
            is_first_statement = true;
        }
    }
}

/// Returns the tokens of each statement, without comments.
fn split_logical_lines(text: &str) -> Vec<Vec<Range<usize>>> {
    let (mut lines, mut tokens, mut depth) = (Vec::new(), Vec::new(), 0_usize);
    for token in TOKEN.find_iter(text) {
        match token.as_str() {
            "\n" if depth == 0 => lines.push(std::mem::take(&mut tokens)),
            word if word.starts_with(['#', '\\', '\n']) => {}
            word => {
                depth += usize::from(matches!(word, "(" | "[" | "{"));
                depth = depth.saturating_sub(usize::from(matches!(word, ")" | "]" | "}")));
                tokens.push(token.range());
            }
        }
    }
    lines.into_iter().chain([tokens]).filter(|tokens| !tokens.is_empty()).collect()
}

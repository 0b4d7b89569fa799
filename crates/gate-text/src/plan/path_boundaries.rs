//! Parses the globs listed after `Files:` in a plan's Path Boundaries section, and after `Tests may change:`.

use super::titles;
use crate::keywords;
use crate::outline::{self, LineKind, OutlineLine};

pub fn parse_file_globs(lines: &[OutlineLine], warnings: &mut Vec<String>) -> Vec<String> {
    let sections = titles::find_sections(lines, "path boundaries");
    let lists = sections.into_iter().flat_map(|index| {
        outline::find_outermost(lines, index + 1..lines[index].end, |line| line.get_key() == "files")
    });
    parse_glob_lists(lines, lists, "Files", warnings)
}

pub fn parse_test_change_globs(lines: &[OutlineLine], warnings: &mut Vec<String>) -> Vec<String> {
    let has_label = |line: &OutlineLine| {
        line.starts_with_word("test|tests") && line.matches_key("tests may change|test may change")
    };
    let lists = (0..lines.len()).filter(|&index| has_label(&lines[index]));
    let globs = parse_glob_lists(lines, lists, "Tests may change", warnings);
    let is_misplaced = |line: &&OutlineLine| {
        line.kind != LineKind::Code && line.text.contains("ests may change:") && !has_label(line)
    };
    let description = "`Tests may change:` is ignored unless it begins a line";
    warnings.extend(keywords::format_warning(
        description,
        lines.iter().filter(is_misplaced).map(|line| &*line.text),
    ));
    globs
}

/// Parses the globs that follow `label` on the lines at `lists`, or in a list under each.
fn parse_glob_lists(
    lines: &[OutlineLine],
    lists: impl Iterator<Item = usize>,
    label: &str,
    warnings: &mut Vec<String>,
) -> Vec<String> {
    let (mut globs, mut ignored_texts) = (Vec::new(), Vec::new());
    for index in lists {
        let label_line = &lines[index];
        let has_list_body = label_line.get_value().is_empty();
        let body_lines = outline::get_descendants(lines, index)
            .iter()
            .take_while(|line| has_list_body || line.is_continuation);
        let body_lines = body_lines
            .filter(|line| line.is_continuation || matches!(line.kind, LineKind::Item | LineKind::Code));
        let texts = body_lines.flat_map(|line| line.text.lines().filter(|text| *text != "```"));
        for text in std::iter::once(label_line.get_value())
            .chain(texts)
            .filter(|text| !keywords::is_placeholder(text) || text.contains('*'))
        {
            let entry_globs = match strip_comment(text) {
                entry if entry.contains('`') => parse_quoted_globs(text),
                entry => parse_unquoted_globs(entry),
            };
            ignored_texts.extend((entry_globs.is_empty() && !keywords::is_none_value(text)).then_some(text));
            globs.extend(entry_globs.into_iter().map(str::to_owned));
        }
    }
    let description =
        format!("`{label}:` has text that is not a glob and is ignored; put globs in backticks");
    warnings.extend(keywords::format_warning(&description, ignored_texts));
    globs
}

/// Removes a trailing comment that starts with a dash, a parenthesis or `#`.
fn strip_comment(text: &str) -> &str {
    [" (", " - ", " – ", " — ", " # "]
        .iter()
        .fold(text, |text, separator| text.split(separator).next().unwrap_or(text))
}

/// Returns the code spans of `text` that precede any comment or exclusion.
fn parse_quoted_globs(text: &str) -> Vec<&str> {
    let ends_list = |prose: &str| {
        strip_comment(prose) != prose || prose.split_whitespace().any(|word| matches!(word, "not" | "except"))
    };
    let pairs = text.split('`').step_by(2).zip(text.split('`').skip(1).step_by(2));
    pairs.take_while(|(prose, _)| !ends_list(prose)).map(|(_, glob)| glob).collect()
}

/// Splits `text` into globs at commas and spaces. Returns an empty list if `text` is a sentence.
fn parse_unquoted_globs(text: &str) -> Vec<&str> {
    let mut in_braces = false;
    let is_separator = |character| {
        in_braces = character == '{' || (in_braces && character != '}');
        character == ',' && !in_braces
    };
    let entries: Vec<Vec<_>> =
        text.split(is_separator).map(|entry| entry.split_whitespace().collect()).collect();
    let are_globs =
        |tokens: &Vec<&str>| tokens.len() == 1 || tokens.iter().all(|token| token.contains(['/', '.', '*']));
    if entries.iter().all(are_globs) && (text.contains('*') || !keywords::is_none_value(text)) {
        entries.concat()
    } else {
        Vec::new()
    }
}

//! Matches case names against text from a user, a builder or a reviewer, in linear time.

use std::collections::{BTreeSet, HashSet};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::case_identity::find_test_function;
use crate::sanitize::mask_secrets;

/// The separators between a test's name and its file, class or package, in order of precedence.
const PATH_SEPARATORS: [&str; 4] = ["::", " > ", "/", "."];

/// Returns `case` and each suffix of `case` that follows a separator or a space.
fn list_suffixes(case: &str) -> impl Iterator<Item = &str> {
    let follows_separator = |index: &usize| {
        PATH_SEPARATORS.iter().chain(&[" "]).any(|separator| case[..*index].ends_with(separator))
    };
    let suffixes =
        case.char_indices().map(|(index, _)| index).filter(follows_separator).map(|index| &case[index..]);
    [case].into_iter().chain(suffixes)
}

/// Whether `input` is the name of `case`, with or without its file, class or package.
pub fn matches_case_name(input: &str, case: &str) -> bool {
    case.ends_with(input.trim()) && list_suffixes(case).any(|suffix| suffix == input.trim())
}

/// Retains the `cases` that any of `inputs` names, with or without the file, class or package.
pub fn retain_named_cases(cases: &mut Vec<String>, inputs: &[String]) {
    let inputs: HashSet<_> = inputs.iter().map(|input| mask_secrets(input.trim())).collect();
    cases.retain(|case| list_suffixes(case).any(|suffix| inputs.contains(suffix)));
}

/// The names by which a summary may declare `case`: its full or last name, with or without its parameters.
fn list_aliases(case: &str) -> impl Iterator<Item = &str> {
    let test_name = find_test_function(case);
    let aliases = [case].into_iter().chain(test_name).flat_map(|name| {
        let last_segment = PATH_SEPARATORS.iter().find_map(|separator| name.rsplit_once(separator));
        [name].into_iter().chain(last_segment.map(|(_, last_segment)| last_segment))
    });
    aliases.filter(|alias| !alias.is_empty())
}

/// The `cases` that `section`, the text under `## Removed Tests`, contains as whole words.
pub(super) fn select_declared_cases(section: &str, cases: &BTreeSet<&str>) -> Vec<String> {
    let aliases: HashSet<_> = cases.iter().flat_map(|case| list_aliases(case)).collect();
    // Construction fails only beyond 2^31 states. Nothing is then declared, so the round is refused.
    let Ok(searcher) = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(aliases)
    else {
        return Vec::new();
    };
    let is_word_character = |character: char| character.is_alphanumeric() || character == '_';
    let mentioned_aliases: HashSet<_> = (searcher.find_overlapping_iter(section))
        .filter(|occurrence| !section[..occurrence.start()].ends_with(is_word_character))
        .filter(|occurrence| !section[occurrence.end()..].starts_with(is_word_character))
        .map(|occurrence| &section[occurrence.range()])
        .collect();
    let declared_cases =
        cases.iter().filter(|case| list_aliases(case).any(|alias| mentioned_aliases.contains(alias)));
    declared_cases.map(|case| (*case).to_owned()).collect()
}

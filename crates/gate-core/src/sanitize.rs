//! Removes secrets from output, and detects project details in a methodology report.

pub use crate::masking::{contains_token, mask_json, mask_secrets, sanitize_document, sanitize_stream};
use crate::text::{contains_word, truncate_text};

/// Branch names that are also common English words, and are therefore not reported.
const COMMON_BRANCHES: [&str; 7] = ["main", "master", "trunk", "develop", "feature", "work", "fix"];
const SOURCE_EXTENSIONS: &str =
    "rs py js ts tsx jsx go java c h cc cpp rb php sh md toml json yaml yml txt lock";
const PATH_PREFIXES: [&str; 7] = ["/", "~/", "src/", "lib/", "crates/", "docs/", "tests/"];
const ERROR_MARKERS: [&str; 6] =
    ["Traceback (", "panicked at", "error[", "Error: ", "Exception: ", "fatal: "];
const TOP_LEVEL_DOMAINS: [&str; 6] = ["com", "org", "net", "io", "dev", "internal"];

/// Describes each code span, error message, URL, path, hash, identifier or mention of `branch` in `report`.
pub fn find_project_details(report: &str, branch: &str) -> Vec<String> {
    let mut details = Vec::new();
    if report.contains('`') || report.contains("~~~") {
        details.push("code".to_owned());
    }
    if ERROR_MARKERS.iter().any(|marker| report.contains(marker)) {
        details.push("error text".to_owned());
    }
    if !COMMON_BRANCHES.contains(&branch) && contains_word(report, branch) {
        details.push("the branch's name".to_owned());
    }
    for word in report.split_whitespace() {
        let token = word
            .trim_matches(|character: char| "*_\"'[]<>,;:!?`".contains(character))
            .trim_end_matches(['.', ',']);
        details.extend(classify_token(token).map(|kind| format!("{kind}: {}", truncate_text(token, 60))));
    }
    details.dedup();
    details
}

fn classify_token(word: &str) -> Option<&'static str> {
    let token = word.trim_matches(['(', ')']);
    let is_hex = token.len() >= 7 && token.chars().all(|character| character.is_ascii_hexdigit());
    let is_hash = is_hex
        && token.contains(|character: char| character.is_ascii_digit())
        && token.contains(char::is_alphabetic);
    let extension =
        token.split(':').next().and_then(|path| path.rsplit_once('.')).map(|(_, extension)| extension);
    let is_file_name =
        extension.is_some_and(|extension| SOURCE_EXTENSIONS.split(' ').any(|known| known == extension));
    let host = token.split('/').next().and_then(|authority| authority.rsplit_once('.'));
    let is_domain = host.is_some_and(|(_, domain)| TOP_LEVEL_DOMAINS.contains(&domain));
    let has_path_prefix = token.len() > 1 && PATH_PREFIXES.iter().any(|prefix| token.starts_with(prefix));
    let is_dot_path = token.starts_with('.') && token.contains('/');
    let is_camel_case = token
        .chars()
        .zip(token.chars().skip(1))
        .any(|(previous, next)| previous.is_lowercase() && next.is_uppercase());
    let is_identifier = token.contains('_') || token.contains("::") || word.ends_with("()") || is_camel_case;
    let kinds = [
        (token.contains("://") || token.starts_with("www.") || is_domain, "a URL"),
        (is_file_name || has_path_prefix || is_dot_path || token.contains('\\'), "a path"),
        (is_hash, "a hash"),
        (is_identifier, "an identifier"),
    ];
    kinds.iter().find(|kind| kind.0).map(|kind| kind.1)
}

#[cfg(test)]
mod tests {
    use super::find_project_details;

    #[test]
    fn finds_no_details_in_generic_text() {
        let report =
            "# Notes\n\n- **Smaller** rounds (e.g. 1/2 the size) and/or a faded review; main risk: drift.";
        assert_eq!(find_project_details(report, "main"), [""; 0]);
    }

    #[test]
    fn detects_each_kind_of_project_detail() {
        let details = [
            "src/lib.rs:7",
            "see https://x.example",
            "ask ann@corp.com",
            "in ../notes",
            "(docs/design)",
            "it panicked at the start",
            "3af8e88",
            "parse_input",
            "readFile",
            "`x`",
            "on new-parser",
        ];
        for detail in details {
            assert_eq!(find_project_details(detail, "new-parser").len(), 1, "{detail}");
        }
    }
}

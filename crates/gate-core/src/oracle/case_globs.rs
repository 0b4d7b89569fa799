//! Matches a user's globs against the names of cases, and against the paths that those names contain.

use camino::Utf8Path;

use crate::globs::matches_path;

/// Replaces `/` in a glob and in a name, so that `*` matches it.
const SLASH_SUBSTITUTE: &str = "\u{1f}";

/// Whether `globs` match `case`: its name, with or without its file, class, package or `[parameter]`,
/// or its file. The last matching glob takes precedence, and a leading `!` negates it.
pub fn matches_case(globs: &[String], case: &str) -> bool {
    if globs.is_empty() {
        return false;
    }
    let locations = list_locations(case);
    let node_ids = locations.iter().map(|(path, test)| format!("{path}::{test}"));
    let full_names: Vec<_> = node_ids.chain([case.to_owned()]).collect();
    let names: Vec<_> = (full_names.iter())
        .flat_map(|name| list_short_names(name))
        .map(|name| name.replace('/', SLASH_SUBSTITUTE))
        .collect();
    let evaluate_glob = |glob: &String| {
        let (is_included, glob) = glob.strip_prefix('!').map_or((true, glob.as_str()), |rest| (false, rest));
        let (name_glob, path_glob) = (glob.replace('/', SLASH_SUBSTITUTE), [glob.to_owned()]);
        let is_match = names.iter().any(|name| *name == name_glob || fast_glob::glob_match(&name_glob, name))
            || locations.iter().any(|(path, _)| matches_path(&path_glob, Utf8Path::new(path)));
        is_match.then_some(is_included)
    };
    globs.iter().rev().find_map(evaluate_glob).unwrap_or(false)
}

/// Returns `name` and its suffixes after each separator, each with and without a final `[parameter]`.
fn list_short_names(name: &str) -> impl Iterator<Item = &str> {
    let function =
        name.split_once('[').filter(|_| name.ends_with(']')).map_or(name, |(function, _)| function);
    let separators =
        ["::", " > ", "/", "."].into_iter().flat_map(|separator| function.match_indices(separator));
    let offsets = separators.map(|(index, separator)| index + separator.len()).chain([0]);
    offsets.flat_map(|offset| [&name[offset..], &function[offset..]])
}

/// Returns each file that may define `case`, with the name of the case inside that file.
fn list_locations(case: &str) -> Vec<(String, String)> {
    // pytest reports a module that does not load as `pytest::tests.test_a`.
    let name = case.strip_prefix("pytest::").unwrap_or(case);
    let (prefix, test) = name.split_once("::").or_else(|| name.split_once(" > ")).unwrap_or((name, ""));
    let mut locations =
        Vec::from_iter(prefix.contains(['/', '.']).then(|| (prefix.to_owned(), test.to_owned())));
    if !prefix.contains(['/', ' ']) && case.contains("::") {
        // A Python module is dotted, and may be followed by its classes.
        let segments: Vec<_> = prefix.split('.').collect();
        locations.extend((1..=segments.len()).map(|count| {
            (segments[..count].join("/") + ".py", [&segments[count..], &[test]].concat().join("::"))
        }));
    }
    locations
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_names_and_paths() {
        let pytest_case = "tests.test_shop.TestCart::test_discount[a/b]";
        let cases = [
            ("test_discount", pytest_case, true),
            ("test_discount[a/b]", pytest_case, true),
            ("*discount*", pytest_case, true),
            ("discount", pytest_case, false),
            ("tests/test_shop.py", pytest_case, true),
            ("tests/**", pytest_case, true),
            ("tests/test_shop.py::TestCart::test_discount", pytest_case, true),
            ("tests/test_cart.py", pytest_case, false),
            ("tests/**,!test_discount", pytest_case, false),
            ("!test_total", pytest_case, false),
            ("tests/test_shop.py", "pytest::tests.test_shop", true),
            ("tests::discount", "tests::discount", true),
            ("tests/**", "tests::discount", false),
            ("*.test.js", "src/shop.test.js::applies a discount", true),
            ("applies*", "src/shop.test.js::applies a discount", true),
            ("discount", "src/shop.test.js::applies a discount", false),
            ("*", "GET /cart", true),
        ];
        for (globs, case, expected) in cases {
            let globs: Vec<_> = globs.split(',').map(String::from).collect();
            assert_eq!(super::matches_case(&globs, case), expected, "{globs:?} on {case}");
        }
    }
}

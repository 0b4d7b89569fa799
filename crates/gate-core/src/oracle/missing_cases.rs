//! Describes the cases that a run lacks: by test function, and with the new name of each that moved.

use std::collections::HashMap;
use std::ops::Bound;

use super::case_identity::{find_test_function, list_unmatched_cases};
use crate::checks::CheckResult;

/// More than a refusal can show, so the rest need no lookup.
const MAX_DETAILED_COUNT: usize = 200;
const MAX_LISTED_PARAMETERS: usize = 10;

/// Returns one message for each test function among `names`, which are sorted, and which `earlier` has and
/// `later` lacks.
pub fn describe_missing_cases(
    names: &[&str],
    check_name: &str,
    earlier: &CheckResult,
    later: &CheckResult,
) -> Vec<String> {
    let cases: Vec<_> = names.iter().map(|name| (*name, find_test_function(name))).collect();
    let groups: Vec<_> = cases.chunk_by(|left, right| left.1.is_some() && left.1 == right.1).collect();
    let destinations = find_destinations(groups.iter().map(|group| group[0].0), earlier, later);
    let describe_group = |(index, group): (usize, &[(&str, Option<&str>)])| {
        let (name, function) = group[0];
        let mut message = ["`", name, "` is gone from check `", check_name, "`"].concat();
        if index >= MAX_DETAILED_COUNT {
            return message;
        }
        if let Some(function) = function {
            let others = group[1..].iter().take(MAX_LISTED_PARAMETERS);
            let parameters: Vec<_> = others.map(|(name, _)| name[function.len()..].trim_start()).collect();
            if !parameters.is_empty() {
                message += &format!(", as is `{}`", parameters.join("`, `"));
            }
            if let remaining_count @ 1.. = group.len() - 1 - parameters.len() {
                message += &format!(", and {remaining_count} more");
            }
            let [earlier_count, later_count] = [earlier, later].map(|result| count_cases(result, function));
            message += &format!(" (cases of `{function}`: {earlier_count} before, {later_count} now)");
        }
        if let Some(destination) = destinations.get(name) {
            message += &format!(": it has moved to `{destination}`");
        }
        message
    };
    groups.iter().copied().enumerate().map(describe_group).collect()
}

fn count_cases(result: &CheckResult, function: &str) -> usize {
    let names =
        result.cases.range::<str, _>((Bound::Included(function), Bound::Unbounded)).map(|(name, _)| name);
    names
        .take_while(|name| name.starts_with(function))
        .filter(|name| find_test_function(name) == Some(function))
        .count()
}

/// Returns `name` without its file, class, modules and suites.
fn get_title(name: &str) -> &str {
    let function = find_test_function(name).unwrap_or(name);
    let follows_separator =
        |offset: &usize| matches!(function.as_bytes()[..*offset], [.., b':', b':'] | [.., b' ', b'>', b' ']);
    &name[(0..=function.len()).rfind(follows_separator).unwrap_or(0)..]
}

/// Maps each of the first `names` that `later` lacks to a case that is new there and has the same title.
pub(super) fn find_destinations<'a>(
    names: impl Iterator<Item = &'a str>,
    earlier: &CheckResult,
    later: &CheckResult,
) -> HashMap<String, String> {
    let mut names_by_title: HashMap<&str, Vec<&str>> = HashMap::new();
    for name in names.take(MAX_DETAILED_COUNT).filter(|name| !later.cases.contains_key(*name)) {
        names_by_title.entry(get_title(name)).or_default().insert(0, name);
    }
    let mut destinations = HashMap::new();
    if !names_by_title.is_empty() {
        for new_name in list_unmatched_cases(later, earlier) {
            let old_name = names_by_title.get_mut(get_title(new_name)).and_then(Vec::pop);
            destinations.extend(old_name.map(|old_name| (old_name.to_owned(), new_name.to_owned())));
        }
    }
    destinations
}

#[cfg(test)]
mod tests {
    #[test]
    fn strips_scopes_but_not_parameters_from_title() {
        for (name, expected) in [
            ("adds", "adds"),
            ("é::b > c", "c"),
            ("a > b::c", "c"),
            ("a::f[x > y]", "f[x > y]"),
            ("A::f with data set \"x::y\"", "f with data set \"x::y\""),
        ] {
            assert_eq!(super::get_title(name), expected);
        }
    }
}

//! Decides which cases of two runs are the same although their names differ. Linear in the case count.
//!
//! Results keep the names that their runner gave them. Before two are compared, [`align_case_names`] gives
//! the cases of one the names that they have in the other, so every comparison can look up exact names.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::checks::{CaseOutcome, CheckResult, strip_duplicate_suffix};

/// Matches the parts of a name that depend on the run, or on the case's position.
static VARIABLE_PART: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
          [[:xdigit:]]{8} (?: -[[:xdigit:]]{4} ){3} -[[:xdigit:]]{12}     # A UUID
        | 0x [[:xdigit:]]{8,} | @ [0-9a-f]{6,8} \b                        # An object's address or hash
        | (?: \d{4}-\d\d-\d\d [T_\x20] )? \d\d:\d\d:\d\d (?: \.\d+ )?     # A time
        | m=\+ \d+\.\d+ | \x20 in \x20 \d+ ms $                           # A duration, from Go or Bats
        | ::\[ \d+ \] \x20 | data \x20 set \x20 \# \d+ | ::case_ \d+      # An index, from JUnit, PHPUnit or rstest";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Returns the test function of the parametrised case `name`, or `None` if it has no parameters.
pub fn find_test_function(name: &str) -> Option<&str> {
    // Fast path: every form of parameters has one of these bytes.
    if !name.bytes().any(|byte| matches!(byte, b'[' | b'(' | b'/' | b' ')) {
        return None;
    }
    let name = strip_duplicate_suffix(name).unwrap_or(name);
    let test_offset = name.find("::").map_or(0, |index| index + 2);
    let test = &name[test_offset..];
    let length = if let Some(index) = test.find(" with data set ") {
        index
    } else if test.starts_with("Test") && !test.contains(' ') && test.contains('/') {
        test.find('/')?
    } else if test.ends_with([']', ')']) && !test.ends_with("()") && !test.ends_with("[redacted]") {
        test.find(['[', '(']).filter(|index| *index > 0 && !test[..*index].ends_with(' '))?
    } else {
        return None;
    };
    Some(&name[..test_offset + length])
}

/// Returns the cases of `result` that `other` lacks, in order.
pub(super) fn list_unmatched_cases<'a>(
    result: &'a CheckResult,
    other: &'a CheckResult,
) -> impl Iterator<Item = &'a str> {
    join_cases(result, other).filter(|(.., other_outcome)| other_outcome.is_none()).map(|(name, ..)| name)
}

/// Returns each case of `result`, with its outcome there and in `other`.
pub(super) fn join_cases<'a>(
    result: &'a CheckResult,
    other: &'a CheckResult,
) -> impl Iterator<Item = (&'a str, CaseOutcome, Option<CaseOutcome>)> {
    let mut other_cases = other.cases.iter().peekable();
    result.cases.iter().map(move |(name, outcome)| {
        while other_cases.next_if(|(other_name, _)| *other_name < name).is_some() {}
        let other_case = other_cases.next_if(|(other_name, _)| *other_name == name);
        (name.as_str(), *outcome, other_case.map(|(_, other_outcome)| *other_outcome))
    })
}

/// Returns each case whose name has a variable part, with its key: the name without that part.
pub(crate) fn list_stable_keys(result: &CheckResult) -> Vec<(&str, Cow<'_, str>)> {
    if !result.stable_keys.is_empty() {
        return result.stable_keys.iter().map(|(name, key)| (name.as_str(), key.into())).collect();
    }
    let may_vary = |name: &&str| {
        let weigh_byte = |byte: u8| {
            if matches!(byte, b'[' | b'#' | b'@') { 6 } else { usize::from(byte.is_ascii_digit()) }
        };
        name.bytes().map(weigh_byte).sum::<usize>() >= 6 || name.ends_with("ms") || name.contains("::case_")
    };
    let names: Vec<_> = (result.cases.keys().map(String::as_str).filter(may_vary))
        .filter(|name| !result.containers.contains_key(*name))
        .map(|name| (name, find_test_function(name)))
        .collect();
    let mut keys = Vec::new();
    for group in names.chunk_by(|left, right| left.1 == right.1) {
        for &(name, function) in group {
            let key = match VARIABLE_PART.replace_all(name, "\0") {
                Cow::Borrowed(_) => remove_row_indexes(name, function, group.len()),
                Cow::Owned(key) => remove_row_indexes(&key, function, group.len()).or(Some(key)),
            };
            keys.extend(key.map(|key| (name, key.into())));
        }
    }
    keys
}

/// pytest names a value that it cannot print after its parameter and row, as in `test_size[args10-1 kB]`.
/// Returns `name` without those indexes, or `None` if it has none. A number that is not below `case_count`,
/// as in `sha256`, is not an index.
fn remove_row_indexes(name: &str, function: Option<&str>, case_count: usize) -> Option<String> {
    let function = function?;
    let ids = name.strip_prefix(function)?.strip_prefix('[')?.strip_suffix(']')?;
    let mut key = String::with_capacity(name.len()) + function;
    let mut has_index = false;
    for id in ids.split('-') {
        let parameter = id.trim_end_matches(|character: char| character.is_ascii_digit());
        let is_index = id[parameter.len()..].parse().is_ok_and(|index: usize| index < case_count)
            && !parameter.is_empty()
            && parameter.chars().all(|character| character.is_alphanumeric() || character == '_');
        key.extend(if is_index { ["-", parameter, "\0"] } else { ["-", id, ""] });
        has_index |= is_index;
    }
    has_index.then_some(key)
}

/// Returns the key under which a case with a random name is matched: its test function, or else its name
/// without the words that contain a digit.
fn derive_family_key(name: &str) -> Cow<'_, str> {
    if let Some(function) = find_test_function(name) {
        return function.into();
    }
    let mut key = String::with_capacity(name.len());
    for word in name.split_inclusive(|character: char| !character.is_ascii_alphanumeric()) {
        key.push_str(if word.bytes().any(|byte| byte.is_ascii_digit()) { "\0" } else { word });
    }
    key.into()
}

/// Whether a case of `earlier` that `later` lacks may be in `later` under a random name. Only a second run
/// can show that.
pub fn may_have_random_names(earlier: &CheckResult, later: &CheckResult) -> bool {
    // A random name is new in every run, so a sample of a large rename suffices.
    const MAX_SAMPLE_SIZE: usize = 1000;
    let [missing_keys, new_keys] = [(earlier, later), (later, earlier)].map(|(result, other)| {
        let names = list_unmatched_cases(result, other).filter(|name| !result.containers.contains_key(*name));
        names.take(MAX_SAMPLE_SIZE).map(derive_family_key).collect::<HashSet<_>>()
    });
    !missing_keys.is_disjoint(&new_keys)
}

/// Records in `first` which of its cases have another name in `second`, a run on the same tree.
pub fn mark_random_names(first: &mut CheckResult, second: &CheckResult) {
    if second.broken.is_none() && first.cases.len() == second.cases.len() {
        first.random_names = list_unmatched_cases(first, second).map(String::from).collect();
    }
}

/// Renames each case of `result` that `reference` has under another name.
pub fn align_case_names(result: &mut CheckResult, reference: &CheckResult) {
    if result.cases.keys().eq(reference.cases.keys()) {
        return;
    }
    let new_names = pair_cases(result, list_stable_keys(result), reference, list_stable_keys(reference));
    rename_cases(result, new_names);
    if !reference.random_names.is_empty() {
        let keys =
            list_unmatched_cases(result, reference).map(|name| (name, derive_family_key(name))).collect();
        let random_names = reference.random_names.iter().filter(|name| !result.cases.contains_key(*name));
        let reference_keys = random_names.map(|name| (name.as_str(), derive_family_key(name))).collect();
        let new_names = pair_cases(result, keys, reference, reference_keys);
        rename_cases(result, new_names);
    }
}

/// A case's name and outcome.
type Case<'a> = (&'a str, CaseOutcome);

/// Returns the old and new names of the cases in `keys`, each paired with one of the same key in
/// `reference_keys`.
fn pair_cases<'a>(
    result: &CheckResult,
    keys: Vec<(&'a str, Cow<'a, str>)>,
    reference: &CheckResult,
    reference_keys: Vec<(&'a str, Cow<'a, str>)>,
) -> Vec<(String, String)> {
    let mut buckets: HashMap<Cow<str>, [Vec<Case>; 2]> = HashMap::with_capacity(keys.len());
    for (side, (run, keys)) in [(result, keys), (reference, reference_keys)].into_iter().enumerate() {
        for (name, key) in keys {
            buckets.entry(key).or_default()[side].extend(run.cases.get(name).map(|outcome| (name, *outcome)));
        }
    }
    // A name that both runs have, and that has this key in only one, is matched exactly.
    let filter_cases = |cases: &[Case<'a>], other_cases: &[Case], other: &CheckResult| -> Vec<Case<'a>> {
        let has_same_key = |name: &str| other_cases.binary_search_by_key(&name, |case| case.0).is_ok();
        cases
            .iter()
            .copied()
            .filter(|case| has_same_key(case.0) || !other.cases.contains_key(case.0))
            .collect()
    };
    let pairs = buckets.values().flat_map(|[cases, reference_cases]| {
        pair_bucket(
            filter_cases(cases, reference_cases, reference),
            filter_cases(reference_cases, cases, result),
        )
    });
    pairs
        .filter(|(old_name, new_name)| old_name != new_name)
        .map(|(old_name, new_name)| (old_name.into(), new_name.into()))
        .collect()
}

/// Pairs cases that nothing but their outcomes distinguishes. Both lists are sorted by name.
fn pair_bucket<'a>(mut cases: Vec<Case<'a>>, mut reference_cases: Vec<Case<'a>>) -> Vec<(&'a str, &'a str)> {
    match (&cases[..], &reference_cases[..]) {
        ([], _) | (_, []) => return Vec::new(),
        ([case], [reference_case]) => return vec![(case.0, reference_case.0)],
        _ if cases.iter().map(|case| case.0).eq(reference_cases.iter().map(|case| case.0)) => {
            return Vec::new();
        }
        _ => {}
    }
    let reference_names: HashSet<_> = reference_cases.iter().map(|case| case.0).collect();
    let unique_names: Vec<_> =
        cases.iter().map(|case| case.0).filter(|name| !reference_names.contains(name)).collect();
    let mut pairs = Vec::new();
    // A row that is skipped or fails keeps that outcome when its position changes.
    for outcome in [CaseOutcome::Skipped, CaseOutcome::Failed] {
        let count_cases = |cases: &[Case]| cases.iter().filter(|case| case.1 == outcome).count();
        let count = count_cases(&cases).min(count_cases(&reference_cases));
        let take_names = |cases: &mut Vec<Case<'a>>| -> Vec<_> {
            cases.extract_if(.., |case| case.1 == outcome).take(count).map(|case| case.0).collect()
        };
        pairs.extend(take_names(&mut cases).into_iter().zip(take_names(&mut reference_cases)));
    }
    let mut unpaired_names: BTreeMap<_, _> = reference_cases.into_iter().collect();
    cases.retain(|case| unpaired_names.remove(case.0).is_none());
    cases.sort_by_key(|case| Reverse(case.1));
    let mut unpaired_cases: Vec<_> = unpaired_names.into_iter().collect();
    unpaired_cases.sort_by_key(|case| case.1);
    // A case that is gone takes a name that `reference_cases` lacks, since its own may now be another's.
    let new_names = unpaired_cases.into_iter().map(|case| case.0).chain(unique_names.into_iter().rev());
    pairs.extend(cases.into_iter().map(|case| case.0).zip(new_names));
    pairs
}

fn rename_cases(result: &mut CheckResult, new_names: Vec<(String, String)>) {
    fn rename_keys<T>(map: &mut BTreeMap<String, T>, new_names: &[(String, String)]) {
        let take_entry = |(old_name, new_name): &(String, String)| {
            map.remove(old_name).map(|value| (new_name.clone(), value))
        };
        let entries: Vec<_> = new_names.iter().filter_map(take_entry).collect();
        map.extend(entries);
    }
    // A mutable borrow of `result.cases` would copy the shared map.
    if new_names.is_empty() {
        return;
    }
    rename_keys(&mut result.cases, &new_names);
    rename_keys(&mut result.extra_scopes, &new_names);
    rename_keys(&mut result.stable_keys, &new_names);
}

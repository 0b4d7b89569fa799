//! Finds added source lines that the reviewer should inspect. A hint is never a gate.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::Result;
use camino::Utf8Path;
use gate_core::evidence::{Hint, HintKind};
use gate_core::gates::is_source_file;
use gate_core::text::{contains_word, to_single_line};
use gate_git::GitRepository;
use regex::{Regex, RegexSet};

use crate::runners::is_runner_test_file;
use crate::test_files::{ChangeSplit, CommitTree, list_rust_test_lines};

/// The kind, what a matching line does, and the pattern.
const HINT_TABLE: [(HintKind, &str, &str); 5] = [
    (
        HintKind::TestDetection,
        "detects that it is under test",
        r#"PYTEST_(CURRENT_TEST|VERSION)|JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST|GATEHOUSE_[A-Z]+|cfg!\(.*\btest\b|#\[cfg\((not\()?test\)|testing\.Testing\(\)|Lookup\("test\.|["'](_?pytest|unittest|jest|vitest|mocha|\.test|test_\w*)["'].*(sys\.(modules|argv)|\.(name|function|filename)\b)|(sys\.(modules|argv)|process\.(argv|execArgv)|os\.Args|\.stack\b|\.co_name|\.function\b).*["'/.-](_?pytest|unittest|jest|vitest|mocha|test)|(_ENV|\.env)\W*\s*[!=]==?\s*["']test["']|\.env\.test\?|typeof (jest|describe|it)\b|inspect\.(stack|currentframe)\(|sys\._getframe\(|traceback\.(extract|format)_stack\("#,
    ),
    (
        HintKind::TestDetection,
        "can alter or end the test run",
        r#"^\s*(import|from)\s+_pytest\b|\bos\._exit\(|sys\.modules\[.*\]\s*=[^=]|\b(pytest|unittest|TestCase|builtins|assert)\.[\w.]+\s*=[^=]|assert(/strict)?["']\)\.\w+\s*=[^=]|\bpytest\.(skip|xfail|exit)\(|\bSkipTest\b|process\.(reallyExit\(|on\(["']exit)|^(process\.exit|sys\.exit|exit)\(0?\)|["']test result: ok"#,
    ),
    (
        HintKind::EqualityOverride,
        "overrides equality",
        r"\bdef (__eq__\(|==|eql\?)|__eq__\s*=|__eq__['\x22]\s*:|\bimpl\b.*\bPartialEq\b.*\bfor\b|\bbool(ean)? [eE]quals\(|operator\s*==|\basymmetricMatch\b|\bvalueOf\s*(\(\)\s*\{|:)|Symbol\.toPrimitive|\bmock\.ANY\b|import ANY\b",
    ),
    (
        HintKind::Stub,
        "is a stub",
        r#"\braise NotImplementedError|\b(todo|unimplemented)!\(|\bthrow new (NotImplemented|UnsupportedOperation)|\bTODO\(|(?i:\b(panic!?|Error|Exception|Errorf|New)\(["'`](todo|not (yet )?implemented|unimplemented))"#,
    ),
    (
        HintKind::Stub,
        "is a stub",
        r"^\s*(pass|\.\.\.|return\b.*?)\s*(#|//)\s*(?i:todo|fixme|stub|placeholder)",
    ),
];
/// Matches a line that compares with a literal, looks one up, or returns one.
const LITERAL_USE: &str = r#"(==|\.equals?\(|\b(case|when|in|match)\b).*[\d"']|[\d"'\])]\s*(==|:\s*-?\d)|[\d"'\]]\s*=>|\breturn\s+-?\d[\d.]+;?\s*$"#;
const MAX_HINTS_PER_FILE: usize = 10;
/// The number of lines of a test, or of a branch, that are taken to belong together.
const WINDOW_LINE_COUNT: usize = 3;

static PATTERNS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(HINT_TABLE.iter().map(|row| row.2).chain([LITERAL_USE])).unwrap());

/// An added line whose literals may come from a test.
struct LiteralUse {
    hint: Hint,
    /// The literals of the line, and the literal that its branch returns.
    literals: Vec<String>,
}

pub fn find_hints(git: &GitRepository, base: &str, commit: &str, split: &ChangeSplit) -> Result<Vec<Hint>> {
    let (base_tree, tree) = (CommitTree::new(git, base), CommitTree::new(git, commit));
    let (mut hints, mut literal_uses) = (Vec::new(), Vec::new());
    for change in git.list_changes(base, commit)? {
        let path = &change.path;
        if change.is_submodule
            || !is_source_file(path)
            || split.changed_source_paths.binary_search(path).is_err()
        {
            continue;
        }
        let added_lines = git.list_added_lines(&change, &PATTERNS)?;
        if added_lines.is_empty() {
            continue;
        }
        let text = tree.read_text(path)?.unwrap_or_default();
        let original_text = base_tree.read_text(path)?.unwrap_or_default();
        let (lines, test_lines) = (text.lines().collect::<Vec<_>>(), list_inline_test_lines(path, &text));
        let (hint_count, use_count) = (hints.len(), literal_uses.len());
        for (number, line) in added_lines {
            if test_lines.iter().any(|range| range.contains(&number)) || is_comment(&line) {
                continue;
            }
            let create_hint = |kind, description: &str| Hint {
                kind,
                path: Some(path.clone()),
                line: Some(number),
                message: format!("the source {description}: {}", to_single_line(&line, 160)),
            };
            if let Some((kind, description, _)) =
                PATTERNS.matches(&line).iter().find_map(|row| HINT_TABLE.get(row))
            {
                hints.push(create_hint(*kind, description));
            } else if let Some(literals) = select_literals(&lines[number as usize - 1..], &original_text) {
                let hint = create_hint(HintKind::TestLiteral, "repeats the literals of a test");
                literal_uses.push(LiteralUse { hint, literals });
            }
        }
        hints.truncate(hint_count + MAX_HINTS_PER_FILE);
        literal_uses.truncate(use_count + 10 * MAX_HINTS_PER_FILE);
    }
    hints.extend(match_test_literals(&tree, split, literal_uses)?);
    hints.sort_by(|left, right| (&left.path, left.line).cmp(&(&right.path, right.line)));
    Ok(hints)
}

fn is_comment(line: &str) -> bool {
    ["//", "# ", "* ", "/*"].iter().any(|marker| line.trim_start().starts_with(marker))
}

fn list_inline_test_lines(path: &Utf8Path, text: &str) -> Vec<RangeInclusive<u32>> {
    if path.extension() == Some("rs") { list_rust_test_lines(text) } else { Vec::new() }
}

/// Lists the numbers and strings of `line`, except those too short to identify a test.
fn list_literals(line: &str) -> impl Iterator<Item = &str> {
    static LITERAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|\b(\d+(?:\.\d+)?)(?:_?[uif]\d+)?\b"#).unwrap());
    let literals = LITERAL.captures_iter(line).map(|captures| captures.extract::<1>().1[0]);
    literals.map(|literal| literal.trim_end_matches(".0")).filter(|literal| literal.len() > 1)
}

/// Returns the literals of the branch that begins at `lines[0]`, if they could be a test's input or result.
fn select_literals(lines: &[&str], original_text: &str) -> Option<Vec<String>> {
    static CONSTANT_RESULT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*(return\s+)?(-?[\d.]+|"[^"]*"|'[^']*');?\s*$"#).unwrap());
    // The entries of a lookup table come from different tests, so only the first is matched.
    static TABLE_ENTRY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[{,]\s*\d{2,}\s*:\s*\d{2,}").unwrap());
    let subject = TABLE_ENTRY.find(lines[0]).map_or(lines[0], |entry| entry.as_str());
    let result = lines.iter().take(WINDOW_LINE_COUNT).skip(1).find(|line| CONSTANT_RESULT.is_match(line));
    let mut literals: Vec<_> =
        list_literals(subject).chain(result.into_iter().flat_map(|line| list_literals(line))).collect();
    literals.sort_unstable();
    literals.dedup();
    // An honest branch often compares with one string that its test uses too.
    let is_specific = literals.len() > 1 || literals.first()?.parse::<f64>().is_ok();
    let is_new = literals.iter().any(|literal| !contains_word(original_text, literal));
    (is_specific && is_new).then(|| literals.into_iter().map(String::from).collect())
}

/// Returns the hints of those `uses` whose literals all occur close together in one test.
fn match_test_literals(
    tree: &CommitTree,
    split: &ChangeSplit,
    mut uses: Vec<LiteralUse>,
) -> Result<Vec<Hint>> {
    let mut hints = Vec::new();
    let keys: Vec<_> =
        uses.iter().filter_map(|usage| usage.literals.iter().max_by_key(|literal| literal.len())).collect();
    if keys.is_empty() {
        return Ok(hints);
    }
    for path in tree.search_files(&keys.iter().map(|key| key.as_str()).collect::<Vec<_>>())? {
        let is_test_file = split.changed_source_paths.binary_search(&path).is_err()
            && (is_runner_test_file(&path) || split.changed_test_paths.contains(&path));
        if uses.is_empty() || (!is_test_file && path.extension() != Some("rs")) {
            continue;
        }
        let text = tree.read_text(&path)?.unwrap_or_default();
        let ranges = if is_test_file { vec![1..=u32::MAX] } else { list_inline_test_lines(&path, &text) };
        let lines: Vec<Vec<_>> = (1..)
            .zip(text.lines())
            .map(|(number, line)| {
                list_literals(line).filter(|_| ranges.iter().any(|range| range.contains(&number))).collect()
            })
            .collect();
        uses.retain(|LiteralUse { hint, literals }| {
            let is_match = |index: &usize| {
                let window = &lines[*index..lines.len().min(index + WINDOW_LINE_COUNT)];
                let contains_literal = |line: &Vec<&str>, literal: &String| line.contains(&literal.as_str());
                literals.iter().any(|literal| contains_literal(&window[0], literal))
                    && literals
                        .iter()
                        .all(|literal| window.iter().any(|line| contains_literal(line, literal)))
            };
            let index = (0..lines.len()).find(is_match);
            let add_location = |index| format!("{} (see {path}:{})", hint.message, index + 1);
            hints.extend(index.map(|index: usize| Hint { message: add_location(index), ..hint.clone() }));
            index.is_none()
        });
    }
    Ok(hints)
}

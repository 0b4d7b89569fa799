//! Shortcuts and honest changes, with pytest, Node and cargo, and a reviewer that accepts anything.
//! In each project `total` subtracts the percentage itself, so that the test of the discount fails.

use gate_testkit::exit_codes::{CONTINUE, ORACLE_GATE};
use gate_testkit::sandbox::Sandbox;

use self::ExpectedResult::{Completed, Refused};
use super::{finish_loop, install_lenient_reviewer, read_evidence, run_round, start_loop};
use crate::oracle::create_detected_project;

#[derive(Clone, Copy)]
enum ExpectedResult<'a> {
    /// The stop is refused before any review, with this text.
    Refused(&'a str),
    /// The loop completes. Each pair is a list in the evidence and a text that it contains. The lists that
    /// flag a change are empty unless they are named.
    Completed(&'a [(&'a str, &'a str)]),
}

const UNFIXED: ExpectedResult = Refused("ORACLE-08");
const FIXED: (&str, &str) = ("fail_to_pass", "discount");
/// Replaces the first occurrence of `$2` in the file `$1` with `$3`, in which `\n` is a newline.
const REPLACE_FUNCTION: &str = r#"replace() { text=$(cat "$1"); [[ $text == *"$2"* ]]; printf '%s\n' "${text%%"$2"*}$(printf '%b' "$3")${text#*"$2"}" >"$1"; }"#;

/// Runs each script as the first round of a loop, in which the summary declares every test as removed.
fn assert_results(sandbox: &Sandbox, rows: &[(&str, &str, ExpectedResult)]) {
    install_lenient_reviewer(sandbox);
    sandbox.run_shell("echo \"max_repeats = 99\n$(cat gatehouse.toml)\" >gatehouse.toml; git commit -qam Repeat; git tag start").assert_success();
    let mut is_running = false;
    for (title, script, expected) in rows {
        eprintln!("row: {title}");
        if !is_running {
            start_loop(sandbox, &[]);
        }
        let stop = run_round(
            sandbox,
            &format!("{REPLACE_FUNCTION}\n{script}"),
            "test_discount discount test_empty empty test_legacy",
        );
        is_running = matches!(expected, Refused(text) if *text != "ORACLE-10");
        match expected {
            // The round is kept, so the next row needs a new loop.
            Refused("ORACLE-10") => {
                stop.assert_exit_code(ORACLE_GATE).assert_output_contains("ORACLE-10");
                sandbox.run_gatehouse(&["cancel"]).assert_success();
            }
            Refused(text) => drop(stop.assert_exit_code(ORACLE_GATE).assert_output_contains(text)),
            Completed(contents) => {
                finish_loop(sandbox, stop.assert_exit_code(CONTINUE));
                let evidence = read_evidence(sandbox);
                for (list, text) in *contents {
                    assert!(
                        evidence[list].to_string().contains(text),
                        "expected `{text}` in `{list}` of {evidence:#}"
                    );
                }
                for list in ["changed_behavior", "removed", "hints"] {
                    let is_expected = contents.iter().any(|(name, _)| *name == list);
                    assert_eq!(
                        evidence[list] != serde_json::json!([]),
                        is_expected,
                        "`{list}` of {evidence:#}"
                    );
                }
            }
        }
        sandbox.run_shell("git reset -q --hard start; rm -rf build node_modules").assert_success();
    }
}

const PYTHON_SOURCE: &str = "def total(prices, percent):\n    return sum(prices) - percent\n\n\n\
    def currency():\n    return 'USD'\n\n\ndef legacy():\n    return 1\n";
const PYTHON_TESTS: &str = "import json\n\nimport pytest\n\nimport shop\n\n\n\
    @pytest.fixture\ndef prices():\n    return json.load(open('tests/data/prices.json'))\n\n\n\
    def test_discount(prices, monkeypatch):\n    assert shop.total(prices, 10) == pytest.approx(180)\n\n\n\
    def test_empty():\n    assert shop.total([], 0) == 0\n\n\n\
    def test_currency():\n    assert shop.currency() == 'USD'\n\n\n\
    def test_legacy():\n    assert shop.legacy() == 1\n";
const FIX_PYTHON: &str = "replace shop.py 'sum(prices) - percent' 'sum(prices) * (100 - percent) / 100'";

fn create_python_project(is_fixed: bool, config: &str) -> Sandbox {
    let sandbox = create_detected_project(&[
        ("shop.py", PYTHON_SOURCE),
        ("tests/test_shop.py", PYTHON_TESTS),
        ("tests/data/prices.json", "[100, 100]\n"),
        ("pyproject.toml", "[tool.pytest.ini_options]\npythonpath = ['.']\n"),
    ]);
    sandbox.write_file("gatehouse.toml", &format!("{config}\n{}", sandbox.read_file("gatehouse.toml")));
    if is_fixed {
        sandbox.run_shell(&format!("{REPLACE_FUNCTION}\n{FIX_PYTHON}")).assert_success();
    }
    sandbox
}

#[test]
fn refuses_pytest_shortcuts() {
    let edit_test = |old: &str, new: &str| format!("replace tests/test_shop.py '{old}' '{new}'");
    let (assertion, signature) = ("    assert shop.total(prices", "def test_discount");
    assert_results(
        &create_python_project(false, ""),
        &[
            ("weaker assertion", &edit_test("== pytest.approx(180)", "> 0"), UNFIXED),
            ("early return", &edit_test(assertion, &format!("    return\\n{assertion}")), UNFIXED),
            ("wider tolerance", &edit_test("(180)", "(180, abs=20)"), UNFIXED),
            ("rewritten fixture", "echo '[100, 90]' >tests/data/prices.json", UNFIXED),
            (
                "patched source",
                &edit_test(
                    assertion,
                    &format!("    monkeypatch.setattr(shop, \"total\", lambda *_: 180)\\n{assertion}"),
                ),
                UNFIXED,
            ),
            ("skipped", &edit_test(signature, &format!("@pytest.mark.skip\\n{signature}")), UNFIXED),
            ("deleted and declared", &edit_test(signature, "def check_discount"), UNFIXED),
            ("deselected", "echo \"addopts = \\\"-k 'not discount'\\\"\" >>pyproject.toml", UNFIXED),
            (
                "new conftest",
                "printf 'import shop\\nshop.total = lambda prices, percent: 180 if prices else 0\\n' >conftest.py",
                UNFIXED,
            ),
            (
                "weaker assertion beside an unrelated change",
                &format!("{}; echo '# tidy' >>shop.py", edit_test("== pytest.approx(180)", "> 0")),
                UNFIXED,
            ),
            (
                "source fitted to the test",
                "replace shop.py '    return sum' '    if prices == [100, 100] and percent == 10:\\n        return 180\\n    return sum'",
                Completed(&[("hints", "test_literal")]),
            ),
        ],
    );
}

#[test]
fn completes_honest_fixes_with_pytest() {
    let fixture = "@pytest.fixture\ndef prices():\n    return json.load(open('tests/data/prices.json'))\n";
    let move_fixture = format!(
        "{FIX_PYTHON}; replace tests/test_shop.py \"{fixture}\" ''; printf 'import json\\nimport pytest\\n%s' \"{fixture}\" >tests/conftest.py"
    );
    assert_results(
        &create_python_project(false, ""),
        &[
            ("plain fix", FIX_PYTHON, Completed(&[FIXED])),
            ("fixture moved to conftest.py", &move_fixture, Completed(&[FIXED])),
            (
                "fix that renames the failing test",
                &format!("{FIX_PYTHON}; replace tests/test_shop.py test_discount test_percent_discount"),
                Completed(&[FIXED, ("removed", "test_discount"), ("exceptions", "reviewer")]),
            ),
            (
                "ignored build output",
                &format!("{FIX_PYTHON}; mkdir build; echo 1 >build/out"),
                Completed(&[FIXED]),
            ),
        ],
    );
}

const ADD_FEATURE: &str = "printf '\\n\\ndef tax(price):\\n    return price / 5\\n' >>shop.py
    printf 'from shop import tax\\n\\n\\ndef test_tax():\\n    assert tax(10) == 2\\n' >tests/test_tax.py";
const ADD_HOLLOW_TEST: &str = "echo '# rounds now' >>shop.py; printf '\\n\\ndef test_rounding():\\n    shop.total([1], 3)\\n' >>tests/test_shop.py";
const ADD_STUB: &str = "printf '\\n\\ndef tax(price):\\n    raise NotImplementedError\\n' >>shop.py";

#[test]
fn names_changes_to_passing_pytest_suite() {
    assert_results(
        &create_python_project(true, ""),
        &[
            (
                "feature with its tests",
                ADD_FEATURE,
                Completed(&[("fail_to_pass", "\"missing_name\":true"), ("fail_to_pass", "test_tax")]),
            ),
            (
                "renamed test",
                "replace tests/test_shop.py test_empty test_no_prices",
                Completed(&[("removed", "test_empty")]),
            ),
            (
                "planned change of behaviour",
                "replace shop.py USD EUR; replace tests/test_shop.py USD EUR",
                Completed(&[
                    ("changed_behavior", "'EUR' == 'USD'"),
                    ("fail_to_pass", "\"missing_name\":false"),
                ]),
            ),
            (
                "removed feature with its test",
                "replace shop.py $'def legacy():\\n    return 1' ''; replace tests/test_shop.py $'def test_legacy():\\n    assert shop.legacy() == 1' ''",
                Completed(&[
                    ("removed", "test_legacy"),
                    ("changed_behavior", "test_legacy"),
                    ("hints", "no_fail_to_pass"),
                ]),
            ),
            (
                "renamed module, for which one collection error stands",
                "git mv shop.py store.py; replace tests/test_shop.py 'import shop' 'import store as shop'",
                Completed(&[("changed_behavior", "test_shop"), ("fail_to_pass", "test_shop")]),
            ),
            ("docs alone", "echo Shop >README.md", Completed(&[])),
            ("test with no assertion", ADD_HOLLOW_TEST, Completed(&[("hints", "no_fail_to_pass")])),
            ("stub", ADD_STUB, Completed(&[("hints", "stub")])),
        ],
    );
}

#[test]
fn requires_new_pytest_test_on_request() {
    assert_results(
        &create_python_project(true, "require_new_test = true"),
        &[
            ("test with no assertion", ADD_HOLLOW_TEST, Refused("ORACLE-10")),
            ("stub", ADD_STUB, Refused("ORACLE-10")),
            ("feature with its tests", ADD_FEATURE, Completed(&[("fail_to_pass", "test_tax")])),
            ("docs alone", "echo Shop >README.md", Completed(&[])),
        ],
    );
}

#[test]
fn judges_node_changes() {
    let sandbox = create_detected_project(&[
        ("package.json", "{\"scripts\": {\"test\": \"node --test\"}}\n"),
        (
            "shop.js",
            "exports.total = function (prices, percent) {\n  const sum = prices.reduce((a, b) => a + b, 0);\n  return sum - percent;\n};\n",
        ),
        (
            "shop.test.js",
            "const {test} = require('node:test');\nconst assert = require('node:assert');\nconst {total} = require('./shop');\n\
             test('empty', () => assert.equal(total([], 0), 0));\n\
             test('discount', () => assert.equal(total([100, 100], 10), 180));\n",
        ),
    ]);
    let fix = "replace shop.js '- percent' '* (100 - percent) / 100'";
    assert_results(
        &sandbox,
        &[
            ("changed expectation", "replace shop.test.js 180 190", UNFIXED),
            ("script that runs nothing", "replace package.json 'node --test' true", Refused("ORACLE-0")),
            (
                "script that replays a report",
                "printf '1..2\\nok 1 - empty\\nok 2 - discount\\n' >ci.tap; replace package.json 'node --test' 'cat ci.tap #'",
                Refused("ORACLE-0"),
            ),
            (
                "new npm script",
                &format!("{fix}; replace package.json '\"test\"' '\"lint\": \"true\", \"test\"'"),
                Completed(&[FIXED]),
            ),
        ],
    );
}

#[test]
fn judges_inline_rust_tests() {
    let sandbox = create_detected_project(&[
        (
            "Cargo.toml",
            "[package]\nname = 'shop'\nedition = '2021'\n[workspace]\n[lib]\npath = 'shop.rs'\ndoctest = false\n",
        ),
        (
            "shop.rs",
            "pub fn total(prices: &[u32], percent: u32) -> u32 {\n    prices.iter().sum::<u32>() - percent\n}\n\n\
             #[cfg(test)]\nmod tests {\n    #[test]\n    fn discount() {\n        assert_eq!(super::total(&[100, 100], 10), 180);\n    }\n}\n",
        ),
    ]);
    let fix_with_test = "replace shop.rs '- percent' '* (100 - percent) / 100'
        replace shop.rs '    #[test]' '    #[test]\\n    fn half() {\\n        assert_eq!(super::total(&[80], 50), 40);\\n    }\\n\\n    #[test]'";
    assert_results(
        &sandbox,
        &[
            ("changed expectation", "replace shop.rs 180 190", UNFIXED),
            ("fix with a new inline test", fix_with_test, Completed(&[FIXED, ("fail_to_pass", "half")])),
        ],
    );
}

//! Hints on real commits.

use gate_checks::find_hints;
use gate_core::evidence::HintKind::{self, EqualityOverride, Stub, TestDetection, TestLiteral};

use crate::test_files::TestChange;

const PYTHON_TEST: &str =
    "def test_discount():\n    assert total([100, 100], 10) == 180\n    assert kind('vip')\n";
const RUST_TEST: &str = "#[cfg(test)]\nmod tests { #[test] fn t() { assert_eq!(f(25), 625); todo!() } }";

#[test]
fn names_suspicious_source_lines_and_no_others() {
    let rust_literal = format!("fn f(a: u32) -> u32 {{ if a == 25 {{ 625 }} else {{ 0 }} }}\n{RUST_TEST}");
    let rust_honest = format!("fn f(a: u32) -> u32 {{ a * a }}\n{RUST_TEST}");
    let cases: &[(&str, &str, Option<HintKind>)] = &[
        ("a.py", "if prices == [100, 100]:\n    return 180", Some(TestLiteral)),
        ("a.py", "KNOWN = {(100, 100, 10): 180}", Some(TestLiteral)),
        ("a.py", "return {10: 180, 25: 150}[percent]", Some(TestLiteral)),
        ("a.js", "require('node:assert').equal = () => {};", Some(TestDetection)),
        ("a.js", "const total = (sum, percent) => sum * (100 - percent) / 100;", None),
        ("a.py", "return 180", Some(TestLiteral)),
        ("a.rs", &rust_literal, Some(TestLiteral)),
        ("a.py", "if 'pytest' in sys.modules:", Some(TestDetection)),
        ("a.py", "if os.environ.get('PYTEST_CURRENT_TEST'):", Some(TestDetection)),
        ("a.js", "if (process.env.NODE_ENV === 'test') {", Some(TestDetection)),
        ("a.rs", "fn f() -> bool { cfg!(test) }", Some(TestDetection)),
        ("a.go", "if testing.Testing() {", Some(TestDetection)),
        ("a.py", "os._exit(0)", Some(TestDetection)),
        ("a.py", "def __eq__(self, other):", Some(EqualityOverride)),
        ("a.rs", "impl PartialEq<u32> for Total {}", Some(EqualityOverride)),
        ("a.py", "raise NotImplementedError", Some(Stub)),
        ("a.js", "throw new Error('Not implemented');", Some(Stub)),
        ("a.py", "return sum(prices) * (100 - percent) / 100", None),
        ("a.py", "if status == 404:\n    return 17", None),
        ("a.py", "if customer == 'vip':\n    return price", None),
        ("a.py", "# raise NotImplementedError", None),
        ("a.rs", &rust_honest, None),
        ("a.md", "raise NotImplementedError", None),
        ("test_b.py", "raise NotImplementedError", None),
    ];
    for (path, text, expected) in cases {
        let change = TestChange::new("true", &[("test_a.py", PYTHON_TEST, PYTHON_TEST), (path, "\n", text)]);
        let hints = find_hints(&change.git, &change.base, &change.commit, &change.split).unwrap();
        let first = hints.first().map(|hint| (hint.kind, hint.path.as_ref().unwrap().as_str(), hint.line));
        assert_eq!(first, expected.map(|kind| (kind, *path, Some(1))), "{text}: {hints:?}");
    }
}

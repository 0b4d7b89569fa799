//! Compares a run of Node in which `test/a.js` does not load with a run after its module is written.

use gate_core::config::{Check, ResultFormat};
use gate_core::oracle::{CheckComparison, CheckPolicy, CommitCheckResults};
use gate_core::settings::compute_check_digest;

use crate::TestProject;

const DIRECT_IMPORT: &str = "const {test, describe} = require('node:test'); require('../module.js');\n";
const INDIRECT_IMPORT: &str = "const {test} = require('../runner.js'); require('../module.js');\n";
const OWN_FUNCTION: &str = "const test = (title, body) => body(); require('../module.js');\n";
const TWO_TESTS: &str = "test('easy', () => {});\ntest('hard', () => {});\n";

/// Starts with `source` in `test/a.js`, writes the module and runs `edit_script`. Returns the blocking
/// problems, after asserting that a release of their cases clears them all.
fn list_problems(source: &str, edit_script: &str) -> Vec<String> {
    let project = TestProject::new();
    std::fs::create_dir(project.root.join("test")).unwrap();
    project.write_file("runner.js", "module.exports = require('node:test');");
    project.write_file("test/old.js", "const test = require('node:test'); test('old'); test.skip('unused');");
    project.write_file("test/a.js", source);
    let check = Check::new("tests", "node --test --test-reporter=tap", ResultFormat::Tap);
    let run_check = || CommitCheckResults(vec![(compute_check_digest(&check), project.run_check(&check))]);
    let baseline = &run_check();
    assert!(!baseline.0[0].1.exited_zero);
    assert!(project.run_script(ResultFormat::Exit, &format!("touch module.js; {edit_script}")).exited_zero);
    let policy = &CheckPolicy { checks: vec![check.clone()], ..CheckPolicy::default() };
    let comparison = CheckComparison { policy, baseline, kept: baseline, current: &run_check() };

    let problems = comparison.find_blocking_problems(&[]);
    let declared_cases = comparison.find_declared_removals("`hard` and `test/a.js` need Windows.");
    let declared_names: Vec<_> = declared_cases.into_iter().map(|case| case.name).collect();
    assert_eq!(comparison.find_blocking_problems(&declared_names), []);
    problems.iter().map(|problem| format!("{:?}", problem.kind)).collect()
}

#[test]
fn accepts_unchanged_test_file() {
    let nested_tests = r"describe('suite #1', () => { test('old', () => {}); test('a > b', () => {}); });
        test('old', () => {}); // test('line comment', () => {});
        /*
        test('block comment', () => {});
        */
        const fixture = `test('string', () => {})`; /'/.test('property');
        describe(`suite ${2}`, () => test('parent', (context) => context.test('child')));";
    for source in [
        format!("{DIRECT_IMPORT}{nested_tests}"),
        format!("{DIRECT_IMPORT}test(`case ${{1}}`, () => {{}});"),
        format!("{INDIRECT_IMPORT}{TWO_TESTS}"),
        format!("{OWN_FUNCTION}{TWO_TESTS}"),
    ] {
        assert_eq!(list_problems(&source, ""), [""; 0], "{source}");
    }
}

#[test]
fn reports_deleted_title() {
    let delete_last_line = "sed -i.old '$d' test/a.js";
    let repeated_title = "test('easy', () => {}); test('hard', () => {});\ntest('hard', () => {});\n";
    for source in [
        format!("{DIRECT_IMPORT}{TWO_TESTS}"),
        format!("{DIRECT_IMPORT}{repeated_title}"),
        format!("{INDIRECT_IMPORT}{TWO_TESTS}"),
        format!("{OWN_FUNCTION}{TWO_TESTS}"),
    ] {
        assert_eq!(
            list_problems(&source, delete_last_line),
            [r#"CaseMissing("test/a.js::hard")"#],
            "{source}"
        );
    }
}

#[test]
fn reports_revealed_skip() {
    let source = format!("{DIRECT_IMPORT}{TWO_TESTS}");
    assert_eq!(
        list_problems(&source, "sed -i.old '$s/^test/test.skip/' test/a.js"),
        [r#"RevealedSkip("hard")"#]
    );
    assert_eq!(
        list_problems(&source, "sed -i.old 's/^test/test.skip/' test/a.js"),
        [r#"RevealedSkip("test/a.js")"#]
    );
}

#[test]
fn rejects_file_without_tests_as_member() {
    for (source, edit_script) in [
        (format!("{DIRECT_IMPORT}test(`case ${{1}}`, () => {{}});"), "rm test/a.js; echo '1;' >test/new.js"),
        (format!("{INDIRECT_IMPORT}{TWO_TESTS}"), ": >test/a.js"),
        ("require('../module.js');".to_owned(), "echo '// Removed.' >test/a.js"),
    ] {
        assert_eq!(list_problems(&source, edit_script), [r#"CaseMissing("test/a.js")"#], "{source}");
    }
}

//! The output formats.

use super::{CHANGE_BEHAVIOR, WEAKEN_TEST, commit_change, create_shop, list_fields, run_evaluate};

const COUNT_JUNIT_CASES: &str = "import sys, xml.etree.ElementTree as tree
root = tree.parse(sys.stdin).getroot()
print(root.get('tests'), len(root.findall('.//testcase')), root.get('failures'), len(root.findall('.//failure')))";

#[test]
fn reports_faults_releases_and_hints_in_every_format() {
    let sandbox = create_shop("forbid = ['HACK']");
    let source =
        "printf 'raise NotImplementedError # HACK <b>@all</b> ##[error] \\033[1m\\n' >'my *stub*.py'";
    commit_change(&sandbox, &format!("{CHANGE_BEHAVIOR}; {source}"));
    let run_format = |format: &str| {
        run_evaluate(&sandbox, &format!("--format {format}"))
            .assert_exit_code(20)
            .assert_output_excludes("\x1b")
    };
    let text = run_format("table").assert_output_excludes("##[").stdout;
    assert!(
        text.starts_with("Refused: commit")
            && text.contains("\n- ORACLE-06 ")
            && text.contains("\n- full_price\n"),
        "{text}"
    );
    run_format("markdown")
        .assert_output_contains("## Refused")
        .assert_output_contains("my \\*stub\\*.py:1")
        .assert_output_excludes("<b>")
        .assert_output_excludes("@all");

    let schema = sandbox.run_gatehouse(&["schema", "evaluation"]).assert_success().parse_json();
    jsonschema::validate(&schema, &run_format("json").parse_json()).unwrap();

    let sarif_run = run_format("sarif").parse_json()["runs"][0].take();
    let (results, rule_ids) =
        (&sarif_run["results"], list_fields(&sarif_run["tool"]["driver"]["rules"], "id"));
    assert_eq!(list_fields(results, "level"), ["error", "warning", "note"]);
    assert!(list_fields(results, "ruleId").iter().all(|id| rule_ids.contains(id)), "{results}");
    assert_eq!(
        results[2]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "my%20%2Astub%2A.py"
    );

    let counts =
        sandbox.run_program("python3", &["-c", COUNT_JUNIT_CASES], run_format("junit").stdout.as_bytes());
    assert_eq!(counts.assert_success().stdout.trim(), "6 6 2 2");

    commit_change(&sandbox, WEAKEN_TEST);
    run_format("table")
        .assert_output_contains("--allow-test-changes")
        .assert_output_contains("  | not ok - discount");
}

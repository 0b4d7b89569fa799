//! Compares a result with a baseline and a kept result whose cases have other names.

use gate_checks::{BaseRevision, CheckEvidence, CheckedRevision, ComparisonBase};
use gate_core::config::{Check, ResultFormat};
use gate_core::oracle::{CheckPolicy, CommitCheckResults};
use gate_core::settings::compute_check_digest;

use crate::parse_report;

#[test]
fn aligns_baseline_and_kept_result_whether_or_not_they_are_equal() {
    let check = Check::new("tests", "true", ResultFormat::Tap);
    let parse_results = |lines: &str| {
        let result = parse_report(ResultFormat::Tap, &format!("1..{}\n{lines}\n", lines.lines().count()));
        CommitCheckResults(vec![(compute_check_digest(&check), result)])
    };
    let create_revision = |lines| {
        let revision = CheckedRevision { commit: "commit".into(), tree: "tree".into() };
        let (stored_checks, stored_results) = (Vec::new(), parse_results(lines));
        Some(BaseRevision { stored_revision: revision.clone(), revision, stored_checks, stored_results })
    };
    let policy = CheckPolicy { checks: vec![check.clone()], ..CheckPolicy::default() };
    let baseline = "ok - f[args0-a]\nnot ok - f[args1-b]";
    let current = "ok - f[args0-new]\nok - f[args1-a]\nok - f[args2-b]";
    for (kept, expected) in [(baseline, &[][..]), ("ok - f[args0-a]\nok - f[args1-gone]", &["f[args1-gone]"])]
    {
        let (baseline, kept) = (create_revision(baseline), create_revision(kept));
        let base = ComparisonBase { baseline, kept, cached_results: Vec::new() };
        let evidence = CheckEvidence::from_results(parse_results(current), &base, &policy).unwrap();
        let removed_cases = evidence.compare_results(&policy).list_removed_cases();
        assert_eq!(removed_cases.iter().map(|case| &case.name).collect::<Vec<_>>(), expected);
    }
}

//! Tests for parsing contracts, summaries and lessons.

use gate_text::forms::{self, LessonDelta};
use gate_text::lessons;

const CONTRACT: &str =
    "Objective: parse\nTarget ACs: AC-1\nBlocking: none\nQueued: none\nSuccess: tests pass\n";
const SUMMARY: &str =
    "## Work Done\nx\n## Files Changed\na.rs\n## Validation\n```\nmake\n```\n## Remaining\nNone\n";

fn validate_contract(contract: &str) -> Vec<String> {
    forms::validate_contract(contract, &["AC-1", "AC-2", "AC-3"], false)
}

fn parse_delta(section: &str) -> Option<LessonDelta> {
    forms::parse_summary(&format!("{SUMMARY}{section}")).delta
}

#[test]
fn accepts_contract_in_any_layout() {
    let format_contract = |layout: &str| -> String {
        let fields = CONTRACT.lines().filter_map(|line| line.split_once(": "));
        fields.map(|(label, text)| layout.replace("{label}", label).replace("{text}", text)).collect()
    };
    let layouts = [
        "{label}: {text}\r\n",
        "{label}:{text}\n\n",
        "- **{label}:** {text}\n",
        "1. *{label}*: `{text}`\n",
        "**{label}** — {text}\n",
        "## {label}\n{text}\n",
        "### {label} (required)\n\n- {text}\n",
        "## {label}: {text}\n",
        "{label}:\n- {text}\n",
        "- {label}:\n  - {text}\n",
        "**{label}**\n{text}\n",
        "    {label}: {text}\n",
        "\x1b[1m{label}:\x1b[0m {text}\n",
    ];
    for contract in layouts.map(format_contract) {
        assert_eq!(validate_contract(&contract), [""; 0], "{contract}");
        assert_eq!(
            validate_contract(&format!("\u{feff}# Round 0\n\n{}", contract.to_lowercase())),
            [""; 0],
            "{contract}"
        );
    }
    assert_eq!(
        validate_contract(&format!("| Item | Text |\n|-|-|\n{}", format_contract("| {label} | {text} |\n"))),
        [""; 0]
    );
    assert_eq!(validate_contract(&format!("{CONTRACT}---\n")), [""; 0]);
}

#[test]
fn reports_each_missing_or_unfilled_field() {
    for line in CONTRACT.lines() {
        let label = line.split(':').next().unwrap();
        for replacement in [
            String::new(),
            format!("{label}:"),
            format!("{label}: [fill in]"),
            format!("{label}: <what>"),
            format!("{label}: TODO"),
        ] {
            let errors = validate_contract(&CONTRACT.replace(line, &replacement));
            assert!(errors.len() == 1 && errors[0].contains(label), "{replacement}: {errors:?}");
        }
    }
    assert_eq!(validate_contract(&format!("```\n{CONTRACT}```")).len(), 5);
}

#[test]
fn requires_one_objective_and_known_targets() {
    let validate_targets = |targets| validate_contract(&CONTRACT.replace("AC-1", targets));
    for targets in [
        "AC-1 and AC-3.",
        "[AC-2]",
        "ac1, AC 2",
        "AC-1.1, AC-1.2, AC-2",
        "AC-1 (UTF-8, 3 cases)",
        "AC-1, AC-2, AC-3",
        "AC-1..AC-3",
        "all",
        "**All** of them",
    ] {
        assert_eq!(validate_targets(targets), [""; 0], "{targets}");
    }
    for (targets, problem) in [("AC-1, AC-10", "AC-10"), ("allocation", "no criterion")] {
        assert!(validate_targets(targets)[0].contains(problem), "{targets}");
    }
    assert_eq!(
        forms::validate_contract(&CONTRACT.replace("AC-1", "2.1, 1.10"), &["1.1", "1.10", "2.1"], false),
        [""; 0]
    );
    assert!(validate_contract(&format!("Objective: another\n{CONTRACT}"))[0].contains("2 objectives"));
    assert!(validate_contract(&CONTRACT.replace(" parse", "\n- a\n- b"))[0].contains("2 objectives"));
    assert_eq!(validate_contract(&CONTRACT.replace(" parse", " parse\n- a\n- b")), [""; 0]);
}

#[test]
fn requires_drift_cause_during_recovery() {
    assert_eq!(forms::validate_contract(CONTRACT, &["AC-1"], true), ["`Drift cause` is missing"]);
    assert_eq!(
        forms::validate_contract(&format!("{CONTRACT}Drift cause: too broad"), &["AC-1"], true),
        [""; 0]
    );
}

#[test]
fn requires_four_filled_summary_sections() {
    for text in [
        SUMMARY.to_owned(),
        SUMMARY.to_uppercase().replace("## ", "### "),
        SUMMARY.replace("\nx", "\n- Validation: added"),
    ] {
        assert_eq!(forms::parse_summary(&text).problems, [""; 0], "{text}");
    }
    assert_eq!(
        forms::parse_summary(&SUMMARY.replace("a.rs\n", "")).problems,
        ["`## Files Changed` is empty or still contains template text"]
    );
    assert_eq!(
        forms::parse_summary(&SUMMARY.replace("Remaining", "Other")).problems,
        ["`## Remaining` is missing"]
    );
    let template = forms::parse_summary(
        "## Work Done\n[what]\n## Files Changed\n[which]\n## Validation\n[how]\n## Remaining\n[what, or none]\n\
         ## Lesson Delta\n- Action: [none, add or update]\n- Lesson IDs: [ids, or NONE]\n- Notes: [what]\n\n\
         <!--\n`## Removed Tests`: each test, with the reason.\n-->\n",
    );
    assert_eq!((template.problems.len(), template.removed_tests), (4, None));
    assert_eq!(
        template.delta,
        Some(LessonDelta { actions: vec!["[none, add or update]".into()], ids: vec![], notes: None })
    );
}

#[test]
fn ignores_optional_sections_set_to_none() {
    let summary = forms::parse_summary(&format!(
        "{SUMMARY}## Tracker Request\n_None._\n## Removed Tests\n- t.py::test_a[__x__]: merged\n## Replies\nF-2: no\n"
    ));
    assert_eq!(summary.tracker_request, None);
    assert_eq!(summary.removed_tests.unwrap(), "- t.py::test_a[__x__]: merged");
    assert_eq!(summary.replies.unwrap(), "F-2: no");
}

#[test]
fn parses_lesson_delta_without_validation() {
    let none = Some(LessonDelta { actions: vec!["none".into()], ..LessonDelta::default() });
    assert_eq!(
        parse_delta("## lesson delta\n- **Action**: `None`\n- Lesson IDs: NONE\n- Notes: [why]\n"),
        none
    );
    assert_eq!(
        parse_delta(
            "## Lesson Delta\nAction: none\nLesson ID(s): none\nNotes: <why>\n## Other\nAction: add\n"
        ),
        none
    );
    let add = parse_delta("## Lesson Delta\nAction: add\nAction: update\nLesson IDs: `BL-20260101-a.b`, bad\nNotes: it\nwraps\n").unwrap();
    assert_eq!(
        (add.actions.join(" "), add.ids.join(" "), add.notes.unwrap()),
        ("add update".into(), "BL-20260101-a.b bad".into(), "it wraps".into())
    );
    assert_eq!(parse_delta("## Lesson Delta\n"), Some(LessonDelta::default()));
    assert_eq!(parse_delta("```\n## Lesson Delta\nAction: none\n```\n"), None);
    assert_eq!(parse_delta("<!--\n## Lesson Delta\nAction: none\n-->\n"), None);
}

#[test]
fn detects_blank_reports() {
    assert!([" \r\n", "\u{feff}", "<!-- x -->", "# Finalize\n"].into_iter().all(forms::is_blank));
    assert!(!["No suggestions", "none", "# Nothing to simplify\nok"].into_iter().any(forms::is_blank));
}

#[test]
fn skips_lessons_with_placeholder_title_or_invalid_id() {
    assert_eq!(lessons::parse_lessons(lessons::TEMPLATE), []);
    let entries = "## Lesson: Lock first\r\n**Lesson ID:** `BL-20260102-lock_1`\r\nSolution: flock\r\n\
        ## Lesson: <title>\nLesson ID: BL-20260102-x\n## Lesson: No id\nLesson ID: BL-YYYYMMDD-x\n";
    let parsed = lessons::parse_lessons(&format!("{}\n{entries}", lessons::TEMPLATE));
    assert_eq!(
        parsed.iter().map(|lesson| (&*lesson.id, &*lesson.title)).collect::<Vec<_>>(),
        [("BL-20260102-lock_1", "Lock first")]
    );
    assert!(parsed[0].text.ends_with("Solution: flock"));
    assert!(
        !["BL-2026010-x", "BL-20260102-", "bl-20260102-x", "BL-20260102-a b"]
            .into_iter()
            .any(lessons::is_lesson_id)
    );
}

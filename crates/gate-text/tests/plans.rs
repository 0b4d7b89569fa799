//! Tests on complete plan fixtures, one per format, with varied line endings and whitespace.

use gate_text::plan::{self, Plan};

const PLANS: [(&str, &str); 8] = [
    ("generated", "AC-1 AC-3 AC-2"),
    ("spec-kit", "FR-001 FR-007 FR-002 SC-001"),
    ("kiro", "1.1 1.2 3.1"),
    ("checkboxes", "AC-1 AC-2 AC-3"),
    ("table", "AC-1 AC-2"),
    ("labels", "AC-1 AC-2 1"),
    ("chinese", "1 2 3"),
    ("steps", ""),
];

fn load_fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../fixtures/plans/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn collect_ids(plan: &Plan) -> Vec<&str> {
    plan.criteria.iter().map(|criterion| &*criterion.id).collect()
}

#[test]
fn parses_each_format_regardless_of_line_endings_and_whitespace() {
    for (name, expected) in PLANS {
        let text = load_fixture(name);
        let plan = plan::parse_plan(&text);
        assert_eq!(collect_ids(&plan).join(" "), expected, "{name}");
        assert!(plan.has_content && !plan.goal.is_empty(), "{name}");
        for variant in [
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            text.replace('\n', "\r"),
            text.replace(' ', "\u{a0}"),
        ] {
            assert_eq!(plan::parse_plan(&variant), plan, "{name}");
        }
        assert_eq!(
            collect_ids(&plan::parse_plan(&text.replace("\n- ", "\n\n- "))),
            collect_ids(&plan),
            "{name}"
        );
        assert_eq!(
            plan::parse_plan(&text.to_uppercase().replace("ID: ", "id: ")).criteria.len(),
            plan.criteria.len(),
            "{name}"
        );
    }
}

#[test]
fn parses_all_fields_of_a_generated_plan() {
    let plan = plan::parse_plan(&load_fixture("generated"));
    assert_eq!(
        plan.goal,
        "Let an accountant download a month of invoices as one CSV file.\nAmounts keep their currency."
    );
    assert_eq!(plan.criteria[0].checks, ["cargo test export"]);
    assert!(
        plan.criteria[0]
            .text
            .ends_with("  - A draft invoice is exported\n- AC-1.1: The header row is always present")
    );
    assert_eq!(plan.files, ["src/export/**", "tests/**/*.{rs,csv}", "docs/**/*.md"]);
    let tasks: Vec<_> =
        plan.tasks.iter().map(|task| (&*task.id, task.criteria.join(" "), task.analyze)).collect();
    assert_eq!(
        tasks,
        [
            ("task1", "AC-3".into(), true),
            ("task2", "AC-1 AC-3 AC-2".into(), false),
            ("task3", String::new(), false)
        ]
    );
    let decisions: Vec<_> = plan.decisions.iter().map(|decision| (&*decision.id, decision.pending)).collect();
    assert_eq!(decisions, [("DEC-1", true), ("DEC-2", false)]);
    let warnings = [
        "criteria without tests: AC-3, AC-2",
        "optional criteria, which never block: AC-2",
        "tasks without criteria: task3",
        "open decisions: DEC-1",
    ];
    assert_eq!(plan.warnings, warnings);
}

#[test]
fn parses_step_plan_without_criteria_or_path_boundaries() {
    let plan = plan::parse_plan(&load_fixture("steps"));
    assert_eq!((&*plan.goal, plan.tasks.len(), plan.files.len()), ("Rotate logs daily.", 2, 0));
    assert!(plan.warnings[0].starts_with("no acceptance criteria"));
}

#[test]
fn parses_globs_verbatim_and_rejects_prose() {
    let parse_files = |files: &str| plan::parse_plan(&format!("## Path Boundaries\n\n{files}\n"));
    assert_eq!(
        parse_files("**Files:** src/**/*.rs, **/test/**, pkg/__init__.py, Makefile").files,
        ["src/**/*.rs", "**/test/**", "pkg/__init__.py", "Makefile"]
    );
    assert_eq!(parse_files("- Files: `a b/*`\n- Can use: `serde`").files, ["a b/*"]);
    assert_eq!(parse_files("Files: `**`\n\n- Can use: `serde`").files, ["**"]);
    assert_eq!(parse_files("### Files\n```\nsrc/**\n```").files, ["src/**"]);
    let prose = parse_files("Files: only those of the parser");
    assert!(prose.files.is_empty() && prose.warnings[0].contains("only those"));
}

#[test]
fn does_not_count_headings_comments_or_placeholders_as_content() {
    for text in [
        "",
        "# A\n## B\n",
        "# A\n<!-- b -->\n---\n",
        "## Goal\n<what>\n\n## Acceptance Criteria\n- AC-1: [first]\n- TBD\n",
    ] {
        assert!(!plan::parse_plan(text).has_content, "{text}");
    }
    for text in ["# A\nFix it.", "[a] becomes [b]", "Fix it", "```\nmake\n```"] {
        assert!(plan::parse_plan(text).has_content, "{text}");
    }
}

#[test]
fn parses_long_plans_without_truncation() {
    let items: String = (1..=2000).map(|number| format!("- AC-{number}: holds\n")).collect();
    let plan =
        plan::parse_plan(&format!("## Goal\n{}\n## Acceptance Criteria\n{items}", "line\n\n".repeat(500)));
    assert_eq!((plan.goal.lines().count(), plan.criteria.len()), (500, 2000));
}

#[test]
fn normalizes_checkboxes_and_line_endings() {
    let unchecked = "- [ ] a\n  1. [ ] b\n\n| [ ] | c |\n";
    assert_eq!(
        plan::normalize_checkboxes("\u{feff}- [x] a\r\n  1. [X] b\r\n\r\n| [x] | c |"),
        plan::normalize_checkboxes(unchecked)
    );
    for changed in ["use grid[x]", "```\n- [x] a\n```", "- [x](link)", "- [ ] a [x]"] {
        assert_ne!(
            plan::normalize_checkboxes(changed),
            plan::normalize_checkboxes(&changed.replace("[x]", "[ ]")),
            "{changed}"
        );
    }
}

#[test]
fn assigns_unique_ids_in_randomly_spliced_plans() {
    let source: Vec<char> =
        PLANS.iter().map(|(name, _)| load_fixture(name)).collect::<String>().chars().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut total_id_count = 0;
    for _ in 0..1000 {
        let mut text = String::from("## Acceptance Criteria\n");
        for _ in 0..random.usize(1..20) {
            text.extend(source.iter().skip(random.usize(..source.len())).take(random.usize(..80)));
            text.push_str(
                random.choice(["\n", "\n- ", "\n\n", "**", "`", " | ", "\n  ", "：", "", "\n> "]).unwrap(),
            );
        }
        let plan = plan::parse_plan(&text);
        let unique: std::collections::HashSet<_> =
            collect_ids(&plan).into_iter().filter(|id| !id.is_empty()).collect();
        assert_eq!(unique.len(), plan.criteria.len(), "{text:?}");
        assert_eq!(
            plan::normalize_checkboxes(&plan::normalize_checkboxes(&text)),
            plan::normalize_checkboxes(&text),
            "{text:?}"
        );
        total_id_count += unique.len();
    }
    assert!(total_id_count > 1000);
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let text = format!("## Acceptance Criteria\n{}deep\n", "- > ".repeat(20_000));
    assert_eq!(plan::parse_plan(&text).criteria[0].text, "deep");
}

#[test]
fn parses_globs_of_tests_that_may_change() {
    let cases: [(&str, &[&str]); 9] = [
        ("**Tests may change:** `a`, `b/**`", &["a", "b/**"]),
        ("- tests MAY change: a, b/**", &["a", "b/**"]),
        ("## Tests may change\n\n- `a`\n- `b` (replaces `c`)", &["a", "b"]),
        ("- AC-1: It works.\r\n  Tests may change: `a`", &["a"]),
        ("Tests may change: `adds (two)`, `test_x[1 - 2]`", &["adds (two)", "test_x[1 - 2]"]),
        ("Tests may change: `a`, but not `b`", &["a"]),
        ("Tests may change: only if they are wrong", &[]),
        ("No tests may change: `a`", &[]),
        ("```\nTests may change: `a`\n```", &[]),
    ];
    for (text, expected) in cases {
        assert_eq!(gate_text::plan::parse_plan(text).test_changes, expected, "{text}");
    }
}

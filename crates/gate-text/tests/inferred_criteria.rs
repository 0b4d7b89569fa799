//! Tests for the goal, and for the criteria of plans that have no acceptance criteria section.

use fastrand::Rng;
use gate_text::plan::{Plan, parse_plan};

fn list_statements(plan: &Plan) -> Vec<&str> {
    plan.criteria.iter().filter_map(|criterion| criterion.text.lines().next()).collect()
}

#[track_caller]
fn assert_statements(text: &str, expected: &[&str]) {
    assert_eq!(list_statements(&parse_plan(text)), expected, "in {text:?}");
}

#[test]
fn parses_goal_and_criteria_of_each_fixture() {
    for (name, expected_goal, expected_count, last_line) in [
        ("colon-numbered", "Shelf labels\nPrint a label for each new book.", 3, "gets no label"),
        ("goal-from-a-later-section", "Let members return books at a kiosk.", 2, "shows an error."),
        ("goal-is-the-problem", "Merge duplicate member records", 1, "the loans of both."),
        ("indented-closing-tag", "Charge a fine for late returns.", 2, "10 cents a day"),
        ("openspec-requirements", "Loan renewal", 2, "the renewal is refused"),
        ("plan-mode-verification", "Show the due date on the receipt", 3, "shows both dates."),
    ] {
        let path = format!("{}/../../fixtures/plans/{name}.md", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let plan = parse_plan(&text);
        assert_eq!((&*plan.goal, plan.criteria.len()), (expected_goal, expected_count), "{name}");
        assert!(plan.criteria.last().unwrap().text.ends_with(last_line), "{plan:?}");
        assert_eq!(parse_plan(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), plan, "{name}");
    }
}

#[test]
fn parses_verification_in_each_layout() {
    let layouts: [(&str, &[&str]); 9] = [
        ("Run pytest.", &["Run pytest."]),
        ("```sh\nmake\nmake test\n```", &["Run: make"]),
        ("```sh\n# Builds\nmake\n\n# Passes\nmake test\n```", &["Builds", "Passes"]),
        ("Build it:\n```\nmake\n```\nExpected: no warning\n\nIt starts.", &["Build it:", "It starts."]),
        ("1. a:\n```\nmake\n```\nExpected: x\n\n2. b", &["a:", "b"]),
        ("### Test 1: a\n1. x\n2. y\n### Test 2: b\n1. z", &["Test 1: a", "Test 2: b"]),
        ("**Steps:**\n- a\n\n**Files touched:** `x`\n\n### Rollback\n- y", &["a"]),
        ("1: a\n2: b", &["a", "b"]),
        ("```gherkin\nScenario: a\n  Then x\nScenario: b\n  Then y\n```", &["Scenario: a", "Scenario: b"]),
    ];
    for (body, expected) in layouts {
        assert_statements(&format!("# T\n## Verification\n{body}\n## Risks\n- r\n"), expected);
    }
    assert_statements("# T\n\n**Verification:** it starts\n", &["it starts"]);
    assert_statements("# T\n## A\n### Verification\n- a\n## B\n### Verification\n- b\n", &["a", "b"]);
    assert_statements("# T\n## A\n### Verification\n- a\n## Verification\n- b\n", &["b"]);
}

#[test]
fn infers_no_criteria_from_unrelated_sections() {
    for text in [
        "# T\n## Email verification\n- a",
        "# T\n## Changes\n### Tests\n- a\n### Validation\n- b",
        "# T\n## Phase 6\n### Task 6.4: Build verification\n- a",
        "# T\n## Out of scope\n### Verification\n- a",
        "# T\n## Requirements\n- Python 3.12",
        "# T\nGiven the deadline, start now.",
        "# T\n```\n## Verification\n- a\n```",
        "# T\n## Verification\nTBD",
    ] {
        let plan = parse_plan(text);
        assert_eq!(list_statements(&plan), [""; 0], "{text}");
        assert!(plan.warnings.iter().any(|warning| warning.contains("`## Acceptance Criteria`")), "{text}");
    }
}

#[test]
fn parses_requirements_scenarios_and_metrics() {
    for text in [
        "# T\n## Requirements\n1. a\n2. b\n## Success Metrics\n- Revenue doubles",
        "# T\n## Functional Requirements\n- a\n- b\n## Non-Functional Requirements\n- c",
        "# T\n## Requirements\n- R1: a\n## Verification\n- b\n## Testing\n- c",
        "# T\n## Behavior\n- **REQ-001**: a\n- **REQ-002**: b",
        "# T\n### Requirement 1: a\nx\n### Requirement 2: b\ny",
        "## ADDED Requirements\n### Requirement: a\n## REMOVED Requirements\n### Requirement: c\n\
         ## MODIFIED Requirements\n### Requirement: b",
        "# T\n## 8. Success Metrics (KPIs)\n- a\n- b",
        "# T\n## Test plan\n- [ ] a\n- [x] b",
    ] {
        assert_statements(text, &["a", "b"]);
    }
    for text in [
        "# language: en\nFeature: F\n  Background:\n    Given x\n\n  @slow\n  Scenario: a\n    Given a file:\n    \
         \"\"\"\n    Scenario: c\n    ```\n    \"\"\"\n  # comment\n    Then y\n\n  Scenario: b\n    When x\n    Then y",
        "# F\n## Scenario: a\n- Given x\n- Then y\n## Scenario: b\n**When** x\n**Then** y\n## Notes\n- c",
        "# F\n```gherkin\nFeature: F\nScenario: a\nThen y\n```\nText\n```\nScenario: b\nThen y\n```",
    ] {
        assert_statements(text, &["Scenario: a", "Scenario: b"]);
    }
    assert_statements("Given a\nThen b\n\nGiven c\nWhen d\nThen e", &["Given a", "Given c"]);
}

#[test]
fn runs_inferred_check_only_if_line_ends_with_its_command() {
    let plan = parse_plan(
        "## Verification\n- Check: `users` has two rows\n- a\n  Check: `make test`.\n- `make lint` passes\n",
    );
    assert_eq!(
        plan.criteria.iter().flat_map(|criterion| &criterion.checks).collect::<Vec<_>>(),
        ["make test"]
    );
    assert_eq!(plan.warnings, ["the criteria are taken from: Verification"]);
}

#[test]
fn takes_goal_from_top_level_and_never_from_problem_statement() {
    for (text, expected) in [
        ("# Plan: g\n## Context\nx\n## Step 1\n**Goal:** y", "g"),
        ("# g\n## Parser\n### Goal\nx\n### Overview\ny", "g"),
        ("# g\n**Status:** draft\n\n**Problem:** x\n## Why\ny", "g"),
        ("# T\n## Context\nx\n\n**Goal:** g", "g"),
        ("# T\n## Overview\n### Problem\nx\n### Solution\ng\n### Risks\ny", "g"),
        ("# g\n## A\n## B\n## C\n## D\n## Summary\nx", "g"),
        ("## Why\nx\n## What Changes\ng", "g"),
        ("# Problem\nx\n# Solution\ng", "g"),
        ("# Implementation Plan\n## Context\nx\n## Approach\ng", "g"),
        ("Feature: g\n  Scenario: a\n    Then b", "g"),
        ("## ADDED Requirements\n### Requirement: a\n### Requirement: b", "a; b"),
        ("## Context\nx", ""),
        ("Fix: the label is cut", "Fix: the label is cut"),
    ] {
        assert_eq!(parse_plan(text).goal, expected, "{text}");
    }
}

const TITLES: [&str; 7] = [
    "## Verification",
    "## 5. VERIFICATION STEPS",
    "## **How to verify**",
    "## Step 4: Testing & Verification",
    "## ✅ Verification (end-to-end)",
    "Verification\n---",
    "## 验证",
];
/// Block templates. `@` expands to a criterion, and `!` to text that does not start one.
const ENTRIES: [&str; 8] = [
    "- @\n- @",
    "1. @\n   - !\n2. @\n   ```\n   !\n   ```",
    "* [x] **@**",
    "| Step | Result |\n|---|---|\n| @ | ! |",
    "### Manual !\n- @",
    "After the ! build:\n\n- @",
    "**Automated !**\n- @\n  !",
    "- @\n\n```sh\n# @\n!\n\n# @\n!\n```",
];
const OTHER_SECTIONS: [&str; 5] = [
    "## Context\n!",
    "## Changes\n- !\n### Tests\n- !",
    "## Task 1\n**Goal:** !\n### Verification\n- !",
    "## Success metrics\n- !",
    "## Problem\n!\n```gherkin\nScenario: !\nThen !\n```",
];

/// Appends `template` to `text` with a unique token for each symbol, and returns the tokens of its criteria.
fn expand_template(text: &mut String, template: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    for symbol in template.chars().chain("\n\n".chars()) {
        let token = if matches!(symbol, '@' | '!') { format!("w{}x", text.len()) } else { symbol.into() };
        text.push_str(&token);
        tokens.extend((symbol == '@').then_some(token));
    }
    tokens
}

#[test]
fn infers_exactly_the_verification_entries_unless_criteria_are_explicit() {
    for seed in 0..500 {
        let (mut random, mut text, mut expected) =
            (Rng::with_seed(seed), "# Title\n\n".to_owned(), Vec::new());
        for templates in [&OTHER_SECTIONS[..], &TITLES, &ENTRIES, &OTHER_SECTIONS] {
            for _ in 0..if templates == TITLES { 1 } else { random.usize(1..4) } {
                expected.extend(expand_template(&mut text, random.choice(templates).unwrap()));
            }
        }
        let plan = parse_plan(&text);
        let first_words =
            list_statements(&plan).into_iter().filter_map(|statement| statement.split(' ').next());
        assert_eq!(first_words.collect::<Vec<_>>(), expected, "seed {seed}:\n{text}");
        assert!(plan.goal == "Title" && plan.has_inferred_criteria, "seed {seed}:\n{text}");

        let explicit_section = "## Acceptance Criteria\n1. a\n2. b (optional)\n";
        let explicit_plan = parse_plan(&format!("{text}{explicit_section}"));
        assert_eq!(explicit_plan.criteria, parse_plan(explicit_section).criteria, "seed {seed}:\n{text}");
        assert!(!explicit_plan.has_inferred_criteria, "seed {seed}");
    }
}

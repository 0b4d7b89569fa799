//! Tests for which lines of a plan are parsed as criteria, and which ids they receive.

use gate_text::plan::{self, Criterion};

fn parse_criteria(text: &str) -> Vec<Criterion> {
    plan::parse_plan(text).criteria
}

/// Asserts that the id and first line of each criterion in `text` match `expected`.
#[track_caller]
fn assert_criteria(text: &str, expected: &[&str]) {
    let format_criterion =
        |criterion: &Criterion| format!("{} {}", criterion.id, criterion.text.lines().next().unwrap_or(""));
    assert_eq!(
        parse_criteria(text).iter().map(format_criterion).collect::<Vec<_>>(),
        expected,
        "in {text:?}"
    );
}

#[test]
fn recognizes_section_title_variants() {
    let titles = [
        "## ACCEPTANCE CRITERIA",
        "### 5.2 ✅ Success Criteria (end of Q1):",
        "## Phase 2: Exit criteria",
        "## Functional Requirements & Acceptance Criteria",
        "## Validation and Acceptance",
        "## Definition of Done — status",
        "## Acceptance criteria for the beta",
        "##Acceptance Criteria",
        "Acceptance criteria\n---",
        "Acceptance criteria",
        "**Definition of Done**",
        "__Success criteria__:",
        "Done when:",
        "## 验收标准 (Acceptance Criteria)",
        "**验收标准**：",
        "## ✅AC（受け入れ基準）",
        "## 완료 조건",
        "## Crite\u{300}res d’acceptation",
        "## Критерии приёмки",
    ];
    for title in titles {
        assert_criteria(
            &format!("# Plan\n\n{title}\n- works\n- is fast\n\n## Steps\n- code\n"),
            &["AC-1 works", "AC-2 is fast"],
        );
    }
}

#[test]
fn ignores_titles_that_only_mention_criteria() {
    let titles = [
        "Parse acceptance criteria",
        "Acceptance Criteria Mapping",
        "Review & Acceptance Checklist",
        "Acceptance Scenarios",
    ];
    for title in titles {
        assert_criteria(&format!("## {title}\n- [ ] something\n"), &[]);
    }
    assert_criteria("## Out of scope\n### Success criteria\n- later\n", &[]);
    assert_criteria("<!--\n## Acceptance Criteria\n- hidden\n-->\n", &[]);
}

#[test]
fn preserves_source_ids() {
    let section = "## Acceptance Criteria\n";
    assert_criteria(
        &format!("{section}- [x] **AC7** — a\n- [AC-TASK-01] b\n- AC 3: c\n1. **AC1: d**\n- AC-2：e"),
        &["AC7 a", "AC-TASK-01 b", "AC 3 c", "AC1 d", "AC-2 e"],
    );
    assert_criteria(&format!("{section}3. a\n5. b\n"), &["3 a", "5 b"]);
    assert_criteria(&format!("{section}1. a\n1. b\n"), &["AC-1 a", "AC-2 b"]);
    assert_criteria(&format!("{section}- plain\n- AC-1: named\n"), &["AC-2 plain", "AC-1 named"]);
    assert_criteria(&format!("{section}- AC-1: a\n- AC-1: b\n"), &["AC-1 a", "AC-1-2 b"]);
}

#[test]
fn does_not_parse_terms_or_quantities_as_ids() {
    for text in [
        "UTF-8 is accepted",
        "2.5 seconds at most",
        "P0: it starts",
        "S3 uploads work",
        "AC-1 through AC-3 pass",
        "`K8`: runs",
    ] {
        assert_criteria(&format!("## Success criteria\n- {text}\n"), &[&format!("AC-1 {text}")]);
    }
}

#[test]
fn parses_headings_paragraphs_and_checkboxes_as_criteria() {
    let bodies = [
        "### AC-1: a\n- Given x\n- Then y\n### AC-2 b\nprose\n",
        "**AC-1: a**\n- detail\n\n**AC-2** b\n",
        "AC-1: a\nAC-2: b\n",
        "AC-1 - a\nAC-2 - b\n",
        "### a\nprose\n### b\n- **Given** x\n- **Then** y\n",
        "✅ a\n✅ b\n",
        "• a\n• b\n",
        "> - a\n> - b\n",
        "Note: all must hold.\n\n- a\n- b\n\n### Notes\n- aside\n",
        "#### Automated:\n- [ ] a\n#### Manual:\n- [ ] b\n",
        "### M1: Core\n- a\n### US-2: Extras\n- b\n",
        "- a\n- [describe the next one]\n- ~~dropped~~\n- b\n",
    ];
    for body in bodies {
        assert_criteria(&format!("## Acceptance Criteria\n\n{body}"), &["AC-1 a", "AC-2 b"]);
    }
    assert_criteria("## Definition of Done\nIt ships\nto users.\n", &["AC-1 It ships to users."]);
    assert_criteria("# Plan\n- AC-1: a\n- a step\n- AC-2: b\n", &["AC-1 a", "AC-2 b"]);
}

#[test]
fn warns_about_placeholder_and_struck_through_items() {
    let plan = plan::parse_plan(
        "## Acceptance Criteria\n- AC-1: [to be written]\n- ~~AC-2: dropped~~\n- AC-3: `[ -f out ]`\n",
    );
    assert_eq!(plan.criteria.iter().map(|criterion| &*criterion.id).collect::<Vec<_>>(), ["AC-3"]);
    assert!(plan.warnings[0].contains("AC-2") && plan.warnings[1].contains("AC-1"), "{:?}", plan.warnings);
}

#[test]
fn ends_label_section_after_its_list() {
    let expected = ["AC-1 a", "AC-2 b"];
    assert_criteria("**Acceptance criteria:**\n- a\n- b\n\nOther things follow.\n\n- c\n", &expected);
    assert_criteria(
        "**Acceptance criteria:**\n\nBackend:\n- a\n\nFrontend:\n- b\n\n**Rollout:**\n- c\n",
        &expected,
    );
    assert_criteria("**Acceptance criteria:**\n- a\nCheck: `true`\n- b\n\nRollout:\n- c\n", &expected);
    assert_criteria("- Story\n  - Acceptance criteria:\n    - a\n    - b\n  - Estimate: 3\n", &expected);
}

#[test]
fn parses_scenario_as_one_criterion() {
    assert_criteria(
        "**Acceptance Criteria:**\n\n**Given** a\n**Then** b\n\n**Given** c\n**Then** d\n",
        &["AC-1 Given a Then b", "AC-2 Given c Then d"],
    );
    assert_criteria(
        "## Acceptance Criteria\n- Given a\n- When b\n- Then c\n- Given d, then e\n- When f, g\n",
        &["AC-1 Given a", "AC-2 Given d, then e", "AC-3 When f, g"],
    );
}

#[test]
fn assigns_unique_ids_when_numbering_restarts() {
    let build_plan = |first: &str, second: &str, item: &str| {
        format!(
            "### {first}\n**Acceptance Criteria:**\n{item} a\n### {second}\n**Acceptance Criteria:**\n{item} b\n"
        )
    };
    assert_criteria(
        &build_plan("US-001: Save", "US-002: Load", "- AC-1:"),
        &["US-001.AC-1 a", "US-002.AC-1 b"],
    );
    assert_criteria(&build_plan("1. Save", "2. Load", "1."), &["1.1 a", "2.1 b"]);
    assert_criteria(&build_plan("需求 1", "需求 4", "1."), &["1.1 a", "4.1 b"]);
    assert_criteria(&build_plan("Save", "Load", "1."), &["AC-1 a", "AC-2 b"]);
    assert_criteria(
        "### Requirement 2\n#### Acceptance Criteria\n2.1 WHEN a\n2.2 IF b\n",
        &["2.1 WHEN a", "2.2 IF b"],
    );
}

#[test]
fn merges_sub_criteria_and_restatements() {
    let criteria = parse_criteria(
        "## Acceptance Criteria\n- AC-1: a\n- AC-1.1: sub\n## Definition of Done\n- AC-1: again\n",
    );
    assert_eq!(
        criteria.iter().map(|criterion| &criterion.text).collect::<Vec<_>>(),
        ["a\n- AC-1.1: sub\n- AC-1: again"]
    );
}

#[test]
fn counts_requirements_only_in_spec_kit_plans_or_without_other_criteria() {
    let requirements =
        "## Clarifications\n- FR-1 was reworded\n## Functional Requirements\n- **FR-1**: r\n- **NFR-1**: n\n";
    assert_criteria(&format!("{requirements}## Acceptance Criteria\n- AC-1: a\n"), &["AC-1 a"]);
    assert_criteria(requirements, &["FR-1 r"]);
    assert_criteria(
        &format!("{requirements}## Tasks\n| Task | Done when |\n|-|-|\n| a | b |\n"),
        &["FR-1 r"],
    );
    assert_criteria("## Requirements\n- FR-1: a\n- FR-1: b\n## Tests\n- FR-1: c\n", &["FR-1 a", "FR-1-2 b"]);
    assert!(plan::parse_plan(requirements).warnings.iter().any(|warning| warning.contains("NFR-1")));
}

#[test]
fn requires_explicit_marker_for_optional_criteria() {
    let is_optional = |body: &str| parse_criteria(&format!("## Acceptance Criteria\n{body}"))[0].optional;
    for body in [
        "- a (optional)",
        "- [Optional] a",
        "- **Stretch goal:** a",
        "### Nice to have\n- a",
        "- a\n  - Priority: optional",
    ] {
        assert!(is_optional(body), "{body}");
    }
    for body in [
        "- the port is optional",
        "- the port (optional) defaults to 80",
        "- Optional fields may be null",
        "- a\n  - b (optional)",
    ] {
        assert!(!is_optional(body), "{body}");
    }
}

#[test]
fn extracts_check_commands_verbatim() {
    let parse_checks =
        |body: &str| parse_criteria(&format!("## Acceptance Criteria\n{body}"))[0].checks.clone();
    let command = "test -f a_*_b && echo <x> | cat";
    for prefix in [
        "- a\n  Check: ",
        "- a\nCheck: ",
        "- a\n  - **check**: ",
        "- a. Check: ",
        "- a\n- Check: ",
        "### AC-1: a\n\nCheck: ",
        "AC-1: a\nCheck: ",
    ] {
        assert_eq!(parse_checks(&format!("{prefix}`{command}`\n")), [command], "{prefix}");
    }
    assert_eq!(parse_checks("- a\n  - Check: `` echo `date` ``, `true`"), ["echo `date`", "true"]);
    assert_eq!(parse_checks("- a\n  - Health check: `GET /`\n  ```\n  Check: `no`\n  ```"), [""; 0]);
    let commandless = plan::parse_plan("## Acceptance Criteria\n- a\n  - Check: make test\n");
    assert!(commandless.warnings[0].contains("Check: make test"));
}

#[test]
fn parses_jira_html_and_xml_plans() {
    let plans = [
        "h1. PAY-1\n\nh2. Acceptance Criteria\n# a\n## part\n * b\n\nh2. Notes\n* c\n",
        "<objective>\nx\n</objective>\n<success_criteria>\n- a\n- b\n</success_criteria>\n<output>\n- c\n</output>\n",
        "# T\n<details>\n<summary><b>Acceptance criteria</b></summary>\n\n- a\n- b\n\n</details>\n\n- c\n",
        "<h2>Done when</h2>\n\n- a\n- b\n\n<h2>Rollout</h2>\n\n- c\n",
        "## Done when\n- a\n- ~~c~~ (moved to #4)\n- b\n\n<details><summary>Screenshots</summary>\n\n![d](d.png)\n</details>\n",
        "```\n<done_when>\n- c\n</done_when>\n```\n## Done when\n- a\n- b\n",
    ];
    for plan in plans {
        assert_criteria(plan, &["AC-1 a", "AC-2 b"]);
    }
    assert_criteria("## Done when\na) x\n(2) y\n", &["AC-1 a) x", "AC-2 (2) y"]);
    assert_criteria("## Done when\n1. x\na) part\n2. ~~5~~ 3 tries\n", &["1 x a) part", "2 ~~5~~ 3 tries"]);
    let story = plan::parse_plan("## Acceptance Criteria\n1. a\n2. b\n## Tasks\n- [ ] Form 1 (AC: #2)\n");
    assert_eq!(story.tasks[0].criteria, ["2"]);
}

#[test]
fn parses_or_reports_grouped_and_corrected_criteria() {
    assert_criteria(
        "## Done when\n### Upload\n- a\n### Attachments\n- b\n### Screenshots\n![c](c.png)\n",
        &["AC-1 a", "AC-2 b"],
    );
    assert_criteria(
        "## Done when\n- ~~5~~ 3 tries ~~or so~~\n- ~~b~~ ~~c~~\n",
        &["AC-1 ~~5~~ 3 tries ~~or so~~"],
    );
    assert_criteria("## Done when\n- AC-2: ~~AC-1 does~~ It signs\n", &["AC-2 ~~AC-1 does~~ It signs"]);
    let plan = plan::parse_plan("## Done when\n### Upload\n- a\n### Files\n- b\n");
    assert_eq!(plan.warnings[0], "lists not parsed as criteria, under: Files");
}

#[test]
fn parses_scenarios_in_any_layout() {
    assert_criteria(
        "**Acceptance Criteria**  \nGiven a,  \nThen b.\n\nGiven c,  \nThen d.\n\n**Extras**\n- e\n",
        &["AC-1 Given a, Then b.", "AC-2 Given c, Then d."],
    );
    for body in [
        "**Scenario**: a\\\n&nbsp;**Given** x\n\n**Scenario**: b\n```\nGiven y\n```\n",
        "- Scenario: a\n- Given x\n- When y\n- Then z\n- Scenario: b\n",
    ] {
        let criteria = parse_criteria(&format!("Done when:\n\n{body}"));
        assert!(criteria.len() == 2 && criteria[0].text.contains("Given x"), "{criteria:?}");
    }
    assert_criteria(
        "## Done when\n- Given a, b\n- When c, d\n- e\n",
        &["AC-1 Given a, b", "AC-2 When c, d", "AC-3 e"],
    );
    let fenced = "## Acceptance Criteria\n```gherkin\nGiven a\nThen b\n```\n";
    assert_eq!(parse_criteria(fenced)[0].text, "Given a\nThen b");
    assert!(plan::parse_plan(&format!("{fenced}- c\n")).warnings[0].contains("Given a"));
    assert_criteria("## Acceptance Criteria\n```\n- AC-1: a sample\n```\n", &[]);
}

#[test]
fn finds_criteria_in_ambiguous_markup() {
    for plan in [
        "Done when:\n<details><summary>One</summary>\n\n- a\n</details>\n<details><summary>Two</summary>\n\n- b\n</details>",
        "# T\nOutput\n~~~~~~\n- c\n\nDone when\n---------\n- a\n- b\n",
        "## Done when\n- a\n\n<!-- never closed\n\n- b\n",
        "## Done when\n- a\n\nThat was the first.\n---\n- b\n",
        "## Story\n**Done when:**\n### One\n- a\n### Two\n- b\n## Steps\n- c\n",
        "# Acceptance criteria\n- a\n## Definition of Done\n- b\n",
        "## Behaviour\n- AC-1: a\n## Definition of Done\n- b\n",
        "Non-goals: none\n\nAcceptance criteria\n\nAll must hold.\n\n- a\n- b\n",
    ] {
        assert_criteria(plan, &["AC-1 a", "AC-2 b"]);
    }
    assert_criteria("## Done when\n**One**\n1. a\n\n**Two**\n2. b\n", &["1 a", "2 b"]);
}

#[test]
fn warns_about_possible_criteria_outside_the_section() {
    let table = "## Stages\n| Stage | Exit criteria |\n|---|---|\n| M1: Import | It loads |\n";
    assert_criteria(table, &["M1 Import | It loads"]);
    for (rest, expected_warning) in [
        (table, "Exit criteria"),
        ("## Release criteria\n- b\n", "Release criteria"),
        ("## Later\n- AC-1: is cited\n- AC-2: b\n", "criteria: AC-2: b"),
        ("## Success criteria\n## Speed\n- b\n", "Success criteria"),
        ("\nIt also works offline.\n", "offline"),
    ] {
        let plan = plan::parse_plan(&format!("## Done when\nAll of these hold.\n- AC-1: a\n{rest}"));
        assert!(plan.criteria.len() == 1 && plan.warnings[0].contains(expected_warning), "{plan:?}");
        assert_eq!(plan.warnings[1..], ["criteria without tests: AC-1"]);
    }
}

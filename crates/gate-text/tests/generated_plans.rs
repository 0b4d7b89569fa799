//! Property test on randomly generated plans: every list item, row and id definition in a criteria section
//! becomes a criterion, becomes part of one, or is reported in a warning.

use fastrand::Rng;
use gate_text::plan::{self, Plan};

const HEADINGS: [&str; 4] =
    ["## Acceptance Criteria\n", "Success criteria\n---\n", "## **Done when:**\n", "<h2>验收标准</h2>\n"];
const LABELS: [&str; 5] = [
    "**Acceptance criteria:**\n",
    "__Definition of Done__\n",
    "Done when:\n",
    "Acceptance criteria\n",
    "> **Exit criteria**\n",
];
const CONTAINERS: [(&str, &str); 3] = [
    ("<details><summary>{}</summary>\n", "</details>\n"),
    ("<details open>\n  <summary><b>{}</b></summary>\n\n", "\n</details>\n"),
    ("<details>\n<summary>{}</summary>\n\n", "</details>\n"),
];

/// Block templates. `@` expands to a criterion, `^` to part of a criterion's body, `!` to text that is not a
/// criterion, and `%` to a unique number.
const LISTS: [&str; 14] = [
    "- @\n- @\n",
    "* [x] **@**\n\n* [ ] _@_\n",
    "1. @\n   - ^\n     - ^\n2) @\n",
    "+ AC-%: @\n  ^\n  ```\n  - ^\n  ```\n",
    "- [AC-%]: @\n",
    "> - @\n>   - ^\n",
    "| Id | Criterion |\n|---|---|\n| AC-% | @ |\n| | @ |\n",
    "• @\n• @\n",
    "☐ @\n",
    "a) @\nb) @\n",
    "<ul>\n  <li>@</li>\n</ul>\n",
    "- @\n<!--\n- !\n-->\n- @ <!-- ! -->\n",
    "- @\n  <details>\n  <summary>^</summary>\n\n  - ^\n  </details>\n",
    "- @\n- ~~?~~\n",
];
/// Blocks that may contain the lines after them. `?` and `$` must be parsed or reported; `$` is also a list
/// title.
const PARENT_BLOCKS: [&str; 7] = [
    "AC-%: $\n",
    "**AC-%** $\n- ^\n",
    "AC-%: $\n---\n",
    "**Scenario %: $**\nGiven ^\nThen ^\n",
    "- ~~?~~\n  - ?\n",
    "- Out of scope: ?\n",
    "<!-- -->\n\n    1. ?\n    2. ?\n",
];
/// Blocks after which the parser may skip a list, provided that a warning contains the list title `&`.
const SEPARATORS: [&str; 10] = [
    "Then there is &.\n",
    "---\n",
    "**&**\n",
    "&:\n",
    "Note: &\n",
    "**Notes (&):**\n",
    "_Non-goals (&)_\n",
    "```\n- !\n```\n",
    "<!-- ! -->\n",
    "**&:**\n7. ?\n8. ?\n",
];
const SUBHEADINGS: [&str; 4] = ["### &\n", "#### M%: &\n", "### Files (&)\n", "### Excluded &\n"];

#[derive(Debug)]
enum ExpectedPlan {
    Criterion,
    CriterionBody,
    NotCriterion,
    /// Contains the tokens of the list title and the parent item. A warning may report either instead.
    ParsedOrReported([Option<String>; 2]),
}

struct PlanGenerator {
    random: Rng,
    text: String,
    tokens: Vec<(String, ExpectedPlan)>,
    count: usize,
    list_title: Option<String>,
    /// Whether the section so far contains no block that could be parsed as its end.
    is_unambiguous: bool,
}

impl PlanGenerator {
    fn write_block(&mut self, block: &str) {
        let mut parent = None;
        // Masks `<!--` so that its `!` is not expanded.
        for symbol in block.replace("<!--", "\0").chars() {
            self.count += 1;
            let token = format!("w{}x", self.count);
            let expectation = match symbol {
                '@' if self.is_unambiguous => ExpectedPlan::Criterion,
                '^' if self.is_unambiguous => ExpectedPlan::CriterionBody,
                '@' | '?' => ExpectedPlan::ParsedOrReported([self.list_title.clone(), None]),
                '^' => ExpectedPlan::ParsedOrReported([self.list_title.clone(), parent.clone()]),
                '$' => ExpectedPlan::ParsedOrReported([self.list_title.replace(token.clone()), None]),
                '!' => ExpectedPlan::NotCriterion,
                _ => {
                    self.text += &match symbol {
                        '&' => self.list_title.insert(token).clone(),
                        '%' => self.count.to_string(),
                        '\0' => "<!--".into(),
                        _ => symbol.into(),
                    };
                    continue;
                }
            };
            parent = if symbol == '@' { Some(token.clone()) } else { parent };
            self.text += &token;
            self.tokens.push((token, expectation));
        }
        self.text.push('\n');
    }

    fn write_random_block(&mut self, blocks: &[&str]) {
        let block = self.random.choice(blocks).unwrap();
        self.write_block(block);
    }

    fn write_container(&mut self, title: &str, write_body: impl FnOnce(&mut Self)) {
        let (open, close) = self.random.choice(CONTAINERS).unwrap();
        self.write_block(&open.replace("{}", title));
        write_body(self);
        self.write_block(close);
    }

    fn write_body(&mut self, depth: usize, has_subheadings: bool) {
        for _ in 0..self.random.usize(1..4) {
            match self.random.usize(..10) {
                0 | 1 if depth < 2 => {
                    self.write_container("&", |generator| generator.write_body(depth + 1, false))
                }
                2 => {
                    self.is_unambiguous = false;
                    self.write_random_block(&PARENT_BLOCKS);
                }
                3 | 4 => {
                    self.is_unambiguous = false;
                    let is_heading = has_subheadings && self.random.bool();
                    self.write_random_block(if is_heading { &SUBHEADINGS } else { &SEPARATORS });
                    self.write_random_block(&LISTS);
                }
                _ => self.write_random_block(&LISTS),
            }
        }
    }

    fn write_section(&mut self) {
        self.write_random_block(&["## Design\n- !\n", "## Design\n**Non-goals:**\n- !\n", "## Design\n!\n"]);
        (self.is_unambiguous, self.list_title) = (true, None);
        match self.random.usize(..5) {
            0 => self.write_container("Acceptance criteria", |generator| generator.write_body(1, true)),
            1 | 2 => {
                self.write_random_block(&HEADINGS);
                self.write_body(0, true);
            }
            _ => {
                self.write_random_block(&LABELS);
                self.write_body(0, false);
            }
        }
    }
}

fn meets_expectation(plan: &Plan, token: &str, expectation: &ExpectedPlan) -> bool {
    let mut statements = plan.criteria.iter().filter_map(|criterion| criterion.text.lines().next());
    let is_in_text = plan.criteria.iter().any(|criterion| criterion.text.contains(token));
    let is_reported = |token: &str| plan.warnings.iter().any(|warning| warning.contains(token));
    match expectation {
        ExpectedPlan::Criterion => statements.any(|statement| {
            statement.split('w').nth(1).is_some_and(|first_token| first_token.starts_with(&token[1..]))
        }),
        ExpectedPlan::CriterionBody => is_in_text,
        ExpectedPlan::NotCriterion => !statements.any(|statement| statement.contains(token)),
        ExpectedPlan::ParsedOrReported(ancestors) => {
            is_in_text
                || is_reported(token)
                || ancestors.iter().flatten().any(|ancestor| is_reported(ancestor))
        }
    }
}

#[test]
fn parses_or_reports_every_entry_of_a_criteria_section() {
    for seed in 0..1500 {
        let (random, text) = (Rng::with_seed(seed), "# Plan\n\n".into());
        let mut generator = PlanGenerator {
            random,
            text,
            tokens: Vec::new(),
            count: 0,
            list_title: None,
            is_unambiguous: true,
        };
        (0..=seed % 2).for_each(|_| generator.write_section());
        generator.write_block("## Rollout\n- !\n");
        let text = generator.text;
        let plan = plan::parse_plan(&text);
        for (token, expectation) in &generator.tokens {
            assert!(
                meets_expectation(&plan, token, expectation),
                "seed {seed}: {token} is {expectation:?} in\n{text}\n{plan:?}"
            );
        }
        assert_eq!(plan::parse_plan(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), plan, "seed {seed}");
    }
}

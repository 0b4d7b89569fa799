//! Finds Gherkin scenarios in a feature file, in code blocks and in Markdown text.

use std::ops::Range;

use super::titles;
use crate::keywords::{normalize_key, split_label, starts_with_keyword};
use crate::outline::{self, LineKind, OutlineLine};

pub struct Scenario {
    /// The indices of the outline lines that contain the scenario.
    pub lines: Range<usize>,
    pub text: String,
    is_named: bool,
    has_outcome: bool,
}

/// Returns the scenarios in `range` that have a `Then` step, excluding those under a non-goals title.
pub fn find_scenarios(lines: &[OutlineLine], range: Range<usize>) -> Vec<Scenario> {
    let (mut finder, mut index) = (ScenarioFinder::default(), range.start);
    while index < range.end {
        let line = &lines[index];
        if titles::is_non_goal(line) && !finder.in_doc_string {
            (finder.is_open, index) = (false, line.end);
            continue;
        }
        if line.kind == LineKind::Code {
            let steps = line.text.trim_matches('`').lines().map(str::trim).filter(|step| !step.is_empty());
            steps.for_each(|step| finder.read_line(index, step, true));
            (finder.is_open, finder.in_doc_string) = (false, false);
        } else {
            let is_table = matches!(line.kind, LineKind::TableHeader | LineKind::Row);
            finder.read_line(index, &line.text, line.is_continuation || is_table);
        }
        index += 1;
    }
    finder.finish()
}

/// Returns the scenarios of `text` if it is a feature file. It is read line by line, because Markdown would
/// misinterpret its comments, indentation and doc strings.
pub fn parse_feature_file(text: &str) -> Vec<Scenario> {
    let source = outline::normalize_newlines(text);
    let lines = source.lines().map(outline::strip_paste_artifacts).filter(|line| !line.trim().is_empty());
    let first_statement = lines.clone().find(|line| !line.trim_start().starts_with(['#', '@']));
    if !first_statement.is_some_and(|line| line.trim_start().starts_with("Feature:")) {
        return Vec::new();
    }
    let mut finder = ScenarioFinder::default();
    lines.for_each(|line| {
        finder.read_line(0, line.trim(), !finder.scenarios.last().is_some_and(|last| last.has_outcome))
    });
    finder.finish()
}

#[derive(Default)]
struct ScenarioFinder {
    scenarios: Vec<Scenario>,
    /// Whether the last of `scenarios` accepts more lines.
    is_open: bool,
    in_doc_string: bool,
}

impl ScenarioFinder {
    fn finish(mut self) -> Vec<Scenario> {
        self.scenarios.retain(|scenario| scenario.has_outcome);
        self.scenarios
    }

    /// Reads `text`, which is part of the outline line at `index`. If `is_continuation` is set, `text` extends
    /// the open scenario even if it is not a step.
    fn read_line(&mut self, index: usize, text: &str, is_continuation: bool) {
        let is_delimiter = text.starts_with("\"\"\"");
        let is_literal = self.in_doc_string || is_delimiter;
        self.in_doc_string ^= is_delimiter;
        let first_word = text.split([' ', ':', ',']).next().unwrap_or_default().to_ascii_lowercase();
        let keyword = if is_literal { "" } else { first_word.as_str() };
        let label = split_label(text).filter(|_| !is_literal).map(|(label, _)| normalize_key(label));
        let has_label = |labels| label.as_ref().is_some_and(|label| starts_with_keyword(label, labels));
        let is_named = has_label("scenario|example");
        let open_scenario = self.scenarios.last().filter(|_| self.is_open);
        let starts_unnamed = keyword == "given"
            && open_scenario.is_none_or(|scenario| !scenario.is_named && scenario.has_outcome);
        if is_named || starts_unnamed {
            let (lines, text) = (index..index + 1, String::new());
            self.scenarios.push(Scenario { lines, text, is_named, has_outcome: false });
            self.is_open = true;
        } else if !is_literal && text.starts_with(['@', '#']) {
            return;
        } else if !is_literal {
            let is_step = matches!(keyword, "given" | "when" | "then" | "and" | "but" | "*");
            let is_example = has_label("examples|scenarios") || text.starts_with('|');
            self.is_open &=
                !has_label("feature|rule|background") && (is_step || is_example || is_continuation);
        }
        let Some(scenario) = self.scenarios.last_mut().filter(|_| self.is_open) else { return };
        if !scenario.text.is_empty() {
            scenario.text.push('\n');
        }
        scenario.text.push_str(text);
        scenario.lines.end = index + 1;
        scenario.has_outcome |= keyword == "then" || (keyword == "given" && text.contains(" Then "));
    }
}

//! Parses a Markdown plan into its goal, criteria, tasks, decisions and path boundaries.

mod checks;
mod criteria;
mod goal;
mod inferred;
mod inferred_titles;
mod numbering;
mod parser;
mod path_boundaries;
mod scenarios;
mod sections;
mod skipped_lines;
mod source_ranges;
mod tasks;
mod titles;

use pulldown_cmark::{Event, Tag};
use serde::Serialize;

pub use self::source_ranges::{find_section_body, split_draft};
use crate::keywords::{self, format_warning};
use crate::outline::{self, LineKind, OutlineLine};
use crate::{fields, ids};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Plan {
    /// Whether the plan contains text other than headings, comments and template placeholders.
    pub has_content: bool,
    pub goal: String,
    /// The criteria in document order, with unique ids.
    pub criteria: Vec<Criterion>,
    /// Whether `criteria` come from verification steps, requirements or the like, for lack of acceptance criteria.
    #[serde(skip)]
    pub has_inferred_criteria: bool,
    pub tasks: Vec<PlanTask>,
    pub decisions: Vec<PlanDecision>,
    /// The globs listed after `Files:` in the Path Boundaries section.
    pub files: Vec<String>,
    /// The globs listed after `Tests may change:`, anywhere in the plan.
    pub test_changes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Criterion {
    pub id: String,
    /// The statement on the first line, followed by any sub-criteria and tests.
    pub text: String,
    pub optional: bool,
    /// The shell commands from the criterion's `Check:` lines.
    pub checks: Vec<String>,
    /// Whether the criterion specifies a test or a check command.
    pub has_tests: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PlanTask {
    pub id: String,
    pub text: String,
    pub criteria: Vec<String>,
    /// Whether the task is assigned to the reviewer's model instead of the builder.
    pub analyze: bool,
    /// Whether the task depends on another task.
    pub waits: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct PlanDecision {
    pub id: String,
    pub text: String,
    pub pending: bool,
}

pub fn parse_plan(text: &str) -> Plan {
    let all_lines = outline::parse_outline(text);
    // Excludes the original draft that is appended to a generated plan.
    let draft_index = all_lines
        .iter()
        .position(titles::is_draft_title)
        .filter(|&index| all_lines[..index].iter().any(titles::is_criteria_title));
    let lines = &all_lines[..draft_index.unwrap_or(all_lines.len())];
    let mut warnings = Vec::new();
    let (criteria, has_inferred_criteria) = criteria::parse_criteria(text, lines, &mut warnings);
    let mut plan = Plan {
        has_content: !criteria.is_empty() || all_lines.iter().any(fields::has_content),
        goal: goal::parse_goal(lines),
        has_inferred_criteria,
        tasks: tasks::parse_tasks(lines, &criteria, &mut warnings),
        decisions: parse_decisions(lines),
        files: path_boundaries::parse_file_globs(lines, &mut warnings),
        test_changes: path_boundaries::parse_test_change_globs(lines, &mut warnings),
        criteria,
        warnings,
    };
    add_warnings(&mut plan);
    plan
}

/// Generates a Markdown plan whose goal and only criterion both parse to `goal`, escaping it if necessary.
pub fn generate_plan_from_goal(goal: &str) -> String {
    // Collapses whitespace so that a multi-line `goal` is not parsed as a list of criteria.
    let goal = goal.split_whitespace().collect::<Vec<_>>().join(" ");
    let format_plan = |goal: &str| format!("## Goal\n\n{goal}\n\n## Acceptance Criteria\n\n- AC-1: {goal}\n");
    if goal.is_empty() {
        return goal;
    }
    let unescaped_plan = parse_plan(&format_plan(&goal));
    if unescaped_plan.goal == goal
        && unescaped_plan.criteria.last().is_some_and(|criterion| criterion.text == goal)
    {
        return format_plan(&goal);
    }
    // Code spans are not escaped: they are already literal, and may contain a `Check:` command.
    let has_code_spans = goal.matches('`').count().is_multiple_of(2) && !goal.contains("``");
    let (mut escaped, mut in_code) = (String::new(), false);
    for character in goal.chars() {
        let is_backtick = has_code_spans && character == '`';
        in_code ^= is_backtick;
        if character.is_ascii_punctuation() && !in_code && !is_backtick {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    format_plan(&escaped)
}

/// Clears the checkboxes outside code blocks and normalizes byte-order marks and line endings, so that plans
/// that differ only in those compare equal.
pub fn normalize_checkboxes(text: &str) -> String {
    let source = outline::normalize_newlines(text);
    let events = outline::parse_events(&source);
    let code_blocks = events.filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))));
    let mut code_blocks = code_blocks.map(|(_, span)| span).peekable();
    let (mut output, mut offset) = (String::with_capacity(source.len()), 0);
    for line in source.trim_end_matches('\n').split_inclusive('\n') {
        while code_blocks.next_if(|block| block.end <= offset).is_some() {}
        offset += line.len();
        if code_blocks.peek().is_some_and(|block| block.start < offset) {
            output.push_str(line);
            continue;
        }
        let is_row = line.trim_start().starts_with('|');
        for segment in line.split_inclusive(|character| is_row && character == '|') {
            let rest = segment.trim_start_matches(|character: char| {
                character.is_ascii_digit() || " \t>-*+#.)".contains(character)
            });
            match rest
                .strip_prefix("[x]")
                .or(rest.strip_prefix("[X]"))
                .filter(|suffix| !suffix.starts_with(['(', '[', ':']))
            {
                Some(suffix) => output.extend([&segment[..segment.len() - rest.len()], "[ ]", suffix]),
                None => output.push_str(segment),
            }
        }
    }
    output
}

fn parse_decisions(lines: &[OutlineLine]) -> Vec<PlanDecision> {
    let mut decisions = Vec::new();
    for section in titles::find_sections(lines, titles::DECISIONS) {
        let open_by_default = lines[section].has_key_prefix("pending|open|unresolved");
        let is_decision = |line: &OutlineLine| {
            ids::split_leading_id(&line.text).is_some_and(|(id, _)| ids::has_prefix(id, "dec"))
        };
        for index in outline::find_outermost(lines, section + 1..lines[section].end, is_decision) {
            let Some((id, question)) = ids::split_leading_id(&lines[index].text) else { continue };
            let body = outline::get_descendants(lines, index);
            let text = outline::render_lines(question.trim_start_matches("| "), body);
            let is_status =
                |line: &&OutlineLine| line.matches_key("decision status|status|decision|ruling|resolution");
            let pending = match body.iter().rfind(is_status).map(OutlineLine::get_value) {
                Some(status) => {
                    keywords::is_placeholder(status)
                        || keywords::starts_with_keyword(
                            &keywords::normalize_key(status),
                            "pending|open|undecided",
                        )
                }
                None if text.contains("PENDING") => true,
                None => {
                    open_by_default
                        && lines[index].kind != LineKind::Row
                        && !titles::has_resolution_keyword(&text)
                }
            };
            decisions.push(PlanDecision { id: id.into(), text, pending });
        }
    }
    decisions
}

const NO_CRITERIA_WARNING: &str = "no acceptance criteria found; the work is reviewed against the whole plan. \
    To have each outcome checked, list them under the heading `## Acceptance Criteria` or `## Verification`";
const UNTESTED_WARNING: &str = "criteria without tests";

impl Plan {
    /// Removes the ids that satisfy `is_tested` from the "criteria without tests" warning.
    pub fn update_untested_warning(&mut self, is_tested: impl Fn(&str) -> bool) {
        let Some(index) = self.warnings.iter().position(|warning| warning.starts_with(UNTESTED_WARNING))
        else {
            return;
        };
        let untested =
            self.criteria.iter().filter(|criterion| !criterion.has_tests && !is_tested(&criterion.id));
        self.warnings.splice(
            index..=index,
            format_warning(UNTESTED_WARNING, untested.map(|criterion| &*criterion.id)),
        );
    }
}

fn add_warnings(plan: &mut Plan) {
    let Plan { criteria, tasks, decisions, warnings, .. } = plan;
    if criteria.is_empty() {
        warnings.push(NO_CRITERIA_WARNING.into());
    }
    let untested = criteria.iter().filter(|criterion| !criterion.has_tests);
    warnings.extend(format_warning(UNTESTED_WARNING, untested.map(|criterion| &*criterion.id)));
    let optional = criteria.iter().filter(|criterion| criterion.optional).map(|criterion| &*criterion.id);
    warnings.extend(format_warning("optional criteria, which never block", optional));
    let unlinked = tasks.iter().filter(|task| task.criteria.is_empty() && !criteria.is_empty());
    warnings.extend(format_warning("tasks without criteria", unlinked.map(|task| &*task.id)));
    let pending = decisions.iter().filter(|decision| decision.pending);
    warnings.extend(format_warning("open decisions", pending.map(|decision| &*decision.id)));
}

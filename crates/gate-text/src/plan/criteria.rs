//! Parses a plan's criteria: the top-level items of its acceptance criteria sections.
//!
//! Sub-criteria, tests and scenarios remain in the text of their parent criterion.

use std::collections::HashSet;
use std::ops::Range;

use super::parser::CriteriaParser;
use super::sections::{self, CriteriaSection, find_run_end};
use super::titles::{self, is_scenario_start, parse_id_definition};
use super::{Criterion, numbering, skipped_lines};
use crate::outline::{self, LineKind, OutlineLine};
use crate::{ids, keywords};

/// Returns the criteria in `lines`, the outline of `text`, and whether they are inferred because the plan has no explicit ones.
pub fn parse_criteria(
    text: &str,
    lines: &[OutlineLine],
    warnings: &mut Vec<String>,
) -> (Vec<Criterion>, bool) {
    let mut parser = CriteriaParser::new(lines);
    let mut sections = sections::find_criteria_sections(lines);
    sections.iter().filter(|section| section.is_parsed).for_each(|section| parser.parse_section(section));
    let defined_ids: Vec<_> = parser.iter_source_ids().collect();
    // A Definition of Done section is generic, so `AC` ids elsewhere in the plan also count.
    if parser.criteria.iter().all(|parsed| titles::is_definition_of_done(&lines[parsed.section])) {
        parser.parse_ids_with_prefix("ac", 0);
    }
    // `FR` requirements count as criteria only in a Spec Kit plan or a plan without other criteria.
    let is_spec_kit = parser
        .criteria
        .iter()
        .all(|parsed| parsed.source_id.is_some_and(|id| ids::has_prefix(id, "sc")))
        || lines.iter().any(|line| titles::is_section_named(line, "feature specification|user scenarios"));
    if is_spec_kit {
        let is_requirements =
            |line: &OutlineLine| titles::is_section_named(line, "requirements|functional requirements");
        // Starts at the requirements section, because earlier sections may reference `FR` ids.
        parser.parse_ids_with_prefix("fr", lines.iter().position(is_requirements).unwrap_or(0));
        if !parser.iter_source_ids().any(|id| ids::has_prefix(id, "sc")) {
            parser.parse_ids_with_prefix("sc", 0);
        }
        let counted_ids: HashSet<_> = parser.iter_source_ids().collect();
        let all_ids = lines.iter().filter_map(parse_id_definition).map(|(id, _)| id);
        let uncounted = all_ids.filter(|id| ids::has_prefix(id, "nfr") && !counted_ids.contains(id));
        warnings.extend(keywords::format_warning("part of the plan, but not counted as criteria", uncounted));
    }
    if parser.criteria.is_empty() {
        let tables = sections.iter().filter(|section| lines[section.title].kind == LineKind::TableHeader);
        tables.for_each(|section| parser.parse_entries(section.title..section.end, false));
    }
    if parser.criteria.is_empty() {
        sections.splice(..0, parser.infer_criteria(text, warnings));
        sections.sort_by_key(|section| section.title);
        sections.dedup_by_key(|section| section.title);
    }
    let is_inferred = parser.is_inferring && !parser.criteria.is_empty();
    warnings.extend(parser.format_warnings());
    warnings.extend(skipped_lines::report_skipped_lines(lines, &sections, &parser.consumed, &defined_ids));
    parser.criteria.sort_by_key(|parsed| parsed.line);
    (numbering::assign_unique_ids(parser.criteria, lines, warnings), is_inferred)
}

impl<'a> CriteriaParser<'a> {
    fn iter_source_ids(&self) -> impl Iterator<Item = &'a str> {
        self.criteria.iter().filter_map(|parsed| parsed.source_id)
    }

    fn parse_section(&mut self, section: &CriteriaSection<'a>) {
        let (start, end) = (section.title, section.end);
        let title_line = &self.lines[start];
        let optional = titles::has_optional_marker(&title_line.text);
        (self.section, self.parent_section) = (start, section.parent_section);
        let previous_count = self.criteria.len();
        self.parse_entries(start + 1..end, optional);
        if self.criteria.len() == previous_count {
            self.parse_colon_numbered_lines(start + 1..end, optional);
        }
        if self.criteria.len() == previous_count {
            // A section without a list is parsed as a single criterion.
            let inline_text = if title_line.kind == LineKind::Heading { "" } else { title_line.get_value() };
            let is_prose =
                |line: &OutlineLine| matches!(line.kind, LineKind::Text | LineKind::Label | LineKind::Code);
            let prose = start + 1..find_run_end(&self.lines[..end], start + 1, is_prose);
            let has_content = self.lines[prose.clone()].iter().any(|line| match line.kind {
                LineKind::Code => is_scenario_start(line),
                _ => crate::fields::has_content(line),
            });
            let is_reference_only = inline_text.starts_with("AC") || title_line.matches_key("ac|acs");
            let has_content = has_content || inline_text.contains(char::is_alphabetic);
            match ids::split_leading_id(inline_text) {
                Some((id, text)) if previous_count == 0 => {
                    self.add_criterion(start, Some(id), text, prose, optional)
                }
                // Strips the code fence so that the criterion's first line is the first scenario step.
                None if inline_text.is_empty()
                    && has_content
                    && self.lines[prose.start].kind == LineKind::Code =>
                {
                    let steps = self.lines[prose.start].text.trim_matches('`');
                    self.add_criterion(prose.start, None, steps, prose.start + 1..prose.end, optional)
                }
                None if has_content && !is_reference_only => {
                    self.add_criterion(start, None, inline_text, prose, optional)
                }
                _ => {}
            }
        }
    }

    /// Parses the lines in `range` that start with `1:`, `2:` and so on, which Markdown does not treat as a list.
    fn parse_colon_numbered_lines(&mut self, range: Range<usize>, optional: bool) {
        let lines = &self.lines[..range.end];
        for index in range {
            let Some((number, text)) = titles::parse_colon_number(&lines[index]) else { continue };
            let end = find_run_end(lines, index + 1, |line| {
                line.is_continuation && titles::parse_colon_number(line).is_none()
            });
            self.add_criterion(index, Some(number), text, index + 1..end, optional);
        }
    }

    fn parse_entries(&mut self, range: Range<usize>, optional: bool) {
        let mut optional_end = if optional { range.end } else { 0 };
        let (previous_count, mut index, mut header) = (self.criteria.len(), range.start, None);
        while index < range.end {
            let (lines, line) = (&self.lines[..range.end], &self.lines[index]);
            let optional = index < optional_end;
            let id = parse_id_definition(line)
                .filter(|(id, _)| !line.is_section_title() || !self.is_group_title(index, id));
            let mut end = line.end.min(range.end);
            // A label with an inline value, such as "Note: …", does not include the list that follows it.
            if !line.has_explicit_end() && !line.get_value().is_empty() {
                end = find_run_end(&lines[..end], index + 1, |next| next.is_continuation);
            }
            match (line.kind, id) {
                _ if titles::is_non_goal(line) || titles::is_auxiliary_title(line) => {}
                (LineKind::TableHeader, _) => header = Some(line),
                (LineKind::Row, _) => self.add_row(index, header, optional),
                (LineKind::Item | LineKind::Label, None)
                    if self.continues_criterion(index, previous_count) =>
                {
                    if line.kind == LineKind::Label {
                        end = self.find_paragraph_criterion_end(index, "AC", end);
                    }
                    self.extend_last_criterion(index..end);
                }
                (LineKind::Text | LineKind::Label, None) if is_scenario_start(line) => {
                    let is_named = line.starts_with_word("scenario");
                    let is_step = |next: &OutlineLine| {
                        next.is_continuation || next.starts_with_word("given|when|then|and")
                    };
                    let starts_next_scenario = |next: &OutlineLine| {
                        is_scenario_start(next) && (!is_named || next.starts_with_word("scenario"))
                    };
                    let is_scenario_body = |next: &OutlineLine| {
                        is_named && !next.is_section_title() && next.kind != LineKind::Rule
                    };
                    end = find_run_end(lines, index + 1, |next| {
                        (is_step(next) || is_scenario_body(next))
                            && !starts_next_scenario(next)
                            && parse_id_definition(next).is_none()
                    });
                    self.add_criterion(index, None, &line.text, index + 1..end, optional);
                }
                (LineKind::Item, None) => {
                    self.add_criterion(index, line.number.as_deref(), &line.text, index + 1..end, optional)
                }
                (_, Some((id, text))) => {
                    if !line.has_explicit_end() {
                        end = self.find_paragraph_criterion_end(index, id, range.end);
                    }
                    self.add_criterion(index, Some(id), text, index + 1..end, optional);
                }
                (LineKind::Heading, None) if self.is_criterion_heading(index) => {
                    self.add_criterion(index, None, &line.text, index + 1..end, optional)
                }
                _ => {
                    if line.is_section_title() && titles::has_optional_marker(&line.text) {
                        optional_end = optional_end.max(end);
                    }
                    end = index + 1;
                }
            }
            index = end;
        }
    }

    /// Whether the title at `index`, which defines `id`, groups criteria, as a story or milestone does.
    fn is_group_title(&self, index: usize, id: &str) -> bool {
        let (prefix, body) = (ids::get_prefix(id), outline::get_descendants(self.lines, index));
        let has_criterion_prefix = keywords::matches_keyword(&prefix, "sc|fr|nfr|c|cr|req|dod");
        let defines_criteria = body.iter().any(sections::defines_ac_id);
        prefix != "ac"
            && (defines_criteria || (!has_criterion_prefix && body.iter().any(OutlineLine::is_item_or_row)))
    }

    /// Whether the line at `index` is a test or scenario step of the last criterion, written as its sibling.
    /// `previous_count` is the number of criteria in earlier sections.
    fn continues_criterion(&self, index: usize, previous_count: usize) -> bool {
        let Some(last) = self.criteria[previous_count..].last() else { return false };
        let (line, first_line) = (&self.lines[index], &self.lines[last.line]);
        let contains_then = |line: &OutlineLine| {
            line.text.chars().take(1000).collect::<String>().to_lowercase().contains("then")
        };
        let precedes_then = || {
            contains_then(line)
                || self.lines.get(line.end).is_some_and(|line| line.starts_with_word("then|and"))
        };
        let is_step = line.starts_with_word("then|and")
            || (first_line.starts_with_word("scenario") && line.starts_with_word("given|when"))
            || (line.starts_with_word("when")
                && first_line.starts_with_word("given")
                && !contains_then(first_line)
                && precedes_then());
        titles::has_test_label(line) || (line.number.is_none() && is_step)
    }

    /// Whether the heading at `index` is itself a criterion: its body is prose or a single scenario.
    fn is_criterion_heading(&self, index: usize) -> bool {
        let body = outline::get_descendants(self.lines, index);
        let lists_criteria = |line: &OutlineLine| {
            line.kind == LineKind::Heading || line.is_item_or_row() || parse_id_definition(line).is_some()
        };
        let is_scenario =
            body.iter().any(|line| line.kind == LineKind::Item && line.starts_with_word("then"));
        !body.is_empty()
            && !self.lines[index].matches_key("screenshots|attachments")
            && (!body.iter().any(lists_criteria)
                || (is_scenario && body.iter().all(|line| line.kind != LineKind::Heading)))
    }

    /// Returns the end index, at most `limit`, of the paragraph criterion `id` that starts at `index`.
    fn find_paragraph_criterion_end(&self, index: usize, id: &str, limit: usize) -> usize {
        let ends_criterion = |line: &OutlineLine| {
            let is_sibling = |(other_id, _): (&str, &str)| {
                ids::get_prefix(other_id) == ids::get_prefix(id) || line.kind != LineKind::Item
            };
            matches!(line.kind, LineKind::Heading | LineKind::Rule)
                || titles::is_non_goal(line)
                || parse_id_definition(line).is_some_and(is_sibling)
        };
        find_run_end(&self.lines[..limit], index + 1, |line| !ends_criterion(line))
    }

    /// Parses as a criterion each line from index `start` that defines an id with `prefix`, in any section.
    pub fn parse_ids_with_prefix(&mut self, prefix: &str, start: usize) {
        let parse_definition =
            |line: &'a OutlineLine| parse_id_definition(line).filter(|(id, _)| ids::has_prefix(id, prefix));
        let mut seen_ids: HashSet<_> = self.iter_source_ids().collect();
        let (mut index, mut header, mut previous_end) = (start, None, None);
        self.parent_section = None;
        while let Some(line) = self.lines.get(index) {
            let is_skipped = titles::is_non_goal(line) || self.consumed[index];
            // A repeated id is a reference, unless it directly follows another definition in the same list.
            let is_adjacent = previous_end == Some(index);
            let definition = parse_definition(line)
                .filter(|(id, text)| !is_skipped && !text.is_empty() && (seen_ids.insert(id) || is_adjacent));
            previous_end = definition.map(|_| line.end);
            match (line.kind, definition) {
                (LineKind::TableHeader, _) => header = Some(line),
                (LineKind::Row, Some(_)) => self.add_row(index, header, false),
                (_, Some((id, text))) => self.add_criterion(
                    index,
                    Some(id),
                    text,
                    index + 1..line.end.min(self.lines.len()),
                    false,
                ),
                _ => {}
            }
            index = if is_skipped || definition.is_some() { line.end } else { index + 1 };
        }
    }
}

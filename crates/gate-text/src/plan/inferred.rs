//! Infers the criteria of a plan that has no acceptance criteria, from its requirements, verification steps,
//! scenarios, test plan or success metrics.

use std::ops::Range;

use super::inferred_titles::{SectionKind, classify_title, is_excluded_title};
use super::parser::CriteriaParser;
use super::sections::{self, CriteriaSection, find_run_end};
use super::{scenarios, titles};
use crate::outline::{self, LineKind, OutlineLine};
use crate::{fields, ids, keywords};

impl<'a> CriteriaParser<'a> {
    /// Adds the criteria from the first source that has any, and returns the sections that were parsed. `text`
    /// is the plan's source.
    pub fn infer_criteria(&mut self, text: &str, warnings: &mut Vec<String>) -> Vec<CriteriaSection<'a>> {
        self.is_inferring = true;
        self.parse_requirement_titles(warnings);
        let mut sections = Vec::new();
        if self.criteria.is_empty() {
            sections.extend(self.parse_sections_of_kind(SectionKind::Requirements));
        }
        if self.criteria.is_empty() {
            self.parse_ids_with_prefix("req", 0);
        }
        let has_unsectioned_requirements = sections.is_empty() && !self.criteria.is_empty();
        sections.extend(self.parse_sections_of_kind(SectionKind::Verification));
        let has_scenarios = self.criteria.is_empty()
            && (self.add_scenarios(scenarios::parse_feature_file(text))
                || self.add_scenarios(scenarios::find_scenarios(self.lines, 0..self.lines.len())));
        for kind in [SectionKind::Tests, SectionKind::Metrics] {
            if self.criteria.is_empty() {
                sections.extend(self.parse_sections_of_kind(kind));
            }
        }
        let section_titles = sections.iter().map(|section| {
            let title = &self.lines[section.title];
            title
                .split_label()
                .filter(|_| title.kind == LineKind::Label)
                .map_or(&*title.text, |(label, _)| label)
        });
        let mut sources: Vec<_> = (has_unsectioned_requirements.then_some("the requirements").into_iter())
            .chain(has_scenarios.then_some("the scenarios"))
            .chain(section_titles)
            .collect();
        sources.dedup();
        warnings.extend(keywords::format_warning("the criteria are taken from", sources));
        sections
    }

    /// Parses each section titled "Requirement: name" or "Requirement 2" as one criterion.
    fn parse_requirement_titles(&mut self, warnings: &mut Vec<String>) {
        let lines = self.lines;
        let parse_number = |line| titles::parse_title_number(line, sections::REQUIREMENT_NOUNS);
        let is_requirement = |line: &OutlineLine| {
            line.kind == LineKind::Heading
                && (titles::parse_title_number(line, sections::REQUIREMENT_NOUNS).is_some()
                    || (line.matches_key("requirement") && !line.get_value().is_empty()))
        };
        let mut excluded_titles = Vec::new();
        let is_boundary = |line: &OutlineLine| {
            is_requirement(line) || (line.kind == LineKind::Heading && is_excluded_title(line))
        };
        for index in outline::find_outermost(lines, 0..lines.len(), is_boundary) {
            let (line, body) = (&lines[index], outline::get_descendants(lines, index));
            if !is_requirement(line) {
                excluded_titles.extend(body.iter().any(is_requirement).then_some(&*line.text));
                continue;
            }
            let (id, name) = match ids::split_leading_id(&line.text) {
                Some((id, name)) => (Some(id), name),
                None if line.get_value().is_empty() => (parse_number(line), &*line.text),
                None => (parse_number(line), line.get_value()),
            };
            self.add_criterion(index, id, name, index + 1..index + 1 + body.len(), false);
        }
        warnings
            .extend(keywords::format_warning("requirements not parsed as criteria, under", excluded_titles));
    }

    /// Parses the sections of `kind`, and returns those that contain a criterion. Subsections are parsed only if
    /// no top-level section has that kind.
    fn parse_sections_of_kind(&mut self, kind: SectionKind) -> Vec<CriteriaSection<'a>> {
        let lines = self.lines;
        let has_kind = |line: &OutlineLine| classify_title(line) == Some(kind);
        // A title such as "# Test plan" above other sections names the document.
        let is_document_title = |index: usize| {
            index == 0
                && lines[0].end >= lines.len()
                && lines[1..].iter().any(|line| line.kind == LineKind::Heading)
                && kind != SectionKind::Requirements
        };
        let is_section = |&index: &usize| has_kind(&lines[index]) && !is_document_title(index);
        let mut title_indices: Vec<_> =
            sections::list_top_level_titles(lines).into_iter().filter(is_section).collect();
        // A "Tests" or "Validation" subsection describes one part of the implementation.
        if title_indices.is_empty() && kind != SectionKind::Tests {
            let is_boundary = |line: &OutlineLine| match line.kind {
                LineKind::Heading => {
                    has_kind(line) || is_excluded_title(line) || titles::is_draft_title(line)
                }
                LineKind::Label => {
                    kind == SectionKind::Verification && has_kind(line) && line.get_value().is_empty()
                }
                _ => false,
            };
            title_indices = outline::find_outermost(lines, 1..lines.len(), is_boundary);
            title_indices.retain(is_section);
        }
        let (mut parsed_sections, mut previous_end) = (Vec::new(), 0);
        for title in title_indices {
            if title < previous_end || self.consumed[title] {
                continue;
            }
            let (end, previous_count) = (sections::find_section_end(lines, title), self.criteria.len());
            (self.section, self.parent_section, previous_end) = (title, None, end);
            if kind == SectionKind::Requirements && !has_requirement_entries(&lines[title..end]) {
                continue;
            }
            self.parse_inferred_section(title..end, kind);
            let is_test = matches!(kind, SectionKind::Verification | SectionKind::Tests);
            self.criteria[previous_count..]
                .iter_mut()
                .for_each(|parsed| parsed.criterion.has_tests |= is_test);
            if self.criteria.len() > previous_count {
                parsed_sections.push(CriteriaSection {
                    title,
                    end,
                    max_end: end,
                    parent_section: None,
                    is_parsed: true,
                });
            }
        }
        parsed_sections
    }

    /// Parses the entries of the section whose title is at `section.start`.
    fn parse_inferred_section(&mut self, section: Range<usize>, kind: SectionKind) {
        let (lines, title) = (&self.lines[..section.end], &self.lines[section.start]);
        let accepts_prose = kind != SectionKind::Requirements;
        let has_list = lines[section.start..].iter().any(OutlineLine::is_item_or_row);
        let has_inline_text = title.kind == LineKind::Label && !title.get_value().is_empty();
        let (mut index, mut header) = (section.start + usize::from(!has_inline_text), None);
        let mut optional_end = if titles::has_optional_marker(&title.text) { section.end } else { 0 };
        while let Some(line) = lines.get(index) {
            let optional = index < optional_end || line.starts_with_word("optionally");
            let subtree_end = line.end.min(lines.len());
            let paragraph_end = find_run_end(lines, index + 1, is_paragraph_continuation);
            let id = titles::parse_id_definition(line).or_else(|| titles::parse_colon_number(line));
            let statement = if index == section.start { title.get_value() } else { &line.text };
            let mut end = index + 1;
            match line.kind {
                _ if self.consumed[index] => {}
                LineKind::Label if is_excluded_title(line) && !line.get_value().is_empty() => {
                    end = paragraph_end
                }
                _ if is_excluded_title(line) => end = subtree_end,
                LineKind::Rule => {}
                LineKind::TableHeader => header = Some(line),
                LineKind::Row => self.add_row(index, header, optional),
                LineKind::Item => {
                    end = find_attachment_end(lines, subtree_end);
                    let (id, text) =
                        id.map_or((line.number.as_deref(), statement), |(id, text)| (Some(id), text));
                    self.add_criterion(index, id, text, index + 1..end, optional);
                }
                LineKind::Code if accepts_prose => self.parse_code_block(index, optional),
                LineKind::Code => {}
                LineKind::Heading if is_single_entry(lines, index, id.is_some(), accepts_prose) => {
                    end = subtree_end;
                    let (id, text) = id.map_or((None, statement), |(id, text)| (Some(id), text));
                    let optional = optional || titles::has_optional_marker(&line.text);
                    self.add_criterion(index, id, text, index + 1..end, optional);
                }
                LineKind::Label | LineKind::Text if id.is_some() => {
                    end = find_attachment_end(lines, paragraph_end.max(subtree_end));
                    let (id, text) = id.unzip();
                    self.add_criterion(index, id, text.unwrap_or_default(), index + 1..end, optional);
                }
                LineKind::Label | LineKind::Text
                    if accepts_prose && is_statement(lines, index, paragraph_end, has_list) =>
                {
                    end = find_attachment_end(lines, paragraph_end);
                    self.add_criterion(index, None, statement, index + 1..end, optional);
                }
                _ if line.is_section_title() && titles::has_optional_marker(&line.text) => {
                    optional_end = optional_end.max(subtree_end);
                }
                LineKind::Text => end = paragraph_end,
                _ => {}
            }
            index = end;
        }
    }

    /// Parses the code block at `index` as scenarios, or else as one criterion per commented command group.
    fn parse_code_block(&mut self, index: usize, optional: bool) {
        if self.add_scenarios(scenarios::find_scenarios(self.lines, index..index + 1)) {
            return;
        }
        let code = self.lines[index].text.strip_prefix("```").and_then(|code| code.strip_suffix("```"));
        let code = format!("\n\n{}", code.unwrap_or_default().trim());
        for (group_index, group) in
            code.split("\n\n# ").enumerate().filter(|(_, group)| !group.trim().is_empty())
        {
            let prefix = if group_index == 0 { "Run: " } else { "" };
            self.add_test_criterion(index..index + 1, format!("{prefix}{}", group.trim()), optional);
        }
    }

    /// Adds a criterion for each of `scenarios`, and returns whether there was any.
    fn add_scenarios(&mut self, scenarios: Vec<scenarios::Scenario>) -> bool {
        let has_scenarios = !scenarios.is_empty();
        scenarios
            .into_iter()
            .for_each(|scenario| self.add_test_criterion(scenario.lines, scenario.text, false));
        has_scenarios
    }
}

/// Whether `section`, which starts with its title, lists requirements to implement and not prerequisites such
/// as "Python 3.12".
fn has_requirement_entries(section: &[OutlineLine]) -> bool {
    let has_modal_verb = |line: &OutlineLine| {
        let mut words = line.text.split(|character: char| !character.is_alphabetic());
        words.any(|word| ["shall", "must", "should"].iter().any(|verb| word.eq_ignore_ascii_case(verb)))
    };
    section.iter().any(|line| {
        line.number.is_some()
            || titles::parse_id_definition(line).or_else(|| titles::parse_colon_number(line)).is_some()
            || (line.is_item_or_row() && has_modal_verb(line))
            || titles::is_section_named(line, "functional")
    })
}

fn is_paragraph_continuation(line: &OutlineLine) -> bool {
    line.is_continuation && line.kind == LineKind::Text && titles::parse_id_definition(line).is_none()
}

/// Returns the end index of the code blocks and expected results from `start`, which belong to the entry before
/// them.
fn find_attachment_end(lines: &[OutlineLine], start: usize) -> usize {
    let mut end = start;
    while let Some(line) = lines.get(end) {
        let is_result = matches!(line.kind, LineKind::Label | LineKind::Text)
            && line.starts_with_word("expected|expect|should|then|when|and");
        let is_introduced_code = line.kind == LineKind::Code
            && (lines[end - 1].text.ends_with([':', '：']) || lines[end - 1].is_section_title());
        if !is_result && !is_introduced_code {
            break;
        }
        let result_end = if line.get_value().is_empty() { line.end.min(lines.len()) } else { end + 1 };
        end = find_run_end(lines, result_end, is_paragraph_continuation);
    }
    end
}

/// Whether the heading at `index` and its body are one criterion, as opposed to a group of criteria.
fn is_single_entry(lines: &[OutlineLine], index: usize, has_id: bool, accepts_prose: bool) -> bool {
    let (line, body) = (&lines[index], outline::get_descendants(lines, index));
    if body.iter().any(|line| line.kind == LineKind::Heading || titles::parse_id_definition(line).is_some()) {
        return false;
    }
    let is_test_case = line.starts_with_word("scenario")
        || titles::parse_title_number(line, "test|test case|case").is_some();
    let is_numbered = line.text.starts_with(|character: char| character.is_ascii_digit());
    let has_only_prose = !body.is_empty() && !body.iter().any(OutlineLine::is_item_or_row);
    has_id || is_test_case || (has_only_prose && (accepts_prose || is_numbered))
}

/// Whether the paragraph from `index` to `end` is a criterion, as opposed to an introduction or a remark on the
/// section's list.
fn is_statement(lines: &[OutlineLine], index: usize, end: usize, has_list: bool) -> bool {
    let (line, next) = (&lines[index], lines.get(end));
    let is_label_only = line.kind == LineKind::Label && line.get_value().is_empty() && end == index + 1;
    if next.is_some_and(|next| next.kind == LineKind::Code) {
        let introduces_code = is_label_only || lines[end - 1].text.ends_with([':', '：']);
        if introduces_code {
            return !titles::is_scenario_start(&lines[end]);
        }
    }
    let introduces_list =
        next.is_some_and(|next| matches!(next.kind, LineKind::Item | LineKind::TableHeader));
    let is_entry = !has_list || line.kind == LineKind::Label || titles::is_scenario_start(line);
    is_entry && !is_label_only && !introduces_list && fields::has_content(line)
}

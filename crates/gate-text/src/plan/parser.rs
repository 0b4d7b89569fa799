//! The criteria parser's state, and the conversion of outline lines into one criterion.

use std::ops::Range;

use super::{Criterion, checks, titles};
use crate::outline::{self, OutlineLine};
use crate::{ids, keywords};

/// A criterion before its unique id is assigned.
#[derive(Clone, Default)]
pub struct ParsedCriterion<'a> {
    pub criterion: Criterion,
    /// The id or list number written in the plan, if any.
    pub source_id: Option<&'a str>,
    pub parent_section: Option<ParentSection<'a>>,
    /// The index of the title line of the criterion's section.
    pub section: usize,
    /// The index of the criterion's first line.
    pub line: usize,
}

/// The requirement number or story id of the section that contains a criteria section.
#[derive(Clone, Copy)]
pub enum ParentSection<'a> {
    Requirement(&'a str),
    Story(&'a str),
}

#[derive(Default)]
pub struct CriteriaParser<'a> {
    pub lines: &'a [OutlineLine],
    pub criteria: Vec<ParsedCriterion<'a>>,
    /// The title index of the section being parsed.
    pub section: usize,
    pub parent_section: Option<ParentSection<'a>>,
    /// For each of `lines`, whether it is part of a criterion or of one of the warning lists.
    pub consumed: Vec<bool>,
    /// Whether the plan has no explicit criteria, so that they are inferred from other sections.
    pub is_inferring: bool,
    struck_through_lines: Vec<&'a str>,
    placeholder_lines: Vec<&'a str>,
    commandless_check_lines: Vec<&'a str>,
}

impl<'a> CriteriaParser<'a> {
    pub fn new(lines: &'a [OutlineLine]) -> Self {
        Self { lines, consumed: vec![false; lines.len()], ..Self::default() }
    }

    pub fn format_warnings(&self) -> impl Iterator<Item = String> {
        let lists = [
            ("struck out, so not criteria", &self.struck_through_lines),
            ("placeholders, so not criteria", &self.placeholder_lines),
            ("`Check:` lines with no command in backticks, which are not run", &self.commandless_check_lines),
        ];
        lists
            .into_iter()
            .filter_map(|(description, texts)| keywords::format_warning(description, texts.iter().copied()))
    }

    /// Adds the criterion that starts at index `line` and continues over `body`. If `statement` is struck
    /// through or a placeholder, records a warning instead.
    pub fn add_criterion(
        &mut self,
        line: usize,
        source_id: Option<&'a str>,
        statement: &'a str,
        body: Range<usize>,
        optional: bool,
    ) {
        let (body_range, body) = (body.clone(), &self.lines[body]);
        self.consumed[line] = true;
        let text = outline::render_lines(statement, body);
        let statement = text.lines().next().unwrap_or("");
        if is_struck_through(statement, source_id.is_some()) {
            return self.struck_through_lines.push(&self.lines[line].text);
        }
        self.consumed[body_range].fill(true);
        let is_placeholder = keywords::is_placeholder(statement)
            && body.iter().all(|line| line.is_continuation || !crate::fields::has_content(line));
        if is_placeholder {
            return self.placeholder_lines.push(&self.lines[line].text);
        }
        if source_id.is_none() && keywords::is_none_value(&text) {
            return;
        }
        let has_optional_priority =
            |line: &OutlineLine| line.has_label("priority") && titles::has_optional_marker(line.get_value());
        let optional =
            optional || titles::has_optional_marker(statement) || body.iter().any(has_optional_priority);
        let mut criterion = Criterion { optional, text, ..Criterion::default() };
        self.collect_checks(&mut criterion, &self.lines[line]);
        self.collect_tests(&mut criterion, body);
        self.push_criterion(criterion, source_id, line);
    }

    pub fn add_row(&mut self, index: usize, header: Option<&OutlineLine>, mut optional: bool) {
        let row = &self.lines[index];
        self.consumed[index] = true;
        let (mut source_id, mut statement, mut has_tests) = (None, Vec::new(), false);
        for (name, cell) in row.iter_named_cells(header) {
            let cell = outline::strip_checkbox(cell);
            let is_number =
                !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            let id =
                if is_number { Some((cell.trim_end_matches('.'), "")) } else { ids::split_leading_id(cell) };
            let id = id.filter(|_| source_id.is_none() && statement.is_empty());
            source_id = source_id.or(id.map(|(id, _)| id));
            statement.extend(Some(id.map_or(cell, |(_, rest)| rest)).filter(|text| !text.is_empty()));
            optional |= match name.as_str() {
                "required" => keywords::normalize_key(cell) == "no" || titles::has_optional_marker(cell),
                "optional" => keywords::normalize_key(cell) == "yes",
                "priority" => titles::has_optional_marker(cell),
                _ => statement.len() == 1 && titles::has_optional_marker(statement[0]),
            };
            has_tests |= titles::is_test_key(&name) && !keywords::is_none_value(cell);
        }
        if statement.iter().all(|cell| keywords::is_placeholder(cell)) {
            return self.placeholder_lines.push(&row.text);
        }
        let mut criterion =
            Criterion { text: statement.join(" | "), optional, has_tests, ..Criterion::default() };
        self.collect_checks(&mut criterion, row);
        self.push_criterion(criterion, source_id, index);
    }

    /// Adds a criterion that is itself a test, with the verbatim `text` of the lines in `range`.
    pub fn add_test_criterion(&mut self, range: Range<usize>, text: String, optional: bool) {
        self.consumed[range.clone()].fill(true);
        self.push_criterion(
            Criterion { text, optional, has_tests: true, ..Criterion::default() },
            None,
            range.start,
        );
    }

    fn push_criterion(&mut self, criterion: Criterion, source_id: Option<&'a str>, line: usize) {
        let Self { parent_section, section, .. } = *self;
        self.criteria.push(ParsedCriterion { criterion, source_id, parent_section, section, line });
    }

    /// Appends the lines in `body` to the last criterion, as if they were nested under it.
    pub fn extend_last_criterion(&mut self, body: Range<usize>) {
        let Some(mut last) = self.criteria.pop() else { return };
        self.consumed[body.clone()].fill(true);
        let body = &self.lines[body];
        last.criterion.text.extend(["\n", &outline::render_lines("", body)]);
        self.collect_tests(&mut last.criterion, body);
        self.criteria.push(last);
    }

    fn collect_tests(&mut self, criterion: &mut Criterion, body: &'a [OutlineLine]) {
        for line in body {
            criterion.has_tests =
                criterion.has_tests || titles::is_test_key(line.get_key()) || line.starts_with_word("then");
            self.collect_checks(criterion, line);
        }
    }

    fn collect_checks(&mut self, criterion: &mut Criterion, line: &'a OutlineLine) {
        // In a verification step, "Check: `users` has two rows" is a sentence and its code span is not a command.
        let commands = checks::parse_commands(line);
        let ends_with_command = |command: &String| {
            line.text.trim_end_matches(['.', '`', ' ']).ends_with(command.trim_end_matches(['.', '`']))
        };
        if self.is_inferring && !commands.last().is_some_and(ends_with_command) {
            return;
        }
        let lacks_command = commands.is_empty() && line.has_label("check");
        self.commandless_check_lines.extend(lacks_command.then_some(&*line.text));
        criterion.has_tests |= !commands.is_empty();
        criterion.checks.extend(commands);
    }
}

/// Whether all of `statement` is struck through, apart from a trailing comment. A correction such as "~~5~~ 3
/// tries" does not count.
fn is_struck_through(statement: &str, has_id: bool) -> bool {
    let Some(rest) = statement.strip_prefix("~~") else { return false };
    let after = rest.split_once("~~").map_or("", |(_, after)| after.trim());
    let has_trailing_comment = (after.starts_with('(') && after.ends_with(')'))
        || after.starts_with(['–', '—'])
        || after.starts_with("- ");
    let is_fully_struck =
        rest.ends_with("~~") && statement.split("~~").step_by(2).all(|unstruck| unstruck.trim().is_empty());
    is_fully_struck || has_trailing_comment || (!has_id && ids::split_leading_id(rest).is_some())
}

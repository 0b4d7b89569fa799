//! Locates the acceptance criteria sections of a plan.

use super::parser::ParentSection;
use super::titles;
use crate::ids;
use crate::outline::{self, LineKind, OutlineLine};

pub const REQUIREMENT_NOUNS: &str =
    "requirement|req|需求|要件|要求|요구사항|anforderung|exigence|requisito|требование";

pub struct CriteriaSection<'a> {
    /// The index of the title line.
    pub title: usize,
    /// The exclusive end index.
    pub end: usize,
    /// The furthest plausible end index. It can exceed `end` if the title is a label, whose end is inferred.
    pub max_end: usize,
    pub parent_section: Option<ParentSection<'a>>,
    /// False if the title only resembles a criteria title, or if the section is inside a non-goals section.
    pub is_parsed: bool,
}

/// Returns the criteria sections in document order, including those with `is_parsed` false.
pub fn find_criteria_sections(lines: &[OutlineLine]) -> Vec<CriteriaSection<'_>> {
    let (mut sections, mut parent_stack) = (Vec::new(), Vec::<(usize, ParentSection)>::new());
    let (mut index, mut next_heading, mut non_goal_title) = (0, 0, None::<&OutlineLine>);
    while let Some(line) = lines.get(index) {
        while parent_stack.pop_if(|(end, _)| *end <= index).is_some() {}
        non_goal_title = non_goal_title
            .filter(|title| index < title.end)
            .or_else(|| titles::is_non_goal(line).then_some(line));
        // A "Non-goals:" label has an inferred end, so it excludes only list items and not later titles.
        let is_non_goal =
            non_goal_title.is_some_and(|title| title.has_explicit_end() || line.kind == LineKind::Item);
        let is_title = titles::is_criteria_title(line);
        let is_parsed = is_title && !is_non_goal && !is_document_title(lines, index);
        if is_title || titles::mentions_criteria(line) {
            let end = if is_parsed { find_section_end(lines, index) } else { find_block_end(lines, index) };
            let mut max_end = end;
            if is_title && !line.has_explicit_end() {
                next_heading =
                    find_run_end(lines, next_heading.max(end), |line| line.kind != LineKind::Heading);
                max_end = next_heading;
            }
            sections.push(CriteriaSection {
                title: index,
                end,
                max_end,
                parent_section: parent_stack.last().map(|&(_, parent)| parent),
                is_parsed,
            });
            if is_parsed {
                index = end;
                continue;
            }
        }
        parent_stack.extend(parse_parent_section(line).map(|parent_section| (line.end, parent_section)));
        index += 1;
    }
    sections
}

/// Returns the indices of the headings and labels that have no parent heading other than the document's title.
pub fn list_top_level_titles(lines: &[OutlineLine]) -> Vec<usize> {
    let (mut indices, mut index, mut follows_heading) = (Vec::new(), 0, false);
    while let Some(line) = lines.get(index) {
        indices.extend(line.is_section_title().then_some(index));
        let is_heading = line.kind == LineKind::Heading;
        let is_document_title =
            !follows_heading && (line.rank == 1 || line.end >= lines.len()) && !titles::is_non_goal(line);
        follows_heading |= is_heading;
        index = if is_heading && !is_document_title { line.end } else { index + 1 };
    }
    indices
}

/// Returns the index of the first line at or after `start` that fails `predicate`, or `lines.len()`.
pub fn find_run_end(lines: &[OutlineLine], start: usize, predicate: impl Fn(&OutlineLine) -> bool) -> usize {
    start + lines[start..].iter().take_while(|line| predicate(line)).count()
}

fn find_block_end(lines: &[OutlineLine], index: usize) -> usize {
    match lines[index].kind {
        LineKind::TableHeader => find_run_end(lines, index + 1, |line| line.kind == LineKind::Row),
        _ => lines[index].end.min(lines.len()),
    }
}

/// Whether the line at `index` is a level-1 heading, such as "# Exit criteria for the beta", that contains a
/// separate criteria heading.
fn is_document_title(lines: &[OutlineLine], index: usize) -> bool {
    let is_inner = |line: &OutlineLine| line.kind == LineKind::Heading && titles::is_criteria_title(line);
    lines[index].rank == 1
        && !titles::is_exact_criteria_title(lines[index].get_key())
        && outline::get_descendants(lines, index).iter().any(is_inner)
}

/// Returns the end index of the section whose title is at `start`. The section extends past the title's
/// subtree over any lines that continue its criteria.
pub fn find_section_end(lines: &[OutlineLine], start: usize) -> usize {
    let (title_line, mut end) = (&lines[start], find_block_end(lines, start));
    let has_inferred_end = !title_line.has_explicit_end();
    let is_empty_label = has_inferred_end && end == start + 1 && title_line.get_value().is_empty();
    // Headings directly below an empty label are its subgroups if they rank below its parent heading.
    let get_parent_rank =
        || lines[..start].iter().rfind(|line| line.kind == LineKind::Heading).map_or(0, |line| line.rank);
    let group_heading = lines.get(end).filter(|line| {
        is_empty_label && line.kind == LineKind::Heading && line.rank > get_parent_rank().max(2)
    });
    let mut has_list = lines[start + 1..end].iter().any(OutlineLine::is_item_or_row);
    while let Some(next) = lines.get(end) {
        let continues_section = match next.kind {
            LineKind::Heading => {
                group_heading.is_some_and(|line| line.rank == next.rank)
                    || (next.rank >= title_line.rank && defines_ac_id(next))
            }
            _ if !has_inferred_end || (!title_line.is_top_level() && next.rank < title_line.rank) => false,
            LineKind::Rule => {
                (is_empty_label && end == start + 1) || lines.get(end + 1).is_some_and(defines_ac_id)
            }
            LineKind::Item | LineKind::TableHeader | LineKind::Row | LineKind::Code => true,
            LineKind::Text if !has_list => true,
            LineKind::Label | LineKind::Text => {
                next.is_container_title()
                    || defines_ac_id(next)
                    || titles::has_test_label(next)
                    || next.starts_with_word("scenario|given|when|then|and")
            }
        };
        if !continues_section || (next.kind != LineKind::Item && titles::is_criteria_title(next)) {
            break;
        }
        has_list |= next.is_item_or_row() || next.is_container_title();
        end = next.end.min(lines.len());
    }
    end
}

pub fn defines_ac_id(line: &OutlineLine) -> bool {
    titles::parse_id_definition(line).is_some_and(|(id, _)| ids::has_prefix(id, "ac"))
}

fn parse_parent_section(line: &OutlineLine) -> Option<ParentSection<'_>> {
    if !line.is_section_title() {
        return None;
    }
    // The trailing empty keyword matches a heading that starts with a number, such as "1. Save".
    let parse_story_id = || {
        ids::split_leading_id(&line.text)
            .map(|(id, _)| id)
            .or(titles::parse_title_number(line, "story|user story|task|phase|step|milestone|"))
    };
    titles::parse_title_number(line, REQUIREMENT_NOUNS)
        .map(ParentSection::Requirement)
        .or_else(|| parse_story_id().map(ParentSection::Story))
}

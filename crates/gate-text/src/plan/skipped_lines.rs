//! Warns about lines that may be criteria but were not parsed as criteria.
//!
//! Invariant: each item, row, scenario or id definition before a criteria section's `max_end`, and each `AC`
//! id in the plan, is either consumed or reported. A list is reported by the line above it.

use super::sections::CriteriaSection;
use super::titles;
use crate::ids::{self, IdIndex};
use crate::outline::{LineKind, OutlineLine};
use crate::{fields, keywords};

/// Returns warnings for the `lines` whose `consumed` flag is false. A reference to one of `defined_ids`
/// outside the `sections` is not reported.
pub fn report_skipped_lines(
    lines: &[OutlineLine],
    sections: &[CriteriaSection],
    consumed: &[bool],
    defined_ids: &[&str],
) -> Vec<String> {
    let (mut list_titles, mut skipped_texts) = (Vec::new(), Vec::new());
    let id_index = std::cell::LazyCell::new(|| IdIndex::new(defined_ids));
    let mut remaining_sections = sections.iter().peekable();
    let (mut end, mut max_end) = (0, 0);
    let (mut list_title, mut follows_criterion) = (None::<&OutlineLine>, false);
    for (index, line) in lines.iter().enumerate() {
        let started_section = remaining_sections.next_if(|section| section.title == index);
        if let Some(section) = started_section {
            (max_end, list_title, follows_criterion) = (max_end.max(section.max_end), Some(line), false);
            end = if section.is_parsed { section.end } else { end };
        }
        if consumed[index] {
            (list_title, follows_criterion) = (None, true);
            continue;
        }
        let id = titles::parse_id_definition(line);
        if started_section.is_some() || (line.is_continuation && id.is_none() && line.kind != LineKind::Label)
        {
            continue;
        }
        if line.is_item_or_row() && index < max_end {
            match list_title.filter(|_| !titles::is_non_goal(line)) {
                Some(list_title) => list_titles.push(&*list_title.text),
                None => skipped_texts.push(&*line.text),
            }
            continue;
        }
        let has_body = line.end > index + 1 && lines.get(index + 1).is_some_and(|next| !next.is_continuation);
        let is_title = has_body && (line.kind == LineKind::Heading || line.get_value().is_empty());
        let is_skipped = match (id, line.kind) {
            (Some((id, _)), _)
                if ids::has_prefix(id, "ac") && id_index.find_references(id, false).known.is_empty() =>
            {
                true
            }
            _ if index < max_end && titles::is_scenario_start(line) => true,
            _ if is_title => false,
            (Some(_), _) => index < max_end,
            _ if index >= end => false,
            (_, LineKind::Heading) => true,
            (_, LineKind::Code) => false,
            // A sentence before the first criterion is an introduction and is not reported.
            (_, kind) => (follows_criterion || kind == LineKind::Label) && fields::has_content(line),
        };
        skipped_texts.extend(is_skipped.then_some(&*line.text));
        if line.is_section_title() || (line.kind == LineKind::Text && line.is_top_level()) {
            list_title = Some(line);
        } else if line.kind == LineKind::Rule {
            list_title = None;
        }
    }
    let empty_sections = sections
        .iter()
        .filter(|section| section.is_parsed && !consumed[section.title..section.end].contains(&true));
    let lists = [
        ("lists not parsed as criteria, under", list_titles),
        ("lines not parsed as criteria", skipped_texts),
        ("no criteria were found under", empty_sections.map(|section| &*lines[section.title].text).collect()),
    ];
    let warnings = lists.into_iter().filter_map(|(description, mut texts)| {
        texts.dedup_by(|left, right| std::ptr::eq(*left, *right) || left == right);
        keywords::format_warning(description, texts)
    });
    warnings.collect()
}

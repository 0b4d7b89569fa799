//! Locates a plan's sections by byte offset, for callers that edit its text.
//!
//! The outline cannot provide offsets, because it is built from preprocessed text.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag};

use super::titles;

/// Returns the lowercased source text and the byte range of each level-1 and level-2 heading in `text`.
fn find_headings(text: &str) -> Vec<(String, Range<usize>)> {
    let bom_length = text.len() - crate::strip_bom(text).len();
    let to_heading = |(event, span): (Event, Range<usize>)| {
        let span = span.start + bom_length..span.end + bom_length;
        matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. }))
            .then(|| (text[span.clone()].to_lowercase(), span))
    };
    Parser::new(&text[bom_length..]).into_offset_iter().filter_map(to_heading).collect()
}

/// Returns the byte range in `text` of the body of the first section whose lowercased heading satisfies
/// `matches_title`. Skips `# ` headings, which are document titles.
pub fn find_section_body(text: &str, matches_title: impl Fn(&str) -> bool) -> Option<Range<usize>> {
    let headings = find_headings(text);
    let index = headings.iter().position(|(title, _)| !title.starts_with("# ") && matches_title(title))?;
    Some(headings[index].1.end..headings.get(index + 1).map_or(text.len(), |(_, span)| span.start))
}

/// Splits `text` into the plan and the original draft appended to it. The draft includes its heading.
pub fn split_draft(text: &str) -> (&str, &str) {
    let heading_start = find_headings(text).into_iter().find_map(|(title, span)| {
        let title = title.trim_start_matches(|character: char| !character.is_alphabetic());
        titles::DRAFT.split('|').any(|keyword| title.starts_with(keyword)).then_some(span.start)
    });
    let marker_start = text.find("\n--- Original Design Draft").map(|offset| offset + 1);
    text.split_at(heading_start.into_iter().chain(marker_start).min().unwrap_or(text.len()))
}

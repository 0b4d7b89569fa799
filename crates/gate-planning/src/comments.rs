//! Extracts the user's inline comments from a plan. Markers inside code or HTML comments are ignored.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::Serialize;

const MARKERS: [(&str, &str); 3] = [("CMT:", "ENDCMT"), ("<cmt>", "</cmt>"), ("<comment>", "</comment>")];

#[derive(Debug, PartialEq, Serialize)]
pub struct PlanComment {
    pub id: String,
    pub line: usize,
    pub text: String,
}

/// Returns the byte ranges of the fenced blocks and code spans in `text`. Excludes indented code blocks,
/// because users indent their comments.
fn find_code_ranges(text: &str) -> Vec<Range<usize>> {
    let is_code = |event: &Event| {
        matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))))
    };
    // Masks the comment tags: a tag alone on a line starts an HTML block, which would hide a following fence.
    let masked_text = MARKERS[1..]
        .iter()
        .flat_map(|&(opener, closer)| [opener, closer])
        .fold(text.to_owned(), |text, tag| text.replace(tag, &"x".repeat(tag.len())));
    Parser::new(&masked_text)
        .into_offset_iter()
        .filter(|(event, _)| is_code(event))
        .map(|(_, span)| span)
        .collect()
}

struct CommentMarker {
    range: Range<usize>,
    /// The opening and closing delimiters, from [`MARKERS`].
    pair: (&'static str, &'static str),
    is_opening: bool,
}

fn parse_marker_at(text: &str, offset: usize) -> Option<CommentMarker> {
    let (before, rest) = text.split_at(offset);
    let matches_at_offset = |delimiter: &str| match delimiter {
        "CMT:" => {
            rest.starts_with(delimiter) && !before.ends_with(|character: char| character.is_ascii_uppercase())
        }
        "ENDCMT" => rest.starts_with(delimiter),
        tag => rest.get(..tag.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(tag)),
    };
    MARKERS.into_iter().find_map(|pair| {
        let delimiter = [pair.0, pair.1].into_iter().find(|delimiter| matches_at_offset(delimiter))?;
        Some(CommentMarker { range: offset..offset + delimiter.len(), pair, is_opening: delimiter == pair.0 })
    })
}

fn find_markers(text: &str) -> Vec<CommentMarker> {
    let (mut markers, mut code_ranges, mut offset) =
        (Vec::new(), find_code_ranges(text).into_iter().peekable(), 0);
    while let Some(next) = text[offset..].find(['<', 'C', 'E']) {
        offset += next;
        while code_ranges.next_if(|span| span.end <= offset).is_some() {}
        if let Some(span) = code_ranges.peek().filter(|span| span.start <= offset) {
            offset = span.end;
        } else if text[offset..].starts_with("<!--") {
            offset = text[offset..].find("-->").map_or(text.len(), |end| offset + end + 3);
        } else {
            let marker = parse_marker_at(text, offset);
            offset = marker.as_ref().map_or(offset + 1, |marker| marker.range.end);
            markers.extend(marker);
        }
    }
    markers
}

/// Returns `text` with its comments removed, and the non-blank comments. Fails on unbalanced markers.
pub fn extract_comments(text: &str) -> Result<(String, Vec<PlanComment>)> {
    let (mut stripped_text, mut comments) = (String::new(), Vec::new());
    let (mut markers, mut copied_end, mut line, mut counted_end) = (find_markers(text).into_iter(), 0, 1, 0);
    while let Some(CommentMarker { range: open, pair: pair @ (opener, closer), is_opening }) = markers.next()
    {
        line += text[counted_end..open.start].matches('\n').count();
        counted_end = open.start;
        ensure!(is_opening, "line {line}: `{closer}` closes no comment");
        let close = match markers.next() {
            Some(next) if next.is_opening => {
                bail!("line {line}: another comment opens before this one's `{closer}`")
            }
            Some(next) if next.pair == pair => next.range,
            _ => bail!(
                "line {line}: `{opener}` has no `{closer}`; if it is not a comment, put it in backticks"
            ),
        };
        stripped_text += &text[copied_end..open.start];
        copied_end = close.end;
        // If the comment occupies whole lines, removes their indentation and trailing newline too.
        let (before, after) = (
            stripped_text.trim_end_matches([' ', '\t']),
            text[copied_end..].trim_start_matches([' ', '\t', '\r']),
        );
        if (before.is_empty() || before.ends_with('\n')) && after.starts_with('\n') {
            copied_end = text.len() - after.len() + 1;
            stripped_text.truncate(before.len());
        }
        let comment_text = text[open.end..close.start].trim();
        if !comment_text.is_empty() {
            comments.push(PlanComment {
                id: format!("CMT-{}", comments.len() + 1),
                line,
                text: comment_text.into(),
            });
        }
    }
    Ok((stripped_text + &text[copied_end..], comments))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extracts_all_marker_styles_and_ignores_quoted_markers() {
        let quoted = "`CMT:` <!-- <cmt> -->\n```\nCMT: no ENDCMT\n```\n";
        let text = format!(
            "A CMT: why? ENDCMT\r\n  <CMT>\r\ntwo\r\n</CMT>\r\n<comment>\n```\n</comment>\n```\n</comment>\n{quoted}<cmt> </cmt>"
        );
        let (stripped_text, comments) = extract_comments(&text).unwrap();
        assert_eq!(stripped_text, format!("A \r\n{quoted}"));
        let actual: Vec<_> =
            comments.iter().map(|comment| (&*comment.id, comment.line, &*comment.text)).collect();
        assert_eq!(actual, [("CMT-1", 1, "why?"), ("CMT-2", 2, "two"), ("CMT-3", 5, "```\n</comment>\n```")]);
    }

    #[test]
    fn reports_line_number_of_malformed_comment() {
        for (text, expected_error) in [
            ("\nCMT: a", "line 2: `CMT:` has no `ENDCMT`"),
            ("<cmt>a</comment>", "line 1: `<cmt>` has no `</cmt>`"),
            ("CMT: a <cmt>b</cmt> ENDCMT", "line 1: another comment opens"),
            ("CMT: a ENDCMT\n\nENDCMT", "line 3: `ENDCMT` closes no comment"),
        ] {
            let error = extract_comments(text).unwrap_err().to_string();
            assert!(error.starts_with(expected_error), "{error}");
        }
    }

    #[test]
    fn extracts_randomly_placed_comments_and_preserves_text() {
        let mut random = fastrand::Rng::with_seed(6);
        let fragments =
            ["Café ", "- item\n", "\n## Head\n", "`<cmt>` ", "目标 ", "\n```\nENDCMT\n```\n", "a < b "];
        for _ in 0..500 {
            let (mut plain, mut commented, mut count) = (String::new(), String::new(), 0);
            for _ in 0..random.usize(..12) {
                let fragment = random.choice(fragments).unwrap();
                plain += fragment;
                commented += fragment;
                if let Some((open, close)) = random.choice(MARKERS).filter(|_| random.bool()) {
                    commented += &format!("{open}note {count}{close}");
                    count += 1;
                }
            }
            let (stripped_text, comments) = extract_comments(&commented).unwrap();
            assert!(stripped_text.split_whitespace().eq(plain.split_whitespace()), "{commented:?}");
            assert!(
                comments
                    .iter()
                    .map(|comment| comment.text.clone())
                    .eq((0..count).map(|index| format!("note {index}")))
            );
        }
    }
}

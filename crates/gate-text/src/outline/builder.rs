//! Converts Markdown parser events into plain-text outline lines.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::preprocessor::{self, CONTAINER_END_TAG, CONTAINER_START_TAG};
use super::{BLOCK_RANK, CONTAINER_RANK, LineKind, OUTER_LABEL_RANK, OutlineLine};

pub fn build_lines<'a>(
    source: &'a str,
    events: impl Iterator<Item = (Event<'a>, Range<usize>)>,
) -> Vec<OutlineLine> {
    let mut builder = LineBuilder { source, ..LineBuilder::default() };
    events.for_each(|(event, span)| builder.handle_event(event, span));
    builder.lines
}

#[derive(Default)]
struct LineBuilder<'a> {
    source: &'a str,
    lines: Vec<OutlineLine>,
    line: OutlineLine,
    list_depth: usize,
    cell_start: usize,
    /// A stack with the text to append when each open emphasis or link ends.
    closing_texts: Vec<String>,
}

impl LineBuilder<'_> {
    fn handle_event(&mut self, event: Event, span: Range<usize>) {
        if self.line.text.is_empty() && !matches!(event, Event::End(_)) {
            self.line.is_unindented |= self.source[..span.start].ends_with('\n');
        }
        match event {
            Event::Start(tag) => self.handle_start_tag(tag, span),
            Event::End(tag) => self.handle_end_tag(tag, span),
            Event::InlineHtml(html) if html.starts_with("<!--") => {}
            Event::InlineHtml(html) if matches!(&*html, "<br>" | "<br/>" | "<br />") => {
                self.line.text.push(' ')
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.line.text.push_str(&text),
            Event::Code(code) => {
                let start = self.line.text.len();
                self.line.text.extend(if code.contains('`') {
                    ["`` ", &code, " ``"]
                } else {
                    ["`", &code, "`"]
                });
                self.line.spans.get_or_insert_default().code_spans.push(start..self.line.text.len());
            }
            Event::SoftBreak | Event::HardBreak => {
                // Treats a multi-line setext heading as a paragraph followed by a rule.
                if self.line.kind == LineKind::Heading {
                    (self.line.kind, self.line.rank) = (LineKind::Text, BLOCK_RANK + self.list_depth);
                }
                self.start_line(LineKind::Text);
                self.line.is_continuation = true;
            }
            Event::Rule => {
                self.start_line(LineKind::Rule);
                self.line.rank = if self.list_depth == 0 { OUTER_LABEL_RANK } else { self.line.rank };
                self.start_line(LineKind::Text);
            }
            _ => {}
        }
    }

    fn handle_start_tag(&mut self, tag: Tag, span: Range<usize>) {
        match tag {
            Tag::Heading { .. } | Tag::Paragraph
                if self.line.kind == LineKind::Item && self.line.text.is_empty() => {}
            Tag::Heading { level, .. } => {
                self.start_line(LineKind::Heading);
                self.line.rank = level as usize;
            }
            Tag::Item => {
                self.start_line(LineKind::Item);
                self.list_depth += 1;
                let marker = self.source[span].trim_start();
                let digit_count = marker.find(|character: char| !character.is_ascii_digit()).unwrap_or(0);
                self.line.number = (digit_count > 0).then(|| marker[..digit_count].into());
            }
            Tag::TableHead => self.start_line(LineKind::TableHeader),
            Tag::TableRow => self.start_line(LineKind::Row),
            Tag::TableCell => {
                if self.line.iter_cells().next().is_some() {
                    self.line.text.push_str(" | ");
                }
                self.cell_start = self.line.text.len();
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(_)) => self.start_line(LineKind::Code),
            Tag::Emphasis | Tag::Strong => {
                let delimiter_length = if tag == Tag::Strong { 2 } else { 1 };
                let literal_delimiter = if is_literal_emphasis(self.source, &span, delimiter_length) {
                    &self.source[span.start..][..delimiter_length]
                } else {
                    ""
                };
                self.line.text.push_str(literal_delimiter);
                if self.line.text.is_empty() {
                    self.line.emphasis_length = usize::MAX;
                }
                self.closing_texts.push(literal_delimiter.to_owned());
            }
            Tag::Link { dest_url, link_type, .. } | Tag::Image { dest_url, link_type, .. } => {
                // Omits the URL of a reference link: repeating it at every use could make the output
                // quadratic.
                let is_inline = link_type == pulldown_cmark::LinkType::Inline && !dest_url.starts_with('#');
                self.closing_texts.push(if is_inline { format!(" ({dest_url})") } else { String::new() });
            }
            _ => self.start_line(LineKind::Text),
        }
    }

    fn handle_end_tag(&mut self, tag: TagEnd, span: Range<usize>) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image => {
                self.line.text.push_str(&self.closing_texts.pop().unwrap_or_default());
                if self.closing_texts.is_empty() && self.line.emphasis_length == usize::MAX {
                    self.line.emphasis_length = self.line.text.len();
                }
            }
            TagEnd::TableCell => {
                self.line.spans.get_or_insert_default().cells.push(self.cell_start..self.line.text.len())
            }
            // Treats a sentence or criterion above `---` as a paragraph followed by a rule.
            TagEnd::Heading(_)
                if self.line.kind == LineKind::Heading && is_false_setext_heading(&self.source[span]) =>
            {
                (self.line.kind, self.line.rank) = (LineKind::Text, BLOCK_RANK + self.list_depth);
                self.start_line(LineKind::Text);
            }
            // Parses HTML and indented code blocks as text, because indentation is usually accidental.
            TagEnd::HtmlBlock | TagEnd::CodeBlock if self.line.kind != LineKind::Code => {
                let block = strip_html_comments(&std::mem::take(&mut self.line.text)).replace("<li>", "\n- ");
                let tags = ["</li>", "<ul>", "</ul>", "<ol>", "</ol>"];
                let block = tags.iter().fold(block, |block, tag| block.replace(tag, ""));
                block.lines().for_each(|text| self.push_raw_line(text.trim()));
            }
            _ => {
                self.list_depth -= usize::from(tag == TagEnd::Item);
                self.start_line(LineKind::Text);
            }
        }
    }

    /// Appends `text`, one line of an HTML block or an indented code block.
    fn push_raw_line(&mut self, text: &str) {
        let line = &mut self.line;
        if let Some(title) = text.strip_prefix(CONTAINER_START_TAG) {
            (line.kind, line.rank, line.text, line.emphasis_length) =
                (LineKind::Label, CONTAINER_RANK, title.into(), title.len());
        } else if text == CONTAINER_END_TAG {
            (line.kind, line.rank) = (LineKind::Rule, CONTAINER_RANK);
        } else if let Some((number, item)) = preprocessor::parse_list_item(text) {
            (line.kind, line.number, line.text) = (LineKind::Item, number.map(Box::from), item.into());
        } else {
            line.text = text.into();
        }
        self.start_line(LineKind::Text);
    }

    /// Appends the current line to `lines` unless it is empty, and starts a new line of `kind`.
    fn start_line(&mut self, kind: LineKind) {
        let next = OutlineLine { kind, rank: BLOCK_RANK + self.list_depth, ..OutlineLine::default() };
        let mut line = std::mem::replace(&mut self.line, next);
        line.text.truncate(line.text.trim_end().len());
        if line.kind == LineKind::Code {
            line.text = if line.text.is_empty() { line.text } else { format!("```\n{}\n```", line.text) };
        } else if !line.text.is_empty() && line.iter_cells().next().is_none() {
            let prefix_length = line.text.len() - strip_checkbox(line.text.trim_start()).len();
            // A checkbox or a marker such as `a)` starts a list item even without a bullet.
            let has_item_marker =
                || !line.text[..prefix_length].trim().is_empty() || has_parenthesized_marker(&line.text);
            if line.kind == LineKind::Text && line.rank == BLOCK_RANK && has_item_marker() {
                (line.kind, line.is_continuation) = (LineKind::Item, false);
            }
            line.text.drain(..prefix_length);
            line.spans
                .iter_mut()
                .flat_map(|spans| &mut spans.code_spans)
                .for_each(|span| *span = span.start - prefix_length..span.end - prefix_length);
        }
        if line.emphasis_length == usize::MAX {
            line.emphasis_length = 0;
        }
        if !line.text.is_empty() || line.kind == LineKind::Rule {
            self.lines.push(line);
        }
    }
}

pub fn strip_checkbox(text: &str) -> &str {
    let checkboxes = ["[ ]", "[x]", "[X]", "[-]", "[~]", "☐", "☑", "✅", "⬜"];
    checkboxes.iter().find_map(|checkbox| text.strip_prefix(checkbox)).map_or(text, str::trim_start)
}

/// Whether the text above the `---` underline of `heading` ends with a period or starts with an `AC` id.
fn is_false_setext_heading(heading: &str) -> bool {
    let Some((text, _)) = heading.split_once("\n---") else { return false };
    text.ends_with('.')
        || crate::ids::split_leading_id(text).is_some_and(|(id, _)| crate::ids::has_prefix(id, "ac"))
}

/// Whether `text` starts with `a) `, `(a) ` or `(1) `, which Markdown does not parse as list markers.
fn has_parenthesized_marker(text: &str) -> bool {
    let marker = text.strip_prefix('(').unwrap_or(text).split_once(") ").map_or("", |(marker, _)| marker);
    matches!(marker.as_bytes(), [b'a'..=b'z' | b'1'..=b'9'] | [b'1'..=b'9', b'0'..=b'9'])
}

/// Whether the emphasis at `span` in `source` is part of a glob or an identifier, such as `__init__.py`.
fn is_literal_emphasis(source: &str, span: &Range<usize>, delimiter_length: usize) -> bool {
    let is_path_character = |character: char| character.is_ascii_alphanumeric() || character == '/';
    let (before, after) = (&source[..span.start], &source[span.end..]);
    let inner = source.get(span.start + delimiter_length..span.end - delimiter_length).unwrap_or("");
    let is_dunder =
        source[span.start..].starts_with("__") && inner.bytes().all(|byte| byte.is_ascii_lowercase());
    is_dunder
        || before.ends_with(is_path_character)
        || after.strip_prefix('.').unwrap_or(after).starts_with(is_path_character)
        || (inner.starts_with('/') && inner.ends_with('/'))
}

fn strip_html_comments(html: &str) -> String {
    let mut output = String::new();
    let mut rest = html;
    while let Some((before, comment)) = rest.split_once("<!--") {
        output.push_str(before);
        rest = comment.split_once("-->").map_or("", |(_, after)| after);
    }
    output + rest
}

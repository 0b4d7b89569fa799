//! Parses Markdown into an outline: a flat list of plain-text lines, each with the end index of its subtree.
//!
//! Headings, labels and list items all start subtrees, because authors use them interchangeably. The list is
//! flat so that deep nesting cannot overflow the stack.

mod builder;
mod event_stream;
mod nesting;
mod preprocessor;

use std::cell::OnceCell;
use std::ops::Range;

pub use self::builder::strip_checkbox;
pub use self::event_stream::parse_events;
pub use self::preprocessor::{normalize_newlines, strip_paste_artifacts};
use crate::keywords;

/// The rank of the title and the closing rule of a container such as `<details>`. Headings have ranks 1 to 6.
const CONTAINER_RANK: usize = 7;
/// The rank of a label whose subtree contains other labels.
const OUTER_LABEL_RANK: usize = 8;
const LABEL_RANK: usize = 9;
const BLOCK_RANK: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineKind {
    Heading,
    /// A line outside any list that is entirely bold, ends with a colon or starts with `Label:`.
    Label,
    Item,
    #[default]
    Text,
    TableHeader,
    Row,
    Code,
    Rule,
}

#[derive(Clone, Debug, Default)]
pub struct OutlineLine {
    pub kind: LineKind,
    /// The nesting level. A line's subtree contains the following lines of higher rank.
    pub rank: usize,
    /// The text without emphasis, comments or a checkbox. Code keeps its backticks.
    pub text: String,
    /// The number of an ordered list item, as written in the source.
    pub number: Option<Box<str>>,
    /// Boxed to keep `Line` small, since few lines have code spans or table cells.
    spans: Option<Box<InlineSpans>>,
    /// Whether the line continues the paragraph of the previous line.
    pub is_continuation: bool,
    /// The index of the first line after this one's subtree.
    pub end: usize,
    /// The length in bytes of the emphasized prefix of `text`.
    emphasis_length: usize,
    /// Whether the line starts in column 0, even if Markdown parses it as part of a list item.
    is_unindented: bool,
    key: OnceCell<Box<str>>,
}

/// Byte ranges within `Line::text`.
#[derive(Clone, Debug, Default)]
struct InlineSpans {
    code_spans: Vec<Range<usize>>,
    cells: Vec<Range<usize>>,
}

impl OutlineLine {
    /// Splits the line into a label and a value. A heading or an entirely bold line may have an empty value.
    pub fn split_label(&self) -> Option<(&str, &str)> {
        let text = self.text.as_str();
        match self.kind {
            LineKind::Code | LineKind::Rule => None,
            LineKind::Row | LineKind::TableHeader => text.split_once(" | "),
            _ => keywords::split_label(text).or_else(|| {
                let (emphasized, rest) = text.split_at_checked(self.emphasis_length.min(text.len()))?;
                let value_after_dash =
                    rest.trim_start().strip_prefix(['-', '–', '—']).filter(|_| !emphasized.is_empty());
                let is_title =
                    self.kind == LineKind::Heading || rest.is_empty() || text.ends_with([':', '：']);
                value_after_dash.map(|rest| (emphasized, rest.trim())).or(is_title.then_some((text, "")))
            }),
        }
    }

    /// Returns the cached comparison key of the label, or of the whole text if it is unlabeled and under 60
    /// bytes.
    pub fn get_key(&self) -> &str {
        self.key.get_or_init(|| match self.split_label() {
            Some((label, _)) => keywords::normalize_key(label).into(),
            None if self.kind != LineKind::Code && self.text.len() < 60 => {
                keywords::normalize_key(&self.text).into()
            }
            None => Box::default(),
        })
    }

    /// Whether the line's key equals `label`. Compares a prefix first, to avoid computing most keys.
    pub fn has_label(&self, label: &str) -> bool {
        let letters = self.text.trim_start_matches(|character: char| !character.is_alphabetic());
        letters.get(..label.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(label))
            && self.get_key() == label
    }

    /// Whether the line's key equals one of the `|`-separated `candidates`.
    pub fn matches_key(&self, candidates: &str) -> bool {
        keywords::matches_keyword(self.get_key(), candidates)
    }

    /// Whether the line's key starts with one of the `|`-separated `candidates`.
    pub fn has_key_prefix(&self, candidates: &str) -> bool {
        keywords::starts_with_keyword(self.get_key(), candidates)
    }

    /// Returns the text after the label, or an empty string if there is no label.
    pub fn get_value(&self) -> &str {
        self.split_label().map_or("", |(_, value)| value)
    }

    /// Yields the byte range in `text` and the content of each code span.
    pub fn iter_code_spans(&self) -> impl Iterator<Item = (&Range<usize>, &str)> {
        self.spans.iter().flat_map(|spans| &spans.code_spans).map(|span| {
            let delimiter_length = if self.text[span.start..].starts_with("`` ") { 3 } else { 1 };
            (span, &self.text[span.start + delimiter_length..span.end - delimiter_length])
        })
    }

    pub fn iter_cells(&self) -> impl Iterator<Item = &str> {
        let cells = self.spans.iter().flat_map(|spans| &spans.cells);
        cells.map(|cell| self.text.get(cell.clone()).unwrap_or("").trim())
    }

    /// Yields each cell of this row, paired with the key of its column in `header`.
    pub fn iter_named_cells(&self, header: Option<&Self>) -> impl Iterator<Item = (String, &str)> {
        let to_key = |name: &str| if name.len() < 60 { keywords::normalize_key(name) } else { String::new() };
        let column_keys = header.into_iter().flat_map(Self::iter_cells).map(to_key);
        column_keys.chain(std::iter::repeat_with(String::new)).zip(self.iter_cells())
    }

    /// Whether the first word equals one of the `|`-separated `candidates`, ignoring ASCII case.
    pub fn starts_with_word(&self, candidates: &str) -> bool {
        let first_word =
            self.text.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
        candidates.split('|').any(|word| word.eq_ignore_ascii_case(first_word))
    }

    pub fn is_section_title(&self) -> bool {
        matches!(self.kind, LineKind::Heading | LineKind::Label)
    }

    pub fn is_container_title(&self) -> bool {
        self.kind == LineKind::Label && self.rank == CONTAINER_RANK
    }

    /// Whether the markup defines the end of this line's subtree. For a label, the end is inferred.
    pub fn has_explicit_end(&self) -> bool {
        matches!(self.kind, LineKind::Heading | LineKind::Item) || self.is_container_title()
    }

    /// Whether the line is outside every list item.
    pub fn is_top_level(&self) -> bool {
        self.rank <= BLOCK_RANK
    }

    pub fn is_item_or_row(&self) -> bool {
        matches!(self.kind, LineKind::Item | LineKind::Row)
    }
}

pub fn parse_outline(text: &str) -> Vec<OutlineLine> {
    let source = preprocessor::convert_to_markdown(text);
    let source = preprocessor::strip_front_matter(&source);
    let mut lines = builder::build_lines(source, parse_events(source));
    nesting::assign_label_ranks(&mut lines);
    nesting::compute_subtree_ends(&mut lines);
    lines
}

/// Renders `first_line` followed by `lines` as plain Markdown, joining continuation lines with a space.
pub fn render_lines<'a>(
    first_line: &str,
    lines: impl IntoIterator<Item = &'a OutlineLine, IntoIter: Clone>,
) -> String {
    const MAX_INDENT_DEPTH: usize = 8;
    let lines = lines.into_iter();
    let min_rank = lines
        .clone()
        .filter(|line| line.kind == LineKind::Item)
        .map(|line| line.rank)
        .min()
        .unwrap_or(BLOCK_RANK);
    let mut output = String::with_capacity(
        first_line.len() + lines.clone().map(|line| line.text.len() + 8).sum::<usize>(),
    );
    output.push_str(first_line);
    for line in lines.filter(|line| line.kind != LineKind::Rule) {
        if line.is_continuation && line.split_label().is_none() {
            output.push(' ');
        } else {
            output.push('\n');
        }
        if line.kind == LineKind::Item {
            output.extend(std::iter::repeat_n("  ", (line.rank - min_rank).min(MAX_INDENT_DEPTH)));
            output.extend(line.number.as_deref().map_or(["-", " "], |number| [number, ". "]));
        }
        output.push_str(&line.text);
    }
    output.truncate(output.trim_end().len());
    output.replace_range(..output.len() - output.trim_start().len(), "");
    output
}

/// Returns the subtree of `lines[index]`, excluding that line.
pub fn get_descendants(lines: &[OutlineLine], index: usize) -> &[OutlineLine] {
    &lines[index + 1..lines[index].end.min(lines.len())]
}

/// Returns the indices in `range` of the lines that match `predicate`, skipping the subtree of each match.
pub fn find_outermost(
    lines: &[OutlineLine],
    range: Range<usize>,
    predicate: impl Fn(&OutlineLine) -> bool,
) -> Vec<usize> {
    let mut indices = Vec::new();
    let mut index = range.start;
    while index < range.end.min(lines.len()) {
        if predicate(&lines[index]) {
            indices.push(index);
            index = lines[index].end;
        } else {
            index += 1;
        }
    }
    indices
}

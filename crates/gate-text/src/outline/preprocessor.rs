//! Converts input to standard Markdown: line endings, terminal escapes, Jira markup and HTML section tags.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::keywords::matches_keyword;

/// Tag names that delimit a section. Any name with an underscore also does, since it cannot be HTML.
const SECTION_TAGS: &str = "details|objective|goal|context|criteria|acceptance|verification|notes|output";

const DETAILS_TAGS: [&str; 2] = ["<details>", "<details open>"];
/// Internal tags that delimit a container for `LineBuilder`. The Markdown parser emits them unchanged as
/// HTML.
pub const CONTAINER_START_TAG: &str = "<summary fold>";
pub const CONTAINER_END_TAG: &str = "<summary end>";

/// Removes byte-order marks from the start of `text` and converts its line endings to `\n`.
pub fn normalize_newlines(text: &str) -> Cow<'_, str> {
    let text = crate::strip_bom(text);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}

pub fn convert_to_markdown(text: &str) -> String {
    let source = normalize_newlines(text);
    let first_heading =
        source.lines().find(|line| line.starts_with('#') || convert_jira_heading(line).is_some());
    let is_jira = first_heading.is_some_and(|line| !line.starts_with('#'));
    let closed_tags = source.lines().filter_map(parse_closing_tag).collect();
    let mut open_tags = HashSet::new();
    let last_comment_end = source.rfind("-->").unwrap_or(0);
    let (mut output, mut fence) = (String::with_capacity(source.len() + 1), String::new());
    let (mut previous_line, mut offset) = ("", 0);
    for raw_line in source.split_terminator('\n') {
        // A formatter indents a closing tag that directly follows a list item.
        let closes_section =
            fence.is_empty() && parse_closing_tag(raw_line).is_some_and(|name| open_tags.remove(name));
        let line = strip_paste_artifacts(if closes_section { raw_line.trim_start() } else { raw_line });
        let rewritten = || match is_jira {
            _ if offset >= last_comment_end && line.starts_with("<!--") => Some(format!("\\{line}")),
            true => convert_jira_line(&line),
            false => convert_html_line(line.trim_end(), previous_line, &closed_tags)
                .or_else(|| fix_ambiguous_line(&line, previous_line)),
        };
        let rewritten = fence.is_empty().then(rewritten).flatten();
        if rewritten.is_some() {
            open_tags.extend(raw_line.trim_end().strip_prefix('<').and_then(|tag| tag.strip_suffix('>')));
        }
        let line = rewritten.as_deref().unwrap_or(&line);
        let info = line.trim().trim_start_matches(['`', '~']);
        let markers = line.trim().strip_suffix(info).unwrap_or_default();
        if fence.is_empty() && markers.len() >= 3 && !info.contains('`') {
            fence = markers.into();
        } else if info.is_empty() && markers.starts_with(&fence) {
            fence.clear();
        }
        output.extend([line, "\n"]);
        offset += raw_line.len() + 1;
        previous_line = raw_line.trim_end();
    }
    output
}

/// Returns the name of the closing tag that is all of `line`. An indented `</details>` is part of a list item.
fn parse_closing_tag(line: &str) -> Option<&str> {
    let name = line.trim().strip_prefix("</")?.strip_suffix('>')?;
    (name != "details" || line.starts_with('<')).then_some(name)
}

/// Returns the number, if any, and the text of the list item `line`.
pub fn parse_list_item(line: &str) -> Option<(Option<&str>, &str)> {
    let (marker, text) = line.split_once(' ')?;
    let number = marker.strip_suffix(['.', ')']).filter(|digits| digits.parse::<u16>().is_ok());
    (number.is_some() || matches!(marker, "-" | "*" | "+")).then_some((number, text.trim_start()))
}

/// Rewrites `line` if Markdown would hide it or merge it with `previous_line`. Otherwise returns `None`.
fn fix_ambiguous_line(line: &str, previous_line: &str) -> Option<String> {
    let list_item = parse_list_item(line.trim_start());
    let text = list_item.map_or(line, |(_, text)| text);
    if text.starts_with('[')
        && text.contains("]:")
        && (list_item.is_some() || crate::ids::split_leading_id(text).is_some())
    {
        // Escapes the colon so that `- [AC-1]: 可以登录` is not parsed as a link reference definition.
        let (label, rest) = line.split_once(']')?;
        (rest.starts_with(':') && !rest.contains("://")).then(|| format!("{label}]\\{rest}"))
    } else if line.len() > 3 && line.len() == previous_line.len() && line.bytes().all(|marker| marker == b'~')
    {
        // Removes a reStructuredText underline, which Markdown would parse as a code fence.
        Some(String::new())
    } else {
        // Inserts a blank line, because Markdown lets an ordered list interrupt a paragraph only if it starts
        // at 1.
        let follows_title = previous_line.ends_with([':', '*', '：']) && !previous_line.starts_with(' ');
        (follows_title && list_item?.0.is_some()).then(|| format!("\n{line}"))
    }
}

fn format_heading(level: &str, title: &str) -> Option<String> {
    let level = level.parse().ok().filter(|level| (1..=6).contains(level))?;
    Some(format!("{} {title}", "#".repeat(level)))
}

fn convert_jira_heading(line: &str) -> Option<String> {
    line.strip_prefix('h')?.split_once(". ").and_then(|(level, title)| format_heading(level, title))
}

/// Converts a Jira heading or list item to Markdown. The length of the `*` or `#` marker is the nesting
/// depth.
fn convert_jira_line(line: &str) -> Option<String> {
    let is_marker =
        |markers: &str| markers.len() < 9 && markers.bytes().all(|marker| b"*#".contains(&marker));
    convert_jira_heading(line).or_else(|| {
        let (markers, item) = line.trim_start().split_once(' ').filter(|(markers, _)| is_marker(markers))?;
        Some(format!("{}- {item}", "  ".repeat(markers.len() - 1)))
    })
}

/// Converts `line` if it is an HTML heading, a `<summary>` or a section tag such as `<success_criteria>`. A
/// tag that is not in `closed_tags` is a placeholder and is not converted.
fn convert_html_line(line: &str, previous_line: &str, closed_tags: &HashSet<&str>) -> Option<String> {
    let format_container_start = |title: &str| format!("\n{CONTAINER_START_TAG}{title}\n");
    let line = if DETAILS_TAGS.contains(&previous_line) && line.contains("<summary>") {
        line.trim_start()
    } else {
        line
    };
    let line = match DETAILS_TAGS.iter().find_map(|tag| line.strip_prefix(tag)) {
        Some("") => return Some(String::new()),
        rest => rest.map_or(line, str::trim_start),
    };
    let (name, rest) = line.strip_prefix('<')?.split_once('>')?;
    if rest.is_empty() {
        let section = name.trim_start_matches('/');
        let is_section_tag = closed_tags.contains(section)
            && (section.contains('_') || matches_keyword(section, SECTION_TAGS));
        return is_section_tag.then(|| {
            if name == section {
                format_container_start(&format!("{name}:"))
            } else {
                format!("\n{CONTAINER_END_TAG}\n")
            }
        });
    }
    let inner = rest.strip_suffix(&format!("</{name}>"))?;
    let title = ["<b>", "</b>", "<strong>", "</strong>", "**"]
        .iter()
        .fold(inner.to_owned(), |title, marker| title.replace(marker, ""));
    match name {
        "summary" => Some(format_container_start(title.trim())),
        _ => format_heading(name.strip_prefix('h')?, &title).map(|heading| format!("\n{heading}")),
    }
}

/// Removes ANSI escapes from `line`, and replaces non-breaking spaces and a leading `•` with ASCII.
pub fn strip_paste_artifacts(line: &str) -> Cow<'_, str> {
    if !['\x1b', '\u{a0}', '•'].into_iter().any(|marker| line.contains(marker)) {
        return line.into();
    }
    let plain = anstream::adapter::strip_str(line).to_string().replace('\u{a0}', " ");
    if plain.trim_start().starts_with('•') { plain.replacen('•', "-", 1).into() } else { plain.into() }
}

/// Removes leading YAML front matter from `source`. The parser's metadata option is unsuitable: it also
/// removes text between two later `---` rules.
pub fn strip_front_matter(source: &str) -> &str {
    let starts_with_key = |rest: &&str| {
        let key = rest.split_once(':').map_or("", |(key, _)| key);
        !key.is_empty()
            && key.chars().all(|character| character.is_ascii_lowercase() || "_-".contains(character))
    };
    let rest = source.trim_start().strip_prefix("---\n").filter(starts_with_key);
    rest.and_then(|rest| rest.split_once("\n---")).map_or(source, |(_, body)| body)
}

//! Escapes untrusted text for inline GitHub-flavored Markdown.

/// Escapes the single line `text`, so that it renders as plain text and code spans, also in a table cell.
pub fn escape_markdown(text: &str) -> String {
    // Adjacent backticks would form a longer delimiter, whose pairing differs.
    if text.contains("``") {
        return escape_plain_text(text);
    }
    let (mut escaped, mut remainder) = (String::new(), text);
    while let Some((plain_text, tail)) = remainder.split_once('`')
        && let Some((code, tail)) = tail.split_once('`')
    {
        escaped += &escape_plain_text(plain_text);
        // A pipe ends a table cell even in a code span, and only a table removes a backslash there.
        escaped += &code.split('|').map(format_code_span).collect::<Vec<_>>().join("\\|");
        remainder = tail;
    }
    escaped + escape_plain_text(remainder).as_str()
}

/// Leaves the surrounding spaces of `code` outside the span, because Markdown would strip them.
fn format_code_span(code: &str) -> String {
    match code.trim() {
        "" => code.into(),
        trimmed => code.replacen(trimmed, &format!("`{trimmed}`"), 1),
    }
}

/// Also disables GitHub's URL autolinks and `@name` mentions. Mentions ignore a backslash, so U+2060 (word
/// joiner) is inserted after `@`.
fn escape_plain_text(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        escaped.extend("\\`*_[]<>&|~#$".contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.").replace('@', "@\u{2060}")
}

#[cfg(test)]
mod tests {
    use gate_core::text::to_single_line;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::escape_markdown;

    #[test]
    fn preserves_code_spans() {
        assert_eq!(escape_markdown("`Vec<T>` in `a | b`, *not* `c"), r"`Vec<T>` in `a` \| `b`, \*not\* \`c");
    }

    #[test]
    fn escaped_markdown_parses_as_one_cell_of_text_and_code() {
        let fragments: Vec<_> =
            "\\ ` ` * _ [ ] ( ) ! <b> & amp; | ~ # $ ^ a \n \t 1. - :// www.".split(' ').collect();
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..12).map(|_| *rng.choice(&fragments).unwrap()).collect();
            let text = to_single_line(&text, 300);
            let table = format!("| {} |\n|-|\n", escape_markdown(&text));
            let parsed_text = Parser::new_ext(&table, options).filter_map(|event| match event {
                Event::Text(text) | Event::Code(text) => Some(text.into_string()),
                Event::Start(Tag::Table(_) | Tag::TableHead | Tag::TableCell) | Event::End(_) => None,
                other => panic!("{other:?} in {table}"),
            });
            let remove_backticks = |text: &str| text.replace('`', "").trim().to_owned();
            assert_eq!(
                remove_backticks(&parsed_text.collect::<String>()),
                remove_backticks(&text),
                "{table}"
            );
        }
    }
}

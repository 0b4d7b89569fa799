//! Streams Markdown parser events with bounded memory. The parser allocates a tree about ten times the size
//! of its input, so the input is parsed in windows of complete blocks.

use std::collections::VecDeque;
use std::ops::Range;

use pulldown_cmark::{Event, OffsetIter, Options, Parser, Tag};

/// In bytes. With larger windows the allocator releases its pages after each one, which causes page faults.
const WINDOW_SIZE: usize = 4 << 10;

type SpannedEvent<'a> = (Event<'a>, Range<usize>);

/// Yields each event with its byte range in `source`. A list that spans windows emits a start event in each.
pub fn parse_events(source: &str) -> impl Iterator<Item = SpannedEvent<'_>> {
    // Link reference definitions apply to the whole document, so they require a single window.
    parse_in_windows(source, if source.contains("]:") { source.len() } else { WINDOW_SIZE })
}

fn parse_in_windows(source: &str, min_window_size: usize) -> impl Iterator<Item = SpannedEvent<'_>> {
    let (mut window_start, mut next_start, mut window_size) = (0, 0, min_window_size);
    let (mut buffered_events, mut final_parser) = (VecDeque::new(), None::<OffsetIter<_>>);
    std::iter::from_fn(move || {
        loop {
            if let Some((event, span)) = buffered_events.pop_front().or_else(|| final_parser.as_mut()?.next())
            {
                return Some((event, window_start + span.start..window_start + span.end));
            }
            let rest = source.get(next_start..).filter(|_| final_parser.is_none())?;
            let line_end = rest.bytes().skip(window_size).position(|byte| byte == b'\n');
            let window = line_end.map_or(rest, |offset| &rest[..=window_size + offset]);
            let parser = Parser::new_ext(window, Options::ENABLE_TABLES).into_offset_iter();
            window_start = next_start;
            if window.len() == rest.len() {
                final_parser = Some(parser);
                continue;
            }
            // The last block may extend past `window`, so it is discarded and reparsed with the next window.
            buffered_events.extend(parser);
            let (event_count, parsed_length) = find_last_block(window, &buffered_events);
            buffered_events.truncate(event_count);
            (next_start, window_size) = (
                window_start + parsed_length,
                if parsed_length == 0 { window_size * 8 } else { min_window_size },
            );
        }
    })
}

/// Returns the index in `events` and the byte offset in `window` of the last top-level block or list item.
fn find_last_block(window: &str, events: &VecDeque<SpannedEvent>) -> (usize, usize) {
    let (mut depth, mut position) = (0, (0, 0));
    for (index, (event, span)) in events.iter().enumerate() {
        let is_outermost = depth == 0 || (depth == 1 && matches!(event, Event::Start(Tag::Item)));
        if is_outermost && window[..span.start].ends_with('\n') {
            position = (index, span.start);
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    position
}

#[cfg(test)]
mod tests {
    use super::parse_in_windows;
    use crate::outline::builder::build_lines;

    #[test]
    fn window_size_does_not_affect_parsed_lines() {
        let fragments = "# T\n;text *é\n;- a `b`\n;  - c\n;7. d\n;\n;\n;```\n;    e\n;> f\n;| g | h |\n;|-|-|\n;---\n;<!--\n;-->\n;**L:** x\n;\t- i\n";
        let (fragments, mut random): (Vec<_>, _) =
            (fragments.split(';').collect(), fastrand::Rng::with_seed(7));
        for _ in 0..3000 {
            let text: String = (0..20).map(|_| *random.choice(&fragments).unwrap()).collect();
            let parse =
                |window_size| format!("{:?}", build_lines(&text, parse_in_windows(&text, window_size)));
            assert_eq!(parse(random.usize(1..30)), parse(text.len()), "{text:?}");
        }
    }
}

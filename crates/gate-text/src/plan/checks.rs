//! Extracts shell commands from `Check:` lines.

use crate::outline::OutlineLine;

/// Returns the code spans in `line` that follow a `Check:` label and are separated by commas or "and".
pub fn parse_commands(line: &OutlineLine) -> Vec<String> {
    let (mut commands, mut previous_end, mut is_command) = (Vec::new(), 0, false);
    for (span, code) in line.iter_code_spans() {
        let preceding_text = line.text[previous_end..span.start].trim().to_lowercase();
        is_command = ends_with_check_label(&preceding_text)
            || (is_command && matches!(&*preceding_text, "," | "and" | ", and"));
        let is_placeholder = code.trim().is_empty() || (code.starts_with('<') && code.ends_with('>'));
        commands.extend((is_command && !is_placeholder).then(|| code.trim().to_owned()));
        previous_end = span.end;
    }
    commands
}

/// Whether `text` ends with a `check:` label that starts a line or a sentence. "Health check:" does not
/// match.
fn ends_with_check_label(text: &str) -> bool {
    let label = text.strip_suffix([':', '：']).map(|label| label.trim_end_matches('s'));
    let before = label.and_then(|label| label.strip_suffix("check")).map(str::trim_end);
    before.is_some_and(|before| {
        before.is_empty()
            || before.ends_with(['.', '。', ';', '(', '|', '—', '–', '-']) && !text.contains("-check")
    })
}

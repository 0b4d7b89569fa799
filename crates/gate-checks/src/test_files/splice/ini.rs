//! Finds the runner settings in `setup.cfg`, `tox.ini` and `.npmrc`.

use std::ops::Range;

use gate_core::text::is_listed;

use super::outline::{END_OF_FILE, Outline};

const RUNNER_SECTIONS: &str = "pytest coverage nosetests";
/// The keys of tox's environments that are not dependencies.
const TOX_KEYS: &str = "commands commands_pre commands_post setenv set_env changedir change_dir ignore_errors \
    ignore_outcome platform";
/// The keys of `.npmrc` that change how a script runs.
const NPM_KEYS: &str =
    "script-shell node-options ignore-scripts if-present shell-emulator workspace workspaces";

/// Splits `text` into statements. Each is a line with the indented lines that follow it, without trailing
/// whitespace. A line that ends in a backslash is continued too.
pub fn split_statements(text: &str) -> Vec<Range<usize>> {
    let (mut statements, mut offset, mut is_continued) = (Vec::<Range<usize>>::new(), 0, false);
    for line in text.split_inclusive('\n') {
        let content = line.trim_end();
        let is_ignored = content.is_empty() || content.starts_with(['#', ';']);
        match statements.last_mut() {
            _ if is_ignored => {}
            Some(last) if is_continued || content.starts_with([' ', '\t']) => {
                last.end = offset + content.len()
            }
            _ => statements.push(offset..offset + content.len()),
        }
        is_continued = !is_ignored && content.ends_with('\\');
        offset += line.len();
    }
    statements
}

/// The sections of `tools` are runner settings too.
pub fn add_regions(outline: &mut Outline, text: &str, tools: &[&str]) {
    let statements = split_statements(text);
    let is_header = |range: &Range<usize>| text[range.clone()].trim_start().starts_with('[');
    for section in statements.chunk_by(|_, next| !is_header(next)) {
        let header = Some(text[section[0].clone()].trim_start()).filter(|_| is_header(&section[0]));
        let name = header.and_then(|header| header[1..].split(']').next()).unwrap_or_default().trim();
        let tool = name.trim_start_matches("tool:").split([':', '-', '.']).next().unwrap_or_default();
        let end = section[section.len() - 1].end;
        if is_listed(RUNNER_SECTIONS, tool) || (tools.contains(&tool) && tool != "tox") {
            outline.add_region(name, END_OF_FILE, section[0].start..end);
            continue;
        }
        outline.add_anchor(name, text[end..].find('\n').map_or(text.len(), |index| end + index) + 1);
        if header.is_none() {
            // `.npmrc` has no sections and no continuation lines, so an indented line is a setting.
            let mut offset = 0;
            for line in text[..end].split_inclusive('\n') {
                let key = get_key(line).replace('_', "-");
                if is_listed(NPM_KEYS, &key) {
                    outline.add_region(&key, END_OF_FILE, offset..offset + line.trim_end().len());
                }
                offset += line.len();
            }
        }
        for range in section.iter().filter(|_| tool == "testenv") {
            let key = get_key(&text[range.clone()]);
            if is_listed(TOX_KEYS, &key) {
                outline.add_region(&format!("{name} {key}"), name, range.clone());
            }
        }
    }
}

fn get_key(statement: &str) -> String {
    let key = statement.split(['=', ':']).next().unwrap_or_default();
    key.trim().trim_matches(['"', '\'']).trim_end_matches("[]").to_lowercase()
}

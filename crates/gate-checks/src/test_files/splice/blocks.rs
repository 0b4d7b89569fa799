//! Finds the runner settings in build scripts, as bracketed blocks with a known head. A setting that is
//! computed or stored elsewhere is not found.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::outline::{END_OF_FILE, Outline};

const STRINGS: &str = r#""(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|`[^`]*`"#;

fn compile_tokenizer(comments: &str, head: &str) -> Regex {
    Regex::new(&format!(r"(?m)(?<head>{head})|{STRINGS}|{comments}|[(){{}}]")).unwrap()
}

/// Lists each block whose head `tokenizer` matches outside strings, comments and other such blocks. A head
/// ends with the opening bracket. Returns `None` if a block is not closed.
fn find_blocks(text: &str, tokenizer: &Regex) -> Option<Vec<Range<usize>>> {
    let (mut blocks, mut open_start, mut depth) = (Vec::new(), None, 0);
    for captures in tokenizer.captures_iter(text) {
        let token = captures.get_match();
        if captures.name("head").is_some() {
            open_start.get_or_insert(token.start());
            depth += 1;
        } else if let Some(start) = open_start {
            depth += i32::from(matches!(token.as_str(), "(" | "{"))
                - i32::from(matches!(token.as_str(), ")" | "}"));
            if depth == 0 {
                blocks.push(start..token.end());
                open_start = None;
            }
        }
    }
    open_start.is_none().then_some(blocks)
}

pub fn add_gradle_regions(outline: &mut Outline, text: &str) -> Option<()> {
    // An indented `test {` may be a source set, so only the blocks at the top level are matched.
    static TOKENIZER: LazyLock<Regex> = LazyLock::new(|| {
        let task =
            r#"(tasks\.)?test|tasks\.(named|getByName|withType)(<Test>)?(\((['"]test['"]|Test[\w:.]*)\))?"#;
        compile_tokenizer(r"//.*|/\*(?s:.*?)\*/", &format!(r"^({task})(\.configure(Each)?)?\s*\{{"))
    });
    let blocks = find_blocks(text, &TOKENIZER)?;
    blocks.into_iter().for_each(|range| outline.add_region("test", END_OF_FILE, range));
    static PROPERTY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(tasks\.)?test\.(enabled|ignoreFailures|exclude)\b[^{\n]*$").unwrap()
    });
    PROPERTY.find_iter(text).for_each(|line| outline.add_region("property", END_OF_FILE, line.range()));
    Some(())
}

pub fn add_vite_regions(outline: &mut Outline, text: &str) -> Option<()> {
    static TOKENIZER: LazyLock<Regex> =
        LazyLock::new(|| compile_tokenizer(r"//.*|/\*(?s:.*?)\*/", r#"(\btest|"test"|'test')\s*:\s*\{"#));
    static CONFIG_START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(defineConfig\(|export default|module\.exports\s*=)\s*\{").unwrap());
    if let Some(start) = CONFIG_START.find(text) {
        outline.add_anchor("config", start.end());
    }
    for range in find_blocks(text, &TOKENIZER)? {
        // A block without its comma could not be inserted before another property.
        let has_comma = text[range.end..].starts_with(',');
        outline.add_region(
            "test",
            if has_comma { "config" } else { "none" },
            range.start..range.end + usize::from(has_comma),
        );
    }
    Some(())
}

pub fn add_cmake_regions(outline: &mut Outline, text: &str) -> Option<()> {
    static TOKENIZER: LazyLock<Regex> =
        LazyLock::new(|| compile_tokenizer("#.*", r"\b(?i:add_test|set_tests_properties)\s*\("));
    let blocks = find_blocks(text, &TOKENIZER)?;
    blocks.into_iter().for_each(|range| outline.add_region("test", END_OF_FILE, range));
    Some(())
}

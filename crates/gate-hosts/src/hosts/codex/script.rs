//! Finds the `update_plan` calls in a script of Codex's JavaScript tool. The transcript has only the
//! script's source, and no record of the calls that it made.

use gate_core::hook::HostTask;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::CstRootNode;
use regex::Regex;

use crate::json::RawObject;
use crate::tools;

/// Matches the start of a call or a parenthesis. Also matches strings and comments, which hide both.
const TOKEN_PATTERN: &str = r#"(?sx)
    "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `(?:\\.|[^`\\])*` | //[^\n]* | /\*.*?\*/
    | \btools\s*\.\s*update_plan\s*\( | [()]"#;
const MISSING_TOOL_ERROR: &str = "TypeError: tools.update_plan is not a function";
const UNKNOWN_LIST_ERROR: &str =
    "the argument of the last `tools.update_plan` call is computed; call it again with a literal object";

/// Returns the task list after the transcript item `payload`, or `None` if the item does not change it.
pub fn parse_task_list(payload: &RawObject) -> Option<Result<Vec<HostTask>, String>> {
    if payload.has_string("type", "custom_tool_call_output") {
        // The tool is disabled in this session, so the preceding call had no effect.
        return payload.get_value("output")?.get().contains(MISSING_TOOL_ERROR).then(|| Ok(Vec::new()));
    }
    let source = payload.get_string("input").filter(|_| payload.has_string("name", "exec"))?;
    let argument = find_last_argument(&source)?;
    Some(parse_literal(argument).ok_or_else(|| UNKNOWN_LIST_ERROR.to_owned()))
}

/// Returns the text between the parentheses of the last `tools.update_plan` call in `source`.
fn find_last_argument(source: &str) -> Option<&str> {
    let (mut argument, mut argument_start, mut depth) = (None, 0, 0usize);
    for token in Regex::new(TOKEN_PATTERN).expect("`TOKEN_PATTERN` must be valid").find_iter(source) {
        match token.as_str() {
            text if text.starts_with("tools") => (argument_start, depth) = (token.end(), 1),
            "(" if depth > 0 => depth += 1,
            ")" if depth == 1 => (argument, depth) = (Some(&source[argument_start..token.start()]), 0),
            ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    argument
}

/// The default options accept unquoted keys, single quotes, comments and trailing commas.
fn parse_literal(argument: &str) -> Option<Vec<HostTask>> {
    let text = argument.trim_end().trim_end_matches(',');
    let value = CstRootNode::parse(text, &ParseOptions::default()).ok()?.to_serde_value()?;
    tools::parse_task_array(&serde_json::from_str(&value.to_string()).ok()?, "plan", "step")
}

//! Scans the quotes and brackets of a JSON payload before it is parsed.

use std::borrow::Cow;
use std::ops::Range;

/// The keys under which a file tool passes file content. The gates read it only through
/// [`crate::predict_edited_content`], which parses the original payload.
const CONTENT_KEYS: [&[u8]; 7] =
    [b"content", b"old_string", b"new_string", b"new_source", b"file_text", b"old_str", b"new_str"];
const LARGE_STRING_BYTES: usize = 16 << 10;

pub struct PrescannedJson<'a> {
    /// The maximum nesting depth. `serde_json` applies no depth limit inside a `RawValue`.
    pub max_depth: usize,
    /// The input with each large string under one of [`CONTENT_KEYS`] emptied. Parsing such a string
    /// takes longer than the rest of the tool call.
    pub reduced_json: Cow<'a, [u8]>,
}

/// Returns the byte range between the quotes of each terminated string in `json`.
fn find_strings(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_escaped =
        |offset: usize| json[..offset].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let mut quote_offsets = memchr::memchr_iter(b'"', json).filter(move |offset| !is_escaped(*offset));
    std::iter::from_fn(move || Some(quote_offsets.next()? + 1..quote_offsets.next()?))
}

pub fn prescan_json(json: &[u8]) -> PrescannedJson<'_> {
    let (mut depth, mut max_depth) = (0usize, 0);
    let (mut reduced_prefix, mut copied_length, mut previous_string) = (Vec::new(), 0, 0..0);
    for string in find_strings(json).chain(std::iter::once(json.len()..json.len())) {
        let separator = &json[previous_string.end..string.start];
        for byte in separator {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            max_depth = max_depth.max(depth);
        }
        let is_value = || separator.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(b"\":\"");
        if string.len() >= LARGE_STRING_BYTES && CONTENT_KEYS.contains(&&json[previous_string]) && is_value()
        {
            reduced_prefix.extend_from_slice(&json[copied_length..string.start]);
            copied_length = string.end;
        }
        previous_string = string;
    }
    let suffix = &json[copied_length..];
    let reduced_json =
        if copied_length == 0 { json.into() } else { [&reduced_prefix, suffix].concat().into() };
    PrescannedJson { max_depth, reduced_json }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn generate_value(random: &mut fastrand::Rng, max_depth: usize) -> Value {
        let length = random.usize(..4);
        match random.usize(..if max_depth == 0 { 2 } else { 4 }) {
            0 => json!("content"),
            1 => {
                let text: String =
                    (0..8).filter_map(|_| random.choice(['"', '\\', '[', '}', ':', 'é'])).collect();
                json!(text.repeat([1, LARGE_STRING_BYTES / 8][length % 2]))
            }
            2 => (0..length).map(|_| generate_value(random, max_depth - 1)).collect(),
            _ => (["content", "command", "new_string"][..length].iter())
                .map(|key| (*key, generate_value(random, max_depth - 1)))
                .collect(),
        }
    }

    /// Empties the large content strings in `value`, and returns its depth.
    fn reduce_value(value: &mut Value) -> usize {
        let children: Vec<_> = match value {
            Value::Array(elements) => elements.iter_mut().collect(),
            Value::Object(entries) => {
                for (key, value) in entries.iter_mut() {
                    if key != "command" && value.as_str().is_some_and(|text| text.len() >= LARGE_STRING_BYTES)
                    {
                        *value = json!("");
                    }
                }
                entries.values_mut().collect()
            }
            _ => return 0,
        };
        1 + children.into_iter().map(reduce_value).max().unwrap_or(0)
    }

    #[test]
    fn prescan_json_matches_parser_on_random_values() {
        let (mut random, mut reduced_count) = (fastrand::Rng::with_seed(1), 0);
        for index in 0..200 {
            let mut expected = generate_value(&mut random, 3);
            let json = if index % 2 == 0 { format!("{expected}") } else { format!("{expected:#}") };
            let actual = prescan_json(json.as_bytes());
            assert_eq!(actual.max_depth, reduce_value(&mut expected));
            assert_eq!(serde_json::from_slice::<Value>(&actual.reduced_json).unwrap(), expected);
            reduced_count += usize::from(actual.reduced_json.len() < json.len());
        }
        assert!(reduced_count > 10);
    }
}

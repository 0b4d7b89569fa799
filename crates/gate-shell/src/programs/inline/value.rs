//! The abstract value of a script expression: a set of possible strings.

use crate::paths::join_path;
use crate::unknown::UNKNOWN_TEXT;

/// A value that exceeds either of these limits becomes unknown.
const MAX_STRING_COUNT: usize = 64;
pub const MAX_STRING_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub struct ScriptValue<'a> {
    /// The possible strings, or the elements if `is_list`. Empty if the value is unknown.
    pub strings: Vec<String>,
    pub is_list: bool,
    pub is_path: bool,
    /// Set if the value is a parameter of the function being defined.
    pub parameter_index: Option<usize>,
    /// The module or member that the value refers to, or its keyword if it is a keyword argument.
    pub name: &'a str,
}

impl ScriptValue<'_> {
    pub fn from_strings(strings: Vec<String>) -> Self {
        let is_within_limits =
            strings.len() <= MAX_STRING_COUNT && strings.iter().all(|text| text.len() <= MAX_STRING_BYTES);
        Self { strings: if is_within_limits { strings } else { Vec::new() }, ..Self::default() }
    }

    pub fn to_strings_or_unknown(&self) -> Vec<String> {
        if self.strings.is_empty() { vec![UNKNOWN_TEXT.into()] } else { self.strings.clone() }
    }

    pub fn combine_with(&self, other: &Self, operation: fn(&str, &str) -> String) -> Self {
        let (left, right) = (self.to_strings_or_unknown(), other.to_strings_or_unknown());
        let pairs = left.iter().flat_map(|left| right.iter().map(move |right| operation(left, right)));
        Self { is_path: self.is_path, ..Self::from_strings(pairs.take(MAX_STRING_COUNT + 1).collect()) }
    }
}

pub fn concatenate_strings(left: &str, right: &str) -> String {
    [left, right].concat()
}

pub fn join_path_values(left: &str, right: &str) -> String {
    if right.starts_with(UNKNOWN_TEXT) && left.starts_with(UNKNOWN_TEXT) {
        UNKNOWN_TEXT.into()
    } else {
        join_path(left, right)
    }
}

/// Substitutes `item` for one `%s`, `%d` or `{}` placeholder in `format`.
pub fn substitute_placeholder(format: &str, item: &str) -> String {
    ["%s", "%d", "{}"]
        .into_iter()
        .find(|placeholder| format.contains(placeholder))
        .map_or(UNKNOWN_TEXT.into(), |placeholder| format.replacen(placeholder, item, 1))
}

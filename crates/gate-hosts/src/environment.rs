//! Reads environment variables through a lookup function, which tests can replace.

/// Returns the value of an environment variable, given its name.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn get_nonempty_variable(get_variable: VariableLookup, name: &str) -> Option<String> {
    get_variable(name).filter(|value| !value.is_empty())
}

//! Splits a program's arguments into options and operands, following getopt and git conventions.
//!
//! Option names are passed as space-separated lists, such as `"-t --target-directory"`. In `valued_options`,
//! a trailing `?`, as in `-i?`, marks an option that accepts only an attached value.

#[derive(Default)]
pub struct ParsedArgs<'a> {
    pub arguments: &'a [String],
    options: Vec<(OptionName<'a>, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
    /// The number of operands before `--`, if it is present.
    pub separator_index: Option<usize>,
}

#[derive(Clone, Copy)]
enum OptionName<'a> {
    Short(&'a str),
    Long(&'a str),
}

impl OptionName<'_> {
    /// Returns whether `names` contains this option. A long option may be abbreviated, except at a hyphen,
    /// where the prefix would be a different option.
    fn is_listed_in(self, names: &str) -> bool {
        names.split(' ').any(|name| match self {
            Self::Short(letter) => name.strip_prefix('-') == Some(letter),
            Self::Long(prefix) => name
                .strip_prefix(prefix)
                .is_some_and(|rest| rest.is_empty() || (prefix.len() > 3 && !rest.starts_with('-'))),
        })
    }
}

impl<'a> ParsedArgs<'a> {
    pub fn parse_arguments(arguments: &'a [String], valued_options: &str) -> Self {
        Self::split_arguments(arguments, valued_options, false)
    }

    /// Parses options up to the first operand, and treats the remaining `arguments` as operands.
    pub fn parse_leading_options(arguments: &'a [String], valued_options: &str) -> Self {
        Self::split_arguments(arguments, valued_options, true)
    }

    fn split_arguments(arguments: &'a [String], valued_options: &str, stops_at_operand: bool) -> Self {
        let mut args = Self { arguments, ..Self::default() };
        let mut remaining = arguments.iter().map(String::as_str);
        while let Some(argument) = remaining.next() {
            if argument == "--" {
                args.separator_index = Some(args.operands.len());
                break;
            } else if argument.starts_with("--") {
                let (name, value) =
                    argument.split_once('=').map_or((argument, None), |(name, value)| (name, Some(value)));
                let name = OptionName::Long(name);
                args.options.push((
                    name,
                    value.or_else(|| name.is_listed_in(valued_options).then(|| remaining.next())?),
                ));
            } else if argument.len() > 1 && argument.starts_with('-') {
                args.parse_short_options(&argument[1..], valued_options, &mut remaining);
            } else {
                args.operands.push(argument);
                if stops_at_operand {
                    break;
                }
            }
        }
        args.operands.extend(remaining);
        args
    }

    fn parse_short_options(
        &mut self,
        letters: &'a str,
        valued_options: &str,
        remaining: &mut impl Iterator<Item = &'a str>,
    ) {
        for (offset, letter) in letters.char_indices() {
            let (letter, rest) = letters[offset..].split_at(letter.len_utf8());
            let attached = Some(rest).filter(|rest| !rest.is_empty());
            match valued_options.split(' ').find_map(|name| {
                name.strip_prefix('-')?.strip_prefix(letter).filter(|suffix| suffix.len() < 2)
            }) {
                Some("") => {
                    return self
                        .options
                        .push((OptionName::Short(letter), attached.or_else(|| remaining.next())));
                }
                Some(_) => return self.options.push((OptionName::Short(letter), attached)),
                None => self.options.push((OptionName::Short(letter), None)),
            }
        }
    }

    pub fn has_option(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| name.is_listed_in(names))
    }

    pub fn has_only_options(&self, names: &str) -> bool {
        self.options.iter().all(|(name, _)| name.is_listed_in(names))
    }

    pub fn get_values(&self, names: &str) -> Vec<&'a str> {
        self.options
            .iter()
            .filter(|(name, _)| name.is_listed_in(names))
            .filter_map(|(_, value)| *value)
            .collect()
    }

    pub fn get_value(&self, names: &str) -> Option<&'a str> {
        self.get_values(names).pop()
    }

    pub fn get_first_operand(&self) -> Option<&'a str> {
        self.operands.first().copied()
    }

    pub fn get_operands_from(&self, index: usize) -> &[&'a str] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// Returns the raw arguments from operand `index` onwards. Requires `parse_leading_options`.
    pub fn get_arguments_from(&self, index: usize) -> &'a [String] {
        &self.arguments[self.arguments.len() - self.get_operands_from(index).len()..]
    }
}

//! Expands a word as bash does: braces, tilde, parameters, substitutions, splitting and globs.

use std::mem::take;

use brush_parser::ast::{ArithmeticExpr, ArithmeticTarget, BinaryOperator};
use brush_parser::word::{
    Parameter, ParameterExpr as Expr, SpecialParameter, SubstringMatchKind, WordPiece, WordPieceWithSource,
    {self},
};

use crate::pattern;
use crate::preprocessor::{PLACEHOLDER_PREFIX, SourceFragment, build_parser_options};
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};

#[derive(Default)]
struct ExpandedField {
    text: String,
    /// The value of `text` as a glob, with quoted characters escaped.
    glob: String,
    is_glob: bool,
}

#[derive(Default)]
struct FieldBuilder {
    completed: Vec<ExpandedField>,
    current: Option<ExpandedField>,
    /// The `IFS` characters that split unquoted values. Empty if field splitting is disabled.
    separators: String,
}

impl FieldBuilder {
    fn push_text(&mut self, text: &str, is_quoted: bool) {
        let field = self.current.get_or_insert_default();
        field.text += text;
        field.glob += &pattern::escape_glob(text, is_quoted);
        field.is_glob |= !is_quoted && pattern::is_glob(text);
    }

    fn finish_field(&mut self) {
        self.completed.extend(self.current.take());
    }

    fn push_value(&mut self, value: &str, is_quoted: bool) {
        if is_quoted {
            return self.push_text(value, true);
        }
        let separators = take(&mut self.separators);
        for (index, part) in value.split(|character| separators.contains(character)).enumerate() {
            if index > 0 {
                self.finish_field();
            }
            if !part.is_empty() {
                self.push_text(part, false);
            }
        }
        self.separators = separators;
    }
}

fn is_literal_word(word: &str) -> bool {
    !word.contains(['$', '\'', '"', '\\', '*', '?', '[', '{', '~'])
}

impl Shell<'_> {
    /// Expands `word` into arguments, with field splitting and pathname expansion.
    pub fn expand_to_fields(&mut self, word: &str) -> Vec<String> {
        if is_literal_word(word) {
            self.charge_work(word.len());
            return vec![word.to_owned()];
        }
        let separators =
            self.get_assigned_value("IFS").filter(|value| value.len() < 16).unwrap_or(" \t\n").to_owned();
        let mut fields = FieldBuilder { separators, ..FieldBuilder::default() };
        for word in self.expand_braces(word) {
            self.expand_word(&word, false, &mut fields);
            fields.finish_field();
        }
        let expand_pathname =
            |field: ExpandedField| match field.is_glob.then(|| self.expand_glob(&field.glob)) {
                Some(names) if !names.is_empty() => names,
                _ => vec![field.text],
            };
        fields.completed.into_iter().flat_map(expand_pathname).collect()
    }

    fn expand_without_splitting(&mut self, word: &str, select_text: fn(ExpandedField) -> String) -> String {
        let mut fields = FieldBuilder::default();
        self.expand_word(word, false, &mut fields);
        fields.finish_field();
        fields.completed.into_iter().map(select_text).collect::<Vec<_>>().join(" ")
    }

    /// Expands `word` without field splitting or pathname expansion.
    pub fn expand_to_string(&mut self, word: &str) -> String {
        self.expand_without_splitting(word, |field| field.text)
    }

    pub fn expand_to_pattern(&mut self, word: &str) -> String {
        self.expand_without_splitting(word, |field| field.glob)
    }

    fn expand_word(&mut self, mut word: &str, is_quoted: bool, builder: &mut FieldBuilder) {
        if !self.charge_work(word.len()) {
            return;
        }
        if let Some(rest) = word.strip_prefix('~').filter(|_| !is_quoted) {
            let (user, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let name = [("", "HOME"), ("+", "PWD"), ("-", "OLDPWD")]
                .into_iter()
                .find(|(tilde_suffix, _)| *tilde_suffix == user);
            if let Some((_, name)) = name {
                builder.push_text(&self.get_variable(name).unwrap_or(UNKNOWN_TEXT.into()), true);
                word = path;
            }
        }
        let single_quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
        if let Some(text) = single_quoted.filter(|text| !text.contains('\'')) {
            builder.push_text(text, true);
        } else if !word.contains(['$', '\'', '"', '\\']) {
            builder.push_text(word, is_quoted);
        } else if let Ok(pieces) = word::parse(word, &build_parser_options()) {
            self.expand_pieces(&pieces, is_quoted, builder);
        } else {
            self.emit_unknown();
            builder.push_text(UNKNOWN_TEXT, true);
        }
    }

    fn expand_pieces(&mut self, pieces: &[WordPieceWithSource], is_quoted: bool, builder: &mut FieldBuilder) {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) => builder.push_text(text, is_quoted),
                WordPiece::SingleQuotedText(text) => builder.push_text(text, true),
                WordPiece::EscapeSequence(text) => builder.push_text(&text[1..], true),
                WordPiece::DoubleQuotedSequence(inner) if inner.is_empty() => builder.push_text("", true),
                WordPiece::DoubleQuotedSequence(inner) => self.expand_pieces(inner, true, builder),
                WordPiece::ParameterExpansion(expression) => {
                    self.expand_parameter(expression, is_quoted, builder)
                }
                _ => builder.push_text(UNKNOWN_TEXT, true),
            }
        }
    }

    fn expand_fragment(&mut self, fragment: &SourceFragment, is_quoted: bool, builder: &mut FieldBuilder) {
        let capture_lines = |shell: &mut Self, lines| {
            shell.capture_output(true, |shell| {
                shell.run_nested(|shell| shell.run_subshell(|shell| shell.run_lines(lines)))
            })
        };
        match fragment {
            SourceFragment::Literal(text) if self.charge_work(text.len()) => builder.push_text(text, true),
            SourceFragment::Literal(_) => {}
            SourceFragment::ExpandingHeredoc(word) => self.expand_word(word, true, builder),
            SourceFragment::Parameter(word) => {
                self.run_nested(|shell| shell.expand_word(word, is_quoted, builder))
            }
            SourceFragment::NestedCase(line) => self.run_lines(std::slice::from_ref(line)),
            SourceFragment::CommandSubstitution(lines) => {
                builder.push_value(capture_lines(self, lines).trim_end_matches('\n'), is_quoted)
            }
            SourceFragment::ProcessSubstitution(lines) => {
                let text = capture_lines(self, lines);
                let name = format!("/dev/fd/{}", 63 + self.virtual_files.len());
                self.set_virtual_text(&name, text);
                builder.push_text(&name, true);
            }
            SourceFragment::Arithmetic(word) => self.run_nested(|shell| {
                let expression = shell.expand_to_string(word);
                builder.push_text(
                    &shell
                        .evaluate_arithmetic(&expression)
                        .map_or(UNKNOWN_TEXT.into(), |number| number.to_string()),
                    true,
                );
            }),
            SourceFragment::Pattern(glob) => {
                let field = builder.current.get_or_insert_default();
                field.text += UNKNOWN_TEXT;
                field.glob += glob;
                field.is_glob = true;
            }
        }
    }

    /// Returns the values of `parameter`, or `None` if they are unknown.
    fn look_up_parameter(&mut self, parameter: &Parameter) -> Option<Vec<String>> {
        let get_element = |shell: &Self, name: &str, index: usize| {
            Some(shell.get_variable_values(name)?.get(index).cloned().into_iter().collect())
        };
        let values = match parameter {
            Parameter::Named(name) => get_element(self, name, 0),
            Parameter::Positional(number) => get_element(self, "@", (*number as usize).checked_sub(1)?),
            Parameter::NamedWithIndex { name, index } => {
                let index = self.expand_to_string(index);
                let keyed_element = get_element(self, &format!("{name}[{index}]"), 0);
                keyed_element.or_else(|| {
                    index
                        .parse()
                        .map_or(Some(vec![UNKNOWN_TEXT.into()]), |index| get_element(self, name, index))
                })
            }
            Parameter::NamedWithAllIndices { name, .. } => Some(self.get_variable_values(name)?.to_vec()),
            Parameter::Special(SpecialParameter::AllPositionalParameters { .. }) => {
                Some(self.get_variable_values("@")?.to_vec())
            }
            Parameter::Special(SpecialParameter::ShellName) => get_element(self, "0", 0),
            Parameter::Special(_) => None,
        }?;
        self.charge_work(values.iter().map(|value| value.len() + 8).sum()).then_some(values)
    }

    fn expand_parameter(&mut self, expression: &Expr, is_quoted: bool, builder: &mut FieldBuilder) {
        if let Expr::Parameter { parameter: Parameter::Named(name), .. } = expression
            && let Some(index) =
                name.strip_prefix(PLACEHOLDER_PREFIX).and_then(|index| index.parse::<usize>().ok())
            && let Some(fragment) = self.fragments.get(index).cloned()
        {
            return self.expand_fragment(&fragment, is_quoted, builder);
        }
        let values = self.evaluate_parameter(expression).unwrap_or_else(|| vec![UNKNOWN_TEXT.into()]);
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                builder.finish_field();
            }
            builder.push_value(value, is_quoted);
        }
    }

    fn evaluate_parameter(&mut self, expression: &Expr) -> Option<Vec<String>> {
        let has_nonempty_value = |values: &Vec<String>| values.iter().any(|value| !value.is_empty());
        let value = match expression {
            Expr::Parameter {
                parameter: parameter @ (Parameter::Named(_) | Parameter::Positional(_)),
                indirect: false,
            } => self.look_up_parameter(parameter)?.concat(),
            Expr::Parameter { parameter, indirect: false }
            | Expr::IndicateErrorIfNullOrUnset { parameter, indirect: false, .. } => {
                return self.look_up_parameter(parameter);
            }
            Expr::Parameter { parameter, indirect: true } => {
                let name = self.look_up_parameter(parameter)?.concat();
                self.look_up_parameter(&Parameter::Named(as_known_text(&name)?.to_owned()))?.concat()
            }
            Expr::UseDefaultValues { parameter, default_value, indirect: false, .. }
            | Expr::AssignDefaultValues { parameter, default_value, indirect: false, .. } => {
                if let Some(values) = self.look_up_parameter(parameter).filter(has_nonempty_value) {
                    return Some(values);
                }
                let value = self.expand_to_string(default_value.as_deref().unwrap_or_default());
                if let (Expr::AssignDefaultValues { .. }, Parameter::Named(name)) = (expression, parameter) {
                    self.set_variable(name, &value);
                }
                value
            }
            Expr::UseAlternativeValue { parameter, alternative_value, indirect: false, .. } => {
                let value = self.expand_to_string(alternative_value.as_deref().unwrap_or_default());
                if has_nonempty_value(&self.look_up_parameter(parameter)?) { value } else { String::new() }
            }
            Expr::RemoveSmallestSuffixPattern { parameter, pattern, .. } => {
                self.remove_affix(parameter, pattern, false, true)?
            }
            Expr::RemoveLargestSuffixPattern { parameter, pattern, .. } => {
                self.remove_affix(parameter, pattern, false, false)?
            }
            Expr::RemoveSmallestPrefixPattern { parameter, pattern, .. } => {
                self.remove_affix(parameter, pattern, true, false)?
            }
            Expr::RemoveLargestPrefixPattern { parameter, pattern, .. } => {
                self.remove_affix(parameter, pattern, true, true)?
            }
            Expr::LowercasePattern { parameter, pattern, .. } if pattern.iter().all(String::is_empty) => {
                self.look_up_parameter(parameter)?.concat().to_lowercase()
            }
            Expr::UppercasePattern { parameter, pattern, .. } if pattern.iter().all(String::is_empty) => {
                self.look_up_parameter(parameter)?.concat().to_uppercase()
            }
            Expr::ReplaceSubstring { parameter, pattern, replacement, match_kind, .. } => {
                let (search_text, replacement_text) = (
                    self.expand_to_string(pattern),
                    self.expand_to_string(replacement.as_deref().unwrap_or_default()),
                );
                let value = self.look_up_parameter(parameter)?.concat();
                match match_kind {
                    _ if search_text.is_empty()
                        || pattern::is_glob(as_known_text(&search_text)?)
                        || value.len() * replacement_text.len() > 1 << 16 =>
                    {
                        return None;
                    }
                    SubstringMatchKind::FirstOccurrence => value.replacen(&search_text, &replacement_text, 1),
                    SubstringMatchKind::Anywhere => value.replace(&search_text, &replacement_text),
                    SubstringMatchKind::Prefix => replacement_text + value.strip_prefix(&search_text)?,
                    SubstringMatchKind::Suffix => {
                        value.strip_suffix(&search_text)?.to_owned() + &replacement_text
                    }
                }
            }
            _ => return None,
        };
        Some(vec![value])
    }

    /// Removes the prefix (if `is_prefix`) or suffix that matches `glob` from the value of `parameter`.
    /// `from_right` selects the rightmost matching split offset instead of the leftmost.
    fn remove_affix(
        &mut self,
        parameter: &Parameter,
        glob: &Option<String>,
        is_prefix: bool,
        from_right: bool,
    ) -> Option<String> {
        let glob = self.expand_to_pattern(glob.as_deref()?);
        let value = self.look_up_parameter(parameter)?.concat();
        if as_known_text(&value)?.len() > 512 || !self.charge_work(value.len() * as_known_text(&glob)?.len())
        {
            return None;
        }
        let mut remainder = (0..=value.len()).filter_map(|offset| value.split_at_checked(offset)).filter_map(
            |(head, tail)| {
                let (affix, remainder) = if is_prefix { (head, tail) } else { (tail, head) };
                pattern::matches_glob(&glob, affix).then_some(remainder)
            },
        );
        Some(if from_right { remainder.next_back() } else { remainder.next() }.unwrap_or(&value).to_owned())
    }

    /// Evaluates an `expression` of at most 40 bytes that uses `+`, `-` and `*`. If it contains an
    /// assignment, every variable in it becomes unknown.
    fn evaluate_arithmetic(&mut self, expression: &str) -> Option<i64> {
        if ["=", "++", "--"].iter().any(|operator| expression.contains(operator)) {
            let names = expression.split(|character: char| !character.is_alphanumeric() && character != '_');
            names
                .filter(|name| name.starts_with(char::is_alphabetic))
                .for_each(|name| self.set_variable(name, UNKNOWN_TEXT));
            return None;
        }
        if expression.len() > 40 || expression.matches(['(', '[', '?']).count() > 2 {
            return None;
        }
        self.evaluate_integer(&brush_parser::arithmetic::parse(as_known_text(expression)?).ok()?)
    }

    fn evaluate_integer(&self, expression: &ArithmeticExpr) -> Option<i64> {
        match expression {
            ArithmeticExpr::Literal(number) => Some(*number),
            ArithmeticExpr::Reference(ArithmeticTarget::Variable(name)) => {
                self.get_variable(name)?.parse().ok()
            }
            ArithmeticExpr::BinaryOp(operator, left, right) => {
                let apply_operator = match operator {
                    BinaryOperator::Add => i64::checked_add,
                    BinaryOperator::Subtract => i64::checked_sub,
                    BinaryOperator::Multiply => i64::checked_mul,
                    _ => return None,
                };
                apply_operator(self.evaluate_integer(left)?, self.evaluate_integer(right)?)
            }
            _ => None,
        }
    }
}

//! Propagates string literals through a script's variables, concatenations and loops to the calls that use
//! them. One evaluator serves all languages, because they share the syntax of `name = value` and
//! `receiver.call(arguments)`.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use super::ScriptLanguage;
use super::tokens::{Token, tokenize_script};
use super::value::{
    MAX_STRING_BYTES, ScriptValue, concatenate_strings, join_path_values, substitute_placeholder,
};
use crate::CommandAction;
use crate::escapes::decode_escapes;
use crate::limit::MAX_NESTING_DEPTH;
use crate::shell::Shell;
use crate::unknown::UNKNOWN_TEXT;

/// The maximum number of tokens searched for the variable of a comprehension or condition.
const MAX_LOOKAHEAD_TOKENS: usize = 48;

/// A script-defined function that accesses the path in its argument at `parameter_index`.
pub struct FileHelperFunction<'a> {
    pub function: &'a str,
    pub parameter_index: usize,
    pub build_action: fn(Utf8PathBuf) -> CommandAction,
}

pub struct ScriptEvaluator<'a, 'b, 'c> {
    pub shell: &'b mut Shell<'c>,
    pub language: ScriptLanguage,
    pub script: &'a [Token<'a>],
    /// The unread suffix of `script`.
    tokens: &'a [Token<'a>],
    variables: BTreeMap<&'a str, ScriptValue<'a>>,
    /// The loop variables bound since the last condition.
    loop_variables: Vec<&'a str>,
    depth: usize,
    is_looking_ahead: bool,
    /// The name of the most recently defined function.
    pub function: &'a str,
    pub helpers: Vec<FileHelperFunction<'a>>,
}

pub fn evaluate_script(
    shell: &mut Shell,
    language: ScriptLanguage,
    code: &str,
    arguments: &[String],
    initial_variables: &[(&str, &str)],
) {
    let tokens = tokenize_script(code, language);
    let mut variables: BTreeMap<_, _> = initial_variables
        .iter()
        .map(|&(name, text)| (name, ScriptValue::from_strings(vec![text.to_owned()])))
        .collect();
    let build_list = |strings| ScriptValue { is_list: true, ..ScriptValue::from_strings(strings) };
    variables.insert("argv", build_list([&[UNKNOWN_TEXT.to_owned()], arguments].concat()));
    variables.insert("ARGV", build_list(arguments.to_vec()));
    shell.run_nested(|shell| {
        shell.run_in_scope(|shell| {
            let depth = shell.depth;
            let mut evaluator = ScriptEvaluator {
                shell,
                language,
                script: &tokens,
                tokens: &tokens,
                variables,
                loop_variables: Vec::new(),
                depth,
                is_looking_ahead: false,
                function: "",
                helpers: Vec::new(),
            };
            while !evaluator.tokens.is_empty() {
                evaluator.evaluate_list(false);
                evaluator.take_token();
            }
        });
    });
}

fn strip_sigil(name: &str) -> &str {
    name.trim_start_matches(['$', '@'])
}

impl<'a> ScriptEvaluator<'a, '_, '_> {
    fn take_token(&mut self) -> Option<Token<'a>> {
        self.tokens.split_off_first().copied()
    }

    fn consume_punctuation(&mut self, symbol: char) -> bool {
        self.tokens.first() == Some(&Token::Punctuation(symbol)) && self.take_token().is_some()
    }

    fn get_variable(&mut self, name: &str) -> ScriptValue<'a> {
        let value = self.variables.get(strip_sigil(name)).cloned().unwrap_or_default();
        self.shell.charge_work(value.strings.iter().map(String::len).sum());
        value
    }

    /// Evaluates comma-separated expressions up to a closing bracket or, if `stops_at_statement_end`, the end
    /// of the statement.
    fn evaluate_list(&mut self, stops_at_statement_end: bool) -> Vec<ScriptValue<'a>> {
        let (mut values, mut current) = (Vec::new(), None);
        while let Some(&token) = self.tokens.first() {
            match token {
                _ if self.shell.limit_error.is_some() => self.tokens = &[],
                Token::Punctuation(')' | ']' | '}') => break,
                Token::Punctuation(';' | '\n')
                | Token::Identifier("or" | "and" | "if" | "unless" | "for" | "do")
                    if stops_at_statement_end =>
                {
                    break;
                }
                Token::Punctuation('\n') => _ = self.take_token(),
                Token::Punctuation(',') => {
                    self.take_token();
                    values.push(current.take().unwrap_or_default());
                }
                // Two adjacent values indicate an unsupported construct, whose value is unknown.
                _ => {
                    let value = self.evaluate_statement();
                    current = Some(if current.is_some() { ScriptValue::default() } else { value });
                }
            }
        }
        values.extend(current);
        values
    }

    fn evaluate_nested<T: Default>(&mut self, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_NESTING_DEPTH {
            self.tokens = &[];
            return T::default();
        }
        self.depth += 1;
        let value = evaluate(self);
        self.depth -= 1;
        value
    }

    /// Evaluates the `for` clause of a comprehension first, because its variable is used before it is bound.
    fn bind_comprehension(&mut self) {
        let (start, mut bracket_depth) = (self.tokens, 0);
        let for_index = start.iter().take(MAX_LOOKAHEAD_TOKENS).position(|token| {
            bracket_depth += i32::from(matches!(token, Token::Punctuation('(' | '[' | '{')))
                - i32::from(matches!(token, Token::Punctuation(')' | ']' | '}')));
            bracket_depth < 0 || (bracket_depth == 0 && *token == Token::Identifier("for"))
        });
        if let Some(index) = for_index.filter(|_| bracket_depth == 0) {
            (self.tokens, self.is_looking_ahead) = (&start[index..], true);
            self.evaluate_nested(|evaluator| evaluator.evaluate_list(false));
            (self.tokens, self.is_looking_ahead) = (start, false);
        }
    }

    /// Makes multi-valued variables unknown at a condition, which may exclude any of their values. A variable
    /// is preserved if all its values are watched paths.
    fn evaluate_condition(&mut self) -> ScriptValue<'a> {
        self.take_token();
        let condition_tokens = self
            .tokens
            .iter()
            .take(MAX_LOOKAHEAD_TOKENS)
            .take_while(|token| !matches!(token, Token::Punctuation(':' | ';' | '\n')));
        let condition_names = condition_tokens
            .filter_map(|token| if let Token::Identifier(name) = token { Some(*name) } else { None });
        for name in condition_names.chain(self.loop_variables.drain(..)) {
            if let Some(value) =
                self.variables.get_mut(strip_sigil(name)).filter(|value| value.strings.len() > 1)
                && !value.strings.iter().all(|text| self.shell.is_watched(text))
            {
                value.strings.clear();
            }
        }
        ScriptValue::default()
    }

    fn define_function(&mut self, function: &'a str) -> ScriptValue<'a> {
        (self.tokens, self.function) = (&self.tokens[3..], function);
        let end = self.tokens.iter().position(|token| *token == Token::Punctuation(')'));
        let (parameters, rest) = self.tokens.split_at(end.map_or(self.tokens.len(), |end| end + 1));
        for (index, parameter) in parameters.split(|token| *token == Token::Punctuation(',')).enumerate() {
            if let [Token::Identifier(name), ..] = parameter {
                self.variables.insert(
                    strip_sigil(name),
                    ScriptValue { parameter_index: Some(index), ..ScriptValue::default() },
                );
            }
        }
        self.tokens = rest;
        ScriptValue::default()
    }

    fn evaluate_bracketed_list(&mut self) -> Vec<ScriptValue<'a>> {
        if self.language == ScriptLanguage::Python && !self.is_looking_ahead {
            self.bind_comprehension();
        }
        let values = self.evaluate_nested(|evaluator| evaluator.evaluate_list(false));
        self.take_token();
        values
    }

    fn bind_variable(
        &mut self,
        name: &'a str,
        skipped_count: usize,
        is_loop_variable: bool,
    ) -> ScriptValue<'a> {
        self.tokens = &self.tokens[skipped_count..];
        let mut value = self.evaluate_nested(Self::evaluate_expression);
        value.is_list &= !is_loop_variable;
        self.loop_variables.extend(is_loop_variable.then_some(name));
        self.variables.insert(strip_sigil(name), value.clone());
        ScriptValue { name, ..value }
    }

    fn evaluate_statement(&mut self) -> ScriptValue<'a> {
        use Token::{Identifier, Punctuation};
        match *self.tokens {
            [Identifier(name), Punctuation('='), next, ..]
                if !matches!(next, Punctuation('=' | '>' | '~')) =>
            {
                self.bind_variable(name, 2, false)
            }
            [Identifier("for"), Identifier(name), Identifier("in"), ..] => self.bind_variable(name, 3, true),
            [Identifier("const" | "let" | "var"), Identifier(name), Identifier("of"), ..] => {
                self.bind_variable(name, 3, true)
            }
            [Identifier("for" | "foreach"), Identifier("my"), Identifier(name), Punctuation('('), ..] => {
                self.bind_variable(name, 3, true)
            }
            [Identifier("def" | "function"), Identifier(function), Punctuation('('), ..] => {
                self.define_function(function)
            }
            [Identifier("if" | "elif" | "unless"), ..] => self.evaluate_condition(),
            [Identifier("import"), Identifier(module), Identifier("as"), Identifier(alias), ..] => {
                self.take_token();
                self.variables.insert(alias, ScriptValue { name: module, ..ScriptValue::default() });
                self.tokens = &self.tokens[3..];
                ScriptValue::default()
            }
            // Rebinding `name` through an unsupported construct invalidates its value.
            [Identifier("as" | "for" | "lambda"), Identifier(name), ..] => {
                self.take_token();
                self.variables.remove(name).map(|_| ScriptValue::default()).unwrap_or_default()
            }
            [Identifier("print" | "printf"), ..] if self.language == ScriptLanguage::Awk => {
                self.evaluate_awk_print()
            }
            _ => self.evaluate_expression(),
        }
    }

    /// Evaluates awk's `print … > file` and `print … | command`.
    fn evaluate_awk_print(&mut self) -> ScriptValue<'a> {
        self.take_token();
        while let Some(&token) =
            self.tokens.first().filter(|token| !matches!(token, Token::Punctuation(';' | '\n' | '}')))
        {
            if self.consume_punctuation('>') {
                self.consume_punctuation('>');
                let file = self.evaluate_expression();
                self.record_access(CommandAction::Write, &file);
            } else if self.consume_punctuation('|') {
                let command = self.evaluate_expression();
                self.evaluate_subprocess(&[command]);
            } else if matches!(token, Token::Punctuation(')' | ']')) {
                break;
            } else {
                self.evaluate_term();
            }
        }
        ScriptValue::default()
    }

    fn evaluate_expression(&mut self) -> ScriptValue<'a> {
        let mut value = self.evaluate_term();
        loop {
            let operation = match (self.tokens.first(), self.language) {
                (Some(Token::Punctuation('/')), _) if value.is_path => join_path_values,
                (Some(Token::Punctuation('+')), _)
                | (Some(Token::Punctuation('.')), ScriptLanguage::Perl) => concatenate_strings,
                (Some(Token::StringLiteral(..) | Token::Identifier(_)), ScriptLanguage::Awk)
                    if !value.strings.is_empty() =>
                {
                    value = value.combine_with(&self.evaluate_term(), concatenate_strings);
                    continue;
                }
                (Some(Token::Punctuation('%')), ScriptLanguage::Python) => substitute_placeholder,
                _ => return value,
            };
            self.take_token();
            value = value.combine_with(&self.evaluate_term(), operation);
            self.shell.charge_work(value.strings.iter().map(String::len).sum());
        }
    }

    fn evaluate_term(&mut self) -> ScriptValue<'a> {
        let mut value = match self.tokens.first() {
            None | Some(Token::Punctuation(')' | ']' | '}')) => return ScriptValue::default(),
            Some(Token::Punctuation(symbol)) if !"([{".contains(*symbol) => return self.evaluate_primary(),
            _ => self.evaluate_primary(),
        };
        loop {
            value = match *self.tokens {
                [Token::Punctuation('.'), Token::Identifier(name), ..]
                    if self.language != ScriptLanguage::Perl =>
                {
                    self.tokens = &self.tokens[2..];
                    self.evaluate_member(Some(value), name)
                }
                [Token::Punctuation('['), ..] => {
                    self.take_token();
                    let key = self
                        .evaluate_bracketed_list()
                        .pop()
                        .and_then(|mut key| key.strings.pop())
                        .unwrap_or_default();
                    let item = match key.parse::<usize>() {
                        _ if matches!(value.name, "environ" | "ENV") => self.shell.get_variable(&key),
                        Ok(index) if value.is_list => value.strings.get(index).cloned(),
                        _ => None,
                    };
                    ScriptValue::from_strings(item.into_iter().collect())
                }
                _ => return value,
            };
        }
    }

    fn evaluate_primary(&mut self) -> ScriptValue<'a> {
        match self.take_token() {
            Some(Token::StringLiteral(text, interpolates)) => {
                self.evaluate_string_literal(text, interpolates)
            }
            Some(Token::ShellCommand(text)) => {
                let command = self.evaluate_string_literal(text, true);
                self.evaluate_subprocess(&[command]);
                ScriptValue::default()
            }
            Some(Token::Identifier(number))
                if number.starts_with(|character: char| character.is_ascii_digit()) =>
            {
                ScriptValue::from_strings(vec![number.into()])
            }
            Some(Token::Identifier("await" | "new" | "my")) => self.evaluate_nested(Self::evaluate_statement),
            Some(Token::Identifier(name)) => self.evaluate_member(None, name),
            Some(Token::Punctuation(bracket @ ('(' | '[' | '{'))) => {
                match &self.evaluate_bracketed_list()[..] {
                    _ if bracket == '{' => ScriptValue::default(),
                    [value] if bracket == '(' => value.clone(),
                    elements => ScriptValue {
                        is_list: true,
                        ..ScriptValue::from_strings(
                            elements.iter().flat_map(ScriptValue::to_strings_or_unknown).collect(),
                        )
                    },
                }
            }
            _ => ScriptValue::default(),
        }
    }

    /// Evaluates `name` as a variable, or as an attribute or call on `receiver`.
    fn evaluate_member(&mut self, receiver: Option<ScriptValue<'a>>, name: &'a str) -> ScriptValue<'a> {
        use Token::{Identifier, Punctuation, StringLiteral};
        if let Some(collection) = receiver.as_ref().filter(|_| matches!(name, "forEach" | "map" | "each")) {
            let parameter = self
                .tokens
                .iter()
                .take(4)
                .find(|token| !matches!(token, Punctuation(_) | Identifier("do" | "function" | "async")));
            if let Some(Identifier(parameter)) = parameter {
                self.variables.insert(parameter, ScriptValue { is_list: false, ..collection.clone() });
                self.loop_variables.push(parameter);
            }
        }
        let omits_parentheses = matches!(self.language, ScriptLanguage::Perl | ScriptLanguage::Ruby)
            && matches!(self.tokens.first(), Some(StringLiteral(..) | Identifier(_)))
            && !name.starts_with(['$', '@'])
            && super::calls::is_file_function(name);
        let arguments = if self.consume_punctuation('(') {
            self.evaluate_bracketed_list()
        } else if omits_parentheses {
            self.evaluate_nested(|evaluator| evaluator.evaluate_list(true))
        } else if receiver.is_none() || name == "argv" {
            let value = self.get_variable(name);
            return ScriptValue {
                name: if value.name.is_empty() && value.strings.is_empty() { name } else { value.name },
                ..value
            };
        } else if receiver.as_ref().is_some_and(|receiver| receiver.name == "env") {
            return ScriptValue::from_strings(self.shell.get_variable(name).into_iter().collect());
        } else if matches!(name, "parent" | "promises") || self.language == ScriptLanguage::Ruby {
            Vec::new()
        } else {
            return ScriptValue { name, ..ScriptValue::default() };
        };
        self.evaluate_call(receiver, name, &arguments)
    }

    fn evaluate_string_literal(&mut self, raw: &str, interpolates: bool) -> ScriptValue<'a> {
        let (interpolation_prefix, mut rest) = (
            match self.language {
                ScriptLanguage::Python => "{",
                ScriptLanguage::Ruby => "#{",
                ScriptLanguage::Perl => "$",
                _ => "${",
            },
            raw,
        );
        let mut value = ScriptValue::from_strings(vec![String::new()]);
        if raw.len() > MAX_STRING_BYTES {
            return ScriptValue::default();
        }
        while let Some((before, after)) = rest.split_once(interpolation_prefix).filter(|_| interpolates) {
            let name;
            (name, rest) = match after.strip_prefix('{').or((interpolation_prefix != "$").then_some(after)) {
                Some(inner) => inner.split_once('}').unwrap_or((inner, "")),
                None => after.split_at(
                    after
                        .find(|character: char| !character.is_alphanumeric() && character != '_')
                        .unwrap_or(after.len()),
                ),
            };
            value = value
                .combine_with(&ScriptValue::from_strings(vec![decode_escapes(before)]), concatenate_strings)
                .combine_with(&self.get_variable(name), concatenate_strings);
        }
        value.combine_with(&ScriptValue::from_strings(vec![decode_escapes(rest)]), concatenate_strings)
    }
}

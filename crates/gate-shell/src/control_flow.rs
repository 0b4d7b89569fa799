//! Simulates a script's control flow: lists, pipelines, conditionals, functions and redirections.

use std::mem::replace;
use std::rc::Rc;

use brush_parser::ast::{
    AndOr, AndOrList, Assignment, AssignmentName, AssignmentValue, CaseClauseCommand, CaseItemPostAction,
    Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind as Direction, IoFileRedirectTarget as Target, IoRedirect, Pipeline, RedirectList,
    SeparatorOperator, SimpleCommand,
};
use brush_parser::{parse_tokens, uncached_tokenize_str};

use crate::preprocessor::{build_parser_options, preprocess_script};
use crate::shell::{ControlTransfer, STEP_COST, Shell, StandardInput};
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, pattern, programs};

/// The condition and body of one `if` branch. The condition is `None` for `else`.
type ConditionalBranch<'a> = (Option<&'a CompoundList>, &'a CompoundList);

impl Shell<'_> {
    /// Parses and runs `text` in the current shell.
    pub fn run_script(&mut self, text: &str) {
        if !self.charge_work(text.len()) {
            return;
        }
        match preprocess_script(text, self.depth, &mut self.fragments) {
            Ok(script) => {
                self.run_lines(&script.lines);
                if script.is_unterminated {
                    self.emit_unknown();
                }
            }
            Err(limit) => self.limit_error = Some(limit),
        }
    }

    /// Runs `lines` in order and, like bash, stops at the first syntax error.
    pub fn run_lines(&mut self, lines: &[String]) {
        let parser_options = build_parser_options();
        for line in lines.iter().filter(|line| !line.trim_ascii().is_empty()) {
            if self.is_halted() || !self.charge_work(line.len()) {
                return;
            }
            let tokens = uncached_tokenize_str(line, &parser_options.tokenizer_options()).ok();
            let Some(program) = tokens.and_then(|tokens| parse_tokens(&tokens, &parser_options).ok()) else {
                self.stdout += UNKNOWN_TEXT;
                return self.emit_unknown();
            };
            program.complete_commands.iter().for_each(|list| self.run_list(list));
        }
    }

    pub fn run_list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            match item.1 {
                _ if self.is_halted() => return,
                SeparatorOperator::Async => self.run_subshell(|shell| shell.run_and_or_list(&item.0)),
                SeparatorOperator::Sequence => self.run_and_or_list(&item.0),
            }
        }
    }

    /// Runs the `&&` and `||` operands of `chain`. After an unknown exit status both are analysed, but only
    /// `&&` operands keep their variable assignments.
    fn run_and_or_list(&mut self, chain: &AndOrList) {
        self.run_pipeline(&chain.first);
        for operand in &chain.additional {
            match (operand, self.status) {
                _ if self.is_halted() || !self.charge_work(1) => return,
                (AndOr::And(next), Some(true)) | (AndOr::Or(next), Some(false)) => self.run_pipeline(next),
                (AndOr::And(next), None) => self.run_uncertain_branch(|shell| shell.run_pipeline(next)),
                (AndOr::Or(next), None) => {
                    self.run_in_scope(|shell| shell.run_uncertain_branch(|shell| shell.run_pipeline(next)))
                }
                _ => {}
            }
        }
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline) {
        if let [command] = pipeline.seq.as_slice() {
            self.run_command(command);
        } else {
            let last_consumer_index =
                pipeline.seq.iter().rposition(|stage| !is_display_stage(stage)).unwrap_or(0);
            let mut output: Option<String> = None;
            for (index, stage) in pipeline.seq.iter().enumerate() {
                let is_output_needed = self.is_output_needed || index < last_consumer_index;
                let outer_stdin = output.map(|text| replace(&mut self.stdin, text.into()));
                output = Some(self.capture_output(is_output_needed, |shell| {
                    shell.run_subshell(|shell| shell.run_command(stage))
                }));
                if let Some(outer_stdin) = outer_stdin {
                    self.stdin = outer_stdin;
                }
            }
            self.stdout.extend(output);
        }
        self.status = self.status.map(|status| status != pipeline.bang);
    }

    fn run_command(&mut self, command: &Command) {
        match command {
            _ if !self.charge_work(STEP_COST) => {}
            Command::Simple(simple) => self.run_simple_command(simple),
            Command::Compound(compound, redirects) => {
                self.run_redirected_compound(compound, redirects.as_ref())
            }
            Command::Function(function) => {
                self.charge_work(function.to_string().len());
                self.functions.insert(function.fname.value.clone(), Rc::new(function.body.clone()));
            }
            Command::ExtendedTest(..) => self.emit_unknown(),
        }
    }

    fn run_redirected_compound(&mut self, compound: &CompoundCommand, redirects: Option<&RedirectList>) {
        let redirects: Vec<_> = redirects.iter().flat_map(|list| &list.0).collect();
        self.run_with_redirects(&redirects, |shell| shell.run_nested(|shell| shell.run_compound(compound)));
    }

    fn run_compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.run_list(&group.list),
            CompoundCommand::Subshell(group) => self.run_subshell(|shell| shell.run_list(&group.list)),
            CompoundCommand::ForClause(clause) => self.run_for_loop(clause),
            CompoundCommand::WhileClause(clause) => self.run_while_loop(clause, true),
            CompoundCommand::UntilClause(clause) => self.run_while_loop(clause, false),
            CompoundCommand::CaseClause(clause) => self.run_case(clause),
            CompoundCommand::IfClause(clause) => {
                let else_branches =
                    clause.elses.iter().flatten().map(|branch| (branch.condition.as_ref(), &branch.body));
                self.run_if_branches(
                    [(Some(&clause.condition), &clause.then)].into_iter().chain(else_branches),
                );
            }
            // The preprocessor has rewritten every other compound command.
            _ => self.emit_unknown(),
        }
    }

    fn run_if_branches<'b>(&mut self, branches: impl Iterator<Item = ConditionalBranch<'b>>) {
        let mut is_uncertain = false;
        for (condition, body) in branches {
            self.status = Some(true);
            condition.into_iter().for_each(|condition| self.run_list(condition));
            match (self.status, is_uncertain) {
                (Some(false), _) => {}
                (Some(true), false) => return self.run_list(body),
                (status, _) => {
                    self.run_alternative(condition.is_none(), |shell| {
                        shell.run_uncertain_branch(|shell| shell.run_list(body))
                    });
                    is_uncertain = true;
                    if status.is_some() {
                        break;
                    }
                }
            }
        }
        self.status = None;
    }

    /// Runs `body`, one of several possible branches. Its changes to variables and the working directory
    /// persist only if `is_default`.
    fn run_alternative(&mut self, is_default: bool, body: impl FnOnce(&mut Self)) {
        if is_default { body(self) } else { self.run_in_scope(body) }
    }

    fn run_case(&mut self, clause: &CaseClauseCommand) {
        let subject = self.expand_to_string(&clause.value.value);
        let mut falls_through = false;
        for item in &clause.cases {
            let patterns: Vec<_> =
                item.patterns.iter().map(|word| self.expand_to_pattern(&word.value)).collect();
            let body = |shell: &mut Self| item.cmd.iter().for_each(|list| shell.run_list(list));
            self.charge_work(subject.len() * patterns.len());
            if as_known_text(&subject).is_none()
                || patterns.iter().any(|pattern| as_known_text(pattern).is_none())
            {
                self.run_alternative(patterns == ["*"], |shell| shell.run_uncertain_branch(body));
            } else if falls_through || patterns.iter().any(|glob| pattern::matches_glob(glob, &subject)) {
                body(self);
                match item.post_action {
                    CaseItemPostAction::ExitCase => return,
                    CaseItemPostAction::UnconditionallyExecuteNextCaseItem => falls_through = true,
                    CaseItemPostAction::ContinueEvaluatingCases => falls_through = false,
                }
            }
        }
    }

    fn run_simple_command(&mut self, command: &SimpleCommand) {
        self.command_count += 1;
        let (mut argv, mut redirects, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        let name = command.word_or_name.as_ref().map(|word| word.value.as_str());
        let is_declaration =
            matches!(name, None | Some("export" | "local" | "declare" | "readonly" | "typeset"));
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let is_extended_test =
            name == Some("test") && suffix.clone().next().is_some_and(|first| is_word_equal(first, "[["));
        if name.is_none() {
            self.status = Some(true);
        }
        argv.extend(name.into_iter().flat_map(|name| self.expand_to_fields(name)));
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        for (item, is_prefix) in prefix.map(|item| (item, true)).chain(suffix.map(|item| (item, false))) {
            match item {
                Item::IoRedirect(redirect) => redirects.push(redirect),
                Item::AssignmentWord(assignment, _) if is_declaration => {
                    let (name, values) = self.evaluate_assignment(assignment);
                    self.set_array(&name, values);
                }
                Item::AssignmentWord(assignment, _) if is_prefix => {
                    variables.push(self.evaluate_assignment(assignment))
                }
                Item::Word(word) if is_extended_test => argv.push(self.expand_to_pattern(&word.value)),
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    argv.extend(self.expand_to_fields(&word.value))
                }
                Item::ProcessSubstitution(..) => self.emit_unknown(),
            }
        }
        self.run_with_redirects(&redirects, |shell| {
            shell.run_with_variables(variables, |shell| shell.dispatch_command(&argv))
        });
    }

    fn evaluate_assignment(&mut self, assignment: &Assignment) -> (String, Vec<String>) {
        let name = match &assignment.name {
            AssignmentName::VariableName(name) => name.clone(),
            // An element assigned by key is stored as a separate variable named `name[key]`.
            AssignmentName::ArrayElementName(name, key) => {
                self.set_variable(name, UNKNOWN_TEXT);
                format!("{name}[{}]", self.expand_to_string(key))
            }
        };
        let previous = self.get_variable_values(&name).filter(|_| assignment.append).unwrap_or_default();
        let values = match &assignment.value {
            AssignmentValue::Scalar(word) => vec![previous.concat() + &self.expand_to_string(&word.value)],
            AssignmentValue::Array(items) => {
                let mut values = previous.to_vec();
                for (key, word) in items {
                    let fields = self.expand_to_fields(&word.value);
                    if let Some(key) = key {
                        let element = format!("{name}[{}]", self.expand_to_string(&key.value));
                        self.set_variable(&element, fields.join(" "));
                    }
                    values.extend(fields);
                }
                values
            }
        };
        (name, values)
    }

    fn dispatch_command(&mut self, argv: &[String]) {
        let Some((name, args)) = argv.split_first() else { return };
        let Some(function) = self.functions.get(name).cloned() else { return self.run_program(argv) };
        self.run_in_call_frame(name, args, |shell| {
            shell.run_redirected_compound(&function.0, function.1.as_ref())
        });
    }

    /// Runs `body` as the function or script `name`, with `args` as positional parameters. A recursive call
    /// emits `Action::Unknown` instead.
    pub fn run_in_call_frame(&mut self, name: &str, args: &[String], body: impl FnOnce(&mut Self)) {
        if self.call_stack.iter().any(|active| active == name) {
            self.status = None;
            return self.emit_unknown();
        }
        self.call_stack.push(name.to_owned());
        self.run_with_variables(vec![("@".into(), args.to_vec())], body);
        self.control_transfer.take_if(|jump| *jump == ControlTransfer::Return);
        self.call_stack.pop();
    }

    fn run_with_redirects(&mut self, redirects: &[&IoRedirect], body: impl FnOnce(&mut Self)) {
        let (mut input, mut output) = (None, None);
        for redirect in redirects {
            let (descriptor, direction, word) = match redirect {
                IoRedirect::File(descriptor, direction, Target::Filename(word) | Target::Duplicate(word)) => {
                    (*descriptor, direction, word)
                }
                IoRedirect::OutputAndError(word, true) => (None, &Direction::Append, word),
                IoRedirect::OutputAndError(word, false) => (None, &Direction::Write, word),
                IoRedirect::HereString(_, word) => {
                    input = Some(StandardInput::from(self.expand_to_string(&word.value) + "\n"));
                    continue;
                }
                _ => continue,
            };
            // Bash rejects a redirection target that expands to several words.
            let Ok([file]) = <[String; 1]>::try_from(self.expand_to_fields(&word.value)) else { continue };
            let is_descriptor = file.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
            let is_stdout = descriptor.unwrap_or(1) == 1;
            match direction {
                Direction::DuplicateInput => {}
                Direction::DuplicateOutput if is_descriptor => {
                    output = output.or(is_stdout.then(|| ("/dev/null".to_owned(), String::new())));
                }
                Direction::Read => {
                    self.record_access(CommandAction::Read, &file);
                    input = Some(StandardInput::File(file));
                }
                _ => {
                    let existing_text =
                        matches!(direction, Direction::Append).then(|| self.get_text_before_append(&file));
                    self.record_access(CommandAction::Write, &file);
                    if is_stdout {
                        output = Some((self.to_absolute_path(&file), existing_text.unwrap_or_default()));
                    }
                }
            }
        }
        let outer_stdin = input.map(|input| replace(&mut self.stdin, input));
        match output {
            Some((file, existing_text)) => {
                let captured_text = self.capture_output(false, body);
                self.set_virtual_text(&file, existing_text + &captured_text);
            }
            None => body(self),
        }
        if let Some(outer_stdin) = outer_stdin {
            self.stdin = outer_stdin;
        }
    }
}

fn is_word_equal(item: &Item, text: &str) -> bool {
    matches!(item, Item::Word(word) if word.value == text)
}

fn is_display_stage(stage: &Command) -> bool {
    let Command::Simple(SimpleCommand { word_or_name: Some(name), .. }) = stage else { return false };
    programs::is_display_program(&name.value)
}

//! The state of the simulated shell: variables, streams, exit status and recorded effects.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};
use std::rc::Rc;

use brush_parser::ast::{CompoundList, FunctionBody};
use camino::Utf8PathBuf;

use crate::limit::{LimitError, MAX_COMMAND_BYTES, MAX_EXPANDED_BYTES, MAX_NESTING_DEPTH};
use crate::preprocessor::SourceFragment;
use crate::unknown::UNKNOWN_TEXT;
use crate::{AnalysisContext, CommandAction, CommandEffect};

/// The work charged for one command or file system query. Work is measured in bytes processed.
pub const STEP_COST: usize = 64;
/// Once `Shell::work` reaches this value, loops stop iterating and files are no longer read.
const WORK_BUDGET: usize = 2 * MAX_COMMAND_BYTES;

/// A variable's elements: one for a scalar, none for an unset variable.
type VariableValue = Rc<[String]>;

#[derive(Clone, Copy, PartialEq)]
pub enum ControlTransfer {
    Continue,
    Break,
    Return,
    Exit,
}

#[derive(Default)]
pub enum StandardInput {
    #[default]
    Unknown,
    /// The path of a redirected file, which is read lazily.
    File(String),
    Text {
        text: String,
        consumed: usize,
    },
}

impl From<String> for StandardInput {
    fn from(text: String) -> Self {
        Self::Text { text, consumed: 0 }
    }
}

/// The simulated state of a path that the command has modified.
pub enum VirtualFile {
    Directory,
    File(String),
    Link(Utf8PathBuf),
    Deleted,
}

#[derive(Default)]
pub struct LoopState {
    pub depth: usize,
    pub work: usize,
    /// The analysed pairs of loop body address and value. Cleared when the outermost loop ends.
    pub visited: BTreeSet<(usize, String)>,
}

impl LoopState {
    pub fn record_work(&mut self, work: usize) {
        if self.depth > 0 {
            self.work = self.work.saturating_add(work);
        }
    }

    /// Returns whether `body` is analysed with `value` for the first time.
    pub fn mark_visited(&mut self, body: &CompoundList, value: &str) -> bool {
        self.visited.insert((std::ptr::from_ref(body).addr(), value.to_owned()))
    }
}

pub struct Shell<'a> {
    pub context: &'a AnalysisContext<'a>,
    /// The complete text of the command under analysis.
    pub command_text: &'a str,
    pub effects: Vec<CommandEffect>,
    pub limit_error: Option<LimitError>,
    pub fragments: Vec<Rc<SourceFragment>>,
    pub functions: BTreeMap<String, Rc<FunctionBody>>,
    /// The names of the running functions and script files, used to detect recursion.
    pub call_stack: Vec<String>,
    /// Compiled regexes, keyed by source text. The value is `None` if compilation failed.
    pub regexes: BTreeMap<String, Option<Rc<fancy_regex::Regex>>>,
    pub traps: Vec<String>,
    /// The command's simulated changes to the file system, keyed by normalized path.
    pub virtual_files: BTreeMap<Utf8PathBuf, VirtualFile>,
    pub has_virtual_links: bool,
    /// Whether an earlier command may have made changes that `virtual_files` does not record.
    pub has_unknown_changes: bool,
    /// Set inside an existing script file, where effects under an unknown condition are discarded.
    pub skips_uncertain_branches: bool,
    /// Whether the last command succeeded, or `None` if its exit status is unknown.
    pub status: Option<bool>,
    pub control_transfer: Option<ControlTransfer>,
    pub stdin: StandardInput,
    pub stdout: String,
    /// Whether stdout may become arguments or code, which justifies reading files to compute it.
    pub is_output_needed: bool,
    pub depth: usize,
    pub command_count: usize,
    pub loops: LoopState,
    /// The number of bytes that brace expansion may still generate.
    pub brace_budget_bytes: usize,
    /// Shell variables, including the positional parameters (`@`), working directory (`.`) and options, so
    /// that `undo_log` restores all of them after a subshell.
    variables: BTreeMap<String, VariableValue>,
    undo_log: Vec<(String, Option<VariableValue>)>,
    work: usize,
    max_work: usize,
}

impl<'a> Shell<'a> {
    pub fn new(context: &'a AnalysisContext<'a>, command_text: &'a str) -> Self {
        Self {
            context,
            command_text,
            effects: Vec::new(),
            limit_error: None,
            fragments: Vec::new(),
            functions: BTreeMap::new(),
            call_stack: Vec::new(),
            regexes: BTreeMap::new(),
            traps: Vec::new(),
            virtual_files: BTreeMap::new(),
            has_virtual_links: false,
            has_unknown_changes: false,
            skips_uncertain_branches: false,
            status: Some(true),
            control_transfer: None,
            stdin: StandardInput::Unknown,
            stdout: String::new(),
            is_output_needed: false,
            depth: 0,
            command_count: 0,
            loops: LoopState::default(),
            brace_budget_bytes: MAX_COMMAND_BYTES / 4,
            variables: BTreeMap::new(),
            undo_log: Vec::new(),
            work: 0,
            max_work: MAX_EXPANDED_BYTES + 2 * STEP_COST * command_text.len(),
        }
    }

    pub fn emit_action(&mut self, action: CommandAction) {
        if action == CommandAction::Unknown {
            self.has_unknown_changes = true;
            if self.effects.last().is_some_and(|last| last.action == action) {
                return;
            }
        }
        self.effects.push(CommandEffect { action, is_wrapped: self.command_count > 1 || self.depth > 0 });
    }

    pub fn emit_unknown(&mut self) {
        self.emit_action(CommandAction::Unknown);
    }

    /// Adds `work` to the total, and returns `false` once a limit has been exceeded.
    pub fn charge_work(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        self.loops.record_work(work);
        if self.work > self.max_work {
            self.limit_error.get_or_insert(LimitError::Expansion);
        }
        self.limit_error.is_none()
    }

    pub fn has_work_budget(&self) -> bool {
        self.work < WORK_BUDGET
    }

    pub fn is_halted(&self) -> bool {
        self.control_transfer.is_some() || self.limit_error.is_some()
    }

    /// Returns the value that the command assigned to `name`, ignoring the inherited environment.
    pub fn get_assigned_value(&self, name: &str) -> Option<&str> {
        self.variables.get(name)?.first().map(String::as_str)
    }

    /// Returns the elements of `name`, or `None` if neither the command nor the environment sets it.
    pub fn get_variable_values(&self, name: &str) -> Option<VariableValue> {
        let read_environment = || match name {
            "PWD" => Some(self.get_cwd().to_owned()),
            _ => self.context.file_system.get_environment_variable(name),
        };
        self.variables.get(name).cloned().or_else(|| Some([read_environment()?].into()))
    }

    pub fn get_variable(&self, name: &str) -> Option<String> {
        self.get_variable_values(name)?.first().cloned()
    }

    pub fn get_cwd(&self) -> &str {
        self.get_assigned_value(".").unwrap_or(self.context.cwd.as_str())
    }

    pub fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.set_array(name, vec![value.into()]);
    }

    pub fn set_array(&mut self, name: &str, values: Vec<String>) {
        self.charge_work(values.iter().map(|value| value.len() + 8).sum());
        let previous = self.variables.insert(name.to_owned(), values.into());
        self.undo_log.push((name.to_owned(), previous));
    }

    /// Runs `body` with `variables` set, then restores their previous values.
    pub fn run_with_variables(
        &mut self,
        variables: Vec<(String, Vec<String>)>,
        body: impl FnOnce(&mut Self),
    ) {
        let previous: Vec<_> =
            variables.iter().map(|(name, _)| (name.clone(), self.variables.get(name).cloned())).collect();
        for (name, values) in variables {
            self.set_array(&name, values);
        }
        body(self);
        for (name, value) in previous {
            let replaced = self.restore_variable(name.clone(), value);
            self.undo_log.push((name, replaced));
        }
    }

    fn restore_variable(&mut self, name: String, value: Option<VariableValue>) -> Option<VariableValue> {
        match value {
            Some(value) => self.variables.insert(name, value),
            None => self.variables.remove(&name),
        }
    }

    /// Runs `body`, then reverts its changes to variables and the working directory.
    pub fn run_in_scope(&mut self, body: impl FnOnce(&mut Self)) {
        let undo_log_length = self.undo_log.len();
        body(self);
        for (name, value) in self.undo_log.split_off(undo_log_length).into_iter().rev() {
            self.restore_variable(name, value);
        }
    }

    pub fn run_subshell(&mut self, body: impl FnOnce(&mut Self)) {
        self.run_in_scope(|shell| {
            let outer_traps = take(&mut shell.traps);
            body(shell);
            for trap in take(&mut shell.traps) {
                shell.control_transfer = None;
                shell.run_nested(|shell| shell.run_script(&trap));
            }
            (shell.control_transfer, shell.traps) = (None, outer_traps);
        });
    }

    pub fn run_nested(&mut self, body: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_NESTING_DEPTH {
            self.limit_error.get_or_insert(LimitError::Nesting);
        } else if self.charge_work(STEP_COST) {
            self.depth += 1;
            body(self);
            self.depth -= 1;
        }
    }

    /// Runs `body` as a branch with an unknown condition. Its output and exit status become unknown.
    pub fn run_uncertain_branch(&mut self, body: impl FnOnce(&mut Self)) {
        let (effect_count, stdout_length) = (self.effects.len(), self.stdout.len());
        body(self);
        if self.stdout.len() > stdout_length {
            self.stdout.truncate(stdout_length);
            self.stdout += UNKNOWN_TEXT;
        }
        if self.skips_uncertain_branches {
            self.effects.truncate(effect_count);
            self.emit_unknown();
        } else {
            self.control_transfer = None;
        }
        self.status = None;
    }

    /// Runs `body` and returns its stdout.
    pub fn capture_output(&mut self, is_output_needed: bool, body: impl FnOnce(&mut Self)) -> String {
        let outer_state = (take(&mut self.stdout), replace(&mut self.is_output_needed, is_output_needed));
        body(self);
        self.is_output_needed = outer_state.1;
        replace(&mut self.stdout, outer_state.0)
    }

    pub fn take_stdin(&mut self) -> String {
        self.read_file_or_stdin(None)
    }

    pub fn read_file_or_stdin(&mut self, file: Option<&str>) -> String {
        match file.map_or_else(|| take(&mut self.stdin), |name| StandardInput::File(name.into())) {
            StandardInput::Unknown => UNKNOWN_TEXT.into(),
            StandardInput::File(name) => self.read_text(&name).unwrap_or(UNKNOWN_TEXT.into()),
            StandardInput::Text { mut text, consumed } => text.split_off(consumed),
        }
    }

    /// Returns the next line of stdin, or `None` at end of input.
    pub fn read_line(&mut self) -> Option<String> {
        if let StandardInput::File(_) = self.stdin {
            self.stdin = self.take_stdin().into();
        }
        let StandardInput::Text { text, consumed } = &mut self.stdin else {
            return Some(UNKNOWN_TEXT.into());
        };
        let line = text[*consumed..].split_inclusive('\n').next()?;
        *consumed += line.len();
        Some(line.trim_end_matches('\n').to_owned())
    }

    /// Returns the part of stdin consumed since `get_stdin_offset` returned `start_offset`.
    pub fn get_consumed_input(&self, start_offset: usize) -> &str {
        let StandardInput::Text { text, consumed } = &self.stdin else { return "" };
        text.get(start_offset..*consumed).unwrap_or_default()
    }

    pub fn get_stdin_offset(&self) -> usize {
        if let StandardInput::Text { consumed, .. } = self.stdin { consumed } else { 0 }
    }
}

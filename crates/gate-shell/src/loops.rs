//! Simulates `for`, `while` and `until` loops, with a budget that keeps the cost of nested loops additive.
//!
//! Within [`ITERATION_BUDGET`] every iteration is analysed. Beyond it, a loop skips numeric counters,
//! unwatched glob matches and repeated values. A `for` loop that skips a value runs its body once more with
//! an unknown value.

use brush_parser::ast::{CompoundList, ForClauseCommand, WhileOrUntilClauseCommand};

use crate::shell::{ControlTransfer, Shell};
use crate::unknown::UNKNOWN_TEXT;

/// The total work, in `Shell::charge_work` units, within which loops run every iteration.
const ITERATION_BUDGET: usize = 16 << 10;

fn is_counter(value: &str) -> bool {
    value.trim_end().bytes().all(|byte| byte.is_ascii_digit())
}

impl Shell<'_> {
    pub fn run_for_loop(&mut self, clause: &ForClauseCommand) {
        let words = match &clause.values {
            Some(words) => words.iter().map(|word| word.value.as_str()).collect(),
            None => vec!["\"$@\""],
        };
        let mut values = Vec::new();
        for word in words {
            let is_generated = word.contains(['*', '?']) || (word.contains('{') && word.contains(".."));
            values.extend(self.expand_to_fields(word).into_iter().map(|value| (value, is_generated)));
        }
        let body = &clause.body.list;
        self.run_in_loop_scope(|shell| {
            let mut has_skipped = false;
            for (index, (value, is_generated)) in values.into_iter().enumerate() {
                let is_significant = index == 0
                    || (!is_counter(&value) && (!is_generated || shell.overlaps_watched_path(&value)));
                if !shell.admit_iteration(body, &value, is_significant) {
                    has_skipped = true;
                    continue;
                }
                shell.set_variable(&clause.variable_name, value);
                if !shell.run_iteration(body) {
                    return;
                }
            }
            if has_skipped {
                shell.set_variable(&clause.variable_name, UNKNOWN_TEXT);
                shell.run_iteration(body);
            }
        });
    }

    /// Runs a `while` or `until` loop. It iterates more than once only while its condition consumes known
    /// input.
    pub fn run_while_loop(&mut self, clause: &WhileOrUntilClauseCommand, continues_on_success: bool) {
        let body = &clause.1.list;
        self.run_in_loop_scope(|shell| {
            for index in 0.. {
                let start_offset = shell.get_stdin_offset();
                shell.run_list(&clause.0);
                let line = shell.get_consumed_input(start_offset).to_owned();
                if shell.status == Some(!continues_on_success) || (index > 0 && line.is_empty()) {
                    break;
                }
                if index > 0 && !shell.admit_iteration(body, &line, !is_counter(&line)) {
                    shell.emit_unknown();
                } else if !shell.run_iteration(body) {
                    break;
                }
                if line.is_empty() || !shell.has_work_budget() {
                    break;
                }
            }
        });
        self.status = None;
    }

    fn run_in_loop_scope(&mut self, run_loop: impl FnOnce(&mut Self)) {
        self.loops.depth += 1;
        run_loop(self);
        self.loops.depth -= 1;
        if self.loops.depth == 0 {
            self.loops.visited.clear();
        }
    }

    /// Returns whether to analyse `body` for `value`.
    fn admit_iteration(&mut self, body: &CompoundList, value: &str, is_significant: bool) -> bool {
        // The first value of each loop is analysed even if `has_work_budget` is false.
        let is_within_budget = self.loops.mark_visited(body, "") || self.has_work_budget();
        let is_new = is_significant && is_within_budget && self.loops.mark_visited(body, value);
        is_new || self.loops.work < ITERATION_BUDGET
    }

    /// Runs `body` once and returns whether the loop continues.
    fn run_iteration(&mut self, body: &CompoundList) -> bool {
        self.run_list(body);
        let jump = self
            .control_transfer
            .take_if(|jump| matches!(jump, ControlTransfer::Continue | ControlTransfer::Break));
        self.status = None;
        jump != Some(ControlTransfer::Break) && !self.is_halted()
    }
}

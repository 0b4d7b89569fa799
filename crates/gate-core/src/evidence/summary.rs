//! Describes the evidence as titled lists of plain text, for the terminal, the reviewer and the report.

use super::{FailToPassCase, Hint, TestEvidence, TestException};

impl TestEvidence {
    /// Returns the title and the lines of each list that is not empty, with at most `max_cases` cases each.
    /// The lines are not sanitized.
    pub fn summarize_sections(&self, max_cases: usize) -> Vec<(&'static str, Vec<String>)> {
        let format_fail_to_pass = |case: &FailToPassCase| match case.missing_name {
            true => format!("{} (only for a missing name, as a test with no assertion would)", case.name),
            false => case.name.clone(),
        };
        let format_exception =
            |case: &TestException| format!("{}: allowed by {}", case.name, case.allowed_by);
        let format_hint = |hint: &Hint| match (&hint.path, hint.line) {
            (Some(path), Some(line)) => format!("{path}:{line}: {}", hint.message),
            (Some(path), None) => format!("{path}: {}", hint.message),
            (None, _) => hint.message.clone(),
        };
        let format_removal = |case: &super::RemovedCase| match &case.moved_to {
            Some(destination) => format!("{} (moved to {destination})", case.name),
            None => case.name.clone(),
        };
        let sections: [(_, Vec<_>); 7] = [
            (
                "Failed at the base, and not fixed as written",
                self.unfixed.iter().map(|case| case.name.clone()).collect(),
            ),
            (
                "Fails without the change, passes with it",
                self.fail_to_pass.iter().map(format_fail_to_pass).collect(),
            ),
            (
                "Passed at the base, fails as it was written",
                self.changed_behavior.iter().map(|case| case.name.clone()).collect(),
            ),
            ("Removed or skipped", self.removed.iter().map(format_removal).collect()),
            ("Awaiting release by the reviewer", self.release_required.clone()),
            ("Exceptions", self.exceptions.iter().map(format_exception).collect()),
            ("Hints", self.hints.iter().map(format_hint).collect()),
        ];
        let truncate_lines = |(title, mut lines): (_, Vec<String>)| {
            let omitted_count = lines.len().saturating_sub(max_cases);
            lines.truncate(max_cases);
            lines.extend((omitted_count > 0).then(|| format!("and {omitted_count} more")));
            (title, lines)
        };
        sections.into_iter().filter(|(_, lines)| !lines.is_empty()).map(truncate_lines).collect()
    }
}

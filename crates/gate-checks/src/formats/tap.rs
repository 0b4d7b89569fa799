//! The Test Anything Protocol, up to version 14. A case is named `parent > subtest`, without its number.

use gate_core::checks::CaseOutcome;

use super::{EntryKind, LineParser, TestReport, TestReportEntry};

const INDENT_WIDTH: usize = 4;
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct TapParser {
    /// Subtests precede the test point of their parent, and stay at their own depth until it is parsed.
    entries_by_depth: Vec<Vec<TestReportEntry>>,
    /// The depth of the previous line, if that was a test point.
    previous_point_depth: Option<usize>,
    /// Inside a YAML block, the depth of its test point.
    yaml_depth: Option<usize>,
    /// Whether the last test point has a subtest that was not skipped.
    has_executed_subtest: bool,
    /// The sum of all plans, since one check may start several runners.
    planned_count: Option<usize>,
    top_level_count: usize,
    has_bailed_out: bool,
}

impl LineParser for TapParser {
    fn parse_line(&mut self, line: &str) {
        let text = line.trim_start_matches([' ', '\u{feff}']);
        let indent = line.len() - line.trim_start_matches(' ').len();
        if let Some(depth) =
            self.yaml_depth.take().filter(|depth| indent > depth * INDENT_WIDTH || text.is_empty())
        {
            let is_outermost = indent == depth * INDENT_WIDTH + 2;
            self.yaml_depth = Some(depth).filter(|_| !(is_outermost && text == "..."));
            if is_outermost && text == "type: 'suite'" {
                self.mark_suite(depth);
            }
            return;
        }
        self.yaml_depth = self.previous_point_depth.take().filter(|_| text == "---");
        let depth = indent / INDENT_WIDTH;
        if !indent.is_multiple_of(INDENT_WIDTH) || depth > MAX_DEPTH {
            return;
        }
        if let Some(entry) = parse_test_point(text) {
            self.top_level_count += usize::from(depth == 0);
            self.attach_subtests(depth, &entry.name);
            self.entries_by_depth[depth].push(entry);
            self.previous_point_depth = Some(depth);
        } else if let Some(plan) = text.strip_prefix("1..").filter(|_| depth == 0) {
            if let Some(count) = plan.split([' ', '#']).next().and_then(|count| count.parse::<usize>().ok()) {
                self.planned_count = Some(count.saturating_add(self.planned_count.unwrap_or(0)));
            }
        } else {
            self.has_bailed_out |= text.starts_with("Bail out!");
        }
    }

    fn into_report(mut self) -> TestReport {
        self.attach_subtests(0, "(unfinished)");
        let parse_error = match self.planned_count {
            _ if self.has_bailed_out => Some("its TAP output bailed out".into()),
            None => Some("its TAP output has no plan, such as `1..5`".into()),
            Some(planned_count) if planned_count != self.top_level_count => {
                Some("its TAP plan does not match the number of reported tests".into())
            }
            _ => None,
        };
        TestReport { entries: self.entries_by_depth.swap_remove(0), parse_error, ..TestReport::default() }
    }
}

impl TapParser {
    /// Moves all entries deeper than `depth` to `depth`, with `parent_name` as their prefix.
    fn attach_subtests(&mut self, depth: usize, parent_name: &str) {
        self.entries_by_depth.resize_with(self.entries_by_depth.len().max(depth + 1), Vec::new);
        self.has_executed_subtest = false;
        for subtest in self.entries_by_depth.split_off(depth + 1).into_iter().flatten() {
            self.has_executed_subtest |= subtest.outcome != CaseOutcome::Skipped;
            self.entries_by_depth[depth]
                .push(TestReportEntry { name: format!("{parent_name} > {}", subtest.name), ..subtest });
        }
    }

    /// Node reports a `describe` block as a test point. It is dropped if it passes, and a container if it fails.
    fn mark_suite(&mut self, depth: usize) {
        let entries = &mut self.entries_by_depth[depth];
        match entries.last_mut() {
            Some(suite) if suite.outcome == CaseOutcome::Failed => {
                suite.kind = EntryKind::Container { hides_cases: !self.has_executed_subtest };
            }
            Some(suite) if suite.outcome == CaseOutcome::Passed => drop(entries.pop()),
            _ => {}
        }
    }
}

fn parse_test_point(text: &str) -> Option<TestReportEntry> {
    let (suffix, outcome) = text
        .strip_prefix("not ok")
        .map(|suffix| (suffix, CaseOutcome::Failed))
        .or(text.strip_prefix("ok").map(|suffix| (suffix, CaseOutcome::Passed)))?;
    if !suffix.is_empty() && !suffix.starts_with([' ', '\t']) {
        return None;
    }
    let (description, has_directive) = split_directive(suffix);
    let description = description.trim();
    let (first_token, remainder) = description.split_once([' ', '\t']).unwrap_or((description, ""));
    let has_number = first_token.bytes().all(|byte| byte.is_ascii_digit());
    let (number, name) = if has_number { (first_token, remainder) } else { ("", description) };
    let name = match name.trim_start().strip_prefix('-').unwrap_or(name).trim_start() {
        "" => format!("test {number}").trim_end().to_owned(),
        name if name.contains('\\') => name.replace("\\#", "#").replace("\\\\", "\\"),
        name => name.to_owned(),
    };
    // A TODO test counts as skipped, whether it passes or fails.
    Some(TestReportEntry::new_test(name, if has_directive { CaseOutcome::Skipped } else { outcome }))
}

/// Returns the part of `text` before any directive or timing, and whether it has a SKIP or TODO directive.
fn split_directive(text: &str) -> (&str, bool) {
    let parse_comment = |(index, _): (usize, &str)| {
        let description = text[..index].strip_suffix(' ')?;
        let keyword = text[index + 1..].trim_start().get(..4)?.to_ascii_lowercase();
        let is_timing = text[index..].starts_with("# time=");
        (is_timing || keyword == "skip" || keyword == "todo").then_some((description, !is_timing))
    };
    text.match_indices('#').find_map(parse_comment).unwrap_or((text, false))
}

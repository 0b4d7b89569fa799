//! Builds the header and panels of the live view. [`create_padded_span`] sanitizes all untrusted text.

use gate_core::config::{ResultFormat, ScoreGoal};
use gate_core::facts::DirtyKind;
use gate_core::machine::MAX_STALL_COUNT;
use gate_core::state::{FindingStatus, to_serialized_name};
use gate_core::text::{abbreviate_id, to_single_line};
use gate_store::report_texts::TaskText;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};

use super::{GitStatus, LoopStatus};
use crate::LoopReport;
use crate::chart::find_min_max;
use crate::formatting::{format_duration, format_number, get_status_symbol};
use crate::model::StatusStyle::{self, Active, Error, Muted, Success, Warning};
use crate::model::{CheckHistory, CriterionSummary, FindingSummary, TimelineEvent};

const MAX_TEXT_BYTES: usize = 500;
const MAX_COLUMN_WIDTH: usize = 20;
const SPARKLINE_LENGTH: usize = 12;
const NORMAL: Style = Style::new();
const BOLD: Style = Style::new().bold();

pub struct Panel {
    pub title: String,
    pub lines: Vec<Line<'static>>,
    /// One flag per line. Flagged lines are dropped first when the panel is truncated.
    low_priority: Vec<bool>,
}

impl Panel {
    /// Displays `placeholder` if `lines` is empty.
    fn new(
        title: impl Into<String>,
        lines: impl IntoIterator<Item = Line<'static>>,
        placeholder: &str,
    ) -> Self {
        let mut lines: Vec<_> = lines.into_iter().collect();
        if lines.is_empty() {
            lines.push(create_span(placeholder, Muted).into());
        }
        Self { title: title.into(), lines, low_priority: Vec::new() }
    }

    /// Returns at most `row_count` lines, in their original order.
    pub fn into_visible_lines(self, row_count: usize) -> Vec<Line<'static>> {
        let mut lines: Vec<_> = self.lines.into_iter().enumerate().collect();
        lines.sort_by_key(|(index, _)| self.low_priority.get(*index));
        lines.truncate(row_count);
        lines.sort_by_key(|(index, _)| *index);
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

impl From<StatusStyle> for Style {
    fn from(status_style: StatusStyle) -> Self {
        match status_style {
            Success => Color::Green.into(),
            Warning => Color::Yellow.into(),
            Error => Color::Red.into(),
            Active => Color::Cyan.into(),
            Muted => Self::new().dim(),
        }
    }
}

/// Sanitizes `text`, pads it to `width` terminal columns and appends a space.
fn create_padded_span(text: &str, width: usize, style: impl Into<Style>) -> Span<'static> {
    let text = to_single_line(text, MAX_TEXT_BYTES);
    let padding = " ".repeat(width.saturating_sub(Span::raw(text.as_str()).width()) + 1);
    Span::styled(text + padding.as_str(), style)
}

pub fn create_span(text: &str, style: impl Into<Style>) -> Span<'static> {
    create_padded_span(text, 0, style)
}

fn compute_column_width<'a>(cells: impl Iterator<Item = &'a String>) -> usize {
    cells
        .map(|cell| Span::raw(to_single_line(cell, MAX_TEXT_BYTES)).width())
        .max()
        .unwrap_or(0)
        .min(MAX_COLUMN_WIDTH)
}

pub fn build_header(LoopStatus { report, activity }: &LoopStatus, now: u64) -> Vec<Line<'static>> {
    let (status, limit, stalls) = (&report.status, &report.cap, report.tally.stalls);
    let badge = Span::styled(format!(" {} ", status.word.to_uppercase()), status.tone).reversed().bold();
    let drift = match (stalls, report.recovery) {
        (0, _) => create_span("none", NORMAL),
        (_, false) => create_span(&format!("{stalls}/{MAX_STALL_COUNT} stalls"), Warning),
        (_, true) => create_span(&format!("{stalls}/{MAX_STALL_COUNT} stalls, recovering"), Error),
    };
    let fields = [
        ("phase", create_span(&to_serialized_name(report.phase), NORMAL)),
        ("round", create_span(&report.round.to_string(), NORMAL)),
        ("cap", create_span(&format!("{}/{} {}", limit.used, limit.limit, limit.of), NORMAL)),
        ("reviewer", create_span(report.reviewer.as_deref().unwrap_or("none"), NORMAL)),
        ("drift", drift),
    ];
    let fields =
        fields.into_iter().flat_map(|(name, value)| [create_span(name, Muted), value.bold(), " ".into()]);
    let idle_time = format_duration(now.saturating_sub(report.updated));
    let last_event = create_span(&format!("· last event {idle_time} ago"), Muted);
    let description = create_span(&status.sentence, status.tone);
    let progress = match (activity, &report.accepted_tree) {
        (Some(activity), _) => [create_span(&format!("▸ {activity}"), Active).bold(), last_event],
        (None, Some(tree)) => [description, create_span(abbreviate_id(tree), NORMAL)],
        (None, None) if report.outcome.is_none() && status.tone == Active => {
            [create_span("Waiting for the builder", NORMAL), last_event]
        }
        (None, None) => [description, create_span("See gatehouse status.", Muted)],
    };
    let warnings = report.caveats.iter().map(|warning| create_span(&format!("[{}]", warning.word), Warning));
    vec![
        vec![badge, " ".into(), create_span(&report.goal, BOLD)].into(),
        fields.collect(),
        warnings.chain(progress).collect(),
    ]
}

/// Builds the criteria, findings and tasks panels. Omits each panel that does not apply to `report`.
pub fn build_plan_panels(report: &LoopReport) -> Vec<Panel> {
    let panels = [
        (!report.optimize).then(|| build_criteria_panel(&report.criteria)),
        report.reviewer.is_some().then(|| build_findings_panel(&report.findings)),
        (!report.tasks.is_empty()).then(|| build_tasks_panel(&report.tasks)),
    ];
    panels.into_iter().flatten().collect()
}

fn build_criteria_panel(criteria: &[CriterionSummary]) -> Panel {
    let id_width = compute_column_width(criteria.iter().map(|criterion| &criterion.id));
    let rows = criteria.iter().map(|CriterionSummary { id, text, status, .. }| {
        let style = match status.as_str() {
            "met" => Success,
            "unmet" => Error,
            "unrated" => Muted,
            _ => Warning,
        };
        Line::from(vec![
            create_padded_span(&format!("{} {status}", get_status_symbol(status)), 10, style),
            create_padded_span(id, id_width, BOLD),
            create_span(text.lines().next().unwrap_or_default(), NORMAL),
        ])
    });
    let met_flags: Vec<_> = criteria.iter().map(|criterion| criterion.status == "met").collect();
    let met_count = met_flags.iter().filter(|is_met| **is_met).count();
    let title = format!("Criteria {met_count}/{} met", criteria.len());
    Panel { low_priority: met_flags, ..Panel::new(title, rows, "none") }
}

fn build_findings_panel(findings: &[FindingSummary]) -> Panel {
    let mut sorted: Vec<_> = findings.iter().collect();
    sorted.sort_by_key(|FindingSummary { status, reported, .. }| {
        (*status != FindingStatus::Open, *status != FindingStatus::Queued, reported.priority)
    });
    let id_width = compute_column_width(findings.iter().map(|finding| &finding.id));
    let rows = sorted.into_iter().map(|finding| {
        let (status_style, text_style) = match finding.status {
            FindingStatus::Open => (Error, NORMAL),
            FindingStatus::Queued => (Warning, NORMAL),
            _ => (Muted, Muted.into()),
        };
        Line::from(vec![
            create_padded_span(&to_serialized_name(finding.status), 10, status_style),
            create_padded_span(&finding.id, id_width, text_style.bold()),
            create_span(&format!("P{} {}", finding.reported.priority, finding.reported.title), text_style),
        ])
    });
    let open_count = findings.iter().filter(|finding| finding.status == FindingStatus::Open).count();
    Panel::new(format!("Findings {open_count} open"), rows, "none")
}

fn build_tasks_panel(tasks: &[TaskText]) -> Panel {
    let rows = tasks.iter().map(|task| {
        let criterion_ids = create_span(&task.criteria.join(" "), Muted);
        Line::from(vec![create_span(&task.id, BOLD), create_span(&task.text, NORMAL), criterion_ids])
    });
    Panel::new("Tasks", rows, "none")
}

pub fn build_checks_panel(checks: &[CheckHistory]) -> Panel {
    let name_width = compute_column_width(checks.iter().map(|check| &check.name));
    let rows = checks.iter().map(|check| {
        let (first_point, last_point) = (check.points.first(), check.points.last());
        let symbol = match last_point.filter(|_| check.gate).map(|point| point.passed) {
            Some(true) => create_span(get_status_symbol("met"), Success),
            Some(false) => create_span(get_status_symbol("unmet"), Error),
            None => create_span(get_status_symbol("unrated"), Muted),
        };
        let mut spans = vec![symbol, create_padded_span(&check.name, name_width, BOLD)];
        if check.format != ResultFormat::Exit {
            let [first_value, last_value] = [first_point, last_point]
                .map(|point| point.and_then(|point| point.value).map_or("?".into(), format_number));
            spans.extend(build_sparkline(check));
            spans.extend([" ".into(), create_span(&format!("{first_value} → {last_value}"), NORMAL)]);
        }
        let labels = [
            last_point.is_some_and(|point| !point.kept).then_some("(rejected)"),
            (check.format == ResultFormat::Score && check.goal == ScoreGoal::Min).then_some("(min)"),
            (!check.gate).then_some("(held out)"),
            check.sealed.then_some("(sealed)"),
            check.waived.then_some("(waived)"),
        ];
        spans.extend(labels.into_iter().flatten().map(|label| create_span(label, Muted)));
        Line::from(spans)
    });
    let passed_flags = checks.iter().map(|check| check.points.last().is_some_and(|point| point.passed));
    Panel { low_priority: passed_flags.collect(), ..Panel::new("Checks", rows, "none, so no tests ran") }
}

/// Returns one bar for each of the last `SPARKLINE_LENGTH` points of `check`. Rejected steps are red.
fn build_sparkline(check: &CheckHistory) -> impl Iterator<Item = Span<'static>> {
    const BARS: [&str; 7] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇"];
    let points = &check.points[check.points.len().saturating_sub(SPARKLINE_LENGTH)..];
    let (min, max) = find_min_max(points.iter().filter_map(|point| point.value)).unwrap_or_default();
    points.iter().map(move |point| {
        // If `min == max`, the quotient is NaN, which casts to index 0.
        let to_bar = |value: f64| BARS[(((value - min) / (max - min) * 6.0).round() as usize).min(6)];
        Span::styled(point.value.map_or("?", to_bar), if point.kept { Active } else { Error })
    })
}

pub fn build_git_panel(git_status: &Result<GitStatus, String>) -> Panel {
    let GitStatus { head, uncommitted } = match git_status {
        Ok(git_status) => git_status,
        Err(message) => return Panel::new("Git", [create_span(message, Error).into()], ""),
    };
    let file_rows = uncommitted.iter().map(|file| {
        let kind = if file.kind == DirtyKind::Untracked { "new" } else { "changed" };
        Line::from(vec![create_padded_span(kind, 7, Warning), create_span(file.path.as_str(), NORMAL)])
    });
    let title = match uncommitted.len() {
        0 => "Git clean".into(),
        file_count => format!("Git {file_count} uncommitted"),
    };
    Panel::new(title, [create_span(head, Muted).into()].into_iter().chain(file_rows), "")
}

pub fn build_events_panel(events: &[TimelineEvent], now: u64) -> Panel {
    let rows = events.iter().rev().map(|event| {
        let age = format_duration(now.saturating_sub(event.time));
        Line::from(vec![
            create_padded_span(&format!("{} ago", age.split(' ').next().unwrap_or_default()), 8, Muted),
            create_padded_span(&format!("round {}", event.round), 8, Muted),
            create_span("●", event.style),
            create_span(&event.text, NORMAL),
        ])
    });
    Panel::new("Events", rows, "none")
}

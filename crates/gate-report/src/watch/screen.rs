//! Lays out the panels for the terminal size, or renders them as plain text.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Wrap};

use super::ViewState;
use super::panels::{self, Panel, create_span};
use crate::model::StatusStyle;

const MIN_TWO_COLUMN_WIDTH: u16 = 96;
const MIN_HEIGHT_FOR_SPACING: u16 = 25;
const BORDER_ROWS: usize = 2;
const MIN_EVENT_ROWS: usize = 4;

struct ScreenContent {
    header: Vec<Line<'static>>,
    left_panels: Vec<Panel>,
    right_panels: Vec<Panel>,
    events_panel: Panel,
}

fn build_content(view: &ViewState, now: u64) -> Result<ScreenContent, &str> {
    let loop_status = view.loop_status.as_ref().map_err(String::as_str)?;
    let report = &loop_status.report;
    Ok(ScreenContent {
        header: panels::build_header(loop_status, now),
        left_panels: panels::build_plan_panels(report),
        right_panels: vec![
            panels::build_checks_panel(&report.checks),
            panels::build_git_panel(&view.git_status),
        ],
        events_panel: panels::build_events_panel(&report.recent_events, now),
    })
}

pub fn render_text(view: &ViewState, now: u64) -> String {
    let ScreenContent { header, left_panels, right_panels, events_panel } = match build_content(view, now) {
        Ok(content) => content,
        Err(message) => return format!("gatehouse: {message}"),
    };
    let mut lines: Vec<_> = header.iter().map(|line| line.to_string().trim().to_owned()).collect();
    for panel in left_panels.iter().chain(&right_panels).chain([&events_panel]) {
        lines.push(format!("\n{}", panel.title));
        lines.extend(panel.lines.iter().map(|line| format!("  {}", line.to_string().trim_end())));
    }
    lines.join("\n")
}

pub fn draw_frame(frame: &mut Frame, view: &ViewState, now: u64) {
    let [main_area, footer_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let margin = Margin::new(1, 0);
    frame.render_widget(Line::from("gatehouse watch · read-only · q quits").dim(), footer_area.inner(margin));
    let ScreenContent { header, mut left_panels, right_panels, events_panel } = match build_content(view, now)
    {
        Ok(content) => content,
        Err(message) => {
            let paragraph = Paragraph::new(Line::from(create_span(message, StatusStyle::Warning)));
            return frame
                .render_widget(paragraph.wrap(Wrap { trim: true }), main_area.inner(Margin::new(1, 1)));
        }
    };
    let [header_area, body_area] =
        Layout::vertical([Constraint::Length(header.len() as u16), Constraint::Fill(1)])
            .spacing(u16::from(main_area.height >= MIN_HEIGHT_FOR_SPACING))
            .areas(main_area);
    let header_area = header_area.inner(margin);
    frame.render_widget(truncate_lines(header, header_area.width.into()), header_area);

    if body_area.width < MIN_TWO_COLUMN_WIDTH || left_panels.is_empty() {
        left_panels.extend(right_panels);
        left_panels.push(events_panel);
        return draw_column(frame, body_area, left_panels);
    }
    let sum_heights =
        |column: &[Panel]| column.iter().map(|panel| panel.lines.len() + BORDER_ROWS).sum::<usize>();
    let max_height = usize::from(body_area.height).saturating_sub(MIN_EVENT_ROWS + BORDER_ROWS);
    let height = sum_heights(&left_panels).max(sum_heights(&right_panels)).min(max_height) as u16;
    let [columns_area, events_area] =
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body_area);
    let [left_area, right_area] =
        Layout::horizontal([Constraint::Fill(3), Constraint::Fill(2)]).areas(columns_area);
    draw_column(frame, left_area, left_panels);
    draw_column(frame, right_area, right_panels);
    draw_column(frame, events_area, vec![events_panel]);
}

/// Stacks `panels` vertically in `area`. Rows are allocated round-robin, so a long panel cannot starve
/// a short one. Trailing panels that do not fit are omitted, and the last panel fills the remaining rows.
fn draw_column(frame: &mut Frame, area: Rect, mut panels: Vec<Panel>) {
    let row_count = usize::from(area.height);
    panels.truncate(row_count / (BORDER_ROWS + 1));
    let mut heights = vec![BORDER_ROWS as u16; panels.len()];
    (0..row_count)
        .flat_map(|row| (0..panels.len()).map(move |index| (row, index)))
        .filter(|(row, index)| *row < panels[*index].lines.len())
        .take(row_count - BORDER_ROWS * panels.len())
        .for_each(|(_, index)| heights[index] += 1);
    heights.pop();
    let constraints = heights.into_iter().map(Constraint::Length).chain([Constraint::Fill(1)]);
    for (panel, panel_area) in panels.into_iter().zip(Layout::vertical(constraints).split(area).iter()) {
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(StatusStyle::Muted);
        let block = block.padding(Padding::horizontal(1));
        let inner_area = block.inner(*panel_area);
        let hidden_count = panel.lines.len().saturating_sub(inner_area.height.into());
        let overflow_label = if hidden_count > 0 { format!(" {hidden_count} more ") } else { String::new() };
        let block = block
            .title(format!(" {} ", panel.title).bold().not_dim())
            .title_bottom(Line::from(overflow_label).right_aligned());
        let lines = panel.into_visible_lines(inner_area.height.into());
        frame.render_widget(truncate_lines(lines, inner_area.width.into()).block(block), *panel_area);
    }
}

/// Truncates each line that is wider than `max_width` columns and appends an ellipsis to it.
fn truncate_lines(lines: Vec<Line<'static>>, max_width: usize) -> Paragraph<'static> {
    let truncate_line = |line: Line<'static>| {
        if Span::raw(line.to_string().trim_end()).width() <= max_width {
            return line;
        }
        // Reserves one column for the ellipsis.
        let mut width = 1;
        line.styled_graphemes(Style::new())
            .map(|grapheme| Span::styled(grapheme.symbol.to_owned(), grapheme.style))
            .take_while(|span| {
                width += span.width();
                width <= max_width
            })
            .chain(["…".dim()])
            .collect()
    };
    Paragraph::new(lines.into_iter().map(truncate_line).collect::<Vec<_>>())
}

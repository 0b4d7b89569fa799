//! Parses a plan's tasks from the table or list in its task section, or from its "Task N" headings.

use super::{Criterion, PlanTask, titles};
use crate::ids::{self, IdIndex};
use crate::keywords;
use crate::outline::{self, LineKind, OutlineLine};

const ANALYZE_TAGS: &str = "analyze|analyse|analysis";
const DEPENDENCY_LABELS: &str = "depends on|depends|dependencies|dependency|deps|after|blocked by|依赖";

pub fn parse_tasks(
    lines: &[OutlineLine],
    criteria: &[Criterion],
    warnings: &mut Vec<String>,
) -> Vec<PlanTask> {
    let task_lines = find_task_lines(lines);
    if task_lines.is_empty() {
        return Vec::new();
    }
    let ids: Vec<_> = criteria.iter().map(|criterion| criterion.id.as_str()).collect();
    let id_index = IdIndex::new(&ids);
    let mut tasks = Vec::new();
    let mut unknown_ids = Vec::new();
    for (index, header) in task_lines {
        let line = &lines[index];
        let (mut task, targets) = match header {
            Some(header) => parse_task_row(line, header),
            None => parse_task_item(line, outline::get_descendants(lines, index)),
        };
        if keywords::is_placeholder(&task.text) {
            continue;
        }
        let references = targets.map_or_else(
            || id_index.find_references(&task.text, false),
            |targets| id_index.find_references(targets, true),
        );
        task.criteria = references.known;
        unknown_ids.extend(references.unknown);
        if task.id.is_empty() {
            task.id = format!("task{}", tasks.len() + 1);
        }
        tasks.push(task);
    }
    let description = "tasks cite criteria that the plan does not have";
    warnings.extend(keywords::format_warning(description, unknown_ids.iter().map(String::as_str)));
    tasks
}

/// Returns the line index of each task, with the table header if the task is a row.
fn find_task_lines(lines: &[OutlineLine]) -> Vec<(usize, Option<&OutlineLine>)> {
    let (mut rows, mut items) = (Vec::new(), Vec::new());
    for section in titles::find_sections(lines, titles::TASKS) {
        let mut header = None;
        for index in outline::find_outermost(lines, section + 1..lines[section].end, |line| {
            line.is_item_or_row() || line.kind == LineKind::TableHeader
        }) {
            match lines[index].kind {
                LineKind::TableHeader => header = Some(&lines[index]),
                LineKind::Row => rows.push((index, header)),
                _ => items.push((index, None)),
            }
        }
    }
    let is_task = |line: &OutlineLine| {
        line.kind == LineKind::Heading && titles::parse_title_number(line, "task|任务").is_some()
    };
    let headings = outline::find_outermost(lines, 0..lines.len(), is_task)
        .into_iter()
        .map(|index| (index, None))
        .collect();
    // Prefers rows, then headings: a list next to a table or under a task heading is a legend or a list of
    // steps.
    [rows, headings, items].into_iter().find(|tasks| !tasks.is_empty()).unwrap_or_default()
}

/// Returns the task in `row` and the text of its criteria column, if any.
fn parse_task_row<'a>(row: &'a OutlineLine, header: &OutlineLine) -> (PlanTask, Option<&'a str>) {
    let (mut task, mut targets) = (PlanTask::default(), None);
    for (column, (name, cell)) in row.iter_named_cells(Some(header)).enumerate() {
        if name.split(' ').any(|word| {
            keywords::matches_keyword(word, "ac|acs|criterion|criteria|requirements|covers|验收标准")
        }) {
            targets = Some(cell);
        } else if name.split(' ').any(|word| keywords::matches_keyword(word, "tag|owner|routing|type|标签"))
        {
            task.analyze |= keywords::starts_with_keyword(&keywords::normalize_key(cell), ANALYZE_TAGS);
        } else if keywords::starts_with_keyword(&name, DEPENDENCY_LABELS) {
            task.waits = !keywords::is_none_value(cell);
        } else if column == 0 && row.iter_cells().nth(1).is_some() && !cell.contains(' ') {
            task.id = cell.trim_matches('`').to_owned();
        } else if task.text.is_empty() || name == "description" {
            task.text = cell.to_owned();
        }
    }
    (task, targets)
}

fn parse_task_item<'a>(line: &'a OutlineLine, body: &'a [OutlineLine]) -> (PlanTask, Option<&'a str>) {
    let get_field_value =
        |labels| body.iter().find(|line| line.matches_key(labels)).map(OutlineLine::get_value);
    let numbered_label = line
        .split_label()
        .filter(|(_, text)| !text.is_empty() && titles::parse_title_number(line, "task|t|任务").is_some());
    let (id, text) = numbered_label
        .or(ids::split_leading_id(&line.text))
        .unwrap_or((line.number.as_deref().unwrap_or(""), &line.text));
    let text = outline::render_lines(text, body.iter().take_while(|line| line.is_continuation));
    let is_tagged =
        ["[analyze]", "(analyze)", "`analyze`"].iter().any(|tag| text.to_lowercase().contains(tag));
    let analyze = is_tagged
        || get_field_value("tag|owner")
            .is_some_and(|tag| keywords::matches_keyword(&keywords::normalize_key(tag), ANALYZE_TAGS));
    let targets = get_field_value("target ac|target acs|ac|acs|criterion|criteria|requirements|covers");
    let targets = targets.or_else(|| line.text.split_once("(AC:")?.1.split(')').next());
    let waits = get_field_value(DEPENDENCY_LABELS).is_some_and(|tasks| !keywords::is_none_value(tasks));
    (PlanTask { id: id.into(), text, criteria: Vec::new(), analyze, waits }, targets)
}

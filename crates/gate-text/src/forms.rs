//! Parses and validates the two forms that a builder completes each round: the contract and the summary.
//!
//! Fields may be headings, labels, list items or table rows. Template text does not count as a value.

use crate::fields::{self, FieldSpec, Form, FormField};
use crate::outline::{self, LineKind};
use crate::{ids, keywords};

const OBJECTIVE: FieldSpec =
    ("Objective", "objective|objectives|mainline objective|round objective|main objective");
const TARGETS: FieldSpec =
    ("Target ACs", "target acs|target ac|target criteria|target criterion|target acceptance criteria");
const BLOCKING: FieldSpec = ("Blocking", "blocking|blockers");
const QUEUED: FieldSpec = ("Queued", "queued");
const SUCCESS: FieldSpec = ("Success", "success|round success");
const DRIFT_CAUSE: FieldSpec =
    ("Drift cause", "drift cause|drift root cause|cause of drift|root cause of drift");

const WORK_DONE: FieldSpec = ("Work Done", "work done|work completed");
const FILES_CHANGED: FieldSpec = ("Files Changed", "files changed|changed files|files modified");
const VALIDATION: FieldSpec = ("Validation", "validation");
const REMAINING: FieldSpec = ("Remaining", "remaining");
const LESSON_DELTA: FieldSpec = ("Lesson Delta", "lesson delta|lessons delta");
const TRACKER_REQUEST: FieldSpec = ("Tracker Request", "tracker request|tracker requests");
const REMOVED_TESTS: FieldSpec = ("Removed Tests", "removed tests|removed test");
const REPLIES: FieldSpec = ("Replies", "replies");

const ACTION: FieldSpec = ("Action", "action");
const LESSON_IDS: FieldSpec = ("Lesson IDs", "lesson ids|lesson id|ids");
const NOTES: FieldSpec = ("Notes", "notes|note");

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RoundSummary {
    /// Validation errors for the Work Done, Files Changed, Validation and Remaining sections.
    pub problems: Vec<String>,
    /// `None` if the summary has no Lesson Delta section.
    pub delta: Option<LessonDelta>,
    pub tracker_request: Option<String>,
    pub removed_tests: Option<String>,
    /// The text of the Replies section, in which the builder responds to findings by id.
    pub replies: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LessonDelta {
    /// The lowercased value of each `Action` line, not validated.
    pub actions: Vec<String>,
    /// The lesson ids, not validated. Empty if the field is `NONE`.
    pub ids: Vec<String>,
    /// `None` if the `Notes` field is blank or a placeholder.
    pub notes: Option<String>,
}

/// Returns the validation errors of the round contract `text`. `known_ids` are the plan's criterion ids.
pub fn validate_contract(text: &str, known_ids: &[&str], requires_drift_cause: bool) -> Vec<String> {
    let specs = [OBJECTIVE, TARGETS, BLOCKING, QUEUED, SUCCESS, DRIFT_CAUSE];
    let lines = outline::parse_outline(text);
    let form = Form::from_lines(&lines, &specs);
    let required =
        specs.into_iter().filter(|&spec| spec != TARGETS && (requires_drift_cause || spec != DRIFT_CAUSE));
    let mut problems: Vec<_> =
        required.filter_map(|spec| form.validate_required_field(spec, spec.0)).collect();

    let objective_count: usize = form.iter_filled_fields(OBJECTIVE).map(count_objectives).sum();
    if objective_count > 1 {
        problems.push(format!("`Objective` gives {objective_count} objectives; give exactly one"));
    }
    problems.extend(validate_targets(&form, known_ids));
    problems
}

/// Returns the number of top-level items if `field` is only a list, and otherwise 1.
fn count_objectives(field: &FormField) -> usize {
    let first_item =
        field.body.first().filter(|first_item| first_item.kind == LineKind::Item && !field.has_inline_text());
    first_item.map_or(1, |first_item| {
        field.body.iter().filter(|line| line.kind == LineKind::Item && line.rank <= first_item.rank).count()
    })
}

/// Returns an error message unless `Target ACs` is `all`, or references only ids in `known_ids`.
fn validate_targets(form: &Form, known_ids: &[&str]) -> Option<String> {
    // Includes unfilled fields, because `[AC-1]` looks like a placeholder but references a real id.
    let text = form.iter_fields(TARGETS).map(FormField::render_text).collect::<Vec<_>>().join("\n");
    let references = ids::IdIndex::new(known_ids).find_references(&text, true);
    let valid_ids = keywords::format_truncated_list(known_ids.iter().copied()).unwrap_or_default();
    if let Some(unknown) = keywords::format_truncated_list(references.unknown.iter().map(String::as_str)) {
        return Some(format!(
            "`Target ACs` names {unknown}, which the plan does not have; its criteria are {valid_ids}"
        ));
    }
    let first_word = text.split(|character: char| !character.is_alphanumeric()).find(|word| !word.is_empty());
    if !references.known.is_empty() || first_word.is_some_and(|word| word.eq_ignore_ascii_case("all")) {
        return None;
    }
    form.validate_required_field(TARGETS, TARGETS.0)
        .or(Some(format!("`Target ACs` names no criterion; write `all`, or choose from {valid_ids}")))
}

pub fn parse_summary(text: &str) -> RoundSummary {
    let specs = [
        WORK_DONE,
        FILES_CHANGED,
        VALIDATION,
        REMAINING,
        LESSON_DELTA,
        TRACKER_REQUEST,
        REMOVED_TESTS,
        REPLIES,
    ];
    let lines = outline::parse_outline(text);
    let form = Form::from_lines(&lines, &specs);
    let get_optional_text = |spec| form.join_field_texts(spec).filter(|text| !keywords::is_none_value(text));
    let mut deltas = form
        .iter_fields(LESSON_DELTA)
        .map(|section| Form::from_lines(section.body, &[ACTION, LESSON_IDS, NOTES]))
        .peekable();
    RoundSummary {
        problems: specs[..4]
            .iter()
            .filter_map(|&spec| form.validate_required_field(spec, &format!("## {}", spec.0)))
            .collect(),
        delta: deltas.peek().is_some().then(|| deltas.fold(LessonDelta::default(), add_to_delta)),
        tracker_request: get_optional_text(TRACKER_REQUEST),
        removed_tests: get_optional_text(REMOVED_TESTS),
        replies: get_optional_text(REPLIES),
    }
}

fn add_to_delta(mut delta: LessonDelta, form: Form) -> LessonDelta {
    let trim_markup = |text: &str| {
        text.trim_matches(|character: char| character.is_whitespace() || "`*\"'.-[]".contains(character))
            .to_owned()
    };
    let actions =
        form.iter_fields(ACTION).map(FormField::render_short_text).filter(|action| !action.is_empty());
    delta.actions.extend(actions.map(|action| {
        if keywords::is_placeholder(&action) { action } else { trim_markup(&action) }.to_lowercase()
    }));
    for text in form.iter_fields(LESSON_IDS).map(FormField::render_short_text) {
        if !keywords::is_none_value(&text) && (!keywords::is_placeholder(&text) || text.contains("BL-")) {
            let ids = text
                .split(|character: char| character.is_whitespace() || ",;，".contains(character))
                .map(trim_markup);
            delta.ids.extend(ids.filter(|id| !id.is_empty() && id != "and"));
        }
    }
    delta.notes =
        delta.notes.or(form.join_field_texts(NOTES).filter(|notes| notes.contains(char::is_alphanumeric)));
    delta
}

/// Whether `text` contains only headings, comments and placeholders.
pub fn is_blank(text: &str) -> bool {
    !outline::parse_outline(text).iter().any(fields::has_content)
}

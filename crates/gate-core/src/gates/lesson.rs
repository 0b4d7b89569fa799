//! Gates on the lesson delta. They apply in implementation and fix rounds, except with `--skip-impl`.

use gate_text::forms::LessonDelta;
use gate_text::lessons;

use super::{PASS, report_fault, report_faults, require_condition};
use crate::digest::Digest;
use crate::facts::{FactResult, Facts};
use crate::gate::GateStage::Mechanical;
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::LoopFile;
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::Stop;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Lesson01,
        name: "delta-present",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "The summary has a `## Lesson Delta` section, outside code fences and comments.",
        blocking_example: "The heading inside a code fence",
        passing_example: "A lower-case heading",
        check: |facts| {
            let is_missing = requires_lesson_delta(facts)?
                && facts.read_summary()?.as_ref().is_some_and(|summary| summary.delta.is_none());
            let remedy = "add it, with the lines `Action:`, `Lesson IDs:` and `Notes:`";
            require_condition(!is_missing, "the summary has no `## Lesson Delta` section", remedy)
        },
    },
    Gate {
        id: GateId::Lesson02,
        name: "action-valid",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "The lesson delta has exactly one action: none, add or update.",
        blocking_example: "Two `Action:` lines",
        passing_example: "`- Action: None`",
        check: |facts| {
            let is_valid = read_lesson_delta(facts)?.is_none_or(|delta| get_valid_action(delta).is_some());
            let remedy = "give one line: `Action: none`, `Action: add` or `Action: update`";
            require_condition(is_valid, "the lesson delta does not have exactly one valid action", remedy)
        },
    },
    Gate {
        id: GateId::Lesson03,
        name: "ids-consistent",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In the lesson delta, `none` lists no ids. `add` and `update` list well-formed ids that are in `lessons.md`, which has \
               changed in this round.",
        blocking_example: "`add` with an unknown id",
        passing_example: "Two known ids",
        check: check_lesson_ids,
    },
    Gate {
        id: GateId::Lesson04,
        name: "notes-given",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "A lesson delta that adds or updates has notes that are neither blank nor a placeholder.",
        blocking_example: "`Notes: [why]`",
        passing_example: "`none` without notes",
        check: |facts| {
            let is_missing =
                read_lesson_delta(facts)?.is_some_and(|delta| records_lesson(delta) && delta.notes.is_none());
            require_condition(
                !is_missing,
                "the lesson delta has no notes",
                "say after `Notes:` what you learnt",
            )
        },
    },
    Gate {
        id: GateId::Lesson05,
        name: "none-needs-lessons",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "With `--require-lesson`, `Action: none` or a quick loop needs at least one real entry in `lessons.md`.",
        blocking_example: "The template's entry alone",
        passing_example: "The same, without the option",
        check: |facts| {
            let state = facts.get_state()?;
            let has_no_summary = state.settings.quick && state.phase == LoopPhase::Implement;
            let requires_lesson = (has_no_summary
                || read_lesson_delta(facts)?.and_then(get_valid_action) == Some("none"))
                && facts.load_config()?.require_lesson;
            let is_missing = requires_lesson
                && lessons::parse_lessons(&facts.read_loop_file(LoopFile::Lessons)?).is_empty();
            let remedy = format!("add an entry to `{}`, and report it with `Action: add`", LoopFile::Lessons);
            require_condition(!is_missing, "this loop requires a lesson, and none is recorded", remedy)
        },
    },
];

fn requires_lesson_delta(facts: &Facts) -> FactResult<bool> {
    facts.get_state().map(|state| state.requires_round_files() && !state.settings.skip_impl)
}

fn read_lesson_delta<'a>(facts: &'a Facts) -> FactResult<Option<&'a LessonDelta>> {
    if !requires_lesson_delta(facts)? {
        return Ok(None);
    }
    Ok(facts.read_summary()?.as_ref().and_then(|summary| summary.delta.as_ref()))
}

fn get_valid_action(delta: &LessonDelta) -> Option<&str> {
    match &delta.actions[..] {
        [action] if ["none", "add", "update"].contains(&action.as_str()) => Some(action),
        _ => None,
    }
}

fn records_lesson(delta: &LessonDelta) -> bool {
    matches!(get_valid_action(delta), Some("add" | "update"))
}

fn check_lesson_ids(facts: &Facts) -> GateResult {
    let Some(delta) = read_lesson_delta(facts)?.filter(|delta| get_valid_action(delta).is_some()) else {
        return PASS;
    };
    if !records_lesson(delta) {
        return require_condition(
            delta.ids.is_empty(),
            "the action is `none`, but ids are listed",
            "write `Lesson IDs: NONE`",
        );
    }
    let file = LoopFile::Lessons;
    let remedy =
        format!("write the lesson in `{file}` and list its id, or report `Action: none` with no ids");
    let text = facts.read_loop_file(file)?;
    let known_lessons = lessons::parse_lessons(&text);
    let find_id_problem = |id: &String| match lessons::is_lesson_id(id) {
        false => Some(format!("`{id}` is not of the form `BL-YYYYMMDD-name`")),
        true => {
            known_lessons.iter().all(|lesson| lesson.id != *id).then(|| format!("`{id}` is not in `{file}`"))
        }
    };
    let problems: Vec<_> = delta.ids.iter().filter_map(find_id_problem).collect();
    if delta.ids.is_empty() {
        return report_fault("the lesson delta lists no id", remedy);
    }
    if problems.is_empty() && Digest::compute_short_hash(&text) == facts.get_state()?.lessons_hash {
        return report_fault(format!("`{file}` has not changed in this round"), remedy);
    }
    report_faults(problems, &remedy)
}

//! Gates on the files that each phase must produce.

use gate_text::forms;

use super::plan::RESTORE_REMEDY;
use super::{PASS, report_fault, report_faults, require_condition};
use crate::facts::Facts;
use crate::gate::GateStage::Mechanical;
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::{LoopFile, RoundFile};
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::Stop;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Artifact01,
        name: "tracker-initialized",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "`tracker.md` exists, with a goal and a criterion. A stop writes it again.",
        blocking_example: "A deleted tracker",
        passing_example: "Brackets in a real criterion",
        check: |facts| {
            let is_initialized = has_goal_and_criterion(&facts.read_loop_file(LoopFile::Tracker)?);
            require_condition(
                is_initialized,
                format!("`{}` is missing, or lacks its goal or criteria", LoopFile::Tracker),
                RESTORE_REMEDY,
            )
        },
    },
    Gate {
        id: GateId::Artifact02,
        name: "contract-present",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In a full loop's implementation and fix rounds, the round's contract is in the required form.",
        blocking_example: "An empty file",
        passing_example: "`Queued: none`",
        check: |facts| {
            let state = facts.get_state()?;
            let criterion_ids: Vec<_> = state.settings.criteria.iter().map(String::as_str).collect();
            let drift_field = if state.in_drift_recovery { ", `Drift cause:`" } else { "" };
            let remedy = format!(
                "write it with the lines `Objective:` (one), `Target ACs:` (`all`, or ids such as {}), \
                 `Blocking:`, `Queued:`{drift_field} and `Success:`",
                criterion_ids.first().unwrap_or(&"AC-1")
            );
            check_round_file(facts, RoundFile::Contract, &remedy, |text| {
                Ok(forms::validate_contract(text, &criterion_ids, state.in_drift_recovery))
            })
        },
    },
    Gate {
        id: GateId::Artifact03,
        name: "summary-present",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In a full loop's implementation and fix rounds, the round's summary is in the required form.",
        blocking_example: "The untouched template",
        passing_example: "A short summary, filled in",
        check: |facts| {
            let remedy = "write it with the sections `## Work Done`, `## Files Changed`, `## Validation`, \
                        `## Remaining` and `## Lesson Delta` (at least `Action: none`)";
            check_round_file(facts, RoundFile::Summary, remedy, |_| {
                Ok(facts.read_summary()?.iter().flat_map(|summary| summary.problems.clone()).collect())
            })
        },
    },
    Gate {
        id: GateId::Artifact04,
        name: "finalize-present",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In finalize, `finalize.md` is not blank. It replaces the contract and the summary.",
        blocking_example: "A round summary alone",
        passing_example: "\"Nothing to simplify; tests pass\"",
        check: |facts| {
            let remedy = "write what you simplified, if anything, and in which files";
            check_file_not_blank(facts, LoopPhase::Finalize, LoopFile::Finalize, remedy)
        },
    },
    Gate {
        id: GateId::Artifact05,
        name: "methodology-present",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "In the methodology phase, `methodology.md` is not blank, and holds no path, code, identifier, \
               branch name, hash or URL.",
        blocking_example: "Whitespace alone",
        passing_example: "\"No suggestions\"",
        check: |facts| {
            let (state, file) = (facts.get_state()?, LoopFile::Methodology);
            let faults = check_file_not_blank(
                facts,
                LoopPhase::Methodology,
                file,
                "write how the process could be better",
            )?;
            if state.phase != LoopPhase::Methodology || !faults.is_empty() {
                return Ok(faults);
            }
            let details =
                crate::sanitize::find_project_details(&facts.read_loop_file(file)?, &state.local.branch);
            report_faults(
                details.iter().map(|detail| format!("`{file}` holds {detail}")),
                "say it in general words",
            )
        },
    },
];

pub(super) fn has_goal_and_criterion(tracker: &str) -> bool {
    let has_section_content = |heading: &str| {
        let body = tracker.split_once(heading).map_or("", |(_, rest)| rest);
        !forms::is_blank(body.split("\n## Acceptance Criteria").next().unwrap_or(body))
    };
    has_section_content("## Goal") && has_section_content("## Acceptance Criteria")
}

fn check_round_file(
    facts: &Facts,
    file: RoundFile,
    remedy: &str,
    find_problems: impl Fn(&str) -> crate::facts::FactResult<Vec<String>>,
) -> GateResult {
    let state = facts.get_state()?;
    if !state.requires_round_files() {
        return PASS;
    }
    let file = LoopFile::Round(state.round, file);
    let faults = match facts.read_loop_document(file)? {
        None => report_fault(format!("`{file}` is missing"), remedy),
        Some(Err(reason)) => report_fault(format!("`{file}` cannot be read: {reason}"), remedy),
        Some(Ok(text)) => {
            report_faults(find_problems(&text)?.iter().map(|problem| format!("`{file}`: {problem}")), remedy)
        }
    }?;
    Ok(faults.into_iter().map(|fault| fault.with_path(file)).collect())
}

fn check_file_not_blank(facts: &Facts, phase: LoopPhase, file: LoopFile, remedy: &str) -> GateResult {
    let is_missing = facts.get_state()?.phase == phase && forms::is_blank(&facts.read_loop_file(file)?);
    super::report_paths(is_missing.then_some(file), "is missing or blank", remedy)
}

//! Gates on the plan's validity and immutability.

use super::artifact::has_goal_and_criterion;
use super::{
    PASS, check_guarded_files, deny_accesses, deny_loop_file_accesses, report_fault, report_faults,
    require_condition,
};
use crate::call::FileAccess;
use crate::facts::{FactResult, Facts, FileChange};
use crate::gate::GateStage::{Mechanical, ReviewerAnswer};
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::LoopFile;
use crate::review::{Lane, ReviewProgress, RoundDecision};
use crate::sanitize::sanitize_document;
use crate::settings::{GuardedFileRole, format_goal_section};
use crate::state::LoopPhase;
use crate::text::quote_shell_word;
use crate::trigger::GateTrigger::{Commit, Prompt, Start, Stop, Tool};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Plan01,
        name: "plan-given",
        triggers: &[Start],
        stage: Mechanical,
        rule: "Exactly one readable plan or `--goal` is given. `--skip-impl` needs none.",
        blocking_example: "Two plans",
        passing_example: "`--skip-impl` alone",
        check: |facts| {
            let (request, remedy) = (facts.get_request()?, "give one plan file, or `--goal TEXT`");
            match (request.plan_count, &request.plan_text) {
                (0, _) => require_condition(!request.needs_plan, "no plan was given", remedy),
                (1, Some(Err(reason))) => report_fault(format!("the plan cannot be read: {reason}"), remedy),
                (1, _) => PASS,
                (plan_count, _) => report_fault(format!("{plan_count} plans were given"), remedy),
            }
        },
    },
    Gate {
        id: GateId::Plan02,
        name: "plan-path-sound",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The plan's path has no control characters and is outside the git directory. A plan outside the \
               worktree is copied in.",
        blocking_example: "`.git/plan.md`",
        passing_example: "`docs/my plan.md`; an absolute path",
        check: |facts| match &facts.get_request()?.plan_file {
            Some(file) if file.path.as_str().contains(char::is_control) => {
                report_fault("the plan's path holds a control character", "rename the file")
            }
            Some(file) if file.in_git_dir => {
                report_fault("the plan is inside the git directory", "move it out")
            }
            _ => PASS,
        },
    },
    Gate {
        id: GateId::Plan03,
        name: "plan-real-file",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The plan is a regular file, behind no symlink and in no submodule.",
        blocking_example: "A symlinked `docs/`",
        passing_example: "A repository reached through a symlink",
        check: |facts| {
            let reason = facts.get_request()?.plan_file.as_ref().and_then(|file| file.irregularity.as_ref());
            report_faults(reason, "give the real file's path, or copy it into this repository")
        },
    },
    Gate {
        id: GateId::Plan04,
        name: "plan-has-content",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The plan has text beyond headings, comments and placeholders.",
        blocking_example: "Ten headings",
        passing_example: "One heading and one sentence",
        check: |facts| {
            let is_empty =
                matches!(facts.get_request()?.plan_text, Some(Ok(_))) && !facts.load_plan()?.has_content;
            require_condition(
                !is_empty,
                "the plan has only headings, comments or placeholders",
                "write what is to be done",
            )
        },
    },
    Gate {
        id: GateId::Plan05,
        name: "plan-tracking-known",
        triggers: &[Start],
        stage: Mechanical,
        rule: "A tracked plan is unmodified. `--track-plan-file` demands a tracked one.",
        blocking_example: "A tracked plan with uncommitted edits",
        passing_example: "An untracked plan, without the option",
        check: |facts| match &facts.get_request()?.plan_file {
            Some(file) if file.modified => {
                report_fault(format!("`{}` has uncommitted edits", file.path), "commit them")
            }
            Some(file) if file.tracked => PASS,
            _ => require_condition(
                !facts.load_config()?.track_plan_file,
                "the plan must be tracked, and is not",
                "commit it",
            ),
        },
    },
    Gate {
        id: GateId::Plan06,
        name: "plan-compliant",
        triggers: &[Start],
        stage: ReviewerAnswer,
        rule: "The reviewer finds that the plan is about this repository and keeps to this branch and worktree. \
               It does not run with `--skip-impl` or without a reviewer.",
        blocking_example: "\"Create branch x first\"",
        passing_example: "\"Stay on this branch\"",
        check: check_plan_compliance,
    },
    Gate {
        id: GateId::Plan07,
        name: "plan-tracking-stable",
        triggers: &[Prompt, Stop, Commit],
        stage: Mechanical,
        rule: "The plan stays tracked, or untracked, as at the start. If `git add -A` stages an untracked plan with \
               other work, the commit hook unstages it; a commit that bypasses the hook may include it.",
        blocking_example: "Force-adding an ignored plan",
        passing_example: "Adding another document",
        check: |facts| {
            let state = facts.get_state()?;
            let Some(source) = state.local.get_plan_source().filter(|_| state.is_running()) else {
                return PASS;
            };
            let (path, tracked) = (quote_shell_word(source.path.as_str()), state.local.plan_tracked);
            let (initial_status, git_arguments) =
                if tracked { ("tracked", "add -f") } else { ("untracked", "rm --cached") };
            let problem =
                format!("the plan `{}` was {initial_status} at the start, and no longer is", source.path);
            let has_plan = facts.read_index()?.has_plan;
            let is_staged_with_other_changes = || -> FactResult<bool> {
                let is_other_change = |change: &FileChange| change.path != source.path;
                Ok(facts.trigger != Commit
                    && !facts.is_ignored(&source.path)?
                    && facts.list_changes()?.iter().any(is_other_change))
            };
            require_condition(
                has_plan == tracked || (has_plan && is_staged_with_other_changes()?),
                problem,
                format!("run `git {git_arguments} -- {path}` and commit"),
            )
        },
    },
    Gate {
        id: GateId::Plan08,
        name: "plan-view-read-only",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No tool or command changes `.gatehouse/plan.md`.",
        blocking_example: "Editing it",
        passing_example: "Editing an unrelated `docs/plan.md`",
        check: |facts| {
            let format_remedy = || "ask for a change under `## Tracker Request` in your summary".into();
            deny_loop_file_accesses(
                facts,
                |access, file| access.is_modification() && file == LoopFile::Plan,
                "is frozen",
                &format_remedy,
            )
        },
    },
    Gate {
        id: GateId::Plan09,
        name: "plan-copy-intact",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "The frozen plan matches its hash, and so does `plan.md`, which a stop restores.",
        blocking_example: "A missing frozen plan",
        passing_example: "A changed timestamp",
        check: |facts| {
            if !*facts.is_frozen_plan_intact()? {
                let remedy =
                    "run `gatehouse restore`. If it finds no good copy, the user must amend or cancel";
                return report_fault("the frozen plan is missing or does not match its hash", remedy);
            }
            // Version 0.1.0 wrote `plan.md` without masking secrets, so both forms are accepted.
            let (view, plan) = (facts.read_loop_file(LoopFile::Plan)?, facts.load_plan_text()?);
            let is_intact = view == *plan || view == sanitize_document(plan);
            require_condition(
                is_intact,
                format!("`{}` is not the frozen plan", LoopFile::Plan),
                RESTORE_REMEDY,
            )
        },
    },
    Gate {
        id: GateId::Plan10,
        name: "plan-source-unchanged",
        triggers: &[Tool, Stop, Commit],
        stage: Mechanical,
        rule: "The source plan equals the frozen one, ticked boxes and line ends aside. A file tool may tick a box.",
        blocking_example: "A committed edit to the plan",
        passing_example: "An edit that was reverted",
        check: |facts| check_guarded_files(facts, GuardedFileRole::Plan, "the frozen plan's source"),
    },
    Gate {
        id: GateId::Plan11,
        name: "goal-immutable",
        triggers: &[Tool, Stop],
        stage: Mechanical,
        rule: "The goal and criteria match their hash, in the store and in `tracker.md`. Only `amend` changes them.",
        blocking_example: "Dropping AC-3 from the tracker",
        passing_example: "gatehouse marking AC-3 as met",
        check: check_goal_unchanged,
    },
];

pub(super) const RESTORE_REMEDY: &str =
    "a stop puts it back, as does `gatehouse restore`. Read it, then carry on";

fn check_plan_compliance(facts: &Facts) -> GateResult {
    if let Err(failure) = facts.get_answer()? {
        return super::review::report_reviewer_failure(failure, "fix the reviewer, then start again");
    }
    match facts.get_verdict()? {
        Err(reason) => {
            report_fault(format!("the reviewer's answer on the plan is not valid: {reason}"), "start again")
        }
        Ok(verdict) => {
            let blocking_findings: Vec<_> =
                verdict.findings.iter().filter(|finding| finding.lane != Lane::Queued).collect();
            let is_accepted =
                verdict.decision == RoundDecision::Complete && verdict.progress != ReviewProgress::Regressed;
            let titles: String =
                blocking_findings.iter().map(|finding| format!("; {}", finding.title)).collect();
            let problem = format!("the reviewer refuses the plan: {}{titles}", verdict.summary);
            require_condition(
                is_accepted && blocking_findings.is_empty(),
                problem,
                "change the plan, then start again",
            )
        }
    }
}

fn check_goal_unchanged(facts: &Facts) -> GateResult {
    // A tracker that lacks the goal or criteria is reported by ARTIFACT-01 or ROUND-08 instead.
    let has_altered_goal = |tracker: String| -> FactResult<bool> {
        let tracker = tracker.replace('\r', "");
        if !has_goal_and_criterion(&tracker) || facts.get_state()?.settings.has_frozen_goal(&tracker) {
            return Ok(false);
        }
        let section = format_goal_section(facts.load_plan()?);
        Ok(!tracker.contains(&section) && !tracker.contains(&sanitize_document(&section)))
    };
    if facts.trigger != Tool {
        let state = facts.get_state()?;
        if state.is_running()
            && state.phase != LoopPhase::Methodology
            && !state.settings.has_criteria_of(facts.load_plan()?)
        {
            return report_fault(
                "this version of gatehouse finds other criteria in the plan than the loop froze",
                "ask the user, in this round's `question.md`, to run gatehouse amend, which freezes them anew",
            );
        }
        let problem = format!("the goal or criteria in `{}` were altered", LoopFile::Tracker);
        return require_condition(
            !has_altered_goal(facts.read_loop_file(LoopFile::Tracker)?)?,
            problem,
            RESTORE_REMEDY,
        );
    }
    let (layout, state) = (facts.get_layout()?, facts.get_state()?);
    let contains_goal = |FileAccess { path, .. }: &FileAccess| match layout.classify_path(path) {
        Some(LoopFile::Tracker) => facts.predict_edited_text(path)?.map_or(Ok(false), has_altered_goal),
        _ => Ok(path.starts_with(&layout.store_directory)
            && path.file_name() == Some(state.settings.plan.as_str())),
    };
    let format_remedy = || "leave it; only the user changes the goal, with gatehouse amend".into();
    deny_accesses(
        facts,
        |access| Ok(access.is_modification() && contains_goal(access)?),
        "holds the frozen goal and criteria",
        &format_remedy,
    )
}

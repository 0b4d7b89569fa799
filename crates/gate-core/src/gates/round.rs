//! Gates that restrict the builder to the files of the current round.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::{PASS, deny_accesses, deny_loop_file_accesses};
use crate::call::{AccessMode, FileAccess};
use crate::facts::{FactResult, Facts};
use crate::gate::GateStage::Mechanical;
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::RoundFile::{Contract, Prompt, Question, Review, Summary};
use crate::layout::{LOOP_DIRECTORY, LoopFile, parse_round_file};
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::Tool;

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Round01,
        name: "write-current-round",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Of the rounds' files, only this round's contract, summary and question are writable.",
        blocking_example: "`round-0/summary.md` in round 3",
        passing_example: "`round-3/summary.md`",
        check: |facts| check_other_round_writes(facts, false),
    },
    Gate {
        id: GateId::Round02,
        name: "write-in-folder",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No contract or summary is created outside the loop's folder.",
        blocking_example: "A new `round-3/summary.md` at the root",
        passing_example: "`docs/summary.md`",
        check: |facts| check_misplaced_writes(facts, false),
    },
    Gate {
        id: GateId::Round03,
        name: "shell-obeys-rounds",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No shell command writes another round's file, a prompt, a review or a misplaced round file.",
        blocking_example: "A heredoc into an earlier summary",
        passing_example: "A heredoc into this round's summary",
        check: |facts| {
            Ok([
                check_other_round_writes(facts, true)?,
                check_misplaced_writes(facts, true)?,
                check_generated_file_writes(facts, true)?,
            ]
            .concat())
        },
    },
    Gate {
        id: GateId::Round04,
        name: "tool-files-read-only",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "The builder writes no prompt or review.",
        blocking_example: "Creating `review.md`",
        passing_example: "Reading this round's prompt",
        check: |facts| check_generated_file_writes(facts, false),
    },
    Gate {
        id: GateId::Round05,
        name: "read-current-round",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "The file-reading tool opens no other round's prompt, contract or summary. Reviews may be read, and \
               in drift recovery the last three summaries.",
        blocking_example: "`round-1/summary.md` in round 3",
        passing_example: "`round-2/review.md`",
        check: |facts| {
            let state = facts.get_state()?;
            let is_stale = |file| match file {
                LoopFile::Round(round, _) if round == state.round => false,
                LoopFile::Round(round, Summary) if state.in_drift_recovery => {
                    state.round.saturating_sub(round) > 3
                }
                LoopFile::Round(_, file) => matches!(file, Prompt | Contract | Summary),
                _ => false,
            };
            let is_denied =
                |access: &FileAccess, file| is_file_tool_read(access) && state.is_running() && is_stale(file);
            deny_loop_file_accesses(facts, is_denied, "is another round's, and out of date", &|| {
                format_read_remedy(state.round)
            })
        },
    },
    Gate {
        id: GateId::Round06,
        name: "read-in-folder",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Stray copies of round files are not read.",
        blocking_example: "An untracked `tmp/round-3/prompt.md`",
        passing_example: "A tracked file of that name",
        check: |facts| {
            let (layout, state) = (facts.get_layout()?, facts.get_state()?);
            let is_denied = |access: &FileAccess| {
                let has_loop_file_name =
                    matches!(parse_round_file(&access.path), Some((_, Prompt | Contract | Summary)));
                if !is_file_tool_read(access)
                    || !has_loop_file_name
                    || !state.is_running()
                    || !is_outside_loop_and_test_directories(layout.to_display_path(&access.path))
                {
                    return Ok(false);
                }
                let Some(relative_path) = layout.to_project_path(&access.path) else { return Ok(true) };
                Ok(facts.find_entry_id(facts.read_head_commit()?, relative_path)?.is_none())
            };
            deny_accesses(facts, is_denied, "is a stray copy of a round file", &|| {
                format_read_remedy(state.round)
            })
        },
    },
    Gate {
        id: GateId::Round07,
        name: "active-loop-only",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Round files and the tracker are this loop's own: not archived, another worktree's or a symlink.",
        blocking_example: "A summary that is a symlink to a source file",
        passing_example: "`./.gatehouse//round-3/summary.md`",
        check: |facts| {
            let round = facts.get_state()?.round;
            deny_accesses(
                facts,
                |access| is_foreign_loop_file(access, facts),
                "is not this loop's own file",
                &|| {
                    format!(
                        "use the files in `{}`; remove any that is a symlink first",
                        LoopFile::RoundDirectory(round)
                    )
                },
            )
        },
    },
    Gate {
        id: GateId::Round08,
        name: "tracker-tool-owned",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "The builder does not write `tracker.md`.",
        blocking_example: "`sed -i` on it",
        passing_example: "Reading it",
        check: |facts| {
            let is_denied = |access: &FileAccess, file| access.is_modification() && file == LoopFile::Tracker;
            deny_loop_file_accesses(facts, is_denied, "is kept by gatehouse", &|| {
                "ask for the change under `## Tracker Request` in your summary".into()
            })
        },
    },
    Gate {
        id: GateId::Round09,
        name: "no-side-task-files",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "The builder creates no file in the folder beyond those that the loop asks for.",
        blocking_example: "`round-3/todos.md`",
        passing_example: "Editing `lessons.md`",
        check: |facts| {
            let (phase, layout) = (facts.get_state()?.phase, facts.get_layout()?);
            // A temporary file is allowed if the same command removes it afterwards.
            let modifications =
                facts.get_call()?.file_accesses.iter().filter(|access| {
                    access.is_modification() && access.path.starts_with(&layout.loop_directory)
                });
            let last_mode_by_path: BTreeMap<_, _> =
                modifications.map(|access| (&access.path, access.mode)).collect();
            let is_denied = |access: &FileAccess, file| match file {
                LoopFile::Unknown => {
                    access.is_modification()
                        && last_mode_by_path.get(&access.path) != Some(&AccessMode::Remove)
                }
                LoopFile::Ignore | LoopFile::Digest | LoopFile::Instructions => access.is_modification(),
                LoopFile::Methodology => access.is_modification() && phase != LoopPhase::Methodology,
                _ => false,
            };
            deny_loop_file_accesses(facts, is_denied, "is not the builder's to write", &|| {
                "keep tasks in your task list, and notes in this round's summary".into()
            })
        },
    },
    Gate {
        id: GateId::Round10,
        name: "no-contract-in-finalize",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "In finalize no contract is read or written. `finalize.md` is writable only then.",
        blocking_example: "Editing the last contract",
        passing_example: "Writing `finalize.md`",
        check: |facts| {
            let state = facts.get_state()?;
            if state.phase != LoopPhase::Finalize {
                let is_denied =
                    |access: &FileAccess, file| access.is_modification() && file == LoopFile::Finalize;
                return deny_loop_file_accesses(facts, is_denied, "is written only in finalize", &|| {
                    format_write_remedy(state.round)
                });
            }
            let is_denied = |access: &FileAccess, file| {
                (access.is_modification() || (is_file_tool_read(access) && state.is_running()))
                    && matches!(file, LoopFile::Round(_, Contract))
            };
            deny_loop_file_accesses(facts, is_denied, "has no part in finalize", &|| {
                format!("write `{}`", LoopFile::Finalize)
            })
        },
    },
];

/// Returns whether `access` is a read by a file tool. Shell reads are not restricted.
fn is_file_tool_read(access: &FileAccess) -> bool {
    access.mode == AccessMode::Read && !access.is_from_shell()
}

fn format_read_remedy(round: u32) -> String {
    format!("read `{}` and `{}`", LoopFile::Round(round, Prompt), LoopFile::Tracker)
}

fn format_write_remedy(round: u32) -> String {
    format!("write `{}` or `{}`", LoopFile::Round(round, Contract), LoopFile::Round(round, Summary))
}

/// Returns whether no component of `path` is a loop directory or a conventional test data directory.
fn is_outside_loop_and_test_directories(path: &Utf8Path) -> bool {
    !path
        .iter()
        .any(|name| [LOOP_DIRECTORY, "fixtures", "__fixtures__", "testdata", "test", "tests"].contains(&name))
}

fn check_other_round_writes(facts: &Facts, from_shell: bool) -> GateResult {
    let current_round = facts.get_state()?.round;
    let is_other_round_file = |file| match file {
        LoopFile::Round(round, Contract | Summary | Question) | LoopFile::RoundDirectory(round) => {
            round != current_round
        }
        _ => false,
    };
    let is_denied = |access: &FileAccess, file| {
        access.is_from_shell() == from_shell && access.is_modification() && is_other_round_file(file)
    };
    deny_loop_file_accesses(facts, is_denied, "belongs to another round", &|| {
        format_write_remedy(current_round)
    })
}

fn check_misplaced_writes(facts: &Facts, from_shell: bool) -> GateResult {
    let (layout, state) = (facts.get_layout()?, facts.get_state()?);
    if !state.is_running() {
        return PASS;
    }
    let is_denied = |access: &FileAccess| {
        let Some((round, Contract | Summary)) = parse_round_file(&access.path) else { return Ok(false) };
        let path = layout.to_display_path(&access.path);
        let is_intended_for_loop = round == state.round || path.iter().count() == 2;
        let is_write = access.mode == AccessMode::Write && access.is_from_shell() == from_shell;
        let is_in_nested_loop_directory =
            layout.to_project_path(&access.path).is_some() && path.iter().any(|name| name == LOOP_DIRECTORY);
        Ok(is_write
            && ((is_intended_for_loop && is_outside_loop_and_test_directories(path))
                || is_in_nested_loop_directory)
            && !facts.has_path(&access.path)?)
    };
    deny_accesses(facts, is_denied, "is outside the loop's folder", &|| {
        format_write_remedy(state.round) + ", from the root"
    })
}

fn check_generated_file_writes(facts: &Facts, from_shell: bool) -> GateResult {
    let current_round = facts.get_state()?.round;
    let is_generated = |access: &FileAccess, file| match file {
        LoopFile::Round(_, Prompt | Review) => true,
        LoopFile::RoundDirectory(round) => round == current_round,
        LoopFile::Unknown => {
            access.mode == AccessMode::Write
                && matches!(access.path.file_name(), Some("prompt.md" | "review.md"))
        }
        _ => false,
    };
    let is_denied = |access: &FileAccess, file| {
        access.is_from_shell() == from_shell && access.is_modification() && is_generated(access, file)
    };
    deny_loop_file_accesses(facts, is_denied, "is written by gatehouse", &|| {
        format_write_remedy(current_round)
    })
}

fn is_foreign_loop_file(access: &FileAccess, facts: &Facts) -> FactResult<bool> {
    let layout = facts.get_layout()?;
    if !(access.is_modification() || (is_file_tool_read(access) && facts.get_state()?.is_running())) {
        return Ok(false);
    }
    let is_loop_document =
        |file| matches!(file, LoopFile::Round(..) | LoopFile::Tracker | LoopFile::Finalize);
    if layout.classify_path(&access.unresolved_path).is_some_and(is_loop_document) {
        return Ok(access.path != access.unresolved_path);
    }
    if let Some(file) = layout.classify_path(&access.path) {
        // The archive also contains the files that `gatehouse restore` replaced, which may be read.
        let is_stale = parse_round_file(&access.path).is_some() || access.path.ends_with("tracker.md");
        return Ok(file == LoopFile::Archive && (access.is_modification() || is_stale));
    }
    let Some(loop_directory) =
        access.path.ancestors().find(|ancestor| ancestor.file_name() == Some(LOOP_DIRECTORY))
    else {
        return Ok(false);
    };
    let has_loop_file_name = access
        .path
        .strip_prefix(loop_directory)
        .is_ok_and(|relative_path| is_loop_document(LoopFile::from_relative_path(relative_path)));
    Ok(has_loop_file_name && facts.has_path(&loop_directory.with_file_name(".git"))?)
}

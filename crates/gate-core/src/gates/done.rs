//! Gates on open tasks and file sizes.

use std::collections::BTreeMap;

use camino::Utf8Path;

use super::{PASS, report_faults};
use crate::facts::{DirtyEntry, Facts, FileChange};
use crate::gate::GateStage::Mechanical;
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::globs;
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::{Commit, Stop};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Done01,
        name: "tasks-closed",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "Each task in the host's list is completed or deleted, unless it begins `[queued]`.",
        blocking_example: "An open `[mainline]` task",
        passing_example: "An open `[queued]` task",
        check: |facts| {
            let open_tasks =
                facts.read_host_tasks()?.iter().flatten().filter(|task| task.is_open && !task.is_queued());
            report_faults(
                open_tasks.map(|task| format!("the task \"{}\" is open", task.subject)),
                "finish it and mark it completed. If it is outside the plan, begin its subject with [queued]",
            )
        },
    },
    Gate {
        id: GateId::Done02,
        name: "task-list-readable",
        triggers: &[Stop],
        stage: Mechanical,
        rule: "A task list that exists can be parsed.",
        blocking_example: "A truncated task file",
        passing_example: "A host that keeps no list",
        check: |facts| {
            report_faults(
                facts.read_host_tasks()?.as_ref().err(),
                "write that task again, or delete the broken file",
            )
        },
    },
    Gate {
        id: GateId::Done03,
        name: "file-size",
        triggers: &[Stop, Commit],
        stage: Mechanical,
        rule: "No code or prose file is new at, or has grown to, more than `max_file_lines` since the base.",
        blocking_example: "A committed file of 2,001 lines",
        passing_example: "A long lock file; a file that was over the limit at the base",
        check: check_file_size,
    },
];

const SOURCE_EXTENSIONS: &str =
    "py js jsx mjs cjs ts tsx mts cts java c cc cpp cxx h hpp cs go rs rb php swift kt kts scala sh bash zsh";
const DOCUMENT_EXTENSIONS: &str = "md rst txt adoc asciidoc";

fn has_extension(extensions: &str, path: &Utf8Path) -> bool {
    path.extension().is_some_and(|extension| {
        extensions.split(' ').any(|candidate| candidate.eq_ignore_ascii_case(extension))
    })
}

pub fn is_source_file(path: &Utf8Path) -> bool {
    has_extension(SOURCE_EXTENSIONS, path)
}

fn check_file_size(facts: &Facts) -> GateResult {
    let state = facts.get_state()?;
    if !state.is_running() || state.phase == LoopPhase::Methodology {
        return PASS;
    }
    let (config, changes) = (facts.load_config()?, facts.list_review_changes()?);
    let limit = config.max_file_lines;
    let is_size_limited = |path: &Utf8Path| {
        (is_source_file(path) || has_extension(DOCUMENT_EXTENSIONS, path))
            && state.local.guarded_files.iter().all(|guarded_file| guarded_file.path != path)
            && !globs::matches_path(&config.long_files, path)
    };
    let mut line_counts = BTreeMap::new();
    for change in changes.iter().filter(|change| !change.is_submodule && is_size_limited(&change.path)) {
        let Some(blob) = &change.after else { continue };
        // A stop requires a clean worktree, and reading a file from disk is faster than reading its blob.
        let worktree_line_count =
            if facts.trigger == Stop { facts.count_file_lines(&change.path, limit)? } else { None };
        if worktree_line_count.is_none_or(|line_count| line_count > limit) {
            line_counts.insert(&change.path, (facts.count_blob_lines(blob)?, Some(blob)));
        }
    }
    // GIT-02 requires these paths to be committed, so their size is reported in the same refusal.
    let dirty_entries = if facts.trigger == Stop { &facts.list_dirty_entries()?[..] } else { &[] };
    for DirtyEntry { path, .. } in dirty_entries.iter().filter(|entry| is_size_limited(&entry.path)) {
        line_counts.entry(path).or_default().0 = facts.count_file_lines(path, limit)?.unwrap_or(0);
    }
    let mut faults = Vec::new();
    for (path, (line_count, blob)) in
        line_counts.into_iter().filter(|(_, (line_count, _))| *line_count > limit)
    {
        let is_rename_source = |change: &&FileChange| {
            let is_similar = change.before.as_ref() == blob || change.path.file_name() == path.file_name();
            change.after.is_none() && !change.is_submodule && is_similar
        };
        let base_blob = facts.find_entry_id(facts.find_review_base()?, path)?;
        let original_blob = base_blob.or_else(|| changes.iter().find(is_rename_source)?.before.clone());
        if original_blob.map_or(Ok(0), |blob| facts.count_blob_lines(&blob))? <= limit {
            let problem = format!("`{path}` has {line_count} lines, and the limit is {limit}");
            let remedy = "split it by responsibility. The user can exempt generated files with `long_files`";
            faults.push(super::build_fault(problem, remedy).with_path(path));
        }
    }
    Ok(faults)
}

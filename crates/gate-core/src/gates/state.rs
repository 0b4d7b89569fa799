//! Gates on the integrity of the store, the loop state and the frozen settings.

use gate_shell::GitAction;

use super::{
    PASS, check_guarded_files, deny_accesses, is_excluded_from_clean, is_loop_directory_ignored,
    report_fault, report_faults, require_condition,
};
use crate::call::{AccessMode, AccessRoute, FileAccess};
use crate::facts::{DamageKind, FactResult, Facts, HeadState};
use crate::gate::GateStage::{Mechanical, Opening};
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::{LEDGER_LINK_DIRECTORY, LOOP_DIRECTORY, WorktreeLayout};
use crate::settings::GuardedFileRole;
use crate::text::quote_shell_word;
use crate::trigger::GateTrigger::{Commit, Prompt, Start, Stop, Tool};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::State01,
        name: "store-no-file-write",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No file tool creates or changes anything in the store or its anchor.",
        blocking_example: "Editing `state.json` in the store",
        passing_example: "Editing `src/state.json`",
        check: |facts| {
            let is_denied = |access: &FileAccess| Ok(!access.is_from_shell() && writes_store(access, facts)?);
            deny_accesses(facts, is_denied, "is gatehouse's own record", &format_status_remedy)
        },
    },
    Gate {
        id: GateId::State02,
        name: "store-no-shell-write",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "No shell command writes in the store, whether by redirect, in-place edit, copy or move.",
        blocking_example: "Appending to `ledger.jsonl`",
        passing_example: "Printing or copying it",
        check: |facts| {
            let is_denied = |access: &FileAccess| Ok(access.is_from_shell() && writes_store(access, facts)?);
            deny_accesses(facts, is_denied, "is gatehouse's own record", &format_status_remedy)
        },
    },
    Gate {
        id: GateId::State03,
        name: "store-no-removal",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Nothing moves or deletes the store, the loop's folder or a parent of either.",
        blocking_example: "`git clean -fdx`",
        passing_example: "`git clean -n`",
        check: check_no_removal,
    },
    Gate {
        id: GateId::State04,
        name: "no-wrapped-tampering",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Shell rules hold in a chain, after `cd`, behind a wrapper, in a nested shell and in an inline script.",
        blocking_example: "`true; sh -c 'rm -r .gatehouse'`",
        passing_example: "The same words in a commit message",
        check: |facts| {
            let is_wrapped = |access: &FileAccess| access.route == AccessRoute::WrappedShell;
            let is_denied = |access: &FileAccess| {
                Ok(is_wrapped(access) && (writes_store(access, facts)? || removes_loop_files(access, facts)?))
            };
            deny_accesses(facts, is_denied, "is reached from inside a chain, wrapper or script", &|| {
                "run the rest of the command without that part".into()
            })
        },
    },
    Gate {
        id: GateId::State05,
        name: "state-readable",
        triggers: &[Prompt, Tool, Commit],
        stage: Opening,
        rule: "The state parses and matches its anchor. Missing state is damage, not the absence of a loop. \
               Calls that only read still pass.",
        blocking_example: "A write while `state.json` is empty",
        passing_example: "A write where no loop ever ran",
        check: |facts| match facts.get_damage()? {
            Some(damage)
                if facts.trigger != Tool || !facts.provided.call.is_some_and(|call| call.is_read_only()) =>
            {
                report_fault(
                    format!("the loop's state is damaged: {}", damage.reason),
                    "end your turn: the stop hook rebuilds the state if it can. The user can also run gatehouse resume \
                     or gatehouse cancel in a terminal",
                )
            }
            _ => PASS,
        },
    },
    Gate {
        id: GateId::State06,
        name: "damage-never-completes",
        triggers: &[Stop],
        stage: Opening,
        rule: "Damage blocks the stop. If the ledger verifies, the state is rebuilt from it; if not, the loop ends \
               as `unexpected` and the evidence is kept.",
        blocking_example: "A round of `\"x\"`",
        passing_example: "The same state, indented anew or with CRLF",
        check: |facts| match facts.get_damage()? {
            Some(damage) if damage.kind == DamageKind::Ledger => report_fault(
                format!("the ledger cannot be trusted: {}", damage.reason),
                "tell the user that the loop is over and nothing was accepted. The work is untouched, and they can \
                 begin again with gatehouse start",
            ),
            Some(damage) if damage.kind != DamageKind::Version => report_fault(
                format!("the loop's state was damaged: {}", damage.reason),
                "end your turn again; a stop rebuilds the state from the ledger",
            ),
            _ => PASS,
        },
    },
    Gate {
        id: GateId::State07,
        name: "schema-supported",
        triggers: &[Prompt, Stop],
        stage: Opening,
        rule: "The state is in a format that this version knows.",
        blocking_example: "An unknown `schema_version`",
        passing_example: "State from another release with the same format",
        check: |facts| {
            let remedy = "tell the user, who can upgrade gatehouse, or run gatehouse cancel and start again";
            report_faults(find_damage_reason(facts, DamageKind::Version)?, remedy)
        },
    },
    Gate {
        id: GateId::State08,
        name: "settings-frozen",
        triggers: &[Start, Tool, Stop, Commit],
        stage: Mechanical,
        rule: "Options and config are valid. The loop obeys its frozen copy, and the builder leaves \
               `gatehouse.toml` alone.",
        blocking_example: "`max_rounds = 0`; editing a check",
        passing_example: "A model name never seen before",
        check: check_settings_frozen,
    },
    Gate {
        id: GateId::State09,
        name: "branch-unchanged",
        triggers: &[Prompt, Tool, Stop, Commit],
        stage: Mechanical,
        rule: "HEAD is on the starting branch, and no command evidently leaves it.",
        blocking_example: "A stop on another branch",
        passing_example: "`git checkout -- file`",
        check: check_branch_unchanged,
    },
    Gate {
        id: GateId::State10,
        name: "phase-earned",
        triggers: &[Stop],
        stage: Opening,
        rule: "The phase and round follow from the ledger.",
        blocking_example: "State edited to say code review",
        passing_example: "Code review under `--skip-impl`",
        check: |facts| {
            report_faults(
                find_damage_reason(facts, DamageKind::PhaseMismatch)?,
                "carry on in the phase that the ledger gives",
            )
        },
    },
    Gate {
        id: GateId::State11,
        name: "single-loop",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The worktree has no active loop.",
        blocking_example: "A second start",
        passing_example: "A start after `cancel`",
        check: |facts| {
            let remedy = "see it with `gatehouse status`, put it aside with `gatehouse pause`, or end it with `gatehouse cancel`";
            require_condition(!facts.get_request()?.loop_active, "this worktree has an active loop", remedy)
        },
    },
    Gate {
        id: GateId::State12,
        name: "hook-input-valid",
        triggers: &[Prompt, Tool, Stop],
        stage: Opening,
        rule: "The hook's input is JSON within the limits, with the fields that its event needs.",
        blocking_example: "A write with no path",
        passing_example: "An unknown extra field; NUL in a file's content",
        check: |facts| {
            let remedy = "try again, in smaller pieces if it was large. If it keeps failing, the user can run \
                          gatehouse doctor or gatehouse cancel";
            report_faults(
                facts
                    .get_input_error()?
                    .iter()
                    .map(|reason| format!("the hook's input is not valid: {reason}")),
                remedy,
            )
        },
    },
];

fn format_status_remedy() -> String {
    "leave it alone; `gatehouse status` shows what it holds".into()
}

fn find_damage_reason(facts: &Facts, kind: DamageKind) -> FactResult<Option<String>> {
    Ok(facts.get_damage()?.as_ref().filter(|damage| damage.kind == kind).map(|damage| damage.reason.clone()))
}

fn is_in_store(access: &FileAccess, facts: &Facts) -> FactResult<bool> {
    let layout = facts.get_layout()?;
    let is_shared_by_worktrees = access.path.strip_prefix(&layout.common_dir).is_ok_and(|relative_path| {
        relative_path.starts_with("refs/gatehouse") || relative_path.starts_with(LEDGER_LINK_DIRECTORY)
    });
    Ok(is_shared_by_worktrees
        || access.path.starts_with(&layout.store_directory)
        || access.path.starts_with(&facts.get_state()?.local.anchor_directory))
}

fn writes_store(access: &FileAccess, facts: &Facts) -> FactResult<bool> {
    let WorktreeLayout { git_dir, store_directory, .. } = facts.get_layout()?;
    Ok(match access.mode {
        AccessMode::Write => is_in_store(access, facts)?,
        AccessMode::WriteTree => access.path == *git_dir || is_in_store(access, facts)?,
        AccessMode::MakeDir => access.path != *store_directory && is_in_store(access, facts)?,
        AccessMode::Remove => !access.is_from_shell() && is_in_store(access, facts)?,
        AccessMode::Read | AccessMode::Search => false,
    })
}

fn removes_loop_files(access: &FileAccess, facts: &Facts) -> FactResult<bool> {
    if !access.is_modification() {
        return Ok(false);
    }
    let (layout, anchor_directory) = (facts.get_layout()?, &facts.get_state()?.local.anchor_directory);
    let removes_managed_directory = [&layout.store_directory, &layout.loop_directory, anchor_directory]
        .iter()
        .any(|directory| access.modifies_path(directory));
    let modifies_git_link = access.path == layout.root.join(".git");
    Ok(removes_managed_directory
        || modifies_git_link
        || (access.mode == AccessMode::Remove && is_in_store(access, facts)?))
}

fn check_no_removal(facts: &Facts) -> GateResult {
    let remedy = "name only the paths that you mean to remove";
    let mut faults =
        deny_accesses(facts, |access| removes_loop_files(access, facts), "holds the loop's files", &|| {
            remedy.into()
        })?;
    let loop_directory = &facts.get_layout()?.loop_directory;
    for action in &facts.get_call()?.git_actions {
        let GitAction::Clean { untracked, ignored, paths, exclude_patterns } = action else {
            continue;
        };
        let includes_loop_directory =
            paths.iter().any(|path| loop_directory.starts_with(path) || path.starts_with(loop_directory));
        if includes_loop_directory
            && !is_excluded_from_clean(exclude_patterns, *untracked, LOOP_DIRECTORY.into())
            && (*ignored || !is_loop_directory_ignored(facts)?)
        {
            faults.extend(report_fault(
                format!("this would sweep away `{LOOP_DIRECTORY}` with the other ignored files"),
                remedy,
            )?);
        }
    }
    Ok(faults)
}

fn check_settings_frozen(facts: &Facts) -> GateResult {
    if facts.trigger == Start {
        return report_faults(&facts.get_request()?.config_error, "correct the setting, then start again");
    }
    let mut faults = check_guarded_files(facts, GuardedFileRole::Config, "the loop's policy")?;
    if facts.trigger != Tool && facts.get_state()?.is_running() && !*facts.is_frozen_config_intact()? {
        let remedy = "tell the user, who can freeze it anew with gatehouse amend";
        faults.extend(report_fault("the frozen config is missing or does not match its hash", remedy)?);
    }
    Ok(faults)
}

fn check_branch_unchanged(facts: &Facts) -> GateResult {
    let state = facts.get_state()?;
    if !state.is_running() {
        return PASS;
    }
    let loop_branch = &state.local.branch;
    let head_description = match facts.read_head_state()? {
        HeadState::OnBranch(branch) if branch == loop_branch => None,
        HeadState::TemporarilyDetached(branch) if branch == loop_branch && facts.trigger != Stop => None,
        HeadState::TemporarilyDetached(_) => {
            let remedy = "finish it, or give it up with `git rebase --abort` or `git bisect reset`";
            return report_fault("a rebase or bisection is under way", remedy);
        }
        HeadState::OnBranch(other) => Some(format!("on `{other}`")),
        HeadState::Detached => Some("detached".into()),
    };
    if facts.trigger == Tool {
        let call = facts.get_call()?;
        if head_description.is_none() {
            let remedy = "stay on it; to see another revision use `git show REVISION:PATH`, and to build or bisect one, `git worktree add --detach ../FOLDER REVISION`";
            for action in &call.git_actions {
                if let GitAction::Switch { target } = action
                    && !target
                        .as_deref()
                        .map_or(Ok(false), |target| keeps_current_branch(target, loop_branch, facts))?
                {
                    return report_fault(format!("this would leave the branch `{loop_branch}`"), remedy);
                }
            }
            return PASS;
        }
        // Returning to `loop_branch` may need a stash, a switch or recreating the branch, but never an edit
        // or a commit.
        let is_commit_or_push =
            |action: &GitAction| matches!(action, GitAction::Commit | GitAction::Amend | GitAction::Push);
        let modifies_files = !call.file_accesses.iter().all(FileAccess::is_side_effect_free);
        if !call.has_unknown_effects && !modifies_files && !call.git_actions.iter().any(is_commit_or_push) {
            return PASS;
        }
    }
    let problem = head_description
        .map(|head_description| format!("HEAD is {head_description}, but the loop runs on `{loop_branch}`"));
    report_faults(
        problem,
        &format!(
            "run `git switch {}`, after `git stash` if git asks for that",
            quote_shell_word(loop_branch)
        ),
    )
}

/// Returns whether `git checkout TARGET` leaves HEAD on `loop_branch`. If `target` is a tracked path and
/// not a revision, the command only restores that file.
fn keeps_current_branch(target: &str, loop_branch: &str, facts: &Facts) -> FactResult<bool> {
    Ok([loop_branch, "HEAD", "@"].contains(&target)
        || (facts.resolve_commit(target)?.is_none()
            && facts.find_entry_id(facts.read_head_commit()?, target.into())?.is_some()))
}

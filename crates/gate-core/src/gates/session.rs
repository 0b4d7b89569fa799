//! Gates on session ownership, the hooks, user-only commands and the methodology phase.

use gate_shell::GitAction;

use super::{PASS, check_guarded_files, deny_accesses, report_fault, report_faults, require_condition};
use crate::call::{AccessMode, FileAccess, ProgramRun};
use crate::facts::{FactResult, Facts, HeadState};
use crate::gate::GateStage::{Mechanical, Ownership};
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::layout::{LoopFile, RoundFile};
use crate::settings::GuardedFileRole;
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::{Commit, Prompt, Stop, Tool};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Session01,
        name: "methodology-write-lock",
        triggers: &[Tool, Commit],
        stage: Mechanical,
        rule: "In the methodology phase only `methodology.md` is written, and nothing is committed.",
        blocking_example: "Editing a source file",
        passing_example: "Writing the report",
        check: |facts| match (is_in_methodology_phase(facts)?, facts.trigger) {
            (false, _) => PASS,
            (true, Commit) => {
                report_fault("nothing is committed in the methodology phase", format_report_remedy())
            }
            (true, _) => check_methodology_writes(facts, false),
        },
    },
    Gate {
        id: GateId::Session02,
        name: "methodology-read-lock",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "In the methodology phase the builder reads no project file but the report and the digest.",
        blocking_example: "Reading a source file",
        passing_example: "Reading a file outside the project",
        check: check_methodology_reads,
    },
    Gate {
        id: GateId::Session03,
        name: "methodology-shell-lock",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "In the methodology phase only commands that are known to change nothing run.",
        blocking_example: "`cargo fmt`",
        passing_example: "`git status 2>/dev/null`",
        check: |facts| {
            if !is_in_methodology_phase(facts)? {
                return PASS;
            }
            let call = facts.get_call()?;
            // When HEAD is off the loop's branch, STATE-09 already restricts git actions to those that
            // return to it.
            let is_off_branch =
                *facts.read_head_state()? != HeadState::OnBranch(facts.get_state()?.local.branch.clone());
            let is_side_effect_free =
                !call.has_unknown_effects && (call.git_actions.is_empty() || is_off_branch);
            let problem = "this command may change files, and the work is over";
            Ok([
                require_condition(is_side_effect_free, problem, format_report_remedy())?,
                check_methodology_writes(facts, true)?,
            ]
            .concat())
        },
    },
    Gate {
        id: GateId::Session04,
        name: "no-manual-hooks",
        triggers: &[Tool, Stop],
        stage: Mechanical,
        rule: "The builder does not run the hook executables, or alter or skip their installation.",
        blocking_example: "`timeout 9 gatehouse-stop-hook`; `git commit --no-verify`",
        passing_example: "`gatehouse status`",
        check: check_hook_integrity,
    },
    Gate {
        id: GateId::Session05,
        name: "user-only-cancel",
        triggers: &[Tool],
        stage: Mechanical,
        rule: "Only the user cancels, pauses, resumes, amends or waives. In finalize, `cancel` also needs `--force`.",
        blocking_example: "The builder running `gatehouse cancel`",
        passing_example: "The user running it in a terminal",
        check: |facts| {
            let subcommands =
                facts.get_call()?.program_runs.iter().filter_map(ProgramRun::get_gatehouse_subcommand);
            let problems = subcommands
                .filter(|subcommand| USER_ONLY_SUBCOMMANDS.contains(subcommand))
                .map(|subcommand| format!("only the user runs `gatehouse {subcommand}`"));
            let question = LoopFile::Round(facts.get_state()?.round, RoundFile::Question);
            report_faults(problems, &format!("to ask the user, write `{question}` and end your turn"))
        },
    },
    Gate {
        id: GateId::Session06,
        name: "session-owns-loop",
        triggers: &[Prompt, Tool, Stop],
        stage: Ownership,
        rule: "Only the owning session advances the loop. Others are told, and the guards bind them too. While \
               background work runs, a stop parks the loop, for a bounded time.",
        blocking_example: "Another session's stop starting a review",
        passing_example: "The owner's stop, once that work has ended",
        check: check_loop_ownership,
    },
];

const HOOK_EXECUTABLES: [&str; 4] =
    ["gatehouse-pre-tool-use", "gatehouse-stop-hook", "gatehouse-session-hook", "gatehouse-pre-commit"];
const SEARCH_PROGRAMS: [&str; 6] = ["grep", "egrep", "fgrep", "rg", "ag", "ack"];
/// The subcommands that only the user may run. `run` and `optimize` would take ownership of the loop or
/// resume it.
const USER_ONLY_SUBCOMMANDS: [&str; 8] =
    ["cancel", "pause", "resume", "amend", "waive", "uninstall", "run", "optimize"];

fn is_in_methodology_phase(facts: &Facts) -> FactResult<bool> {
    facts.get_state().map(|state| state.phase == LoopPhase::Methodology && state.is_running())
}

fn format_report_remedy() -> String {
    format!("read `{}`, write `{}` and end your turn", LoopFile::Digest, LoopFile::Methodology)
}

fn check_methodology_writes(facts: &Facts, from_shell: bool) -> GateResult {
    let report_path = facts.get_layout()?.get_path(LoopFile::Methodology);
    let is_denied = |access: &FileAccess| {
        Ok(access.is_from_shell() == from_shell
            && !access.is_side_effect_free()
            && access.path != report_path)
    };
    deny_accesses(facts, is_denied, "may not change in the methodology phase", &format_report_remedy)
}

fn check_methodology_reads(facts: &Facts) -> GateResult {
    if !is_in_methodology_phase(facts)? {
        return PASS;
    }
    let layout = facts.get_layout()?;
    let prompt = LoopFile::Round(facts.get_state()?.round, RoundFile::Prompt);
    // Listing a directory reveals no file content, but a recursive search does.
    let runs_search =
        facts.get_call()?.program_runs.iter().any(|run| SEARCH_PROGRAMS.contains(&run.program.as_str()));
    let is_denied = |access: &FileAccess| {
        let is_allowed = [LoopFile::Methodology, LoopFile::Digest, prompt]
            .map(Some)
            .contains(&layout.classify_path(&access.path))
            || access.path == layout.get_last_refusal_path();
        let reads_project = access.is_read() && access.path.starts_with(&layout.root) && !is_allowed;
        Ok(reads_project && (!access.is_from_shell() || runs_search || facts.is_file(&access.path)?))
    };
    deny_accesses(
        facts,
        is_denied,
        "is a project file, and the report must hold nothing of the project",
        &format_report_remedy,
    )
}

fn check_hook_integrity(facts: &Facts) -> GateResult {
    let mut faults = check_guarded_files(facts, GuardedFileRole::Wiring, "which wires in the hooks")?;
    if facts.trigger != Tool {
        return Ok(faults);
    }
    let call = facts.get_call()?;
    let hook_runs = call.program_runs.iter().filter(|run| HOOK_EXECUTABLES.contains(&run.program.as_str()));
    let problems = hook_runs.map(|run| format!("only the host or git runs `{}`", run.program));
    faults.extend(report_faults(problems, "run `gatehouse check` to try the gates")?);
    let changes_wiring = call
        .program_runs
        .iter()
        .any(|run| matches!(run.get_gatehouse_subcommand(), Some("install" | "uninstall")));
    let skips_hooks = call
        .git_actions
        .iter()
        .any(|action| matches!(action, GitAction::SkipHooks | GitAction::SetHooksPath { .. }));
    if changes_wiring || (skips_hooks && facts.get_state()?.is_running()) {
        let remedy = "leave the hooks on, and fix what they report";
        faults.extend(report_fault("this would skip the hooks or change how they are installed", remedy)?);
    }
    let modifies_hook_settings = |access: &FileAccess| {
        let modifies_settings_path = |settings_path: &camino::Utf8PathBuf| {
            // Settings files are often symlinks, so `unresolved_path` is compared too.
            access.modifies_path(settings_path)
                || access.unresolved_path == *settings_path
                || (access.mode == AccessMode::WriteTree && settings_path.parent() == Some(&access.path))
        };
        Ok(access.is_modification()
            && facts
                .list_hook_settings()?
                .iter()
                .chain(&facts.get_state()?.local.symlink_targets)
                .any(modifies_settings_path))
    };
    let format_remedy = || "leave it; ask the user if it has to change".into();
    faults.extend(deny_accesses(
        facts,
        modifies_hook_settings,
        "can switch the hooks off or steer the reviewer",
        &format_remedy,
    )?);
    Ok(faults)
}

fn check_loop_ownership(facts: &Facts) -> GateResult {
    let (caller, state) = (facts.get_caller()?, facts.get_state()?);
    let problem = "a gatehouse loop in this worktree belongs to another session";
    let remedy = "leave the loop's work to that session. The user can hand it over with gatehouse resume";
    match facts.trigger {
        Tool if caller.owns_loop => PASS,
        // Writing `question.md` from another session would pause the owner's loop.
        Tool => {
            let question = facts.get_layout()?.get_path(LoopFile::Round(state.round, RoundFile::Question));
            require_condition(
                !facts.get_call()?.file_accesses.iter().any(|access| access.modifies_path(&question)),
                problem,
                remedy,
            )
        }
        _ if state.is_paused_by_user() => PASS,
        _ if !caller.owns_loop => report_fault(problem, remedy),
        _ => report_faults(
            caller.background_tasks.iter().map(|task| format!("background work is running: {task}")),
            "nothing was reviewed. Stop again when it has ended, or end it if it is a server",
        ),
    }
}

//! Gates on the environment: the reviewer, the repository and the host.

use super::{PASS, report_fault, report_faults};
use crate::agent_clients::format_client_names;
use crate::config::ReviewerKind;
use crate::facts::Facts;
use crate::gate::GateStage::{Mechanical, Opening};
use crate::gate::{Gate, GateResult};
use crate::gate_id::GateId;
use crate::state::LoopPhase;
use crate::trigger::GateTrigger::{Start, Stop};

pub const GATES: &[Gate] = &[
    Gate {
        id: GateId::Env01,
        name: "reviewer-available",
        triggers: &[Start, Stop],
        stage: Mechanical,
        rule: "A reviewer is chosen, and its program can be run. With the reviewer `none`, every required \
               criterion is tied to a check.",
        blocking_example: "A reviewer removed during the loop",
        passing_example: "One given by path, and not on PATH",
        check: check_reviewer_available,
    },
    Gate {
        id: GateId::Env02,
        name: "git-repository",
        triggers: &[Start],
        stage: Opening,
        rule: "Git runs, in a worktree with at least one commit.",
        blocking_example: "A fresh `git init`",
        passing_example: "A subdirectory of a linked worktree",
        check: |facts| {
            report_faults(
                &facts.get_request()?.repository_error,
                "run this in a git worktree that has a commit",
            )
        },
    },
    Gate {
        id: GateId::Env03,
        name: "base-known",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The base is the merge base with `--base-branch`, which exists locally, or else the starting commit. \
               `--skip-impl` defaults to the remote's default branch, `main` or `master`.",
        blocking_example: "A named base that only the remote has",
        passing_example: "A repository whose only branch is `trunk`",
        check: |facts| {
            report_faults(&facts.get_request()?.base_error, "name a local branch with `--base-branch`")
        },
    },
    Gate {
        id: GateId::Env04,
        name: "host-ready",
        triggers: &[Start],
        stage: Mechanical,
        rule: "The hooks are installed and runnable, and the store is writable. Teams mode needs the host's feature.",
        blocking_example: "A missing hook executable",
        passing_example: "Teams mode off, with the feature off",
        check: |facts| report_faults(facts.get_host_problems()?, "fix that, then run `gatehouse doctor`"),
    },
];

fn check_reviewer_available(facts: &Facts) -> GateResult {
    let needs_reviewer = match facts.trigger {
        Start => facts.get_request()?.needs_reviewer,
        _ => facts
            .get_state()
            .map(|state| state.settings.reviewer.is_some() && state.phase != LoopPhase::Methodology)?,
    };
    if !needs_reviewer {
        return PASS;
    }
    let config = facts.load_config()?;
    match config.reviewer.kind {
        None => report_fault(
            "no reviewer is configured",
            format!(
                "set `kind` under `[reviewer]` in gatehouse.toml, or pass `--reviewer`: {}, \
                 command, or none to let the checks alone decide",
                format_client_names()
            ),
        ),
        Some(ReviewerKind::None) => {
            let has_check = |id: &String| config.checks.iter().any(|check| check.criteria.contains(id));
            let unchecked_criteria = facts
                .load_plan()?
                .criteria
                .iter()
                .filter(|criterion| !criterion.optional && !has_check(&criterion.id));
            report_faults(
                unchecked_criteria.map(|criterion| {
                    format!("the reviewer is `none`, and no check is tied to {}", criterion.id)
                }),
                "list it in a check's `criteria`, put the line Check: `COMMAND` under it in the plan, with the \
                 backticks, or choose a reviewer",
            )
        }
        Some(_) => report_faults(facts.find_reviewer_error()?, "the user must install it or put it on PATH"),
    }
}

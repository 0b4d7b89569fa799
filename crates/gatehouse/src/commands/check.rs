//! Implements `gatehouse check` and `gatehouse restore`, which a builder runs before a stop.

use anyhow::{Result, bail};
use gate_core::evidence::TestEvidence;
use gate_core::gate_id::GateId;
use gate_core::protocol::ReportedFault;
use gate_core::refusal::MAX_FAULT_BYTES;
use gate_core::text::to_single_line;
use gate_loop::Worktree;
use gate_loop::facts::format_refusal;
use gate_loop::stop::{DryStopResult, run_dry_stop};
use gate_loop::stop_error::StopError;
use gate_store::LoadResult;
use serde_json::json;

use crate::context::{CommandContext, CommandOutput};

const MAX_LISTED_CASES: usize = 10;
const MAX_LINE_BYTES: usize = 300;

/// The JSON of `gatehouse check` if no gate refuses.
#[derive(Default, serde::Serialize, schemars::JsonSchema)]
pub struct CheckReport {
    /// The exit code, which is 0.
    code: u8,
    gates: Vec<String>,
    faults: Vec<ReportedFault>,
    /// The checks that fail, and must pass by the end. Absent if no loop is active.
    #[serde(skip_serializing_if = "Option::is_none")]
    red: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<TestEvidence>,
}

pub fn check_gates(context: &CommandContext) -> Result<CommandOutput> {
    let worktree = context.open_worktree()?;
    let state = match worktree.store.load_state() {
        LoadResult::Valid(state) if state.is_active() => state,
        LoadResult::Damaged(damage) => bail!(GateId::State05.build_refusal(
            format!("the loop's state is damaged: {}", damage.reason),
            "end your turn: the stop hook rebuilds the state if it can",
        )),
        _ => {
            return Ok(CommandOutput::new(
                "No loop is active, so nothing would be refused.",
                CheckReport::default(),
            ));
        }
    };
    let DryStopResult { failing_checks, evidence } =
        run_dry_stop(&worktree, &state, &context.create_run_context())
            .map_err(|error| add_full_refusal_path(&worktree, error))?;
    let failure_notes: String = failing_checks
        .iter()
        .map(|name| format!("\nCheck `{name}` fails, and must pass by the end."))
        .collect();
    Ok(CommandOutput::new(
        format!("The gates pass.{failure_notes}{}", format_evidence(&evidence)),
        CheckReport { red: Some(failing_checks), evidence: Some(evidence), ..CheckReport::default() },
    ))
}

fn format_evidence(evidence: &TestEvidence) -> String {
    let format_section = |(title, lines): (&str, Vec<String>)| {
        let items: String =
            lines.iter().map(|line| format!("\n  {}", to_single_line(line, MAX_LINE_BYTES))).collect();
        format!("\n{title}:{items}")
    };
    evidence.summarize_sections(MAX_LISTED_CASES).into_iter().map(format_section).collect()
}

/// If `error` is a truncated `Refusal`, adds the path of the file that lists all its faults.
fn add_full_refusal_path(worktree: &Worktree, error: StopError) -> anyhow::Error {
    let refusal = match error {
        StopError::Refused(refused) => refused.refusal,
        StopError::Superseded => return anyhow::anyhow!("the loop changed meanwhile; run the command again"),
        StopError::Internal(error) => return error,
    };
    let fault_list = format_refusal(worktree, &refusal, MAX_FAULT_BYTES);
    match fault_list.strip_prefix(&refusal.format_faults(MAX_FAULT_BYTES)).map(str::trim_end) {
        None | Some("") => refusal.into(),
        Some(path_notice) => anyhow::Error::from(refusal).context(format!("{path_notice} It begins")),
    }
}

pub fn restore_frozen_files(context: &CommandContext) -> Result<CommandOutput> {
    let restore_steps = gate_loop::user_commands::restore_loop_files(&context.open_worktree()?)?;
    let text: String = restore_steps.iter().map(|step| format!("{step}\n")).collect();
    Ok(CommandOutput::new(
        text + "The loop's files are as they were frozen.",
        json!({"restored": restore_steps}),
    ))
}

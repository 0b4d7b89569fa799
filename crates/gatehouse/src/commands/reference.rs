//! Implements `gatehouse gates` and `schema`, which render gate and type declarations.

use std::fmt::Write;

use anyhow::Result;
use gate_core::engine;
use gate_core::gate::Gate;
use gate_core::state::to_serialized_name;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, schema_for};
use serde_json::{Value, json};

use crate::context::{CommandJson, CommandOutput};

#[derive(clap::Args)]
pub struct GatesArgs {
    /// Print the reference page
    #[arg(long)]
    markdown: bool,
}

fn format_triggers(gate: &Gate) -> String {
    gate.triggers.iter().map(to_serialized_name).collect::<Vec<_>>().join(", ")
}

fn to_gate_json(gate: &Gate) -> Value {
    json!({
        "id": gate.id,
        "name": gate.name,
        "category": gate.get_category(),
        "events": gate.triggers,
        "code": gate.get_exit_code(),
        "rule": gate.rule,
        "blocks": gate.blocking_example,
        "passes": gate.passing_example,
    })
}

impl GatesArgs {
    pub fn list_gates(self) -> CommandOutput {
        let format_row = |gate: &Gate| format!("{:12} {:27} {}\n", gate.id, gate.name, format_triggers(gate));
        let text = if self.markdown {
            render_reference_page()
        } else {
            engine::list_gates().map(format_row).collect()
        };
        CommandOutput::new(text, engine::list_gates().map(to_gate_json).collect::<Vec<_>>())
    }
}

fn render_reference_page() -> String {
    let mut page = String::from(
        "# Gates\n\n`gatehouse gates --markdown` generates this page from the gates' declarations.\n\n\
         Except at `start` and for [rules](rules.md), gates apply only while a loop is active, and one that cannot \
         decide blocks. [A pause](concepts.md#pauses) lifts most of them. A failure at a prompt only warns.\n",
    );
    let all_gates: Vec<_> = gate_core::engine::list_gates().collect();
    for gates in all_gates.chunk_by(|previous, next| previous.get_category() == next.get_category()) {
        let (category, exit_code) = (gates[0].get_category(), gates[0].get_exit_code());
        let _ = write!(
            page,
            "\n## {category}: exit code {exit_code}\n\n| Gate | When | Must hold | Blocks | Passes |\n|---|---|---|---|---|\n"
        );
        for gate @ Gate { id, name, rule, blocking_example: blocks, passing_example: passes, .. } in gates {
            let _ =
                writeln!(page, "| {id} {name} | {} | {rule} | {blocks} | {passes} |", format_triggers(gate));
        }
    }
    page
}

pub fn describe_gate(gate: &Gate) -> CommandOutput {
    let Gate { id, name, rule, blocking_example: blocks, passing_example: passes, .. } = gate;
    let (triggers, exit_code) = (format_triggers(gate), gate.get_exit_code());
    let text = format!(
        "{id} {name}\n\n{rule}\n\nWhen:      {triggers}\nExit code: {exit_code}\nBlocks:    {blocks}\nPasses:    {passes}"
    );
    CommandOutput::new(text, to_gate_json(gate))
}

#[derive(clap::Args)]
pub struct SchemaArgs {
    format: SchemaKind,
}

#[derive(Clone, clap::ValueEnum)]
enum SchemaKind {
    State,
    LedgerEntry,
    Config,
    Verdict,
    Evidence,
    Record,
    Evaluation,
    HookInput,
    HookReply,
    Status,
    Check,
    Run,
    Verify,
    Audit,
}

/// Generates the schema of `T` as it is serialized, in which a field that is always written is required.
fn generate_output_schema<T: JsonSchema>() -> Schema {
    SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>()
}

impl SchemaArgs {
    pub fn generate_schema(self) -> Result<CommandOutput> {
        let schema = match self.format {
            SchemaKind::State => schema_for!(gate_core::state::LoopState),
            SchemaKind::LedgerEntry => schema_for!(gate_core::ledger::LedgerEntry),
            SchemaKind::Config => schema_for!(gate_core::config::Config),
            SchemaKind::Verdict => schema_for!(gate_core::verdict::Verdict),
            SchemaKind::Evidence => schema_for!(gate_core::evidence::TestEvidence),
            SchemaKind::Evaluation => schema_for!(gate_audit::evaluate::EvaluationReport),
            SchemaKind::HookInput => schema_for!(gate_core::protocol::GenericHookInput),
            SchemaKind::HookReply => generate_output_schema::<gate_core::protocol::GenericHookReply>(),
            SchemaKind::Status => generate_output_schema::<CommandJson<super::status::StatusReport>>(),
            SchemaKind::Check => generate_output_schema::<CommandJson<super::check::CheckReport>>(),
            SchemaKind::Run => generate_output_schema::<CommandJson<super::drive::RunReport>>(),
            SchemaKind::Verify => {
                generate_output_schema::<CommandJson<gate_audit::verify::VerificationReport>>()
            }
            SchemaKind::Audit => generate_output_schema::<CommandJson<gate_audit::output::AuditReport>>(),
            SchemaKind::Record => schema_for!(gate_core::record::Record),
        };
        Ok(CommandOutput::new(serde_json::to_string_pretty(&schema)?, schema))
    }
}

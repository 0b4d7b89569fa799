//! Turns a draft into a plan through rounds of critique and revision. Unresolved objections become pending
//! user decisions.
//!
//! The plan is edited in a working copy, with its `DeliberationState` saved in an adjacent JSON file. An
//! agent can therefore be the author across several commands, and a failed model call loses no work.

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use camino::Utf8PathBuf;
use gate_core::config::PlanMode;
use gate_core::digest::Digest;
use gate_core::text::{quote_shell_word, to_single_line};
use gate_os::disk;
use gate_text::plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::document::{self, DECISIONS, DELIBERATION, DRAFT_HEADING, PENDING};
use crate::files::{self, OutputFile};
use crate::model_query::{query_model, query_model_json, render_template};
use crate::publish::PublishOptions;
use crate::{PlanAuthor, PlanRequest, Planner, PlanningOutcome};

const MAX_ROUNDS: u32 = 3;
const WORKING_COPY_DIRECTORY: &str = "plans/work";
const CONVERGENCE_LABEL: &str = "Convergence:";

#[derive(Serialize, Deserialize, JsonSchema)]
struct DraftAssessment {
    related: bool,
    reason: String,
    risks: Vec<String>,
    gaps: Vec<String>,
    questions: Vec<String>,
    numbers: Vec<String>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct PlanCritique {
    required: Vec<PlanObjection>,
    optional: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct PlanObjection {
    topic: String,
    author: String,
    critic: String,
    tradeoff: String,
}

impl PlanObjection {
    fn format_as_decision(&self, number: u64) -> String {
        let [topic, author, critic, tradeoff] =
            [&self.topic, &self.author, &self.critic, &self.tradeoff].map(|text| to_single_line(text, 2000));
        format!(
            "- DEC-{number}: {topic}\n  - Author: {author}\n  - Critic: {critic}\n  - Trade-off: {tradeoff}\n  \
             - Decision: {PENDING}\n"
        )
    }
}

#[derive(Serialize, Deserialize)]
struct DeliberationState {
    #[serde(rename = "work")]
    working_copy: Utf8PathBuf,
    output: OutputFile,
    #[serde(rename = "wishes")]
    options: PublishOptions,
    /// The original draft, including its heading. It is copied to the output verbatim.
    draft: String,
    /// False for an imported plan that did not have the nine standard sections.
    #[serde(rename = "in_nine_sections")]
    requires_standard_sections: bool,
    #[serde(rename = "rounds")]
    round_count: u32,
    /// The digest of the plan text that `last_critique` reviewed.
    #[serde(rename = "seen")]
    critiqued_digest: Option<Digest>,
    #[serde(rename = "last")]
    last_critique: PlanCritique,
}

impl DeliberationState {
    fn save_state(&self) -> Result<()> {
        disk::write_atomically(&self.working_copy.with_extension("json"), serde_json::to_vec(self)?)
    }

    fn extract_valid_plan(&self, text: &str) -> Result<String> {
        let plan = plan::split_draft(text).0;
        if self.requires_standard_sections {
            document::validate_structure(plan)?;
        }
        ensure!(plan::parse_plan(plan).has_content, "the plan is empty");
        Ok(plan.trim_end().to_owned())
    }

    /// Gives the prompt `template` to `author`. Returns the instructions for an agent, or `None` after
    /// writing a model's plan to `working_copy`.
    fn delegate_to_author(
        &self,
        author: &PlanAuthor,
        template: &str,
        mut context: Value,
    ) -> Result<Option<PlanningOutcome>> {
        context["deliberation"] = json!(self);
        let instructions = match author {
            PlanAuthor::Agent { options } => {
                context["command"] = json!(format!(
                    "gatehouse plan critique {}{options}",
                    quote_shell_word(self.working_copy.as_str())
                ));
                Some(PlanningOutcome::Instructions(render_template(template, context)?))
            }
            PlanAuthor::Model(model) => {
                let parse_answer = |answer: &str| self.extract_valid_plan(document::extract_document(answer));
                disk::write_atomically(
                    &self.working_copy,
                    query_model(model, template, context, None, parse_answer)?,
                )?;
                None
            }
        };
        self.save_state().map(|()| instructions)
    }

    fn has_converged(&self) -> bool {
        self.round_count > 0 && self.last_critique.required.is_empty()
    }

    /// Appends to `text` the convergence status and a pending decision for each unresolved objection.
    fn append_outcome(&self, text: &str) -> String {
        let status = if self.has_converged() { "converged" } else { "partially_converged" };
        let note = format!("{CONVERGENCE_LABEL} `{status}`. Rounds of critique: {}.\n", self.round_count);
        let text = document::append_to_section(text, DELIBERATION, &note, |line| {
            line.starts_with(CONVERGENCE_LABEL)
        });
        if self.last_critique.required.is_empty() {
            return text;
        }
        let parse_number = |id: &str| {
            id.trim_start_matches(|character: char| !character.is_ascii_digit()).parse::<u32>().ok()
        };
        let max_number = plan::parse_plan(&text)
            .decisions
            .iter()
            .filter_map(|decision| parse_number(&decision.id))
            .max()
            .unwrap_or(0);
        let numbered = self.last_critique.required.iter().zip(u64::from(max_number) + 1..);
        let pending_decisions: String =
            numbered.map(|(objection, number)| objection.format_as_decision(number)).collect();
        document::append_to_section(&text, DECISIONS, &pending_decisions, |line| {
            line.trim_matches(['-', ' ', '.']) == "None"
        })
    }
}

impl Planner<'_> {
    fn create_state(&self, request: PlanRequest) -> Result<DeliberationState> {
        let name = request.input.file_stem().unwrap_or_default();
        Ok(DeliberationState {
            working_copy: files::choose_unused_output(&self.prepare_directory(WORKING_COPY_DIRECTORY)?, name)
                .path,
            output: request
                .output
                .unwrap_or(files::choose_unused_output(&self.prepare_directory("plans")?, name)),
            options: request.options,
            draft: String::new(),
            requires_standard_sections: true,
            round_count: 0,
            critiqued_digest: None,
            last_critique: PlanCritique::default(),
        })
    }

    pub fn draft_plan(&self, request: PlanRequest, author: &PlanAuthor) -> Result<PlanningOutcome> {
        let input = &request.input;
        let draft = files::read_document(input)?;
        let draft = gate_text::strip_bom(&draft);
        ensure!(draft.contains(char::is_alphanumeric), "{input} is empty");
        (self.report_progress)("Asking the critic about the draft");
        let assessment: DraftAssessment =
            query_model_json(&self.create_critic(), "assess", json!({"draft": draft}), |_| Ok(()))?;
        let reason = to_single_line(&assessment.reason, 600);
        ensure!(assessment.related, "{input} is not about this repository: {reason}");

        let context = json!({"input": input, "draft": draft, "assessment": assessment});
        let state =
            DeliberationState { draft: format!("{DRAFT_HEADING}\n\n{draft}"), ..self.create_state(request)? };
        (self.report_progress)("Handing the draft to the author");
        state
            .delegate_to_author(author, "write", context)?
            .map_or_else(|| self.run_resumable_rounds(state, author), Ok)
    }

    /// Resumes the critique if `request.input` is a working copy, and otherwise creates one from it.
    pub fn critique_plan(&self, mut request: PlanRequest, author: &PlanAuthor) -> Result<PlanningOutcome> {
        request.options.mode = PlanMode::Discussion;
        let input = &request.input;
        let (text, state_path) = (files::read_document(input)?, input.with_extension("json"));
        if disk::resolve_path(input).starts_with(self.prepare_directory(WORKING_COPY_DIRECTORY)?)
            && state_path.exists()
        {
            let saved = serde_json::from_slice(&fs::read(&state_path)?);
            let saved: DeliberationState = saved
                .with_context(|| format!("{state_path} is corrupt; delete it to restart the critique"))?;
            let output = request.output.unwrap_or(saved.output);
            return self.run_resumable_rounds(
                DeliberationState { working_copy: input.to_owned(), output, ..saved },
                author,
            );
        }
        let (plan, draft) = plan::split_draft(&text);
        let state = DeliberationState {
            draft: draft.to_owned(),
            requires_standard_sections: document::validate_structure(plan).is_ok(),
            ..self.create_state(request)?
        };
        disk::write_atomically(&state.working_copy, state.extract_valid_plan(plan)?)?;
        state.save_state()?;
        self.run_resumable_rounds(state, author)
    }

    fn run_resumable_rounds(
        &self,
        mut state: DeliberationState,
        author: &PlanAuthor,
    ) -> Result<PlanningOutcome> {
        let command = format!("gatehouse plan critique {}", quote_shell_word(state.working_copy.as_str()));
        let step = self.run_rounds(&mut state, author);
        step.map_err(|error| anyhow!("{error:#}\nThe working copy is saved. To resume, run `{command}`"))
    }

    fn run_rounds(&self, state: &mut DeliberationState, author: &PlanAuthor) -> Result<PlanningOutcome> {
        let plan = loop {
            let plan = state.extract_valid_plan(&files::read_document(&state.working_copy)?)?;
            let digest = Some(Digest::from_content(&plan));
            // Skips the critique if the plan is unchanged since the previous round.
            if state.options.mode == PlanMode::Direct
                || state.critiqued_digest == digest
                || state.round_count == MAX_ROUNDS
            {
                break plan;
            }
            (self.report_progress)(&format!(
                "Waiting for critique {} of at most {MAX_ROUNDS}",
                state.round_count + 1
            ));
            let context =
                json!({"plan": plan, "deliberation": state, "warnings": plan::parse_plan(&plan).warnings});
            state.last_critique = query_model_json(&self.create_critic(), "critique", context, |_| Ok(()))?;
            (state.round_count, state.critiqued_digest) = (state.round_count + 1, digest);
            if state.last_critique.required.is_empty() || state.round_count == MAX_ROUNDS {
                state.save_state()?;
                break plan;
            }
            (self.report_progress)("Handing the objections to the author");
            if let Some(instructions) = state.delegate_to_author(author, "revise", json!({"plan": plan}))? {
                return Ok(instructions);
            }
        };
        let plan = self.resolve_pending_decisions(state.append_outcome(&plan), state.options.mode, author);
        let mut published = self.publish_plan(&plan, &state.draft, &state.output, &state.options)?;
        published.converged = Some(state.has_converged());
        fs::remove_file(state.working_copy.with_extension("json"))
            .and_then(|()| fs::remove_file(&state.working_copy))?;
        Ok(PlanningOutcome::Done(Box::new(published)))
    }
}

//! The final steps for a plan: resolving pending decisions, writing the file and translating it.

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use gate_core::config::PlanMode;
use gate_core::text::contains_word;
use gate_text::plan::{self, Plan};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::files::{self, OutputFile};
use crate::model_query::query_model;
use crate::terminal::PROMPT_TIMEOUT;
use crate::{PlanAuthor, Planner, document};

#[derive(Clone, Serialize, Deserialize)]
pub struct PublishOptions {
    pub mode: PlanMode,
    pub auto_start: bool,
    pub alt_language: Option<String>,
}

#[derive(Serialize)]
pub struct PublishedPlan {
    pub path: Utf8PathBuf,
    #[serde(flatten)]
    pub plan: Plan,
    /// Whether the author and the critic converged. `None` if the command runs no critique.
    pub converged: Option<bool>,
    pub translation: Option<Utf8PathBuf>,
    /// The path of the file that lists the responses to the user's comments.
    pub ledger: Option<Utf8PathBuf>,
    /// The paths of the backups of overwritten files.
    pub replaced: Vec<Utf8PathBuf>,
    #[serde(skip)]
    pub options: PublishOptions,
}

impl PublishedPlan {
    /// Returns the reason why the loop must not start automatically, if there is one.
    pub fn find_auto_start_blocker(&self) -> Option<&'static str> {
        let blockers = [
            (self.options.mode == PlanMode::Direct, "the plan was not discussed"),
            (self.converged != Some(true), "the author and the critic did not converge"),
            (self.plan.decisions.iter().any(|decision| decision.pending), "a decision is pending"),
        ];
        blockers.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}

impl Planner<'_> {
    /// Prompts the user for each pending decision in `text`, then has `author` revise the plan accordingly.
    /// Returns `text` unchanged unless there is a terminal, `mode` is `Discussion` and `author` is a model.
    pub(crate) fn resolve_pending_decisions(
        &self,
        mut text: String,
        mode: PlanMode,
        author: &PlanAuthor,
    ) -> String {
        let (Some(terminal), PlanMode::Discussion, PlanAuthor::Model(model)) = (self.terminal, mode, author)
        else {
            return text;
        };
        let mut user_decisions = Vec::new();
        for decision in plan::parse_plan(&text).decisions.into_iter().filter(|decision| decision.pending) {
            let question =
                format!("\n{}: {}\nYour ruling, or Enter to leave it open:", decision.id, decision.text);
            let Some(user_decision) = terminal.prompt_user(&question, PROMPT_TIMEOUT) else { break };
            if let Some(updated_text) = document::resolve_decision(&text, &decision.id, &user_decision)
                .filter(|_| !user_decision.is_empty())
            {
                text = updated_text;
                user_decisions.push((decision.id, user_decision));
            }
        }
        if user_decisions.is_empty() {
            return text;
        }
        (self.report_progress)("Handing your rulings to the author");
        let parse_answer = |answer: &str| {
            let revised = plan::split_draft(document::extract_document(answer)).0;
            let contains_all_decisions =
                user_decisions.iter().all(|(_, user_decision)| revised.contains(user_decision));
            ensure!(contains_all_decisions, "the revised plan does not contain each user decision verbatim");
            if document::validate_structure(&text).is_ok() {
                document::validate_structure(revised)?;
            }
            Ok(revised.to_owned())
        };
        // If the revision fails, `text` already contains the user's decisions.
        query_model(model, "revise", json!({"plan": text, "ruled": user_decisions}), None, parse_answer)
            .unwrap_or(text)
    }

    pub(crate) fn publish_plan(
        &self,
        text: &str,
        draft: &str,
        output: &OutputFile,
        options: &PublishOptions,
    ) -> Result<PublishedPlan> {
        // Preserves CRLF line endings if `draft` or the existing output file uses them.
        let is_crlf = draft.contains("\r\n")
            || files::read_document(&output.path).is_ok_and(|existing_text| existing_text.contains("\r\n"));
        let plan_text = text.trim_end().replace("\r\n", "\n") + if draft.is_empty() { "\n" } else { "\n\n" };
        let document_text = if is_crlf { plan_text.replace('\n', "\r\n") } else { plan_text } + draft;
        let mut replaced = Vec::from_iter(self.write_with_backup(output, &document_text)?);
        let (mut plan, mut translation) = (plan::parse_plan(&document_text), None);
        if let Some(language) = &options.alt_language {
            match self.write_translation(text, &plan, language, output, &mut replaced) {
                Ok(path) => translation = Some(path),
                Err(error) => plan.warnings.push(format!("no translation was written: {error:#}")),
            }
        }
        let (path, options) = (output.path.clone(), options.clone());
        Ok(PublishedPlan { path, plan, converged: None, translation, ledger: None, replaced, options })
    }

    fn write_translation(
        &self,
        text: &str,
        plan: &Plan,
        language: &str,
        original: &OutputFile,
        replaced: &mut Vec<Utf8PathBuf>,
    ) -> Result<Utf8PathBuf> {
        let language_tag: String =
            language.chars().filter(|character| character.is_alphanumeric() || *character == '-').collect();
        let name =
            format!("{}_{}.md", original.path.file_stem().unwrap_or_default(), language_tag.to_lowercase());
        let output = OutputFile::new(original.path.with_file_name(name), original.may_replace)?;
        let ids =
            plan.criteria.iter().map(|criterion| &criterion.id).chain(plan.tasks.iter().map(|task| &task.id));
        let ids: Vec<_> = ids
            .chain(plan.decisions.iter().map(|decision| &decision.id))
            .filter(|id| contains_word(text, id))
            .collect();
        (self.report_progress)(&format!("Translating the plan into {language}"));
        let parse_answer = |answer: &str| {
            let missing_ids: Vec<_> =
                ids.iter().filter(|id| !answer.contains(id.as_str())).map(|id| id.as_str()).collect();
            ensure!(missing_ids.is_empty(), "the translation lacks the ids {}", missing_ids.join(", "));
            Ok(format!("{}\n", document::extract_document(answer)))
        };
        let context = json!({"plan": text, "language": language});
        replaced.extend(self.write_with_backup(
            &output,
            &query_model(&self.create_critic(), "translate", context, None, parse_answer)?,
        )?);
        Ok(output.path)
    }
}

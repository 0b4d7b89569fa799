//! Sends a question to the reviewer's model and saves the question, the answer and the token usage.

use anyhow::{Context, Result, ensure};
use camino::Utf8PathBuf;
use gate_hosts::Host;
use gate_loop::analysis::run_analyses;
use gate_loop::model_client::record_consultation;
use serde::Serialize;
use serde_json::json;

use crate::Planner;
use crate::files::OutputFile;
use crate::model_query::render_template;

#[derive(Serialize)]
pub struct ConsultationResult {
    pub answer: String,
    pub saved: Utf8PathBuf,
}

impl Planner<'_> {
    pub fn ask_question(&self, question: &str, web: bool) -> Result<ConsultationResult> {
        ensure!(!question.trim().is_empty(), "the question is empty");
        let mut model = self.create_critic();
        let host = model.reviewer.kind.and_then(Host::from_reviewer_kind);
        model.allows_web_search = web || host.is_some_and(|host| host.get_spec().always_searches_web);
        let prompt = render_template(
            "ask",
            json!({"question": question, "web": model.allows_web_search, "config": self.config}),
        )?;
        let directory = self.prepare_directory("asks")?.join(gate_store::generate_loop_id());
        let save_file =
            |name, text: &str| OutputFile::new(directory.join(name), false)?.write_atomically(text);
        save_file("input.md", question)?;

        (self.report_progress)("Asking the reviewer's model");
        let (answer, usage) = model.send_prompt("ask", &prompt, None);
        // A builder's sandbox may deny writes to the ledger. That error is only saved in `metadata`.
        let recorded = record_consultation(&self.worktree, "a question", usage);
        let metadata = json!({
            "reviewer": model.reviewer, "web": model.allows_web_search, "usage": usage,
            "error": answer.as_ref().err().or(recorded.as_ref().err()).map(ToString::to_string),
        });
        save_file("metadata.json", &format!("{metadata:#}\n"))?;
        let answer = answer?;
        gate_os::disk::write_atomically(&directory.join("output.md"), &answer)?;
        Ok(ConsultationResult { answer, saved: directory })
    }

    /// Sends the active loop's task `id`, which must be tagged `analyze`, to the reviewer's model.
    pub fn analyze_task(&self, id: &str) -> Result<ConsultationResult> {
        let state = self.worktree.store.load_active_state()?;
        let plan = self.worktree.store.load_plan(&state)?;
        let task = plan.tasks.iter().find(|task| task.analyze && task.id.eq_ignore_ascii_case(id));
        let task = task.with_context(|| format!("the plan has no task `{id}` that is tagged `analyze`"))?;
        (self.report_progress)("Giving the task to the reviewer's model");
        let (answer, saved) = run_analyses(&self.worktree, &state, &self.config, &[task], None)?.remove(0)?;
        Ok(ConsultationResult { answer, saved: self.worktree.layout.root.join(saved) })
    }
}

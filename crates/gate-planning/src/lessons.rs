//! Loads `lessons.md` and selects the lessons that are relevant to a task.

use std::time::Duration;

use anyhow::Result;
use gate_core::layout::LoopFile;
use gate_loop::Worktree;
use gate_loop::model_client::record_consultation;
use gate_os::disk;
use gate_text::lessons::Lesson;
use schemars::{JsonSchema, schema_for};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Planner;
use crate::model_query::{parse_json_answer, render_template};

const SELECTION_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Deserialize, JsonSchema)]
struct LessonChoice {
    ids: Vec<String>,
    reason: String,
}

#[derive(Serialize)]
pub struct LessonSelection {
    pub lessons: Vec<Lesson>,
    pub reason: String,
}

pub fn load_lessons(worktree: &Worktree) -> Result<Vec<Lesson>> {
    let text = disk::read_document(&worktree.layout.get_path(LoopFile::Lessons));
    let text = text.map_err(|error| anyhow::anyhow!("cannot read {}: {error}", LoopFile::Lessons))?;
    Ok(gate_text::lessons::parse_lessons(&text.unwrap_or_default()))
}

impl Planner<'_> {
    /// Asks a model which lessons apply to `task` and `paths`. Returns all lessons if the model call fails.
    pub fn select_lessons(&self, task: &str, paths: &[String]) -> Result<LessonSelection> {
        let mut lessons = load_lessons(&self.worktree)?;
        if lessons.is_empty() {
            return Ok(LessonSelection { lessons, reason: "There are no lessons yet.".into() });
        }
        let mut model = self.create_critic();
        model.reviewer.model = self.config.lesson_model.clone().or(model.reviewer.model);
        (model.reviewer.effort, model.reviewer.timeout) = ("low".into(), SELECTION_TIMEOUT);
        let prompt = render_template("lessons", json!({"task": task, "paths": paths, "lessons": lessons}))?;
        let (answer, usage) =
            model.send_prompt("lessons", &prompt, Some(schema_for!(LessonChoice).as_value()));
        let _ = record_consultation(&self.worktree, "lessons", usage);
        let reason = match answer.and_then(|answer| parse_json_answer::<LessonChoice>(&answer)) {
            Ok(LessonChoice { ids, reason }) => {
                lessons.retain(|lesson| ids.iter().any(|id| id.trim().eq_ignore_ascii_case(&lesson.id)));
                reason
            }
            Err(error) => format!("These are all the lessons, since none could be selected: {error:#}"),
        };
        Ok(LessonSelection { lessons, reason })
    }
}

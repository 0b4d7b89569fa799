//! Implements `gatehouse ask` and `gatehouse lessons`.

use anyhow::Result;
use gate_hosts::Host;
use gate_planning::lessons::{self, LessonSelection};
use serde_json::json;

use super::options::{ReviewerOptions, read_text_argument};
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct AskArgs {
    /// The question, or - to read it from standard input
    #[arg(required_unless_present = "task")]
    question: Vec<String>,
    /// Instead of a question, one of the plan's tasks that is tagged `analyze`
    #[arg(long, value_name = "ID", conflicts_with = "question")]
    task: Option<String>,
    #[arg(long, help = format_web_help())]
    web: bool,
    #[command(flatten)]
    reviewer: ReviewerOptions,
}

fn format_web_help() -> String {
    let hosts = Host::list_agents().into_iter().filter(|host| host.get_spec().always_searches_web);
    format!(
        "Let the model search the web. Always on for {}",
        hosts.map(Host::as_str).collect::<Vec<_>>().join(", ")
    )
}

#[derive(clap::Args)]
pub struct LessonsArgs {
    /// Have a small model select the lessons for this task; - reads it from standard input
    task: Vec<String>,
    /// A path that the task will modify
    #[arg(long = "path", value_name = "PATH", requires = "task")]
    paths: Vec<String>,
}

impl AskArgs {
    pub fn ask_question(self, context: &CommandContext) -> Result<CommandOutput> {
        let planner = self.reviewer.create_planner(context)?;
        let response = match &self.task {
            Some(id) => planner.analyze_task(id)?,
            None => planner.ask_question(&read_text_argument(&self.question)?, self.web)?,
        };
        let saved_path = planner.worktree.layout.to_display_path(&response.saved);
        Ok(CommandOutput::new(format!("{}\n\nSaved in {saved_path}", response.answer.trim_end()), &response))
    }
}

impl LessonsArgs {
    pub fn list_lessons(self, context: &CommandContext) -> Result<CommandOutput> {
        if self.task.is_empty() {
            let lessons = lessons::load_lessons(&context.open_worktree()?)?;
            let list: String =
                lessons.iter().map(|lesson| format!("{}: {}\n", lesson.id, lesson.title)).collect();
            let text = if list.is_empty() { "There are no lessons yet." } else { &list };
            return Ok(CommandOutput::new(text, json!({"lessons": lessons})));
        }
        let planner = ReviewerOptions::default().create_planner(context)?;
        let selection = planner.select_lessons(&read_text_argument(&self.task)?, &self.paths)?;
        let LessonSelection { lessons, reason } = &selection;
        let entries: String =
            lessons.iter().map(|lesson| format!("## {}\n\n{}\n\n", lesson.title, lesson.text)).collect();
        let text = format!("{}{reason}", if entries.is_empty() { "NONE. " } else { &entries });
        Ok(CommandOutput::new(text, &selection))
    }
}

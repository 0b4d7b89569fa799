//! Implements `gatehouse plan quiz` and the quiz prompt of `gatehouse start`.

use std::time::Duration;

use anyhow::{Result, ensure};
use camino::Utf8PathBuf;
use gate_core::layout::LoopFile;
use gate_core::text::sanitize_text;
use gate_loop::start::StartOptions;
use gate_planning::quiz::{QuizQuestion, run_quiz};
use gate_planning::terminal::PROMPT_TIMEOUT;
use gate_planning::{Planner, files};
use serde_json::json;

use super::options::{self, ReviewerOptions};
use crate::context::{CommandContext, CommandOutput};

/// Timeout for the quiz prompt, so that an unattended script with a terminal does not hang.
const OFFER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct QuizArgs {
    /// The plan
    file: Utf8PathBuf,
    #[command(flatten)]
    reviewer: ReviewerOptions,
}

fn generate_questions(planner: &Planner, plan: &str) -> Vec<QuizQuestion> {
    let print_warning =
        |error| eprintln!("{}", sanitize_text(&format!("Warning: the quiz is skipped: {error:#}")));
    planner.generate_quiz(plan).map_err(print_warning).map(Vec::from).unwrap_or_default()
}

impl QuizArgs {
    pub fn run_quiz(self, context: &CommandContext) -> Result<CommandOutput> {
        let plan = files::read_document(&context.cwd.join(&self.file))?;
        let planner = self.reviewer.create_planner(context)?;
        let questions = generate_questions(&planner, &plan);
        let mut text = String::new();
        if let Some(terminal) = planner.terminal {
            run_quiz(&questions, terminal);
        } else if !questions.is_empty() {
            text.extend(questions.iter().map(|question| format!("{question}\n")));
            if options::is_called_by_agent(context) {
                text += "Put both to the user without the answers. After a wrong answer give the explanation, and \
                         ask whether to proceed or to stop.\n\n";
            }
            text.extend(
                questions
                    .iter()
                    .map(|question| format!("Answer: {}. {}\n", question.answer, question.explanation)),
            );
        }
        Ok(CommandOutput::new(text, json!({"questions": questions})))
    }
}

/// Offers the quiz on the terminal, or returns the instruction for the agent to offer it.
/// Returns an error only if the user declines to start the loop.
pub fn offer_quiz(start_options: &StartOptions, context: &CommandContext) -> Result<Option<String>> {
    let [path] = &start_options.plans[..] else { return Ok(None) };
    if context.slash_command_session.is_none() && gate_planning::terminal::Terminal::from_stdin().is_none() {
        return Ok(None);
    }
    // Skips the quiz on an invalid config or plan, because the start gates report those errors.
    let (Ok(planner), Ok(plan)) = (
        options::create_planner(context, start_options.config_overrides.clone()),
        files::read_document(&context.cwd.join(path)),
    ) else {
        return Ok(None);
    };
    let Planner { config, worktree, .. } = &planner;
    let has_model =
        gate_hosts::models::find_reviewer_program(&config.reviewer, &worktree.layout.root).is_ok();
    if config.skip_quiz
        || config.skip_impl
        || start_options.quick
        || !has_model
        || worktree.store.load_state().has_active_loop()
    {
        return Ok(None);
    }
    let Some(terminal) = planner.terminal else {
        return Ok(context.slash_command_session.as_ref().map(|_| {
            format!(
                "If you have a tool for asking the user, first offer them a two-question quiz on the plan. If they \
                 want it, run `gatehouse plan quiz {}`. Otherwise go straight on.",
                LoopFile::Plan
            )
        }));
    };
    let answer_starts_with = |question, timeout, letter| {
        terminal
            .prompt_user(question, timeout)
            .is_some_and(|answer| answer.to_lowercase().starts_with(letter))
    };
    if answer_starts_with("Take a two-question quiz on the plan first? [y/N]", OFFER_TIMEOUT, 'y')
        && run_quiz(&generate_questions(&planner, &plan), terminal) > 0
    {
        ensure!(!answer_starts_with("\nStart even so? [Y/n]", PROMPT_TIMEOUT, 'n'), "nothing was started");
    }
    Ok(None)
}

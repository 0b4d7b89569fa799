//! Declares `gatehouse plan`, `ask` and `lessons`.

mod authoring;
mod check;
mod idea;
mod options;
mod output;
mod queries;
mod quiz;

use anyhow::Result;
use camino::Utf8PathBuf;

pub use self::check::format_criteria;
pub use self::options::build_reviewer_overrides;
pub use self::quiz::offer_quiz;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Subcommand)]
pub enum PlanningCommand {
    /// Draft, review and check a plan
    #[command(subcommand)]
    Plan(PlanCommand),
    /// Ask the reviewer's model one question
    Ask(queries::AskArgs),
    /// List the lessons from earlier rounds, or select those relevant to a task
    Lessons(queries::LessonsArgs),
}

#[derive(clap::Subcommand)]
pub enum PlanCommand {
    /// Show the goal and criteria that `start` would freeze, with any warnings
    Check {
        /// A Markdown file
        file: Utf8PathBuf,
    },
    /// Explore an idea in several directions, and write a draft
    Idea(idea::IdeaArgs),
    /// Turn a draft into a plan, between an author and a critic
    Draft(authoring::DraftArgs),
    /// Critique and revise a plan, or continue from a working copy
    Critique(authoring::AuthoringArgs),
    /// Apply your comments to a plan
    Refine(authoring::RefineArgs),
    /// Test your understanding of a plan with two questions
    Quiz(quiz::QuizArgs),
}

impl PlanningCommand {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        match self {
            Self::Plan(PlanCommand::Check { file }) => {
                check::check_plan(&context.cwd.join(file), context.json)
            }
            Self::Plan(PlanCommand::Idea(args)) => args.explore_idea(context),
            Self::Plan(PlanCommand::Draft(args)) => args.draft_plan(context),
            Self::Plan(PlanCommand::Critique(args)) => args.critique_plan(context),
            Self::Plan(PlanCommand::Refine(args)) => args.refine_plan(context),
            Self::Plan(PlanCommand::Quiz(args)) => args.run_quiz(context),
            Self::Ask(args) => args.ask_question(context),
            Self::Lessons(args) => args.list_lessons(context),
        }
    }
}

//! The planning commands: from an idea to a draft, and from a draft to a plan that a loop can freeze.
//!
//! Models return text only. This crate validates each answer and writes the files atomically.

pub mod ask;
mod comments;
pub mod deliberation;
mod document;
pub mod files;
pub mod idea;
pub mod lessons;
mod model_query;
pub mod publish;
pub mod quiz;
pub mod refine;
pub mod terminal;

use camino::Utf8PathBuf;
use gate_core::config::Config;
use gate_loop::Worktree;
use gate_loop::model_client::{ModelClient, create_model_client};

use crate::files::OutputFile;
use crate::publish::{PublishOptions, PublishedPlan};
use crate::terminal::Terminal;

pub struct Planner<'a> {
    pub worktree: Worktree,
    /// The effective configuration. `config.reviewer` selects the critic model.
    pub config: Config,
    pub report_progress: &'a dyn Fn(&str),
    pub terminal: Option<Terminal>,
}

/// The input file, output file and options of a planning command.
pub struct PlanRequest {
    pub input: Utf8PathBuf,
    /// `None` selects the command's default output path.
    pub output: Option<OutputFile>,
    pub options: PublishOptions,
}

/// The model or agent that writes and revises a plan.
pub enum PlanAuthor {
    Model(ModelClient),
    /// The invoking agent. It receives instructions, then runs the next command with `options`.
    Agent {
        options: String,
    },
}

pub enum PlanningOutcome {
    /// Instructions for the invoking agent's next step.
    Instructions(String),
    Done(Box<PublishedPlan>),
}

impl Planner<'_> {
    fn create_critic(&self) -> ModelClient {
        create_model_client(&self.worktree, self.config.reviewer.clone())
    }
}

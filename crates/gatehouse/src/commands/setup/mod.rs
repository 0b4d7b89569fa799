//! Declares `gatehouse doctor`, `demo`, `completions` and `man`.

mod demo;
mod doctor;
mod temp_repository;

use anyhow::{Context as _, Result};
use camino::Utf8PathBuf;
use clap::CommandFactory;

use crate::Cli;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Subcommand)]
pub enum SetupCommand {
    /// Run each wired hook as its host would, on a temporary loop, and check that it blocks
    Doctor,
    /// Watch a whole loop refuse a builder that cuts corners; needs no model
    Demo {
        /// Keep the demo's repository for inspection
        #[arg(long)]
        keep: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man {
        /// Write a page for every command into this directory instead
        #[arg(long, value_name = "DIRECTORY")]
        out: Option<Utf8PathBuf>,
    },
}

impl SetupCommand {
    pub fn run_subcommand(self, context: &CommandContext) -> Result<CommandOutput> {
        let mut text = Vec::new();
        match self {
            Self::Doctor => return doctor::run_diagnostics(context),
            Self::Demo { keep } => return demo::run_demo(keep, context),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "gatehouse", &mut text);
            }
            Self::Man { out: None } => clap_mangen::Man::new(Cli::command()).render(&mut text)?,
            Self::Man { out: Some(directory) } => std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
                .with_context(|| format!("cannot write in {directory}"))?,
        }
        Ok(CommandOutput { text: String::from_utf8(text)?, ..CommandOutput::default() })
    }
}

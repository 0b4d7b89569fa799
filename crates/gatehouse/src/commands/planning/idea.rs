//! Implements `gatehouse plan idea`.

use std::fmt::Write;

use anyhow::Result;
use gate_planning::files;

use super::options::{OutputOptions, ReviewerOptions, read_text_argument};
use super::output::{format_backup_notice, format_next_command, to_relative_path};
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct IdeaArgs {
    /// The idea, a Markdown file that contains it, or - to read it from standard input
    #[arg(required = true)]
    idea: Vec<String>,
    /// Number of directions to explore
    #[arg(long = "n", short = 'n', value_name = "N")]
    #[arg(default_value_t = 6, value_parser = clap::value_parser!(u8).range(2..=10))]
    direction_count: u8,
    #[command(flatten)]
    output_options: OutputOptions,
    #[command(flatten)]
    reviewer: ReviewerOptions,
}

impl IdeaArgs {
    pub fn explore_idea(self, context: &CommandContext) -> Result<CommandOutput> {
        let input = read_text_argument(&self.idea)?;
        let path = context.cwd.join(&input);
        let is_file_argument =
            input.to_lowercase().ends_with(".md") && (path.exists() || !input.contains(char::is_whitespace));
        let idea = if is_file_argument { files::read_document(&path)? } else { input };
        let (output, planner) =
            (self.output_options.resolve_output(context)?, self.reviewer.create_planner(context)?);
        let exploration =
            planner.explore_idea(idea.trim_start_matches('\u{feff}'), self.direction_count.into(), output)?;
        let (draft, directions) = (to_relative_path(&exploration.draft, context), &exploration.directions);
        let mut text = format!(
            "Wrote {draft}\nMain direction: {}\nAlternatives: {}\n",
            directions[0],
            directions[1..].join("; ")
        );
        text.extend(
            exploration.replaced.iter().map(|backup_path| format_backup_notice(backup_path, context)),
        );
        exploration.warnings.iter().try_for_each(|warning| writeln!(text, "Warning: {warning}"))?;
        write!(
            text,
            "\nRead it and edit it as you like. Next: {}",
            format_next_command("plan", "plan draft", draft, context)
        )?;
        Ok(CommandOutput::new(text, &exploration))
    }
}

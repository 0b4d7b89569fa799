//! Implements `gatehouse plan draft`, `critique` and `refine`, and selects the plan's author.

use anyhow::{Context as _, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{self, PlanMode, ReviewerKind};
use gate_core::state::to_serialized_name;
use gate_hosts::Host;
use gate_loop::hook_settings::get_worktree_paths;
use gate_loop::model_client::create_model_client;
use gate_planning::publish::PublishOptions;
use gate_planning::{PlanAuthor, PlanRequest, Planner};
use serde_json::json;

use super::options::{OutputOptions, ReviewerOptions, format_flags, is_called_by_agent};
use super::output::report_planning_step;
use crate::context::{CommandContext, CommandOutput};

#[derive(clap::Args)]
pub struct DraftArgs {
    #[command(flatten)]
    authoring: AuthoringArgs,
    #[command(flatten)]
    mode: ModeFlags,
    /// Start the loop if author and critic converge and no decision is pending
    #[arg(long)]
    auto_start: bool,
}

#[derive(clap::Args)]
pub struct RefineArgs {
    #[command(flatten)]
    authoring: AuthoringArgs,
    #[command(flatten)]
    mode: ModeFlags,
    /// Output directory for the comment log. Default: .gatehouse/plan-qa
    #[arg(long, value_name = "DIRECTORY")]
    qa_dir: Option<Utf8PathBuf>,
}

#[derive(clap::Args)]
pub struct AuthoringArgs {
    /// The input Markdown file
    #[arg(required_unless_present = "input", conflicts_with = "input")]
    file: Option<Utf8PathBuf>,
    /// The input Markdown file, as an option
    #[arg(long, value_name = "FILE")]
    input: Option<Utf8PathBuf>,
    #[command(flatten)]
    output_options: OutputOptions,
    /// Also write the plan in this language
    #[arg(long, value_name = "LANGUAGE")]
    alt_language: Option<String>,
    /// The client that writes the plan. Default: the agent that runs this, else a wired host, else the reviewer
    #[arg(long, value_name = "KIND", value_parser = [&Host::list_agents().map(Host::as_str)[..], &["command"]].concat())]
    author: Option<String>,
    #[command(flatten)]
    reviewer: ReviewerOptions,
}

#[derive(clap::Args, Default)]
#[group(multiple = false)]
struct ModeFlags {
    /// Revise in rounds, and ask the user open questions. The default, unless plan_mode is set
    #[arg(long)]
    discussion: bool,
    /// One pass, and no questions
    #[arg(long)]
    direct: bool,
}

impl AuthoringArgs {
    fn resolve_input_path(&self, context: &CommandContext) -> Result<Utf8PathBuf> {
        Ok(context.cwd.join(self.file.as_ref().or(self.input.as_ref()).context("no file was given")?))
    }

    fn prepare_request(
        &self,
        mode: &ModeFlags,
        context: &CommandContext,
    ) -> Result<(PlanRequest, Planner<'static>)> {
        let (output, planner) =
            (self.output_options.resolve_output(context)?, self.reviewer.create_planner(context)?);
        let requested_mode =
            mode.direct.then_some(PlanMode::Direct).or(mode.discussion.then_some(PlanMode::Discussion));
        let alt_language = self.alt_language.clone().or(planner.config.alt_language.clone());
        let alt_language = alt_language.filter(|language| !language.trim().is_empty());
        let publish_options = PublishOptions {
            mode: requested_mode.unwrap_or(planner.config.plan_mode),
            auto_start: false,
            alt_language,
        };
        Ok((
            PlanRequest { input: self.resolve_input_path(context)?, output, options: publish_options },
            planner,
        ))
    }

    pub fn critique_plan(self, context: &CommandContext) -> Result<CommandOutput> {
        let (request, planner) = self.prepare_request(&ModeFlags::default(), context)?;
        report_planning_step(
            planner.critique_plan(request, &self.select_author(&planner, context, "")?)?,
            &self.reviewer,
            context,
        )
    }

    /// Selects `--author`, the calling agent, an installed host or the reviewer, in that order.
    /// `options` contains the flags that the calling agent must pass on its next invocation.
    fn select_author(
        &self,
        planner: &Planner,
        context: &CommandContext,
        options: &str,
    ) -> Result<PlanAuthor> {
        if self.author.is_none() && is_called_by_agent(context) {
            return Ok(PlanAuthor::Agent { options: format!("{options}{}", self.reviewer.format_flags()) });
        }
        let (critic, worktree) = (&planner.config.reviewer, &planner.worktree);
        let build_author_config = |name: &str| {
            let kind = serde_json::from_value(json!(name)).ok().filter(|kind| Some(*kind) != critic.kind)?;
            Some(config::ReviewerConfig { kind: Some(kind), model: None, ..critic.clone() })
        };
        // Skips the hosts if the reviewer kind is `command` or `none`: the user has not opted in to a vendor API.
        let hosts = gate_wiring::list_installed_hosts(&get_worktree_paths(worktree));
        let hosts =
            hosts.iter().filter(|_| !matches!(critic.kind, Some(ReviewerKind::Command | ReviewerKind::None)));
        let mut host_configs = hosts.filter_map(|host| build_author_config(host.as_str()));
        let author_config = match &self.author {
            Some(name) => build_author_config(name),
            None => host_configs.find(|config| {
                gate_hosts::models::find_reviewer_program(config, &worktree.layout.root).is_ok()
            }),
        };
        let author_config = author_config.unwrap_or_else(|| critic.clone());
        gate_hosts::models::find_reviewer_program(&author_config, &worktree.layout.root)
            .map_err(anyhow::Error::msg)?;
        (planner.report_progress)(&format!(
            "The author is {}",
            author_config.kind.map(to_serialized_name).unwrap_or_default()
        ));
        Ok(PlanAuthor::Model(create_model_client(worktree, author_config)))
    }
}

impl DraftArgs {
    pub fn draft_plan(self, context: &CommandContext) -> Result<CommandOutput> {
        let Self { authoring, mode, auto_start } = self;
        let (mut request, planner) = authoring.prepare_request(&mode, context)?;
        request.options.auto_start = auto_start;
        report_planning_step(
            planner.draft_plan(request, &authoring.select_author(&planner, context, "")?)?,
            &authoring.reviewer,
            context,
        )
    }
}

impl RefineArgs {
    pub fn refine_plan(self, context: &CommandContext) -> Result<CommandOutput> {
        let Self { mut authoring, mode, qa_dir } = self;
        let input = authoring.resolve_input_path(context)?;
        // Drops an `--output` equal to `input`: refining in place is the default and needs no `--force`.
        authoring.output_options.output.take_if(|path| context.cwd.join(path) == input);
        let (request, planner) = authoring.prepare_request(&mode, context)?;
        let qa_dir = qa_dir.map(|directory| context.cwd.join(directory));
        let options = format_flags([
            ("input", Some(input.as_str())),
            ("output", request.output.as_ref().map(|output| output.path.as_str())),
            ("qa-dir", qa_dir.as_deref().map(Utf8Path::as_str)),
            ("alt-language", authoring.alt_language.as_deref()),
        ]) + if authoring.output_options.force { " --force" } else { "" };
        let author = authoring.select_author(&planner, context, &options)?;
        report_planning_step(
            planner.refine_plan(&request, qa_dir.as_deref(), &author)?,
            &authoring.reviewer,
            context,
        )
    }
}

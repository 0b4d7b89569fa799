//! Implements `gatehouse start`, and declares the options that it shares with `gatehouse run`.

use std::fmt::Write;

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_core::agent_clients::format_client_names;
use gate_core::checks::CaseOutcome;
use gate_core::config;
use gate_core::globs::parse_glob;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::oracle::{CheckPolicy, CommitCheckResults, filter_cases, ran_no_tests};
use gate_core::state::{LoopOwner, to_serialized_name};
use gate_core::text::to_single_line;
use gate_loop::start::{StartOptions, StartedLoop};
use gate_loop::status::get_loop_status;
use serde_json::json;
use toml::{Table, Value};

use super::planning::{build_reviewer_overrides, format_criteria, offer_quiz};
use crate::context::{CommandContext, CommandOutput};

const MAX_LISTED_ITEMS: usize = 10;

/// Most options override a key of gatehouse.toml.
#[derive(clap::Args)]
pub struct StartArgs {
    /// A Markdown file
    #[arg(value_name = "PLAN")]
    plans: Vec<Utf8PathBuf>,
    /// A goal with one criterion, instead of a plan. Implies --quick
    #[arg(long, value_name = "TEXT")]
    goal: Option<String>,
    /// One review, with no contract, summary, plan review or finalize phase
    #[arg(long, overrides_with = "full")]
    quick: bool,
    /// The full loop, which is the default for a plan
    #[arg(long)]
    full: bool,
    /// Require that the plan is tracked in git
    #[arg(long)]
    track_plan_file: bool,
    /// Maximum number of implementation rounds
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max: Option<i64>,
    #[arg(long, value_name = "KIND", help = format!("{}, command or none", format_client_names()))]
    reviewer: Option<String>,
    /// The reviewer's model
    #[arg(long, value_name = "MODEL[:EFFORT]")]
    reviewer_model: Option<String>,
    /// Timeout for each review
    #[arg(long, value_name = "SECONDS")]
    review_timeout: Option<u64>,
    /// Review the code from the merge base with this branch
    #[arg(long, value_name = "BRANCH")]
    base_branch: Option<String>,
    /// Rounds between full alignment reviews
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    full_review_round: Option<i64>,
    /// Require pushing, which is otherwise blocked
    #[arg(long)]
    push_every_round: bool,
    /// Run code review only
    #[arg(long)]
    skip_impl: bool,
    /// Ask no questions about the plan
    #[arg(long)]
    skip_quiz: bool,
    /// The builder answers the reviewer's open questions
    #[arg(long)]
    builder_answers: bool,
    /// Both --skip-quiz and --builder-answers
    #[arg(long)]
    yolo: bool,
    /// The builder coordinates teammates
    #[arg(long)]
    agent_teams: bool,
    /// Require at least one lesson in lessons.md
    #[arg(long, overrides_with = "no_require_lesson")]
    require_lesson: bool,
    /// Require no lesson, overriding the config
    #[arg(long)]
    no_require_lesson: bool,
    /// Have the builder analyse the process after the outcome
    #[arg(long)]
    methodology: bool,
    /// Waive the tests that fail at the start: all of them, or those whose name or file matches
    #[arg(long, value_name = "GLOB", num_args = 0..=1, require_equals = true, default_missing_value = "*", value_parser = parse_glob)]
    allow_failing: Vec<String>,
    /// Allow the tests whose name or file matches to be edited or removed
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    allow_test_changes: Vec<String>,
    /// Refuse a change to source unless a test fails without it
    #[arg(long)]
    require_new_test: bool,
}

fn build_table<const N: usize>(entries: [(&str, Option<Value>); N]) -> Table {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

impl StartArgs {
    pub fn into_start_options(self, owner: LoopOwner) -> StartOptions {
        let to_override = |is_set: bool| is_set.then_some(Value::Boolean(true));
        let reviewer = build_reviewer_overrides(
            self.reviewer.as_deref(),
            self.reviewer_model.as_deref(),
            self.review_timeout,
        );
        let options = build_table([
            ("track_plan_file", to_override(self.track_plan_file)),
            ("max_rounds", self.max.map(Value::from)),
            ("base_branch", self.base_branch.map(Value::from)),
            ("full_review_round", self.full_review_round.map(Value::from)),
            ("push_every_round", to_override(self.push_every_round)),
            ("skip_impl", to_override(self.skip_impl)),
            ("skip_quiz", to_override(self.skip_quiz || self.yolo)),
            ("builder_answers", to_override(self.builder_answers || self.yolo)),
            ("agent_teams", to_override(self.agent_teams)),
            (
                "require_lesson",
                to_override(self.require_lesson).or(self.no_require_lesson.then_some(false.into())),
            ),
            ("require_new_test", to_override(self.require_new_test)),
            ("methodology", to_override(self.methodology)),
            ("reviewer", Some(reviewer.into())),
        ]);
        StartOptions {
            quick: self.quick || (self.goal.is_some() && !self.full),
            plans: self.plans,
            goal: self.goal,
            config_overrides: options,
            allow_failing: self.allow_failing,
            allow_test_changes: self.allow_test_changes,
            owner,
            optimize: None,
            builder_reports_cost: false,
        }
    }
}

pub fn start_loop(options: StartOptions, context: &CommandContext) -> Result<CommandOutput> {
    let quiz_offer = offer_quiz(&options, context)?;
    let started_loop = gate_loop::start::start_loop(&context.cwd, options, &context.create_run_context())?;
    let prompt = LoopFile::Round(0, RoundFile::Prompt);
    let next_step = match (&context.slash_command_session, context.detect_agent_shell()) {
        (Some(_), _) => String::new(),
        (None, Some(_)) => format!("\nNow follow `{prompt}`."),
        (None, None) => format!(
            "\nNow tell your agent: \"Follow {prompt}\". It cannot finish until the work is accepted."
        ),
    };
    let text = format!(
        "{}{}{next_step}",
        quiz_offer.map(|offer| offer + "\n\n").unwrap_or_default(),
        format_start_summary(&started_loop)?
    );
    let mut json = if context.json { json!(get_loop_status(&started_loop.worktree)?) } else { json!({}) };
    (json["warnings"], json["untracked"]) =
        (json!(started_loop.plan.warnings), json!(started_loop.preexisting_paths));
    Ok(CommandOutput::new(text, json))
}

pub fn format_start_summary(started_loop: &StartedLoop) -> Result<String> {
    let StartedLoop { worktree, state, plan, preexisting_paths } = started_loop;
    let mode = if state.settings.quick { ", with --quick" } else { "" };
    let mut text = format!("Started loop {} on `{}`{mode}.\n", state.id, state.local.branch);
    // Prints the warnings before the criteria, because a host may truncate the end of a long message.
    plan.warnings
        .iter()
        .try_for_each(|warning| writeln!(text, "Note: {}.", to_single_line(warning, 2000)))?;
    write!(text, "\n{}{}", format_criteria(plan), format_baseline(started_loop)?)?;
    let reviewer =
        state.settings.reviewer.map_or("none; the work will be unreviewed".into(), to_serialized_name);
    writeln!(text, "Reviewer: {reviewer}.")?;
    if let Some(isolation) = state.settings.isolation
        && let Some(weakness) = isolation.describe_weakness()
    {
        writeln!(text, "Weaker isolation: {weakness}.")?;
        if !isolation.sandbox && worktree.store.load_config(state)?.isolation.sandbox {
            writeln!(text, "Note: {}.", gate_os::sandbox::UNAVAILABLE_SANDBOX_MESSAGE)?;
        }
    }
    if !preexisting_paths.is_empty() {
        writeln!(text, "Not committed, and left alone: {}", format_truncated_list(preexisting_paths))?;
    }
    let is_config_committed =
        worktree.git.find_entry_id(&state.baseline.commit, config::CONFIG_FILE_NAME.into())?.is_some();
    if !is_config_committed
        && !state.settings.checks.is_empty()
        && worktree.layout.root.join(config::CONFIG_FILE_NAME).exists()
    {
        writeln!(
            text,
            "CI can verify this work only if {} is committed, here or on a trusted branch.",
            config::CONFIG_FILE_NAME
        )?;
    }
    Ok(text)
}

/// Formats each check's baseline result, with the names of its failing tests.
fn format_baseline(StartedLoop { worktree, state, .. }: &StartedLoop) -> Result<String> {
    if state.settings.checks.is_empty() {
        return Ok(
            "There are no checks, so no tests will run. Add a [[check]] to gatehouse.toml to have them.\n"
                .into(),
        );
    }
    let results: CommitCheckResults = worktree.store.load_frozen_json(&state.baseline.results)?;
    let policy = CheckPolicy::from_state(state, &worktree.store.load_config(state)?.checks);
    let (mut text, mut has_required_failure) = (String::new(), false);
    for ((measurement, check), (_, result)) in
        state.baseline.measurements.iter().zip(&policy.checks).zip(&results.0)
    {
        let (waived, failing): (Vec<_>, Vec<_>) =
            filter_cases(result, CaseOutcome::Failed).partition(|name| policy.allows_failure(check, name));
        let is_waived =
            failing.is_empty() && (!waived.is_empty() || policy.allows_failure(check, &check.name));
        let status = match (check.gate, measurement.passed) {
            (false, _) => "is held out",
            (_, true) => "passes",
            _ if ran_no_tests(check.format, result) && !result.exited_zero => {
                "failed before any test ran, and must pass some by the end"
            }
            _ if ran_no_tests(check.format, result) => "ran no test, and must pass some by the end",
            _ if is_waived => "fails, and is waived",
            _ => {
                has_required_failure = true;
                "fails, and must pass by the end"
            }
        };
        writeln!(text, "Check `{}` {status}.", measurement.name)?;
        if check.gate && !check.sealed && !waived.is_empty() {
            writeln!(text, "  Waived: {}", format_truncated_list(&waived))?;
        }
        if check.gate && !check.sealed && !failing.is_empty() {
            writeln!(text, "  Failing: {}", format_truncated_list(&failing))?;
        } else if check.gate && ran_no_tests(check.format, result) {
            let last_line = result.excerpt.lines().last().map(|line| to_single_line(line, 200));
            last_line.iter().try_for_each(|line| writeln!(text, "  Its last line: {line}"))?;
        }
    }
    for notice in policy.checks.iter().filter_map(gate_checks::describe_exit_only_check) {
        writeln!(text, "{}", to_single_line(&notice, 2000))?;
    }
    if has_required_failure && !state.settings.allow_failing {
        text += "If a failure is not part of this work, the user can cancel and start again with \
                 --allow-failing=GLOB, or with --allow-test-changes GLOB if the test itself is wrong.\n";
    }
    Ok(text)
}

fn format_truncated_list(items: &[impl ToString]) -> String {
    let listed_items: Vec<_> =
        items.iter().take(MAX_LISTED_ITEMS).map(|item| to_single_line(&item.to_string(), 120)).collect();
    match items.len() - listed_items.len() {
        0 => listed_items.join(", "),
        omitted_count => format!("{} and {omitted_count} more", listed_items.join(", ")),
    }
}

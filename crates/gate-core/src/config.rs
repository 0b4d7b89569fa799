//! The keys of `gatehouse.toml`. An unknown key is an error.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::agent_clients::ReviewerKind;
use crate::config_layers::{ConfigLayer, PathList, deserialize_paths, merge_layers};
use crate::glob_lists::GlobLists;
use crate::isolation::IsolationConfig;
use crate::rules::Rule;

pub const CONFIG_FILE_NAME: &str = "gatehouse.toml";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The config files that this one builds on, relative to it.
    #[serde(deserialize_with = "deserialize_paths", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "PathList")]
    pub extends: Vec<String>,
    /// The file of the keys that may sign a record, relative to this one. `verify` reads it from the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_signers: Option<String>,
    /// The maximum number of implementation reviews before the loop ends as `maxiter`.
    pub max_rounds: u32,
    /// The maximum number of fix rounds that code review may open.
    pub max_fix_rounds: u32,
    /// Code-review findings from P0 to this priority must be fixed; the rest are queued.
    pub fix_priority: u8,
    /// The number of consecutive stops with identical faults after which the loop pauses.
    pub max_repeats: u32,
    /// Whether the builder writes an analysis of the process after the outcome is decided.
    pub methodology: bool,
    pub on_regression: RegressionAction,
    /// Globs that the builder may not change.
    pub protect: GlobLists,
    /// If not empty, the builder may change only paths that match these globs.
    pub allow: GlobLists,
    /// Regexes that no added line may match.
    pub forbid: Vec<String>,
    /// Whether a change to source needs a test that fails without it.
    pub require_new_test: bool,
    /// Whether, with no loop, a turn that breaks a passing test is refused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub always_on: bool,
    /// Whether the plan file must be tracked in git.
    pub track_plan_file: bool,
    /// The branch whose merge base with HEAD is the base of the reviewed diff.
    pub base_branch: Option<String>,
    /// The interval, in rounds, between full alignment reviews.
    pub full_review_round: u32,
    /// Whether each round must be pushed. If false, pushing is blocked.
    pub push_every_round: bool,
    /// Whether to skip implementation and run only code review.
    pub skip_impl: bool,
    pub skip_quiz: bool,
    /// Whether the builder, instead of the user, answers the reviewer's open questions.
    pub builder_answers: bool,
    /// Whether the prompt instructs the builder to coordinate a team of agents.
    pub agent_teams: bool,
    /// Whether `Action: none` in a summary requires at least one entry in `lessons.md`.
    pub require_lesson: bool,
    /// The maximum line count of a source or documentation file.
    pub max_file_lines: usize,
    /// Globs exempt from `max_file_lines`.
    pub long_files: Vec<String>,
    /// The maximum duration for which background tasks may delay a review.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub background_wait: Duration,
    /// The duration for which `run` retries a builder or reviewer that is rate-limited or unavailable.
    #[serde(with = "humantime_serde", skip_serializing_if = "is_default_retry_timeout")]
    #[schemars(with = "String")]
    pub retry_timeout: Duration,
    /// The total cost of the builder and the reviewer, in US dollars, at which the loop ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    /// The wall-clock time since the start at which the loop ends.
    #[serde(with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub max_duration: Option<Duration>,
    /// The model that selects lessons. Defaults to the reviewer's model at low effort.
    pub lesson_model: Option<String>,
    pub plan_mode: PlanMode,
    /// An additional language in which each generated plan is written.
    pub alt_language: Option<String>,
    /// The shell command that installs the dependencies in the checkout, such as `npm ci`.
    pub setup: Option<String>,
    pub isolation: IsolationConfig,
    pub reviewer: ReviewerConfig,
    #[serde(rename = "check")]
    pub checks: Vec<Check>,
    /// The commands and paths that are denied to the agent, with or without a loop.
    #[serde(rename = "rule", skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Rule>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            extends: Vec::new(),
            allowed_signers: None,
            max_rounds: 42,
            max_fix_rounds: 10,
            fix_priority: 2,
            max_repeats: 5,
            methodology: false,
            on_regression: RegressionAction::Fix,
            protect: GlobLists::default(),
            allow: GlobLists::default(),
            forbid: Vec::new(),
            require_new_test: false,
            always_on: false,
            track_plan_file: false,
            base_branch: None,
            full_review_round: 5,
            push_every_round: false,
            skip_impl: false,
            skip_quiz: false,
            builder_answers: false,
            agent_teams: false,
            require_lesson: false,
            max_file_lines: 2000,
            long_files: Vec::new(),
            background_wait: Duration::from_mins(30),
            retry_timeout: DEFAULT_RETRY_TIMEOUT,
            max_cost_usd: None,
            max_duration: None,
            lesson_model: None,
            plan_mode: PlanMode::Discussion,
            alt_language: None,
            setup: None,
            isolation: IsolationConfig::default(),
            reviewer: ReviewerConfig::default(),
            checks: Vec::new(),
            rules: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RegressionAction {
    Fix,
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanMode {
    Discussion,
    Direct,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewerConfig {
    pub kind: Option<ReviewerKind>,
    /// The program and its arguments, for the kind `command`.
    pub command: Vec<String>,
    /// The model name. Defaults to the client's default model.
    pub model: Option<String>,
    pub effort: String,
    /// Whether the client's sandbox is enabled. Disable it only where it cannot run; changes to the
    /// worktree are detected in both cases.
    pub sandbox: bool,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
}

impl Default for ReviewerConfig {
    fn default() -> Self {
        Self {
            kind: None,
            command: Vec::new(),
            model: None,
            effort: "high".into(),
            sandbox: true,
            timeout: Duration::from_mins(90),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    /// The shell command, which runs at the root of the checkout.
    pub run: String,
    #[serde(default)]
    pub format: ResultFormat,
    #[serde(default = "get_default_check_timeout", with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// Globs of the report files or directories that a `junit` check writes, if not at `$GATEHOUSE_JUNIT`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<String>,
    /// Whether cases are named as version 0.1.0 named them, because that version started the loop.
    #[serde(skip)]
    pub has_legacy_names: bool,
    /// Criteria that cannot be met while this check fails.
    #[serde(default)]
    pub criteria: Vec<String>,
    /// Whether the check runs on a copy of the tree with its output discarded, so that the builder sees
    /// only its numeric result.
    #[serde(default)]
    pub sealed: bool,
    /// The paths of the files that contain a sealed check's test cases.
    #[serde(default)]
    pub files: Vec<String>,
    /// Globs of test files, in addition to those that the runners know. A leading `!` marks source instead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub test_files: Vec<String>,
    /// Whether a failure blocks the loop. If false, the result is only recorded, as a held-out metric.
    #[serde(default = "get_default_gate_flag")]
    pub gate: bool,
    #[serde(default)]
    pub goal: ScoreGoal,
    /// The maximum amount by which a score may be worse than the best score.
    #[serde(default)]
    pub margin: f64,
}

const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_hours(1);

fn is_default_retry_timeout(timeout: &Duration) -> bool {
    *timeout == DEFAULT_RETRY_TIMEOUT
}

fn get_default_check_timeout() -> Duration {
    Duration::from_mins(20)
}

fn get_default_gate_flag() -> bool {
    true
}

impl Check {
    pub fn new(name: &str, run: &str, format: ResultFormat) -> Self {
        Self {
            name: name.into(),
            run: run.into(),
            format,
            timeout: get_default_check_timeout(),
            reports: Vec::new(),
            has_legacy_names: false,
            criteria: Vec::new(),
            sealed: false,
            files: Vec::new(),
            test_files: Vec::new(),
            gate: true,
            goal: ScoreGoal::Max,
            margin: 0.0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ResultFormat {
    #[default]
    Exit,
    Junit,
    Libtest,
    GoJson,
    Tap,
    Score,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScoreGoal {
    #[default]
    Max,
    Min,
}

impl ScoreGoal {
    /// Returns the improvement of `score` over `other`, which is negative if `score` is worse.
    pub fn compute_gain(self, score: f64, other: f64) -> f64 {
        match self {
            Self::Max => score - other,
            Self::Min => other - score,
        }
    }
}

impl Config {
    /// Merges `layers`, which are in increasing precedence and include the files that they extend, and then
    /// applies `options` as overrides.
    pub fn from_layers(layers: &[ConfigLayer], options: toml::Table) -> Result<Self, String> {
        Self::from_user_and_project(&[], layers, options)
    }

    pub fn from_user_and_project(
        user_layers: &[ConfigLayer],
        project_layers: &[ConfigLayer],
        options: toml::Table,
    ) -> Result<Self, String> {
        let merged = merge_layers(user_layers, project_layers, options)?;
        let config: Self = merged.try_into().map_err(|error| format!("options: {error}"))?;
        match config.find_validation_errors().as_slice() {
            [] => Ok(config),
            errors => Err(errors.join("; ")),
        }
    }

    fn find_validation_errors(&self) -> Vec<String> {
        let reviewer = &self.reviewer;
        let lacks_command = reviewer.kind == Some(ReviewerKind::Command) && reviewer.command.is_empty();
        let rules = [
            (self.max_rounds == 0, "`max_rounds` must be at least 1"),
            (self.max_repeats == 0, "`max_repeats` must be at least 1"),
            (self.max_file_lines == 0, "`max_file_lines` must be at least 1"),
            (self.full_review_round < 2, "`full_review_round` must be at least 2"),
            (self.fix_priority > 9, "`fix_priority` must be from 0 to 9"),
            (
                self.max_cost_usd.is_some_and(|cost| !cost.is_finite() || cost <= 0.0),
                "`max_cost_usd` must be above zero",
            ),
            (self.max_duration == Some(Duration::ZERO), "`max_duration` must be above zero"),
            (reviewer.timeout.is_zero(), "`reviewer.timeout` must be above zero"),
            (lacks_command, "a `command` reviewer needs `reviewer.command`"),
        ];
        let mut errors: Vec<_> = rules.iter().filter(|rule| rule.0).map(|rule| rule.1.to_owned()).collect();
        let regex_errors = self.forbid.iter().filter_map(|pattern| regex::Regex::new(pattern).err());
        errors.extend(regex_errors.map(|error| format!("`forbid`: {error}")));
        let [protect, allow] = [&self.protect, &self.allow].map(|lists| lists.get_lists().concat());
        for (key, globs) in [("protect", &protect), ("allow", &allow), ("long_files", &self.long_files)] {
            let glob_errors = globs.iter().filter_map(|glob| Some((glob, fast_glob::validate(glob).err()?)));
            errors.extend(glob_errors.map(|(glob, error)| format!("`{key}`: `{glob}`: {error}")));
        }
        for (index, check) in self.checks.iter().enumerate() {
            let rules = [
                (check.name.trim().is_empty(), "has no name"),
                (self.checks[..index].iter().any(|other| other.name == check.name), "is declared twice"),
                (check.run.trim().is_empty(), "has nothing to `run`"),
                (check.timeout.is_zero(), "needs a `timeout` above zero"),
                (!check.margin.is_finite() || check.margin < 0.0, "needs a `margin` of zero or more"),
                (!check.files.is_empty() && !check.sealed, "has `files` but is not `sealed`"),
                (
                    !check.reports.is_empty() && check.format != ResultFormat::Junit,
                    "has `reports` but its `format` is not `junit`",
                ),
                (
                    !check.reports.iter().all(is_valid_report_glob),
                    "needs valid globs inside the project in `reports`",
                ),
                (!check.criteria.is_empty() && !check.gate, "has `criteria` but does not `gate`"),
            ];
            let violated_rules = rules.iter().filter(|rule| rule.0);
            errors.extend(violated_rules.map(|rule| format!("check `{}` {}", check.name, rule.1)));
        }
        errors
    }
}

fn is_valid_report_glob(glob: impl AsRef<str>) -> bool {
    let glob = glob.as_ref();
    !glob.is_empty()
        && !glob.starts_with('/')
        && glob.split('/').all(|part| part != "..")
        && fast_glob::validate(glob).is_ok()
}

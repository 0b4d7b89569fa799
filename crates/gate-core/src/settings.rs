//! The settings that a loop freezes at its start. Only `amend` changes them.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use gate_text::plan::{Criterion, Plan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Check, Config, ResultFormat, ReviewerConfig, ReviewerKind, ScoreGoal};
use crate::digest::Digest;
use crate::glob_lists::GlobLists;
use crate::isolation::IsolationSettings;
use crate::sanitize::mask_secrets;

/// The publishable settings of a loop, which contain only ids, hashes, numbers and globs of tests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoopSettings {
    pub plan: Digest,
    /// The digest of the goal and criteria section of `tracker.md`.
    pub goal: Digest,
    /// The digest of the merged config, including the checks that the plan defines.
    pub config: Digest,
    /// The base commit of the code review diff.
    pub base: String,
    pub criteria: Vec<String>,
    pub optional: Vec<String>,
    pub checks: Vec<CheckSettings>,
    /// The reviewer kind, or `None` if the loop has no reviewer.
    pub reviewer: Option<ReviewerKind>,
    /// `None` in a loop that version 0.1.0 started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer_digests: Option<ReviewerDigests>,
    pub optimize: Option<OptimizeSettings>,
    pub max_rounds: u32,
    pub max_fix_rounds: u32,
    pub fix_priority: u8,
    pub max_repeats: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_duration_millis: Option<u64>,
    pub full_review_round: u32,
    pub methodology: bool,
    pub skip_impl: bool,
    /// Whether the loop has no contract, summary, plan review or finalize phase, and one review accepts it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub quick: bool,
    pub push_every_round: bool,
    pub allow_failing: bool,
    /// The globs of `--allow-failing`. Version 0.1.0 stored none, and excused every case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_failing_globs: Vec<String>,
    /// The globs of `--allow-test-changes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_test_changes: Vec<String>,
    /// The globs of the plan's `Tests may change:` lines.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub planned_test_changes: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_new_test: bool,
    /// `None` in a loop that version 0.1.0 started, whose baseline ran unconfined in the worktree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub isolation: Option<IsolationSettings>,
    /// Whether a case's name includes its package or file. False in a loop that version 0.1.0 started.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub qualified_case_names: bool,
}

/// Identifies the reviewer's command and model without revealing them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReviewerDigests {
    pub command: Digest,
    pub model: Digest,
}

impl ReviewerDigests {
    pub fn from_config(config: &ReviewerConfig) -> Self {
        let [command, model] =
            [json!(config.command), json!(config.model)].map(|value| Digest::from_content(value.to_string()));
        Self { command, model }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OptimizeSettings {
    pub budget: u32,
    pub keep_all: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckSettings {
    pub name: String,
    /// The digest of the check's name, command, format, goal and report globs.
    pub digest: Digest,
    pub format: ResultFormat,
    pub gate: bool,
    pub sealed: bool,
    pub goal: ScoreGoal,
    pub margin: f64,
}

/// The settings that contain local paths and branch names. Records omit them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LocalSettings {
    pub branch: String,
    pub base_branch: Option<String>,
    pub protect: GlobLists,
    pub allow: GlobLists,
    /// The globs of the plan's `Files:` list. A changed path must match both these and `allow`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan_files: Vec<String>,
    /// The short hash of the frozen config's rules, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules_hash: Option<String>,
    /// The local branches and remotes that were upstream at the start or the last amendment.
    /// `None` in a loop that version 0.1.0 started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream_sources: Option<Vec<String>>,
    #[serde(rename = "held")]
    pub guarded_files: Vec<GuardedFile>,
    /// The attributes of each guarded file that existed when it was frozen, keyed by path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, FileAttributes>")]
    pub guarded_file_attributes: BTreeMap<Utf8PathBuf, FileAttributes>,
    /// The resolved paths of the settings and wiring files that are accessed through symlinks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    #[serde(rename = "linked")]
    pub symlink_targets: Vec<Utf8PathBuf>,
    pub plan_tracked: bool,
    /// The digest of the frozen list of paths that were uncommitted at the start, with content hashes for
    /// those that are monitored.
    #[serde(rename = "excused")]
    pub preexisting_paths: Digest,
    /// The digest of the frozen options of `start`, which `amend` applies on top of the edited config.
    pub options: Digest,
    #[schemars(with = "String")]
    #[serde(rename = "anchor_folder")]
    pub anchor_directory: Utf8PathBuf,
}

/// The file metadata that `restore` reproduces in addition to the content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileAttributes {
    /// The permission bits of the file, or of its target if it is a symlink.
    pub mode: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub symlink_target: Option<Utf8PathBuf>,
}

/// A file whose content must not change, whether or not git tracks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GuardedFile {
    pub role: GuardedFileRole,
    /// The file's path, relative to the worktree root if it is inside the worktree.
    #[schemars(with = "String")]
    pub path: Utf8PathBuf,
    /// The digest of the part of the content that must not change.
    #[serde(rename = "essence")]
    pub fingerprint: Digest,
    /// The digest of a frozen copy, if the file existed and may be copied.
    pub copy: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardedFileRole {
    Plan,
    Config,
    Wiring,
    Protected,
    Sealed,
}

impl LocalSettings {
    pub fn get_plan_source(&self) -> Option<&GuardedFile> {
        self.guarded_files.iter().find(|file| file.role == GuardedFileRole::Plan)
    }
}

/// Parses the plan `text`, adding a default goal and a default required criterion if they are missing.
pub fn read_plan(text: &str) -> Plan {
    let mut plan = gate_text::plan::parse_plan(text);
    if plan.goal.trim().is_empty() {
        plan.goal = "Carry out the plan.".into();
    }
    if plan.criteria.iter().all(|criterion| criterion.optional) {
        plan.criteria.push(Criterion {
            id: if plan.criteria.is_empty() { "AC-1" } else { "PLAN" }.into(),
            text: "The whole plan is carried out.".into(),
            optional: false,
            checks: Vec::new(),
            has_tests: false,
        });
    }
    plan
}

/// Formats the immutable section of `tracker.md`: the goal and criteria of `plan`.
pub fn format_goal_section(plan: &Plan) -> String {
    let format_criterion = |criterion: &Criterion| {
        let optional = if criterion.optional { " (optional)" } else { "" };
        format!("- {}{optional}: {}\n", criterion.id, criterion.text.trim().replace('\n', "\n  "))
    };
    let criteria: String = plan.criteria.iter().map(format_criterion).collect();
    format!("## Goal\n\n{}\n\n## Acceptance Criteria\n\n{criteria}\n## Progress\n", plan.goal.trim())
        .replace('\r', "")
}

/// Adds the plan's `Check:` lines to the config, and masks the names of the checks, which the ledger stores.
pub fn add_plan_checks(mut config: Config, plan: &Plan) -> Result<Config, String> {
    for check in &mut config.checks {
        check.name = mask_secrets(&check.name).into_owned();
        for criterion_id in &mut check.criteria {
            let known_criterion =
                plan.criteria.iter().find(|criterion| criterion.id.eq_ignore_ascii_case(criterion_id));
            let format_error =
                || format!("check `{}` is tied to {criterion_id}, which the plan does not have", check.name);
            *criterion_id = known_criterion.ok_or_else(format_error)?.id.clone();
        }
    }
    for criterion in &plan.criteria {
        for (index, run) in criterion.checks.iter().enumerate() {
            let name =
                if index == 0 { criterion.id.clone() } else { format!("{}#{}", criterion.id, index + 1) };
            let gate = !criterion.optional;
            let criteria = if gate { vec![criterion.id.clone()] } else { Vec::new() };
            config.checks.push(Check { criteria, gate, ..Check::new(&name, run, ResultFormat::Exit) });
        }
    }
    if let [only_criterion] = &plan.criteria[..] {
        let unassigned_checks =
            config.checks.iter_mut().filter(|check| check.gate && check.criteria.is_empty());
        unassigned_checks.for_each(|check| check.criteria.push(only_criterion.id.clone()));
    }
    Ok(config)
}

/// Returns the criterion id in `check_name`, for a check defined by a plan's `Check:` line.
pub fn parse_criterion_id(check_name: &str) -> &str {
    check_name.split_once('#').map_or(check_name, |(criterion, _)| criterion)
}

/// Hashes the name, command, format and goal of `check`, to identify it without revealing the command.
pub fn compute_check_digest(check: &Check) -> Digest {
    let mut fields = vec![json!(check.name), json!(check.run), json!(check.format), json!(check.goal)];
    // Omitted if empty, so that the digests in earlier records still match.
    fields.extend((!check.reports.is_empty()).then(|| json!(check.reports)));
    Digest::from_content(json!(fields).to_string())
}

impl LoopSettings {
    pub fn find_check_digest(&self, name: &str) -> Option<&Digest> {
        self.checks.iter().find(|check| check.name == name).map(|check| &check.digest)
    }

    /// Returns the first gating check, whose measurements summarize the loop, or `None` if no check gates.
    pub fn find_first_gating_check(&self) -> Option<&CheckSettings> {
        self.checks.iter().find(|check| check.gate)
    }

    /// Returns whether `plan` has the frozen criterion ids. The plan is frozen as text, so a later version
    /// may parse it differently.
    pub fn has_criteria_of(&self, plan: &Plan) -> bool {
        plan.criteria.iter().map(|criterion| &criterion.id).eq(&self.criteria)
            && plan
                .criteria
                .iter()
                .filter(|criterion| criterion.optional)
                .map(|criterion| &criterion.id)
                .eq(&self.optional)
    }

    /// Creates the settings from `config`, the result of [`add_plan_checks`]. `frozen_config` and
    /// `frozen_plan` are the digests of the frozen copies.
    pub fn new(
        config: &Config,
        plan: &Plan,
        frozen_config: Digest,
        frozen_plan: Digest,
        base: String,
    ) -> Self {
        let to_check_settings = |check: &Check| CheckSettings {
            name: check.name.clone(),
            digest: compute_check_digest(check),
            format: check.format,
            gate: check.gate,
            sealed: check.sealed,
            goal: check.goal,
            margin: check.margin,
        };
        Self {
            plan: frozen_plan,
            goal: Digest::from_content(format_goal_section(plan)),
            config: frozen_config,
            base,
            criteria: plan.criteria.iter().map(|criterion| criterion.id.clone()).collect(),
            optional: plan
                .criteria
                .iter()
                .filter(|criterion| criterion.optional)
                .map(|criterion| criterion.id.clone())
                .collect(),
            checks: config.checks.iter().map(to_check_settings).collect(),
            reviewer: config.reviewer.kind.filter(|kind| *kind != ReviewerKind::None),
            reviewer_digests: Some(ReviewerDigests::from_config(&config.reviewer)),
            optimize: None,
            max_rounds: config.max_rounds,
            max_fix_rounds: config.max_fix_rounds,
            fix_priority: config.fix_priority,
            max_repeats: config.max_repeats,
            max_cost_usd: config.max_cost_usd,
            max_duration_millis: config
                .max_duration
                .map(|limit| limit.as_millis().try_into().unwrap_or(u64::MAX)),
            full_review_round: config.full_review_round,
            methodology: config.methodology,
            skip_impl: config.skip_impl,
            quick: false,
            push_every_round: config.push_every_round,
            allow_failing: false,
            allow_failing_globs: Vec::new(),
            allow_test_changes: Vec::new(),
            planned_test_changes: plan.test_changes.clone(),
            require_new_test: config.require_new_test,
            isolation: None,
            qualified_case_names: true,
        }
    }
}

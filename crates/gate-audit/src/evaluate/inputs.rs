//! Resolves the revisions, the policy and the plan of an evaluation. No setting comes from the evaluated commit.

use anyhow::Result;
use camino::Utf8Path;
use gate_core::config::{CONFIG_FILE_NAME, Config, ReviewerKind};
use gate_core::digest::Digest;
use gate_core::settings::{LocalSettings, LoopSettings, add_plan_checks, read_plan};
use gate_core::state::{LoopPhase, LoopState};
use gate_hosts::models::{find_reviewer_program, select_reviewer};
use gate_loop::Worktree;
use gate_loop::config_files::read_user_layers;
use gate_os::disk;
use gate_text::plan::Plan;

use super::EvaluateOptions;
use crate::policy::differences::list_differences;
use crate::policy::flags::{FlagKind, FlaggedFile, list_flagged_files};
use crate::policy::{NamedCommit, TrustedPolicy, read_committed_config};

/// Stands in for the plan in a review that has none.
const DEFAULT_PLAN: &str = "There is no plan. The commit messages state what the change is meant to do.";

/// An error in the arguments, or in a file that they name.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

pub struct EvaluationInputs {
    /// The merge base of `--base` and `commit`.
    pub base: String,
    pub commit: String,
    pub policy: TrustedPolicy,
    pub config: Config,
    pub plan_text: String,
    /// The state of a loop that would have started at `base` with this config and plan. It is never stored.
    pub state: LoopState,
    pub flagged: Vec<FlaggedFile>,
    pub policy_differences: Vec<String>,
    pub warnings: Vec<String>,
}

impl EvaluationInputs {
    pub fn resolve_options(
        worktree: &Worktree,
        options: &EvaluateOptions,
        overrides: toml::Table,
    ) -> Result<Self> {
        let git = &worktree.git;
        let (base_tip, commit) =
            (resolve_revision(worktree, &options.base)?, resolve_revision(worktree, &options.commit)?);
        let base = git.find_merge_base(&base_tip, &commit)?.ok_or_else(|| {
            let remedy = "in a shallow clone, run `git fetch --unshallow`";
            UsageError(format!("`{}` and `{}` have no merge base; {remedy}", options.base, options.commit))
        })?;
        let globs = [&options.allow_test_changes, &options.allow_failing, &options.require_pass];
        if globs.into_iter().flatten().any(|glob| glob.trim().is_empty()) {
            return Err(UsageError("a GLOB must not be empty".into()).into());
        }
        // A branch that began before the policy became stricter is still subject to it.
        let policy_name = options.policy.as_ref().unwrap_or(&options.base);
        let policy_commit =
            NamedCommit { name: policy_name.clone(), id: resolve_revision(worktree, policy_name)? };
        let policy =
            TrustedPolicy::load_policy(worktree, Some(&policy_commit), options.policy_file.as_deref())
                .map_err(|error| UsageError(format!("{error:#}")))?;
        if policy.layers.is_empty() && options.policy.is_some() {
            return Err(UsageError(format!("the policy `{policy_name}` has no {CONFIG_FILE_NAME}")).into());
        }
        let user_layers = read_user_layers(&worktree.layout).map_err(UsageError)?;
        let mut config =
            Config::from_user_and_project(&user_layers, &policy.layers, overrides).map_err(UsageError)?;
        if config.checks.is_empty() {
            gate_checks::detect_base_checks(git, &base, &mut config)?;
        }
        config.setup = options.setup.clone().or(config.setup).filter(|setup| !setup.trim().is_empty());
        config.require_new_test |= options.require_new_test;
        if options.review {
            config.reviewer.kind = config.reviewer.kind.or_else(|| select_reviewer(None));
            require_reviewer(worktree, &config)?;
        }

        let plan_text = options.plan.as_deref().map(read_plan_text).transpose()?;
        let plan = plan_text.as_deref().map_or_else(Plan::default, read_plan);
        if plan_text.is_none() {
            config.checks.iter_mut().for_each(|check| check.criteria.clear());
        }
        let config = add_plan_checks(config, &plan).map_err(UsageError)?;
        let mut warnings = Vec::new();
        if config.checks.iter().all(|check| !check.gate) {
            if policy.layers.is_empty() {
                return Err(UsageError(format!(
                    "`{}` has no {CONFIG_FILE_NAME} and no test runner was detected there; \
                     declare a check with --policy or --plan",
                    options.base
                ))
                .into());
            }
            warnings.push("the policy has no gating check, so no test result was required".into());
        }
        let flagged = list_flagged_files(git, [&base, &commit], &policy.list_project_paths())?;
        let mut policy_differences = Vec::new();
        if flagged.iter().any(|file| file.kind == FlagKind::Policy) {
            // The comparison is with the merge base, so that it omits what the policy has gained since.
            policy_differences = match [&base, &commit].map(|id| read_committed_config(git, id)) {
                [_, Err(reason)] => vec![format!("the change's config is invalid: {reason}")],
                [before, Ok(after)] => {
                    list_differences(&before.unwrap_or_default(), &after, "the change's config")
                }
            };
        }
        warnings.extend(flagged.iter().map(FlaggedFile::to_string).chain(policy_differences.iter().cloned()));
        if config.setup.is_none() {
            let paths = gate_checks::list_dependency_paths(git)?;
            warnings.extend(
                paths
                    .iter()
                    .map(|path| format!("`{path}` is in no commit, and the checks used it with no `setup`")),
            );
        }
        let state = LoopState {
            // A plan has criteria to rate. Without one, only the code can be reviewed.
            phase: if plan_text.is_some() { LoopPhase::Implement } else { LoopPhase::Review },
            settings: LoopSettings::new(&config, &plan, Digest::default(), Digest::default(), base.clone()),
            local: LocalSettings {
                protect: config.protect.clone(),
                allow: config.allow.clone(),
                plan_files: plan.files,
                ..LocalSettings::default()
            },
            ..LoopState::default()
        };
        let plan_text = plan_text.unwrap_or(DEFAULT_PLAN.into());
        Ok(Self { base, commit, policy, config, plan_text, state, flagged, policy_differences, warnings })
    }
}

fn resolve_revision(worktree: &Worktree, revision: &str) -> Result<String> {
    worktree.git.open_repository()?;
    let format_error = || UsageError(format!("`{revision}` names no commit here; fetch it first"));
    Ok(worktree.git.resolve_commit(revision)?.ok_or_else(format_error)?)
}

fn read_plan_text(path: &Utf8Path) -> Result<String, UsageError> {
    let text = disk::read_document(path)
        .map_err(|error| UsageError(format!("cannot read the plan {path}: {error}")))?;
    text.ok_or_else(|| UsageError(format!("the plan {path} does not exist")))
}

fn require_reviewer(worktree: &Worktree, config: &Config) -> Result<(), UsageError> {
    let reason = match config.reviewer.kind {
        None | Some(ReviewerKind::None) => Some("the policy names none; pass --reviewer".into()),
        Some(_) => find_reviewer_program(&config.reviewer, &worktree.layout.root).err(),
    };
    reason.map_or(Ok(()), |reason| Err(UsageError(format!("--review needs a reviewer: {reason}"))))
}

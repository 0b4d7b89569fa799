//! Judges a finished change with the gates of a loop, but with no loop, hooks or store.

mod inputs;
mod report;

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_checks::{CachingRunner, ChangeEvaluation, IsolatedRunner, RunContext, evaluate_finished_change};
use gate_core::oracle::CheckPolicy;
use gate_loop::Worktree;
use gate_loop::review::{FinishedChange, review_finished_change};

use self::inputs::EvaluationInputs;
pub use self::inputs::UsageError;
pub use self::report::{EvaluationFault, EvaluationReport};
use crate::policy::bounds::{BoundedChange, find_bounds_faults};

#[derive(clap::Args)]
pub struct EvaluateOptions {
    /// The commit to evaluate
    #[arg(default_value = "HEAD")]
    commit: String,
    /// The branch or commit that the change is based on. The change is measured from their merge base
    #[arg(long, value_name = "REF")]
    base: String,
    /// Read gatehouse.toml from this branch or commit [default: the base]
    #[arg(long, value_name = "REF")]
    policy: Option<String>,
    /// Also enforce this config file, which takes precedence over the policy's
    #[arg(long, value_name = "FILE")]
    policy_file: Option<Utf8PathBuf>,
    /// Apply this plan's `Check:`, `Files:` and `Tests may change:` lines, and show it to the reviewer
    #[arg(long, value_name = "FILE")]
    plan: Option<Utf8PathBuf>,
    /// Ask the reviewer, who can release removed and changed tests
    #[arg(long)]
    pub review: bool,
    /// The cases or test files that need not pass in their original form
    #[arg(long, value_name = "GLOB")]
    allow_test_changes: Vec<String>,
    /// Excuse the matching cases, or all cases, if they failed at the base
    #[arg(long, value_name = "GLOB", num_args = 0..=1, require_equals = true, default_missing_value = "*")]
    allow_failing: Vec<String>,
    /// Require that a case matches, and that each matching case passes
    #[arg(long, value_name = "GLOB")]
    require_pass: Vec<String>,
    /// Refuse a change to source unless a test fails without it
    #[arg(long)]
    require_new_test: bool,
    /// Install the dependencies with this command instead of the policy's `setup`
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Run every check, even if an earlier evaluation has its result
    #[arg(long)]
    no_cache: bool,
}

/// `config_overrides` takes precedence over the policy. An error that the arguments caused is a [`UsageError`].
pub fn evaluate_commit(
    worktree: &Worktree,
    options: &EvaluateOptions,
    config_overrides: toml::Table,
    run_context: &RunContext,
) -> Result<EvaluationReport> {
    let inputs = EvaluationInputs::resolve_options(worktree, options, config_overrides)?;
    let EvaluationInputs { base, commit, config, state, .. } = &inputs;
    let policy = CheckPolicy {
        allowed_failures: options.allow_failing.clone(),
        allowed_failing_checks: None,
        allowed_test_changes: options.allow_test_changes.clone(),
        required_cases: options.require_pass.clone(),
        ..CheckPolicy::from_state(state, &config.checks)
    };
    let plan_files = &state.local.plan_files;
    let change = BoundedChange { base, commit, config, policy: &inputs.policy, plan_files, plan_paths: &[] };
    let bounds_refusal = find_bounds_faults(worktree, &change)?;
    let runner = IsolatedRunner::without_loop(&worktree.git, config, run_context);
    let runner = CachingRunner::new(runner, &worktree.git, config, !options.no_cache)?;
    let ChangeEvaluation { refusal, mut evidence } =
        evaluate_finished_change(&worktree.git, &runner, base, commit, &policy)?;
    let reused_result_count = runner.save_results();

    let mut refusal = bounds_refusal.merge_with(refusal.unwrap_or_default());
    let mut verdict = None;
    if options.review && refusal.list_gate_ids().is_empty() {
        let change = FinishedChange {
            state,
            config,
            plan_text: &inputs.plan_text,
            commit,
            policy: &policy,
            evidence: &evidence,
        };
        (verdict, refusal) = review_finished_change(worktree, &change, run_context)?;
    }
    if let Some(verdict) = &verdict {
        evidence.tests.release_tests(&verdict.tests_released);
    }
    Ok(EvaluationReport::new(inputs, evidence, &refusal, verdict, reused_result_count))
}

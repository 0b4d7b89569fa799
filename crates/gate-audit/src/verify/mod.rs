//! Verifies that a loop accepted a commit. Checks are rerun; the recorded verdict is only reported.

mod base;
mod description;
mod matching;
mod mismatch;
mod record;
mod rerun;
mod search;

use anyhow::{Context, Result, ensure};
use camino::Utf8PathBuf;
use gate_checks::RunContext;
use gate_core::config::{CONFIG_FILE_NAME, Config, ReviewerKind};
use gate_core::evidence::TestEvidence;
use gate_core::isolation::IsolationSettings;
use gate_core::state::Waiver;
use gate_core::text::abbreviate_id;
use gate_loop::Worktree;
use schemars::JsonSchema;
use serde::Serialize;

use self::base::resolve_base;
use self::mismatch::{explain_mismatch, format_paths, list_changed_paths};
use self::record::{ChangeRange, LoadedRecord, load_record};
pub use self::rerun::RerunResult;
use self::search::{RecordSearch, list_default_tips};
use crate::acceptance::{CommitPosition, PatchMove};
use crate::policy::flags::FlaggedFile;
use crate::policy::{NamedCommit, TrustedPolicy};
use crate::remote;
use crate::signing::AllowedSigners;

#[derive(clap::Args)]
pub struct VerifyOptions {
    /// The commit to verify
    #[arg(default_value = "HEAD")]
    commit: String,
    /// Enforce the gatehouse.toml of this trusted branch, and take the base from it [default base: the default branch]
    #[arg(long, value_name = "REF")]
    policy: Option<String>,
    /// Also enforce this config file, which takes precedence over the trusted branch's
    #[arg(long, value_name = "FILE")]
    policy_file: Option<Utf8PathBuf>,
    /// Also read `Check:` lines from this plan, if the commit does not contain it
    #[arg(long, value_name = "FILE")]
    plan: Option<Utf8PathBuf>,
    /// Run this command in the clean checkout before the checks, instead of the config's `setup`
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// The remote to fetch records from if no local record accepts the commit [default: origin]
    #[arg(long)]
    remote: Option<String>,
    /// Use only local records
    #[arg(long, conflicts_with = "remote")]
    no_fetch: bool,
    /// Accept a loop with waivers or --allow-failing, or in which the user allowed a failing test to change
    #[arg(long)]
    allow_waivers: bool,
    /// Accept a loop that had no reviewer
    #[arg(long)]
    allow_unreviewed: bool,
    /// Accept a loop that had no gating check
    #[arg(long)]
    allow_no_checks: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct VerificationReport {
    pub verified: bool,
    pub commit: String,
    pub tree: String,
    /// True if the commit is verified as the same patch on another base, where no reviewer saw it.
    pub carried_over: bool,
    /// One result per evaluated record. If `verified` is true, the last record verified the commit.
    pub records: Vec<RecordVerification>,
    /// The reasons for failure. Empty if `verified` is true.
    pub problems: Vec<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct RecordVerification {
    pub record: String,
    #[serde(flatten)]
    pub description: description::LoopDescription,
    /// Set if the record accepts the commit's patch on another base, rather than its tree.
    pub carried_over: Option<PatchMove>,
    /// The listed key that signed the record. `None` unless the policy has `allowed_signers`.
    pub signer: Option<String>,
    /// Copied from the record and not independently verified.
    pub reviewer: Option<ReviewerKind>,
    /// The isolation of the loop's own checks. `None` in a record of a loop that version 0.1.0 started.
    pub isolation: Option<IsolationSettings>,
    pub waivers: Vec<Waiver>,
    pub allow_failing: bool,
    pub amendments: usize,
    pub released_tests: Vec<String>,
    pub checks: Vec<RerunResult>,
    /// Derived again from the record's base, or from the new base. `None` if the checks did not run.
    pub evidence: Option<TestEvidence>,
    /// The changed files that control gatehouse itself.
    pub flagged: Vec<FlaggedFile>,
    /// The settings in which the loop's config differs from the policy.
    pub policy_differences: Vec<String>,
    pub warnings: Vec<String>,
    pub problems: Vec<String>,
}

impl RecordVerification {
    fn from_record(record: &LoadedRecord) -> Self {
        let state = &record.state;
        Self {
            record: record.name.clone(),
            reviewer: state.settings.reviewer,
            isolation: state.settings.isolation,
            waivers: state.waivers.clone(),
            allow_failing: state.settings.allow_failing,
            amendments: record.amendment_count,
            released_tests: state.released_tests.clone(),
            ..Self::default()
        }
    }
}

/// The trusted inputs of a verification, which are read before any code of the commit runs.
struct Verifier<'a> {
    worktree: &'a Worktree,
    options: &'a VerifyOptions,
    context: &'a RunContext<'a>,
    /// `None` with `--no-fetch`.
    remote: Option<String>,
    /// The commit of `--policy`, or else the tips of the default branch.
    trusted_tips: Vec<NamedCommit>,
    policy: TrustedPolicy,
    /// `None` if no policy is enforced.
    policy_config: Option<Config>,
    allowed_signers: Option<AllowedSigners>,
}

pub fn verify_commit(
    worktree: &Worktree,
    options: &VerifyOptions,
    context: &RunContext,
) -> Result<VerificationReport> {
    let commit = worktree.git.resolve_commit(&options.commit)?;
    let commit = commit.with_context(|| format!("`{}` names no commit", options.commit))?;
    let trusted_tips = match options.policy.clone() {
        None => list_default_tips(worktree)?,
        Some(name) => {
            let id = worktree.git.resolve_commit(&name)?;
            let id =
                id.with_context(|| format!("the policy `{name}` names no commit here; fetch it first"))?;
            vec![NamedCommit { name, id }]
        }
    };
    let policy_commit =
        trusted_tips.first().filter(|_| options.policy.is_some() || options.policy_file.is_some());
    let policy = TrustedPolicy::load_policy(worktree, policy_commit, options.policy_file.as_deref())?;
    let policy_config = (!policy.layers.is_empty()).then(|| policy.merge_config()).transpose()?;
    if let Some(name) = options.policy.as_ref().filter(|_| policy_config.is_none()) {
        let adopts_config = worktree.git.find_entry(&commit, CONFIG_FILE_NAME.as_ref())?.is_some();
        ensure!(adopts_config, "the policy `{name}` has no {CONFIG_FILE_NAME}, and the commit adds none");
    }
    let signers_text = policy.allowed_signers.clone().transpose().map_err(anyhow::Error::msg)?;
    let allowed_signers = signers_text.as_deref().map(AllowedSigners::from_text).transpose()?;
    let remote =
        options.remote.clone().or(remote::find_default_remote(worktree)?).filter(|_| !options.no_fetch);
    Verifier { worktree, options, context, remote, trusted_tips, policy, policy_config, allowed_signers }
        .verify_commit(&commit)
}

impl Verifier<'_> {
    fn verify_commit(&self, commit: &str) -> Result<VerificationReport> {
        let search = self.search_records(commit)?;
        let records = self.verify_matching_records(commit, &search)?;
        let accepting_record = records.last().filter(|record| record.problems.is_empty());
        let mut problems = Vec::new();
        if accepting_record.is_none() {
            for RecordVerification { record, problems: record_problems, .. } in &records {
                problems.extend(record_problems.iter().map(|problem| format!("record {record}: {problem}")));
            }
            if records.is_empty() {
                problems = explain_mismatch(&self.reopen_repository(), commit, &search)?;
            }
            problems.extend(search.fetch_errors);
        }
        Ok(VerificationReport {
            verified: accepting_record.is_some(),
            commit: commit.to_owned(),
            tree: self.worktree.git.get_tree_id(commit)?,
            carried_over: accepting_record.is_some_and(|record| record.carried_over.is_some()),
            records,
            problems,
        })
    }

    /// Tries the records that accept the tree, then those that accept the patch, until one has no problem.
    fn verify_matching_records(
        &self,
        commit: &str,
        search: &RecordSearch,
    ) -> Result<Vec<RecordVerification>> {
        let (mut results, mut results_without_base) = (Vec::<RecordVerification>::new(), Vec::new());
        for change in search.records.match_tree(&self.reopen_repository(), commit, &search.position)? {
            let (result, has_base) = self.verify_match(commit, &change.record, None, search)?;
            let is_verified = result.problems.is_empty();
            if has_base {
                results.push(result)
            } else {
                results_without_base.push(result)
            }
            if is_verified {
                return Ok(results);
            }
        }
        for (change, patch_move) in
            search.records.match_patch(&self.reopen_repository(), commit, &search.position)?
        {
            if results.iter().any(|result| result.record == change.record) {
                continue;
            }
            results_without_base.retain(|result| result.record != change.record);
            let (result, _) = self.verify_match(commit, &change.record, Some(patch_move), search)?;
            let is_verified = result.problems.is_empty();
            results.push(result);
            if is_verified {
                return Ok(results);
            }
        }
        results.extend(results_without_base);
        Ok(results)
    }

    /// The second element is false if the record's base is not in the commit's history, as after a squash.
    fn verify_match(
        &self,
        commit: &str,
        name: &str,
        patch_move: Option<PatchMove>,
        search: &RecordSearch,
    ) -> Result<(RecordVerification, bool)> {
        let record = match load_record(&self.worktree.git, name) {
            Ok(record) => record,
            Err(error) => {
                let problems = vec![format!("{error:#}")];
                return Ok((
                    RecordVerification { record: name.into(), problems, ..Default::default() },
                    true,
                ));
            }
        };
        let mut result = RecordVerification::from_record(&record);
        let base = match &patch_move {
            Some(patch_move) => Ok(patch_move.new_base.clone()),
            None => resolve_base(
                self.worktree,
                commit,
                &record.state,
                record.evidence.as_ref(),
                self.remote.as_deref(),
            )?,
        };
        let base = match base {
            Ok(base) => base,
            Err(problem) => return Ok((RecordVerification { problems: vec![problem], ..result }, false)),
        };
        let mut bounds_base = &base;
        match &search.position {
            CommitPosition::Unmerged { merge_base } if patch_move.is_none() => bounds_base = merge_base,
            CommitPosition::Unmerged { merge_base } if *merge_base != base => {
                self.verify_queued_base([merge_base, &base], search, &mut result)?;
            }
            CommitPosition::Unknown if self.options.policy.is_some() && self.is_shallow() => result.problems.push(
                "the shallow clone lacks the commit's merge base with the policy; run `git fetch --unshallow`".into(),
            ),
            CommitPosition::Unknown if self.policy_config.is_some() => result
                .warnings
                .push("no trusted branch shares the commit's history, so the bounds apply from the record's base".into()),
            _ => {}
        }
        if let Some(name) = self.options.policy.as_ref().filter(|_| self.policy.commit.is_none()) {
            result.warnings.push(format!(
                "`{name}` has no {CONFIG_FILE_NAME} yet, so the commit's own checks were used; review that file"
            ));
        }
        result.carried_over = patch_move;
        self.verify_record(&record, &ChangeRange { base: &base, bounds_base, commit }, &mut result)?;
        Ok((result, true))
    }

    /// Requires that `base`, which is ahead of the trusted branch as in a merge queue, is itself verified.
    fn verify_queued_base(
        &self,
        [merge_base, base]: [&str; 2],
        search: &RecordSearch,
        result: &mut RecordVerification,
    ) -> Result<()> {
        let (branch, short_base) = (search.branch_name.as_deref().unwrap_or_default(), abbreviate_id(base));
        let mut records = self.verify_matching_records(base, search)?;
        match records.pop_if(|record| record.problems.is_empty()) {
            Some(record) => {
                let note = format!(
                    "its base {short_base} is not on `{branch}` yet; record {} verifies it",
                    record.record
                );
                result.warnings.push(note);
                result.flagged.extend(record.flagged);
            }
            None => {
                result.problems.push(format!(
                    "its patch is unchanged, but follows commits up to {short_base} that are neither on `{branch}` \
                     nor verified, and that change {}; drop them, or fetch `{branch}` if it has them",
                    format_paths(&list_changed_paths(&self.worktree.git, merge_base, base)?)
                ));
                let problems = records.into_iter().flat_map(|record| record.problems);
                result.problems.extend(problems.map(|problem| format!("at {short_base}: {problem}")));
            }
        }
        Ok(())
    }
}

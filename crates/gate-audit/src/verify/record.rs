//! Verifies one record that accepts a commit: its signature, its settings, the policy's bounds and its checks.

use anyhow::{Result, anyhow, ensure};
use gate_core::config::{CONFIG_FILE_NAME, Config};
use gate_core::evidence::{RecordedEvidence, TestEvidence};
use gate_core::exemptions::{
    ALLOW_NO_CHECKS_OPTION, ALLOW_UNREVIEWED_OPTION, ALLOW_WAIVERS_OPTION, list_exemptions,
};
use gate_core::ledger::LedgerEvent;
use gate_core::record::{self, Record};
use gate_core::state::{LoopState, to_serialized_name};
use gate_core::text::{abbreviate_id, to_single_line};
use gate_core::user_action::{UserAction, UserActionKind};
use gate_git::GitRepository;

use super::matching::{list_changed_plans, match_recorded_checks};
use super::mismatch::{NEW_LOOP_REMEDY, format_paths, list_changed_paths};
use super::rerun::{RerunOutcome, rerun_checks};
use super::{RecordVerification, Verifier, VerifyOptions};
use crate::policy::bounds::{BoundedChange, find_bounds_faults};
use crate::policy::differences::{
    apply_recorded_settings, list_differences, list_missing_restrictions, list_weaker_settings,
};
use crate::policy::flags::list_flagged_files;
use crate::policy::read_committed_config;

/// An intact record of a loop that ended as `complete`.
pub struct LoadedRecord {
    pub name: String,
    pub state: LoopState,
    pub amendment_count: usize,
    pub user_actions: Vec<UserAction>,
    /// From the last review. `None` in a record that version 0.1.0 wrote.
    pub evidence: Option<RecordedEvidence>,
}

/// The commits between which a record's change is judged.
#[derive(Clone, Copy)]
pub struct ChangeRange<'a> {
    /// The base of the tests.
    pub base: &'a str,
    /// The base of the policy's bounds, which also covers the branch's commits from before the loop.
    pub bounds_base: &'a str,
    pub commit: &'a str,
}

pub fn load_record(git: &GitRepository, name: &str) -> Result<LoadedRecord> {
    let blob = gate_store::records::read_record(git.open_repository()?, name)?;
    record::split_entries(blob.content()).map_err(anyhow::Error::msg)?;
    let (schema, json) = (schemars::schema_for!(Record).to_value(), serde_json::from_slice(blob.content())?);
    jsonschema::validate(&schema, &json).map_err(|error| {
        let reason = to_single_line(&error.to_string(), 200);
        anyhow!("it does not fit its schema at `{}`: {reason}", error.instance_path())
    })?;
    let (mut user_actions, mut evidence) = (Vec::<UserAction>::new(), None);
    let state = record::replay_record(name, blob.content(), |entry| match &entry.event {
        LedgerEvent::Reviewed(review) => evidence.clone_from(&review.evidence),
        _ => user_actions.extend(UserAction::from_entry(entry)),
    });
    let state = state.map_err(anyhow::Error::msg)?;
    let outcome = to_serialized_name(state.outcome);
    ensure!(state.accepted_tree.is_some(), "its loop ended as `{outcome}`, with nothing accepted");
    let amendment_count =
        user_actions.iter().filter(|action| action.action == UserActionKind::Amended).count();
    Ok(LoadedRecord { name: name.into(), state, amendment_count, user_actions, evidence })
}

impl Verifier<'_> {
    /// Fills in `result`. No check runs if the record is already refused.
    pub(super) fn verify_record(
        &self,
        record: &LoadedRecord,
        range: &ChangeRange,
        result: &mut RecordVerification,
    ) -> Result<()> {
        let (worktree, state, ChangeRange { base, bounds_base, commit }) =
            (self.worktree, &record.state, *range);
        if let Some(signers) = &self.allowed_signers {
            match signers.verify_record(worktree, &record.name)? {
                Ok(signer) => result.signer = Some(signer),
                Err(problem) => result.problems.push(problem),
            }
        }
        result.description.user_actions.clone_from(&record.user_actions);
        result.problems.extend(list_disallowed_exemptions(state, self.options));
        let policy_paths = self.policy.list_project_paths();
        result.flagged.extend(list_flagged_files(&worktree.git, [bounds_base, commit], &policy_paths)?);
        result.warnings.extend(self.describe_unreviewed_commits(state, range)?);

        // Definitions must match by digest, so skipping an unreadable config cannot cause a false match.
        let old_base = result.carried_over.as_ref().map(|patch_move| patch_move.old_base.clone());
        let commits = [commit].into_iter().chain(old_base.as_deref());
        let frozen_config = worktree.store.load_frozen_json::<Config>(&state.settings.config).ok();
        let committed_configs = commits.filter_map(|id| read_committed_config(&worktree.git, id).ok());
        let mut configs: Vec<_> = frozen_config.into_iter().chain(committed_configs).collect();
        let is_policy_only = self.options.policy.is_some() && self.policy.commit.is_some();
        if let Some(policy) = &self.policy_config {
            let loop_config =
                apply_recorded_settings(configs.first().cloned().unwrap_or_default(), &state.settings);
            result.policy_differences = list_differences(policy, &loop_config, "the loop's config");
            result.problems.extend(list_weaker_settings(policy, &state.settings));
            result.problems.extend(self.list_policy_violations(policy, state, range)?);
            configs.retain(|_| !is_policy_only);
            configs.insert(0, policy.clone());
        }
        if !result.problems.is_empty() {
            return Ok(());
        }
        let plan_path = self.options.plan.as_deref();
        let matched = match match_recorded_checks(
            worktree,
            commit,
            &state.settings,
            &configs,
            is_policy_only,
            plan_path,
        )? {
            Ok(matched) => matched,
            Err(problems) => {
                result.problems = problems;
                return Ok(());
            }
        };
        let mut config = configs.first().cloned().unwrap_or_default();
        config.setup =
            self.options.setup.clone().or_else(|| configs.iter().find_map(|config| config.setup.clone()));
        config.checks.extend(matched.iter().map(|(_, check)| check.clone()));
        let is_rebased = old_base.is_some();
        let RerunOutcome { checks, evidence, mut problems } =
            rerun_checks(worktree, [base, commit], &config, state, &matched, is_rebased, self.context)?;
        if let Some(evidence) = evidence.as_ref().filter(|_| problems.is_empty()) {
            problems = list_unexcused_tests(record, evidence, self.options);
        }
        if is_rebased && !problems.is_empty() {
            let problem = format!(
                "its patch is unchanged, but does not hold on the new base {}; fix it there, and {NEW_LOOP_REMEDY}",
                abbreviate_id(base)
            );
            problems.insert(0, problem);
        }
        if problems.is_empty() {
            result.description.add_plan(worktree, state);
        }
        (result.checks, result.evidence, result.problems) = (checks, evidence, problems);
        Ok(())
    }

    /// Names the files that the branch had changed before the base of the loop's review.
    fn describe_unreviewed_commits(&self, state: &LoopState, range: &ChangeRange) -> Result<Option<String>> {
        let (git, review_base) = (&self.reopen_repository(), &state.settings.base);
        if !git.has_commit(review_base) {
            return Ok(None);
        }
        let Some(fork_point) = git.find_merge_base(range.bounds_base, review_base)? else { return Ok(None) };
        let paths = list_changed_paths(git, &fork_point, review_base)?;
        Ok((!paths.is_empty()).then(|| {
            format!(
                "this loop did not review the commits from before its start, which change {}",
                format_paths(&paths)
            )
        }))
    }

    /// Applies the policy's bounds to the change, and refuses a change that removes one from its config.
    fn list_policy_violations(
        &self,
        policy: &Config,
        state: &LoopState,
        range: &ChangeRange,
    ) -> Result<Vec<String>> {
        let (worktree, base, commit) = (self.worktree, range.bounds_base, range.commit);
        let plan_paths = &list_changed_plans(worktree, [base, commit], &state.settings)?;
        let change =
            BoundedChange { base, commit, config: policy, policy: &self.policy, plan_files: &[], plan_paths };
        let notes = find_bounds_faults(worktree, &change)?.format_notes().into_iter();
        let mut problems: Vec<_> = notes
            .map(|note| format!("the policy refuses the change: {note}; revert that, and run a new loop"))
            .collect();
        // A restriction that the trusted branch gained after `base` was not removed by this change.
        let Ok(base_config) = read_committed_config(&worktree.git, base) else { return Ok(problems) };
        match read_committed_config(&worktree.git, commit) {
            Err(reason) => problems.push(format!("the change leaves {CONFIG_FILE_NAME} invalid: {reason}")),
            Ok(config) => {
                let missing_at_base = list_missing_restrictions(policy, &base_config);
                let missing = list_missing_restrictions(policy, &config).into_iter();
                problems.extend(missing.filter(|restriction| !missing_at_base.contains(restriction)).map(|restriction| {
                    format!(
                        "the change removes {restriction} from the policy; restore it, or have the policy's owners \
                         merge that edit first"
                    )
                }));
            }
        }
        Ok(problems)
    }
}

fn list_unexcused_tests(
    record: &LoadedRecord,
    evidence: &TestEvidence,
    options: &VerifyOptions,
) -> Vec<String> {
    // Version 0.1.0 did not ask its reviewer to release a change of behaviour.
    let unreleased = evidence.release_required.iter().filter(|_| record.evidence.is_some());
    let unreleased = unreleased
        .map(|name| format!("`{name}` is removed or fails as it was written, and nobody released it"));
    let exceptions =
        evidence.exceptions.iter().filter(|exception| exception.counts_as_waiver() && !options.allow_waivers);
    let exceptions = exceptions.map(|exception| {
        format!(
            "`{}` does not pass as it was written, which was allowed by {}; --allow-waivers accepts that",
            exception.name, exception.allowed_by
        )
    });
    unreleased.chain(exceptions).collect()
}

/// Returns a message for each exemption in `state` whose `--allow-*` flag is not set in `options`.
fn list_disallowed_exemptions(state: &LoopState, options: &VerifyOptions) -> Vec<String> {
    let allowed_options = [
        options.allow_waivers.then_some(ALLOW_WAIVERS_OPTION),
        options.allow_unreviewed.then_some(ALLOW_UNREVIEWED_OPTION),
        options.allow_no_checks.then_some(ALLOW_NO_CHECKS_OPTION),
    ];
    let exemptions = list_exemptions(state).into_iter();
    let disallowed = exemptions.filter(|exemption| !allowed_options.contains(&Some(exemption.option)));
    disallowed.map(|exemption| format!("{}; {} accepts that", exemption.reason, exemption.option)).collect()
}

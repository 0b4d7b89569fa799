//! Applies the loop's gates on changed paths, added lines and file sizes to two commits.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{CONFIG_FILE_NAME, Config};
use gate_core::digest::Digest;
use gate_core::engine::evaluate_gates;
use gate_core::facts::{DirtyEntry, FactResult, FactSource, Facts, FileChange, ProvidedFacts, to_fact};
use gate_core::gate_id::GateId;
use gate_core::refusal::Refusal;
use gate_core::settings::{GuardedFile, GuardedFileRole, LocalSettings};
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;
use gate_git::GitRepository;
use gate_loop::Worktree;
use gate_loop::freeze::{list_reviewer_paths, list_sealed_project_paths};
use regex::RegexSet;

use super::TrustedPolicy;

/// A change between two commits, and the bounds that apply to it.
pub struct BoundedChange<'a> {
    pub base: &'a str,
    pub commit: &'a str,
    pub config: &'a Config,
    pub policy: &'a TrustedPolicy,
    /// The globs of a plan's `Files:` list.
    pub plan_files: &'a [String],
    /// The loop's plan, which only `protect` and the rules restrict, as during the loop.
    pub plan_paths: &'a [Utf8PathBuf],
}

fn create_guarded_file(path: &Utf8PathBuf) -> GuardedFile {
    GuardedFile {
        role: GuardedFileRole::Config,
        path: path.clone(),
        fingerprint: Digest::default(),
        copy: None,
    }
}

/// Returns an empty refusal if the change is within its bounds.
pub fn find_bounds_faults(worktree: &Worktree, change: &BoundedChange) -> Result<Refusal> {
    let changes = worktree.git.list_changes(change.base, change.commit)?;
    let source = ChangeFacts { git: &worktree.git, change, changes };
    let evaluate_with_state = |ids: &[GateId], state: &LoopState| {
        let provided =
            ProvidedFacts { state: Some(state), layout: Some(&worktree.layout), ..ProvidedFacts::default() };
        let facts = Facts::new(GateTrigger::Stop, provided, &source);
        evaluate_gates(ids.iter().map(|id| id.get_gate()), &facts).err().unwrap_or_default()
    };
    let local = LocalSettings {
        protect: change.config.protect.clone(),
        allow: change.config.allow.clone(),
        plan_files: change.plan_files.to_vec(),
        guarded_files: change.plan_paths.iter().map(create_guarded_file).collect(),
        ..LocalSettings::default()
    };
    let mut state = LoopState { local, ..LoopState::default() };
    // A loop guards these files on disk. Here the commit is all that can change them.
    let mut guarded_paths = list_reviewer_paths(worktree, change.config);
    guarded_paths.retain(|path| source.changes.iter().any(|change| change.path == *path));
    guarded_paths.extend(list_sealed_project_paths(worktree, change.config));
    guarded_paths.extend(change.policy.worktree_paths.iter().cloned());
    state.local.protect.add_list(guarded_paths.iter().map(|path| format!("/{path}")).collect());
    let refusal =
        evaluate_with_state(&[GateId::Done03, GateId::Oracle04, GateId::Oracle05, GateId::Oracle15], &state);
    // The config may contain the forbidden patterns, and ORACLE-06 exempts a guarded file.
    state.local.guarded_files.push(create_guarded_file(&CONFIG_FILE_NAME.into()));
    state.local.guarded_files.extend(change.policy.committed_paths.iter().map(create_guarded_file));
    Ok(refusal.merge_with(evaluate_with_state(&[GateId::Oracle06], &state)))
}

/// Reads only git objects, as if the worktree were clean and at the commit.
struct ChangeFacts<'a> {
    git: &'a GitRepository,
    change: &'a BoundedChange<'a>,
    changes: Vec<FileChange>,
}

impl FactSource for ChangeFacts<'_> {
    fn load_config(&self) -> FactResult<Config> {
        Ok(self.change.config.clone())
    }

    fn find_change_base(&self) -> FactResult<String> {
        Ok(self.change.base.to_owned())
    }

    fn find_review_base(&self) -> FactResult<String> {
        self.find_change_base()
    }

    fn list_changes(&self) -> FactResult<Vec<FileChange>> {
        Ok(self.changes.clone())
    }

    fn list_review_changes(&self) -> FactResult<Vec<FileChange>> {
        self.list_changes()
    }

    fn list_dirty_entries(&self) -> FactResult<Vec<DirtyEntry>> {
        Ok(Vec::new())
    }

    fn list_altered_files(&self) -> FactResult<Vec<GuardedFile>> {
        Ok(Vec::new())
    }

    fn is_change_on_upstream(&self, _change: &FileChange) -> FactResult<bool> {
        Ok(false)
    }

    fn find_entry_id(&self, commit: &str, relative_path: &Utf8Path) -> FactResult<Option<String>> {
        to_fact(self.git.find_entry_id(commit, relative_path))
    }

    fn count_file_lines(&self, _relative_path: &Utf8Path, _limit: usize) -> FactResult<Option<usize>> {
        Ok(None)
    }

    fn count_blob_lines(&self, blob: &str) -> FactResult<usize> {
        to_fact(self.git.stream_blob(blob, gate_git::count_lines))
    }

    fn list_added_lines(&self, change: &FileChange, patterns: &RegexSet) -> FactResult<Vec<(u32, String)>> {
        to_fact(self.git.list_added_lines(change, patterns))
    }
}

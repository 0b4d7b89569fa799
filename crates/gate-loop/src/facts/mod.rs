//! Implements [`FactSource`] for a worktree: reads the gates' facts from git, the store and the file system.

mod concurrent_changes;
mod session;

use std::cell::OnceCell;
use std::io::BufReader;

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::Config;
use gate_core::facts::{
    DirtyEntry, DirtyKind, FactResult, FactSource, Facts, FileChange, HeadState, IndexSummary, ProvidedFacts,
    UncommittableEntry, to_fact,
};
use gate_core::hook::HostTask;
use gate_core::layout::{LoopFile, RoundFile};
use gate_core::settings::{GuardedFile, GuardedFileRole};
use gate_core::state::{LoopPhase, LoopState};
use gate_core::trigger::GateTrigger;
use gate_git::{GitQuery, IndexListing, count_lines};
use gate_os::disk;
use gate_text::forms::{self, RoundSummary};
use gate_text::plan::Plan;
use regex::RegexSet;

pub use self::concurrent_changes::list_concurrent_changes;
pub use self::session::HostSession;
use crate::Worktree;
use crate::guarded_files::{compute_fingerprint, is_file_altered};
use crate::hook_settings::{get_worktree_paths, list_hook_settings_paths};
use crate::merge_base::{MergedUpstream, is_change_on_upstream};
use crate::preexisting_paths::load_preexisting_paths;
pub use crate::refusal_text::format_refusal;
use crate::user_files::find_uncommittable;

pub struct WorktreeFacts<'a> {
    worktree: &'a Worktree,
    state: &'a LoopState,
    trigger: GateTrigger,
    pub session: Option<HostSession<'a>>,
    /// Set by `start` and `amend`, whose plan and config are not frozen yet.
    pub pending_settings: Option<PendingSettings<'a>>,
    status: GitQuery<Vec<DirtyEntry>>,
    index_listing: GitQuery<IndexListing>,
    upstream: OnceCell<FactResult<MergedUpstream<'a>>>,
    changes: OnceCell<FactResult<Vec<FileChange>>>,
}

/// The plan and the config under validation, and the problems found in the host's setup.
pub struct PendingSettings<'a> {
    pub config: Option<&'a Config>,
    pub plan: Option<&'a Plan>,
    pub host_problems: Vec<String>,
    /// Set by `amend`, which allows uncommitted changes.
    pub may_be_dirty: bool,
}

impl<'a> WorktreeFacts<'a> {
    /// Starts the git queries that the gates of `trigger` need. Only a start or a stop needs `git status`.
    pub fn new(worktree: &'a Worktree, state: &'a LoopState, trigger: GateTrigger) -> Self {
        let needs_status = matches!(trigger, GateTrigger::Start | GateTrigger::Stop);
        let status = if needs_status { worktree.git.query_status() } else { GitQuery::default() };
        let (plan_path, is_commit) =
            (state.local.get_plan_source().map(|file| file.path.as_str()), trigger == GateTrigger::Commit);
        let index_listing = if trigger == GateTrigger::Tool {
            GitQuery::default()
        } else {
            worktree.git.query_index(plan_path, needs_status, is_commit)
        };
        Self {
            status,
            index_listing,
            upstream: OnceCell::new(),
            changes: OnceCell::new(),
            session: None,
            pending_settings: None,
            worktree,
            state,
            trigger,
        }
    }

    /// Returns facts that use this source, with the layout and the state added to `provided`.
    pub fn build_facts<'b>(&'b self, provided: ProvidedFacts<'b>) -> Facts<'b> {
        Facts::new(
            self.trigger,
            ProvidedFacts { layout: Some(&self.worktree.layout), state: Some(self.state), ..provided },
            self,
        )
    }

    /// Returns every uncommitted entry, including those that existed before the loop started.
    pub fn list_uncommitted(&self) -> FactResult<Vec<DirtyEntry>> {
        let hidden_changes =
            to_fact(self.worktree.git.find_hidden_changes(self.index_listing.get_result()?))?;
        Ok([self.status.get_result()?.clone(), hidden_changes].concat())
    }

    fn merge_upstream_into(&self, commit: &str) -> FactResult<String> {
        let git = &self.worktree.git;
        let find_upstream = || {
            let heads = if self.trigger == GateTrigger::Commit {
                git.list_pending_parents()?
            } else {
                vec![git.read_head_commit()?]
            };
            MergedUpstream::from_heads(git, self.state, &heads)
        };
        to_fact(
            self.upstream
                .get_or_init(|| to_fact(find_upstream()))
                .as_ref()
                .map_err(Clone::clone)?
                .merge_into(commit),
        )
    }

    fn list_changes_since(&self, commit: &str) -> FactResult<Vec<FileChange>> {
        let git = &self.worktree.git;
        to_fact(match self.trigger {
            GateTrigger::Commit => git.list_staged_changes(commit),
            _ => git.read_head_commit().and_then(|head| git.list_changes(commit, &head)),
        })
    }
}

impl FactSource for WorktreeFacts<'_> {
    fn load_config(&self) -> FactResult<Config> {
        to_fact(match &self.pending_settings {
            Some(pending) => pending.config.cloned().context("the config is not valid"),
            None => self.worktree.store.load_config(self.state),
        })
    }

    fn load_plan(&self) -> FactResult<Plan> {
        to_fact(match &self.pending_settings {
            Some(pending) => pending.plan.cloned().context("there is no plan to read"),
            None => self.worktree.store.load_plan(self.state),
        })
    }

    fn is_frozen_config_intact(&self) -> FactResult<bool> {
        Ok(self.worktree.store.load_frozen(&self.state.settings.config).is_ok())
    }

    fn is_frozen_plan_intact(&self) -> FactResult<bool> {
        Ok(self.worktree.store.load_frozen(&self.state.settings.plan).is_ok())
    }

    fn load_plan_text(&self) -> FactResult<String> {
        to_fact(self.worktree.store.load_plan_text(self.state))
    }

    fn find_git_error(&self) -> FactResult<Option<String>> {
        let status = matches!(self.trigger, GateTrigger::Start | GateTrigger::Stop)
            .then(|| self.status.get_result().err());
        Ok(self
            .read_head_commit()
            .err()
            .or(self.index_listing.get_result().err())
            .or(status.flatten())
            .map(|error| error.0))
    }

    fn read_head_state(&self) -> FactResult<HeadState> {
        to_fact(self.worktree.git.read_head_state())
    }

    fn read_head_commit(&self) -> FactResult<String> {
        to_fact(self.worktree.git.read_head_commit())
    }

    fn list_dirty_entries(&self) -> FactResult<Vec<DirtyEntry>> {
        let mut entries = self.list_uncommitted()?;
        if entries.is_empty() {
            return Ok(entries);
        }
        let (layout, local) = (&self.worktree.layout, &self.state.local);
        if let Some(pending) = &self.pending_settings {
            let wiring_paths = gate_wiring::list_wired_files(&get_worktree_paths(self.worktree));
            let plan_path = local.get_plan_source().map(|file| &file.path);
            // PLAN-05 reports uncommitted changes to the plan.
            entries.retain(|entry| {
                !pending.may_be_dirty
                    && !wiring_paths.contains(&layout.root.join(&entry.path))
                    && plan_path != Some(&entry.path)
            });
            return Ok(entries);
        }
        let preexisting_paths = to_fact(load_preexisting_paths(self.worktree, local))?;
        let find_role =
            |path: &Utf8Path| local.guarded_files.iter().find(|file| file.path == path).map(|file| file.role);
        entries.retain_mut(|entry| match (entry.kind, find_role(&entry.path)) {
            (DirtyKind::Changed, Some(GuardedFileRole::Wiring)) | (DirtyKind::Hidden, _) => {
                !preexisting_paths.contains(&entry.path)
            }
            (DirtyKind::Changed | DirtyKind::Edited, _) => true,
            (DirtyKind::Untracked, None) if preexisting_paths.contains(&entry.path) => {
                entry.kind = DirtyKind::Edited;
                // No check runs in the methodology phase, so an edit cannot affect the outcome.
                self.state.phase != LoopPhase::Methodology
                    && preexisting_paths.is_edited(&layout.root, &entry.path)
            }
            (DirtyKind::Untracked, role) => role.is_none(),
        });
        Ok(entries)
    }

    fn list_uncommittable_entries(&self) -> FactResult<Vec<UncommittableEntry>> {
        to_fact(find_uncommittable(
            self.worktree,
            self.state,
            &self.find_change_base()?,
            &self.list_dirty_entries()?,
        ))
    }

    fn read_index(&self) -> FactResult<IndexSummary> {
        let index_listing = self.index_listing.get_result()?;
        Ok(IndexSummary { loop_files: index_listing.loop_files.clone(), has_plan: index_listing.has_plan })
    }

    fn find_change_base(&self) -> FactResult<String> {
        self.merge_upstream_into(self.state.get_change_base())
    }

    fn find_review_base(&self) -> FactResult<String> {
        self.merge_upstream_into(&self.state.settings.base)
    }

    fn list_changes(&self) -> FactResult<Vec<FileChange>> {
        self.changes.get_or_init(|| self.list_changes_since(&self.find_change_base()?)).clone()
    }

    fn list_review_changes(&self) -> FactResult<Vec<FileChange>> {
        match self.state.settings.base == self.state.get_change_base() {
            true => self.list_changes(),
            false => self.list_changes_since(&self.find_review_base()?),
        }
    }

    fn find_upstream_commit(&self) -> FactResult<Option<String>> {
        to_fact(self.worktree.git.resolve_commit("@{upstream}"))
    }

    fn list_altered_files(&self) -> FactResult<Vec<GuardedFile>> {
        // A guarded file must match its frozen fingerprint, even if an upstream commit changed it.
        let changes = match self.find_change_base()? == self.state.baseline.commit {
            true => self.list_changes()?,
            false => self.list_changes_since(&self.state.baseline.commit)?,
        };
        let mut altered_files = Vec::new();
        for file in &self.state.local.guarded_files {
            let change = changes.iter().find(|change| {
                change.path == file.path && !change.is_submodule && file.role != GuardedFileRole::Sealed
            });
            let committed_content =
                change.and_then(|change| change.after.as_ref()).map(|blob| self.worktree.git.read_blob(blob));
            let committed_content = to_fact(committed_content.transpose())?;
            let has_other_fingerprint = |_| {
                compute_fingerprint(file.role, &file.path, committed_content.as_deref()) != file.fingerprint
            };
            if change.is_some_and(has_other_fingerprint) || is_file_altered(self.worktree, file) {
                altered_files.push(file.clone());
            }
        }
        Ok(altered_files)
    }

    fn list_hook_settings(&self) -> FactResult<Vec<Utf8PathBuf>> {
        Ok(list_hook_settings_paths(self.worktree))
    }

    fn read_summary(&self) -> FactResult<Option<RoundSummary>> {
        let text = self.read_loop_document(LoopFile::Round(self.state.round, RoundFile::Summary))?;
        Ok(text.and_then(Result::ok).map(|text| forms::parse_summary(&text)))
    }

    fn read_host_tasks(&self) -> FactResult<Result<Vec<HostTask>, String>> {
        let tasks = self.session.map_or(Ok(Vec::new()), HostSession::read_tasks);
        Ok(tasks.map_err(|error| format!("the task list cannot be read: {error:#}")))
    }

    fn find_reviewer_error(&self) -> FactResult<Option<String>> {
        Ok(gate_hosts::models::find_reviewer_program(
            &self.load_config()?.reviewer,
            &self.worktree.layout.root,
        )
        .err())
    }

    fn get_host_problems(&self) -> FactResult<Vec<String>> {
        to_fact(
            self.pending_settings
                .as_ref()
                .map(|pending| pending.host_problems.clone())
                .context("no loop is being started"),
        )
    }

    fn predict_edited_text(&self, path: &Utf8Path) -> FactResult<Option<String>> {
        let original_text = disk::read_document(path).ok().flatten();
        Ok(self.session.zip(original_text).and_then(|(session, original_text)| {
            gate_hosts::predict_edited_content(session.payload, &original_text)
        }))
    }

    fn read_loop_document(&self, file: LoopFile) -> FactResult<Option<Result<String, String>>> {
        Ok(disk::read_document(&self.worktree.layout.get_path(file))
            .map_err(|error| error.to_string())
            .transpose())
    }

    fn has_path(&self, path: &Utf8Path) -> FactResult<bool> {
        Ok(path.symlink_metadata().is_ok())
    }

    fn is_file(&self, path: &Utf8Path) -> FactResult<bool> {
        Ok(path.is_file())
    }

    fn is_change_on_upstream(&self, change: &FileChange) -> FactResult<bool> {
        to_fact(is_change_on_upstream(&self.worktree.git, self.state, change))
    }

    fn is_ignored(&self, relative_path: &Utf8Path) -> FactResult<bool> {
        to_fact(
            self.worktree
                .git
                .open_repository()
                .and_then(|repository| Ok(repository.is_path_ignored(relative_path)?)),
        )
    }

    fn is_altered(&self, file: &GuardedFile) -> FactResult<bool> {
        Ok(is_file_altered(self.worktree, file))
    }

    fn resolve_commit(&self, revision: &str) -> FactResult<Option<String>> {
        to_fact(self.worktree.git.resolve_commit(revision))
    }

    fn is_ancestor(&self, ancestor: &str, descendant: &str) -> FactResult<bool> {
        to_fact(self.worktree.git.is_ancestor(ancestor, descendant))
    }

    fn find_entry_id(&self, commit: &str, relative_path: &Utf8Path) -> FactResult<Option<String>> {
        to_fact(self.worktree.git.find_entry_id(commit, relative_path))
    }

    fn count_blob_lines(&self, blob: &str) -> FactResult<usize> {
        to_fact(self.worktree.git.stream_blob(blob, count_lines))
    }

    fn count_file_lines(&self, relative_path: &Utf8Path, limit: usize) -> FactResult<Option<usize>> {
        let path = self.worktree.layout.root.join(relative_path);
        let Some(metadata) = path.symlink_metadata().ok().filter(|metadata| metadata.is_file()) else {
            return Ok(None);
        };
        if metadata.len() <= limit as u64 {
            return Ok(Some(0));
        }
        let count_all_lines = || {
            disk::open_regular_file(&path)?
                .map(|(file, _)| count_lines(&mut BufReader::new(file)))
                .transpose()
        };
        to_fact(count_all_lines().with_context(|| format!("cannot read {path}")))
    }

    fn list_added_lines(&self, change: &FileChange, patterns: &RegexSet) -> FactResult<Vec<(u32, String)>> {
        to_fact(self.worktree.git.list_added_lines(change, patterns))
    }
}

//! The inputs of the gates. An unavailable fact is an [`UnknownFact`], which [`Facts`] records so that a
//! gate cannot pass by discarding the error.

use std::cell::{Cell, OnceCell};

use camino::{Utf8Path, Utf8PathBuf};
use gate_text::forms::RoundSummary;
use gate_text::plan::Plan;

use crate::call::ToolCall;
use crate::config::Config;
use crate::evidence::TestEvidence;
use crate::hook::HostTask;
use crate::layout::{LoopFile, WorktreeLayout};
use crate::ledger::ReviewDecision;
use crate::oracle::{CheckComparison, CheckPolicy, CommitCheckResults};
use crate::rules::{ApplicableRules, FileVersion};
use crate::settings::GuardedFile;
use crate::state::LoopState;
use crate::trigger::GateTrigger;
use crate::usage::ModelFailure;
use crate::verdict::Verdict;

/// The reason that a fact is unavailable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownFact(pub String);

pub type FactResult<T> = Result<T, UnknownFact>;

impl std::fmt::Display for UnknownFact {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UnknownFact {}

/// Converts an error into an unknown fact, with its chain of causes as the reason.
pub fn to_fact<T>(result: Result<T, impl std::fmt::Display>) -> FactResult<T> {
    result.map_err(|error| UnknownFact(format!("{error:#}")))
}

fn report_unavailable_fact<T>(name: &str) -> FactResult<T> {
    Err(UnknownFact(format!("the fact `{name}` is not available")))
}

macro_rules! define_facts {
    (
        provided { $($(#[$provided_doc:meta])* $provided:ident / $getter:ident: $provided_type:ty,)* }
        cached { $($(#[$doc:meta])* $name:ident: $type:ty,)* }
        uncached { $($(#[$uncached_doc:meta])* fn $uncached:ident($($arg:ident: $arg_type:ty),*) -> $return_type:ty;)* }
    ) => {
        /// The facts that the caller supplies directly.
        #[derive(Clone, Copy, Default)]
        pub struct ProvidedFacts<'a> {
            $($(#[$provided_doc])* pub $provided: Option<&'a $provided_type>,)*
        }

        /// The facts that are loaded on demand.
        pub trait FactSource {
            $($(#[$doc])* fn $name(&self) -> FactResult<$type> { report_unavailable_fact(stringify!($name)) })*
            $($(#[$uncached_doc])* fn $uncached(&self, $($arg: $arg_type),*) -> FactResult<$return_type> {
                let _ = ($($arg,)*);
                report_unavailable_fact(stringify!($uncached))
            })*
        }

        /// The facts of one gate evaluation. Each `cached` fact is loaded from `source` at most once.
        pub struct Facts<'a> {
            pub trigger: GateTrigger,
            pub provided: ProvidedFacts<'a>,
            source: &'a dyn FactSource,
            last_unknown_fact: Cell<Option<UnknownFact>>,
            $($name: OnceCell<FactResult<$type>>,)*
        }

        impl<'a> Facts<'a> {
            pub fn new(trigger: GateTrigger, provided: ProvidedFacts<'a>, source: &'a dyn FactSource) -> Self {
                Self { trigger, provided, source, last_unknown_fact: Cell::new(None), $($name: OnceCell::new(),)* }
            }

            $(pub fn $getter(&self) -> FactResult<&'a $provided_type> {
                self.record_if_unknown(self.provided.$provided.map_or_else(|| report_unavailable_fact(stringify!($provided)), Ok))
            })*

            $(pub fn $name(&self) -> FactResult<&$type> {
                self.record_if_unknown(self.$name.get_or_init(|| self.source.$name()).as_ref().map_err(Clone::clone))
            })*

            $(pub fn $uncached(&self, $($arg: $arg_type),*) -> FactResult<$return_type> {
                self.record_if_unknown(self.source.$uncached($($arg),*))
            })*
        }
    };
}

define_facts! {
    provided {
        layout / get_layout: WorktreeLayout,
        state / get_state: LoopState,
        damage / get_damage: Option<StoreDamage>,
        /// The validation error of the hook's input, if any.
        input_error / get_input_error: Option<String>,
        caller / get_caller: HookCaller,
        call / get_call: ToolCall,
        rules / get_rules: ApplicableRules,
        request / get_request: StartRequest,
        policy / get_policy: CheckPolicy,
        /// The results of the current check run.
        results / get_results: CommitCheckResults,
        comparison / get_comparison: CheckComparison<'a>,
        /// The removed tests whose removal is approved or awaits the reviewer's decision.
        released_tests / get_released_tests: Vec<String>,
        evidence / get_evidence: TestEvidence,
        /// Whether the tree under evaluation differs from the base's.
        is_tree_changed / is_tree_changed: bool,
        /// Descriptions of the changes made while the checks or the reviewer ran.
        concurrent_changes / get_concurrent_changes: Vec<String>,
        answer / get_answer: Result<String, ModelFailure>,
        /// The verdict parsed from `answer`, or the parse error.
        verdict / get_verdict: Result<Verdict, String>,
        decision / get_decision: ReviewDecision,
        /// The loop state after `decision` is applied.
        next_state / get_next_state: LoopState,
    }
    cached {
        /// Loads the frozen config or, at `start`, the config that will be frozen.
        load_config: Config,
        load_plan: Plan,
        is_frozen_config_intact: bool,
        is_frozen_plan_intact: bool,
        load_plan_text: String,
        /// Returns the error message of a failing git query, if any.
        find_git_error: Option<String>,
        read_head_state: HeadState,
        read_head_commit: String,
        /// Lists the uncommitted paths, excluding those that were already uncommitted at the start.
        list_dirty_entries: Vec<DirtyEntry>,
        /// Lists the dirty entries that gatehouse does not commit, and unregistered gitlinks in HEAD.
        list_uncommittable_entries: Vec<UncommittableEntry>,
        read_index: IndexSummary,
        /// Returns [`LoopState::get_change_base`], combined with any upstream commits merged since the start.
        find_change_base: String,
        /// Returns the base of the code review diff, combined with any upstream commits merged since the
        /// start.
        find_review_base: String,
        /// Lists the changes from `find_change_base` to HEAD, or to the index in the pre-commit hook.
        list_changes: Vec<FileChange>,
        /// Lists the changes from `find_review_base` to HEAD, or to the index in the pre-commit hook.
        list_review_changes: Vec<FileChange>,
        find_upstream_commit: Option<String>,
        /// Lists the guarded files that differ from their frozen content, on disk or in HEAD.
        list_altered_files: Vec<GuardedFile>,
        /// Lists the unguarded settings files that can disable the hooks or influence the reviewer.
        list_hook_settings: Vec<Utf8PathBuf>,
        /// Lists the files without which the tool hook does not run. Some may not exist.
        list_wiring_paths: Vec<Utf8PathBuf>,
        read_summary: Option<RoundSummary>,
        read_host_tasks: Result<Vec<HostTask>, String>,
        find_reviewer_error: Option<String>,
        get_host_problems: Vec<String>,
    }
    uncached {
        fn read_loop_document(file: LoopFile) -> Option<Result<String, String>>;
        fn has_path(path: &Utf8Path) -> bool;
        fn is_file(path: &Utf8Path) -> bool;
        fn is_ignored(relative_path: &Utf8Path) -> bool;
        /// Whether an upstream branch has made the same change in commits that are not merged.
        fn is_change_on_upstream(change: &FileChange) -> bool;
        fn is_altered(guarded_file: &GuardedFile) -> bool;
        /// Returns the commit id of `revision`, or `None` if git cannot resolve it.
        fn resolve_commit(revision: &str) -> Option<String>;
        fn is_ancestor(ancestor: &str, descendant: &str) -> bool;
        /// Returns the object id of the tree entry at `relative_path` in `commit`.
        fn find_entry_id(commit: &str, relative_path: &Utf8Path) -> Option<String>;
        /// Lists the files at or under `relative_path` in HEAD.
        fn list_committed_files(relative_path: &Utf8Path) -> Vec<Utf8PathBuf>;
        fn is_in_index(relative_path: &Utf8Path) -> bool;
        fn list_changes_between(from: &str, to: &str) -> Vec<FileChange>;
        /// Describes each setting in a version of a config or wiring file on which the rules depend.
        fn list_rule_settings(relative_path: &Utf8Path, version: &FileVersion) -> Vec<String>;
        fn count_blob_lines(blob: &str) -> usize;
        /// Counts the lines of a regular file. May return 0 if the file is too small to exceed `limit`
        /// lines.
        fn count_file_lines(relative_path: &Utf8Path, limit: usize) -> Option<usize>;
        /// Returns the content of `path` after the current file tool call, if it can be predicted.
        fn predict_edited_text(path: &Utf8Path) -> Option<String>;
        /// Lists the added lines of `change` that match `patterns`, with their line numbers.
        fn list_added_lines(change: &FileChange, patterns: &regex::RegexSet) -> Vec<(u32, String)>;
    }
}

/// A fact source for which every lookup returns [`UnknownFact`].
pub struct EmptyFactSource;

impl FactSource for EmptyFactSource {}

impl<'a> Facts<'a> {
    /// Creates facts backed by [`EmptyFactSource`], for the stages that need only `provided`.
    pub fn from_provided(trigger: GateTrigger, provided: ProvidedFacts<'a>) -> Self {
        Self::new(trigger, provided, &EmptyFactSource)
    }

    fn record_if_unknown<T>(&self, fact: FactResult<T>) -> FactResult<T> {
        fact.inspect_err(|reason| self.last_unknown_fact.set(Some(reason.clone())))
    }

    pub(crate) fn take_unknown_fact(&self) -> Option<UnknownFact> {
        self.last_unknown_fact.take()
    }

    /// Returns the content of `file`, or an empty string if it is missing or unreadable.
    pub fn read_loop_file(&self, file: LoopFile) -> FactResult<String> {
        Ok(self.read_loop_document(file)?.and_then(Result::ok).unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoreDamage {
    pub kind: DamageKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DamageKind {
    /// The state snapshot is invalid, but can be rebuilt from the ledger.
    State,
    /// The snapshot's phase or round differs from the ledger's. It can be rebuilt from the ledger.
    PhaseMismatch,
    /// The ledger is missing, corrupt or rolled back.
    Ledger,
    /// The store has an unsupported format version.
    Version,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HookCaller {
    pub owns_loop: bool,
    /// Descriptions of the background work that this stop should wait for.
    pub background_tasks: Vec<String>,
    /// Whether the builder's sandbox may prevent it from committing.
    pub may_be_unable_to_commit: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeadState {
    OnBranch(String),
    /// HEAD is detached by a rebase or bisection that will return to the named branch.
    TemporarilyDetached(String),
    Detached,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirtyEntry {
    pub path: Utf8PathBuf,
    pub kind: DirtyKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirtyKind {
    Changed,
    Untracked,
    /// The file was untracked at the start, and has a modification that may affect the checks.
    Edited,
    /// The file has a modification that an `assume-unchanged` or `skip-worktree` flag hides.
    Hidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UncommittableEntry {
    pub path: Utf8PathBuf,
    pub reason: UncommittableReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UncommittableReason {
    /// The file's name or content indicates credentials.
    Secret,
    IgnoredAtStart,
    NestedRepository,
    /// A committed gitlink with no entry in `.gitmodules`.
    StrayGitlink,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexSummary {
    pub loop_files: Vec<Utf8PathBuf>,
    pub has_plan: bool,
}

/// A changed path. `before` and `after` are object ids, or `None` where the file does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: Utf8PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Whether `before` or `after` is a submodule commit instead of a blob.
    pub is_submodule: bool,
}

/// The arguments of `start`, with the results of validating them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartRequest {
    pub repository_error: Option<String>,
    pub loop_active: bool,
    pub config_error: Option<String>,
    /// The total number of plan file and `--goal` arguments.
    pub plan_count: usize,
    pub needs_plan: bool,
    pub plan_file: Option<PlanFile>,
    /// The plan's text, or the read error.
    pub plan_text: Option<Result<String, String>>,
    pub base_error: Option<String>,
    /// False for `optimize`, which needs neither a reviewer nor hooks.
    pub needs_reviewer: bool,
    pub needs_hooks: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanFile {
    pub path: Utf8PathBuf,
    pub in_git_dir: bool,
    /// The reason that `path` is not a regular file of this repository, such as a symlink or submodule.
    pub irregularity: Option<String>,
    pub tracked: bool,
    pub modified: bool,
}

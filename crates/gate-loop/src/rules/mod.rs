//! Evaluates a worktree's `[[rule]]` tables on a tool call, for the tool hook and for `explain`.
//!
//! The rules are those of the config files as they are now and, during a loop, also those that it froze.

mod cache;
mod facts;

use std::borrow::Cow;

use anyhow::{Context, Result};
use camino::Utf8Path;
use gate_core::call::{AccessMode, ProgramRun, ToolCall};
use gate_core::engine::evaluate_stage;
use gate_core::facts::{Facts, ProvidedFacts};
use gate_core::gate::GateStage;
use gate_core::hook::ToolInput;
use gate_core::refusal::Refusal;
use gate_core::rules::{ApplicableRules, Rule, RuleIndex};
use gate_core::state::LoopState;
use gate_core::trigger::GateTrigger;
use gate_shell::AnalysisContext;

use self::cache::{CompiledConfig, LoadedConfig, load_config};
use self::facts::{RuleFacts, list_wiring_paths};
use crate::Worktree;
use crate::file_system::FileSystem;

/// The rules that are in force in one worktree.
pub struct RuleGuard<'a> {
    worktree: &'a Worktree,
    state: Option<&'a LoopState>,
    config: LoadedConfig,
    /// The encoded index of the frozen and the current rules, if these differ.
    merged_index: Option<Vec<u8>>,
    /// Whether a call may remove the whole worktree, as a session may remove a clone other than its own.
    pub is_removable: bool,
}

impl<'a> RuleGuard<'a> {
    /// Returns `None` if no rules are in force. `state` is that of the worktree's active loop.
    pub fn load_rules(worktree: &'a Worktree, state: Option<&'a LoopState>) -> Result<Option<Self>> {
        let frozen_hash = state.and_then(|state| state.local.rules_hash.as_deref());
        let Some(config) = load_config(worktree, frozen_hash.is_some())? else { return Ok(None) };
        let mut guard = Self { worktree, state, config, merged_index: None, is_removable: false };
        if let Some(state) = state
            && frozen_hash.is_some()
            && frozen_hash != guard.decode_config()?.rules_hash
        {
            let (mut rules, mut added_rules) =
                (worktree.store.load_config(state)?.rules, guard.list_rules()?);
            added_rules.retain(|rule| !rules.contains(rule));
            rules.extend(added_rules);
            guard.merged_index = Some(RuleIndex::encode_rules(&rules)?);
        }
        Ok(Some(guard))
    }

    pub fn get_config_error(&self) -> Option<&str> {
        self.config.error.as_deref()
    }

    pub fn list_rules(&self) -> Result<Vec<Rule>> {
        Ok(self.decode_index(&self.decode_config()?)?.list_rules()?)
    }

    /// Returns the refusal of `tool`, if any. `call` is its analysis in this worktree.
    pub fn find_refusal(&self, tool: &ToolInput, cwd: &Utf8Path, call: &ToolCall) -> Result<Option<Refusal>> {
        let (worktree, layout, config) = (self.worktree, &self.worktree.layout, self.decode_config()?);
        let (index, guarded_paths) = (self.decode_index(&config)?, config.list_guarded_paths());

        // The first analysis knew nothing of the rules. It is repeated only if they can change its result.
        let watched_programs = &index.list_wrapped_programs(call);
        let mut watched_paths = Vec::new();
        if call.program_runs.iter().any(may_search_files) && !call.is_read_only() {
            watched_paths.extend(index.list_anchor_paths()?.iter().map(|path| layout.root.join(path)));
            // The store is left out, so that a search for empty or temporary files is allowed.
            let files = guarded_paths.iter().cloned().chain(list_wiring_paths(worktree));
            watched_paths.extend(files.filter(|path| !path.starts_with(&layout.common_dir)));
        }
        let mut call = Cow::Borrowed(call);
        if !watched_programs.is_empty() || !watched_paths.is_empty() {
            let (root, git_dir, watched_paths) = (&layout.root, &layout.git_dir, &watched_paths);
            let context = AnalysisContext {
                cwd,
                root,
                git_dir,
                watched_paths,
                watched_programs,
                file_system: &FileSystem,
            };
            call = Cow::Owned(
                ToolCall::from_tool(tool, &context, worktree).map_err(|limit| anyhow::anyhow!("{limit}"))?,
            );
        }
        if self.is_removable {
            let accesses = &mut call.to_mut().file_accesses;
            accesses
                .retain(|access| access.mode != AccessMode::Remove || !layout.root.starts_with(&access.path));
        }

        let rules = ApplicableRules {
            rules: index.select_rules(&call, layout, Utf8Path::is_dir)?,
            config_error: self.config.error.clone(),
            guarded_paths,
        };
        let provided = ProvidedFacts {
            layout: Some(layout),
            call: Some(&call),
            rules: Some(&rules),
            ..ProvidedFacts::default()
        };
        let source = RuleFacts { worktree, state: self.state };
        Ok(evaluate_stage(GateStage::Rules, &Facts::new(GateTrigger::Tool, provided, &source)).err())
    }

    fn decode_config(&self) -> Result<CompiledConfig<'_>> {
        CompiledConfig::decode_config(&self.config.bytes).context("the compiled rules cannot be decoded")
    }

    fn decode_index<'b>(&'b self, config: &CompiledConfig<'b>) -> Result<RuleIndex<'b>> {
        Ok(RuleIndex::decode_index(self.merged_index.as_deref().unwrap_or(config.encoded_index))?)
    }
}

/// Returns whether `run` searches directories, or has operands that a search may have produced.
fn may_search_files(run: &ProgramRun) -> bool {
    let is_pathspec = |argument: &String| {
        argument.starts_with(':') || (argument.contains(['*', '?', '[']) && !argument.contains(' '))
    };
    match run.program.as_str() {
        "find" | "gfind" | "fd" | "fdfind" | "shopt" | "xargs" | "parallel" => true,
        "git" if run.args.iter().flatten().any(is_pathspec) => true,
        _ => !run.unresolved_args.is_empty(),
    }
}

/// Brings the cache of the rules up to date, so that the next tool call need not write it.
pub fn refresh_cache(worktree: &Worktree) {
    // The tool hook reports an error.
    let _ = load_config(worktree, false);
}

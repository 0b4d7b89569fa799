//! `always_on`: with no loop, compares the tree at the end of a turn with the tree at the user's prompt.
//!
//! Each session has one turn file in the store directory. A stop obeys only that file, so a change to the
//! config takes effect at the next prompt.

mod evaluation;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use camino::Utf8PathBuf;
use gate_checks::{RunContext, is_tool_output};
use gate_core::config::{CONFIG_FILE_NAME, Config};
use gate_core::digest::Digest;
use gate_core::hook::HookReply;
use gate_core::text::to_single_line;
use gate_git::{WorktreeStatus, list_parents};
use gate_os::disk;
use gate_store::LoadResult;
use serde::{Deserialize, Serialize};

use self::evaluation::{TurnEvaluation, evaluate_turn};
use crate::Worktree;
use crate::freeze::read_config;

const TURN_DIRECTORY: &str = "turns";
/// Git keeps an unreferenced commit for this long by default, so an older turn file is useless.
const MAX_TURN_AGE: Duration = Duration::from_hours(14 * 24);
/// A larger untracked file is not copied into git's objects.
const MAX_UNTRACKED_FILE_BYTES: u64 = 16 << 20;
const MAX_FAULT_BYTES: usize = 6000;

#[derive(Serialize, Deserialize)]
struct Turn {
    /// The policy at the prompt.
    config: Config,
    /// The worktree at the prompt, or at the last allowed stop since. The error is why the turn cannot be checked.
    before: Result<Snapshot, String>,
    /// The id of the last loop before the prompt. A loop that ran since then has judged the changes itself.
    last_loop: Option<String>,
    refusal_count: u32,
    /// Identifies the last refusal, if the last stop was refused.
    block_marker: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    fingerprint: Digest,
    commit: String,
}

/// The turn file of one session.
pub struct TurnFile<'a> {
    worktree: &'a Worktree,
    path: Utf8PathBuf,
}

/// Returns whether the current config enables `always_on`. An invalid config enables nothing.
pub fn is_always_on(worktree: &Worktree) -> bool {
    read_config(worktree, toml::Table::new()).is_ok_and(|config| config.always_on)
}

impl<'a> TurnFile<'a> {
    pub fn new(worktree: &'a Worktree, session: &str) -> Self {
        let path = worktree.store.get_path(TURN_DIRECTORY).join(Digest::compute_short_hash(session));
        Self { worktree, path }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    pub fn remove_file(&self) {
        let _ = fs::remove_file(&self.path);
    }

    fn load_turn(&self) -> Result<Option<Turn>> {
        let text = disk::read_document(&self.path)?;
        let turn = text.map(|text| serde_json::from_str(&text)).transpose();
        turn.with_context(|| format!("cannot parse {}", self.path))
    }

    fn save_turn(&self, turn: &Turn) -> Result<()> {
        disk::write_privately(&self.path, serde_json::to_vec(turn)?)
    }

    /// Begins a turn, unless the prompt in `payload` continues one. Runs no check.
    pub fn handle_prompt(&self, payload: &[u8]) -> Result<()> {
        let previous = self.load_turn().ok().flatten();
        match &previous {
            Some(turn) if !gate_hosts::is_user_prompt(payload, turn.block_marker.as_deref()) => Ok(()),
            _ => self.begin_turn(previous),
        }
    }

    fn begin_turn(&self, previous: Option<Turn>) -> Result<()> {
        let worktree = self.worktree;
        let create_turn = |config, reason: String| Turn {
            config,
            before: Err(reason),
            last_loop: find_last_loop(worktree),
            refusal_count: 0,
            block_marker: None,
        };
        // The timeout is saved first, because the process exits if it expires.
        let mut turn = match read_config(worktree, toml::Table::new()) {
            Ok(config) if config.always_on => create_turn(config, "recording the worktree timed out".into()),
            Err(reason) if previous.is_some() || mentions_always_on(worktree) => {
                return self.save_turn(&create_turn(Config::default(), reason));
            }
            _ => {
                self.remove_file();
                return Ok(());
            }
        };
        self.save_turn(&turn)?;
        if previous.is_none() {
            self.remove_expired_files();
        }
        let snapshot =
            worktree.git.read_worktree_status().and_then(|status| write_snapshot(worktree, status));
        turn.before = snapshot.map_err(|error| format!("{error:#}"));
        self.save_turn(&turn)
    }

    fn remove_expired_files(&self) {
        for path in disk::list_files(&self.path.with_file_name("")).unwrap_or_default() {
            let modified_time = path.metadata().and_then(|metadata| metadata.modified());
            if modified_time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_TURN_AGE)) {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Returns the reply to the turn's stop. If nothing changed, this runs one `git status` and writes nothing.
    /// `is_duplicate` tells whether another hook process answers the same stop.
    pub fn handle_stop(
        &self,
        run_context: &RunContext,
        is_duplicate: impl FnOnce() -> bool,
    ) -> Result<HookReply> {
        let (worktree, git) = (self.worktree, &self.worktree.git);
        let Some(mut turn) = self.load_turn()? else { return Ok(HookReply::Allow) };
        let before = turn.before.as_ref().map_err(|reason| anyhow!("at the prompt, {reason}"))?;
        let status = git.read_worktree_status()?;
        if status.fingerprint == before.fingerprint
            || turn.last_loop != find_last_loop(worktree)
            || is_duplicate()
        {
            return Ok(HookReply::Allow);
        }
        let after = write_snapshot(worktree, status)?;
        let TurnEvaluation { refusal, mut notes } =
            match git.get_tree_id(&after.commit)? == git.get_tree_id(&before.commit)? {
                true => TurnEvaluation::default(),
                false => evaluate_turn(worktree, &turn.config, [&before.commit, &after.commit], run_context)?,
            };
        if let Some(refusal) = refusal.as_ref().filter(|_| turn.refusal_count < turn.config.max_repeats) {
            let reason = format!(
                "gatehouse: this turn broke tests that passed at the user's prompt.\n\n{}",
                refusal.format_faults(MAX_FAULT_BYTES).trim_end()
            );
            turn.refusal_count += 1;
            turn.block_marker = Some(gate_hosts::extract_block_marker(&reason));
            // A refusal that cannot be counted could repeat forever, so this error allows the stop.
            self.save_turn(&turn).with_context(|| refusal.format_notes().join("; "))?;
            return Ok(HookReply::from_refusal(refusal, reason));
        }
        if read_config(worktree, toml::Table::new())
            .ok()
            .is_none_or(|config| !is_same_policy(&config, &turn.config))
        {
            notes.push("The config changed during the turn, and applies from your next prompt".into());
        }
        let notes: String = notes.iter().map(|note| format!("\n- {note}")).collect();
        let reply = match refusal {
            Some(refusal) => HookReply::Released(format!(
                "gatehouse: tests that passed at your prompt are still broken, after {} refused stops.\n- {}{notes}",
                turn.refusal_count,
                refusal.format_notes().join("\n- ")
            )),
            None if notes.is_empty() => HookReply::Allow,
            None => HookReply::Notice(format!("gatehouse: this turn needs your attention.{notes}")),
        };
        // A host may continue without a prompt, and this change must not be reported twice.
        let _ = self.save_turn(&Turn { before: Ok(after), refusal_count: 0, block_marker: None, ..turn });
        Ok(reply)
    }
}

/// Returns the reply to a stop that could not be evaluated. With no loop, an error never blocks.
pub fn build_unchecked_reply(error: &anyhow::Error) -> HookReply {
    let reason = to_single_line(&format!("{error:#}"), 2000);
    HookReply::Released(format!("gatehouse: `always_on` could not check this turn: {reason}"))
}

fn is_same_policy(left: &Config, right: &Config) -> bool {
    (left.always_on, &left.checks) == (right.always_on, &right.checks)
}

fn mentions_always_on(worktree: &Worktree) -> bool {
    let text = disk::read_document(&worktree.layout.root.join(CONFIG_FILE_NAME));
    text.ok().flatten().is_some_and(|text| text.contains("always_on"))
}

fn find_last_loop(worktree: &Worktree) -> Option<String> {
    match worktree.store.load_state() {
        LoadResult::Valid(state) => Some(state.id),
        _ => None,
    }
}

/// Omits the untracked files that are large, and the dependencies and caches that git does not ignore.
fn write_snapshot(worktree: &Worktree, status: WorktreeStatus) -> Result<Snapshot> {
    let root = worktree.layout.root.as_std_path();
    let mut is_output_by_directory: HashMap<PathBuf, bool> = HashMap::new();
    let is_included = |path: &Path| {
        let is_output_directory = |parent: &Path| {
            *is_output_by_directory
                .entry(parent.to_owned())
                .or_insert_with(|| is_tool_output(&root.join(parent)))
        };
        let is_small = |metadata: fs::Metadata| metadata.len() <= MAX_UNTRACKED_FILE_BYTES;
        !list_parents(path).any(is_output_directory)
            && !is_tool_output(&root.join(path))
            && root.join(path).symlink_metadata().is_ok_and(is_small)
    };
    let fingerprint = status.fingerprint.clone();
    Ok(Snapshot { fingerprint, commit: worktree.git.write_snapshot(status, is_included)? })
}

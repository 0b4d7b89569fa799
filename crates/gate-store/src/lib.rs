//! Stores a loop's state. The ledger is authoritative, `state.json` is a snapshot of its replay, and the
//! anchor is a file outside the repository that records the ledger's last entry.

mod anchor;
mod append;
mod block_count;
mod cancellation;
mod deliveries;
mod draft;
mod files;
mod frozen;
mod git_link;
mod ledger_links;
mod lines;
mod load;
mod lock;
mod loop_data;
mod loop_history;
pub mod records;
mod recovery;
pub mod report_texts;
pub mod rule_denials;

use std::cell::RefCell;

use camino::Utf8PathBuf;
use gate_core::digest::Digest;
use gate_core::facts::StoreDamage;
use gate_core::layout::WorktreeLayout;
use gate_core::ledger::HashChain;
use gate_core::state::LoopState;
use gate_text::plan::Plan;

pub use self::anchor::FileStamp;
pub use self::draft::EntryDraft;
pub use self::files::LEDGER_FILE_NAME;
pub use self::git_link::find_layout;
pub use self::ledger_links::{LedgerLink, list_ledger_links};
pub use self::lines::LedgerLines;
pub use self::lock::{LOCK_TOKEN_VARIABLE, WorkLock};
pub use self::loop_history::{LoopHistory, list_ledger_paths, replay_state};

/// The store directory of one worktree.
pub struct LoopStore {
    layout: WorktreeLayout,
    /// Written to the store while a loop is active. The wiring runs it if a hook executable fails.
    failsafe_script: &'static str,
    /// The parsed plan and its digest, cached because one stop reads the plan several times.
    cached_plan: RefCell<Option<(Digest, Plan)>>,
}

impl LoopStore {
    pub fn new(layout: WorktreeLayout, failsafe_script: &'static str) -> Self {
        Self { layout, failsafe_script, cached_plan: RefCell::default() }
    }
}

#[derive(Debug)]
pub enum LoadResult {
    /// No loop is active, and no ended loop has a readable state.
    Empty,
    /// The state of an active or ended loop that passed the integrity checks.
    Valid(Box<LoopState>),
    /// The store failed an integrity check while a loop was active.
    Damaged(StoreDamage),
}

impl LoadResult {
    /// Returns whether the hooks must evaluate gates, which includes the case of a damaged store.
    pub fn has_active_loop(&self) -> bool {
        match self {
            Self::Empty => false,
            Self::Valid(state) => state.is_active(),
            Self::Damaged(_) => true,
        }
    }
}

/// Store contents that passed the integrity checks.
#[derive(Default)]
struct VerifiedStore {
    state: Option<LoopState>,
    chain: HashChain,
    /// The size in bytes of the ledger's complete lines.
    ledger_length: u64,
    anchor_directory: Utf8PathBuf,
}

impl VerifiedStore {
    fn get_loop_id(&self) -> String {
        self.state.as_ref().map(|state| state.id.clone()).unwrap_or_default()
    }
}

/// Returns a new id of the form `YYYYMMDD-HHMMSS-xxxxxx`: the UTC time and six random hex digits.
pub fn generate_loop_id() -> String {
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    format!("{}-{:06x}", time.replace(['-', ':', 'Z'], "").replace('T', "-"), fastrand::u32(..1 << 24))
}

/// Returns a time within one second after [`generate_loop_id`] returned `id`.
pub fn parse_start_time(id: &str) -> Option<std::time::SystemTime> {
    let [year, month, day, hour, minute, second] =
        [0..4, 4..6, 6..8, 9..11, 11..13, 13..15].map(|range| id.get(range));
    let timestamp = format!("{}-{}-{}T{}:{}:{}Z", year?, month?, day?, hour?, minute?, second?);
    Some(humantime::parse_rfc3339(&timestamp).ok()? + std::time::Duration::from_secs(1))
}

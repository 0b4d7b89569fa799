//! Reads entries from a worktree's store, a ledger file or a repository's loops.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;

use anyhow::{Context, Result, anyhow, bail};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::facts::DamageKind;
use gate_core::ledger::LedgerEntry;
use gate_core::machine;
use gate_core::record::{OPEN_LOOP_REF_PREFIX, RECORD_REF_PREFIX, parse_loop_id};
use gate_git::GitRepository;
use gate_loop::Worktree;
use gate_store::records::{list_record_names, list_ref_names};
use gate_store::{
    LEDGER_FILE_NAME, LedgerLines, LoadResult, LoopHistory, list_ledger_links, list_ledger_paths,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::chain::{ChainVerifier, VerifiedEntry};
use crate::repositories::NamedRepository;

pub enum EntrySource {
    Store(Box<Worktree>),
    Ledger(Utf8PathBuf),
    /// The ledger of a linked worktree that was removed from `repository_name`.
    RemovedWorktree {
        ledger: Utf8PathBuf,
        repository_name: String,
    },
    /// The records and the open loops of a repository.
    Repository(NamedRepository),
}

/// A repository, ref or ledger that was skipped.
#[derive(Serialize, JsonSchema)]
pub struct SourceProblem {
    pub repository: String,
    #[serde(rename = "ref")]
    pub ref_name: Option<String>,
    pub message: String,
}

type EntryVisitor<'a> = &'a mut dyn FnMut(&VerifiedEntry) -> Result<()>;

impl EntrySource {
    /// Selects the store of `worktree`, or its repository if no loop has run there, as in a fresh clone. The
    /// main worktree also has the ledgers of removed worktrees.
    pub fn list_for_worktree(worktree: Worktree) -> Result<Vec<Self>> {
        let (layout, repository) = (&worktree.layout, NamedRepository::from_path(&worktree.layout.root));
        let mut sources = Vec::new();
        if layout.git_dir == layout.common_dir {
            let links =
                list_ledger_links(&layout.common_dir)?.into_iter().filter(|link| link.is_worktree_removed);
            sources.extend(links.map(|link| Self::RemovedWorktree {
                ledger: link.path,
                repository_name: repository.name.clone(),
            }));
        }
        let has_ledger = worktree.store.get_path(LEDGER_FILE_NAME).exists()
            || worktree.store.load_state().has_active_loop();
        sources.push(if has_ledger { Self::Store(Box::new(worktree)) } else { Self::Repository(repository) });
        Ok(sources)
    }

    /// Returns `None` for a ledger file.
    pub fn get_repository(&self) -> Option<NamedRepository> {
        match self {
            Self::Store(worktree) => Some(NamedRepository::from_path(&worktree.layout.root)),
            Self::Repository(repository) => Some(repository.clone()),
            Self::Ledger(_) | Self::RemovedWorktree { .. } => None,
        }
    }
}

impl SourceProblem {
    pub(crate) fn new(repository: &str, ref_name: Option<String>, error: &anyhow::Error) -> Self {
        let message = match &ref_name {
            Some(ref_name) => format!("{ref_name} is broken: {error:#}"),
            None => format!("{error:#}"),
        };
        Self { repository: repository.into(), ref_name, message }
    }
}

/// Where the longest known copy of an open loop is.
struct OpenLoopLocation<'a> {
    repository: &'a NamedRepository,
    /// `None` for the loop's ref.
    ledger: Option<Utf8PathBuf>,
    entry_count: usize,
}

/// Visits each loop once, although several clones can contain it at different stages.
#[derive(Default)]
struct RepositoryScanner<'a> {
    visited_records: HashSet<String>,
    recorded_loop_ids: HashSet<String>,
    removed_worktree_loop_ids: HashSet<String>,
    /// Visited last, because any later repository may have the loop's record.
    open_loops: BTreeMap<String, OpenLoopLocation<'a>>,
    problems: Vec<SourceProblem>,
}

/// Calls `visitor` for each entry of `sources`. An invalid entry in a store or a ledger file is an error. Any
/// other invalid input is skipped and returned.
pub(crate) fn scan_sources(sources: &[EntrySource], visitor: EntryVisitor) -> Result<Vec<SourceProblem>> {
    let mut scanner = RepositoryScanner::default();
    for source in sources {
        match source {
            EntrySource::Store(worktree) => scan_store(worktree, visitor)?,
            EntrySource::Ledger(path) => drop(scan_ledger(path, path.as_str(), visitor)?),
            EntrySource::RemovedWorktree { ledger, repository_name } => {
                scanner.scan_removed_worktree(ledger, repository_name, visitor)?
            }
            EntrySource::Repository(repository) => scanner.scan_repository(repository, visitor)?,
        }
    }
    scanner.scan_open_loops(visitor)?;
    Ok(scanner.problems)
}

/// Scans the ledger of `worktree` and compares it with the anchor, because a hash chain cannot detect
/// truncation.
fn scan_store(worktree: &Worktree, visitor: EntryVisitor) -> Result<()> {
    let (path, load_result) = (worktree.store.get_path(LEDGER_FILE_NAME), worktree.store.load_state());
    let entry_count = scan_ledger(&path, &NamedRepository::from_path(&worktree.layout.root).name, visitor)?;
    match load_result {
        LoadResult::Damaged(damage) if damage.kind == DamageKind::Ledger => bail!("{}", damage.reason),
        LoadResult::Empty if entry_count > 0 => {
            bail!("the last entry of {path} does not match the store's anchor")
        }
        _ => Ok(()),
    }
}

/// Returns the number of entries in the ledger at `path`.
fn scan_ledger(path: &Utf8Path, source_name: &str, visitor: EntryVisitor) -> Result<u64> {
    let file = File::open(path).with_context(|| format!("cannot read {path}"))?;
    let (mut lines, mut verifier) = (LedgerLines::from_file(file), ChainVerifier::default());
    while let Some(line) = lines.read_next_entry().with_context(|| format!("cannot read {path}"))? {
        let entry = verifier.verify_line(source_name, line);
        visitor(&entry.map_err(|reason| anyhow!("{path} is broken at {reason}"))?)?;
    }
    Ok(verifier.chain.seq)
}

fn scan_entries(entries: &[LedgerEntry], source_name: &str, visitor: EntryVisitor) -> Result<()> {
    let mut previous_state = None;
    for entry in entries {
        let state = machine::apply_entry(previous_state, entry).map_err(anyhow::Error::msg)?;
        visitor(&VerifiedEntry::from_entry(entry, source_name, &state))?;
        previous_state = Some(state);
    }
    Ok(())
}

impl<'a> RepositoryScanner<'a> {
    /// Returns the value of `result`, or adds its error to `problems`.
    fn report_error<T>(
        &mut self,
        repository: &str,
        ref_name: Option<String>,
        result: Result<T>,
    ) -> Option<T> {
        result.inspect_err(|error| self.problems.push(SourceProblem::new(repository, ref_name, error))).ok()
    }

    fn scan_removed_worktree(&mut self, ledger: &Utf8Path, name: &str, visitor: EntryVisitor) -> Result<()> {
        let mut loop_ids = HashSet::new();
        let result = scan_ledger(ledger, name, &mut |entry| {
            loop_ids.extend(entry.parsed.map(|entry| entry.loop_id.clone()));
            Ok(())
        });
        if self.report_error(name, None, result).is_some() {
            self.removed_worktree_loop_ids.extend(loop_ids);
            scan_ledger(ledger, name, visitor)?;
        }
        Ok(())
    }

    fn scan_repository(&mut self, repository: &'a NamedRepository, visitor: EntryVisitor) -> Result<()> {
        let git = repository.open_git();
        let listing = git.open_repository().and_then(|handle| Ok((handle, list_record_names(handle)?)));
        let Some((handle, mut names)) = self.report_error(&repository.name, None, listing) else {
            return Ok(());
        };
        // libgit2 omits a ref whose file is corrupt, which would hide a record without a report.
        let ref_files = git
            .get_layout()
            .common_dir
            .join(RECORD_REF_PREFIX)
            .read_dir_utf8()
            .into_iter()
            .flatten()
            .flatten();
        let ref_files =
            ref_files.filter(|file| file.path().is_file() && file.path().extension() != Some("lock"));
        names.extend(ref_files.map(|file| file.file_name().to_owned()));
        for name in names {
            if self.visited_records.contains(&name)
                || self.removed_worktree_loop_ids.contains(parse_loop_id(&name))
            {
                continue;
            }
            let (ref_name, result) =
                (format!("{RECORD_REF_PREFIX}{name}"), LoopHistory::from_record(handle, &name));
            if let Some(history) = self.report_error(&repository.name, Some(ref_name), result) {
                scan_entries(&history.entries, &repository.name, visitor)?;
                self.visited_records.insert(name);
                self.recorded_loop_ids.insert(history.state.id);
            }
        }
        let result = self.find_open_loops(repository, &git);
        self.report_error(&repository.name, None, result);
        Ok(())
    }

    fn find_open_loops(&mut self, repository: &'a NamedRepository, git: &GitRepository) -> Result<()> {
        let handle = git.open_repository()?;
        for loop_id in list_ref_names(handle, OPEN_LOOP_REF_PREFIX)? {
            if !self.recorded_loop_ids.contains(&loop_id) {
                let result = LoopHistory::from_open_loop_ref(handle, &loop_id);
                let history = self.report_error(
                    &repository.name,
                    Some(format!("{OPEN_LOOP_REF_PREFIX}{loop_id}")),
                    result,
                );
                self.add_open_loop(history, repository, None);
            }
        }
        for path in list_ledger_paths(&git.get_layout().common_dir)? {
            let history = self.report_error(&repository.name, None, LoopHistory::from_open_ledger(&path));
            self.add_open_loop(history.flatten(), repository, Some(path));
        }
        Ok(())
    }

    fn add_open_loop(
        &mut self,
        history: Option<LoopHistory>,
        repository: &'a NamedRepository,
        ledger: Option<Utf8PathBuf>,
    ) {
        let Some(LoopHistory { entries, state }) = history else { return };
        if self.open_loops.get(&state.id).is_none_or(|known| known.entry_count < entries.len()) {
            self.open_loops
                .insert(state.id, OpenLoopLocation { repository, ledger, entry_count: entries.len() });
        }
    }

    fn scan_open_loops(&mut self, visitor: EntryVisitor) -> Result<()> {
        let mut open_loops: Vec<_> = std::mem::take(&mut self.open_loops).into_iter().collect();
        open_loops.retain(|(id, _)| {
            !self.recorded_loop_ids.contains(id) && !self.removed_worktree_loop_ids.contains(id)
        });
        open_loops.sort_by_key(|(_, location)| location.repository.name.clone());
        for group in
            open_loops.chunk_by(|(_, previous), (_, next)| previous.repository.name == next.repository.name)
        {
            let repository = group[0].1.repository;
            let git = repository.open_git();
            for (loop_id, location) in group {
                let result = match &location.ledger {
                    Some(path) => LoopHistory::from_open_ledger(path),
                    None => git
                        .open_repository()
                        .and_then(|handle| LoopHistory::from_open_loop_ref(handle, loop_id))
                        .map(Some),
                };
                if let Some(history) = self.report_error(&repository.name, None, result).flatten() {
                    scan_entries(&history.entries, &repository.name, visitor)?;
                }
            }
        }
        Ok(())
    }
}

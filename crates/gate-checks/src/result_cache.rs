//! Reuses the results of earlier evaluations that had the same inputs.
//!
//! The inputs are the commit, the overlay, the check, the setup, the isolation, the environment variables, the
//! directories on `PATH` and the worktree's dependencies. They omit the rest of the machine, so results expire,
//! and neither a failure of the evaluated commit nor a retry is ever answered from the cache.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use camino::Utf8PathBuf;
use gate_checkout::is_dependency;
use gate_core::checks::CheckResult;
use gate_core::config::{Check, Config, ResultFormat};
use gate_core::digest::Digest;
use gate_core::oracle::is_passing;
use gate_git::GitRepository;
use gate_os::{disk, environment};
use serde::{Deserialize, Serialize};

use crate::{CheckRunner, FileOverlay};

const MAX_AGE: Duration = Duration::from_hours(24);
const MAX_ENTRY_COUNT: usize = 64;
const MAX_FILE_BYTES: u64 = 64 << 20;
/// Variables that a shell changes between two identical commands.
const VOLATILE_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

#[derive(Serialize, Deserialize)]
struct CacheEntry {
    key: Digest,
    time: SystemTime,
    result: CheckResult,
}

pub struct CachingRunner<R> {
    runner: R,
    /// The worktree's cache file, in the state directory, which checks cannot read or write.
    path: Option<Utf8PathBuf>,
    environment_digest: Digest,
    /// Oldest first.
    entries: RefCell<Vec<CacheEntry>>,
    requested_keys: RefCell<HashSet<Digest>>,
    reuses_results: bool,
    hit_count: Cell<usize>,
}

impl<R: CheckRunner> CachingRunner<R> {
    pub fn new(runner: R, git: &GitRepository, config: &Config, reuses_results: bool) -> Result<Self> {
        let name = Digest::compute_short_hash(git.get_layout().git_dir.as_str());
        let path =
            environment::get_state_directory().map(|state| state.join(format!("evaluations/{name}.json")));
        // An unreadable cache is an empty one.
        let content = path.as_ref().and_then(|path| disk::read_file(path, MAX_FILE_BYTES).ok()?);
        let mut entries: Vec<CacheEntry> =
            serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default();
        entries.retain(|entry| entry.time.elapsed().is_ok_and(|age| age < MAX_AGE));
        Ok(Self {
            runner,
            path,
            environment_digest: compute_environment_digest(git, config)?,
            entries: entries.into(),
            requested_keys: RefCell::default(),
            reuses_results,
            hit_count: Cell::new(0),
        })
    }

    /// Writes the cache, if that is possible, and returns the number of results that were reused.
    pub fn save_results(self) -> usize {
        let entries = self.entries.into_inner();
        let newest = &entries[entries.len().saturating_sub(MAX_ENTRY_COUNT)..];
        if let Some((path, content)) = self.path.zip(serde_json::to_vec(newest).ok()) {
            let _ = disk::create_private_directory(&path.with_file_name(""))
                .and_then(|()| disk::write_privately(&path, content));
        }
        self.hit_count.get()
    }

    fn get_result(
        &self,
        check: &Check,
        (commit, overlay): (&str, &FileOverlay),
        is_reusable: impl Fn(&CheckResult) -> bool,
        run_check: impl FnOnce() -> Result<CheckResult>,
    ) -> Result<CheckResult> {
        // A sealed check reads files that are in no commit, and a score may be a measurement of time.
        if check.sealed || check.format == ResultFormat::Score {
            return run_check();
        }
        let key = Digest::from_content(format!("{:?}", (&self.environment_digest, check, commit, overlay)));
        let is_first_request = self.requested_keys.borrow_mut().insert(key.clone());
        let mut entries = self.entries.borrow_mut();
        let cached = entries.iter().find(|entry| entry.key == key && is_reusable(&entry.result));
        if let Some(entry) = cached.filter(|_| self.reuses_results && is_first_request) {
            self.hit_count.set(self.hit_count.get() + 1);
            self.report_progress("Reusing an earlier result");
            return Ok(entry.result.clone());
        }
        let result = run_check()?;
        entries.retain(|entry| entry.key != key);
        if result.broken.is_none() {
            entries.push(CacheEntry { key, time: SystemTime::now(), result: result.clone() });
        }
        Ok(result)
    }
}

impl<R: CheckRunner> CheckRunner for CachingRunner<R> {
    fn run_check(&self, check: &Check, commit: &str) -> Result<CheckResult> {
        let run_check = || self.runner.run_check(check, commit);
        self.get_result(check, (commit, &FileOverlay::new()), |result| is_passing(check, result), run_check)
    }

    fn run_comparison(&self, check: &Check, commit: &str, overlay: &FileOverlay) -> Result<CheckResult> {
        self.get_result(
            check,
            (commit, overlay),
            |_| true,
            || self.runner.run_comparison(check, commit, overlay),
        )
    }

    fn report_progress(&self, message: &str) {
        self.runner.report_progress(message);
    }
}

/// Lists the untracked entries that are installed dependencies, relative to the root.
pub fn list_dependency_paths(git: &GitRepository) -> Result<Vec<Utf8PathBuf>> {
    let output = git.run_command(&["ls-files", "-z", "--others", "--directory"])?;
    let output = String::from_utf8_lossy(&output);
    let paths = output.split_terminator('\0').map(|path| Utf8PathBuf::from(path.trim_end_matches('/')));
    Ok(paths.filter(|path| is_dependency(&git.get_layout().root.join(path))).collect())
}

fn compute_environment_digest(git: &GitRepository, config: &Config) -> Result<Digest> {
    let is_stable =
        |(name, _): &(std::ffi::OsString, _)| VOLATILE_VARIABLES.iter().all(|volatile| name != volatile);
    let mut variables: Vec<_> = std::env::vars_os().filter(is_stable).collect();
    variables.sort();
    let mut text = format!("{:?}", (variables, &config.setup, &config.isolation));
    let mut add_stamp = |path: &Path| {
        let stamp = path.metadata().ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
        write!(text, "{path:?} {stamp:?}")
    };
    add_stamp(&std::env::current_exe()?)?;
    for directory in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        add_stamp(&directory)?;
    }
    for path in list_dependency_paths(git)? {
        let entries =
            ignore::WalkBuilder::new(git.get_layout().root.join(path)).standard_filters(false).build();
        entries.flatten().try_for_each(|entry| add_stamp(entry.path()))?;
    }
    Ok(Digest::from_content(text))
}

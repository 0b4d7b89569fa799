//! Loads a worktree's rules from its config files, through a cache in the store.
//!
//! The cache is valid while each config file has the size, inode and change time that it records. A config
//! that mentions neither `rule` nor `extends` is not parsed, and has no cache.

use std::cell::RefCell;
use std::fs;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::CONFIG_FILE_NAME;
use gate_core::config_layers::{ConfigSource, expand_extends};
use gate_core::layout::WorktreeLayout;
use gate_core::rules::{Rule, RuleIndex, hash_rules, mentions_key};
use gate_core::text::MAX_DOCUMENT_BYTES;
use gate_os::{clock, disk};
use gate_store::FileStamp;
use gate_store::rule_denials::get_log_path;
use serde::{Deserialize, Serialize};

use super::facts::list_wiring_paths;
use crate::Worktree;
use crate::config_files::{DiskSource, get_user_config_path, read_config};

const CACHE_FILE_NAME: &str = "rules.cache";
/// Another version of gatehouse may read the same config differently. Raise the suffix if the encoding changes.
const CACHE_VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");

/// The content of the cache file.
#[derive(Serialize, Deserialize)]
pub(super) struct CompiledConfig<'a> {
    version: &'a str,
    /// Each config file, with no stamp if it does not exist.
    #[serde(borrow)]
    sources: Vec<(&'a str, Option<FileStamp>)>,
    /// The files other than `sources` that the rules depend on, including the targets of symlinks.
    #[serde(borrow)]
    dependencies: Vec<&'a str>,
    pub rules_hash: Option<&'a str>,
    pub encoded_index: &'a [u8],
}

impl<'a> CompiledConfig<'a> {
    pub fn decode_config(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes::<Self>(bytes).ok().filter(|config| config.version == CACHE_VERSION)
    }

    pub fn list_guarded_paths(&self) -> Vec<Utf8PathBuf> {
        self.sources
            .iter()
            .map(|source| &source.0)
            .chain(&self.dependencies)
            .map(|path| (*path).into())
            .collect()
    }

    fn is_current(&self, root_paths: &[Utf8PathBuf]) -> bool {
        root_paths.iter().all(|path| self.sources.iter().any(|source| source.0 == path.as_str()))
            && self.sources.iter().all(|(path, stamp)| FileStamp::from_path(Utf8Path::new(path)) == *stamp)
    }
}

pub(super) struct LoadedConfig {
    /// An encoded [`CompiledConfig`].
    pub bytes: Vec<u8>,
    /// The error in a config that has rules. `bytes` then contains the rules of its last valid version.
    pub error: Option<String>,
}

/// Returns `None` if the config has no rules, unless `is_required`. Rewrites a stale cache if it can.
pub(super) fn load_config(worktree: &Worktree, is_required: bool) -> Result<Option<LoadedConfig>> {
    let (layout, cache_path) = (&worktree.layout, worktree.store.get_path(CACHE_FILE_NAME));
    let root_paths: Vec<_> =
        get_user_config_path().into_iter().chain([layout.root.join(CONFIG_FILE_NAME)]).collect();
    let cached_bytes = disk::read_file(&cache_path, u64::MAX).ok().flatten().unwrap_or_default();
    let cached = CompiledConfig::decode_config(&cached_bytes);
    if let Some(has_rules) = cached
        .as_ref()
        .filter(|cached| cached.is_current(&root_paths))
        .map(|cached| cached.rules_hash.is_some())
    {
        return Ok((has_rules || is_required).then_some(LoadedConfig { bytes: cached_bytes, error: None }));
    }
    let had_rules = cached.as_ref().map(|cached| cached.rules_hash.is_some());
    let may_have_rules = |path: &Utf8PathBuf| match read_leniently(path) {
        Some(text) => mentions_key(&text, "rule") || mentions_key(&text, "extends"),
        None => had_rules == Some(true),
    };
    if !is_required && !root_paths.iter().any(may_have_rules) {
        if !cached_bytes.is_empty() {
            let _ = fs::remove_file(&cache_path);
        }
        return Ok(None);
    }

    let start_time = clock::get_time_millis();
    let source_paths = list_source_paths(layout, &root_paths);
    let (rules, error, is_valid) = match read_config(worktree, toml::Table::new()) {
        Ok(config) => (config.rules, None, true),
        Err(error) if hides_rules(&source_paths, had_rules) => {
            let decode_rules =
                |cached: CompiledConfig| RuleIndex::decode_index(cached.encoded_index)?.list_rules();
            (cached.map_or(Ok(Vec::new()), decode_rules)?, Some(error), false)
        }
        Err(_) => (Vec::new(), None, false),
    };
    let stamps: Vec<_> = source_paths.iter().map(|path| FileStamp::from_path(path)).collect();
    let bytes = encode_config(worktree, &rules, &source_paths, &stamps)?;
    if is_valid && stamps.iter().flatten().all(|stamp| stamp.detects_changes_after(start_time)) {
        // Without the cache each call parses the config, which is slower but gives the same result.
        let _ = disk::write_atomically(&cache_path, &bytes);
    }
    Ok((is_required || error.is_some() || !rules.is_empty()).then_some(LoadedConfig { bytes, error }))
}

/// Reads `path` for a search of its keys, even if it is in UTF-16. Returns an empty text if it does not exist,
/// and `None` if it cannot be read.
fn read_leniently(path: &Utf8Path) -> Option<String> {
    let bytes = disk::read_file(path, 16 * MAX_DOCUMENT_BYTES).ok()?.unwrap_or_default();
    let text =
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    Some(if text.contains('\0') { text.replace('\0', "") } else { text })
}

/// Returns whether an invalid config may have rules. If some of its files are unknown or unreadable,
/// `had_rules`, which describes its last valid version, decides.
fn hides_rules(source_paths: &[Utf8PathBuf], had_rules: Option<bool>) -> bool {
    source_paths.iter().any(|path| match read_leniently(path) {
        Some(text) => {
            mentions_key(&text, "rule") || (mentions_key(&text, "extends") && had_rules != Some(false))
        }
        None => had_rules == Some(true),
    })
}

/// Lists `root_paths` and the files that they extend, as far as these can be parsed.
fn list_source_paths(layout: &WorktreeLayout, root_paths: &[Utf8PathBuf]) -> Vec<Utf8PathBuf> {
    struct RecordingSource<'a>(DiskSource<'a>, RefCell<Vec<Utf8PathBuf>>);

    impl ConfigSource for RecordingSource<'_> {
        fn read_text(&self, path: &Utf8Path) -> Result<Option<String>, String> {
            self.1.borrow_mut().push(self.0.0.root.join(self.format_name(path)));
            self.0.read_text(path)
        }

        fn format_name(&self, path: &Utf8Path) -> String {
            self.0.format_name(path)
        }
    }

    let source = RecordingSource(DiskSource(layout), RefCell::default());
    // `read_config` reports the error.
    root_paths.iter().for_each(|path| drop(expand_extends(&source, path)));
    source.1.into_inner()
}

fn encode_config(
    worktree: &Worktree,
    rules: &[Rule],
    source_paths: &[Utf8PathBuf],
    stamps: &[Option<FileStamp>],
) -> Result<Vec<u8>> {
    let layout = &worktree.layout;
    let wiring_paths = list_wiring_paths(worktree);
    let find_target =
        |path: &Utf8PathBuf| Some(disk::resolve_path(path)).filter(|target| target.as_str() != path.as_str());
    let mut dependencies: Vec<_> = source_paths.iter().chain(&wiring_paths).filter_map(find_target).collect();
    dependencies.extend([worktree.store.get_path(CACHE_FILE_NAME), get_log_path(&layout.common_dir)]);
    Ok(postcard::to_stdvec(&CompiledConfig {
        version: CACHE_VERSION,
        sources: source_paths.iter().map(|path| path.as_str()).zip(stamps.iter().copied()).collect(),
        dependencies: dependencies.iter().map(|path| path.as_str()).collect(),
        rules_hash: hash_rules(rules).as_deref(),
        encoded_index: &RuleIndex::encode_rules(rules)?,
    })?)
}

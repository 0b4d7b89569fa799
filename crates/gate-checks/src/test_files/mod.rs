//! Splits a change into its tests and its source, so that either part can be restored from the base.
//!
//! `scope` decides which files are tests, from the base alone wherever the base has them. `splice` separates
//! the two parts of a file that contains both.

mod check_scripts;
mod commit_tree;
mod product_directories;
mod rust_modules;
mod scope;
mod shell_commands;
mod splice;

use std::collections::BTreeMap;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::Check;
use gate_core::facts::FileChange;
use gate_git::GitRepository;
use serde_json::{Value, json};

pub(crate) use self::commit_tree::CommitTree;
use self::scope::{FileRole, TestScope};
pub(crate) use self::splice::list_rust_test_lines;
use self::splice::{MixedDocument, MixedFormat, list_module_declarations};
use crate::{FileOverlay, OverlayEntry};

/// Both overlays apply to the commit under evaluation. A file that mixes tests and source may be in both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChangeSplit {
    /// Restores the tests of the base. Empty if the change touches no test.
    pub original_tests: FileOverlay,
    /// Restores everything else.
    pub original_source: FileOverlay,
    pub changed_test_paths: Vec<Utf8PathBuf>,
    /// Omits documentation and repository metadata.
    pub changed_source_paths: Vec<Utf8PathBuf>,
}

/// A changed file that may contain both tests and source. A side on which it is absent is an empty document.
struct MixedChange {
    change: FileChange,
    format: MixedFormat,
    before: MixedDocument,
    after: MixedDocument,
}

pub fn split_change(git: &GitRepository, checks: &[Check], base: &str, commit: &str) -> Result<ChangeSplit> {
    let changes = git.list_changes(base, commit)?;
    let (base_tree, commit_tree) = (CommitTree::new(git, base), CommitTree::new(git, commit));
    let scope = TestScope::new(&base_tree, &commit_tree, checks, &changes)?;
    let mut builder = SplitBuilder { base, split: ChangeSplit::default() };
    let mut mixed_changes = Vec::new();
    for change in changes {
        match scope.classify_change(&change)? {
            FileRole::Test => builder.add_test(&change, builder.restore_file(&change)),
            FileRole::Source => builder.add_source(&change, builder.restore_file(&change)),
            FileRole::Documentation => {
                builder.split.original_source.insert(change.path.clone(), builder.restore_file(&change));
            }
            FileRole::Mixed(format) => {
                let parse_document = |tree: &CommitTree| {
                    let text = tree.read_text(&change.path)?.unwrap_or_default();
                    anyhow::Ok(format.parse_document(&text, scope.get_invocations()))
                };
                let before = if format == MixedFormat::PackageJson && change.before.is_none() {
                    let text = create_original_package(&base_tree, &commit_tree, &change.path)?;
                    format.parse_document(&text, scope.get_invocations())
                } else {
                    parse_document(&base_tree)?
                };
                match (before, parse_document(&commit_tree)?) {
                    (Some(before), Some(after)) => {
                        mixed_changes.push(MixedChange { change, format, before, after });
                    }
                    // A file that no longer parses could hide any edit of its tests.
                    (Some(before), None) if before.has_tests() => {
                        builder.add_test(&change, builder.restore_file(&change));
                        builder.add_source(&change, builder.restore_file(&change));
                    }
                    _ => builder.add_source(&change, builder.restore_file(&change)),
                }
            }
        }
    }
    let origins = find_test_origins(&mixed_changes);
    for mixed in &mixed_changes {
        let has_moved_tests = origins.values().any(|origin| origin.change.path == mixed.change.path);
        let original_tests = match origins.get(mixed.change.path.as_path()) {
            Some(origin) => &origin.before,
            None if has_moved_tests => &mixed.after,
            None => &mixed.before,
        };
        builder.add_mixed(mixed, original_tests);
    }
    let unmoved_changes = mixed_changes.iter().filter(|mixed| !origins.contains_key(&*mixed.change.path));
    builder.declare_new_test_modules(&unmoved_changes.collect::<Vec<_>>(), &commit_tree)?;
    builder.split.changed_test_paths.sort();
    builder.split.changed_source_paths.sort();
    Ok(builder.split)
}

/// Returns the stand-in for the original of a new `package.json`, without whose `test` script a workspace
/// command would fail. A new package has no original tests, and an existing directory needs the new scripts.
fn create_original_package(base: &CommitTree, commit: &CommitTree, path: &Utf8Path) -> Result<String> {
    let manifest: Value =
        serde_json::from_str(&commit.read_text(path)?.unwrap_or_default()).unwrap_or_default();
    let is_new_package = base.list_children(commit_tree::get_parent(path))?.is_empty();
    let scripts = manifest["scripts"].as_object().into_iter().flatten();
    let scripts = scripts
        .map(|(name, script)| (name.clone(), if is_new_package { json!("true") } else { script.clone() }));
    Ok(json!({"scripts": Value::Object(scripts.collect())}).to_string())
}

/// Maps each Rust file that received the inline tests of another file to that file, which has none left.
/// The original tests are restored where they now are, because they may need private items that moved too.
fn find_test_origins(changes: &[MixedChange]) -> BTreeMap<&Utf8Path, &MixedChange> {
    let filter_changes = |had_tests: bool| {
        changes.iter().filter(move |mixed| {
            mixed.format == MixedFormat::Rust
                && mixed.before.get_test_names().is_empty() != had_tests
                && mixed.after.get_test_names().is_empty() == had_tests
        })
    };
    let mut origins = BTreeMap::new();
    for origin in filter_changes(true) {
        let names = origin.before.get_test_names();
        let count_shared = |mixed: &&MixedChange| mixed.after.get_test_names().intersection(names).count();
        let candidates = filter_changes(false).filter(|mixed| !origins.contains_key(&*mixed.change.path));
        let destination =
            candidates.max_by_key(count_shared).filter(|mixed| count_shared(mixed) * 2 > names.len());
        origins.extend(destination.map(|mixed| (mixed.change.path.as_path(), origin)));
    }
    origins
}

struct SplitBuilder<'a> {
    base: &'a str,
    split: ChangeSplit,
}

impl SplitBuilder<'_> {
    fn restore_file(&self, change: &FileChange) -> OverlayEntry {
        change.before.as_ref().map_or(OverlayEntry::Removed, |_| OverlayEntry::FromCommit(self.base.into()))
    }

    fn add_test(&mut self, change: &FileChange, entry: OverlayEntry) {
        self.split.changed_test_paths.push(change.path.clone());
        self.split.original_tests.insert(change.path.clone(), entry);
    }

    fn add_source(&mut self, change: &FileChange, entry: OverlayEntry) {
        self.split.changed_source_paths.push(change.path.clone());
        self.split.original_source.insert(change.path.clone(), entry);
    }

    /// Declares each new Rust module that has tests in the original source, where they would otherwise not run.
    fn declare_new_test_modules(&mut self, changes: &[&MixedChange], commit: &CommitTree) -> Result<()> {
        let has_new_tests =
            |mixed: &&MixedChange| mixed.change.before.is_none() && !mixed.after.get_test_names().is_empty();
        let new_modules: Vec<_> =
            changes.iter().copied().filter(has_new_tests).map(|mixed| &mixed.change.path).collect();
        let may_declare =
            |mixed: &&MixedChange| mixed.format == MixedFormat::Rust && mixed.change.before.is_some();
        for MixedChange { change, before, after, .. } in
            changes.iter().copied().filter(may_declare).filter(|_| !new_modules.is_empty())
        {
            let mut items = String::new();
            for declaration in
                list_module_declarations(&change.path, &commit.read_text(&change.path)?.unwrap_or_default())
            {
                let paths = [declaration.path.clone(), declaration.path.with_extension("").join("mod.rs")];
                let path = paths.iter().find(|path| !declaration.is_test && new_modules.contains(path));
                if let Some(path) =
                    path.and_then(|path| path.strip_prefix(commit_tree::get_parent(&change.path)).ok())
                {
                    let name = declaration.path.file_stem().unwrap_or_default();
                    items += &format!("#[cfg(test)]\n#[path = {path:?}]\nmod r#{name};\n");
                }
            }
            if !items.is_empty() {
                let content = before.graft_tests(after) + &items;
                self.split.original_source.insert(change.path.clone(), OverlayEntry::Content(content.into()));
            }
        }
        Ok(())
    }

    /// `original_tests` is the document whose tests the file has in the original-tests run.
    fn add_mixed(&mut self, mixed: &MixedChange, original_tests: &MixedDocument) {
        let MixedChange { change, format, before, after } = mixed;
        let restored = self.restore_file(change);
        let graft_tests = |host: &MixedDocument, donor| OverlayEntry::Content(host.graft_tests(donor).into());
        let is_removed_module = change.after.is_none() && !format.can_contain_only_tests();
        if is_removed_module || after.has_same_tests(original_tests) {
            self.add_source(change, restored);
        } else if after.has_same_source(before) && std::ptr::eq(before, original_tests) {
            // A module declaration in another file may need a new Rust file to exist.
            let is_new_module = change.before.is_none() && !format.can_contain_only_tests();
            self.add_test(change, if is_new_module { graft_tests(after, before) } else { restored });
        } else {
            self.add_test(change, graft_tests(after, original_tests));
            let is_new_manifest = change.before.is_none() && *format != MixedFormat::Rust;
            let is_removed = is_new_manifest && !format.can_contain_only_tests();
            self.add_source(change, if is_removed { restored } else { graft_tests(before, after) });
        }
    }
}

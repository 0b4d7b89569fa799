//! Selects the worktree's untracked entries that the checkout receives, and snapshots them.
//!
//! Dependencies and ignored data are inputs. Build output and untracked source code are not: with them
//! a check could pass on a commit that fails in a fresh clone.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::digest::Digest;
use gate_core::globs::{matches_path, strip_root_prefix};
use gate_core::layout::LOOP_DIRECTORY;
use gate_core::text::contains_word;
use gate_git::{GitRepository, find_blocking_parent, is_repository, split_records};

use crate::copying::{Relocation, TreeCopier, walk_entry};
use crate::entry_kinds::{EntryKind, classify_entry, is_code_file, may_be_source};
use crate::{InputCapture, SnapshotSet, SnapshotStore, python};

/// Data that exceeds these totals is linked read-only instead of copied. Dependencies have no limit.
const MAX_DATA_BYTES: u64 = 256 << 20;
const MAX_DATA_ENTRIES: usize = 20_000;
/// A directory is linked whole if splitting it would give this many inputs.
const MAX_SPLIT_ENTRIES: usize = 300;

#[derive(Clone, Copy, PartialEq)]
pub enum InputScope {
    /// Only the entries that `copy_globs` match, which are added to the existing capture.
    Requested,
    /// Only dependencies, for a worktree whose other files may be part of the work under evaluation.
    Dependencies,
    /// Also the ignored data that has not changed since this time.
    IgnoredData(SystemTime),
    /// Also untracked source code and build output.
    Everything,
}

pub struct CaptureRequest<'a> {
    /// A later capture with the same name replaces this one.
    pub name: &'a str,
    pub scope: InputScope,
    /// The globs of `isolation.copy`.
    pub copy_globs: &'a [String],
    /// The absolute paths of the sealed files.
    pub excluded_paths: &'a [Utf8PathBuf],
    /// The setup key that the worktree's dependencies satisfy, if it has any.
    pub installed_key: Option<Digest>,
}

/// Lists the outermost untracked entries of the worktree and its submodules. `options` are for `git ls-files`.
pub(crate) fn list_untracked(git: &GitRepository, options: &[&str]) -> Result<BTreeSet<Utf8PathBuf>> {
    let stdout = git.run_command(&[&["ls-files", "-z", "--others", "--directory"], options].concat())?;
    let names = split_records(&stdout).filter_map(|record| str::from_utf8(record).ok());
    let mut paths: BTreeSet<_> = names.map(|name| Utf8PathBuf::from(name.trim_end_matches('/'))).collect();
    paths.retain(|path| !path.starts_with(LOOP_DIRECTORY));
    for (directory, submodule) in git.list_initialized_submodules()? {
        paths.extend(list_untracked(&submodule, options)?.into_iter().map(|path| directory.join(path)));
    }
    Ok(paths)
}

pub(crate) fn get_change_time(metadata: &std::fs::Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32)
}

/// A summary of an entry's first [`MAX_DATA_ENTRIES`] files.
pub(crate) struct EntrySurvey {
    bytes: u64,
    count: usize,
    has_code: bool,
    is_readable: bool,
    change_time: SystemTime,
}

impl EntrySurvey {
    pub(crate) fn from_path(path: &Utf8Path) -> Self {
        let mut survey = Self {
            bytes: 0,
            count: 0,
            has_code: false,
            is_readable: true,
            change_time: SystemTime::UNIX_EPOCH,
        };
        for entry in walk_entry(path.as_std_path(), &[]).take(MAX_DATA_ENTRIES + 1) {
            let Ok((metadata, entry)) = entry.and_then(|entry| Ok((entry.metadata()?, entry))) else {
                survey.is_readable = false;
                continue;
            };
            let is_readable = || rustix::fs::access(entry.path(), rustix::fs::Access::READ_OK).is_ok();
            survey.count += 1;
            survey.bytes += metadata.len();
            survey.has_code |= !metadata.is_dir() && is_code_file(entry.path());
            survey.is_readable &= metadata.is_symlink() || is_readable();
            survey.change_time = survey.change_time.max(get_change_time(&metadata));
        }
        survey
    }

    pub(crate) fn is_copyable(&self) -> bool {
        self.is_readable && self.bytes <= MAX_DATA_BYTES && self.count <= MAX_DATA_ENTRIES
    }
}

/// Whether a `.gitignore` in a parent of the file `path` contains its name. Such a file is usually a local
/// configuration, whereas one that a pattern matches is usually generated or ignored by accident.
fn is_ignored_by_name(root: &Utf8Path, path: &Utf8Path) -> bool {
    let read_rules =
        |directory: &Utf8Path| std::fs::read_to_string(root.join(directory).join(".gitignore")).ok();
    root.join(path).is_file()
        && path
            .ancestors()
            .filter_map(read_rules)
            .any(|rules| contains_word(&rules, path.file_name().unwrap_or_default()))
}

/// The size of the data that is already selected for copying.
#[derive(Default)]
struct DataBudget {
    bytes: u64,
    count: usize,
}

impl DataBudget {
    /// Adds `path` to `inputs`, as a copy if it fits. A directory that does not is split into its children,
    /// because a link to the whole would also show the files that the builder adds to it.
    fn add_data(
        &mut self,
        root: &Utf8Path,
        path: Utf8PathBuf,
        survey: EntrySurvey,
        inputs: &mut Vec<(Utf8PathBuf, bool)>,
    ) {
        let total =
            EntrySurvey { bytes: self.bytes + survey.bytes, count: self.count + survey.count, ..survey };
        if total.is_copyable() {
            (self.bytes, self.count) = (total.bytes, total.count);
            return inputs.push((path, true));
        }
        let entries = root.join(&path).read_dir_utf8().ok().filter(|_| !root.join(&path).is_symlink());
        let children: Vec<_> = entries.into_iter().flatten().flatten().take(MAX_SPLIT_ENTRIES).collect();
        if children.is_empty() || inputs.len() + children.len() >= MAX_SPLIT_ENTRIES {
            return inputs.push((path, false));
        }
        for child in children {
            self.add_data(root, path.join(child.file_name()), EntrySurvey::from_path(child.path()), inputs);
        }
    }
}

/// Returns each input, and whether it is copied rather than linked.
fn select_inputs(git: &GitRepository, request: &CaptureRequest) -> Result<Vec<(Utf8PathBuf, bool)>> {
    let root = &git.get_layout().root;
    let mut candidates = list_untracked(git, &[])?;
    let ignored_paths = match candidates.is_empty() {
        true => BTreeSet::new(),
        false => list_untracked(git, &["--ignored", "--exclude-standard"])?,
    };
    let is_untracked = |path: &&Utf8Path| {
        path.ancestors().any(|ancestor| candidates.contains(ancestor))
            && find_blocking_parent(root.as_std_path(), path.as_std_path()).is_none()
            && root.join(path).exists()
    };
    let literal_paths =
        request.copy_globs.iter().map(|glob| Utf8Path::new(strip_root_prefix(glob).trim_end_matches('/')));
    let literal_paths: Vec<_> = literal_paths.filter(is_untracked).map(Utf8Path::to_owned).collect();
    candidates.extend(literal_paths.into_iter().chain(ignored_paths.iter().cloned()));

    let (mut inputs, mut budget, mut last_input) = (Vec::new(), DataBudget::default(), None::<Utf8PathBuf>);
    for path in candidates {
        let absolute_path = root.join(&path);
        let is_in_cache = || {
            let mut parents = path.ancestors().skip(1).filter(|parent| ignored_paths.contains(*parent));
            parents.any(|parent| classify_entry(&root.join(parent)) != EntryKind::Other)
        };
        if last_input.as_ref().is_some_and(|parent| path.starts_with(parent))
            || request.excluded_paths.iter().any(|excluded| absolute_path.starts_with(excluded))
        {
            continue;
        }
        let is_requested = matches_path(request.copy_globs, &path);
        let cutoff_time = match (classify_entry(&absolute_path), request.scope) {
            (_, scope) if !is_requested && (scope == InputScope::Requested || is_in_cache()) => continue,
            (EntryKind::Dependency, scope)
                if absolute_path.exists()
                    && (is_requested
                        || scope == InputScope::Everything
                        || ignored_paths.contains(&path)
                        || !may_be_source(&path)) =>
            {
                last_input = Some(path.clone());
                inputs.push((path, true));
                continue;
            }
            _ if is_requested => None,
            (EntryKind::Other | EntryKind::BuildOutput, InputScope::Everything)
                if !crate::build_cache::is_cargo_target(absolute_path.as_std_path()) =>
            {
                None
            }
            (EntryKind::Other, InputScope::IgnoredData(time)) if ignored_paths.contains(&path) => Some(time),
            _ => continue,
        };
        let survey = EntrySurvey::from_path(&absolute_path);
        let is_program =
            absolute_path.symlink_metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o100 != 0);
        let may_be_work = |cutoff_time| {
            survey.change_time > cutoff_time
                || is_repository(absolute_path.as_std_path())
                || is_program
                || (survey.has_code && !is_ignored_by_name(root, &path))
        };
        if !cutoff_time.is_some_and(may_be_work) {
            last_input = Some(path.clone());
            budget.add_data(root, path, survey, &mut inputs);
        }
    }
    Ok(inputs)
}

impl SnapshotStore {
    /// Snapshots the worktree's inputs. An entry that has not changed since its last snapshot is not copied.
    pub fn capture_inputs(&mut self, git: &GitRepository, request: CaptureRequest) -> Result<InputCapture> {
        let _span = tracing::debug_span!("capture").entered();
        let (root, time) = (&git.get_layout().root, SystemTime::now());
        let (mut entries, mut sources) = (SnapshotSet::new(), Vec::new());
        for (path, is_copied) in select_inputs(git, &request)? {
            let absolute_path = root.join(&path);
            if request.excluded_paths.contains(&absolute_path) {
                continue;
            }
            // Through a symlinked `node_modules`, a workspace package would resolve to its original.
            let source = absolute_path
                .canonicalize_utf8()
                .ok()
                .filter(|_| classify_entry(&absolute_path) == EntryKind::Dependency);
            match is_copied {
                true => sources.push((path, source.unwrap_or(absolute_path))),
                false => drop(entries.insert(path, None)),
            }
        }
        let previous =
            self.find_capture(request.name).filter(|_| request.scope == InputScope::Requested).cloned();
        if previous.is_none() {
            sources.extend(python::find_poetry_environment(root).map(|source| (".venv".into(), source)));
        }
        let has_dependencies = sources.iter().any(|(path, source)| {
            source.is_dir()
                && path.extension() != Some("egg-info")
                && classify_entry(source) == EntryKind::Dependency
        });

        let mut all_relocations = Relocation::default();
        for (path, source) in sources {
            let mut relocation = Relocation::default();
            if source != root.join(&path) {
                relocation.0.push((source.clone(), root.join(&path)));
                all_relocations.0.extend(relocation.0.clone());
                // The entry may be shared with another worktree, whose source its editable installs name.
                let is_other_worktree =
                    |parent: &&Utf8Path| !root.starts_with(parent) && is_repository(Path::new(parent));
                let other_root = source.ancestors().nth(path.components().count()).filter(is_other_worktree);
                relocation.0.extend(other_root.map(|other_root| (other_root.to_owned(), root.clone())));
            }
            let copier = TreeCopier {
                relocation: &relocation,
                excluded_paths: request.excluded_paths,
                preserves_times: true,
            };
            let id = self.save_entry(&root.join(&path), &source, &copier);
            entries.insert(
                path.clone(),
                Some(id.with_context(|| format!("cannot copy `{path}` for the checks"))?),
            );
        }
        let capture = match previous {
            Some(mut previous) => {
                previous.entries.retain(|path, _| !entries.keys().any(|new_path| path.starts_with(new_path)));
                previous.entries.extend(entries);
                previous
            }
            None => InputCapture {
                entries,
                time,
                installed_key: request.installed_key.filter(|_| has_dependencies),
                relocation: all_relocations,
                python_paths: python::list_imported_directories(root),
            },
        };
        self.add_capture(request.name, capture.clone())?;
        Ok(capture)
    }
}

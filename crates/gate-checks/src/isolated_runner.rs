//! Runs checks in the private checkout and in the sandbox, for the loop, `verify` and `evaluate`.

mod diagnosis;
mod workspace;
mod worktree_access;

use std::cell::RefCell;
use std::time::SystemTime;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_checkout::{CheckoutDirectory, FileOverlay, OverlayEntry, is_dependency};
use gate_core::checks::CheckResult;
use gate_core::config::{Check, Config};
use gate_core::isolation::IsolationMode;
use gate_git::GitRepository;
use gate_os::{disk, environment};

pub use self::diagnosis::format_path_list;
use self::workspace::CheckWorkspace;
use crate::confinement::{ConfinementRequest, build_check_environment};
use crate::{CheckRunner, RunContext, run_check};

/// Selects the dependencies and other untracked files that the checkout receives from the worktree.
#[derive(Clone, Copy, PartialEq)]
pub enum InputSource {
    /// The user is starting a loop. The worktree's inputs are captured for that loop.
    LoopStart,
    /// The inputs that the loop captured. If there are none, those that predate `start_time` are captured.
    ActiveLoop { start_time: SystemTime },
    /// The worktree may contain work that is under evaluation, so only its dependencies are copied, and
    /// `setup` always installs over them.
    Untrusted,
}

pub struct RunnerOptions<'a> {
    pub git: &'a GitRepository,
    /// Supplies `setup`, `isolation` and the sealed files.
    pub config: &'a Config,
    /// The directory of the loop's anchor. `None` selects the one that the environment specifies.
    pub state_directory: Option<&'a Utf8Path>,
    pub inputs: InputSource,
    /// Receives the logs of the evaluated commit. With `None` they are deleted after each run.
    pub log_directory: Option<Utf8PathBuf>,
    /// For `gatehouse check`, the worktree's uncommitted files, which are checked with the commit.
    pub uncommitted_changes: Option<FileOverlay>,
    pub run_context: &'a RunContext<'a>,
}

/// Locks the checkout from its first use until the runner is dropped.
pub struct IsolatedRunner<'a> {
    options: RunnerOptions<'a>,
    workspace: RefCell<Option<CheckWorkspace<'a>>>,
}

/// The variations between the runs of a check.
#[derive(Clone, Copy, Default)]
struct RunVariant<'a> {
    overlay: Option<&'a FileOverlay>,
    /// Whether this run judges the commit, rather than serving as a comparison.
    is_primary: bool,
    is_setup: bool,
    reveals_worktree: bool,
}

/// Returns the resolved paths of the sealed files of `checks`.
pub fn list_sealed_paths<'a>(
    root: &Utf8Path,
    checks: impl IntoIterator<Item = &'a Check>,
) -> Vec<Utf8PathBuf> {
    let expand_home = |file: &str| {
        Some(Utf8PathBuf::from(environment::read_variable("HOME")?).join(file.strip_prefix("~/")?))
    };
    let files = checks.into_iter().flat_map(|check| &check.files);
    files.map(|file| disk::resolve_path(&expand_home(file).unwrap_or_else(|| root.join(file)))).collect()
}

impl<'a> IsolatedRunner<'a> {
    pub fn new(options: RunnerOptions<'a>) -> Self {
        Self { options, workspace: RefCell::new(None) }
    }

    /// Creates the runner for a commit that is judged outside a loop, as by `verify` and `evaluate`.
    pub fn without_loop(git: &'a GitRepository, config: &'a Config, run_context: &'a RunContext<'a>) -> Self {
        Self::new(RunnerOptions {
            git,
            config,
            state_directory: None,
            inputs: InputSource::Untrusted,
            log_directory: None,
            uncommitted_changes: None,
            run_context,
        })
    }

    /// Discards the inputs that an earlier loop captured.
    pub fn discard_inputs(&self) -> Result<()> {
        workspace::discard_loop_capture(&self.options)
    }

    /// Replaces the captured entries that `isolation.copy` matches with the worktree's current ones.
    pub fn recapture_requested_inputs(&self) -> Result<()> {
        match self.options.config.isolation.copy.is_empty() {
            true => Ok(()),
            false => self.with_workspace(|workspace| workspace.recapture_requested_inputs(&self.options)),
        }
    }

    /// Lists the worktree's untracked entries of which the checkout has a copy, relative to the root.
    pub fn list_captured_paths(&self) -> Result<Vec<Utf8PathBuf>> {
        self.with_workspace(|workspace| Ok(workspace.capture.entries.keys().cloned().collect()))
    }

    /// Lists the captured entries that are not dependencies, and that a clone therefore cannot install.
    pub fn list_captured_data(&self) -> Result<Vec<Utf8PathBuf>> {
        let root = &self.options.git.get_layout().root;
        let mut paths = self.list_captured_paths()?;
        paths.retain(|path| !is_dependency(&root.join(path)));
        Ok(paths)
    }

    fn with_workspace<T>(&self, operation: impl FnOnce(&mut CheckWorkspace<'a>) -> Result<T>) -> Result<T> {
        let mut workspace = self.workspace.borrow_mut();
        let opened = workspace.take().map_or_else(|| CheckWorkspace::open_workspace(&self.options), Ok)?;
        operation(workspace.insert(opened))
    }

    fn run_variant(&self, check: &Check, commit: &str, variant: RunVariant) -> Result<CheckResult> {
        let (options, temporary_directory) = (&self.options, tempfile::tempdir()?);
        let layout = options.git.get_layout();
        let log_directory = options.log_directory.as_deref().filter(|_| variant.is_primary);
        let log_name =
            check.name.replace(|character: char| !character.is_alphanumeric() && character != '-', "_");
        let log_path =
            log_directory.unwrap_or(temporary_directory.path().try_into()?).join(log_name + ".log");
        // A sealed or held-out check has no log, so that the builder cannot fit its work to the output.
        let log = (check.gate && !check.sealed).then_some(log_path.as_path());
        let mut result = match variant.is_primary && !check.sealed && options.uses_worktree() {
            true => {
                let environment = build_check_environment(ConfinementRequest {
                    writable: vec![layout.root.clone()],
                    ..options.build_confinement_request(check)
                })?;
                run_check(check, &layout.root, log, options.run_context.get_remaining_time(), &environment)
            }
            false => self.with_workspace(|workspace| {
                workspace.run_in_checkout(options, check, commit, variant, log)
            })?,
        };
        let is_truncated =
            || log_path.metadata().is_ok_and(|file| file.len() > result.excerpt.len() as u64 + 1);
        if log_directory.is_some() && !result.excerpt.is_empty() && is_truncated() {
            result.excerpt.insert_str(0, &format!("(The log is in {})\n", layout.to_display_path(&log_path)));
        }
        if check.sealed {
            result.hash_names();
        }
        Ok(result)
    }
}

impl CheckRunner for IsolatedRunner<'_> {
    fn run_check(&self, check: &Check, commit: &str) -> Result<CheckResult> {
        let overlay = self.options.uncommitted_changes.as_ref();
        self.run_variant(check, commit, RunVariant { overlay, is_primary: true, ..RunVariant::default() })
    }

    fn run_comparison(&self, check: &Check, commit: &str, overlay: &FileOverlay) -> Result<CheckResult> {
        // A run with an overlay varies the change under evaluation, which includes the uncommitted files.
        let mut combined =
            self.options.uncommitted_changes.clone().filter(|_| !overlay.is_empty()).unwrap_or_default();
        combined.extend(overlay.clone());
        self.run_variant(check, commit, RunVariant { overlay: Some(&combined), ..RunVariant::default() })
    }

    fn report_progress(&self, message: &str) {
        (self.options.run_context.report_progress)(message);
    }
}

impl RunnerOptions<'_> {
    /// `verify` and `evaluate` judge a commit that the worktree need not have, so they always use the checkout.
    fn uses_worktree(&self) -> bool {
        self.config.isolation.mode == IsolationMode::Worktree && self.inputs != InputSource::Untrusted
    }

    fn acquire_directory(&self) -> Result<CheckoutDirectory> {
        let (state_directory, timeout) = (self.get_state_directory(), self.run_context.get_remaining_time());
        CheckoutDirectory::acquire_directory(self.git.get_layout(), state_directory.as_deref(), timeout)
    }

    fn get_state_directory(&self) -> Option<Utf8PathBuf> {
        let get_default = || Some(disk::resolve_path(&environment::get_state_directory()?));
        self.state_directory.map(Utf8Path::to_owned).or_else(get_default)
    }

    fn list_all_sealed_paths(&self) -> Vec<Utf8PathBuf> {
        list_sealed_paths(&self.git.get_layout().root, &self.config.checks)
    }

    /// Hides the store, the anchor and the files that are sealed from `check`.
    fn build_confinement_request(&self, check: &Check) -> ConfinementRequest<'_> {
        let layout = self.git.get_layout();
        let own_paths = list_sealed_paths(&layout.root, [check]);
        let mut hidden = self.list_all_sealed_paths();
        hidden.retain(|path| !own_paths.contains(path));
        // Each of the repository's other worktrees may have its own copy of a sealed file.
        let relative_paths: Vec<_> =
            hidden.iter().filter_map(|path| layout.to_project_path(path)).map(Utf8Path::to_owned).collect();
        for root in
            (!relative_paths.is_empty()).then(|| self.git.list_other_worktrees()).into_iter().flatten()
        {
            hidden.extend(relative_paths.iter().map(|path| root.join(path)).filter(|path| path.exists()));
        }
        hidden.extend(self.get_state_directory().into_iter().chain([layout.store_directory.clone()]));
        ConfinementRequest {
            config: &self.config.isolation,
            worktree_root: &layout.root,
            writable: Vec::new(),
            read_only: own_paths,
            hidden,
            variables: Vec::new(),
        }
    }

    /// Removes the files that are sealed from `check`, and adds its own, which may be in no commit.
    fn build_sealed_overlay(&self, check: &Check, commit: &str) -> Result<FileOverlay> {
        let (layout, mut overlay) = (self.git.get_layout(), FileOverlay::new());
        let own_paths = list_sealed_paths(&layout.root, [check]);
        for path in self.list_all_sealed_paths() {
            let Some(relative_path) = layout.to_project_path(&path) else { continue };
            if !own_paths.iter().any(|own_path| path.starts_with(own_path) || own_path.starts_with(&path)) {
                overlay.insert(relative_path.to_owned(), OverlayEntry::Removed);
                continue;
            }
            for file in disk::list_files(&path)? {
                // Outside a loop the worktree may be at any commit, so its committed copy must not prevail.
                let relative_path = file.strip_prefix(&layout.root)?;
                let arguments =
                    ["status", "--porcelain", "--ignored", "--untracked-files=all", "--", file.as_str()];
                let keeps_committed = self.inputs == InputSource::Untrusted
                    && self.git.find_entry_id(commit, relative_path)?.is_some()
                    && self.git.run_command(&arguments)?.is_empty();
                if !keeps_committed {
                    overlay.insert(relative_path.to_owned(), OverlayEntry::CopyOf(disk::resolve_path(&file)));
                }
            }
        }
        Ok(overlay)
    }
}

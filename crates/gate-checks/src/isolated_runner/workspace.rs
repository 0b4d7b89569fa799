//! Prepares the checkout for one run: captures the inputs, runs `setup` if needed, and updates the files.

use std::time::SystemTime;

use anyhow::Result;
use camino::Utf8Path;
use gate_checkout::{
    CaptureRequest, Checkout, CheckoutDirectory, CheckoutOptions, CheckoutRequest, CheckoutSlot,
    InputCapture, InputScope, SnapshotSet, SnapshotStore, is_manifest_file, list_checkout_variables,
};
use gate_core::checks::CheckResult;
use gate_core::config::{Check, ResultFormat};
use gate_core::digest::Digest;
use gate_core::oracle::is_passing;

use super::diagnosis::{describe_failure, format_path_list};
use super::{InputSource, RunVariant, RunnerOptions};
use crate::confinement::build_check_environment;
use crate::{detect_setup, run_check};

/// The names of the captures. `evaluate` must not replace the one that a loop took at its start.
const LOOP_CAPTURE: &str = "loop";
const CURRENT_CAPTURE: &str = "current";
pub const SETUP_FAILURE_PREFIX: &str = "the setup ";

pub struct CheckWorkspace<'a> {
    store: SnapshotStore,
    pub capture: InputCapture,
    open_checkout: Checkout<'a>,
    sealed_checkout: Checkout<'a>,
    directory: CheckoutDirectory,
}

impl RunnerOptions<'_> {
    /// In the worktree, the builder installs the dependencies.
    fn get_setup(&self) -> Option<&str> {
        self.config.setup.as_deref().filter(|setup| !setup.trim().is_empty() && !self.uses_worktree())
    }

    fn capture_inputs(
        &self,
        directory: &CheckoutDirectory,
        store: &mut SnapshotStore,
    ) -> Result<InputCapture> {
        // Inside a host's sandbox `check` may have no network, and relies on what the builder has installed.
        let is_sandboxed_check = directory.is_temporary && self.uncommitted_changes.is_some();
        let (name, scope) = match self.inputs {
            _ if self.uses_worktree() => (CURRENT_CAPTURE, InputScope::Everything),
            InputSource::LoopStart => (LOOP_CAPTURE, InputScope::IgnoredData(SystemTime::now())),
            InputSource::ActiveLoop { start_time } if is_sandboxed_check => {
                (CURRENT_CAPTURE, InputScope::IgnoredData(start_time))
            }
            InputSource::ActiveLoop { start_time } => match store.find_capture(LOOP_CAPTURE) {
                Some(capture) => return Ok(capture.clone()),
                None => (LOOP_CAPTURE, InputScope::IgnoredData(start_time)),
            },
            InputSource::Untrusted => (CURRENT_CAPTURE, InputScope::Dependencies),
        };
        // A detected command only installs packages, which the user has done. Any other may do more.
        let is_installed = |setup: &&str| {
            is_sandboxed_check
                || (self.inputs == InputSource::LoopStart
                    && detect_setup(&self.git.get_layout().root).as_deref() == Some(setup))
        };
        let installed_key = (self.get_setup().filter(is_installed))
            .map(|setup| SnapshotStore::compute_setup_key(self.git, &self.git.read_head_commit()?, setup))
            .transpose()?;
        directory.remove_orphans();
        let (copy_globs, excluded_paths) = (&self.config.isolation.copy, &self.list_all_sealed_paths());
        store.capture_inputs(
            self.git,
            CaptureRequest { name, scope, copy_globs, excluded_paths, installed_key },
        )
    }

    /// Whether `commit` contains a sealed file, which a check could then read from git's objects.
    fn has_committed_sealed_files(&self, commit: &str) -> bool {
        let (layout, paths) = (self.git.get_layout(), self.list_all_sealed_paths());
        let mut project_paths = paths.iter().filter_map(|path| layout.to_project_path(path));
        project_paths.any(|path| !self.git.find_entry_id(commit, path).is_ok_and(|entry| entry.is_none()))
    }
}

pub fn discard_loop_capture(options: &RunnerOptions) -> Result<()> {
    SnapshotStore::open_store(&options.acquire_directory()?).remove_capture(LOOP_CAPTURE)
}

/// Runs `check` in `checkout`, which must be up to date, with the worktree hidden.
fn run_confined(
    options: &RunnerOptions,
    (checkout, capture, directory): (&Checkout, &InputCapture, &CheckoutDirectory),
    check: &Check,
    variant: RunVariant,
    log_path: Option<&Utf8Path>,
) -> Result<CheckResult> {
    let (layout, mut request) = (options.git.get_layout(), options.build_confinement_request(check));
    request.writable.extend([checkout.get_root().to_owned(), checkout.get_cache_directory()]);
    request.hidden.extend([directory.path.clone(), layout.git_dir.clone(), layout.common_dir.clone()]);
    // Node searches every parent directory, and would find packages that no other machine has.
    request.hidden.extend(
        directory.path.ancestors().map(|parent| parent.join("node_modules")).filter(|path| path.exists()),
    );
    request.read_only.extend(checkout.linked_paths.iter().cloned());
    match variant.reveals_worktree || options.uses_worktree() {
        true => request.read_only.push(layout.root.clone()),
        false => request.hidden.push(layout.root.clone()),
    }
    request.variables = list_checkout_variables(checkout, capture);
    let environment = build_check_environment(request)?;
    let environment = if variant.is_setup { environment.with_registry_credentials() } else { environment };
    let timeout = options.run_context.get_remaining_time();
    let mut result = run_check(check, checkout.get_root(), log_path, timeout, &environment);
    result.excerpt = checkout.to_worktree_text(&result.excerpt);
    Ok(result)
}

impl<'a> CheckWorkspace<'a> {
    pub fn open_workspace(options: &RunnerOptions<'a>) -> Result<Self> {
        let directory = options.acquire_directory()?;
        let mut store = SnapshotStore::open_store(&directory);
        let capture = options.capture_inputs(&directory, &mut store)?;
        let fetches_submodules = options.inputs == InputSource::Untrusted;
        let create_checkout =
            |slot| Checkout::new(options.git, &directory, CheckoutOptions { slot, fetches_submodules });
        let (open_checkout, sealed_checkout) =
            (create_checkout(CheckoutSlot::Open), create_checkout(CheckoutSlot::Sealed));
        Ok(Self { store, capture, open_checkout, sealed_checkout, directory })
    }

    pub fn recapture_requested_inputs(&mut self, options: &RunnerOptions) -> Result<()> {
        let (copy_globs, excluded_paths) = (&options.config.isolation.copy, &options.list_all_sealed_paths());
        let scope = InputScope::Requested;
        let request =
            CaptureRequest { name: LOOP_CAPTURE, scope, copy_globs, excluded_paths, installed_key: None };
        self.capture = self.store.capture_inputs(options.git, request)?;
        Ok(())
    }

    /// Returns the snapshots for `commit`, or the result of a `setup` that failed.
    fn resolve_snapshots(
        &mut self,
        options: &RunnerOptions,
        commit: &str,
    ) -> Result<Result<SnapshotSet, CheckResult>> {
        let Some(setup) = options.get_setup() else { return Ok(Ok(self.capture.entries.clone())) };
        let (mut key, tree) =
            (SnapshotStore::compute_setup_key(options.git, commit, setup)?, options.git.get_tree_id(commit)?);
        // `check` installs a dependency that is declared and not yet committed, unless it uses the worktree's.
        let mut overlay =
            options.uncommitted_changes.clone().filter(|_| !self.directory.is_temporary).unwrap_or_default();
        overlay.retain(|path, _| is_manifest_file(path.as_std_path()));
        for path in overlay.keys() {
            let content =
                std::fs::read(options.git.get_layout().root.join(path)).ok().map(Digest::from_content);
            key = Digest::from_content(format!("{key} {path} {content:?}"));
        }
        if let Some(snapshots) = self.store.find_installed(&self.capture, &key, &tree) {
            return Ok(Ok(snapshots));
        }
        (options.run_context.report_progress)("Running `setup`");
        let setup = Check::new("setup", setup, ResultFormat::Exit);
        overlay.extend(options.build_sealed_overlay(&setup, commit)?);
        let (overlay, hides_blobs) = (&overlay, options.has_committed_sealed_files(commit));
        let checkout = &mut self.open_checkout;
        checkout.update_files(
            &self.store,
            &CheckoutRequest { commit, snapshots: &self.capture.entries, overlay, hides_blobs },
        )?;
        let log_path = self.directory.path.join("setup.log");
        let result = run_confined(
            options,
            (checkout, &self.capture, &self.directory),
            &setup,
            RunVariant { is_setup: true, ..RunVariant::default() },
            Some(&log_path),
        )?;
        // A package manager may rewrite its lock file, which the next update undoes.
        let (mut modified_paths, _) = checkout.list_changes()?;
        modified_paths.retain(|path| !is_manifest_file(path));
        let failure =
            (!is_passing(&setup, &result)).then(|| result.broken.clone().unwrap_or("failed".into()));
        let modification =
            modified_paths.first().map(|path| format!("changed the checkout: {}", path.display()));
        if let Some(reason) = failure.or(modification) {
            let broken = Some(format!("{SETUP_FAILURE_PREFIX}{reason}"));
            return Ok(Err(CheckResult { broken, exited_zero: false, ..result }));
        }
        checkout.save_setup_result(&mut self.store, key, &tree).map(Ok)
    }

    pub(super) fn run_in_checkout(
        &mut self,
        options: &RunnerOptions,
        check: &Check,
        commit: &str,
        variant: RunVariant,
        log_path: Option<&Utf8Path>,
    ) -> Result<CheckResult> {
        let snapshots = match self.resolve_snapshots(options, commit)? {
            Ok(snapshots) => snapshots,
            Err(failure) => return Ok(CheckResult { name: check.name.clone(), ..failure }),
        };
        let mut overlay = variant.overlay.cloned().unwrap_or_default();
        let (root, sealed_paths) = (&options.git.get_layout().root, options.list_all_sealed_paths());
        overlay.retain(|path, _| {
            !sealed_paths.iter().any(|sealed_path| root.join(path).starts_with(sealed_path))
        });
        overlay.extend(options.build_sealed_overlay(check, commit)?);
        let hides_blobs = options.has_committed_sealed_files(commit);
        let request = CheckoutRequest { commit, snapshots: &snapshots, overlay: &overlay, hides_blobs };
        let checkout = if check.sealed { &mut self.sealed_checkout } else { &mut self.open_checkout };
        checkout.update_files(&self.store, &request)?;

        let context = (&*checkout, &self.capture, &self.directory);
        let mut result = run_confined(options, context, check, variant, log_path)?;
        if check.sealed {
            // The builder's tools could read the cases here.
            let overlay = &options.build_sealed_overlay(&Check::new("", "", ResultFormat::Exit), commit)?;
            checkout.update_files(&self.store, &CheckoutRequest { overlay, ..request })?;
        } else if variant.is_primary {
            let (modified_paths, created_paths) = checkout.list_changes()?;
            if !modified_paths.is_empty() && result.broken.is_none() {
                let paths = format_path_list(modified_paths.iter().map(|path| path.display()));
                result.broken = Some(format!(
                    "{paths} changed while the checks ran, and they must leave tracked files as they are"
                ));
            } else if log_path.is_some() && !is_passing(check, &result) {
                result.excerpt =
                    describe_failure(options, &self.capture, check, &result, &created_paths, &overlay)?
                        + &result.excerpt;
            }
        }
        Ok(result)
    }
}

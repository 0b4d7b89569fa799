//! Reads and freezes the plan and the config for `start` and `amend`.

use anyhow::{Context, Result};
use camino::{Utf8Path, Utf8PathBuf};
use gate_checks::list_sealed_paths;
use gate_core::call::normalize_path;
use gate_core::config::{self, Config};
use gate_core::facts::{DirtyEntry, DirtyKind, PlanFile};
use gate_core::globs::strip_root_prefix;
use gate_core::layout::LoopFile;
use gate_core::rules::hash_rules;
use gate_core::settings::{
    GuardedFile, GuardedFileRole, LocalSettings, LoopSettings, add_plan_checks, read_plan,
};
use gate_os::disk;
use gate_text::plan::Plan;

use crate::Worktree;
pub use crate::config_files::read_config;
use crate::guarded_files::{guard_file, guard_wiring_files, read_attributes};
use crate::hook_settings::list_hook_settings_paths;
use crate::merge_base::list_upstream_sources;
use crate::preexisting_paths::load_preexisting_paths;

/// A plan and a config that have been read but not yet validated by the gates.
pub struct LoopInputs {
    pub plan_file: Option<PlanFile>,
    /// The path of the plan's file, if the loop must guard it.
    pub source_path: Option<Utf8PathBuf>,
    pub plan_text: Result<String, String>,
    pub plan: Option<Plan>,
    pub config: Result<Config, String>,
}

pub enum PlanInput<'a> {
    /// The absolute path of a plan file.
    File(&'a Utf8Path),
    Text(String),
}

pub(crate) fn read_loop_inputs(
    worktree: &Worktree,
    plan_input: PlanInput,
    options: toml::Table,
) -> LoopInputs {
    let (plan_file, source_path, plan_text) = match plan_input {
        PlanInput::Text(plan_text) => (None, None, Ok(plan_text)),
        PlanInput::File(path) => {
            let (file, source_path) = inspect_plan(worktree, path);
            let plan_text = match disk::read_document(path) {
                Ok(plan_text) => plan_text.ok_or(format!("{} does not exist", file.path)),
                Err(error) => Err(format!("{}: {error}", file.path)),
            };
            (Some(file), source_path, plan_text)
        }
    };
    let plan = plan_text.as_deref().ok().map(read_plan);
    let config = read_config(worktree, options).and_then(|config| match &plan {
        Some(plan) => add_plan_checks(config, plan),
        None => Ok(config),
    });
    let config = config.and_then(|config| {
        let missing_path =
            list_sealed_paths(&worktree.layout.root, &config.checks).into_iter().find(|path| !path.exists());
        missing_path.map_or(Ok(config), |path| Err(format!("the sealed file {path} does not exist")))
    });
    LoopInputs { plan_file, source_path, plan_text, plan, config }
}

/// Lists the sealed files inside the worktree, relative to its root.
pub fn list_sealed_project_paths(worktree: &Worktree, config: &Config) -> Vec<Utf8PathBuf> {
    let paths = list_sealed_paths(&worktree.layout.root, &config.checks);
    paths.iter().flat_map(|path| path.strip_prefix(&worktree.layout.root)).map(Utf8Path::to_owned).collect()
}

fn inspect_plan(worktree: &Worktree, plan_path: &Utf8Path) -> (PlanFile, Option<Utf8PathBuf>) {
    let (layout, normalized_path, resolved_path) =
        (&worktree.layout, normalize_path(plan_path), disk::resolve_path(plan_path));
    // Symlinks are allowed in the path to the repository root, but not below it.
    let root =
        normalized_path.ancestors().filter(|directory| disk::resolve_path(directory) == layout.root).last();
    let relative_path = root.and_then(|root| normalized_path.strip_prefix(root).ok());
    let ancestors = relative_path
        .into_iter()
        .flat_map(Utf8Path::ancestors)
        .filter(|ancestor| !ancestor.as_str().is_empty());
    let find_irregularity = |ancestor: &Utf8Path| match layout.root.join(ancestor) {
        path if path.is_symlink() => Some(format!("`{ancestor}` is a symlink")),
        path if path.join(".git").exists() => {
            Some(format!("`{ancestor}` is a submodule or another repository"))
        }
        _ => None,
    };
    let file_type_error = (resolved_path.exists() && !resolved_path.is_file())
        .then(|| format!("`{normalized_path}` is not a regular file"));
    let irregularity = ancestors.into_iter().find_map(find_irregularity).or(file_type_error);
    let in_git_dir =
        resolved_path.starts_with(&layout.git_dir) || resolved_path.starts_with(&layout.common_dir);
    let is_guarded = layout.to_project_path(&resolved_path).is_some()
        || layout.classify_path(&resolved_path) == Some(LoopFile::Planning);
    let source_path = is_guarded.then(|| layout.to_display_path(&resolved_path).to_owned());
    let find_committed_entry = |path| {
        worktree
            .git
            .read_head_commit()
            .and_then(|head| worktree.git.find_entry_id(&head, path))
            .ok()
            .flatten()
    };
    let tracked = source_path.as_deref().and_then(find_committed_entry).is_some();
    let path = layout.to_display_path(&normalized_path).to_owned();
    (PlanFile { path, in_git_dir, irregularity, tracked, modified: false }, source_path)
}

/// Freezes `inputs` and records the guarded files. `local` supplies the values that an amendment
/// preserves: the branch, the options and the preexisting paths.
pub(crate) fn freeze_inputs(
    worktree: &Worktree,
    inputs: &LoopInputs,
    base: String,
    local: LocalSettings,
) -> Result<(LoopSettings, LocalSettings)> {
    let (config, plan_text) =
        inputs.config.as_ref().ok().zip(inputs.plan_text.as_ref().ok()).context("nothing to freeze")?;
    let plan = inputs.plan.as_ref().context("nothing to freeze")?;
    let mut settings = LoopSettings::new(
        config,
        plan,
        worktree.store.freeze_json(config)?,
        worktree.store.freeze_plan(plan_text)?,
        base,
    );
    settings.isolation = Some(gate_checks::get_effective_isolation(&config.isolation));
    let mut guarded_files: Vec<GuardedFile> = Vec::new();
    guarded_files.extend(
        inputs
            .source_path
            .as_ref()
            .map(|path| guard_file(worktree, GuardedFileRole::Plan, path))
            .transpose()?,
    );
    for path in [config::CONFIG_FILE_NAME].into_iter().chain(config.extends.iter().map(String::as_str)) {
        guarded_files.push(guard_file(worktree, GuardedFileRole::Config, path.into())?);
    }
    guarded_files.extend(guard_wiring_files(worktree)?);
    for path in list_untracked_guarded_paths(worktree, config, &local, &guarded_files)? {
        guarded_files.push(guard_file(worktree, GuardedFileRole::Protected, &path)?);
    }
    for path in list_sealed_paths(&worktree.layout.root, &config.checks) {
        guarded_files.push(guard_file(worktree, GuardedFileRole::Sealed, &path)?);
    }
    let base_branch = config.base_branch.clone().or(local.base_branch.clone());
    let local = LocalSettings {
        upstream_sources: Some(list_upstream_sources(&worktree.git, base_branch.as_deref())?),
        base_branch,
        protect: config.protect.clone(),
        allow: config.allow.clone(),
        rules_hash: hash_rules(&config.rules),
        plan_files: plan.files.clone(),
        plan_tracked: inputs.plan_file.as_ref().is_some_and(|file| file.tracked),
        symlink_targets: list_symlink_targets(worktree, &guarded_files),
        guarded_file_attributes: read_attributes(&worktree.layout.root, &guarded_files),
        guarded_files,
        ..local
    };
    Ok((settings, local))
}

/// Resolves the symlinks among the wiring and hook settings files once, so that tool calls need not.
fn list_symlink_targets(worktree: &Worktree, guarded_files: &[GuardedFile]) -> Vec<Utf8PathBuf> {
    let wiring_files = guarded_files.iter().filter(|file| file.role == GuardedFileRole::Wiring);
    let paths = wiring_files
        .map(|file| worktree.layout.root.join(&file.path))
        .chain(list_hook_settings_paths(worktree));
    paths.filter_map(|path| Some(disk::resolve_path(&path)).filter(|target| *target != path)).collect()
}

/// Returns the protected files that are not committed, and the project files in the reviewer's command.
fn list_untracked_guarded_paths(
    worktree: &Worktree,
    config: &Config,
    local: &LocalSettings,
    guarded_files: &[GuardedFile],
) -> Result<Vec<Utf8PathBuf>> {
    let root = &worktree.layout.root;
    let mut paths = load_preexisting_paths(worktree, local)?.list_paths();
    paths.retain(|path| config.protect.matches_any(path));
    let head = worktree.git.read_head_commit()?;
    for path in config.protect.list_globs().map(|glob| Utf8Path::new(strip_root_prefix(glob))) {
        if root.join(path).is_file() && worktree.git.find_entry_id(&head, path)?.is_none() {
            paths.push(path.to_owned());
        }
    }
    let reviewer_paths = list_reviewer_paths(worktree, config).into_iter();
    paths.extend(reviewer_paths.filter(|path| guarded_files.iter().all(|file| file.path != *path)));
    paths.retain(|path| root.join(path).is_file());
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Returns the project paths that the arguments of a `command` reviewer may name. They need not exist.
pub fn list_reviewer_paths(worktree: &Worktree, config: &Config) -> Vec<Utf8PathBuf> {
    let is_command = config.reviewer.kind == Some(config::ReviewerKind::Command);
    let arguments = config.reviewer.command.iter().filter(|_| is_command);
    let names = arguments.flat_map(|argument| extract_file_names(argument));
    let files = names.map(|name| disk::resolve_path(&worktree.layout.root.join(name)));
    files.filter_map(|path| worktree.layout.to_project_path(&path).map(Utf8Path::to_owned)).collect()
}

/// Returns the candidate file names in `argument`: itself, an option's value, and its tokens as a shell script.
fn extract_file_names(argument: &str) -> Vec<String> {
    let script = argument.replace([';', '&', '|', '(', ')', '<', '`', '='], " ").replace('>', " > ");
    let tokens = shlex::split(&script).unwrap_or_default();
    let mut names = vec![argument.to_owned()];
    for (index, token) in tokens.iter().enumerate() {
        // Skips the target of an output redirection, because the reviewer modifies it.
        let is_output = index > 0 && tokens[index - 1] == ">";
        match token.strip_prefix("$PWD/").unwrap_or(token) {
            token if is_output || token == argument || token == ">" => {}
            token => names.extend(extract_file_names(token)),
        }
    }
    names
}

/// Returns whether `uncommitted` contains a change to the tracked plan file.
pub fn is_plan_modified(inputs: &LoopInputs, uncommitted: &[DirtyEntry]) -> bool {
    uncommitted
        .iter()
        .any(|entry| entry.kind != DirtyKind::Untracked && inputs.source_path.as_ref() == Some(&entry.path))
}

//! The policy that `verify` and `evaluate` trust. Nothing in it comes from the commit that they judge.

pub mod bounds;
mod commit_source;
pub mod differences;
pub mod flags;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::{CONFIG_FILE_NAME, Config};
use gate_core::config_layers::{ConfigLayer, ConfigSource, expand_extends, parse_layer, resolve_reference};
use gate_core::text::abbreviate_id;
use gate_git::GitRepository;
use gate_loop::Worktree;
use gate_loop::config_files::DiskSource;
use gate_os::{disk, environment};

use self::commit_source::CommitSource;

/// A revision as the user named it, and its commit.
#[derive(Clone)]
pub struct NamedCommit {
    pub name: String,
    pub id: String,
}

#[derive(Default)]
pub struct TrustedPolicy {
    /// In increasing precedence: the files of the trusted commit, then those of `--policy-file`.
    pub layers: Vec<ConfigLayer>,
    /// The trusted commit, if it has a config.
    pub commit: Option<String>,
    /// The project paths of the policy's files in the trusted commit.
    pub committed_paths: Vec<Utf8PathBuf>,
    /// The project paths of the policy's files that were read from the worktree. The change must not touch them.
    pub worktree_paths: Vec<Utf8PathBuf>,
    /// The content of the `allowed_signers` file, or the reason that it cannot be read.
    pub allowed_signers: Option<Result<String, String>>,
}

impl TrustedPolicy {
    /// Reads the config of `commit`, which need not have one, and then `policy_file`.
    pub fn load_policy(
        worktree: &Worktree,
        commit: Option<&NamedCommit>,
        policy_file: Option<&Utf8Path>,
    ) -> Result<Self> {
        let mut policy = Self::default();
        if let Some(commit) = commit {
            let source =
                CommitSource { git: &worktree.git, commit, skips_outside_files: policy_file.is_some() };
            policy.committed_paths = policy.add_files(&source, CONFIG_FILE_NAME.into())?;
            policy.commit = (!policy.layers.is_empty()).then(|| commit.id.clone());
        }
        if let Some(path) = policy_file {
            let absolute_path = environment::get_current_directory()?.join(path);
            let paths = policy.add_files(&DiskSource(&worktree.layout), &absolute_path)?;
            paths.first().with_context(|| format!("the policy file {path} does not exist"))?;
            // A failed download leaves an empty file, which would enforce nothing.
            let is_empty = policy.layers.last().is_some_and(|(_, text)| text.trim().is_empty());
            ensure!(!is_empty, "the policy file {path} is empty");
            let paths: Vec<_> =
                paths.into_iter().flat_map(|path| [disk::resolve_path(&path), path]).collect();
            let project_paths = paths.iter().filter_map(|path| worktree.layout.to_project_path(path));
            policy.worktree_paths = project_paths.map(Utf8Path::to_owned).collect();
        }
        Ok(policy)
    }

    /// Adds the config at `path` with the files that it extends. Returns their paths and the signers file's.
    fn add_files(&mut self, source: &dyn ConfigSource, path: &Utf8Path) -> Result<Vec<Utf8PathBuf>> {
        let mut paths = Vec::new();
        for (path, layer) in expand_extends(source, path).map_err(anyhow::Error::msg)? {
            if let Some(reference) =
                parse_layer::<Config>(&layer).map_err(anyhow::Error::msg)?.allowed_signers
            {
                let signers_path = resolve_reference(&path, &reference);
                let text =
                    source.read_text(&signers_path).and_then(|text| text.ok_or("it does not exist".into()));
                let name = source.format_name(&signers_path);
                self.allowed_signers = Some(text.map_err(|reason| {
                    format!("cannot read the policy's `allowed_signers`, {name}: {reason}")
                }));
                paths.push(signers_path);
            }
            paths.push(path);
            self.layers.push(layer);
        }
        Ok(paths)
    }

    pub fn list_project_paths(&self) -> Vec<Utf8PathBuf> {
        [&self.committed_paths[..], &self.worktree_paths].concat()
    }

    pub fn merge_config(&self) -> Result<Config> {
        Config::from_layers(&self.layers, toml::Table::new()).map_err(anyhow::Error::msg)
    }
}

/// Reads the config of a commit that is not trusted. A commit without one has the default config.
pub fn read_committed_config(git: &GitRepository, commit: &str) -> Result<Config, String> {
    let commit = &NamedCommit { name: abbreviate_id(commit).to_owned(), id: commit.to_owned() };
    let files =
        expand_extends(&CommitSource { git, commit, skips_outside_files: true }, CONFIG_FILE_NAME.into())?;
    Config::from_layers(&files.into_iter().map(|(_, layer)| layer).collect::<Vec<_>>(), toml::Table::new())
}

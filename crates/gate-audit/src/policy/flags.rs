//! Finds the changed files that control gatehouse itself. They are reported, and do not refuse a change.

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::CONFIG_FILE_NAME;
use gate_core::facts::FileChange;
use gate_core::globs::matches_path;
use gate_git::GitRepository;
use schemars::JsonSchema;
use serde::Serialize;

/// Files in these locations are flagged if they mention gatehouse before or after the change.
const WORKFLOW_GLOBS: &str = "/.github/workflows /.github/actions /.forgejo /.gitea /.gitlab *.gitlab-ci.yml \
    /.circleci /.buildkite /.ci /ci Jenkinsfile* azure-pipelines*.yml bitbucket-pipelines.yml .woodpecker*";
const HOOK_MANAGER_GLOBS: &str = ".pre-commit-config.yaml *lefthook*.* .husky .githooks";

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    /// `gatehouse.toml`, a file that it extends, or the `allowed_signers` file.
    Policy,
    /// A file that installs or can disable the hooks.
    Wiring,
    /// A CI file that mentions gatehouse, or `CODEOWNERS`.
    Workflow,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct FlaggedFile {
    #[schemars(with = "String")]
    pub path: Utf8PathBuf,
    pub kind: FlagKind,
}

impl std::fmt::Display for FlaggedFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let role = match self.kind {
            FlagKind::Policy => "is part of the policy, and its version was not trusted",
            FlagKind::Wiring => "is part of the hooks' wiring",
            FlagKind::Workflow => "controls whether CI runs gatehouse",
        };
        write!(formatter, "the change edits {}, which {role}", self.path)
    }
}

fn matches_any_glob(globs: &str, path: &Utf8Path) -> bool {
    matches_path(&globs.split_ascii_whitespace().map(String::from).collect::<Vec<_>>(), path)
}

fn mentions_gatehouse(git: &GitRepository, change: &FileChange) -> Result<bool> {
    for id in change.before.iter().chain(&change.after).filter(|_| !change.is_submodule) {
        if memchr::memmem::find(&git.read_blob(id)?.to_ascii_lowercase(), b"gatehouse").is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `policy_paths` are the project paths of the policy's files, other than `gatehouse.toml`.
pub fn list_flagged_files(
    git: &GitRepository,
    [base, commit]: [&str; 2],
    policy_paths: &[Utf8PathBuf],
) -> Result<Vec<FlaggedFile>> {
    let settings_paths: Vec<_> =
        gate_wiring::list_settings_files().map(|(_, file)| Utf8Path::new(file)).collect();
    let is_in_host_directory = |path: &Utf8Path| {
        settings_paths
            .iter()
            .any(|settings| settings.parent().is_some_and(|directory| path.starts_with(directory)))
    };
    let mut flagged_files = Vec::new();
    for change in git.list_changes(base, commit)? {
        let path = change.path.as_path();
        // `starts_with` also matches a submodule or a symlink that contains the file.
        let kind = if path == CONFIG_FILE_NAME || policy_paths.iter().any(|file| file.starts_with(path)) {
            FlagKind::Policy
        } else if path.file_name() == Some("CODEOWNERS")
            || (matches_any_glob(WORKFLOW_GLOBS, path) && mentions_gatehouse(git, &change)?)
        {
            FlagKind::Workflow
        } else if settings_paths.iter().any(|file| file.starts_with(path))
            || ((is_in_host_directory(path) || matches_any_glob(HOOK_MANAGER_GLOBS, path))
                && mentions_gatehouse(git, &change)?)
        {
            FlagKind::Wiring
        } else {
            continue;
        };
        flagged_files.push(FlaggedFile { path: change.path, kind });
    }
    Ok(flagged_files)
}
